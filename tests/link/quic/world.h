/*
 * Real QUIC links that talk over loopback on one thread. Test doubles stand in for the clock, so
 * that long limits pass at once whatever the machine's load, and sit in front of two socket calls.
 */
#ifndef TESTS_LINK_QUIC_WORLD_H
#define TESTS_LINK_QUIC_WORLD_H

#include "link/quic/state.h"
#include "link/quic/udp_relay.h"
#include "support/test.h"

#define HANDSHAKE_LIMIT (20 * CV_SECOND)
#define PATTERN_BYTES 65521

/* One end of a pipe. It sends the pattern over and over, and expects the same. */
typedef struct end {
    cv_pipe *pipe;
    size_t to_send, sent, received;
    bool opened, closed;
    cv_close_reason reason;
} end;

typedef struct node {
    cv_poller *poller;
    cv_link *link;
    bool stopped;
    size_t answer; /* bytes that it sends on each pipe that it accepts */
    end *accepted; /* the latest */
} node;

typedef struct quic_world {
    cv_time now;
    cv_time lag; /* added to each step */
    rng generator;
    uint8_t pattern[PATTERN_BYTES];
    node a, b, c;
    udp_relay relay;
    end ends[1024];
    size_t end_count;

    struct {
        int muted;           /* what this descriptor sends is lost; 0: none */
        unsigned blockage;   /* the chance that a send would block */
        bool lacks_offload;  /* as an old kernel */
        bool refuses_runs;   /* as a device that cannot compute checksums */
        cv_time byte_time;   /* that passes for each byte sent */
        size_t runs, blocks; /* counted */
    } kernel;
} quic_world;

extern quic_world world;

bool chance(unsigned percent);

covey_status try_start(node *host, uint16_t port, cv_error *error);
void start(node *host);
void destroy(node *host);

/* As if its process had been killed. */
void vanish(node *host);

cv_address address_of(const node *host);
cv_quic_link *inside(const node *host);
cv_quic_connection *only_connection(const node *host);

/* A turn for everyone. When nobody has work, time moves on to the first timer. */
void step(void);

void run_for(cv_time duration);

#define run_until(condition, limit)                                                                \
    for (cv_time give_up = world.now + (limit); !(condition); step())                              \
    assert_true(world.now < give_up)

end *dial(node *host, cv_address address, cv_lane lane, size_t to_send);
void say(end *self, size_t bytes);
void hang_up(end *self);

/* Opens a pipe from a to b, which is also `*far`, and waits until it is idle. */
end *open_pipe(cv_address address, cv_lane lane, end **far);

/* Moves `bytes` each way on every lane between a and b. */
void exchange(cv_address address, size_t bytes);

int set_up(void **state);
int tear_down(void **state);

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

#endif
