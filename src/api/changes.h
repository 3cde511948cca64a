/* Tells the program of changes in the job's members, on the thread that runs its callbacks. */
#ifndef CV_API_CHANGES_H
#define CV_API_CHANGES_H

#include "member/job.h"

typedef struct cv_listener {
    covey_change_fn run; /* or NULL */
    void *context;
} cv_listener;

/* The job's `on_change`. The job is that of a runtime. */
void cv_changes_note(cv_job *job, const covey_change *change, uint64_t group);

#endif
