/* What all methods share: lifetimes, the floating-point mode, and error feedback. */
#include <stdlib.h>

#include "base/hash.h"
#include "compress/method.h"
#include "reduce/float_mode.h"
#include "reduce/kernels.h"
#include "reduce/lanes.h"

/* ---- Compressors ----------------------------------------------------------------------------- */

covey_status cv_compressor_create(covey_compressor model, const char *name,
                                  covey_compressor **compressor, cv_error *error)
{
    uint64_t hash = cv_hash_bytes(0, name, strlen(name));
    hash = cv_hash_bytes(hash, &model.fraction, sizeof model.fraction);
    hash = cv_hash_word(cv_hash_word(hash, model.seed), model.wire);
    model.fingerprint = (uint32_t)(cv_hash_word(hash, 0) >> 32);

    *compressor = malloc(sizeof model);
    if (!*compressor)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    **compressor = model;
    return COVEY_OK;
}

uint32_t cv_compressor_fingerprint(const covey_compressor *compressor)
{
    return compressor->fingerprint;
}

size_t cv_compressor_typical_bytes(const covey_compressor *compressor, size_t count)
{
    return compressor->method->typical_bytes(compressor, count);
}

size_t cv_compressor_most_bytes(const covey_compressor *compressor, size_t count)
{
    return compressor->method->most_bytes(compressor, count);
}

bool cv_compressor_surveys(const covey_compressor *compressor)
{
    return compressor->method->survey != NULL;
}

covey_status cv_fraction_check(double fraction, cv_error *error)
{
    if (fraction > 0 && fraction <= 1)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_ARGUMENT, "fraction is %g, but must be above 0 and at most 1",
                   fraction);
}

size_t cv_fraction_of(const covey_compressor *compressor, size_t count)
{
    /* In fixed point, so that ranks agree whatever their rounding modes. */
    __uint128_t scaled = (__uint128_t)(uint64_t)(compressor->fraction * 0x1p63) * count;
    size_t nearest = (size_t)((scaled + ((uint64_t)1 << 62)) >> 63);
    return cv_min(cv_max(nearest, 1), count);
}

/* ---- Compressions ---------------------------------------------------------------------------- */

size_t cv_compression_bytes(const covey_compressor *compressor, size_t count)
{
    const cv_method *method = compressor->method;
    size_t decoded = method->sparse ? 0 : cv_min(count, CV_RUN_MAX);
    return sizeof(cv_compression) + method->state_bytes + decoded * sizeof(float);
}

cv_compression *cv_compression_start(void *memory, const covey_compressor *compressor,
                                     const float *send, float *residual, size_t count,
                                     uint64_t call)
{
    const cv_method *method = compressor->method;
    cv_compression *compression = memory;
    *compression = (cv_compression){.compressor = compressor, .send = send, .count = count};
    compression->residual = residual;
    compression->state = compression + 1;
    compression->decoded = (void *)((char *)compression->state + method->state_bytes);
    if (method->start)
        method->start(compression, call);
    return compression;
}

void cv_floats_add(float *sums, const float *values, size_t count)
{
    for (size_t at = 0; at < count; at += CV_LANE_COUNT) {
        size_t left = count - at;
        cv_floats_fetch_ahead(sums + at, left);
        cv_floats_fetch_ahead(values + at, left);
        cv_floats sum = cv_floats_load(sums + at, left) + cv_floats_load(values + at, left);
        cv_floats_store(sums + at, sum, left);
    }
}

const float *cv_compression_values(cv_compression *compression, cv_run run)
{
    if (!compression->residual)
        return compression->send + run.first;
    size_t fed = compression->fed, end = run.first + run.count;
    if (fed < end) {
        cv_floats_add(compression->residual + fed, compression->send + fed, end - fed);
        compression->fed = end;
    }
    return compression->residual + run.first;
}

bool cv_compression_survey(cv_compression *compression)
{
    const cv_method *method = compression->compressor->method;
    if (!method->survey)
        return true;
    cv_float_mode callers = cv_float_mode_enter();
    bool finished = method->survey(compression);
    cv_float_mode_leave(callers);
    return finished;
}

/* What went out as an infinity or a NaN leaves nothing behind, or it would spoil every later call.
 */
static bool keep_difference(cv_compression *compression, cv_run run, const void *encoded,
                            size_t bytes)
{
    float *decoded = compression->decoded, *residual = compression->residual + run.first;
    memset(decoded, 0, run.count * sizeof *decoded);
    if (!compression->compressor->method->decode_add(compression, run, encoded, bytes, decoded))
        return false;
    for (size_t at = 0; at < run.count; at += CV_LANE_COUNT) {
        size_t left = run.count - at;
        cv_floats sent = cv_floats_load(decoded + at, left);
        cv_ints difference = (cv_ints)(cv_floats_load(residual + at, left) - sent);
        cv_ints finite = cv_floats_magnitude(sent) < CV_F32_INFINITY;
        cv_floats_store(residual + at, (cv_floats)(difference & finite), left);
    }
    return true;
}

bool cv_compression_encode(cv_compression *compression, cv_run run, void *encoded, size_t *bytes)
{
    const cv_method *method = compression->compressor->method;
    cv_float_mode callers = cv_float_mode_enter();
    *bytes = method->encode(compression, run, cv_compression_values(compression, run), encoded);
    bool sound = !compression->residual || method->sparse ||
                 keep_difference(compression, run, encoded, *bytes);
    cv_float_mode_leave(callers);
    return sound;
}

bool cv_compression_decode_add(cv_compression *compression, cv_run run, const void *encoded,
                               size_t bytes, float *sums)
{
    cv_float_mode callers = cv_float_mode_enter();
    bool sound =
        compression->compressor->method->decode_add(compression, run, encoded, bytes, sums);
    cv_float_mode_leave(callers);
    return sound;
}
