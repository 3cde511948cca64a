/* What a flow does with its connection: reading from it, changing it, and giving up on it. */
#include "engine/connect.h"
#include "engine/parcel.h"

/* An acknowledgement rides on traffic the other way, or waits for a tick, up to this much. */
#define ACK_FRAMES 64
#define ACK_BYTES (512 * CV_KIB)

/* ---- Reading --------------------------------------------------------------------------------- */

void cv_flow_acknowledge_now(cv_flow *flow)
{
    flow->ack_due = true;
    cv_flow_flush_soon(flow);
}

static uint8_t *on_place(cv_conn *conn, const cv_frame *frame, const void **owner)
{
    cv_flow *flow = conn->user;
    if (!cv_frame_has_serial(frame) || frame->serial != flow->delivered + 1)
        return NULL;
    return cv_receive_place(flow->peer, frame, owner);
}

/* Returns whether the frame is the flow's own business. */
CV_APART static bool take_unnumbered(cv_flow *flow, const cv_frame *frame)
{
    if (frame->type != CV_FRAME_ACK && frame->type != CV_FRAME_CALL_BACK)
        return false;
    if (frame->flags & CV_FLAG_ANSWER)
        cv_flow_acknowledge_now(flow);
    if (frame->type == CV_FRAME_CALL_BACK && !cv_failover_on_call_back(flow->peer, frame))
        cv_peer_unreachable(flow->peer, "asked for a flow that does not exist");
    else if (frame->type == CV_FRAME_ACK && frame->offset != 0 && flow->conn)
        flow->conn->round_trip = cv_min(frame->offset, CV_ANSWER_LIMIT);
    return true;
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    cv_flow *flow = conn->user;
    cv_peer *peer = flow->peer;
    const cv_frame *frame = &arrival->frame;
    bool numbered = cv_frame_has_serial(frame);
    if (!cv_flow_admits(flow, frame) || (numbered && frame->serial > flow->delivered + 1)) {
        cv_peer_unreachable(peer, "sent a misaddressed or misnumbered frame");
        return;
    }
    peer->heard = peer->met = true;
    cv_flow_on_ack(flow, frame->ack);

    if (numbered) {
        if (frame->serial <= flow->delivered)
            return;
        flow->delivered++;
        flow->unreported_bytes += frame->length;
        if ((frame->flags & CV_FLAG_ANSWER) || flow->unreported_bytes >= ACK_BYTES ||
            flow->delivered - flow->reported >= ACK_FRAMES)
            cv_flow_acknowledge_now(flow);
        else
            cv_engine_tick_soon(peer->engine);
    } else if (take_unnumbered(flow, frame)) {
        return;
    }
    cv_peer_deliver(peer, arrival);
}

/* ---- Connections ----------------------------------------------------------------------------- */

static void detach(cv_flow *flow)
{
    if (flow->conn)
        cv_conn_close(flow->conn);
    flow->conn = NULL;
    flow->cursor = flow->parcels.next;
    flow->written = 0;
    flow->failover.stalled = false;
}

static void on_writable(cv_conn *conn)
{
    cv_flow_flush_soon(conn->user);
}

/* Dials again even with nothing to send, since a refusal is how an exit is noticed; but that takes
 * no stripe, and a relay cannot show it. */
static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    cv_flow *flow = conn->user;
    (void)reason;
    cv_debug(conn->engine->log, "lane %d to rank %d closed: %s", flow->number,
             flow->peer->card->rank, detail);
    detach(flow);
    if (!cv_flow_drained(flow) || flow->failover.redials)
        cv_connect_dial(flow);
    else
        cv_engine_tick_soon(conn->engine);
}

void cv_flow_attach(cv_flow *flow, cv_conn *conn, uint64_t ack)
{
    static const cv_conn_ops ops = {
        .place = on_place, .arrived = on_arrived, .writable = on_writable, .closed = on_closed};
    detach(flow);
    flow->conn = conn;
    conn->payload_limit = CV_SEGMENT_MAX;
    cv_conn_assign(conn, &ops, flow);
    if (flow->lane == CV_LANE_BULK)
        cv_meter_reset(flow);
    flow->acked = cv_max(flow->acked, ack);
    cv_flow_release(flow);
    /* It tells the other end that this one has taken the connection. */
    flow->ack_due = true;
    cv_flow_flush_soon(flow);
}

void cv_flow_abandon(cv_flow *flow, uint64_t ack)
{
    if (flow->written > 0)
        detach(flow);
    flow->acked = cv_max(flow->acked, cv_min(ack, flow->serial));
    cv_flow_release(flow);
    for (cv_list *node; (node = cv_list_pop(&flow->parcels));) {
        /* Its send has failed, whatever becomes of that one's frames on other stripes. */
        const cv_transfer *send = cv_parcel_at(node)->owner;
        for (cv_flow *each = cv_flow_bulk(flow); send && each < flow->peer->flows + CV_FLOWS;
             each++) {
            if (cv_flow_void_data(each, send))
                detach(each);
        }
        cv_parcel_free(flow, cv_parcel_at(node));
    }
    while (cv_list_pop(&flow->streams))
        continue;
    flow->cursor = &flow->parcels;
    cv_dial_destroy(flow->dial);
    flow->dial = NULL;
}

void cv_flow_hang_up(cv_flow *flow)
{
    detach(flow);
}

void cv_flow_disconnect(cv_flow *flow)
{
    detach(flow);
    cv_list_remove(&flow->flush_node);
}

void cv_flow_tick(cv_flow *flow)
{
    cv_peer *peer = flow->peer;
    cv_engine *engine = peer->engine;
    if (flow->conn && flow->reported < flow->delivered)
        cv_flow_acknowledge_now(flow);
    cv_failover_tick(flow);
    if (flow->number == CV_LANE_BULK)
        cv_stripes_tick(flow);
    if (!cv_list_empty(&flow->streams))
        cv_flow_flush_soon(flow); /* the stripe that they were waiting for may be gone */
    bool connecting = !flow->conn && flow->dial && flow->failover.purpose == CV_DIAL_TO_CONNECT;
    if (cv_flow_drained(flow) && !connecting) {
        flow->stuck_since = 0;
        return;
    }
    if (!flow->conn)
        cv_flow_flush_soon(flow); /* it may have had to wait for the routes */
    if (flow->stuck_since == 0)
        flow->stuck_since = engine->now;
    cv_peer_await(peer, flow->stuck_since);
    if (engine->leaving ||
        !cv_engine_due(engine, cv_deadline(flow->stuck_since, engine->settings->timeout)))
        return;

    double waited = cv_seconds(engine->now - flow->stuck_since);
    char devices[128] = "";
    cv_pipe *pipe = flow->conn ? flow->conn->pipe : NULL;
    if (pipe && pipe->link->ops->name_devices)
        pipe->link->ops->name_devices(pipe, devices, sizeof devices);
    if (devices[0])
        cv_peer_unreachable(peer, "has taken no data for %.1f s through %s", waited, devices);
    else if (flow->conn && flow->failover.escapes > 1)
        cv_peer_unreachable(peer,
                            "has taken no data for %.1f s, though it answers new connections; the "
                            "path may drop large packets, so check its MTU",
                            waited);
    else if (flow->conn || !flow->dial)
        cv_peer_unreachable(peer, "has taken no data for %.1f s", waited);
    else
        cv_peer_unreachable(peer, "could not be reached for %.1f s (%s)", waited,
                            flow->dial->detail);
}
