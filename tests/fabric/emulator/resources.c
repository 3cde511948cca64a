/* The fake fabric's domains, regions, queues and queue pairs, and the rules for making them. */
#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "objects.h"

#undef ibv_reg_mr

#define MOST_PAIRS 10
#define MOST_REGIONS 100
#define DEEPEST 4095
#define INLINE_LIMIT 256

static void *make(const struct ibv_context *context, size_t bytes)
{
    device_of(context)->counts.objects++;
    void *object = calloc(1, bytes);
    if (!object)
        abort();
    return object;
}

/* These two end a call, and give up the lock. */
static int unmake(const struct ibv_context *context, void *object)
{
    device_of(context)->counts.objects--;
    free(object);
    fabric_unlock();
    return 0;
}

static void *refuse(int code)
{
    fabric_unlock();
    errno = code;
    return NULL;
}

static bool is_thunderbolt(const fake_device *device)
{
    return device->kind == FAKE_THUNDERBOLT;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    fabric_lock();
    if (is_thunderbolt(device_of(context)) && device_of(context)->traits.state)
        return refuse(ENODEV);
    fake_domain *domain = make(context, sizeof *domain);
    domain->base.context = context;
    fabric_unlock();
    return &domain->base;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    fabric_lock();
    fabric_require(((fake_domain *)pd)->users == 0, device_of(pd->context), "a domain was in use");
    return unmake(pd->context, pd);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    fake_device *device = device_of(pd->context);
    uintptr_t start = (uintptr_t)addr;
    fabric_lock();
    if (device->traits.local_access_only && access != IBV_ACCESS_LOCAL_WRITE)
        return refuse(EINVAL);
    if (device->traits.pin_limit && length > device->traits.pin_limit)
        return refuse(ENOMEM);
    if (is_thunderbolt(device)) {
        fabric_require(start % 16384 == 0, device, "a region must start on a page");
        fabric_require(start >> 32 == (start + length - 1) >> 32, device, "a region crossed 4 GiB");
        fabric_require(device->region_count < MOST_REGIONS, device, "too many regions");
    }
    fake_region *region = make(pd->context, sizeof *region);
    uint32_t key = device->last_key += 2;
    region->base = (struct ibv_mr){pd->context, pd, addr, length, .lkey = key, .rkey = key + 1};
    region->access = access;
    cv_list_append(&device->regions, &region->node);
    ((fake_domain *)pd)->users++;
    device->region_count++;
    fake_counts *counts = &device->counts;
    counts->registrations++;
    counts->registered += length;
    counts->most_registered = cv_max(counts->most_registered, counts->registered);
    fabric_unlock();
    return &region->base;
}

/* There is no GPU here, so the buffer is the host memory at `iova`. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access)
{
    (void)offset, (void)fd;
    fabric_lock();
    if (device_of(pd->context)->traits.peer_memory)
        return refuse(EOPNOTSUPP);
    device_of(pd->context)->counts.dmabufs++;
    fabric_unlock();
    return ibv_reg_mr(pd, (void *)(uintptr_t)iova, length, access);
}

static bool is_named_in(const fake_line *line, uint32_t key)
{
    for (unsigned i = 0; i < line->count; i++) {
        if (line->ring[(line->first + i) % line->depth].piece.lkey == key)
            return true;
    }
    return false;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    fake_device *device = device_of(mr->context);
    fabric_lock();
    CV_LIST_EACH (node, &device->pairs) {
        const fake_pair *pair = CV_CONTAINER(node, fake_pair, node);
        fabric_require(!is_named_in(&pair->receives, mr->lkey) &&
                           !is_named_in(&pair->sends, mr->lkey),
                       device, "a region went before a queue pair that uses it");
    }
    cv_list_remove(&((fake_region *)mr)->node);
    ((fake_domain *)mr->pd)->users--;
    device->region_count--;
    device->counts.registered -= mr->length;
    return unmake(mr->context, mr);
}

/* ---- Completion queues ----------------------------------------------------------------------- */

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    fabric_lock();
    if (is_thunderbolt(device_of(context)))
        return refuse(EOPNOTSUPP);
    fake_channel *channel = make(context, sizeof *channel);
    channel->base = (struct ibv_comp_channel){.context = context, .fd = eventfd(0, EFD_CLOEXEC)};
    cv_list_init(&channel->notified);
    fabric_unlock();
    return &channel->base;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    fabric_lock();
    fabric_require(channel->refcnt == 0, device_of(channel->context), "a channel was in use");
    close(channel->fd);
    return unmake(channel->context, channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    (void)comp_vector;
    fabric_lock();
    fake_completions *queue = make(context, sizeof *queue + (size_t)cqe * sizeof(struct ibv_wc));
    queue->base = (struct ibv_cq){
        .context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    cv_list_init(&queue->node);
    if (channel)
        channel->refcnt++;
    fabric_unlock();
    return &queue->base;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    fake_completions *queue = (fake_completions *)cq;
    fabric_lock();
    fabric_require(queue->users == 0 && queue->unacknowledged == 0, device_of(cq->context),
                   "a completion queue was in use");
    cv_list_remove(&queue->node);
    if (cq->channel)
        cq->channel->refcnt--;
    return unmake(cq->context, cq);
}

/* ---- Queue pairs ----------------------------------------------------------------------------- */

static void open_line(fake_line *line, uint32_t *depth, const fake_device *device)
{
    if (device->traits.depth)
        *depth = (uint32_t)cv_min(*depth, device->traits.depth);
    *line = (fake_line){.ring = calloc(*depth, sizeof(fake_request)), .depth = *depth};
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    fake_device *device = device_of(pd->context);
    struct ibv_qp_cap granted = qp_init_attr->cap;
    fabric_lock();
    if (granted.max_inline_data > INLINE_LIMIT)
        return refuse(EINVAL);
    if (is_thunderbolt(device)) {
        fabric_require(qp_init_attr->qp_type == IBV_QPT_UC, device, "only UC is there");
        fabric_require(device->pair_count < MOST_PAIRS, device, "too many queue pairs");
        fabric_require(granted.max_send_wr <= DEEPEST && granted.max_recv_wr <= DEEPEST, device,
                       "too deep a queue");
        granted.max_inline_data = 0;
    }
    fake_pair *pair = make(pd->context, sizeof *pair);
    pair->base = (struct ibv_qp){.context = pd->context,
                                 .pd = pd,
                                 .send_cq = qp_init_attr->send_cq,
                                 .recv_cq = qp_init_attr->recv_cq,
                                 .qp_num = ++device->last_pair,
                                 .qp_type = qp_init_attr->qp_type};
    open_line(&pair->sends, &granted.max_send_wr, device);
    open_line(&pair->receives, &granted.max_recv_wr, device);
    pair->granted = granted; /* which only a query tells */
    cv_list_append(&device->pairs, &pair->node);
    device->pair_count++;
    device->counts.pairs_made++;
    ((fake_domain *)pd)->users++;
    ((fake_completions *)pair->base.send_cq)->users++;
    fabric_unlock();
    return &pair->base;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    fake_pair *pair = (fake_pair *)qp;
    fake_device *device = device_of(qp->context);
    fabric_lock();
    for (unsigned i = 0; i < pair->sends.count; i++)
        device->counts.waiting_writes -=
            pair->sends.ring[(pair->sends.first + i) % pair->sends.depth].writes;
    cv_list_remove(&pair->node);
    device->pair_count--;
    ((fake_domain *)qp->pd)->users--;
    ((fake_completions *)qp->send_cq)->users--;
    free(pair->sends.ring);
    free(pair->receives.ring);
    return unmake(qp->context, qp);
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
    (void)attr_mask;
    attr->cap = init_attr->cap = ((fake_pair *)qp)->granted;
    return 0;
}

static int fields_for(enum ibv_qp_state state, bool reliable)
{
    if (state == IBV_QPS_INIT)
        return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    if (state == IBV_QPS_RTR) {
        return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    }
    int retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    return IBV_QP_SQ_PSN | (reliable ? retries : 0);
}

static void aim(fake_pair *pair, fake_device *device, const struct ibv_qp_attr *attr)
{
    const struct ibv_ah_attr *address = &attr->ah_attr;
    if (is_thunderbolt(device)) {
        fabric_require(address->is_global && address->grh.hop_limit == 1 &&
                           address->grh.sgid_index == IPV4_GID,
                       device, "a route must be global, of one hop, from the IPv4 GID");
    } else if (device->kind == FAKE_ROCE) {
        fabric_require(address->is_global && address->grh.sgid_index == ROUTED_GID, device,
                       "this network passes only RoCE v2");
    }
    pair->aim = fabric_addressee(device, address);
    pair->far_number = attr->dest_qp_num;
    pair->receive_sequence = attr->rq_psn;
    pair->mtu = attr->path_mtu;
    fabric_require(!device->traits.mtu || pair->mtu <= device->traits.mtu, device,
                   "the MTU is more than the port's");
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    fake_pair *pair = (fake_pair *)qp;
    fake_device *device = device_of(qp->context);
    fabric_lock();
    int fields = IBV_QP_STATE | fields_for(attr->qp_state, qp->qp_type == IBV_QPT_RC);
    fabric_require(attr->qp_state == qp->state + 1 && attr_mask == fields, device,
                   "a queue pair was moved out of turn, or with the wrong fields");
    qp->state = attr->qp_state;
    if (qp->state == IBV_QPS_INIT) {
        fabric_require(attr->pkey_index == 0 && attr->port_num == 1, device, "not pkey 0, port 1");
        pair->access = (int)attr->qp_access_flags;
    } else if (qp->state == IBV_QPS_RTR) {
        aim(pair, device, attr);
    } else {
        pair->send_sequence = attr->sq_psn;
    }
    fabric_unlock();
    return 0;
}
