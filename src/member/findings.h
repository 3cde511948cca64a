/* What an inspector has learnt: a member's census of the job, and the profiles that have come. */
#ifndef CV_MEMBER_FINDINGS_H
#define CV_MEMBER_FINDINGS_H

#include "base/cursor.h"
#include "base/error.h"

typedef struct cv_findings cv_findings;

/* NULL, with `error` set, if the census is malformed or memory has run out. */
cv_findings *cv_findings_create(cv_reader *census, cv_error *error);

/* Takes profiles up to the end, or to the first that is malformed. */
void cv_findings_add(cv_findings *findings, cv_reader *profiles);

/* Whether every member that could answer has. */
bool cv_findings_are_whole(const cv_findings *findings);

/* Orders the ranks and follows their waits. No profile may be added afterwards. */
covey_inspection *cv_findings_conclude(cv_findings *findings);

cv_findings *cv_findings_of(covey_inspection *inspection);

/* NULL is a no-op. */
void cv_findings_destroy(cv_findings *findings);

#endif
