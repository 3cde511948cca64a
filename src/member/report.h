/*
 * What a rank says of its collectives on one communicator: how far they are, who holds them up,
 * and what broke them. It shows a mismatch even between ranks that exchange no frame, leads from
 * a waiting rank to the late one, and spreads a failure.
 */
#ifndef CV_MEMBER_REPORT_H
#define CV_MEMBER_REPORT_H

#include "engine/group.h"

#define CV_REPORT_BYTES (121 + 2 * CV_ERROR_BYTES)

typedef struct cv_report {
    uint64_t id;
    uint32_t epoch;
    cv_signature started, finished;
    uint64_t delivered; /* all that it sent up to this collective has been acknowledged */
    uint64_t history;
    cv_laggard laggard;
    uint64_t broken_from;
    bool aborted;
    cv_error cause, abort_cause;
} cv_report;

void cv_report_put(cv_writer *writer, const cv_group *group);

/* Returns whether it was well formed. */
CV_MUST_USE bool cv_report_get(cv_reader *reader, cv_report *report);

/* Acts on all but an abort in what the member `index` has said of `group`. */
void cv_report_take(const cv_report *said, cv_group *group, uint32_t index);

#endif
