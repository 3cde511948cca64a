/* The public calls on registered and shared memory. */
#include <unistd.h>

#include "api/device.h"
#include "engine/heap.h"

/* NULL if the job has none that can use pinned memory. */
static cv_link *direct_link(const covey_comm *comm)
{
    cv_link *link = comm->runtime->job.engine.links[CV_LINK_RDMA];
    return link && link->ops->direct ? link : NULL;
}

static covey_status pin(covey_comm *comm, const cv_pinned *memory, cv_error *error)
{
    cv_link *link = direct_link(comm);
    if (!link || memory->bytes == 0)
        return COVEY_OK;
    cv_driver_enter(&comm->runtime->driver);
    covey_status status = link->ops->direct->pin(link, memory, error);
    cv_driver_leave(&comm->runtime->driver);
    return status;
}

/* A refusal is no failure: the memory is then staged, as it would be without RDMA. */
static void pin_on_device(covey_comm *comm, const cv_device *device, cv_pinned memory)
{
    const covey_device *adapter = &device->adapter;
    cv_error error;
    if (!direct_link(comm))
        return;
    if (!adapter->export_memory ||
        adapter->export_memory(adapter->context, memory.data, memory.bytes, &memory.dmabuf,
                               &memory.dmabuf_offset, &(covey_why){""}) != COVEY_OK)
        memory.dmabuf = -1;
    if (pin(comm, &memory, &error) != COVEY_OK)
        cv_warn(&comm->runtime->options.log, "this memory of %s will be staged: %s", device->name,
                error.text);
    if (memory.dmabuf >= 0)
        close(memory.dmabuf);
}

covey_status covey_register(covey_comm *comm, void *data, size_t bytes)
{
    if (!comm || (!data && bytes > 0))
        return cv_bad_argument("covey_register: %s is NULL", comm ? "data" : "comm");
    if (bytes > PTRDIFF_MAX)
        return cv_bad_argument("covey_register: bytes is %zu, which no memory has", bytes);
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    const cv_device *device = cv_comm_device(comm);
    cv_buffer buffer = cv_buffer_plain(data, bytes);
    cv_pinned memory = {.data = data, .bytes = bytes, .dmabuf = -1};
    bool on_device;
    CV_TRY(cv_call_locate(device, "register", "data", &buffer, &on_device));
    if (!on_device)
        return pin(comm, &memory, cv_last_error());
    pin_on_device(comm, device, memory);
    return COVEY_OK;
}

covey_status covey_unregister(covey_comm *comm, void *data)
{
    if (!comm)
        return cv_bad_argument("covey_unregister: comm is NULL");
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_link *link = direct_link(comm);
    if (link) {
        cv_driver_enter(&comm->runtime->driver);
        link->ops->direct->unpin(link, data);
        cv_driver_leave(&comm->runtime->driver);
    }
    return COVEY_OK;
}

covey_status covey_alloc(covey_comm *comm, size_t bytes, void **data)
{
    if (data)
        *data = NULL;
    if (!comm || !data)
        return cv_bad_argument("covey_alloc: %s is NULL", comm ? "data" : "comm");
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_driver_enter(&comm->runtime->driver);
    *data = bytes <= PTRDIFF_MAX / 2 ? cv_heap_allocate(&comm->runtime->job.engine, bytes) : NULL;
    cv_driver_leave(&comm->runtime->driver);
    if (!*data)
        return cv_fail(cv_last_error(), COVEY_ERR_RESOURCE, "out of memory for %zu bytes", bytes);
    cv_error error;
    if (pin(comm, &(cv_pinned){.data = *data, .bytes = bytes, .dmabuf = -1}, &error) != COVEY_OK)
        cv_warn(&comm->runtime->options.log, "transfers will copy this memory: %s", error.text);
    return COVEY_OK;
}

covey_status covey_free(covey_comm *comm, void *data)
{
    if (!data)
        return COVEY_OK;
    bool in_job = comm && !cv_runtime_is_inherited(comm->runtime);
    if (in_job)
        covey_unregister(comm, data);
    cv_heap_discard(data);
    if (in_job) {
        cv_driver_enter(&comm->runtime->driver);
        cv_heap_forget(&comm->runtime->job.engine, data);
        cv_driver_leave(&comm->runtime->driver);
    }
    return COVEY_OK;
}
