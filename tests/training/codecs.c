#include "training/codecs.h"

covey_compressor *top_k(double fraction)
{
    covey_compressor *compressor;
    assert_ok(covey_compressor_top_k(fraction, &compressor));
    return compressor;
}

covey_compressor *random_k(double fraction, uint64_t seed)
{
    covey_compressor *compressor;
    assert_ok(covey_compressor_random_k(fraction, seed, &compressor));
    return compressor;
}

covey_compressor *narrow(covey_dtype wire)
{
    covey_compressor *compressor;
    assert_ok(covey_compressor_narrow(wire, &compressor));
    return compressor;
}

covey_compressor *custom(const covey_codec *codec)
{
    covey_compressor *compressor;
    assert_ok(covey_compressor_custom(codec, &compressor));
    return compressor;
}

static size_t encoded_bytes(void *context, size_t count)
{
    (void)context;
    return count * sizeof(int16_t);
}

static void encode(void *context, const float *values, size_t count, void *encoded)
{
    (void)context;
    for (size_t i = 0; i < count; i++)
        ((int16_t *)encoded)[i] = (int16_t)values[i];
}

static int decode_add(void *context, const void *encoded, size_t count, float *sums)
{
    const int16_t *parts = encoded, *refused = context;
    for (size_t i = 0; i < count; i++) {
        if (refused && parts[i] == *refused)
            return 1;
        sums[i] += (float)parts[i];
    }
    return 0;
}

const covey_codec whole_parts = {.struct_size = sizeof(covey_codec),
                                 .name = "whole parts",
                                 .encoded_bytes = encoded_bytes,
                                 .encode = encode,
                                 .decode_add = decode_add};
