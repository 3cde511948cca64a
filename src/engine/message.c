#include "engine/message.h"

#include <inttypes.h>
#include <stdio.h>

#include "engine/board.h"
#include "engine/history.h"

/* A longer message keeps its peer busy for longer than a switch to another rank takes. */
#define QUICKLY_COPIED (4 * CV_KIB)

static inline int describe(const cv_request *request, cv_operation *operation)
{
    const cv_message *message = CV_CONTAINER(request, cv_message, request);
    const cv_transfer *transfer = &message->transfer;
    *operation =
        (cv_operation){.group = request->group->title,
                       .number = transfer->tag,
                       .amount = transfer->buffer.bytes,
                       .peer = transfer->peer ? transfer->peer->card->rank : COVEY_ANY_PEER,
                       .kind = (uint8_t)(CV_DID_SEND + message->kind)};
    return transfer->peer && transfer->state != CV_TRANSFER_MOVING ? operation->peer
                                                                   : COVEY_NO_PEER;
}

/* A glance is left out, or a loop that polls would wipe the journal. */
static inline void write_down(const cv_message *message)
{
    const cv_request *request = &message->request;
    cv_journal *journal = &request->engine->journal;
    if (message->kind == CV_MESSAGE_GLANCE || message->rank == COVEY_NO_PEER)
        return;
    cv_operation *operation = cv_journal_next(journal);
    describe(request, operation);
    if (request->error.status == COVEY_OK)
        operation->amount = message->transfer.length;
    cv_total *total = message->kind == CV_MESSAGE_SEND      ? &journal->sends
                      : message->kind == CV_MESSAGE_RECEIVE ? &journal->receives
                                                            : NULL;
    cv_history_close(request, total, operation->amount);
}

static void end(cv_message *message)
{
    write_down(message);
    if (message->request.engine->latest_message == message)
        message->request.engine->latest_message = NULL;
    if (message->hooks)
        message->hooks->settle(message);
    cv_request_end(&message->request);
}

static void fail(cv_message *message, const cv_error *cause)
{
    static const char *const verbs[] = {[CV_MESSAGE_SEND] = "send to",
                                        [CV_MESSAGE_RECEIVE] = "recv from",
                                        [CV_MESSAGE_PROBE] = "probe for",
                                        [CV_MESSAGE_GLANCE] = "probe for"};
    const cv_transfer *transfer = &message->transfer;
    char peer[24] = "any rank", tag[32] = "any tag";
    if (message->rank != COVEY_ANY_PEER)
        snprintf(peer, sizeof peer, "rank %d", message->rank);
    if (transfer->tag != COVEY_ANY_TAG)
        snprintf(tag, sizeof tag, "tag %" PRIu64, transfer->tag);

    const char *outcome = "";
    if (message->kind == CV_MESSAGE_SEND) {
        bool all_sent = transfer->moved > 0 && transfer->moved == transfer->wanted;
        outcome =
            all_sent ? "; the message may have been delivered" : "; the message was not delivered";
    }
    cv_error_set(&message->request.error, cause->status, cause->rank, "%s %s with %s failed: %s%s",
                 verbs[message->kind], peer, tag, cause->text, outcome);
    end(message);
}

static int rank_of_sender(const cv_message *message)
{
    if (message->rank != COVEY_ANY_PEER)
        return message->rank;
    return cv_group_rank_of(message->transfer.group, message->transfer.peer->card->member.index);
}

CV_APART static void fail_truncated(cv_message *message)
{
    const cv_transfer *transfer = &message->transfer;
    bool supplied = message->hooks && message->hooks->supply;
    cv_error truncated;
    cv_error_set(&truncated, COVEY_ERR_TRUNCATED, transfer->peer->card->rank,
                 "the message has %zu bytes, but the %s is %zu", transfer->length,
                 supplied ? "limit" : "capacity", transfer->buffer.bytes);
    fail(message, &truncated);
}

static void on_ended(cv_transfer *transfer, const cv_error *error)
{
    cv_message *message = CV_CONTAINER(transfer, cv_message, transfer);
    if (CV_UNLIKELY(error)) {
        fail(message, error);
        return;
    }
    if (message->envelope) {
        *message->envelope = (covey_envelope){
            .peer = rank_of_sender(message), .tag = transfer->tag, .bytes = transfer->length};
    }
    if (CV_UNLIKELY(transfer->length > transfer->buffer.bytes) &&
        message->kind == CV_MESSAGE_RECEIVE)
        fail_truncated(message);
    else
        end(message);
}

static bool on_matched(cv_transfer *receive)
{
    cv_message *message = CV_CONTAINER(receive, cv_message, transfer);
    if (receive->length > receive->buffer.bytes) {
        receive->wanted = 0;
        return true;
    }
    receive->buffer.base = message->hooks->supply(message, receive->length);
    return receive->buffer.base != NULL;
}

static void end_without_message(cv_message *message)
{
    if (message->envelope)
        *message->envelope = (covey_envelope){.peer = COVEY_NO_PEER, .tag = message->transfer.tag};
    end(message);
}

bool cv_message_awaits_other_core(const cv_engine *engine)
{
    const cv_message *message = engine->latest_message;
    if (!message || !engine->core || message->transfer.buffer.bytes > QUICKLY_COPIED)
        return false;
    cv_board *board = message->request.group->board;
    return board && cv_board_is_on_other_core(board, message->rank, engine->core);
}

/* ---- Ending early ---------------------------------------------------------------------------- */

static void on_abort(cv_request *request, const cv_error *why)
{
    cv_message *message = CV_CONTAINER(request, cv_message, request);
    /* A withdrawal may overtake the news of an abort, and must give its receive the same status. */
    cv_withdrawal reason =
        request->group->aborted ? CV_WITHDRAWAL_CANCELLED : CV_WITHDRAWAL_GAVE_UP;
    if (message->kind == CV_MESSAGE_SEND)
        cv_send_withdraw(&message->transfer, reason);
    else
        cv_receive_cancel(&message->transfer);
    fail(message, why);
}

static void on_cancel(cv_request *request, const cv_error *why)
{
    cv_message *message = CV_CONTAINER(request, cv_message, request);
    if (message->kind == CV_MESSAGE_SEND) {
        cv_send_withdraw(&message->transfer, CV_WITHDRAWAL_CANCELLED);
        fail(message, why);
    } else if (message->transfer.state != CV_TRANSFER_MOVING) {
        on_abort(request, why);
    }
}

/* For a wait on any rank: whether it is in vain. If not, `*witness` is the first other rank that is
 * still there, if any. Watching that one is enough to notice that the last has gone. */
static bool nobody_to_wait_for(const cv_group *group, int *witness, cv_error *why)
{
    *witness = COVEY_NO_PEER;
    if (group->engine->fatal.status != COVEY_OK) {
        *why = group->engine->fatal;
        return true;
    }
    for (int rank = 0; rank < group->size; rank++) {
        const cv_peer *peer = group->engine->peer_at[group->members[rank]];
        if (cv_group_departed(group, group->members[rank]))
            continue;
        if (peer && (peer->state == CV_PEER_LOST || (peer->cut_off && peer->met))) {
            *why = peer->fate;
            return true;
        }
        bool present = !peer || !cv_peer_given_up(peer);
        if (present && rank != group->rank && *witness == COVEY_NO_PEER)
            *witness = rank;
    }
    if (*witness != COVEY_NO_PEER || group->size == 1)
        return false;
    cv_error_set(why, COVEY_ERR_PEER_LOST, COVEY_NO_PEER, "every other rank has left");
    return true;
}

static void keep_waiting_for_any(cv_message *message, bool overdue)
{
    cv_request *request = &message->request;
    cv_group *group = request->group;
    int witness;
    cv_error why;
    if (nobody_to_wait_for(group, &witness, &why)) {
        on_abort(request, &why);
    } else if (overdue) {
        cv_error_set(&why, COVEY_ERR_TIMEOUT, COVEY_NO_PEER,
                     "waited %.1f s for any rank to send it", cv_request_seconds_waited(request));
        on_abort(request, &why);
    } else if (witness != COVEY_NO_PEER) {
        cv_peer *peer = cv_peer_get(group->engine, group->members[witness]);
        if (peer)
            cv_peer_await(peer, request->waiting_since);
    }
}

/* Once it is moving, the sender's flow keeps the deadline. */
static void keep_waiting(cv_message *message, bool overdue)
{
    cv_request *request = &message->request;
    cv_peer *peer = message->transfer.peer;
    if (peer->cut_off) {
        on_abort(request, &peer->fate);
        return;
    }
    cv_peer_await(peer, request->waiting_since);
    if (!overdue || message->transfer.state == CV_TRANSFER_MOVING)
        return;

    char health[64];
    cv_peer_describe_health(peer, health, sizeof health);
    cv_error late;
    cv_error_set(&late, COVEY_ERR_TIMEOUT, peer->card->rank, "waited %.1f s for %s, %s, to %s it",
                 cv_request_seconds_waited(request), cv_card_name(peer->card).text, health,
                 message->kind == CV_MESSAGE_SEND ? "receive" : "send");
    on_abort(request, &late);
}

static void on_tick(cv_request *request)
{
    cv_message *message = CV_CONTAINER(request, cv_message, request);
    if (message->unwanted && message->transfer.state != CV_TRANSFER_MOVING) {
        cv_error why;
        cv_error_set(&why, COVEY_ERR_ABORTED, COVEY_NO_PEER, "it was called off");
        on_cancel(request, &why);
    } else if (message->transfer.peer) {
        keep_waiting(message, cv_request_overdue(request));
    } else {
        keep_waiting_for_any(message, cv_request_overdue(request));
    }
}

/* ---- Starting -------------------------------------------------------------------------------- */

CV_APART static void glance(cv_message *message)
{
    cv_probe_start(&message->transfer);
    if (message->request.done)
        return;
    cv_receive_cancel(&message->transfer);
    int witness;
    cv_error why;
    if (!message->transfer.peer && nobody_to_wait_for(message->request.group, &witness, &why))
        fail(message, &why);
    else
        end_without_message(message);
}

CV_APART static void fail_for_memory(cv_message *message)
{
    cv_error error;
    cv_error_set(&error, COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
    message->transfer.moved = 0;
    fail(message, &error);
}

void cv_message_start(cv_message *message, cv_group *group, const cv_errand *errand)
{
    static const cv_request_ops ops = {
        .tick = on_tick, .abort = on_abort, .cancel = on_cancel, .describe = describe};
    int rank = errand->rank;
    cv_request_start(&message->request, group->engine, &ops, group->late_timeout);
    cv_history_open(&message->request);
    group->engine->latest_message = message;
    message->request.group = group;
    message->kind = errand->kind;
    message->rank = rank;
    message->unwanted = false;
    message->envelope = errand->envelope;
    message->hooks = errand->hooks;

    cv_transfer *transfer = &message->transfer;
    transfer->group = group;
    transfer->peer = rank >= 0 ? cv_peer_get(group->engine, group->members[rank]) : NULL;
    transfer->traffic = CV_TRAFFIC_MESSAGES;
    transfer->signature = NULL;
    transfer->tag = errand->tag;
    transfer->buffer = errand->buffer;
    transfer->priority = message->request.priority = errand->priority;
    transfer->ended = on_ended;
    transfer->matched = errand->hooks && errand->hooks->supply ? on_matched : NULL;

    if (CV_UNLIKELY(rank == COVEY_NO_PEER))
        end_without_message(message);
    else if (CV_UNLIKELY(!transfer->peer && rank != COVEY_ANY_PEER))
        fail_for_memory(message);
    else if (errand->kind == CV_MESSAGE_SEND)
        cv_send_start(transfer);
    else if (errand->kind == CV_MESSAGE_RECEIVE)
        cv_receive_start(transfer);
    else if (errand->kind == CV_MESSAGE_PROBE)
        cv_probe_start(transfer);
    else
        glance(message);
}
