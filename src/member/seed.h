/* Rank 0's side of formation: it admits the other ranks as guests, and gathers their parts. It only
 * introduces: once the job has formed, all that it does is turn latecomers away. */
#ifndef CV_MEMBER_SEED_H
#define CV_MEMBER_SEED_H

#include "engine/conn.h"
#include "member/formation.h"

/* NULL if memory has run out. */
cv_seed *cv_seed_create(cv_formation *formation);
void cv_seed_destroy(cv_seed *seed);

/* Adds this rank's own part to the current round. */
void cv_seed_contribute(cv_seed *seed);

void cv_seed_admit(cv_seed *seed, cv_conn *conn, const cv_arrival *join);
void cv_seed_note_wrong_key(cv_seed *seed, const cv_address *caller);

/* Tells every guest why the job will not form. */
void cv_seed_fail(cv_seed *seed, const cv_error *why);

bool cv_seed_has_guests(const cv_seed *seed);
void cv_seed_explain_timeout(const cv_seed *seed, double waited, cv_error *error);
void cv_seed_tick(cv_seed *seed);

#endif
