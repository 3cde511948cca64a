/* The table's columns and closing lines are those of nccl-tests, whose parsers should work here. */
#include "bench/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli.h"

#define LABEL_COLUMNS "%11s  %12s  %8s  %6s  %6s"
#define TIMING_COLUMNS "  %9s  %7s  %7s  %6s"

typedef struct rates {
    double algbw, busbw; /* GB/s */
} rates;

static rates rates_of(const report *self, const report_row *row, const report_timing *timing)
{
    double algbw = timing->seconds > 0 ? (double)row->bytes / timing->seconds * 1e-9 : 0;
    return (rates){algbw, algbw * self->plan->operation->bus_factor(self->ranks)};
}

static const char *type_name(const report *self, const report_row *row)
{
    return bench_moves_data(self->plan->operation) ? covey_dtype_name(row->kind.dtype) : "none";
}

static const char *op_name(const report *self, const report_row *row)
{
    return self->plan->operation->reduces ? covey_op_name(row->kind.op) : "none";
}

static void print_header(const report *self, const report_member *members)
{
    printf("# covey %s: %s on %d rank%s\n#\n", covey_version(), self->plan->operation->name,
           self->ranks, self->ranks == 1 ? "" : "s");
    for (int rank = 0; rank < self->ranks; rank++)
        printf("#  Rank %2d Pid %7" PRId64 " on %s links %s\n", rank, members[rank].pid,
               members[rank].host, members[rank].links);
    printf("#\n#%78s%35s\n", "out-of-place", "in-place");
    printf("#" LABEL_COLUMNS TIMING_COLUMNS TIMING_COLUMNS "\n", "size", "count", "type", "redop",
           "root", "time", "algbw", "busbw", "#wrong", "time", "algbw", "busbw", "#wrong");
    printf("#" LABEL_COLUMNS TIMING_COLUMNS "  %9s  %7s  %7s\n", "(B)", "(elements)", "", "", "",
           "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)", "(GB/s)");
    fflush(stdout);
}

static void print_timing(const report *self, const report_row *row, const report_timing *timing)
{
    rates rate = rates_of(self, row, timing);
    if (timing->iterations)
        printf("  %9.2f  %7.2f  %7.2f  %6" PRIu64, timing->seconds * 1e6, rate.algbw, rate.busbw,
               timing->wrong);
    else
        printf(TIMING_COLUMNS, "N/A", "N/A", "N/A", "N/A");
}

static void print_row(const report *self, const report_row *row)
{
    printf("%12zu  %12zu  %8s  %6s  %6d", row->bytes, row->count, type_name(self, row),
           op_name(self, row), row->root);
    print_timing(self, row, &row->out_of_place);
    print_timing(self, row, &row->in_place);
    putchar('\n');
    fflush(stdout);
}

static void append(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) == 0)
        return;
    json_decref(*array);
    *array = NULL;
}

static json_t *timing_json(const report *self, const report_row *row, const report_timing *timing)
{
    if (!timing->iterations)
        return json_null();
    rates rate = rates_of(self, row, timing);
    return json_pack("{sf sf sf sI sI}", "time_us", timing->seconds * 1e6, "algbw", rate.algbw,
                     "busbw", rate.busbw, "wrong", (json_int_t)timing->wrong, "iterations",
                     (json_int_t)timing->iterations);
}

static json_t *row_json(const report *self, const report_row *row)
{
    return json_pack("{sI sI ss ss si so so}", "size", (json_int_t)row->bytes, "count",
                     (json_int_t)row->count, "type", type_name(self, row), "redop",
                     op_name(self, row), "root", row->root, "out_of_place",
                     timing_json(self, row, &row->out_of_place), "in_place",
                     timing_json(self, row, &row->in_place));
}

void report_begin(report *self, const sweep_plan *plan, const report_member *members, int ranks)
{
    *self = (report){.plan = plan, .ranks = ranks};
    if (!plan->json) {
        print_header(self, members);
        return;
    }
    self->members = json_array();
    self->rows = json_array();
    for (int rank = 0; rank < ranks; rank++)
        append(&self->members,
               json_pack("{si sI ss ss}", "rank", rank, "pid", (json_int_t)members[rank].pid,
                         "host", members[rank].host, "links", members[rank].links));
}

void report_add(report *self, const report_row *row)
{
    self->busbw_sum += rates_of(self, row, &row->out_of_place).busbw;
    self->busbw_sum += rates_of(self, row, &row->in_place).busbw;
    self->timings += row->in_place.iterations ? 2 : 1;
    if (self->plan->json)
        append(&self->rows, row_json(self, row));
    else
        print_row(self, row);
}

int report_end(report *self, uint64_t wrong)
{
    double busbw = self->busbw_sum / self->timings;
    if (self->plan->json)
        return cli_print_json(json_pack("{ss ss sO sO sI sf}", "version", covey_version(),
                                        "operation", self->plan->operation->name, "ranks",
                                        self->members, "results", self->rows, "wrong",
                                        (json_int_t)wrong, "avg_busbw", busbw));
    printf("# Out of bounds values : %" PRIu64 " %s\n", wrong, wrong ? "FAILED" : "OK");
    printf("# Avg bus bandwidth    : %g\n#\n", busbw);
    fflush(stdout);
    return EXIT_SUCCESS;
}

void report_release(report *self)
{
    json_decref(self->members);
    json_decref(self->rows);
}
