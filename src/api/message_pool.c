#include "api/message_pool.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/pool.h"
#include "covey.h"
#include "os/descriptor.h"

struct cv_message_pool {
    pthread_mutex_t lock;
    cv_pool spares;
    size_t lent;
    bool closed;
    unsigned fork_stamp;
};

/* Lies before each buffer. */
typedef struct label {
    _Alignas(max_align_t) cv_message_pool *pool;
    size_t block_bytes;
} label;

void *cv_message_pool_take(cv_message_pool **pool, size_t bytes)
{
    if (!*pool && (*pool = calloc(1, sizeof **pool))) {
        pthread_mutex_init(&(*pool)->lock, NULL);
        (*pool)->fork_stamp = cv_fork_stamp();
    }
    cv_message_pool *from = *pool;
    if (!from || bytes > PTRDIFF_MAX - sizeof(label))
        return NULL;

    pthread_mutex_lock(&from->lock);
    label *block = cv_pool_get(&from->spares, sizeof(label) + bytes);
    from->lent += block != NULL;
    pthread_mutex_unlock(&from->lock);
    if (!block)
        return NULL;
    *block = (label){from, sizeof(label) + bytes};
    return block + 1;
}

static void tidy_and_unlock(cv_message_pool *pool)
{
    bool finished = pool->closed && pool->lent == 0;
    if (pool->closed)
        cv_pool_drain(&pool->spares);
    pthread_mutex_unlock(&pool->lock);
    if (finished) {
        pthread_mutex_destroy(&pool->lock);
        free(pool);
    }
}

void cv_message_pool_close(cv_message_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    tidy_and_unlock(pool);
}

void covey_release(void *data)
{
    if (!data)
        return;
    label *block = (label *)data - 1;
    cv_message_pool *pool = block->pool;
    if (cv_is_inherited(&pool->fork_stamp))
        return;
    pthread_mutex_lock(&pool->lock);
    cv_pool_put(&pool->spares, block, block->block_bytes);
    pool->lent--;
    tidy_and_unlock(pool);
}
