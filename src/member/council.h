/*
 * Chooses decrees, by one instance of Paxos each; docs/membership.md has the protocol. council.c is
 * the acceptor and the learner, and proposer.c the proposer. In every frame, `offset` is the number
 * of the decree and `tag` the ballot.
 */
#ifndef CV_MEMBER_COUNCIL_H
#define CV_MEMBER_COUNCIL_H

#include "member/decree.h"

#define CV_KEPT_DECREES 32

typedef struct cv_job cv_job;

typedef enum cv_round {
    CV_ROUND_NONE,
    CV_ROUND_PREPARE,
    CV_ROUND_PROPOSE
} cv_round;

/* This rank's attempt to get the next decree chosen. */
typedef struct cv_ballot {
    cv_round round;
    uint64_t number;
    uint8_t *votes; /* by place in the view */
    uint32_t outstanding;
    cv_time since; /* the start of the round */
    uint64_t best; /* the highest ballot that a promise has reported */
    cv_blob *value;
} cv_ballot;

typedef struct cv_council {
    uint64_t number; /* of the next decree */
    cv_blob *kept[CV_KEPT_DECREES];

    /* The rest is about that next decree. */
    uint64_t promised, accepted;
    cv_blob *value;

    uint64_t highest;    /* ballot seen */
    uint32_t rival;      /* whose that is, or CV_NO_INDEX if this rank need not wait for it */
    cv_time rival_since; /* 0 until a tick has followed its last word */
    cv_ballot ballot;
} cv_council;

void cv_council_destroy(cv_council *council);

/* Returns whether it was well formed. */
bool cv_council_on_frame(cv_job *job, cv_peer *peer, const cv_arrival *arrival);

/* `peer` has applied the decrees before `number`. Asks it for any that this rank lacks. */
void cv_council_compare(cv_job *job, cv_peer *peer, uint64_t number);

/* Starts, drives and ends this rank's ballots. */
void cv_proposer_tick(cv_job *job);

/* ---- Between the two files ------------------------------------------------------------------- */

/* About the next decree. `value` may be NULL. */
void cv_council_send(cv_job *job, cv_peer *peer, cv_frame_type type, uint64_t ballot,
                     const cv_blob *value);

/* Has seen the ballot of the member `owner`. */
void cv_council_note(cv_job *job, uint64_t ballot, uint32_t owner);

/* Applies the next decree, which is well formed, and takes `value` over. */
void cv_council_learn(cv_job *job, cv_blob *value, const cv_decree *decree);

bool cv_proposer_on_answer(cv_job *job, cv_peer *peer, const cv_arrival *answer);
void cv_proposer_ask_again(cv_job *job, const cv_peer *peer);
void cv_ballot_withdraw(cv_ballot *ballot);

#endif
