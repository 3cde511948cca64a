#include "bench/sweep.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    covey_status status = self->plan->operation->repeat(call, times);
    *seconds = clock_seconds() - start;
    return succeeds(self, status) && agree(self, seconds, 1, COVEY_F64, COVEY_MAX);
}

/* Each longer try follows from a time that all ranks share, so they agree on its length. */
static bool time_call(const sweep *self, const bench_call *call, report_timing *timing)
{
    const sweep_plan *plan = self->plan;
    if (!succeeds(self, plan->operation->repeat(call, plan->warmup)))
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

/*
 * Writes inputs that no earlier call has seen, so that a stale result cannot pass. Returns how many
 * results this rank gets.
 */
static size_t load_inputs(sweep *self, const bench_call *call)
{
    const bench_operation *operation = self->plan->operation;
    pattern_shape shape = {call->dtype, call->op,    self->rank,
                           self->size,  call->count, self->patterns_made++};
    size_t results = operation->expect(&shape) ? (size_t)operation->depth : 0;
    pattern_init(&self->data, &shape);
    for (size_t i = 0; i < results; i++)
        pattern_poison(&self->data, (char *)self->recv + i * call->count * self->data.width);
    pattern_fill(&self->data, call->send == call->recv ? self->recv : self->send);
    return results;
}

/* Counts the wrong elements of all ranks. */
static bool check_call(sweep *self, const bench_call *call, uint64_t *wrong)
{
    const bench_operation *operation = self->plan->operation;
    size_t results = load_inputs(self, call);
    if (!succeeds(self, operation->repeat(call, operation->depth)))
        return false;
    size_t bytes = call->count * self->data.width;
    uint64_t mine = 0;
    for (size_t i = 0; i < results; i++)
        mine += pattern_count_wrong(&self->data, (char *)self->recv + i * bytes);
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
    load_inputs(self, call);
    return time_call(self, call, timing) && check_call(self, call, &timing->wrong);
}

static bool measure_row(sweep *self, sweep_kind kind, size_t bytes)
{
    report_row row = {.kind = kind, .count = bytes / covey_dtype_size(kind.dtype)};
    bench_call call = {self->comm, self->send, self->recv, row.count, kind.dtype, kind.op};
    if (!measure(self, &call, &row.out_of_place))
        return false;
    call.send = call.recv;
    if (self->plan->operation->works_in_place && !measure(self, &call, &row.in_place))
        return false;
    if (self->rank == 0)
        report_add(&self->output, &row);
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
    size_t bytes = 1, depth = (size_t)self->plan->operation->depth;
    for (size_t i = 0; i < self->plan->size_count; i++)
        bytes = bytes > self->plan->sizes[i] ? bytes : self->plan->sizes[i];
    self->members = calloc((size_t)self->size, sizeof *self->members);
    if (self->members && bytes <= SIZE_MAX / depth &&
        posix_memalign(&self->send, BUFFER_ALIGNMENT, bytes) == 0 &&
        posix_memalign(&self->recv, BUFFER_ALIGNMENT, bytes * depth) == 0)
        return true;
    cli_fail("rank %d: cannot allocate buffers for messages of %zu bytes", self->rank, bytes);
    return false;
}

static int measure_all(sweep *self)
{
    const sweep_plan *plan = self->plan;
    if (self->size < plan->operation->min_ranks)
        return cli_fail("%s needs at least %d ranks; start them with -n", plan->operation->name,
                        plan->operation->min_ranks);
    if (!allocate(self) || !introduce(self))
        return EXIT_FAILURE;
    if (self->rank == 0)
        report_begin(&self->output, plan, self->members, self->size);
    for (size_t kind = 0; kind < plan->kind_count; kind++)
        for (size_t size = 0; size < plan->size_count; size++)
            if (!measure_row(self, plan->kinds[kind], plan->sizes[size]))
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
    free(self.send);
    free(self.recv);
    return status;
}
