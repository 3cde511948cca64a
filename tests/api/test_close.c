/* What closing does to the rank that closes, and to those that stay. */
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "api/batch.h"

#define PATIENCE_SECONDS 60

static void pending_requests_are_aborted_and_outlive_the_close(void **state)
{
    job team = job_open(*state, 2, "");
    covey_comm *comm = team.ranks[0];
    uint8_t *data = allocate(3 * MIB);
    covey_request *finished, *pending[5];
    assert_ok(covey_send(comm, data, 8, 1, 0, &finished));
    assert_ok(covey_send(comm, data, MIB, 1, 1, &pending[0]));
    assert_ok(covey_send(comm, data, MIB, 0, 1, &pending[1]));
    assert_ok(covey_recv(comm, data + MIB, MIB, 1, 1, NULL, &pending[2]));
    assert_ok(covey_allreduce(comm, data, data + 2 * MIB, MIB, COVEY_U8, COVEY_SUM, &pending[3]));
    assert_ok(covey_barrier(comm, &pending[4]));

    job_close_rank(&team, 0);
    free(data);
    for (size_t i = 0; i < LENGTH(pending); i++)
        assert_fails(covey_wait(pending[i]), COVEY_ERR_ABORTED, "closed");
    assert_ok(covey_wait(finished));
    job_close(&team);
}

/* Whether each call had ended by then is a race, but one that reports success must be right. */
static void closing_in_mid_transfer_frees_the_buffers(void **state)
{
    enum {
        BYTES = 4 * MIB
    };
    for (int leaver = 0; leaver < 2; leaver++) {
        job team = job_open(*state, 2, "");
        uint8_t *expected = noise(BYTES, 1), *data[] = {noise(BYTES, 1), allocate(BYTES)};
        covey_request *requests[2];
        assert_ok(covey_recv(team.ranks[1], data[1], BYTES, 0, 0, NULL, &requests[1]));
        assert_ok(covey_send(team.ranks[0], data[0], BYTES, 1, 0, &requests[0]));
        job_barrier(&team);
        job_close_rank(&team, leaver);
        for (int i = 0; i < 2; i++) {
            int rank = i ^ leaver;
            covey_status status = covey_wait(requests[rank]);
            if (status == COVEY_OK)
                assert_same_bytes(data[rank], expected, BYTES, "the message");
            else
                assert_fails(status, rank == leaver ? COVEY_ERR_ABORTED : COVEY_ERR_PEER_LOST, "");
            free(data[rank]);
        }
        free(expected);
        job_close(&team);
    }
}

/* Ranks 0 and 3 of six have no connection before this. */
static void completed_sends_are_delivered(void **state)
{
    job team = job_open(*state, 6, "");
    for (uint64_t i = 0; i < 200; i++)
        assert_ok(covey_send(team.ranks[0], &i, sizeof i, i % 2 ? 1 : 3, 9, NULL));
    job_close_rank(&team, 0);

    uint64_t got;
    for (uint64_t i = 0; i < 200; i++) {
        assert_ok(covey_recv(team.ranks[i % 2 ? 1 : 3], &got, sizeof got, 0, 9, NULL, NULL));
        assert_int_equal(got, i);
    }
    assert_fails(covey_recv(team.ranks[3], &got, sizeof got, 0, 9, NULL, NULL), COVEY_ERR_PEER_LOST,
                 "left the job");
    job_close(&team);
}

static void note_warning(void *context, covey_log_level level, const char *line)
{
    (void)level;
    fprintf(stderr, "unexpected warning: %s\n", line);
    atomic_store((atomic_bool *)context, true);
}

static void closing_in_any_order_is_no_failure(void **state)
{
    static const int orders[][4] = {{0, 1, 2, 3}, {3, 2, 1, 0}, {2, 0, 3, 1}};
    atomic_bool warned = false;
    for (size_t i = 0; i < LENGTH(orders); i++) {
        job team = job_form(
            &(recipe){.place = *state, .size = 4, .log = note_warning, .log_context = &warned});
        job_barrier(&team);
        for (int gone = 0; gone < 3; gone++) {
            job_close_rank(&team, orders[i][gone]);
            int from = orders[i][gone + 1], to = orders[i][3], got = -1;
            assert_ok(covey_send(team.ranks[from], &from, sizeof from, to, 0, NULL));
            assert_ok(covey_recv(team.ranks[to], &got, sizeof got, from, 0, NULL, NULL));
            assert_int_equal(got, from);
        }
        job_close(&team);
    }
    assert_false(warned);
}

#define LAST_COUNT 2000

static covey_status reduce_and_close(covey_comm *comm, void *context)
{
    int32_t(*rows)[LAST_COUNT] = context;
    int32_t *row = rows[covey_rank(comm)];
    covey_status status = covey_allreduce(comm, row, row, LAST_COUNT, COVEY_I32, COVEY_SUM, NULL);
    return status == COVEY_OK ? covey_close(comm) : status;
}

static void a_rank_may_close_while_others_finish_its_last_collective(void **state)
{
    static int32_t rows[MOST_RANKS][LAST_COUNT];
    for (int size = 2; size <= 7; size++) {
        for (int i = 0; i < size * LAST_COUNT; i++)
            rows[i / LAST_COUNT][i % LAST_COUNT] = i % LAST_COUNT << i / LAST_COUNT;
        job team = job_open(*state, size, size % 2 ? "segment=1KiB" : "");
        job_run(&team, reduce_and_close, rows);
        for (int i = 0; i < size * LAST_COUNT; i++)
            assert_int_equal(rows[i / LAST_COUNT][i % LAST_COUNT],
                             i % LAST_COUNT * ((1 << size) - 1));
    }
}

static void assert_blames(covey_status status, int rank)
{
    char name[32];
    snprintf(name, sizeof name, "rank %d (", rank);
    assert_fails(status, COVEY_ERR_PEER_LOST, name);
    assert_int_equal(covey_last_error_rank(), rank);
}

/* Even ranks are waiting already, and odd ones call afterwards. */
static void what_needs_a_rank_that_left_names_it(void **state)
{
    enum {
        RANKS = 7
    };
    for (int leaver = 0; leaver < 2; leaver++) {
        job team = job_open(*state, RANKS, "");
        job_barrier(&team);
        covey_request *barriers[RANKS] = {0}, *receive;
        assert_ok(covey_recv(team.ranks[2], NULL, 0, leaver, 0, NULL, &receive));
        for (int rank = 2; rank < RANKS; rank += 2)
            assert_ok(covey_barrier(team.ranks[rank], &barriers[rank]));
        job_close_rank(&team, leaver);

        assert_blames(covey_wait(receive), leaver);
        assert_blames(covey_send(team.ranks[2], NULL, 0, leaver, 0, NULL), leaver);
        assert_contains(covey_last_error(), "not delivered");
        for (int rank = 0; rank < RANKS; rank++) {
            if (barriers[rank])
                assert_blames(covey_wait(barriers[rank]), leaver);
            else if (rank != leaver)
                assert_blames(covey_barrier(team.ranks[rank], NULL), leaver);
        }
        job_close(&team);
    }
}

/* ---- Closing under another thread ------------------------------------------------------------ */

typedef struct sleeper {
    pthread_t thread;
    covey_comm *comm;
    covey_request *request; /* if NULL, it makes a blocking call */
    bool collective;
    outcome result;
} sleeper;

static void *block(void *argument)
{
    sleeper *self = argument;
    if (self->request)
        self->result = outcome_of(covey_wait(self->request));
    else if (self->collective)
        self->result = outcome_of(covey_barrier(self->comm, NULL));
    else
        self->result = outcome_of(covey_recv(self->comm, NULL, 0, 1, 2, NULL, NULL));
    return NULL;
}

static void start_all(sleeper *sleepers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pthread_create(&sleepers[i].thread, NULL, block, &sleepers[i]), 0);
}

static void assert_all_aborted(sleeper *sleepers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pthread_join(sleepers[i].thread, NULL);
    for (size_t i = 0; i < count; i++)
        assert_outcome(sleepers[i].result, COVEY_ERR_ABORTED, "closed");
}

/* The close comes while they start, spin, yield or sleep. */
static void closing_wakes_threads_that_wait(void **state)
{
    static const long pauses[] = {0, 300000, 10000000};
    for (size_t i = 0; i < LENGTH(pauses); i++) {
        job team = job_open(*state, 2, "");
        sleeper sleepers[3] = {0};
        assert_ok(covey_barrier(team.ranks[0], &sleepers[0].request));
        assert_ok(covey_recv(team.ranks[0], NULL, 0, 1, 0, NULL, &sleepers[1].request));
        assert_ok(covey_recv(team.ranks[0], NULL, 0, 0, 0, NULL, &sleepers[2].request));
        start_all(sleepers, LENGTH(sleepers));
        nanosleep(&(struct timespec){.tv_nsec = pauses[i]}, NULL);
        job_close_rank(&team, 0);
        assert_all_aborted(sleepers, LENGTH(sleepers));
        job_close(&team);
    }
}

/* A call that has not begun must not race with the close. The one sign from outside that it has is
 * that it counts towards the limit on requests, so this leaves room for the sleepers only. */
static void closing_wakes_threads_in_blocking_calls(void **state)
{
    (void)state;
    enum {
        ROOM = 1 << 20
    };
    job team = job_open(&on_shm, 2, "");
    covey_comm *comm = team.ranks[0];
    sleeper sleepers[] = {{.comm = comm}, {.comm = comm, .collective = true}};
    covey_request **fillers = allocate(ROOM * sizeof(covey_request *));
    size_t count = 0;
    covey_status status = COVEY_OK;
    while (count < ROOM && !(status = covey_recv(comm, NULL, 0, 1, 1, NULL, &fillers[count])))
        count++;
    assert_fails(status, COVEY_ERR_RESOURCE, "limit");
    for (size_t i = 0; i < LENGTH(sleepers); i++) {
        assert_ok(covey_send(team.ranks[1], NULL, 0, 0, 1, NULL));
        assert_ok(covey_wait(fillers[i]));
    }

    start_all(sleepers, LENGTH(sleepers));
    time_t deadline = time(NULL) + PATIENCE_SECONDS;
    while (!(status = covey_send(comm, NULL, 0, COVEY_NO_PEER, 0, NULL)) && time(NULL) < deadline)
        sched_yield();
    assert_fails(status, COVEY_ERR_RESOURCE, "limit");
    job_close_rank(&team, 0);
    assert_all_aborted(sleepers, LENGTH(sleepers));
    for (size_t i = LENGTH(sleepers); i < count; i++)
        assert_int_equal(covey_wait(fillers[i]), COVEY_ERR_ABORTED);
    free(fillers);
    job_close(&team);
}

/* ---- Leaks ----------------------------------------------------------------------------------- */

static int entries_in(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder) {
        skip();
        return 0;
    }
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void live_briefly(const placement *place)
{
    job team = job_open(place, 3, "");
    job_barrier(&team);
    job_close(&team);

    outcome outcomes[MOST_RANKS];
    recipe doomed = {.place = place, .size = 3, .own_settings[1] = "segment=64"};
    job_try_form(&doomed, &team, outcomes);
    assert_outcome(outcomes[0], COVEY_ERR_CONFIG, "segment");
}

static void jobs_leave_no_descriptor_or_thread_behind(void **state)
{
    live_briefly(*state); /* a sanitizer starts a thread of its own on first use */
    int descriptors = entries_in("/proc/self/fd"), threads = entries_in("/proc/self/task");
    for (int round = 0; round < 12; round++)
        live_briefly(*state);
    assert_int_equal(entries_in("/proc/self/fd"), descriptors);

    /* The kernel lists a thread for a moment after it has been joined. */
    time_t deadline = time(NULL) + PATIENCE_SECONDS;
    while (entries_in("/proc/self/task") > threads && time(NULL) < deadline)
        sched_yield();
    assert_in_range(entries_in("/proc/self/task"), 1, threads);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest placed[] = {
        cmocka_unit_test(pending_requests_are_aborted_and_outlive_the_close),
        cmocka_unit_test(closing_in_mid_transfer_frees_the_buffers),
        cmocka_unit_test(completed_sends_are_delivered),
        cmocka_unit_test(closing_in_any_order_is_no_failure),
        cmocka_unit_test(a_rank_may_close_while_others_finish_its_last_collective),
        cmocka_unit_test(what_needs_a_rank_that_left_names_it),
        cmocka_unit_test(closing_wakes_threads_that_wait),
        cmocka_unit_test(jobs_leave_no_descriptor_or_thread_behind),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(closing_wakes_threads_in_blocking_calls),
    };
    return run_on_each_placement(placed, LENGTH(placed)) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
