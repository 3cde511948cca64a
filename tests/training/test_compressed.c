/* covey_allreduce_compressed, on each of its routes. tests/compress checks what is picked. */
#include <math.h>
#include <stdlib.h>

#include "api/comm.h"
#include "coll/training.h"
#include "support/halves.h"
#include "training/codecs.h"

typedef struct trial {
    const job *team;
    size_t count;
    float *send[MOST_RANKS], *recv[MOST_RANKS], *residual[MOST_RANKS];
    float *input[MOST_RANKS]; /* send plus the residual, before the call */

    covey_op op;
    const covey_compressor *compressor;
    bool feedback;
    unsigned in_place; /* a bit for each rank */
} trial;

static trial trial_on(const job *team, size_t count)
{
    trial call = {.team = team, .count = count, .op = COVEY_SUM, .feedback = true};
    for (int rank = 0; rank < team->size; rank++) {
        call.send[rank] = allocate(count * sizeof(float));
        call.recv[rank] = allocate(count * sizeof(float));
        call.residual[rank] = allocate(count * sizeof(float));
        call.input[rank] = allocate(count * sizeof(float));
    }
    return call;
}

static void trial_free(trial *call)
{
    for (int rank = 0; rank < call->team->size; rank++) {
        free(call->send[rank]);
        free(call->recv[rank]);
        free(call->residual[rank]);
        free(call->input[rank]);
    }
}

/* Each rank's largest values lie in a stretch of its own, so that encodings differ in length. */
static void draw_gradients(trial *call, rng *generator)
{
    for (int rank = 0; rank < call->team->size; rank++) {
        size_t peak = rng_below(generator, call->count + 1);
        for (size_t i = 0; i < call->count; i++) {
            float value = (float)(int32_t)rng_next(generator) * 0x1p-26F;
            call->send[rank][i] = i - peak < call->count / 8 ? 16 * value : value;
        }
    }
}

static covey_status start(trial *call, covey_comm *comm, covey_request **request)
{
    int rank = covey_rank(comm);
    const float *send = call->in_place >> rank & 1 ? call->recv[rank] : call->send[rank];
    return covey_allreduce_compressed(comm, send, call->recv[rank],
                                      call->feedback ? call->residual[rank] : NULL, call->count,
                                      call->op, call->compressor, request);
}

static covey_status block(covey_comm *comm, void *call)
{
    return start(call, comm, NULL);
}

static void run(trial *call, bool blocking)
{
    int size = call->team->size;
    for (int rank = 0; rank < size; rank++) {
        for (size_t i = 0; i < call->count; i++) {
            call->input[rank][i] = call->send[rank][i] + call->residual[rank][i];
            call->recv[rank][i] = call->in_place >> rank & 1 ? call->send[rank][i] : NAN;
        }
    }
    covey_request *requests[MOST_RANKS] = {0};
    for (int rank = 0; rank < size && !blocking; rank++)
        assert_ok(start(call, call->team->ranks[rank], &requests[rank]));
    if (blocking)
        job_run(call->team, block, call);
    else
        assert_ok(covey_wait_all(requests, (size_t)size));
    for (int rank = 1; rank < size; rank++)
        assert_same_bytes(call->recv[rank], call->recv[0], call->count * sizeof(float), "recv");
}

/* What a rank sent is what its residual lacks of its input. */
static void check_sum(const trial *call, bool in_rank_order)
{
    int size = call->team->size;
    size_t changed = 0;
    for (size_t i = 0; i < call->count; i++) {
        float sum = 0, bulk = 0;
        for (int rank = 0; rank < size; rank++) {
            float sent = call->input[rank][i] - call->residual[rank][i];
            sum += sent;
            bulk += fabsf(sent);
        }
        if (call->op == COVEY_AVG)
            sum /= (float)size;
        if (!(fabsf(call->recv[0][i] - sum) <= (in_rank_order ? 0 : bulk * 0x1p-20F)))
            fail_msg("element %zu of %zu is %a, not %a", i, call->count, call->recv[0][i], sum);
        changed += bulk != 0;
    }
    assert_true(changed > 0 || call->count < 100);
}

/* `large` crosses a slice's end on the direct route. */
static void check_every_method(const placement *place, int size, const char *settings, size_t large)
{
    covey_compressor *compressors[] = {top_k(0.02),         random_k(0.1, 5), narrow(COVEY_F16),
                                       narrow(COVEY_BF16),  narrow(COVEY_I8), top_k(0.5),
                                       custom(&whole_parts)};
    const size_t counts[] = {0, 1, 257, large};
    bool in_rank_order = place == &on_tcp || strstr(settings, "reproducible");
    rng generator = {.seed = large + (size_t)size};
    job team = job_open(place, size, settings);
    for (size_t c = 0; c < LENGTH(counts); c++) {
        trial call = trial_on(&team, counts[c]);
        draw_gradients(&call, &generator);
        for (size_t method = 0; method < LENGTH(compressors); method++) {
            call.compressor = compressors[method];
            call.op = rng_below(&generator, 2) ? COVEY_AVG : COVEY_SUM;
            call.in_place = (unsigned)rng_next(&generator);
            run(&call, rng_below(&generator, 2));
            check_sum(&call, in_rank_order);
        }
        trial_free(&call);
    }
    job_close(&team);
    for (size_t method = 0; method < LENGTH(compressors); method++)
        covey_compressor_destroy(compressors[method]);
}

static void the_result_is_the_sum_of_what_was_sent(void **state)
{
    (void)state;
    for (const placement *const *place = placements; *place; place++)
        check_every_method(*place, 3, "", *place == &on_tcp ? 65536 + 300 : 9001);
    check_every_method(&on_shm, 1, "", 70001);
    check_every_method(&on_shm, 2, "segment=64", 1500);
    check_every_method(&on_shm, 4, "segment=4096", 65536 + 1);
    check_every_method(&on_tcp, 5, "encrypt=off", 65536 + 255);
    check_every_method(&on_mixed, 9, "segment=1024", 2000);
    check_every_method(&on_mixed, 6, "segment=1024 reproducible=on", 2000);
}

/* Without a residual, `send` is itself what is encoded, and sums must not land on it too soon. */
static void many_slices_in_place_without_a_residual(void **state)
{
    (void)state;
    static const struct {
        const placement *place;
        int size;
        size_t count;
    } cases[] = {{&on_tcp, 2, 9 * 65536 + 5}, {&on_tcp, 4, 5 * 65536 + 5}, {&on_shm, 4, 140000}};
    covey_compressor *compressor = narrow(COVEY_BF16);
    for (size_t c = 0; c < LENGTH(cases); c++) {
        job team = job_open(cases[c].place, cases[c].size, "encrypt=off");
        trial call = trial_on(&team, cases[c].count);
        call.compressor = compressor;
        call.feedback = false;
        call.in_place = ~0U;
        for (int rank = 0; rank < team.size; rank++) {
            for (size_t i = 0; i < call.count; i++)
                call.send[rank][i] = (float)((i + 77 * (size_t)rank) % 1021);
        }
        run(&call, false);
        float rounded[1021];
        for (size_t value = 0; value < LENGTH(rounded); value++)
            rounded[value] = half_rounded(COVEY_BF16, (float)value);
        for (size_t i = 0; i < call.count; i++) {
            float sum = 0;
            for (int rank = 0; rank < team.size; rank++)
                sum += rounded[(size_t)call.send[rank][i]];
            if (call.recv[0][i] != sum)
                fail_msg("element %zu is %g, not %g", i, call.recv[0][i], sum);
        }
        trial_free(&call);
        job_close(&team);
    }
    covey_compressor_destroy(compressor);
}

static void check_disjoint_indices(const placement *place, int size)
{
    enum {
        COUNT = 1000,
        PERIOD = 10
    };
    job team = job_open(place, size, "");
    trial call = trial_on(&team, COUNT);
    covey_compressor *compressor = top_k(1.0 / PERIOD);
    call.compressor = compressor;
    for (int rank = 0; rank < size; rank++) {
        for (int i = 0; i < COUNT; i++)
            call.send[rank][i] = (float)(i % PERIOD == rank ? -5000 - i : i + rank);
    }
    run(&call, true);
    for (int i = 0; i < COUNT; i++) {
        assert_true(call.recv[0][i] == (float)(i % PERIOD < size ? -5000 - i : 0));
        for (int rank = 0; rank < size; rank++)
            assert_true(call.residual[rank][i] == (float)(i % PERIOD == rank ? 0 : i + rank));
    }
    covey_compressor_destroy(compressor);
    trial_free(&call);
    job_close(&team);
}

static void disjoint_indices_are_each_counted_once(void **state)
{
    (void)state;
    check_disjoint_indices(&on_shm, 3);
    check_disjoint_indices(&on_mixed, 4);
    check_disjoint_indices(&on_tcp, 7);
}

static void what_is_not_finite_shows_and_spoils_no_later_call(void **state)
{
    (void)state;
    covey_compressor *compressors[] = {top_k(0.02), narrow(COVEY_F16), narrow(COVEY_I8)};
    job team = job_open(&on_tcp, 3, "");
    for (size_t method = 0; method < LENGTH(compressors); method++) {
        trial call = trial_on(&team, 100);
        call.compressor = compressors[method];
        draw_gradients(&call, &(rng){.seed = method});
        call.send[1][7] = -NAN;
        call.send[2][99] = -INFINITY;
        run(&call, false);
        for (size_t i = 0; i < call.count; i++)
            assert_int_equal(!isfinite(call.recv[0][i]), i == 7 || i == 99);
        assert_same_bytes(&call.recv[0][7], &(uint32_t){0x7fc00000}, sizeof(float), "the NaN");

        call.send[1][7] = call.send[2][99] = 1;
        run(&call, false);
        check_sum(&call, true);
        trial_free(&call);
        covey_compressor_destroy(compressors[method]);
    }
    job_close(&team);
}

static covey_status join_reversed(covey_comm *comm, void *child)
{
    int rank = covey_rank(comm), last = covey_size(comm) - 1;
    return covey_split(comm, 0, -rank, &((job *)child)->ranks[last - rank]);
}

static void a_derived_communicator_adds_in_its_own_order(void **state)
{
    (void)state;
    job world = job_open(&on_tcp, 4, ""), child = {.size = world.size};
    job_run(&world, join_reversed, &child);
    covey_compressor *compressor = narrow(COVEY_I8);
    trial call = trial_on(&child, 3000);
    call.compressor = compressor;
    draw_gradients(&call, &(rng){.seed = 1});
    run(&call, true);
    check_sum(&call, true);
    trial_free(&call);
    covey_compressor_destroy(compressor);
    job_close(&child);
    job_close(&world);
}

/* ---- Bytes on the wire ----------------------------------------------------------------------- */

/* What rank 0's plan receives of a whole slice, over what an uncompressed ring's would. */
static double traffic(const job *team, covey_dtype wire)
{
    cv_site site = {0};
    cv_error error;
    assert_ok(cv_layout_init(&site.layout, team->ranks[0]->group, false, &error));
    site.flat = site.layout;
    covey_compressor *compressor = narrow(wire);
    cv_compressed data = {.compressor = compressor};
    cv_collective call = {.signature = {.count = 16 * MIB, .dtype = COVEY_F32}, .data = &data};

    cv_strategy strategy = cv_allreduce_compressed_recipe.choose(&site, &call);
    cv_plan plan = {.element = sizeof(float)};
    cv_allreduce_compressed_recipe.plan(&plan, &strategy, &call, (cv_range){0, strategy.slice});
    size_t bytes = 0;
    for (size_t i = 0; i < plan.length; i++)
        bytes += plan.steps[i].kind == CV_STEP_RECEIVE ? plan.steps[i].bytes : 0;
    assert_true(plan.scratch <= 3 * MIB);

    cv_plan_free(&plan);
    cv_layout_free(&site.layout);
    covey_compressor_destroy(compressor);
    return (double)bytes / ((double)strategy.slice * 8 * (team->size - 1) / team->size);
}

static void narrow_formats_cut_the_traffic_at_any_size(void **state)
{
    (void)state;
    static const struct {
        int size;
        double f16, i8;
    } cases[] = {{2, 0.5, 0.254}, {3, 0.75, 0.381}, {4, 0.75, 0.508}, {9, 0.75, 0.627}};
    for (size_t c = 0; c < LENGTH(cases); c++) {
        job team = job_open(&on_tcp, cases[c].size, "");
        assert_float_equal(traffic(&team, COVEY_F16), cases[c].f16, 0.001);
        assert_float_equal(traffic(&team, COVEY_I8), cases[c].i8, 0.001);
        job_close(&team);
    }
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_result_is_the_sum_of_what_was_sent),
        cmocka_unit_test(many_slices_in_place_without_a_residual),
        cmocka_unit_test(disjoint_indices_are_each_counted_once),
        cmocka_unit_test(what_is_not_finite_shows_and_spoils_no_later_call),
        cmocka_unit_test(a_derived_communicator_adds_in_its_own_order),
        cmocka_unit_test(narrow_formats_cut_the_traffic_at_any_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
