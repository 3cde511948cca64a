/*
 * A description of memory that a transfer or a schedule may use. The engine and the collectives
 * reach a caller's bytes only through cv_buffer_at and cv_buffer_part, so other kinds of memory
 * are added here and in the staging that they need, not in any algorithm.
 */
#ifndef CV_ENGINE_BUFFER_H
#define CV_ENGINE_BUFFER_H

#include "base/compiler.h"

/* The API makes only plain buffers so far. */
typedef enum cv_memory {
    CV_MEMORY_PLAIN,
    CV_MEMORY_SCATTERED,  /* `handle` lists the pieces */
    CV_MEMORY_REGISTERED, /* plain, and `handle` is its registration with a link */
    CV_MEMORY_DEVICE      /* `handle` is the device's adapter */
} cv_memory;

typedef struct cv_buffer {
    cv_memory memory;
    void *handle;
    uint8_t *base; /* may be NULL if there are no bytes */
    size_t bytes;
} cv_buffer;

static inline cv_buffer cv_buffer_plain(const void *base, size_t bytes)
{
    return (cv_buffer){.memory = CV_MEMORY_PLAIN, .base = (uint8_t *)base, .bytes = bytes};
}

static inline uint8_t *cv_buffer_at(const cv_buffer *buffer, size_t offset)
{
    return offset ? buffer->base + offset : buffer->base;
}

static inline cv_buffer cv_buffer_part(const cv_buffer *buffer, size_t offset, size_t bytes)
{
    cv_buffer part = *buffer;
    part.base = cv_buffer_at(buffer, offset);
    part.bytes = bytes;
    return part;
}

#endif
