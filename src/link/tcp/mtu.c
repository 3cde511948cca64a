/*
 * Paths that drop large packets and the ICMP that would say so. On those a connection opens, and
 * then resends its first full packet for a quarter of an hour. So a pipe whose resends go
 * unanswered is broken, and for a while connections to that host use packets that fit any path.
 *
 * An outage looks the same. It then costs a little speed, on connections made just after it.
 * Needs the job's lock.
 */
#include <errno.h>

#include "link/tcp/tcp.h"
#include "os/clock.h"
#include "os/tcp.h"

#define LOOK_INTERVAL (500 * CV_MILLISECOND)
#define NARROW_FOR (60 * CV_SECOND)

/* Timeouts in a row, and how long they must have taken together. */
#define TIMEOUTS_TO_BREAK 3
#define TIME_TO_BREAK (1200 * CV_MILLISECOND)

/* The user may give up on a pipe sooner, and should not then dial into the same hole. */
#define TIMEOUTS_TO_NOTE 1
#define TIME_TO_NOTE (120 * CV_MILLISECOND)

bool cv_tcp_mtu_is_narrow(const cv_tcp_link *link, const cv_address *host)
{
    for (size_t i = 0; i < cv_min(link->mtu.noted, CV_TCP_NARROW_HOSTS); i++) {
        if (cv_address_same_host(&link->mtu.narrow[i].host, host) &&
            cv_clock_now() < link->mtu.narrow[i].until)
            return true;
    }
    return false;
}

static bool is_stuck(const cv_tcp_flight *flight, unsigned timeouts, cv_time time)
{
    return flight->timeouts >= timeouts && flight->waited >= time &&
           flight->segment > CV_TCP_NARROW_SEGMENT;
}

void cv_tcp_mtu_note(cv_tcp_pipe *pipe)
{
    cv_tcp_link *link = pipe->link;
    cv_tcp_flight flight = cv_tcp_inspect(pipe->watch.fd);
    if (!is_stuck(&flight, TIMEOUTS_TO_NOTE, TIME_TO_NOTE) && pipe->failure != ETIMEDOUT)
        return;
    if (cv_tcp_mtu_is_narrow(link, &pipe->base.remote))
        return;
    cv_info(link->config.log,
            "packets to %s are being lost; trying smaller ones, in case its MTU is the cause",
            cv_address_format(&pipe->base.remote).text);
    size_t at = link->mtu.noted++ % CV_TCP_NARROW_HOSTS;
    link->mtu.narrow[at].host = pipe->base.remote;
    link->mtu.narrow[at].until = cv_clock_now() + NARROW_FOR;
}

bool cv_tcp_mtu_poll(cv_tcp_link *link, cv_time now)
{
    if (link->mtu.unconfirmed && link->mtu.due == CV_NEVER)
        link->mtu.due = now + LOOK_INTERVAL;
    if (now < link->mtu.due)
        return false;
    link->mtu.due = CV_NEVER;
    link->mtu.unconfirmed = false;
    CV_LIST_EACH (node, &link->open) {
        cv_tcp_pipe *pipe = CV_CONTAINER(node, cv_tcp_pipe, node);
        if (!pipe->unconfirmed)
            continue;
        cv_tcp_flight flight = cv_tcp_inspect(pipe->watch.fd);
        pipe->unconfirmed = flight.packets > 0 || pipe->unsent.bytes;
        link->mtu.unconfirmed |= pipe->unconfirmed;
        if (is_stuck(&flight, TIMEOUTS_TO_BREAK, TIME_TO_BREAK))
            cv_tcp_pipe_break(pipe, ETIMEDOUT);
    }
    return true;
}

cv_time cv_tcp_mtu_due(cv_tcp_link *link)
{
    if (link->mtu.unconfirmed && link->mtu.due == CV_NEVER)
        link->mtu.due = cv_clock_now() + LOOK_INTERVAL;
    return link->mtu.due;
}
