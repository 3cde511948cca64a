#include "engine/transfer.h"

/* An EAGER or an ANNOUNCE that came before its receive. */
typedef struct unexpected {
    cv_list node;
    cv_frame frame;
    uint8_t *payload; /* a pool block; NULL if there are no bytes */
} unexpected;

static unexpected *unexpected_at(cv_list *node)
{
    return CV_CONTAINER(node, unexpected, node);
}

static bool matches(const cv_transfer *receive, const cv_frame *frame)
{
    return receive->tag == frame->tag && receive->group->id == frame->group &&
           receive->group->epoch == frame->epoch &&
           (!receive->signature || receive->signature->sequence == frame->signature.sequence);
}

/* A collective takes only what the same call sent, and only the length that it expects. */
static bool agrees(const cv_transfer *receive, const cv_frame *frame)
{
    return !receive->signature || (cv_signature_equal(receive->signature, &frame->signature) &&
                                   cv_message_length(frame) == receive->buffer.bytes);
}

static cv_transfer *find_posted(cv_peer *peer, const cv_frame *frame)
{
    CV_LIST_EACH (node, &peer->exchanges[cv_frame_traffic(frame)].posted) {
        if (matches(cv_transfer_at(node), frame))
            return cv_transfer_at(node);
    }
    return NULL;
}

/* Refunds go in batches. The sender's reserve is larger than one, so it never waits for it. */
static void refund(cv_peer *peer, const cv_frame *frame)
{
    cv_traffic traffic = cv_frame_traffic(frame);
    cv_exchange *exchange = &peer->exchanges[traffic];
    exchange->freed += CV_MESSAGE_COST + frame->length;
    if (exchange->freed - exchange->freed_reported < cv_credit_window(traffic) / 8)
        return;
    exchange->freed_reported = exchange->freed;
    cv_frame credit = {
        .type = CV_FRAME_CREDIT, .flags = cv_traffic_flag(traffic), .offset = exchange->freed};
    cv_flow_send(&peer->flows[CV_LANE_URGENT], &credit, NULL);
}

static void discard(cv_peer *peer, unexpected *message)
{
    cv_list_remove(&message->node);
    cv_pool_put(&peer->engine->pool, message->payload, message->frame.length);
    cv_pool_put(&peer->engine->pool, message, sizeof *message);
}

/* A payload may be half way into the buffer, so every early end passes through here. */
static void stop_landing(cv_transfer *receive)
{
    for (int lane = 0; lane < CV_LANES; lane++) {
        cv_conn *conn = receive->peer->flows[lane].conn;
        if (conn)
            cv_conn_revoke(conn, receive);
    }
}

static void end(cv_transfer *receive, const cv_error *error)
{
    stop_landing(receive);
    cv_transfer_end(receive, error);
}

static void store(cv_transfer *receive, size_t offset, const uint8_t *bytes, size_t length)
{
    cv_buffer_write(&receive->buffer, offset, bytes, length);
    receive->moved += length;
}

static void reject(cv_transfer *receive, const cv_frame *frame)
{
    int rank = (int)receive->peer->card->member.index;
    cv_error error;
    if (cv_signature_equal(receive->signature, &frame->signature)) {
        cv_error_set(&error, COVEY_ERR_MISMATCH, rank,
                     "%s mismatch: rank %d sent %zu bytes where %zu were due",
                     cv_signature_name(receive->signature).text, rank, cv_message_length(frame),
                     receive->buffer.bytes);
    } else {
        cv_signature_mismatch(receive->signature, receive->group->rank, &frame->signature, rank,
                              &error);
    }
    end(receive, &error);
}

static void consume(cv_transfer *receive, const cv_frame *frame, const uint8_t *payload)
{
    cv_peer *peer = receive->peer;
    refund(peer, frame);
    if (!agrees(receive, frame)) {
        reject(receive, frame);
        return;
    }
    receive->length = cv_message_length(frame);
    receive->wanted = cv_min(receive->length, receive->buffer.bytes);
    if (frame->type == CV_FRAME_EAGER) {
        store(receive, 0, payload, receive->wanted);
    } else {
        receive->id = frame->serial;
        receive->state = CV_TRANSFER_MOVING;
        cv_list_remove(&receive->node);
        cv_list_append(&peer->receiving, &receive->node);
        cv_frame accept = {.type = CV_FRAME_ACCEPT, .tag = receive->id, .offset = receive->wanted};
        cv_flow_send(&peer->flows[CV_LANE_URGENT], &accept, NULL);
    }
    if (receive->moved == receive->wanted)
        end(receive, NULL);
}

void cv_receive_start(cv_transfer *receive)
{
    cv_peer *peer = receive->peer;
    cv_exchange *exchange = &peer->exchanges[receive->traffic];
    bool present = peer->state == CV_PEER_PRESENT;
    cv_transfer_begin(receive);
    CV_LIST_EACH (node, &exchange->unexpected) {
        unexpected *message = unexpected_at(node);
        if (!matches(receive, &message->frame))
            continue;
        /* A message that can never come stays at the front, so that none overtakes it. */
        if (!present && message->frame.type == CV_FRAME_ANNOUNCE)
            break;
        consume(receive, &message->frame, message->payload);
        discard(peer, message);
        return;
    }
    if (present)
        cv_list_append(&exchange->posted, &receive->node);
    else
        end(receive, &peer->fate);
}

void cv_receive_cancel(cv_transfer *receive)
{
    if (receive->state == CV_TRANSFER_IDLE)
        return;
    stop_landing(receive);
    cv_list_remove(&receive->node);
    receive->state = CV_TRANSFER_IDLE;
}

static bool fits(const cv_transfer *receive, const cv_frame *data)
{
    return data->offset <= receive->wanted && data->length <= receive->wanted - data->offset &&
           data->length <= receive->wanted - receive->moved;
}

uint8_t *cv_receive_place(cv_peer *peer, const cv_frame *frame, const void **owner)
{
    cv_transfer *receive = NULL;
    size_t offset = 0;
    if (frame->type == CV_FRAME_DATA) {
        receive = cv_transfer_find(&peer->receiving, frame->tag);
        offset = frame->offset;
        if (receive && !fits(receive, frame))
            return NULL;
    } else if (frame->type == CV_FRAME_EAGER && cv_frame_traffic(frame) == CV_TRAFFIC_COLLECTIVES) {
        /* Not a user's message: that must stay queued if its receive times out meanwhile. */
        receive = find_posted(peer, frame);
        if (receive && !agrees(receive, frame))
            return NULL;
    }
    uint8_t *place = receive ? cv_buffer_together(&receive->buffer, offset, frame->length) : NULL;
    *owner = place ? receive : NULL;
    return place;
}

static void keep(cv_peer *peer, cv_arrival *arrival)
{
    cv_engine *engine = peer->engine;
    const cv_frame *frame = &arrival->frame;
    unexpected *message = cv_pool_get(&engine->pool, sizeof *message);
    uint8_t *payload = arrival->block;
    arrival->block = NULL;
    if (!payload && frame->length && (payload = cv_pool_get(&engine->pool, frame->length)))
        memcpy(payload, arrival->payload, frame->length);
    if (!message || (!payload && frame->length)) {
        cv_pool_put(&engine->pool, payload, frame->length);
        cv_pool_put(&engine->pool, message, sizeof *message);
        cv_engine_out_of_memory(engine);
        return;
    }
    message->frame = *frame;
    message->payload = payload;
    cv_list_append(&peer->exchanges[cv_frame_traffic(frame)].unexpected, &message->node);
    if (cv_frame_traffic(frame) == CV_TRAFFIC_CALLS && engine->on_call)
        engine->on_call(engine->on_call_context, peer);
}

const cv_frame *cv_receive_oldest(const cv_peer *peer, cv_traffic traffic)
{
    const cv_list *queue = &peer->exchanges[traffic].unexpected;
    return cv_list_empty(queue) ? NULL : &unexpected_at(queue->next)->frame;
}

bool cv_receive_on_message(cv_peer *peer, cv_arrival *arrival)
{
    const cv_frame *frame = &arrival->frame;
    cv_traffic traffic = cv_frame_traffic(frame);
    cv_exchange *exchange = &peer->exchanges[traffic];
    exchange->held += CV_MESSAGE_COST + frame->length;
    if (exchange->held - exchange->freed_reported > cv_credit_window(traffic))
        return false;
    if (frame->type == CV_FRAME_ANNOUNCE && (frame->length > 0 || frame->lane != CV_LANE_URGENT))
        return false;
    if (traffic == CV_TRAFFIC_MESSAGES && frame->signature.sequence != ++peer->messages_seen)
        return false;

    cv_transfer *receive = find_posted(peer, frame);
    /* With one message lost for lack of memory, no later one may take its place. */
    if (peer->engine->starved || (!arrival->payload && frame->length > 0))
        refund(peer, frame);
    else if (receive)
        consume(receive, frame, arrival->payload);
    else
        keep(peer, arrival);
    return true;
}

bool cv_receive_on_data(cv_peer *peer, const cv_arrival *arrival)
{
    const cv_frame *frame = &arrival->frame;
    cv_transfer *receive = cv_transfer_find(&peer->receiving, frame->tag);
    if (!receive)
        return true; /* cancelled meanwhile */
    if (!fits(receive, frame) || !arrival->payload)
        return false;
    store(receive, frame->offset, arrival->payload, frame->length);
    if (receive->moved == receive->wanted)
        end(receive, NULL);
    return true;
}

void cv_receive_on_withdraw(cv_peer *peer, const cv_frame *frame)
{
    CV_LIST_EACH (node, &peer->exchanges[cv_frame_traffic(frame)].unexpected) {
        unexpected *message = unexpected_at(node);
        if (message->frame.type == CV_FRAME_ANNOUNCE && message->frame.serial == frame->tag) {
            refund(peer, &message->frame);
            discard(peer, message);
            return;
        }
    }
    /* A collective's receive is left waiting: the news of why its sender gave up is on its way. */
    cv_transfer *receive = cv_transfer_find(&peer->receiving, frame->tag);
    if (receive && !receive->signature) {
        cv_error error;
        cv_error_set(&error, COVEY_ERR_PEER_LOST, (int)peer->card->member.index,
                     "%s gave up sending the message", cv_card_name(peer->card).text);
        end(receive, &error);
    }
}

void cv_receives_fail(cv_peer *peer)
{
    for (cv_list *node; (node = cv_list_pop(&peer->receiving));)
        end(cv_transfer_at(node), &peer->fate);
    for (int traffic = 0; traffic < CV_TRAFFICS; traffic++) {
        for (cv_list *node; (node = cv_list_pop(&peer->exchanges[traffic].posted));)
            end(cv_transfer_at(node), &peer->fate);
    }
}

void cv_receives_forget(cv_peer *peer)
{
    for (int traffic = 0; traffic < CV_TRAFFICS; traffic++) {
        for (cv_list *node; (node = cv_list_pop(&peer->exchanges[traffic].unexpected));)
            discard(peer, unexpected_at(node));
    }
}
