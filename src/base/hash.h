/* Non-cryptographic 64-bit hashing. The values cross the wire, so they are part of the protocol. */
#ifndef CV_BASE_HASH_H
#define CV_BASE_HASH_H

#include "base/compiler.h"

static inline uint64_t cv_hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U + 1;
    return hash ^ (hash >> 29);
}

static inline uint64_t cv_hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = cv_hash_word(hash, ((const uint8_t *)bytes)[i]);
    return cv_hash_word(hash, length);
}

#endif
