/*
 * Watches a caller's all-gather. That runs on the caller's thread, so Covey cannot cut it short;
 * but it warns when a call has outlasted `timeout`, and again at doubling intervals.
 */
#ifndef CV_API_WATCHDOG_H
#define CV_API_WATCHDOG_H

#include "api/options.h"
#include "os/thread.h"

typedef struct cv_watchdog {
    const covey_options *options;
    covey_allgather_fn allgather;
    void *context;
    bool failed; /* some call did */

    bool running;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stirred;
    bool stopping;
    cv_time called_at, warn_at; /* the second is CV_NEVER between calls */
} cv_watchdog;

/* Puts itself in front of the callback of `options`. Without a thread it only passes calls on. */
void cv_watchdog_start(cv_watchdog *watchdog, covey_options *options);
void cv_watchdog_stop(cv_watchdog *watchdog);

#endif
