/* The adapter for a CUDA device. This header needs no toolkit. Any thread. */
#ifndef CV_DEVICE_CUDA_ADAPTER_H
#define CV_DEVICE_CUDA_ADAPTER_H

#include <stdbool.h>

#include "base/error.h"
#include "base/log.h"

/* If `with_nccl` but NCCL or the kernels cannot be loaded, it warns and offers no fabric. */
CV_MUST_USE covey_status cv_cuda_open(int ordinal, bool with_nccl, const cv_log *log,
                                      covey_device *adapter, cv_error *error);

/* Whether cv_cuda_open made `adapter`, for that device. */
bool cv_cuda_is(const covey_device *adapter, int ordinal);

#endif
