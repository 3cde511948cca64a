/* Mismatches, late ranks and bad arguments, on derived communicators and in deriving them. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "api/comm.h"
#include "groups/family.h"

#define RANKS 9
#define NONE COVEY_NO_COLOR

static job team;
static family world;

static int form(void **state)
{
    if (team.place != *state) {
        job_close(&team);
        team = job_open(*state, RANKS, "");
        world = family_of(&team);
    }
    return 0;
}

/* None of them is a monitor of another, and none has the same number as in the world. */
static family strangers(void)
{
    return split_all(world, (int[]){NONE, NONE, 0, NONE, NONE, 0, NONE, NONE, 0},
                     (int[]){0, 0, 1, 0, 0, 2, 0, 0, 0});
}

static void assert_names_communicator(outcome got, const covey_comm *comm)
{
    char title[48];
    snprintf(title, sizeof title, "(communicator %016" PRIx64 ")", covey_comm_id(comm));
    assert_contains(got.text, title);
}

static void a_mismatch_has_world_ranks_and_breaks_only_its_communicator(void **state)
{
    (void)state;
    family three = strangers();
    covey_request *requests[RANKS];
    int32_t data[RANKS][8] = {{0}};
    for (int rank = 2; rank < RANKS; rank += 3) {
        assert_ok(covey_allreduce(three.at[rank], data[rank], data[rank], rank == 5 ? 7 : 8,
                                  COVEY_I32, COVEY_SUM, &requests[rank]));
    }
    for (int rank = 2; rank < RANKS; rank += 3) {
        outcome got = outcome_of(covey_wait(requests[rank]));
        assert_outcome(got, COVEY_ERR_MISMATCH, "allreduce #1 mismatch");
        assert_contains(got.text, "rank 5 passed count=7");
        assert_true(strstr(got.text, "rank 2 passed") || strstr(got.text, "rank 8 passed") ||
                    strstr(got.text, "ranks 8,2 passed"));
        assert_int_equal(got.blamed % 3, 2);
        assert_names_communicator(got, three.at[rank]);
    }
    assert_sums(world, 10);
    close_all(&three);
}

/* Lets the limit of `comm`'s collective run out, once heartbeats have led to its rank `late`. So
 * the wording does not depend on how fast they come. */
static void expire_after_finding(covey_comm *comm, int late)
{
    cv_engine *engine = comm->group->engine;
    for (bool found = false; !found; cv_thread_yield()) {
        cv_driver_enter(&comm->runtime->driver);
        found = comm->group->laggard.rank == late || comm->group->broken_from != CV_UNBROKEN;
        CV_LIST_EACH (node, &engine->requests) {
            cv_request *request = CV_CONTAINER(node, cv_request, node);
            if (found && request->group == comm->group)
                request->limit = 1;
        }
        cv_driver_leave(&comm->runtime->driver);
    }
}

/* Over TCP, rank 8 waits for rank 2, which waits for rank 5. */
static void a_late_rank_is_named_through_the_chain(void **state)
{
    (void)state;
    family three = strangers();
    covey_request *patient, *impatient;
    assert_sums(three, 1);
    assert_ok(covey_barrier(three.at[2], &patient));
    assert_ok(covey_barrier(three.at[8], &impatient));
    expire_after_finding(three.at[8], 2);
    outcome got = outcome_of(covey_wait(impatient));
    assert_blames(got, COVEY_ERR_TIMEOUT, 5, "barrier #2 has waited");
    assert_contains(got.text, "for rank 5 (");
    assert_contains(got.text, *state == &on_tcp ? "holds up rank 2" : "is alive");
    assert_contains(got.text, "last finished allreduce #1");
    assert_names_communicator(got, three.at[8]);
    assert_blames(outcome_of(covey_wait(patient)), COVEY_ERR_TIMEOUT, 5, "for rank 5 (");
    /* On a board it may find all that it needs for that barrier, but not for the next. */
    covey_barrier(three.at[5], NULL);
    assert_blames(outcome_of(covey_barrier(three.at[5], NULL)), COVEY_ERR_TIMEOUT, 5, "");
    close_all(&three);
}

static void more_communicators_than_fit_a_heartbeat_take_turns(void **state)
{
    (void)state;
    family pairs[80];
    covey_request *requests[LENGTH(pairs)];
    for (size_t i = 0; i < LENGTH(pairs); i++)
        pairs[i] = subgroup_all(world, (lineup){2, {4, 1}});
    for (size_t i = 0; i < LENGTH(pairs); i++)
        assert_ok(covey_barrier(pairs[i].at[1], &requests[i]));
    expire_after_finding(pairs[LENGTH(pairs) - 1].at[1], 0);
    assert_blames(outcome_of(covey_wait(requests[LENGTH(pairs) - 1])), COVEY_ERR_TIMEOUT, 4,
                  "has finished no collective");
    for (size_t i = 0; i < LENGTH(pairs); i++)
        close_one(&pairs[i], 1);
    assert_fails(covey_wait_all(requests, LENGTH(pairs) - 1), COVEY_ERR_ABORTED, "was closed");
    for (size_t i = 0; i < LENGTH(pairs); i++)
        close_all(&pairs[i]);
}

static void a_child_starts_with_its_parents_limit(void **state)
{
    (void)state;
    family three = strangers();
    covey_comm *alone;
    char byte;
    assert_ok(covey_set_late_timeout(three.at[5], 0.02));
    assert_ok(covey_subgroup(three.at[5], (int[]){2}, 1, &alone));
    assert_ok(covey_set_late_timeout(three.at[5], 0));
    assert_blames(outcome_of(covey_recv(alone, &byte, 1, 0, 0, NULL, NULL)), COVEY_ERR_TIMEOUT, 5,
                  "waited 0.");
    assert_ok(covey_close(alone));
    close_all(&three);
}

static void a_split_is_checked_against_other_collectives(void **state)
{
    (void)state;
    family three = strangers();
    errand calls[MOST_RANKS] = {[2] = {.call = call_split, .comm = three.at[2]},
                                [5] = {.call = call_duplicate, .comm = three.at[5]},
                                [8] = {.call = call_split, .comm = three.at[8]}};
    family none = run_errands(calls);
    for (int rank = 2; rank < RANKS; rank += 3) {
        assert_outcome(calls[rank].result, COVEY_ERR_MISMATCH, "rank 5 called duplicate");
        assert_null(none.at[rank]);
    }
    close_all(&three);
}

static void a_refused_split_uses_up_its_number(void **state)
{
    (void)state;
    family three = strangers();
    covey_comm *child = world.at[0];
    for (int rank = 2; rank < RANKS; rank += 3) {
        assert_fails(covey_split(three.at[rank], -2, 0, &child), COVEY_ERR_ARGUMENT, "color is -2");
        assert_null(child);
        assert_fails(covey_duplicate(three.at[rank], NULL), COVEY_ERR_ARGUMENT, "child is NULL");
    }
    family copy = duplicate_all(three);
    assert_fails(covey_split(three.at[5], 0, 0, NULL), COVEY_ERR_ARGUMENT, "child is NULL");
    errand calls[MOST_RANKS] = {[2] = {.call = call_split, .comm = three.at[2]},
                                [8] = {.call = call_split, .comm = three.at[8]}};
    run_errands(calls);
    for (int rank = 2; rank < RANKS; rank += 6) {
        assert_outcome(calls[rank].result, COVEY_ERR_MISMATCH, "split #4 mismatch");
        assert_contains(calls[rank].result.text, "rank 5 passed bad arguments");
    }
    assert_sums(copy, 10);
    close_all(&copy);
    close_all(&three);
}

static void a_member_that_never_comes_is_named_and_a_retry_works(void **state)
{
    (void)state;
    family three = strangers();
    const lineup all = {3, {0, 1, 2}};
    errand patient = {.call = call_subgroup, .comm = three.at[8], .members = all};
    errand_start(&patient);
    await_requests(three.at[8], 1);
    /* Once this has arrived, so has the offer before it. */
    char byte;
    assert_ok(covey_send(three.at[8], "", 1, 1, 0, NULL));
    assert_ok(covey_recv(three.at[2], &byte, 1, 0, 0, NULL, NULL));

    covey_comm *child;
    assert_ok(covey_set_late_timeout(three.at[2], 0.05));
    outcome got = outcome_of(covey_subgroup(three.at[2], all.ranks, 3, &child));
    assert_blames(got, COVEY_ERR_TIMEOUT, 5, "subgroup has waited");
    assert_blames(errand_join(&patient), COVEY_ERR_TIMEOUT, 5, "for rank 5 (");

    assert_ok(covey_set_late_timeout(three.at[2], 60));
    family retried = subgroup_all(three, all);
    assert_members(retried, (lineup){3, {8, 2, 5}});
    assert_sums(retried, 10);
    assert_sums(three, 10);
    close_all(&retried);
    close_all(&three);
}

static void a_retry_works_after_a_call_that_failed_on_one_member_only(void **state)
{
    (void)state;
    family three = strangers();
    const lineup pair = {2, {0, 1}};
    errand stalled = {.call = call_subgroup, .comm = three.at[8], .members = pair};
    errand_start(&stalled);
    await_requests(three.at[8], 1);
    char byte;
    assert_ok(covey_send(three.at[8], "", 1, 1, 0, NULL));
    assert_ok(covey_recv(three.at[2], &byte, 1, 0, 0, NULL, NULL));

    /* Rank 8 reads nothing meanwhile, and then has all that it needs before the withdrawal. */
    covey_comm *child;
    cv_driver *driver = &three.at[8]->runtime->driver;
    assert_ok(covey_set_late_timeout(three.at[2], 0.05));
    cv_driver_enter(driver);
    outcome got = outcome_of(covey_subgroup(three.at[2], pair.ranks, 2, &child));
    cv_driver_leave(driver);
    assert_blames(got, COVEY_ERR_TIMEOUT, 8, "subgroup has waited");
    assert_int_not_equal(errand_join(&stalled).status, COVEY_ERR_TIMEOUT);
    assert_ok(covey_close(stalled.child));

    assert_ok(covey_set_late_timeout(three.at[2], 20));
    family retried = subgroup_all(three, pair);
    assert_sums(retried, 10);
    close_all(&retried);
    close_all(&three);
}

static void a_member_with_another_list_is_named(void **state)
{
    (void)state;
    errand calls[MOST_RANKS] = {
        [1] = {.call = call_subgroup, .comm = world.at[1], .members = {3, {1, 4, 7}}},
        [4] = {.call = call_subgroup, .comm = world.at[4], .members = {2, {4, 7}}},
        [7] = {.call = call_subgroup, .comm = world.at[7], .members = {3, {1, 4, 7}}}};
    run_errands(calls);
    for (int rank = 1; rank < RANKS; rank += 3) {
        assert_outcome(calls[rank].result, COVEY_ERR_MISMATCH, "subgroup mismatch");
        assert_contains(calls[rank].result.text, "rank 4 passed");
        assert_contains(calls[rank].result.text, "rank 7 passed");
    }
    assert_sums(world, 10);
}

static void bad_arguments_are_named(void **state)
{
    (void)state;
    const covey_status bad = COVEY_ERR_ARGUMENT;
    covey_comm *comm = world.at[1], *child;
    assert_fails(covey_split(NULL, 0, 0, &child), bad, "comm is NULL");
    assert_fails(covey_duplicate(NULL, &child), bad, "comm is NULL");
    assert_fails(covey_abort(NULL), bad, "comm is NULL");
    assert_fails(covey_subgroup(NULL, (int[]){1}, 1, &child), bad, "comm is NULL");
    assert_fails(covey_subgroup(comm, NULL, 1, &child), bad, "ranks is NULL");
    assert_fails(covey_subgroup(comm, (int[]){1}, 1, NULL), bad, "child is NULL");
    assert_fails(covey_subgroup(comm, (int[]){1}, 0, &child), bad, "count is 0");
    assert_fails(covey_subgroup(comm, (int[10]){1}, 10, &child), bad, "count is 10");
    assert_fails(covey_subgroup(comm, (int[]){1, 9}, 2, &child), bad, "ranks[1] is 9");
    assert_fails(covey_subgroup(comm, (int[]){-1, 1}, 2, &child), bad, "ranks[0] is -1");
    assert_fails(covey_subgroup(comm, (int[]){1, 2, 2}, 3, &child), bad, "has 2 twice");
    assert_fails(covey_subgroup(comm, (int[]){0, 2}, 2, &child), bad, "lacks the caller");
    assert_null(child);
    assert_fails(covey_set_late_timeout(NULL, 1), bad, "comm is NULL");
    assert_fails(covey_set_late_timeout(comm, -1), bad, "seconds is -1");
    assert_fails(covey_set_late_timeout(comm, NAN), bad, "seconds is");
    assert_fails(covey_set_late_timeout(comm, INFINITY), bad, "seconds is inf");
    assert_int_equal(covey_comm_id(NULL), 0);
    assert_int_equal(covey_world_rank(NULL, 0), -1);
    assert_int_equal(covey_world_rank(comm, -1), -1);
    assert_int_equal(covey_world_rank(comm, RANKS), -1);
    assert_sums(world, 10);
}

#define on(place, test) cmocka_unit_test_prestate_setup_teardown(test, form, NULL, (void *)&(place))

int main(void)
{
    const struct CMUnitTest tests[] = {
        on(on_tcp, a_mismatch_has_world_ranks_and_breaks_only_its_communicator),
        on(on_tcp, a_late_rank_is_named_through_the_chain),
        on(on_tcp, a_split_is_checked_against_other_collectives),
        on(on_tcp, a_refused_split_uses_up_its_number),
        on(on_tcp, a_member_that_never_comes_is_named_and_a_retry_works),
        on(on_tcp, a_retry_works_after_a_call_that_failed_on_one_member_only),
        on(on_mixed, a_mismatch_has_world_ranks_and_breaks_only_its_communicator),
        on(on_mixed, a_late_rank_is_named_through_the_chain),
        on(on_mixed, more_communicators_than_fit_a_heartbeat_take_turns),
        on(on_mixed, a_child_starts_with_its_parents_limit),
        on(on_mixed, a_split_is_checked_against_other_collectives),
        on(on_mixed, a_refused_split_uses_up_its_number),
        on(on_mixed, a_member_that_never_comes_is_named_and_a_retry_works),
        on(on_mixed, a_retry_works_after_a_call_that_failed_on_one_member_only),
        on(on_mixed, a_member_with_another_list_is_named),
        on(on_mixed, bad_arguments_are_named),
    };
    forget_environment();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    job_close(&team);
    return failed;
}
