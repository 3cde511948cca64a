/*
 * A rank's part in the calls that must end alike on every rank of a communicator: it attends at the
 * chair (chair.h), and a decree brings the outcome. Once it has attended it stays in the meeting,
 * whatever becomes of its call, and an outcome that no call awaits is kept for the next.
 */
#ifndef CV_MEMBER_MEETING_H
#define CV_MEMBER_MEETING_H

#include "base/hash.h"
#include "member/job.h"

/* These values cross the wire. */
typedef enum cv_agenda {
    CV_AGENDA_NONE,
    CV_AGENDA_RECOVER,
    CV_AGENDA_RESIZE,
    CV_AGENDA_AGREE
} cv_agenda;

/* One call. */
typedef struct cv_attendance {
    /* Set by the caller. */
    const char *name; /* for errors */
    cv_agenda agenda;
    uint64_t flags;      /* of an agreement; in the end, its result */
    const int *excluded; /* ranks that a recovery does without */
    int excluded_count;

    /* If it succeeds with a new communicator, the caller takes these over. The successor is open,
     * and has no board; the scaffold is listed, and has no ranks. */
    cv_group *successor, *scaffold;

    cv_request request;
    cv_meeting *meeting;
} cv_attendance;

typedef struct cv_seat cv_seat;

/* What a rank keeps about the meetings of one communicator. */
struct cv_meeting {
    cv_list node;
    cv_group *group;
    cv_attendance *call; /* or NULL */
    bool automatic;      /* the library wants it recovered, as a call would */
    bool was_short;      /* the last found too few ranks, so the next is attended after a pause */

    cv_agenda agenda; /* of this rank's attendance, until its outcome is collected */
    uint64_t flags;
    cv_blob *excluded; /* indices in the roster */
    cv_group *successor, *scaffold;
    uint32_t chair;   /* that has this rank's attendance, or CV_NO_INDEX */
    uint32_t missing; /* whom the chair awaits, or CV_NO_INDEX */
    cv_time since;
    bool concluded, dismissed;
    bool replaced; /* some meeting has given it a successor */
    cv_error result;

    /* The chair's. */
    cv_seat *seats; /* by index in the roster */
    uint32_t seat_count, awaited;
    unsigned agendas;      /* a bit for each that some rank has come for */
    unsigned notes;        /* rounds of them, on whom it waits for */
    cv_time sitting_since; /* 0 unless a tick has found someone attending */
    bool ripe, abort_sent;
};

/* Starts the call's request, which may end at once. */
void cv_meeting_attend(cv_attendance *call, cv_group *group);

/* Has `group` recovered in the background. The job's listener hears COVEY_CHANGE_WORLD. */
void cv_meeting_recover_later(cv_group *group);

/* Ends the call that waits, if any. */
void cv_meeting_interrupt(cv_group *group, const cv_error *why);

/* For a group that is being closed. */
void cv_meeting_forget(cv_group *group);

/* Acts on the outcome, if the decree has one. The view has changed already. */
CV_MUST_USE covey_status cv_meeting_conclude(cv_job *job, const cv_decree *decree, bool new_world,
                                             cv_error *error);

/* Comes after the news' tick, and before the ballot's. */
void cv_meetings_tick(cv_job *job);

/* Returns whether it was well formed. */
bool cv_meeting_on_absent(cv_job *job, const cv_arrival *note);

/* Creates it if need be. NULL, and this rank ends, if memory has run out. */
cv_meeting *cv_meeting_of(cv_group *group);

/* Makes and lists the scaffold on which the ranks of `successor` agree on their boards. */
CV_MUST_USE covey_status cv_scaffold_create(cv_group *successor, cv_group **scaffold,
                                            cv_error *error);

static inline uint64_t cv_successor_id(uint64_t id, uint32_t meeting)
{
    /* No collective has this sequence number, so no split has the same id. */
    return cv_hash_word(cv_hash_word(id, 0), meeting);
}

static inline cv_agenda cv_meeting_pending(const cv_group *group)
{
    return group->meeting ? group->meeting->agenda : CV_AGENDA_NONE;
}

#endif
