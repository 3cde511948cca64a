#include "gpu/arithmetic.h"

#include "api/job.h"
#include "reduce/values.h"

#define COUNT HALF_VALUES

static uint64_t a[COUNT], b[COUNT], expected[COUNT];
static const arithmetic *tested;

static void compare(covey_dtype dtype, size_t count, const char *what)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t got = element_at(dtype, a, i), due = element_at(dtype, expected, i);
        if (got != due)
            fail_msg("%s of %s, element %zu: 0x%llx, not 0x%llx", what, cv_dtype_name(dtype), i,
                     (unsigned long long)got, (unsigned long long)due);
    }
}

static bool is_half(covey_dtype dtype)
{
    return dtype == COVEY_F16 || dtype == COVEY_BF16;
}

/* Every value of a half type; of the others, a seeded mix. Returns how many. */
static size_t draw_operands(covey_dtype dtype, uint64_t *seed)
{
    size_t count = is_half(dtype) ? COUNT : 4096;
    fill(dtype, a, count, seed);
    fill(dtype, b, count, seed);
    for (size_t i = 0; is_half(dtype) && i < count; i++)
        set_element(dtype, a, i, i);
    return count;
}

static void check_reduction(covey_dtype dtype, covey_op op, size_t count)
{
    cv_reduce(&cv_kernels_scalar, dtype, op, expected, a, b, count);
    tested->reduce(dtype, op, a, b, count);
    compare(dtype, count, cv_op_name(op));
}

static void every_reduction_agrees(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (covey_dtype dtype = 0; dtype < CV_DTYPES; dtype++) {
        for (covey_op op = 0; op < CV_OPS; op++) {
            if (!cv_op_applies(dtype, op))
                continue;
            check_reduction(dtype, op, draw_operands(dtype, &seed));
            for (size_t i = 0; i < (size_t)EDGE_VALUES * EDGE_VALUES; i++) {
                set_element(dtype, a, i, edge_value(dtype, i / EDGE_VALUES));
                set_element(dtype, b, i, edge_value(dtype, i % EDGE_VALUES));
            }
            check_reduction(dtype, op, (size_t)EDGE_VALUES * EDGE_VALUES);
        }
    }
}

static void every_division_agrees(void **state)
{
    (void)state;
    static const int divisors[] = {1, 2, 3, 7, 255, 8195, 16383, 65535, 65536};
    uint64_t seed = 2;
    for (covey_dtype dtype = COVEY_I8; dtype < CV_DTYPES; dtype++) {
        for (size_t d = 0; d < LENGTH(divisors); d++) {
            size_t count = draw_operands(dtype, &seed);
            memcpy(expected, a, count * cv_dtype_size(dtype));
            cv_divide(&cv_kernels_scalar, dtype, expected, count, divisors[d]);
            tested->divide(dtype, a, count, divisors[d]);
            compare(dtype, count, "the quotient");
        }
    }
}

int run_arithmetic(const arithmetic *kernels)
{
    tested = kernels;
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_reduction_agrees),
                                       cmocka_unit_test(every_division_agrees)};
    return cmocka_run_group_tests_name("arithmetic", tests, NULL, NULL);
}
