/*
 * A schedule: which piece goes where. A collective is cut into slices, and each slice runs the same
 * short list of steps on its own part of the buffers. Several slices run at once, which is all the
 * pipelining there is; so an algorithm is straight-line code that does no I/O, and neither its
 * plan nor its scratch memory grows with the message.
 */
#ifndef CV_COLL_PLAN_H
#define CV_COLL_PLAN_H

#include "coll/call.h"
#include "engine/board.h"

/* The most sends and receives between two fences. */
#define CV_PLAN_LEGS 16

typedef enum cv_area {
    CV_AREA_UP = CV_CHANNEL_UP, /* a seat's slot in the current round of that channel */
    CV_AREA_DOWN = CV_CHANNEL_DOWN,
    CV_AREA_FEED = CV_CHANNEL_FEED,
    CV_AREA_OFFERED_UP, /* a seat's data for that round, which it may have lent */
    CV_AREA_OFFERED_DOWN,
    CV_AREA_SEND, /* the slice's part of the caller's buffers, which may be one and the same */
    CV_AREA_RECV,
    CV_AREA_SCRATCH,
    CV_AREA_MEMORY /* anywhere; only for a plan that is irregular */
} cv_area;

typedef struct cv_place {
    cv_area area;
    int seat;
    union {
        size_t offset;    /* in bytes */
        uint8_t *address; /* in CV_AREA_MEMORY */
    };
} cv_place;

typedef enum cv_step_kind {
    CV_STEP_SEND,    /* starts sending `a` to `rank` */
    CV_STEP_RECEIVE, /* starts receiving `out` from `rank` */
    CV_STEP_FENCE,   /* waits for all that has been started */

    CV_STEP_COPY,    /* out = a */
    CV_STEP_DELIVER, /* the same, for a result that no later step reads */
    CV_STEP_ADOPT,   /* out = the reduction of `a` alone */
    CV_STEP_REDUCE,  /* out = a op b */
    CV_STEP_FINISH,  /* the same, where the next step delivers `out`; it may take that too */
    CV_STEP_DIVIDE,  /* out /= rank, a number of ranks; 0 stands for all */
    CV_STEP_CALL,    /* runs a function of the recipe */
    CV_STEP_CHORE,   /* has a device do something: see chore.h */

    CV_STEP_ENTER, /* waits until every earlier slice has left `channel` */
    CV_STEP_CLAIM, /* waits until this rank may write its part of the feed's round */
    CV_STEP_POST,
    CV_STEP_SHOW,  /* ENTER, a COPY of `a` to the start of this rank's slot, and POST, in one */
    CV_STEP_AWAIT, /* waits for `count` seats (0: all) from `rank` on, and checks signatures */
    CV_STEP_TOTAL, /* out = all that was shown, reduced in seat order; and LEAVE */
    CV_STEP_NEXT,  /* ends a round, but keeps the channel for this slice to enter again */
    CV_STEP_LEAVE,

    CV_STEP_HOUSE, /* for these four, see lending.h */
    CV_STEP_OFFER,
    CV_STEP_BORROW,
    CV_STEP_RETURN
} cv_step_kind;

/* What a function of the recipe is given: its step, with the places looked up. */
typedef struct cv_work {
    const cv_collective *call;
    const cv_kernels *kernels;
    size_t first; /* of the slice, in elements of the extent */
    size_t count;
    int rank;
    uint8_t *out;
    const uint8_t *a, *b;
} cv_work;

/* A failure breaks the communicator. */
typedef covey_status cv_work_fn(const cv_work *work, cv_error *error);

typedef struct cv_step {
    cv_step_kind kind;
    cv_channel channel;
    int rank;
    uint32_t round; /* tells a slice's messages between two ranks apart; below 2^20 */
    size_t count;   /* elements */
    size_t bytes;
    cv_place out, a, b;
    cv_work_fn *function;
    bool parcel; /* the place of this send or receive holds a cv_parcel */
    uint8_t chore;
} cv_step;

/* A message whose length is not known when it is planned. */
typedef struct cv_parcel {
    size_t bytes;
    _Alignas(max_align_t) uint8_t data[];
} cv_parcel;

typedef struct cv_plan {
    size_t element;  /* bytes; a recipe may change it between steps, to send or copy raw bytes */
    size_t scratch;  /* bytes that a slice needs */
    size_t reserved; /* of those, what cv_plan_reserve has given out */
    int legs;        /* since the last fence */
    bool failed;     /* memory or legs ran out; checked once, at the end */
    size_t length, capacity;
    cv_step *steps;
} cv_plan;

/* Ranks that reduce together by messages. */
typedef struct cv_team {
    int size, me;
    const int *ranks;
    bool on_cube; /* members whose numbers differ in one bit are neighbours */
    int ways;     /* round a ring: 2 if half of the data should go each way, else 1 */
} cv_team;

/* The member `distance` places on from this one, going round forwards or, in way 1, backwards. */
static inline int cv_team_along(const cv_team *team, int way, int distance)
{
    int offset = (way ? -distance : distance) % team->size;
    return (team->me + team->size + offset) % team->size;
}

/* A run of elements. */
typedef struct cv_range {
    size_t first, count;
} cv_range;

/* Empties a plan, which starts out zeroed, and keeps its memory. */
void cv_plan_reset(cv_plan *plan, size_t element);
void cv_plan_free(cv_plan *plan);

/* Adds a step as it is. */
void cv_plan_append(cv_plan *plan, const cv_step *step);

/* Scratch for `count` elements. Each call gives the same place, until the next reservation. */
cv_place cv_plan_scratch(cv_plan *plan, size_t count);

/* Scratch that no later call gives out again. */
cv_place cv_plan_reserve(cv_plan *plan, size_t count);

static inline cv_place cv_plan_memory(const void *address)
{
    return (cv_place){.area = CV_AREA_MEMORY, .address = (uint8_t *)address};
}

void cv_plan_send(cv_plan *plan, cv_place from, size_t count, int rank, uint32_t round);
void cv_plan_receive(cv_plan *plan, cv_place to, size_t count, int rank, uint32_t round);

void cv_plan_send_parcel(cv_plan *plan, cv_place from, int rank, uint32_t round);
void cv_plan_receive_parcel(cv_plan *plan, cv_place to, size_t most, int rank, uint32_t round);

/* A slice must not end before its last fence. Adds nothing if nothing has been started. */
void cv_plan_fence(cv_plan *plan);

/* COPY, DELIVER or ADOPT. */
void cv_plan_move(cv_plan *plan, cv_step_kind kind, cv_place to, cv_place from, size_t count);
void cv_plan_reduce(cv_plan *plan, cv_place out, cv_place a, cv_place b, size_t count);

/* A reduction into `out`, and its delivery to `result`. */
void cv_plan_finish(cv_plan *plan, cv_place result, cv_place out, cv_place a, cv_place b,
                    size_t count);

void cv_plan_divide(cv_plan *plan, cv_place data, size_t count);
void cv_plan_divide_by(cv_plan *plan, cv_place data, size_t count, int ranks);

/* A reduction with the operand of the lower ranks first. */
static inline void cv_plan_merge(cv_plan *plan, cv_place out, cv_place mine, cv_place theirs,
                                 bool theirs_is_lower, size_t count)
{
    cv_plan_reduce(plan, out, theirs_is_lower ? theirs : mine, theirs_is_lower ? mine : theirs,
                   count);
}

/* `count` and `rank` mean what `function` likes. For a place that it has no use for, pass
 * cv_plan_memory(NULL). */
void cv_plan_call(cv_plan *plan, cv_work_fn *function, cv_place out, cv_place a, cv_place b,
                  size_t count, int rank);

/* Any step from ENTER to LEAVE. */
void cv_plan_board(cv_plan *plan, cv_step_kind kind, cv_channel channel);

/* Enters a round in which any seat may feed `count` elements. */
void cv_plan_enter_feed(cv_plan *plan, size_t count);

/* A whole round, in few steps, for data that fits beside the stamp: out = all seats' `in` reduced.
 */
void cv_plan_inline_round(cv_plan *plan, cv_place out, cv_place in, size_t count);

/* Waits for only some of the seats. */
void cv_plan_await(cv_plan *plan, cv_channel channel, int first_seat, int seats);

static inline cv_place cv_plan_fed(int seat)
{
    return (cv_place){.area = CV_AREA_FEED, .seat = seat};
}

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
