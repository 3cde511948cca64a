/* The engine's side of a communicator: who is in it, how far its collectives are, what broke it. */
#ifndef CV_ENGINE_GROUP_H
#define CV_ENGINE_GROUP_H

#include "engine/engine.h"

#define CV_UNBROKEN UINT64_MAX

/* The most communicators that one rank has open in one job. */
#define CV_MAX_GROUPS 1024

typedef struct cv_meeting cv_meeting;

/* A rank that holds a collective up. */
typedef struct cv_laggard {
    int rank; /* COVEY_NO_PEER if unknown */
    cv_signature finished;
} cv_laggard;

/* Every rank lists a group before any rank may use it. So a frame or a report for a group that is
 * not listed is always late, never early, and nothing need be remembered of a closed one. */
typedef enum cv_group_state {
    CV_GROUP_FORMING, /* other ranks may not have listed it yet, so this one keeps quiet about it */
    CV_GROUP_OPEN,
    CV_GROUP_CLOSED
} cv_group_state;

typedef enum cv_presence {
    CV_PRESENT,
    CV_CLOSED,        /* it said how far it had come, and `broken_from` allows for that */
    CV_CLOSED_EARLIER /* it was asked, and has forgotten; it has sent this rank nothing */
} cv_presence;

/* What a group knows of one member of the job. */
typedef struct cv_standing {
    int rank; /* COVEY_NO_PEER if it is not in the group */
    cv_presence presence;
} cv_standing;

struct cv_group {
    cv_list node;
    cv_group *next_in_bucket;
    cv_engine *engine;
    uint64_t id;
    uint32_t epoch;
    cv_group_state state;
    int rank, size;
    uint32_t *members;      /* each rank's index in the roster */
    cv_standing *standings; /* by index in the roster */
    uint32_t slots;         /* of those; the roster may have grown since */
    cv_board *board;        /* NULL if no other rank is on this host, or if `unshared` */
    bool unshared;          /* its ranks have agreed to do without boards */
    cv_time late_timeout;

    uint64_t *ancestors; /* their ids, from the world to the parent */
    size_t depth;
    uint64_t title;   /* the id that its errors give; 0 for none */
    bool provisional; /* part of a call on the parent that has yet to return */
    bool orphaned;    /* and the parent has been closed meanwhile */

    /* The collectives keep these, and heartbeats carry them. */
    cv_signature started;  /* the latest to begin */
    cv_signature finished; /* the latest to succeed */
    uint64_t history;      /* a rolling hash, up to and including `started` */
    int awaited;           /* the rank that `started` has long waited for, or COVEY_NO_PEER */
    cv_laggard laggard;    /* whom that wait leads to */
    cv_laggard leaver;     /* an awaited rank whose whole part in `started` has been delivered */

    /* The membership layer's own. */
    bool busy;           /* it had a request at the last tick */
    uint64_t told;       /* the latest collective that its neighbours have been told of */
    cv_time told_at;     /* and when */
    uint64_t subgroups;  /* this rank's calls of covey_subgroup so far */
    uint32_t meetings;   /* that have had their outcome */
    cv_meeting *meeting; /* NULL until there has been one */

    /* Collectives from this sequence number on fail. Earlier ones have ended on the rank that
     * broke it, which has therefore done its part in them. */
    uint64_t broken_from;
    bool break_is_news;
    bool aborted;   /* then nothing may start on it */
    bool recounted; /* what led up to a failure on it has been logged */
    int departures; /* ranks that are not CV_PRESENT */
    cv_error cause;
    cv_error abort_cause;
};

/* Makes and lists the group of everyone in the roster. */
CV_MUST_USE covey_status cv_group_init_world(cv_group *group, cv_engine *engine, cv_error *error);

/* Makes a group with no id, no ranks and no ancestors, and room for the whole roster. */
CV_MUST_USE covey_status cv_group_init_root(cv_group *group, cv_engine *engine, cv_error *error);

/* Makes room for the whole roster as it is now. */
CV_MUST_USE covey_status cv_group_make_room(cv_group *group, cv_error *error);

/* Makes a group with no id and no ranks yet, and room for those of `parent`. */
CV_MUST_USE covey_status cv_group_init_child(cv_group *group, const cv_group *parent,
                                             cv_error *error);

/* Appends the member `index` to its ranks. */
void cv_group_add(cv_group *group, uint32_t index);

/* From now on, frames and reports for `id`, and for no id that it had before, are its own. */
void cv_group_list(cv_group *group, uint64_t id);

/* Unlists it and gives up its board, but leaves its ranks to be read. */
void cv_group_retire(cv_group *group);

/* Harmless on a zeroed group, and a second time. */
void cv_group_destroy(cv_group *group);

/* Keeps the earliest `from`, and the cause that came with it. */
void cv_group_break(cv_group *group, uint64_t from, const cv_error *cause);

bool cv_group_descends_from(const cv_group *group, uint64_t id);

/* Adds which communicator it is to an error's text, unless it is the world. */
void cv_group_entitle(const cv_group *group, cv_error *error);

/* Says that the member `index` has closed the communicator. */
void cv_group_blame_departure(const cv_group *group, uint32_t index, cv_error *error);

/* NULL unless it is listed. */
static inline cv_group *cv_group_find(const cv_engine *engine, uint64_t id)
{
    cv_group *group = engine->group_at[id % CV_GROUP_BUCKETS];
    while (group && group->id != id)
        group = group->next_in_bucket;
    return group;
}

static inline cv_group *cv_group_at(cv_list *node)
{
    return CV_CONTAINER(node, cv_group, node);
}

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

/* The number by which errors know `rank`. */
static inline int cv_group_world_rank(const cv_group *group, int rank)
{
    return cv_group_card(group, rank)->rank;
}

/* The rank of the member `index`, or COVEY_NO_PEER. */
static inline int cv_group_rank_of(const cv_group *group, uint32_t index)
{
    return index < group->slots ? group->standings[index].rank : COVEY_NO_PEER;
}

/* A number below the roster's size that is the same for ranks that share a board, and only for
 * those. */
static inline uint32_t cv_group_host(const cv_group *group, int rank)
{
    return group->unshared ? group->members[rank] : cv_group_card(group, rank)->leader;
}

static inline bool cv_group_departed(const cv_group *group, uint32_t index)
{
    return CV_UNLIKELY(group->departures > 0) && index < group->slots &&
           group->standings[index].presence != CV_PRESENT;
}

#endif
