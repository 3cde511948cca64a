/* Every wait that ends in vain names the peer, and this rank's devices. */
#include <stdio.h>
#include <stdlib.h>

#include "api/comm.h"
#include "fabric/site.h"
#include "os/thread.h"

#define LATE 0.05

static void abandon(job *team)
{
    for (int rank = 0; rank < team->size; rank++)
        covey_close(team->ranks[rank]);
}

/* ---- A late rank ----------------------------------------------------------------------------- */

static uint8_t buffer[MIB];

static covey_status receive(covey_comm *comm)
{
    return covey_recv(comm, buffer, 1, 1, 0, NULL, NULL);
}

static covey_status send_much(covey_comm *comm)
{
    return covey_send(comm, buffer, sizeof buffer, 1, 0, NULL);
}

static covey_status probe(covey_comm *comm)
{
    covey_envelope found;
    return covey_probe(comm, 1, 0, &found, NULL);
}

static covey_status call(covey_comm *comm)
{
    return covey_rpc(comm, 1, 7, NULL, 0, NULL, 0, NULL, 0, NULL);
}

static covey_status barrier(covey_comm *comm)
{
    return covey_barrier(comm, NULL);
}

static covey_status split(covey_comm *comm)
{
    covey_comm *child;
    return covey_split(comm, 0, 0, &child);
}

static covey_status subgroup(covey_comm *comm)
{
    covey_comm *child;
    return covey_subgroup(comm, (int[]){0, 1}, 2, &child);
}

static covey_status agree(covey_comm *comm)
{
    return covey_agree(comm, &(uint64_t){0});
}

static covey_status resize(covey_comm *comm)
{
    covey_comm *next;
    return covey_resize(comm, &next);
}

static covey_status recover(covey_comm *comm)
{
    covey_comm *next;
    return covey_recover(comm, &next);
}

static _Atomic(covey_call *) unanswered;

static void keep_call(void *context, covey_call *asked, int caller, const void *data, size_t bytes)
{
    (void)context, (void)caller, (void)data, (void)bytes;
    unanswered = asked;
}

static void answer_at_last(void)
{
    for (cv_time deadline = cv_clock_now() + PATIENCE; !unanswered; cv_thread_yield())
        assert_true(cv_clock_now() < deadline);
    covey_reply(atomic_exchange(&unanswered, NULL), NULL, 0);
}

static void check_late_rank(shape cabling, const char *devices)
{
    static covey_status (*const waits[])(covey_comm *) = {
        receive, send_much, probe, call, barrier, split, subgroup, agree, resize, recover};
    for (size_t i = 0; i < LENGTH(waits); i++) {
        site_build((site){cabling, 2, 2, ""});
        job team = site_job(NULL);
        assert_ok(covey_set_handler(team.ranks[1], 7, keep_call, NULL, 0));
        assert_ok(covey_set_late_timeout(team.ranks[0], LATE));
        outcome waited = outcome_of(waits[i](team.ranks[0]));
        assert_outcome(waited, COVEY_ERR_TIMEOUT, devices);
        assert_int_equal(waited.blamed, 1);
        assert_null(strstr(strstr(waited.text, "RDMA") + 1, "RDMA"));
        if (waits[i] == call)
            answer_at_last();
        abandon(&team);
        site_check(NULL);
    }
}

static void each_wait_for_a_late_rank_names_the_cables(void **state)
{
    (void)state;
    check_late_rank(MESH, "; rank 0's RDMA to rank 1 is on rdma_en010, rdma_en011");
}

static void each_wait_for_a_late_rank_names_the_ports(void **state)
{
    (void)state;
    check_late_rank(ROCE, "; rank 0's RDMA to rank 1 is on hca0_0, hca0_1");
}

static void a_wait_for_a_far_rank_or_any_names_all_cables(void **state)
{
    (void)state;
    site_build((site){RING, 5, 1, ""});
    job team = site_job(NULL);
    assert_ok(covey_set_late_timeout(team.ranks[0], LATE));
    assert_fails(covey_recv(team.ranks[0], buffer, 1, 2, 0, NULL, NULL), COVEY_ERR_TIMEOUT,
                 "; rank 0's RDMA is on rdma_en010, rdma_en040, with no cable to rank 2");
    assert_fails(covey_recv(team.ranks[0], buffer, 1, COVEY_ANY_PEER, 0, NULL, NULL),
                 COVEY_ERR_TIMEOUT, "to send it; rank 0's RDMA is on rdma_en010, rdma_en040");
    job_close(&team);
}

static covey_status renew(covey_comm *comm, void *team)
{
    covey_comm *next;
    CV_TRY(covey_recover(comm, &next));
    ((job *)team)->ranks[covey_rank(next)] = next;
    return covey_close(comm);
}

static void a_renumbered_rank_keeps_its_cable(void **state)
{
    (void)state;
    site_build((site){MESH, 3, 1, ""});
    job team = site_job(NULL);
    job_close_rank(&team, 1);
    team.ranks[1] = team.ranks[--team.size];
    job_run(&team, renew, &team);
    assert_ok(covey_set_late_timeout(team.ranks[0], LATE));
    assert_fails(receive(team.ranks[0]), COVEY_ERR_TIMEOUT, "to rank 1 is on rdma_en020");
    job_close(&team);
}

static void a_wait_within_a_host_names_no_device(void **state)
{
    (void)state;
    site_build((site){ROCE, 2, 1, ""});
    job team = site_job("links=shm,rdma");
    assert_ok(covey_set_late_timeout(team.ranks[0], LATE));
    outcome waited = outcome_of(receive(team.ranks[0]));
    assert_outcome(waited, COVEY_ERR_TIMEOUT, "rank 1");
    assert_null(strstr(waited.text, "RDMA"));
    job_close(&team);
}

/* ---- A silent rank --------------------------------------------------------------------------- */

static void every_rank_of_a_ring_names_its_way_to_a_silent_one(void **state)
{
    (void)state;
    static const char *const devices[] = {
        "rank 0's RDMA is on rdma_en010, rdma_en040, with no cable to rank 2",
        "rank 1's RDMA to rank 2 is on rdma_en120", NULL,
        "rank 3's RDMA to rank 2 is on rdma_en320",
        "rank 4's RDMA is on rdma_en400, rdma_en430, with no cable to rank 2"};
    site_build((site){RING, 5, 1, ""});
    job team = site_job(SANITIZED ? "dead_after=4s" : "dead_after=2s");
    check_allreduce(&team, 4);
    cv_driver *frozen = &team.ranks[2]->runtime->driver;
    covey_request *requests[LENGTH(devices)];
    outcome outcomes[LENGTH(devices)];
    cv_driver_enter(frozen);
    for (int rank = 0; rank < team.size; rank++) {
        if (devices[rank])
            outcomes[rank] = outcome_of(covey_barrier(team.ranks[rank], &requests[rank]));
    }
    for (int rank = 0; rank < team.size; rank++) {
        if (devices[rank] && outcomes[rank].status == COVEY_OK)
            outcomes[rank] = outcome_of(covey_wait(requests[rank]));
    }
    cv_driver_leave(frozen);
    abandon(&team);
    for (int rank = 0; rank < team.size; rank++) {
        if (devices[rank])
            assert_outcome(outcomes[rank], COVEY_ERR_PEER_LOST, devices[rank]);
    }
}

/* ---- Forming --------------------------------------------------------------------------------- */

static outcome form_alone(int rank)
{
    char settings[320];
    const char *seed = site_seed(NULL);
    site_build((site){MESH, 2, 1, ""});
    snprintf(settings, sizeof settings, "links=rdma timeout=200ms size=2 rank=%d %s %s", rank, seed,
             site_recipe(NULL).own_settings[rank]);
    covey_options *options = options_of(settings);
    covey_comm *world;
    outcome waited = outcome_of(covey_init(options, &world));
    covey_options_destroy(options);
    return waited;
}

static void a_rank_that_never_comes_is_named_with_its_cable(void **state)
{
    (void)state;
    assert_outcome(form_alone(0), COVEY_ERR_TIMEOUT,
                   "rank 1 never came; rank 0's RDMA to rank 1 is on rdma_en010");
    assert_outcome(form_alone(1), COVEY_ERR_TIMEOUT, "; rank 1's RDMA to rank 0 is on rdma_en100");
}

#define WARNING "only it can end that wait; rank 1's RDMA is on rdma_en100"

static void dawdle(int rank, int round, uint8_t *all, size_t bytes)
{
    (void)all, (void)bytes;
    cv_time deadline = cv_clock_now() + PATIENCE;
    while (rank == 1 && round == 1 && !strstr(site_log(), WARNING) && cv_clock_now() < deadline)
        cv_thread_yield();
}

static void a_callback_that_is_slow_or_fails_is_named_with_the_cables(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 1, ""});
    recipe how = site_recipe("timeout=100ms");
    how.on_gathered = dawdle;
    how.failing_round = 1;
    job team;
    outcome outcomes[MOST_RANKS];
    job_try_form(&how, &team, outcomes);
    assert_contains(site_log(), WARNING);
    assert_outcome(outcomes[0], COVEY_ERR_SYSTEM, "42; rank 0's RDMA is on rdma_en010");
}

static void a_failed_callback_names_only_devices_that_are_wanted(void **state)
{
    (void)state;
    for (int wanted = 0; wanted < 2; wanted++) {
        site_build((site){ROCE, 2, 1, ""});
        recipe how = site_recipe(wanted ? NULL : "links=tcp");
        how.failing_round = 1;
        job team;
        outcome outcomes[MOST_RANKS];
        job_try_form(&how, &team, outcomes);
        assert_outcome(outcomes[0], COVEY_ERR_SYSTEM, "42");
        assert_int_equal(strstr(outcomes[0].text, "RDMA is on hca0_0") != NULL, wanted);
    }
}

int main(int argc, char **argv)
{
#define CASE(name) cmocka_unit_test_teardown(name, site_check)
    const struct CMUnitTest tests[] = {
        CASE(each_wait_for_a_late_rank_names_the_cables),
        CASE(each_wait_for_a_late_rank_names_the_ports),
        CASE(a_wait_for_a_far_rank_or_any_names_all_cables),
        CASE(a_renumbered_rank_keeps_its_cable),
        CASE(a_wait_within_a_host_names_no_device),
        CASE(every_rank_of_a_ring_names_its_way_to_a_silent_one),
        CASE(a_rank_that_never_comes_is_named_with_its_cable),
        CASE(a_callback_that_is_slow_or_fails_is_named_with_the_cables),
        CASE(a_failed_callback_names_only_devices_that_are_wanted),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
