#include "api/reference.h"

#include <math.h>

typedef struct element {
    rng *generator;
    covey_dtype dtype;
    covey_op op;
    int ranks;
    size_t bytes;
    uint8_t *inputs[MOST_RANKS];
    uint8_t *result;
} element;

bool reference_applies(covey_dtype dtype, covey_op op)
{
    if (dtype == COVEY_BOOL)
        return op != COVEY_AVG;
    if (dtype == COVEY_C64)
        return op == COVEY_SUM || op == COVEY_PROD || op == COVEY_AVG;
    return dtype <= COVEY_U64 || op <= COVEY_AVG;
}

/* The share of true inputs varies, or many ranks would nearly always give one answer. */
static void draw_boolean(const element *at)
{
    uint64_t quarters = rng_below(at->generator, 5);
    int trues = 0;
    for (int rank = 0; rank < at->ranks; rank++) {
        bool truth = rng_below(at->generator, 4) < quarters;
        *at->inputs[rank] = truth ? (uint8_t)(1 + rng_below(at->generator, 255)) : 0;
        trues += truth;
    }
    if (at->op == COVEY_BXOR)
        *at->result = trues % 2;
    else if (at->op == COVEY_SUM || at->op == COVEY_MAX || at->op == COVEY_BOR)
        *at->result = trues > 0;
    else
        *at->result = trues == at->ranks;
}

static bool is_signed(covey_dtype dtype)
{
    return dtype <= COVEY_I64;
}

/* Cuts `value` to the type, and extends it again. */
static uint64_t wrap(const element *at, uint64_t value)
{
    size_t spare = 64 - 8 * at->bytes;
    return is_signed(at->dtype) ? (uint64_t)((int64_t)(value << spare) >> spare)
                                : value << spare >> spare;
}

static uint64_t combine_integers(const element *at, uint64_t a, uint64_t b)
{
    bool less = is_signed(at->dtype) ? (int64_t)a < (int64_t)b : a < b;
    switch (at->op) {
    case COVEY_PROD:
        return a * b;
    case COVEY_MIN:
        return less ? a : b;
    case COVEY_MAX:
        return less ? b : a;
    case COVEY_BAND:
        return a & b;
    case COVEY_BOR:
        return a | b;
    case COVEY_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

static void draw_integer(const element *at)
{
    uint64_t total = 0;
    for (int rank = 0; rank < at->ranks; rank++) {
        /* Even factors would soon leave only zeros. */
        uint64_t value = wrap(at, rng_next(at->generator) | (at->op == COVEY_PROD));
        memcpy(at->inputs[rank], &value, at->bytes);
        total = rank == 0 ? value : wrap(at, combine_integers(at, total, value));
    }
    if (at->op == COVEY_AVG && at->ranks > 1)
        total = is_signed(at->dtype) ? (uint64_t)((int64_t)total / at->ranks)
                                     : total / (uint64_t)at->ranks;
    memcpy(at->result, &total, at->bytes);
}

static uint16_t to_short_float(double value, int fraction_bits, int bias)
{
    if (value == 0)
        return 0;
    int exponent;
    /* The leading one adds to the exponent, as does a carry out of the rounding. */
    int significand = (int)nearbyint(ldexp(frexp(fabs(value), &exponent), fraction_bits + 1));
    return (uint16_t)((value < 0) << 15 | (((exponent + bias - 2) << fraction_bits) + significand));
}

void reference_store_float(covey_dtype dtype, double value, uint8_t *out)
{
    if (dtype == COVEY_F64) {
        memcpy(out, &value, sizeof value);
    } else if (dtype == COVEY_F32) {
        float single = (float)value;
        memcpy(out, &single, sizeof single);
    } else {
        uint16_t bits =
            dtype == COVEY_F16 ? to_short_float(value, 10, 15) : to_short_float(value, 7, 127);
        memcpy(out, &bits, sizeof bits);
    }
}

/* Nine terms of up to 28 still add up exactly in the eight bits of a BF16. */
static double draw_term(const element *at)
{
    return (double)rng_below(at->generator, 57) - 28;
}

static void draw_float(const element *at)
{
    static const double factors[] = {0.5, 1, 2, -0.5, -1, -2};
    double total = 0;
    for (int rank = 0; rank < at->ranks; rank++) {
        double value = at->op == COVEY_PROD ? factors[rng_below(at->generator, LENGTH(factors))]
                                            : draw_term(at);
        reference_store_float(at->dtype, value, at->inputs[rank]);
        if (rank == 0)
            total = value;
        else if (at->op == COVEY_PROD)
            total *= value;
        else if (at->op == COVEY_MIN || at->op == COVEY_MAX)
            total = (value < total) == (at->op == COVEY_MIN) ? value : total;
        else
            total += value;
    }
    reference_store_float(at->dtype, at->op == COVEY_AVG ? total / at->ranks : total, at->result);
}

static void draw_complex(const element *at)
{
    /* No product of these has a part that is zero, whose sign would depend on the order. */
    static const float factors[][2] = {{2, 1}, {-1, 2}, {-2, -1}, {1, -2}};
    float total[2] = {at->op == COVEY_PROD, 0};
    for (int rank = 0; rank < at->ranks; rank++) {
        float value[2], real = total[0];
        if (at->op == COVEY_PROD) {
            memcpy(value, factors[rng_below(at->generator, LENGTH(factors))], sizeof value);
            total[0] = real * value[0] - total[1] * value[1];
            total[1] = real * value[1] + total[1] * value[0];
        } else {
            total[0] += value[0] = (float)draw_term(at);
            total[1] += value[1] = (float)draw_term(at);
        }
        memcpy(at->inputs[rank], value, sizeof value);
    }
    for (int part = 0; at->op == COVEY_AVG && part < 2; part++)
        total[part] /= (float)at->ranks;
    memcpy(at->result, total, sizeof total);
}

void reference_draw(rng *generator, covey_dtype dtype, covey_op op, int ranks,
                    uint8_t *const inputs[], uint8_t *result, size_t index)
{
    size_t bytes = covey_dtype_size(dtype);
    element at = {generator, dtype, op, ranks, bytes, .result = result + index * bytes};
    for (int rank = 0; rank < ranks; rank++)
        at.inputs[rank] = inputs[rank] + index * bytes;
    if (dtype == COVEY_BOOL)
        draw_boolean(&at);
    else if (dtype <= COVEY_U64)
        draw_integer(&at);
    else if (dtype == COVEY_C64)
        draw_complex(&at);
    else
        draw_float(&at);
}
