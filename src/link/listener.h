/*
 * Watches a listening socket for a link. When descriptors run out the socket stays readable, so
 * the listener looks away for a while rather than spin. Calls need the job's lock.
 */
#ifndef CV_LINK_LISTENER_H
#define CV_LINK_LISTENER_H

#include "base/log.h"
#include "os/poller.h"

typedef struct cv_listener cv_listener;

/* Accepts one caller from `listener->watch.fd`. Returns 0, or an errno: EAGAIN if none waits. */
typedef int (*cv_accept_fn)(cv_listener *listener);

/* Embedded in its link. */
struct cv_listener {
    cv_watch watch;
    cv_poller *poller;
    const cv_log *log;
    cv_accept_fn accept;
    cv_time resume_at; /* when cv_listener_poll is due; CV_NEVER unless paused */
    bool warned;
};

/* Takes over the non-blocking socket `fd`, and closes it on failure. */
CV_MUST_USE covey_status cv_listener_start(cv_listener *listener, int fd, cv_accept_fn accept,
                                           cv_poller *poller, const cv_log *log, cv_error *error);

/* Closes the socket. Does nothing to a zeroed listener, or to one that failed to start. */
void cv_listener_stop(cv_listener *listener);

/* Leaves callers in the backlog for a moment. */
void cv_listener_pause(cv_listener *listener);

/* Ends a pause that is over, and returns whether it did. */
bool cv_listener_poll(cv_listener *listener, cv_time now);

#endif
