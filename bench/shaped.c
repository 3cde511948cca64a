/*
 * What Covey does about a slow link, measured between two ranks. Single-threaded.
 *
 *   urgent BYTES   round trips of an urgent message, in seconds, while rank 0 sends BYTES to rank 1
 *   top-k BYTES    seconds for a float32 sum, plain and compressed to its largest 1%
 *   overlap BYTES  seconds for that sum alone, for as long a computation or sleep alone, and for
 *                  each with the sum started before it and awaited after it
 *
 * Rank 0 prints each figure as "result NAME VALUE". A wrong result is a failure.
 */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <covey.h>

#define PAUSE_NS 2000000
#define FRACTION 0.01

enum {
    BULK_TAG,
    URGENT_TAG,
    MAX_TRIPS = 100000,
    TIMED_CALLS = 3
};

typedef struct ping {
    uint64_t number;
    uint64_t last; /* in an answer: the transfer has arrived */
    uint64_t padding[6];
} ping;

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static void check(covey_status status)
{
    if (status != COVEY_OK)
        fail(covey_last_error());
}

static void *allocate(size_t count, size_t width)
{
    void *memory = calloc(count, width);
    if (!memory)
        fail("out of memory for the buffers");
    return memory;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static uint64_t noise(uint64_t x)
{
    for (int round = 0; round < 3; round++)
        x = ((x ^ (x >> 32)) + 1) * 0x9e3779b97f4a7c15U;
    return x ^ (x >> 32);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* By nearest rank. Sorts `values`. */
static double percentile(double *values, size_t count, size_t percent)
{
    qsort(values, count, sizeof *values, ascending);
    return values[(count * percent + 99) / 100 - 1];
}

/* ---- An urgent message ----------------------------------------------------------------------- */

static void send_ping(covey_comm *world, const ping *message)
{
    check(covey_send_priority(world, message, sizeof *message, 1 - covey_rank(world), URGENT_TAG,
                              COVEY_PRIORITY_HIGH, NULL));
}

static ping receive_ping(covey_comm *world, uint64_t number)
{
    ping message;
    check(
        covey_recv(world, &message, sizeof message, 1 - covey_rank(world), URGENT_TAG, NULL, NULL));
    if (message.number != number)
        fail("wrong result: an urgent message is out of order");
    return message;
}

static void ask(covey_comm *world, const uint64_t *bulk, size_t bytes)
{
    double *trips = allocate(MAX_TRIPS, sizeof *trips), began = now();
    covey_request *transfer;
    check(covey_send(world, bulk, bytes, 1, BULK_TAG, &transfer));
    size_t count = 0;
    for (bool last = false; !last; count++) {
        if (count == MAX_TRIPS)
            fail("the transfer is too slow");
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
        double asked = now();
        send_ping(world, &(ping){.number = count});
        last = receive_ping(world, count).last;
        trips[count] = now() - asked;
    }
    check(covey_wait(transfer));
    printf("result Gbit/s %.9g\n", (double)bytes * 8e-9 / (now() - began));
    printf("result trips %zu\n", count);
    printf("result median %.9g\n", percentile(trips, count, 50));
    printf("result p99 %.9g\n", percentile(trips, count, 99));
    printf("result worst %.9g\n", percentile(trips, count, 100));
    free(trips);
}

static void answer(covey_comm *world, uint64_t *bulk, size_t bytes)
{
    covey_request *transfer;
    check(covey_recv(world, bulk, bytes, 0, BULK_TAG, NULL, &transfer));
    int arrived = 0;
    for (uint64_t number = 0; !arrived; number++) {
        receive_ping(world, number);
        check(covey_test(transfer, &arrived));
        send_ping(world, &(ping){.number = number, .last = arrived != 0});
    }
    for (size_t i = 0; i < bytes / sizeof *bulk; i++)
        if (bulk[i] != noise(i))
            fail("wrong result: the transfer differs from what was sent");
}

static void measure_urgent(covey_comm *world, size_t bytes)
{
    bool asks = covey_rank(world) == 0;
    uint64_t *bulk = allocate(bytes, 1);
    for (size_t i = 0; i < bytes / sizeof *bulk; i++)
        bulk[i] = asks ? noise(i) : ~noise(i);
    check(covey_barrier(world, NULL));
    if (asks)
        ask(world, bulk, bytes);
    else
        answer(world, bulk, bytes);
    free(bulk);
}

/* ---- Top-k ----------------------------------------------------------------------------------- */

typedef struct gradients {
    float *send, *recv, *residual;
    size_t count;
} gradients;

/* Bell-shaped, as gradients are, and whole, so that every sum is exact. */
static float gradient(int rank, size_t index)
{
    uint64_t bits = noise(2 * index + (size_t)rank);
    int sum = 0;
    for (int i = 0; i < 4; i++, bits >>= 16)
        sum += (int)(bits & UINT16_MAX) - INT16_MAX;
    return (float)sum;
}

static covey_status sum(covey_comm *world, const gradients *g, const covey_compressor *compressor)
{
    if (!compressor)
        return covey_allreduce(world, g->send, g->recv, g->count, COVEY_F32, COVEY_SUM, NULL);
    return covey_allreduce_compressed(world, g->send, g->recv, g->residual, g->count, COVEY_SUM,
                                      compressor, NULL);
}

/* The median on the slower rank, after one call that warms up. */
static double time_sum(covey_comm *world, const gradients *g, const covey_compressor *compressor)
{
    double took[1 + TIMED_CALLS];
    for (int i = 0; i <= TIMED_CALLS; i++) {
        memset(g->recv, 0xff, g->count * sizeof *g->recv);
        memset(g->residual, 0, g->count * sizeof *g->residual);
        check(covey_barrier(world, NULL));
        double began = now();
        check(sum(world, g, compressor));
        took[i] = now() - began;
    }
    check(covey_allreduce(world, took, took, 1 + TIMED_CALLS, COVEY_F64, COVEY_MAX, NULL));
    return percentile(took + 1, TIMED_CALLS, 50);
}

/* What was sent and what both ranks held back must make up the whole sum. */
static void check_sum(const gradients *g)
{
    for (size_t i = 0; i < g->count; i++)
        if (g->recv[i] + g->residual[i] != gradient(0, i) + gradient(1, i))
            fail("wrong result: the sum and the residuals differ from the inputs");
}

/* The largest 1% of a bell curve have over 3 times its mean magnitude. */
static void check_selection(const gradients *g)
{
    double sent = 0, sent_mass = 0, mass = 0, count = (double)g->count;
    for (size_t i = 0; i < g->count; i++) {
        mass += fabsf(g->send[i]);
        sent_mass += fabsf(g->send[i] - g->residual[i]);
        sent += g->send[i] != g->residual[i];
    }
    if (fabs(sent / count - FRACTION) > FRACTION / 10 || sent_mass / sent < 3 * mass / count)
        fail("wrong result: what was sent is not the largest 1%");
}

/* In one allocation, at `send`. */
static gradients make_gradients(covey_comm *world, size_t count)
{
    float *all = allocate(count, 3 * sizeof *all);
    gradients g = {all, all + count, all + 2 * count, count};
    for (size_t i = 0; i < count; i++)
        g.send[i] = gradient(covey_rank(world), i);
    return g;
}

static void measure_top_k(covey_comm *world, size_t count)
{
    gradients g = make_gradients(world, count);
    double plain = time_sum(world, &g, NULL);
    check_sum(&g);

    covey_compressor *top_k;
    check(covey_compressor_top_k(FRACTION, &top_k));
    double compressed = time_sum(world, &g, top_k);
    covey_compressor_destroy(top_k);
    check_selection(&g);
    check(covey_allreduce(world, g.residual, g.residual, count, COVEY_F32, COVEY_SUM, NULL));
    check_sum(&g);
    if (covey_rank(world) == 0)
        printf("result plain %.9g\nresult top-k %.9g\n", plain, compressed);
    free(g.send);
}

/* ---- Overlap --------------------------------------------------------------------------------- */

typedef void pastime_fn(double amount);

/* A fixed amount of work, so that any time that the library takes from this core shows. */
static void compute(double steps)
{
    volatile uint64_t state = 0;
    for (uint64_t left = (uint64_t)steps; left > 0; left--)
        state = noise(state);
}

/* What a thread does while an accelerator computes. */
static void sleep_for(double seconds)
{
    struct timespec time = {.tv_sec = (time_t)seconds};
    time.tv_nsec = (long)((seconds - (double)time.tv_sec) * 1e9);
    nanosleep(&time, NULL);
}

/* On the slower rank. `g` or `pastime` may be NULL. */
static double time_beside(covey_comm *world, const gradients *g, pastime_fn *pastime, double amount)
{
    if (g)
        memset(g->recv, 0xff, g->count * sizeof *g->recv);
    check(covey_barrier(world, NULL));
    double began = now();
    covey_request *request = NULL;
    if (g)
        check(covey_allreduce(world, g->send, g->recv, g->count, COVEY_F32, COVEY_SUM,
                              pastime ? &request : NULL));
    if (pastime)
        pastime(amount);
    if (request)
        check(covey_wait(request));
    double took = now() - began;
    check(covey_allreduce(world, &took, &took, 1, COVEY_F64, COVEY_MAX, NULL));
    if (g)
        check_sum(g);
    return took;
}

static void measure_overlap(covey_comm *world, size_t count)
{
    gradients g = make_gradients(world, count);
    time_beside(world, &g, NULL, 0);
    double plain = time_beside(world, &g, NULL, 0);
    double steps = (double)count * plain / time_beside(world, NULL, compute, (double)count);
    double computing = time_beside(world, NULL, compute, steps);
    double with_computing = time_beside(world, &g, compute, steps);
    double with_sleeping = time_beside(world, &g, sleep_for, plain);
    if (covey_rank(world) == 0) {
        printf("result sum %.9g\n", plain);
        printf("result computing %.9g\nresult sum+computing %.9g\n", computing, with_computing);
        printf("result sleeping %.9g\nresult sum+sleeping %.9g\n", plain, with_sleeping);
    }
    free(g.send);
}

int main(int argc, char **argv)
{
    char *end = NULL;
    size_t bytes = argc == 3 ? strtoull(argv[2], &end, 10) : 0;
    if (!bytes || *end || bytes % 8 ||
        (strcmp(argv[1], "urgent") != 0 && strcmp(argv[1], "top-k") != 0 &&
         strcmp(argv[1], "overlap") != 0))
        fail("usage: urgent|top-k|overlap BYTES, a positive multiple of 8");

    covey_comm *world;
    check(covey_init(NULL, &world));
    if (covey_size(world) != 2)
        fail("this takes 2 ranks");
    if (strcmp(argv[1], "urgent") == 0)
        measure_urgent(world, bytes);
    else if (strcmp(argv[1], "top-k") == 0)
        measure_top_k(world, bytes / sizeof(float));
    else
        measure_overlap(world, bytes / sizeof(float));
    if (covey_rank(world) == 0)
        printf("link %s\n", covey_link_name(world, 1));
    check(covey_close(world));
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
