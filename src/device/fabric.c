#include "device/fabric.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "os/clock.h"

/* An exchange takes tens of microseconds, unless it waits for another seat. */
#define EAGER_POLLS 200
#define POLL_PAUSE (50 * CV_MICROSECOND)

struct cv_fabric {
    cv_device *device;
    int seats, seat;
    size_t bytes;

    /* The thread's, but for what a finished task hands over. */
    void *memory;
    void *handle;
    bool open;
    uint8_t ticket[COVEY_TICKET_BYTES];
    cv_error error;

    pthread_mutex_t lock;
    pthread_cond_t work;
    uint64_t asked; /* under the lock */
    atomic_bool closing;
    _Atomic uint64_t done;
    atomic_bool failed;

    const cv_order *queue[CV_FABRIC_ORDERS]; /* by task */
    cv_order orders[CV_FABRIC_ORDERS];
};

/* ---- Its thread ------------------------------------------------------------------------------ */

static covey_status prepare(cv_fabric *fabric, covey_why *why)
{
    const covey_device *adapter = &fabric->device->adapter;
    void *memory;
    CV_TRY(adapter->allocate(adapter->context, 1, fabric->bytes, &memory, why));
    fabric->memory = memory;
    if (fabric->seats == 1 || fabric->seat > 0)
        return COVEY_OK;
    return adapter->fabric_ticket(adapter->context, fabric->ticket, why);
}

/* The request that waits for the task keeps the deadline, and closes the fabric at it. */
static covey_status await_done(cv_fabric *fabric, covey_why *why)
{
    for (unsigned polls = 0; !atomic_load(&fabric->closing); polls++) {
        int done = 0;
        CV_TRY(fabric->device->adapter.fabric_poll(fabric->handle, &done, why));
        if (done)
            break;
        if (polls < EAGER_POLLS)
            cv_thread_yield();
        else
            cv_clock_sleep(POLL_PAUSE);
    }
    return COVEY_OK;
}

static covey_status carry_out(cv_fabric *fabric, uint64_t task, covey_why *why)
{
    const covey_device *adapter = &fabric->device->adapter;
    if (task == CV_FABRIC_PREPARED)
        return prepare(fabric, why);
    if (fabric->seats == 1)
        return COVEY_OK;
    if (task == CV_FABRIC_OPENED) {
        CV_TRY(adapter->fabric_open(adapter->context, fabric->ticket, fabric->seats, fabric->seat,
                                    &fabric->handle, why));
        fabric->open = true;
    } else {
        const cv_order *order = fabric->queue[task % CV_FABRIC_ORDERS];
        CV_TRY(adapter->fabric_exchange(fabric->handle, order->moves, order->count, why));
    }
    return await_done(fabric, why);
}

/* Returns false if it is to close instead. */
static bool await_task(cv_fabric *fabric, uint64_t task)
{
    pthread_mutex_lock(&fabric->lock);
    while (!atomic_load(&fabric->closing) && (fabric->asked < task || atomic_load(&fabric->failed)))
        pthread_cond_wait(&fabric->work, &fabric->lock);
    bool closing = atomic_load(&fabric->closing);
    pthread_mutex_unlock(&fabric->lock);
    return !closing;
}

static void destroy(cv_fabric *fabric)
{
    cv_device *device = fabric->device;
    const covey_device *adapter = &device->adapter;
    if (fabric->open)
        adapter->fabric_close(fabric->handle);
    if (fabric->memory && cv_device_await_queues(device))
        adapter->release(adapter->context, 1, fabric->memory);
    pthread_cond_destroy(&fabric->work);
    pthread_mutex_destroy(&fabric->lock);
    free(fabric);

    pthread_mutex_lock(&device->lock);
    device->fabrics--;
    pthread_cond_signal(&device->fewer_fabrics);
    pthread_mutex_unlock(&device->lock);
}

static void *run(void *argument)
{
    cv_fabric *fabric = argument;
    for (uint64_t task = CV_FABRIC_PREPARED; await_task(fabric, task); task++) {
        covey_why why = {""};
        covey_status status = carry_out(fabric, task, &why);
        if (cv_device_result(fabric->device, status, &why, &fabric->error) == COVEY_OK)
            atomic_store(&fabric->done, task);
        else
            atomic_store(&fabric->failed, true);
    }
    destroy(fabric);
    return NULL;
}

/* ---- The engine's side ----------------------------------------------------------------------- */

covey_status cv_fabric_start(cv_device *device, int seats, int seat, size_t bytes,
                             cv_fabric **started, cv_error *error)
{
    cv_fabric *fabric = calloc(1, sizeof *fabric);
    if (!fabric)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    fabric->device = device;
    fabric->seats = seats;
    fabric->seat = seat;
    fabric->bytes = bytes;
    fabric->asked = CV_FABRIC_PREPARED;
    pthread_mutex_init(&fabric->lock, NULL);
    cv_cond_init(&fabric->work);
    pthread_mutex_lock(&device->lock);
    device->fabrics++;
    pthread_mutex_unlock(&device->lock);

    pthread_t thread;
    covey_status status = cv_thread_start(&thread, "covey-fabric", run, fabric, error);
    if (status != COVEY_OK) {
        destroy(fabric);
        return status;
    }
    pthread_detach(thread);
    *started = fabric;
    return COVEY_OK;
}

uint8_t *cv_fabric_memory(const cv_fabric *fabric)
{
    return fabric->memory;
}

uint8_t *cv_fabric_ticket(cv_fabric *fabric)
{
    return fabric->ticket;
}

cv_order *cv_fabric_order(cv_fabric *fabric, size_t index)
{
    return &fabric->orders[index];
}

uint64_t cv_fabric_exchange(cv_fabric *fabric, const cv_order *order)
{
    pthread_mutex_lock(&fabric->lock);
    uint64_t task = ++fabric->asked;
    fabric->queue[task % CV_FABRIC_ORDERS] = order;
    pthread_cond_signal(&fabric->work);
    pthread_mutex_unlock(&fabric->lock);
    return task;
}

void cv_fabric_open(cv_fabric *fabric)
{
    cv_fabric_exchange(fabric, NULL);
}

covey_status cv_fabric_poll(cv_fabric *fabric, uint64_t task, bool *done, cv_error *error)
{
    *done = atomic_load(&fabric->done) >= task;
    if (*done || !atomic_load(&fabric->failed))
        return COVEY_OK;
    *error = fabric->error;
    return error->status;
}

void cv_fabric_close(cv_fabric *fabric)
{
    if (!fabric)
        return;
    pthread_mutex_lock(&fabric->lock);
    atomic_store(&fabric->closing, true);
    pthread_cond_signal(&fabric->work);
    pthread_mutex_unlock(&fabric->lock);
}
