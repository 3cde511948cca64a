#include "bench/sweep.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/buffers.h"
#include "bench/report.h"
#include "cli.h"
#include "clock.h"

/* A timed loop counts once it is this long. */
#define ENOUGH_SECONDS 0.03
#define ENOUGH_ITERATIONS 3

#define BUFFER_ALIGNMENT 4096

/* The functions that return a bool have printed the cause when they return false. */
typedef struct sweep {
    const sweep_plan *plan;
    covey_comm *comm;
    int rank, size;
    void *send, *recv;
    size_t *counts, *offsets;
    report_member *members;
    uint64_t patterns_made;
    uint64_t wrong;
    pattern data;
    report output; /* on rank 0 */
} sweep;

static bool succeeds(const sweep *self, covey_status status)
{
    if (status != COVEY_OK)
        cli_fail("rank %d: %s", self->rank, covey_last_error());
    return status == COVEY_OK;
}

static bool agree(const sweep *self, void *data, size_t count, covey_dtype dtype, covey_op op)
{
    return succeeds(self, covey_allreduce(self->comm, data, data, count, dtype, op, NULL));
}

/* Gives every rank the slowest one's time. */
static bool time_loop(const sweep *self, const bench_call *call, int64_t times, double *seconds)
{
    if (!succeeds(self, covey_barrier(self->comm, NULL)))
        return false;
    double start = clock_seconds();
    covey_status status = bench_repeat(call, times);
    *seconds = clock_seconds() - start;
    return succeeds(self, status) && agree(self, seconds, 1, COVEY_F64, COVEY_MAX);
}

/* Each longer try follows from a time that all ranks share, so they agree on its length. */
static bool time_call(const sweep *self, const bench_call *call, report_timing *timing)
{
    const sweep_plan *plan = self->plan;
    if (!succeeds(self, bench_repeat(call, plan->warmup)))
        return false;
    int64_t times = plan->iterations ? plan->iterations : ENOUGH_ITERATIONS;
    for (;;) {
        double seconds;
        if (!time_loop(self, call, times, &seconds))
            return false;
        if (plan->iterations || seconds >= ENOUGH_SECONDS || times > INT32_MAX) {
            timing->iterations = times;
            timing->seconds = seconds / (double)times;
            return true;
        }
        times = (int64_t)ceil((double)times * fmin(100, 1.5 * ENOUGH_SECONDS / seconds));
    }
}

/* Counts the wrong elements of all ranks, on inputs so new that a stale result cannot pass. */
static bool check_call(sweep *self, const bench_call *call, uint64_t *wrong)
{
    uint64_t seed = self->patterns_made++;
    buffers_load(call, seed, &self->data);
    if (!succeeds(self, bench_repeat(call, bench_depth(call->operation))))
        return false;
    uint64_t mine = buffers_count_wrong(call, seed, &self->data);
    *wrong = mine;
    if (!agree(self, wrong, 1, COVEY_U64, COVEY_SUM))
        return false;
    /* The sum comes from the very library that is being checked. */
    *wrong = *wrong > mine ? *wrong : mine;
    self->wrong += *wrong;
    return true;
}

static bool measure(sweep *self, const bench_call *call, report_timing *timing)
{
    buffers_load(call, self->patterns_made++, &self->data);
    return time_call(self, call, timing) && check_call(self, call, &timing->wrong);
}

static bool measure_row(sweep *self, int root, sweep_kind kind, size_t bytes)
{
    const bench_operation *operation = self->plan->operation;
    bench_call call = {.operation = operation,
                       .comm = self->comm,
                       .rank = self->rank,
                       .size = self->size,
                       .root = root,
                       .send = self->send,
                       .recv = self->recv,
                       .counts = self->counts,
                       .offsets = self->offsets,
                       .dtype = kind.dtype,
                       .op = kind.op};
    size_t width = covey_dtype_size(kind.dtype), total = buffers_divide(&call, bytes / width);
    report_row row = {.kind = kind,
                      .bytes = total * width,
                      .count = operation->uneven ? total : call.count,
                      .root = bench_has_root(operation) ? root : -1};
    if (!measure(self, &call, &row.out_of_place))
        return false;
    buffers_overlay(&call);
    if (operation->works_in_place && !measure(self, &call, &row.in_place))
        return false;
    if (self->rank == 0)
        report_add(&self->output, &row);
    return true;
}

static bool measure_root(sweep *self, int root)
{
    const sweep_plan *plan = self->plan;
    for (size_t kind = 0; kind < plan->kind_count; kind++)
        for (size_t size = 0; size < plan->size_count; size++)
            if (!measure_row(self, root, plan->kinds[kind], plan->sizes[size]))
                return false;
    return true;
}

static void describe_self(const sweep *self, report_member *member)
{
    member->pid = getpid();
    if (gethostname(member->host, sizeof member->host - 1) != 0)
        snprintf(member->host, sizeof member->host, "unknown");
    for (int peer = 0; peer < self->size; peer++) {
        const char *link = covey_link_name(self->comm, peer);
        size_t used = strlen(member->links);
        if (link && (peer != self->rank || self->size == 1) && !strstr(member->links, link))
            snprintf(member->links + used, sizeof member->links - used, "%s%s", used ? "," : "",
                     link);
    }
}

/* The barrier opens connections first, so that the links are named as they turned out. */
static bool introduce(sweep *self)
{
    if (!succeeds(self, covey_barrier(self->comm, NULL)))
        return false;
    describe_self(self, &self->members[self->rank]);
    size_t bytes = (size_t)self->size * sizeof *self->members;
    return agree(self, self->members, bytes, COVEY_U8, COVEY_BOR);
}

static bool allocate(sweep *self)
{
    size_t bytes = 1, depth = (size_t)bench_depth(self->plan->operation);
    for (size_t i = 0; i < self->plan->size_count; i++)
        bytes = bytes > self->plan->sizes[i] ? bytes : self->plan->sizes[i];
    self->members = calloc((size_t)self->size, sizeof *self->members);
    self->counts = calloc((size_t)self->size, sizeof *self->counts);
    self->offsets = calloc((size_t)self->size, sizeof *self->offsets);
    if (self->members && self->counts && self->offsets && bytes <= SIZE_MAX / depth &&
        posix_memalign(&self->send, BUFFER_ALIGNMENT, bytes) == 0 &&
        posix_memalign(&self->recv, BUFFER_ALIGNMENT, bytes * depth) == 0)
        return true;
    cli_fail("rank %d: cannot allocate buffers for messages of %zu bytes", self->rank, bytes);
    return false;
}

static int measure_all(sweep *self)
{
    const sweep_plan *plan = self->plan;
    if (self->size < bench_min_ranks(plan->operation))
        return cli_fail("%s needs at least %d ranks; start them with -n", plan->operation->name,
                        bench_min_ranks(plan->operation));
    if (plan->root >= self->size)
        return cli_fail("--root %d is not a rank of this job of %d", plan->root, self->size);
    if (!allocate(self) || !introduce(self))
        return EXIT_FAILURE;
    if (self->rank == 0)
        report_begin(&self->output, plan, self->members, self->size);
    for (int root = 0; root < self->size; root++)
        if ((plan->root == root || plan->root == SWEEP_EVERY_ROOT) && !measure_root(self, root))
            return EXIT_FAILURE;

    int status = self->rank == 0 ? report_end(&self->output, self->wrong) : EXIT_SUCCESS;
    if (self->wrong && self->rank == 0)
        cli_fail("%" PRIu64 " elements were wrong", self->wrong);
    return self->wrong ? EXIT_FAILURE : status;
}

int sweep_run(const sweep_plan *plan)
{
    sweep self = {.plan = plan};
    if (covey_init(NULL, &self.comm) != COVEY_OK)
        return cli_fail("%s", covey_last_error());
    self.rank = covey_rank(self.comm);
    self.size = covey_size(self.comm);

    int status = measure_all(&self);
    covey_status closed = covey_close(self.comm);
    if (status == EXIT_SUCCESS && !succeeds(&self, closed))
        status = EXIT_FAILURE;
    report_release(&self.output);
    free(self.members);
    free(self.counts);
    free(self.offsets);
    free(self.send);
    free(self.recv);
    return status;
}
