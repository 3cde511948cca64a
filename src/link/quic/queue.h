/*
 * The bytes that a stream has taken and its peer has not yet acknowledged. They never move, since
 * ngtcp2 resends from where they lie. An empty queue holds no memory. Calls need the job's lock.
 */
#ifndef CV_LINK_QUIC_QUEUE_H
#define CV_LINK_QUIC_QUEUE_H

#include <stdbool.h>

#include "base/compiler.h"
#include "link/quic/compat.h"

/* A queue's window: the first on a short path, and up to the second on a long one. */
#define CV_QUIC_QUEUE_BYTES (2 * CV_MIB)
#define CV_QUIC_LONGEST_QUEUE (32 * CV_MIB)

/* Of those, how many may be unsent: more urgent bytes for the same stream must wait behind them. */
#define CV_QUIC_UNSENT_BYTES (512 * CV_KIB)

typedef struct cv_quic_chunk cv_quic_chunk;

/* Chunks that a link's queues gave back, so that a steady flow allocates nothing. */
typedef struct cv_quic_pool {
    cv_quic_chunk *spare;
    size_t count;
} cv_quic_pool;

/* Zeroed, it is empty. `sending` holds the first unsent byte, and is NULL if there is none. */
typedef struct cv_quic_queue {
    cv_quic_chunk *oldest, *sending, *newest;
    uint64_t acknowledged, sent, written;
} cv_quic_queue;

static inline size_t cv_quic_queue_room(const cv_quic_queue *queue, size_t window)
{
    return cv_min(window - cv_min(window, queue->written - queue->acknowledged),
                  CV_QUIC_UNSENT_BYTES - (queue->written - queue->sent));
}

static inline bool cv_quic_queue_has_unsent(const cv_quic_queue *queue)
{
    return queue->sent < queue->written;
}

static inline bool cv_quic_queue_has_in_flight(const cv_quic_queue *queue)
{
    return queue->acknowledged < queue->sent;
}

/* `length` is within the room. Fails, perhaps after taking a part, if memory runs out. */
bool cv_quic_queue_append(cv_quic_queue *queue, cv_quic_pool *pool, const uint8_t *bytes,
                          size_t length);

/* Describes the first unsent bytes, a packet's worth if there are as many. Returns the count. */
size_t cv_quic_queue_peek(const cv_quic_queue *queue, ngtcp2_vec pieces[2]);

/* `length` is no more than the last peek showed. */
void cv_quic_queue_mark_sent(cv_quic_queue *queue, size_t length);

void cv_quic_queue_acknowledge(cv_quic_queue *queue, cv_quic_pool *pool, size_t length);
void cv_quic_queue_clear(cv_quic_queue *queue, cv_quic_pool *pool);
void cv_quic_pool_clear(cv_quic_pool *pool);

#endif
