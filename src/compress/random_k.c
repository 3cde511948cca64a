/*
 * k elements picked by the seed and the call's number, so every rank picks the same, and only their
 * values travel. The buffer is rotated by a random distance and cut into k strata of nearly equal
 * length, and one element is drawn from each: all are equally likely, and any run's picks can be
 * found without the others'.
 */
#include <string.h>

#include "base/hash.h"
#include "compress/method.h"

typedef struct draw {
    uint64_t key;
    size_t strata, rotation;

    /* The picks of the last run asked for, since every rank's encoding of it needs the same. */
    cv_run run;
    size_t picked;
    uint16_t picks[CV_RUN_MAX];
} draw;

static size_t scale(uint64_t value, uint64_t numerator, uint64_t denominator)
{
    return (size_t)((__uint128_t)value * numerator / denominator);
}

static size_t random_below(uint64_t key, uint64_t serial, size_t bound)
{
    uint64_t word = cv_hash_word(cv_hash_word(cv_hash_word(key, serial), 0), 0);
    return (size_t)((__uint128_t)word * bound >> 64);
}

static void start(cv_compression *compression, uint64_t call)
{
    draw *state = compression->state;
    state->key = cv_hash_word(cv_hash_word(0, compression->compressor->seed), call);
    state->strata = cv_fraction_of(compression->compressor, compression->count);
    state->rotation = random_below(state->key, UINT64_MAX, compression->count);
    state->run = (cv_run){0, 0};
}

/* Adds the picks within `part` of the rotated buffer, which starts `offset` into the run. */
static void pick_within(draw *state, size_t total, cv_run part, size_t offset)
{
    size_t stratum = scale(part.first, state->strata, total), end = part.first + part.count;
    for (size_t from = scale(stratum, total, state->strata); from < end; stratum++) {
        size_t to = scale(stratum + 1, total, state->strata);
        size_t pick = from + random_below(state->key, stratum, to - from);
        if (pick >= part.first && pick < end)
            state->picks[state->picked++] = (uint16_t)(offset + pick - part.first);
        from = to;
    }
}

static const draw *pick(cv_compression *compression, cv_run run)
{
    draw *state = compression->state;
    if (state->run.first == run.first && state->run.count == run.count)
        return state;
    size_t total = compression->count, first = (run.first + state->rotation) % total;
    size_t before_wrap = cv_min(run.count, total - first);
    state->run = run;
    state->picked = 0;
    pick_within(state, total, (cv_run){first, before_wrap}, 0);
    pick_within(state, total, (cv_run){0, run.count - before_wrap}, before_wrap);
    return state;
}

static size_t encode(cv_compression *compression, cv_run run, const float *values, void *encoded)
{
    const draw *state = pick(compression, run);
    for (size_t i = 0; i < state->picked; i++) {
        ((float *)encoded)[i] = values[state->picks[i]];
        if (compression->residual)
            compression->residual[run.first + state->picks[i]] = 0;
    }
    return state->picked * sizeof(float);
}

static bool decode_add(cv_compression *compression, cv_run run, const void *encoded, size_t bytes,
                       float *sums)
{
    const draw *state = pick(compression, run);
    if (bytes != state->picked * sizeof(float))
        return false;
    for (size_t i = 0; i < state->picked; i++)
        sums[state->picks[i]] += ((const float *)encoded)[i];
    return true;
}

static size_t typical_bytes(const covey_compressor *compressor, size_t count)
{
    return cv_fraction_of(compressor, count) * sizeof(float);
}

static size_t most_bytes(const covey_compressor *compressor, size_t count)
{
    (void)compressor;
    return count * sizeof(float);
}

covey_status cv_compressor_random_k(double fraction, uint64_t seed, covey_compressor **compressor,
                                    cv_error *error)
{
    static const cv_method method = {.state_bytes = sizeof(draw),
                                     .sparse = true,
                                     .typical_bytes = typical_bytes,
                                     .most_bytes = most_bytes,
                                     .start = start,
                                     .encode = encode,
                                     .decode_add = decode_add};
    CV_TRY(cv_fraction_check(fraction, error));
    covey_compressor model = {.method = &method, .fraction = fraction, .seed = seed};
    return cv_compressor_create(model, "random-k", compressor, error);
}
