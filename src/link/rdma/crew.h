/*
 * Workers that copy and check one cable's share each, where one core could not fill all the cables.
 * The caller takes the first share, and any that its worker has not begun, so it never waits for a
 * thread to be scheduled. One caller at a time.
 */
#ifndef CV_LINK_RDMA_CREW_H
#define CV_LINK_RDMA_CREW_H

#include <stdatomic.h>

#include "link/rdma/cabling.h"
#include "os/thread.h"

typedef void cv_share_fn(void *context, int share);

typedef struct cv_crew {
    cv_share_fn *work;
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t roused;
    atomic_uint sleepers;
    atomic_bool stopping;
    int started;
    bool short_handed; /* a thread could not start, so no more are tried */
    struct cv_hand {
        struct cv_crew *crew;
        pthread_t thread;
        atomic_int state;
        char apart[CV_CACHE_LINE];
    } hands[CV_MAX_CABLES - 1];
} cv_crew;

void cv_crew_init(cv_crew *crew);
void cv_crew_destroy(cv_crew *crew);

/* Calls `work` once for each share, and returns when all are done. If together they touch few
 * `bytes`, the caller does them all. */
void cv_crew_run(cv_crew *crew, int shares, size_t bytes, cv_share_fn *work, void *context);

#endif
