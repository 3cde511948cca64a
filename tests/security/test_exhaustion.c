/*
 * Memory and descriptors run out at every point of a job's life in turn. The job must then get by,
 * or an error or the log must say what ran out. Nothing may be wrong, leak or wait for a limit.
 */
#include <dirent.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "covey.h"
#include "support/test.h"

#define RANKS 2
#define COUNT 10000

/* ---- A test double of the allocator ---------------------------------------------------------- */

/* The allocation that takes this from 1 to 0 fails. */
static atomic_long countdown;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void *__real_malloc(size_t bytes), *__wrap_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes), *__wrap_calloc(size_t count, size_t bytes);
void *__real_realloc(void *block, size_t bytes), *__wrap_realloc(void *block, size_t bytes);

void *__wrap_malloc(size_t bytes)
{
    return atomic_fetch_sub(&countdown, 1) == 1 ? NULL : __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return atomic_fetch_sub(&countdown, 1) == 1 ? NULL : __real_calloc(count, bytes);
}

void *__wrap_realloc(void *block, size_t bytes)
{
    return atomic_fetch_sub(&countdown, 1) == 1 ? NULL : __real_realloc(block, bytes);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* ---- A job's life ---------------------------------------------------------------------------- */

typedef struct life {
    covey_comm *ranks[RANKS];
    covey_request *requests[RANKS];
    covey_status status; /* the first failure, after which it only tidies up */
    char text[512];
    int32_t in[RANKS][COUNT], out[RANKS][COUNT];
} life;

static bool note(life *self, covey_status status)
{
    if (status != COVEY_OK && self->status == COVEY_OK) {
        self->status = status;
        snprintf(self->text, sizeof self->text, "%s", covey_last_error());
    }
    return self->status == COVEY_OK;
}

/* It waits for neither rank alone, since the other may be the one that fails. */
static bool finish_requests(life *self)
{
    while (self->status == COVEY_OK && (self->requests[0] || self->requests[1])) {
        for (int rank = 0, done = 0; rank < RANKS; rank++) {
            if (self->requests[rank])
                note(self, covey_test(self->requests[rank], &done));
            if (done)
                self->requests[rank] = NULL;
            done = 0;
        }
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
    return self->status == COVEY_OK;
}

static void work(life *self)
{
    for (int rank = 0; rank < RANKS && self->status == COVEY_OK; rank++) {
        for (int i = 0; i < COUNT; i++)
            self->in[rank][i] = i * (rank + 1);
        note(self, covey_allreduce(self->ranks[rank], self->in[rank], self->out[rank], COUNT,
                                   COVEY_I32, COVEY_SUM, &self->requests[rank]));
    }
    if (!finish_requests(self))
        return;
    for (int i = 0; i < COUNT; i++)
        assert_true(self->out[0][i] == 3 * i && self->out[1][i] == 3 * i);

    for (size_t bytes = 40; bytes <= sizeof self->in[0]; bytes *= 1000) {
        if (!note(self, covey_send(self->ranks[0], self->in[0], bytes, 1, 7, &self->requests[0])) ||
            !note(self, covey_recv(self->ranks[1], self->out[1], bytes, 0, 7, NULL,
                                   &self->requests[1])) ||
            !finish_requests(self))
            return;
        assert_memory_equal(self->out[1], self->in[0], bytes);
    }
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    int count = -3; /* the two dots, and the folder itself */
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void live(life *self, const covey_options *options)
{
    *self = (life){0};
    if (!note(self, covey_init_local(options, RANKS, self->ranks)))
        return;
    work(self);
    for (int rank = 0; rank < RANKS; rank++)
        note(self, covey_close(self->ranks[rank]));
    for (int rank = 0; rank < RANKS; rank++) {
        if (self->requests[rank])
            note(self, covey_wait(self->requests[rank]));
    }
}

/* ---- The sweeps ------------------------------------------------------------------------------ */

static life one;
static struct rlimit usual_limit;
static atomic_bool told;

/* Descriptors come back once their lack is told, since Covey would try for all of `timeout`. */
static void listen_for_the_cause(void *context, covey_log_level level, const char *line)
{
    (void)context, (void)level;
    static const char *const causes[] = {"out of memory", "no memory to", "Cannot allocate memory",
                                         "Too many open files"};
    for (size_t i = 0; i < sizeof causes / sizeof *causes; i++) {
        if (strstr(line, causes[i]))
            told = setrlimit(RLIMIT_NOFILE, &usual_limit) == 0;
    }
}

static covey_options *options_for(const char *links)
{
    covey_options *options;
    assert_int_equal(covey_options_create(&options), COVEY_OK);
    assert_int_equal(covey_options_set(options, "links", links), COVEY_OK);
    assert_int_equal(covey_options_set(options, "log", "debug"), COVEY_OK);
    assert_int_equal(covey_options_set(options, "timeout", "1h"), COVEY_OK);
    assert_int_equal(covey_options_set(options, "dead_after", "1h"), COVEY_OK);
    assert_int_equal(covey_options_set_log(options, listen_for_the_cause, NULL), COVEY_OK);
    return options;
}

/* Returns whether the job failed. */
static bool judge(long point, int descriptors)
{
    listen_for_the_cause(NULL, COVEY_LOG_ERROR, one.text);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual_limit), 0);
    if (one.status != COVEY_OK && !told)
        fail_msg("at point %ld nothing named the cause of: %s", point, one.text);
    assert_int_equal(count_descriptors(), descriptors);
    return one.status != COVEY_OK;
}

static void each_allocation_fails_in_turn(void **state)
{
    covey_options *options = options_for(*state);
    int descriptors = count_descriptors(), failures = 0;
    for (long point = 1, left = 0; left <= 0; point++) {
        told = false;
        countdown = point;
        live(&one, options);
        left = atomic_exchange(&countdown, 0);
        failures += judge(point, descriptors);
    }
    assert_true(failures > 10);
    covey_options_destroy(options);
}

static void descriptors_run_out_at_each_point(void **state)
{
    covey_options *options = options_for(*state);
    int descriptors = count_descriptors(), failures = 0, room = 0;
    do {
        told = false;
        struct rlimit low = {(rlim_t)descriptors + (rlim_t)room, usual_limit.rlim_max};
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &low), 0);
        live(&one, options);
        failures += judge(room++, descriptors);
    } while (told);
    assert_true(failures > 2);
    covey_options_destroy(options);
}

int main(void)
{
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual_limit), 0);
#define ON(links, test)                                                                            \
    {                                                                                              \
#test " on " links, test, NULL, NULL, links                                                \
    }
    const struct CMUnitTest tests[] = {
        ON("shm", each_allocation_fails_in_turn),
        ON("tcp", each_allocation_fails_in_turn),
        ON("shm", descriptors_run_out_at_each_point),
        ON("tcp", descriptors_run_out_at_each_point),
#if CV_HAVE_QUIC
        ON("quic", each_allocation_fails_in_turn),
        ON("quic", descriptors_run_out_at_each_point),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
