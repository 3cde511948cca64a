/*
 * bench_staged BYTES BYTES_PER_SECOND: times an allreduce in host memory, and then on a fake device
 * that copies at that rate each way. The fake's copies cost processor time, as a real one's do not.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "gpu/doubles/fake_gpu.h"

#define CALLS 3

static void must(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "bench_staged: %s\n", what);
        exit(1);
    }
}

static void call(covey_status status)
{
    must(status == COVEY_OK, covey_last_error());
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* The slowest rank's mean, after a call that touches the memory. */
static double time_calls(covey_comm *world, const float *send, float *recv, size_t count)
{
    call(covey_allreduce(world, send, recv, count, COVEY_F32, COVEY_SUM, NULL));
    call(covey_barrier(world, NULL));
    double began = now();
    for (int i = 0; i < CALLS; i++)
        call(covey_allreduce(world, send, recv, count, COVEY_F32, COVEY_SUM, NULL));
    double seconds = (now() - began) / CALLS;
    call(covey_allreduce(world, &seconds, &seconds, 1, COVEY_F64, COVEY_MAX, NULL));
    return seconds;
}

static void copy(void *to, const void *from, size_t bytes)
{
    must(fake_copy(fake_default_stream(0), to, from, bytes), "a copy was refused");
    while (!fake_stream_is_idle(fake_default_stream(0)))
        sched_yield();
}

int main(int argc, char **argv)
{
    must(argc == 3, "expected BYTES BYTES_PER_SECOND");
    size_t count = strtoull(argv[1], NULL, 10) / sizeof(float), bytes = count * sizeof(float);
    fake.bytes_per_second = strtol(argv[2], NULL, 10);
    must(count > 0 && fake.bytes_per_second > 0, "both must be positive");
    covey_comm *world;
    call(covey_init(NULL, &world));
    int rank = covey_rank(world), size = covey_size(world);
    float *send = fake_make(bytes), *recv = fake_make(bytes);
    for (size_t i = 0; i < count; i++)
        send[i] = (float)(i % 1021 + (size_t)rank);
    double on_host = time_calls(world, send, recv, count);

    covey_device adapter = fake_adapter(0);
    call(covey_attach_device(world, &adapter));
    float *there = fake_allocate(0, bytes), *result = fake_allocate(0, bytes);
    copy(there, send, bytes);
    double staged = time_calls(world, there, result, count);
    copy(send, result, bytes);
    for (size_t i = 0; i < count; i++)
        must(send[i] == recv[i], "the sums differ from the host's");
    must(fake.pageable_copies == 0, "the pinned memory did not suffice");

    if (rank == 0)
        printf("link %s\nresult host %g\nresult staged %g\nresult pinned %ld\n",
               covey_link_name(world, size - 1), on_host, staged, (long)fake.pinned_bytes);
    call(covey_close(world));
    fake_release(there);
    fake_release(result);
    free(send);
    free(recv);
    return 0;
}
