#include <inttypes.h>

#include "engine/direct.h"

static cv_exchange *exchange_of(const cv_transfer *send)
{
    return &send->peer->exchanges[send->traffic];
}

static size_t credit_for(const cv_transfer *send)
{
    const cv_exchange *exchange = exchange_of(send);
    return cv_credit_window(send->traffic) - (exchange->spent - exchange->refunded);
}

/* Its part of `unmatched`. One that waits is charged ahead for the credit that it will spend. */
static uint64_t unmatched_by(const cv_transfer *send)
{
    if (send->state == CV_TRANSFER_WAITING)
        return CV_MESSAGE_COST + send->length;
    return send->state == CV_TRANSFER_ANNOUNCED ? send->length : 0;
}

static inline uint64_t unread_by(const cv_peer *peer)
{
    const cv_exchange *messages = &peer->exchanges[CV_TRAFFIC_MESSAGES];
    return messages->spent - messages->refunded + messages->unmatched;
}

static inline bool is_at_max_unread(const cv_peer *peer)
{
    size_t limit = peer->engine->settings->max_unread;
    return CV_UNLIKELY(limit > 0) && unread_by(peer) >= limit;
}

bool cv_send_is_barred(const cv_group *group, int rank)
{
    /* A peer that is gone will never read, and the send must fail with that news instead. */
    uint32_t index = group->members[rank];
    const cv_peer *peer = group->engine->peer_at[index];
    return peer && is_at_max_unread(peer) && !cv_peer_given_up(peer) &&
           !cv_group_departed(group, index);
}

void cv_send_explain_bar(const cv_group *group, int rank, uint64_t tag, cv_error *error)
{
    const cv_peer *peer = group->engine->peer_at[group->members[rank]];
    cv_error_set(error, COVEY_ERR_RESOURCE, peer->card->rank,
                 "send to rank %d with tag %" PRIu64 " failed: %s has %" PRIu64
                 " bytes of this rank's messages unread, and max_unread is %zu; the message was "
                 "not delivered",
                 rank, tag, cv_card_name(peer->card).text, unread_by(peer),
                 group->engine->settings->max_unread);
    cv_group_entitle(group, error);
}

/* The last quarter of the window is kept for announcements, so that a pile of unread messages on
 * one tag does not hold up a message on another. */
static inline bool goes_eagerly(const cv_transfer *send)
{
    /* An empty one costs no more, and announced it would be received before its sender knew. But a
     * collective must then wait, or by running ahead it would take the reserve from all others. */
    size_t length = send->buffer.bytes;
    if (length == 0 && !send->signature)
        return true;
    size_t limit = send->peer->engine->settings->segment / 2;
    size_t reserve = cv_credit_window(send->traffic) / 4;
    if (!send->signature)
        limit = cv_min(limit, CV_URGENT_LIMIT);
    return length <= limit && credit_for(send) >= reserve + CV_MESSAGE_COST + length &&
           cv_buffer_ready(&send->buffer, length);
}

static inline bool must_wait(const cv_transfer *send)
{
    return !cv_list_empty(&exchange_of(send)->waiting) || credit_for(send) < CV_MESSAGE_COST;
}

/* Sends its first frame, and returns that frame's serial number: 0 if memory has run out. */
static inline uint64_t emit(const cv_transfer *send, bool eager)
{
    cv_peer *peer = send->peer;
    size_t length = eager ? send->buffer.bytes : 0;
    cv_flow *flow = &peer->flows[length > CV_URGENT_LIMIT ? CV_LANE_BULK : CV_LANE_URGENT];
    cv_frame *frame = cv_flow_draft(flow, &send->buffer, length);
    if (!frame)
        return 0;
    frame->type = eager ? CV_FRAME_EAGER : CV_FRAME_ANNOUNCE;
    frame->flags = cv_traffic_flag(send->traffic);
    if (!eager && cv_direct_can_send(send))
        frame->flags |= CV_FLAG_PINNED;
    frame->group = send->group->id;
    frame->epoch = send->group->epoch;
    frame->reserved = 0;
    frame->tag = send->tag;
    frame->offset = send->buffer.bytes - length;
    frame->signature = send->signature ? *send->signature : (cv_signature){0};
    if (send->traffic == CV_TRAFFIC_MESSAGES)
        frame->signature.sequence = ++peer->messages_sent;
    exchange_of(send)->spent += CV_MESSAGE_COST + length;
    return cv_flow_post(flow, frame);
}

static void launch(cv_transfer *send)
{
    bool eager = goes_eagerly(send);
    send->id = emit(send, eager);
    if (send->id == 0) {
        cv_error error;
        cv_error_set(&error, COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
        cv_transfer_end(send, &error);
    } else if (eager) {
        cv_transfer_end(send, NULL);
    } else {
        send->state = CV_TRANSFER_ANNOUNCED;
        exchange_of(send)->unmatched += unmatched_by(send);
        cv_list_append(&send->peer->sending, &send->node);
    }
}

static void wait_for_credit(cv_transfer *send)
{
    exchange_of(send)->unmatched += unmatched_by(send);
    cv_list_append(&exchange_of(send)->waiting, &send->node);
}

bool cv_send_at_once(cv_group *group, int rank, uint64_t tag, const void *data, size_t bytes)
{
    cv_transfer send;
    send.group = group;
    send.peer = group->engine->peer_at[group->members[rank]];
    send.traffic = CV_TRAFFIC_MESSAGES;
    send.signature = NULL;
    send.tag = tag;
    send.buffer = cv_buffer_plain(data, bytes);
    cv_journal *journal = &group->engine->journal;
    if (!send.peer || cv_peer_given_up(send.peer) || group->aborted || group->departures > 0 ||
        journal->tracer || is_at_max_unread(send.peer) || must_wait(&send) ||
        !goes_eagerly(&send) || emit(&send, true) == 0)
        return false;
    *cv_journal_next(journal) = (cv_operation){.group = group->title,
                                               .number = tag,
                                               .amount = bytes,
                                               .peer = send.peer->card->rank,
                                               .kind = CV_DID_SEND};
    cv_total_add(&journal->sends, bytes);
    return true;
}

void cv_send_start(cv_transfer *send)
{
    cv_transfer_begin(send);
    send->length = send->buffer.bytes;
    /* A remote call to a peer that is cut off is failed by its tick, and an answer may wait. */
    if (send->peer->state != CV_PEER_PRESENT ||
        (send->peer->cut_off && send->traffic != CV_TRAFFIC_CALLS))
        cv_transfer_end(send, &send->peer->fate);
    else if (cv_transfer_deserted(send, send->peer))
        cv_transfer_end_deserted(send, send->peer);
    else if (must_wait(send))
        wait_for_credit(send);
    else
        launch(send);
}

bool cv_send_on_credit(cv_peer *peer, const cv_frame *frame)
{
    cv_exchange *exchange = &peer->exchanges[cv_frame_traffic(frame)];
    if (frame->offset < exchange->refunded || frame->offset > exchange->spent)
        return false;
    exchange->refunded = frame->offset;
    while (!cv_list_empty(&exchange->waiting) &&
           credit_for(cv_transfer_at(exchange->waiting.next)) >= CV_MESSAGE_COST) {
        cv_transfer *send = cv_transfer_at(cv_list_pop(&exchange->waiting));
        exchange->unmatched -= unmatched_by(send);
        launch(send);
    }
    return true;
}

bool cv_send_on_accept(cv_peer *peer, const cv_arrival *accept)
{
    const cv_frame *frame = &accept->frame;
    cv_transfer *send = cv_transfer_find(&peer->sending, frame->tag);
    if (!send)
        return true; /* withdrawn meanwhile */
    if (send->state != CV_TRANSFER_ANNOUNCED || frame->offset > send->length)
        return false;

    exchange_of(send)->unmatched -= unmatched_by(send);
    send->state = CV_TRANSFER_MOVING;
    send->wanted = frame->offset;
    if (send->wanted == 0)
        cv_transfer_end(send, NULL);
    else if (!cv_direct_send(send, accept))
        cv_flow_stream(&peer->flows[CV_LANE_BULK], send);
    return true;
}

void cv_send_acknowledged(cv_transfer *send)
{
    cv_transfer_end(send, NULL);
}

void cv_send_withdraw(cv_transfer *send, cv_withdrawal why)
{
    cv_transfer_state state = send->state;
    if (state == CV_TRANSFER_IDLE)
        return;
    exchange_of(send)->unmatched -= unmatched_by(send);
    cv_list_remove(&send->node);
    send->state = CV_TRANSFER_IDLE;
    if (state == CV_TRANSFER_WAITING)
        return;

    if (send->direct)
        cv_direct_cancel(send);
    cv_frame withdraw = {.type = CV_FRAME_WITHDRAW,
                         .flags = cv_traffic_flag(send->traffic),
                         .tag = send->id,
                         .offset = why};
    cv_flow_send(&send->peer->flows[CV_LANE_URGENT], &withdraw, NULL);
    if (state == CV_TRANSFER_MOVING)
        cv_flow_disown(&send->peer->flows[CV_LANE_BULK], send);
}

void cv_sends_fail(cv_peer *peer)
{
    for (cv_list *node; (node = cv_list_pop(&peer->sending));) {
        if (cv_transfer_at(node)->direct)
            cv_direct_cancel(cv_transfer_at(node));
        cv_transfer_end(cv_transfer_at(node), &peer->fate);
    }
    for (int traffic = 0; traffic < CV_TRAFFICS; traffic++) {
        for (cv_list *node; (node = cv_list_pop(&peer->exchanges[traffic].waiting));)
            cv_transfer_end(cv_transfer_at(node), &peer->fate);
        peer->exchanges[traffic].unmatched = 0;
    }
}
