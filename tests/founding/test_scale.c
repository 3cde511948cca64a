/*
 * Counts what large jobs send as they form, reduce, idle, lose a rank, recover and close. Each rank
 * has a host of its own. SIM_RANKS=4096 adds a job of that size, which takes gigabytes and minutes.
 */
#include <stdio.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "coll/runner.h"
#include "founding/site.h"
#include "member/leave.h"
#include "member/meeting.h"
#include "member/news.h"

#define STEP (200 * CV_MICROSECOND)
#define PHASE_LIMIT (20 * CV_SECOND)

/* A phase is charged for what it sets off, such as acknowledgements. */
#define AFTERMATH (200 * CV_MILLISECOND)

/* From the first rank's close to the last one's. */
#define CLOSING_TIME (500 * CV_MILLISECOND)

enum {
    FORMING,
    SUMMING,
    IDLING,
    RECOVERING,
    CLOSING,
    PHASES
};

typedef struct cost {
    double frames, bytes;                 /* sent by the average rank */
    double busiest_frames, busiest_bytes; /* and the most that any sent */
    double heap;                          /* of the average rank, afterwards; 0 if unknown */
} cost;

/* What a program holds on one rank. It makes the calls that src/api makes. */
typedef struct actor {
    process *process;
    cv_group *world;
    cv_runner *runner;
    cv_request *request; /* NULL between calls */
    cv_collective sum;
    cv_attendance recovery;
    uint64_t value;
} actor;

typedef struct trial {
    site *site;
    actor *actors;
    uint64_t expected; /* the sum of the ids of those who run, each plus one */
    size_t heap_before;
} trial;

/* Acts on a rank whose call has ended. It starts another, or the rank's part in the phase ends. */
typedef void sequel(const trial *job, actor *self);

static size_t heap_in_use(void)
{
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#else
    return 0;
#endif
}

/* ---- One rank -------------------------------------------------------------------------------- */

static void launch(actor *self, cv_request *request)
{
    self->request = request;
    cv_engine_advance(self->process->engine);
    self->process->turn_at = self->process->site->network.now;
}

static void open_world(actor *self, cv_group *world)
{
    cv_error error;
    self->world = world;
    assert_int_equal(cv_runner_create(world, &self->runner, &error), COVEY_OK);
}

static void close_world(actor *self)
{
    cv_job *job = cv_job_of(self->process->engine);
    cv_job_close_group(job, self->world);
    cv_runner_destroy(self->runner);
    cv_group_destroy(self->world);
    if (self->world != &job->world)
        free(self->world);
    self->world = NULL;
}

static void crash(actor *self)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a job has a rank 0.
    fake_network *network = &self->process->site->network;
    network->is_deaf = true;
    close_world(self);
    site_kill(self->process);
}

static void start_sum(actor *self)
{
    cv_buffer buffer = cv_buffer_plain(&self->value, sizeof self->value);
    self->value = self->process->engine->self.member.incarnation + 1;
    self->sum = (cv_collective){
        .signature = {.kind = CV_ALLREDUCE, .count = 1, .dtype = COVEY_U64, .op = COVEY_SUM},
        .send = buffer,
        .recv = buffer,
        .in_place = true};
    cv_collective_start(&self->sum, self->runner);
    launch(self, &self->sum.request);
}

static void check_sum(const trial *job, actor *self)
{
    const cv_error *error = &self->sum.request.error;
    site_check(job->site, error->status == COVEY_OK, "%s", error->text);
    assert_int_equal(self->value, job->expected);
    self->request = NULL;
}

static void start_recovery(actor *self)
{
    assert_int_not_equal(self->sum.request.error.status, COVEY_OK);
    self->recovery = (cv_attendance){.name = "recover", .agenda = CV_AGENDA_RECOVER};
    cv_meeting_attend(&self->recovery, self->world);
    launch(self, &self->recovery.request);
}

/* A failed sum, a recovery, and a good sum. */
static void carry_on(const trial *job, actor *self)
{
    const cv_attendance *recovery = &self->recovery;
    if (self->request == &recovery->request) {
        const cv_error *error = &recovery->request.error;
        site_check(job->site, error->status == COVEY_OK, "%s", error->text);
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a rank that has died has no request.
        assert_int_equal(recovery->successor->size, self->world->size - 1);
        cv_job_discard_group(cv_job_of(self->process->engine), recovery->scaffold);
        close_world(self);
        recovery->successor->unshared = true;
        open_world(self, recovery->successor);
        start_sum(self);
    } else if (self->world == recovery->successor) {
        check_sum(job, self);
    } else {
        start_recovery(self);
    }
}

/* ---- The job --------------------------------------------------------------------------------- */

static void sum_everywhere(const trial *job, sequel *then)
{
    site *at = job->site;
    actor *end = job->actors + at->count;
    for (actor *self = job->actors; self < end; self++) {
        if (self->process->engine)
            start_sum(self);
    }
    cv_time limit = at->network.now + PHASE_LIMIT;
    for (int busy = 1; busy > 0;) {
        site_check(at, at->network.now < limit, "%d ranks are stuck", busy);
        site_run(at, STEP);
        busy = 0;
        for (actor *self = job->actors; self < end; self++) {
            if (self->request && self->request->done)
                then(job, self);
            busy += self->request != NULL;
        }
    }
    site_run(at, AFTERMATH);
}

static void form(trial *job)
{
    site *at = job->site;
    cv_time limit = at->network.now + PHASE_LIMIT;
    at->has_fixed_ranks = true;
    site_start(at, 0);
    while (site_members(at, at->last_job) < at->count) {
        site_check(at, at->network.now < limit && at->failures == 0, "the job has not formed: %s",
                   at->last_failure.text);
        site_run(at, STEP);
    }
    site_run(at, AFTERMATH);
    for (int rank = 0; rank < at->count; rank++) {
        job->actors[rank].process = &at->processes[rank];
        open_world(&job->actors[rank], &cv_job_of(at->processes[rank].engine)->world);
        job->expected += (uint64_t)rank + 1;
    }
}

/* Every other rank acts as one that has a second communicator, and so announces the close. */
static void start_leaving(actor *self)
{
    cv_job *job = cv_job_of(self->process->engine);
    if (self->world->rank % 2)
        cv_job_close_group(job, self->world);
    else
        cv_job_stop_group(job, self->world);
    cv_job_leave(job);
    launch(self, &job->leave);
}

/* A vote on a rank that has closed would have to reach all the others, who are about to. */
static void close_in_turn(const trial *job)
{
    site *at = job->site;
    cv_time began = at->network.now;
    for (int next = 1, left = 1; left < at->count; site_run(at, CV_MILLISECOND)) {
        cv_time elapsed = at->network.now - began;
        site_check(at, elapsed < PHASE_LIMIT, "%d ranks cannot close", at->count - left);
        for (; next < at->count && CLOSING_TIME * (cv_time)next / (cv_time)at->count <= elapsed;
             next++) {
            assert_int_equal(job->actors[next].process->engine->view_size, at->count - 1);
            start_leaving(&job->actors[next]);
        }
        for (actor *self = job->actors; self < job->actors + next; self++) {
            if (!self->request || !self->request->done)
                continue;
            assert_int_equal(self->request->error.status, COVEY_OK);
            self->request = NULL;
            crash(self);
            left++;
        }
    }
}

/* Since the last reading. */
static cost read_meters(const trial *job, const char *phase)
{
    const fake_network *network = &job->site->network;
    double ranks = network->host_count;
    cost spent = {.heap = (double)(heap_in_use() - job->heap_before) / ranks};
    for (fake_host *host = network->hosts; host < network->hosts + network->host_count; host++) {
        spent.frames += (double)host->frames_sent / ranks;
        spent.bytes += (double)host->bytes_sent / ranks;
        spent.busiest_frames = cv_max(spent.busiest_frames, (double)host->frames_sent);
        spent.busiest_bytes = cv_max(spent.busiest_bytes, (double)host->bytes_sent);
        host->frames_sent = host->bytes_sent = 0;
    }
    print_message("%4.0f ranks, %-10s %6.1f frames and %7.1f KiB each, at most %6.0f and %8.0f; "
                  "heap %.0f KiB\n",
                  ranks, phase, spent.frames, spent.bytes / CV_KIB, spent.busiest_frames,
                  spent.busiest_bytes / CV_KIB, spent.heap / CV_KIB);
    return spent;
}

/* Rank 0 dies: it was the seed, and would have been the chair. */
static void measure(int ranks, cost costs[PHASES])
{
    char size[16];
    snprintf(size, sizeof size, "%d", ranks);
    trial job = {.site = site_create(1, ranks, 1, false, ranks, size),
                 .actors = calloc((size_t)ranks, sizeof(actor))};
    job.heap_before = heap_in_use();

    form(&job);
    costs[FORMING] = read_meters(&job, "forming:");
    sum_everywhere(&job, check_sum);
    costs[SUMMING] = read_meters(&job, "summing:");
    site_run(job.site, job.site->settings.dead_after);
    costs[IDLING] = read_meters(&job, "idling:");
    crash(&job.actors[0]);
    job.expected -= 1;
    sum_everywhere(&job, carry_on);
    costs[RECOVERING] = read_meters(&job, "recovering:");
    close_in_turn(&job);
    costs[CLOSING] = read_meters(&job, "closing:");

    site_destroy(job.site);
    free(job.actors);
}

/* Were the total quadratic, a rank's share would grow as the job does. It may grow as the square of
 * the logarithm: 2.25 times from 64 ranks to 512, where the job grows 8 times. */
static void compare(int few, const cost small[PHASES], int many)
{
    cost large[PHASES];
    measure(many, large);
    double depth =
        (double)(31 - __builtin_clz((unsigned)many)) / (31 - __builtin_clz((unsigned)few));
    for (int phase = 0; phase < PHASES; phase++) {
        assert_true(small[phase].frames > 0);
        assert_true(large[phase].frames <= small[phase].frames * depth * depth);
    }
    assert_true(large[IDLING].bytes <= 1.1 * small[IDLING].bytes);
    assert_true(large[IDLING].busiest_frames <= 1.1 * small[IDLING].busiest_frames);
}

static void test_no_phase_is_quadratic(void **state)
{
    const char *asked = getenv("SIM_RANKS");
    cost small[PHASES];
    (void)state;
    measure(64, small);
    compare(64, small, 512);
    if (asked) {
        long ranks = strtol(asked, NULL, 10);
        assert_in_range(ranks, 64, 65535);
        compare(64, small, (int)ranks);
    }
}

int main(void)
{
    static const struct CMUnitTest tests[] = {cmocka_unit_test(test_no_phase_is_quadratic)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
