/*
 * One rank's membership of a job, from formation to its goodbye: the engine, the world, and the
 * protocols that keep them. Like the engine, it is a state machine that its driver serialises.
 */
#ifndef CV_MEMBER_JOB_H
#define CV_MEMBER_JOB_H

#include "engine/group.h"
#include "engine/request.h"
#include "member/formation.h"

/* All that a job takes from the outside world. What it points to outlives the job. */
struct cv_job_config {
    const cv_settings *settings;
    const cv_log *log;
    cv_link *links[CV_LINK_KINDS]; /* taken over */
    cv_time now;                   /* not 0 */
    uint64_t nonce;                /* random */
    cv_host host;
    const char *key_origin; /* for errors */

    /* This rank's addresses, best first, with their ports. */
    const cv_address *addresses;
    int address_count;

    /* Without a seed, the driver gathers in its place: see cv_formation. Rank 0 is the seed, and
     * needs no addresses for it. */
    bool has_seed;
    const cv_address *seeds;
    int seed_count;

    /* Optional: with it, ranks can be assigned, and the seed can be a stand-alone one. */
    cv_founder *founder;
};

typedef struct cv_job {
    cv_engine engine;
    cv_group world; /* ready when `formation.request` has succeeded */
    cv_formation formation;
    cv_list musters, mappings; /* of the communicators that are being derived */

    cv_request leave;
    cv_task leave_task;
} cv_job;

/* Starts formation, which `job->formation.request` ends. The job must not move afterwards. */
void cv_job_start(cv_job *job, const cv_job_config *config);

void cv_job_write_card(cv_card *card, const cv_job_config *config);

/* Aborts every request, and starts `job->leave`: it ends when completed sends are delivered and
 * every peer that has met this rank has heard its goodbye. Only for a job that has formed. */
void cv_job_leave(cv_job *job);

/* In any state. Without a goodbye, the other ranks take this for a death. */
void cv_job_destroy(cv_job *job);

/* Whether this machine runs more of the job's ranks than they have cores. */
bool cv_job_is_crowded(const cv_job *job);

/* Whether some rank is reached other than through shared memory. */
bool cv_job_spans_hosts(const cv_job *job);

static inline cv_job *cv_job_of(cv_engine *engine)
{
    return CV_CONTAINER(engine, cv_job, engine);
}

#endif
