/*
 * Runs one communicator's collectives, one at a time and in the order they were started. It numbers
 * them, keeps their deadlines, and turns any failure into a break of the communicator.
 */
#ifndef CV_COLL_RUNNER_H
#define CV_COLL_RUNNER_H

#include "coll/call.h"
#include "engine/group.h"

CV_MUST_USE covey_status cv_runner_create(cv_group *group, cv_runner **runner, cv_error *error);

/* Its collectives must have ended. NULL is a no-op. */
void cv_runner_destroy(cv_runner *runner);

/* Any thread: whether, with `nccl`, the ranks vote on such a call. It is the same on them all. */
bool cv_runner_may_use_fabric(const cv_runner *runner, const cv_signature *signature);

/* Starts the request, which may end at once. */
void cv_collective_start(cv_collective *call, cv_runner *runner);

/* Uses up the sequence number of a call that was refused for its arguments. In its place runs a
 * barrier that nobody waits for, and that matches only the same refusal on every other rank. */
void cv_collective_refuse(cv_runner *runner, cv_collective_kind kind);

/* Uses up the sequence number of a call that could not start, and breaks the communicator. */
void cv_collective_forfeit(cv_runner *runner, const cv_error *why);

#endif
