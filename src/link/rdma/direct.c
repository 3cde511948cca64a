/*
 * Pinned memory, and RDMA writes between it. An empty packet follows each write down its rail.
 * Packets are delivered in order, so whatever is written to the pipe after a put has ended reaches
 * the peer only when every rail's share is in its memory.
 */
#include <errno.h>
#include <stdlib.h>

#include "link/rdma/state.h"

#define WRITE_BYTES (256 * CV_KIB)
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

_Static_assert(sizeof((cv_grant *)NULL)->keys == CV_MAX_CABLES * sizeof(uint32_t), "a key a cable");

typedef struct pinning {
    cv_list node;
    uintptr_t start;
    size_t bytes;
    struct ibv_mr *regions[CV_MAX_CABLES]; /* by port; NULL for one with no domain */
} pinning;

static cv_rdma_link *link_of(cv_link *base)
{
    return CV_CONTAINER(base, cv_rdma_link, base);
}

static void release(cv_rdma_link *link, pinning *pin)
{
    for (int i = 0; i < link->port_count; i++) {
        if (pin->regions[i])
            link->verbs.dereg_mr(pin->regions[i]);
    }
    cv_list_remove(&pin->node);
    free(pin);
}

void cv_rdma_unpin_all(cv_rdma_link *link)
{
    CV_LIST_EACH (node, &link->pins)
        release(link, CV_CONTAINER(node, pinning, node));
}

static struct ibv_mr *register_with(const cv_port *port, const cv_pinned *memory)
{
    struct ibv_mr *region = NULL;
    if (memory->dmabuf >= 0 && port->verbs->reg_dmabuf_mr) {
        region = port->verbs->reg_dmabuf_mr(port->domain, memory->dmabuf_offset, memory->bytes,
                                            (uintptr_t)memory->data, memory->dmabuf, ACCESS);
    }
    return region ? region : port->verbs->reg_mr(port->domain, memory->data, memory->bytes, ACCESS);
}

static covey_status pin_memory(cv_link *base, const cv_pinned *memory, cv_error *error)
{
    cv_rdma_link *link = link_of(base);
    pinning *pin = calloc(1, sizeof *pin);
    if (!pin)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    pin->start = (uintptr_t)memory->data;
    pin->bytes = memory->bytes;
    cv_list_append(&link->pins, &pin->node);
    for (int i = 0; i < link->port_count; i++) {
        const cv_port *port = &link->ports[i];
        if (!port->domain || (pin->regions[i] = register_with(port, memory)))
            continue;
        int code = errno;
        release(link, pin);
        return cv_fail_errno(error, code,
                             "%s cannot register %zu bytes, which must be writable and within "
                             "`ulimit -l`",
                             port->name.text, memory->bytes);
    }
    return COVEY_OK;
}

static void unpin_memory(cv_link *base, const void *data)
{
    /* The latest first, so that nested registrations of one address undo in turn. */
    cv_list *pins = &link_of(base)->pins;
    for (cv_list *node = pins->prev; node != pins; node = node->prev) {
        pinning *pin = CV_CONTAINER(node, pinning, node);
        if (pin->start == (uintptr_t)data) {
            release(link_of(base), pin);
            return;
        }
    }
}

static const pinning *find_pin(cv_rdma_link *link, const void *data, size_t bytes)
{
    CV_LIST_EACH (node, &link->pins) {
        const pinning *pin = CV_CONTAINER(node, pinning, node);
        size_t offset = (uintptr_t)data - pin->start;
        if (offset < pin->bytes && bytes <= pin->bytes - offset)
            return pin;
    }
    return NULL;
}

static bool is_pinned(cv_link *base, const void *data, size_t bytes)
{
    return find_pin(link_of(base), data, bytes) != NULL;
}

/* NULL unless every rail of the pipe can reach the memory. Rail k is on port k. */
static const pinning *pin_for(cv_rdma_pipe *pipe, const void *data, size_t bytes)
{
    if (!pipe || pipe->phase != CV_PHASE_OPEN)
        return NULL;
    const pinning *pin = find_pin(pipe->link, data, bytes);
    for (int i = 0; pin && i < pipe->rail_count; i++) {
        if (pipe->rails[i].live && !pin->regions[i])
            return NULL;
    }
    return pin;
}

static cv_rdma_pipe *find_pipe(cv_link *base, const cv_grant *grant)
{
    CV_LIST_EACH (node, &link_of(base)->pipes) {
        if (cv_rdma_pipe_at(node)->token == grant->pipe)
            return cv_rdma_pipe_at(node);
    }
    return NULL;
}

static bool grant_memory(cv_pipe *base, void *data, size_t bytes, cv_grant *grant)
{
    cv_rdma_pipe *pipe = CV_CONTAINER(base, cv_rdma_pipe, base);
    const pinning *pin = pin_for(pipe, data, bytes);
    if (!pin)
        return false;
    *grant = (cv_grant){.pipe = pipe->token, .address = (uintptr_t)data};
    for (int i = 0; i < pipe->rail_count; i++)
        grant->keys[i] = pin->regions[i] ? pin->regions[i]->rkey : 0;
    return true;
}

/* Writes may be on their way that only the loss of the queue pairs will stop. */
static void revoke_grant(cv_link *base, const cv_grant *grant)
{
    cv_rdma_pipe *pipe = find_pipe(base, grant);
    if (pipe)
        cv_rdma_pipe_fail(pipe, CV_CLOSE_BROKEN, "access to a buffer was revoked");
}

/* ---- Puts ------------------------------------------------------------------------------------ */

static void write_next(cv_rail *rail, cv_put *put, const pinning *pin, size_t length)
{
    ptrdiff_t index = rail - rail->pipe->rails;
    struct ibv_sge piece = {(uintptr_t)(put->data + put->posted), (uint32_t)length,
                            pin->regions[index]->lkey};
    struct ibv_send_wr write = {
        .sg_list = &piece,
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_WRITE,
        .wr.rdma = {put->grant.address + put->posted, put->grant.keys[index]}};
    cv_slot *slot = cv_queue_claim(&rail->queues[CV_NARROW], 0);
    slot->put = put;
    rail->load += length;
    put->posted += length;
    put->in_flight++;
    cv_slot_send(slot, &write);
}

/* Returns whether all of it is posted. Puts leave half of the window to the pipe's own bytes. */
static bool advance(cv_rdma_pipe *pipe, cv_put *put)
{
    while (put->posted < put->end && pipe->phase == CV_PHASE_OPEN) {
        size_t most;
        cv_rail *rail = cv_rdma_next_rail(pipe, put->end - put->posted, &most);
        const cv_queue *queue = &rail->queues[CV_NARROW];
        if (!cv_queue_has_room(queue) || queue->sent - queue->freed >= queue->window / 2)
            return false;
        const pinning *pin = pin_for(pipe, put->data, put->end);
        if (pin)
            write_next(rail, put, pin, cv_min(most, WRITE_BYTES));
        else
            cv_rdma_pipe_fail(pipe, CV_CLOSE_BROKEN, "memory was unregistered while in use");
    }
    return pipe->phase == CV_PHASE_OPEN;
}

void cv_rdma_advance_puts(cv_rdma_pipe *pipe)
{
    CV_LIST_EACH (node, &pipe->puts) {
        if (!advance(pipe, CV_CONTAINER(node, cv_put, node)))
            return;
    }
}

void cv_rdma_on_put_written(cv_rdma_link *link, cv_put *put)
{
    if (--put->in_flight > 0 || put->posted < put->end)
        return;
    cv_list_remove(&put->node);
    cv_list_append(&link->ended_puts, &put->node);
}

static bool start_put(cv_link *base, cv_put *put)
{
    cv_rdma_pipe *pipe = find_pipe(base, &put->grant);
    if (!pin_for(pipe, put->data, put->end))
        return false;
    put->posted = put->offset;
    put->in_flight = 0;
    cv_list_append(&pipe->puts, &put->node);
    cv_rdma_advance_puts(pipe);
    return true;
}

static void cancel_put(cv_link *base, cv_put *put)
{
    if (put->in_flight > 0)
        revoke_grant(base, &put->grant);
    cv_list_remove(&put->node);
}

const cv_direct_ops cv_rdma_direct_ops = {.pin = pin_memory,
                                          .unpin = unpin_memory,
                                          .is_pinned = is_pinned,
                                          .grant = grant_memory,
                                          .put = start_put,
                                          .revoke = revoke_grant,
                                          .cancel = cancel_put};
