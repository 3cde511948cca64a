/*
 * Rank 0's side of formation: it admits the other ranks as guests, and gathers their parts. It only
 * introduces: once the job has formed, all that it does is turn latecomers away.
 *
 *   seed.c       runs the rounds
 *   seating.c    decides who gets which place
 *   absentees.c  says who is missing
 */
#ifndef CV_MEMBER_SEED_H
#define CV_MEMBER_SEED_H

#include "engine/conn.h"
#include "member/formation.h"

/* What a guest says first, also when it comes again after a broken connection. */
typedef struct cv_join {
    cv_card card;
    bool wants_rank;
    bool has_cards;
} cv_join;

/* Fails with what to tell a caller of another version or job. */
CV_MUST_USE covey_status cv_join_read(const cv_engine *engine, const cv_arrival *arrival,
                                      cv_join *join, cv_error *why);

/* What to tell a guest that has come to a process which gathers nobody. */
void cv_join_refuse(const cv_engine *engine, const cv_arrival *arrival, cv_error *why);

/* NULL if memory has run out. */
cv_seed *cv_seed_create(cv_formation *formation, bool assigns_ranks);
void cv_seed_destroy(cv_seed *seed);

/* Adds this rank's own part to the current round. */
void cv_seed_contribute(cv_seed *seed);

/* Where ranks are assigned, the last round's result is held back until this is called. */
bool cv_seed_awaits_commit(const cv_seed *seed);
void cv_seed_conclude(cv_seed *seed);

void cv_seed_admit(cv_seed *seed, cv_conn *conn, const cv_arrival *arrival);
void cv_seed_note_wrong_key(cv_seed *seed, const cv_address *caller);

/* Tells every guest why the job will not form, which is in the formation's request. */
void cv_seed_fail(cv_seed *seed);

/* Whether some guest may have yet to hear the result, or the failure. */
bool cv_seed_has_guests(const cv_seed *seed);

uint32_t cv_seed_count_guests(const cv_seed *seed);

void cv_seed_explain_timeout(const cv_seed *seed, double waited, cv_error *error);
void cv_seed_tick(cv_seed *seed);

#endif
