#include "values.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"

uint64_t element_at(covey_dtype dtype, const void *data, size_t index)
{
    uint64_t bits = 0;
    size_t size = cv_dtype_size(dtype);
    memcpy(&bits, (const char *)data + index * size, size);
    return bits;
}

void set_element(covey_dtype dtype, void *data, size_t index, uint64_t bits)
{
    size_t size = cv_dtype_size(dtype);
    memcpy((char *)data + index * size, &bits, size);
}

/* An integer's edges are taken from a made-up float format, which has 0, 1, -1 and the extremes. */
typedef struct bit_layout {
    uint64_t sign, unit; /* The highest bit, and the lowest of the exponent. */
    uint64_t fraction_bits;
} bit_layout;

static bit_layout layout_of(covey_dtype dtype)
{
    uint64_t bits = 8 * cv_dtype_size(dtype);
    uint64_t fraction_bits = bits == 64 ? 52 : bits == 32 ? 23 : bits == 16 ? 10 : 2;
    if (dtype == COVEY_BF16)
        fraction_bits = 7;
    return (bit_layout){(uint64_t)1 << (bits - 1) % 64, (uint64_t)1 << fraction_bits,
                        fraction_bits};
}

static uint64_t one_of(bit_layout layout)
{
    return layout.sign / 2 - layout.unit;
}

static uint64_t real_edge_value(covey_dtype dtype, size_t index)
{
    bit_layout layout = layout_of(dtype);
    uint64_t unit = layout.unit, one = one_of(layout), infinity = layout.sign - unit;
    uint64_t half_step = one - (layout.fraction_bits + 1) * unit; /* Half the spacing above 1. */
    const uint64_t magnitudes[EDGE_VALUES / 2] = {
        0,
        1,
        3,
        unit - 1,
        unit,
        unit + 1,
        half_step,
        half_step + 1,
        one - unit,
        one - 1,
        one,
        one + 1,
        one + unit / 2,
        infinity - 1 - (layout.fraction_bits + 1) * unit,
        infinity - unit,
        infinity - 1,
        infinity,
        infinity + 1,
        infinity + unit / 2,
        layout.sign - 1,
    };
    return magnitudes[index / 2] | (index % 2 ? layout.sign : 0);
}

uint64_t edge_value(covey_dtype dtype, size_t index)
{
    if (dtype != COVEY_C64)
        return real_edge_value(dtype, index);
    uint64_t imaginary = real_edge_value(COVEY_F32, index * 7 % EDGE_VALUES);
    return imaginary << 32 | real_edge_value(COVEY_F32, index);
}

uint64_t draw(uint64_t *seed)
{
    return cv_hash_word(cv_hash_word(cv_hash_word(0, ++*seed), 0), 0);
}

static uint64_t draw_value(covey_dtype dtype, uint64_t *seed)
{
    uint64_t kind = draw(seed) % 4, bits = draw(seed);
    if (kind == 0)
        return real_edge_value(dtype, bits % EDGE_VALUES);
    if (kind == 1)
        return dtype == COVEY_BOOL ? 0 : bits;
    /* Arbitrary floats are too far apart for their sums to round. */
    bit_layout layout = layout_of(dtype);
    return one_of(layout) ^ (bits & (layout.sign | (4 * layout.unit - 1)));
}

void fill(covey_dtype dtype, void *data, size_t count, uint64_t *seed)
{
    if (dtype == COVEY_C64) {
        dtype = COVEY_F32;
        count *= 2;
    }
    for (size_t i = 0; i < count; i++)
        set_element(dtype, data, i, draw_value(dtype, seed));
}

bool failed(const cv_kernels *kernels, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", cv_kernels_name(kernels));
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
}
