#include "engine/direct.h"

/* Between two reports of progress, by which both ends know that the transfer is moving. */
#define STRIDE (32 * CV_MIB)

/* NULL if this rank cannot write directly. */
static cv_link *link_of(const cv_transfer *transfer)
{
    cv_link *link = transfer->peer->engine->links[CV_LINK_RDMA];
    return link && link->ops->direct ? link : NULL;
}

bool cv_direct_can_send(const cv_transfer *send)
{
    cv_link *link = link_of(send);
    const uint8_t *data = cv_buffer_address(&send->buffer);
    return link && data && link->ops->direct->is_pinned(link, data, send->buffer.bytes);
}

static bool put_next(cv_transfer *send)
{
    cv_link *link = link_of(send);
    send->put.offset = send->moved;
    send->put.end = cv_min(send->wanted, send->moved + STRIDE);
    return send->direct = link->ops->direct->put(link, &send->put);
}

static void on_put_ended(cv_put *put, bool arrived)
{
    cv_transfer *send = CV_CONTAINER(put, cv_transfer, put);
    cv_flow *flow = &send->peer->flows[CV_LANE_BULK];
    send->direct = false;
    send->peer->engine->strides++;
    if (arrived) {
        send->peer->engine->journal.links[CV_LINK_RDMA].sent += put->end - send->moved;
        send->moved = put->end;
    }
    if (arrived && send->moved < send->wanted) {
        cv_frame placed = {.type = CV_FRAME_DATA, .tag = send->id, .offset = send->moved};
        cv_flow_send(flow, &placed, NULL);
        if (put_next(send))
            return;
    }
    /* With nothing left, this is the last empty frame, and the send ends when that has arrived. */
    cv_flow_stream(flow, send);
}

bool cv_direct_send(cv_transfer *send, const cv_arrival *accept)
{
    if (accept->frame.length != sizeof(cv_grant) || !cv_direct_can_send(send))
        return false;
    send->put = (cv_put){.data = cv_buffer_address(&send->buffer), .ended = on_put_ended};
    memcpy(&send->put.grant, accept->payload, sizeof(cv_grant));
    cv_list_init(&send->put.node);
    send->direct = true;
    return cv_buffer_held(&send->buffer) || put_next(send);
}

void cv_direct_resume(cv_transfer *send)
{
    if (!put_next(send))
        cv_flow_stream(&send->peer->flows[CV_LANE_BULK], send);
}

void cv_direct_cancel(cv_transfer *send)
{
    cv_link *link = link_of(send);
    send->direct = false;
    link->ops->direct->cancel(link, &send->put);
}

void cv_direct_grant(cv_transfer *receive)
{
    const cv_conn *conn = receive->peer->flows[CV_LANE_BULK].conn;
    cv_link *link = link_of(receive);
    uint8_t *data = cv_buffer_address(&receive->buffer);
    receive->put.end = 0; /* how far the sender has said that it has come */
    receive->direct =
        link && conn && conn->pipe && conn->pipe->link == link && receive->wanted > 0 && data &&
        !cv_buffer_held(&receive->buffer) &&
        link->ops->direct->grant(conn->pipe, data, receive->wanted, &receive->put.grant);
}

bool cv_direct_on_placed(cv_transfer *receive, const cv_frame *frame)
{
    if (!receive->direct || frame->offset <= receive->put.end ||
        frame->offset - receive->put.end > receive->wanted - receive->moved)
        return false;
    receive->moved += frame->offset - receive->put.end;
    receive->peer->engine->journal.links[CV_LINK_RDMA].received += frame->offset - receive->put.end;
    receive->put.end = frame->offset;
    receive->direct = frame->offset < receive->wanted;
    return true;
}

void cv_direct_revoke(cv_transfer *receive)
{
    cv_link *link = link_of(receive);
    receive->direct = false;
    link->ops->direct->revoke(link, &receive->put.grant);
}
