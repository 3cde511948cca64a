/*
 * Counts what a function does, by taking a trap after each of its instructions. That needs no
 * hardware counter and no privilege, and the machine's load cannot change a count. One thread only.
 */
#ifndef TESTS_COST_METER_H
#define TESTS_COST_METER_H

#include <stdbool.h>

typedef struct cost {
    /* Only those of the program, with Covey in it: the C library's differ by processor. */
    long instructions;
    long library_calls; /* into the C library, or another shared one */
    long allocations, system_calls;
} cost;

/* It takes x86-64 Linux, no sanitizer, and a processor or emulator that honours the trap flag. */
bool meter_works(void);

/* Calls `work`, and adds what it cost to `total`. */
void meter_run(void (*work)(void *), void *context, cost *total);

#endif
