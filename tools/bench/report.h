/* Prints a benchmark's results: as a table, row by row, or as JSON at the end. */
#ifndef TOOLS_BENCH_REPORT_H
#define TOOLS_BENCH_REPORT_H

#include <jansson.h>

#include "bench/sweep.h"

typedef struct report_member {
    int64_t pid;
    char host[88];
    char links[32]; /* to its peers: "shm,tcp" */
} report_member;

typedef struct report_timing {
    int64_t iterations; /* 0 if it was not measured */
    double seconds;     /* per call */
    uint64_t wrong;
} report_timing;

typedef struct report_row {
    sweep_kind kind;
    size_t bytes, count;
    int root; /* -1 if the operation has none */
    report_timing out_of_place, in_place;
} report_row;

typedef struct report {
    const sweep_plan *plan;
    int ranks;
    double busbw_sum;
    int timings;
    json_t *members, *rows; /* with --json; NULL once memory has run out */
} report;

void report_begin(report *self, const sweep_plan *plan, const report_member *members, int ranks);
void report_add(report *self, const report_row *row);

/* Returns an exit status. */
int report_end(report *self, uint64_t wrong);

/* Also takes a report that is all zeros. */
void report_release(report *self);

#endif
