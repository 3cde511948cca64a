#include "rpc/region.h"

#include <inttypes.h>
#include <stdlib.h>

#include "rpc/answer.h"

#define UNEXPOSED "the region was unexposed meanwhile"

typedef struct put {
    cv_list node;
    cv_partner *partner;
    cv_transfer receive;
    uint64_t ticket, region;
} put;

static put *put_at(cv_list *node)
{
    return CV_CONTAINER(node, put, node);
}

static void destroy_put(put *item)
{
    cv_list_remove(&item->node);
    item->partner->debts--;
    free(item);
}

/* ---- Regions --------------------------------------------------------------------------------- */

covey_status cv_region_expose(cv_rpc *rpc, cv_buffer memory, unsigned access, uint64_t *id,
                              cv_error *error)
{
    cv_region region = {.id = rpc->last_region + 1, .memory = memory, .access = access};
    CV_TRY(cv_table_put(&rpc->regions, &region, error));
    *id = ++rpc->last_region;
    return COVEY_OK;
}

static void stop_puts(cv_partner *partner, uint64_t region)
{
    CV_LIST_EACH (node, &partner->puts) {
        put *item = put_at(node);
        if (item->region != region)
            continue;
        cv_receive_cancel(&item->receive);
        cv_answer_decline(partner, item->ticket, CV_RPC_FAILED, UNEXPOSED);
        destroy_put(item);
    }
}

bool cv_region_unexpose(cv_rpc *rpc, uint64_t id)
{
    if (!cv_table_find(&rpc->regions, id))
        return false;
    cv_table_remove(&rpc->regions, id);
    CV_LIST_EACH (node, &rpc->partners) {
        cv_partner *partner = CV_CONTAINER(node, cv_partner, node);
        stop_puts(partner, id);
        cv_answers_recall(partner, id, UNEXPOSED);
    }
    return true;
}

void cv_regions_unexpose(cv_rpc *rpc)
{
    const cv_region *regions = (const void *)rpc->regions.records;
    while (rpc->regions.count > 0)
        cv_region_unexpose(rpc, regions[rpc->regions.count - 1].id);
    cv_table_clear(&rpc->regions);
    CV_LIST_EACH (node, &rpc->partners)
        cv_region_answer_puts(CV_CONTAINER(node, cv_partner, node));
}

covey_status cv_region_locate(const cv_rpc *rpc, const covey_remote *place, uint64_t bytes,
                              unsigned access, cv_buffer *part, cv_error *error)
{
    const cv_region *region = cv_table_find(&rpc->regions, place->region);
    if (!region) {
        bool known = place->region > 0 && place->region <= rpc->last_region;
        return cv_fail(error, COVEY_ERR_REMOTE, "region %" PRIu64 " %s", place->region,
                       known ? "is no longer exposed" : "has never been exposed");
    }
    if (!(region->access & access)) {
        return cv_fail(error, COVEY_ERR_REMOTE, "region %" PRIu64 " is not exposed for %s",
                       region->id, access == COVEY_REMOTE_READ ? "reading" : "writing");
    }
    size_t size = region->memory.bytes;
    if (place->offset > size || bytes > size - place->offset) {
        return cv_fail(error, COVEY_ERR_REMOTE,
                       "%" PRIu64 " bytes at offset %" PRIu64 " do not fit in region %" PRIu64
                       ", which has %zu",
                       bytes, place->offset, region->id, size);
    }
    *part = cv_buffer_part(&region->memory, place->offset, bytes);
    return COVEY_OK;
}

/* ---- Accesses -------------------------------------------------------------------------------- */

static void on_aimed(cv_transfer *receive, const cv_error *error)
{
    cv_partner *partner = CV_CONTAINER(receive, cv_partner, aim_receive);
    if (!error)
        partner->aim_number = cv_rpc_tag_number(receive->tag);
    cv_partner_wake(partner);
}

bool cv_region_on_aim(cv_partner *partner, const cv_frame *frame)
{
    if (cv_message_length(frame) != CV_AIM_BYTES)
        return false;
    partner->aim_number = 0;
    partner->aim_receive = cv_partner_transfer(
        partner, frame->tag, cv_buffer_plain(partner->aim, CV_AIM_BYTES), on_aimed);
    cv_receive_start(&partner->aim_receive);
    return true;
}

static void on_landed(cv_transfer *receive, const cv_error *error)
{
    put *item = CV_CONTAINER(receive, put, receive);
    if (error) {
        destroy_put(item);
        return;
    }
    cv_list_remove(&item->node);
    cv_list_append(&item->partner->landed_puts, &item->node);
    cv_partner_wake(item->partner);
}

static void serve_put(cv_partner *partner, const cv_frame *frame, uint64_t region, cv_buffer part)
{
    put *item = malloc(sizeof *item);
    if (!item) {
        cv_answer_turn_away(partner, frame, CV_RPC_BUSY, "it is out of memory");
        return;
    }
    *item = (put){.partner = partner,
                  .receive = cv_partner_transfer(partner, frame->tag, part, on_landed),
                  .ticket = frame->serial,
                  .region = region};
    cv_list_append(&partner->puts, &item->node);
    partner->debts++;
    cv_receive_start(&item->receive);
}

static void serve_get(cv_partner *partner, const cv_frame *frame, uint64_t region, cv_buffer part)
{
    uint64_t ticket = frame->serial;
    cv_partner_discard(partner, frame);
    cv_answer_lend(partner, ticket, region, part);
}

void cv_region_on_access(cv_partner *partner, const cv_frame *frame)
{
    /* Its aim was withdrawn, so nobody waits for an answer. */
    if (partner->aim_number == 0 || partner->aim_number != cv_rpc_tag_number(frame->tag)) {
        cv_partner_discard(partner, frame);
        return;
    }
    cv_reader reader = cv_reader_of(partner->aim, CV_AIM_BYTES);
    covey_remote place = {0};
    place.region = cv_get_u64(&reader);
    place.offset = cv_get_u64(&reader);
    bool putting = cv_rpc_tag_kind(frame->tag) == CV_RPC_PUT;
    uint64_t bytes = putting ? cv_message_length(frame) : cv_get_u64(&reader);

    cv_buffer part;
    cv_error why;
    unsigned access = putting ? COVEY_REMOTE_WRITE : COVEY_REMOTE_READ;
    if (cv_region_locate(partner->rpc, &place, bytes, access, &part, &why) != COVEY_OK)
        cv_answer_turn_away(partner, frame, CV_RPC_REFUSED, why.text);
    else if (putting)
        serve_put(partner, frame, place.region, part);
    else
        serve_get(partner, frame, place.region, part);
}

void cv_region_answer_puts(cv_partner *partner)
{
    for (cv_list *node; (node = cv_list_pop(&partner->landed_puts));) {
        cv_answer_reply(partner, put_at(node)->ticket, NULL, 0);
        destroy_put(put_at(node));
    }
}
