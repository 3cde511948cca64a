/* The benchmark's patterns against the kernels, at rank counts too great to start as processes. */
#include "support/test.h"

#include "../../tools/bench/pattern.c" /* NOLINT(bugprone-suspicious-include): not in a library */
#include "reduce/reduce.h"

static pattern data;
static unsigned char total[sizeof data.result];

/* Reduces the ranks in a rotated order, without `absent`, and counts the wrong elements. */
static uint64_t reduce_ranks(pattern_shape shape, int first, int absent)
{
    const cv_kernels *kernels = cv_kernels_best();
    bool started = false;
    for (int i = 0; i < shape.size; i++) {
        shape.rank = (first + i) % shape.size;
        if (shape.rank == absent)
            continue;
        pattern_init(&data, &shape);
        if (started)
            cv_reduce(kernels, shape.dtype, shape.op, total, total, data.input, shape.count);
        else
            pattern_fill(&data, total);
        started = true;
    }
    if (shape.op == COVEY_AVG)
        cv_divide(kernels, shape.dtype, total, shape.count, shape.size);
    return pattern_count_wrong(&data, total);
}

static void for_each_kind(void (*check)(covey_dtype dtype, covey_op op))
{
    for (covey_dtype dtype = 0; dtype < CV_DTYPES; dtype++) {
        for (covey_op op = 0; op < CV_OPS; op++) {
            assert_int_equal(pattern_exists(dtype, op), cv_op_applies(dtype, op));
            if (pattern_exists(dtype, op))
                check(dtype, op);
        }
    }
}

static void check_exact(covey_dtype dtype, covey_op op)
{
    static const int sizes[] = {1, 2, 3, 6, 33, 300};
    for (size_t i = 0; i < CV_COUNT_OF(sizes); i++) {
        pattern_shape shape = {dtype, op, 0, sizes[i], (size_t)(900 / sizes[i]), i, 0};
        if (reduce_ranks(shape, sizes[i] / 2, -1) != 0)
            fail_msg("%s %s on %d ranks", cv_dtype_name(dtype), cv_op_name(op), sizes[i]);
    }
}

/* Adds the ranks from the highest down, so that the partial sums are not the prefixes. */
static void check_scan(covey_dtype dtype, covey_op op)
{
    static const int cases[][2] = {{1, 1}, {5, 1}, {5, 3}, {5, 5}, {300, 31}, {300, 299}};
    const cv_kernels *kernels = cv_kernels_best();
    for (size_t i = 0; i < CV_COUNT_OF(cases); i++) {
        int size = cases[i][0], prefix = cases[i][1];
        pattern_shape shape = {dtype, op, prefix - 1, size, (size_t)(900 / size), i, prefix};
        pattern_init(&data, &shape);
        pattern_fill(&data, total);
        while (shape.rank-- > 0) {
            pattern_init(&data, &shape);
            cv_reduce(kernels, dtype, op, total, data.input, total, shape.count);
        }
        if (op == COVEY_AVG)
            cv_divide(kernels, dtype, total, shape.count, prefix);
        if (pattern_count_wrong(&data, total) != 0)
            fail_msg("%s %s over %d of %d", cv_dtype_name(dtype), cv_op_name(op), prefix, size);
    }
}

static void check_every_rank_matters(covey_dtype dtype, covey_op op)
{
    for (int absent = 0; absent < 5; absent++)
        if (reduce_ranks((pattern_shape){dtype, op, 0, 5, 200, 1, 0}, 0, absent) == 0)
            fail_msg("%s %s without rank %d", cv_dtype_name(dtype), cv_op_name(op), absent);
}

static void check_poison(covey_dtype dtype, covey_op op)
{
    pattern_init(&data, &(pattern_shape){dtype, op, 0, 2, 100, 1, 0});
    pattern_poison(&data, total);
    assert_int_equal(pattern_count_wrong(&data, total), 100);
}

static void results_are_exact(void **state)
{
    (void)state;
    for_each_kind(check_exact);
}

static void scans_are_exact(void **state)
{
    (void)state;
    for_each_kind(check_scan);
}

static void a_missing_rank_shows(void **state)
{
    (void)state;
    for_each_kind(check_every_rank_matters);
}

static void poison_is_wrong_everywhere(void **state)
{
    (void)state;
    for_each_kind(check_poison);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_are_exact),
        cmocka_unit_test(scans_are_exact),
        cmocka_unit_test(a_missing_rank_shows),
        cmocka_unit_test(poison_is_wrong_everywhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
