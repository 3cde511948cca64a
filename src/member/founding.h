/*
 * What comes before formation's gathers: finding the job to join, or the process at which to gather
 * a new one. This is the proposer of docs/founding.md. Afterwards it keeps the seeds informed.
 *
 * To start over is to fail formation. The driver then asks cv_founding_starts_over, and if so makes
 * a new job, with a new nonce and new links, from the same cv_founder.
 */
#ifndef CV_MEMBER_FOUNDING_H
#define CV_MEMBER_FOUNDING_H

#include "member/canvass.h"
#include "member/voter.h"

typedef struct cv_formation cv_formation;

/* The driver's, which outlives each try. It starts zeroed, and the driver sets the first fields. */
typedef struct cv_founder {
    bool wants_rank;
    cv_listed_seed seeds[CV_LIST_HOSTS];
    cv_error port_error; /* why rank 0 has not got the seed's port, or COVEY_OK */

    cv_time began_at; /* in the driver's time */
    cv_votes votes;
    uint64_t abandoned;
    uint32_t abandoned_size;
} cv_founder;

typedef enum cv_founding_step {
    CV_FOUNDING_IDLE,
    CV_FOUNDING_WATCHING,
    CV_FOUNDING_BIDDING,
    CV_FOUNDING_GATHERING,
    CV_FOUNDING_FOLLOWING, /* as a gatherer's guest */
    CV_FOUNDING_KNOCKING,  /* at the job that runs */
    CV_FOUNDING_CLAIMING,  /* with `rank` set to 0, at what may be a stand-alone seed */
    CV_FOUNDING_REPORTING  /* once it is a member, if it is a contact */
} cv_founding_step;

typedef struct cv_founding {
    cv_formation *formation;
    cv_founder *founder; /* NULL: it has no dealings with listed seeds */
    cv_voter voter;
    cv_canvass canvass;
    cv_founding_step step;
    cv_time stepped_at;
    cv_time upheld_at; /* when the seeds last bore this step out */
    cv_time rests_until, bids_from;
    cv_time stalled_at; /* since when a gatherer has had these guests, though more want to come */
    uint32_t guests;
    uint64_t subject; /* the gatherer that it follows, or the job at which it knocks */
    bool is_seed, has_lone_seed;
} cv_founding;

void cv_founding_start(cv_founding *founding, cv_formation *formation, cv_founder *founder);
void cv_founding_destroy(cv_founding *founding);
void cv_founding_tick(cv_founding *founding);

/* Takes over a connection that opened with ASK. */
void cv_founding_on_ask(cv_founding *founding, cv_conn *conn, const cv_arrival *ask);

/* A rank whose number is set has found that its seed is not rank 0, and so wants reports. */
void cv_founding_note_lone_seed(cv_founding *founding);

/* Whether `timeout` is about to run out, so that it cannot wait for more processes to come. */
bool cv_founding_is_pressed(const cv_founding *founding);

/* Once formation's request has ended. */
bool cv_founding_starts_over(cv_founding *founding);

static inline bool cv_founding_wants_rank(const cv_founding *founding)
{
    return founding->founder && founding->founder->wants_rank;
}

#endif
