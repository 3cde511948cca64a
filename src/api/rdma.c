/* The public calls on RDMA devices and registered memory. */
#include <stdlib.h>
#include <unistd.h>

#include "api/device.h"
#include "link/links.h"

#define MOST_PORTS_ASKED 64

covey_status covey_rdma_devices(covey_rdma_device *devices, size_t capacity, size_t *count)
{
    if (!count || (!devices && capacity > 0))
        return cv_bad_argument("covey_rdma_devices: %s is NULL", count ? "devices" : "count");
    return cv_rdma_survey(devices, capacity, count, cv_last_error());
}

int covey_rdma_available(void)
{
    covey_rdma_device devices[MOST_PORTS_ASKED];
    size_t count;
    if (covey_rdma_devices(devices, MOST_PORTS_ASKED, &count) != COVEY_OK)
        return 0;
    for (size_t i = 0; i < cv_min(count, MOST_PORTS_ASKED); i++) {
        if (!devices[i].problem[0])
            return 1;
    }
    cv_error_set(cv_last_error(), COVEY_ERR_SYSTEM, COVEY_NO_PEER, "no RDMA port is ready: %s",
                 count ? devices[0].problem : "this machine has none");
    return 0;
}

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
    if (bytes > PTRDIFF_MAX ||
        posix_memalign(data, (size_t)sysconf(_SC_PAGESIZE), cv_max(bytes, 1)) != 0)
        return cv_fail(cv_last_error(), COVEY_ERR_RESOURCE, "out of memory for %zu bytes", bytes);
    cv_error error;
    if (pin(comm, &(cv_pinned){.data = *data, .bytes = bytes, .dmabuf = -1}, &error) != COVEY_OK)
        cv_warn(&comm->runtime->options.log, "transfers will copy this memory: %s", error.text);
    return COVEY_OK;
}

covey_status covey_free(covey_comm *comm, void *data)
{
    if (comm && data && !cv_runtime_is_inherited(comm->runtime))
        covey_unregister(comm, data);
    free(data);
    return COVEY_OK;
}
