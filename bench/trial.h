/* One operation at one size, on one rank: its inputs, its calls, and the check of its results. */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "adapter.h"

/* Elements of `recv` that must be `weight` times the pattern, read from `position` on. */
typedef struct span {
    size_t index, count, position;
    int weight;
} span;

typedef struct trial {
    exchange call;
    int size;
    size_t calls; /* made since the plan */

    size_t inputs;           /* elements of `send` */
    size_t heads[MAX_RANKS]; /* where its blocks start */
    span results[MAX_RANKS];
    int head_count, result_count;
} trial;

const char *trial_name(operation op);

/* Makes resident buffers for any operation on up to `count` elements. */
void trial_open(trial *t, size_t count);
void trial_close(trial *t);

/* Writes the inputs. Blocks share `count` elements among them, but each has at least one. */
void trial_plan(trial *t, operation op, size_t count);

/* Makes every result wrong. */
void trial_poison(const trial *t);

/* These end the process on a wrong element. A call checks the first of each block. */
void trial_call(trial *t);
void trial_check_the_rest(const trial *t);

#endif
