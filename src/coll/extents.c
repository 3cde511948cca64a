#include "coll/extents.h"

#include <stdlib.h>
#include <string.h>

void cv_extents_free(cv_extents *set)
{
    free(set->runs);
}

/* The first run that ends at `address` or later. */
static size_t find(const cv_extents *set, uintptr_t address)
{
    size_t index = 0;
    while (index < set->count && set->runs[index].end < address)
        index++;
    return index;
}

bool cv_extents_add(cv_extents *set, cv_extent run)
{
    if (set->count == set->capacity) {
        size_t capacity = cv_max(8, 2 * set->capacity);
        cv_extent *runs = realloc(set->runs, capacity * sizeof *runs);
        if (!runs)
            return false;
        set->runs = runs;
        set->capacity = capacity;
    }
    size_t first = find(set, run.start), after = first;
    for (; after < set->count && set->runs[after].start <= run.end; after++) {
        run.start = cv_min(run.start, set->runs[after].start);
        run.end = cv_max(run.end, set->runs[after].end);
    }
    memmove(&set->runs[first + 1], &set->runs[after], (set->count - after) * sizeof run);
    set->runs[first] = run;
    set->count = first + 1 + (set->count - after);
    return true;
}

bool cv_extents_cover(const cv_extents *set, cv_extent run)
{
    size_t index = find(set, run.end);
    return index < set->count && set->runs[index].start <= run.start;
}

size_t cv_extents_below(const cv_extents *set, uintptr_t address)
{
    size_t below = 0;
    for (size_t i = 0; i < set->count && set->runs[i].start < address; i++)
        below += cv_min(set->runs[i].end, address) - set->runs[i].start;
    return below;
}
