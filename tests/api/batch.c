#include "api/batch.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/reference.h"

#define GUARD_BYTES 64
#define GUARD 0xA5

typedef struct guarded {
    uint8_t *block, *data;
} guarded;

typedef struct trial {
    covey_dtype dtype;
    covey_op op;
    size_t count, bytes;
    uint8_t *inputs[MOST_RANKS], *expected;
    guarded send[MOST_RANKS], recv[MOST_RANKS]; /* in place, they are the same */
    covey_request *requests[MOST_RANKS];
} trial;

static guarded guard(size_t bytes, size_t misalignment)
{
    size_t whole = GUARD_BYTES + misalignment + bytes + GUARD_BYTES;
    uint8_t *block = memset(allocate(whole), GUARD, whole);
    return (guarded){block, block + GUARD_BYTES + misalignment};
}

static void check_and_free(guarded buffer, const uint8_t *expected, size_t bytes, const char *what)
{
    uint8_t untouched[GUARD_BYTES];
    memset(untouched, GUARD, sizeof untouched);
    assert_same_bytes(buffer.data, expected, bytes, what);
    assert_same_bytes(buffer.data - GUARD_BYTES, untouched, GUARD_BYTES, what);
    assert_same_bytes(buffer.data + bytes, untouched, GUARD_BYTES, what);
    free(buffer.block);
}

batch batch_on(const job *team, uint64_t seed)
{
    return (batch){.team = team, .generator.seed = seed * MOST_RANKS + (uint64_t)team->size};
}

void batch_add(batch *series, covey_dtype dtype, covey_op op, size_t count)
{
    trial *grown = realloc(series->trials, (series->count + 1) * sizeof *grown);
    if (!grown)
        abort();
    series->trials = grown;
    trial *next = &grown[series->count++];

    rng *generator = &series->generator;
    int size = series->team->size;
    size_t bytes = count * covey_dtype_size(dtype);
    *next = (trial){dtype, op, count, bytes, .expected = allocate(bytes)};
    for (int rank = 0; rank < size; rank++)
        next->inputs[rank] = allocate(bytes);
    for (size_t index = 0; index < count; index++)
        reference_draw(generator, dtype, op, size, next->inputs, next->expected, index);

    for (int rank = 0; rank < size; rank++) {
        next->send[rank] = next->recv[rank] = guard(bytes, rng_below(generator, 8));
        if (rng_below(generator, 2))
            next->recv[rank] = guard(bytes, rng_below(generator, 8));
        memcpy(next->send[rank].data, next->inputs[rank], bytes);
    }
}

static void check_trial(trial *done, int size)
{
    for (int rank = 0; rank < size; rank++) {
        bool in_place = done->send[rank].data == done->recv[rank].data;
        char what[128];
        snprintf(what, sizeof what, "%s of %zu %s%s, on rank %d of %d", covey_op_name(done->op),
                 done->count, covey_dtype_name(done->dtype), in_place ? " in place" : "", rank,
                 size);
        if (!in_place)
            check_and_free(done->send[rank], done->inputs[rank], done->bytes, what);
        check_and_free(done->recv[rank], done->expected, done->bytes, what);
        free(done->inputs[rank]);
    }
    free(done->expected);
}

static void check_and_empty(batch *series)
{
    for (size_t i = 0; i < series->count; i++)
        check_trial(&series->trials[i], series->team->size);
    free(series->trials);
    series->trials = NULL;
    series->count = 0;
}

static covey_status call(covey_comm *comm, const trial *next, covey_request **request)
{
    int rank = covey_rank(comm);
    return covey_allreduce(comm, next->send[rank].data, next->recv[rank].data, next->count,
                           next->dtype, next->op, request);
}

static covey_status call_in_turn(covey_comm *comm, void *context)
{
    const batch *series = context;
    covey_status status = COVEY_OK;
    for (size_t i = 0; i < series->count && status == COVEY_OK; i++)
        status = call(comm, &series->trials[i], NULL);
    return status;
}

void batch_run_blocking(batch *series)
{
    job_run(series->team, call_in_turn, series);
    check_and_empty(series);
}

void batch_start(batch *series)
{
    for (int rank = 0; rank < series->team->size; rank++) {
        for (size_t i = 0; i < series->count; i++) {
            trial *next = &series->trials[i];
            assert_ok(call(series->team->ranks[rank], next, &next->requests[rank]));
        }
    }
}

void batch_finish(batch *series)
{
    for (size_t i = series->count; i-- > 0;) {
        for (int rank = 0; rank < series->team->size; rank++)
            assert_ok(covey_wait(series->trials[i].requests[rank]));
    }
    check_and_empty(series);
}

void batch_run_overlapping(batch *series)
{
    batch_start(series);
    batch_finish(series);
}

void assert_job_reduces(const job *team)
{
    batch series = batch_on(team, 0);
    batch_add(&series, COVEY_I32, COVEY_SUM, 5);
    batch_add(&series, COVEY_U64, COVEY_BXOR, 20011);
    batch_run_overlapping(&series);
}
