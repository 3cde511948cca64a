/* Each method of compression against a plain reference, on one rank. */
#include <fenv.h>
#include <float.h>
#include <stdlib.h>

#include "compress/compress.h"
#include "reduce/half.h"
#include "support/halves.h"
#include "support/test.h"

#define MOST (CV_RUN_MAX + 777)

static const size_t counts[] = {1, 2, 3, 7, 8, 9, 255, 256, 257, 1031, MOST};

/* One compression of `input`, and what came of it. */
static float input[MOST], residual[MOST], sent[MOST];
static _Alignas(max_align_t) uint8_t encoded[CV_ENCODED_MAX];
static cv_error error;

static float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static void assert_same(float got, float expected, size_t index)
{
    if (got != expected && !(isnan(got) && isnan(expected)))
        fail_msg("element %zu is %a, not %a", index, got, expected);
}

typedef enum pattern {
    ANY_BITS,
    SMOOTH,
    FEW_VALUES,
    NEIGHBOURS,
    ALL_EQUAL,
    ZEROS,
    RISING,
    FALLING,
    SUBNORMAL,
    EXTREMES,
    PATTERNS
} pattern;

static float draw(pattern kind, rng *generator, size_t index)
{
    static const float extremes[] = {NAN, INFINITY, FLT_MAX, 65520, 65504, 1, FLT_TRUE_MIN, 0};
    uint32_t word = (uint32_t)rng_next(generator);
    float sign = word >> 31 ? -1.0F : 1.0F;
    const float values[PATTERNS] = {[ANY_BITS] = from_bits(word),
                                    [SMOOTH] = sign * (float)(word & 0xffffff) * 0x1p-20F,
                                    [FEW_VALUES] = sign * (float)(word % 3),
                                    [NEIGHBOURS] = sign * from_bits(0x3f800000 + word % 2000),
                                    [ALL_EQUAL] = 2.5F,
                                    [ZEROS] = sign * 0.0F,
                                    [RISING] = (float)index,
                                    [FALLING] = (float)(MOST - index),
                                    [SUBNORMAL] = sign * from_bits(word % 190),
                                    [EXTREMES] = sign * extremes[word % CV_COUNT_OF(extremes)]};
    return values[kind];
}

static void fill(pattern kind, size_t count)
{
    rng generator = {.seed = count * PATTERNS + kind};
    for (size_t i = 0; i < count; i++)
        input[i] = draw(kind, &generator, i);
    memset(residual, 0, count * sizeof *residual);
}

static cv_compression *begin(const covey_compressor *compressor, float *feedback, size_t count,
                             uint64_t call)
{
    void *memory = malloc(cv_compression_bytes(compressor, count));
    cv_compression *compression =
        cv_compression_start(memory, compressor, input, feedback, count, call);
    size_t strides = 1;
    while (!cv_compression_survey(compression))
        strides++;
    assert_in_range(strides, 1, 3 * (count / CV_RUN_MAX + 1));
    return compression;
}

/* Fills `sent`, and returns the bytes that it took. */
static size_t compress(const covey_compressor *compressor, float *feedback, size_t count,
                       size_t run_length, uint64_t call)
{
    cv_compression *compression = begin(compressor, feedback, count, call);
    size_t total = 0, bytes = 0;
    memset(sent, 0, count * sizeof *sent);
    for (size_t first = 0; first < count; first += run_length) {
        cv_run run = {first, cv_min(run_length, count - first)};
        assert_true(cv_compression_encode(compression, run, encoded, &bytes));
        assert_true(bytes <= cv_compressor_most_bytes(compressor, run.count));
        assert_true(cv_compression_decode_add(compression, run, encoded, bytes, sent + first));
        total += bytes;
    }
    free(compression);
    return total;
}

static covey_compressor *top_k(double fraction)
{
    covey_compressor *compressor = NULL;
    assert_int_equal(cv_compressor_top_k(fraction, &compressor, &error), COVEY_OK);
    return compressor;
}

static covey_compressor *random_k(double fraction, uint64_t seed)
{
    covey_compressor *compressor = NULL;
    assert_int_equal(cv_compressor_random_k(fraction, seed, &compressor, &error), COVEY_OK);
    return compressor;
}

static covey_compressor *narrow(covey_dtype wire)
{
    covey_compressor *compressor = NULL;
    assert_int_equal(cv_compressor_narrow(wire, &compressor, &error), COVEY_OK);
    return compressor;
}

static size_t share(double fraction, size_t count)
{
    return cv_max(1, (size_t)llround(fraction * (double)count));
}

/* ---- Top-k ----------------------------------------------------------------------------------- */

static int by_falling_size(const void *a, const void *b)
{
    size_t i = *(const size_t *)a, j = *(const size_t *)b;
    uint32_t x = bits_of(fabsf(input[i])), y = bits_of(fabsf(input[j]));
    return x != y ? (x < y) - (x > y) : (i > j) - (i < j);
}

static void check_top_k(const size_t *order, size_t count, double fraction, bool feedback)
{
    covey_compressor *compressor = top_k(fraction);
    size_t k = share(fraction, count);
    memset(residual, 0, count * sizeof *residual);
    size_t bytes = compress(compressor, feedback ? residual : NULL, count,
                            feedback ? CV_RUN_MAX : CV_RUN_GRAIN, 1);
    assert_int_equal(bytes, 6 * k);
    for (size_t place = 0; place < count; place++) {
        size_t i = order[place];
        assert_same(sent[i], place < k ? input[i] : 0, i);
        assert_same(residual[i], place < k || !feedback ? 0 : input[i], i);
    }
    free(compressor);
}

static void top_k_sends_the_largest_and_of_equals_the_first(void **state)
{
    (void)state;
    static size_t order[MOST];
    static const double fractions[] = {1e-9, 0.01, 0.625, 1};
    for (size_t c = 0; c < CV_COUNT_OF(counts); c++) {
        for (pattern kind = 0; kind < PATTERNS; kind++) {
            fill(kind, counts[c]);
            /* Adding to a residual quiets a NaN, and would so change its place among them. */
            for (size_t i = 0; i < counts[c]; i++) {
                input[i] += 0.0F;
                order[i] = i;
            }
            qsort(order, counts[c], sizeof *order, by_falling_size);
            for (size_t f = 0; f < CV_COUNT_OF(fractions); f++)
                check_top_k(order, counts[c], fractions[f], (f + c + kind) % 2);
        }
    }
}

static void what_is_left_out_is_sent_once_it_has_grown(void **state)
{
    (void)state;
    covey_compressor *compressor = top_k(0.5);
    fill(ZEROS, 2);
    input[0] = 5;
    input[1] = -2;
    static const float expected[][2] = {{5, 0}, {5, 0}, {0, -6}, {10, 0}};
    for (size_t call = 0; call < CV_COUNT_OF(expected); call++) {
        compress(compressor, residual, 2, CV_RUN_MAX, call);
        assert_same(sent[0], expected[call][0], 0);
        assert_same(sent[1], expected[call][1], 1);
    }
    free(compressor);
}

/* ---- Random-k -------------------------------------------------------------------------------- */

static void random_k_sends_k_whatever_the_runs(void **state)
{
    (void)state;
    static float before[MOST];
    static const double fractions[] = {1e-9, 0.01, 0.625, 1};
    for (size_t trial = 0; trial < CV_COUNT_OF(counts) * CV_COUNT_OF(fractions); trial++) {
        size_t count = counts[trial / CV_COUNT_OF(fractions)], picked = 0;
        double fraction = fractions[trial % CV_COUNT_OF(fractions)];
        covey_compressor *compressor = random_k(fraction, 7);
        fill(FALLING, count);
        compress(compressor, NULL, count, CV_RUN_GRAIN, trial);
        memcpy(before, sent, count * sizeof *sent);
        size_t bytes = compress(compressor, residual, count, CV_RUN_MAX, trial);
        for (size_t i = 0; i < count; i++) {
            picked += sent[i] != 0;
            assert_same(sent[i], before[i], i);
            assert_same(sent[i] != 0 ? sent[i] : residual[i], input[i], i);
            assert_same(sent[i] + residual[i], input[i], i);
        }
        assert_int_equal(picked, share(fraction, count));
        assert_int_equal(bytes, 4 * picked);
        free(compressor);
    }
}

static void random_k_favours_no_element(void **state)
{
    (void)state;
    enum {
        COUNT = 10,
        CALLS = 2000
    };
    covey_compressor *compressors[] = {random_k(0.7, 1), random_k(0.7, 2)};
    size_t times[COUNT] = {0}, agreements = 0;
    fill(ALL_EQUAL, COUNT);
    for (uint64_t call = 1; call <= CALLS; call++) {
        compress(compressors[0], NULL, COUNT, CV_RUN_MAX, call);
        for (size_t i = 0; i < COUNT; i++)
            times[i] += sent[i] != 0;
        float first = sent[0];
        compress(compressors[1], NULL, COUNT, CV_RUN_MAX, call);
        agreements += first == sent[0];
    }
    for (size_t i = 0; i < COUNT; i++)
        assert_in_range(times[i], 1300, 1500);
    assert_in_range(agreements, 1060, 1260); /* 0.7^2 + 0.3^2 of them */
    free(compressors[0]);
    free(compressors[1]);
}

/* ---- Narrow formats -------------------------------------------------------------------------- */

static void check_rounding(covey_dtype dtype, const float *values, size_t count)
{
    uint16_t halves[8];
    cv_half_narrow(dtype, halves, values, count, false);
    for (size_t i = 0; i < count; i++) {
        if (isnan(values[i]))
            assert_int_equal(halves[i], dtype == COVEY_F16 ? 0x7e00 : 0x7fc0);
        else
            assert_int_equal(bits_of(half_value(dtype, halves[i])),
                             bits_of(half_rounded(dtype, values[i])));
    }
}

static void every_half_and_every_tie_converts_exactly(void **state)
{
    (void)state;
    for (covey_dtype dtype = COVEY_F16; dtype <= COVEY_BF16; dtype++) {
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
            uint16_t half = (uint16_t)bits;
            float value = half_value(dtype, half), wide;
            cv_half_widen(dtype, &wide, &half, 1);
            assert_true(isnan(value) ? isnan(wide) : bits_of(wide) == bits_of(value));

            /* Past the largest value, the spacing is as before it. */
            float next = half_value(dtype, (uint16_t)(half + 1));
            float gap =
                isinf(next) ? value - half_value(dtype, (uint16_t)(half - 1)) : next - value;
            float tie = value + gap / 2;
            float near[] = {value, tie, nextafterf(tie, 0), nextafterf(tie, 2 * tie), 3 * tie};
            check_rounding(dtype, near, CV_COUNT_OF(near));
        }
    }
}

static void check_halves(covey_dtype wire, size_t count)
{
    covey_compressor *compressor = narrow(wire);
    float largest = half_value(wire, wire == COVEY_F16 ? 0x7bff : 0x7f7f);
    assert_int_equal(compress(compressor, NULL, count, CV_RUN_GRAIN, 1), 2 * count);
    for (size_t i = 0; i < count; i++)
        assert_same(sent[i], half_rounded(wire, input[i]), i);

    compress(compressor, residual, count, CV_RUN_MAX, 1);
    for (size_t i = 0; i < count; i++) {
        float expected = half_rounded(wire, input[i]);
        if (isfinite(input[i]) && isinf(expected))
            expected = copysignf(largest, input[i]);
        assert_same(sent[i], expected, i);
        assert_same(residual[i], isfinite(input[i]) ? input[i] - expected : 0, i);
    }
    free(compressor);
}

static void check_byte_block(size_t first, size_t end)
{
    double largest = 0;
    for (size_t i = first; i < end; i++)
        largest = isfinite(input[i]) ? fmax(largest, fabsf(input[i])) : largest;
    double bound = largest / 254 * 1.0001 + 64 * (double)FLT_TRUE_MIN;
    for (size_t i = first; i < end; i++) {
        if (isfinite(input[i])) {
            assert_true(fabsf(residual[i]) <= bound);
            assert_same(sent[i] + residual[i], input[i], i);
        } else {
            assert_same(sent[i], NAN, i);
            assert_same(residual[i], 0, i);
        }
    }
}

static void check_bytes(size_t count)
{
    covey_compressor *compressor = narrow(COVEY_I8);
    assert_int_equal(compress(compressor, residual, count, CV_RUN_MAX, 1),
                     count + 4 * ((count + 255) / 256));
    for (size_t first = 0; first < count; first += 256)
        check_byte_block(first, cv_min(first + 256, count));
    free(compressor);
}

static void narrow_formats_keep_their_error_in_the_residual(void **state)
{
    (void)state;
    for (size_t c = 0; c < CV_COUNT_OF(counts); c++) {
        for (pattern kind = 0; kind < (counts[c] == MOST ? FEW_VALUES : PATTERNS); kind++) {
            fill(kind, counts[c]);
            check_halves(COVEY_F16, counts[c]);
            fill(kind, counts[c]);
            check_halves(COVEY_BF16, counts[c]);
            fill(kind, counts[c]);
            check_bytes(counts[c]);
        }
    }
}

/* ---- All of them ----------------------------------------------------------------------------- */

static void the_callers_rounding_mode_changes_nothing(void **state)
{
    (void)state;
    enum {
        COUNT = 1031
    };
    static float results[2][2][COUNT];
    covey_compressor *compressors[] = {top_k(0.3), narrow(COVEY_F16), narrow(COVEY_I8)};
    for (size_t c = 0; c < CV_COUNT_OF(compressors); c++) {
        for (int upward = 0; upward < 2; upward++) {
            fill(SMOOTH, COUNT);
            for (size_t i = 0; i < COUNT; i++)
                residual[i] = input[COUNT - 1 - i] / 3;
            fesetround(upward ? FE_UPWARD : FE_TONEAREST);
            compress(compressors[c], residual, COUNT, CV_RUN_MAX, 1);
            fesetround(FE_TONEAREST);
            memcpy(results[upward][0], sent, sizeof results[0][0]);
            memcpy(results[upward][1], residual, sizeof results[0][0]);
        }
        assert_memory_equal(results[0], results[1], sizeof results[0]);
        free(compressors[c]);
    }
}

static void an_encoding_of_the_wrong_length_is_refused(void **state)
{
    (void)state;
    covey_compressor *compressors[] = {top_k(0.5), random_k(0.5, 1), narrow(COVEY_BF16),
                                       narrow(COVEY_I8)};
    for (size_t c = 0; c < CV_COUNT_OF(compressors); c++) {
        cv_run run = {0, 300};
        size_t bytes = 0;
        fill(SMOOTH, run.count);
        cv_compression *compression = begin(compressors[c], NULL, run.count, 1);
        assert_true(cv_compression_encode(compression, run, encoded, &bytes));
        assert_false(cv_compression_decode_add(compression, run, encoded, bytes - 4, sent));
        assert_false(cv_compression_decode_add(compression, run, encoded, bytes + 1, sent));
        assert_true(cv_compression_decode_add(compression, run, encoded, bytes, sent));
        free(compression);
        free(compressors[c]);
    }
}

static void an_index_that_repeats_or_is_out_of_range_is_refused(void **state)
{
    (void)state;
    static const uint8_t pairs[][3] = {{0, 9, true}, {0, 10, false}, {4, 4, false}, {5, 4, false}};
    covey_compressor *compressor = top_k(0.2);
    cv_compression *compression = begin(compressor, NULL, 10, 1);
    for (size_t i = 0; i < CV_COUNT_OF(pairs); i++) {
        const uint8_t entries[12] = {[0] = pairs[i][0], [6] = pairs[i][1]};
        assert_int_equal(
            cv_compression_decode_add(compression, (cv_run){0, 10}, entries, sizeof entries, sent),
            pairs[i][2]);
    }
    free(compression);
    free(compressor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(top_k_sends_the_largest_and_of_equals_the_first),
        cmocka_unit_test(what_is_left_out_is_sent_once_it_has_grown),
        cmocka_unit_test(random_k_sends_k_whatever_the_runs),
        cmocka_unit_test(random_k_favours_no_element),
        cmocka_unit_test(every_half_and_every_tie_converts_exactly),
        cmocka_unit_test(narrow_formats_keep_their_error_in_the_residual),
        cmocka_unit_test(the_callers_rounding_mode_changes_nothing),
        cmocka_unit_test(an_encoding_of_the_wrong_length_is_refused),
        cmocka_unit_test(an_index_that_repeats_or_is_out_of_range_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
