/* Where a call's blocks lie in its buffers, what they hold before it, and what they must after. */
#ifndef TOOLS_BENCH_BUFFERS_H
#define TOOLS_BENCH_BUFFERS_H

#include "bench/operations.h"

/* Shares up to `count` elements among the blocks, and returns how many the larger buffer has. */
size_t buffers_divide(bench_call *call, size_t count);

/* Moves both buffers into `recv`. */
void buffers_overlay(bench_call *call);

/* Makes every result wrong, and writes the inputs that `seed` picks. `data` is scratch. */
void buffers_load(const bench_call *call, uint64_t seed, pattern *data);

uint64_t buffers_count_wrong(const bench_call *call, uint64_t seed, pattern *data);

#endif
