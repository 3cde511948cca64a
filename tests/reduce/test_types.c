/* Names and sizes, which operations go with which types, and the choice of kernels. */
#include "reduce/kernels.h"
#include "reduce/x86.h"
#include "support/test.h"

static void types_have_names_and_sizes(void **state)
{
    (void)state;
    static const char *const names[CV_DTYPES] = {"bool", "i8",  "i16", "i32",  "i64", "u8",  "u16",
                                                 "u32",  "u64", "f16", "bf16", "f32", "f64", "c64"};
    static const size_t sizes[CV_DTYPES] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8};
    for (covey_dtype dtype = 0; dtype < CV_DTYPES; dtype++) {
        assert_string_equal(covey_dtype_name(dtype), names[dtype]);
        assert_int_equal(covey_dtype_size(dtype), sizes[dtype]);
    }
}

static void operations_have_names(void **state)
{
    (void)state;
    static const char *const names[CV_OPS] = {"sum", "prod", "min", "max",
                                              "avg", "band", "bor", "bxor"};
    for (covey_op op = 0; op < CV_OPS; op++)
        assert_string_equal(covey_op_name(op), names[op]);
}

static void values_out_of_range_are_refused(void **state)
{
    (void)state;
    static const int dtypes[] = {-1, CV_DTYPES, INT32_MAX, INT32_MIN};
    static const int ops[] = {-1, CV_OPS, INT32_MAX, INT32_MIN};
    for (size_t i = 0; i < CV_COUNT_OF(dtypes); i++) {
        assert_int_equal(covey_dtype_size(dtypes[i]), 0);
        assert_null(covey_dtype_name(dtypes[i]));
        assert_null(covey_op_name(ops[i]));
        assert_false(cv_op_applies(dtypes[i], COVEY_SUM));
        assert_false(cv_op_applies(COVEY_I32, ops[i]));
    }
}

static bool header_allows(covey_dtype dtype, covey_op op)
{
    if (dtype == COVEY_BOOL)
        return op != COVEY_AVG;
    if (dtype == COVEY_C64)
        return op == COVEY_SUM || op == COVEY_PROD || op == COVEY_AVG;
    return dtype <= COVEY_U64 || op <= COVEY_AVG;
}

static void operations_apply_as_the_header_says(void **state)
{
    (void)state;
    for (covey_dtype dtype = 0; dtype < CV_DTYPES; dtype++) {
        for (covey_op op = 0; op < CV_OPS; op++)
            assert_int_equal(cv_op_applies(dtype, op), header_allows(dtype, op));
    }
}

/* On x86-64 the compiler's run-time library gives a second opinion. */
static void the_widest_set_is_chosen(void **state)
{
    (void)state;
    const char *widest = "scalar";
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2"))
        widest = "avx2";
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        widest = "avx512";
    if (__builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake") ||
        __builtin_cpu_is("cooperlake"))
        widest = cv_x86_has_avx512() ? "avx512-skylake" : widest;
#elif defined(__AARCH64EL__)
    widest = "neon";
#endif
    assert_string_equal(cv_kernels_name(cv_kernels_best()), widest);
}

static void nothing_needs_no_buffers(void **state)
{
    (void)state;
    for (size_t i = 0; cv_kernels_at(i); i++) {
        const cv_kernels *kernels = cv_kernels_at(i);
        if (!kernels->supported())
            continue;
        float untouched = 6;
        cv_reduce(kernels, COVEY_F32, COVEY_SUM, &untouched, NULL, NULL, 0);
        cv_copy_streaming(kernels, &untouched, NULL, 0);
        cv_divide(kernels, COVEY_F32, NULL, 0, 2);
        assert_true(untouched == 6);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_have_names_and_sizes),
        cmocka_unit_test(operations_have_names),
        cmocka_unit_test(values_out_of_range_are_refused),
        cmocka_unit_test(operations_apply_as_the_header_says),
        cmocka_unit_test(the_widest_set_is_chosen),
        cmocka_unit_test(nothing_needs_no_buffers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
