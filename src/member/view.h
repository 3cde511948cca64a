/* The state that decrees change, alike on every member: the roster, the view and the world. */
#ifndef CV_MEMBER_VIEW_H
#define CV_MEMBER_VIEW_H

#include "member/job.h"

/* The decree is the next, and well formed. Lack of memory ends this rank. */
void cv_view_apply(cv_job *job, const cv_decree *decree);

/* All that state, for a joiner whose slot is `index`. NULL if memory has run out. */
cv_blob *cv_view_export(const cv_job *job, uint32_t index);

/* The longest such copy. */
#define CV_VIEW_BYTES (64 + (size_t)CV_MAX_RANKS * (CV_JOINER_BYTES + 10))

/* Makes a joiner a member, and gives it `job->arrival` and `job->scaffold`. */
CV_MUST_USE covey_status cv_view_import(cv_job *job, cv_reader *reader, cv_error *error);

#endif
