#include "link/shm/ring.h"

#include <string.h>

#define HEADER sizeof(uint64_t)
#define FIRST_LINE_BYTES (CV_RING_LINE - HEADER)

/* The most that a record spans: the reader copies one out while the writer copies the next in. */
#define LONGEST_SPAN (32 * CV_KIB)

_Static_assert(ATOMIC_LONG_LOCK_FREE == 2, "a lock inside an atomic would not be shared");

/* Also how much the reader releases at once. A writer that has no room is a whole ring ahead, so
 * the reader always gets this far. */
static size_t quarter(const cv_ring_end *end)
{
    return end->capacity / 4;
}

/* A record never wraps. */
static size_t longest_span_here(const cv_ring_end *end)
{
    size_t to_edge = end->capacity - (end->position & (end->capacity - 1));
    return cv_min(to_edge, cv_min(quarter(end), LONGEST_SPAN));
}

static size_t span_of(size_t length)
{
    return (HEADER + length + CV_RING_LINE - 1) & ~(CV_RING_LINE - 1);
}

static size_t known_room(const cv_ring_end *writer)
{
    return writer->capacity - (writer->position - writer->released);
}

cv_ring_source cv_ring_source_of(const struct iovec *pieces, int count, const cv_kernels *kernels)
{
    cv_ring_source source = {.piece = pieces, .kernels = kernels};
    for (int i = 0; i < count; i++)
        source.left += pieces[i].iov_len;
    return source;
}

static void gather(cv_ring_source *source, uint8_t *to, size_t length)
{
    source->left -= length;
    while (length > 0) {
        size_t step = cv_min(length, source->piece->iov_len - source->offset);
        if (step > 0)
            cv_copy_shared(source->kernels, to,
                           (const uint8_t *)source->piece->iov_base + source->offset, step);
        to += step;
        length -= step;
        source->offset += step;
        if (source->offset == source->piece->iov_len) {
            source->piece++;
            source->offset = 0;
        }
    }
}

bool cv_ring_find_room(cv_ring_end *writer)
{
    uint64_t released = atomic_load(&writer->ring->released);
    if (released < writer->released || released > writer->position || released % CV_RING_LINE)
        writer->corrupt = true;
    else
        writer->released = released;
    return !writer->corrupt && known_room(writer) > 0;
}

/*
 * The word that the reader will watch next may hold payload from the last lap, which can be
 * anything. It is cleared only if it would pass for the stamp, so as a rule its line is not pulled
 * from the reader's cache. In a full ring it is an unread header, which never would.
 */
static void clear_false_stamp(const cv_ring_end *writer)
{
    _Atomic uint64_t *word = cv_ring_word(writer, writer->position);
    uint64_t stale = atomic_load_explicit(word, memory_order_relaxed);
    if (CV_UNLIKELY((uint32_t)stale == cv_ring_stamp(writer->position)))
        atomic_store_explicit(word, 0, memory_order_relaxed);
}

/* Copies the record's bytes past its first line, and returns those for that line: where they lie,
 * or else gathered in `spare`. */
static const uint8_t *copy_rest(cv_ring_source *source, uint8_t *payload, size_t length,
                                uint8_t spare[FIRST_LINE_BYTES])
{
    const struct iovec *piece = source->piece;
    if (length >= FIRST_LINE_BYTES && piece->iov_len - source->offset >= length) {
        const uint8_t *from = (const uint8_t *)piece->iov_base + source->offset;
        cv_copy_shared(source->kernels, payload + FIRST_LINE_BYTES, from + FIRST_LINE_BYTES,
                       length - FIRST_LINE_BYTES);
        source->offset += length;
        source->left -= length;
        return from;
    }
    size_t in_first = cv_min(length, FIRST_LINE_BYTES);
    memset(spare, 0, FIRST_LINE_BYTES);
    gather(source, spare, in_first);
    gather(source, payload + FIRST_LINE_BYTES, length - in_first);
    return spare;
}

bool cv_ring_put(cv_ring_end *writer, cv_ring_source *source)
{
    size_t room = cv_min(known_room(writer), longest_span_here(writer));
    if (room == 0)
        return false;
    size_t length = cv_min(source->left, room - HEADER);
    uint64_t position = writer->position;
    _Atomic uint64_t *header = cv_ring_word(writer, position);
    uint8_t *payload = (uint8_t *)(header + 1);

    /* The first line is written last and in one go, or a spinning reader would take it back between
     * the payload and the stamp. */
    uint8_t spare[FIRST_LINE_BYTES];
    const uint8_t *first = copy_rest(source, payload, length, spare);
    writer->position += span_of(length);
    clear_false_stamp(writer);
    memcpy(payload, first, FIRST_LINE_BYTES);
    atomic_store(header, cv_ring_header(position, (uint32_t)length));
    return true;
}

size_t cv_ring_take(cv_ring_end *reader, const void **bytes)
{
    _Atomic uint64_t *word = cv_ring_word(reader, reader->position);
    uint64_t header = atomic_load_explicit(word, memory_order_acquire);
    if ((uint32_t)header != cv_ring_stamp(reader->position))
        return 0;

    size_t length = header >> 32;
    if (CV_UNLIKELY(length == 0 || length > longest_span_here(reader) - HEADER)) {
        reader->corrupt = true;
        return 0;
    }
    *bytes = (const void *)(word + 1);
    reader->position += span_of(length);
    return length;
}

bool cv_ring_release(cv_ring_end *reader)
{
    if (reader->position - reader->released < quarter(reader))
        return false;
    reader->released = reader->position;
    atomic_store(&reader->ring->released, reader->released);
    return true;
}
