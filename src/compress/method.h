/* What a method of compression provides. Only this folder and its tests look inside. */
#ifndef CV_COMPRESS_METHOD_H
#define CV_COMPRESS_METHOD_H

#include "compress/compress.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "encodings are in the wire's order");

/* These expect the default floating-point mode. */
typedef struct cv_method {
    size_t state_bytes; /* of a compression's `state` */

    /* It sends some elements exactly, and zeroes those in the residual itself. */
    bool sparse;

    size_t (*typical_bytes)(const covey_compressor *compressor, size_t count);
    size_t (*most_bytes)(const covey_compressor *compressor, size_t count);

    /* Optional: readies `state`; takes one stride, and says whether that was the last. */
    void (*start)(cv_compression *compression, uint64_t call);
    bool (*survey)(cv_compression *compression);

    /* Returns the length. */
    size_t (*encode)(cv_compression *compression, cv_run run, const float *values, void *encoded);
    bool (*decode_add)(cv_compression *compression, cv_run run, const void *encoded, size_t bytes,
                       float *sums);
} cv_method;

struct covey_compressor {
    const cv_method *method;
    double fraction;
    uint64_t seed;
    covey_dtype wire;
    covey_codec codec; /* without its name, which is the caller's */
    uint32_t fingerprint;
};

struct cv_compression {
    const covey_compressor *compressor;
    const float *send;
    float *residual;
    size_t count;
    size_t fed;     /* so many elements of `send` have been added to the residual */
    float *decoded; /* room for a run, unless the method is sparse */
    void *state;
};

/* Allocates a copy of `model`, with a fingerprint of its parameters and `name`. */
CV_MUST_USE covey_status cv_compressor_create(covey_compressor model, const char *name,
                                              covey_compressor **compressor, cv_error *error);

CV_MUST_USE covey_status cv_fraction_check(double fraction, cv_error *error);

/* The compressor's fraction of `count`, to the nearest element, but at least one if there is one.
 */
size_t cv_fraction_of(const covey_compressor *compressor, size_t count);

/* What is to be compressed of `run`: `send` plus any residual. Runs first come here in order. */
const float *cv_compression_values(cv_compression *compression, cv_run run);

/* sums[i] += values[i] */
void cv_floats_add(float *sums, const float *values, size_t count);

#endif
