/* Top-k on buffers so long that it guesses from a sample, which may mislead it. */
#include <math.h>
#include <stdlib.h>

#include "compress/compress.h"
#include "support/test.h"

#define COUNT (((size_t)1 << 20) + 77)
#define STRIDE 1024 /* The sample is the first 64 of each so many elements. */
#define FRACTION 0.01

typedef struct scales {
    float sampled, rest;
    uint64_t values; /* how many different ones there are */
    size_t passes;
} scales;

static float input[COUNT], residual[COUNT], whole[COUNT], sent[COUNT];
static _Alignas(max_align_t) uint8_t encoded[CV_ENCODED_MAX];

static void fill(const scales *scale)
{
    rng generator = {.seed = scale->values};
    for (size_t i = 0; i < COUNT; i++) {
        float size = (float)(1 + rng_below(&generator, scale->values));
        whole[i] = size * (i % STRIDE < 64 ? scale->sampled : -scale->rest);
        input[i] = i % 2 ? whole[i] : 0;
        residual[i] = whole[i] - input[i];
        sent[i] = 0;
    }
}

/* Returns how many counting passes it took. */
static size_t compress(void)
{
    covey_compressor *compressor = NULL;
    cv_error error;
    assert_int_equal(cv_compressor_top_k(FRACTION, &compressor, &error), COVEY_OK);
    void *memory = malloc(cv_compression_bytes(compressor, COUNT));
    cv_compression *compression =
        cv_compression_start(memory, compressor, input, residual, COUNT, 1);
    size_t strides = 1, bytes = 0;
    while (!cv_compression_survey(compression))
        strides++;
    for (size_t first = 0; first < COUNT; first += CV_RUN_MAX) {
        cv_run run = {first, cv_min(CV_RUN_MAX, COUNT - first)};
        assert_true(cv_compression_encode(compression, run, encoded, &bytes));
        assert_true(cv_compression_decode_add(compression, run, encoded, bytes, sent + first));
    }
    free(compression);
    free(compressor);
    return strides / (COUNT / CV_RUN_MAX + 1);
}

static void the_largest_are_sent(void **state)
{
    const scales *scale = *state;
    fill(scale);
    assert_int_equal(compress(), scale->passes);

    size_t taken = 0, weakest_sent = 0, strongest_kept = 0, lost = 0;
    float least_sent = INFINITY, most_kept = 0;
    for (size_t i = 0; i < COUNT; i++) {
        lost += sent[i] + residual[i] != whole[i];
        taken += sent[i] != 0;
        if (sent[i] != 0 && fabsf(sent[i]) <= least_sent)
            least_sent = fabsf(sent[i]), weakest_sent = i;
        if (fabsf(residual[i]) > most_kept)
            most_kept = fabsf(residual[i]), strongest_kept = i;
    }
    assert_int_equal(lost, 0);
    assert_int_equal(taken, llround(FRACTION * COUNT));
    assert_true(least_sent > most_kept ||
                (least_sent == most_kept && weakest_sent < strongest_kept));
}

int main(void)
{
    static scales fair = {1, 1, 1 << 20, 2}, tied = {1, 1, 5, 2};
    static scales too_low = {1, 64, 1000, 4};
    static scales too_high = {0x1p20F, 1, 1000, 4};
    const struct CMUnitTest tests[] = {
        {"with a fair sample", the_largest_are_sent, NULL, NULL, &fair},
        {"with many equal ones", the_largest_are_sent, NULL, NULL, &tied},
        {"with a sample that is too low", the_largest_are_sent, NULL, NULL, &too_low},
        {"with a sample that is too high", the_largest_are_sent, NULL, NULL, &too_high},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
