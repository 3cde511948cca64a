#include "engine/flow.h"

#include "engine/connect.h"
#include "engine/peer.h"
#include "engine/transfer.h"

/* Unacknowledged frames beyond which no more DATA is cut. */
#define WINDOW_FRAMES 256

/* An acknowledgement rides on traffic the other way, or waits for a tick, up to this much. */
#define ACK_FRAMES 64
#define ACK_BYTES (512 * CV_KIB)

/* Scattered memory is sent from where it lies, except that runs shorter than this are gathered. */
#define SHORTEST_RUN (16 * CV_KIB)

typedef struct parcel {
    cv_list node;
    cv_transfer *owner;      /* the send that DATA belongs to */
    const uint8_t *borrowed; /* NULL if the payload follows the header */
    size_t copied;
    cv_frame frame;
    uint8_t payload[];
} parcel;

/* The header, and any copied payload behind it. */
static uint8_t *wire_of(parcel *item)
{
    return (uint8_t *)item + offsetof(parcel, frame);
}

static parcel *parcel_at(cv_list *node)
{
    return CV_CONTAINER(node, parcel, node);
}

static size_t parcel_size(size_t copied)
{
    return sizeof(parcel) + copied;
}

static void free_parcel(cv_flow *flow, parcel *item)
{
    cv_pool_put(&flow->peer->engine->pool, item, parcel_size(item->copied));
}

static void flush_soon(cv_flow *flow)
{
    if (cv_list_empty(&flow->flush_node))
        cv_list_append(&flow->peer->engine->flows_to_flush, &flow->flush_node);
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

static inline parcel *make_parcel(cv_flow *flow, size_t copied)
{
    parcel *item = cv_pool_get(&flow->peer->engine->pool, parcel_size(copied));
    if (!item)
        return NULL;
    item->owner = NULL;
    item->borrowed = NULL;
    item->copied = copied;
    return item;
}

static inline void append(cv_flow *flow, parcel *item)
{
    item->frame.serial = ++flow->serial;
    cv_list_append(&flow->parcels, &item->node);
    if (flow->cursor == &flow->parcels)
        flow->cursor = &item->node;
    cv_engine_tick_soon(flow->peer->engine);
}

cv_frame *cv_flow_draft(cv_flow *flow, const cv_buffer *payload, size_t length)
{
    parcel *item = make_parcel(flow, length);
    if (!item)
        return NULL;
    cv_buffer_read(payload, 0, item->payload, length);
    item->frame.length = (uint32_t)length;
    return &item->frame;
}

/* Shared memory has no system call to save, so a frame gains nothing by waiting for others. */
static bool may_write_at_once(const cv_flow *flow, const parcel *item)
{
    const cv_conn *conn = flow->conn;
    return flow->cursor == &item->node && conn && conn->pipe && !conn->blocked &&
           conn->outbox_used == 0 && conn->pipe->link->kind == CV_LINK_SHM;
}

uint64_t cv_flow_post(cv_flow *flow, cv_frame *draft)
{
    parcel *item = CV_CONTAINER(draft, parcel, frame);
    append(flow, item);
    if (!may_write_at_once(flow, item)) {
        flush_soon(flow);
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
    parcel *item = make_parcel(flow, frame->length);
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
        flow->conn->clear_after_outbox)
        return;
    cv_flow_address(flow, frame);
    cv_conn_queue(flow->conn, frame, payload);
    flush_soon(flow);
}

/* Streams take turns, a frame at a time, among those of the highest priority. */
static void await_turn(cv_flow *flow, cv_transfer *send)
{
    cv_list *behind = &flow->streams;
    while (behind->prev != &flow->streams &&
           CV_CONTAINER(behind->prev, cv_transfer, stream_node)->priority < send->priority)
        behind = behind->prev;
    cv_list_append(behind, &send->stream_node);
}

void cv_flow_stream(cv_flow *flow, cv_transfer *send)
{
    await_turn(flow, send);
    flush_soon(flow);
}

static cv_flow *bulk_of(const cv_flow *flow)
{
    return &flow->peer->flows[CV_LANE_BULK];
}

/* DATA is cut as late as possible, so that a later send can still take the next turn. */
static bool has_room_for_data(const cv_flow *flow)
{
    bool written =
        flow->cursor == &flow->parcels || parcel_at(flow->cursor)->frame.serial > flow->last_cut;
    return written && flow->serial - flow->acked < WINDOW_FRAMES;
}

/* Returns whether a flow had room for it. */
static bool cut_frame(cv_flow *bulk)
{
    cv_engine *engine = bulk->peer->engine;
    size_t most = engine->settings->segment;
    cv_flow *flow = cv_stripes_choose(bulk, &most);
    if (!has_room_for_data(flow))
        return false;
    cv_transfer *send = CV_CONTAINER(bulk->streams.next, cv_transfer, stream_node);
    size_t length = cv_min(send->wanted - send->moved, most);
    if (!cv_buffer_ready(&send->buffer, send->moved + length)) {
        cv_list_remove(&send->stream_node); /* its owner streams it again when it is */
        return true;
    }
    covey_piece run = cv_buffer_run(&send->buffer, send->moved);
    bool gathered = run.bytes < cv_min(length, SHORTEST_RUN);
    length = cv_min(length, gathered ? 2 * SHORTEST_RUN : run.bytes);
    bool last = send->moved + length == send->wanted;
    /* With stripes, any frame may be the last to arrive, and each one's answer measures its path.
     */
    bool striped = false;
    for (int number = CV_LANES; number < CV_FLOWS; number++)
        striped |= bulk->peer->flows[number].conn != NULL;
    cv_frame frame = {.type = CV_FRAME_DATA,
                      .flags = last || striped ? CV_FLAG_ANSWER : 0,
                      .length = (uint32_t)length,
                      .group = send->group->id,
                      .epoch = send->group->epoch,
                      .tag = send->id,
                      .offset = send->moved};
    parcel *item = make_parcel(flow, gathered ? length : 0);
    if (!item) {
        cv_engine_out_of_memory(engine);
        return false;
    }
    item->frame = frame;
    item->owner = send;
    append(flow, item);
    flow->last_cut = flow->serial;
    cv_meter_sent(flow, length);
    if (gathered)
        cv_buffer_read(&send->buffer, send->moved, item->payload, length);
    else
        item->borrowed = run.data;
    send->moved += length;
    cv_list_remove(&send->stream_node);
    if (!last)
        await_turn(bulk, send);
    if (flow != bulk)
        flush_soon(flow);
    return true;
}

static bool has_frames_out(const cv_peer *peer, const cv_transfer *send)
{
    for (int number = CV_LANE_BULK; number < CV_FLOWS; number++) {
        CV_LIST_EACH (node, &peer->flows[number].parcels) {
            if (parcel_at(node)->owner == send)
                return true;
        }
    }
    return false;
}

CV_APART static void release_data(cv_flow *flow, parcel *item)
{
    cv_transfer *send = item->owner;
    cv_flow *bulk = bulk_of(flow);
    cv_meter_acknowledged(flow, item->frame.length);
    free_parcel(flow, item);
    if (cv_list_empty(&bulk->parcels))
        bulk->stuck_since = 0;
    if (send->moved == send->wanted && !has_frames_out(flow->peer, send))
        cv_send_acknowledged(send);
}

/* Frees what is acknowledged, up to any frame that is half written. */
static void release(cv_flow *flow)
{
    while (!cv_list_empty(&flow->parcels)) {
        parcel *item = parcel_at(flow->parcels.next);
        bool at_cursor = flow->cursor == &item->node;
        if (item->frame.serial > flow->acked || (at_cursor && flow->written > 0))
            return;
        if (at_cursor)
            flow->cursor = item->node.next;
        cv_list_pop(&flow->parcels);
        if (item->owner)
            release_data(flow, item);
        else
            free_parcel(flow, item);
    }
}

static void acknowledge(cv_flow *flow, uint64_t ack)
{
    if (ack <= flow->acked)
        return;
    flow->acked = ack;
    flow->stuck_since = 0;
    release(flow);
    if (flow->lane == CV_LANE_BULK && !cv_list_empty(&bulk_of(flow)->streams))
        flush_soon(bulk_of(flow));
}

/* Returns whether a frame of it was half written. */
static bool void_frames(cv_flow *flow, const cv_transfer *send)
{
    bool torn = flow->written > 0 && parcel_at(flow->cursor)->owner == send;
    CV_LIST_EACH (node, &flow->parcels) {
        parcel *item = parcel_at(node);
        if (item->owner == send) {
            flow->meter.backlog -= item->frame.length;
            item->owner = NULL;
            item->borrowed = NULL;
            item->frame = (cv_frame){.type = CV_FRAME_VOID, .serial = item->frame.serial};
        }
    }
    return torn;
}

void cv_flow_disown(cv_flow *flow, cv_transfer *send)
{
    cv_list_remove(&send->stream_node);
    for (cv_flow *each = flow; each < flow->peer->flows + CV_FLOWS; each++) {
        /* Half a frame cannot be taken back, nor finished without the buffer. */
        if (void_frames(each, send))
            cv_conn_break(each->conn, "a send was withdrawn");
    }
}

uint64_t cv_flow_oldest_collective(const cv_flow *flow, uint64_t group)
{
    for (cv_list *node = flow->parcels.next; node != &flow->parcels; node = node->next) {
        const cv_frame *frame = &parcel_at(node)->frame;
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
        parcel *item = parcel_at(node);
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
        size_t size = CV_FRAME_HEADER + parcel_at(flow->cursor)->frame.length;
        if (flow->written < size)
            break;
        flow->written -= size;
        flow->cursor = flow->cursor->next;
    }
    release(flow);
}

/* A rank's frames to itself skip the wire, and nothing else. */
static void loop_back(cv_flow *flow)
{
    for (uint64_t last = flow->serial; flow->acked < last && !cv_list_empty(&flow->parcels);) {
        parcel *item = parcel_at(flow->parcels.next);
        cv_arrival arrival = {.frame = item->frame,
                              .payload = item->borrowed ? item->borrowed : item->payload};
        cv_flow_address(flow, &arrival.frame);
        cv_peer_deliver(flow->peer, &arrival);
        acknowledge(flow, arrival.frame.serial);
    }
}

void cv_flow_flush(cv_flow *flow)
{
    if (!cv_list_empty(&flow->streams) && cut_frame(flow) && !cv_list_empty(&flow->streams))
        flush_soon(flow);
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
        if (flow->lane == CV_LANE_BULK && !conn->blocked && !cv_list_empty(&bulk_of(flow)->streams))
            flush_soon(bulk_of(flow));
    }
    bool more = flow->cursor != &flow->parcels || flow->ack_due || conn->outbox_used > 0;
    if (more && !conn->blocked)
        flush_soon(flow);
}

/* ---- Reading --------------------------------------------------------------------------------- */

void cv_flow_acknowledge_now(cv_flow *flow)
{
    flow->ack_due = true;
    flush_soon(flow);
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
    acknowledge(flow, frame->ack);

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
    flush_soon(conn->user);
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
    release(flow);
    /* It tells the other end that this one has taken the connection. */
    flow->ack_due = true;
    flush_soon(flow);
}

void cv_flow_abandon(cv_flow *flow, uint64_t ack)
{
    if (flow->written > 0)
        detach(flow);
    flow->acked = cv_max(flow->acked, cv_min(ack, flow->serial));
    release(flow);
    for (cv_list *node; (node = cv_list_pop(&flow->parcels));) {
        /* Its send has failed, whatever becomes of that one's frames on other stripes. */
        const cv_transfer *send = parcel_at(node)->owner;
        for (cv_flow *each = bulk_of(flow); send && each < flow->peer->flows + CV_FLOWS; each++) {
            if (void_frames(each, send))
                detach(each);
        }
        free_parcel(flow, parcel_at(node));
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
        flush_soon(flow); /* the stripe that they were waiting for may be gone */
    bool connecting = !flow->conn && flow->dial && flow->failover.purpose == CV_DIAL_TO_CONNECT;
    if (cv_flow_drained(flow) && !connecting) {
        flow->stuck_since = 0;
        return;
    }
    if (!flow->conn)
        flush_soon(flow); /* it may have had to wait for the routes */
    if (flow->stuck_since == 0)
        flow->stuck_since = engine->now;
    cv_peer_await(peer, flow->stuck_since);
    if (engine->leaving ||
        !cv_engine_due(engine, cv_deadline(flow->stuck_since, engine->settings->timeout)))
        return;

    double waited = cv_seconds(engine->now - flow->stuck_since);
    if (flow->conn && flow->failover.escapes > 1)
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
