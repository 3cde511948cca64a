/* Loads and launches the kernels of kernels.cu. */
#include "device/cuda/state.h"

#define BLOCK_THREADS 256
#define MOST_BLOCKS 512

extern const char cv_cuda_ptx[];

static covey_status launch(const cv_cuda *cuda, CUfunction kernel, size_t count, void **arguments,
                           covey_why *why)
{
    unsigned blocks = (unsigned)cv_min(count / BLOCK_THREADS + 1, MOST_BLOCKS);
    CV_TRY(cv_cuda_enter(cuda, why));
    return cv_cuda_leave(cuda,
                         CV_CUDA(cuda, why, cuLaunchKernel, kernel, blocks, 1, 1, BLOCK_THREADS, 1,
                                 1, 0, cuda->queues[COVEY_QUEUE_WITHIN], arguments, NULL));
}

static covey_status reduce(void *context, covey_dtype dtype, covey_op op, void *total,
                           const void *operand, size_t count, covey_why *why)
{
    const cv_cuda *cuda = context;
    void *arguments[] = {&dtype, &op, &total, &operand, &count};
    return launch(cuda, cuda->reduce, count, arguments, why);
}

static covey_status divide(void *context, covey_dtype dtype, void *data, size_t count, int ranks,
                           covey_why *why)
{
    const cv_cuda *cuda = context;
    void *arguments[] = {&dtype, &data, &count, &ranks};
    return launch(cuda, cuda->divide, count, arguments, why);
}

/* They are looked up now, which loads them: to load one later could wait for a running exchange. */
covey_status cv_cuda_offer_kernels(cv_cuda *cuda, covey_device *adapter, covey_why *why)
{
    CUmodule module;
    CUresult result = cuda->cuModuleLoadData(&module, cv_cuda_ptx);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return cv_why(why, COVEY_ERR_CONFIG,
                      "the driver is too old for kernels that were built with CUDA %d.%d",
                      CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
    CV_TRY(cv_cuda_result(cuda, "cuModuleLoadData", result, why));
    cuda->module = module;
    CV_TRY(CV_CUDA(cuda, why, cuModuleGetFunction, &cuda->reduce, module, "covey_reduce_kernel"));
    CV_TRY(CV_CUDA(cuda, why, cuModuleGetFunction, &cuda->divide, module, "covey_divide_kernel"));
    adapter->reduce = reduce;
    adapter->divide = divide;
    return COVEY_OK;
}
