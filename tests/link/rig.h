/*
 * A test user of link.h. A node is one link with its poller, as in one process; an end is a node's
 * side of a pipe, and keeps all that it wrote and received. The handlers note every breach of the
 * contract in `fault` rather than assert, so a node may run on a thread of its own.
 */
#ifndef TESTS_LINK_RIG_H
#define TESTS_LINK_RIG_H

#include "link/links.h"
#include "os/clock.h"
#include "support/test.h"

/* How long a test waits for what must happen. Only a failing test waits this long. */
#define PATIENCE (30 * CV_SECOND)

#define MOST_ENDS 80
#define MOST_NODES 3
#define NOISE_BYTES (2 * CV_MIB)

typedef struct link_row {
    const char *name;
    covey_status (*create)(const cv_link_config *config, cv_link **link, cv_error *error);
    int socket_type; /* of its IP port: SOCK_STREAM or SOCK_DGRAM; 0 if it has a local name */

    /* Optional: the link under test rides on the one above, in the node of that number. */
    covey_status (*ride)(const cv_link_config *config, cv_link *carrier, int number, cv_link **link,
                         cv_error *error);
    int most_pipes; /* that it can hold at once; 0 for plenty */
    bool slow;      /* it runs on an emulated processor, so the cases move fewer bytes */
} link_row;

typedef struct transcript {
    uint8_t *bytes;
    size_t length, capacity;
} transcript;

typedef struct end end;
typedef struct node node;
typedef void (*end_hook)(end *self);

typedef struct end_hooks {
    end_hook opened, received, writable, closed; /* each runs inside its event */
} end_hooks;

struct end {
    node *node;
    cv_pipe *pipe; /* NULL once closed, by either side */
    end_hooks on;
    bool opened, closed; /* the events that came */
    cv_close_reason reason;
    char detail[CV_ERROR_CAPACITY];

    transcript sent, got;
    size_t goal;    /* each turn writes random amounts until this many bytes are sent */
    size_t awaited; /* for a hook: the length of `got` at which it acts */
    bool blocked;   /* a write was cut short, and `writable` has not come */
    int writables;

    uint8_t *landing; /* NULL: offers no place */
    size_t offered;   /* how many bytes at its end the link may now fill */
    size_t landed;
};

struct node {
    cv_poller *poller;
    cv_link *link;
    cv_link *carrier; /* NULL unless the link rides on one */
    cv_key key;
    rng random;
    uint8_t *scratch;
    bool frozen;  /* rig_turn passes it over */
    bool polling; /* events may come now */
    const char *fault;

    end_hooks on; /* for new ends */
    end dialled[MOST_ENDS], accepted[MOST_ENDS];
    int dials, accepts, wrong_keys;
};

/* Two nodes with one key, and room for another. */
typedef struct rig {
    const link_row *row;
    node nodes[MOST_NODES];
    node *a, *b;
    int descriptors; /* that were open before */
} rig;

/* cmocka fixtures. The state goes in as a link_row and becomes a rig. The teardown fails on any
 * fault and on any descriptor left open. */
int rig_setup(void **state);
int rig_teardown(void **state);

node *rig_add_node(rig *r, const cv_key *key, cv_time handshake_limit);

/* Gives each node a turn, and naps if none had work. Fails the test on a fault or at `deadline`. */
void rig_turn(rig *r, cv_time deadline, const char *awaited);

#define RUN_UNTIL(r, condition)                                                                    \
    for (cv_time give_up_at = cv_clock_now() + PATIENCE; !(condition);)                            \
    rig_turn(r, give_up_at, #condition)

/* Dials `to`, speaks first, and returns once both ends are open. */
end *rig_connect(rig *r, node *from, node *to, cv_lane lane, end **accepted);
end *rig_connect_via(rig *r, node *from, const cv_address *address, node *to, cv_lane lane,
                     end **accepted);

/* Runs until both goals are met and all has arrived, and compares the bytes. */
void rig_exchange(rig *r, end *one, end *other);

/* Takes both ends into the clear, with a write right behind the acceptor's answer. */
void rig_go_clear(rig *r, end *dialler, end *acceptor);

cv_address node_address(const node *self, cv_family family);
end *node_dial(node *self, const cv_address *address, cv_lane lane);
void node_destroy_link(node *self);

/* Writes towards each goal, dispatches, polls and flushes. Returns whether there was work. */
bool node_turn(node *self);

/* The same, telling the link that it is `now`. */
bool node_turn_at(node *self, cv_time now);

/* A turn, or else a sleep for as long as the link allows. Returns false once `deadline` has
 * passed, which is what a lost wake-up leads to. */
bool node_turn_or_sleep(node *self, cv_time deadline);

/* Offers random bytes in random pieces, and spoils them afterwards. Returns how many were taken. */
size_t end_write(end *self, size_t length);
size_t end_write_bytes(end *self, const void *bytes, size_t length);

/* Writes until the link takes nothing. The peer must not be reading. */
void end_fill(end *self);

/* Goes clear where link.h says: the acceptor now, and the dialler when the answer arrives. */
void end_answer_and_go_clear(end *acceptor, end *dialler);

void end_offer_landing(end *self);
void end_close(end *self);

/* Keeps a loopback port from others, without answering on it. Returns the socket. */
int hold_dead_port(int socket_type, cv_address *address);

bool host_has_ipv6(void);
int count_descriptors(void);

#endif
