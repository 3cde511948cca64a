#include "rpc/rpc.h"

#include <stdlib.h>

#include "rpc/answer.h"
#include "rpc/callee.h"
#include "rpc/question.h"
#include "rpc/region.h"

#define MOST_CALLS 16384

/* Messages taken from one partner before the next has its turn. */
#define BATCH 64

/* ---- Partners -------------------------------------------------------------------------------- */

void cv_partner_wake(cv_partner *partner)
{
    cv_rpc *rpc = partner->rpc;
    if (cv_list_empty(&partner->due_node))
        cv_list_append(&rpc->due_partners, &partner->due_node);
    cv_task_list(rpc->engine, &rpc->task);
}

static bool make_slots(cv_rpc *rpc)
{
    cv_partner **slots = realloc(rpc->partner_at, rpc->engine->size * sizeof(cv_partner *));
    if (!slots)
        return false;
    rpc->partner_at = slots;
    while (rpc->partner_slots < rpc->engine->size)
        slots[rpc->partner_slots++] = NULL;
    return true;
}

cv_partner *cv_partner_get(cv_rpc *rpc, uint32_t index)
{
    if (index >= rpc->partner_slots && !make_slots(rpc))
        return NULL;
    if (rpc->partner_at[index])
        return rpc->partner_at[index];

    cv_peer *peer = cv_peer_get(rpc->engine, index);
    cv_partner *partner = peer ? calloc(1, sizeof *partner) : NULL;
    if (!partner)
        return NULL;
    partner->rpc = rpc;
    partner->peer = peer;
    cv_list_init(&partner->due_node);
    cv_list_init(&partner->questions);
    cv_list_init(&partner->settled);
    cv_list_init(&partner->arrivals);
    cv_list_init(&partner->puts);
    cv_list_init(&partner->landed_puts);
    cv_list_init(&partner->answers);
    cv_list_append(&rpc->partners, &partner->node);
    rpc->partner_at[index] = partner;
    cv_partner_wake(partner);
    return partner;
}

static void destroy_partner(cv_partner *partner)
{
    cv_receive_cancel(&partner->watch);
    cv_receive_cancel(&partner->aim_receive);
    cv_answers_drop(partner);
    cv_list_remove(&partner->due_node);
    free(partner);
}

static void on_discarded(cv_transfer *receive, const cv_error *error)
{
    (void)receive;
    (void)error;
}

void cv_partner_discard(cv_partner *partner, const cv_frame *frame)
{
    /* It wants no bytes, so it has ended when the start returns. */
    cv_transfer receive =
        cv_partner_transfer(partner, frame->tag, cv_buffer_plain(NULL, 0), on_discarded);
    cv_receive_start(&receive);
}

static void on_watch_ended(cv_transfer *watch, const cv_error *error)
{
    (void)error;
    cv_partner_wake(CV_CONTAINER(watch, cv_partner, watch));
}

static void watch(cv_partner *partner)
{
    partner->watched = true;
    partner->watch = cv_partner_transfer(partner, cv_rpc_tag(CV_RPC_NOTHING, 0),
                                         cv_buffer_plain(NULL, 0), on_watch_ended);
    cv_receive_start(&partner->watch);
}

/* ---- Taking messages ------------------------------------------------------------------------- */

static void take_question(cv_partner *partner, const cv_frame *frame)
{
    /* No caller has this many requests, so it has given some up and is not taking their answers. */
    bool swamped = partner->debts >= CV_MAX_REQUESTS + MOST_CALLS;
    if (swamped || !cv_partner_present(partner)) {
        cv_partner_discard(partner, frame);
    } else if (partner->rpc->phase != CV_RPC_SERVING) {
        cv_answer_turn_away(partner, frame, CV_RPC_REFUSED, "it is closing");
    } else if (cv_rpc_tag_kind(frame->tag) == CV_RPC_CALL) {
        cv_callee_on_call(partner, frame);
    } else {
        cv_region_on_access(partner, frame);
    }
}

/* Returns whether it was well formed. */
static bool take(cv_partner *partner, const cv_frame *frame)
{
    if (frame->group != 0 || frame->epoch != 0)
        return false;
    switch (cv_rpc_tag_kind(frame->tag)) {
    case CV_RPC_AIM:
        return cv_region_on_aim(partner, frame);
    case CV_RPC_CALL:
    case CV_RPC_PUT:
    case CV_RPC_GET:
        take_question(partner, frame);
        return true;
    case CV_RPC_REPLY:
    case CV_RPC_REFUSED:
    case CV_RPC_BUSY:
    case CV_RPC_FAILED:
        cv_question_on_answer(partner, frame);
        return true;
    default:
        return false;
    }
}

/* Returns whether there may be more to take at once. */
static bool take_batch(cv_partner *partner)
{
    for (int taken = 0; taken < BATCH; taken++) {
        const cv_frame *frame = cv_receive_oldest(partner->peer, CV_TRAFFIC_CALLS);
        if (!frame || partner->aim_receive.state != CV_TRANSFER_IDLE)
            return false;
        if (frame->type == CV_FRAME_ANNOUNCE && !cv_partner_present(partner))
            return false;
        if (!take(partner, frame)) {
            cv_peer_unreachable(partner->peer, "sent a malformed remote call");
            return false;
        }
    }
    return true;
}

static void attend(cv_partner *partner)
{
    if (!partner->watched)
        watch(partner);
    if (partner->watch.state == CV_TRANSFER_IDLE && cv_partner_present(partner))
        cv_peer_unreachable(partner->peer, "sent a malformed remote call");

    /* The answers that came before its going still count. */
    if (take_batch(partner))
        cv_partner_wake(partner);
    else if (!cv_partner_present(partner))
        cv_questions_fail(partner);
    cv_questions_end_settled(partner);
    cv_callee_queue_arrivals(partner);
    cv_region_answer_puts(partner);
}

static void finish_close(cv_rpc *rpc)
{
    rpc->phase = CV_RPC_CLOSED;
    rpc->engine->on_call = rpc->engine->on_vacate = NULL;
    cv_callee_disown(rpc);
    for (cv_list *node; (node = cv_list_pop(&rpc->partners));)
        destroy_partner(CV_CONTAINER(node, cv_partner, node));
    free(rpc->partner_at);
    cv_table_clear(&rpc->handlers);
    cv_list_remove(&rpc->task.node);
    cv_request_end(&rpc->close);
}

static bool advance(cv_task *task)
{
    cv_rpc *rpc = CV_CONTAINER(task, cv_rpc, task);
    /* A partner with more to do lists itself again, behind this mark, for the next round. */
    cv_list mark;
    cv_list_append(&rpc->due_partners, &mark);
    for (cv_list *node; (node = cv_list_pop(&rpc->due_partners)) != &mark;)
        attend(CV_CONTAINER(node, cv_partner, due_node));

    if (rpc->closing && rpc->answer_count == 0)
        finish_close(rpc);
    else if (cv_list_empty(&rpc->due_partners))
        cv_list_remove(&task->node);
    return true;
}

static bool prepare_sleep(cv_task *task)
{
    (void)task;
    return false;
}

static void on_call(void *context, cv_peer *peer)
{
    cv_partner *partner = cv_partner_get(context, peer->card->member.index);
    if (partner)
        cv_partner_wake(partner);
    else
        cv_engine_out_of_memory(peer->engine);
}

static void on_vacate(void *context, cv_peer *peer)
{
    cv_rpc *rpc = context;
    uint32_t index = peer->card->member.index;
    cv_partner *partner = index < rpc->partner_slots ? rpc->partner_at[index] : NULL;
    if (!partner)
        return;
    cv_questions_fail(partner);
    cv_questions_end_settled(partner);
    cv_callee_forget(partner);
    cv_region_answer_puts(partner);
    rpc->partner_at[index] = NULL;
    cv_list_remove(&partner->node);
    destroy_partner(partner);
}

/* ---- Starting and closing -------------------------------------------------------------------- */

void cv_rpc_start(cv_rpc *rpc, cv_engine *engine, cv_call_ready_fn call_ready)
{
    *rpc =
        (cv_rpc){.engine = engine,
                 .everyone = {.engine = engine, .state = CV_GROUP_OPEN, .broken_from = CV_UNBROKEN},
                 .call_ready = call_ready,
                 .phase = CV_RPC_SERVING,
                 .task = {.advance = advance, .prepare_sleep = prepare_sleep},
                 .handlers = {.name = "handlers", .stride = sizeof(cv_handler)},
                 .regions = {.name = "regions", .stride = sizeof(cv_region)},
                 .limits = {MOST_CALLS, COVEY_CALL_MAX, COVEY_CALL_MAX}};
    cv_list_init(&rpc->task.node);
    cv_list_init(&rpc->partners);
    cv_list_init(&rpc->due_partners);
    cv_list_init(&rpc->calls);
    for (int manner = 0; manner < CV_MANNERS; manner++)
        cv_list_init(&rpc->queues[manner]);

    engine->on_call = on_call;
    engine->on_vacate = on_vacate;
    engine->on_call_context = rpc;
    CV_LIST_EACH (node, &engine->peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (cv_receive_oldest(peer, CV_TRAFFIC_CALLS))
            on_call(rpc, peer);
    }
}

void cv_rpc_refuse(cv_rpc *rpc)
{
    rpc->phase = CV_RPC_REFUSING;
    cv_callee_refuse_waiting(rpc);
    cv_regions_unexpose(rpc);
}

static void on_close_abort(cv_request *request, const cv_error *why)
{
    request->error = *why;
    finish_close(CV_CONTAINER(request, cv_rpc, close));
}

static void on_close_tick(cv_request *request)
{
    cv_rpc *rpc = CV_CONTAINER(request, cv_rpc, close);
    bool overdue = cv_request_overdue(request);
    CV_LIST_EACH (node, &rpc->partners) {
        cv_partner *partner = CV_CONTAINER(node, cv_partner, node);
        if (cv_list_empty(&partner->answers))
            continue;
        cv_peer_await(partner->peer, request->waiting_since);
        if (overdue) {
            cv_error_set(&request->error, COVEY_ERR_TIMEOUT, cv_partner_rank(partner),
                         "close waited %.1f s for %s, and some replies may not have been delivered",
                         cv_request_seconds_waited(request),
                         cv_card_name(partner->peer->card).text);
        }
    }
    if (overdue)
        finish_close(rpc);
}

void cv_rpc_close(cv_rpc *rpc)
{
    static const cv_request_ops ops = {.tick = on_close_tick, .abort = on_close_abort};
    rpc->closing = true;
    cv_request_start(&rpc->close, rpc->engine, &ops, rpc->engine->settings->timeout);
    cv_task_list(rpc->engine, &rpc->task);
}
