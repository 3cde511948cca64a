/* How a seed finds out what has become of a job that has stopped reporting: it asks the contacts.
 */
#ifndef CV_MEMBER_VIGIL_H
#define CV_MEMBER_VIGIL_H

#include "member/line.h"

/* Ready when zeroed. */
typedef struct cv_vigil {
    struct cv_lookout {
        uint64_t nonce;
        cv_line *probe;
        bool gone;
    } lookouts[CV_CONTACTS];
} cv_vigil;

typedef enum cv_finding {
    CV_FINDING_NONE,
    CV_FINDING_RUNS,
    CV_FINDING_ENDED
} cv_finding;

/* For use in a tick. If the job runs, `record` is brought up to date. */
cv_finding cv_vigil_keep(cv_vigil *vigil, cv_engine *engine, cv_record *record);

void cv_vigil_end(cv_vigil *vigil);

#endif
