/* The kinds of device that the tests run on, and jobs whose ranks have one each. */
#ifndef TESTS_GPU_RIG_H
#define TESTS_GPU_RIG_H

#include "coll/trial.h"
#include "gpu/doubles/fake_gpu.h"

/* Any thread may call these. `gpu` counts round the devices that there are. */
typedef struct backend {
    bool is_fake; /* so that `fake` tells the truth about it */
    covey_status (*attach)(covey_comm *comm, int gpu);
    void *(*allocate)(int gpu, size_t bytes);
    void (*release)(int gpu, void *data);

    /* These two use the default stream, and only the second waits. */
    void (*upload)(int gpu, void *to, const void *from, size_t bytes);
    void (*download)(int gpu, void *to, const void *from, size_t bytes);
} backend;

/* The test adapter, a double that needs no toolkit. */
extern const backend on_fake_adapter;

/* Whatever libcuda.so.1 is. Returns NULL, or else why it cannot be used. */
const char *cuda_backend_open(backend *opened);
void cuda_backend_close(void);

/* What the tests of this process run on. */
extern backend device;

/* In the second, rank r has attached device r. */
cluster gpus_open_bare(const char *hosts, const char *settings);
cluster gpus_open(const char *hosts, const char *settings);

/* On a fake, it also checks that all has been given back, and clears the settings. */
void gpus_close(cluster *team);

/* New memory, to which `bytes` are on their way; they must last until it is read. */
uint8_t *put(int gpu, const void *bytes, size_t length);

/* Checks and releases it. */
void assert_holds(int gpu, void *data, const void *expected, size_t length);

/* One rank's part in every call that a fabric serves. The context is "aabb" or "abaa", for the
 * job's hosts, and its segment is 64. */
member_fn run_calls_on_fabric;

/* Each returns the number of tests that failed. The last needs a fake. */
int run_collectives(void);
int run_compressed(void); /* a part of that */
int run_messages(void);
int run_failures(void);

#endif
