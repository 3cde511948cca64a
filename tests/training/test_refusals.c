/* Bad arguments to the training calls, calls that differ between ranks, and codecs that fail. */
#include <math.h>
#include <stdlib.h>

#include "api/batch.h"
#include "training/codecs.h"

#define assert_refused(call, part) assert_fails(call, COVEY_ERR_ARGUMENT, part)

static size_t far_too_many(void *context, size_t count)
{
    (void)context;
    return 17 * count;
}

static void bad_compressors_are_refused(void **state)
{
    (void)state;
    static const double fractions[] = {0, -0.5, 1.0001, NAN, INFINITY};
    covey_compressor *made = (covey_compressor *)state;
    for (size_t i = 0; i < LENGTH(fractions); i++) {
        assert_refused(covey_compressor_top_k(fractions[i], &made), "top_k: fraction is");
        assert_refused(covey_compressor_random_k(fractions[i], 1, &made), "random_k: fraction is");
        assert_null(made);
    }
    assert_refused(covey_compressor_top_k(0.5, NULL), "compressor is NULL");
    assert_refused(covey_compressor_narrow(COVEY_U8, &made), "wire is u8, but must be");
    assert_refused(covey_compressor_narrow((covey_dtype)99, &made), "wire is 99");

    assert_refused(covey_compressor_custom(NULL, &made), "codec is NULL");
    covey_codec codec = whole_parts;
    codec.encoded_bytes = far_too_many;
    assert_refused(covey_compressor_custom(&codec, &made), "codec->encoded_bytes gives 1114112");
    codec.decode_add = NULL;
    assert_refused(covey_compressor_custom(&codec, &made), "codec->decode_add is NULL");
    codec.name = NULL;
    assert_refused(covey_compressor_custom(&codec, &made), "codec->name is NULL");
    codec.struct_size = 0;
    assert_refused(covey_compressor_custom(&codec, &made), "codec->struct_size is 0");
    covey_compressor_destroy(NULL);
}

static void refuse_compressed(covey_comm *comm, const covey_compressor *compressor)
{
    float data[32] = {0}, *a = data, *b = data + 8, *c = data + 16;
    const struct {
        float *send, *recv, *residual;
        size_t count;
        covey_op op;
        const char *complaint;
    } cases[] = {
        {a, b, c, 8, COVEY_MAX, "op is 3, but must be"},
        {a, b, c, SIZE_MAX / 2, COVEY_SUM, "more than any buffer holds"},
        {NULL, b, c, 8, COVEY_SUM, "send is NULL"},
        {a, NULL, c, 8, COVEY_SUM, "recv is NULL"},
        {a, a + 7, c, 8, COVEY_SUM, "send and recv overlap"},
        {a, b, a, 8, COVEY_SUM, "residual and send overlap"},
        {a, b, c - 1, 8, COVEY_SUM, "residual and recv overlap"},
        {a, b, (float *)((char *)c + 2), 8, COVEY_SUM, "residual is not aligned"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_refused(covey_allreduce_compressed(comm, cases[i].send, cases[i].recv,
                                                  cases[i].residual, cases[i].count, cases[i].op,
                                                  compressor, NULL),
                       cases[i].complaint);
    }
    assert_refused(covey_allreduce_compressed(comm, a, b, c, 8, COVEY_SUM, NULL, NULL),
                   "covey_allreduce_compressed: compressor is NULL");
}

static void refuse_many(covey_comm *comm)
{
    char data[32] = {0};
    const struct {
        covey_piece tensors[3];
        covey_op op;
        const char *complaint;
    } cases[] = {
        {{{data, 4}}, COVEY_BXOR, "op bxor does not apply"},
        {{{data, 4}, {NULL, 4}}, COVEY_SUM, "allreduce_many: tensors[1].data is NULL"},
        {{{data, 6}, {data + 8, 2}}, COVEY_SUM, "tensors[0].bytes is 6, but an element has 4"},
        {{{data, SIZE_MAX - 3}}, COVEY_SUM, "more than any buffer holds"},
        {{{data + 7, 4}, {data + 16, 4}, {data, 8}}, COVEY_SUM, "[2] and tensors[0] overlap"},
        {{{data, 4}, {data, 0}, {data, 4}}, COVEY_SUM, "overlap"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_refused(
            covey_allreduce_many(comm, cases[i].tensors, 3, COVEY_F32, cases[i].op, NULL),
            cases[i].complaint);
    }
    assert_refused(covey_allreduce_many(comm, NULL, 1, COVEY_F32, COVEY_SUM, NULL),
                   "tensors is NULL");
}

static void calls_that_every_rank_refuses_break_nothing(void **state)
{
    (void)state;
    covey_compressor *compressor = top_k(0.5);
    assert_refused(covey_allreduce_many(NULL, NULL, 0, COVEY_F32, COVEY_SUM, NULL), "comm is NULL");
    assert_refused(
        covey_allreduce_compressed(NULL, NULL, NULL, NULL, 0, COVEY_SUM, compressor, NULL),
        "comm is NULL");
    job team = job_open(&on_shm, 2, "");
    for (int rank = 0; rank < team.size; rank++) {
        refuse_compressed(team.ranks[rank], compressor);
        refuse_many(team.ranks[rank]);
    }
    assert_job_reduces(&team);
    job_close(&team);
    covey_compressor_destroy(compressor);
}

/* Four ranks, of which rank 2 is the odd one. Destroys the compressors. */
static void check_failure(const placement *place, covey_compressor *usual, covey_compressor *odd,
                          size_t odd_count, covey_status status, const char *part)
{
    float data[4][1000] = {[1][5] = 42};
    covey_request *requests[4];
    job team = job_open(place, 4, "");
    for (int rank = 0; rank < 4; rank++) {
        assert_ok(covey_allreduce_compressed(team.ranks[rank], data[rank], data[rank], NULL,
                                             rank == 2 ? odd_count : 1000, COVEY_SUM,
                                             rank == 2 ? odd : usual, &requests[rank]));
    }
    for (int rank = 0; rank < 4; rank++)
        assert_fails(covey_wait(requests[rank]), status, part);
    job_close(&team);
    covey_compressor_destroy(usual);
    covey_compressor_destroy(odd);
}

static void ranks_that_compress_differently_get_a_mismatch(void **state)
{
    (void)state;
    const char *part = "rank 2 passed the compressor with hash";
    const covey_status mismatch = COVEY_ERR_MISMATCH;
    covey_codec renamed = whole_parts;
    renamed.name = "another";
    check_failure(&on_tcp, top_k(0.01), top_k(0.0100001), 1000, mismatch, part);
    check_failure(&on_tcp, top_k(0.01), random_k(0.01, 0), 1000, mismatch, part);
    check_failure(&on_mixed, random_k(0.01, 1), random_k(0.01, 2), 1000, mismatch, part);
    check_failure(&on_tcp, narrow(COVEY_F16), narrow(COVEY_BF16), 1000, mismatch, part);
    check_failure(&on_shm, custom(&whole_parts), custom(&renamed), 1000, mismatch, part);
    check_failure(&on_tcp, top_k(0.01), top_k(0.01), 999, mismatch, "rank 2 passed count=999");

    /* One rank sends messages, while the others wait on the board. */
    check_failure(&on_shm, narrow(COVEY_F16), top_k(0.01), 1000, mismatch, "mismatch");
}

static void a_codec_that_fails_is_blamed_on_the_sender(void **state)
{
    (void)state;
    int16_t refused = 42;
    covey_codec picky = whole_parts;
    picky.context = &refused;
    const char *part = "could not decode the compressed data of rank 1";
    check_failure(&on_tcp, custom(&picky), custom(&picky), 1000, COVEY_ERR_SYSTEM, part);
    check_failure(&on_shm, custom(&picky), custom(&picky), 1000, COVEY_ERR_SYSTEM, part);
}

static void tensors_of_another_total_get_a_mismatch(void **state)
{
    (void)state;
    int32_t data[2][8] = {0};
    covey_request *requests[2];
    job team = job_open(&on_shm, 2, "");
    for (int rank = 0; rank < 2; rank++) {
        covey_piece tensors[] = {{data[rank] + 4, rank ? 12 : 8}, {data[rank], 8}};
        assert_ok(covey_allreduce_many(team.ranks[rank], tensors, 2, COVEY_I32, COVEY_SUM,
                                       &requests[rank]));
    }
    for (int rank = 0; rank < 2; rank++)
        assert_fails(covey_wait(requests[rank]), COVEY_ERR_MISMATCH, "rank 1 passed count=5");
    job_close(&team);
}

/* ASan would see any use of the buffers afterwards. */
static void an_aborted_call_lets_go_of_its_buffers(void **state)
{
    (void)state;
    const size_t count = 4 * MIB;
    float *data = allocate(count * sizeof *data), *residual = allocate(count * sizeof *data);
    covey_compressor *compressor = top_k(0.01);
    covey_request *request;
    job team = job_open(&on_shm, 2, "");
    assert_ok(covey_allreduce_compressed(team.ranks[0], data, data, residual, count, COVEY_SUM,
                                         compressor, &request));
    assert_ok(covey_cancel(request));
    assert_fails(covey_wait(request), COVEY_ERR_ABORTED, "allreduce_compressed #1");
    free(data);
    free(residual);
    /* The same call, since another would be a mismatch if it came before the news. */
    data = allocate(count * sizeof *data);
    assert_fails(covey_allreduce_compressed(team.ranks[1], data, data, NULL, count, COVEY_SUM,
                                            compressor, NULL),
                 COVEY_ERR_ABORTED, "cancelled");
    free(data);
    covey_compressor_destroy(compressor);
    job_close(&team);
}

static void ranks_must_agree_on_reproducible(void **state)
{
    (void)state;
    job team;
    outcome outcomes[MOST_RANKS] = {0};
    job_try_form(&(recipe){.size = 2, .own_settings = {[1] = "reproducible=on"}}, &team, outcomes);
    for (int rank = 0; rank < 2; rank++)
        assert_outcome(outcomes[rank], COVEY_ERR_CONFIG, "disagree on `reproducible`: rank 1");
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_compressors_are_refused),
        cmocka_unit_test(calls_that_every_rank_refuses_break_nothing),
        cmocka_unit_test(ranks_that_compress_differently_get_a_mismatch),
        cmocka_unit_test(a_codec_that_fails_is_blamed_on_the_sender),
        cmocka_unit_test(tensors_of_another_total_get_a_mismatch),
        cmocka_unit_test(an_aborted_call_lets_go_of_its_buffers),
        cmocka_unit_test(ranks_must_agree_on_reproducible),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
