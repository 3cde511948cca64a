/*
 * A pipe with framing: it cuts arriving bytes into frames, lands payloads where its user wants
 * them, and keeps a small outbox for frames that belong to this connection alone. Its user changes
 * over its life, from the handshake to a flow or the seed.
 */
#ifndef CV_ENGINE_CONN_H
#define CV_ENGINE_CONN_H

#include "engine/engine.h"

/* The longest payload until a user raises `payload_limit`. */
#define CV_GREETING_LIMIT 4096

/* A whole frame. */
struct cv_arrival {
    cv_frame frame;
    const uint8_t *payload; /* NULL if it was discarded because its landing place was revoked */
    uint8_t *block;         /* the pool block that holds it, if any; a handler may take it */
};

typedef struct cv_conn_ops {
    /* A dialled connection is authenticated. */
    void (*opened)(cv_conn *conn);

    /* Optional: where the payload of a frame that has only begun to arrive should go, and whose
     * memory that is. NULL: into a pool block. */
    uint8_t *(*place)(cv_conn *conn, const cv_frame *frame, const void **owner);

    void (*arrived)(cv_conn *conn, cv_arrival *arrival);

    /* Optional. Without it, the outbox is written when there is room. */
    void (*writable)(cv_conn *conn);

    /* Optional. The connection is closed already. Not called for cv_conn_close. */
    void (*closed)(cv_conn *conn, cv_close_reason reason, const char *detail);
} cv_conn_ops;

struct cv_conn {
    cv_list node;
    cv_engine *engine;
    cv_pipe *pipe; /* NULL once closed; the memory lasts until the end of the engine's turn */
    const cv_conn_ops *ops;
    void *user;
    uint64_t precedence; /* of two connections for one flow, both ends keep the greater */
    cv_time deadline;    /* at which it is closed, or CV_NEVER */
    cv_time lifetime;    /* if not 0, the next tick turns it into `deadline` */

    bool dialled;       /* by this rank */
    bool heard;         /* bytes have come since its user cleared this */
    cv_time greeted_at; /* when this end sent HELLO; 0 if it has not */
    cv_time round_trip; /* 0 if unknown */

    uint8_t header[CV_FRAME_HEADER];
    size_t received; /* of the current frame, header included */
    size_t payload_limit;
    cv_arrival arrival;
    const void *landing_owner;

    uint8_t *outbox;
    size_t outbox_sent, outbox_used, outbox_capacity;
    bool blocked; /* until the link says that there is room */
    bool clear_after_outbox;
};

extern const cv_link_events cv_conn_link_events;

CV_MUST_USE covey_status cv_conn_dial(cv_engine *engine, cv_link *link, const cv_address *address,
                                      cv_lane lane, cv_conn **conn, cv_error *error);

/* Gives the connection a new user, and takes away any deadline. */
void cv_conn_assign(cv_conn *conn, const cv_conn_ops *ops, void *user);

/* Closes it, and tells its user, if it is still there after `lifetime`. */
void cv_conn_expire(cv_conn *conn, cv_time lifetime);

/* Harmless if it is closed already. */
void cv_conn_close(cv_conn *conn);

/* Closes it and tells its user. */
void cv_conn_break(cv_conn *conn, const char *detail);

/* Makes room in the outbox for a frame with so long a payload, and returns whether it could. For a
 * frame that is not worth this rank's life. */
CV_MUST_USE bool cv_conn_reserve(cv_conn *conn, size_t length);

/* Puts a frame in the outbox. Callers keep it bounded. A lack of memory is fatal to this rank. */
void cv_conn_queue(cv_conn *conn, const cv_frame *frame, const void *payload);

/* Writes the outbox, and returns whether it is now empty. */
bool cv_conn_drain(cv_conn *conn);

/* Queues and drains a frame that needs no fields but its type. */
void cv_conn_say(cv_conn *conn, cv_frame_type type, const void *payload, size_t length);

/* Says why it is turned away. The other end then hangs up; closing first could lose the reason. */
void cv_conn_refuse(cv_conn *conn, const cv_error *why);

/* Writes past the outbox, which must be empty or wait for the end of the frame being written. */
size_t cv_conn_write(cv_conn *conn, const struct iovec *pieces, int count, size_t total);

/* If a payload is landing in `owner`'s memory, discards the rest of it. */
void cv_conn_revoke(cv_conn *conn, const void *owner);

/* Whether some caller has yet to hang up after a refusal. */
bool cv_conns_refusing(const cv_engine *engine);

void cv_conns_tick(cv_engine *engine);

/* Frees the closed connections. No event may be running. */
void cv_conns_sweep(cv_engine *engine);

static inline cv_reader cv_arrival_reader(const cv_arrival *arrival)
{
    return cv_reader_of(arrival->payload, arrival->frame.length);
}

#endif
