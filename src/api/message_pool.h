/*
 * The buffers of covey_recv_pooled. A pool has a lock of its own and lasts while any buffer is out,
 * so any thread may give one back, even after the job has closed.
 */
#ifndef CV_API_MESSAGE_POOL_H
#define CV_API_MESSAGE_POOL_H

#include <stddef.h>

typedef struct cv_message_pool cv_message_pool;

/* Makes `*pool` if it is NULL. Needs the job's lock. Returns NULL if memory has run out. */
void *cv_message_pool_take(cv_message_pool **pool, size_t bytes);

/* Frees the spare buffers, and from now on each that comes back. NULL is a no-op. */
void cv_message_pool_close(cv_message_pool *pool);

#endif
