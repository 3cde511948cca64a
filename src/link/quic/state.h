/*
 * What the files of the QUIC link share. Calls need the job's lock.
 *
 * One socket carries every connection. A connection belongs to its dialler, which alone opens
 * streams on it and closes it after the last. A pipe is a stream.
 *
 * Events are raised from inside ngtcp2's callbacks, where most of ngtcp2 is off limits. So `dial`,
 * `write` and `close` only note what is wanted and mark the connection busy; the work, and all
 * freeing, is done when the connection is next served.
 */
#ifndef CV_LINK_QUIC_STATE_H
#define CV_LINK_QUIC_STATE_H

#include "base/list.h"
#include "link/links.h"
#include "link/quic/compat.h"
#include "link/quic/queue.h"
#include "link/tls/session.h"
#include "os/udp.h"

/* A 1,500-byte MTU less the IPv6 and UDP headers. ngtcp2 starts at 1,200 and probes up to this. */
#define CV_QUIC_PACKET_BYTES 1452

/*
 * Every connection id is a 64-bit name and a 16-bit serial number. The dialler draws the name, and
 * the two ends' names differ only in the bit below. One table thus finds the connection for a first
 * packet, for any later one, and for a packet of ours that the network quotes back.
 */
#define CV_QUIC_CID_BYTES 10
#define CV_QUIC_ACCEPTOR_BIT ((uint64_t)1)

/* For a connection to be heard from, and for sent bytes to be acknowledged. */
#define CV_QUIC_SILENCE_LIMIT (30 * CV_SECOND)

/* The congestion window that a short path needs: a run being written, one on its way, and one
 * being read. */
#define CV_QUIC_SHORT_WINDOW ((uint64_t)3 * CV_UDP_RUN_BYTES)

/* Callers that may be in mid-handshake at once. */
#define CV_QUIC_STRANGERS 256

#define CV_QUIC_BUCKETS 256
#define CV_QUIC_FAREWELLS 32
#define CV_QUIC_NO_STREAM (-1)

/* The packet that closed a connection, kept for a peer that missed it. */
typedef struct cv_quic_farewell {
    uint64_t name;
    cv_udp_path path;
    unsigned repeats_left;
    size_t length;
    uint8_t packet[192];
} cv_quic_farewell;

typedef struct cv_quic_link {
    cv_link link;
    cv_list busy; /* connections to serve */
    cv_time due;  /* no connection's timer is earlier */
    cv_time now;  /* it never goes back */

    cv_link_config config;
    cv_tls_context tls;
    cv_udp udp;
    cv_watch watch;
    cv_quic_pool pool;
    uint8_t reset_secret[CV_KEY_BYTES];

    cv_list connections;
    cv_list buckets[CV_QUIC_BUCKETS]; /* the same, by name */
    cv_list strangers;                /* callers not yet authenticated, oldest first */
    size_t stranger_count;
    cv_quic_farewell farewells[CV_QUIC_FAREWELLS];
    size_t farewell_count;

    cv_udp_run outgoing; /* between calls, not empty only while the socket is blocked */
    uint8_t outbox[CV_UDP_RUN_BYTES];
    cv_udp_inbox inbox;
} cv_quic_link;

typedef struct cv_quic_connection {
    cv_quic_link *link;
    cv_list in_link, in_bucket, in_busy, in_strangers;
    uint64_t name;
    uint16_t serial;
    cv_udp_path path; /* fixed: connections do not migrate */
    cv_time born, due;
    cv_time clock_read, frozen_for;
    cv_time clock_stop; /* by ngtcp2's clock; or CV_NEVER */
    unsigned stops;

    ngtcp2_conn *quic;
    ngtcp2_path_storage quic_path;
    ngtcp2_crypto_conn_ref reference;
    cv_tls tls;

    cv_list streams;
    uint64_t turns; /* packets of stream data so far */
    size_t window;  /* for each stream's queue */

    uint64_t packets;  /* sent under the current traffic key */
    uint64_t renewals; /* of that key, by this end */
    size_t unproven;   /* bytes received before the peer authenticated */

    size_t unanswered; /* bytes received since it last sent */
    cv_time unanswered_since;

    bool authenticated;
    bool doubted; /* it left a dial unanswered, and gets no more */
    bool ended;   /* ngtcp2 is not called again; its pipes have yet to be told */
    cv_close_reason reason;
    char detail[96];
} cv_quic_connection;

typedef struct cv_quic_stream {
    cv_pipe pipe;
    cv_quic_connection *connection;
    cv_list in_connection;
    int64_t id; /* CV_QUIC_NO_STREAM before ngtcp2 knows the stream and after it has let go */
    cv_quic_queue queue;
    uint64_t last_turn;

    cv_time dial_deadline;
    cv_time due; /* for the answer to a dial, and then for the next acknowledgement */

    bool may_move;   /* a dial that shares a connection, and gets a new one if that fails */
    bool knocked;    /* the dialler's first byte has been sent, or has been received */
    bool opened;     /* the user has been told so */
    bool wants_room; /* a write was cut short */
    bool held_back;  /* by flow control, for the rest of this burst */
    bool peer_left;
    bool closed; /* the user has closed the pipe, or has been told of its end */
    bool reset;  /* ngtcp2 has been told to end the stream */
} cv_quic_stream;

static inline void cv_quic_mark_busy(cv_quic_connection *connection)
{
    if (cv_list_empty(&connection->in_busy))
        cv_list_append(&connection->link->busy, &connection->in_busy);
}

static inline bool cv_quic_is_dialler(const cv_quic_connection *connection)
{
    return !(connection->name & CV_QUIC_ACCEPTOR_BIT);
}

static inline bool cv_quic_same_address(const cv_address *a, const cv_address *b)
{
    return a->port == b->port && cv_address_same_host(a, b);
}

static inline cv_quic_stream *cv_quic_stream_at(cv_list *node)
{
    return CV_CONTAINER(node, cv_quic_stream, in_connection);
}

/* handshake.c */

/* Both return a busy connection that has sent nothing yet. */
CV_MUST_USE covey_status cv_quic_connect(cv_quic_link *link, const cv_address *remote,
                                         cv_quic_connection **connection, cv_error *error);
CV_MUST_USE covey_status cv_quic_accept(cv_quic_link *link, const cv_udp_path *path, uint64_t name,
                                        const ngtcp2_pkt_hd *first, cv_quic_connection **connection,
                                        cv_error *error);

/* connection.c */

/* An entry in the link's tables, with no QUIC state yet; NULL if memory has run out. */
cv_quic_connection *cv_quic_connection_create(cv_quic_link *link, const cv_udp_path *path,
                                              uint64_t name);
void cv_quic_connection_free(cv_quic_connection *connection);

/* Finds one that has ended too, until it is freed. */
cv_quic_connection *cv_quic_find_named(cv_quic_link *link, uint64_t name);

/* Finds the one that takes dials to `remote`. */
cv_quic_connection *cv_quic_find_dialled(cv_quic_link *link, const cv_address *remote);

void cv_quic_forget_stranger(cv_quic_connection *connection);

/* Three ways to end a connection, of which the first call counts: without a word to the peer, with
 * a goodbye, and as one of ngtcp2's error codes requires. Only the first is safe in a callback. */
void cv_quic_end(cv_quic_connection *connection, cv_close_reason reason, const char *detail);
void cv_quic_hang_up(cv_quic_connection *connection, const char *detail);
void cv_quic_fail(cv_quic_connection *connection, int code);

/* Jumps the queue, and is lost if the socket is blocked. */
void cv_quic_send_alone(cv_quic_link *link, const cv_udp_path *path, const uint8_t *packet,
                        size_t length);

/* Returns whether `name` is that of a connection closed here lately, and if so may say it again. */
bool cv_quic_repeat_farewell(cv_quic_link *link, uint64_t name, const cv_address *remote);

/* Sends what is due and sets the connection's timer. Raises no event. */
void cv_quic_transmit(cv_quic_connection *connection);

/* Runs timers and raises events, then transmits. Frees the connection if it has ended. */
void cv_quic_serve(cv_quic_connection *connection);

/* clock.c */

/* What ngtcp2 is told: the link's time, or less. It never goes back. */
cv_time cv_quic_clock(cv_quic_connection *connection);
void cv_quic_clock_after_burst(cv_quic_connection *connection);

/* When ngtcp2's next timer is due, in the link's time. */
cv_time cv_quic_expiry(const cv_quic_connection *connection);

/* stream.c */

covey_status cv_quic_dial(cv_link *link, const cv_address *address, cv_lane lane, cv_pipe **pipe,
                          cv_error *error);
size_t cv_quic_write(cv_pipe *pipe, const struct iovec *pieces, int count);
void cv_quic_close(cv_pipe *pipe);

void cv_quic_add_stream_callbacks(ngtcp2_callbacks *callbacks);

/* Raises the events that are owed. It may move the stream to another connection, but no other. */
void cv_quic_stream_report(cv_quic_stream *stream);
void cv_quic_stream_free(cv_quic_stream *stream);

/* send.c */

/* Until when it would rather not send, in case a reply comes that can carry its acknowledgement.
 * 0: it has no reason to wait. */
cv_time cv_quic_hold_until(cv_quic_connection *connection);

/* Sends a bounded burst, and marks the connection busy if it could send more. */
void cv_quic_send(cv_quic_connection *connection);

/* Goes on with what the socket would not take. */
void cv_quic_resume_sending(cv_quic_link *link);

/* reset.c */

CV_MUST_USE covey_status cv_quic_reset_init(cv_quic_link *link, cv_error *error);

/* The token with which this link, or its successor on the same port, disowns a connection id. */
bool cv_quic_reset_token(const cv_quic_link *link, const ngtcp2_cid *cid, uint8_t *token);

/* Answers a packet for a connection that the link does not have. */
void cv_quic_reset_answer(cv_quic_link *link, const cv_udp_path *path, const uint8_t *packet,
                          size_t length);

/* receive.c */

/* Reads one inbox of datagrams, and returns whether it was full. */
bool cv_quic_receive(cv_quic_link *link);

/* Ends the connections whose packets the network has sent back. */
void cv_quic_receive_bounces(cv_quic_link *link);

#endif
