/*
 * How long urgent messages take while rank 0 sends rank 1 a gibibyte. Rank 0 sends one message at a
 * time, and times it until a 64-byte answer comes. See overtake.py.
 */
#include <covey.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    BULK,
    QUESTION,
    ANSWER,
    STOP
};
enum {
    SMALL = 64,
    LARGE = 256 << 10,
    LARGE_EVERY = 8,
    MOST_SAMPLES = 1 << 16
};

#define BULK_BYTES ((size_t)1 << 30)

typedef struct samples {
    size_t count;
    double seconds[MOST_SAMPLES];
} samples;

static char message[LARGE];

static void must(covey_status status)
{
    if (status == COVEY_OK)
        return;
    fprintf(stderr, "overtake: %s\n", covey_last_error());
    exit(1);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static void report(const char *what, samples *taken)
{
    qsort(taken->seconds, taken->count, sizeof(double), compare);
    printf("%s: median %.2f ms, 99th percentile %.2f ms, of %zu\n", what,
           taken->seconds[taken->count / 2] * 1e3, taken->seconds[taken->count * 99 / 100] * 1e3,
           taken->count);
}

static void time_one(covey_comm *world, size_t bytes, samples *taken)
{
    double start = now();
    must(covey_send_priority(world, message, bytes, 1, QUESTION, COVEY_PRIORITY_HIGH, NULL));
    must(covey_recv(world, message, SMALL, 1, ANSWER, NULL, NULL));
    if (taken->count < MOST_SAMPLES)
        taken->seconds[taken->count++] = now() - start;
}

static void ask(covey_comm *world, const void *bulk)
{
    static samples small, large;
    covey_request *transfer;
    double start = now();
    must(covey_send(world, bulk, BULK_BYTES, 1, BULK, &transfer));
    for (int round = 0, done = 0; !done; round++) {
        time_one(world, SMALL, &small);
        if (round % LARGE_EVERY == 0)
            time_one(world, LARGE, &large);
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
        must(covey_test(transfer, &done));
    }
    printf("1 GiB on %s: %.2f s\n", covey_link_name(world, 1), now() - start);
    report("64 B", &small);
    report("256 KiB at high priority", &large);
    must(covey_send(world, NULL, 0, 1, STOP, NULL));
}

static void answer(covey_comm *world, void *bulk)
{
    covey_request *transfer;
    must(covey_recv(world, bulk, BULK_BYTES, 0, BULK, NULL, &transfer));
    for (;;) {
        covey_envelope got;
        must(covey_recv(world, message, LARGE, 0, COVEY_ANY_TAG, &got, NULL));
        if (got.tag == STOP)
            break;
        must(covey_send(world, message, SMALL, 0, ANSWER, NULL));
    }
    must(covey_wait(transfer));
}

int main(void)
{
    covey_comm *world;
    must(covey_init(NULL, &world));
    void *bulk = covey_size(world) == 2 ? calloc(1, BULK_BYTES) : NULL;
    if (!bulk) {
        fprintf(stderr, "overtake: needs two ranks, with 1 GiB of memory each\n");
        return 1;
    }
    must(covey_barrier(world, NULL));
    if (covey_rank(world) == 0)
        ask(world, bulk);
    else
        answer(world, bulk);
    must(covey_close(world));
    free(bulk);
    return 0;
}
