/* When the fabric is used, who carries what, and how it fails. These need a fake. */
#include <stdio.h>

#include "gpu/sums.h"

#define SETTINGS "nccl=on segment=1024"
#define BYTES (96 * KIB)

static void sum_on(covey_comm *const *ranks, const char *gpus)
{
    sums call = sums_prepare(gpus, BYTES);
    sums_start(&call, ranks);
    assert_summed(&call);
}

static void every_rank_carries_its_share_between_hosts(void **state)
{
    (void)state;
    static const struct {
        const char *hosts;
        int sixths[5]; /* of the buffer, that each rank brings to the host */
    } layouts[] = {
        {"abab", {3, 3, 3, 3}}, {"aaba", {2, 2, 6, 2}}, {"ababa", {2, 4, 2, 2, 2}}, {"aaa", {0}}};
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        cluster team = gpus_open(layouts[i].hosts, SETTINGS);
        char gpus[] = "01234";
        gpus[team.size] = '\0';
        sum_on(team.ranks, gpus);
        for (int rank = 0; rank < team.size; rank++) {
            long share = (long)BYTES * layouts[i].sixths[rank] / 6;
            assert_in_range(fake.fetched[rank], share - share / 100, share + share / 100);
        }
        gpus_close(&team);
    }
}

static void each_communicator_opens_its_fabric_once_and_only_when_needed(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", SETTINGS), twin = team;
    covey_request *requests[2];
    for (int rank = 0; rank < 2; rank++)
        assert_ok(covey_duplicate_start(team.ranks[rank], &twin.ranks[rank], &requests[rank]));
    assert_ok(covey_wait_all(requests, 2));
    sums small = sums_prepare("01", 1020);
    sums_start(&small, team.ranks);
    assert_summed(&small);
    assert_int_equal(fake.fabrics_opened, 0);
    sum_on(team.ranks, "01");
    sum_on(team.ranks, "01");
    assert_int_equal(fake.fabrics_opened, 2);
    sum_on(twin.ranks, "01");
    assert_int_equal(fake.fabrics_opened, 4);

    /* While one communicator is stuck in the fabric, the other goes round it. */
    fake.fabric_stalls = true;
    long exchanges = fake.exchanges;
    sums stuck = sums_prepare("01", BYTES);
    sums_start(&stuck, team.ranks);
    await_above(&fake.exchanges, exchanges);
    sum_on(twin.ranks, "01");
    fake.fabric_stalls = false;
    assert_summed(&stuck);
    cluster_close(&twin);
    gpus_close(&team);
}

static void ranks_that_share_a_device_are_staged(void **state)
{
    (void)state;
    cluster team = gpus_open_bare("aabb", SETTINGS);
    for (int rank = 0; rank < team.size; rank++)
        assert_ok(device.attach(team.ranks[rank], rank < 3 ? rank : 2));
    sum_on(team.ranks, "0122");
    sum_on(team.ranks, "0122");
    assert_int_equal(fake.fabrics_opened, 0);
    gpus_close(&team);
}

static void a_rank_with_no_device_or_no_fabric_has_all_staged(void **state)
{
    (void)state;
    cluster team = gpus_open_bare("aa", SETTINGS);
    assert_ok(device.attach(team.ranks[0], 0));
    static uint32_t zeros[BYTES / 4];
    sums call = sums_prepare("0", BYTES);
    sums_start(&call, team.ranks);
    assert_ok(covey_allreduce(team.ranks[1], zeros, zeros, BYTES / 4, COVEY_U32, COVEY_SUM, NULL));
    assert_same_bytes(zeros, call.input[0], BYTES, "the sum");
    memset(zeros, 0, sizeof zeros);
    assert_summed(&call);

    /* As if it had been built against a header that ends before the fabric. */
    covey_device older = fake_adapter(1);
    older.struct_size = offsetof(covey_device, reduce);
    assert_ok(covey_attach_device(team.ranks[1], &older));
    sum_on(team.ranks, "01");
    assert_int_equal(fake.fabrics_opened, 0);
    gpus_close(&team);
}

static void ranks_that_differ_in_the_setting_are_told(void **state)
{
    (void)state;
    static uint8_t data[2][KIB];
    job team =
        job_form(&(recipe){.size = 2, .settings = "segment=64", .own_settings = {"nccl=on"}});
    covey_request *request;
    assert_ok(covey_allreduce(team.ranks[0], data[0], data[0], KIB, COVEY_U8, COVEY_SUM, &request));
    assert_fails(covey_allreduce(team.ranks[1], data[1], data[1], KIB, COVEY_U8, COVEY_SUM, NULL),
                 COVEY_ERR_MISMATCH, "rank 0 has the setting nccl=on");
    assert_fails(covey_wait(request), COVEY_ERR_MISMATCH, "rank 1 has the setting nccl=off");
    job_close(&team);
}

static sums get_stuck(const cluster *team, const char *gpus)
{
    fake.fabric_stalls = true;
    sums call = sums_prepare(gpus, BYTES);
    sums_start(&call, team->ranks);
    await_above(&fake.exchanges, team->size - 1);
    return call;
}

static bool recover(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    cluster *next = (cluster *)context;
    covey_status status = covey_recover(comm, &next->ranks[covey_rank(comm)]);
    snprintf(fault, capacity, "%s", covey_last_error());
    return status == COVEY_OK;
}

static void a_rank_that_goes_aborts_the_fabric_and_recovery_rebuilds_it(void **state)
{
    (void)state;
    cluster team = gpus_open("aabb", SETTINGS);
    sums call = get_stuck(&team, "0123");
    assert_ok(covey_close(team.ranks[3]));
    assert_fails(covey_wait(call.requests[3]), COVEY_ERR_ABORTED, "closed");
    team.ranks[3] = NULL;
    call.requests[3] = NULL;
    assert_all_fail(&call, COVEY_ERR_PEER_LOST, "rank 3");
    await_above(&fake.fabrics_closed, 3);

    fake.fabric_stalls = false;
    cluster next = {.size = team.size = 3};
    cluster_run(&team, recover, &next);
    long exchanges = fake.exchanges;
    sum_on(next.ranks, "012");
    assert_int_equal(fake.fabrics_opened, 4 + 2);
    assert_true(fake.exchanges > exchanges);
    cluster_close(&next);
    gpus_close(&team);
}

static void a_fabric_that_stalls_or_fails_is_named(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", SETTINGS);
    sums call = get_stuck(&team, "01");
    fake.fabric_fails = true;
    assert_all_fail(&call, COVEY_ERR_SYSTEM, "the fabric has a fault");
    gpus_close(&team);

    team = gpus_open("aa", SETTINGS);
    sum_on(team.ranks, "01");
    fake.fabric_stalls = true;
    call = sums_prepare("01", BYTES);
    assert_ok(covey_set_late_timeout(team.ranks[0], 0.3));
    sums_start(&call, team.ranks);
    assert_all_fail(&call, COVEY_ERR_TIMEOUT, "allreduce #2 has waited");
    await_above(&fake.fabrics_closed, 1);
    gpus_close(&team);
}

static void exhausted_device_memory_is_named(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", SETTINGS);
    sums call = sums_prepare("01", BYTES);
    fake.largest_allocation = KIB;
    sums_start(&call, team.ranks);
    assert_all_fail(&call, COVEY_ERR_RESOURCE, "device memory is exhausted");
    gpus_close(&team);
}

int run_fabric(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rank_carries_its_share_between_hosts),
        cmocka_unit_test(each_communicator_opens_its_fabric_once_and_only_when_needed),
        cmocka_unit_test(ranks_that_share_a_device_are_staged),
        cmocka_unit_test(a_rank_with_no_device_or_no_fabric_has_all_staged),
        cmocka_unit_test(ranks_that_differ_in_the_setting_are_told),
        cmocka_unit_test(a_rank_that_goes_aborts_the_fabric_and_recovery_rebuilds_it),
        cmocka_unit_test(a_fabric_that_stalls_or_fails_is_named),
        cmocka_unit_test(exhausted_device_memory_is_named),
    };
    return cmocka_run_group_tests_name("fabric", tests, NULL, NULL);
}
