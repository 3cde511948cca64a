/* A test double: an adapter for the fake GPUs, written against covey.h alone. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpu/doubles/fake_gpu.h"

#define QUEUES (COVEY_QUEUE_WITHIN + 1)

typedef struct state {
    int gpu;
    fake_stream *queues[QUEUES];
} state;

typedef struct fabric {
    fake_seat *seat;
    fake_stream *stream;
} fabric;

static covey_status say(covey_why *why, covey_status status, const char *text)
{
    snprintf(why->text, sizeof why->text, "%s", text);
    return status;
}

static covey_status locate(void *context, const void *data, size_t bytes, int *on_device,
                           covey_why *why)
{
    (void)bytes;
    *on_device = fake_owner(data) >= 0;
    if (*on_device && fake_owner(data) != ((state *)context)->gpu)
        return say(why, COVEY_ERR_ARGUMENT, "the memory belongs to another device");
    return COVEY_OK;
}

static covey_status take(void *context, int on_device, size_t bytes, void **data, covey_why *why)
{
    *data = fake_allocate(on_device ? ((state *)context)->gpu : FAKE_PINNED, bytes);
    return *data ? COVEY_OK : say(why, COVEY_ERR_RESOURCE, "device memory is exhausted");
}

static void release(void *context, int on_device, void *data)
{
    (void)context;
    if ((fake_owner(data) >= 0) != on_device)
        fake_misuse("memory was released as the wrong kind");
    fake_release(data);
}

static covey_status copy(void *context, covey_queue queue, void *to, const void *from, size_t bytes,
                         covey_why *why)
{
    if ((fake_owner(to) < 0) != (queue == COVEY_QUEUE_TO_HOST) ||
        (fake_owner(from) < 0) != (queue == COVEY_QUEUE_TO_DEVICE))
        fake_misuse("a copy was put on the wrong queue");
    if (!fake_copy(((state *)context)->queues[queue], to, from, bytes))
        return say(why, COVEY_ERR_SYSTEM, "a copy leaves its allocation");
    return COVEY_OK;
}

static covey_status mark_stream(void *context, void *stream, void **mark, covey_why *why)
{
    (void)why;
    *mark = fake_event_create();
    fake_event_record(*mark, stream ? stream : fake_default_stream(((state *)context)->gpu));
    return COVEY_OK;
}

static covey_status mark_queue(void *context, covey_queue queue, void **mark, covey_why *why)
{
    return mark_stream(context, ((state *)context)->queues[queue], mark, why);
}

static covey_status reached(void *context, void *mark, int *is_reached, covey_why *why)
{
    (void)context;
    *is_reached = fake_event_is_reached(mark);
    return fake_event_is_broken(mark) ? say(why, COVEY_ERR_SYSTEM, "the device has a fault")
                                      : COVEY_OK;
}

static void forget(void *context, void *mark)
{
    (void)context;
    fake_event_destroy(mark);
}

static covey_status export_memory(void *context, const void *data, size_t bytes, int *fd,
                                  uint64_t *offset, covey_why *why)
{
    (void)context, (void)data, (void)bytes, (void)why;
    *fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    *offset = 0;
    return COVEY_OK;
}

static void destroy(void *context)
{
    state *own = context;
    for (size_t i = 0; i < QUEUES; i++)
        fake_stream_destroy(own->queues[i]);
    free(own);
}

/* ---- Its fabric ------------------------------------------------------------------------------ */

static covey_status reduce(void *context, covey_dtype dtype, covey_op op, void *total,
                           const void *operand, size_t count, covey_why *why)
{
    (void)why;
    fake_reduce(((state *)context)->queues[COVEY_QUEUE_WITHIN], dtype, op, total, operand, count);
    return COVEY_OK;
}

static covey_status divide(void *context, covey_dtype dtype, void *data, size_t count, int ranks,
                           covey_why *why)
{
    (void)why;
    fake_divide(((state *)context)->queues[COVEY_QUEUE_WITHIN], dtype, data, count, ranks);
    return COVEY_OK;
}

static covey_status make_ticket(void *context, void *ticket, covey_why *why)
{
    (void)context, (void)why;
    fake_ticket(ticket);
    return COVEY_OK;
}

static covey_status open_fabric(void *context, const void *ticket, int seats, int seat,
                                void **handle, covey_why *why)
{
    (void)why;
    int gpu = ((state *)context)->gpu;
    fabric *own = *handle = fake_make(sizeof *own);
    *own = (fabric){fake_seat_take(ticket, seats, seat, gpu), fake_stream_create(gpu)};
    return COVEY_OK;
}

static covey_status exchange(void *handle, const covey_move *moves, size_t count, covey_why *why)
{
    (void)why;
    fake_exchange(((fabric *)handle)->seat, ((fabric *)handle)->stream, moves, count);
    return COVEY_OK;
}

static covey_status poll_fabric(void *handle, int *done, covey_why *why)
{
    const fabric *own = handle;
    *done = fake_seats_are_full(own->seat) && fake_stream_is_idle(own->stream);
    return fake.fabric_fails ? say(why, COVEY_ERR_SYSTEM, "the fabric has a fault") : COVEY_OK;
}

static void close_fabric(void *handle)
{
    fabric *own = handle;
    fake_seat_abort(own->seat);
    fake_stream_destroy(own->stream);
    free(own);
}

covey_device fake_adapter(int gpu)
{
    state *own = fake_make(sizeof *own);
    own->gpu = gpu;
    for (size_t i = 0; i < QUEUES; i++)
        own->queues[i] = fake_stream_create(gpu);
    return (covey_device){.struct_size = sizeof(covey_device),
                          .name = "the fake device",
                          .context = own,
                          .id = {(uint8_t)gpu},
                          .locate = locate,
                          .allocate = take,
                          .release = release,
                          .copy = copy,
                          .mark_queue = mark_queue,
                          .mark_stream = mark_stream,
                          .reached = reached,
                          .forget = forget,
                          .destroy = destroy,
                          .export_memory = export_memory,
                          .reduce = reduce,
                          .divide = divide,
                          .fabric_ticket = make_ticket,
                          .fabric_open = open_fabric,
                          .fabric_exchange = exchange,
                          .fabric_poll = poll_fabric,
                          .fabric_close = close_fabric};
}
