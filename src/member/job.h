/*
 * One rank's membership of a job, from formation to its goodbye: the engine, the world, and the
 * protocols that keep them. Like the engine, it is a state machine that its driver serialises.
 */
#ifndef CV_MEMBER_JOB_H
#define CV_MEMBER_JOB_H

#include "engine/group.h"
#include "engine/request.h"
#include "member/council.h"
#include "member/formation.h"
#include "member/survey.h"
#include "member/timeline.h"

/* All that a job takes from the outside world. What it points to outlives the job. */
struct cv_job_config {
    const cv_settings *settings;
    const cv_log *log;
    cv_link *links[CV_LINK_KINDS]; /* taken over */
    cv_time now;                   /* not 0 */
    uint64_t nonce;                /* random */
    cv_host host;
    const char *key_origin; /* for errors */

    /* Optional: whether the process with that id on this host has exited. */
    bool (*has_exited)(uint32_t pid);

    /* Optional: true while a thread of the program waits for a request. */
    const bool *caller_waits;

    /* Optional: told of each change, with the id of the world that a new one replaces; and that the
     * view is new. Neither may call the job. */
    void (*on_change)(cv_job *job, const covey_change *change, uint64_t group);
    void (*on_view)(cv_job *job);

    /* This rank's addresses, best first, with their ports. */
    const cv_address *addresses;
    int address_count;

    /* Without a seed, the driver gathers in its place: see cv_formation. Rank 0 is the seed, and
     * needs no addresses for it. */
    bool has_seed; /* with the setting `join`, these are the members that it names */
    const cv_address *seeds;
    int seed_count;

    /* Optional: with it, ranks can be assigned, and the seed can be a stand-alone one. */
    cv_founder *founder;
};

typedef struct cv_joiner cv_joiner;

typedef struct cv_suspicion {
    cv_time propose_at;  /* when this rank's turn comes to remove the absent, as of this tick */
    cv_time short_since; /* 0 while it is in touch with a quorum */
    cv_error stranded;   /* set once that has lasted */
    bool announced;
    cv_time roll_called_at;
    cv_time healed_at;
    cv_time forming_at; /* the tick nearest to when this rank became part of the job */
    bool healing;
    cv_time frozen_for, drowsy_until;
    bool accused;          /* a report has called this rank lost */
    cv_time accused_since; /* 0 until a tick has followed */
} cv_suspicion;

struct cv_job {
    cv_engine engine;
    cv_formation formation;

    /* When `formation.request` has succeeded, a founder has the first of these. A joiner has the
     * other two, as from a meeting, and its driver takes them over. */
    cv_group world;
    cv_group *arrival, *scaffold;
    cv_joiner *joiner;
    bool joined;

    /* Agreed, like the engine's roster and view. */
    uint64_t epoch;
    uint64_t world_id;
    uint32_t world_meetings;

    cv_council council;
    cv_suspicion suspicion;
    cv_list meetings;
    struct {
        cv_list visitors;
        uint32_t count;
    } door;
    bool wants_to_leave;
    bool told_of_end;
    cv_error doom; /* why everything has aborted, or COVEY_OK */

    bool (*has_exited)(uint32_t pid);
    void (*on_change)(cv_job *job, const covey_change *change, uint64_t group);
    void (*on_view)(cv_job *job);

    const bool *caller_waits;
    cv_surveys surveys;
    cv_timeline timeline;

    cv_list musters, mappings; /* of the communicators that are being derived */

    cv_request leave;
    cv_task leave_task;
};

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

/* These three tell the driver. */
void cv_job_report(cv_job *job, covey_change_kind kind, const cv_card *about, const char *reason);
void cv_job_report_successor(cv_job *job, const cv_group *old_world);
void cv_job_report_view(cv_job *job);

/* The latest world, unless this rank has closed it or is not in it. */
cv_group *cv_job_world(const cv_job *job);

bool cv_job_has_formed(const cv_job *job);

/* Whether this rank still has a part in decrees. */
bool cv_job_votes(const cv_job *job);

/* Asks for a tick at once. */
void cv_job_stir(cv_job *job);

static inline cv_job *cv_job_of(cv_engine *engine)
{
    return CV_CONTAINER(engine, cv_job, engine);
}

#endif
