/*
 * Moves up to 16 bytes to and from a pair of little-endian words, for the ends of buffers. Going
 * through memory would be simpler, but a wide load stalls after narrow stores. Any thread.
 */
#ifndef CV_REDUCE_SHORT_H
#define CV_REDUCE_SHORT_H

#include <string.h>

#include "base/compiler.h"

/* Out of line they would be SSE code amid AVX code, which Intel's cores are slow to switch to. */
#define CV_SHORT_INLINE static inline __attribute__((always_inline))

typedef uint64_t cv_words __attribute__((vector_size(16)));

CV_SHORT_INLINE uint64_t cv_load_exactly(const char *from, size_t bytes)
{
    uint64_t word = 0;
    memcpy(&word, from, bytes);
    return word;
}

/* Two pieces of a constant size, which may overlap, cover each range of lengths. */
CV_SHORT_INLINE uint64_t cv_load_word(const char *from, size_t bytes)
{
    if (bytes >= 8)
        return cv_load_exactly(from, 8);
    if (bytes >= 4)
        return cv_load_exactly(from, 4) | cv_load_exactly(from + bytes - 4, 4) << 8 * (bytes - 4);
    if (bytes >= 2)
        return cv_load_exactly(from, 2) | cv_load_exactly(from + bytes - 2, 2) << 8 * (bytes - 2);
    return cv_load_exactly(from, 1);
}

CV_SHORT_INLINE void cv_store_exactly(char *to, uint64_t word, size_t bytes)
{
    memcpy(to, &word, bytes);
}

CV_SHORT_INLINE void cv_store_word(char *to, uint64_t word, size_t bytes)
{
    if (bytes >= 8) {
        cv_store_exactly(to, word, 8);
    } else if (bytes >= 4) {
        cv_store_exactly(to, word, 4);
        cv_store_exactly(to + bytes - 4, word >> 8 * (bytes - 4), 4);
    } else if (bytes >= 2) {
        cv_store_exactly(to, word, 2);
        cv_store_exactly(to + bytes - 2, word >> 8 * (bytes - 2), 2);
    } else {
        cv_store_exactly(to, word, 1);
    }
}

/* These move the first 16 of `bytes` bytes, or all if there are fewer; bytes > 0. */
CV_SHORT_INLINE cv_words cv_load_short(const char *from, size_t bytes)
{
    return (cv_words){cv_load_word(from, bytes), bytes > 8 ? cv_load_word(from + 8, bytes - 8) : 0};
}

CV_SHORT_INLINE void cv_store_short(char *to, cv_words words, size_t bytes)
{
    cv_store_word(to, words[0], bytes);
    if (bytes > 8)
        cv_store_word(to + 8, words[1], bytes - 8);
}

#endif
