/* A user's covey_link as one of the engine's links. */
#include <stdlib.h>
#include <string.h>

#include "link/custom/state.h"

/* So that one busy pipe does not starve the others. */
#define READS_PER_POLL 16

static cv_custom_link *link_of(cv_link *base)
{
    return CV_CONTAINER(base, cv_custom_link, base);
}

static cv_custom_pipe *pipe_at(cv_list *node)
{
    return CV_CONTAINER(node, cv_custom_pipe, node);
}

static covey_status dial(cv_link *base, const cv_address *address, cv_lane lane, cv_pipe **dialled,
                         cv_error *error)
{
    cv_custom_link *link = link_of(base);
    cv_link *network = link->taps[0].carrier;
    cv_pipe *carrier;
    CV_TRY(network->ops->dial(network, address, CV_LANE_CONTROL, &carrier, error));
    link->carriers_to_flush = true;
    cv_custom_pipe *pipe = cv_custom_pipe_create(link, carrier);
    if (!pipe)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    pipe->dialled = true;
    pipe->base.lane = lane;
    *dialled = &pipe->base;
    return COVEY_OK;
}

static void renew_watch(cv_custom_pipe *pipe)
{
    if (pipe->watched) {
        cv_poller_want(pipe->link->config.poller, &pipe->watch,
                       CV_READABLE | (pipe->blocked ? CV_WRITABLE : 0));
    }
}

static size_t write_pipe(cv_pipe *base, const struct iovec *pieces, int count)
{
    cv_custom_pipe *pipe = CV_CONTAINER(base, cv_custom_pipe, base);
    size_t taken = cv_custom_write(pipe, pieces, count);
    pipe->link->nap.stirred = true;
    renew_watch(pipe);
    return taken;
}

static void close_pipe(cv_pipe *base)
{
    cv_custom_pipe_close(CV_CONTAINER(base, cv_custom_pipe, base));
}

/* The COVEY_PIPE_ flags of an open pipe that call for work. */
static unsigned work_of(const cv_custom_pipe *pipe)
{
    unsigned ready = pipe->watched ? pipe->seen : pipe->link->transport.ready(pipe->end);
    return ready & (COVEY_PIPE_READABLE | (pipe->blocked ? COVEY_PIPE_WRITABLE : 0));
}

static void deliver(cv_custom_pipe *pipe)
{
    const cv_link_events *events = pipe->link->base.events;
    for (int reads = 0; reads < READS_PER_POLL && pipe->phase == CV_CUSTOM_OPEN; reads++) {
        void *place;
        size_t room = events->landing(&pipe->base, &place);
        if (room == 0) {
            place = pipe->link->inbox;
            room = sizeof pipe->link->inbox;
        }
        size_t given = cv_custom_read(pipe, place, room);
        if (given > 0)
            events->received(&pipe->base, place, given);
        if (given < room)
            return;
    }
}

static bool serve_open(cv_custom_pipe *pipe)
{
    unsigned work = pipe->carrier ? work_of(pipe) : COVEY_PIPE_READABLE;
    pipe->seen = 0;
    if (work & COVEY_PIPE_READABLE)
        deliver(pipe);
    if (!pipe->carrier) {
        cv_custom_pipe_fail(pipe, CV_CLOSE_BROKEN, "the connection to the peer ended");
    } else if (work & COVEY_PIPE_WRITABLE) {
        pipe->blocked = false;
        pipe->link->base.events->writable(&pipe->base);
        renew_watch(pipe);
    }
    return work != 0;
}

static bool serve(cv_custom_pipe *pipe, cv_time now)
{
    bool moved = pipe->phase < CV_CUSTOM_OPEN && cv_custom_advance_setup(pipe, now);
    if (pipe->phase == CV_CUSTOM_OPEN)
        moved |= serve_open(pipe);
    if (pipe->phase == CV_CUSTOM_FAILED) {
        pipe->phase = CV_CUSTOM_CLOSED;
        pipe->link->base.events->closed(&pipe->base, pipe->reason, pipe->failure.text);
    }
    if (pipe->phase != CV_CUSTOM_CLOSED)
        return moved;
    cv_custom_pipe_free(pipe);
    return true;
}

static bool poll_link(cv_link *base, cv_time now)
{
    cv_custom_link *link = link_of(base);
    bool moved = false;
    CV_LIST_EACH (node, &link->pipes)
        moved |= serve(pipe_at(node), now);
    if (link->carriers_to_flush) {
        link->carriers_to_flush = false;
        cv_taps_flush(link->taps);
    }
    link->nap.stirred |= moved;
    return moved;
}

static cv_time prepare_sleep(cv_link *base)
{
    cv_custom_link *link = link_of(base);
    cv_time due = link->carriers_to_flush ? 0 : CV_NEVER;
    bool naps = false;
    CV_LIST_EACH (node, &link->pipes) {
        const cv_custom_pipe *pipe = pipe_at(node);
        if (!pipe->carrier || (pipe->phase == CV_CUSTOM_OPEN && work_of(pipe)))
            return 0;
        if (pipe->phase != CV_CUSTOM_OPEN)
            due = cv_min(due, pipe->deadline);
        naps |= pipe->phase >= CV_CUSTOM_CONNECTING && !pipe->watched;
    }
    return naps ? cv_min(due, cv_nap_end(&link->nap)) : due;
}

static void mount(cv_link *base)
{
    cv_taps_mount(link_of(base)->taps, base, &cv_custom_rider_ops);
}

static void destroy(cv_link *base)
{
    cv_custom_link *link = link_of(base);
    CV_LIST_EACH (node, &link->pipes) {
        cv_custom_pipe_close(pipe_at(node));
        cv_custom_pipe_free(pipe_at(node));
    }
    cv_taps_unmount(link->taps);
    free(link);
}

covey_status cv_custom_create(const cv_link_config *config, const covey_link *transport,
                              cv_link *const carriers[CV_CARRIERS], cv_link **created,
                              cv_error *error)
{
    static const cv_link_ops ops = {.dial = dial,
                                    .write = write_pipe,
                                    .close = close_pipe,
                                    .poll = poll_link,
                                    .prepare_sleep = prepare_sleep,
                                    .destroy = destroy,
                                    .mount = mount};
    cv_custom_link *link = calloc(1, sizeof *link);
    if (!link)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    link->base = (cv_link){.ops = &ops, .kind = CV_LINK_CUSTOM, .address = carriers[0]->address};
    link->config = *config;
    link->transport = *transport;
    strncpy(link->name, transport->name, sizeof link->name - 1);
    link->transport.name = link->name;
    for (int i = 0; i < CV_CARRIERS; i++)
        link->taps[i].carrier = carriers[i];
    cv_list_init(&link->pipes);
    *created = &link->base;
    return COVEY_OK;
}
