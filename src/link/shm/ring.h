/*
 * A run of bytes from one process to another, through memory that both map. Each end is private to
 * one thread at a time, makes no system call, and trusts nothing that it reads from that memory.
 *
 * The bytes travel in records, each of which starts on a cache line with a header word: a stamp
 * made from the record's position, and its length. The reader watches the word where the next
 * record will start, so the news and the first 56 bytes reach it in one line.
 *
 * Sleeping: an end raises its flag and then looks for work; the other end makes work and then looks
 * at the flag. All four accesses are sequentially consistent, so at least one end sees the other.
 */
#ifndef CV_LINK_SHM_RING_H
#define CV_LINK_SHM_RING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/uio.h>

#include "reduce/reduce.h"

#define CV_RING_LINE ((size_t)64)

/* What the ends share. It starts as zeros. */
typedef struct cv_ring {
    _Alignas(CV_CACHE_LINE) _Atomic uint64_t released; /* the reader is done with all before this */
    _Alignas(CV_CACHE_LINE) _Atomic uint32_t reader_sleeps;
    _Atomic uint32_t writer_sleeps;
    _Alignas(CV_CACHE_LINE) _Atomic uint64_t words[];
} cv_ring;

/* Positions count bytes from the ring's birth, and are multiples of CV_RING_LINE. */
typedef struct cv_ring_end {
    cv_ring *ring;
    size_t capacity;   /* a power of two, of four lines or more */
    uint64_t position; /* of the next record */
    uint64_t released; /* as last stored by this reader, or loaded by this writer */
    bool corrupt;      /* the other end broke the rules; for good */
} cv_ring_end;

/* The bytes of a write that have yet to be copied. */
typedef struct cv_ring_source {
    const struct iovec *piece;
    size_t offset; /* within `piece` */
    size_t left;
    const cv_kernels *kernels;
} cv_ring_source;

static inline size_t cv_ring_footprint(size_t capacity)
{
    return sizeof(cv_ring) + capacity;
}

static inline _Atomic uint64_t *cv_ring_word(const cv_ring_end *end, uint64_t position)
{
    return &end->ring->words[(position & (end->capacity - 1)) / sizeof(uint64_t)];
}

/* Never zero, and never what the same line had a lap earlier. */
static inline uint32_t cv_ring_stamp(uint64_t position)
{
    return (uint32_t)(position / CV_RING_LINE) | 1U << 31;
}

static inline uint64_t cv_ring_header(uint64_t position, uint32_t length)
{
    return (uint64_t)length << 32 | cv_ring_stamp(position);
}

/* ---- The writer ------------------------------------------------------------------------------ */

cv_ring_source cv_ring_source_of(const struct iovec *pieces, int count, const cv_kernels *kernels);

/* Learns what the reader has released, and returns whether there is room for a record. */
bool cv_ring_find_room(cv_ring_end *writer);

/* Publishes the source's next bytes as one record. False if no room is known for one. */
bool cv_ring_put(cv_ring_end *writer, cv_ring_source *source);

/* ---- The reader ------------------------------------------------------------------------------ */

static inline bool cv_ring_has_record(const cv_ring_end *reader)
{
    uint64_t header = atomic_load(cv_ring_word(reader, reader->position));
    return (uint32_t)header == cv_ring_stamp(reader->position);
}

/* Steps over the next record and returns its length, or 0 if there is none. Its bytes stay in place
 * until the next cv_ring_release. */
size_t cv_ring_take(cv_ring_end *reader, const void **bytes);

/* Hands taken records back, once they are worth the writer's attention. Returns whether it did. */
bool cv_ring_release(cv_ring_end *reader);

/* ---- Sleeping -------------------------------------------------------------------------------- */

/* A flag that is still up needs no store, and its line stays in the other end's cache. */
static inline void cv_ring_announce_sleep(_Atomic uint32_t *flag)
{
    if (!atomic_load(flag))
        atomic_store(flag, 1);
}

/* True once for each announcement: the caller must then wake the sleeper. */
static inline bool cv_ring_claim_wake(_Atomic uint32_t *flag)
{
    return atomic_load(flag) && atomic_exchange(flag, 0);
}

#endif
