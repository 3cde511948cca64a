#include "member/mapping.h"

#include "base/hash.h"
#include "engine/board.h"

static cv_link *link_of(const cv_mapping *mapping)
{
    return mapping->group->engine->links[CV_LINK_SHM];
}

static size_t bytes_of(const cv_mapping *mapping)
{
    return cv_board_bytes(mapping->group->engine->settings, mapping->seats);
}

bool cv_mapping_init(cv_mapping *mapping, cv_group *group)
{
    *mapping =
        (cv_mapping){.group = group, .label = cv_hash_word(group->engine->job_id, group->id)};
    uint8_t taken[CV_MAX_RANKS / 8 + 1] = {0};
    bool shared = false;
    for (int rank = group->size; rank-- > 0;) {
        uint32_t host = cv_group_host(group, rank);
        shared |= taken[host / 8] >> host % 8 & 1;
        taken[host / 8] |= (uint8_t)(1U << host % 8);
        if (host == cv_group_host(group, group->rank)) {
            mapping->seats++;
            mapping->leader = rank;
        }
    }
    return shared;
}

covey_status cv_mapping_publish(cv_mapping *mapping, cv_error *error)
{
    if (mapping->seats == 1 || mapping->leader != mapping->group->rank)
        return COVEY_OK;
    cv_link *link = link_of(mapping);
    return link->ops->sharing->publish(link, mapping->label, bytes_of(mapping), &mapping->segment,
                                       error);
}

static void end(cv_mapping *mapping)
{
    cv_list_remove(&mapping->node);
    cv_request_end(&mapping->request);
}

static void on_abort(cv_request *request, const cv_error *why)
{
    request->error = *why;
    end(CV_CONTAINER(request, cv_mapping, request));
}

/* The link keeps the deadline of a fetch, but knows nothing of a verdict on its owner. */
static void on_tick(cv_request *request)
{
    if (request->group->broken_from != CV_UNBROKEN)
        on_abort(request, &request->group->cause);
}

void cv_mapping_fetch(cv_mapping *mapping)
{
    static const cv_request_ops ops = {.tick = on_tick, .abort = on_abort};
    cv_group *group = mapping->group;
    cv_link *link = link_of(mapping);
    cv_request_start(&mapping->request, group->engine, &ops, 0);
    mapping->request.group = group;
    cv_list_append(&cv_job_of(group->engine)->mappings, &mapping->node);
    if (mapping->leader == group->rank ||
        link->ops->sharing->fetch(link, &cv_group_card(group, mapping->leader)->local,
                                  mapping->label, bytes_of(mapping),
                                  &mapping->request.error) != COVEY_OK)
        end(mapping);
}

void cv_mapping_on_fetched(cv_engine *engine, uint64_t label, cv_segment *segment,
                           const char *detail)
{
    if (label == engine->job_id) {
        cv_formation_on_fetched(engine, segment, detail);
        return;
    }
    CV_LIST_EACH (node, &cv_job_of(engine)->mappings) {
        cv_mapping *mapping = CV_CONTAINER(node, cv_mapping, node);
        if (mapping->label != label)
            continue;
        mapping->segment = segment;
        if (!segment)
            cv_error_set(&mapping->request.error, COVEY_ERR_SYSTEM, COVEY_NO_PEER, "%s", detail);
        end(mapping);
        return;
    }
    cv_link *link = engine->links[CV_LINK_SHM];
    if (segment)
        link->ops->sharing->release(link, segment);
}

covey_status cv_mapping_seat(cv_mapping *mapping, cv_error *error)
{
    if (!mapping->segment)
        return COVEY_OK;
    CV_TRY(cv_board_create(mapping->group, mapping->segment, error));
    mapping->segment = NULL;
    return COVEY_OK;
}

void cv_mapping_finish(cv_mapping *mapping, bool agreed)
{
    cv_group *group = mapping->group;
    cv_link *link = link_of(mapping);
    if (mapping->segment)
        link->ops->sharing->release(link, mapping->segment);
    if (!agreed) {
        cv_board_destroy(group->board);
        group->board = NULL;
        group->unshared = true;
    } else if (group->board) {
        link->ops->sharing->retract(link, group->board->segment);
    }
}
