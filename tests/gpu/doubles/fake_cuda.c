/*
 * A test double of libcuda.so.1, on the fake GPUs, built against the real header. It has no
 * function that synchronises a device, so an adapter that wanted one could not load it.
 */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu/doubles/fake_gpu.h"

#define REQUIRE(condition, error)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return CUDA_ERROR_##error;                                                             \
    } while (0)

#define REQUIRE_CONTEXT() REQUIRE(depth > 0, INVALID_CONTEXT)
#define REQUIRE_NO_CAPTURE()                                                                       \
    REQUIRE(!fake.captured || capture_mode != CU_STREAM_CAPTURE_MODE_GLOBAL,                       \
            STREAM_CAPTURE_UNSUPPORTED)
#define DEEPEST 4

struct CUctx_st {
    atomic_int retained;
};

struct CUevent_st {
    int gpu;
    fake_event *event;
};

struct CUfunc_st {
    int gpu;
    bool divides;
};

struct CUmod_st {
    const char *ptx;
    struct CUfunc_st functions[2];
};

static atomic_bool initialised;
static struct CUctx_st contexts[FAKE_GPUS];
static _Thread_local CUcontext stack[DEEPEST];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static int current_gpu(void)
{
    return (int)(stack[depth - 1] - contexts);
}

static fake_stream *stream_of(CUstream stream)
{
    return stream ? (fake_stream *)stream : fake_default_stream(current_gpu());
}

static void *pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

/* ---- Devices and contexts -------------------------------------------------------------------- */

CUresult cuDriverGetVersion(int *version)
{
    *version = fake.driver_version ? fake.driver_version : CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    REQUIRE(flags == 0, INVALID_VALUE);
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "another error";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **meaning)
{
    *meaning = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "the device has a fault" : "it was misused";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    REQUIRE(initialised, NOT_INITIALIZED);
    *count = FAKE_GPUS;
    return CUDA_SUCCESS;
}

/* A handle is not an ordinal. */
#define HANDLE_OF_FIRST 100
#define REQUIRE_DEVICE(device)                                                                     \
    REQUIRE((unsigned)((device)-HANDLE_OF_FIRST) < FAKE_GPUS, INVALID_DEVICE)

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    REQUIRE(initialised, NOT_INITIALIZED);
    *device = HANDLE_OF_FIRST + ordinal;
    REQUIRE_DEVICE(*device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *id, CUdevice device)
{
    REQUIRE_DEVICE(device);
    *id = (CUuuid){.bytes[15] = (char)device};
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    REQUIRE_DEVICE(device);
    *value = attribute == CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING ||
             attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    REQUIRE_DEVICE(device);
    *context = &contexts[device - HANDLE_OF_FIRST];
    (*context)->retained++;
    fake.objects++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    REQUIRE_DEVICE(device);
    if (contexts[device - HANDLE_OF_FIRST].retained-- == 0)
        fake_misuse("a context was released that was not retained");
    fake.objects--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    REQUIRE(context && context->retained > 0, INVALID_CONTEXT);
    if (depth == DEEPEST)
        fake_misuse("contexts are pushed and not popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    if (depth == 0)
        fake_misuse("a context was popped that was not pushed");
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    REQUIRE_CONTEXT();
    *device = current_gpu();
    return CUDA_SUCCESS;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *asked, void **answers,
                                CUdeviceptr address)
{
    REQUIRE_CONTEXT();
    int owner = fake_owner(pointer(address));
    for (unsigned i = 0; i < count; i++) {
        if (asked[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && owner == FAKE_PAGEABLE)
            *(unsigned *)answers[i] = 0;
        else if (asked[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)answers[i] = owner >= 0 ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        else if (asked[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            *(int *)answers[i] = owner == FAKE_PINNED ? 0 : owner;
        else if (asked[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
            *(bool *)answers[i] = false;
        else
            return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    REQUIRE_CONTEXT();
    REQUIRE_NO_CAPTURE();
    REQUIRE(bytes > 0, INVALID_VALUE);
    *address = (uintptr_t)fake_allocate(current_gpu(), bytes);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address)
{
    REQUIRE_CONTEXT();
    REQUIRE_NO_CAPTURE();
    REQUIRE(fake_owner(pointer(address)) == current_gpu(), INVALID_VALUE);
    fake_release(pointer(address));
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **data, size_t bytes, unsigned flags)
{
    REQUIRE_CONTEXT();
    REQUIRE_NO_CAPTURE();
    REQUIRE(flags == 0, INVALID_VALUE);
    *data = fake_allocate(FAKE_PINNED, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *data)
{
    REQUIRE_CONTEXT();
    REQUIRE_NO_CAPTURE();
    REQUIRE(fake_owner(data) == FAKE_PINNED, INVALID_VALUE);
    fake_release(data);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    REQUIRE_CONTEXT();
    REQUIRE(fake_stream_gpu(stream_of(stream)) == current_gpu(), INVALID_HANDLE);
    REQUIRE(fake_copy(stream_of(stream), pointer(to), pointer(from), bytes), INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t bytes,
                                       CUmemRangeHandleType type, unsigned long long flags)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    REQUIRE_CONTEXT();
    REQUIRE(type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags == 0, INVALID_VALUE);
    REQUIRE(address % page == 0 && bytes % page == 0 && bytes > 0, INVALID_VALUE);
    *(int *)handle = memfd_create("fake dma-buf", MFD_CLOEXEC);
    REQUIRE(ftruncate(*(int *)handle, (off_t)bytes) == 0, OPERATING_SYSTEM);
    return CUDA_SUCCESS;
}

/* ---- Streams and events ---------------------------------------------------------------------- */

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    REQUIRE_CONTEXT();
    *least = 0;
    *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    REQUIRE_CONTEXT();
    if (flags != CU_STREAM_NON_BLOCKING || priority > 0)
        fake_misuse("a stream was made that waits for the default one");
    *stream = (CUstream)fake_stream_create(current_gpu());
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    REQUIRE_CONTEXT();
    fake_stream_destroy((fake_stream *)stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    REQUIRE_CONTEXT();
    REQUIRE_NO_CAPTURE();
    return fake_stream_is_idle(stream_of(stream)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    REQUIRE_CONTEXT();
    REQUIRE(stream || !fake.captured_blocks, STREAM_CAPTURE_IMPLICIT);
    *status = stream && (fake_stream *)stream == fake.captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                               : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode last = capture_mode;
    capture_mode = *mode;
    *mode = last;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    REQUIRE_CONTEXT();
    REQUIRE(flags == CU_EVENT_DISABLE_TIMING, INVALID_VALUE);
    REQUIRE(fake.events_refused <= 0 || fake.events_refused-- <= 0, OUT_OF_MEMORY);
    REQUIRE(*event = malloc(sizeof **event), OUT_OF_MEMORY);
    **event = (struct CUevent_st){current_gpu(), fake_event_create()};
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    REQUIRE_CONTEXT();
    REQUIRE(fake_stream_gpu(stream_of(stream)) == event->gpu, INVALID_HANDLE);
    fake_event_record(event->event, stream_of(stream));
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    REQUIRE_CONTEXT();
    REQUIRE_NO_CAPTURE();
    bool reached = fake_event_is_reached(event->event);
    REQUIRE(!fake_event_is_broken(event->event), ILLEGAL_ADDRESS);
    return reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventDestroy(CUevent event)
{
    REQUIRE_CONTEXT();
    fake_event_destroy(event->event);
    free(event);
    return CUDA_SUCCESS;
}

/* ---- Kernels, which run the same arithmetic on the host -------------------------------------- */

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    REQUIRE_CONTEXT();
    REQUIRE(strstr(image, ".version") && strstr(image, ".target"), INVALID_IMAGE);
    REQUIRE(!fake.old_compiler, UNSUPPORTED_PTX_VERSION);
    REQUIRE(*module = malloc(sizeof **module), OUT_OF_MEMORY);
    **module = (struct CUmod_st){image, {{current_gpu(), false}, {current_gpu(), true}}};
    fake.objects++;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    char entry[64];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    REQUIRE_CONTEXT();
    REQUIRE(strstr(module->ptx, entry), NOT_FOUND);
    *function = &module->functions[strstr(name, "divide") != NULL];
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    REQUIRE_CONTEXT();
    free(module);
    fake.objects--;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **given, void **extra)
{
    REQUIRE_CONTEXT();
    REQUIRE(function->gpu == current_gpu(), INVALID_HANDLE);
    REQUIRE(grid_x > 0 && block_x > 0 && block_x <= 1024 && !shared && !extra, INVALID_VALUE);
    REQUIRE(grid_y * grid_z * block_y * block_z == 1, INVALID_VALUE);
    covey_dtype dtype = *(covey_dtype *)given[0];
    if (function->divides)
        fake_divide(stream_of(stream), dtype, *(void **)given[1], *(size_t *)given[2],
                    *(int *)given[3]);
    else
        fake_reduce(stream_of(stream), dtype, *(covey_op *)given[1], *(void **)given[2],
                    *(void **)given[3], *(size_t *)given[4]);
    return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
