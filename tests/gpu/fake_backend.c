/* A program's own use of the fake GPUs, with the test adapter. */
#include <sched.h>

#include "gpu/rig.h"

static covey_status attach(covey_comm *comm, int gpu)
{
    covey_device adapter = fake_adapter(gpu);
    covey_status status = covey_attach_device(comm, &adapter);
    if (status != COVEY_OK)
        adapter.destroy(adapter.context);
    return status;
}

static void release_memory(int gpu, void *data)
{
    (void)gpu;
    fake_release(data);
}

static void upload(int gpu, void *to, const void *from, size_t bytes)
{
    if (!fake_copy(fake_default_stream(gpu), to, from, bytes))
        fake_misuse("a test's own copy is wrong");
}

static void download(int gpu, void *to, const void *from, size_t bytes)
{
    upload(gpu, to, from, bytes);
    while (!fake_stream_is_idle(fake_default_stream(gpu)))
        sched_yield();
}

const backend on_fake_adapter = {true, attach, fake_allocate, release_memory, upload, download};
