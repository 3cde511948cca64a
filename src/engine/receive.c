#include "engine/direct.h"

/* An EAGER or an ANNOUNCE that came before its receive. */
typedef struct unexpected {
    cv_list node;
    cv_list in_mailbox; /* if it is a user's */
    cv_peer *sender;
    cv_frame frame;
    uint8_t *payload; /* a pool block; NULL if there are no bytes */
} unexpected;

static unexpected *unexpected_at(cv_list *node)
{
    return CV_CONTAINER(node, unexpected, node);
}

static inline bool matches(const cv_transfer *receive, const cv_frame *frame)
{
    bool any_tag = receive->tag == COVEY_ANY_TAG && receive->traffic == CV_TRAFFIC_MESSAGES;
    return (any_tag || receive->tag == frame->tag) && receive->group->id == frame->group &&
           receive->group->epoch == frame->epoch &&
           (!receive->signature || receive->signature->sequence == frame->signature.sequence);
}

/* A collective takes only what the same call sent, and only the length that it expects. */
static bool agrees(const cv_transfer *receive, const cv_frame *frame)
{
    if (!receive->signature)
        return true;
    size_t length = cv_message_length(frame), room = receive->buffer.bytes;
    return cv_signature_equal(receive->signature, &frame->signature) &&
           (length == room || (length < room && receive->may_fall_short));
}

static cv_transfer *first_match(cv_list *receives, const cv_frame *frame)
{
    CV_LIST_EACH (node, receives) {
        if (matches(cv_transfer_at(node), frame))
            return cv_transfer_at(node);
    }
    return NULL;
}

/* The one that has waited longest, whether or not it names the peer. */
static inline cv_transfer *find_posted(cv_peer *peer, const cv_frame *frame)
{
    cv_traffic traffic = cv_frame_traffic(frame);
    cv_transfer *named = first_match(&peer->exchanges[traffic].posted, frame);
    if (traffic != CV_TRAFFIC_MESSAGES)
        return named;
    cv_transfer *wildcard = first_match(&peer->engine->mailbox.wildcards, frame);
    return wildcard && (!named || wildcard->id < named->id) ? wildcard : named;
}

static inline unexpected *first_from(cv_peer *sender, const cv_transfer *receive)
{
    CV_LIST_EACH (node, &sender->exchanges[receive->traffic].unexpected) {
        if (matches(receive, &unexpected_at(node)->frame))
            return unexpected_at(node);
    }
    return NULL;
}

/* For a sender with a message that matches: whether the first such can never come. */
static bool is_cut_off(cv_peer *sender, const cv_transfer *receive)
{
    bool gone = sender->state != CV_PEER_PRESENT || cv_transfer_deserted(receive, sender);
    return gone && first_from(sender, receive)->frame.type != CV_FRAME_EAGER;
}

/* The one that came first, so that no sender starves. */
static unexpected *find_arrived(const cv_transfer *receive)
{
    if (receive->peer)
        return first_from(receive->peer, receive);
    CV_LIST_EACH (node, &receive->group->engine->mailbox.arrived) {
        unexpected *message = CV_CONTAINER(node, unexpected, in_mailbox);
        if (matches(receive, &message->frame) && !is_cut_off(message->sender, receive))
            return message;
    }
    return NULL;
}

CV_APART static void send_credit(cv_peer *peer, cv_traffic traffic)
{
    cv_exchange *exchange = &peer->exchanges[traffic];
    exchange->freed_reported = exchange->freed;
    cv_frame credit = {
        .type = CV_FRAME_CREDIT, .flags = cv_traffic_flag(traffic), .offset = exchange->freed};
    cv_flow_send(&peer->flows[CV_LANE_URGENT], &credit, NULL);
}

/* Refunds go in batches. The sender's reserve is larger than one, so it never waits for it. */
static inline void refund(cv_peer *peer, const cv_frame *frame)
{
    cv_traffic traffic = cv_frame_traffic(frame);
    cv_exchange *exchange = &peer->exchanges[traffic];
    exchange->freed += CV_MESSAGE_COST + frame->length;
    if (exchange->freed - exchange->freed_reported >=
        cv_credit_window(traffic) / CV_REFUNDS_PER_WINDOW)
        send_credit(peer, traffic);
}

static void discard(cv_peer *peer, unexpected *message)
{
    cv_list_remove(&message->node);
    cv_list_remove(&message->in_mailbox);
    cv_pool_put(&peer->engine->pool, message->payload, message->frame.length);
    cv_pool_put(&peer->engine->pool, message, sizeof *message);
}

/* A payload may be half way into the buffer, so every early end passes through here. */
static void stop_landing(cv_transfer *receive)
{
    if (!receive->signature && receive->state != CV_TRANSFER_MOVING)
        return; /* nothing lands in it before then */
    if (receive->direct)
        cv_direct_revoke(receive);
    for (int lane = 0; lane < CV_FLOWS; lane++) {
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

CV_APART static void reject(cv_transfer *receive, const cv_frame *frame)
{
    int rank = receive->peer->card->rank;
    cv_error error;
    if (cv_signature_equal(receive->signature, &frame->signature)) {
        cv_error_set(&error, COVEY_ERR_MISMATCH, rank,
                     "%s mismatch: rank %d sent %zu bytes where %zu were due",
                     cv_signature_name(receive->signature).text, rank, cv_message_length(frame),
                     receive->buffer.bytes);
    } else {
        cv_signature_mismatch(receive->signature,
                              (int)receive->group->members[receive->group->rank], &frame->signature,
                              rank, &error);
    }
    end(receive, &error);
}

static void describe(cv_transfer *receive, cv_peer *sender, const cv_frame *frame)
{
    receive->peer = sender;
    receive->tag = frame->tag;
    receive->length = cv_message_length(frame);
    receive->wanted = cv_min(receive->length, receive->buffer.bytes);
}

CV_APART static void end_for_memory(cv_transfer *receive)
{
    cv_error error;
    cv_error_set(&error, COVEY_ERR_RESOURCE, COVEY_NO_PEER,
                 "out of memory for a message of %zu bytes, which stays queued", receive->length);
    end(receive, &error);
}

/* Returns whether the receive will take the message. If not, it has ended. */
static inline bool claim(cv_transfer *receive, cv_peer *sender, const cv_frame *frame)
{
    describe(receive, sender, frame);
    if (!receive->matched || receive->matched(receive))
        return true;
    end_for_memory(receive);
    return false;
}

CV_APART static void accept_announced(cv_transfer *receive, const cv_frame *announcement)
{
    cv_peer *peer = receive->peer;
    receive->id = announcement->serial;
    receive->state = CV_TRANSFER_MOVING;
    cv_list_remove(&receive->node);
    cv_list_append(&peer->receiving, &receive->node);
    cv_frame accept = {.type = CV_FRAME_ACCEPT, .tag = receive->id, .offset = receive->wanted};
    /* With no data to follow, the call may end first; its part is not delivered until this is. */
    if (receive->signature) {
        accept.flags = CV_FLAG_COLLECTIVE;
        accept.group = receive->group->id;
        accept.signature = *receive->signature;
    }
    if (announcement->flags & CV_FLAG_PINNED)
        cv_direct_grant(receive);
    accept.length = receive->direct ? sizeof(cv_grant) : 0;
    cv_flow_send(&peer->flows[CV_LANE_URGENT], &accept, &receive->put.grant);
}

static void consume(cv_transfer *receive, const cv_frame *frame, const uint8_t *payload)
{
    refund(receive->peer, frame);
    if (!agrees(receive, frame)) {
        reject(receive, frame);
        return;
    }
    if (frame->type == CV_FRAME_EAGER)
        store(receive, 0, payload, receive->wanted);
    else
        accept_announced(receive, frame);
    if (receive->moved == receive->wanted)
        end(receive, NULL);
}

/* Returns the receive's message. If there is none, it now waits in `line`, or has ended. */
static inline unexpected *find_or_wait(cv_transfer *receive, cv_list *line)
{
    cv_transfer_begin(receive);
    unexpected *message = find_arrived(receive);
    cv_peer *peer = message ? message->sender : receive->peer;
    /* A message that can never come stays at the front, so that none overtakes it. */
    bool whole = message && message->frame.type == CV_FRAME_EAGER;
    if (!whole && peer && peer->state != CV_PEER_PRESENT) {
        end(receive, &peer->fate);
        return NULL;
    }
    if (!whole && peer && cv_transfer_deserted(receive, peer)) {
        cv_transfer_end_deserted(receive, peer);
        return NULL;
    }
    if (!message) {
        receive->id = ++receive->group->engine->mailbox.postings;
        cv_list_append(line, &receive->node);
    }
    return message;
}

void cv_receive_start(cv_transfer *receive)
{
    cv_list *line = receive->peer ? &receive->peer->exchanges[receive->traffic].posted
                                  : &receive->group->engine->mailbox.wildcards;
    unexpected *message = find_or_wait(receive, line);
    if (message && claim(receive, message->sender, &message->frame)) {
        consume(receive, &message->frame, message->payload);
        discard(message->sender, message);
    }
}

static void end_probe(cv_transfer *probe, const unexpected *message)
{
    describe(probe, message->sender, &message->frame);
    cv_transfer_end(probe, NULL);
}

void cv_probe_start(cv_transfer *probe)
{
    unexpected *message = find_or_wait(probe, &probe->group->engine->mailbox.probes);
    if (message)
        end_probe(probe, message);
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

static void post_in_mailbox(unexpected *message)
{
    cv_mailbox *mailbox = &message->sender->engine->mailbox;
    cv_list_append(&mailbox->arrived, &message->in_mailbox);
    CV_LIST_EACH (node, &mailbox->probes) {
        cv_transfer *probe = cv_transfer_at(node);
        if ((!probe->peer || probe->peer == message->sender) && matches(probe, &message->frame))
            end_probe(probe, message);
    }
}

CV_APART static void keep(cv_peer *peer, cv_arrival *arrival)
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
    message->sender = peer;
    message->frame = *frame;
    message->payload = payload;
    cv_list_append(&peer->exchanges[cv_frame_traffic(frame)].unexpected, &message->node);
    cv_list_init(&message->in_mailbox);
    if (cv_frame_traffic(frame) == CV_TRAFFIC_MESSAGES)
        post_in_mailbox(message);
    else if (cv_frame_traffic(frame) == CV_TRAFFIC_CALLS && engine->on_call)
        engine->on_call(engine->on_call_context, peer);
}

const cv_frame *cv_receive_oldest(const cv_peer *peer, cv_traffic traffic)
{
    const cv_list *queue = &peer->exchanges[traffic].unexpected;
    return cv_list_empty(queue) ? NULL : &unexpected_at(queue->next)->frame;
}

/* Whether no receive can ever take it. If its communicator is closed, the sender is told so. */
static bool is_stray(cv_peer *peer, const cv_frame *frame)
{
    if (cv_frame_traffic(frame) == CV_TRAFFIC_CALLS)
        return false;
    const cv_group *group = cv_group_find(peer->engine, frame->group);
    if (!group)
        peer->engine->hooks->stray(peer->engine, peer, frame->group);
    return !group || group->aborted;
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

    /* With one message lost for lack of memory, no later one may take its place. */
    if (peer->engine->starved || (!arrival->payload && frame->length > 0)) {
        refund(peer, frame);
        return true;
    }
    cv_transfer *receive;
    do
        receive = find_posted(peer, frame);
    while (receive && !claim(receive, peer, frame));
    if (receive)
        consume(receive, frame, arrival->payload);
    else if (is_stray(peer, frame))
        refund(peer, frame);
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
    if (frame->length == 0 ? !cv_direct_on_placed(receive, frame)
                           : !fits(receive, frame) || !arrival->payload)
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
        bool cancelled = frame->offset == CV_WITHDRAWAL_CANCELLED;
        cv_error_set(&error, cancelled ? COVEY_ERR_ABORTED : COVEY_ERR_PEER_LOST, peer->card->rank,
                     "%s %s the message", cv_card_name(peer->card).text,
                     cancelled ? "cancelled" : "gave up sending");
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
    CV_LIST_EACH (node, &peer->engine->mailbox.probes) {
        if (cv_transfer_at(node)->peer == peer)
            end(cv_transfer_at(node), &peer->fate);
    }
    /* Those that wait for any peer look at their ranks in a tick. */
    cv_engine_tick_soon(peer->engine);
}

void cv_receives_purge(cv_peer *peer, const cv_group *group)
{
    for (int traffic = 0; traffic < CV_TRAFFICS; traffic++) {
        CV_LIST_EACH (node, &peer->exchanges[traffic].unexpected) {
            unexpected *message = unexpected_at(node);
            if (traffic != CV_TRAFFIC_CALLS && message->frame.group == group->id) {
                refund(peer, &message->frame);
                discard(peer, message);
            }
        }
    }
}

void cv_receives_forget(cv_peer *peer)
{
    for (int traffic = 0; traffic < CV_TRAFFICS; traffic++) {
        for (cv_list *node; (node = cv_list_pop(&peer->exchanges[traffic].unexpected));)
            discard(peer, unexpected_at(node));
    }
}
