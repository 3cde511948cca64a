/* The RDMA link's operations. */
#include <stdlib.h>

#include "link/rdma/state.h"
#include "os/random.h"

static cv_rdma_link *link_of(cv_link *base)
{
    return CV_CONTAINER(base, cv_rdma_link, base);
}

static covey_status dial(cv_link *base, const cv_address *address, cv_lane lane, cv_pipe **dialled,
                         cv_error *error)
{
    cv_rdma_link *link = link_of(base);
    bool by_detour = address->family == CV_FAMILY_NONE && link->detours[0].carrier;
    cv_link *network = (by_detour ? link->detours : link->taps)[0].carrier;
    cv_pipe *carrier;
    uint64_t token;
    CV_TRY(cv_random(&token, sizeof token, error));
    CV_TRY(network->ops->dial(network, address, CV_LANE_CONTROL, &carrier, error));
    link->carriers_to_flush = true;
    cv_rdma_pipe *pipe = cv_rdma_pipe_create(link, carrier, CV_PHASE_DIALLING);
    if (!pipe)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    pipe->dialled = true;
    pipe->lane = pipe->base.lane = lane;
    pipe->token = token | 1;
    *dialled = &pipe->base;
    return COVEY_OK;
}

static void close_pipe(cv_pipe *base)
{
    cv_rdma_pipe_close(CV_CONTAINER(base, cv_rdma_pipe, base));
}

static bool is_unblocked(const cv_rdma_pipe *pipe)
{
    return pipe->phase == CV_PHASE_OPEN && pipe->blocked_on && cv_queue_has_room(pipe->blocked_on);
}

static bool serve_open(cv_rdma_pipe *pipe)
{
    bool moved = cv_rdma_deliver(pipe);
    if (pipe->link->thunderbolt && pipe->phase == CV_PHASE_OPEN)
        cv_rdma_mend(pipe);
    if (is_unblocked(pipe)) {
        pipe->blocked_on = NULL;
        pipe->link->base.events->writable(&pipe->base);
        moved = true;
    }
    cv_rdma_advance_puts(pipe);
    return moved;
}

static bool serve(cv_rdma_pipe *pipe)
{
    bool moved = cv_rdma_reap(pipe);
    if (pipe->phase < CV_PHASE_OPEN || pipe->phase == CV_PHASE_REFUSING)
        moved |= cv_rdma_advance_setup(pipe);
    if (pipe->phase == CV_PHASE_OPEN)
        moved |= serve_open(pipe);
    if (pipe->phase == CV_PHASE_FAILED) {
        pipe->phase = CV_PHASE_CLOSED;
        pipe->link->base.events->closed(&pipe->base, pipe->reason, pipe->detail);
    }
    if (pipe->phase != CV_PHASE_CLOSED)
        return moved;
    cv_rdma_pipe_free(pipe);
    return true;
}

static bool poll_link(cv_link *base, cv_time now)
{
    cv_rdma_link *link = link_of(base);
    bool moved = false;
    link->now = now;
    CV_LIST_EACH (node, &link->pipes)
        moved |= serve(cv_rdma_pipe_at(node));
    for (cv_list *node; (node = cv_list_pop(&link->ended_puts)); moved = true) {
        cv_put *put = CV_CONTAINER(node, cv_put, node);
        put->ended(put, put->posted == put->end && put->in_flight == 0);
    }
    cv_rdma_flush_carriers(link);
    return moved;
}

/* Returns whether every rail's next completion will wake the poller. */
static bool arm(cv_rdma_pipe *pipe)
{
    bool all = true;
    CV_EACH_RAIL (rail, pipe) {
        if (rail->live && !rail->armed && rail->port->channel)
            rail->armed = ibv_req_notify_cq(rail->completions, 0) == 0;
        all &= !rail->live || rail->armed;
    }
    return all;
}

static bool has_work(const cv_rdma_pipe *pipe)
{
    if (pipe->phase == CV_PHASE_OPEN) {
        return pipe->report_due || is_unblocked(pipe) ||
               pipe->waiting[pipe->next_in % CV_RDMA_REORDER];
    }
    return pipe->phase >= CV_PHASE_FAILED ||
           (pipe->phase == CV_PHASE_HEARD && pipe->peer_heard >= 0);
}

static cv_time prepare_sleep(cv_link *base)
{
    cv_rdma_link *link = link_of(base);
    cv_time due = CV_NEVER;
    bool armed = true;
    CV_LIST_EACH (node, &link->pipes) {
        cv_rdma_pipe *pipe = cv_rdma_pipe_at(node);
        armed &= arm(pipe);
        /* What completed before the arming wakes nobody. */
        if (cv_rdma_reap(pipe) || has_work(pipe))
            return 0;
        if (pipe->phase != CV_PHASE_OPEN)
            due = cv_min(due, pipe->deadline);
        /* The probes may all have come before the word that they were sent; and a booking's
         * confirmation wakes nobody. */
        armed &= pipe->phase != CV_PHASE_HARKING && pipe->phase != CV_PHASE_EARLY;
    }
    if (link->carriers_to_flush || !cv_list_empty(&link->ended_puts))
        return 0;
    return armed ? due : cv_min(due, cv_nap_end(&link->nap));
}

static void destroy(cv_link *base)
{
    cv_rdma_link *link = link_of(base);
    CV_LIST_EACH (node, &link->pipes) {
        cv_rdma_pipe_close(cv_rdma_pipe_at(node));
        cv_rdma_pipe_free(cv_rdma_pipe_at(node));
    }
    cv_taps_unmount(link->taps);
    cv_crew_destroy(&link->crew);
    cv_rdma_unpin_all(link);
    cv_rdma_forget_grudges(link);
    for (int i = 0; i < link->port_count; i++) {
        if (link->ports[i].channel)
            cv_poller_remove(link->config.poller, &link->ports[i].watch);
        cv_port_close(&link->ports[i]);
    }
    cv_verbs_close(&link->verbs);
    free(link->ports);
    free(link->cabling.row);
    free(link);
}

static void name_devices(cv_pipe *base, char *text, size_t capacity)
{
    cv_rdma_name_devices(CV_CONTAINER(base, cv_rdma_pipe, base), text, capacity);
}

static void name_cables(cv_link *base, int row, char *text, size_t capacity)
{
    cv_rdma_name_cables(link_of(base), row, text, capacity);
}

#define COMMON_OPS                                                                                 \
    .dial = dial, .write = cv_rdma_write, .close = close_pipe, .poll = poll_link,                  \
    .prepare_sleep = prepare_sleep, .destroy = destroy, .mount = cv_rdma_mount,                    \
    .mount_detour = cv_rdma_mount_detour, .name_devices = name_devices, .name_cables = name_cables

covey_status cv_rdma_create(const cv_link_config *config, const cv_settings *settings,
                            cv_link *const carriers[CV_CARRIERS], cv_link **created,
                            cv_error *error)
{
    static const cv_link_ops thunderbolt_ops = {COMMON_OPS, .booking = &cv_rdma_booking_ops};
    static const cv_link_ops reliable_ops = {COMMON_OPS, .direct = &cv_rdma_direct_ops};
    cv_rdma_link *link = calloc(1, sizeof *link);
    if (!link)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    link->config = *config;
    link->rank = settings->rank;
    link->job_size = settings->size;
    for (int i = 0; i < CV_CARRIERS; i++)
        link->taps[i].carrier = carriers[i];
    cv_list_init(&link->pipes);
    cv_list_init(&link->ended_puts);
    cv_list_init(&link->pins);
    cv_list_init(&link->grudges);
    cv_crew_init(&link->crew);

    covey_status status = cv_random(&link->id, sizeof link->id, error);
    if (status == COVEY_OK)
        status = cv_rdma_select(link, settings, error);
    if (status != COVEY_OK) {
        destroy(&link->base);
        return status;
    }
    link->base = (cv_link){.ops = link->thunderbolt ? &thunderbolt_ops : &reliable_ops,
                           .kind = CV_LINK_RDMA,
                           .address = carriers[0]->address};
    *created = &link->base;
    return COVEY_OK;
}
