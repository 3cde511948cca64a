/*
 * A description of memory that a transfer or a schedule may use. The engine and the collectives
 * reach a caller's bytes only through these functions, so other kinds of memory are added here and
 * in the staging that they need, not in any algorithm. Any thread may call them.
 */
#ifndef CV_ENGINE_BUFFER_H
#define CV_ENGINE_BUFFER_H

#include <stdbool.h>
#include <string.h>

#include "base/error.h"

typedef enum cv_memory {
    CV_MEMORY_PLAIN,
    CV_MEMORY_SCATTERED, /* `handle` is a cv_pieces */
    CV_MEMORY_DEVICE     /* `handle` is a cv_hatch; only of a whole message */
} cv_memory;

/* The way to memory that the processor cannot touch. Bytes are read in order, once they are ready,
 * and may be written at any time. */
typedef struct cv_hatch {
    size_t ready;     /* bytes from the start */
    uint8_t *address; /* on the device, for a link that can reach that; NULL if it is in pieces */
    bool held;        /* earlier work on the caller's stream may still be using it */
    void (*read)(struct cv_hatch *hatch, size_t offset, void *to, size_t length);
    void (*write)(struct cv_hatch *hatch, size_t offset, const void *from, size_t length);
} cv_hatch;

typedef struct cv_buffer {
    cv_memory memory;
    void *handle;
    union {
        uint8_t *base; /* may be NULL if there are no bytes */
        size_t start;  /* of scattered memory: where this part begins among the pieces */
    };
    size_t bytes;
} cv_buffer;

/* A copy of a caller's list of pieces, indexed by offset. It never changes. */
typedef struct cv_pieces cv_pieces;

/* Checks and copies the list, which errors call `name`. The copy is given back with free(). Pieces
 * that may be on a device are kept `apart`, since no copy there may span two allocations. */
CV_MUST_USE covey_status cv_pieces_copy(const covey_piece *given, size_t count, const char *name,
                                        bool apart, cv_pieces **pieces, cv_error *error);

/* The pieces end to end; plain if they do lie so. They must outlast the buffer and its parts. */
cv_buffer cv_buffer_scattered(cv_pieces *pieces);

static inline cv_buffer cv_buffer_plain(const void *base, size_t bytes)
{
    return (cv_buffer){.memory = CV_MEMORY_PLAIN, .base = (uint8_t *)base, .bytes = bytes};
}

/* Whether its bytes do not simply lie at `base`. */
static inline bool cv_buffer_indirect(const cv_buffer *buffer)
{
    return buffer->memory >= CV_MEMORY_SCATTERED;
}

/* Whether the bytes before `end` can be read now. */
static inline bool cv_buffer_ready(const cv_buffer *buffer, size_t end)
{
    return buffer->memory != CV_MEMORY_DEVICE || end <= ((const cv_hatch *)buffer->handle)->ready;
}

/* For a link that uses memory without the processor. NULL if the bytes do not lie together. */
static inline uint8_t *cv_buffer_address(const cv_buffer *buffer)
{
    if (buffer->memory == CV_MEMORY_DEVICE)
        return ((const cv_hatch *)buffer->handle)->address;
    return cv_buffer_indirect(buffer) ? NULL : buffer->base;
}

/* Whether such a link must not use it yet. */
static inline bool cv_buffer_held(const cv_buffer *buffer)
{
    return buffer->memory == CV_MEMORY_DEVICE && ((const cv_hatch *)buffer->handle)->held;
}

/* Not for indirect memory. */
static inline uint8_t *cv_buffer_at(const cv_buffer *buffer, size_t offset)
{
    return offset ? buffer->base + offset : buffer->base;
}

static inline cv_buffer cv_buffer_part(const cv_buffer *buffer, size_t offset, size_t bytes)
{
    cv_buffer part = *buffer;
    if (CV_UNLIKELY(buffer->memory == CV_MEMORY_SCATTERED))
        part.start += offset;
    else
        part.base = cv_buffer_at(buffer, offset);
    part.bytes = bytes;
    return part;
}

/* The bytes from `offset`, which is less than the size, as far as they lie together: on a
 * device, none. */
covey_piece cv_buffer_run(const cv_buffer *buffer, size_t offset);

/* Where those `length` bytes, at least one, lie together; NULL if they do not. */
static inline uint8_t *cv_buffer_together(const cv_buffer *buffer, size_t offset, size_t length)
{
    if (!cv_buffer_indirect(buffer))
        return cv_buffer_at(buffer, offset);
    covey_piece run = cv_buffer_run(buffer, offset);
    return run.bytes >= length ? run.data : NULL;
}

/* The two below, for indirect memory. */
void cv_buffer_gather(const cv_buffer *buffer, size_t offset, void *to, size_t length);
void cv_buffer_scatter(const cv_buffer *buffer, size_t offset, const void *from, size_t length);

static inline void cv_buffer_read(const cv_buffer *buffer, size_t offset, void *to, size_t length)
{
    if (CV_UNLIKELY(cv_buffer_indirect(buffer)))
        cv_buffer_gather(buffer, offset, to, length);
    else if (length > 0)
        memcpy(to, buffer->base + offset, length);
}

/* Bytes that are already in their place are left alone. */
static inline void cv_buffer_write(const cv_buffer *buffer, size_t offset, const void *from,
                                   size_t length)
{
    if (CV_UNLIKELY(cv_buffer_indirect(buffer)))
        cv_buffer_scatter(buffer, offset, from, length);
    else if (length > 0 && buffer->base + offset != from)
        memcpy(buffer->base + offset, from, length);
}

#endif
