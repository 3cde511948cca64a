#include "rpc/callee.h"

#include <stdlib.h>

#include "rpc/answer.h"

#define NO_HANDLER "it has no such handler"

static covey_call *queued_at(cv_list *node)
{
    return CV_CONTAINER(node, covey_call, queue_node);
}

static void destroy(covey_call *call)
{
    cv_list_remove(&call->node);
    cv_list_remove(&call->queue_node);
    call->rpc->load.calls--;
    call->rpc->load.argument_bytes -= call->bytes;
    free(call);
}

static void refuse(covey_call *call, const char *reason)
{
    cv_receive_cancel(&call->receive);
    cv_answer_decline(call->partner, call->ticket, CV_RPC_REFUSED, "%s", reason);
    destroy(call);
}

/* ---- Arriving -------------------------------------------------------------------------------- */

static void on_received(cv_transfer *receive, const cv_error *error)
{
    covey_call *call = CV_CONTAINER(receive, covey_call, receive);
    cv_partner *partner = call->partner;
    cv_partner_wake(partner);
    if (error) {
        destroy(call);
        return;
    }
    call->whole = true;
    /* A concurrent call has kept no place in the line, and goes to its front. */
    if (cv_list_empty(&call->queue_node))
        cv_list_append(partner->arrivals.next, &call->queue_node);
}

static covey_status admit(cv_rpc *rpc, size_t bytes, covey_call **call, cv_error *error)
{
    if (rpc->load.calls >= rpc->limits.calls) {
        return cv_fail(error, COVEY_ERR_RESOURCE,
                       "it holds %zu unanswered calls, which is the limit", rpc->load.calls);
    }
    if (bytes > rpc->limits.argument_bytes - rpc->load.argument_bytes) {
        return cv_fail(error, COVEY_ERR_RESOURCE,
                       "it holds %zu bytes of arguments, and %zu more would pass the limit of %zu",
                       rpc->load.argument_bytes, bytes, rpc->limits.argument_bytes);
    }
    *call = malloc(sizeof **call + bytes);
    if (!*call)
        return cv_fail(error, COVEY_ERR_RESOURCE, "it has no memory for %zu bytes", bytes);
    **call = (covey_call){.rpc = rpc, .bytes = bytes};
    cv_list_append(&rpc->calls, &(*call)->node);
    cv_list_init(&(*call)->queue_node);
    rpc->load.calls++;
    rpc->load.argument_bytes += bytes;
    return COVEY_OK;
}

void cv_callee_on_call(cv_partner *partner, const cv_frame *frame)
{
    const cv_handler *handler =
        cv_table_find(&partner->rpc->handlers, cv_rpc_tag_number(frame->tag));
    if (!handler) {
        cv_answer_turn_away(partner, frame, CV_RPC_REFUSED, NO_HANDLER);
        return;
    }
    covey_call *call;
    cv_error busy;
    if (admit(partner->rpc, cv_message_length(frame), &call, &busy) != COVEY_OK) {
        cv_answer_turn_away(partner, frame, CV_RPC_BUSY, busy.text);
        return;
    }
    call->partner = partner;
    call->caller = cv_partner_rank(partner);
    call->caller_id = partner->peer->card->member.incarnation;
    call->ticket = frame->serial;
    call->id = handler->id;
    if (handler->manner == CV_SERIAL)
        cv_list_append(&partner->arrivals, &call->queue_node);
    call->receive = cv_partner_transfer(partner, frame->tag,
                                        cv_buffer_plain(call->argument, call->bytes), on_received);
    cv_receive_start(&call->receive);
}

/* ---- Queueing -------------------------------------------------------------------------------- */

static void enqueue(covey_call *call)
{
    cv_rpc *rpc = call->rpc;
    const cv_handler *handler = cv_table_find(&rpc->handlers, call->id);
    if (!handler) {
        refuse(call, NO_HANDLER);
        return;
    }
    cv_list_remove(&call->queue_node);
    cv_list_append(&rpc->queues[handler->manner], &call->queue_node);
    rpc->call_ready(rpc, handler->manner);
}

void cv_callee_queue_arrivals(cv_partner *partner)
{
    CV_LIST_EACH (node, &partner->arrivals) {
        if (!queued_at(node)->whole)
            return;
        enqueue(queued_at(node));
    }
}

static void requeue(cv_rpc *rpc, cv_manner from, uint64_t id)
{
    CV_LIST_EACH (node, &rpc->queues[from]) {
        if (queued_at(node)->id == id)
            enqueue(queued_at(node));
    }
}

covey_status cv_callee_set_handler(cv_rpc *rpc, const cv_handler *handler, cv_error *error)
{
    if (handler->run)
        CV_TRY(cv_table_put(&rpc->handlers, handler, error));
    else
        cv_table_remove(&rpc->handlers, handler->id);
    for (cv_manner manner = 0; manner < CV_MANNERS; manner++) {
        if (!handler->run || manner != handler->manner)
            requeue(rpc, manner, handler->id);
    }
    return COVEY_OK;
}

covey_call *cv_callee_take(cv_rpc *rpc, cv_manner manner, cv_handler *handler)
{
    for (cv_list *node; (node = cv_list_pop(&rpc->queues[manner]));) {
        covey_call *call = queued_at(node);
        if (cv_partner_present(call->partner)) {
            call->taken = true;
            *handler = *(const cv_handler *)cv_table_find(&rpc->handlers, call->id);
            return call;
        }
        destroy(call);
    }
    return NULL;
}

/* ---- Answering ------------------------------------------------------------------------------- */

static covey_status check_caller(const covey_call *call, cv_error *error)
{
    if (call->orphaned) {
        return cv_fail(error, COVEY_ERR_PEER_LOST, "reply to rank %d failed: it is long gone",
                       call->caller);
    }
    if (!call->partner) {
        return cv_fail(error, COVEY_ERR_ABORTED, "reply to rank %d failed: the job was closed",
                       call->caller);
    }
    if (cv_partner_present(call->partner))
        return COVEY_OK;
    const cv_error *fate = &call->partner->peer->fate;
    return cv_blame(error, fate->status, fate->rank, "reply to rank %d failed: %s", call->caller,
                    fate->text);
}

static covey_status check_room(const covey_call *call, size_t bytes, cv_error *error)
{
    const cv_rpc *rpc = call->rpc;
    if (bytes <= rpc->limits.reply_bytes - rpc->load.reply_bytes)
        return COVEY_OK;
    cv_error_set(error, COVEY_ERR_RESOURCE, COVEY_NO_PEER,
                 "a reply of %zu bytes was dropped: %zu bytes of replies are undelivered, and the "
                 "limit is %zu",
                 bytes, rpc->load.reply_bytes, rpc->limits.reply_bytes);
    cv_answer_decline(call->partner, call->ticket, CV_RPC_FAILED, "%s", error->text);
    return COVEY_ERR_RESOURCE;
}

covey_status cv_callee_reply(covey_call *call, void *block, size_t bytes, cv_error *error)
{
    covey_status status = check_caller(call, error);
    if (status == COVEY_OK)
        status = check_room(call, bytes, error);
    if (status == COVEY_OK)
        cv_answer_reply(call->partner, call->ticket, block, bytes);
    else
        free(block);
    destroy(call);
    return status;
}

covey_status cv_callee_fail(covey_call *call, const char *reason, cv_error *error)
{
    /* Sent first, because `reason` may be the text of `error`. */
    if (call->partner)
        cv_answer_decline(call->partner, call->ticket, CV_RPC_FAILED, "%s", reason);
    covey_status status = check_caller(call, error);
    destroy(call);
    return status;
}

/* ---- Closing --------------------------------------------------------------------------------- */

void cv_callee_refuse_waiting(cv_rpc *rpc)
{
    CV_LIST_EACH (node, &rpc->calls) {
        covey_call *call = CV_CONTAINER(node, covey_call, node);
        if (!call->taken)
            refuse(call, "it is closing");
    }
}

void cv_callee_forget(const cv_partner *partner)
{
    CV_LIST_EACH (node, &partner->rpc->calls) {
        covey_call *call = CV_CONTAINER(node, covey_call, node);
        if (call->partner != partner)
            continue;
        call->partner = NULL;
        call->orphaned = true;
        if (!call->taken) {
            cv_receive_cancel(&call->receive);
            destroy(call);
        }
    }
}

void cv_callee_disown(cv_rpc *rpc)
{
    for (cv_list *node; (node = cv_list_pop(&rpc->calls));)
        CV_CONTAINER(node, covey_call, node)->partner = NULL;
}
