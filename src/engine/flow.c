#include "engine/flow.h"

#include "engine/connect.h"
#include "engine/parcel.h"

/* The header, and any copied payload behind it. */
static uint8_t *wire_of(cv_flow_parcel *item)
{
    return (uint8_t *)item + offsetof(cv_flow_parcel, frame);
}

void cv_flow_init(cv_flow *flow, cv_peer *peer, int number)
{
    cv_lane lane = number < CV_LANES ? (cv_lane)number : CV_LANE_BULK;
    *flow = (cv_flow){.peer = peer, .number = number, .lane = lane, .cursor = &flow->parcels};
    cv_list_init(&flow->flush_node);
    cv_list_init(&flow->parcels);
    cv_list_init(&flow->streams);
}

void cv_flow_address(const cv_flow *flow, cv_frame *frame)
{
    frame->lane = (uint8_t)flow->number;
    frame->hops = CV_HOP_LIMIT;
    frame->source = flow->peer->engine->self.member;
    frame->destination = flow->peer->card->member;
    frame->ack = flow->delivered;
}

bool cv_flow_admits(const cv_flow *flow, const cv_frame *frame)
{
    return frame->lane == flow->number && frame->hops > 0 && frame->ack <= flow->serial &&
           cv_member_equal(frame->source, flow->peer->card->member) &&
           cv_member_equal(frame->destination, flow->peer->engine->self.member);
}

/* ---- Queueing -------------------------------------------------------------------------------- */

static void note_reported(cv_flow *flow)
{
    flow->reported = flow->delivered;
    flow->unreported_bytes = 0;
    flow->ack_due = false;
}

cv_frame *cv_flow_draft(cv_flow *flow, const cv_buffer *payload, size_t length)
{
    cv_flow_parcel *item = cv_parcel_make(flow, length);
    if (!item)
        return NULL;
    cv_buffer_read(payload, 0, item->payload, length);
    item->frame.length = (uint32_t)length;
    return &item->frame;
}

/* Shared memory has no system call to save, so a frame gains nothing by waiting for others. */
static bool may_write_at_once(const cv_flow *flow, const cv_flow_parcel *item)
{
    const cv_conn *conn = flow->conn;
    return flow->cursor == &item->node && conn && conn->pipe && !conn->blocked &&
           conn->outbox_used == 0 && conn->pipe->link->kind == CV_LINK_SHM;
}

uint64_t cv_flow_post(cv_flow *flow, cv_frame *draft)
{
    cv_flow_parcel *item = CV_CONTAINER(draft, cv_flow_parcel, frame);
    cv_parcel_queue(flow, item);
    if (!may_write_at_once(flow, item)) {
        cv_flow_flush_soon(flow);
        return draft->serial;
    }
    cv_flow_address(flow, draft);
    struct iovec whole = {wire_of(item), CV_FRAME_HEADER + draft->length};
    size_t taken = cv_conn_write(flow->conn, &whole, 1, whole.iov_len);
    if (taken > 0)
        note_reported(flow);
    if (taken == whole.iov_len)
        flow->cursor = &flow->parcels;
    else
        flow->written = taken;
    return draft->serial;
}

void cv_flow_send(cv_flow *flow, const cv_frame *frame, const void *payload)
{
    if (flow->peer->state != CV_PEER_PRESENT)
        return;
    cv_buffer buffer = cv_buffer_plain(payload, frame->length);
    cv_frame *draft = cv_flow_draft(flow, &buffer, frame->length);
    if (!draft) {
        cv_engine_out_of_memory(flow->peer->engine);
        return;
    }
    *draft = *frame;
    cv_flow_post(flow, draft);
}

bool cv_flow_send_pieces(cv_flow *flow, const cv_frame *frame, const struct iovec *pieces,
                         int count, size_t skip)
{
    cv_flow_parcel *item = cv_parcel_make(flow, frame->length);
    if (!item) {
        cv_engine_out_of_memory(flow->peer->engine);
        return false;
    }
    item->frame = *frame;
    size_t filled = 0;
    for (int i = 0; i < count && filled < frame->length; i++) {
        size_t skipped = cv_min(skip, pieces[i].iov_len);
        size_t part = cv_min(pieces[i].iov_len - skipped, frame->length - filled);
        memcpy(item->payload + filled, (const uint8_t *)pieces[i].iov_base + skipped, part);
        skip -= skipped;
        filled += part;
    }
    cv_flow_post(flow, &item->frame);
    return true;
}

void cv_flow_offer(cv_flow *flow, cv_frame *frame, const void *payload)
{
    if (flow->conn && (frame->flags & CV_FLAG_ANSWER)) {
        flow->failover.asked = true;
        cv_engine_tick_soon(flow->peer->engine);
    }
    if (!flow->conn || flow->conn->outbox_used > CV_GREETING_LIMIT ||
        flow->conn->clear_after_outbox || !cv_conn_reserve(flow->conn, frame->length))
        return;
    cv_flow_address(flow, frame);
    cv_conn_queue(flow->conn, frame, payload);
    cv_flow_flush_soon(flow);
}

void cv_flow_release(cv_flow *flow)
{
    while (!cv_list_empty(&flow->parcels)) {
        cv_flow_parcel *item = cv_parcel_at(flow->parcels.next);
        bool at_cursor = flow->cursor == &item->node;
        if (item->frame.serial > flow->acked || (at_cursor && flow->written > 0))
            return;
        if (at_cursor)
            flow->cursor = item->node.next;
        cv_list_pop(&flow->parcels);
        if (item->owner)
            cv_flow_release_data(flow, item);
        else
            cv_parcel_free(flow, item);
    }
}

void cv_flow_on_ack(cv_flow *flow, uint64_t ack)
{
    if (ack <= flow->acked)
        return;
    flow->acked = ack;
    flow->stuck_since = 0;
    cv_flow_release(flow);
    if (flow->lane == CV_LANE_BULK && !cv_list_empty(&cv_flow_bulk(flow)->streams))
        cv_flow_flush_soon(cv_flow_bulk(flow));
}

uint64_t cv_flow_oldest_collective(const cv_flow *flow, uint64_t group)
{
    for (cv_list *node = flow->parcels.next; node != &flow->parcels; node = node->next) {
        const cv_frame *frame = &cv_parcel_at(node)->frame;
        if ((frame->flags & CV_FLAG_COLLECTIVE) && frame->group == group &&
            frame->signature.sequence > 0)
            return frame->signature.sequence;
    }
    return UINT64_MAX;
}

/* ---- Writing --------------------------------------------------------------------------------- */

typedef struct batch {
    struct iovec pieces[CV_WRITE_PIECES];
    int count;
    size_t bytes;
    size_t skip;
} batch;

static void add_piece(batch *out, const uint8_t *bytes, size_t length)
{
    size_t skipped = cv_min(out->skip, length);
    out->skip -= skipped;
    if (length > skipped) {
        out->pieces[out->count++] = (struct iovec){(uint8_t *)bytes + skipped, length - skipped};
        out->bytes += length - skipped;
    }
}

static void write_parcels(cv_flow *flow)
{
    batch out;
    out.count = 0;
    out.bytes = 0;
    out.skip = flow->written;
    for (cv_list *node = flow->cursor; node != &flow->parcels && out.count + 2 <= CV_WRITE_PIECES;
         node = node->next) {
        cv_flow_parcel *item = cv_parcel_at(node);
        if (out.skip == 0)
            cv_flow_address(flow, &item->frame);
        add_piece(&out, wire_of(item), CV_FRAME_HEADER + (item->borrowed ? 0 : item->frame.length));
        if (item->borrowed)
            add_piece(&out, item->borrowed, item->frame.length);
    }

    bool fresh_header = flow->written == 0;
    size_t taken = cv_conn_write(flow->conn, out.pieces, out.count, out.bytes);
    if (fresh_header && taken > 0)
        note_reported(flow);
    flow->written += taken;
    while (flow->cursor != &flow->parcels) {
        size_t size = CV_FRAME_HEADER + cv_parcel_at(flow->cursor)->frame.length;
        if (flow->written < size)
            break;
        flow->written -= size;
        flow->cursor = flow->cursor->next;
    }
    cv_flow_release(flow);
}

/* A rank's frames to itself skip the wire, and nothing else. */
static void loop_back(cv_flow *flow)
{
    for (uint64_t last = flow->serial; flow->acked < last && !cv_list_empty(&flow->parcels);) {
        cv_flow_parcel *item = cv_parcel_at(flow->parcels.next);
        cv_arrival arrival = {.frame = item->frame,
                              .payload = item->borrowed ? item->borrowed : item->payload};
        cv_flow_address(flow, &arrival.frame);
        cv_peer_deliver(flow->peer, &arrival);
        cv_flow_on_ack(flow, arrival.frame.serial);
    }
}

void cv_flow_flush(cv_flow *flow)
{
    if (!cv_list_empty(&flow->streams) && cv_flow_cut_data(flow) && !cv_list_empty(&flow->streams))
        cv_flow_flush_soon(flow);
    if (cv_peer_is_self(flow->peer)) {
        loop_back(flow);
        return;
    }
    cv_conn *conn = flow->conn;
    if (!conn) {
        if (!cv_flow_drained(flow))
            cv_connect_dial(flow);
        return;
    }
    if (conn->blocked)
        return;

    if (flow->written == 0) {
        if (!cv_conn_drain(conn))
            return;
        if (flow->ack_due && flow->cursor == &flow->parcels) {
            cv_frame ack = {.type = CV_FRAME_ACK};
            cv_flow_address(flow, &ack);
            cv_conn_queue(conn, &ack, NULL);
            cv_conn_drain(conn);
            note_reported(flow);
        }
    }
    if (flow->cursor != &flow->parcels) {
        write_parcels(flow);
        if (flow->lane == CV_LANE_BULK && !conn->blocked &&
            !cv_list_empty(&cv_flow_bulk(flow)->streams))
            cv_flow_flush_soon(cv_flow_bulk(flow));
    }
    bool more = flow->cursor != &flow->parcels || flow->ack_due || conn->outbox_used > 0;
    if (more && !conn->blocked)
        cv_flow_flush_soon(flow);
}
