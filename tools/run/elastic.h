/* Which of an elastic job's processes to start again and when, and when the job is over. */
#ifndef TOOLS_RUN_ELASTIC_H
#define TOOLS_RUN_ELASTIC_H

#include "run/ranks.h"
#include "run/seats.h"

typedef struct elastic_seat {
    double started_at;
    double restart_at;  /* 0 unless a restart is pending */
    int early_failures; /* in a row */
    bool is_founder;
    bool is_occupied; /* until its process's end has been taken note of */
} elastic_seat;

typedef struct elastic {
    const launch_plan *plan;
    rank_set *set;
    elastic_seat *seats;
    int succeeded; /* from the first on, the job is finishing */
    bool has_formed;
} elastic;

bool elastic_init(elastic *self, const launch_plan *plan, rank_set *set);
void elastic_note_start(elastic *self, int rank, bool is_founder, double now);

/* Takes note of the next process that has failed, and says in `fate` what becomes of it; or -1. */
int elastic_next_failure(elastic *self, double now, char *fate, size_t capacity);

/* The rank that is to start next, and when; or -1. */
int elastic_next_restart(const elastic *self, double *at);

/* The value of COVEY_JOIN for a process that starts again now; "" if it is to help found the job.
 */
void elastic_list_members(elastic *self, const seat *seats, char *list, size_t capacity);

/* Whether the job has run its course, or cannot go on. Whatever still runs is then to be stopped.
 */
bool elastic_is_over(elastic *self);

static inline bool elastic_has_succeeded(const elastic *self)
{
    return self->succeeded >= self->plan->min_size;
}

#endif
