#include "base/pool.h"

#include <stdlib.h>

#define SMALLEST_LOG 8

/* A recycled block would hide a use after free from the sanitizer. */
#if CV_ASAN
#define MOST_KEPT ((size_t)0)
#else
#define MOST_KEPT (4 * CV_MIB)
#endif

struct cv_spare {
    struct cv_spare *next;
};

static unsigned tier_of(size_t bytes)
{
    if (bytes <= (size_t)1 << SMALLEST_LOG)
        return 0;
    return 64 - (unsigned)__builtin_clzll(bytes - 1) - SMALLEST_LOG;
}

static size_t size_of(unsigned tier)
{
    return (size_t)1 << (tier + SMALLEST_LOG);
}

void *cv_pool_get(cv_pool *pool, size_t bytes)
{
    unsigned tier = tier_of(bytes);
    if (tier >= CV_POOL_TIERS)
        return malloc(bytes);

    struct cv_spare *spare = pool->spares[tier];
    if (!spare)
        return malloc(size_of(tier));
    pool->spares[tier] = spare->next;
    pool->kept -= size_of(tier);
    return spare;
}

void cv_pool_put(cv_pool *pool, void *block, size_t bytes)
{
    unsigned tier = tier_of(bytes);
    if (!block || tier >= CV_POOL_TIERS || pool->kept + size_of(tier) > MOST_KEPT) {
        free(block);
        return;
    }
    struct cv_spare *spare = block;
    spare->next = pool->spares[tier];
    pool->spares[tier] = spare;
    pool->kept += size_of(tier);
}

void cv_pool_drain(cv_pool *pool)
{
    for (unsigned tier = 0; tier < CV_POOL_TIERS; tier++) {
        while (pool->spares[tier]) {
            struct cv_spare *spare = pool->spares[tier];
            pool->spares[tier] = spare->next;
            free(spare);
        }
    }
    pool->kept = 0;
}
