#include "rpc/answer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct answer {
    cv_list node;
    cv_partner *partner;
    cv_transfer send;
    void *block;     /* a handler's reply */
    uint64_t region; /* that it borrows from, or 0 */
    uint8_t reason[];
} answer;

static answer *create(cv_partner *partner, size_t reason_bytes)
{
    answer *item = malloc(sizeof *item + reason_bytes);
    if (!item) {
        cv_engine_out_of_memory(partner->rpc->engine);
        return NULL;
    }
    *item = (answer){.partner = partner};
    cv_list_append(&partner->answers, &item->node);
    partner->debts++;
    partner->rpc->answer_count++;
    return item;
}

static void destroy(answer *item)
{
    cv_rpc *rpc = item->partner->rpc;
    cv_list_remove(&item->node);
    item->partner->debts--;
    if (--rpc->answer_count == 0 && rpc->closing)
        cv_partner_wake(item->partner);
    if (item->block)
        rpc->load.reply_bytes -= item->send.buffer.bytes;
    free(item->block);
    free(item);
}

static void on_sent(cv_transfer *send, const cv_error *error)
{
    answer *item = CV_CONTAINER(send, answer, send);
    if (error && cv_partner_present(item->partner))
        cv_engine_out_of_memory(item->partner->rpc->engine);
    destroy(item);
}

static void launch(answer *item, cv_rpc_kind kind, uint64_t ticket, cv_buffer buffer)
{
    item->send = cv_partner_transfer(item->partner, cv_rpc_tag(kind, ticket), buffer, on_sent);
    cv_send_start(&item->send);
}

void cv_answer_reply(cv_partner *partner, uint64_t ticket, void *block, size_t bytes)
{
    answer *item = create(partner, 0);
    if (!item) {
        free(block);
        return;
    }
    item->block = block;
    partner->rpc->load.reply_bytes += bytes;
    launch(item, CV_RPC_REPLY, ticket, cv_buffer_plain(block, bytes));
}

void cv_answer_lend(cv_partner *partner, uint64_t ticket, uint64_t region, cv_buffer part)
{
    answer *item = create(partner, 0);
    if (!item)
        return;
    item->region = region;
    launch(item, CV_RPC_REPLY, ticket, part);
}

void cv_answer_decline(cv_partner *partner, uint64_t ticket, cv_rpc_kind kind, const char *format,
                       ...)
{
    char reason[CV_REASON_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);

    size_t bytes = sizeof(uint16_t) + strlen(reason);
    answer *item = create(partner, bytes);
    if (!item)
        return;
    cv_writer writer = cv_writer_of(item->reason, bytes);
    cv_put_text(&writer, reason);
    launch(item, kind, ticket, cv_buffer_plain(item->reason, bytes));
}

void cv_answer_turn_away(cv_partner *partner, const cv_frame *frame, cv_rpc_kind kind,
                         const char *reason)
{
    uint64_t ticket = frame->serial;
    cv_partner_discard(partner, frame);
    cv_answer_decline(partner, ticket, kind, "%s", reason);
}

void cv_answers_recall(cv_partner *partner, uint64_t region, const char *reason)
{
    CV_LIST_EACH (node, &partner->answers) {
        answer *item = CV_CONTAINER(node, answer, node);
        if (item->region != region)
            continue;
        uint64_t ticket = cv_rpc_tag_number(item->send.tag);
        cv_send_cancel(&item->send);
        destroy(item);
        cv_answer_decline(partner, ticket, CV_RPC_FAILED, "%s", reason);
    }
}

void cv_answers_drop(cv_partner *partner)
{
    for (cv_list *node; (node = cv_list_pop(&partner->answers));) {
        answer *item = CV_CONTAINER(node, answer, node);
        cv_send_cancel(&item->send);
        destroy(item);
    }
}
