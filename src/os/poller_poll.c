/*
 * The poller on poll, for systems without epoll. The sleeper works on a copy of the set, so a
 * change to the set wakes it.
 */
#include "os/platform.h"
#include "os/poller.h"

#if CV_PORTABLE

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

#include "os/beacon.h"
#include "os/clock.h"

#define BATCH 64

typedef struct event {
    cv_watch *watch;
    short reported;
} event;

struct cv_poller {
    cv_beacon wake;

    /* The sleeper reads these without the job's lock, so they change only under this one too. */
    pthread_mutex_t lock;
    struct pollfd *set;
    size_t count;
    bool copied; /* a sleeper is using a copy, and has not been told of a change */

    cv_watch **watches; /* in the order of `set` */
    size_t capacity;
    size_t turn;    /* where the next batch starts, so that no watch starves */
    int batch_size; /* 0 outside a dispatch */
    event batch[BATCH];

    struct pollfd *copy; /* the sleeper's */
    size_t copy_capacity;
};

covey_status cv_poller_create(cv_poller **poller, cv_error *error)
{
    cv_poller *made = calloc(1, sizeof *made);
    if (!made)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for a poller");
    covey_status status = cv_beacon_open(&made->wake, error);
    if (status != COVEY_OK) {
        free(made);
        return status;
    }
    pthread_mutex_init(&made->lock, NULL);
    *poller = made;
    return COVEY_OK;
}

void cv_poller_destroy(cv_poller *poller)
{
    if (!poller)
        return;
    cv_beacon_close(poller->wake);
    pthread_mutex_destroy(&poller->lock);
    free(poller->set);
    free(poller->watches);
    free(poller->copy);
    free(poller);
}

/* ---- The set --------------------------------------------------------------------------------- */

static struct pollfd describe(const cv_watch *watch)
{
    short events =
        (watch->wanted & CV_READABLE ? POLLIN : 0) | (watch->wanted & CV_WRITABLE ? POLLOUT : 0);
    return (struct pollfd){.fd = watch->fd, .events = events};
}

/* `count` if it is not there. */
static size_t find(const cv_poller *poller, const cv_watch *watch)
{
    size_t index = 0;
    while (index < poller->count && poller->watches[index] != watch)
        index++;
    return index;
}

static void finish_change(cv_poller *poller)
{
    if (poller->copied)
        cv_poller_wake(poller);
    poller->copied = false;
    pthread_mutex_unlock(&poller->lock);
}

static bool make_room(cv_poller *poller)
{
    if (poller->count < poller->capacity)
        return true;
    size_t capacity = 2 * poller->capacity + 16;
    struct pollfd *set = realloc(poller->set, capacity * sizeof *set);
    if (!set)
        return false;
    poller->set = set;
    cv_watch **watches = realloc(poller->watches, capacity * sizeof(cv_watch *));
    if (!watches)
        return false;
    poller->watches = watches;
    poller->capacity = capacity;
    return true;
}

covey_status cv_poller_add(cv_poller *poller, cv_watch *watch, cv_error *error)
{
    if (fcntl(watch->fd, F_GETFD) < 0)
        return cv_fail_errno(error, errno, "cannot watch a descriptor");
    pthread_mutex_lock(&poller->lock);
    bool room = make_room(poller);
    if (room) {
        poller->set[poller->count] = describe(watch);
        poller->watches[poller->count++] = watch;
    }
    finish_change(poller);
    return room ? COVEY_OK : cv_fail_errno(error, ENOMEM, "cannot watch a descriptor");
}

void cv_poller_want(cv_poller *poller, cv_watch *watch, unsigned wanted)
{
    if (watch->wanted == wanted)
        return;
    watch->wanted = wanted;
    size_t index = find(poller, watch);
    if (index == poller->count)
        return;
    pthread_mutex_lock(&poller->lock);
    poller->set[index] = describe(watch);
    finish_change(poller);
}

void cv_poller_remove(cv_poller *poller, cv_watch *watch)
{
    size_t index = find(poller, watch);
    if (index == poller->count)
        return;
    pthread_mutex_lock(&poller->lock);
    poller->count--;
    poller->set[index] = poller->set[poller->count];
    poller->watches[index] = poller->watches[poller->count];
    finish_change(poller);
    for (int i = 0; i < poller->batch_size; i++)
        if (poller->batch[i].watch == watch)
            poller->batch[i].watch = NULL;
}

/* ---- Waiting --------------------------------------------------------------------------------- */

static void gather_batch(cv_poller *poller)
{
    pthread_mutex_lock(&poller->lock);
    int ready = poller->count > 0 ? poll(poller->set, (nfds_t)poller->count, 0) : 0;
    pthread_mutex_unlock(&poller->lock);
    for (size_t i = 0; i < poller->count && poller->batch_size < ready; i++) {
        size_t index = poller->turn++ % poller->count;
        if (poller->set[index].revents == 0)
            continue;
        poller->batch[poller->batch_size++] =
            (event){poller->watches[index], poller->set[index].revents};
        if (poller->batch_size == BATCH)
            break;
    }
}

/* An earlier call of the batch may have changed what the watch wants. */
static unsigned events_for(const cv_watch *watch, short reported)
{
    unsigned events = (reported & POLLIN ? CV_READABLE : 0) |
                      (reported & POLLOUT ? CV_WRITABLE : 0) |
                      (reported & (POLLERR | POLLHUP | POLLNVAL) ? CV_FAILED : 0);
    return events & (watch->wanted | CV_FAILED);
}

bool cv_poller_dispatch(cv_poller *poller)
{
    gather_batch(poller);
    bool any = poller->batch_size > 0;
    for (int i = 0; i < poller->batch_size; i++) {
        cv_watch *watch = poller->batch[i].watch;
        unsigned events = watch ? events_for(watch, poller->batch[i].reported) : 0;
        if (events)
            watch->ready(watch, events);
    }
    poller->batch_size = 0;
    return any;
}

/* Copies the wake and then the set. Returns how many that is, or 0 if memory is short. */
static size_t copy_set(cv_poller *poller)
{
    size_t count = poller->count + 1;
    if (count > poller->copy_capacity) {
        struct pollfd *copy = realloc(poller->copy, 2 * count * sizeof *copy);
        if (!copy)
            return 0;
        poller->copy = copy;
        poller->copy_capacity = 2 * count;
    }
    poller->copy[0] = (struct pollfd){.fd = poller->wake.fd, .events = POLLIN};
    for (size_t i = 1; i < count; i++)
        poller->copy[i] = poller->set[i - 1];
    poller->copied = true;
    return count;
}

/* Rounded up, or the last fraction would be spent spinning. */
static int milliseconds_until(cv_time deadline)
{
    cv_time now = cv_clock_now();
    return deadline <= now ? 0 : (int)cv_min((deadline - now - 1) / CV_MILLISECOND + 1, INT_MAX);
}

void cv_poller_sleep(cv_poller *poller, cv_time deadline)
{
    pthread_mutex_lock(&poller->lock);
    size_t count = copy_set(poller);
    pthread_mutex_unlock(&poller->lock);
    int ready = count > 0 ? poll(poller->copy, (nfds_t)count, milliseconds_until(deadline)) : -1;
    if (ready < 0)
        cv_clock_sleep(CV_MILLISECOND); /* so that a lasting failure is no spin */
    else if (poller->copy[0].revents)
        cv_beacon_put_out(poller->wake);

    pthread_mutex_lock(&poller->lock);
    poller->copied = false;
    pthread_mutex_unlock(&poller->lock);
}

void cv_poller_wake(cv_poller *poller)
{
    cv_beacon_light(poller->wake);
}

#endif
