/* One call of any collective, and what a plain reference says that it does to a rank's memory. */
#ifndef TESTS_COLL_TRIAL_H
#define TESTS_COLL_TRIAL_H

#include "coll/cluster.h"

typedef enum verb {
    ALLREDUCE,
    BROADCAST,
    REDUCE,
    SCAN,
    EXSCAN,
    REDUCE_SCATTER,
    ALLGATHER,
    ALLTOALL,
    GATHER,
    SCATTER,
    REDUCE_SCATTERV, /* the five again, in the same order */
    ALLGATHERV,
    ALLTOALLV,
    GATHERV,
    SCATTERV,
    VERBS
} verb;

extern const char *const verb_names[VERBS];

bool verb_reduces(verb what);
bool verb_is_rooted(verb what);

/* Composing maps x -> ax + b is associative, but does not commute. */
#define OP_COMPOSE ((covey_op)COVEY_FIRST_USER_OP)            /* 2 of COVEY_U32 */
#define OP_COMPOSE_WIDE ((covey_op)(COVEY_FIRST_USER_OP + 1)) /* 16 of COVEY_U32 */
#define OP_ADD_THREE ((covey_op)(COVEY_FIRST_USER_OP + 2))    /* 3 of COVEY_U32; commutative */

void trial_define_ops(covey_comm *comm);

/* What all ranks agree on. */
typedef struct trial {
    uint64_t seed; /* of the data, and of where each rank puts it */
    verb verb;
    int size, root;
    covey_dtype dtype;
    covey_op op;
    size_t count;
    size_t counts[MOST_MEMBERS][MOST_MEMBERS]; /* [from][to] in an alltoallv; else row 0 */
    bool may_alias;
} trial;

trial trial_draw(uint64_t seed, verb what, int size, size_t segment);

/* COVEY_U32, COVEY_SUM, root 0, and `count` in every block. */
trial trial_plain(verb what, int size, size_t count);

/* One rank's arguments, which lie with guard bytes in one piece of memory. */
typedef struct attempt {
    trial call;
    uint8_t *send, *recv;
    size_t send_counts[MOST_MEMBERS], recv_counts[MOST_MEMBERS];
    size_t send_offsets[MOST_MEMBERS], recv_offsets[MOST_MEMBERS];
    bool packed; /* passes NULL for the offsets */

    uint8_t *memory, *expected;
    size_t bytes;
} attempt;

attempt *attempt_prepare(const trial *call, int rank);
covey_status attempt_start(const attempt *made, covey_comm *comm, covey_request **request);

/* Whether all its memory is as a success should leave it. */
bool attempt_is_right(const attempt *made);
void attempt_free(attempt *made);

#endif
