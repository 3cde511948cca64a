#include "groups/family.h"

#include <stdlib.h>

#include "api/comm.h"

covey_status call_split(errand *given)
{
    return covey_split(given->comm, given->color, given->key, &given->child);
}

covey_status call_duplicate(errand *given)
{
    return covey_duplicate(given->comm, &given->child);
}

covey_status call_subgroup(errand *given)
{
    return covey_subgroup(given->comm, given->members.ranks, given->members.count, &given->child);
}

static void *run(void *argument)
{
    errand *given = argument;
    given->result = outcome_of(given->call(given));
    return NULL;
}

void errand_start(errand *given)
{
    assert_int_equal(pthread_create(&given->thread, NULL, run, given), 0);
}

outcome errand_join(errand *given)
{
    pthread_join(given->thread, NULL);
    return given->result;
}

family run_errands(errand *errands)
{
    family children = {0};
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        if (errands[rank].call && errands[rank].comm)
            errand_start(&errands[rank]);
    }
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        if (errands[rank].call && errands[rank].comm)
            errand_join(&errands[rank]);
        children.at[rank] = errands[rank].child;
    }
    return children;
}

static family run_successfully(errand *errands)
{
    family children = run_errands(errands);
    for (int rank = 0; rank < MOST_RANKS; rank++)
        assert_outcome(errands[rank].result, COVEY_OK, "");
    return children;
}

family family_of(const job *team)
{
    family worlds = {0};
    for (int rank = 0; rank < team->size; rank++)
        worlds.at[rank] = team->ranks[rank];
    return worlds;
}

family split_all(family parent, const int *colors, const int *keys)
{
    errand errands[MOST_RANKS] = {0};
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        if (parent.at[rank]) {
            errands[rank] = (errand){.call = call_split,
                                     .comm = parent.at[rank],
                                     .color = colors[rank],
                                     .key = keys ? keys[rank] : 0};
        }
    }
    return run_successfully(errands);
}

family duplicate_all(family parent)
{
    errand errands[MOST_RANKS] = {0};
    for (int rank = 0; rank < MOST_RANKS; rank++)
        errands[rank] = (errand){.call = call_duplicate, .comm = parent.at[rank]};
    return run_successfully(errands);
}

family subgroup_all(family parent, lineup members)
{
    errand errands[MOST_RANKS] = {0};
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        for (int i = 0; i < members.count; i++) {
            if (members.ranks[i] == covey_rank(parent.at[rank]))
                errands[rank] =
                    (errand){.call = call_subgroup, .comm = parent.at[rank], .members = members};
        }
    }
    return run_successfully(errands);
}

void close_one(family *comms, int rank)
{
    assert_ok(covey_close(comms->at[rank]));
    comms->at[rank] = NULL;
}

void close_all(family *comms)
{
    for (int rank = 0; rank < MOST_RANKS; rank++)
        close_one(comms, rank);
}

void assert_members(family comms, lineup members)
{
    for (int i = 0; i < members.count; i++) {
        covey_comm *comm = comms.at[members.ranks[i]];
        assert_int_equal(covey_rank(comm), i);
        assert_int_equal(covey_size(comm), members.count);
        assert_int_equal(covey_comm_id(comm), covey_comm_id(comms.at[members.ranks[0]]));
        for (int other = 0; other < members.count; other++)
            assert_int_equal(covey_world_rank(comm, other), members.ranks[other]);
    }
}

static uint32_t element(const covey_comm *comm, int rank, size_t index)
{
    return (uint32_t)cv_hash_word(covey_comm_id(comm) + (uint64_t)covey_world_rank(comm, rank),
                                  index);
}

void assert_sums(family comms, size_t count)
{
    uint32_t *data[MOST_RANKS] = {0};
    covey_request *requests[MOST_RANKS] = {0};
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        covey_comm *comm = comms.at[rank];
        if (!comm)
            continue;
        data[rank] = allocate(count * sizeof(uint32_t));
        for (size_t i = 0; i < count; i++)
            data[rank][i] = element(comm, covey_rank(comm), i);
        assert_ok(covey_allreduce(comm, data[rank], data[rank], count, COVEY_U32, COVEY_SUM,
                                  &requests[rank]));
    }
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        if (!requests[rank])
            continue;
        assert_ok(covey_wait(requests[rank]));
        for (size_t i = 0; i < count; i++) {
            uint32_t sum = 0;
            for (int other = 0; other < covey_size(comms.at[rank]); other++)
                sum += element(comms.at[rank], other, i);
            if (data[rank][i] != sum)
                fail_msg("element %zu of %zu is wrong on rank %d", i, count, rank);
        }
        free(data[rank]);
    }
}

void await_requests(covey_comm *comm, size_t count)
{
    for (size_t pending = 0; pending < count; cv_thread_yield()) {
        cv_driver_enter(&comm->runtime->driver);
        pending = 0;
        CV_LIST_EACH (node, &comm->runtime->job.engine.requests)
            pending += CV_CONTAINER(node, cv_request, node)->group != NULL;
        cv_driver_leave(&comm->runtime->driver);
    }
}
