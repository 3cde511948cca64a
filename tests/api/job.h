/*
 * Jobs whose ranks all live in the test's process, made through the public header alone. cmocka
 * may assert only on the main thread, so other threads leave an `outcome` for it to judge.
 *
 * Settings are written "name=value name=value". Every job starts with deadlines so long that only
 * a hang meets them.
 */
#ifndef TESTS_API_JOB_H
#define TESTS_API_JOB_H

#include <stdbool.h>

#include "covey_link.h"
#include "support/test.h"

#define MOST_RANKS 9
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* ---- Outcomes -------------------------------------------------------------------------------- */

typedef struct outcome {
    covey_status status;
    int blamed;
    char text[512];
} outcome;

/* `status`, with this thread's last error if it is a failure. */
outcome outcome_of(covey_status status);

void judge(outcome got, covey_status status, const char *part, const char *file, int line);

#define assert_outcome(got, status, part) judge(got, status, part, __FILE__, __LINE__)
#define assert_fails(call, status, part) assert_outcome(outcome_of(call), status, part)
#define assert_ok(call) assert_fails(call, COVEY_OK, "")

/* ---- Placements ------------------------------------------------------------------------------ */

typedef struct placement {
    const char *name;
    const char *settings;
    const char *link;
    unsigned loners; /* bit r: rank r does without shared memory, and so is a host of its own */
} placement;

extern const placement on_shm, on_tcp, on_mixed;

/* Those three and the other links of this build, then NULL. */
extern const placement *const placements[];

/* Runs `tests` once for each placement, which is their `*state`. Returns the number that failed. */
int run_on_each_placement(const struct CMUnitTest *tests, size_t count);

/* ---- Jobs ------------------------------------------------------------------------------------ */

typedef struct job {
    const placement *place;
    int size;
    covey_comm *ranks[MOST_RANKS];
} job;

/* Gets what a rank's callback is about to return, on that rank's thread. It may edit or delay it.
 */
typedef void gather_hook(int rank, int round, uint8_t *all, size_t bytes);

/* How to form a job through an all-gather callback. Only `size` is needed. */
typedef struct recipe {
    const placement *place;
    int size;
    const char *settings;
    const char *own_settings[MOST_RANKS];
    bool at_seed;      /* which the settings name, in place of the callback */
    int failing_round; /* from 1: that call of the callback returns 42 on every rank */
    gather_hook *on_gathered;
    covey_log_fn log;
    void *log_context;
    const covey_link *links[MOST_RANKS];
} recipe;

/* Unsets every COVEY_ variable. */
void forget_environment(void);

covey_options *options_of(const char *settings);

job job_open(const placement *place, int size, const char *settings);
job job_form(const recipe *how);

/* Returns how many rounds the callback completed. Ranks that failed are NULL. */
int job_try_form(const recipe *how, job *formed, outcome outcomes[MOST_RANKS]);

/* Calls `body` for every rank at once, each on a thread of its own. All must succeed. */
typedef covey_status rank_fn(covey_comm *comm, void *context);
void job_run(const job *team, rank_fn *body, void *context);

void job_barrier(const job *team);
void job_close_rank(job *team, int rank);

/* Checks that each pair of ranks uses the placement's link, and closes those still open. */
void job_close(job *team);

/* ---- Data ------------------------------------------------------------------------------------ */

void *allocate(size_t bytes);

/* Allocates bytes that differ by seed and by position. */
uint8_t *noise(size_t bytes, uint64_t seed);

/* Fails at the first difference. cmocka's own comparison prints every one. */
void assert_same_bytes(const void *got, const void *expected, size_t bytes, const char *what);

#endif
