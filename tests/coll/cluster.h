/* Jobs inside the test's process whose ranks lie on any hosts, with real links between them. */
#ifndef TESTS_COLL_CLUSTER_H
#define TESTS_COLL_CLUSTER_H

#include "api/job.h"

#define MOST_MEMBERS 16

typedef struct cluster {
    int size;
    covey_comm *ranks[MOST_MEMBERS];
} cluster;

/* `hosts` has a letter for each rank: "abab" deals four ranks out to two hosts. Every rank defines
 * the operations of trial.h. */
cluster cluster_open(const char *hosts, const char *settings);
void cluster_close(cluster *team);

/* One rank of a job of processes, as if on that host. NULL if it cannot join. */
covey_comm *cluster_join(char host, const char *settings);

/* Runs `body` for every rank at once. It returns false with what went wrong in `fault`. */
typedef bool member_fn(covey_comm *comm, const void *context, char *fault, size_t capacity);
void cluster_run(const cluster *team, member_fn *body, const void *context);

#endif
