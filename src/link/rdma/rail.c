/* The verbs resources of one cable of one pipe. */
#include <errno.h>
#include <stdlib.h>

#include "link/rdma/state.h"

#define INLINE_BYTES 224
#define REMOTE_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

/* 4.096 µs << 16 is 268 ms, so a reliable connection gives up after about two seconds. */
#define ACK_TIMEOUT 16
#define RETRIES 7
#define RNR_RETRY_FOREVER 7
#define RNR_TIMER 12
#define ROUTED_HOPS 64

static bool is_thunderbolt(const cv_rail *rail)
{
    return rail->pipe->link->thunderbolt;
}

static uint8_t *lay_slots(cv_queue *queue, cv_slot *slots, unsigned count, size_t size, uint8_t *at)
{
    for (unsigned i = 0; i < count; i++, at += size)
        slots[i] =
            (cv_slot){.queue = queue, .packet = (cv_packet *)at, .inbound = slots == queue->in};
    return at;
}

static covey_status register_slots(cv_rail *rail, size_t bytes, cv_error *error)
{
    /* Aligned to its own size, it cannot cross a 4 GiB boundary, which is said to upset Macs. */
    size_t alignment = 64 * CV_KIB;
    while (is_thunderbolt(rail) && alignment < bytes)
        alignment *= 2;
    if (posix_memalign((void **)&rail->memory, alignment, bytes) != 0)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");

    /* Apple asks for local access alone, but the programs known to work on Macs add remote. */
    cv_port *port = rail->port;
    if (is_thunderbolt(rail))
        rail->region = port->verbs->reg_mr(port->domain, rail->memory, bytes, REMOTE_ACCESS);
    rail->access = rail->region ? REMOTE_ACCESS : IBV_ACCESS_LOCAL_WRITE;
    if (!rail->region)
        rail->region = port->verbs->reg_mr(port->domain, rail->memory, bytes, rail->access);
    if (!rail->region) {
        return cv_fail_errno(error, errno, "%s cannot register %zu bytes (see `ulimit -l`)",
                             port->name.text, bytes);
    }
    port->pooled += bytes;

    uint8_t *at = lay_slots(rail->queues, rail->chits, CV_RDMA_CHITS, CV_RDMA_FRAME, rail->memory);
    memset(rail->memory, 0, (size_t)(at - rail->memory));
    for (cv_queue *queue = rail->queues; queue < rail->queues + CV_QUEUES; queue++) {
        at = lay_slots(queue, queue->out, queue->window, queue->size, at);
        at = lay_slots(queue, queue->in, queue->window + queue->spares, queue->size, at);
    }
    return COVEY_OK;
}

/* Thunderbolt counts depth in frames, and may grant less than it was asked for. */
static void fit_window(cv_queue *queue, const struct ibv_qp_cap *granted)
{
    size_t frames = queue->size / CV_RDMA_FRAME;
    size_t depth = cv_min(granted->max_send_wr, granted->max_recv_wr) / frames;
    queue->window = (unsigned)cv_min(queue->window, depth - cv_min(depth, queue->spares));
}

static covey_status create_pair(cv_queue *queue, cv_error *error)
{
    cv_rail *rail = queue->rail;
    cv_port *port = rail->port;
    bool thunderbolt = is_thunderbolt(rail);
    /* On a reliable connection, a write may go before each packet. */
    uint32_t each = thunderbolt ? (uint32_t)(queue->size / CV_RDMA_FRAME) : 2;
    uint32_t depth = (queue->window + queue->spares) * each;
    struct ibv_qp_init_attr wanted = {.send_cq = rail->completions,
                                      .recv_cq = rail->completions,
                                      .cap = {depth, depth, 1, 1, thunderbolt ? 0 : INLINE_BYTES},
                                      .qp_type = thunderbolt ? IBV_QPT_UC : IBV_QPT_RC};
    struct ibv_qp_init_attr asked = wanted;
    queue->pair = port->verbs->create_qp(port->domain, &asked);
    if (!queue->pair && !thunderbolt) {
        wanted.cap.max_inline_data = 0;
        asked = wanted;
        queue->pair = port->verbs->create_qp(port->domain, &asked);
    }
    if (!queue->pair)
        return cv_fail_errno(error, errno, "%s gives no queue pair", port->name.text);
    port->pairs++;
    queue->inline_limit = wanted.cap.max_inline_data;

    struct ibv_qp_attr state = {.qp_state = IBV_QPS_INIT,
                                .port_num = port->number,
                                .qp_access_flags =
                                    thunderbolt ? rail->access : IBV_ACCESS_REMOTE_WRITE};
    int code = port->verbs->modify_qp(
        queue->pair, &state, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    if (code == 0 && thunderbolt &&
        (code = port->verbs->query_qp(queue->pair, &state, IBV_QP_CAP, &asked)) == 0)
        fit_window(queue, &asked.cap);
    if (code != 0)
        return cv_fail_errno(error, code, "%s cannot start a queue pair", port->name.text);
    return COVEY_OK;
}

static void drop_pair(cv_queue *queue)
{
    if (!queue->pair)
        return;
    queue->rail->port->verbs->destroy_qp(queue->pair);
    queue->rail->port->pairs--;
    queue->pair = NULL;
}

static covey_status build(cv_rail *rail, cv_error *error)
{
    cv_port *port = rail->port;
    cv_queue *narrow = &rail->queues[CV_NARROW], *wide = &rail->queues[CV_WIDE];
    narrow->rail = wide->rail = rail;
    size_t bytes;
    CV_TRY(cv_port_prepare(port, error));
    CV_TRY(cv_rail_shape(rail, &bytes, error));
    CV_TRY(register_slots(rail, bytes, error));
    int entries = 4 * (int)(narrow->window + narrow->spares + wide->window);
    rail->completions = port->verbs->create_cq(port->context, entries, rail, port->channel, 0);
    if (!rail->completions)
        return cv_fail_errno(error, errno, "%s gives no completion queue", port->name.text);
    CV_TRY(create_pair(narrow, error));
    if (narrow->window < CV_RDMA_LEAST_WINDOW)
        return cv_fail(error, COVEY_ERR_RESOURCE, "%s grants too short a queue", port->name.text);
    /* It can do without the wide one. */
    if (wide->window &&
        (create_pair(wide, error) != COVEY_OK || wide->window < CV_RDMA_LEAST_WINDOW))
        drop_pair(wide);
    return COVEY_OK;
}

void cv_rail_build(cv_rail *rail)
{
    cv_error error;
    rail->live = true;
    if (build(rail, &error) != COVEY_OK)
        cv_rail_fail(rail, "%s", error.text);
}

void cv_rail_halt(cv_rail *rail)
{
    for (int i = 0; i < CV_QUEUES; i++)
        drop_pair(&rail->queues[i]);
    rail->live = false;
}

void cv_rail_free(cv_rail *rail)
{
    cv_rail_halt(rail);
    if (rail->completions)
        rail->port->verbs->destroy_cq(rail->completions);
    if (rail->region) {
        rail->port->pooled -= rail->region->length;
        rail->port->verbs->dereg_mr(rail->region);
    }
    free(rail->memory);
}

/* ---- Connecting ------------------------------------------------------------------------------ */

void cv_rail_describe(const cv_rail *rail, cv_writer *writer)
{
    const cv_port *port = rail->port;
    cv_put_text(writer, port->name.text);
    cv_put_bytes(writer, port->gid.raw, sizeof port->gid.raw);
    cv_put_u16(writer, port->state.lid);
    cv_put_u8(writer, (uint8_t)port->state.active_mtu);
    for (const cv_queue *queue = rail->queues; queue < rail->queues + CV_QUEUES; queue++) {
        cv_put_u8(writer, queue->pair ? (uint8_t)queue->window : 0);
        cv_put_u8(writer, (uint8_t)(queue->size / CV_RDMA_FRAME));
        cv_put_u32(writer, queue->pair ? queue->pair->qp_num : 0);
    }
}

size_t cv_endpoint_bytes(const cv_port *port)
{
    return 2 + strlen(port->name.text) + sizeof port->gid.raw + 3 + 6 * (size_t)CV_QUEUES;
}

void cv_endpoint_read(cv_reader *reader, cv_endpoint *far)
{
    cv_get_text(reader, far->name.text, sizeof far->name.text);
    cv_get_bytes(reader, far->gid.raw, sizeof far->gid.raw);
    far->lid = cv_get_u16(reader);
    far->mtu = cv_get_u8(reader);
    for (int i = 0; i < CV_QUEUES; i++) {
        far->windows[i] = cv_get_u8(reader);
        far->frames[i] = cv_get_u8(reader);
        far->pairs[i] = cv_get_u32(reader);
        reader->failed |= far->windows[i] > 0 && far->frames[i] == 0;
    }
}

/* Returns 0 or an errno. */
static int connect_pair(cv_queue *queue, const cv_endpoint *far, uint32_t far_pair)
{
    const cv_port *port = queue->rail->port;
    bool reliable = !is_thunderbolt(queue->rail);
    uint32_t sequence = (uint32_t)(queue->rail->pipe->token >> 8) & 0xffffff;
    struct ibv_qp_attr state = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)cv_max(IBV_MTU_256, cv_min(port->state.active_mtu, far->mtu)),
        .dest_qp_num = far_pair,
        .rq_psn = sequence,
        .sq_psn = sequence,
        .ah_attr = {.grh = {.dgid = far->gid,
                            .sgid_index = (uint8_t)port->gid_index,
                            .hop_limit = reliable ? ROUTED_HOPS : 1},
                    .dlid = far->lid,
                    .is_global = !cv_port_uses_lids(port) || port->wanted_gid != CV_ANY_GID,
                    .port_num = port->number},
        .min_rnr_timer = RNR_TIMER,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RNR_RETRY_FOREVER};
    int fields = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (reliable)
        fields |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    int code = port->verbs->modify_qp(queue->pair, &state, fields);
    if (code != 0)
        return code;

    state.qp_state = IBV_QPS_RTS;
    fields = IBV_QP_STATE | IBV_QP_SQ_PSN;
    if (reliable)
        fields |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    return port->verbs->modify_qp(queue->pair, &state, fields);
}

void cv_rail_connect(cv_rail *rail, const cv_endpoint *far)
{
    rail->far_name = far->name;
    if (rail->live && far->windows[CV_NARROW] < CV_RDMA_LEAST_WINDOW)
        cv_rail_fail(rail, "rank %d cannot use its %s", rail->pipe->peer_rank, far->name.text);
    for (int i = 0; i < CV_QUEUES && rail->live; i++) {
        cv_queue *queue = &rail->queues[i];
        queue->window = (unsigned)cv_min(queue->window, far->windows[i]);
        queue->size = cv_min(queue->size, far->frames[i] * CV_RDMA_FRAME);
        if (queue->window < CV_RDMA_LEAST_WINDOW)
            drop_pair(queue);
        if (!queue->pair)
            continue;
        int code = connect_pair(queue, far, far->pairs[i]);
        if (code != 0) {
            cv_error error;
            cv_fail_errno(&error, code, "%s cannot connect to %s on rank %d", rail->port->name.text,
                          far->name.text, rail->pipe->peer_rank);
            cv_rail_fail(rail, "%s", error.text);
        }
        for (unsigned k = 0; k < queue->window + queue->spares && rail->live; k++)
            cv_slot_receive(&queue->in[k]);
    }
}
