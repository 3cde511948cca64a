/* Loads the CUDA driver, and words its failures. */
#include <dlfcn.h>
#include <string.h>

#include "device/cuda/state.h"

/* The first with every function that is used. */
#define OLDEST_DRIVER 11070

covey_status cv_cuda_load_library(const char *file, void **library, covey_why *why)
{
    *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    return *library ? COVEY_OK : cv_why(why, COVEY_ERR_CONFIG, "%.200s", dlerror());
}

covey_status cv_cuda_find(void *library, const char *name, void *slot, covey_why *why)
{
    void *function = dlsym(library, name);
    memcpy(slot, &function, sizeof function);
    return function ? COVEY_OK : cv_why(why, COVEY_ERR_CONFIG, "its library lacks %s", name);
}

static covey_status check_version(void *library, covey_why *why)
{
    CUresult (*get_version)(int *version);
    int version = 0;
    CV_TRY(cv_cuda_find(library, "cuDriverGetVersion", &get_version, why));
    CUresult result = get_version(&version);
    if (result != CUDA_SUCCESS)
        return cv_why(why, COVEY_ERR_CONFIG, "there is no driver: libcuda.so.1 %s (error %d)",
                      result == CUDA_ERROR_STUB_LIBRARY ? "is the toolkit's stub" : "does not work",
                      (int)result);
    if (version < OLDEST_DRIVER)
        return cv_why(why, COVEY_ERR_CONFIG,
                      "the driver is too old: it is for CUDA %d.%d, and %d.%d is needed",
                      version / 1000, version % 1000 / 10, OLDEST_DRIVER / 1000,
                      OLDEST_DRIVER % 1000 / 10);
    return COVEY_OK;
}

covey_status cv_cuda_load_driver(cv_cuda *cuda, covey_why *why)
{
#define ROW(name) {CV_QUOTED(name), offsetof(cv_cuda, name)},
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {CV_DRIVER_FUNCTIONS(ROW)};

    void *library;
    covey_why absent;
    if (cv_cuda_load_library("libcuda.so.1", &library, &absent) != COVEY_OK)
        return cv_why(why, COVEY_ERR_CONFIG, "there is no driver: %.200s", absent.text);
    CV_TRY(check_version(library, why));
    for (size_t i = 0; i < CV_COUNT_OF(functions); i++)
        CV_TRY(cv_cuda_find(library, functions[i].name, (char *)cuda + functions[i].offset, why));
    return CV_CUDA(cuda, why, cuInit, 0) == COVEY_OK ? COVEY_OK : COVEY_ERR_CONFIG;
}

covey_status cv_cuda_result(const cv_cuda *cuda, const char *function, CUresult result,
                            covey_why *why)
{
    if (result == CUDA_SUCCESS)
        return COVEY_OK;
    const char *name = NULL, *meaning = NULL;
    cuda->cuGetErrorName(result, &name);
    cuda->cuGetErrorString(result, &meaning);
    return cv_why(why, result == CUDA_ERROR_OUT_OF_MEMORY ? COVEY_ERR_RESOURCE : COVEY_ERR_SYSTEM,
                  "%s failed: %s (%s)", function, meaning ? meaning : "unknown error",
                  name ? name : "?");
}

/* While any thread captures a graph, a thread that is not relaxed may not so much as query an
 * event: the query fails, and ruins the capture. */
static _Thread_local CUstreamCaptureMode outer_mode;

covey_status cv_cuda_enter(const cv_cuda *cuda, covey_why *why)
{
    CV_TRY(CV_CUDA(cuda, why, cuCtxPushCurrent, cuda->context));
    outer_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuda->cuThreadExchangeStreamCaptureMode(&outer_mode);
    return COVEY_OK;
}

covey_status cv_cuda_leave(const cv_cuda *cuda, covey_status status)
{
    CUcontext popped;
    cuda->cuThreadExchangeStreamCaptureMode(&outer_mode);
    cuda->cuCtxPopCurrent(&popped);
    return status;
}

/* Other ranks wait for its work, so it goes before the program's own. */
covey_status cv_cuda_make_stream(const cv_cuda *cuda, CUstream *stream, covey_why *why)
{
    int least, greatest;
    CV_TRY(CV_CUDA(cuda, why, cuCtxGetStreamPriorityRange, &least, &greatest));
    return CV_CUDA(cuda, why, cuStreamCreateWithPriority, stream, CU_STREAM_NON_BLOCKING, greatest);
}
