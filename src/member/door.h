/* A member's side of joining: it keeps the joiners that have knocked until a decree admits them. */
#ifndef CV_MEMBER_DOOR_H
#define CV_MEMBER_DOOR_H

#include "member/job.h"

/* How many other members a joiner is told of, in case this one is lost. */
#define CV_DOOR_REFERRALS 4

/* The door and its joiner each speak this many times per `dead_after`. */
#define CV_DOOR_WORDS 5

/* Takes the connection over. */
void cv_door_on_knock(cv_job *job, cv_conn *conn, const cv_arrival *knock);

/* The cards of the `job->door.count` joiners that wait. */
void cv_door_put_cards(const cv_job *job, cv_writer *writer);

/* After a decree: lets in those that it has admitted. */
void cv_door_open(cv_job *job);

void cv_door_tick(cv_job *job);

/* Hangs up on them, so that they knock elsewhere. */
void cv_door_close(cv_job *job);

#endif
