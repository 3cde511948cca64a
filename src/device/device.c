#include "device/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/clock.h"

#define DRAIN_PAUSE (20 * CV_MICROSECOND)

covey_status cv_device_result(const cv_device *device, covey_status status, covey_why *why,
                              cv_error *error)
{
    if (status == COVEY_OK)
        return COVEY_OK;
    why->text[sizeof why->text - 1] = '\0';
    return cv_fail(error, status, "%s: %s", device->name,
                   why->text[0] ? why->text : "its adapter failed, and gave no reason");
}

/* ---- Its life -------------------------------------------------------------------------------- */

static covey_status check(const covey_device *adapter, cv_error *error)
{
    if (!adapter->name || !adapter->locate || !adapter->allocate || !adapter->release ||
        !adapter->copy || !adapter->mark_queue || !adapter->mark_stream || !adapter->reached ||
        !adapter->forget)
        return cv_fail(error, COVEY_ERR_ARGUMENT,
                       "the device lacks its name, or one of the functions from locate to forget");
    bool whole = adapter->reduce && adapter->divide && adapter->fabric_ticket &&
                 adapter->fabric_exchange && adapter->fabric_poll && adapter->fabric_close;
    if (adapter->fabric_open && !whole)
        return cv_fail(error, COVEY_ERR_ARGUMENT,
                       "the device has fabric_open, but lacks another function from reduce on");
    return COVEY_OK;
}

covey_status cv_device_create(const covey_device *given, cv_time patience, cv_device **created,
                              cv_error *error)
{
    covey_device adapter = {0};
    memcpy(&adapter, given, cv_min(given->struct_size, sizeof adapter));
    CV_TRY(check(&adapter, error));
    cv_device *device = calloc(1, sizeof *device);
    if (!device)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    snprintf(device->name, sizeof device->name, "%s", adapter.name);
    device->adapter = adapter;
    device->patience = patience;

    covey_why why = {""};
    void *pinned = NULL;
    covey_status status = adapter.allocate(adapter.context, 0, CV_PINNED_BYTES, &pinned, &why);
    if (cv_device_result(device, status, &why, error) != COVEY_OK) {
        free(device);
        return status;
    }
    device->pinned.base = pinned;
    pthread_mutex_init(&device->lock, NULL);
    cv_cond_init(&device->fewer_fabrics);
    *created = device;
    return COVEY_OK;
}

static bool await_fabrics(cv_device *device)
{
    cv_time deadline = cv_deadline(cv_clock_now(), device->patience);
    pthread_mutex_lock(&device->lock);
    while (device->fabrics > 0 && cv_clock_now() < deadline)
        cv_cond_wait_until(&device->fewer_fabrics, &device->lock, deadline);
    bool gone = device->fabrics == 0;
    pthread_mutex_unlock(&device->lock);
    return gone;
}

void cv_device_destroy(cv_device *device)
{
    /* What a hung device or thread may yet use is left to it. */
    if (!device || device->stuck || !await_fabrics(device))
        return;
    const covey_device *adapter = &device->adapter;
    adapter->release(adapter->context, 0, device->pinned.base);
    if (adapter->destroy)
        adapter->destroy(adapter->context);
    pthread_cond_destroy(&device->fewer_fabrics);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

/* ---- Memory ---------------------------------------------------------------------------------- */

covey_status cv_device_locate(const cv_device *device, const void *data, size_t bytes,
                              bool *on_device, cv_error *error)
{
    const covey_device *adapter = &device->adapter;
    covey_why why = {""};
    int found = 0;
    covey_status status =
        bytes ? adapter->locate(adapter->context, data, bytes, &found, &why) : COVEY_OK;
    *on_device = found != 0;
    return cv_device_result(device, status, &why, error);
}

covey_status cv_device_copy(const cv_device *device, covey_queue queue, void *to, const void *from,
                            size_t bytes, cv_error *error)
{
    if (device->stuck)
        return cv_fail(error, COVEY_ERR_SYSTEM, "%s has stopped working", device->name);
    const covey_device *adapter = &device->adapter;
    covey_why why = {""};
    covey_status status = adapter->copy(adapter->context, queue, to, from, bytes, &why);
    return cv_device_result(device, status, &why, error);
}

void cv_device_vacate(cv_device *device, cv_room *room)
{
    if (!device->stuck)
        cv_room_give_back(&device->pinned, room);
    *room = (cv_room){0};
}

/* ---- Marks ----------------------------------------------------------------------------------- */

covey_status cv_mark_queue(const cv_device *device, covey_queue queue, cv_mark *mark,
                           cv_error *error)
{
    const covey_device *adapter = &device->adapter;
    covey_why why = {""};
    covey_status status = adapter->mark_queue(adapter->context, queue, &mark->handle, &why);
    mark->pending = status == COVEY_OK;
    return cv_device_result(device, status, &why, error);
}

covey_status cv_mark_stream(const cv_device *device, void *stream, cv_mark *mark, cv_error *error)
{
    const covey_device *adapter = &device->adapter;
    covey_why why = {""};
    covey_status status = adapter->mark_stream(adapter->context, stream, &mark->handle, &why);
    mark->pending = status == COVEY_OK;
    return cv_device_result(device, status, &why, error);
}

covey_status cv_mark_poll(const cv_device *device, cv_mark *mark, cv_error *error)
{
    if (!mark->pending)
        return COVEY_OK;
    const covey_device *adapter = &device->adapter;
    covey_why why = {""};
    int reached = 0;
    covey_status status = adapter->reached(adapter->context, mark->handle, &reached, &why);
    if (status == COVEY_OK && reached)
        cv_mark_forget(device, mark);
    return cv_device_result(device, status, &why, error);
}

void cv_mark_forget(const cv_device *device, cv_mark *mark)
{
    if (mark->pending)
        device->adapter.forget(device->adapter.context, mark->handle);
    mark->pending = false;
}

/* A queue that reports a fault runs nothing more, which is as good as drained. One that only
 * lacks the memory for a mark still runs. */
static bool has_drained(const cv_device *device, covey_queue queue, cv_mark *mark)
{
    cv_error ignored;
    covey_status status = mark->pending ? COVEY_OK : cv_mark_queue(device, queue, mark, &ignored);
    if (status == COVEY_OK)
        status = cv_mark_poll(device, mark, &ignored);
    return status == COVEY_OK ? !mark->pending : status != COVEY_ERR_RESOURCE;
}

static bool await_queue(const cv_device *device, covey_queue queue, cv_time deadline)
{
    cv_mark mark = {0};
    bool drained;
    while (!(drained = has_drained(device, queue, &mark)) && cv_clock_now() < deadline)
        cv_clock_sleep(DRAIN_PAUSE);
    cv_mark_forget(device, &mark);
    return drained;
}

bool cv_device_await_queues(const cv_device *device)
{
    cv_time deadline = cv_deadline(cv_clock_now(), device->patience);
    return await_queue(device, COVEY_QUEUE_TO_HOST, deadline) &&
           await_queue(device, COVEY_QUEUE_TO_DEVICE, deadline) &&
           await_queue(device, COVEY_QUEUE_WITHIN, deadline);
}

void cv_device_drain(cv_device *device)
{
    device->stuck = device->stuck || !cv_device_await_queues(device);
}
