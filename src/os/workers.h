/* Threads, started as they are needed, that run users' code in the order in which it was queued. It
 * has its own lock, which it holds for no longer than a list operation. */
#ifndef CV_OS_WORKERS_H
#define CV_OS_WORKERS_H

#include "base/list.h"
#include "os/thread.h"

#define CV_MAX_WORKERS 16

typedef struct cv_duty {
    cv_list node;
    void (*run)(struct cv_duty *work); /* may free it */
} cv_duty;

typedef struct cv_workers {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const char *name;
    cv_list queue;
    size_t queued;
    unsigned limit, started, idle;
    bool stopping;
    pthread_t threads[CV_MAX_WORKERS];
} cv_workers;

/* With a `limit` of one, no two pieces of work overlap. */
void cv_workers_init(cv_workers *workers, const char *name, unsigned limit);

/* Starts the first thread, if there is none. It must have succeeded before work is queued. */
CV_MUST_USE covey_status cv_workers_prepare(cv_workers *workers, cv_error *error);

/* Whoever queues keeps the queue bounded. */
void cv_workers_queue(cv_workers *workers, cv_duty *work);

/* Whether the calling thread is one of them. */
bool cv_workers_include_caller(cv_workers *workers);

/* Waits for all work, including any that it queues, and ends the threads. */
void cv_workers_destroy(cv_workers *workers);

#endif
