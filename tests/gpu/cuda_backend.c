/* A program's own use of the CUDA driver. It declares the little that it needs, so needs no
 * toolkit. */
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpu/rig.h"

#define NOT_READY 600

static struct {
    int (*init)(unsigned flags);
    int (*count)(int *count);
    int (*get)(int *device, int ordinal);
    int (*retain)(void **context, int device);
    int (*release)(int device);
    int (*push)(void *context);
    int (*pop)(void **context);
    int (*allocate)(void **data, size_t bytes);
    int (*free)(void *data);
    int (*copy)(void *to, const void *from, size_t bytes, void *stream);
    int (*query)(void *stream);
} driver;

static int gpus, handles[FAKE_GPUS];
static void *contexts[FAKE_GPUS];

static void must(int result)
{
    if (result != 0) {
        fprintf(stderr, "a test's own call of the CUDA driver failed with %d\n", result);
        abort();
    }
}

static void enter(int gpu)
{
    must(driver.push(contexts[gpu % gpus]));
}

static void leave(int result)
{
    void *context;
    must(result);
    must(driver.pop(&context));
}

static covey_status attach(covey_comm *comm, int gpu)
{
    return covey_attach_cuda(comm, gpu % gpus);
}

static void *allocate_memory(int gpu, size_t bytes)
{
    void *data = NULL;
    enter(gpu);
    leave(driver.allocate(&data, bytes));
    return data;
}

static void release_memory(int gpu, void *data)
{
    enter(gpu);
    leave(driver.free(data));
}

static void upload(int gpu, void *to, const void *from, size_t bytes)
{
    enter(gpu);
    leave(driver.copy(to, from, bytes, NULL));
}

static void download(int gpu, void *to, const void *from, size_t bytes)
{
    upload(gpu, to, from, bytes);
    enter(gpu);
    int result;
    while ((result = driver.query(NULL)) == NOT_READY)
        sched_yield();
    leave(result);
}

const char *cuda_backend_open(backend *opened)
{
    static const char *const names[] = {"cuInit",
                                        "cuDeviceGetCount",
                                        "cuDeviceGet",
                                        "cuDevicePrimaryCtxRetain",
                                        "cuDevicePrimaryCtxRelease_v2",
                                        "cuCtxPushCurrent_v2",
                                        "cuCtxPopCurrent_v2",
                                        "cuMemAlloc_v2",
                                        "cuMemFree_v2",
                                        "cuMemcpyAsync",
                                        "cuStreamQuery"};
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *functions[LENGTH(names)];
    if (!library)
        return "there is no CUDA driver (libcuda.so.1)";
    for (size_t i = 0; i < LENGTH(names); i++) {
        functions[i] = dlsym(library, names[i]);
        if (!functions[i])
            return "the CUDA driver is too old";
    }
    memcpy(&driver, functions, sizeof driver);
    if (driver.init(0) != 0 || driver.count(&gpus) != 0 || gpus == 0)
        return "the CUDA driver finds no GPU";
    gpus = gpus < FAKE_GPUS ? gpus : FAKE_GPUS;
    for (int gpu = 0; gpu < gpus; gpu++) {
        must(driver.get(&handles[gpu], gpu));
        must(driver.retain(&contexts[gpu], handles[gpu]));
    }
    *opened = (backend){false, attach, allocate_memory, release_memory, upload, download};
    return NULL;
}

void cuda_backend_close(void)
{
    for (int gpu = 0; gpu < gpus; gpu++)
        must(driver.release(handles[gpu]));
}
