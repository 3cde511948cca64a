/*
 * The one measuring program that every library runs, linked with an adapter. Single-threaded.
 *
 *   time OPERATION[,...] SECONDS BYTES...  seconds per call on float32, in batches of about SECONDS
 *   memory OPERATION BYTES...              what starting and a call at each size, in rising order,
 *                                          have added to the peak resident size
 *   idle SECONDS                           CPU share of a rank that sleeps, and of one that waits
 *
 * An OPERATION may end in "+alloc", for buffers from the library's allocator; and an allreduce in
 * "+inplace", "+f16" or "+bf16" too.
 *
 * Rank 0 prints each figure, the worst of any rank, as "result NAME VALUE". A rank that sees a
 * wrong element exits with a failure.
 */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "trial.h"

enum {
    BATCHES = 3
};

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static _Noreturn void usage(void)
{
    fail("usage: time OPERATION[,...] SECONDS BYTES... | memory OPERATION BYTES... | idle SECONDS");
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* ---- Timing ---------------------------------------------------------------------------------- */

/* The slowest rank's time, which every rank learns, so that all take the same decisions. */
static double time_batch(trial *t, size_t calls)
{
    adapter_barrier();
    double began = seconds_on(CLOCK_MONOTONIC);
    for (size_t i = 0; i < calls; i++)
        trial_call(t);
    return adapter_max(seconds_on(CLOCK_MONOTONIC) - began);
}

/* Warms up, and returns how many calls take about `seconds`. */
static size_t calibrate(trial *t, double seconds)
{
    trial_call(t);
    /* One stall of the scheduler would otherwise leave a batch of a call or two. */
    double fastest = seconds, spent = 0;
    for (size_t calls = 1; spent < seconds; calls *= 2) {
        double took = time_batch(t, calls);
        if (took > 0 && took / (double)calls < fastest)
            fastest = took / (double)calls;
        spent += took;
    }
    return (size_t)(seconds / fastest) + 1;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double seconds_per_call(trial *t, double seconds)
{
    size_t calls = calibrate(t, seconds);
    trial_poison(t);

    double took[BATCHES];
    for (int i = 0; i < BATCHES; i++)
        took[i] = time_batch(t, calls);
    trial_check_the_rest(t);
    qsort(took, BATCHES, sizeof *took, ascending);
    return took[BATCHES / 2] / (double)calls;
}

/* ---- Modes ----------------------------------------------------------------------------------- */

static double parse_seconds(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds > 0 && seconds <= 3600))
        fail("SECONDS must be above 0 and at most 3600");
    return seconds;
}

static size_t parse_bytes(const char *text)
{
    char *end;
    unsigned long long bytes = strtoull(text, &end, 10);
    if (*end || bytes % sizeof(float) || bytes == 0 || bytes / sizeof(float) > INT_MAX - MAX_RANKS)
        fail("BYTES must be a positive multiple of 4, below 8 GiB");
    return bytes;
}

/* Moves past `word` if it is the next, whole. */
static bool take(const char **text, const char *word)
{
    size_t length = strlen(word);
    if (strncmp(*text, word, length) != 0 || strcspn(*text + length, "+,") != 0)
        return false;
    *text += length;
    return true;
}

/* Reads one entry of a list, up to its comma. */
static task parse_task(const char **list)
{
    task work = {0};
    while (!take(list, trial_name(work.op)))
        if (++work.op == OPERATIONS)
            fail("no such OPERATION");
    while (**list == '+') {
        if (take(list, "+alloc"))
            work.from_library = true;
        else if (work.op == ALLREDUCE && take(list, "+inplace"))
            work.in_place = true;
        else if (work.op == ALLREDUCE && take(list, "+f16"))
            work.type = F16;
        else if (work.op == ALLREDUCE && take(list, "+bf16"))
            work.type = BF16;
        else
            fail("no such variant of this OPERATION");
    }
    return work;
}

static void start(trial *t)
{
    adapter_start(&t->call.rank, &t->size);
    if (t->size < 2 || t->size > MAX_RANKS)
        fail("the loop takes 2 to 128 ranks");
}

static void plan(trial *t, task work, size_t bytes)
{
    if ((work.op == STREAM && t->size != 2) || (work.op == PINGPONG && t->size % 2))
        fail("a stream takes 2 ranks, and a ping-pong an even number");
    if (work.type != F32 && t->size > MAX_HALF_RANKS)
        fail("half types take at most 5 ranks");
    trial_plan(t, work, bytes);
}

static void report(const trial *t, const char *name, double mine)
{
    double worst = adapter_max(mine);
    if (t->call.rank == 0)
        printf("result %s %.9g\n", name, worst);
}

/* `entry` is in a list. */
static void report_call(const trial *t, const char *entry, size_t bytes, double mine)
{
    char name[96];
    snprintf(name, sizeof name, "%.*s:%zu", (int)strcspn(entry, ","), entry, bytes);
    report(t, name, mine);
}

static void measure_time(trial *t, const char *operations, double seconds, char **sizes)
{
    start(t);
    for (char **size = sizes; *size; size++) {
        size_t bytes = parse_bytes(*size);
        bool open = false;
        for (const char *next = operations; *next; next += *next == ',') {
            const char *entry = next;
            task work = parse_task(&next);
            if (work.op == BARRIER && size != sizes)
                continue;
            if (open && work.from_library != t->from_library)
                trial_close(t);
            if (!open || work.from_library != t->from_library)
                trial_open(t, bytes, work.from_library);
            open = true;
            plan(t, work, bytes);
            report_call(t, entry, work.op == BARRIER ? 0 : bytes, seconds_per_call(t, seconds));
        }
        if (open)
            trial_close(t);
    }
}

/* Counts shared pages too. In KiB on Linux, and in bytes on macOS. */
static double peak_resident(void)
{
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return (double)used.ru_maxrss;
}

static void measure_memory(trial *t, const char *name, char **sizes)
{
    const char *rest = name;
    task work = parse_task(&rest);
    if (*rest || work.from_library)
        fail("memory takes one OPERATION, on buffers from malloc");
    size_t most = 0;
    for (char **size = sizes; *size; size++) {
        if (parse_bytes(*size) <= most)
            fail("BYTES must rise");
        most = parse_bytes(*size);
    }
    trial_open(t, most, false);
    double before = peak_resident();
    start(t);
    for (; *sizes; sizes++) {
        plan(t, work, parse_bytes(*sizes));
        trial_poison(t);
        trial_call(t);
        trial_check_the_rest(t);
        report_call(t, name, parse_bytes(*sizes), peak_resident() - before);
    }
    trial_close(t);
}

static void measure_idle(trial *t, double seconds)
{
    /* A large transfer first, so that the connections and threads that it needs exist. */
    start(t);
    trial_open(t, (size_t)4 << 20, false);
    plan(t, (task){.op = ALLREDUCE}, (size_t)4 << 20);
    time_batch(t, 1);
    trial_check_the_rest(t);
    trial_close(t);

    double began = seconds_on(CLOCK_MONOTONIC), used = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    struct timespec pause = {.tv_sec = (time_t)seconds};
    pause.tv_nsec = (long)((seconds - (double)pause.tv_sec) * 1e9);
    if (t->call.rank == 0)
        nanosleep(&pause, NULL);
    adapter_barrier();
    used = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - used;
    double share = used / (seconds_on(CLOCK_MONOTONIC) - began);
    report(t, "sleeping", t->call.rank == 0 ? share : 0);
    report(t, "waiting", t->call.rank == 0 ? 0 : share);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        usage();
    trial t = {0};
    if (argc > 4 && strcmp(argv[1], "time") == 0)
        measure_time(&t, argv[2], parse_seconds(argv[3]), argv + 4);
    else if (argc > 3 && strcmp(argv[1], "memory") == 0)
        measure_memory(&t, argv[2], argv + 3);
    else if (argc == 3 && strcmp(argv[1], "idle") == 0)
        measure_idle(&t, parse_seconds(argv[2]));
    else
        usage();

    if (t.call.rank == 0)
        printf("link %s\n", adapter_link());
    adapter_finish();
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
