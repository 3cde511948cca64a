/*
 * The memory of covey_alloc. It is cut from a few segments, the slabs, which the other ranks of the
 * host can map: see loan.h. Each is twice as large as the last, and is made when it is first
 * needed.
 *
 * A block may outlive its job, so the page before it says how to free it.
 */
#ifndef CV_ENGINE_HEAP_H
#define CV_ENGINE_HEAP_H

#include "engine/engine.h"

#define CV_SLABS 15

static inline size_t cv_slab_bytes(unsigned slab)
{
    return (size_t)16 * CV_MIB << slab;
}

/* Under which `owner` publishes that slab. */
uint64_t cv_slab_label(const cv_engine *engine, cv_member owner, unsigned slab);

/* Page-aligned. Private if no slab can be had; NULL if that fails too. */
void *cv_heap_allocate(cv_engine *engine, size_t wanted);

/* Whether those bytes lie in a slab, and where. */
bool cv_heap_find(const cv_engine *engine, const void *data, size_t bytes, unsigned *slab,
                  size_t *offset);

/* Gives a block's pages back to the system. That may take long, so it needs no lock or engine. */
void cv_heap_discard(void *data);

/* Lets the place of a discarded block be used again. */
void cv_heap_forget(cv_engine *engine, const void *data);

/* Blocks that have not been discarded stay mapped. */
void cv_heap_destroy(cv_engine *engine);

#endif
