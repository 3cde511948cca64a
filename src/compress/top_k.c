/*
 * The k elements of largest magnitude in the whole buffer; of equal ones, the first.
 *
 * The survey is a radix selection on the magnitudes' bits. Each of at most three passes counts the
 * next digit of those that begin as the k-th largest does, so the time is linear whatever the
 * values, and nothing is copied. In a long buffer a sample guesses the first digit, which saves the
 * slowest pass if it is right, and costs a quick one if not.
 *
 * A run is encoded as entries of a 16-bit index and a float.
 */
#include "compress/method.h"
#include "reduce/lanes.h"

#define ENTRY_BYTES (sizeof(uint16_t) + sizeof(float))

#define MAGNITUDE_BITS 31
#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

/* Few elements are of interest, so this many are sifted at once, without a branch. */
#define GROUP ((size_t)64)
#define LINE 16 /* elements in a cache line */

#define SAMPLE_GROUPS 1024
#define GUESS_FROM (16 * SAMPLE_GROUPS * GROUP)

typedef struct selection {
    /* The k-th largest is from `least` to `most`. All above are taken, and `quota` of those. */
    int32_t least, most;
    size_t quota;

    int open_bits; /* that `least` and `most` differ in; 0 once the survey is over */
    size_t position;

    bool may_guess, guessing; /* the latter: this pass has yet to confirm `least` and `most` */
    size_t above_guess;

    /* Neighbours count in different rows, so that equal ones do not wait for each other. */
    size_t counts[2][DIGITS];
} selection;

static inline int32_t magnitude(const float *value)
{
    int32_t bits;
    memcpy(&bits, value, sizeof bits);
    return bits & CV_MAGNITUDE;
}

/* A bit for each element of the group at `values` whose magnitude is from `least` to `most`. */
static inline uint64_t find_in_group(const float *values, size_t left, int32_t least, int32_t most)
{
    uint64_t bits = 0;
    if (left < GROUP) {
        for (size_t at = 0; at < left; at++)
            bits |= (uint64_t)(magnitude(values + at) >= least && magnitude(values + at) <= most)
                    << at;
        return bits;
    }
#pragma GCC unroll 16
    for (size_t at = 0; at < GROUP; at += CV_LANE_COUNT) {
        if (at % LINE == 0)
            cv_floats_fetch_ahead(values + at, left - at);
        cv_ints sizes = cv_floats_magnitude(cv_floats_load(values + at, CV_LANE_COUNT));
        bits |= (uint64_t)cv_ints_signs((sizes - least) | (most - sizes)) << at;
    }
    return ~bits;
}

/* ---- The survey ------------------------------------------------------------------------------ */

static void know_nothing(cv_compression *compression)
{
    selection *state = compression->state;
    memset(state, 0, sizeof *state);
    state->most = CV_MAGNITUDE;
    state->quota = cv_fraction_of(compression->compressor, compression->count);
    state->open_bits = state->quota < compression->count ? MAGNITUDE_BITS : 0;
}

static void start(cv_compression *compression, uint64_t call)
{
    (void)call;
    know_nothing(compression);
    ((selection *)compression->state)->may_guess = compression->count >= GUESS_FROM;
}

static int digit_shift(const selection *state)
{
    return state->open_bits > DIGIT_BITS ? state->open_bits - DIGIT_BITS : 0;
}

static void count_first_digits(selection *state, const float *values, size_t count)
{
    const int shift = MAGNITUDE_BITS - DIGIT_BITS;
    for (size_t at = 0; at + 1 < count; at += 2) {
        state->counts[0][magnitude(values + at) >> shift]++;
        state->counts[1][magnitude(values + at + 1) >> shift]++;
    }
    if (count % 2)
        state->counts[0][magnitude(values + count - 1) >> shift]++;
}

static void count_next_digits(selection *state, const float *values, size_t count)
{
    const int32_t least = state->least, most = state->most;
    const int32_t most_of_interest = state->guessing ? CV_MAGNITUDE : most;
    const int shift = digit_shift(state);
    for (size_t group = 0; group < count; group += GROUP) {
        uint64_t found = find_in_group(values + group, count - group, least, most_of_interest);
        for (; found; found &= found - 1) {
            size_t at = group + (size_t)__builtin_ctzll(found);
            int32_t size = magnitude(values + at);
            if (size > most)
                state->above_guess++;
            else
                state->counts[at % 2][(size - least) >> shift]++;
        }
    }
}

static size_t count_of(const selection *state, int digit)
{
    return state->counts[0][digit] + state->counts[1][digit];
}

static void settle_digit(selection *state)
{
    int shift = digit_shift(state), digit = (state->most - state->least) >> shift;
    for (; digit > 0 && count_of(state, digit) < state->quota; digit--)
        state->quota -= count_of(state, digit);
    state->least += digit << shift;
    state->most = state->least + ((1 << shift) - 1);
    state->open_bits = count_of(state, digit) == state->quota ? 0 : shift;
    state->position = 0;
    memset(state->counts, 0, sizeof state->counts);
}

/* Takes a range of two digits, from a little below the sample's own k-th largest. */
static void guess(cv_compression *compression)
{
    selection *state = compression->state;
    for (size_t group = 0; group < SAMPLE_GROUPS; group++) {
        size_t first = compression->count / SAMPLE_GROUPS * group;
        float values[GROUP];
        memcpy(values, compression->send + first, sizeof values);
        if (compression->residual)
            cv_floats_add(values, compression->residual + first, GROUP);
        count_first_digits(state, values, GROUP);
    }
    size_t wanted = cv_fraction_of(compression->compressor, SAMPLE_GROUPS * GROUP) * 5 / 4 + 8;
    int digit = DIGITS - 1;
    for (; digit > 0 && count_of(state, digit) < wanted; digit--)
        wanted -= count_of(state, digit);

    const int32_t span = (1 << 2 * DIGIT_BITS) - 1, least = digit << (MAGNITUDE_BITS - DIGIT_BITS);
    state->least = least < CV_MAGNITUDE - span ? least : CV_MAGNITUDE - span;
    state->most = state->least + span;
    state->open_bits = 2 * DIGIT_BITS;
    state->may_guess = false;
    state->guessing = true;
    memset(state->counts, 0, sizeof state->counts);
}

static bool confirm_guess(selection *state)
{
    size_t within = 0;
    for (int digit = 0; digit < DIGITS; digit++)
        within += count_of(state, digit);
    if (state->quota <= state->above_guess || state->quota > state->above_guess + within)
        return false;
    state->quota -= state->above_guess;
    state->guessing = false;
    return true;
}

static bool survey(cv_compression *compression)
{
    selection *state = compression->state;
    if (state->open_bits == 0)
        return true;
    if (state->may_guess)
        guess(compression);
    cv_run run = {state->position, cv_min(compression->count - state->position, CV_RUN_MAX)};
    const float *values = cv_compression_values(compression, run);
    if (state->open_bits == MAGNITUDE_BITS)
        count_first_digits(state, values, run.count);
    else
        count_next_digits(state, values, run.count);
    state->position += run.count;
    if (state->position < compression->count)
        return false;
    if (state->guessing && !confirm_guess(state))
        know_nothing(compression);
    else
        settle_digit(state);
    return state->open_bits == 0;
}

/* ---- Entries --------------------------------------------------------------------------------- */

static bool takes(selection *state, int32_t size)
{
    if (size > state->most)
        return true;
    if (state->quota == 0)
        return false;
    state->quota--;
    return true;
}

static size_t encode(cv_compression *compression, cv_run run, const float *values, void *encoded)
{
    selection *state = compression->state;
    float *residual = compression->residual;
    const int32_t least = state->least;
    uint8_t *entry = encoded;
    for (size_t group = 0; group < run.count; group += GROUP) {
        uint64_t found = find_in_group(values + group, run.count - group, least, CV_MAGNITUDE);
        for (; found; found &= found - 1) {
            size_t at = group + (size_t)__builtin_ctzll(found);
            if (!takes(state, magnitude(values + at)))
                continue;
            uint16_t index = (uint16_t)at;
            memcpy(entry, &index, sizeof index);
            memcpy(entry + sizeof index, values + at, sizeof(float));
            entry += ENTRY_BYTES;
            if (residual)
                residual[run.first + at] = 0;
        }
    }
    return (size_t)(entry - (uint8_t *)encoded);
}

static bool decode_add(cv_compression *compression, cv_run run, const void *encoded, size_t bytes,
                       float *sums)
{
    (void)compression;
    if (bytes % ENTRY_BYTES != 0)
        return false;
    size_t lowest = 0; /* indices rise, so none counts twice */
    for (size_t at = 0; at < bytes; at += ENTRY_BYTES) {
        uint16_t index;
        float value;
        memcpy(&index, (const uint8_t *)encoded + at, sizeof index);
        memcpy(&value, (const uint8_t *)encoded + at + sizeof index, sizeof value);
        if (index < lowest || index >= run.count)
            return false;
        sums[index] += value;
        lowest = (size_t)index + 1;
    }
    return true;
}

static size_t typical_bytes(const covey_compressor *compressor, size_t count)
{
    return cv_fraction_of(compressor, count) * ENTRY_BYTES;
}

/* One run may hold nothing but the buffer's largest. */
static size_t most_bytes(const covey_compressor *compressor, size_t count)
{
    (void)compressor;
    return count * ENTRY_BYTES;
}

covey_status cv_compressor_top_k(double fraction, covey_compressor **compressor, cv_error *error)
{
    static const cv_method method = {.state_bytes = sizeof(selection),
                                     .sparse = true,
                                     .typical_bytes = typical_bytes,
                                     .most_bytes = most_bytes,
                                     .start = start,
                                     .survey = survey,
                                     .encode = encode,
                                     .decode_add = decode_add};
    CV_TRY(cv_fraction_check(fraction, error));
    return cv_compressor_create((covey_compressor){.method = &method, .fraction = fraction},
                                "top-k", compressor, error);
}
