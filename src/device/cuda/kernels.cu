/* The two kernels. Every thread of a launch takes the same branches in them. */
#include "device/cuda/arithmetic.h"

static __device__ size_t first_index()
{
    return (size_t)blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ size_t all_threads()
{
    return (size_t)gridDim.x * blockDim.x;
}

extern "C" __global__ void covey_reduce_kernel(covey_dtype dtype, covey_op op, void *total,
                                               const void *operand, size_t count)
{
    for (size_t i = first_index(); i < count; i += all_threads())
        cv_element_reduce(dtype, op, total, operand, i);
}

extern "C" __global__ void covey_divide_kernel(covey_dtype dtype, void *data, size_t count,
                                               int ranks)
{
    for (size_t i = first_index(); i < count; i += all_threads())
        cv_element_divide(dtype, data, i, ranks);
}
