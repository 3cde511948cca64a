#include "link/listener.h"

#include <errno.h>
#include <string.h>

#include "os/clock.h"
#include "os/descriptor.h"
#include "os/socket.h"

#define ACCEPTS_PER_TURN 32
#define PAUSE (20 * CV_MILLISECOND)

/* Whether the failure was one caller's, so that the next may fare better. */
static bool is_callers_fault(int code)
{
    return code == ECONNABORTED || code == EPROTO || code == EINTR;
}

static void on_ready(cv_watch *watch, unsigned events)
{
    (void)events;
    cv_listener *listener = CV_CONTAINER(watch, cv_listener, watch);
    for (int i = 0; i < ACCEPTS_PER_TURN && listener->resume_at == CV_NEVER; i++) {
        int code = listener->accept(listener);
        if (code == EAGAIN)
            return;
        if (code == 0 || is_callers_fault(code))
            continue;
        if (!listener->warned)
            cv_warn(listener->log, "cannot accept a connection, and will keep trying: %s",
                    strerror(code));
        listener->warned = true;
        cv_listener_pause(listener);
    }
}

covey_status cv_listener_start(cv_listener *listener, int fd, cv_accept_fn accept,
                               cv_poller *poller, const cv_log *log, cv_error *error)
{
    *listener = (cv_listener){
        .watch = {.fd = fd, .wanted = CV_READABLE, .ready = on_ready},
        .log = log,
        .accept = accept,
        .resume_at = CV_NEVER,
    };
    covey_status status = cv_poller_add(poller, &listener->watch, error);
    if (status != COVEY_OK) {
        cv_descriptor_close(fd);
        return status;
    }
    listener->poller = poller;
    return COVEY_OK;
}

void cv_listener_stop(cv_listener *listener)
{
    if (!listener->poller)
        return;
    cv_poller_remove(listener->poller, &listener->watch);
    cv_socket_end(listener->watch.fd);
    listener->poller = NULL;
}

void cv_listener_pause(cv_listener *listener)
{
    listener->resume_at = cv_clock_now() + PAUSE;
    cv_poller_want(listener->poller, &listener->watch, 0);
}

bool cv_listener_poll(cv_listener *listener, cv_time now)
{
    if (now < listener->resume_at)
        return false;
    listener->resume_at = CV_NEVER;
    cv_poller_want(listener->poller, &listener->watch, CV_READABLE);
    return true;
}
