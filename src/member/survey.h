/*
 * A member's side of an inspection. The member that is asked sends its census of the job, and
 * starts a survey, which floods over connections that are open already. Each member's profile goes
 * back the way that the survey came.
 *
 * Nothing here dials, retries or has a deadline that blames a peer, so a survey cannot change a
 * job's course. What cannot be passed on is dropped, and the inspector then lacks an answer.
 */
#ifndef CV_MEMBER_SURVEY_H
#define CV_MEMBER_SURVEY_H

#include "engine/flow.h"

#define CV_MAX_INSPECTORS 8

/* The most that one member adds to a census, and the rest of one. */
#define CV_CENSUS_ENTRY_BYTES (32 + CV_HOST_NAME_CAPACITY + CV_ERROR_CAPACITY)
#define CV_CENSUS_HEAD_BYTES (32 + CV_JOB_CAPACITY)

typedef struct cv_job cv_job;

typedef struct cv_surveys {
    struct cv_visit {
        cv_conn *conn;   /* NULL if the place is free */
        uint64_t number; /* it takes answers to this survey, and to later ones */
        size_t room;     /* for more of them, in bytes */
    } visits[CV_MAX_INSPECTORS];
    uint64_t started; /* by this member */

    /* By the index of the member that starts them: its latest survey, and who passed that on. */
    struct cv_trail {
        uint64_t number;
        uint32_t incarnation, parent;
    } * trails;
    uint32_t trail_count;

    cv_list bundles; /* of profiles that wait for room on a connection */
    size_t bundle_count;
    cv_task task;
} cv_surveys;

void cv_surveys_init(cv_surveys *surveys);
void cv_surveys_destroy(cv_surveys *surveys);

/* Takes the connection over. */
void cv_survey_on_inspect(cv_job *job, cv_conn *conn, const cv_arrival *inspect);

void cv_survey_on_survey(cv_job *job, const cv_peer *peer, const cv_frame *survey);
void cv_survey_on_profiles(cv_job *job, const cv_arrival *profiles);

void cv_surveys_tick(cv_job *job);

#endif
