#include "sim/fake_memory.h"

#include <stdbool.h>
#include <stddef.h>

fake_heap sim_heap;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names.
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *block, size_t bytes);
void *__real_aligned_alloc(size_t alignment, size_t bytes);
void __real_free(void *block);

void *__wrap_malloc(size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes);
void *__wrap_realloc(void *block, size_t bytes);
void *__wrap_aligned_alloc(size_t alignment, size_t bytes);
void __wrap_free(void *block);

void *sim_malloc(size_t bytes);
void *sim_calloc(size_t count, size_t bytes);
void *sim_realloc(void *block, size_t bytes);
void *sim_aligned_alloc(size_t alignment, size_t bytes);

static void *counted(void *block)
{
    sim_heap.blocks += block != NULL;
    return block;
}

static bool fails(void)
{
    bool blown = sim_heap.fuse && *sim_heap.fuse > 0 && --*sim_heap.fuse == 0;
    sim_heap.failures += blown;
    return blown;
}

void *sim_malloc(size_t bytes)
{
    return counted(__real_realloc(NULL, bytes));
}

void *sim_calloc(size_t count, size_t bytes)
{
    return counted(__real_calloc(count, bytes));
}

void *sim_realloc(void *block, size_t bytes)
{
    return block ? __real_realloc(block, bytes) : sim_malloc(bytes);
}

void *sim_aligned_alloc(size_t alignment, size_t bytes)
{
    return counted(
        __real_aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment));
}

void *__wrap_malloc(size_t bytes)
{
    return fails() ? NULL : sim_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return fails() ? NULL : sim_calloc(count, bytes);
}

void *__wrap_realloc(void *block, size_t bytes)
{
    return fails() ? NULL : sim_realloc(block, bytes);
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes)
{
    return fails() ? NULL : counted(__real_aligned_alloc(alignment, bytes));
}

void __wrap_free(void *block)
{
    sim_heap.blocks -= block != NULL;
    __real_free(block);
}
// NOLINTEND(bugprone-reserved-identifier)
