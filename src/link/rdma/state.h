/*
 * What the files of the RDMA link share.
 *
 * A pipe is a *carrier*, an authenticated network pipe over which it is opened and mended, and one
 * *rail* for each cable. A rail has one or two *queues*: queue pairs, each with registered *slots*
 * of one size. A write is cut into numbered *packets*, which spread over the rails and are put back
 * in order. A packet is sent only when the peer has a receive posted for it.
 *
 * There are two profiles. On InfiniBand and RoCE, a rail is one reliable connection. On Thunderbolt
 * connections are unreliable, so packets are checked, and kept until the peer has taken them; and a
 * send must span as many frames as its receive, so bulk has a second, wide queue.
 */
#ifndef CV_LINK_RDMA_STATE_H
#define CV_LINK_RDMA_STATE_H

#include "base/cursor.h"
#include "link/links.h"
#include "link/nap.h"
#include "link/rdma/crew.h"
#include "link/rdma/port.h"

#define CV_RDMA_FRAME ((size_t)4096)
/* The most packets that a queue has under way; one bit each in a word. */
#define CV_RDMA_WINDOW 64
#define CV_RDMA_LEAST_WINDOW 4

/* Packets that only return credit. A quarter of a window earns one, so the peer needs that many
 * spare receives for each queue, and some for probes. */
#define CV_RDMA_CHITS 4
#define CV_RDMA_SPARES 12

enum {
    CV_NARROW,
    CV_WIDE,
    CV_QUEUES
};

/* It lies in memory as it does on the wire. Counts wrap. */
typedef struct cv_packet {
    uint64_t check; /* of all that follows, on Thunderbolt */
    uint32_t length;
    uint32_t numbered;         /* 0 for a chit, which has no payload */
    uint32_t order;            /* in the pipe */
    uint32_t serial;           /* in its queue */
    uint32_t taken[CV_QUEUES]; /* of the packets that came the other way on this rail */
} cv_packet;

typedef struct cv_queue cv_queue;
typedef struct cv_rail cv_rail;
typedef struct cv_rdma_pipe cv_rdma_pipe;
typedef struct cv_rdma_link cv_rdma_link;

typedef struct cv_slot {
    cv_queue *queue;
    cv_packet *packet;
    cv_put *put;    /* whose write goes before it */
    uint32_t bytes; /* on the wire */
    bool inbound;
    bool posted;  /* outbound: the adapter has it */
    bool overdue; /* outbound: it had left before the peer was asked what is missing */
    bool sound;   /* inbound: it has passed its check */
} cv_slot;

struct cv_queue {
    cv_rail *rail;
    struct ibv_qp *pair; /* NULL if it is not in use */
    size_t size;         /* of a packet at most, which once connected is the same at both ends */
    unsigned window, spares;
    uint32_t inline_limit;

    uint64_t sent, freed; /* packets posted, and those of them that the peer has taken */
    cv_slot out[CV_RDMA_WINDOW];

    uint64_t taken, told; /* packets delivered, and those of them that the peer knows of */
    uint64_t held;        /* bit k: packet `taken` + k has come, and waits for its turn */
    cv_slot in[CV_RDMA_WINDOW + CV_RDMA_SPARES];
};

struct cv_rail {
    cv_rdma_pipe *pipe;
    cv_port *port;
    cv_device_name far_name;
    bool live;       /* it has its queues, and nothing has gone wrong */
    bool heard;      /* something has come through */
    bool armed;      /* its next completion will wake the poller */
    char fault[256]; /* why it is not live */
    struct ibv_cq *completions;
    uint8_t *memory;
    struct ibv_mr *region;
    int access;
    uint64_t load; /* bytes sent */
    cv_queue queues[CV_QUEUES];
    cv_slot chits[CV_RDMA_CHITS];

    int fresh_count;
    cv_slot *fresh[CV_QUEUES * (CV_RDMA_WINDOW + CV_RDMA_SPARES)]; /* arrived, not yet checked */
};

/* The peer's description of its end of a rail. */
typedef struct cv_endpoint {
    cv_device_name name;
    union ibv_gid gid;
    uint16_t lid;
    uint8_t mtu;
    uint8_t windows[CV_QUEUES]; /* 0: it has no such queue */
    uint8_t frames[CV_QUEUES];  /* of a slot */
    uint32_t pairs[CV_QUEUES];
} cv_endpoint;

/* Set-up goes through these in order, each end skipping the other's. */
typedef enum cv_phase {
    CV_PHASE_BOOKED,    /* has rails but no carrier, and awaits the peer's details */
    CV_PHASE_CONFIRMED, /* awaits the pipe that will take those rails over */
    CV_PHASE_LISTENING, /* acceptor: the carrier may yet turn out to be someone else's */
    CV_PHASE_DIALLING,
    CV_PHASE_EARLY,    /* acceptor: the offer has overtaken the confirmation of its booking */
    CV_PHASE_OFFERED,  /* dialler: awaits the endpoints */
    CV_PHASE_ANSWERED, /* acceptor: awaits the endpoints */
    CV_PHASE_PAIRED,   /* awaits word that the peer has sent its probes */
    CV_PHASE_HARKING,  /* awaits those */
    CV_PHASE_HEARD,    /* awaits word of which probes the peer got */
    CV_PHASE_OPEN,
    CV_PHASE_REFUSING, /* has said why not, and awaits the hang-up */
    CV_PHASE_FAILED,   /* `closed` is due */
    CV_PHASE_CLOSED    /* freed in the next poll */
} cv_phase;

/* What goes over the carrier. No frame of the engine's starts with the first. */
typedef enum cv_note {
    CV_NOTE_OFFER = 0xf0,
    CV_NOTE_REFUSAL,
    CV_NOTE_ENDPOINTS,
    CV_NOTE_PROBED,
    CV_NOTE_HEARD,
    CV_NOTE_QUERY,
    CV_NOTE_REPORT,
    CV_NOTE_BOOKED /* in place of both ends' endpoints */
} cv_note;

#define CV_NOTE_BYTES 1024
#define CV_RDMA_REORDER (CV_MAX_CABLES * CV_QUEUES * CV_RDMA_WINDOW)

struct cv_rdma_pipe {
    cv_pipe base;
    cv_list node;
    cv_rdma_link *link;
    cv_phase phase;
    bool dialled;
    cv_lane lane;
    uint64_t token;
    uint64_t peer_id; /* of its link */
    int peer_rank;    /* with a device file, its row */
    cv_time made_at, deadline, harking_until;
    int peer_heard; /* a bit for each rail; negative until it says */
    cv_close_reason reason;
    char detail[256]; /* why it failed */

    cv_pipe *carrier;
    size_t inbox_used, outbox_used;
    uint8_t inbox[CV_NOTE_BYTES], outbox[2 * CV_NOTE_BYTES];

    int rail_count;
    cv_rail *rails;
    uint32_t next_out, next_in;
    cv_slot **waiting;    /* CV_RDMA_REORDER places, by order */
    cv_queue *blocked_on; /* by the last write */
    cv_list puts;

    /* Mending, on Thunderbolt. */
    bool progressed, querying, report_due;
    cv_time quiet_since, stalled_since;
    unsigned stalls, doublings;
};

struct cv_rdma_link {
    cv_link base;
    cv_link_config config;
    cv_verbs verbs;
    uint64_t id;
    int rank, job_size; /* the size is that at the start, and only a guide */
    bool thunderbolt;
    bool one_frame; /* the system cannot send longer messages */
    cv_cabling cabling;
    int port_count;
    cv_port *ports;

    cv_tap taps[CV_CARRIERS];
    cv_tap detours[CV_CARRIERS]; /* at most one, and never unmounted */
    bool carriers_to_flush;
    cv_list pipes;
    cv_list ended_puts; /* whose event is due */
    cv_list pins;
    cv_list grudges;
    cv_crew crew;

    cv_time now;
    cv_nap nap;
};

static inline cv_rdma_pipe *cv_rdma_pipe_at(cv_list *node)
{
    return CV_CONTAINER(node, cv_rdma_pipe, node);
}

#define CV_EACH_RAIL(rail, pipe)                                                                   \
    for (cv_rail * (rail) = (pipe)->rails; (rail) && (rail) < (pipe)->rails + (pipe)->rail_count;  \
         (rail)++)

/* ---- selection.c ----------------------------------------------------------------------------- */

/* Opens the ports that the settings ask for. */
CV_MUST_USE covey_status cv_rdma_select(cv_rdma_link *link, const cv_settings *settings,
                                        cv_error *error);

/* The ports toward that rank, in the order of its cables. Returns how many. */
int cv_rdma_ports_to(cv_rdma_link *link, int rank, cv_port *ports[CV_MAX_CABLES]);

/* ---- pipe.c ---------------------------------------------------------------------------------- */

/* NULL if memory has run out. Only a booking has no carrier. */
cv_rdma_pipe *cv_rdma_pipe_create(cv_rdma_link *link, cv_pipe *carrier, cv_phase phase);

/* Stops it at once. Its memory lasts, because a handler may be reading from it. */
void cv_rdma_pipe_close(cv_rdma_pipe *pipe);
void cv_rdma_pipe_free(cv_rdma_pipe *pipe);

/* The same, and `closed` follows. */
void cv_rdma_pipe_fail(cv_rdma_pipe *pipe, cv_close_reason reason, const char *format, ...)
    CV_PRINTF(3, 4);

/* The same, for a wait of set-up that has ended in vain. It adds the devices to `why`. */
void cv_rdma_fail_setup(cv_rdma_pipe *pipe, cv_close_reason reason, const char *why);

/* Those of its live rails. A dialler has no rails until it learns who has answered, so until then
 * all of the link's. */
void cv_rdma_name_devices(const cv_rdma_pipe *pipe, char *text, size_t capacity);
void cv_rdma_name_cables(const cv_rdma_link *link, int rank, char *text, size_t capacity);

/* During set-up this costs only the rail; later, the pipe. */
void cv_rail_fail(cv_rail *rail, const char *format, ...) CV_PRINTF(2, 3);

/* For a rail that an opening pipe will do without. */
void cv_rail_drop(cv_rail *rail, const char *format, ...) CV_PRINTF(2, 3);

/* Whether it is live, after a look at its cable. */
bool cv_rail_may_post(cv_rail *rail);

/* ---- grudge.c -------------------------------------------------------------------------------- */

/* This rail has brought its pipe down. */
void cv_rdma_bear_grudge(const cv_rail *rail);

/* Fails if pipes to its peer keep failing, so that another link should have the next turn. */
CV_MUST_USE covey_status cv_rdma_check_grudge(const cv_rdma_pipe *pipe, cv_error *error);
void cv_rdma_forget_grudges(cv_rdma_link *link);

/* ---- budget.c -------------------------------------------------------------------------------- */

/* Sizes its queues, and says how much memory they take. Fails if its port has no room for them. */
CV_MUST_USE covey_status cv_rail_shape(cv_rail *rail, size_t *bytes, cv_error *error);

/* ---- carrier.c ------------------------------------------------------------------------------- */

void cv_rdma_mount(cv_link *base);
void cv_rdma_mount_detour(cv_link *base, cv_link *detour);
void cv_rdma_say(cv_rdma_pipe *pipe, cv_note type, const void *body, size_t length);
void cv_rdma_flush_carriers(cv_rdma_link *link);

/* ---- endpoints.c ----------------------------------------------------------------------------- */

/* Builds a rail on each port. Returns false if memory has run out. */
CV_MUST_USE bool cv_rdma_build_rails(cv_rdma_pipe *pipe, cv_port *const *ports, int count);

/* Who this end is. */
#define CV_IDENTITY_BYTES 12
void cv_rdma_put_identity(const cv_rdma_link *link, cv_writer *writer);
void cv_rdma_get_identity(cv_rdma_pipe *pipe, cv_reader *reader);

/* That, and each of its rails. */
void cv_rdma_put_endpoints(const cv_rdma_pipe *pipe, cv_writer *writer);

/* Returns how many there are; 0 if they are malformed. */
int cv_rdma_get_endpoints(cv_rdma_pipe *pipe, cv_reader *reader, cv_endpoint far[CV_MAX_CABLES]);

/* Frees the rails for which the peer has none. */
void cv_rdma_connect_rails(cv_rdma_pipe *pipe, const cv_endpoint *far, int count);

/* ---- booking.c ------------------------------------------------------------------------------- */

extern const cv_booking_ops cv_rdma_booking_ops;

/* The one that this pipe may claim, confirmed or not. NULL if there is none. */
cv_rdma_pipe *cv_rdma_find_booking(const cv_rdma_pipe *pipe);

/* Whether it has one that is yet to be confirmed. */
bool cv_rdma_is_early(const cv_rdma_pipe *pipe);

/* Moves a confirmed booking's rails to `pipe`. */
void cv_rdma_claim(cv_rdma_pipe *pipe, cv_rdma_pipe *booking);

/* ---- setup.c --------------------------------------------------------------------------------- */

void cv_rdma_offer(cv_rdma_pipe *pipe);

/* Returns whether the note was well formed, and came at its time. */
bool cv_rdma_on_setup_note(cv_rdma_pipe *pipe, cv_note type, cv_reader *body);

/* From `poll`: the steps that wait for probes or time. Returns whether it took one. */
bool cv_rdma_advance_setup(cv_rdma_pipe *pipe);

/* ---- rail.c ---------------------------------------------------------------------------------- */

/* A rail that cannot be built or connected fails. */
void cv_rail_build(cv_rail *rail);
void cv_rail_describe(const cv_rail *rail, cv_writer *writer);

/* How much that writes for a rail on this port. */
size_t cv_endpoint_bytes(const cv_port *port);
void cv_endpoint_read(cv_reader *reader, cv_endpoint *far);
void cv_rail_connect(cv_rail *rail, const cv_endpoint *far);

/* Destroys its queue pairs, which ends all access to memory. */
void cv_rail_halt(cv_rail *rail);
void cv_rail_free(cv_rail *rail);

/* ---- send.c ---------------------------------------------------------------------------------- */

size_t cv_rdma_write(cv_pipe *base, const struct iovec *pieces, int count);

/* The rail for the next of `left` bytes, and the most that it should take for all to end level. */
cv_rail *cv_rdma_next_rail(cv_rdma_pipe *pipe, size_t left, size_t *most);
bool cv_queue_has_room(const cv_queue *queue);

/* Numbers the next packet of a queue that has room. */
cv_slot *cv_queue_claim(cv_queue *queue, size_t length);

/* `first`, if given, is posted ahead of the packet. */
void cv_slot_send(cv_slot *slot, struct ibv_send_wr *first);

/* Sends a chit of `bytes` on the wire, unless all are in use. */
void cv_rail_send_chit(cv_rail *rail, size_t bytes);

uint64_t cv_packet_check(const cv_slot *slot);

/* The peer has taken `taken` packets of this queue. Old news is harmless. */
void cv_queue_credit(cv_queue *queue, uint32_t taken);

/* ---- receive.c ------------------------------------------------------------------------------- */

void cv_slot_receive(cv_slot *slot);

/* Takes the completions of every rail, and raises no event. Returns whether there were any. */
bool cv_rdma_reap(cv_rdma_pipe *pipe);

/* Hands over the packets whose turn has come, and returns whether there were any. */
bool cv_rdma_deliver(cv_rdma_pipe *pipe);

/* ---- mend.c ---------------------------------------------------------------------------------- */

void cv_rdma_mend(cv_rdma_pipe *pipe);
bool cv_rdma_on_mending_note(cv_rdma_pipe *pipe, cv_note type, cv_reader *body);

/* ---- direct.c -------------------------------------------------------------------------------- */

extern const cv_direct_ops cv_rdma_direct_ops;

void cv_rdma_advance_puts(cv_rdma_pipe *pipe);
void cv_rdma_on_put_written(cv_rdma_link *link, cv_put *put);
void cv_rdma_unpin_all(cv_rdma_link *link);

#endif
