/* A caller's codec, applied to each run. */
#include "compress/method.h"

/* What the first version of the struct held. */
#define LEAST_CODEC_SIZE (offsetof(covey_codec, decode_add) + sizeof(void (*)(void)))

static size_t encoded_bytes(const covey_compressor *compressor, size_t count)
{
    return compressor->codec.encoded_bytes(compressor->codec.context, count);
}

static size_t encode(cv_compression *compression, cv_run run, const float *values, void *encoded)
{
    const covey_codec *codec = &compression->compressor->codec;
    codec->encode(codec->context, values, run.count, encoded);
    return encoded_bytes(compression->compressor, run.count);
}

static bool decode_add(cv_compression *compression, cv_run run, const void *encoded, size_t bytes,
                       float *sums)
{
    const covey_codec *codec = &compression->compressor->codec;
    return bytes == encoded_bytes(compression->compressor, run.count) &&
           codec->decode_add(codec->context, encoded, run.count, sums) == 0;
}

static const char *missing_field(const covey_codec *codec)
{
    if (!codec->name)
        return "name";
    if (!codec->encoded_bytes)
        return "encoded_bytes";
    if (!codec->encode)
        return "encode";
    return codec->decode_add ? NULL : "decode_add";
}

covey_status cv_compressor_custom(const covey_codec *codec, covey_compressor **compressor,
                                  cv_error *error)
{
    static const cv_method method = {.typical_bytes = encoded_bytes,
                                     .most_bytes = encoded_bytes,
                                     .encode = encode,
                                     .decode_add = decode_add};
    if (!codec)
        return cv_fail(error, COVEY_ERR_ARGUMENT, "codec is NULL");
    if (codec->struct_size < LEAST_CODEC_SIZE)
        return cv_fail(error, COVEY_ERR_ARGUMENT, "codec->struct_size is %zu, but must be %zu",
                       codec->struct_size, sizeof *codec);
    if (missing_field(codec))
        return cv_fail(error, COVEY_ERR_ARGUMENT, "codec->%s is NULL", missing_field(codec));

    covey_compressor model = {.method = &method, .codec = *codec};
    model.codec.name = NULL;

    size_t bytes = encoded_bytes(&model, CV_RUN_MAX);
    if (bytes > CV_ENCODED_MAX)
        return cv_fail(error, COVEY_ERR_ARGUMENT,
                       "codec->encoded_bytes gives %zu for %zu floats, but the limit is %zu", bytes,
                       CV_RUN_MAX, CV_ENCODED_MAX);

    /* Ranks choose a route by this length, so it is part of what they must agree on. */
    model.seed = bytes;
    return cv_compressor_create(model, codec->name, compressor, error);
}
