/* Communicators derived from an in-process job. Every array here is indexed by world rank. */
#ifndef TESTS_GROUPS_FAMILY_H
#define TESTS_GROUPS_FAMILY_H

#include <pthread.h>

#include "api/job.h"

/* One communicator of each rank, or NULL; they need not all be the same one. */
typedef struct family {
    covey_comm *at[MOST_RANKS];
} family;

typedef struct lineup {
    int count; /* 0: the rank makes no call */
    int ranks[MOST_RANKS];
} lineup;

/* A blocking call on a thread of its own. */
typedef struct errand {
    covey_status (*call)(struct errand *);
    covey_comm *comm, *child;
    int color, key, peer;
    lineup members;
    pthread_t thread;
    outcome result;
} errand;

covey_status call_split(errand *given);
covey_status call_duplicate(errand *given);
covey_status call_subgroup(errand *given);
void errand_start(errand *given);
outcome errand_join(errand *given);

/* Runs those of MOST_RANKS errands that have a call and a communicator, all at once. */
family run_errands(errand *errands);

family family_of(const job *team);

/* Every rank's call must succeed. `keys` may be NULL. */
family split_all(family parent, const int *colors, const int *keys);
family duplicate_all(family parent);

/* `members` has ranks of the parent. */
family subgroup_all(family parent, lineup members);

void close_one(family *comms, int rank);
void close_all(family *comms);

/* Checks that these world ranks, in this order, are one communicator. */
void assert_members(family comms, lineup members);

/* A sum of `count` elements on every communicator of the family, with every element checked. */
void assert_sums(family comms, size_t count);

/* Returns once `comm`'s rank has `count` requests of its communicators pending. */
void await_requests(covey_comm *comm, size_t count);

/* A failure with that status and text, which blames that rank. */
#define assert_blames(got, status, rank, part)                                                     \
    do {                                                                                           \
        outcome judged = got;                                                                      \
        assert_outcome(judged, status, part);                                                      \
        assert_int_equal(judged.blamed, rank);                                                     \
    } while (0)

#endif
