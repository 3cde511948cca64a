#include "engine/group.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "engine/board.h"

static covey_status init(cv_group *group, cv_engine *engine, size_t most_ranks, size_t depth,
                         cv_error *error)
{
    *group = (cv_group){.engine = engine,
                        .members = malloc((most_ranks + 1) * sizeof *group->members),
                        .standings = malloc(engine->size * sizeof *group->standings),
                        .ancestors = malloc((depth + 1) * sizeof *group->ancestors),
                        .slots = engine->size,
                        .depth = depth,
                        .late_timeout = engine->settings->late_timeout,
                        .awaited = COVEY_NO_PEER,
                        .laggard.rank = COVEY_NO_PEER,
                        .broken_from = CV_UNBROKEN};
    cv_list_init(&group->node);
    if (!group->members || !group->standings || !group->ancestors) {
        cv_group_destroy(group);
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the list of ranks");
    }
    for (uint32_t index = 0; index < engine->size; index++)
        group->standings[index] = (cv_standing){COVEY_NO_PEER, CV_PRESENT};
    return COVEY_OK;
}

covey_status cv_group_init_world(cv_group *group, cv_engine *engine, cv_error *error)
{
    CV_TRY(init(group, engine, engine->size, 0, error));
    for (uint32_t index = 0; index < engine->size; index++)
        cv_group_add(group, index);
    group->state = CV_GROUP_OPEN;
    /* The same in every run: it is the handshake that keeps two foundings apart. */
    cv_group_list(group, cv_hash_word(engine->self.terms.job, engine->size));
    return COVEY_OK;
}

covey_status cv_group_init_root(cv_group *group, cv_engine *engine, cv_error *error)
{
    return init(group, engine, engine->size, 0, error);
}

covey_status cv_group_make_room(cv_group *group, cv_error *error)
{
    uint32_t slots = group->engine->size;
    uint32_t *members = realloc(group->members, slots * sizeof *members);
    if (members)
        group->members = members;
    cv_standing *standings = members ? realloc(group->standings, slots * sizeof *standings) : NULL;
    if (!standings)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the list of ranks");
    group->standings = standings;
    while (group->slots < slots)
        standings[group->slots++] = (cv_standing){COVEY_NO_PEER, CV_PRESENT};
    return COVEY_OK;
}

covey_status cv_group_init_child(cv_group *group, const cv_group *parent, cv_error *error)
{
    CV_TRY(init(group, parent->engine, (size_t)parent->size, parent->depth + 1, error));
    memcpy(group->ancestors, parent->ancestors, parent->depth * sizeof *group->ancestors);
    group->ancestors[parent->depth] = parent->id;
    group->late_timeout = parent->late_timeout;
    group->title = parent->title;
    group->provisional = true;
    return COVEY_OK;
}

void cv_group_add(cv_group *group, uint32_t index)
{
    if (index == group->engine->self.member.index)
        group->rank = group->size;
    group->standings[index].rank = group->size;
    group->members[group->size++] = index;
}

static void unlist(cv_group *group)
{
    if (cv_list_empty(&group->node))
        return;
    cv_list_remove(&group->node);
    cv_group **link = &group->engine->group_at[group->id % CV_GROUP_BUCKETS];
    while (*link != group)
        link = &(*link)->next_in_bucket;
    *link = group->next_in_bucket;
}

void cv_group_list(cv_group *group, uint64_t id)
{
    cv_group **bucket = &group->engine->group_at[id % CV_GROUP_BUCKETS];
    unlist(group);
    group->id = id;
    group->next_in_bucket = *bucket;
    *bucket = group;
    cv_list_append(&group->engine->groups, &group->node);
}

void cv_group_retire(cv_group *group)
{
    unlist(group);
    cv_board_destroy(group->board);
    group->board = NULL;
    group->state = CV_GROUP_CLOSED;
}

void cv_group_destroy(cv_group *group)
{
    if (!group->engine)
        return;
    cv_group_retire(group);
    free(group->members);
    free(group->standings);
    free(group->ancestors);
    memset(group, 0, sizeof *group);
}

void cv_group_break(cv_group *group, uint64_t from, const cv_error *cause)
{
    /* Nothing can break a collective that has ended, so a cause that reaches back no further than
     * the next one is not the first. */
    from = cv_max(from, group->finished.sequence + 1);
    if (from >= group->broken_from)
        return;
    /* A rank that was ahead may have left because of a mismatch, which is then the real cause. */
    bool consequence = group->broken_from != CV_UNBROKEN &&
                       group->cause.status == COVEY_ERR_MISMATCH &&
                       cause->status == COVEY_ERR_PEER_LOST;
    group->broken_from = from;
    if (!consequence)
        group->cause = *cause;
}

bool cv_group_descends_from(const cv_group *group, uint64_t id)
{
    for (size_t level = 0; level < group->depth; level++) {
        if (group->ancestors[level] == id)
            return true;
    }
    return false;
}

void cv_group_entitle(const cv_group *group, cv_error *error)
{
    if (group->title == 0)
        return;
    char title[40];
    snprintf(title, sizeof title, " (communicator %016" PRIx64 ")", group->title);
    if (!strstr(error->text, title))
        cv_error_set(error, error->status, error->rank, "%s%s", error->text, title);
}

void cv_group_blame_departure(const cv_group *group, uint32_t index, cv_error *error)
{
    const cv_card *card = &group->engine->roster[index];
    cv_error_set(error, COVEY_ERR_PEER_LOST, card->rank, "%s has closed the communicator",
                 cv_card_name(card).text);
}
