/*
 * Peers with which open pipes have failed. After one failure the next pipe may do well on the
 * cables that are left. After a second, the peer is turned away for a while, so that another link
 * wins.
 */
#include <stdlib.h>

#include "link/rdma/state.h"
#include "os/clock.h"

#define MEMORY (10 * CV_SECOND)
#define SHUNNING_TIME CV_SECOND

typedef struct grudge {
    cv_list node;
    uint64_t peer_id;
    cv_time failed_at;
    unsigned failures;
    cv_time shunned_until; /* 0 until a pipe is turned away, however late that comes */
    cv_device_name near, far;
} grudge;

static void forget(grudge *old)
{
    cv_list_remove(&old->node);
    free(old);
}

void cv_rdma_forget_grudges(cv_rdma_link *link)
{
    CV_LIST_EACH (node, &link->grudges)
        forget(CV_CONTAINER(node, grudge, node));
}

/* Also drops the stale ones, so there is at most one for each peer of the last few seconds. */
static grudge *find(const cv_rdma_pipe *pipe, cv_time now)
{
    grudge *found = NULL;
    CV_LIST_EACH (node, &pipe->link->grudges) {
        grudge *each = CV_CONTAINER(node, grudge, node);
        if (now - each->failed_at >= MEMORY)
            forget(each);
        else if (each->peer_id == pipe->peer_id)
            found = each;
    }
    return found;
}

void cv_rdma_bear_grudge(const cv_rail *rail)
{
    const cv_rdma_pipe *pipe = rail->pipe;
    cv_time now = cv_clock_now();
    grudge *held = find(pipe, now);
    /* One fault breaks all the pipes that were there, and counts once. */
    if (held && pipe->made_at < held->failed_at)
        return;
    if (!held) {
        if (!(held = calloc(1, sizeof *held)))
            return;
        held->peer_id = pipe->peer_id;
        cv_list_append(&pipe->link->grudges, &held->node);
    }
    held->failed_at = now;
    held->shunned_until = 0;
    held->near = rail->port->name;
    held->far = rail->far_name;
    if (++held->failures == 2)
        cv_warn(pipe->link->config.log, "RDMA to rank %d keeps failing: %s", pipe->peer_rank,
                rail->fault);
}

covey_status cv_rdma_check_grudge(const cv_rdma_pipe *pipe, cv_error *error)
{
    cv_time now = cv_clock_now();
    grudge *held = find(pipe, now);
    if (!held || held->failures < 2)
        return COVEY_OK;
    if (held->shunned_until == 0)
        held->shunned_until = now + SHUNNING_TIME;
    if (now >= held->shunned_until)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_SYSTEM, "RDMA between %s and %s keeps failing", held->near.text,
                   held->far.text);
}
