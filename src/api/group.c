/* The public calls that derive communicators, and how each finds out who is in the new one. */
#include <stdlib.h>

#include "api/derivation.h"
#include "base/hash.h"

/* ---- Split and duplicate --------------------------------------------------------------------- */

/* A rank's row in the table of a split. The parent's members follow the rows. */
typedef struct wish {
    int32_t color, key, rank, full;
} wish;

static int by_key(const void *left, const void *right)
{
    const wish *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->rank < b->rank ? -1 : a->rank > b->rank;
}

static covey_status seat_color(cv_derivation *call)
{
    if (!call->child)
        return COVEY_OK;
    wish *table = call->table;
    const uint32_t *members = (uint32_t *)(table + call->parent_size);
    size_t count = 0;
    for (int rank = 0; rank < call->parent_size; rank++) {
        table[rank].rank = rank;
        if (table[rank].color == call->color)
            table[count++] = table[rank];
    }
    qsort(table, count, sizeof *table, by_key);
    for (size_t i = 0; i < count; i++) {
        cv_group_add(call->child, members[table[i].rank]);
        if (table[i].full && call->full == COVEY_NO_PEER)
            call->full = (int)members[table[i].rank];
    }
    return cv_derivation_establish(call);
}

static covey_status share_wishes(cv_derivation *call, covey_comm *parent, int color, int key)
{
    size_t size = (size_t)parent->size;
    wish *table = call->table = calloc(size, sizeof *table + sizeof(uint32_t));
    if (!table)
        return cv_fail(&call->request.error, COVEY_ERR_RESOURCE, "out of memory");
    call->color = color;
    call->parent_size = parent->size;
    memcpy(table + size, parent->group->members, size * sizeof(uint32_t));
    table[parent->rank] = (wish){.color = color, .key = key, .full = call->full != COVEY_NO_PEER};

    cv_derivation_merge(call, parent->runner, table, size * sizeof *table);
    /* The collective ends on no rank before this one has listed the child. */
    if (call->child) {
        uint64_t id = cv_hash_word(cv_hash_word(parent->group->id, call->merge.signature.sequence),
                                   (uint64_t)color);
        cv_group_list(call->child, id);
        cv_group_list(call->scaffold, cv_scaffold_id(id));
    }
    return cv_derivation_await(call, &call->merge.request, seat_color);
}

static covey_status refuse(covey_comm *comm, cv_collective_kind kind, covey_status status)
{
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_driver_enter(&comm->runtime->driver);
    cv_collective_refuse(comm->runner, kind);
    cv_engine_advance(comm->group->engine);
    cv_driver_leave(&comm->runtime->driver);
    return status;
}

static covey_status split(covey_comm *parent, cv_collective_kind kind, int color, int key,
                          covey_comm **child, covey_request **request)
{
    const char *name = cv_collective_name(kind);
    if (request)
        *request = NULL;
    if (child)
        *child = NULL;
    if (!parent)
        return cv_bad_argument("covey_%s: comm is NULL", name);
    if (!child)
        return refuse(parent, kind, cv_bad_argument("covey_%s: child is NULL", name));
    if (color < 0 && color != COVEY_NO_COLOR) {
        return refuse(
            parent, kind,
            cv_bad_argument("covey_split: color is %d, not 0 or more, or COVEY_NO_COLOR", color));
    }

    cv_derivation on_stack, *call = cv_call_enter(parent, &on_stack, sizeof on_stack, request);
    if (!call) {
        CV_TRY(cv_runtime_refuse_inherited(parent->runtime));
        cv_collective_forfeit(parent->runner, cv_last_error());
        return cv_call_give_up(parent);
    }
    covey_status status = cv_derivation_start(call, parent, kind, color != COVEY_NO_COLOR, child);
    if (status == COVEY_OK)
        status = share_wishes(call, parent, color, key);
    if (status != COVEY_OK)
        cv_collective_forfeit(parent->runner, &call->request.error);
    cv_derivation_proceed(call, status);
    return cv_call_finish(&call->handle, &call->request, request);
}

covey_status covey_split_start(covey_comm *comm, int color, int key, covey_comm **child,
                               covey_request **request)
{
    return split(comm, CV_SPLIT, color, key, child, request);
}

covey_status covey_split(covey_comm *comm, int color, int key, covey_comm **child)
{
    return split(comm, CV_SPLIT, color, key, child, NULL);
}

covey_status covey_duplicate_start(covey_comm *comm, covey_comm **child, covey_request **request)
{
    return split(comm, CV_DUPLICATE, 0, 0, child, request);
}

covey_status covey_duplicate(covey_comm *comm, covey_comm **child)
{
    return split(comm, CV_DUPLICATE, 0, 0, child, NULL);
}

/* ---- Subgroups ------------------------------------------------------------------------------- */

static covey_status seat_list(cv_derivation *call, const cv_group *parent, const int *ranks,
                              int count)
{
    cv_error *error = &call->request.error;
    for (int i = 0; i < count; i++) {
        if (ranks[i] < 0 || ranks[i] >= parent->size) {
            return cv_fail(error, COVEY_ERR_ARGUMENT,
                           "covey_subgroup: ranks[%d] is %d, but the ranks are 0 to %d", i,
                           ranks[i], parent->size - 1);
        }
        if (cv_group_rank_of(call->child, parent->members[ranks[i]]) != COVEY_NO_PEER)
            return cv_fail(error, COVEY_ERR_ARGUMENT, "covey_subgroup: ranks has %d twice",
                           ranks[i]);
        cv_group_add(call->child, parent->members[ranks[i]]);
    }
    if (cv_group_rank_of(call->child, parent->members[parent->rank]) == COVEY_NO_PEER)
        return cv_fail(error, COVEY_ERR_ARGUMENT,
                       "covey_subgroup: ranks lacks the caller, which is %d", parent->rank);
    return COVEY_OK;
}

static covey_status after_muster(cv_derivation *call)
{
    call->full = call->muster.full;
    return cv_derivation_establish(call);
}

static covey_status gather_members(cv_derivation *call, cv_group *parent, const int *ranks,
                                   int count)
{
    CV_TRY(seat_list(call, parent, ranks, count));
    call->muster =
        (cv_muster){.child = call->child, .scaffold = call->scaffold, .full = call->full};
    cv_muster_start(&call->muster, parent);
    return cv_derivation_await(call, &call->muster.request, after_muster);
}

covey_status covey_subgroup_start(covey_comm *comm, const int *ranks, int count, covey_comm **child,
                                  covey_request **request)
{
    if (request)
        *request = NULL;
    if (child)
        *child = NULL;
    if (!comm || !ranks || !child)
        return cv_bad_argument("covey_subgroup: %s is NULL", !comm   ? "comm"
                                                             : ranks ? "child"
                                                                     : "ranks");
    if (count < 1 || count > comm->size)
        return cv_bad_argument("covey_subgroup: count is %d, not 1 to %d", count, comm->size);

    cv_derivation on_stack, *call = cv_call_enter(comm, &on_stack, sizeof on_stack, request);
    if (!call)
        return cv_call_give_up(comm);
    covey_status status = cv_derivation_start(call, comm, CV_SUBGROUP, true, child);
    if (status == COVEY_OK)
        status = gather_members(call, comm->group, ranks, count);
    cv_derivation_proceed(call, status);
    return cv_call_finish(&call->handle, &call->request, request);
}

covey_status covey_subgroup(covey_comm *comm, const int *ranks, int count, covey_comm **child)
{
    return covey_subgroup_start(comm, ranks, count, child, NULL);
}
