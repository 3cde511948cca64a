/* Memory, copies and marks on the driver API. Nothing here synchronises a stream or the device. */
#include "device/cuda/adapter.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/cuda/state.h"

/* ---- Memory ---------------------------------------------------------------------------------- */

static covey_status locate_byte(const cv_cuda *cuda, CUdeviceptr address, int *on_device,
                                covey_why *why)
{
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0, managed = 0;
    int ordinal = 0;
    void *answers[] = {&type, &managed, &ordinal};
    /* Memory that the driver does not know gets zeros, or this. */
    CUresult result = cuda->cuPointerGetAttributes(CV_COUNT_OF(asked), asked, answers, address);
    if (result != CUDA_ERROR_INVALID_CONTEXT)
        CV_TRY(cv_cuda_result(cuda, "cuPointerGetAttributes", result, why));
    *on_device = managed || type == CU_MEMORYTYPE_DEVICE;
    if (*on_device && !managed && ordinal != cuda->ordinal)
        return cv_why(why, COVEY_ERR_ARGUMENT, "the memory belongs to CUDA device %d", ordinal);
    return COVEY_OK;
}

static covey_status locate_ends(const cv_cuda *cuda, CUdeviceptr start, size_t bytes,
                                int *on_device, covey_why *why)
{
    int ends_there = 0;
    CV_TRY(locate_byte(cuda, start, on_device, why));
    if (*on_device && (locate_byte(cuda, start + bytes - 1, &ends_there, why) || !ends_there))
        return cv_why(why, COVEY_ERR_ARGUMENT, "%zu bytes run past the end of its memory", bytes);
    return COVEY_OK;
}

static covey_status locate(void *context, const void *data, size_t bytes, int *on_device,
                           covey_why *why)
{
    CV_TRY(cv_cuda_enter(context, why));
    return cv_cuda_leave(context, locate_ends(context, (uintptr_t)data, bytes, on_device, why));
}

static covey_status allocate(void *context, int on_device, size_t bytes, void **data,
                             covey_why *why)
{
    const cv_cuda *cuda = context;
    CUdeviceptr address = 0;
    CV_TRY(cv_cuda_enter(cuda, why));
    covey_status status = on_device ? CV_CUDA(cuda, why, cuMemAlloc, &address, bytes)
                                    : CV_CUDA(cuda, why, cuMemHostAlloc, data, bytes, 0);
    if (on_device)
        *data = (void *)(uintptr_t)address;
    if (status == COVEY_ERR_RESOURCE)
        snprintf(why->text, sizeof why->text, "%s memory is exhausted: %zu bytes were needed",
                 on_device ? "device" : "pinned", bytes);
    return cv_cuda_leave(cuda, status);
}

static void release(void *context, int on_device, void *data)
{
    const cv_cuda *cuda = context;
    if (cv_cuda_enter(cuda, &(covey_why){""}) != COVEY_OK)
        return;
    if (on_device)
        cuda->cuMemFree((uintptr_t)data);
    else
        cuda->cuMemFreeHost(data);
    cv_cuda_leave(cuda, COVEY_OK);
}

static covey_status export_memory(void *context, const void *data, size_t bytes, int *fd,
                                  uint64_t *offset, covey_why *why)
{
    const cv_cuda *cuda = context;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    *offset = (uintptr_t)data % page;
    size_t pages = (*offset + bytes + page - 1) / page;
    CV_TRY(cv_cuda_enter(cuda, why));
    return cv_cuda_leave(cuda, CV_CUDA(cuda, why, cuMemGetHandleForAddressRange, fd,
                                       (uintptr_t)data - *offset, pages * page,
                                       CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
}

/* ---- Queues ---------------------------------------------------------------------------------- */

static covey_status copy(void *context, covey_queue queue, void *to, const void *from, size_t bytes,
                         covey_why *why)
{
    const cv_cuda *cuda = context;
    CV_TRY(cv_cuda_enter(cuda, why));
    return cv_cuda_leave(cuda, CV_CUDA(cuda, why, cuMemcpyAsync, (uintptr_t)to, (uintptr_t)from,
                                       bytes, cuda->queues[queue]));
}

static covey_status record(const cv_cuda *cuda, CUstream stream, void **mark, covey_why *why)
{
    CUevent event;
    CV_TRY(CV_CUDA(cuda, why, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
    CUresult result = cuda->cuEventRecord(event, stream);
    if (result == CUDA_SUCCESS)
        *mark = event;
    else
        cuda->cuEventDestroy(event);
    if (result == CUDA_ERROR_INVALID_HANDLE)
        return cv_why(why, COVEY_ERR_ARGUMENT, "the stream belongs to another device or context");
    return cv_cuda_result(cuda, "cuEventRecord", result, why);
}

static covey_status mark_queue(void *context, covey_queue queue, void **mark, covey_why *why)
{
    const cv_cuda *cuda = context;
    CV_TRY(cv_cuda_enter(cuda, why));
    return cv_cuda_leave(cuda, record(cuda, cuda->queues[queue], mark, why));
}

static covey_status mark_stream(void *context, void *stream, void **mark, covey_why *why)
{
    const cv_cuda *cuda = context;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CV_TRY(cv_cuda_enter(cuda, why));
    CUresult result = cuda->cuStreamIsCapturing(stream, &capture);
    covey_status status = cv_cuda_result(cuda, "cuStreamIsCapturing", result, why);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        status = cv_why(why, COVEY_ERR_ARGUMENT,
                        "the default stream waits for one that is being captured into a graph");
    else if (status == COVEY_OK && capture != CU_STREAM_CAPTURE_STATUS_NONE)
        status = cv_why(why, COVEY_ERR_ARGUMENT, "the stream is being captured into a graph");
    return cv_cuda_leave(cuda, status == COVEY_OK ? record(cuda, stream, mark, why) : status);
}

static covey_status reached(void *context, void *mark, int *is_reached, covey_why *why)
{
    const cv_cuda *cuda = context;
    CV_TRY(cv_cuda_enter(cuda, why));
    CUresult result = cuda->cuEventQuery(mark);
    *is_reached = result == CUDA_SUCCESS;
    if (result == CUDA_ERROR_NOT_READY)
        return cv_cuda_leave(cuda, COVEY_OK);
    return cv_cuda_leave(cuda, cv_cuda_result(cuda, "cuEventQuery", result, why));
}

static void forget(void *context, void *mark)
{
    const cv_cuda *cuda = context;
    if (cv_cuda_enter(cuda, &(covey_why){""}) != COVEY_OK)
        return;
    cuda->cuEventDestroy(mark);
    cv_cuda_leave(cuda, COVEY_OK);
}

/* ---- Its life -------------------------------------------------------------------------------- */

static void destroy(void *context)
{
    cv_cuda *cuda = context;
    if (cuda->context && cv_cuda_enter(cuda, &(covey_why){""}) == COVEY_OK) {
        if (cuda->module)
            cuda->cuModuleUnload(cuda->module);
        for (size_t i = 0; i < CV_COUNT_OF(cuda->queues) && cuda->queues[i]; i++)
            cuda->cuStreamDestroy(cuda->queues[i]);
        cv_cuda_leave(cuda, COVEY_OK);
    }
    if (cuda->context)
        cuda->cuDevicePrimaryCtxRelease(cuda->device);
    free(cuda->nccl);
    free(cuda);
}

static covey_status find_device(cv_cuda *cuda, covey_device *adapter, covey_why *why)
{
    int count, unified, exports = 0;
    CUuuid id;
    CV_TRY(cv_cuda_load_driver(cuda, why));
    CV_TRY(CV_CUDA(cuda, why, cuDeviceGetCount, &count));
    if (cuda->ordinal < 0 || cuda->ordinal >= count)
        return cv_why(why, COVEY_ERR_ARGUMENT, "there is no such device: this process sees %d",
                      count);
    CV_TRY(CV_CUDA(cuda, why, cuDeviceGet, &cuda->device, cuda->ordinal));
    CV_TRY(CV_CUDA(cuda, why, cuDeviceGetUuid, &id, cuda->device));
    memcpy(adapter->id, id.bytes, sizeof adapter->id);
    CV_TRY(CV_CUDA(cuda, why, cuDeviceGetAttribute, &unified,
                   CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, cuda->device));
    if (!unified)
        return cv_why(why, COVEY_ERR_CONFIG, "it lacks unified addressing");
    cuda->cuDeviceGetAttribute(&exports, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, cuda->device);
    adapter->export_memory = exports ? export_memory : NULL;
    return COVEY_OK;
}

static covey_status open_device(cv_cuda *cuda, bool with_nccl, const cv_log *log,
                                covey_device *adapter, covey_why *why)
{
    CUcontext context;
    CV_TRY(find_device(cuda, adapter, why));
    CV_TRY(CV_CUDA(cuda, why, cuDevicePrimaryCtxRetain, &context, cuda->device));
    cuda->context = context;
    CV_TRY(cv_cuda_enter(cuda, why));
    covey_status status = COVEY_OK;
    for (size_t i = 0; i < CV_COUNT_OF(cuda->queues) && status == COVEY_OK; i++)
        status = cv_cuda_make_stream(cuda, &cuda->queues[i], why);
    if (status == COVEY_OK && with_nccl &&
        (cv_cuda_offer_kernels(cuda, adapter, why) != COVEY_OK ||
         cv_cuda_offer_nccl(cuda, adapter, why) != COVEY_OK))
        cv_warn(log, "%s does without NCCL: %s", cuda->name, why->text);
    return cv_cuda_leave(cuda, status);
}

covey_status cv_cuda_open(int ordinal, bool with_nccl, const cv_log *log, covey_device *adapter,
                          cv_error *error)
{
    cv_cuda *cuda = calloc(1, sizeof *cuda);
    if (!cuda)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    cuda->ordinal = ordinal;
    snprintf(cuda->name, sizeof cuda->name, "CUDA device %d", ordinal);
    *adapter = (covey_device){.struct_size = sizeof *adapter,
                              .name = cuda->name,
                              .context = cuda,
                              .locate = locate,
                              .allocate = allocate,
                              .release = release,
                              .copy = copy,
                              .mark_queue = mark_queue,
                              .mark_stream = mark_stream,
                              .reached = reached,
                              .forget = forget,
                              .destroy = destroy};
    covey_why why = {""};
    covey_status status = open_device(cuda, with_nccl, log, adapter, &why);
    if (status != COVEY_OK) {
        cv_error_set(error, status, COVEY_NO_PEER, "%s: %s", cuda->name, why.text);
        destroy(cuda);
    }
    return status;
}

bool cv_cuda_is(const covey_device *adapter, int ordinal)
{
    return adapter->locate == locate && ((const cv_cuda *)adapter->context)->ordinal == ordinal;
}
