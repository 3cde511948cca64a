/* covey_allreduce_many, against a plain reference and against covey_allreduce. */
#include <stdlib.h>

#include "api/reference.h"

#define MOST_TENSORS 64
#define GUARD 0xa5

/* One rank's tensors. They lie in `arena` last first, unaligned, mostly with guard bytes between.
 */
typedef struct bucket {
    uint8_t *arena;
    size_t arena_bytes, count;
    covey_piece tensors[MOST_TENSORS];
} bucket;

static bucket bucket_of(const uint8_t *data, size_t count, size_t element, rng *generator)
{
    bucket made = {.arena_bytes = count * element + (size_t)4 * MOST_TENSORS};
    made.arena = memset(allocate(made.arena_bytes), GUARD, made.arena_bytes);
    uint8_t *end = made.arena + made.arena_bytes;
    for (size_t left = count; left > 0; made.count++) {
        const size_t limits[] = {1, 4, 1 + left / 8, 1 + left / 2};
        size_t length = rng_below(generator, limits[rng_below(generator, LENGTH(limits))]);
        length = length > left || made.count == MOST_TENSORS - 1 ? left : length;
        size_t bytes = length * element;
        end -= bytes + rng_below(generator, 4);
        made.tensors[made.count] = (covey_piece){bytes ? memcpy(end, data, bytes) : NULL, bytes};
        data += bytes;
        left -= length;
    }
    return made;
}

/* And frees it. */
static void bucket_check(bucket *made, const uint8_t *expected)
{
    for (const covey_piece *tensor = made->tensors; tensor < made->tensors + made->count;
         tensor++) {
        if (tensor->bytes == 0)
            continue;
        assert_same_bytes(tensor->data, expected, tensor->bytes, "a tensor");
        memset(tensor->data, GUARD, tensor->bytes);
        expected += tensor->bytes;
    }
    assert_int_equal(made->arena[0], GUARD);
    assert_same_bytes(made->arena + 1, made->arena, made->arena_bytes - 1, "the guards");
    free(made->arena);
}

/* Each rank cuts its input in its own way. Frees the inputs. */
static void check_many(const job *team, uint8_t *inputs[], const uint8_t *expected, size_t count,
                       covey_dtype dtype, covey_op op, rng *generator)
{
    bucket buckets[MOST_RANKS];
    covey_request *requests[MOST_RANKS] = {0};
    int size = team->size;
    for (int rank = 0; rank < size; rank++) {
        buckets[rank] = bucket_of(inputs[rank], count, covey_dtype_size(dtype), generator);
        bucket passed = buckets[rank];
        assert_ok(covey_allreduce_many(team->ranks[rank], passed.tensors, passed.count, dtype, op,
                                       &requests[rank]));
        free(inputs[rank]);
    }
    assert_ok(covey_wait_all(requests, (size_t)size));
    for (int rank = 0; rank < size; rank++)
        bucket_check(&buckets[rank], expected);
}

static void check_against_reference(const job *team, size_t count, rng *generator)
{
    covey_dtype dtype;
    covey_op op;
    do {
        dtype = (covey_dtype)rng_below(generator, COVEY_C64 + 1);
        op = (covey_op)rng_below(generator, COVEY_BXOR + 1);
    } while (!reference_applies(dtype, op));

    size_t bytes = count * covey_dtype_size(dtype);
    uint8_t *inputs[MOST_RANKS], *expected = allocate(bytes);
    for (int rank = 0; rank < team->size; rank++)
        inputs[rank] = allocate(bytes);
    for (size_t i = 0; i < count; i++)
        reference_draw(generator, dtype, op, team->size, inputs, expected, i);
    check_many(team, inputs, expected, count, dtype, op, generator);
    free(expected);
}

/* On inputs for which the order matters. */
static void check_against_allreduce(const job *team, size_t count, rng *generator)
{
    uint8_t *inputs[MOST_RANKS], *results[MOST_RANKS] = {0};
    covey_request *requests[MOST_RANKS] = {0};
    for (int rank = 0; rank < team->size; rank++) {
        float *values = allocate(count * sizeof *values);
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(int32_t)rng_next(generator);
        inputs[rank] = (uint8_t *)values;
        results[rank] = allocate(count * sizeof *values);
        assert_ok(covey_allreduce(team->ranks[rank], values, results[rank], count, COVEY_F32,
                                  COVEY_AVG, &requests[rank]));
    }
    assert_ok(covey_wait_all(requests, (size_t)team->size));
    check_many(team, inputs, results[0], count, COVEY_F32, COVEY_AVG, generator);
    for (int rank = 0; rank < MOST_RANKS; rank++)
        free(results[rank]);
}

static void check_job(const placement *place, int size, const char *settings, size_t large)
{
    static const size_t counts[] = {0, 1, 2, 31, 64, 65, 701};
    rng generator = {.seed = cv_hash_bytes((uint64_t)size, settings, strlen(settings))};
    job team = job_open(place, size, settings);
    for (size_t c = 0; c < LENGTH(counts); c++)
        check_against_reference(&team, counts[c], &generator);
    check_against_allreduce(&team, large, &generator);
    job_close(&team);
}

static void tensors_reduce_as_if_they_lay_end_to_end(void **state)
{
    (void)state;
    for (const placement *const *place = placements; *place; place++)
        check_job(*place, 3, "segment=256", 3001);
    check_job(&on_shm, 1, "", 100);
    check_job(&on_shm, 2, "", 600001);
    check_job(&on_shm, 5, "segment=64", 500);
    check_job(&on_tcp, 4, "segment=512 algorithm=allreduce:halving", 3001);
    check_job(&on_mixed, 8, "segment=512", 3001);
    check_job(&on_mixed, 4, "segment=256 reproducible=on", 3001);
}

/* Composes maps x -> a x + b, which does not commute. */
static void compose(void *context, void *out, const void *a, const void *b, size_t count)
{
    (void)context;
    for (size_t i = 0; i < 2 * count; i += 2) {
        const uint8_t *first = (const uint8_t *)a + i, *then = (const uint8_t *)b + i;
        uint8_t both[] = {(uint8_t)(first[0] * then[0]), (uint8_t)(first[1] * then[0] + then[1])};
        memcpy((uint8_t *)out + i, both, sizeof both);
    }
}

static covey_status compose_tensors(covey_comm *comm, void *results)
{
    int rank = covey_rank(comm);
    uint8_t *maps = (uint8_t *)results + (size_t)rank * 4;
    covey_piece tensors[] = {{maps + 2, 2}, {maps, 2}};
    covey_op op;
    covey_status status = covey_define_op(comm, compose, NULL, COVEY_U8, 2, 0, &op);
    return status ? status : covey_allreduce_many(comm, tensors, 2, COVEY_U8, op, NULL);
}

static void a_blocking_call_takes_a_users_operation(void **state)
{
    (void)state;
    uint8_t maps[3][4] = {{2, 1, 1, 9}, {3, 0, 2, 0}, {1, 5, 2, 1}};
    job team = job_open(&on_mixed, 3, "");
    job_run(&team, compose_tensors, maps);
    for (int rank = 0; rank < 3; rank++)
        assert_same_bytes(maps[rank], (uint8_t[]){6, 8, 4, 37}, 4, "the maps");
    job_close(&team);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_reduce_as_if_they_lay_end_to_end),
        cmocka_unit_test(a_blocking_call_takes_a_users_operation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
