/* A set of addresses, kept as ascending runs that neither overlap nor touch. */
#ifndef CV_COLL_EXTENTS_H
#define CV_COLL_EXTENTS_H

#include <stdbool.h>

#include "base/compiler.h"

typedef struct cv_extent {
    uintptr_t start, end;
} cv_extent;

/* Empty when zeroed, or when `count` is. */
typedef struct cv_extents {
    size_t count, capacity;
    cv_extent *runs;
} cv_extents;

void cv_extents_free(cv_extents *set);

/* Returns false if memory has run out. */
CV_MUST_USE bool cv_extents_add(cv_extents *set, cv_extent run);

bool cv_extents_cover(const cv_extents *set, cv_extent run);

/* How many of its addresses are lower than `address`. */
size_t cv_extents_below(const cv_extents *set, uintptr_t address);

#endif
