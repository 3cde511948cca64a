/*
 * The chair of a communicator's meeting collects the attendances, and words the outcome for its own
 * ballot. Any rank that holds them all may, so two that both think they chair do no harm.
 */
#ifndef CV_MEMBER_CHAIR_H
#define CV_MEMBER_CHAIR_H

#include "member/meeting.h"

/* One attendance, as the chair has it. Its arrays lie in the same block. */
typedef struct cv_wish {
    uint32_t meeting;
    cv_agenda agenda;
    bool leaving;
    uint64_t flags;
    uint32_t joiner_count, excluded_count, free_bytes;
    uint32_t *excluded;
    uint8_t *free_slots; /* a bit for each slot of the roster that it no longer needs */
    cv_card joiners[];
} cv_wish;

struct cv_seat {
    cv_wish *wish; /* for this meeting or a later one; or NULL */
    bool excluded;
    uint32_t told; /* 1 + the missing member that it was last told of */
};

/* In a tick: sees to it that the present chair has this rank's attendance. */
void cv_chair_visit(cv_meeting *meeting);

/* Returns whether it was well formed. */
bool cv_chair_on_attend(cv_job *job, cv_peer *peer, const cv_arrival *attend);

/* Sets `ripe`, and otherwise watches those who are missing. */
void cv_chair_tick(cv_meeting *meeting);

/* The meeting has had its outcome. */
void cv_chair_adjourn(cv_meeting *meeting);
void cv_chair_destroy(cv_meeting *meeting);

/* In the same tick: a meeting whose outcome this rank can word, or NULL. */
cv_meeting *cv_chair_find_ripe(cv_job *job);

/* Whether the calls that are no recovery must fail, whoever else may yet come. */
bool cv_chair_must_fail(const cv_meeting *meeting);

/* Adds the room that its outcome may need in a decree. */
void cv_chair_measure(const cv_meeting *meeting, size_t *removals, size_t *omitted,
                      size_t *joiners);

/* Adds the outcome to a decree that removes every absent member. */
void cv_chair_rule(const cv_meeting *meeting, cv_decree *decree);

/* The attendance of `rank` for the present meeting, unless that rank is gone or going. */
const cv_wish *cv_chair_wish(const cv_meeting *meeting, int rank);

#endif
