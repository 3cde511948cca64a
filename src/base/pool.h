/* Recycles blocks by power-of-two size, so that steady traffic allocates nothing. Not locked. */
#ifndef CV_BASE_POOL_H
#define CV_BASE_POOL_H

#include "base/compiler.h"

#define CV_POOL_TIERS 14 /* 256 B to 2 MiB */

/* Ready when zeroed. */
typedef struct cv_pool {
    struct cv_spare *spares[CV_POOL_TIERS];
    size_t kept;
} cv_pool;

/* NULL if memory has run out. */
void *cv_pool_get(cv_pool *pool, size_t bytes);

/* `bytes` is what the block was asked for with. NULL is a no-op. */
void cv_pool_put(cv_pool *pool, void *block, size_t bytes);

void cv_pool_drain(cv_pool *pool);

#endif
