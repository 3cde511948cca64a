/* Allreduce against the reference, on every link and with every algorithm. */
#include <stdio.h>
#include <stdlib.h>

#include "api/batch.h"
#include "api/reference.h"

/* The algorithms' limits scale with it, so a few kilobytes cross them all. */
#define SMALL_SEGMENT "segment=256"
#define SMALL_SEGMENT_BYTES 256

static void add_around(batch *series, covey_dtype dtype, size_t bytes)
{
    size_t count = bytes / covey_dtype_size(dtype);
    for (size_t near = count - 1; near <= count + 1; near++)
        batch_add(series, dtype, COVEY_SUM, near);
}

static void every_type_takes_its_operations(void **state)
{
    job team = job_open(*state, 4, SMALL_SEGMENT);
    batch series = batch_on(&team, 1);
    for (covey_dtype dtype = COVEY_BOOL; dtype <= COVEY_C64; dtype++) {
        for (covey_op op = COVEY_SUM; op <= COVEY_BXOR; op++) {
            if (!reference_applies(dtype, op))
                continue;
            batch_add(&series, dtype, op, 3);
            batch_add(&series, dtype, op, 83);
        }
    }
    assert_int_equal(series.count, 2 * (7 + 8 * 8 + 4 * 5 + 3));
    batch_run_overlapping(&series);
    job_close(&team);
}

static void one_to_nine_ranks_reduce_awkward_counts(void **state)
{
    for (int size = 1; size <= MOST_RANKS; size++) {
        job team = job_open(*state, size, SMALL_SEGMENT);
        batch series = batch_on(&team, 2);
        const size_t ranks = (size_t)size, counts[] = {0, 1, ranks - 1, ranks + 1, 31, 331};
        for (size_t i = 0; i < LENGTH(counts); i++)
            batch_add(&series, COVEY_I32, COVEY_SUM, counts[i]);
        add_around(&series, COVEY_U16, ranks * SMALL_SEGMENT_BYTES);
        batch_add(&series, COVEY_F16, COVEY_AVG, 2);
        batch_add(&series, COVEY_I64, COVEY_AVG, 101);
        batch_add(&series, COVEY_BOOL, COVEY_BXOR, 67);
        batch_run_blocking(&series);
        job_close(&team);
    }
}

static void either_side_of_each_small_boundary_is_exact(void **state)
{
    static const int sizes[] = {2, 3, 5};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        job team = job_open(*state, sizes[i], SMALL_SEGMENT);
        batch series = batch_on(&team, 3);
        for (size_t bytes = 8; bytes <= 16 * SMALL_SEGMENT_BYTES; bytes *= 2)
            add_around(&series, COVEY_U8, bytes);
        batch_run_overlapping(&series);
        job_close(&team);
    }
}

static void either_side_of_each_default_boundary_is_exact(void **state)
{
    static const struct {
        int size;
        size_t bytes[4];
    } cases[] = {
        {2, {32, 16 * KIB, 32 * KIB, 128 * KIB}},
        {4, {8 * KIB, 32 * KIB, 256 * KIB, 512 * KIB}},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        job team = job_open(*state, cases[i].size, "");
        batch series = batch_on(&team, 4);
        for (size_t j = 0; j < LENGTH(cases[i].bytes); j++)
            add_around(&series, COVEY_U64, cases[i].bytes[j]);
        batch_run_blocking(&series);
        job_close(&team);
    }
}

static void a_large_result_is_exact(void **state)
{
    job team = job_open(*state, 3, "");
    batch series = batch_on(&team, 5);
    batch_add(&series, COVEY_U64, COVEY_SUM, (SANITIZED ? 128 * KIB : MIB) + 7);
    batch_run_blocking(&series);
    job_close(&team);
}

static void overlapping_requests_do_not_cross(void **state)
{
    job team = job_open(*state, 3, "segment=1KiB");
    batch series = batch_on(&team, 6);
    rng generator = {.seed = 6};
    for (int i = 0; i < 300; i++)
        batch_add(&series, COVEY_U32, COVEY_SUM, rng_below(&generator, i % 10 ? 8 : 1500));
    batch_run_overlapping(&series);
    job_close(&team);
}

/* ---- Rounding -------------------------------------------------------------------------------- */

#define ROUNDING_RANKS 5

/* Ranks start from `first` on, so that each run has another timing. Returns rank 0's result. */
static uint8_t *sum_inexactly(const job *team, covey_dtype dtype, size_t count, int first)
{
    size_t element = covey_dtype_size(dtype);
    uint8_t *data[ROUNDING_RANKS];
    covey_request *requests[ROUNDING_RANKS];
    for (int i = 0; i < ROUNDING_RANKS; i++) {
        int rank = (first + i) % ROUNDING_RANKS;
        rng generator = {.seed = (uint64_t)rank};
        data[rank] = allocate(count * element);
        for (size_t at = 0; at < count; at++) {
            double value = ((double)rng_below(&generator, 100000) - 49999.5) / 997;
            reference_store_float(dtype, value, data[rank] + at * element);
        }
        assert_ok(covey_allreduce(team->ranks[rank], data[rank], data[rank], count, dtype,
                                  COVEY_SUM, &requests[rank]));
    }
    for (int rank = 0; rank < ROUNDING_RANKS; rank++)
        assert_ok(covey_wait(requests[rank]));
    for (int rank = 1; rank < ROUNDING_RANKS; rank++) {
        assert_same_bytes(data[rank], data[0], count * element, "another rank's sum");
        free(data[rank]);
    }
    return data[0];
}

static void rounding_is_the_same_on_all_ranks_and_runs(void **state)
{
    static const size_t counts[] = {8, 61, 1009};
    job team = job_open(*state, ROUNDING_RANKS, "segment=1KiB");
    job rerun = job_open(*state, ROUNDING_RANKS, "segment=1KiB");
    for (covey_dtype dtype = COVEY_F16; dtype <= COVEY_F64; dtype++) {
        for (size_t i = 0; i < LENGTH(counts); i++) {
            uint8_t *once = sum_inexactly(&team, dtype, counts[i], 0);
            uint8_t *again = sum_inexactly(&rerun, dtype, counts[i], 3);
            assert_same_bytes(again, once, counts[i] * covey_dtype_size(dtype), "a rerun's sum");
            free(again);
            free(once);
        }
    }
    job_close(&rerun);
    job_close(&team);
}

/* ---- Forced algorithms ----------------------------------------------------------------------- */

static void reduce_with(const placement *place, int size, const char *algorithm)
{
    char settings[128];
    snprintf(settings, sizeof settings, SMALL_SEGMENT " algorithm=%s", algorithm);
    job team = job_open(place, size, settings);
    batch series = batch_on(&team, 7);
    const size_t counts[] = {0, 1, (size_t)size - 1, 67, 409};
    for (size_t i = 0; i < LENGTH(counts); i++)
        batch_add(&series, COVEY_I32, COVEY_SUM, counts[i]);
    batch_add(&series, COVEY_BF16, COVEY_AVG, 151);
    batch_add(&series, COVEY_BOOL, COVEY_SUM, 3);
    batch_run_overlapping(&series);
    job_close(&team);
}

static void each_algorithm_within_a_host_is_exact(void **state)
{
    (void)state;
    for (int size = 1; size <= MOST_RANKS; size++) {
        reduce_with(&on_shm, size, "allreduce:direct");
        reduce_with(&on_shm, size, "allreduce:sharded");
    }
}

static const char *const between_hosts[] = {"allreduce:doubling", "allreduce:halving",
                                            "allreduce:ring", "allreduce:pairwise"};

static void each_algorithm_between_hosts_is_exact(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(between_hosts); i++) {
        for (int size = 2; size <= MOST_RANKS; size++)
            reduce_with(&on_tcp, size, between_hosts[i]);
        for (const placement *const *place = placements; *place; place++)
            reduce_with(*place, 3, between_hosts[i]);
    }
}

static void each_pair_of_algorithms_is_exact_wherever_the_shared_host_is(void **state)
{
    (void)state;
    static const unsigned loners[] = {0x01, 0x10, 0x0B};
    for (size_t i = 0; i < 2 * LENGTH(between_hosts); i++) {
        char pair[64];
        snprintf(pair, sizeof pair, "%s,allreduce:%s", between_hosts[i / 2],
                 i % 2 ? "direct" : "sharded");
        for (size_t j = 0; j < LENGTH(loners); j++) {
            placement place = on_mixed;
            place.loners = loners[j];
            reduce_with(&place, 5, pair);
        }
    }
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest placed[] = {
        cmocka_unit_test(every_type_takes_its_operations),
        cmocka_unit_test(one_to_nine_ranks_reduce_awkward_counts),
        cmocka_unit_test(either_side_of_each_small_boundary_is_exact),
        cmocka_unit_test(either_side_of_each_default_boundary_is_exact),
        cmocka_unit_test(a_large_result_is_exact),
        cmocka_unit_test(overlapping_requests_do_not_cross),
        cmocka_unit_test(rounding_is_the_same_on_all_ranks_and_runs),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_algorithm_within_a_host_is_exact),
        cmocka_unit_test(each_algorithm_between_hosts_is_exact),
        cmocka_unit_test(each_pair_of_algorithms_is_exact_wherever_the_shared_host_is),
    };
    return run_on_each_placement(placed, LENGTH(placed)) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
