/* What collectives cost on the fake fabric, by its counters. */
#include <stdio.h>
#include <stdlib.h>

#include "fabric/allocations.h"
#include "fabric/site.h"

#define LARGE (16 * MIB)
#define MOST_CABLES 3

typedef enum verb {
    ALLREDUCE,
    REDUCE_SCATTER,
    ALLGATHER,
    ALLTOALL,
    BROADCAST,
    VERBS
} verb;

static const char *const verbs[] = {"allreduce", "reduce_scatter", "allgather", "alltoall",
                                    "broadcast"};
static const char *const shapes[] = {"mesh", "ring", "RoCE", "InfiniBand"};

/* Word i of rank r's input is (r + 1) times word i of the first. */
static uint32_t *inputs[MOST_RANKS], *outputs[MOST_RANKS];

static covey_status start(covey_comm *comm, verb what, size_t block, covey_request **request)
{
    int rank = covey_rank(comm);
    uint32_t *in = inputs[rank], *out = outputs[rank];
    size_t all = block * (size_t)covey_size(comm);
    switch (what) {
    case ALLREDUCE:
        return covey_allreduce(comm, in, out, all, COVEY_U32, COVEY_SUM, request);
    case REDUCE_SCATTER:
        return covey_reduce_scatter(comm, in, out, block, COVEY_U32, COVEY_SUM, request);
    case ALLGATHER:
        return covey_allgather(comm, in, out, block, COVEY_U32, request);
    case ALLTOALL:
        return covey_alltoall(comm, in, out, block, COVEY_U32, request);
    default:
        return covey_broadcast(comm, rank ? out : in, all, COVEY_U32, 0, request);
    }
}

static void run(const job *team, verb what, size_t block)
{
    covey_request *requests[MOST_RANKS];
    for (int rank = 0; rank < team->size; rank++)
        assert_ok(start(team->ranks[rank], what, block, &requests[rank]));
    for (int rank = 0; rank < team->size; rank++)
        assert_ok(covey_wait(requests[rank]));
}

/* Of the last rank. No verb's result is that of the one before. */
static void check_result(size_t size, verb what, size_t block)
{
    size_t last = size - 1, wrong = 0;
    for (size_t part = 0; part < (what == REDUCE_SCATTER ? 1 : size); part++) {
        size_t factor = what <= REDUCE_SCATTER ? size * (size + 1) / 2 : part + 1;
        size_t source = what == ALLREDUCE ? part : what == ALLGATHER ? 0 : last;
        if (what == BROADCAST)
            factor = 1, source = part;
        for (size_t i = 0; i < block; i++)
            wrong +=
                outputs[last][part * block + i] != (uint32_t)factor * inputs[0][source * block + i];
    }
    assert_int_equal(wrong, 0);
}

/* In blocks. On a ring, those of an alltoall cross each cable on their way. */
static uint64_t optimum_of(site plan, verb what)
{
    uint64_t size = (uint64_t)plan.size;
    if (what == ALLTOALL && plan.shape == RING)
        return size * (size * size / 4);
    return size * (size - 1) * (what == ALLREDUCE ? 2 : 1);
}

/* What each end of each cable has carried. On a switch, a rank's one peer stands for all. */
typedef struct loads {
    int count;
    uint64_t sent[MOST_RANKS * MOST_RANKS * MOST_CABLES];
    uint64_t received[MOST_RANKS * MOST_RANKS * MOST_CABLES];
} loads;

static loads read_loads(site plan)
{
    loads now = {0};
    for (int rank = 0; rank < plan.size; rank++) {
        for (int peer = 0; peer < plan.size; peer++) {
            bool counted = plan.shape >= ROCE ? peer == 0 : site_joins(rank, peer);
            for (int cable = 0; counted && cable < plan.cables; cable++) {
                fake_counts port = fake_fabric_counts(site_device(rank, peer, cable).text);
                assert_in_range(port.most_registered, 1, 32 * MIB - 1);
                now.received[now.count] = port.received_bytes;
                now.sent[now.count++] = port.wire_bytes;
            }
        }
    }
    return now;
}

/* The heaviest load over the lightest. Nothing need be sent toward the root of a broadcast, so
 * there a cable's load is that of its busier direction. */
static double imbalance(const loads *before, const loads *after, verb what)
{
    uint64_t least = UINT64_MAX, most = 0;
    for (int i = 0; i < after->count; i++) {
        uint64_t load = after->sent[i] - before->sent[i];
        if (what == BROADCAST)
            load = cv_max(load, after->received[i] - before->received[i]);
        least = cv_min(least, load);
        most = cv_max(most, load);
    }
    return (double)most / (double)cv_max(least, 1);
}

static void check_wire(const job *team, site plan, verb what)
{
    size_t size = (size_t)plan.size, block = (LARGE / sizeof(uint32_t) + size - 1) / size;
    loads before = read_loads(plan);
    fake_counts first = fake_fabric_counts(NULL);
    run(team, what, block);
    fake_counts last = fake_fabric_counts(NULL);
    loads after = read_loads(plan);
    check_result(size, what, block);

    double spread = imbalance(&before, &after, what);
    uint64_t optimum = optimum_of(plan, what) * block * sizeof(uint32_t);
    uint64_t wire = last.wire_bytes - first.wire_bytes;
    printf("%s of %d, %d cables, %s: %.2f%% over the optimum, cables within %.1f%%\n",
           shapes[plan.shape], plan.size, plan.cables, verbs[what],
           100 * ((double)wire / (double)optimum - 1), 100 * (spread - 1));
    assert_in_range(wire, optimum, optimum + optimum * 3 / 100);
    assert_true(spread <= 1.1);
    assert_int_equal(last.registrations, first.registrations);
    assert_int_equal(last.unready, 0);
}

static job open_every_lane(site plan)
{
    site_build(plan);
    job team = site_job(NULL);
    await_link(&team, "rdma");
    run(&team, ALLTOALL, 16 * KIB);
    run(&team, ALLTOALL, 1);
    await_dials(&team);
    return team;
}

static void cables_carry_equal_shares_of_no_more_than_is_needed(void **state)
{
    (void)state;
    static const site plans[] = {{ROCE, 2, 2, ""}, {INFINIBAND, 9, 3, ""}, {MESH, 2, 3, ""},
                                 {MESH, 4, 2, ""}, {MESH, 8, 3, ""},       {RING, 5, 1, ""},
                                 {RING, 4, 2, ""}, {RING, 8, 3, ""}};
    for (const site *plan = plans; plan < plans + LENGTH(plans); plan++) {
        job team = open_every_lane(*plan);
        for (verb what = 0; what < VERBS; what++)
            check_wire(&team, *plan, what);
        job_close(&team);
        site_check(NULL);
    }
}

/* Pools grow to the most that has been under way at once, and when that comes is the scheduler's
 * choice. But if each call allocated, no run of calls would be free of it. */
static void reach_steady_state(const job *team, verb what, size_t block)
{
    uint64_t registrations = fake_fabric_counts(NULL).registrations;
    for (int calls = 0, in_a_row = 0; in_a_row < 5; calls++) {
        if (calls == 200)
            fail_msg("%s of %zu words keeps allocating", verbs[what], block);
        unsigned before = allocations;
        run(team, what, block);
        in_a_row = allocations == before ? in_a_row + 1 : 0;
    }
    assert_int_equal(fake_fabric_counts(NULL).registrations, registrations);
}

static void steady_calls_neither_allocate_nor_register(void **state)
{
    (void)state;
    static const site plans[] = {{ROCE, 2, 2, ""}, {MESH, 3, 2, ""}, {RING, 4, 1, ""}};
    for (const site *plan = plans; plan < plans + LENGTH(plans); plan++) {
        job team = open_every_lane(*plan);
        assert_true(allocations > 0);
        for (verb what = 0; what < VERBS; what++) {
            reach_steady_state(&team, what, 1);
            reach_steady_state(&team, what, 16 * KIB);
        }
        reach_steady_state(&team, ALLREDUCE, LARGE / sizeof(uint32_t) / (size_t)plan->size);
        job_close(&team);
        site_check(NULL);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cables_carry_equal_shares_of_no_more_than_is_needed),
        cmocka_unit_test(steady_calls_neither_allocate_nor_register),
    };
    size_t words = LARGE / sizeof(uint32_t) + MOST_RANKS;
    for (uint32_t rank = 0; rank < MOST_RANKS; rank++) {
        inputs[rank] = allocate(words * sizeof(uint32_t));
        outputs[rank] = allocate(words * sizeof(uint32_t));
        for (uint32_t i = 0; i < words; i++)
            inputs[rank][i] = (rank + 1) * (i * 2654435761U + 1);
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
