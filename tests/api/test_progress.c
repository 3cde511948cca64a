/* Who moves an operation along: nobody in particular, or several threads at once. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "api/batch.h"

/* Long enough for a rank that waits to fall asleep. */
static void dawdle(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 4000000}, NULL);
}

/* Rank 1's blocking calls can end only if rank 0 works while nobody calls it. */
static void requests_advance_without_their_owner(void **state)
{
    enum {
        BYTES = 2 * MIB
    };
    job team = job_open(*state, 2, "");
    covey_comm *idle = team.ranks[0], *busy = team.ranks[1];
    uint8_t *a = noise(BYTES, 1), *b = noise(BYTES, 2), *there = allocate(BYTES),
            *back = allocate(BYTES), *mine = allocate(BYTES), *theirs = allocate(BYTES);
    covey_request *requests[4];
    assert_ok(covey_send(idle, a, BYTES, 1, 0, &requests[0]));
    assert_ok(covey_recv(idle, back, BYTES, 1, 0, NULL, &requests[1]));
    assert_ok(covey_allreduce(idle, a, mine, BYTES, COVEY_U8, COVEY_BXOR, &requests[2]));
    assert_ok(covey_barrier(idle, &requests[3]));

    assert_ok(covey_allreduce(busy, b, theirs, BYTES, COVEY_U8, COVEY_BXOR, NULL));
    assert_ok(covey_barrier(busy, NULL));
    assert_ok(covey_recv(busy, there, BYTES, 0, 0, NULL, NULL));
    assert_ok(covey_send(busy, b, BYTES, 0, 0, NULL));
    for (size_t i = 0; i < LENGTH(requests); i++)
        assert_ok(covey_wait(requests[i]));

    assert_same_bytes(there, a, BYTES, "the message to rank 1");
    assert_same_bytes(back, b, BYTES, "the message to rank 0");
    for (size_t i = 0; i < BYTES; i++)
        a[i] ^= b[i];
    assert_same_bytes(mine, a, BYTES, "rank 0's result");
    assert_same_bytes(theirs, a, BYTES, "rank 1's result");
    void *buffers[] = {a, b, there, back, mine, theirs};
    for (size_t i = 0; i < LENGTH(buffers); i++)
        free(buffers[i]);
    job_close(&team);
}

/* ---- Barriers -------------------------------------------------------------------------------- */

typedef struct turnstile {
    atomic_int arrivals, early_exits;
} turnstile;

/* Each rank is the straggler once. */
static covey_status pass_barriers(covey_comm *comm, void *context)
{
    turnstile *gate = context;
    int size = covey_size(comm);
    for (int round = 0; round < size; round++) {
        if (round == covey_rank(comm))
            dawdle();
        gate->arrivals++;
        covey_status status = covey_barrier(comm, NULL);
        if (status != COVEY_OK)
            return status;
        gate->early_exits += gate->arrivals < (round + 1) * size;
    }
    return COVEY_OK;
}

static void a_barrier_waits_for_every_rank(void **state)
{
    static const int sizes[] = {2, 3, 7};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        job team = job_open(*state, sizes[i], "");
        turnstile gate = {0};
        job_run(&team, pass_barriers, &gate);
        assert_int_equal(gate.arrivals, sizes[i] * sizes[i]);
        assert_int_equal(gate.early_exits, 0);
        job_close(&team);
    }
}

/* ---- Threads that share a communicator ------------------------------------------------------- */

#define TALKERS_PER_RANK 3
#define ROUNDS 40

typedef struct talker {
    pthread_t thread;
    covey_comm *comm;
    uint64_t tag;
    int garbled;
    outcome result;
} talker;

static covey_status swap_messages(talker *self, uint64_t round)
{
    int rank = covey_rank(self->comm), peer = 1 - rank;
    size_t bytes = round % 4 ? 8 + round : 3000;
    uint64_t seed = 2 * (self->tag * ROUNDS + round);
    uint8_t *sent = noise(bytes, seed + (uint64_t)rank), *got = allocate(bytes);
    uint8_t *expected = noise(bytes, seed + (uint64_t)peer);
    if (round == 10 * self->tag + (uint64_t)rank)
        dawdle();

    covey_request *send;
    covey_status status = covey_send(self->comm, sent, bytes, peer, self->tag, &send);
    if (status == COVEY_OK) {
        covey_status received = covey_recv(self->comm, got, bytes, peer, self->tag, NULL, NULL);
        status = covey_wait(send);
        status = status == COVEY_OK ? received : status;
    }
    self->garbled += memcmp(got, expected, bytes) != 0;
    free(expected);
    free(got);
    free(sent);
    return status;
}

static void *talk(void *argument)
{
    talker *self = argument;
    for (uint64_t round = 0; round < ROUNDS && self->result.status == COVEY_OK; round++)
        self->result = outcome_of(swap_messages(self, round));
    return NULL;
}

static void threads_share_a_communicator(void **state)
{
    job team = job_open(*state, 2, "segment=1KiB");
    batch series = batch_on(&team, 1);
    for (size_t i = 0; i < ROUNDS; i++)
        batch_add(&series, COVEY_I32, COVEY_SUM, i * i);

    talker talkers[2 * TALKERS_PER_RANK];
    for (size_t i = 0; i < LENGTH(talkers); i++) {
        talkers[i] = (talker){.comm = team.ranks[i % 2], .tag = i / 2};
        assert_int_equal(pthread_create(&talkers[i].thread, NULL, talk, &talkers[i]), 0);
    }
    batch_run_blocking(&series);
    for (size_t i = 0; i < LENGTH(talkers); i++)
        pthread_join(talkers[i].thread, NULL);
    for (size_t i = 0; i < LENGTH(talkers); i++) {
        assert_outcome(talkers[i].result, COVEY_OK, "");
        assert_int_equal(talkers[i].garbled, 0);
    }
    job_close(&team);
}

static covey_status count_one_each(covey_comm *comm, void *context)
{
    atomic_int *total = context;
    for (int round = 0; round < ROUNDS; round++) {
        int32_t value = 1;
        covey_status status = covey_allreduce(comm, &value, &value, 1, COVEY_I32, COVEY_SUM, NULL);
        if (status != COVEY_OK)
            return status;
        *total += value;
    }
    return COVEY_OK;
}

/* The calls are all alike, so it does not matter which thread's is matched with which. */
static void threads_block_in_collectives_together(void **state)
{
    job team = job_open(*state, 2, ""), callers = {.size = 6};
    for (int i = 0; i < callers.size; i++)
        callers.ranks[i] = team.ranks[i % 2];
    atomic_int total = 0;
    job_run(&callers, count_one_each, &total);
    assert_int_equal(total, 2 * ROUNDS * callers.size);
    job_close(&team);
}

static void two_jobs_in_one_process_do_not_mix(void **state)
{
    const char *settings = "key=one-key-for-both-of-the-jobs segment=1KiB";
    job first = job_open(*state, 3, settings), second = job_open(*state, 3, settings);
    batch a = batch_on(&first, 1), b = batch_on(&second, 2);
    for (size_t i = 0; i < 10; i++) {
        batch_add(&a, COVEY_U32, COVEY_SUM, 100 * i);
        batch_add(&b, COVEY_U32, COVEY_SUM, 100 * i);
    }
    batch_start(&a);
    batch_start(&b);
    batch_finish(&a);
    job_close(&first);
    batch_finish(&b);
    job_barrier(&second);
    job_close(&second);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest placed[] = {
        cmocka_unit_test(requests_advance_without_their_owner),
        cmocka_unit_test(a_barrier_waits_for_every_rank),
        cmocka_unit_test(threads_share_a_communicator),
        cmocka_unit_test(threads_block_in_collectives_together),
        cmocka_unit_test(two_jobs_in_one_process_do_not_mix),
    };
    return run_on_each_placement(placed, LENGTH(placed));
}
