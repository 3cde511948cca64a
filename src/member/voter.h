/*
 * A listed seed's side of founding: the acceptor of docs/founding.md. No process can be sure that
 * it is not listed, so each has one, which does nothing until it is asked.
 */
#ifndef CV_MEMBER_VOTER_H
#define CV_MEMBER_VOTER_H

#include "member/vigil.h"

typedef struct cv_caller cv_caller;

/* What a voter must not forget when its process starts over. Ready when zeroed. */
typedef struct cv_votes {
    uint16_t port; /* at which they were given */
    bool has_waited;
    uint64_t round, bidder; /* the highest ballot promised */
    cv_record record;
} cv_votes;

typedef enum cv_standing_in_job {
    CV_NOT_YET_A_MEMBER,
    CV_IS_A_MEMBER,
    CV_WAS_A_MEMBER
} cv_standing_in_job;

typedef struct cv_voter {
    cv_engine *engine;
    cv_votes *votes; /* NULL if it abstains */
    bool stands_alone;
    cv_standing_in_job standing; /* its owner keeps this true */
    cv_time started_at;

    cv_list callers;
    uint64_t asks;                    /* counts them, to tell which came first */
    cv_caller *holder;                /* of its promise */
    uint32_t seekers;                 /* as of the last tick */
    uint64_t last_news, last_refusal; /* hashes */

    bool job_runs;
    bool just_heard; /* from the record's job, since the last tick */
    cv_time heard_at;
    cv_vigil vigil;
} cv_voter;

void cv_voter_init(cv_voter *voter, cv_engine *engine, cv_votes *votes, bool stands_alone);
void cv_voter_destroy(cv_voter *voter);

/* Takes over a connection that opened with ASK. */
void cv_voter_admit(cv_voter *voter, cv_conn *conn, const cv_arrival *ask);

/* Takes over that of a rank that looks for rank 0, and tells it where that is once that is known.
 */
void cv_voter_direct(cv_voter *voter, cv_conn *conn);

void cv_voter_tick(cv_voter *voter);

#endif
