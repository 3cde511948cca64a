/* What the files of rank 0's side of formation share: its guests' places. */
#ifndef CV_MEMBER_SEATING_H
#define CV_MEMBER_SEATING_H

#include "member/line.h"
#include "member/seed.h"

enum {
    CV_ROUND_CARDS,
    CV_ROUND_PLACEMENT,
    CV_ROUNDS
};

typedef struct cv_place {
    cv_seed *seed;
    cv_card card;
    cv_conn *conn;
    cv_link_kind link; /* by which it came */
    cv_line *probe;    /* while its connection is broken, once it has a rank */
    bool came;
    bool contributed; /* to the current round */
    bool gave_up;     /* it hung up after a long wait, so it has probably run out of time */
    bool settled;     /* it has the last result, or will never need it */
    bool is_pressed;  /* its `timeout` is about to run out */
    unsigned results; /* of rounds, that it has been sent */
    size_t sent;      /* of the next result */
    cv_time heard_at; /* 0 until a tick has noted its last word */
} cv_place;

/* A whole GATHERED frame, which every guest is sent from this one copy. */
typedef struct cv_result {
    uint8_t *frame;
    size_t bytes;
} cv_result;

struct cv_seed {
    cv_formation *formation;
    cv_engine *engine;
    bool assigns;  /* the ranks */
    uint32_t size; /* the most, until they are dealt */
    unsigned round;
    uint32_t contributions, guests, unsettled;
    cv_result results[CV_ROUNDS];
    cv_time changed_at; /* when the last guest came, or the last round ended; 0 as `heard_at` */
    bool has_news;
    cv_time told_at;
    char turned_away[320]; /* the latest caller that was, and why */
    cv_place places[];
};

static inline uint32_t cv_place_rank(const cv_place *at)
{
    return (uint32_t)(at - at->seed->places);
}

void cv_seed_announce_news(cv_seed *seed);

/* In a tick: tells the guests who is missing. */
void cv_seed_keep_guests_informed(cv_seed *seed);

/* Makes `conn` that of the guest at `at`, which has `results` already. */
void cv_place_attach(cv_place *at, cv_conn *conn, unsigned results);

/* Takes the card of the process that has come to `at`. */
void cv_place_occupy(cv_place *at, const cv_card *card);

#endif
