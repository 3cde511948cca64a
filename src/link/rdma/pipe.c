/* The life and death of pipes, and the death of rails. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "link/rdma/state.h"
#include "os/clock.h"

/* Posting to a Thunderbolt port that has lost its cable has crashed processes. */
#define PORT_CHECK_INTERVAL (10 * CV_MILLISECOND)

cv_rdma_pipe *cv_rdma_pipe_create(cv_rdma_link *link, cv_pipe *carrier, cv_phase phase)
{
    cv_rdma_pipe *pipe = calloc(1, sizeof *pipe);
    if (!pipe) {
        if (carrier)
            carrier->link->ops->close(carrier);
        return NULL;
    }
    pipe->base.link = &link->base;
    pipe->link = link;
    pipe->phase = phase;
    pipe->carrier = carrier;
    pipe->peer_heard = -1;
    pipe->made_at = cv_clock_now();
    pipe->deadline = cv_deadline(pipe->made_at, link->config.handshake_limit);
    if (carrier) {
        pipe->base.remote = carrier->remote;
        carrier->rider = pipe;
    }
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
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pipe->detail, sizeof pipe->detail, format, arguments);
    va_end(arguments);

    bool has_user = pipe->dialled || pipe->phase == CV_PHASE_OPEN;
    cv_rdma_pipe_close(pipe);
    pipe->reason = reason;
    if (has_user)
        pipe->phase = CV_PHASE_FAILED;
}

void cv_rdma_name_cables(const cv_rdma_link *link, int rank, char *text, size_t capacity)
{
    text[0] = '\0';
    if (link->thunderbolt)
        cv_cabling_name(&link->cabling, rank, text, capacity);
    for (int i = 0; !link->thunderbolt && i < link->port_count; i++)
        cv_device_name_list(&link->ports[i].name, text, capacity);
}

void cv_rdma_name_devices(const cv_rdma_pipe *pipe, char *text, size_t capacity)
{
    text[0] = '\0';
    if (!pipe->rails)
        cv_rdma_name_cables(pipe->link, -1, text, capacity);
    CV_EACH_RAIL (rail, pipe) {
        if (rail->live)
            cv_device_name_list(&rail->port->name, text, capacity);
    }
}

void cv_rdma_fail_setup(cv_rdma_pipe *pipe, cv_close_reason reason, const char *why)
{
    char devices[sizeof pipe->detail];
    cv_rdma_name_devices(pipe, devices, sizeof devices);
    cv_rdma_pipe_fail(pipe, reason, "%s while setting up %s", why, devices[0] ? devices : "RDMA");
}

/* A port that is down shows in many ways, by the moment at which it went. It causes them all. */
static void halt_for(cv_rail *rail, const char *format, va_list arguments) CV_PRINTF(2, 0);
static void halt_for(cv_rail *rail, const char *format, va_list arguments)
{
    cv_error down;
    if (!cv_port_is_active(rail->port) && cv_port_inspect(rail->port, &down) != COVEY_OK)
        snprintf(rail->fault, sizeof rail->fault, "%.255s", down.text);
    else
        vsnprintf(rail->fault, sizeof rail->fault, format, arguments);
    cv_rail_halt(rail);
}

void cv_rail_drop(cv_rail *rail, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    halt_for(rail, format, arguments);
    va_end(arguments);
}

void cv_rail_fail(cv_rail *rail, const char *format, ...)
{
    cv_rdma_pipe *pipe = rail->pipe;
    if (pipe->phase >= CV_PHASE_FAILED)
        return;
    va_list arguments;
    va_start(arguments, format);
    halt_for(rail, format, arguments);
    va_end(arguments);
    if (pipe->phase < CV_PHASE_HEARD)
        return;

    cv_info(pipe->link->config.log, "RDMA to rank %d failed: %s", pipe->peer_rank, rail->fault);
    cv_rdma_bear_grudge(rail);
    cv_rdma_pipe_fail(pipe, CV_CLOSE_BROKEN, "%s", rail->fault);
}

static bool has_cable(const cv_rdma_link *link, cv_port *port)
{
    if (link->now < port->inspected + PORT_CHECK_INTERVAL)
        return port->state.state == IBV_PORT_ACTIVE;
    port->inspected = link->now;
    return cv_port_is_active(port);
}

bool cv_rail_may_post(cv_rail *rail)
{
    const cv_rdma_link *link = rail->pipe->link;
    if (rail->live && link->thunderbolt && !has_cable(link, rail->port))
        cv_rail_fail(rail, "%s went down: check its cable", rail->port->name.text);
    return rail->live;
}
