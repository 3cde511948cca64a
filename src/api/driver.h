/*
 * Runs an engine under real threads and the real clock.
 *
 * One lock guards the whole job. A caller that has to wait turns the engine itself, so nothing is
 * handed between threads on the way to its result: it spins, then yields, then sleeps in the
 * poller. Further callers wait behind it. A background thread turns the engine while no caller is
 * inside; while one is, it keeps away from the lock and the sockets, and only looks in now and
 * then.
 */
#ifndef CV_API_DRIVER_H
#define CV_API_DRIVER_H

#include <stdatomic.h>

#include "engine/engine.h"
#include "os/poller.h"
#include "os/thread.h"

typedef struct cv_driver {
    pthread_mutex_t lock;
    atomic_uint
        contenders; /* threads that want the lock; whoever is turning steps aside for them */
    atomic_uint admissions; /* counts the contenders that have got it */
    atomic_uint callers;    /* between enter and leave; written under the lock */
    atomic_bool chores_due; /* sockets and timers have been left alone for a while */

    /* Under the lock. */
    cv_engine *engine; /* NULL unless it is running */
    cv_poller *poller;
    bool crowded;      /* ranks outnumber cores, so spinning would only delay the awaited one */
    bool shares_core;  /* the last yield showed the same, for now */
    bool uses_sockets; /* data may come by socket, so every turn asks the poller */
    unsigned slow_yields;
    long switches; /* as of the last that was checked */
    cv_time time;
    cv_time rest_until; /* no tick runs before this */
    uint64_t entries;
    bool driving;          /* a caller is turning the engine */
    bool sleeping, kicked; /* a thread is in the poller; it has been told to come out */
    pthread_cond_t news;
    unsigned followers; /* waiting for news */
    uint64_t bulletins, signals_seen;

    /* The background thread's. */
    pthread_t thread;
    pthread_mutex_t nap_lock;
    pthread_cond_t nap;
    atomic_bool handed_over; /* since it last looked in, a caller has left work pending */
    atomic_bool brisk;       /* so its naps are short */
    bool caller_settled;     /* a caller is in a long wait, so there is no need to look in */
    atomic_bool stopping;
} cv_driver;

void cv_driver_init(cv_driver *driver);
void cv_driver_destroy(cv_driver *driver);

/* Everything below is called between these two. */
void cv_driver_enter(cv_driver *driver);
void cv_driver_leave(cv_driver *driver);

/* The engine is the driver's even if its background thread cannot start. */
CV_MUST_USE covey_status cv_driver_start(cv_driver *driver, cv_engine *engine, cv_poller *poller,
                                         cv_error *error);

/* Waits for the other callers, whose requests must have ended, and for the background thread. */
void cv_driver_stop(cv_driver *driver);

/* One turn, which never waits. */
void cv_driver_turn(cv_driver *driver);

/* The caller is about to leave with work pending, which should not stand still for long. */
void cv_driver_hand_over(cv_driver *driver);

/* Returns when `*done`, which whoever sets it announces through the engine's `signals`. */
void cv_driver_wait(cv_driver *driver, const bool *done);

/* Or at `deadline`. A `resumed` wait is known to be a long one, so it sleeps without yielding. */
void cv_driver_wait_until(cv_driver *driver, const bool *done, cv_time deadline, bool resumed);

#endif
