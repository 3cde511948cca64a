/* The public allreduces over many tensors and with compression. */
#include "coll/training.h"

#include <stdlib.h>

#include "api/collective.h"
#include "api/device.h"

/* ---- Many tensors ---------------------------------------------------------------------------- */

typedef struct extent {
    uintptr_t start;
    size_t bytes, index;
} extent;

static int by_start(const void *a, const void *b)
{
    uintptr_t first = ((const extent *)a)->start, second = ((const extent *)b)->start;
    return (first > second) - (first < second);
}

static bool lie_apart(const cv_draft *draft, const covey_piece *tensors, size_t count)
{
    extent *sorted = calloc(count + 1, sizeof *sorted);
    if (!sorted) {
        cv_error_set(cv_last_error(), COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
        return false;
    }
    size_t filled = 0;
    for (size_t i = 0; i < count; i++) {
        if (tensors[i].bytes > 0)
            sorted[filled++] = (extent){(uintptr_t)tensors[i].data, tensors[i].bytes, i};
    }
    qsort(sorted, filled, sizeof *sorted, by_start);

    bool apart = true;
    for (size_t i = 1; i < filled && apart; i++) {
        const extent *low = &sorted[i - 1], *high = &sorted[i];
        if (high->start - low->start < low->bytes)
            apart = cv_draft_reject(draft, "tensors[%zu] and tensors[%zu] overlap", low->index,
                                    high->index);
    }
    free(sorted);
    return apart;
}

static bool take_tensors(cv_draft *draft, const covey_piece *tensors, size_t count)
{
    cv_pieces *pieces;
    cv_error *error = cv_last_error();
    bool apart = cv_comm_minds_devices(draft->comm);
    covey_status status = cv_pieces_copy(tensors, count, "tensors", apart, &pieces, error);
    if (status != COVEY_OK)
        return status == COVEY_ERR_ARGUMENT && cv_draft_reject(draft, "%s", error->text);
    draft->data = pieces;
    for (size_t i = 0; i < count; i++) {
        if (tensors[i].bytes % draft->element != 0)
            return cv_draft_reject(draft, "tensors[%zu].bytes is %zu, but an element has %zu", i,
                                   tensors[i].bytes, draft->element);
    }
    draft->send = draft->recv = cv_buffer_scattered(pieces);
    draft->in_place = true;
    draft->signature.count = draft->recv.bytes / draft->element;
    return lie_apart(draft, tensors, count);
}

covey_status covey_allreduce_many(covey_comm *comm, const covey_piece *tensors, size_t count,
                                  covey_dtype dtype, covey_op op, covey_request **request)
{
    cv_draft draft;
    if (!cv_draft_begin(&draft, comm, CV_ALLREDUCE_MANY, request))
        return COVEY_ERR_ARGUMENT;
    if (!cv_draft_reduction(&draft, dtype, op) || !take_tensors(&draft, tensors, count))
        return cv_draft_refuse(&draft);
    return cv_draft_run(&draft);
}

/* ---- Compression ----------------------------------------------------------------------------- */

static bool take_sum(cv_draft *draft, covey_op op)
{
    if (op == COVEY_SUM || op == COVEY_AVG)
        return cv_draft_reduction(draft, COVEY_F32, op);
    return cv_draft_reject(draft, "op is %d, but must be COVEY_SUM or COVEY_AVG", (int)op);
}

/* A caller's codec is handed these pointers. */
static bool is_aligned(const cv_draft *draft, const char *name, const void *floats)
{
    return (uintptr_t)floats % _Alignof(float) == 0 ||
           cv_draft_reject(draft, "%s is not aligned as a float is", name);
}

static bool check_residual(const cv_draft *draft, const float *residual)
{
    cv_buffer buffer = cv_buffer_plain(residual, residual ? draft->recv.bytes : 0);
    bool in_send = cv_buffers_overlap(&buffer, &draft->send);
    if (in_send || cv_buffers_overlap(&buffer, &draft->recv))
        return cv_draft_reject(draft, "residual and %s overlap", in_send ? "send" : "recv");
    return is_aligned(draft, "residual", residual);
}

static bool take_compressor(cv_draft *draft, const covey_compressor *compressor, const float *send,
                            float *residual)
{
    if (!compressor)
        return cv_draft_reject(draft, "compressor is NULL");
    size_t bytes = cv_compression_bytes(compressor, draft->signature.count);
    cv_compressed *job = cv_draft_allocate(draft, sizeof *job + bytes);
    if (!job)
        return false;
    *job = (cv_compressed){.compressor = compressor, .send = send};
    job->residual = residual;
    draft->signature.root = cv_compressor_fingerprint(compressor);
    draft->send = draft->recv;
    draft->in_place = true;
    return true;
}

covey_status covey_allreduce_compressed(covey_comm *comm, const float *send, float *recv,
                                        float *residual, size_t count, covey_op op,
                                        const covey_compressor *compressor, covey_request **request)
{
    cv_draft draft;
    if (!cv_draft_begin(&draft, comm, CV_ALLREDUCE_COMPRESSED, request))
        return COVEY_ERR_ARGUMENT;
    if (!take_sum(&draft, op) || !cv_draft_count(&draft, "count", count, 1) ||
        !cv_draft_buffers(&draft, send, recv, count) || !is_aligned(&draft, "send", send) ||
        !is_aligned(&draft, "recv", recv) || !check_residual(&draft, residual) ||
        !take_compressor(&draft, compressor, send, residual))
        return cv_draft_refuse(&draft);
    return cv_draft_run(&draft);
}
