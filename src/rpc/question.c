#include "rpc/question.h"

#include <inttypes.h>
#include <stdio.h>

#include "engine/history.h"

/* How far a failed question is known to have got. */
typedef enum effect {
    NO_EFFECT,
    UNKNOWN_EFFECT,
    HAD_EFFECT
} effect;

static cv_question *question_at(cv_list *node)
{
    return CV_CONTAINER(node, cv_question, node);
}

/* ---- Results --------------------------------------------------------------------------------- */

static void describe(const cv_query *query, const cv_error *cause, effect known, cv_error *error)
{
    static const char *const of_call[] = {"the handler did not run", "the handler may have run",
                                          "the handler ran"};
    char whom[32];
    if (query->rank == COVEY_NO_PEER)
        snprintf(whom, sizeof whom, "member %" PRIu64, query->member);
    else
        snprintf(whom, sizeof whom, "rank %d", query->rank);
    if (query->kind == CV_RPC_CALL) {
        cv_error_set(error, cause->status, cause->rank,
                     "call of handler %" PRIu64 " on %s failed: %.400s; %s", query->target, whom,
                     cause->text, of_call[known]);
    } else if (query->kind == CV_RPC_PUT) {
        cv_error_set(error, cause->status, cause->rank, "put to %s failed: %.400s; %s", whom,
                     cause->text,
                     known == NO_EFFECT ? "nothing was written" : "some of it may be written");
    } else {
        cv_error_set(error, cause->status, cause->rank, "get from %s failed: %s", whom,
                     cause->text);
    }
}

void cv_query_blame(const cv_query *query, cv_error *error)
{
    describe(query, error, NO_EFFECT, error);
}

/* A handler needs the whole argument, while a put lands piece by piece. */
static effect effect_so_far(const cv_question *question)
{
    const cv_transfer *send = &question->send;
    bool enough = question->query.kind == CV_RPC_PUT ? send->moved > 0
                                                     : send->id != 0 && send->moved == send->length;
    return question->sent || enough ? UNKNOWN_EFFECT : NO_EFFECT;
}

/* Fixes the result. The task ends the request, since a transfer's callback may cancel no other. */
static void settle(cv_question *question, const cv_error *cause, effect known)
{
    if (question->settled)
        return;
    question->settled = true;
    if (cause)
        describe(&question->query, cause, known, &question->request.error);
    cv_list_remove(&question->node);
    cv_list_append(&question->partner->settled, &question->node);
    cv_partner_wake(question->partner);
}

static int identify(const cv_request *request, cv_operation *operation)
{
    const cv_question *question = CV_CONTAINER(request, cv_question, request);
    const cv_query *query = &question->query;
    cv_operation_kind kind = query->kind == CV_RPC_CALL  ? CV_DID_CALL
                             : query->kind == CV_RPC_PUT ? CV_DID_PUT
                                                         : CV_DID_GET;
    *operation = (cv_operation){.group = query->group->title,
                                .number = query->target,
                                .amount = kind == CV_DID_GET ? query->in.bytes : query->out.bytes,
                                .peer = cv_partner_rank(question->partner),
                                .kind = (uint8_t)kind};
    return operation->peer;
}

static void end(cv_question *question)
{
    cv_journal *journal = &question->request.engine->journal;
    cv_operation *operation = cv_journal_next(journal);
    identify(&question->request, operation);
    cv_history_close(&question->request, &journal->calls, operation->amount);
    cv_send_cancel(&question->aim_send);
    cv_send_cancel(&question->send);
    cv_receive_cancel(&question->receive);
    cv_list_remove(&question->node);
    cv_request_end(&question->request);
}

void cv_questions_fail(cv_partner *partner)
{
    CV_LIST_EACH (node, &partner->questions)
        settle(question_at(node), &partner->peer->fate, effect_so_far(question_at(node)));
}

void cv_questions_end_settled(cv_partner *partner)
{
    while (!cv_list_empty(&partner->settled))
        end(question_at(partner->settled.next));
}

/* ---- Answers --------------------------------------------------------------------------------- */

static void settle_reply(cv_question *question, size_t length)
{
    const cv_query *query = &question->query;
    if (query->reply_bytes)
        *query->reply_bytes = length;
    if (query->kind == CV_RPC_CALL ? length <= query->in.bytes : length == query->in.bytes) {
        settle(question, NULL, HAD_EFFECT);
        return;
    }
    cv_error cause;
    cv_error_set(&cause, query->kind == CV_RPC_CALL ? COVEY_ERR_TRUNCATED : COVEY_ERR_REMOTE,
                 cv_partner_rank(question->partner),
                 "the reply has %zu bytes, but the capacity is %zu", length, query->in.bytes);
    settle(question, &cause, HAD_EFFECT);
}

static void settle_refusal(cv_question *question, cv_rpc_kind kind, size_t length)
{
    char reason[CV_REASON_CAPACITY];
    cv_reader reader = cv_reader_of(question->reason, cv_min(length, CV_REASON_BYTES));
    cv_get_text(&reader, reason, sizeof reason);

    cv_error cause;
    cv_error_set(&cause, kind == CV_RPC_BUSY ? COVEY_ERR_RESOURCE : COVEY_ERR_REMOTE,
                 cv_partner_rank(question->partner), "%s %s: %s",
                 cv_card_name(question->partner->peer->card).text,
                 kind == CV_RPC_FAILED ? "answered" : "refused", reason);
    settle(question, &cause, kind == CV_RPC_FAILED ? HAD_EFFECT : NO_EFFECT);
}

static void on_received(cv_transfer *receive, const cv_error *error)
{
    cv_question *question = CV_CONTAINER(receive, cv_question, receive);
    cv_rpc_kind kind = cv_rpc_tag_kind(receive->tag);
    /* Either the peer is going, or it has withdrawn this answer and sends another. */
    if (error)
        return;
    if (kind == CV_RPC_REPLY)
        settle_reply(question, receive->length);
    else
        settle_refusal(question, kind, receive->length);
}

static cv_question *find(cv_partner *partner, uint64_t ticket)
{
    CV_LIST_EACH (node, &partner->questions) {
        cv_question *question = question_at(node);
        if (ticket != 0 && question->send.id == ticket)
            return question;
    }
    return NULL;
}

void cv_question_on_answer(cv_partner *partner, const cv_frame *frame)
{
    cv_question *question = find(partner, cv_rpc_tag_number(frame->tag));
    if (!question || question->receive.state != CV_TRANSFER_IDLE) {
        cv_partner_discard(partner, frame);
        return;
    }
    cv_buffer buffer = cv_rpc_tag_kind(frame->tag) == CV_RPC_REPLY
                           ? question->query.in
                           : cv_buffer_plain(question->reason, CV_REASON_BYTES);
    question->receive = cv_partner_transfer(partner, frame->tag, buffer, on_received);
    cv_receive_start(&question->receive);
}

/* ---- The request ----------------------------------------------------------------------------- */

static void on_abort(cv_request *request, const cv_error *why)
{
    cv_question *question = CV_CONTAINER(request, cv_question, request);
    settle(question, why, effect_so_far(question));
    end(question);
}

static void on_tick(cv_request *request)
{
    cv_question *question = CV_CONTAINER(request, cv_question, request);
    cv_peer *peer = question->partner->peer;
    if (peer->cut_off) {
        on_abort(request, &peer->fate);
        return;
    }
    if (question->since == 0)
        question->since = request->engine->now;
    cv_peer_await(peer, question->since);

    /* A call's limit is on the whole of it. While an access moves, its flow keeps the deadline. */
    bool moving =
        question->send.state == CV_TRANSFER_MOVING || question->receive.state == CV_TRANSFER_MOVING;
    if (moving && question->query.kind != CV_RPC_CALL)
        request->waiting_since = 0;
    if (!cv_request_overdue(request))
        return;

    char health[64];
    cv_peer_describe_health(peer, health, sizeof health);
    cv_error late;
    cv_error_set(&late, COVEY_ERR_TIMEOUT, cv_partner_rank(question->partner),
                 "waited %.1f s for %s, %s, to answer", cv_request_seconds_waited(request),
                 cv_card_name(peer->card).text, health);
    on_abort(request, &late);
}

/* A peer's going is left to the task, which first looks for an answer. */
static void note_send_failure(cv_question *question, const cv_error *error)
{
    if (error && cv_partner_present(question->partner))
        settle(question, error, NO_EFFECT);
}

static void on_aim_sent(cv_transfer *send, const cv_error *error)
{
    note_send_failure(CV_CONTAINER(send, cv_question, aim_send), error);
}

static void on_sent(cv_transfer *send, const cv_error *error)
{
    cv_question *question = CV_CONTAINER(send, cv_question, send);
    question->sent = !error;
    note_send_failure(question, error);
}

/* Returns the number that its access must bear. */
static uint64_t send_aim(cv_question *question)
{
    const cv_query *query = &question->query;
    uint64_t number = ++question->partner->rpc->last_aim;
    cv_writer writer = cv_writer_of(question->aim, CV_AIM_BYTES);
    cv_put_u64(&writer, query->target);
    cv_put_u64(&writer, query->offset);
    cv_put_u64(&writer, query->kind == CV_RPC_PUT ? query->out.bytes : query->in.bytes);
    question->aim_send =
        cv_partner_transfer(question->partner, cv_rpc_tag(CV_RPC_AIM, number),
                            cv_buffer_plain(question->aim, CV_AIM_BYTES), on_aim_sent);
    cv_send_start(&question->aim_send);
    return number;
}

static covey_status find_partner(cv_question *question, cv_rpc *rpc, cv_error *error)
{
    const cv_query *query = &question->query;
    const cv_engine *engine = rpc->engine;
    bool by_rank = query->rank != COVEY_NO_PEER;
    uint32_t index =
        by_rank ? query->group->members[query->rank] : cv_engine_find(engine, query->member);
    if (index == CV_NO_INDEX && query->member >= engine->next_id)
        return cv_fail(error, COVEY_ERR_ARGUMENT, "the job has had no such member");
    if (index == CV_NO_INDEX ||
        (engine->roster[index].tenure == CV_TENURE_LOST && !engine->peer_at[index]))
        return cv_fail(error, COVEY_ERR_PEER_LOST, "it is long gone");
    if (!(question->partner = cv_partner_get(rpc, index)))
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    if (cv_partner_present(question->partner))
        return COVEY_OK;
    *error = question->partner->peer->fate;
    return error->status;
}

void cv_question_ask(cv_question *question, cv_rpc *rpc, const cv_query *query)
{
    static const cv_request_ops ops = {.tick = on_tick, .abort = on_abort, .describe = identify};
    bool calling = query->kind == CV_RPC_CALL;
    *question = (cv_question){.query = *query};
    cv_request_start(&question->request, rpc->engine, &ops, query->limit);
    cv_history_open(&question->request);
    question->request.group = query->group;
    if (find_partner(question, rpc, &question->request.error) != COVEY_OK) {
        cv_query_blame(query, &question->request.error);
        rpc->engine->journal.failures++;
        cv_request_end(&question->request);
        return;
    }

    cv_partner *partner = question->partner;
    cv_list_append(&partner->questions, &question->node);
    uint64_t number = calling ? query->target : send_aim(question);
    question->send =
        cv_partner_transfer(partner, cv_rpc_tag(query->kind, number), query->out, on_sent);
    cv_send_start(&question->send);
}
