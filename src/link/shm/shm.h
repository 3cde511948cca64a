/* The state of the shared-memory link, which its files share. All of it needs the job's lock. */
#ifndef CV_LINK_SHM_SHM_H
#define CV_LINK_SHM_SHM_H

#include "link/shm/call.h"
#include "os/doorbell.h"
#include "os/tripwire.h"
#include "reduce/reduce.h"

typedef struct cv_shm {
    cv_link link;
    const cv_kernels *kernels;
    cv_list pipes;
    cv_list published; /* segments that may be fetched */
    struct {
        uint64_t label;
        char reason[160]; /* "" if there is none */
    } stillborn;          /* the latest that could not be made, for which nobody should wait */
    cv_switchboard board;
    cv_doorbell bell;
    cv_watch bell_watch;
    cv_tripwire *tripwire; /* NULL until it is needed, or if there can be none */
} cv_shm;

static inline cv_shm *cv_shm_of(cv_link *link)
{
    return CV_CONTAINER(link, cv_shm, link);
}

#endif
