/* Takes completions, checks packets, and delivers them in order. */
#include "link/rdma/state.h"

#define COMPLETIONS_PER_CALL 32

/* So that one busy pipe does not keep the others waiting. */
#define BYTES_PER_TURN (512 * CV_KIB)

void cv_slot_receive(cv_slot *slot)
{
    cv_queue *queue = slot->queue;
    cv_rail *rail = queue->rail;
    if (!cv_rail_may_post(rail))
        return;
    struct ibv_sge piece = {(uintptr_t)slot->packet, (uint32_t)queue->size, rail->region->lkey};
    struct ibv_recv_wr *refused,
        request = {.wr_id = (uintptr_t)slot, .sg_list = &piece, .num_sge = 1};
    int code = ibv_post_recv(queue->pair, &request, &refused);
    if (code != 0)
        cv_rail_fail(rail, "%s refused a receive (error %d)", rail->port->name.text, code);
}

static void fail_transfer(cv_rail *rail, enum ibv_wc_status status)
{
    const cv_verbs *verbs = rail->port->verbs;
    const char *near = rail->port->name.text, *far = rail->far_name.text;
    int peer = rail->pipe->peer_rank;
    /* The two ends agree on lengths, so this frame was meant for another queue pair. */
    if (status == IBV_WC_LOC_LEN_ERR && rail->pipe->link->thunderbolt) {
        cv_rail_fail(rail,
                     "a stray frame came between %s here and %s on rank %d: check that a cable "
                     "joins just these two",
                     near, far, peer);
        return;
    }
    cv_rail_fail(rail, "a transfer between %s here and %s on rank %d failed: %s (status %d)", near,
                 far, peer, verbs->wc_status_str ? verbs->wc_status_str(status) : "error",
                 (int)status);
}

/* Returns how many bytes it brought. */
static size_t complete(cv_rail *rail, const struct ibv_wc *done)
{
    cv_slot *slot = (cv_slot *)(uintptr_t)done->wr_id;
    if (done->status != IBV_WC_SUCCESS) {
        fail_transfer(rail, done->status);
        return 0;
    }
    if (slot->inbound) {
        slot->bytes = done->byte_len;
        rail->fresh[rail->fresh_count++] = slot;
        return slot->bytes;
    }
    slot->posted = false;
    if (slot->put)
        cv_rdma_on_put_written(rail->pipe->link, slot->put);
    slot->put = NULL;
    return 0;
}

static bool poll_rail(cv_rail *rail, size_t *bytes)
{
    struct ibv_wc done[COMPLETIONS_PER_CALL];
    bool any = false;
    for (int count = COMPLETIONS_PER_CALL; count == COMPLETIONS_PER_CALL && rail->live;) {
        count = ibv_poll_cq(rail->completions, COMPLETIONS_PER_CALL, done);
        any |= count != 0;
        if (count < 0)
            cv_rail_fail(rail, "%s cannot be polled", rail->port->name.text);
        for (int i = 0; i < count && rail->live; i++)
            *bytes += complete(rail, &done[i]);
    }
    return any;
}

static void check_share(void *context, int share)
{
    cv_rdma_pipe *pipe = context;
    cv_rail *rail = &pipe->rails[share];
    for (int i = 0; i < rail->fresh_count; i++) {
        cv_slot *slot = rail->fresh[i];
        size_t bytes = sizeof(cv_packet) + (size_t)slot->packet->length;
        /* Thunderbolt's word on the length is not relied on: the check covers it. */
        slot->sound = pipe->link->thunderbolt ? bytes <= slot->queue->size &&
                                                    slot->packet->check == cv_packet_check(slot)
                                              : bytes <= slot->bytes;
    }
}

/* Returns whether the slot now waits for its turn. */
static bool hold(cv_slot *slot)
{
    cv_queue *queue = slot->queue;
    cv_rail *rail = queue->rail;
    cv_rdma_pipe *pipe = rail->pipe;
    const cv_packet *packet = slot->packet;
    if (!slot->sound) {
        if (!pipe->link->thunderbolt)
            cv_rail_fail(rail, "a malformed packet came to %s", rail->port->name.text);
        return false;
    }
    rail->heard = true;
    for (int i = 0; i < CV_QUEUES; i++)
        cv_queue_credit(&rail->queues[i], packet->taken[i]);

    /* One that was sent again needlessly is behind the window, or held already. */
    uint32_t ahead = packet->serial - (uint32_t)queue->taken;
    if (!packet->numbered || ahead >= queue->window || (queue->held >> ahead & 1))
        return false;
    cv_slot **place = &pipe->waiting[packet->order % CV_RDMA_REORDER];
    if (*place || packet->order - pipe->next_in >= CV_RDMA_REORDER) {
        cv_rail_fail(rail, "a misnumbered packet came to %s", rail->port->name.text);
        return false;
    }
    queue->held |= (uint64_t)1 << ahead;
    *place = slot;
    return true;
}

bool cv_rdma_reap(cv_rdma_pipe *pipe)
{
    bool any = false;
    size_t bytes = 0;
    CV_EACH_RAIL (rail, pipe)
        any |= poll_rail(rail, &bytes);
    if (!any)
        return false;

    cv_rdma_link *link = pipe->link;
    link->nap.stirred = true;
    cv_crew_run(&link->crew, pipe->rail_count, link->thunderbolt ? bytes : 0, check_share, pipe);
    CV_EACH_RAIL (rail, pipe) {
        for (int i = 0; i < rail->fresh_count && rail->live; i++) {
            if (!hold(rail->fresh[i]))
                cv_slot_receive(rail->fresh[i]);
        }
        rail->fresh_count = 0;
    }
    return true;
}

/* Credit rides on packets the other way, until a quarter of a window is owed. */
static bool owes_credit(const cv_rail *rail)
{
    for (const cv_queue *queue = rail->queues; queue < rail->queues + CV_QUEUES; queue++) {
        if (queue->pair && 4 * (queue->taken - queue->told) >= queue->window)
            return true;
    }
    return false;
}

bool cv_rdma_deliver(cv_rdma_pipe *pipe)
{
    size_t bytes = 0;
    while (pipe->phase == CV_PHASE_OPEN && bytes < BYTES_PER_TURN) {
        cv_slot **place = &pipe->waiting[pipe->next_in % CV_RDMA_REORDER], *slot = *place;
        if (!slot)
            break;
        *place = NULL;
        pipe->next_in++;
        bytes += sizeof(cv_packet) + slot->packet->length;
        if (slot->packet->length > 0)
            pipe->link->base.events->received(&pipe->base, slot->packet + 1, slot->packet->length);
        cv_slot_receive(slot);
        slot->queue->taken++;
        slot->queue->held >>= 1;
    }
    CV_EACH_RAIL (rail, pipe) {
        if (owes_credit(rail))
            cv_rail_send_chit(rail, sizeof(cv_packet));
    }
    return bytes > 0;
}
