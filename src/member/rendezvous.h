/* A stand-alone seed: a voter with an engine of its own, which never gets a roster. */
#ifndef CV_MEMBER_RENDEZVOUS_H
#define CV_MEMBER_RENDEZVOUS_H

#include "member/job.h"

typedef struct cv_rendezvous {
    cv_engine engine;
    cv_voter voter;
    cv_votes votes;
    unsigned wrong_keys;
} cv_rendezvous;

/* It must not move afterwards. */
void cv_rendezvous_start(cv_rendezvous *rendezvous, const cv_job_config *config);
void cv_rendezvous_destroy(cv_rendezvous *rendezvous);

#endif
