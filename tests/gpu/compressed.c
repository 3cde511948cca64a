/* covey_allreduce_compressed on device memory, over several slices of each of its routes. */
#include <stdlib.h>

#include "api/comm.h"
#include "base/hash.h"
#include "coll/pipeline.h"
#include "coll/training.h"
#include "device/pinned.h"
#include "gpu/sums.h"

#define PLAIN CV_ALGORITHM_AUTOMATIC

typedef struct route {
    const char *hosts, *settings;
    cv_algorithm taken;
    double fraction; /* for which top-k and random-k take it */
    size_t few;      /* elements that make at least three slices and three runs */
    size_t many;     /* that make over two windows of slices; 0: not tried */
} route;

static const route routes[] = {
    {"aab", "", CV_ALGORITHM_DIRECT, 0.1, 2 * CV_RUN_MAX + 1001, 17 * CV_RUN_MAX},
    {"abcd", "", CV_ALGORITHM_SHARDED, 0.5, 9 * CV_RUN_MAX + 1001, 65 * CV_RUN_MAX},
    /* Runs and slices end at different places, and either may be the longer. */
    {"aabb", "segment=30000", PLAIN, 0.5, 3 * CV_RUN_MAX + 1001, 12 * CV_RUN_MAX},
    {"aaaaa", "segment=300000", PLAIN, 0.5, 3 * CV_RUN_MAX + 1001, 0},
};

typedef enum method {
    TOP_K,
    BF16,
    RANDOM_K,
    METHODS
} method;

static covey_compressor *compressor_for(method which, double fraction)
{
    covey_compressor *made;
    assert_ok(which == TOP_K  ? covey_compressor_top_k(fraction, &made)
              : which == BF16 ? covey_compressor_narrow(COVEY_BF16, &made)
                              : covey_compressor_random_k(fraction, 7, &made));
    return made;
}

/* Checks that such a call takes that route, and returns the elements in one of its slices. */
static size_t slice_on(cv_algorithm taken, const cluster *team, const covey_compressor *compressor,
                       size_t count)
{
    cv_pipeline pipeline = {0};
    cv_error error;
    assert_int_equal(cv_pipeline_init(&pipeline, team->ranks[0]->group, &error), COVEY_OK);
    cv_compressed data = {.compressor = compressor};
    cv_collective call = {.signature = {.dtype = COVEY_F32, .count = count}, .data = &data};
    cv_strategy strategy = cv_allreduce_compressed_recipe.choose(&pipeline.site, &call);
    cv_pipeline_free(&pipeline);
    assert_int_equal(strategy.inner ? PLAIN : strategy.among_hosts, taken);
    return strategy.slice;
}

/* ---- One rank's buffers ---------------------------------------------------------------------- */

enum {
    SEND,
    RECV,
    RESIDUAL,
    BUFFERS
};

/* A letter for each buffer: on the `h`ost, on the `d`evice, `=` to send, or `-` for none. */
static const char *const placings[] = {"ddd", "hhh", "d=d", "hdh", "dh-", "hhd",
                                       "d=-", "dhd", "h=d", "hdd", "ddh", "h=-",
                                       "d=h", "hd-", "dhh", "dd-", "h=h", "hh-"};

typedef struct member {
    const char *placing;
    float *here[BUFFERS], *given[BUFFERS];
} member;

typedef struct joint_call {
    const cluster *team;
    size_t count;
    member members[MOST_MEMBERS];
    covey_request *requests[MOST_MEMBERS];
} joint_call;

static float *draw_floats(size_t count, uint64_t seed)
{
    float *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(cv_hash_word(cv_hash_word(seed, i), 0) >> 48) / 7 - 4000;
    return values;
}

/* The values depend only on the rank. Unless it `uses_device`, a `d` counts as an `h`. */
static void start(joint_call *call, int rank, const char *placing, bool uses_device,
                  const covey_compressor *compressor)
{
    member *own = &call->members[rank];
    *own = (member){.placing = placing};
    for (int which = SEND; which < BUFFERS; which++) {
        if (placing[which] == '=' || placing[which] == '-') {
            own->given[which] = placing[which] == '=' ? own->given[SEND] : NULL;
            continue;
        }
        own->given[which] = own->here[which] =
            draw_floats(call->count, (uint64_t)rank * BUFFERS + (uint64_t)which);
        if (placing[which] == 'd' && uses_device)
            own->given[which] = (float *)put(rank, own->here[which], call->count * sizeof(float));
    }
    assert_ok(covey_allreduce_compressed(call->team->ranks[rank], own->given[SEND],
                                         own->given[RECV], own->given[RESIDUAL], call->count,
                                         COVEY_AVG, compressor, &call->requests[rank]));
}

/* Waits for both, compares every buffer, and frees them. */
static void assert_alike(joint_call *call, joint_call *on_host)
{
    size_t bytes = call->count * sizeof(float);
    assert_ok(covey_wait_all(call->requests, (size_t)call->team->size));
    assert_ok(covey_wait_all(on_host->requests, (size_t)call->team->size));
    for (int rank = 0; rank < call->team->size; rank++) {
        const member *own = &call->members[rank];
        for (int which = SEND; which < BUFFERS; which++) {
            float *expected = on_host->members[rank].here[which];
            if (own->placing[which] == 'd')
                assert_holds(rank, own->given[which], expected, bytes);
            else if (own->placing[which] == 'h')
                assert_same_bytes(own->given[which], expected, bytes, own->placing);
            free(own->here[which]);
            free(expected);
        }
    }
}

/* ---- The tests ------------------------------------------------------------------------------- */

/* The host's calls have a job of their own, since random-k draws by the call's number. The ranks
 * take the placings in turn, `each` of them or a few more for each method. */
static void gives_the_hosts_bits_on(const route *way, size_t count, size_t each)
{
    size_t next = 0;
    cluster team = gpus_open(way->hosts, way->settings);
    cluster hosts = cluster_open(way->hosts, way->settings);
    fake.hesitates = true; /* so that slices overtake each other */
    for (method which = 0; which < METHODS; which++) {
        covey_compressor *compressor = compressor_for(which, way->fraction);
        assert_true(way->few > 2 * slice_on(way->taken, &team, compressor, way->few));
        for (size_t end = next + each; next < end;) {
            joint_call call = {.team = &team, .count = count};
            joint_call on_host = {.team = &hosts, .count = count};
            for (int rank = 0; rank < team.size; rank++) {
                const char *placing = placings[next++ % LENGTH(placings)];
                start(&call, rank, placing, true, compressor);
                start(&on_host, rank, placing, false, compressor);
            }
            assert_alike(&call, &on_host);
        }
        covey_compressor_destroy(compressor);
    }
    assert_int_equal(fake.pageable_copies, 0);
    cluster_close(&hosts);
    gpus_close(&team);
}

static void compression_gives_the_hosts_sums_and_residuals(void **state)
{
    (void)state;
    for (const route *way = routes; way < routes + LENGTH(routes); way++) {
        gives_the_hosts_bits_on(way, 1000, LENGTH(placings)); /* less than a run */
        gives_the_hosts_bits_on(way, way->few, SANITIZED ? 1 : LENGTH(placings) / METHODS);
    }
}

/* Rank 1 cannot store, so it stops after a window of slices. Rank 0 can finish only those, and its
 * next window waits for the exchange. */
static void overlaps_on(const route *way, method which)
{
    cluster team = gpus_open(way->hosts, way->settings);
    cluster hosts = cluster_open(way->hosts, way->settings);
    covey_compressor *compressor = compressor_for(which, way->fraction);
    joint_call call = {.team = &team, .count = way->many};
    joint_call on_host = {.team = &hosts, .count = way->many};
    const long each = 2 * sizeof(float); /* for an element, and its residual */
    long slice = (long)slice_on(way->taken, &team, compressor, way->many);
    fake.stores_stall[1] = true;
    for (int rank = 0; rank < team.size; rank++) {
        const char *placing = rank == 0 ? "d=d" : rank == 1 ? "d=-" : "h=-";
        start(&call, rank, placing, true, compressor);
        start(&on_host, rank, placing, false, compressor);
    }
    await_above(&fake.stored[0], CV_MAX_WINDOW * slice * each - 1);
    await_above(&fake.fetched[0], slice * each * 2 * CV_MAX_WINDOW - 1);
    long fetched = fake.fetched[0], stored = fake.stored[0], whole = (long)way->many * each;

    fake.stores_stall[1] = false;
    assert_alike(&call, &on_host);
    assert_true(stored < whole);
    assert_int_equal(fetched == whole, which == TOP_K);
    assert_int_equal(fake.fetched[0], whole);
    assert_int_equal(fake.stored[0], whole);
    covey_compressor_destroy(compressor);
    cluster_close(&hosts);
    gpus_close(&team);
}

static void slices_are_fetched_and_stored_while_others_are_exchanged(void **state)
{
    (void)state;
    if (!device.is_fake)
        skip();
    const route *end = routes + (SANITIZED ? 1 : LENGTH(routes));
    for (const route *way = routes; way < end && way->many; way++) {
        overlaps_on(way, TOP_K);
        overlaps_on(way, BF16);
    }
}

/* A window's rooms are taken all at once, so one rank need only begin. */
static void long_slices_keep_within_the_pinned_memory(void **state)
{
    (void)state;
    if (!device.is_fake)
        skip();
    const size_t count = 16 * MIB;
    cluster team = gpus_open_bare("abcdefgh", "segment=1M algorithm=allreduce:ring");
    assert_ok(device.attach(team.ranks[0], 0));
    covey_compressor *compressor = compressor_for(RANDOM_K, 1);
    size_t slice = slice_on(PLAIN, &team, compressor, count);
    assert_true(cv_min(CV_MAX_WINDOW * slice, count) * sizeof(float) > CV_PINNED_BYTES);

    float *data = device.allocate(0, count * sizeof *data);
    covey_request *request;
    assert_ok(covey_allreduce_compressed(team.ranks[0], data, data, NULL, count, COVEY_SUM,
                                         compressor, &request));
    await_above(&fake.fetched[0], 0);
    assert_ok(covey_cancel(request));
    assert_fails(covey_wait(request), COVEY_ERR_ABORTED, "cancelled");
    assert_int_equal(fake.unfinished, 0);
    assert_int_equal(fake.pageable_copies, 0);
    device.release(0, data);
    covey_compressor_destroy(compressor);
    gpus_close(&team);
}

int run_compressed(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compression_gives_the_hosts_sums_and_residuals),
        cmocka_unit_test(slices_are_fetched_and_stored_while_others_are_exchanged),
        cmocka_unit_test(long_slices_keep_within_the_pinned_memory),
    };
    return cmocka_run_group_tests_name("compressed", tests, NULL, NULL);
}
