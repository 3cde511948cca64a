#include "device/pinned.h"

#include <stdlib.h>
#include <string.h>

/* The lowest place that fits, which is the likeliest to be in a cache. */
cv_room cv_room_take(cv_pinned_pool *pool, size_t bytes)
{
    size_t grains = (bytes - 1) / CV_PINNED_GRAIN + 1, run = 0;
    for (size_t at = 0; at < CV_COUNT_OF(pool->taken); at++) {
        run = pool->taken[at] ? 0 : run + 1;
        if (run == grains) {
            size_t first = at + 1 - grains;
            memset(&pool->taken[first], true, grains);
            return (cv_room){pool->base + first * CV_PINNED_GRAIN, grains};
        }
    }
    return (cv_room){malloc(bytes), 0};
}

void cv_room_give_back(cv_pinned_pool *pool, const cv_room *room)
{
    if (room->grains == 0)
        free(room->data);
    else
        memset(&pool->taken[(size_t)(room->data - pool->base) / CV_PINNED_GRAIN], false,
               room->grains);
}
