/* What the CUDA adapter's files share. None of it changes once the adapter is open. */
#ifndef CV_DEVICE_CUDA_STATE_H
#define CV_DEVICE_CUDA_STATE_H

#include <cuda.h>
#include <stdio.h>

#include "base/error.h"

/* cuda.h maps these names to the versions of them that it declares, and those are what is loaded.
 */
// clang-format off
#define CV_DRIVER_FUNCTIONS(X)                                                                     \
    X(cuInit) X(cuGetErrorName) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet)             \
    X(cuDeviceGetUuid) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain)                         \
    X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuPointerGetAttributes)  \
    X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemcpyAsync)                 \
    X(cuMemGetHandleForAddressRange) X(cuCtxGetStreamPriorityRange) X(cuStreamCreateWithPriority)  \
    X(cuStreamDestroy) X(cuStreamQuery) X(cuStreamIsCapturing) X(cuEventCreate) X(cuEventRecord)   \
    X(cuEventQuery) X(cuEventDestroy) X(cuModuleLoadData) X(cuModuleGetFunction)                   \
    X(cuModuleUnload) X(cuLaunchKernel) X(cuThreadExchangeStreamCaptureMode)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member
#define CV_FUNCTION_POINTER(name) __typeof__(name) *name;

#define CV_QUOTED(name) #name

typedef struct cv_cuda {
    CV_DRIVER_FUNCTIONS(CV_FUNCTION_POINTER)
    int ordinal;
    char name[32];
    CUdevice device;
    CUcontext context; /* the primary one, which the CUDA runtime uses too; NULL until retained */
    CUstream queues[COVEY_QUEUE_WITHIN + 1];

    CUmodule module;
    CUfunction reduce, divide;
    struct cv_nccl *nccl; /* given back with free() */
} cv_cuda;

#define cv_why(why, status, ...) (snprintf((why)->text, sizeof(why)->text, __VA_ARGS__), status)

/* driver.c. A library is never unloaded: its threads and exit handlers outlive any user. */
CV_MUST_USE covey_status cv_cuda_load_driver(cv_cuda *cuda, covey_why *why);
CV_MUST_USE covey_status cv_cuda_load_library(const char *file, void **library, covey_why *why);

/* Sets the function pointer at `slot`. */
CV_MUST_USE covey_status cv_cuda_find(void *library, const char *name, void *slot, covey_why *why);

/* Words what the driver's `function` returned, unless it is success. */
covey_status cv_cuda_result(const cv_cuda *cuda, const char *function, CUresult result,
                            covey_why *why);

#define CV_CUDA(cuda, why, function, ...)                                                          \
    cv_cuda_result(cuda, #function, (cuda)->function(__VA_ARGS__), why)

/* Every use of the device lies between these two, which leave the thread as it was. They do not
 * nest. The second passes `status` on. */
CV_MUST_USE covey_status cv_cuda_enter(const cv_cuda *cuda, covey_why *why);
covey_status cv_cuda_leave(const cv_cuda *cuda, covey_status status);

/* Between them: a stream that waits for no other. */
CV_MUST_USE covey_status cv_cuda_make_stream(const cv_cuda *cuda, CUstream *stream, covey_why *why);

/* Likewise. Each fills in its functions of the adapter; kernels.c and nccl.c. */
CV_MUST_USE covey_status cv_cuda_offer_kernels(cv_cuda *cuda, covey_device *adapter,
                                               covey_why *why);
CV_MUST_USE covey_status cv_cuda_offer_nccl(cv_cuda *cuda, covey_device *adapter, covey_why *why);

#endif
