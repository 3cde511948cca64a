/*
 * The one block of pinned memory that a rank has, and the rooms that are cut from it. When it is
 * full, a room comes from the heap instead: to wait for one could deadlock two communicators whose
 * ranks have filled it in different orders. It needs the job's lock.
 */
#ifndef CV_DEVICE_PINNED_H
#define CV_DEVICE_PINNED_H

#include <stdbool.h>

#include "base/compiler.h"

#define CV_PINNED_BYTES (48 * CV_MIB)
#define CV_PINNED_GRAIN (32 * CV_KIB)

/* Ready when zeroed and given its base. */
typedef struct cv_pinned_pool {
    uint8_t *base;
    bool taken[CV_PINNED_BYTES / CV_PINNED_GRAIN];
} cv_pinned_pool;

typedef struct cv_room {
    uint8_t *data; /* NULL if it is empty */
    size_t grains; /* 0 unless it is pinned */
} cv_room;

/* For at least one byte. Empty if memory has run out. */
cv_room cv_room_take(cv_pinned_pool *pool, size_t bytes);

/* Harmless on an empty room. */
void cv_room_give_back(cv_pinned_pool *pool, const cv_room *room);

#endif
