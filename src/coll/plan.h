/*
 * A schedule: which piece goes where. A collective is cut into slices, and each slice runs the same
 * short list of steps on its own part of the buffers. Several slices run at once, which is all the
 * pipelining there is; so an algorithm is straight-line code that does no I/O, and neither its
 * plan nor its scratch memory grows with the message.
 */
#ifndef CV_COLL_PLAN_H
#define CV_COLL_PLAN_H

#include "engine/board.h"

/* The most sends and receives between two fences. */
#define CV_PLAN_LEGS 2

typedef enum cv_area {
    CV_AREA_UP = CV_CHANNEL_UP, /* a seat's slot in the current round of that channel */
    CV_AREA_DOWN = CV_CHANNEL_DOWN,
    CV_AREA_SEND, /* the slice's part of the caller's buffers, which may be one and the same */
    CV_AREA_RECV,
    CV_AREA_SCRATCH
} cv_area;

typedef struct cv_place {
    cv_area area;
    int seat;
    size_t offset; /* in bytes */
} cv_place;

typedef enum cv_step_kind {
    CV_STEP_SEND,    /* starts sending `a` to `rank` */
    CV_STEP_RECEIVE, /* starts receiving `out` from `rank` */
    CV_STEP_FENCE,   /* waits for all that has been started */

    CV_STEP_COPY,    /* out = a */
    CV_STEP_DELIVER, /* the same, for a result that no later step reads */
    CV_STEP_ADOPT,   /* out = the reduction of `a` alone */
    CV_STEP_REDUCE,  /* out = a op b */
    CV_STEP_DIVIDE,  /* out /= the number of ranks */

    CV_STEP_ENTER, /* waits until every earlier slice has left `channel` */
    CV_STEP_POST,
    CV_STEP_AWAIT, /* waits for every seat's post, and checks their signatures */
    CV_STEP_LEAVE
} cv_step_kind;

typedef struct cv_step {
    cv_step_kind kind;
    cv_channel channel;
    int rank;
    uint32_t round; /* tells a slice's messages between two ranks apart */
    size_t count;   /* elements */
    cv_place out, a, b;
} cv_step;

typedef struct cv_plan {
    size_t element; /* bytes */
    size_t scratch; /* bytes that a slice needs */
    bool failed;    /* memory ran out; checked once, at the end */
    size_t length, capacity;
    cv_step *steps;
} cv_plan;

/* Ranks that reduce together by messages. */
typedef struct cv_team {
    int size, me;
    const int *ranks;
} cv_team;

/* A run of elements. */
typedef struct cv_range {
    size_t first, count;
} cv_range;

/* Empties a plan, which starts out zeroed, and keeps its memory. */
void cv_plan_reset(cv_plan *plan, size_t element);
void cv_plan_free(cv_plan *plan);

/* Scratch for `count` elements. There is one such place in a slice. */
cv_place cv_plan_scratch(cv_plan *plan, size_t count);

void cv_plan_send(cv_plan *plan, cv_place from, size_t count, int rank, uint32_t round);
void cv_plan_receive(cv_plan *plan, cv_place to, size_t count, int rank, uint32_t round);
void cv_plan_fence(cv_plan *plan);

/* COPY, DELIVER or ADOPT. */
void cv_plan_move(cv_plan *plan, cv_step_kind kind, cv_place to, cv_place from, size_t count);
void cv_plan_reduce(cv_plan *plan, cv_place out, cv_place a, cv_place b, size_t count);
void cv_plan_divide(cv_plan *plan, cv_place data, size_t count);

/* ENTER, POST, AWAIT or LEAVE. */
void cv_plan_board(cv_plan *plan, cv_step_kind kind, cv_channel channel);

/* Where `count` elements lie in a seat's slot. */
cv_place cv_plan_slot(const cv_plan *plan, cv_channel channel, int seat, size_t count);

static inline cv_place cv_plan_at(const cv_plan *plan, cv_place place, size_t elements)
{
    place.offset += elements * plan->element;
    return place;
}

/* Part `index` of `count` elements cut into `parts` nearly equal ones. */
static inline cv_range cv_range_part(size_t count, int parts, int index)
{
    size_t first = count * (size_t)index / (size_t)parts;
    return (cv_range){first, count * ((size_t)index + 1) / (size_t)parts - first};
}

#endif
