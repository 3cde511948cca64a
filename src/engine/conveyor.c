#include "engine/conveyor.h"

#include <stdlib.h>

#include "engine/direct.h"

/* A send holds this many loads of this many segments. */
#define LOADS_OUT 4
#define LOAD_SEGMENTS 4

/* Enough to keep the device busy, and few enough to drain at once. */
#define LOADS_IN 16

typedef struct load {
    cv_list node;
    size_t offset, bytes;
    cv_room room;
    cv_mark mark;
} load;

static load *first_in(const cv_list *loads)
{
    return cv_list_empty(loads) ? NULL : CV_CONTAINER(loads->next, load, node);
}

static load *add_load(cv_conveyor *conveyor, size_t offset, size_t bytes)
{
    load *made = malloc(sizeof *made);
    cv_room room = made ? cv_room_take(&conveyor->device->pinned, bytes) : (cv_room){0};
    if (!room.data) {
        free(made);
        cv_error_set(&conveyor->error, COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
        return NULL;
    }
    *made = (load){.offset = offset, .bytes = bytes, .room = room};
    cv_list_append(&conveyor->waiting, &made->node);
    return made;
}

static void discard_first(cv_conveyor *conveyor, cv_list *loads)
{
    load *first = CV_CONTAINER(cv_list_pop(loads), load, node);
    cv_mark_forget(conveyor->device, &first->mark);
    cv_device_vacate(conveyor->device, &first->room);
    free(first);
}

/* ---- The engine's end ------------------------------------------------------------------------ */

static void read_fetched(cv_hatch *hatch, size_t offset, void *to, size_t length)
{
    cv_conveyor *conveyor = CV_CONTAINER(hatch, cv_conveyor, hatch);
    for (size_t done = 0; done < length;) {
        const load *next = first_in(&conveyor->fetched);
        size_t skipped = offset + done - next->offset;
        size_t bytes = cv_min(next->bytes - skipped, length - done);
        memcpy((uint8_t *)to + done, next->room.data + skipped, bytes);
        done += bytes;
        if (skipped + bytes == next->bytes) {
            discard_first(conveyor, &conveyor->fetched);
            conveyor->loads--;
        }
    }
}

static void write_later(cv_hatch *hatch, size_t offset, const void *from, size_t length)
{
    load *made = add_load(CV_CONTAINER(hatch, cv_conveyor, hatch), offset, length);
    if (made)
        memcpy(made->room.data, from, length);
}

cv_buffer cv_conveyor_start(cv_conveyor *conveyor, cv_device *device, cv_buffer memory,
                            cv_transfer *send)
{
    *conveyor = (cv_conveyor){.hatch = {.read = read_fetched,
                                        .write = write_later,
                                        .address = cv_buffer_address(&memory),
                                        .held = true},
                              .device = device,
                              .memory = memory,
                              .send = send};
    cv_list_init(&conveyor->waiting);
    cv_list_init(&conveyor->queued);
    cv_list_init(&conveyor->fetched);
    return (cv_buffer){
        .memory = CV_MEMORY_DEVICE, .handle = &conveyor->hatch, .bytes = memory.bytes};
}

/* ---- The device's end ------------------------------------------------------------------------ */

static covey_status queue_first(cv_conveyor *conveyor)
{
    load *next = CV_CONTAINER(cv_list_pop(&conveyor->waiting), load, node);
    cv_list_append(&conveyor->queued, &next->node);
    conveyor->loads++;
    bool outward = conveyor->send != NULL;
    covey_queue queue = outward ? COVEY_QUEUE_TO_HOST : COVEY_QUEUE_TO_DEVICE;
    for (size_t done = 0; done < next->bytes;) {
        covey_piece run = cv_buffer_run(&conveyor->memory, next->offset + done);
        void *mirror = next->room.data + done;
        size_t bytes = cv_min(run.bytes, next->bytes - done);
        CV_TRY(cv_device_copy(conveyor->device, queue, outward ? mirror : run.data,
                              outward ? run.data : mirror, bytes, &conveyor->error));
        done += bytes;
    }
    return cv_mark_queue(conveyor->device, queue, &next->mark, &conveyor->error);
}

static void offer(cv_conveyor *conveyor, size_t ready)
{
    cv_transfer *send = conveyor->send;
    conveyor->hatch.ready = ready;
    if (send->state == CV_TRANSFER_MOVING && cv_list_empty(&send->stream_node))
        cv_flow_stream(&send->peer->flows[CV_LANE_BULK], send);
}

static bool plan_fetch(cv_conveyor *conveyor)
{
    const cv_transfer *send = conveyor->send;
    if (send->state != CV_TRANSFER_MOVING || send->direct)
        return false;
    if (conveyor->planned < send->moved) { /* a link has taken those bytes from the device */
        offer(conveyor, conveyor->planned = send->moved);
        return true;
    }
    size_t most = LOAD_SEGMENTS * send->group->engine->settings->segment;
    size_t bytes = cv_min(send->wanted - conveyor->planned, most);
    if (bytes == 0 || conveyor->loads == LOADS_OUT || !add_load(conveyor, conveyor->planned, bytes))
        return false;
    conveyor->planned += bytes;
    return true;
}

bool cv_conveyor_advance(cv_conveyor *conveyor)
{
    const cv_error *error = &conveyor->error;
    if (conveyor->hatch.held && conveyor->send && conveyor->send->direct)
        cv_direct_resume(conveyor->send);
    conveyor->hatch.held = false;
    bool moved = conveyor->send && plan_fetch(conveyor);
    while (first_in(&conveyor->waiting) && conveyor->loads < LOADS_IN && error->status == COVEY_OK)
        moved |= queue_first(conveyor) == COVEY_OK;

    for (load *oldest; (oldest = first_in(&conveyor->queued)) && error->status == COVEY_OK;) {
        if (cv_mark_poll(conveyor->device, &oldest->mark, &conveyor->error) != COVEY_OK ||
            oldest->mark.pending)
            break;
        moved = true;
        if (conveyor->send) {
            cv_list_append(&conveyor->fetched, cv_list_pop(&conveyor->queued));
            offer(conveyor, oldest->offset + oldest->bytes);
        } else {
            discard_first(conveyor, &conveyor->queued);
            conveyor->loads--;
        }
    }
    return moved;
}

void cv_conveyor_stop(cv_conveyor *conveyor)
{
    if (!cv_list_empty(&conveyor->queued))
        cv_device_drain(conveyor->device);
    cv_list *lists[] = {&conveyor->waiting, &conveyor->queued, &conveyor->fetched};
    for (size_t i = 0; i < CV_COUNT_OF(lists); i++) {
        while (!cv_list_empty(lists[i]))
            discard_first(conveyor, lists[i]);
    }
}
