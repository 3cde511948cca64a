/* What an instruction set provides. Only this folder and its tests look inside. Any thread. */
#ifndef CV_REDUCE_KERNELS_H
#define CV_REDUCE_KERNELS_H

#include "reduce/reduce.h"

/*
 * Kernels count in bytes, so that types with the same arithmetic can share one. They expect the
 * default floating-point mode.
 */
typedef void cv_combine_fn(void *out, const void *a, const void *b, size_t bytes);
typedef void cv_copying_fn(void *total, const void *operand, void *copy, size_t bytes);
typedef void cv_divide_fn(covey_dtype dtype, void *data, size_t bytes, int ranks);

struct cv_kernels {
    const char *name;
    bool (*supported)(void); /* By this processor and its operating system. */
    cv_divide_fn *divide;
    void (*copy_long)(void *out, const void *in, size_t bytes); /* NULL if memcpy is best */
    void (*copy_streaming)(void *out, const void *in, size_t bytes);
    void (*copy_taking)(void *out, const void *in, size_t bytes); /* NULL if it is no better */
    cv_copying_fn *sum_and_copy[CV_DTYPES];    /* NULL where two passes are as good */
    cv_combine_fn *combine[CV_DTYPES][CV_OPS]; /* NULL where the operation does not apply. */
};

/* Each but the scalar set exists only on its own architecture. */
extern const cv_kernels cv_kernels_scalar, cv_kernels_avx2, cv_kernels_avx512, cv_kernels_skylake,
    cv_kernels_neon;

/* The sets in this build, supported or not, from the fastest to the scalar one; then NULL. */
const cv_kernels *cv_kernels_at(size_t index);

/* The bits of infinity, and of the only NaN that a kernel gives. */
#define CV_F16_INFINITY 0x7c00
#define CV_F16_NAN 0x7e00
#define CV_BF16_INFINITY 0x7f80
#define CV_BF16_NAN 0x7fc0
#define CV_F32_INFINITY 0x7f800000
#define CV_F32_NAN 0x7fc00000
#define CV_F64_INFINITY 0x7ff0000000000000
#define CV_F64_NAN 0x7ff8000000000000

/* Signed sums and products wrap to the same bits as unsigned ones. */
#define CV_INTEGER_ROW(type, unsigned_type)                                                        \
    {                                                                                              \
        [COVEY_SUM] = sum_##unsigned_type, [COVEY_AVG] = sum_##unsigned_type,                      \
        [COVEY_PROD] = prod_##unsigned_type, [COVEY_MIN] = min_##type, [COVEY_MAX] = max_##type,   \
        [COVEY_BAND] = and_bits, [COVEY_BOR] = or_bits, [COVEY_BXOR] = xor_bits,                   \
    }

#define CV_FLOAT_ROW(type)                                                                         \
    {                                                                                              \
        [COVEY_SUM] = sum_##type, [COVEY_AVG] = sum_##type, [COVEY_PROD] = prod_##type,            \
        [COVEY_MIN] = min_##type, [COVEY_MAX] = max_##type,                                        \
    }

/* The value of `combine`, in a file that has defined kernels by these names. */
#define CV_COMBINE_TABLE                                                                           \
    {                                                                                              \
        [COVEY_BOOL] = {[COVEY_SUM] = or_bool,   [COVEY_MAX] = or_bool,  [COVEY_BOR] = or_bool,    \
                        [COVEY_PROD] = and_bool, [COVEY_MIN] = and_bool, [COVEY_BAND] = and_bool,  \
                        [COVEY_BXOR] = xor_bool},                                                  \
        [COVEY_I8] = CV_INTEGER_ROW(i8, u8), [COVEY_U8] = CV_INTEGER_ROW(u8, u8),                  \
        [COVEY_I16] = CV_INTEGER_ROW(i16, u16), [COVEY_U16] = CV_INTEGER_ROW(u16, u16),            \
        [COVEY_I32] = CV_INTEGER_ROW(i32, u32), [COVEY_U32] = CV_INTEGER_ROW(u32, u32),            \
        [COVEY_I64] = CV_INTEGER_ROW(i64, u64), [COVEY_U64] = CV_INTEGER_ROW(u64, u64),            \
        [COVEY_F16] = CV_FLOAT_ROW(f16), [COVEY_BF16] = CV_FLOAT_ROW(bf16),                        \
        [COVEY_F32] = CV_FLOAT_ROW(f32), [COVEY_F64] = CV_FLOAT_ROW(f64),                          \
        [COVEY_C64] = {[COVEY_SUM] = sum_f32, [COVEY_AVG] = sum_f32, [COVEY_PROD] = prod_c64},     \
    }

#endif
