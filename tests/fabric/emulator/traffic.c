/* What the fake fabric does with sends, writes and receives. Bytes move within a post, unless they
 * have to wait: for a receive, or for a stall to end. */
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/hash.h"
#include "objects.h"

static unsigned frames_of(const fake_request *request)
{
    return (request->piece.length + FRAME - 1) / FRAME;
}

static unsigned cost_of(const fake_pair *pair, const fake_request *request)
{
    return device_of(pair->base.context)->kind == FAKE_THUNDERBOLT ? frames_of(request) : 1;
}

static fake_request take(const fake_pair *pair, fake_line *line)
{
    fake_request request = line->ring[line->first];
    line->first = (line->first + 1) % line->depth;
    line->count--;
    line->used -= cost_of(pair, &request);
    return request;
}

static void complete(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status, uint32_t bytes)
{
    fake_completions *queue = (fake_completions *)cq;
    if (!fabric_require(queue->count < cq->cqe, device_of(cq->context), "completions overflowed"))
        return;
    queue->ring[(queue->first + queue->count++) % cq->cqe] =
        (struct ibv_wc){.wr_id = id, .status = status, .byte_len = bytes};
    if (queue->armed && cv_list_empty(&queue->node)) {
        cv_list_append(&((fake_channel *)cq->channel)->notified, &queue->node);
        eventfd_write(cq->channel->fd, 1);
    }
    queue->armed = false;
}

static bool is_registered(const fake_pair *pair, uint64_t address, uint32_t length, uint32_t key,
                          int access)
{
    CV_LIST_EACH (node, &device_of(pair->base.context)->regions) {
        const fake_region *region = CV_CONTAINER(node, fake_region, node);
        const struct ibv_mr *mr = &region->base;
        if ((access & IBV_ACCESS_REMOTE_WRITE ? mr->rkey : mr->lkey) == key) {
            return mr->pd == pair->base.pd && (region->access & access) == access &&
                   address >= (uintptr_t)mr->addr &&
                   address + length <= (uintptr_t)mr->addr + mr->length;
        }
    }
    return false;
}

static uint64_t draw(fake_device *device)
{
    return device->random = cv_hash_word(cv_hash_word(device->random, 1), 2);
}

static bool one_in(fake_device *device, unsigned odds)
{
    return odds && (draw(device) >> 16) % odds == 0;
}

/* On Thunderbolt a frame goes where its cable goes, whatever address it was given. */
static fake_pair *recipient_of(const fake_pair *pair)
{
    const fake_device *device = device_of(pair->base.context);
    const fake_device *far = device->kind == FAKE_THUNDERBOLT ? device->far : pair->aim;
    if (!far || far->traits.state || device->traits.state)
        return NULL;
    CV_LIST_EACH (node, &far->pairs) {
        fake_pair *other = CV_CONTAINER(node, fake_pair, node);
        if (other->base.qp_num == pair->far_number && other->base.state == IBV_QPS_RTS)
            return other;
    }
    return NULL;
}

static bool are_joined(const fake_pair *pair, const fake_pair *other)
{
    return pair->aim == device_of(other->base.context) &&
           other->aim == device_of(pair->base.context) && other->far_number == pair->base.qp_num;
}

static enum ibv_wc_status land(fake_pair *pair, fake_pair *other, const fake_request *send)
{
    fake_device *device = device_of(pair->base.context);
    const void *from = (const void *)(uintptr_t)send->piece.addr;
    uint32_t length = send->piece.length;
    device_of(other->base.context)->counts.received_bytes += length;
    if (send->writes) {
        if (!(other->access & IBV_ACCESS_REMOTE_WRITE) ||
            !is_registered(other, send->address, length, send->key, IBV_ACCESS_REMOTE_WRITE))
            return IBV_WC_REM_ACCESS_ERR;
        memcpy((void *)(uintptr_t)send->address, from, length);
        device->counts.written_bytes += length;
        return IBV_WC_SUCCESS;
    }

    fake_request receive = take(other, &other->receives);
    bool fits = length <= receive.piece.length &&
                (device->kind != FAKE_THUNDERBOLT || frames_of(send) == frames_of(&receive));
    fabric_require(fits || !are_joined(pair, other), device, "a send did not match its receive");
    uint8_t *to = (uint8_t *)(uintptr_t)receive.piece.addr;
    if (fits)
        memcpy(to, from, length);
    if (fits && one_in(device, device->traits.damage_one_in)) {
        uint64_t bit = (draw(device) >> 16) % (8 * (uint64_t)length);
        to[bit / 8] ^= (uint8_t)(1U << bit % 8);
        device->counts.damaged++;
    }
    complete(other->base.recv_cq, receive.id, fits ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR, length);
    return IBV_WC_SUCCESS;
}

static enum ibv_wc_status transmit(fake_pair *pair, fake_pair *other, const fake_request *send)
{
    fake_device *device = device_of(pair->base.context);
    fake_traits *traits = &device->traits;
    bool reliable = pair->base.qp_type == IBV_QPT_RC;
    device->counts.wire_bytes += send->piece.length;
    bool due = traits->fail_after && device->counts.wire_bytes > traits->fail_after;
    if (due || (traits->fail_over && send->piece.length > traits->fail_over)) {
        traits->fail_after = 0;
        device->counts.failed++;
        return IBV_WC_GENERAL_ERR;
    }
    if (traits->pull_after && device->counts.wire_bytes > traits->pull_after) {
        fabric_pull(device);
        other = NULL;
    }
    if (other && are_joined(pair, other)) {
        fabric_require(pair->mtu == other->mtu && pair->send_sequence == other->receive_sequence,
                       device, "the two ends differ in MTU or sequence number");
    } else if (reliable) {
        return IBV_WC_RETRY_EXC_ERR;
    }
    if (other && !one_in(device, traits->drop_one_in))
        return land(pair, other, send);
    device->counts.dropped++;
    return IBV_WC_SUCCESS;
}

static void pump(fake_pair *pair)
{
    fake_device *device = device_of(pair->base.context);
    /* A send down a pulled cable never completes. */
    if (device->traits.stalled || (device->kind == FAKE_THUNDERBOLT && device->traits.state))
        return;
    while (pair->sends.count > 0) {
        fake_request *next = &pair->sends.ring[pair->sends.first];
        fake_pair *other = recipient_of(pair);
        bool sound = pair->base.state == IBV_QPS_RTS;
        if (sound && other && !next->writes && other->receives.count == 0) {
            device->counts.unready += !next->found_unready;
            next->found_unready = true;
            return;
        }
        fake_request send = take(pair, &pair->sends);
        device->counts.waiting_writes -= send.writes;
        enum ibv_wc_status status = sound ? transmit(pair, other, &send) : IBV_WC_WR_FLUSH_ERR;
        if (status != IBV_WC_SUCCESS)
            pair->base.state = IBV_QPS_ERR;
        if (send.signalled || status != IBV_WC_SUCCESS)
            complete(pair->base.send_cq, send.id, status, 0);
    }
}

void fabric_pump(fake_device *device)
{
    CV_LIST_EACH (node, &device->pairs)
        pump(CV_CONTAINER(node, fake_pair, node));
}

static bool enqueue(fake_pair *pair, fake_line *line, fake_request request, int pieces, int access)
{
    fake_device *device = device_of(pair->base.context);
    const struct ibv_sge *piece = &request.piece;
    fabric_require(pair->base.state >= IBV_QPS_RTS, device, "a post came before RTS");
    fabric_require(device->kind != FAKE_THUNDERBOLT || !device->known_down, device,
                   "a post to a port that is known to be down");
    fabric_require(!device->traits.one_frame || frames_of(&request) == 1, device,
                   "a message had more than one frame");
    if (!fabric_require(pieces == 1 &&
                            is_registered(pair, piece->addr, piece->length, piece->lkey, access),
                        device, "a post was not of one piece of registered memory") ||
        !fabric_require(line->used + cost_of(pair, &request) <= line->depth, device,
                        "a post went beyond the granted depth"))
        return false;
    line->used += cost_of(pair, &request);
    line->ring[(line->first + line->count++) % line->depth] = request;
    return true;
}

int fabric_post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    fake_pair *pair = (fake_pair *)qp;
    fake_device *device = device_of(qp->context);
    fabric_lock();
    for (; request; request = request->next) {
        fake_request send = {.id = request->wr_id,
                             .piece = *request->sg_list,
                             .writes = request->opcode == IBV_WR_RDMA_WRITE,
                             .signalled = request->send_flags & IBV_SEND_SIGNALED,
                             .address = request->wr.rdma.remote_addr,
                             .key = request->wr.rdma.rkey};
        fabric_require(device->kind != FAKE_THUNDERBOLT || request->opcode == IBV_WR_SEND, device,
                       "only plain sends are there");
        fabric_require(!(request->send_flags & IBV_SEND_INLINE) ||
                           send.piece.length <= pair->granted.max_inline_data,
                       device, "too long an inline send");
        if (!enqueue(pair, &pair->sends, send, request->num_sge, 0))
            break;
        device->counts.waiting_writes += send.writes;
        device->counts.longest_send = cv_max(device->counts.longest_send, send.piece.length);
    }
    *refused = request;
    pump(pair);
    fabric_unlock();
    return request ? ENOMEM : 0;
}

int fabric_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    fake_pair *pair = (fake_pair *)qp;
    fabric_lock();
    bool was_empty = pair->receives.count == 0;
    while (request && enqueue(pair, &pair->receives,
                              (fake_request){.id = request->wr_id, .piece = *request->sg_list},
                              request->num_sge, IBV_ACCESS_LOCAL_WRITE))
        request = request->next;
    *refused = request;
    fake_pair *sender = was_empty ? recipient_of(pair) : NULL;
    if (sender)
        pump(sender);
    fabric_unlock();
    return request ? ENOMEM : 0;
}

int fabric_poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *done)
{
    fake_completions *queue = (fake_completions *)cq;
    int count = 0;
    fabric_lock();
    for (; count < most && queue->count > 0; queue->count--) {
        done[count++] = queue->ring[queue->first];
        queue->first = (queue->first + 1) % cq->cqe;
    }
    fabric_unlock();
    return count;
}

int fabric_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    fabric_lock();
    ((fake_completions *)cq)->armed = cq->channel && !solicited_only;
    fabric_unlock();
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    fabric_lock();
    cv_list *node = cv_list_pop(&((fake_channel *)channel)->notified);
    if (node) {
        fake_completions *queue = CV_CONTAINER(node, fake_completions, node);
        queue->unacknowledged++;
        *cq = &queue->base;
        *cq_context = queue->base.cq_context;
    } else {
        eventfd_t events;
        eventfd_read(channel->fd, &events);
    }
    fabric_unlock();
    return node ? 0 : -1;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
    fabric_lock();
    ((fake_completions *)cq)->unacknowledged -= (int)nevents;
    fabric_unlock();
}
