/* Stands in for the adapter in a build without the toolkit. */
#include "device/cuda/adapter.h"

covey_status cv_cuda_open(int ordinal, bool with_nccl, const cv_log *log, covey_device *adapter,
                          cv_error *error)
{
    (void)ordinal, (void)with_nccl, (void)log, (void)adapter;
    return cv_fail(error, COVEY_ERR_CONFIG,
                   "this library was built without CUDA: build it where nvcc is installed");
}

bool cv_cuda_is(const covey_device *adapter, int ordinal)
{
    (void)adapter, (void)ordinal;
    return false;
}
