/* With `reproducible`, every reduction gives the bits of a plain loop over the ranks. */
#include <stdio.h>
#include <stdlib.h>

#include "api/batch.h"
#include "api/reference.h"
#include "support/halves.h"

#define WIDEST 18 /* ranks; enough to need more than two fences */

typedef enum kind {
    ALLREDUCE,
    MANY,
    REDUCE,
    SCAN,
    EXSCAN,
    SCATTER,
    SCATTERV,
    KINDS
} kind;

typedef struct trial {
    kind call;
    covey_dtype dtype;
    covey_op op;
    size_t element;
    int size, root;
    size_t total;          /* elements in each rank's `send` */
    size_t counts[WIDEST]; /* in its result */
    size_t firsts[WIDEST]; /* where that starts among them */
    uint8_t *input[WIDEST], *buffer[WIDEST];
} trial;

static bool is_half(covey_dtype dtype)
{
    return dtype == COVEY_F16 || dtype == COVEY_BF16;
}

static double load(covey_dtype dtype, const uint8_t *at)
{
    union {
        uint16_t half;
        float single;
        double wide;
    } value = {0};
    memcpy(&value, at, covey_dtype_size(dtype));
    if (is_half(dtype))
        return half_value(dtype, value.half);
    return dtype == COVEY_F32 ? value.single : value.wide;
}

/* Random signs and fractions, and magnitudes from 1/4 to 4, so that any other order shows. */
static void draw(covey_dtype dtype, rng *generator, uint8_t *at)
{
    size_t bytes = covey_dtype_size(dtype);
    int width = is_half(dtype) ? half_fraction_bits(dtype) : dtype == COVEY_F32 ? 23 : 52;
    uint64_t bias = is_half(dtype) ? (uint64_t)half_bias(dtype) : dtype == COVEY_F32 ? 127 : 1023;
    uint64_t word = rng_next(generator);
    uint64_t bits =
        word >> (64 - width) | (bias - 2 + word % 4) << width | (word >> 2 & 1) << (8 * bytes - 1);
    memcpy(at, &bits, bytes);
}

/* Rounding a double's result to a float gives what float arithmetic would. */
static double reference(const trial *run, size_t index, int operands)
{
    bool single = run->dtype != COVEY_F64;
    double total = load(run->dtype, run->input[0] + index * run->element);
    for (int rank = 1; rank < operands; rank++) {
        double next = load(run->dtype, run->input[rank] + index * run->element);
        total = run->op == COVEY_PROD ? total * next : total + next;
        total = single ? (float)total : total;
    }
    if (run->op == COVEY_AVG)
        total = single ? (float)(total / operands) : total / operands;
    return is_half(run->dtype) ? half_rounded(run->dtype, (float)total) : total;
}

static void lay_out(trial *run, size_t count, rng *generator)
{
    bool scatters = run->call == SCATTER || run->call == SCATTERV;
    run->total = scatters ? 0 : count;
    for (int rank = 0; rank < run->size; rank++) {
        run->counts[rank] = scatters ? count / (size_t)run->size + count % 2 : count;
        if (run->call == SCATTERV)
            run->counts[rank] = run->counts[rank] * rng_below(generator, 4) / 2;
        run->firsts[rank] = scatters ? run->total : 0;
        run->total += scatters ? run->counts[rank] : 0;
    }
    for (int rank = 0; rank < run->size; rank++) {
        size_t bytes = run->total * run->element;
        run->input[rank] = allocate(bytes);
        for (size_t i = 0; i < run->total; i++)
            draw(run->dtype, generator, run->input[rank] + i * run->element);
        run->buffer[rank] = memcpy(allocate(bytes), run->input[rank], bytes);
    }
}

/* Either way the result is left in `buffer`, where its own operand was. */
static covey_status start(const trial *run, covey_comm *comm, bool in_place,
                          covey_request **request)
{
    int rank = covey_rank(comm);
    const uint8_t *send = in_place ? run->buffer[rank] : run->input[rank];
    uint8_t *recv = run->buffer[rank] + run->firsts[rank] * run->element;
    size_t count = run->counts[rank];
    covey_piece whole = {recv, count * run->element};
    switch (run->call) {
    case ALLREDUCE:
        return covey_allreduce(comm, send, recv, count, run->dtype, run->op, request);
    case MANY:
        return covey_allreduce_many(comm, &whole, 1, run->dtype, run->op, request);
    case REDUCE:
        return covey_reduce(comm, send, recv, count, run->dtype, run->op, run->root, request);
    case SCAN:
        return covey_scan(comm, send, recv, count, run->dtype, run->op, request);
    case EXSCAN:
        return covey_exscan(comm, send, recv, count, run->dtype, run->op, request);
    case SCATTER:
        return covey_reduce_scatter(comm, send, recv, count, run->dtype, run->op, request);
    default:
        return covey_reduce_scatterv(comm, send, recv, run->counts, run->dtype, run->op, request);
    }
}

static int operands_of(const trial *run, int rank)
{
    if (run->call == SCAN || run->call == EXSCAN)
        return rank + (run->call == SCAN);
    return run->call == REDUCE && rank != run->root ? 0 : run->size;
}

static void check_rank(const trial *run, int rank)
{
    int operands = operands_of(run, rank);
    if (operands == 0) {
        assert_same_bytes(run->buffer[rank], run->input[rank], run->total * run->element, "recv");
        return;
    }
    for (size_t i = run->firsts[rank]; i < run->firsts[rank] + run->counts[rank]; i++) {
        double got = load(run->dtype, run->buffer[rank] + i * run->element);
        double expected = reference(run, i, operands);
        if (got != expected || signbit(got) != signbit(expected))
            fail_msg("call %d, %s %s, rank %d of %d: element %zu of %zu is %a, not %a", run->call,
                     covey_dtype_name(run->dtype), covey_op_name(run->op), rank, run->size, i,
                     run->total, got, expected);
    }
}

static void check_call(covey_comm *const *ranks, kind call, size_t count, rng *generator)
{
    static const covey_op ops[] = {COVEY_SUM, COVEY_AVG, COVEY_PROD};
    trial run = {.call = call, .size = covey_size(ranks[0])};
    run.dtype = (covey_dtype)(COVEY_F16 + rng_below(generator, 4));
    run.op = ops[rng_below(generator, LENGTH(ops))];
    run.element = covey_dtype_size(run.dtype);
    run.root = (int)rng_below(generator, (uint64_t)run.size);
    lay_out(&run, count, generator);

    covey_request *requests[WIDEST] = {0};
    for (int rank = 0; rank < run.size; rank++)
        assert_ok(start(&run, ranks[rank], rng_below(generator, 2), &requests[rank]));
    assert_ok(covey_wait_all(requests, (size_t)run.size));
    for (int rank = 0; rank < run.size; rank++)
        check_rank(&run, rank);
    for (int rank = 0; rank < run.size; rank++) {
        free(run.input[rank]);
        free(run.buffer[rank]);
    }
}

static void check_ranks(covey_comm *const *ranks, size_t large, uint64_t seed)
{
    const size_t counts[] = {0, 1, 37, large};
    rng generator = {.seed = seed};
    for (kind call = 0; call < KINDS; call++) {
        for (size_t c = 0; c < LENGTH(counts); c++)
            check_call(ranks, call, counts[c], &generator);
    }
}

static job open_reproducible(const placement *place, int size, const char *settings)
{
    char all[128];
    (void)snprintf(all, sizeof all, "reproducible=on %s", settings);
    return job_open(place, size, all);
}

static void check_job(const placement *place, int size, const char *settings, size_t large)
{
    job team = open_reproducible(place, size, settings);
    check_ranks(team.ranks, large, cv_hash_bytes((uint64_t)size, place->name, strlen(place->name)));
    job_close(&team);
}

static void every_reduction_keeps_rank_order(void **state)
{
    (void)state;
    for (const placement *const *place = placements; *place; place++)
        check_job(*place, 3, "segment=256", 1501);
    check_job(&on_shm, 1, "", 100);
    check_job(&on_shm, 2, "segment=64", 300);
    check_job(&on_shm, 4, "", 9001);
    check_job(&on_mixed, 7, "segment=1024 algorithm=allreduce:ring", 1501);
}

static void more_ranks_than_one_fence_serves(void **state)
{
    (void)state;
    covey_comm *ranks[WIDEST];
    covey_options *options = options_of("reproducible=on links=shm segment=1024");
    assert_ok(covey_init_local(options, WIDEST, ranks));
    covey_options_destroy(options);
    rng generator = {.seed = 1};
    for (kind call = 0; call < KINDS; call++)
        check_call(ranks, call, 601, &generator);
    for (int rank = 0; rank < WIDEST; rank++)
        assert_ok(covey_close(ranks[rank]));
}

static void every_type_and_operation_still_reduces(void **state)
{
    (void)state;
    job team = open_reproducible(&on_shm, 3, "segment=256");
    batch series = batch_on(&team, 1);
    for (covey_dtype dtype = 0; dtype <= COVEY_C64; dtype++) {
        for (covey_op op = 0; op <= COVEY_BXOR; op++) {
            if (reference_applies(dtype, op))
                batch_add(&series, dtype, op, (dtype + op) % 2 ? 5 : 301);
        }
    }
    batch_run_overlapping(&series);
    job_close(&team);
}

/* Neither commutative nor associative, so the result spells the order out. */
static void append_digit(void *context, void *out, const void *a, const void *b, size_t count)
{
    (void)context;
    for (size_t i = 0; i < count; i++) {
        uint16_t number, digit;
        memcpy(&number, (const uint16_t *)a + i, sizeof number);
        memcpy(&digit, (const uint16_t *)b + i, sizeof digit);
        number = (uint16_t)(10 * number + digit);
        memcpy((uint16_t *)out + i, &number, sizeof number);
    }
}

enum {
    SPELLERS = 5,
    SPELLED = 200
};

static covey_status spell(covey_comm *comm, void *context)
{
    uint16_t *digits = (uint16_t *)context + (size_t)covey_rank(comm) * SPELLED;
    for (size_t i = 0; i < SPELLED; i++)
        digits[i] = (uint16_t)(covey_rank(comm) + 1);
    covey_op op;
    covey_status status = covey_define_op(comm, append_digit, NULL, COVEY_F16, 1, 1, &op);
    return status ? status : covey_allreduce(comm, digits, digits, SPELLED, COVEY_F16, op, NULL);
}

static void a_users_operation_gets_rank_order_in_its_own_type(void **state)
{
    (void)state;
    uint16_t numbers[SPELLERS * SPELLED];
    job team = open_reproducible(&on_mixed, SPELLERS, "segment=64");
    job_run(&team, spell, numbers);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        assert_int_equal(numbers[i], 12345);
    job_close(&team);
}

/* ---- The same rows, wherever they are -------------------------------------------------------- */

enum {
    ROW_RANKS = 5,
    ROW = 96
};

typedef struct embedding {
    size_t before, after;
    float result[ROW_RANKS][ROW];
} embedding;

static covey_status reduce_embedded(covey_comm *comm, void *context)
{
    embedding *where = context;
    size_t count = where->before + ROW + where->after;
    float *data = allocate(count * sizeof *data);
    rng generator = {.seed = (uint64_t)covey_rank(comm)};
    for (size_t i = 0; i < ROW; i++)
        draw(COVEY_F32, &generator, (uint8_t *)&data[where->before + i]);
    covey_status status = covey_allreduce(comm, data, data, count, COVEY_F32, COVEY_SUM, NULL);
    memcpy(where->result[covey_rank(comm)], data + where->before, sizeof where->result[0]);
    free(data);
    return status;
}

static void rows_give_the_same_bits_alone_and_in_a_larger_message(void **state)
{
    (void)state;
    const placement *const places[] = {&on_shm, &on_tcp, &on_mixed};
    static const char *const settings[] = {"", "algorithm=allreduce:halving", "segment=8192"};
    embedding first = {0};
    for (size_t p = 0; p < LENGTH(places); p++) {
        embedding alone = {0}, within = {.before = 150001 >> 2 * p, .after = 20000};
        job team = open_reproducible(places[p], ROW_RANKS, settings[p]);
        job_run(&team, reduce_embedded, &alone);
        job_run(&team, reduce_embedded, &within);
        job_close(&team);
        first = p == 0 ? alone : first;
        assert_same_bytes(alone.result, first.result, sizeof first.result, "alone");
        assert_same_bytes(within.result, first.result, sizeof first.result, "within");
    }

    /* Or the test would show nothing. */
    embedding unordered = {.before = 150001};
    job team = job_open(&on_tcp, ROW_RANKS, "");
    job_run(&team, reduce_embedded, &unordered);
    job_close(&team);
    assert_memory_not_equal(unordered.result, first.result, sizeof first.result);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_reduction_keeps_rank_order),
        cmocka_unit_test(more_ranks_than_one_fence_serves),
        cmocka_unit_test(every_type_and_operation_still_reduces),
        cmocka_unit_test(a_users_operation_gets_rank_order_in_its_own_type),
        cmocka_unit_test(rows_give_the_same_bits_alone_and_in_a_larger_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
