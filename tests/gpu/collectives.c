/* Every collective on device memory, against the reference that the host's collectives meet. */
#include <stdio.h>
#include <stdlib.h>

#include "api/reference.h"
#include "gpu/rig.h"

#define BATCH 5

typedef struct setup {
    const char *hosts, *settings;
    size_t segment;
    unsigned rounds; /* calls of each collective */
    bool fabric;     /* then nearly all buffers are on devices, and the counts are larger */
} setup;

static const setup setups[] = {
    {"a", "", 64, 2, false},
    {"aa", "", 64, 6, false},
    {"aa", "", 256 * KIB, 1, false},
    {"aaa", "algorithm=reduce:sharded,scan:relay", 128, 3, false},
    {"abc", "algorithm=allreduce:ring,broadcast:chain,reduce:chain,scan:chain", 64, 3, false},
    {"abcd", "algorithm=allreduce:halving,allgather:bruck,alltoall:bruck,gather:tree,scatter:tree",
     128, 2, false},
    {"abab", "", 256, 3, false},
    {"aabc", "reproducible=on", 128, 2, false},
    {"abc", "nccl=on", 64, 1, false},
    {"aaa", "nccl=on", 64, 8, true},
    {"aabb", "nccl=on", 64, 8, true},
    {"abaa", "nccl=on", 64, 8, true},
    {"abacbaa", "nccl=on", 64, 4, true},
    {"abcdefghijja", "nccl=on", 64, 1, true},
};

enum {
    SEND_THERE = 1,
    RECV_THERE = 2,
    BOTH_THERE = 3
};

/* A rank's call, with its memory copied to its device. */
typedef struct placed {
    attempt *made;
    unsigned where;
    uint8_t *twin;
    covey_request *request;
    covey_status status;
} placed;

static trial draw(const setup *how, unsigned number, int size)
{
    static const verb served[] = {ALLREDUCE, BROADCAST, REDUCE, REDUCE_SCATTER, ALLGATHER};
    uint64_t seed = cv_hash_word((uint64_t)(how - setups), number);
    if (!how->fabric)
        return trial_draw(seed, number % VERBS, size, how->segment);
    verb what = served[number % LENGTH(served)];
    size_t scale = what >= REDUCE_SCATTER ? 40 / (size_t)size : 40;
    return trial_draw(seed, what, size, how->segment * scale);
}

static placed start(covey_comm *comm, const setup *how, unsigned number)
{
    int rank = covey_rank(comm);
    trial call = draw(how, number, covey_size(comm));
    rng generator = {.seed = call.seed + (uint64_t)rank};
    placed own = {.where =
                      (unsigned)cv_min(rng_below(&generator, how->fabric ? 100 : 6), BOTH_THERE)};
    call.may_alias = own.where == BOTH_THERE;
    attempt *made = own.made = attempt_prepare(&call, rank);
    own.twin = put(rank, made->memory, made->bytes);
    if (made->send && own.where & SEND_THERE)
        made->send = own.twin + (made->send - made->memory);
    if (made->recv && own.where & RECV_THERE)
        made->recv = own.twin + (made->recv - made->memory);
    /* The upload reads what the call is about to write. */
    if (!(own.where & RECV_THERE))
        device.download(rank, &(char){0}, own.twin, 1);
    own.status = attempt_start(made, comm, call.seed >> 40 & 1 ? &own.request : NULL);
    return own;
}

static const char *finish(placed *own, int rank)
{
    attempt *made = own->made;
    covey_status status = own->request ? covey_wait(own->request) : own->status;
    if (own->where & RECV_THERE)
        device.download(rank, made->memory, own->twin, made->bytes);
    device.release(rank, own->twin);
    if (status != COVEY_OK)
        return covey_last_error();
    return attempt_is_right(made) ? NULL : "wrong bytes";
}

static bool run_calls(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    const setup *how = context;
    bool right = true;
    for (unsigned first = 0; first < how->rounds * (how->fabric ? BATCH : VERBS) && right;
         first += BATCH) {
        placed calls[BATCH];
        for (unsigned i = 0; i < BATCH; i++)
            calls[i] = start(comm, how, first + i);
        for (unsigned i = 0; i < BATCH; i++) {
            const trial *call = &calls[i].made->call;
            const char *wrong = finish(&calls[i], covey_rank(comm));
            if (wrong && right)
                snprintf(fault, capacity, "call %u, %s of %zu %s, op %d, root %d: %.300s",
                         first + i, verb_names[call->verb], call->count,
                         covey_dtype_name(call->dtype), (int)call->op, call->root, wrong);
            right = right && !wrong;
            attempt_free(calls[i].made);
        }
    }
    return right;
}

bool run_calls_on_fabric(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    const setup *how = setups;
    while (!how->fabric || strcmp(how->hosts, context) != 0)
        how++;
    return run_calls(comm, how, fault, capacity);
}

static void agrees_with_the_reference(void **state)
{
    const setup *how = *state;
    char settings[320];
    snprintf(settings, sizeof settings, "segment=%zu %s", how->segment, how->settings);
    cluster team = gpus_open(how->hosts, settings);
    cluster_run(&team, run_calls, how);
    if (device.is_fake) {
        assert_int_equal(fake.exchanges > 0, how->fabric);
        assert_int_equal(fake.pageable_copies, 0);
    }
    covey_request *barriers[MOST_MEMBERS]; /* last, so as not to count as the calls' exchanges */
    for (int rank = 0; rank < team.size; rank++)
        assert_ok(covey_barrier(team.ranks[rank], &barriers[rank]));
    assert_ok(covey_wait_all(barriers, (size_t)team.size));
    gpus_close(&team);
}

/* ---- Against the same call on the host ------------------------------------------------------- */

#define BYTES (6 * KIB)

static void wait_all(covey_request **requests, const cluster *team)
{
    assert_ok(covey_wait_all(requests, (size_t)team->size));
}

/* Arbitrary bits, so NaNs and subnormals too. Two operands give the same bits in either order. */
static void every_type_gives_the_hosts_bits(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", "nccl=on segment=4096");
    long calls = 0;
    for (unsigned pair = 0; pair < (COVEY_C64 + 1) * (COVEY_BXOR + 1); pair++) {
        covey_dtype dtype = pair / (COVEY_BXOR + 1);
        covey_op op = pair % (COVEY_BXOR + 1);
        size_t count = BYTES / covey_dtype_size(dtype);
        if (!reference_applies(dtype, op))
            continue;
        uint8_t *input[2], *there[2], expected[2][BYTES];
        covey_request *requests[2], *on_host[2];
        for (int rank = 0; rank < 2; rank++) {
            covey_comm *comm = team.ranks[rank];
            input[rank] = noise(BYTES, 2 * pair + (unsigned)rank);
            uint8_t *data = there[rank] = put(rank, input[rank], BYTES);
            assert_ok(covey_allreduce(comm, data, data, count, dtype, op, &requests[rank]));
            assert_ok(covey_allreduce(comm, input[rank], expected[rank], count, dtype, op,
                                      &on_host[rank]));
        }
        wait_all(requests, &team);
        wait_all(on_host, &team);
        for (int rank = 0; rank < 2; rank++) {
            assert_holds(rank, there[rank], expected[rank], BYTES);
            free(input[rank]);
        }
        calls++;
    }
    if (device.is_fake)
        assert_int_equal(fake.exchanges, calls * 2 * 2);
    gpus_close(&team);
}

/* The first two are neighbours on a device that rounds allocations to 256 or 512 bytes. */
static void many_tensors_are_reduced_where_they_lie(void **state)
{
    (void)state;
    static const size_t lengths[] = {512, 1024, 4, 0, 3000, 12};
    cluster team = gpus_open("aba", "segment=256");
    covey_piece here[3][LENGTH(lengths)], there[3][LENGTH(lengths)];
    covey_request *requests[3];
    for (int rank = 0; rank < 3; rank++) {
        for (size_t i = 0; i < LENGTH(lengths); i++) {
            uint8_t *data = noise(lengths[i] + 1, (uint64_t)rank * 8 + i);
            here[rank][i] = (covey_piece){data, lengths[i]};
            there[rank][i] = (covey_piece){put(rank, data, cv_max(lengths[i], 1)), lengths[i]};
        }
    }
    for (int on_host = 0; on_host < 2; on_host++) {
        for (int rank = 0; rank < 3; rank++)
            assert_ok(covey_allreduce_many(team.ranks[rank], on_host ? here[rank] : there[rank],
                                           LENGTH(lengths), COVEY_F32, COVEY_AVG, &requests[rank]));
        wait_all(requests, &team);
    }
    for (int rank = 0; rank < 3; rank++) {
        for (size_t i = 0; i < LENGTH(lengths); i++) {
            assert_holds(rank, there[rank][i].data, here[rank][i].data, cv_max(lengths[i], 1));
            free(here[rank][i].data);
        }
    }
    gpus_close(&team);
}

int run_collectives(void)
{
    char names[LENGTH(setups)][80];
    struct CMUnitTest tests[2 + LENGTH(setups)] = {
        cmocka_unit_test(every_type_gives_the_hosts_bits),
        cmocka_unit_test(many_tensors_are_reduced_where_they_lie)};
    for (size_t i = 0; i < LENGTH(setups); i++) {
        snprintf(names[i], sizeof names[i], "%s, segment=%zu %.28s", setups[i].hosts,
                 setups[i].segment, setups[i].settings);
        tests[2 + i] = (struct CMUnitTest){.name = names[i],
                                           .test_func = agrees_with_the_reference,
                                           .initial_state = (void *)&setups[i]};
    }
    return cmocka_run_group_tests_name("collectives", tests, NULL, NULL) + run_compressed();
}
