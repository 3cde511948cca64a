/*
 * The one measuring program that every library runs, linked with an adapter. Single-threaded.
 *
 *   allreduce SECONDS BYTES...  seconds per float32 sum of each size, in batches of about SECONDS
 *   stream SECONDS BYTES...     the same for a message from rank 0 to rank 1
 *   memory BYTES                what starting and one allreduce add to the peak resident size
 *   idle SECONDS                CPU share of a rank that sleeps, and of one that waits for it
 *
 * Rank 0 prints each figure, the worst of any rank, as "result NAME VALUE". A rank that sees a
 * wrong element exits with a failure.
 */
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "adapter.h"

enum {
    BATCHES = 3,
    PATTERN_BITS = 10,
    /* Up to here every partial sum is an integer below 2^24, so any order gives the same bits. */
    MAX_RANKS = 128
};

typedef struct trial {
    int rank, size;
    bool stream;
    float *send, *recv;
    size_t count;
    size_t calls; /* made so far on these buffers */
} trial;

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static _Noreturn void usage(void)
{
    fail("usage: allreduce|stream SECONDS BYTES... | memory BYTES | idle SECONDS");
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* ---- Data ------------------------------------------------------------------------------------ */

/* Rank r gives (r + 1) times this at `position`. Never zero, so that no share can go missing. */
static float pattern(size_t position)
{
    return (float)(int)(((uint32_t)position * 2654435761U >> (32 - PATTERN_BITS)) + 1);
}

static float *allocate(size_t count)
{
    float *buffer = malloc(count * sizeof *buffer);
    if (!buffer)
        fail("out of memory for the buffers");
    /* Makes every page resident, with stores that the compiler may not drop. */
    for (size_t i = 0; i < count; i += 256)
        ((volatile float *)buffer)[i] = 0;
    return buffer;
}

static void open_buffers(trial *t, size_t count)
{
    t->send = allocate(count);
    t->recv = allocate(count);
    t->count = count;
    t->calls = 0;
}

static void close_buffers(trial *t)
{
    free(t->send);
    free(t->recv);
}

static void fill(const trial *t)
{
    for (size_t i = 0; i < t->count; i++)
        t->send[i] = pattern(i) * (float)(t->rank + 1);
}

static void check_element(const trial *t, size_t index, size_t position)
{
    int weight = t->stream ? 1 : t->size * (t->size + 1) / 2;
    float expected = pattern(position) * (float)weight;
    if (t->recv[index] == expected)
        return;
    fprintf(stderr, "wrong result on rank %d: element %zu of %zu is %g, not %g\n", t->rank, index,
            t->count, t->recv[index], expected);
    exit(EXIT_FAILURE);
}

/* Every element but the first, which call() has checked. */
static void check_the_rest(const trial *t)
{
    if (t->stream && t->rank == 0)
        return;
    for (size_t i = 1; i < t->count; i++)
        check_element(t, i, i);
}

/* ---- Timing ---------------------------------------------------------------------------------- */

/* The first element changes with every call, so that an earlier call's result cannot pass. */
static void call(trial *t)
{
    size_t position = t->calls++;
    t->send[0] = pattern(position) * (float)(t->rank + 1);
    if (t->stream && t->rank == 0) {
        adapter_send(t->send, t->count, 1);
        return;
    }
    if (t->stream)
        adapter_recv(t->recv, t->count, 0);
    else
        adapter_sum(t->send, t->recv, t->count);
    check_element(t, 0, position);
}

/* The slowest rank's time, which every rank learns, so that all take the same decisions. */
static double time_batch(trial *t, size_t calls)
{
    adapter_barrier();
    double began = seconds_on(CLOCK_MONOTONIC);
    for (size_t i = 0; i < calls; i++)
        call(t);
    return adapter_max(seconds_on(CLOCK_MONOTONIC) - began);
}

/* Warms up, and returns how many calls take about `seconds`. */
static size_t calibrate(trial *t, double seconds)
{
    call(t);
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
    fill(t);
    size_t calls = calibrate(t, seconds);
    memset(t->recv, 0, t->count * sizeof *t->recv);

    double took[BATCHES];
    for (int i = 0; i < BATCHES; i++)
        took[i] = time_batch(t, calls);
    check_the_rest(t);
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

static size_t parse_count(const char *bytes)
{
    char *end;
    unsigned long long value = strtoull(bytes, &end, 10);
    size_t count = value / sizeof(float);
    if (*end || value % sizeof(float) || count == 0 || count > INT_MAX)
        fail("BYTES must be a positive multiple of 4, below 8 GiB");
    return count;
}

static void start(trial *t)
{
    adapter_start(&t->rank, &t->size);
    if (t->size < 2 || t->size > (t->stream ? 2 : MAX_RANKS))
        fail("a stream takes 2 ranks, and the other modes 2 to 128");
}

static void report(const trial *t, const char *name, double mine)
{
    double worst = adapter_max(mine);
    if (t->rank == 0)
        printf("result %s %.9g\n", name, worst);
}

static void measure_time(trial *t, double seconds, char **sizes)
{
    start(t);
    for (; *sizes; sizes++) {
        open_buffers(t, parse_count(*sizes));
        report(t, *sizes, seconds_per_call(t, seconds));
        close_buffers(t);
    }
}

/* Counts shared pages too. In KiB on Linux, and in bytes on macOS. */
static double peak_resident(void)
{
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return (double)used.ru_maxrss;
}

static void measure_memory(trial *t, size_t count)
{
    open_buffers(t, count);
    double before = peak_resident();
    start(t);
    fill(t);
    call(t);
    check_the_rest(t);
    report(t, "added", peak_resident() - before);
    close_buffers(t);
}

static void measure_idle(trial *t, double seconds)
{
    /* A large transfer first, so that the connections and threads that it needs exist. */
    start(t);
    open_buffers(t, (size_t)1 << 20);
    fill(t);
    time_batch(t, 1);
    check_the_rest(t);
    close_buffers(t);

    double began = seconds_on(CLOCK_MONOTONIC), used = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    struct timespec pause = {.tv_sec = (time_t)seconds};
    pause.tv_nsec = (long)((seconds - (double)pause.tv_sec) * 1e9);
    if (t->rank == 0)
        nanosleep(&pause, NULL);
    adapter_barrier();
    used = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - used;
    double share = used / (seconds_on(CLOCK_MONOTONIC) - began);
    report(t, "sleeping", t->rank == 0 ? share : 0);
    report(t, "waiting", t->rank == 0 ? 0 : share);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        usage();
    trial t = {.stream = strcmp(argv[1], "stream") == 0};
    if (argc > 3 && (t.stream || strcmp(argv[1], "allreduce") == 0))
        measure_time(&t, parse_seconds(argv[2]), argv + 3);
    else if (argc == 3 && strcmp(argv[1], "memory") == 0)
        measure_memory(&t, parse_count(argv[2]));
    else if (argc == 3 && strcmp(argv[1], "idle") == 0)
        measure_idle(&t, parse_seconds(argv[2]));
    else
        usage();

    if (t.rank == 0)
        printf("link %s\n", adapter_link());
    adapter_finish();
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
