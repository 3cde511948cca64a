/* Every collective against the reference, over ranks, placements, links and algorithms. */
#include <stdio.h>
#include <sys/mman.h>

#include "coll/trial.h"

#define FOR_SMALL                                                                                  \
    "algorithm=allreduce:doubling,broadcast:tree,reduce:tree,reduce:direct,scan:doubling,"         \
    "scan:direct,reduce_scatter:pairwise,allgather:bruck,alltoall:bruck,gather:tree,scatter:tree"
#define FOR_LARGE                                                                                  \
    "algorithm=allreduce:ring,broadcast:chain,reduce:chain,reduce:sharded,scan:chain,scan:relay,"  \
    "reduce_scatter:ring,allgather:ring,alltoall:pairwise,gather:linear,scatter:linear"
#define FLAT                                                                                       \
    "algorithm=allreduce:flat,broadcast:flat,reduce:flat,scan:flat,reduce_scatter:flat,"           \
    "allgather:flat,alltoall:flat,gather:flat,scatter:flat"

/* Calls are started this many at a time, so that ranks get ahead of each other. */
#define BATCH 5

typedef struct setup {
    const char *hosts, *settings;
    size_t segment;
    unsigned rounds; /* calls of each collective */
} setup;

static const setup setups[] = {
    {"a", "", 64, 8},
    {"a", FOR_SMALL, 64, 4},
    {"a", FOR_LARGE, 64, 4},
    {"aa", "", 64, 40},
    {"aa", "", 256 * KIB, 1},
    {"aaa", FOR_LARGE, 72, 20},
    {"aaa", FLAT, 128, 6},
    {"aaaa", "", 4096, 6},
    {"aaaaa", FOR_SMALL, 256, 12},
    {"aaaaaaa", FOR_LARGE, 200, 8},
    {"aaaaaaaaaaaaaaaa", "", 64, 3},
    {"aabc", "reproducible=on", 128, 4},
    {"ab", "", 64, 8},
    {"ab", "", 64 * KIB, 1},
    {"abc", FOR_LARGE, 64, 6},
    {"abcdef", FOR_SMALL, 128, 5},
    {"abcde", FOR_LARGE " encrypt=off", 128, 5},
    {"aabb", "", 1024, 8},
    {"abab", FOR_LARGE, 64, 8},
    {"aaabccdd", FOR_LARGE, 256, 5},
    {"aaabccdd", FOR_SMALL, 256, 5},
    {"abcabdaea", FOR_SMALL, 64, 4},
    {"aaaaaaaaaabccdde", FOR_LARGE, 512, 2},
    {"aaaaaaaaaaaaaaaa", FLAT, 512, 2},
    {"abcde", "topology=ring", 72, 4},
    {"aabccd", "topology=ring", 128, 3},
    {"abcd", "topology=ring", 64, 4},
    {"abcdefghijk", "algorithm=allreduce:pairwise,allgather:pairwise,broadcast:pairwise", 64, 2},
    {"aaabccdd", "algorithm=allgather:pairwise,broadcast:pairwise", 128, 3},
#if CV_HAVE_QUIC
    {"aabc", "links=shm,quic", 512, 3},
#endif
};

static bool run_batch(covey_comm *comm, const setup *how, unsigned first, char *fault,
                      size_t capacity)
{
    attempt *made[BATCH];
    covey_request *requests[BATCH];
    covey_status statuses[BATCH];
    for (unsigned i = 0; i < BATCH; i++) {
        uint64_t seed = cv_hash_word((uint64_t)(how - setups), first + i);
        trial call = trial_draw(seed, (first + i) % VERBS, covey_size(comm), how->segment);
        made[i] = attempt_prepare(&call, covey_rank(comm));
        requests[i] = NULL;
        statuses[i] = attempt_start(made[i], comm, seed >> 40 & 1 ? &requests[i] : NULL);
    }
    bool right = true;
    for (unsigned i = 0; i < BATCH; i++) {
        const trial *call = &made[i]->call;
        covey_status status = requests[i] ? covey_wait(requests[i]) : statuses[i];
        if (right && (status != COVEY_OK || !attempt_is_right(made[i]))) {
            snprintf(fault, capacity, "call %u, %s of %zu %s, op %d, root %d: %s", first + i,
                     verb_names[call->verb], call->count, covey_dtype_name(call->dtype),
                     (int)call->op, call->root, status ? covey_last_error() : "wrong bytes");
            right = false;
        }
        attempt_free(made[i]);
    }
    return right;
}

static bool run_calls(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    const setup *how = context;
    for (unsigned first = 0; first < how->rounds * VERBS; first += BATCH) {
        if (!run_batch(comm, how, first, fault, capacity))
            return false;
    }
    return true;
}

static void agrees_with_the_reference(void **state)
{
    const setup *how = *state;
    char settings[320];
    snprintf(settings, sizeof settings, "segment=%zu %s", how->segment, how->settings);
    cluster team = cluster_open(how->hosts, settings);
    cluster_run(&team, run_calls, how);
    cluster_close(&team);
}

/* The buffer is only reserved, and two pages of it are used. */
static void offsets_reach_beyond_32_bits(void **state)
{
    (void)state;
    const size_t counts[] = {1, 2}, offsets[] = {((size_t)1 << 32) + 8, 0}, bytes = offsets[0] + 1;
    uint8_t *all = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(all != MAP_FAILED);
    cluster team = cluster_open("aa", "");
    assert_ok(covey_gatherv(team.ranks[0], "x", NULL, counts, NULL, COVEY_U8, 1, NULL));
    assert_ok(covey_gatherv(team.ranks[1], "yz", all, counts, offsets, COVEY_U8, 1, NULL));
    assert_string_equal((char *)all, "yz");
    assert_int_equal(all[offsets[0]], 'x');
    cluster_close(&team);
    munmap(all, bytes);
}

int main(void)
{
    forget_environment();
    char names[LENGTH(setups)][80];
    struct CMUnitTest tests[LENGTH(setups) + 1];
    tests[LENGTH(setups)] = (struct CMUnitTest)cmocka_unit_test(offsets_reach_beyond_32_bits);
    for (size_t i = 0; i < LENGTH(setups); i++) {
        snprintf(names[i], sizeof names[i], "%s, segment=%zu %.28s", setups[i].hosts,
                 setups[i].segment, setups[i].settings);
        tests[i] = (struct CMUnitTest){.name = names[i],
                                       .test_func = agrees_with_the_reference,
                                       .initial_state = (void *)&setups[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
