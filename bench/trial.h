/* One operation at one size, on one rank: its inputs, its calls, and the check of its results. */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "adapter.h"

enum {
    /* Up to here every partial sum is an integer below 2^8, which bfloat16 holds exactly. */
    MAX_HALF_RANKS = 5
};

/* Elements of `recv` that must be `weight` times the pattern, read from `position` on. */
typedef struct span {
    size_t index, count, position;
    int weight;
} span;

/* An operation, and how its calls differ from float32, out of place, in memory from malloc. */
typedef struct task {
    operation op;
    element type;
    bool in_place, from_library;
} task;

typedef struct trial {
    exchange call;
    void *buffers[2];
    bool from_library;
    int size;
    size_t calls; /* made since the plan */

    size_t inputs;           /* elements of `send` */
    size_t heads[MAX_RANKS]; /* where its blocks start */
    span results[MAX_RANKS];
    int head_count, result_count;
} trial;

const char *trial_name(operation op);

/* Makes resident buffers for any operation on up to `bytes`. */
void trial_open(trial *t, size_t bytes, bool from_library);
void trial_close(trial *t);

/* Writes the inputs. Blocks share `bytes` among them, but each has at least one element. */
void trial_plan(trial *t, task work, size_t bytes);

/* Makes every result wrong. */
void trial_poison(const trial *t);

/* These end the process on a wrong element. A call checks the first of each block. */
void trial_call(trial *t);
void trial_check_the_rest(trial *t);

#endif
