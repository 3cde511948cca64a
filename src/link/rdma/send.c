/* Cuts writes into packets, spreads them over the rails, and posts them. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "link/rdma/state.h"

#define PACKETS_PER_BATCH 64

/* By how much a rail may get ahead of the mean, so that what is short is not cut up. */
#define LEEWAY (2 * CV_RDMA_FRAME)

/* The seed keeps out a packet that a swapped cable brings from another pipe or rail. */
uint64_t cv_packet_check(const cv_slot *slot)
{
    const cv_rail *rail = slot->queue->rail;
    const cv_packet *packet = slot->packet;
    size_t bytes = sizeof *packet - sizeof packet->check + packet->length;
    uint64_t seed = rail->pipe->token + (uint64_t)(rail - rail->pipe->rails);
    return XXH3_64bits_withSeed((const uint8_t *)packet + sizeof packet->check, bytes, seed);
}

void cv_queue_credit(cv_queue *queue, uint32_t taken)
{
    uint32_t more = taken - (uint32_t)queue->freed;
    if (more == 0 || more > queue->sent - queue->freed)
        return;
    queue->freed += more;
    queue->rail->pipe->progressed = true;
}

bool cv_queue_has_room(const cv_queue *queue)
{
    return queue->sent - queue->freed < queue->window &&
           !queue->out[queue->sent % queue->window].posted;
}

cv_rail *cv_rdma_next_rail(cv_rdma_pipe *pipe, size_t left, size_t *most)
{
    cv_rail *lightest = pipe->rails;
    uint64_t total = left, rails = 0;
    CV_EACH_RAIL (rail, pipe) {
        if (!rail->live)
            continue;
        if (rails++ == 0 || rail->load < lightest->load)
            lightest = rail;
        total += rail->load;
    }
    *most = cv_min(left, total / cv_max(rails, 1) - lightest->load + LEEWAY);
    return lightest;
}

static void return_credit(cv_rail *rail, cv_packet *packet)
{
    for (int i = 0; i < CV_QUEUES; i++) {
        rail->queues[i].told = rail->queues[i].taken;
        packet->taken[i] = (uint32_t)rail->queues[i].taken;
    }
}

cv_slot *cv_queue_claim(cv_queue *queue, size_t length)
{
    cv_rail *rail = queue->rail;
    cv_slot *slot = &queue->out[queue->sent % queue->window];
    *slot->packet = (cv_packet){.length = (uint32_t)length,
                                .numbered = 1,
                                .order = rail->pipe->next_out++,
                                .serial = (uint32_t)queue->sent++};
    return_credit(rail, slot->packet);
    slot->bytes = (uint32_t)(sizeof(cv_packet) + length);
    rail->load += slot->bytes;
    return slot;
}

void cv_slot_send(cv_slot *slot, struct ibv_send_wr *first)
{
    cv_queue *queue = slot->queue;
    cv_rail *rail = queue->rail;
    if (!cv_rail_may_post(rail))
        return;
    struct ibv_sge piece = {(uintptr_t)slot->packet, slot->bytes, rail->region->lkey};
    struct ibv_send_wr *refused, request = {.wr_id = (uintptr_t)slot,
                                            .sg_list = &piece,
                                            .num_sge = 1,
                                            .opcode = IBV_WR_SEND,
                                            .send_flags = IBV_SEND_SIGNALED};
    if (slot->bytes <= queue->inline_limit)
        request.send_flags |= IBV_SEND_INLINE;
    if (first) {
        first->wr_id = request.wr_id;
        first->next = &request;
    }
    slot->posted = rail->pipe->link->nap.stirred = true;
    slot->overdue = false;
    int code = ibv_post_send(queue->pair, first ? first : &request, &refused);
    if (first)
        first->next = NULL;
    if (code != 0)
        cv_rail_fail(rail, "%s refused a send (error %d)", rail->port->name.text, code);
}

static void seal(cv_slot *slot)
{
    if (slot->queue->rail->pipe->link->thunderbolt)
        slot->packet->check = cv_packet_check(slot);
}

void cv_rail_send_chit(cv_rail *rail, size_t bytes)
{
    for (cv_slot *slot = rail->chits; slot < rail->chits + CV_RDMA_CHITS; slot++) {
        if (slot->posted)
            continue;
        slot->bytes = (uint32_t)bytes;
        return_credit(rail, slot->packet);
        seal(slot);
        cv_slot_send(slot, NULL);
        return;
    }
}

/* ---- Writes ---------------------------------------------------------------------------------- */

typedef struct batch {
    const cv_rdma_pipe *pipe;
    const struct iovec *pieces;
    int count;
    cv_slot *slots[PACKETS_PER_BATCH];
    size_t offsets[PACKETS_PER_BATCH];
} batch;

static void gather(const struct iovec *piece, size_t offset, uint8_t *to, size_t length)
{
    for (; length > 0; piece++) {
        size_t skipped = cv_min(offset, piece->iov_len);
        size_t copied = cv_min(length, piece->iov_len - skipped);
        if (copied > 0)
            memcpy(to, (const uint8_t *)piece->iov_base + skipped, copied);
        offset -= skipped;
        to += copied;
        length -= copied;
    }
}

static void fill_share(void *context, int share)
{
    const batch *out = context;
    for (int i = 0; i < out->count; i++) {
        cv_slot *slot = out->slots[i];
        if (slot->queue->rail != &out->pipe->rails[share])
            continue;
        gather(out->pieces, out->offsets[i], (uint8_t *)(slot->packet + 1), slot->packet->length);
        seal(slot);
    }
}

/* A wide packet must reach into its last frame. What is shorter goes narrow, and is not padded. */
static cv_queue *queue_for(cv_rail *rail, size_t left)
{
    cv_queue *wide = &rail->queues[CV_WIDE];
    bool fills_wide = wide->pair && sizeof(cv_packet) + left > wide->size - CV_RDMA_FRAME;
    return fills_wide ? wide : &rail->queues[CV_NARROW];
}

/* Sends from `offset` on, and returns how far it came. */
static size_t write_batch(cv_rdma_pipe *pipe, const struct iovec *pieces, size_t offset, size_t end)
{
    batch out;
    out.pipe = pipe;
    out.pieces = pieces;
    out.count = 0;
    size_t start = offset;
    while (offset < end && out.count < PACKETS_PER_BATCH) {
        size_t most;
        cv_rail *rail = cv_rdma_next_rail(pipe, end - offset, &most);
        cv_queue *queue = queue_for(rail, most);
        if (!cv_queue_has_room(queue)) {
            pipe->blocked_on = queue;
            break;
        }
        size_t length = cv_min(most, queue->size - sizeof(cv_packet));
        out.slots[out.count] = cv_queue_claim(queue, length);
        out.offsets[out.count++] = offset;
        offset += length;
    }
    cv_crew_run(&pipe->link->crew, pipe->rail_count, offset - start, fill_share, &out);
    for (int i = 0; i < out.count; i++)
        cv_slot_send(out.slots[i], NULL);
    return offset;
}

size_t cv_rdma_write(cv_pipe *base, const struct iovec *pieces, int count)
{
    cv_rdma_pipe *pipe = CV_CONTAINER(base, cv_rdma_pipe, base);
    size_t total = 0, written = 0;
    for (int i = 0; i < count; i++)
        total += pieces[i].iov_len;
    while (written < total && pipe->phase == CV_PHASE_OPEN) {
        size_t before = written;
        if ((written = write_batch(pipe, pieces, written, total)) == before)
            break;
    }
    return written;
}
