/*
 * Deriving communicators. First the ranks learn who is in the new one: by a collective of the
 * parent, or by a muster. Then, if any of them share a host, they agree on their boards. They do
 * that on a scaffold, a twin of the new communicator that has no board and is closed afterwards, so
 * that the new one and its parent count only the collectives that their user made.
 */
#include <stdlib.h>

#include "api/comm.h"
#include "base/hash.h"
#include "engine/peer.h"
#include "member/mapping.h"
#include "member/muster.h"
#include "member/news.h"

/* One call. Once it has waited, its parent may have been closed and freed. */
typedef struct derivation {
    cv_runtime *runtime;
    cv_collective_kind kind;
    cv_group *child; /* NULL on a rank that opts out */
    cv_group scaffold;
    int full; /* a member that may open no more communicators, or COVEY_NO_PEER */
    cv_error error;
} derivation;

/* A rank's row in the table of a split. */
typedef struct wish {
    int32_t color, key, rank, full;
} wish;

static covey_status fail_with(derivation *call, const cv_error *cause)
{
    cv_error_set(&call->error, cause->status, cause->rank, "%s failed: %s",
                 cv_collective_name(call->kind), cause->text);
    return call->error.status;
}

static void await(derivation *call, const cv_request *request)
{
    cv_engine_advance(&call->runtime->job.engine);
    cv_driver_wait(&call->runtime->driver, &request->done);
}

/* An abort or a close may have come between the end of a request and this thread's waking. */
static covey_status check_standing(derivation *call)
{
    if (call->child && call->child->aborted)
        return fail_with(call, &call->child->abort_cause);
    if (call->child && call->child->orphaned)
        return cv_fail(&call->error, COVEY_ERR_ABORTED, "%s failed: the communicator was closed",
                       cv_collective_name(call->kind));
    return COVEY_OK;
}

static covey_status await_success(derivation *call, const cv_request *request)
{
    await(call, request);
    if (request->error.status == COVEY_OK)
        return check_standing(call);
    call->error = request->error;
    return call->error.status;
}

/* Starts to OR `bytes` bytes over all ranks, in place. */
static void start_merging(const derivation *call, cv_collective *merge, cv_runner *runner,
                          void *data, size_t bytes)
{
    *merge = (cv_collective){.signature = {.kind = (uint8_t)call->kind,
                                           .count = bytes,
                                           .dtype = COVEY_U8,
                                           .op = COVEY_BOR},
                             .in_place = true,
                             .send = cv_buffer_plain(data, bytes),
                             .recv = cv_buffer_plain(data, bytes)};
    cv_collective_start(merge, runner);
}

/* ---- Boards ---------------------------------------------------------------------------------- */

/* Finds out whether any rank had `trouble`. */
static covey_status vote(derivation *call, cv_runner *runner, const cv_error *trouble, bool *agreed)
{
    uint8_t objection = trouble->status != COVEY_OK;
    cv_collective merge;
    if (objection)
        cv_info(call->child->engine->log, "a communicator does without boards: %s", trouble->text);
    start_merging(call, &merge, runner, &objection, 1);
    covey_status status = await_success(call, &merge.request);
    *agreed = status == COVEY_OK && !objection;
    return status;
}

static covey_status map_boards(derivation *call, cv_runner *runner, cv_mapping *mapping,
                               bool *agreed)
{
    cv_error *trouble = &mapping->request.error;
    if (cv_mapping_publish(mapping, trouble) == COVEY_OK)
        trouble->status = COVEY_OK;
    CV_TRY(vote(call, runner, trouble, agreed));
    if (!*agreed)
        return COVEY_OK;

    *agreed = false;
    cv_mapping_fetch(mapping);
    await(call, &mapping->request);
    CV_TRY(check_standing(call));
    if (trouble->status == COVEY_OK)
        trouble->status = cv_mapping_seat(mapping, trouble);
    return vote(call, runner, trouble, agreed);
}

static covey_status place(derivation *call)
{
    cv_group *scaffold = &call->scaffold;
    cv_mapping mapping;
    if (!cv_mapping_init(&mapping, call->child))
        return COVEY_OK;
    for (int rank = 0; rank < call->child->size; rank++)
        cv_group_add(scaffold, call->child->members[rank]);
    scaffold->unshared = true;
    cv_job_open_group(scaffold);

    cv_runner *runner;
    bool agreed = false;
    CV_TRY(cv_runner_create(scaffold, &runner, &call->error));
    covey_status status = map_boards(call, runner, &mapping, &agreed);
    cv_mapping_finish(&mapping, agreed);
    cv_runner_destroy(runner);
    return status;
}

/* ---- Every call's beginning and end ---------------------------------------------------------- */

/* Enters the driver, whether or not it succeeds. */
static covey_status begin(derivation *call, covey_comm *parent, cv_collective_kind kind, bool joins)
{
    cv_runtime *runtime = parent->runtime;
    cv_driver_enter(&runtime->driver);
    *call = (derivation){.runtime = runtime, .kind = kind, .full = COVEY_NO_PEER};
    if (runtime->closing)
        return cv_fail(&call->error, COVEY_ERR_ABORTED, "the communicator was closed");
    if (parent->group->aborted) {
        fail_with(call, &parent->group->abort_cause);
        cv_group_entitle(parent->group, &call->error);
        return call->error.status;
    }
    if (!joins)
        return COVEY_OK;

    call->child = calloc(1, sizeof *call->child);
    if (!call->child)
        return cv_fail(&call->error, COVEY_ERR_RESOURCE, "out of memory");
    if (runtime->open_comms + runtime->coming_comms++ >= CV_MAX_GROUPS)
        call->full = cv_group_world_rank(parent->group, parent->rank);
    CV_TRY(cv_group_init_child(call->child, parent->group, &call->error));
    return cv_group_init_child(&call->scaffold, parent->group, &call->error);
}

/* Every member has listed the child by now. */
static covey_status establish(derivation *call, covey_comm **created)
{
    cv_group *child = call->child;
    if (call->full != COVEY_NO_PEER) {
        return cv_blame(&call->error, COVEY_ERR_RESOURCE, call->full,
                        "%s failed: %s has %d communicators open, which is the limit",
                        cv_collective_name(call->kind),
                        cv_card_name(&child->engine->roster[call->full]).text, CV_MAX_GROUPS);
    }
    cv_job_open_group(child);
    CV_TRY(place(call));
    CV_TRY(cv_comm_create(call->runtime, child, created, &call->error));
    child->provisional = false;
    child->title = child->id;
    return COVEY_OK;
}

static void dismantle(cv_job *job, cv_group *group)
{
    if (group->engine)
        cv_job_close_group(job, group);
    cv_group_destroy(group);
}

/* Leaves the driver. */
static covey_status finish(derivation *call, covey_status status, covey_comm **created)
{
    cv_runtime *runtime = call->runtime;
    if (call->child) {
        if (status == COVEY_OK)
            status = establish(call, created);
        runtime->coming_comms--;
        dismantle(&runtime->job, &call->scaffold);
        if (status != COVEY_OK) {
            dismantle(&runtime->job, call->child);
            free(call->child);
        }
    }
    cv_engine_advance(&runtime->job.engine);
    cv_driver_leave(&runtime->driver);
    if (status != COVEY_OK)
        *cv_last_error() = call->error;
    return status;
}

/* ---- Split and duplicate --------------------------------------------------------------------- */

static int by_key(const void *left, const void *right)
{
    const wish *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->rank < b->rank ? -1 : a->rank > b->rank;
}

/* `members` has the parent's, and the table is sorted in passing. */
static void seat_color(derivation *call, wish *table, const uint32_t *members, int size, int color)
{
    size_t count = 0;
    for (int rank = 0; rank < size; rank++) {
        table[rank].rank = rank;
        if (table[rank].color == color)
            table[count++] = table[rank];
    }
    qsort(table, count, sizeof *table, by_key);
    for (size_t i = 0; i < count; i++) {
        cv_group_add(call->child, members[table[i].rank]);
        if (table[i].full && call->full == COVEY_NO_PEER)
            call->full = (int)members[table[i].rank];
    }
}

static covey_status share_wishes(derivation *call, covey_comm *parent, wish *table, int color,
                                 int key)
{
    int size = parent->size;
    uint32_t *members = (uint32_t *)(table + size);
    memcpy(members, parent->group->members, (size_t)size * sizeof *members);
    table[parent->rank] = (wish){.color = color, .key = key, .full = call->full != COVEY_NO_PEER};

    cv_collective merge;
    start_merging(call, &merge, parent->runner, table, (size_t)size * sizeof *table);
    /* The collective ends on no rank before this one has listed the child. */
    if (call->child) {
        uint64_t id = cv_hash_word(cv_hash_word(parent->group->id, merge.signature.sequence),
                                   (uint64_t)color);
        cv_group_list(call->child, id);
        cv_group_list(&call->scaffold, cv_scaffold_id(id));
    }
    CV_TRY(await_success(call, &merge.request));
    if (call->child)
        seat_color(call, table, members, size, color);
    return COVEY_OK;
}

static covey_status split(covey_comm *parent, cv_collective_kind kind, int color, int key,
                          covey_comm **child)
{
    derivation call;
    wish *table = calloc((size_t)parent->size, sizeof *table + sizeof(uint32_t));
    covey_status status = begin(&call, parent, kind, color != COVEY_NO_COLOR);
    if (status == COVEY_OK && !table)
        status = cv_fail(&call.error, COVEY_ERR_RESOURCE, "out of memory");
    if (status == COVEY_OK)
        status = share_wishes(&call, parent, table, color, key);
    else
        cv_collective_forfeit(parent->runner, &call.error);
    free(table);
    return finish(&call, status, child);
}

static covey_status refuse(covey_comm *comm, cv_collective_kind kind, covey_status status)
{
    cv_driver_enter(&comm->runtime->driver);
    cv_collective_refuse(comm->runner, kind);
    cv_engine_advance(comm->group->engine);
    cv_driver_leave(&comm->runtime->driver);
    return status;
}

covey_status covey_split(covey_comm *comm, int color, int key, covey_comm **child)
{
    if (child)
        *child = NULL;
    if (!comm)
        return cv_bad_argument("covey_split: comm is NULL");
    if (!child)
        return refuse(comm, CV_SPLIT, cv_bad_argument("covey_split: child is NULL"));
    if (color < 0 && color != COVEY_NO_COLOR) {
        return refuse(
            comm, CV_SPLIT,
            cv_bad_argument("covey_split: color is %d, not 0 or more, or COVEY_NO_COLOR", color));
    }
    return split(comm, CV_SPLIT, color, key, child);
}

covey_status covey_duplicate(covey_comm *comm, covey_comm **child)
{
    if (child)
        *child = NULL;
    if (!comm)
        return cv_bad_argument("covey_duplicate: comm is NULL");
    if (!child)
        return refuse(comm, CV_DUPLICATE, cv_bad_argument("covey_duplicate: child is NULL"));
    return split(comm, CV_DUPLICATE, 0, 0, child);
}

/* ---- Subgroups ------------------------------------------------------------------------------- */

static covey_status seat_list(derivation *call, const cv_group *parent, const int *ranks, int count)
{
    for (int i = 0; i < count; i++) {
        if (ranks[i] < 0 || ranks[i] >= parent->size) {
            return cv_fail(&call->error, COVEY_ERR_ARGUMENT,
                           "covey_subgroup: ranks[%d] is %d, but the ranks are 0 to %d", i,
                           ranks[i], parent->size - 1);
        }
        if (cv_group_rank_of(call->child, parent->members[ranks[i]]) != COVEY_NO_PEER)
            return cv_fail(&call->error, COVEY_ERR_ARGUMENT, "covey_subgroup: ranks has %d twice",
                           ranks[i]);
        cv_group_add(call->child, parent->members[ranks[i]]);
    }
    if (cv_group_rank_of(call->child, parent->members[parent->rank]) == COVEY_NO_PEER)
        return cv_fail(&call->error, COVEY_ERR_ARGUMENT,
                       "covey_subgroup: ranks lacks the caller, which is %d", parent->rank);
    return COVEY_OK;
}

static covey_status gather_members(derivation *call, cv_group *parent, const int *ranks, int count)
{
    CV_TRY(seat_list(call, parent, ranks, count));
    cv_muster muster = {.child = call->child, .scaffold = &call->scaffold, .full = call->full};
    cv_muster_start(&muster, parent);
    CV_TRY(await_success(call, &muster.request));
    call->full = muster.full;
    return COVEY_OK;
}

covey_status covey_subgroup(covey_comm *comm, const int *ranks, int count, covey_comm **child)
{
    if (child)
        *child = NULL;
    if (!comm || !ranks || !child)
        return cv_bad_argument("covey_subgroup: %s is NULL", !comm   ? "comm"
                                                             : ranks ? "child"
                                                                     : "ranks");
    if (count < 1 || count > comm->size)
        return cv_bad_argument("covey_subgroup: count is %d, not 1 to %d", count, comm->size);

    derivation call;
    covey_status status = begin(&call, comm, CV_SUBGROUP, true);
    if (status == COVEY_OK)
        status = gather_members(&call, comm->group, ranks, count);
    return finish(&call, status, child);
}
