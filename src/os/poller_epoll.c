/*
 * The poller on epoll. An epoll descriptor is itself readable while any watch is ready, so the
 * sleeper polls that and takes no event; the wake is outside the set, so no dispatch can eat it.
 */
#include "os/platform.h"
#include "os/poller.h"

#if !CV_PORTABLE

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "os/beacon.h"
#include "os/clock.h"
#include "os/descriptor.h"
#include "os/timespec.h"

/* epoll hands out ready descriptors in rotation, so those beyond a batch come first in the next. */
#define BATCH 64

struct cv_poller {
    int epoll;
    cv_beacon wake;
    int batch_size; /* 0 outside a dispatch */
    struct epoll_event batch[BATCH];
};

covey_status cv_poller_create(cv_poller **poller, cv_error *error)
{
    cv_poller *made = calloc(1, sizeof *made);
    if (!made)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for a poller");

    cv_fork_hold();
    made->epoll = cv_descriptor_record(epoll_create1(EPOLL_CLOEXEC));
    cv_fork_release();
    covey_status status = made->epoll < 0 ? cv_fail_errno(error, errno, "cannot create a poller")
                                          : cv_beacon_open(&made->wake, error);
    if (status != COVEY_OK) {
        cv_descriptor_close(made->epoll);
        free(made);
        return status;
    }
    *poller = made;
    return COVEY_OK;
}

void cv_poller_destroy(cv_poller *poller)
{
    if (!poller)
        return;
    cv_descriptor_close(poller->epoll);
    cv_beacon_close(poller->wake);
    free(poller);
}

static int control(cv_poller *poller, int operation, cv_watch *watch)
{
    struct epoll_event event = {.data.ptr = watch};
    if (watch->wanted & CV_READABLE)
        event.events |= EPOLLIN;
    if (watch->wanted & CV_WRITABLE)
        event.events |= EPOLLOUT;
    return epoll_ctl(poller->epoll, operation, watch->fd, &event);
}

covey_status cv_poller_add(cv_poller *poller, cv_watch *watch, cv_error *error)
{
    if (control(poller, EPOLL_CTL_ADD, watch) != 0)
        return cv_fail_errno(error, errno, "cannot watch a descriptor");
    return COVEY_OK;
}

void cv_poller_want(cv_poller *poller, cv_watch *watch, unsigned wanted)
{
    if (watch->wanted == wanted)
        return;
    watch->wanted = wanted;
    control(poller, EPOLL_CTL_MOD, watch); /* allocates nothing, so it cannot fail */
}

void cv_poller_remove(cv_poller *poller, cv_watch *watch)
{
    control(poller, EPOLL_CTL_DEL, watch);
    for (int i = 0; i < poller->batch_size; i++)
        if (poller->batch[i].data.ptr == watch)
            poller->batch[i].data.ptr = NULL;
}

/* An earlier call of the batch may have changed what the watch wants. */
static unsigned events_for(const cv_watch *watch, uint32_t reported)
{
    unsigned events = 0;
    if (reported & EPOLLIN)
        events |= CV_READABLE;
    if (reported & EPOLLOUT)
        events |= CV_WRITABLE;
    if (reported & (EPOLLERR | EPOLLHUP))
        events |= CV_FAILED;
    return events & (watch->wanted | CV_FAILED);
}

bool cv_poller_dispatch(cv_poller *poller)
{
    int count = epoll_wait(poller->epoll, poller->batch, BATCH, 0);
    if (count <= 0)
        return false;

    poller->batch_size = count;
    for (int i = 0; i < count; i++) {
        cv_watch *watch = poller->batch[i].data.ptr;
        unsigned events = watch ? events_for(watch, poller->batch[i].events) : 0;
        if (events)
            watch->ready(watch, events);
    }
    poller->batch_size = 0;
    return true;
}

void cv_poller_sleep(cv_poller *poller, cv_time deadline)
{
    cv_time now = cv_clock_now();
    struct timespec left = cv_timespec(deadline > now ? deadline - now : 0);
    struct pollfd sources[] = {{.fd = poller->wake.fd, .events = POLLIN},
                               {.fd = poller->epoll, .events = POLLIN}};
    int count = ppoll(sources, CV_COUNT_OF(sources), deadline == CV_NEVER ? NULL : &left, NULL);
    if (count > 0 && sources[0].revents)
        cv_beacon_put_out(poller->wake);
}

void cv_poller_wake(cv_poller *poller)
{
    cv_beacon_light(poller->wake);
}

#endif
