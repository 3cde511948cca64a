/* Compressors for tests, and a caller's codec. */
#ifndef TESTS_TRAINING_CODECS_H
#define TESTS_TRAINING_CODECS_H

#include "api/job.h"

covey_compressor *top_k(double fraction);
covey_compressor *random_k(double fraction, uint64_t seed);
covey_compressor *narrow(covey_dtype wire);
covey_compressor *custom(const covey_codec *codec);

/* Keeps the whole part of each value, in 16 bits. If `context` is not NULL, it points to a whole
 * number that decoding refuses. */
extern const covey_codec whole_parts;

#endif
