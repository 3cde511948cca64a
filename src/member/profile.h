/* What a member says of itself to an inspector: what it is doing, for whom it waits, its totals. */
#ifndef CV_MEMBER_PROFILE_H
#define CV_MEMBER_PROFILE_H

#include "member/job.h"

/* The longest encoding, with its leading length. */
#define CV_PROFILE_BYTES 1280

typedef struct cv_profile {
    cv_member member;
    bool waiting; /* a thread of the program is in a call that blocks */
    uint32_t pending;
    int waits_for; /* in the world, or COVEY_NO_PEER */
    cv_time waited;
    cv_words call;       /* the pending one that matters most, or "" */
    cv_words collective; /* the one that runs, or else the last; or "" */
    uint64_t sequence;   /* of that */
    bool collective_runs;
    char problem[CV_ERROR_CAPACITY];
    covey_counters counters;
} cv_profile;

void cv_profile_take(const cv_job *job, cv_profile *profile);

void cv_profile_put(cv_writer *writer, const cv_profile *profile);

/* Returns whether it was well formed. It skips any fields that a later version has added. */
CV_MUST_USE bool cv_profile_get(cv_reader *reader, cv_profile *profile);

#endif
