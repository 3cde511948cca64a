/* Inputs whose reduction has one exact result, in whatever order it is done, and its check. */
#ifndef TOOLS_BENCH_PATTERN_H
#define TOOLS_BENCH_PATTERN_H

#include <stdbool.h>

#include <covey.h>

/* Elements after which a pattern repeats. A prime, so that a misplaced segment shows. */
#define PATTERN_PERIOD 4099
#define PATTERN_WIDEST 8

typedef struct pattern_shape {
    covey_dtype dtype;
    covey_op op;
    int rank, size;
    size_t count;
    uint64_t seed; /* the same on all ranks */
    int prefix;    /* for a scan: the result is over this many of the lowest ranks; otherwise 0 */
} pattern_shape;

typedef struct pattern {
    size_t count, width;
    unsigned char input[PATTERN_PERIOD * PATTERN_WIDEST];
    unsigned char result[PATTERN_PERIOD * PATTERN_WIDEST];
} pattern;

/* Whether Covey reduces `dtype` with `op`. */
bool pattern_exists(covey_dtype dtype, covey_op op);

void pattern_init(pattern *self, const pattern_shape *shape);

/* Writes this rank's input. */
void pattern_fill(const pattern *self, void *buffer);

/* Makes every element wrong. */
void pattern_poison(const pattern *self, void *buffer);

uint64_t pattern_count_wrong(const pattern *self, const void *buffer);

#endif
