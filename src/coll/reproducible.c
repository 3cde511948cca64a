/*
 * Every reduction in one order: ((rank 0 op rank 1) op rank 2) and so on, with half types widened
 * on the way and rounded once. No partial result ever travels. Each element has an owner, who
 * collects it from every rank, reduces it, and hands out what the others are due; so a rank moves
 * the bytes that it would in a ring, and it makes no difference who the owner is.
 */
#include "coll/cut.h"
#include "coll/training.h"
#include "reduce/half.h"

/* Up to this many bytes from all ranks together, each rank reduces for itself, in one round. */
#define ONE_ROUND_BYTES (32 * CV_KIB)
#define ONE_ROUND_RANKS 8

/* A shorter shard is not worth its messages. */
#define LEAST_SHARD_BYTES (4 * CV_KIB)

/* All ranks' shards together, which is a slice's scratch. */
#define SLICE_SEGMENTS 4

enum {
    ROUND_OPERANDS,
    ROUND_RESULTS
};

static bool scatters(cv_collective_kind kind)
{
    return kind == CV_REDUCE_SCATTER || kind == CV_REDUCE_SCATTERV;
}

bool cv_reproducible_covers(cv_collective_kind kind)
{
    return kind == CV_ALLREDUCE || kind == CV_REDUCE || kind == CV_SCAN || kind == CV_EXSCAN ||
           scatters(kind);
}

static const cv_blocks *blocks_of(const cv_collective *call)
{
    return call->signature.kind == CV_REDUCE_SCATTERV ? call->data : NULL;
}

static bool scans(const cv_collective *call)
{
    return call->signature.kind == CV_SCAN || call->signature.kind == CV_EXSCAN;
}

/* The result of `rank` is the reduction over this many of the first ranks; 0 if it has none. */
static int operands_of(const cv_collective *call, int rank, int ranks)
{
    if (scans(call))
        return rank + (call->signature.kind == CV_SCAN);
    if (call->signature.kind == CV_REDUCE && rank != cv_signature_root(&call->signature))
        return 0;
    return ranks;
}

/* ---- Reducing -------------------------------------------------------------------------------- */

static covey_status widen(const cv_work *work, cv_error *error)
{
    (void)error;
    cv_half_widen(work->call->signature.dtype, work->out, work->a, work->count);
    return COVEY_OK;
}

static covey_status reduce_wide(const cv_work *work, cv_error *error)
{
    (void)error;
    cv_reduce(work->kernels, COVEY_F32, work->call->signature.op, work->out, work->a, work->b,
              work->count);
    return COVEY_OK;
}

/* out = `a`, the wide reduction of `rank` operands, rounded. `a` is used up. */
static covey_status finish_wide(const cv_work *work, cv_error *error)
{
    (void)error;
    const cv_signature *signature = &work->call->signature;
    if (signature->op == COVEY_AVG)
        cv_divide(work->kernels, COVEY_F32, (uint8_t *)work->a, work->count, work->rank);
    cv_half_narrow(signature->dtype, work->out, work->a, work->count, false);
    return COVEY_OK;
}

/* A row of `count` elements for each rank, in scratch. */
typedef struct table {
    cv_place start;
    size_t count;
} table;

static cv_place row(const cv_plan *plan, const table *rows, int rank)
{
    return cv_plan_at(plan, rows->start, rows->count * (size_t)rank);
}

/* These two leave the result over rows 0 to r in row r, for each r from `first` to `last`. */

static void reduce_rows(cv_plan *plan, const cv_collective *call, const table *rows, int first,
                        int last)
{
    if (first == 0)
        cv_plan_move(plan, CV_STEP_ADOPT, rows->start, rows->start, rows->count);
    for (int r = 1; r <= last; r++) {
        cv_plan_reduce(plan, row(plan, rows, r), row(plan, rows, r - 1), row(plan, rows, r),
                       rows->count);
    }
    for (int r = first; r <= last && call->signature.op == COVEY_AVG; r++)
        cv_plan_divide_by(plan, row(plan, rows, r), rows->count, r + 1);
}

static void reduce_half_rows(cv_plan *plan, const table *rows, int first, int last)
{
    const cv_place none = cv_plan_memory(NULL);
    size_t count = rows->count, halves = count * sizeof(float) / plan->element;
    cv_place total = cv_plan_reserve(plan, halves), spare = cv_plan_reserve(plan, halves);
    for (int r = 0; r <= last; r++) {
        cv_plan_call(plan, widen, r == 0 ? total : spare, row(plan, rows, r), none, count, 0);
        if (r > 0)
            cv_plan_call(plan, reduce_wide, total, total, spare, count, 0);
        if (r >= first && r < last)
            cv_plan_move(plan, CV_STEP_COPY, spare, total, halves);
        if (r >= first)
            cv_plan_call(plan, finish_wide, row(plan, rows, r), r < last ? spare : total, none,
                         count, r + 1);
    }
}

static void plan_reduction(cv_plan *plan, const cv_collective *call, const table *rows, int first,
                           int last)
{
    if (rows->count == 0)
        return;
    if (cv_dtype_is_half(call->signature.dtype) && !call->user_op)
        reduce_half_rows(plan, rows, first, last);
    else
        reduce_rows(plan, call, rows, first, last);
}

/* ---- Moving ---------------------------------------------------------------------------------- */

/* What this rank contributes to the result of `rank`. */
static cv_portion operand_for(const cv_cut *cut, int rank)
{
    if (scatters(cut->call->signature.kind))
        return cv_cut_block(cut, CV_AREA_SEND, rank);
    return (cv_portion){CV_SEND, cut->count};
}

/* Every rank owns its own result. In the first slice, messages with no operand are sent too, so
 * that each pair compares its signatures. */
static void plan_one_round(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int me = cut->layout->rank, ranks = cut->layout->size;
    int operands = operands_of(cut->call, me, ranks);
    cv_portion own = operand_for(cut, me);
    table rows = {cv_plan_reserve(plan, own.count * (size_t)ranks), own.count};
    if (me < operands)
        cv_plan_move(plan, CV_STEP_COPY, row(plan, &rows, me), own.at, own.count);
    for (cv_tour tour = cv_tour_of(cut->layout); cv_tour_next(&tour, plan);) {
        cv_portion in = {row(plan, &rows, tour.from), tour.from < operands ? own.count : 0};
        cv_portion out = operand_for(cut, tour.to);
        if (me >= operands_of(cut->call, tour.to, ranks))
            out.count = 0;
        cv_cut_receive(cut, in, tour.from, ROUND_OPERANDS);
        cv_cut_send(cut, out, tour.to, ROUND_OPERANDS);
    }
    if (operands == 0)
        return;
    plan_reduction(plan, cut->call, &rows, operands - 1, operands - 1);
    cv_plan_move(plan, CV_STEP_DELIVER, CV_RECV, row(plan, &rows, operands - 1), own.count);
}

/* Empty unless `rank` is among the owners. */
static cv_portion shard_of(const cv_cut *cut, cv_place buffer, int rank)
{
    int owners = cut->strategy->owners;
    cv_range shard = rank < owners ? cv_range_part(cut->count, owners, rank) : (cv_range){0, 0};
    return (cv_portion){cv_plan_at(cut->plan, buffer, shard.first), shard.count};
}

static void hand_out(const cv_cut *cut, const table *rows)
{
    cv_plan *plan = cut->plan;
    int me = cut->layout->rank, ranks = cut->layout->size;
    int operands = operands_of(cut->call, me, ranks);
    for (cv_tour tour = cv_tour_of(cut->layout); cv_tour_next(&tour, plan);) {
        cv_portion in = shard_of(cut, CV_RECV, tour.from);
        int theirs = operands_of(cut->call, tour.to, ranks);
        if (operands > 0 && in.count > 0)
            cv_plan_receive(plan, in.at, in.count, tour.from, ROUND_RESULTS);
        if (theirs > 0 && rows->count > 0)
            cv_plan_send(plan, row(plan, rows, theirs - 1), rows->count, tour.to, ROUND_RESULTS);
    }
    if (operands > 0) {
        cv_plan_move(plan, CV_STEP_DELIVER, shard_of(cut, CV_RECV, me).at,
                     row(plan, rows, operands - 1), rows->count);
    }
}

/* The first few ranks each own a shard of the slice. */
static void plan_shards(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int me = cut->layout->rank, ranks = cut->layout->size;
    cv_portion own = shard_of(cut, CV_SEND, me);
    table rows = {cv_plan_reserve(plan, own.count * (size_t)ranks), own.count};
    cv_plan_move(plan, CV_STEP_COPY, row(plan, &rows, me), own.at, own.count);
    for (cv_tour tour = cv_tour_of(cut->layout); cv_tour_next(&tour, plan);) {
        cv_portion out = shard_of(cut, CV_SEND, tour.to);
        if (own.count > 0)
            cv_plan_receive(plan, row(plan, &rows, tour.from), own.count, tour.from,
                            ROUND_OPERANDS);
        if (out.count > 0)
            cv_plan_send(plan, out.at, out.count, tour.to, ROUND_OPERANDS);
    }
    plan_reduction(plan, cut->call, &rows, scans(cut->call) ? 0 : ranks - 1, ranks - 1);
    hand_out(cut, &rows);
}

static void plan_slice(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                       cv_range part)
{
    strategy->algorithm(&(cv_cut){.plan = plan,
                                  .strategy = strategy,
                                  .layout = strategy->layout,
                                  .call = call,
                                  .blocks = blocks_of(call),
                                  .first = part.first,
                                  .count = part.count});
}

static cv_strategy choose(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = &site->flat;
    const cv_blocks *blocks = blocks_of(call);
    size_t ranks = (size_t)layout->size, element = cv_collective_element(call);
    size_t shard_bytes = cv_min(SLICE_SEGMENTS * layout->segment / ranks, layout->segment);
    cv_strategy strategy = {.layout = layout,
                            .extent = blocks ? blocks->longest : call->signature.count,
                            .slice = cv_max(shard_bytes / element, 1),
                            .window = CV_MAX_WINDOW,
                            .irregular = blocks != NULL,
                            .algorithm = plan_one_round};
    size_t bytes = strategy.extent * element;
    bool small = ranks <= ONE_ROUND_RANKS && bytes <= cv_min(ONE_ROUND_BYTES / ranks, shard_bytes);

    /* With no elements there would be no shards, and nothing to carry the signatures. */
    if (small || bytes == 0 || scatters(call->signature.kind))
        return strategy;

    size_t worthwhile = bytes / cv_min(LEAST_SHARD_BYTES, strategy.slice * element);
    strategy.owners = (int)cv_min(cv_max(worthwhile, 1), ranks);
    strategy.slice *= (size_t)strategy.owners;
    strategy.algorithm = plan_shards;
    return strategy;
}

const cv_recipe cv_reproducible_recipe = {choose, plan_slice};
