/* The source of the CUDA kernels, compiled for the host. */
#include "device/cuda/arithmetic.h"
#include "gpu/arithmetic.h"

static void reduce(covey_dtype dtype, covey_op op, void *total, const void *operand, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cv_element_reduce(dtype, op, total, operand, i);
}

static void divide(covey_dtype dtype, void *data, size_t count, int ranks)
{
    for (size_t i = 0; i < count; i++)
        cv_element_divide(dtype, data, i, ranks);
}

int main(void)
{
    return run_arithmetic(&(arithmetic){reduce, divide}) > 0;
}
