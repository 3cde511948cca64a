#include "link/quic/queue.h"

#include <stdlib.h>
#include <string.h>

#define CHUNK_BYTES (16 * CV_KIB)
#define POOL_CHUNKS (CV_QUIC_QUEUE_BYTES / CHUNK_BYTES)

/* The byte at an offset of the queue lies at that offset, modulo CHUNK_BYTES, of its chunk. */
struct cv_quic_chunk {
    cv_quic_chunk *next;
    uint8_t bytes[CHUNK_BYTES];
};

static cv_quic_chunk *take_chunk(cv_quic_pool *pool)
{
    cv_quic_chunk *chunk = pool->spare;
    if (!chunk)
        return malloc(sizeof *chunk);
    pool->spare = chunk->next;
    pool->count--;
    return chunk;
}

static bool grow(cv_quic_queue *queue, cv_quic_pool *pool)
{
    cv_quic_chunk *chunk = take_chunk(pool);
    if (!chunk)
        return false;
    chunk->next = NULL;
    if (queue->newest)
        queue->newest->next = chunk;
    else
        queue->oldest = chunk;
    queue->newest = chunk;
    return true;
}

static void drop_oldest(cv_quic_queue *queue, cv_quic_pool *pool)
{
    cv_quic_chunk *chunk = queue->oldest;
    queue->oldest = chunk->next;
    if (pool->count == POOL_CHUNKS) {
        free(chunk);
        return;
    }
    chunk->next = pool->spare;
    pool->spare = chunk;
    pool->count++;
}

bool cv_quic_queue_append(cv_quic_queue *queue, cv_quic_pool *pool, const uint8_t *bytes,
                          size_t length)
{
    while (length > 0) {
        size_t at = queue->written % CHUNK_BYTES;
        if (at == 0 && !grow(queue, pool))
            return false;
        if (!queue->sending)
            queue->sending = queue->newest;

        size_t part = cv_min(length, CHUNK_BYTES - at);
        memcpy(queue->newest->bytes + at, bytes, part);
        queue->written += part;
        bytes += part;
        length -= part;
    }
    return true;
}

size_t cv_quic_queue_peek(const cv_quic_queue *queue, ngtcp2_vec pieces[2])
{
    size_t at = queue->sent % CHUNK_BYTES;
    size_t unsent = queue->written - queue->sent;
    size_t first = cv_min(unsent, CHUNK_BYTES - at);
    pieces[0] = (ngtcp2_vec){queue->sending->bytes + at, first};
    if (first == unsent)
        return 1;
    pieces[1] = (ngtcp2_vec){queue->sending->next->bytes, cv_min(unsent - first, CHUNK_BYTES)};
    return 2;
}

void cv_quic_queue_mark_sent(cv_quic_queue *queue, size_t length)
{
    size_t crossed = (queue->sent % CHUNK_BYTES + length) / CHUNK_BYTES;
    for (; crossed > 0; crossed--)
        queue->sending = queue->sending->next;
    queue->sent += length;
    if (queue->sent == queue->written)
        queue->sending = NULL;
}

void cv_quic_queue_acknowledge(cv_quic_queue *queue, cv_quic_pool *pool, size_t length)
{
    size_t crossed = (queue->acknowledged % CHUNK_BYTES + length) / CHUNK_BYTES;
    for (; crossed > 0; crossed--)
        drop_oldest(queue, pool);
    queue->acknowledged += length;
    if (queue->acknowledged == queue->written)
        cv_quic_queue_clear(queue, pool);
}

void cv_quic_queue_clear(cv_quic_queue *queue, cv_quic_pool *pool)
{
    while (queue->oldest)
        drop_oldest(queue, pool);
    *queue = (cv_quic_queue){0};
}

void cv_quic_pool_clear(cv_quic_pool *pool)
{
    while (pool->spare)
        free(take_chunk(pool));
}
