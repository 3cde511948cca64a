/* Counts the allocations of Covey and of the test, for one file of a program that is linked with
 * `counted_allocations`. */
#ifndef TESTS_FABRIC_ALLOCATIONS_H
#define TESTS_FABRIC_ALLOCATIONS_H

#include <stdatomic.h>
#include <stddef.h>

static atomic_uint allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these their names. */
#define COUNT(type, name, parameters, arguments)                                                   \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        allocations++;                                                                             \
        return __real_##name arguments;                                                            \
    }
COUNT(void *, malloc, (size_t bytes), (bytes))
COUNT(void *, calloc, (size_t count, size_t bytes), (count, bytes))
COUNT(void *, realloc, (void *old, size_t bytes), (old, bytes))
COUNT(void *, aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
COUNT(int, posix_memalign, (void **block, size_t alignment, size_t bytes),
      (block, alignment, bytes))
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
