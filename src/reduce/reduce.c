/* The tables of types, operations and instruction sets, and the way into a kernel. Any thread. */
#include "reduce/reduce.h"

#include "reduce/float_mode.h"
#include "reduce/kernels.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[CV_DTYPES] = {
    [COVEY_BOOL] = {"bool", 1}, [COVEY_I8] = {"i8", 1},     [COVEY_I16] = {"i16", 2},
    [COVEY_I32] = {"i32", 4},   [COVEY_I64] = {"i64", 8},   [COVEY_U8] = {"u8", 1},
    [COVEY_U16] = {"u16", 2},   [COVEY_U32] = {"u32", 4},   [COVEY_U64] = {"u64", 8},
    [COVEY_F16] = {"f16", 2},   [COVEY_BF16] = {"bf16", 2}, [COVEY_F32] = {"f32", 4},
    [COVEY_F64] = {"f64", 8},   [COVEY_C64] = {"c64", 8},
};

static const char *const op_names[CV_OPS] = {
    [COVEY_SUM] = "sum", [COVEY_PROD] = "prod", [COVEY_MIN] = "min", [COVEY_MAX] = "max",
    [COVEY_AVG] = "avg", [COVEY_BAND] = "band", [COVEY_BOR] = "bor", [COVEY_BXOR] = "bxor",
};

static const cv_kernels *const sets[] = {
#if defined(__x86_64__)
    &cv_kernels_skylake,
    &cv_kernels_avx512,
    &cv_kernels_avx2,
#elif defined(__AARCH64EL__)
    &cv_kernels_neon,
#endif
    &cv_kernels_scalar,
};

size_t cv_dtype_size(covey_dtype dtype)
{
    return (unsigned)dtype < CV_DTYPES ? dtypes[dtype].size : 0;
}

const char *cv_dtype_name(covey_dtype dtype)
{
    return (unsigned)dtype < CV_DTYPES ? dtypes[dtype].name : NULL;
}

const char *cv_op_name(covey_op op)
{
    return (unsigned)op < CV_OPS ? op_names[op] : NULL;
}

bool cv_op_applies(covey_dtype dtype, covey_op op)
{
    if ((unsigned)dtype >= CV_DTYPES || (unsigned)op >= CV_OPS)
        return false;
    return cv_kernels_scalar.combine[dtype][op] != NULL;
}

const cv_kernels *cv_kernels_at(size_t index)
{
    return index < CV_COUNT_OF(sets) ? sets[index] : NULL;
}

const cv_kernels *cv_kernels_best(void)
{
    for (size_t i = 0; i < CV_COUNT_OF(sets); i++) {
        if (sets[i]->supported())
            return sets[i];
    }
    return &cv_kernels_scalar;
}

const char *cv_kernels_name(const cv_kernels *kernels)
{
    return kernels->name;
}

void cv_reduce(const cv_kernels *kernels, covey_dtype dtype, covey_op op, void *out, const void *a,
               const void *b, size_t count)
{
    cv_float_mode callers = cv_float_mode_enter();
    kernels->combine[dtype][op](out, a, b, count * dtypes[dtype].size);
    cv_float_mode_leave(callers);
}

bool cv_reduce_and_copy(const cv_kernels *kernels, covey_dtype dtype, covey_op op, void *total,
                        const void *operand, void *copy, size_t count)
{
    if (op != COVEY_SUM || !kernels->sum_and_copy[dtype])
        return false;
    cv_float_mode callers = cv_float_mode_enter();
    kernels->sum_and_copy[dtype](total, operand, copy, count * dtypes[dtype].size);
    cv_float_mode_leave(callers);
    return true;
}

void cv_divide(const cv_kernels *kernels, covey_dtype dtype, void *data, size_t count, int ranks)
{
    cv_float_mode callers = cv_float_mode_enter();
    kernels->divide(dtype, data, count * dtypes[dtype].size, ranks);
    cv_float_mode_leave(callers);
}

void cv_copy_long(const cv_kernels *kernels, void *out, const void *in, size_t bytes)
{
    if (kernels->copy_long)
        kernels->copy_long(out, in, bytes);
    else
        memcpy(out, in, bytes);
}

bool cv_copy_taking(const cv_kernels *kernels, void *out, const void *in, size_t bytes)
{
    if (kernels->copy_taking)
        kernels->copy_taking(out, in, bytes);
    return kernels->copy_taking != NULL;
}

void cv_copy_streaming(const cv_kernels *kernels, void *out, const void *in, size_t bytes)
{
    if (bytes > 0)
        kernels->copy_streaming(out, in, bytes);
}
