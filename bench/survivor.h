/* What recovery.c needs from the library that it measures. A failure that it does not return is
 * printed, and ends the process. */
#ifndef BENCH_SURVIVOR_H
#define BENCH_SURVIVOR_H

#include <stdbool.h>

void survivor_start(int *rank, int *size);
void survivor_finish(void);

/* What carries data to the next rank, or "unknown". */
const char *survivor_link(void);

/* In place, over the ranks that remain. They return whether they succeeded. */
bool survivor_sum(double *value);
bool survivor_max(double *value);

/* Replaces the communicator with one of the ranks that remain. */
void survivor_recover(void);

#endif
