/* The life and death of pipes. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "link/rdma/state.h"
#include "os/clock.h"

/* After one failure the next pipe may do well on the cables that are left. After a second within
 * the first of these times, the peer is turned away for the second, so that another link wins. */
#define GRUDGE_TIME (10 * CV_SECOND)
#define SHUNNING_TIME CV_SECOND

cv_rdma_pipe *cv_rdma_pipe_create(cv_rdma_link *link, cv_pipe *carrier, cv_phase phase)
{
    cv_rdma_pipe *pipe = calloc(1, sizeof *pipe);
    if (!pipe) {
        carrier->link->ops->close(carrier);
        return NULL;
    }
    pipe->base = (cv_pipe){.link = &link->base, .remote = carrier->remote};
    pipe->link = link;
    pipe->phase = phase;
    pipe->carrier = carrier;
    pipe->peer_heard = -1;
    pipe->made_at = cv_clock_now();
    pipe->deadline = cv_deadline(pipe->made_at, link->config.handshake_limit);
    carrier->rider = pipe;
    cv_list_init(&pipe->puts);
    cv_list_append(&link->pipes, &pipe->node);
    return pipe;
}

void cv_rdma_pipe_close(cv_rdma_pipe *pipe)
{
    CV_EACH_RAIL (rail, pipe)
        cv_rail_halt(rail);
    if (pipe->carrier)
        pipe->carrier->link->ops->close(pipe->carrier);
    pipe->carrier = NULL;
    pipe->link->carriers_to_flush = true;
    for (cv_list *node; (node = cv_list_pop(&pipe->puts));)
        cv_list_append(&pipe->link->ended_puts, node);
    pipe->phase = CV_PHASE_CLOSED;
}

void cv_rdma_pipe_free(cv_rdma_pipe *pipe)
{
    CV_EACH_RAIL (rail, pipe)
        cv_rail_free(rail);
    cv_list_remove(&pipe->node);
    free(pipe->rails);
    free(pipe->waiting);
    free(pipe);
}

void cv_rdma_pipe_fail(cv_rdma_pipe *pipe, cv_close_reason reason, const char *format, ...)
{
    if (pipe->phase >= CV_PHASE_FAILED)
        return;
    char detail[sizeof pipe->detail]; /* the old one may be among the arguments */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    memcpy(pipe->detail, detail, sizeof detail);

    bool has_user = pipe->dialled || pipe->phase == CV_PHASE_OPEN;
    cv_rdma_pipe_close(pipe);
    pipe->reason = reason;
    if (has_user)
        pipe->phase = CV_PHASE_FAILED;
}

/* The peer's entry, or else the stalest. */
static cv_grudge *grudge_for(const cv_rdma_pipe *pipe)
{
    cv_grudge *grudges = pipe->link->grudges, *stalest = grudges;
    for (cv_grudge *grudge = grudges; grudge < grudges + CV_COUNT_OF(pipe->link->grudges);
         grudge++) {
        if (grudge->peer_id == pipe->peer_id)
            return grudge;
        if (grudge->failed_at < stalest->failed_at)
            stalest = grudge;
    }
    return stalest;
}

bool cv_rdma_pipe_is_shunned(const cv_rdma_pipe *pipe)
{
    const cv_grudge *grudge = grudge_for(pipe);
    return grudge->peer_id == pipe->peer_id && cv_clock_now() < grudge->shunned_until;
}

static void note_failure(const cv_rdma_pipe *pipe)
{
    cv_time now = cv_clock_now();
    cv_grudge *grudge = grudge_for(pipe);
    bool again = grudge->peer_id == pipe->peer_id && now - grudge->failed_at < GRUDGE_TIME;
    /* One fault breaks all the pipes that were there, and counts once. */
    if (again && pipe->made_at < grudge->failed_at)
        return;
    *grudge = (cv_grudge){pipe->peer_id, now, again ? now + SHUNNING_TIME : 0};
}

void cv_rail_fail(cv_rail *rail, const char *format, ...)
{
    cv_rdma_pipe *pipe = rail->pipe;
    if (pipe->phase >= CV_PHASE_FAILED)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pipe->detail, sizeof pipe->detail, format, arguments);
    va_end(arguments);
    cv_rail_halt(rail);
    if (pipe->phase < CV_PHASE_HEARD)
        return;

    note_failure(pipe);
    cv_info(pipe->link->config.log, "RDMA to rank %d failed: %s", pipe->peer_rank, pipe->detail);
    cv_rdma_pipe_fail(pipe, CV_CLOSE_BROKEN, "%s", pipe->detail);
}
