/*
 * An all-gather for forming a job whose launcher gives no seed. It lives for one covey_init, on the
 * calling thread. Only the job's own user, or its launcher, can write to it.
 */
#ifndef CV_LAUNCH_GATHERER_H
#define CV_LAUNCH_GATHERER_H

#include "launch/launch.h"

typedef struct cv_gatherer cv_gatherer;

typedef struct cv_gatherer_kind {
    const char *name; /* completes "cannot meet the other ranks ..." */
    size_t bytes;     /* of a struct that starts with a cv_gatherer, and is zeroed */
    covey_status (*open)(cv_gatherer *gatherer, cv_error *error);
    covey_status (*gather)(cv_gatherer *gatherer, const uint8_t *mine, uint8_t *all, size_t bytes,
                           cv_error *error);
    void (*close)(cv_gatherer *gatherer); /* also after `open` has failed */
} cv_gatherer_kind;

struct cv_gatherer {
    const cv_gatherer_kind *kind;
    cv_launch place;
    cv_time timeout, deadline; /* the latter is that of the current call */
    unsigned round; /* a launcher keeps those of an earlier covey_init, so `open` counts them */
    cv_error failure;
};

extern const cv_gatherer_kind cv_gatherer_on_host, cv_gatherer_by_pmi, cv_gatherer_by_pmix;

CV_MUST_USE covey_status cv_gatherer_open(const cv_launch *place, cv_time timeout,
                                          cv_gatherer **gatherer, cv_error *error);

/* A covey_allgather_fn, whose context is the gatherer. */
int cv_gatherer_call(void *gatherer, const void *mine, void *all, size_t bytes);

/* Returns `status`, unless a failure of the gatherer explains it better. NULL is a no-op. */
covey_status cv_gatherer_close(cv_gatherer *gatherer, covey_status status, cv_error *error);

/* For the kinds. The error for a round that some rank, they cannot tell which, never entered. */
covey_status cv_gatherer_fail_late(const cv_gatherer *gatherer, cv_error *error);

#endif
