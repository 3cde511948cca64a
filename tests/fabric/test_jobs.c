/* Jobs on the fake fabric: which link they take, and what they do when things break. */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "api/comm.h"
#include "fabric/site.h"
#include "os/thread.h"

static uint64_t sent_by(int rank, int peer, int cable)
{
    return fake_fabric_counts(site_device(rank, peer, cable).text).wire_bytes;
}

static covey_status split_in_two(covey_comm *comm, void *context)
{
    int rank = covey_rank(comm);
    return covey_split(comm, rank % 2, 0, &((job *)context)[rank % 2].ranks[rank / 2]);
}

static void a_derived_communicator_uses_its_own_cables(void **state)
{
    (void)state;
    site_build((site){MESH, 4, 1, ""});
    job team = site_job(NULL), halves[2] = {{.size = 2}, {.size = 2}};
    job_run(&team, split_in_two, halves);
    check_allreduce(&halves[1], MIB);
    assert_true(sent_by(1, 3, 0) > MIB && sent_by(3, 1, 0) > MIB);
    job_close(&halves[0]);
    job_close(&halves[1]);
    job_close(&team);
}

static void a_lossy_ring_forwards_between_ranks_that_share_no_cable(void **state)
{
    (void)state;
    site_build((site){RING, 5, 1, ""});
    fake_fabric_set(NULL, (fake_traits){.drop_one_in = 50, .damage_one_in = 50});
    job team = site_job(NULL);
    check_allreduce(&team, 4);
    check_alltoall(&team, 40 * KIB + 1);
    uint64_t before = fake_fabric_counts(NULL).wire_bytes;
    check_message(&team, 0, 2, MIB);
    assert_true(fake_fabric_counts(NULL).wire_bytes - before > 2 * MIB);
    job_close(&team);
}

static void a_failed_completion_costs_only_a_new_pipe(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        site_build((site){i ? INFINIBAND : MESH, 2, 2, ""});
        job team = site_job(NULL);
        fake_fabric_set(site_device(1, 0, 1).text, (fake_traits){.fail_after = MIB});
        check_allreduce(&team, 4 * MIB);
        assert_int_equal(fake_fabric_counts(NULL).failed, 1);
        job_close(&team);
        site_check(NULL);
    }
}

static void a_queue_pair_that_keeps_failing_gives_way_to_tcp(void **state)
{
    (void)state;
    site_build((site){ROCE, 2, 1, ""});
    job team = site_job("links=tcp,rdma");
    await_link(&team, "rdma");
    fake_fabric_set(NULL, (fake_traits){.fail_over = 32 * KIB}); /* no bulk gets through */

    /* TCP may outrun a new pipe, which then takes the lane back unused. That pipe fails in the next
     * round, and each rank bears with one failure. */
    for (int round = 0; strcmp(covey_link_name(team.ranks[0], 1), "rdma") == 0; round++) {
        assert_in_range(round, 0, 4);
        check_allreduce(&team, 2 * MIB);
        await_dials(&team);
    }
    uint64_t failed = fake_fabric_counts(NULL).failed;
    check_allreduce(&team, 2 * MIB);
    assert_int_equal(fake_fabric_counts(NULL).failed, failed);
    assert_string_equal(covey_link_name(team.ranks[0], 1), "tcp");
    assert_string_equal(covey_link_name(team.ranks[1], 0), "tcp");
    assert_contains(site_log(), "hca0_0");
    job_close(&team);
}

static void a_pulled_cable_leaves_the_other_and_then_tcp(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 2, ""});
    job team = site_job("links=tcp,rdma");
    await_link(&team, "rdma");
    fake_fabric_pull(site_device(0, 1, 0).text);
    check_allreduce(&team, 2 * MIB);
    await_link(&team, "rdma");
    uint64_t before = sent_by(0, 1, 1);
    check_message(&team, 0, 1, MIB);
    assert_true(sent_by(0, 1, 1) - before > MIB);
    assert_contains(site_log(), "does without a cable: the state of port 1 of rdma_en010 is down");

    fake_fabric_pull(site_device(0, 1, 1).text);
    check_allreduce(&team, 2 * MIB);
    await_dials(&team);
    assert_string_equal(covey_link_name(team.ranks[0], 1), "tcp");
    job_close(&team);
}

static void abandon(job *team)
{
    for (int rank = 0; rank < team->size; rank++)
        covey_close(team->ranks[rank]);
}

static void swap_cables(void)
{
    site_build((site){MESH, 2, 2, ""});
    fake_fabric_cable(site_device(0, 1, 0).text, site_device(1, 0, 1).text);
    fake_fabric_cable(site_device(0, 1, 1).text, site_device(1, 0, 0).text);
}

static void swapped_cables_are_named(void **state)
{
    (void)state;
    swap_cables();
    job team = site_job("timeout=2s");
    uint8_t byte = 0;
    covey_request *receive;
    assert_ok(covey_send(team.ranks[0], &byte, 1, 1, 0, NULL));
    assert_ok(covey_recv(team.ranks[0], &byte, 1, 1, 0, NULL, &receive));
    outcome got = outcome_of(covey_wait(receive));
    assert_outcome(got, COVEY_ERR_PEER_LOST, "rank 1");
    assert_contains(got.text, "between rdma_en011 here and rdma_en101");
    assert_contains(site_log(), "between rdma_en010 here and rdma_en100");
    abandon(&team);
}

static void a_rank_with_no_usable_device_takes_tcp_if_it_may(void **state)
{
    (void)state;
    site_build((site){ROCE, 3, 1, ""});
    fake_fabric_set(site_device(2, 0, 0).text, (fake_traits){.state = IBV_PORT_DOWN});
    job team = site_job("links=tcp,rdma");
    check_allreduce(&team, MIB);
    await_link(&(job){.size = 2, .ranks = {team.ranks[0], team.ranks[1]}}, "rdma");
    assert_string_equal(covey_link_name(team.ranks[0], 2), "tcp");
    assert_contains(site_log(), "doing without RDMA: the state of port 1 of hca2_0 is down");
    job_close(&team);

    outcome outcomes[MOST_RANKS];
    site_try_job(NULL, &team, outcomes);
    assert_outcome(outcomes[2], COVEY_ERR_CONFIG, "`links` allows only RDMA between hosts, but");
    assert_int_not_equal(outcomes[0].status, COVEY_OK);
}

static covey_status recover(covey_comm *comm, void *context)
{
    covey_comm **next = &((job *)context)->ranks[covey_rank(comm)];
    covey_status status = covey_recover(comm, next);
    return status == COVEY_OK ? covey_close(comm) : status;
}

static void recoveries_keep_the_pipes_of_those_who_remain(void **state)
{
    (void)state;
    site_build((site){MESH, 3, 1, ""});
    job team = site_job(NULL);
    await_link(&team, "rdma");
    check_alltoall(&team, 100);
    check_allreduce(&team, MIB);
    job_close_rank(&team, --team.size);

    /* The device's context and its protection domain are left. */
    cv_time deadline = cv_clock_now() + PATIENCE;
    while (fake_fabric_counts(site_device(0, 2, 0).text).objects > 2) {
        assert_true(cv_clock_now() < deadline);
        cv_thread_yield();
    }
    await_dials(&team);
    uint64_t registrations = fake_fabric_counts(NULL).registrations;
    for (int round = 0; round < 5; round++) {
        job_run(&team, recover, &team);
        check_allreduce(&team, 256 * KIB);
    }
    assert_int_equal(fake_fabric_counts(NULL).registrations, registrations);
    job_close(&team);
}

static void a_ring_that_loses_a_rank_is_bridged_by_tcp(void **state)
{
    (void)state;
    site_build((site){RING, 5, 1, ""});
    job team = site_job("links=tcp,rdma");
    check_allreduce(&team, 4);
    job_close_rank(&team, --team.size);
    job_run(&team, recover, &team);
    check_allreduce(&team, 512 * KIB);
    await_dials(&team);
    assert_string_equal(covey_link_name(team.ranks[0], 3), "tcp");
    await_link(&team, "rdma");
    job_close(&team);
}

static void rdma_is_used_only_when_asked_for(void **state)
{
    (void)state;
    static const char *const asking[] = {"", "encrypt=off", "rdma_devices=hca1_0"};
    for (size_t i = 0; i < LENGTH(asking); i++) {
        site_build((site){ROCE, 2, 1, ""});
        job team = job_form(&(recipe){.size = 2, .settings = asking[i]});
        assert_int_equal(fake_fabric_counts(NULL).objects > 0, i > 0);
        job_close(&team);
    }
}

static void a_callback_job_says_that_jaccls_file_goes_unused(void **state)
{
    (void)state;
    static const shape profiles[] = {ROCE, MESH}; /* only the second sets rdma_file */
    for (size_t i = 0; i < LENGTH(profiles); i++) {
        site_build((site){profiles[i], 2, 1, ""});
        setenv("JACCL_IBV_DEVICES", "devices.json", 1);
        job team = site_job("");
        unsetenv("JACCL_IBV_DEVICES");
        assert_int_equal(strstr(site_log(), "does not read JACCL_IBV_DEVICES") != NULL, i == 0);
        job_close(&team);
    }
}

static void a_frozen_peer_is_named_with_the_devices(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 2, ""});
    job team = site_job("links=rdma");
    await_link(&team, "rdma");
    await_dials(&team);
    cv_runtime *waiter = team.ranks[0]->runtime, *frozen = team.ranks[1]->runtime;
    cv_driver_enter(&frozen->driver);
    cv_driver_enter(&waiter->driver);
    waiter->options.settings.timeout = 100 * CV_MILLISECOND;
    cv_driver_leave(&waiter->driver);

    assert_ok(covey_send(team.ranks[0], "x", 1, 1, 0, NULL));
    outcome waited = outcome_of(covey_recv(team.ranks[0], NULL, 0, 1, 0, NULL, NULL));
    cv_driver_leave(&frozen->driver);
    assert_outcome(waited, COVEY_ERR_PEER_LOST, "through rdma_en010, rdma_en011");
    assert_int_equal(waited.blamed, 1);
    abandon(&team);
}

int main(int argc, char **argv)
{
#define CASE(name) cmocka_unit_test_teardown(name, site_check)
    const struct CMUnitTest tests[] = {
        CASE(a_derived_communicator_uses_its_own_cables),
        CASE(a_lossy_ring_forwards_between_ranks_that_share_no_cable),
        CASE(a_failed_completion_costs_only_a_new_pipe),
        CASE(a_queue_pair_that_keeps_failing_gives_way_to_tcp),
        CASE(a_pulled_cable_leaves_the_other_and_then_tcp),
        CASE(a_frozen_peer_is_named_with_the_devices),
        CASE(swapped_cables_are_named),
        CASE(a_rank_with_no_usable_device_takes_tcp_if_it_may),
        CASE(recoveries_keep_the_pipes_of_those_who_remain),
        CASE(a_ring_that_loses_a_rank_is_bridged_by_tcp),
        CASE(rdma_is_used_only_when_asked_for),
        CASE(a_callback_job_says_that_jaccls_file_goes_unused),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
