/* covey_barrier with nccl=on: through the fabric, round it, and when it fails. These need a fake.
 */
#include <stdio.h>

#include "api/comm.h"
#include "gpu/sums.h"

#define SETTINGS "nccl=on segment=1024"
#define BYTES (8 * KIB)

typedef struct layout {
    const char *hosts;
    long seated; /* ranks that have company on their host */
} layout;

/* The last has no use for a fabric. */
static const layout layouts[] = {{"aabb", 4}, {"abaa", 3}, {"aaa", 3}, {"abc", 0}};

typedef struct barrier {
    covey_request *requests[MOST_MEMBERS];
} barrier;

static barrier enter(const cluster *team, int ranks)
{
    barrier call = {{0}};
    for (int rank = 0; rank < ranks; rank++)
        assert_ok(covey_barrier(team->ranks[rank], &call.requests[rank]));
    return call;
}

static void leave(const cluster *team, barrier *call)
{
    assert_ok(covey_wait_all(call->requests, (size_t)team->size));
}

static void meet(const cluster *team)
{
    barrier call = enter(team, team->size);
    leave(team, &call);
}

static void assert_each_fails(barrier *call, int ranks, covey_status status, const char *part)
{
    for (int rank = 0; rank < ranks; rank++)
        assert_fails(covey_wait(call->requests[rank]), status, part);
}

static cluster twin_of(const cluster *team)
{
    cluster twin = *team;
    covey_request *requests[MOST_MEMBERS];
    for (int rank = 0; rank < team->size; rank++)
        assert_ok(covey_duplicate_start(team->ranks[rank], &twin.ranks[rank], &requests[rank]));
    assert_ok(covey_wait_all(requests, (size_t)team->size));
    return twin;
}

/* Small sums never use the fabric. Meanwhile the barrier has had every chance to end. */
static void assert_nobody_has_left(barrier *call, int ranks, const cluster *twin)
{
    for (int round = 0; round < 10; round++) {
        uint32_t words[MOST_MEMBERS] = {0};
        covey_request *requests[MOST_MEMBERS];
        for (int rank = 0; rank < twin->size; rank++)
            assert_ok(covey_allreduce(twin->ranks[rank], &words[rank], &words[rank], 1, COVEY_U32,
                                      COVEY_SUM, &requests[rank]));
        assert_ok(covey_wait_all(requests, (size_t)twin->size));
        for (int rank = 0; rank < ranks; rank++) {
            int done;
            assert_ok(covey_test(call->requests[rank], &done));
            assert_false(done);
        }
    }
}

static void meet_with_the_last_rank_late(const cluster *team)
{
    cluster twin = twin_of(team);
    int last = team->size - 1;
    barrier call = enter(team, last);
    assert_nobody_has_left(&call, last, &twin);
    assert_ok(covey_barrier(team->ranks[last], &call.requests[last]));
    leave(team, &call);
    cluster_close(&twin);
}

/* ---- Through the fabric ---------------------------------------------------------------------- */

static void every_gpu_hears_from_the_others_of_its_host(void **state)
{
    (void)state;
    for (const layout *at = layouts; at < layouts + LENGTH(layouts); at++) {
        cluster team = gpus_open(at->hosts, SETTINGS);
        for (long calls = 1; calls <= 2; calls++) {
            meet(&team);
            assert_int_equal(fake.fabrics_opened, at->seated);
            assert_int_equal(fake.exchanges, calls * at->seated);
        }
        for (int rank = 0; rank < team.size; rank++) {
            unsigned neighbours = 0;
            for (int other = 0; other < team.size; other++)
                neighbours |= (unsigned)(other != rank && at->hosts[other] == at->hosts[rank])
                              << other;
            assert_int_equal(fake.heard_from[rank], neighbours);
        }
        gpus_close(&team);
    }
}

static void large_calls_use_the_fabric_that_a_barrier_has_opened(void **state)
{
    (void)state;
    cluster team = gpus_open("abaa", SETTINGS);
    sums call = sums_prepare("0123", BYTES);
    barrier before = enter(&team, team.size);
    sums_start(&call, team.ranks);
    barrier after = enter(&team, team.size);
    leave(&team, &before);
    assert_summed(&call);
    leave(&team, &after);
    assert_int_equal(fake.fabrics_opened, 3);
    assert_int_equal(fake.exchanges, 3 * (1 + 2 + 1));
    gpus_close(&team);
}

static void no_rank_leaves_before_the_last_has_entered(void **state)
{
    (void)state;
    for (const layout *at = layouts; at < layouts + LENGTH(layouts); at++) {
        cluster team = gpus_open(at->hosts, SETTINGS);
        meet_with_the_last_rank_late(&team);
        meet_with_the_last_rank_late(&team); /* now that the fabric is open */
        assert_int_equal(fake.exchanges, 2 * at->seated);
        gpus_close(&team);
    }
}

static void a_rank_alone_on_its_host_waits_for_the_others_fabric(void **state)
{
    (void)state;
    cluster team = gpus_open("abaa", SETTINGS), twin = twin_of(&team);
    fake.fabric_stalls = true;
    barrier call = enter(&team, team.size);
    await_above(&fake.exchanges, 2);
    assert_nobody_has_left(&call, team.size, &twin);
    fake.fabric_stalls = false;
    leave(&team, &call);
    cluster_close(&twin);
    gpus_close(&team);
}

/* ---- Round it -------------------------------------------------------------------------------- */

static void assert_plain_and_close(cluster *team)
{
    meet_with_the_last_rank_late(team);
    meet_with_the_last_rank_late(team);
    assert_int_equal(fake.fabrics_opened, 0);
    gpus_close(team);
}

static void it_is_plain_with_nccl_off(void **state)
{
    (void)state;
    cluster team = gpus_open("aabb", "");
    assert_plain_and_close(&team);
}

static void it_is_plain_if_ranks_share_a_device(void **state)
{
    (void)state;
    cluster team = gpus_open_bare("aabb", SETTINGS);
    for (int rank = 0; rank < team.size; rank++)
        assert_ok(device.attach(team.ranks[rank], rank < 3 ? rank : 2));
    assert_plain_and_close(&team);
}

static cluster open_with_rank_1_bare(const char *hosts)
{
    cluster team = gpus_open_bare(hosts, SETTINGS);
    for (int rank = 0; rank < team.size; rank++) {
        if (rank != 1)
            assert_ok(device.attach(team.ranks[rank], rank));
    }
    return team;
}

static void it_is_plain_until_every_rank_has_a_device(void **state)
{
    (void)state;
    for (const layout *at = layouts; at < layouts + LENGTH(layouts); at++) {
        cluster team = open_with_rank_1_bare(at->hosts);
        meet_with_the_last_rank_late(&team);
        assert_int_equal(fake.fabrics_opened, 0);
        assert_ok(device.attach(team.ranks[1], 1));
        meet(&team);
        assert_int_equal(fake.exchanges, at->seated);
        gpus_close(&team);
    }
}

static void it_is_plain_if_a_device_has_no_fabric(void **state)
{
    (void)state;
    cluster team = open_with_rank_1_bare("aabb");
    covey_device lacking = fake_adapter(1);
    lacking.struct_size = offsetof(covey_device, reduce);
    assert_ok(covey_attach_device(team.ranks[1], &lacking));
    assert_plain_and_close(&team);
}

static void it_is_plain_while_another_communicator_has_the_fabric(void **state)
{
    (void)state;
    cluster team = gpus_open("aabb", SETTINGS), twin = twin_of(&team);
    fake.fabric_stalls = true;
    barrier stuck = enter(&team, team.size);
    await_above(&fake.exchanges, 3);
    meet_with_the_last_rank_late(&twin);
    assert_int_equal(fake.fabrics_opened, 4);
    fake.fabric_stalls = false;
    leave(&team, &stuck);
    meet(&twin);
    assert_int_equal(fake.fabrics_opened, 4 + 4);
    cluster_close(&twin);
    gpus_close(&team);
}

static bool regroup(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    (void)context;
    covey_comm *child, *next;
    bool right = covey_split(comm, 0, 0, &child) == COVEY_OK &&
                 covey_agree(child, &(uint64_t){1}) == COVEY_OK &&
                 covey_recover(comm, &next) == COVEY_OK && covey_close(child) == COVEY_OK &&
                 covey_close(next) == COVEY_OK;
    snprintf(fault, capacity, "%s", covey_last_error());
    return right;
}

static void the_librarys_own_meetings_open_no_fabric(void **state)
{
    (void)state;
    cluster team = gpus_open("aabb", SETTINGS);
    cluster_run(&team, regroup, NULL);
    cluster_close(&team);
    assert_int_equal(fake.fabrics_opened, 0);
    team.size = 0;
    gpus_close(&team);
}

/* ---- Failures -------------------------------------------------------------------------------- */

/* The other call votes too if it is large. */
static void differ_in_the_call(const char *hosts, size_t count, bool fabric_is_open)
{
    static uint8_t data[BYTES];
    cluster team = gpus_open(hosts, SETTINGS);
    int last = team.size - 1;
    if (fabric_is_open)
        meet(&team);
    barrier call = enter(&team, last);
    assert_ok(covey_allreduce(team.ranks[last], data, data, count, COVEY_U8, COVEY_SUM,
                              &call.requests[last]));
    assert_each_fails(&call, team.size, COVEY_ERR_MISMATCH, "called barrier");
    gpus_close(&team);
}

static void a_rank_that_makes_another_call_is_told(void **state)
{
    (void)state;
    for (const layout *at = layouts; at < layouts + LENGTH(layouts); at++) {
        differ_in_the_call(at->hosts, 1, false);
        differ_in_the_call(at->hosts, BYTES, true);
    }
}

static void ranks_that_differ_in_the_setting_are_told_at_a_barrier(void **state)
{
    (void)state;
    for (const layout *at = layouts; at->seated; at++) {
        cluster team = gpus_open(at->hosts, SETTINGS);
        team.ranks[1]->runtime->options.settings.nccl = false; /* a cluster's ranks start alike */
        barrier call = enter(&team, team.size);
        assert_each_fails(&call, team.size, COVEY_ERR_MISMATCH, "rank 1 has the setting nccl=off");
        gpus_close(&team);
    }
}

static bool recover(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    cluster *next = (cluster *)context;
    covey_status status = covey_recover(comm, &next->ranks[covey_rank(comm)]);
    snprintf(fault, capacity, "%s", covey_last_error());
    return status == COVEY_OK;
}

/* With no fabric to be held in, the last rank goes without having entered. */
static void lose_the_last_rank(const char *hosts, long seated, long seated_after)
{
    cluster team = gpus_open(hosts, SETTINGS);
    int last = team.size - 1;
    fake.fabric_stalls = true;
    barrier call = enter(&team, seated ? team.size : last);
    await_above(&fake.exchanges, seated - 1);
    assert_ok(covey_close(team.ranks[last]));
    if (seated)
        assert_fails(covey_wait(call.requests[last]), COVEY_ERR_ABORTED, "closed");
    char name[32];
    snprintf(name, sizeof name, "rank %d", last);
    assert_each_fails(&call, last, COVEY_ERR_PEER_LOST, name);
    await_above(&fake.fabrics_closed, seated - 1);

    fake.fabric_stalls = false;
    cluster next = {.size = team.size = last};
    cluster_run(&team, recover, &next);
    assert_int_equal(fake.fabrics_opened, seated);
    meet_with_the_last_rank_late(&next);
    assert_int_equal(fake.fabrics_opened, seated + seated_after);
    assert_int_equal(fake.exchanges, seated + seated_after);
    cluster_close(&next);
    gpus_close(&team);
}

static void a_lost_rank_aborts_the_fabric_and_a_barrier_after_recovery_rebuilds_it(void **state)
{
    (void)state;
    lose_the_last_rank("aabb", 4, 2);
    lose_the_last_rank("abaa", 3, 2);
    lose_the_last_rank("aaab", 3, 3);
    lose_the_last_rank("abc", 0, 0);
}

static void a_fabric_that_does_not_answer_fails_the_barrier(void **state)
{
    (void)state;
    cluster team = gpus_open("abaa", SETTINGS);
    fake.fabric_stalls = true;
    barrier call = enter(&team, team.size);
    await_above(&fake.exchanges, 2);
    fake.fabric_fails = true;
    assert_each_fails(&call, team.size, COVEY_ERR_SYSTEM, "the fabric has a fault");
    gpus_close(&team);

    team = gpus_open("aa", SETTINGS);
    meet(&team);
    fake.fabric_stalls = true;
    assert_ok(covey_set_late_timeout(team.ranks[0], 0.3));
    call = enter(&team, team.size);
    assert_each_fails(&call, team.size, COVEY_ERR_TIMEOUT, "barrier #2 has waited");
    gpus_close(&team);
}

int run_barriers(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_gpu_hears_from_the_others_of_its_host),
        cmocka_unit_test(large_calls_use_the_fabric_that_a_barrier_has_opened),
        cmocka_unit_test(no_rank_leaves_before_the_last_has_entered),
        cmocka_unit_test(a_rank_alone_on_its_host_waits_for_the_others_fabric),
        cmocka_unit_test(it_is_plain_with_nccl_off),
        cmocka_unit_test(it_is_plain_if_ranks_share_a_device),
        cmocka_unit_test(it_is_plain_until_every_rank_has_a_device),
        cmocka_unit_test(it_is_plain_if_a_device_has_no_fabric),
        cmocka_unit_test(it_is_plain_while_another_communicator_has_the_fabric),
        cmocka_unit_test(the_librarys_own_meetings_open_no_fabric),
        cmocka_unit_test(a_rank_that_makes_another_call_is_told),
        cmocka_unit_test(ranks_that_differ_in_the_setting_are_told_at_a_barrier),
        cmocka_unit_test(a_lost_rank_aborts_the_fabric_and_a_barrier_after_recovery_rebuilds_it),
        cmocka_unit_test(a_fabric_that_does_not_answer_fails_the_barrier),
    };
    return cmocka_run_group_tests_name("barriers", tests, NULL, NULL);
}
