#include "engine/message.h"

#include <inttypes.h>

static void fail(cv_message *message, const cv_error *cause)
{
    const cv_transfer *transfer = &message->transfer;
    const char *outcome = "";
    if (message->sending) {
        outcome = transfer->moved > 0 ? "; the message may have been delivered"
                                      : "; the message was not delivered";
    }
    cv_error_set(&message->request.error, cause->status, cause->rank,
                 "%s rank %d with tag %" PRIu64 " failed: %s%s",
                 message->sending ? "send to" : "recv from", message->rank, transfer->tag,
                 cause->text, outcome);
    cv_request_end(&message->request);
}

static void on_ended(cv_transfer *transfer, const cv_error *error)
{
    cv_message *message = CV_CONTAINER(transfer, cv_message, transfer);
    if (error) {
        fail(message, error);
        return;
    }
    if (message->envelope) {
        *message->envelope = (covey_envelope){
            .peer = message->rank, .tag = transfer->tag, .bytes = transfer->length};
    }
    if (transfer->length > transfer->buffer.bytes) {
        cv_error truncated;
        cv_error_set(&truncated, COVEY_ERR_TRUNCATED, message->rank,
                     "the message has %zu bytes, but the capacity is %zu", transfer->length,
                     transfer->buffer.bytes);
        fail(message, &truncated);
        return;
    }
    cv_request_end(&message->request);
}

static void on_abort(cv_request *request, const cv_error *why)
{
    cv_message *message = CV_CONTAINER(request, cv_message, request);
    if (message->sending)
        cv_send_cancel(&message->transfer);
    else
        cv_receive_cancel(&message->transfer);
    fail(message, why);
}

/* Once it is moving, the sender's flow keeps the deadline. */
static void on_tick(cv_request *request)
{
    cv_message *message = CV_CONTAINER(request, cv_message, request);
    cv_peer *peer = message->transfer.peer;
    bool overdue = cv_request_overdue(request);
    cv_peer_await(peer, request->waiting_since);
    if (!overdue || message->transfer.state == CV_TRANSFER_MOVING)
        return;

    char health[64];
    cv_peer_describe_health(peer, health, sizeof health);
    cv_error late;
    cv_error_set(&late, COVEY_ERR_TIMEOUT, message->rank, "waited %.1f s for %s, %s, to %s it",
                 cv_request_seconds_waited(request), cv_card_name(peer->card).text, health,
                 message->sending ? "receive" : "send");
    on_abort(request, &late);
}

static bool prepare(cv_message *message, cv_group *group, cv_buffer buffer, int rank, uint64_t tag)
{
    static const cv_request_ops ops = {.tick = on_tick, .abort = on_abort};
    cv_request_start(&message->request, group->engine, &ops, group->late_timeout);
    message->request.group = group;
    message->rank = rank;
    message->transfer = (cv_transfer){.group = group,
                                      .peer = cv_peer_get(group->engine, group->members[rank]),
                                      .tag = tag,
                                      .buffer = buffer,
                                      .priority = message->request.priority,
                                      .ended = on_ended};
    if (message->transfer.peer)
        return true;
    cv_error error;
    cv_error_set(&error, COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
    fail(message, &error);
    return false;
}

void cv_message_send(cv_message *message, cv_group *group, cv_buffer buffer, int rank, uint64_t tag)
{
    message->sending = true;
    message->envelope = NULL;
    if (prepare(message, group, buffer, rank, tag))
        cv_send_start(&message->transfer);
}

void cv_message_receive(cv_message *message, cv_group *group, cv_buffer buffer, int rank,
                        uint64_t tag, covey_envelope *envelope)
{
    message->sending = false;
    message->envelope = envelope;
    if (prepare(message, group, buffer, rank, tag))
        cv_receive_start(&message->transfer);
}
