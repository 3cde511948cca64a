/* The calls that change a communicator's members, among ranks that all stay alive. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "api/job.h"

#define RANKS 4
#define STATE_BYTES (300 * KIB + 7)

typedef struct round_of_calls {
    covey_comm *next[RANKS];
    outcome got[RANKS];
    uint64_t flags[RANKS];
    uint8_t *states[RANKS];
    size_t bytes[RANKS];
} round_of_calls;

static covey_status note(covey_comm *comm, round_of_calls *calls, covey_status status)
{
    calls->got[covey_rank(comm)] = outcome_of(status);
    return COVEY_OK;
}

static covey_status recover(covey_comm *comm, void *calls)
{
    return covey_recover(comm, &((round_of_calls *)calls)->next[covey_rank(comm)]);
}

static covey_status agree(covey_comm *comm, void *context)
{
    round_of_calls *calls = context;
    return note(comm, calls, covey_agree(comm, &calls->flags[covey_rank(comm)]));
}

static covey_status disagree(covey_comm *comm, void *calls)
{
    int values[2] = {0};
    size_t count = covey_rank(comm) == 1 ? 2 : 1;
    return note(comm, calls,
                covey_allreduce(comm, values, values, count, COVEY_I32, COVEY_SUM, NULL));
}

static void answer(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)context, (void)data, (void)bytes;
    covey_reply(call, &caller, sizeof caller);
}

/* One call from each part of the API. */
static covey_status use_everything(covey_comm *comm, void *context)
{
    (void)context;
    int rank = covey_rank(comm), size = covey_size(comm), after = (rank + 1) % size;
    int sum = 0, all[RANKS] = {-1}, got = -1, caller = -1;
    covey_comm *half = NULL, *unchanged = comm;
    covey_remote mine, places[RANKS];
    covey_status status = covey_set_handler(comm, 1, answer, NULL, 0);
    status = status ? status : covey_expose(comm, &rank, sizeof rank, COVEY_REMOTE_READ, &mine);
    status = status ? status : covey_allgather(comm, &mine, places, sizeof mine, COVEY_U8, NULL);
    status = status ? status : covey_get(comm, &got, sizeof got, &places[after], NULL);
    status =
        status ? status : covey_rpc(comm, after, 1, NULL, 0, &caller, sizeof caller, NULL, 0, NULL);
    status = status ? status
                    : covey_sendrecv(comm, &rank, sizeof rank, after, 0, all, sizeof all,
                                     COVEY_ANY_PEER, 0, NULL, NULL);
    status = status ? status : covey_split(comm, rank % 2, 0, &half);
    status = status ? status : covey_allreduce(half, &rank, &sum, 1, COVEY_I32, COVEY_SUM, NULL);
    status = status ? status : covey_resize(comm, &unchanged);
    status = status ? status : covey_unexpose(comm, &mine);
    covey_close(half);
    for (int other = rank % 2; other < size; other += 2)
        sum -= other;
    bool right = sum == 0 && got == after && caller == rank && all[0] == (rank + size - 1) % size;
    return status || (right && !unchanged) ? status : COVEY_ERR_MISMATCH;
}

static void move_on(job *team, round_of_calls *calls)
{
    int size = 0;
    for (int rank = 0; rank < team->size; rank++) {
        job_close_rank(team, rank);
        if (calls->next[rank])
            team->ranks[size++] = calls->next[rank];
    }
    team->size = size;
    for (int rank = 0; rank < size; rank++) {
        assert_int_equal(covey_rank(team->ranks[rank]), rank);
        assert_int_equal(covey_world_rank(team->ranks[0], rank), rank);
        assert_int_equal(covey_comm_id(team->ranks[rank]), covey_comm_id(team->ranks[0]));
    }
    job_run(team, use_everything, NULL);
}

static void recovery_cures_a_mismatch_and_an_abort(void **state)
{
    job team = job_open(*state, RANKS, "");
    round_of_calls calls = {.flags = {0xf1, 0xf3, 0x75, 0xf1}};
    job_run(&team, disagree, &calls);
    assert_outcome(calls.got[0], COVEY_ERR_MISMATCH, "count=2");
    job_run(&team, agree, &calls);
    for (int rank = 0; rank < RANKS; rank++) {
        assert_outcome(calls.got[rank], COVEY_OK, "");
        assert_int_equal(calls.flags[rank], 0x71);
    }
    job_run(&team, recover, &calls);
    move_on(&team, &calls);

    assert_ok(covey_abort(team.ranks[2]));
    job_run(&team, agree, &calls);
    for (int rank = 0; rank < RANKS; rank++)
        assert_outcome(calls.got[rank], COVEY_ERR_ABORTED, "called covey_abort");
    job_run(&team, recover, &calls);
    move_on(&team, &calls);
    job_close(&team);
}

/* Rank 0 recovers while the others wait on a child, each in another kind of call. */
static covey_status recover_under_a_child(covey_comm *comm, void *context)
{
    round_of_calls *calls = context;
    covey_comm *child;
    covey_status status = covey_duplicate(comm, &child);
    int rank = covey_rank(comm);
    if (status == COVEY_OK && rank > 0) {
        note(comm, calls,
             rank == 1   ? covey_recv(child, NULL, 0, 2, 0, NULL, NULL)
             : rank == 2 ? covey_barrier(child, NULL)
                         : covey_agree(child, &calls->flags[rank]));
    }
    if (status != COVEY_OK)
        note(comm, calls, status);
    status = recover(comm, calls);
    covey_close(child);
    return status;
}

static void recovery_ends_what_is_pending_on_descendants(void **state)
{
    job team = job_open(*state, RANKS, "");
    round_of_calls calls = {0};
    job_run(&team, recover_under_a_child, &calls);
    for (int rank = 1; rank < RANKS; rank++)
        assert_outcome(calls.got[rank], COVEY_ERR_ABORTED, "called covey_recover");
    move_on(&team, &calls);
    job_close(&team);
}

static covey_status shrink(covey_comm *comm, void *context)
{
    round_of_calls *calls = context;
    return note(comm, calls, covey_shrink(comm, (int[]){0, 2}, 2, &calls->next[covey_rank(comm)]));
}

static void shrinking_lets_the_listed_ranks_go(void **state)
{
    job team = job_open(*state, RANKS, "");
    round_of_calls calls = {0};
    job_run(&team, shrink, &calls);
    for (int rank = 0; rank < RANKS; rank++)
        assert_outcome(calls.got[rank], rank % 2 ? COVEY_OK : COVEY_LEFT, "");
    assert_int_equal(covey_translate_rank(team.ranks[3], 3, calls.next[3]), 1);
    assert_int_equal(covey_translate_rank(team.ranks[3], 2, calls.next[3]), COVEY_NO_PEER);
    assert_int_equal(covey_world_rank(team.ranks[3], 2), -1);
    assert_int_equal(covey_member_id(calls.next[1], 1), 3);
    covey_comm *next;
    assert_fails(covey_resize(team.ranks[1], &next), COVEY_ERR_ABORTED, "covey_shrink");
    move_on(&team, &calls);
    for (int rank = 0; rank < team.size; rank++)
        job_close_rank(&team, rank);
}

static covey_status share(covey_comm *comm, void *context)
{
    round_of_calls *calls = context;
    int rank = covey_rank(comm);
    return note(
        comm, calls,
        covey_share_state(comm, calls->states[rank], calls->bytes[rank], &calls->flags[rank]));
}

static void check_states(round_of_calls *calls, const int sources[RANKS], const uint64_t *versions)
{
    for (int rank = 0; rank < RANKS; rank++) {
        uint8_t *expected = noise(STATE_BYTES, (uint64_t)sources[rank]);
        assert_same_bytes(calls->states[rank], expected, STATE_BYTES, "state");
        assert_int_equal(calls->flags[rank], versions[sources[rank]]);
        free(expected);
    }
}

static void the_newest_state_wins_or_nothing_changes(void **state)
{
    static const uint64_t versions[RANKS] = {4, 9, 9, 0};
    job team = job_open(*state, RANKS, "");
    round_of_calls calls = {0};
    for (int rank = 0; rank < RANKS; rank++) {
        calls.states[rank] = noise(STATE_BYTES, (uint64_t)rank);
        calls.bytes[rank] = STATE_BYTES - (rank == 3);
        calls.flags[rank] = versions[rank];
    }
    job_run(&team, share, &calls);
    for (int rank = 0; rank < RANKS; rank++)
        assert_outcome(calls.got[rank], COVEY_ERR_MISMATCH, "but rank 3 passed bytes=307206");
    check_states(&calls, (int[]){0, 1, 2, 3}, versions);

    calls.bytes[3] = STATE_BYTES;
    job_run(&team, share, &calls);
    check_states(&calls, (int[]){1, 1, 1, 1}, versions);
    for (int rank = 0; rank < RANKS; rank++)
        free(calls.states[rank]);
    job_close(&team);
}

static void a_call_that_times_out_names_the_late_rank_and_resumes(void **state)
{
    job team = job_open(*state, 2, "");
    round_of_calls calls = {.flags = {6, 3}};
    covey_comm *next;
    assert_ok(covey_set_late_timeout(team.ranks[0], 0.1));
    assert_fails(covey_agree(team.ranks[0], &calls.flags[0]), COVEY_ERR_TIMEOUT, "for rank 1 (");
    assert_ok(covey_agree(team.ranks[1], &calls.flags[1]));
    assert_ok(covey_agree(team.ranks[0], &calls.flags[0]));
    assert_int_equal(calls.flags[0], 2);
    assert_int_equal(calls.flags[1], 2);

    assert_fails(covey_recover(team.ranks[0], &next), COVEY_ERR_TIMEOUT, "has not made this call");
    assert_null(next);
    assert_ok(covey_set_late_timeout(team.ranks[0], 600));
    job_run(&team, recover, &calls);
    move_on(&team, &calls);
    job_close(&team);
}

static void a_shrink_gets_past_the_rank_that_a_recovery_waits_for(void **state)
{
    job team = job_open(*state, 2, "");
    covey_comm *next;
    assert_ok(covey_set_late_timeout(team.ranks[0], 0.1));
    assert_fails(covey_recover(team.ranks[0], &next), COVEY_ERR_TIMEOUT, "for rank 1 (");
    assert_ok(covey_set_late_timeout(team.ranks[0], 600));
    assert_ok(covey_shrink(team.ranks[0], (int[]){1}, 1, &next));
    assert_int_equal(covey_size(next), 1);
    assert_ok(covey_close(next));
    job_close_rank(&team, 0);
    job_close_rank(&team, 1);
}

static covey_status recover_at_cross_purposes(covey_comm *comm, void *context)
{
    covey_comm *child, *next;
    covey_status status = covey_duplicate(comm, &child);
    if (status == COVEY_OK && covey_rank(comm) == 0)
        status = covey_send(comm, NULL, 0, 1, 0, NULL);
    else if (status == COVEY_OK)
        status = covey_recv(comm, NULL, 0, 0, 0, NULL, NULL);
    if (status == COVEY_OK && covey_rank(comm) == 0)
        note(comm, context, covey_recover(child, &next));
    status = status ? status : recover(comm, context);
    covey_close(child);
    return status;
}

static void a_childs_recovery_gives_way_to_its_parents(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 2, "");
    round_of_calls calls = {0};
    job_run(&team, recover_at_cross_purposes, &calls);
    assert_outcome(calls.got[0], COVEY_ERR_ABORTED, "recover failed: rank 1");
    move_on(&team, &calls);
    job_close(&team);
}

/* Rank 0 has given up waiting, so rank 1 gets no further than agreeing on the boards. The new world
 * is there once the rank that closed is no longer in it. */
static covey_status close_under_a_recovery(covey_comm *comm, void *context)
{
    round_of_calls *calls = context;
    covey_comm *next = NULL, *other = calls->next[1];
    if (comm == other) {
        calls->got[1] = outcome_of(covey_recover(comm, &next));
        return covey_close(next);
    }
    while (covey_world_rank(other, 2) >= 0)
        sched_yield();
    return covey_close(other);
}

static void another_thread_can_close_the_job_under_a_recovery(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 3, "");
    round_of_calls calls = {.next = {NULL, team.ranks[1]}};
    covey_comm *next;
    job_close_rank(&team, 2);
    assert_ok(covey_set_late_timeout(team.ranks[0], 0.05));
    assert_fails(covey_recover(team.ranks[0], &next), COVEY_ERR_TIMEOUT, "");
    team.size = 2;
    job_run(&team, close_under_a_recovery, &calls);
    assert_outcome(calls.got[1], COVEY_ERR_ABORTED, "closed");
    job_close_rank(&team, 0);
}

/* Once rank 1's barrier has failed, rank 0 is inside its recovery. */
static covey_status recover_and_be_aborted(covey_comm *comm, void *context)
{
    round_of_calls *calls = context;
    covey_comm *next;
    if (covey_rank(comm) == 0)
        return note(comm, calls, covey_recover(comm, &next));
    note(comm, calls, covey_barrier(comm, NULL));
    return covey_abort(calls->next[0]);
}

static void another_thread_can_abort_a_recovery(void **state)
{
    job team = job_open(*state, 2, "");
    round_of_calls calls = {.next = {team.ranks[0]}};
    job_run(&team, recover_and_be_aborted, &calls);
    assert_outcome(calls.got[0], COVEY_ERR_ABORTED, "recover failed: rank 0");
    job_run(&team, recover, &calls);
    move_on(&team, &calls);
    job_close(&team);
}

static void a_group_of_one_and_bad_arguments(void **state)
{
    (void)state;
    covey_comm *comm, *next, *child;
    uint64_t flags = 5;
    covey_health health;
    int count;
    assert_ok(covey_init(NULL, &comm));
    assert_ok(covey_agree(comm, &flags));
    assert_ok(covey_share_state(comm, &count, sizeof count, &flags));
    assert_int_equal(flags, 5);
    assert_ok(covey_leave(comm));
    assert_ok(covey_resize(comm, &next));
    assert_null(next);
    assert_ok(covey_duplicate(comm, &child));
    assert_fails(covey_resize(child, &next), COVEY_ERR_ARGUMENT, "not the world");
    assert_fails(covey_recover(NULL, &next), COVEY_ERR_ARGUMENT, "comm is NULL");
    assert_fails(covey_resize(comm, NULL), COVEY_ERR_ARGUMENT, "next is NULL");
    assert_fails(covey_shrink(comm, &count, 1, &next), COVEY_ERR_ARGUMENT, "count is 1");
    assert_fails(covey_agree(comm, NULL), COVEY_ERR_ARGUMENT, "flags is NULL");
    assert_fails(covey_share_state(comm, NULL, 1, &flags), COVEY_ERR_ARGUMENT, "state is NULL");
    assert_fails(covey_rank_health(comm, 1, &health), COVEY_ERR_ARGUMENT, "rank is 1");
    assert_fails(covey_lost_ranks(comm, NULL, 1, &count), COVEY_ERR_ARGUMENT, "ranks is NULL");
    assert_int_equal(covey_member_id(comm, 1), COVEY_NO_MEMBER);
    assert_int_equal(covey_member_rank(comm, COVEY_NO_MEMBER), COVEY_NO_PEER);
    assert_int_equal(covey_joined(comm), 0);
    assert_ok(covey_recover(comm, &next));
    assert_ok(covey_close(comm));
    assert_ok(covey_close(child));
    assert_ok(use_everything(next, NULL));
    assert_ok(covey_close(next));
}

int main(void)
{
    const struct CMUnitTest on_each[] = {
        cmocka_unit_test(recovery_cures_a_mismatch_and_an_abort),
        cmocka_unit_test(recovery_ends_what_is_pending_on_descendants),
        cmocka_unit_test(shrinking_lets_the_listed_ranks_go),
        cmocka_unit_test(the_newest_state_wins_or_nothing_changes),
        cmocka_unit_test(a_call_that_times_out_names_the_late_rank_and_resumes),
        cmocka_unit_test(another_thread_can_abort_a_recovery),
        cmocka_unit_test(a_shrink_gets_past_the_rank_that_a_recovery_waits_for),
    };
    const struct CMUnitTest once[] = {
        cmocka_unit_test(a_group_of_one_and_bad_arguments),
        cmocka_unit_test(a_childs_recovery_gives_way_to_its_parents),
        cmocka_unit_test(another_thread_can_close_the_job_under_a_recovery),
    };
    forget_environment();
    return run_on_each_placement(on_each, LENGTH(on_each)) +
           cmocka_run_group_tests(once, NULL, NULL);
}
