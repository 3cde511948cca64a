/* The engine's side of a communicator: who is in it, how far its collectives are, what broke it. */
#ifndef CV_ENGINE_GROUP_H
#define CV_ENGINE_GROUP_H

#include "engine/engine.h"

#define CV_UNBROKEN UINT64_MAX

typedef struct cv_board cv_board;

/* A rank that holds a collective up. */
typedef struct cv_laggard {
    int rank; /* COVEY_NO_PEER if unknown */
    cv_signature finished;
} cv_laggard;

struct cv_group {
    cv_list node;
    cv_engine *engine;
    uint64_t id;
    uint32_t epoch;
    int rank, size;
    uint32_t *members; /* each rank's index in the roster */
    cv_board *board;   /* NULL if no other rank is on this host */
    cv_time late_timeout;

    /* The collectives keep these, and heartbeats carry them. */
    cv_signature started;  /* the latest to begin */
    cv_signature finished; /* the latest to succeed */
    uint64_t history;      /* a rolling hash, up to and including `started` */
    int awaited;           /* the rank that `started` has long waited for, or COVEY_NO_PEER */
    cv_laggard laggard;    /* whom that wait leads to */

    /* Collectives from this sequence number on fail. Earlier ones have ended on the rank that
     * broke it, which has therefore done its part in them. */
    uint64_t broken_from;
    cv_error cause;
    bool break_is_news;
};

/* Makes the group of everyone in the roster. */
CV_MUST_USE covey_status cv_group_init_world(cv_group *group, cv_engine *engine, cv_error *error);

/* Harmless on a zeroed group. */
void cv_group_destroy(cv_group *group);

/* Keeps the earliest `from`, and the cause that came with it. */
void cv_group_break(cv_group *group, uint64_t from, const cv_error *cause);

/* Has the other ranks told in the next tick. */
static inline void cv_group_spread_break(cv_group *group)
{
    group->break_is_news = true;
    cv_engine_tick_at(group->engine, group->engine->now);
}

static inline bool cv_group_running(const cv_group *group)
{
    return group->started.sequence != group->finished.sequence;
}

static inline const cv_card *cv_group_card(const cv_group *group, int rank)
{
    return &group->engine->roster[group->members[rank]];
}

#endif
