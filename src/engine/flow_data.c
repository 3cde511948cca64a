/* Cuts large sends into DATA frames, which borrow the senders' buffers. */
#include "engine/parcel.h"

/* Unacknowledged frames beyond which no more DATA is cut. */
#define WINDOW_FRAMES 256

/* Scattered memory is sent from where it lies, except that runs shorter than this are gathered. */
#define SHORTEST_RUN (16 * CV_KIB)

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
    cv_flow_flush_soon(flow);
}

/* DATA is cut as late as possible, so that a later send can still take the next turn. */
static bool has_room_for_data(const cv_flow *flow)
{
    bool written =
        flow->cursor == &flow->parcels || cv_parcel_at(flow->cursor)->frame.serial > flow->last_cut;
    return written && flow->serial - flow->acked < WINDOW_FRAMES;
}

bool cv_flow_cut_data(cv_flow *bulk)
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
    /* With stripes, any frame may arrive last, and each one's answer measures its path. */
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
    cv_flow_parcel *item = cv_parcel_make(flow, gathered ? length : 0);
    if (!item) {
        cv_engine_out_of_memory(engine);
        return false;
    }
    item->frame = frame;
    item->owner = send;
    cv_parcel_queue(flow, item);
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
        cv_flow_flush_soon(flow);
    return true;
}

static bool has_frames_out(const cv_peer *peer, const cv_transfer *send)
{
    for (int number = CV_LANE_BULK; number < CV_FLOWS; number++) {
        CV_LIST_EACH (node, &peer->flows[number].parcels) {
            if (cv_parcel_at(node)->owner == send)
                return true;
        }
    }
    return false;
}

CV_APART void cv_flow_release_data(cv_flow *flow, cv_flow_parcel *item)
{
    cv_transfer *send = item->owner;
    cv_flow *bulk = cv_flow_bulk(flow);
    cv_meter_acknowledged(flow, item->frame.length);
    cv_parcel_free(flow, item);
    if (cv_list_empty(&bulk->parcels))
        bulk->stuck_since = 0;
    if (send->moved == send->wanted && !has_frames_out(flow->peer, send))
        cv_send_acknowledged(send);
}

bool cv_flow_void_data(cv_flow *flow, const cv_transfer *send)
{
    bool torn = flow->written > 0 && cv_parcel_at(flow->cursor)->owner == send;
    CV_LIST_EACH (node, &flow->parcels) {
        cv_flow_parcel *item = cv_parcel_at(node);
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
        if (cv_flow_void_data(each, send))
            cv_conn_break(each->conn, "a send was withdrawn");
    }
}
