#include "engine/heap.h"

#include <stdlib.h>

#include "base/hash.h"
#include "os/descriptor.h"
#include "os/shared_memory.h"

/* Unlikely numbers, since a forked child may find that its parent has cleared or reused the page.
 */
#define PRIVATE UINT64_C(0x8d1c6b52f0a3e971) /* from the C library */
#define IN_SLAB (PRIVATE + 1)
#define ORPHANED (PRIVATE + 2) /* all that is left of a slab */

typedef struct header {
    uint64_t tenure;
    unsigned fork_stamp;
    size_t bytes; /* with this page */
} header;

typedef struct block {
    cv_list node;
    size_t start, end; /* in its slab */
} block;

typedef struct own_slab {
    cv_segment *segment; /* NULL until it is needed */
    cv_list blocks;      /* by address */
} own_slab;

struct cv_heap {
    own_slab slabs[CV_SLABS];
};

static header *header_of(const void *data)
{
    return (header *)((const uint8_t *)data - cv_page_bytes());
}

static uint8_t *base_of(const own_slab *from)
{
    return from->segment->base;
}

uint64_t cv_slab_label(const cv_engine *engine, cv_member owner, unsigned slab)
{
    return cv_hash_word(cv_hash_word(~engine->job_id, owner.incarnation), slab);
}

/* ---- Allocating ------------------------------------------------------------------------------ */

/* The first gap that fits. */
static header *cut(own_slab *from, size_t bytes)
{
    size_t start = 0;
    cv_list *next = from->blocks.next;
    for (; next != &from->blocks; next = next->next) {
        const block *taken = CV_CONTAINER(next, block, node);
        if (taken->start - start >= bytes)
            break;
        start = taken->end;
    }
    block *made = from->segment->bytes - start >= bytes ? malloc(sizeof *made) : NULL;
    if (!made)
        return NULL;
    *made = (block){.start = start, .end = start + bytes};
    cv_list_append(next, &made->node);
    return (header *)(base_of(from) + start);
}

static bool open_slab(cv_engine *engine, unsigned index)
{
    cv_link *link = engine->links[CV_LINK_SHM];
    own_slab *made = &engine->heap->slabs[index];
    cv_error error;
    cv_list_init(&made->blocks);
    if (link->ops->sharing->publish(link, cv_slab_label(engine, engine->self.member, index),
                                    cv_slab_bytes(index), &made->segment, &error) != COVEY_OK) {
        cv_warn(engine->log, "other ranks cannot map this memory, so it will be copied: %s",
                error.text);
        return false;
    }
    cv_shared_bequeath(made->segment->base, made->segment->bytes);
    return true;
}

static header *allocate_shared(cv_engine *engine, size_t bytes)
{
    if (!cv_shared_can_discard() || !engine->links[CV_LINK_SHM])
        return NULL;
    if (!engine->heap && !(engine->heap = calloc(1, sizeof *engine->heap)))
        return NULL;
    own_slab *slabs = engine->heap->slabs;
    for (unsigned index = 0; index < CV_SLABS; index++) {
        header *made = slabs[index].segment ? cut(&slabs[index], bytes) : NULL;
        if (made)
            return made;
    }
    for (unsigned index = 0; index < CV_SLABS; index++) {
        if (!slabs[index].segment && cv_slab_bytes(index) >= bytes)
            return open_slab(engine, index) ? cut(&slabs[index], bytes) : NULL;
    }
    return NULL;
}

void *cv_heap_allocate(cv_engine *engine, size_t wanted)
{
    size_t page = cv_page_bytes(), bytes = (cv_max(wanted, 1) + 2 * page - 1) / page * page;
    header *made = allocate_shared(engine, bytes);
    uint64_t how = made ? IN_SLAB : PRIVATE;
    if (!made && !(made = aligned_alloc(page, bytes)))
        return NULL;
    *made = (header){how, cv_fork_stamp(), bytes};
    return (uint8_t *)made + page;
}

bool cv_heap_find(const cv_engine *engine, const void *data, size_t bytes, unsigned *slab,
                  size_t *offset)
{
    for (*slab = 0; engine->heap && *slab < CV_SLABS; ++*slab) {
        const cv_segment *segment = engine->heap->slabs[*slab].segment;
        if (!segment)
            continue;
        *offset = (uintptr_t)data - (uintptr_t)segment->base;
        if (*offset < segment->bytes)
            return bytes <= segment->bytes - *offset;
    }
    return false;
}

/* ---- Freeing --------------------------------------------------------------------------------- */

void cv_heap_discard(void *data)
{
    header *start = header_of(data), own = *start;
    bool shared = own.tenure == IN_SLAB || own.tenure == ORPHANED;
    if (own.tenure == PRIVATE) {
        free(start);
    } else if (shared &&
               !cv_is_inherited(&own.fork_stamp)) { /* a child shares its parent's pages */
        cv_shared_discard(start, own.bytes);
        if (own.tenure == ORPHANED)
            cv_shared_unmap(start, own.bytes);
    }
}

void cv_heap_forget(cv_engine *engine, const void *data)
{
    unsigned index;
    size_t offset;
    if (!cv_heap_find(engine, header_of(data), 1, &index, &offset))
        return;
    CV_LIST_EACH (node, &engine->heap->slabs[index].blocks) {
        block *taken = CV_CONTAINER(node, block, node);
        if (taken->start == offset) {
            cv_list_remove(node);
            free(taken);
            return;
        }
    }
}

static void close_slab(cv_link *link, own_slab *closing)
{
    uint8_t *base = base_of(closing);
    size_t start = 0;
    for (cv_list *node; (node = cv_list_pop(&closing->blocks));) {
        block *taken = CV_CONTAINER(node, block, node);
        header *kept = (header *)(base + taken->start);
        if (kept->tenure == IN_SLAB) {
            kept->tenure = ORPHANED;
            cv_shared_unmap(base + start, taken->start - start);
            start = taken->end;
        }
        free(taken);
    }
    closing->segment->base = base + start;
    closing->segment->bytes -= start;
    link->ops->sharing->release(link, closing->segment);
}

void cv_heap_destroy(cv_engine *engine)
{
    for (unsigned index = 0; engine->heap && index < CV_SLABS; index++) {
        if (engine->heap->slabs[index].segment)
            close_slab(engine->links[CV_LINK_SHM], &engine->heap->slabs[index]);
    }
    free(engine->heap);
}
