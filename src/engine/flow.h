/*
 * One lane to one peer: frames are delivered exactly once and in order, whatever becomes of the
 * connections beneath. Each frame has a serial number and is kept until the peer acknowledges it.
 * A new connection, on any link, starts again from the oldest one kept; the receiver skips what it
 * has seen, and acts on a frame only when it is whole.
 */
#ifndef CV_ENGINE_FLOW_H
#define CV_ENGINE_FLOW_H

#include "engine/buffer.h"
#include "engine/dial.h"
#include "engine/stripe.h"

/* A peer has a flow for each lane, and then the stripes of its bulk lane. */
#define CV_FLOWS (CV_LANES + 3)

typedef struct cv_transfer cv_transfer;

struct cv_flow {
    cv_peer *peer;
    int number; /* among its peer's */
    cv_lane lane;
    cv_conn *conn;       /* NULL while there is none */
    cv_dial *dial;       /* NULL unless dialling */
    uint64_t generation; /* of the latest connection */
    cv_list flush_node;

    /* Outward. Credit, and the window on DATA, bound `parcels`. */
    cv_list parcels; /* not yet acknowledged, oldest first */
    cv_list *cursor; /* the first that is not wholly written to `conn`, or the list's head */
    size_t written;  /* of that one */
    uint64_t serial; /* the last one given out */
    uint64_t acked;
    uint64_t last_cut;   /* the serial of the latest DATA */
    cv_list streams;     /* accepted sends that are still being cut into frames; none on a stripe */
    cv_time stuck_since; /* 0 unless a tick has found it waiting for its peer */

    /* Inward. */
    uint64_t delivered;
    uint64_t reported; /* the last acknowledgement written to `conn` */
    size_t unreported_bytes;
    bool ack_due;

    cv_failover failover;
    cv_meter meter;
};

void cv_flow_init(cv_flow *flow, cv_peer *peer, int number);

/* Fills in a frame's source, destination, lane and acknowledgement. */
void cv_flow_address(const cv_flow *flow, cv_frame *frame);

/* Whether those fields of an arriving frame fit this flow. */
bool cv_flow_admits(const cv_flow *flow, const cv_frame *frame);

/* Room for a frame, with a copy of the first `length` bytes of `payload`; NULL if memory has run
 * out. The caller sets its type, flags and every field from `group` on, and posts it at once. */
CV_MUST_USE cv_frame *cv_flow_draft(cv_flow *flow, const cv_buffer *payload, size_t length);

/* Queues or writes it, dialling if need be, and returns its serial number. */
uint64_t cv_flow_post(cv_flow *flow, cv_frame *draft);

/* Both, for a frame without which the protocol cannot go on. */
void cv_flow_send(cv_flow *flow, const cv_frame *frame, const void *payload);

/* The same, with a payload that starts `skip` bytes into `pieces`. False if it was not sent. */
bool cv_flow_send_pieces(cv_flow *flow, const cv_frame *frame, const struct iovec *pieces,
                         int count, size_t skip);

/* Sends a frame without a serial number, unless there is no connection or it is backed up. */
void cv_flow_offer(cv_flow *flow, cv_frame *frame, const void *payload);

/* Sends the first `wanted` bytes of `send`'s buffer as DATA, without copying them, and calls
 * cv_send_acknowledged when all have arrived. */
void cv_flow_stream(cv_flow *flow, cv_transfer *send);

/* Stops using `send` and its buffer, at once. */
void cv_flow_disown(cv_flow *flow, cv_transfer *send);

/* Moves the flow onto `conn`, whose other end has delivered everything up to `ack`. */
void cv_flow_attach(cv_flow *flow, cv_conn *conn, uint64_t ack);

/* Takes `ack` as the peer's last word, and sends nothing more but acknowledgements. */
void cv_flow_abandon(cv_flow *flow, uint64_t ack);

/* The earliest collective of `group` of which a message is unacknowledged; UINT64_MAX if none. */
uint64_t cv_flow_oldest_collective(const cv_flow *flow, uint64_t group);

/* Closes a connection that is not needed. The flow dials again when it has something to send. */
void cv_flow_hang_up(cv_flow *flow);

void cv_flow_acknowledge_now(cv_flow *flow);
void cv_flow_disconnect(cv_flow *flow);
void cv_flow_flush(cv_flow *flow);
void cv_flow_tick(cv_flow *flow);

static inline bool cv_flow_drained(const cv_flow *flow)
{
    return cv_list_empty(&flow->parcels) && cv_list_empty(&flow->streams);
}

static inline bool cv_flow_is_relayed(const cv_flow *flow)
{
    return flow->conn && flow->conn->pipe && flow->conn->pipe->link->kind == CV_LINK_RELAY;
}

/* Whether it is a circuit, or is on RDMA and was set up through a circuit, with which it ends. */
static inline bool cv_pipe_needs_relay(const cv_pipe *pipe)
{
    return pipe->link->kind == CV_LINK_RELAY ||
           (pipe->link->kind == CV_LINK_RDMA && pipe->remote.family == CV_FAMILY_NONE);
}

static inline bool cv_flow_needs_relay(const cv_flow *flow)
{
    return flow->conn && flow->conn->pipe && cv_pipe_needs_relay(flow->conn->pipe);
}

#endif
