/*
 * Every reduction in one order: ((rank 0 op rank 1) op rank 2) and so on, with half types widened
 * on the way and rounded once. No partial result ever travels. Each element has an owner, who
 * collects it from every rank, reduces it, and hands out what the others are due; so a rank moves
 * the bytes that it would in a ring, and it makes no difference who the owner is.
 */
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

static const cv_place send = {.area = CV_AREA_SEND}, recv = {.area = CV_AREA_RECV};

bool cv_reproducible_covers(cv_collective_kind kind)
{
    return kind == CV_ALLREDUCE || kind == CV_REDUCE || kind == CV_SCAN || kind == CV_EXSCAN;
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

static covey_status divide(const cv_work *work, cv_error *error)
{
    (void)error;
    cv_divide(work->kernels, work->call->signature.dtype, work->out, work->count, work->rank);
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
    const cv_place none = cv_plan_memory(NULL);
    if (first == 0)
        cv_plan_move(plan, CV_STEP_ADOPT, rows->start, rows->start, rows->count);
    for (int r = 1; r <= last; r++) {
        cv_plan_reduce(plan, row(plan, rows, r), row(plan, rows, r - 1), row(plan, rows, r),
                       rows->count);
    }
    for (int r = first; r <= last && call->signature.op == COVEY_AVG; r++)
        cv_plan_call(plan, divide, row(plan, rows, r), none, none, rows->count, r + 1);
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

/* Every rank that is due a result collects its operands. The other messages are sent too, but
 * empty, so that each pair compares its signatures. */
static void plan_one_round(cv_plan *plan, const cv_layout *layout, const cv_collective *call,
                           size_t count)
{
    int me = layout->rank, ranks = layout->size, operands = operands_of(call, me, ranks);
    table rows = {cv_plan_reserve(plan, count * (size_t)ranks), count};
    if (me < operands)
        cv_plan_move(plan, CV_STEP_COPY, row(plan, &rows, me), send, count);
    for (cv_tour tour = cv_tour_of(layout); cv_tour_next(&tour, plan);) {
        cv_plan_receive(plan, row(plan, &rows, tour.from), tour.from < operands ? count : 0,
                        tour.from, ROUND_OPERANDS);
        cv_plan_send(plan, send, me < operands_of(call, tour.to, ranks) ? count : 0, tour.to,
                     ROUND_OPERANDS);
    }
    if (operands == 0)
        return;
    plan_reduction(plan, call, &rows, operands - 1, operands - 1);
    cv_plan_move(plan, CV_STEP_DELIVER, recv, row(plan, &rows, operands - 1), count);
}

static void hand_out(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                     const table *rows, size_t count)
{
    const cv_layout *layout = strategy->layout;
    int me = layout->rank, owners = strategy->owners;
    int operands = operands_of(call, me, layout->size);
    for (cv_tour tour = cv_tour_of(layout); cv_tour_next(&tour, plan);) {
        int theirs = operands_of(call, tour.to, layout->size);
        if (operands > 0 && tour.from < owners) {
            cv_range shard = cv_range_part(count, owners, tour.from);
            cv_plan_receive(plan, cv_plan_at(plan, recv, shard.first), shard.count, tour.from,
                            ROUND_RESULTS);
        }
        if (theirs > 0 && me < owners)
            cv_plan_send(plan, row(plan, rows, theirs - 1), rows->count, tour.to, ROUND_RESULTS);
    }
    if (operands > 0 && me < owners) {
        cv_place place = cv_plan_at(plan, recv, cv_range_part(count, owners, me).first);
        cv_plan_move(plan, CV_STEP_DELIVER, place, row(plan, rows, operands - 1), rows->count);
    }
}

static void plan_shards(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                        size_t count)
{
    const cv_layout *layout = strategy->layout;
    int me = layout->rank, ranks = layout->size, owners = strategy->owners;
    cv_range mine = me < owners ? cv_range_part(count, owners, me) : (cv_range){0, 0};
    table rows = {cv_plan_reserve(plan, mine.count * (size_t)ranks), mine.count};
    cv_plan_move(plan, CV_STEP_COPY, row(plan, &rows, me), cv_plan_at(plan, send, mine.first),
                 mine.count);
    for (cv_tour tour = cv_tour_of(layout); cv_tour_next(&tour, plan);) {
        if (me < owners)
            cv_plan_receive(plan, row(plan, &rows, tour.from), mine.count, tour.from,
                            ROUND_OPERANDS);
        if (tour.to < owners) {
            cv_range shard = cv_range_part(count, owners, tour.to);
            cv_plan_send(plan, cv_plan_at(plan, send, shard.first), shard.count, tour.to,
                         ROUND_OPERANDS);
        }
    }
    plan_reduction(plan, call, &rows, scans(call) ? 0 : ranks - 1, ranks - 1);
    hand_out(plan, strategy, call, &rows, count);
}

static void plan_slice(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                       cv_range part)
{
    if (strategy->owners == 0)
        plan_one_round(plan, strategy->layout, call, part.count);
    else
        plan_shards(plan, strategy, call, part.count);
}

static cv_strategy choose(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = &site->flat;
    size_t ranks = (size_t)layout->size, element = cv_collective_element(call);
    size_t count = call->signature.count, bytes = count * element;
    size_t shard_bytes = cv_min(SLICE_SEGMENTS * layout->segment / ranks, layout->segment);
    size_t shard = cv_max(shard_bytes / element, 1);
    cv_strategy strategy = {
        .layout = layout, .extent = count, .slice = shard, .window = CV_MAX_WINDOW};
    if (ranks <= ONE_ROUND_RANKS && bytes <= cv_min(ONE_ROUND_BYTES / ranks, shard_bytes))
        return strategy;

    size_t worthwhile = bytes / cv_min(LEAST_SHARD_BYTES, shard * element);
    strategy.owners = (int)cv_min(cv_max(worthwhile, 1), ranks);
    strategy.slice = shard * (size_t)strategy.owners;
    return strategy;
}

const cv_recipe cv_reproducible_recipe = {choose, plan_slice};
