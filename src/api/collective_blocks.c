/* The public collectives in which a buffer holds a block for each rank. */
#include <stdlib.h>

#include "api/collective.h"
#include "base/hash.h"
#include "coll/cut.h"

/* The arguments that describe such a buffer. */
typedef struct side {
    const char *counts_name, *offsets_name;
    const size_t *counts, *offsets;
    bool written;
} side;

/* A call in which each rank has one block, and some ranks have a buffer of them all. */
typedef struct shape {
    cv_collective_kind kind;
    bool gathers; /* the buffer of all blocks is `recv`, not `send` */
    bool rooted, reduces, variable;
    size_t count;
    const size_t *counts, *offsets;
    covey_dtype dtype;
    covey_op op;
    int root;
} shape;

/* ---- Arrays of counts ------------------------------------------------------------------------ */

/* With room for `arrays` ranges for each rank. */
static cv_blocks *allocate_blocks(cv_draft *draft, size_t arrays)
{
    size_t ranges = arrays * (size_t)draft->comm->size;
    cv_blocks *blocks = cv_draft_allocate(draft, sizeof *blocks + ranges * sizeof(cv_range));
    if (blocks) {
        blocks->longest = 0;
        blocks->send = blocks->recv = blocks->storage;
    }
    return blocks;
}

static int by_first(const void *a, const void *b)
{
    size_t x = ((const cv_range *)a)->first, y = ((const cv_range *)b)->first;
    return (x > y) - (x < y);
}

static bool ascend_apart(const cv_range *ranges, int size)
{
    size_t end = 0;
    for (int i = 0; i < size; i++) {
        if (ranges[i].count == 0)
            continue;
        if (ranges[i].first < end)
            return false;
        end = ranges[i].first + ranges[i].count;
    }
    return true;
}

/* Uses as many ranges again, after `ranges`, to sort in. */
static bool lie_apart(cv_range *ranges, int size)
{
    if (ascend_apart(ranges, size))
        return true;
    memcpy(ranges + size, ranges, (size_t)size * sizeof *ranges);
    qsort(ranges + size, (size_t)size, sizeof *ranges, by_first);
    return ascend_apart(ranges + size, size);
}

/* Fills `ranges`, and gives the elements up to the end of the last block. */
static bool take_side(cv_draft *draft, const side *given, cv_range *ranges, size_t *extent)
{
    cv_blocks *blocks = draft->data;
    *extent = 0;
    if (!given->counts)
        return cv_draft_reject(draft, "%s is NULL", given->counts_name);
    size_t most = PTRDIFF_MAX / draft->element, end = 0;
    for (int rank = 0; rank < draft->comm->size; rank++) {
        size_t count = given->counts[rank], first = given->offsets ? given->offsets[rank] : end;
        if (count > most || (!given->offsets && count > most - first))
            return cv_draft_reject(draft, "%s[%d] is %zu, more than any buffer holds",
                                   given->counts_name, rank, count);
        if (first > most - count)
            return cv_draft_reject(draft, "%s[%d] is %zu, beyond the end of any buffer",
                                   given->offsets_name, rank, first);
        ranges[rank] = (cv_range){first, count};
        end = first + count;
        blocks->longest = cv_max(blocks->longest, count);
        *extent = cv_max(*extent, count ? end : 0);
    }
    return !given->written || lie_apart(ranges, draft->comm->size) ||
           cv_draft_reject(draft, "%s makes two blocks overlap", given->offsets_name);
}

static cv_buffer block_in(const cv_draft *draft, const cv_buffer *all, cv_range block)
{
    if (block.count == 0)
        return cv_buffer_plain(NULL, 0);
    return cv_buffer_plain(all->base + block.first * draft->element, block.count * draft->element);
}

/* Whether `other` overlaps a block of `all`; it may lie in a gap between them. */
static bool touches_blocks(const cv_draft *draft, const cv_buffer *other, const cv_buffer *all,
                           const cv_range *ranges)
{
    if (!cv_buffers_overlap(other, all))
        return false;
    for (int rank = 0; ranges && rank < draft->comm->size; rank++) {
        cv_buffer block = block_in(draft, all, ranges[rank]);
        if (cv_buffers_overlap(other, &block))
            return true;
    }
    return !ranges;
}

/* ---- One block for each rank ----------------------------------------------------------------- */

/* Gives this rank's block, and the elements in the buffer of them all. */
static bool take_counts(cv_draft *draft, const shape *call, bool has_all, cv_range *own,
                        size_t *extent)
{
    int rank = draft->comm->rank, size = draft->comm->size;
    if (!call->variable) {
        *own = (cv_range){(size_t)rank * call->count, call->count};
        *extent = (size_t)size * call->count;
        return cv_draft_count(draft, call->reduces ? "count" : "count_per_rank", call->count, size);
    }
    side given = {"counts", "offsets", call->counts, has_all ? call->offsets : NULL, call->gathers};
    cv_blocks *blocks = allocate_blocks(draft, 2);
    if (!blocks || !take_side(draft, &given, blocks->storage, extent))
        return false;
    *own = blocks->storage[rank];
    for (int i = 0; i < size; i++)
        draft->signature.count = cv_hash_word(draft->signature.count, blocks->storage[i].count);
    return true;
}

static bool take_buffers(cv_draft *draft, const shape *call, const void *send, void *recv)
{
    bool has_all = !call->rooted || call->root == draft->comm->rank;
    const void *one_base = call->gathers ? send : recv, *all_base = call->gathers ? recv : send;
    cv_buffer *one = call->gathers ? &draft->send : &draft->recv;
    cv_buffer *all = call->gathers ? &draft->recv : &draft->send;
    cv_range own = {0, 0};
    size_t extent;
    if (!take_counts(draft, call, has_all, &own, &extent) ||
        !cv_draft_buffer(draft, call->gathers ? "send" : "recv", one_base, own.count, one))
        return false;
    if (!has_all)
        return true;
    if (!cv_draft_buffer(draft, call->gathers ? "recv" : "send", all_base, extent, all))
        return false;

    cv_buffer home = block_in(draft, all, own);
    if (one_base == all_base || one_base == home.base) {
        *one = home;
        draft->in_place = call->reduces;
        return true;
    }
    const cv_blocks *blocks = draft->data;
    return !touches_blocks(draft, one, all, blocks ? blocks->storage : NULL) ||
           cv_draft_reject(draft,
                           "send and recv overlap, but %s is neither the same buffer nor "
                           "this rank's block of it",
                           call->gathers ? "send" : "recv");
}

static inline covey_status run(covey_comm *comm, const shape *call, const void *send, void *recv,
                               covey_request **request)
{
    cv_draft draft;
    if (!cv_draft_begin(&draft, comm, call->kind, request))
        return COVEY_ERR_ARGUMENT;
    bool typed = call->reduces ? cv_draft_reduction(&draft, call->dtype, call->op)
                               : cv_draft_type(&draft, call->dtype);
    if (!typed || !cv_draft_root(&draft, call->root) || !take_buffers(&draft, call, send, recv))
        return cv_draft_refuse(&draft);
    return cv_draft_run(&draft);
}

covey_status covey_reduce_scatter(covey_comm *comm, const void *send, void *recv, size_t count,
                                  covey_dtype dtype, covey_op op, covey_request **request)
{
    shape call = {
        .kind = CV_REDUCE_SCATTER, .reduces = true, .count = count, .dtype = dtype, .op = op};
    return run(comm, &call, send, recv, request);
}

covey_status covey_allgather(covey_comm *comm, const void *send, void *recv, size_t count_per_rank,
                             covey_dtype dtype, covey_request **request)
{
    shape call = {.kind = CV_ALLGATHER, .gathers = true, .count = count_per_rank, .dtype = dtype};
    return run(comm, &call, send, recv, request);
}

covey_status covey_gather(covey_comm *comm, const void *send, void *recv, size_t count_per_rank,
                          covey_dtype dtype, int root, covey_request **request)
{
    shape call = {.kind = CV_GATHER,
                  .gathers = true,
                  .rooted = true,
                  .count = count_per_rank,
                  .dtype = dtype,
                  .root = root};
    return run(comm, &call, send, recv, request);
}

covey_status covey_scatter(covey_comm *comm, const void *send, void *recv, size_t count_per_rank,
                           covey_dtype dtype, int root, covey_request **request)
{
    shape call = {
        .kind = CV_SCATTER, .rooted = true, .count = count_per_rank, .dtype = dtype, .root = root};
    return run(comm, &call, send, recv, request);
}

covey_status covey_reduce_scatterv(covey_comm *comm, const void *send, void *recv,
                                   const size_t *counts, covey_dtype dtype, covey_op op,
                                   covey_request **request)
{
    shape call = {.kind = CV_REDUCE_SCATTERV,
                  .reduces = true,
                  .variable = true,
                  .counts = counts,
                  .dtype = dtype,
                  .op = op};
    return run(comm, &call, send, recv, request);
}

covey_status covey_allgatherv(covey_comm *comm, const void *send, void *recv, const size_t *counts,
                              const size_t *offsets, covey_dtype dtype, covey_request **request)
{
    shape call = {.kind = CV_ALLGATHERV,
                  .gathers = true,
                  .variable = true,
                  .counts = counts,
                  .offsets = offsets,
                  .dtype = dtype};
    return run(comm, &call, send, recv, request);
}

covey_status covey_gatherv(covey_comm *comm, const void *send, void *recv, const size_t *counts,
                           const size_t *offsets, covey_dtype dtype, int root,
                           covey_request **request)
{
    shape call = {.kind = CV_GATHERV,
                  .gathers = true,
                  .rooted = true,
                  .variable = true,
                  .counts = counts,
                  .offsets = offsets,
                  .dtype = dtype,
                  .root = root};
    return run(comm, &call, send, recv, request);
}

covey_status covey_scatterv(covey_comm *comm, const void *send, void *recv, const size_t *counts,
                            const size_t *offsets, covey_dtype dtype, int root,
                            covey_request **request)
{
    shape call = {.kind = CV_SCATTERV,
                  .rooted = true,
                  .variable = true,
                  .counts = counts,
                  .offsets = offsets,
                  .dtype = dtype,
                  .root = root};
    return run(comm, &call, send, recv, request);
}

/* ---- A block for each pair ------------------------------------------------------------------- */

covey_status covey_alltoall(covey_comm *comm, const void *send, void *recv, size_t count_per_rank,
                            covey_dtype dtype, covey_request **request)
{
    cv_draft draft;
    if (!cv_draft_begin(&draft, comm, CV_ALLTOALL, request))
        return COVEY_ERR_ARGUMENT;
    if (!cv_draft_type(&draft, dtype) ||
        !cv_draft_count(&draft, "count_per_rank", count_per_rank, comm->size) ||
        !cv_draft_buffers(&draft, send, recv, count_per_rank * (size_t)comm->size))
        return cv_draft_refuse(&draft);
    return cv_draft_run(&draft);
}

static bool take_both_sides(cv_draft *draft, const void *send, const side *out, void *recv,
                            const side *in)
{
    int rank = draft->comm->rank, size = draft->comm->size;
    cv_blocks *blocks = allocate_blocks(draft, 3);
    size_t send_extent, recv_extent;
    if (!blocks || !take_side(draft, out, blocks->storage, &send_extent) ||
        !take_side(draft, in, blocks->storage + size, &recv_extent) ||
        !cv_draft_buffer(draft, "send", send, send_extent, &draft->send) ||
        !cv_draft_buffer(draft, "recv", recv, recv_extent, &draft->recv))
        return false;
    blocks->recv = blocks->storage + size;
    if (blocks->send[rank].count != blocks->recv[rank].count)
        return cv_draft_reject(draft,
                               "send_counts[%d] is %zu, but recv_counts[%d] is %zu, and "
                               "both are this rank's own block",
                               rank, blocks->send[rank].count, rank, blocks->recv[rank].count);

    draft->in_place =
        send == recv && memcmp(blocks->send, blocks->recv, (size_t)size * sizeof(cv_range)) == 0;
    for (int peer = 0; !draft->in_place && peer < size; peer++) {
        cv_buffer block = block_in(draft, &draft->send, blocks->send[peer]);
        if (touches_blocks(draft, &block, &draft->recv, blocks->recv))
            return cv_draft_reject(draft, "send and recv overlap, but are not the same buffer "
                                          "with the same counts and offsets");
    }
    return true;
}

covey_status covey_alltoallv(covey_comm *comm, const void *send, const size_t *send_counts,
                             const size_t *send_offsets, void *recv, const size_t *recv_counts,
                             const size_t *recv_offsets, covey_dtype dtype, covey_request **request)
{
    cv_draft draft;
    if (!cv_draft_begin(&draft, comm, CV_ALLTOALLV, request))
        return COVEY_ERR_ARGUMENT;
    side out = {"send_counts", "send_offsets", send_counts, send_offsets, false};
    side in = {"recv_counts", "recv_offsets", recv_counts, recv_offsets, true};
    if (!cv_draft_type(&draft, dtype) || !take_both_sides(&draft, send, &out, recv, &in))
        return cv_draft_refuse(&draft);
    return cv_draft_run(&draft);
}
