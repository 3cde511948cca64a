/*
 * The sum of what each rank's data is compressed to. A sum is never compressed again, since that
 * would lose what no residual keeps. Of three routes, a call takes the one on which the busiest
 * host sends least:
 *
 *   direct   every rank sends every other its encoding, and each adds them all up;
 *   sharded  each run has an owner, who adds up its encodings and sends the sums out as floats;
 *   plain    each rank decodes its own encoding, and an ordinary allreduce follows.
 */
#include "coll/select.h"
#include "coll/training.h"

/* The ranks times the elements in a run, which bounds a slice's scratch. */
#define SLICE_ELEMENTS ((size_t)1 << 19)

enum {
    ROUND_ENCODINGS,
    ROUND_SUMS
};

static size_t run_length(int ranks)
{
    size_t share = SLICE_ELEMENTS / (size_t)ranks / CV_RUN_GRAIN * CV_RUN_GRAIN;
    return cv_min(cv_max(share, CV_RUN_GRAIN), CV_RUN_MAX);
}

cv_range cv_compressed_runs(const cv_collective *call, cv_range part)
{
    size_t run = run_length(call->request.group->size), count = call->signature.count;
    size_t first = cv_min((part.first + run - 1) / run * run, count);
    size_t end = cv_min((part.first + part.count + run - 1) / run * run, count);
    return (cv_range){first, end - first};
}

/* ---- Steps ----------------------------------------------------------------------------------- */

static bool survey(const cv_collective *call)
{
    cv_compressed *job = call->data;
    if (!job->compression) {
        job->compression =
            cv_compression_start(job->memory, job->compressor, job->send, job->residual,
                                 call->signature.count, call->signature.sequence);
    }
    return cv_compression_survey(job->compression);
}

static covey_status undecodable(const cv_collective *call, int sender, cv_error *error)
{
    const cv_group *group = call->request.group;
    return cv_blame(error, COVEY_ERR_SYSTEM, cv_group_world_rank(group, sender),
                    "rank %d could not decode the compressed data of %s",
                    cv_group_world_rank(group, group->rank),
                    cv_card_name(cv_group_card(group, sender)).text);
}

static covey_status encode_run(const cv_collective *call, cv_run run, cv_parcel *parcel,
                               cv_error *error)
{
    const cv_compressed *job = call->data;
    if (cv_compression_encode(job->compression, run, parcel->data, &parcel->bytes))
        return COVEY_OK;
    return undecodable(call, call->request.group->rank, error);
}

static covey_status add_run(const cv_collective *call, cv_run run, const cv_parcel *parcel,
                            int sender, cv_error *error)
{
    const cv_compressed *job = call->data;
    float *sums = (void *)cv_buffer_at(&call->recv, run.first * sizeof *sums);
    if (cv_compression_decode_add(job->compression, run, parcel->data, parcel->bytes, sums))
        return COVEY_OK;
    return undecodable(call, sender, error);
}

static void clear_run(const cv_collective *call, cv_run run)
{
    memset(cv_buffer_at(&call->recv, run.first * sizeof(float)), 0, run.count * sizeof(float));
}

/* The next three are given their run as `count` elements at `b`, a place in `recv`. */
static cv_run run_of(const cv_work *work)
{
    return (cv_run){(size_t)(work->b - work->call->recv.base) / sizeof(float), work->count};
}

static covey_status encode(const cv_work *work, cv_error *error)
{
    return encode_run(work->call, run_of(work), (void *)work->out, error);
}

static covey_status add(const cv_work *work, cv_error *error)
{
    if (work->rank == 0)
        clear_run(work->call, run_of(work));
    return add_run(work->call, run_of(work), (const void *)work->a, work->rank, error);
}

/* Rounds whole runs of this rank's data into `recv`, until they cover the slice. */
static covey_status round_slice(const cv_work *work, cv_error *error)
{
    const cv_collective *call = work->call;
    const cv_group *group = call->request.group;
    cv_compressed *job = call->data;
    cv_parcel *parcel = (void *)work->out;
    while (job->rounded < work->first + work->count) {
        size_t left = call->signature.count - job->rounded;
        cv_run run = {job->rounded, cv_min(left, run_length(group->size))};
        CV_TRY(encode_run(call, run, parcel, error));
        clear_run(call, run);
        CV_TRY(add_run(call, run, parcel, group->rank, error));
        job->rounded += run.count;
    }
    return COVEY_OK;
}

/* Even a sum is divided, by one, since that gives every processor the same NaN. */
static covey_status finish(const cv_work *work, cv_error *error)
{
    (void)error;
    int divisor = work->call->signature.op == COVEY_AVG ? work->call->request.group->size : 1;
    cv_divide(work->kernels, COVEY_F32, work->out, work->count, divisor);
    return COVEY_OK;
}

/* ---- Plans, which count in bytes ------------------------------------------------------------- */

/* Room for encodings of one length. */
typedef struct shelf {
    cv_place start;
    size_t most, stride;
} shelf;

static shelf reserve(cv_plan *plan, const cv_collective *call, size_t count, int parcels)
{
    const cv_compressed *job = call->data;
    size_t most = count ? cv_compressor_most_bytes(job->compressor, count) : 0;
    if (most > CV_ENCODED_MAX) {
        plan->failed = true;
        most = 0;
    }
    size_t stride = (sizeof(cv_parcel) + most + CV_CACHE_LINE - 1) / CV_CACHE_LINE * CV_CACHE_LINE;
    return (shelf){cv_plan_reserve(plan, stride * (size_t)parcels), most, stride};
}

static cv_place parcel_at(const cv_plan *plan, const shelf *parcels, int index)
{
    return cv_plan_at(plan, parcels->start, parcels->stride * (size_t)index);
}

static cv_place place_of(cv_range run)
{
    return (cv_place){.area = CV_AREA_RECV, .offset = run.first * sizeof(float)};
}

static void plan_encode(cv_plan *plan, cv_place parcel, cv_range run)
{
    cv_plan_call(plan, encode, parcel, cv_plan_memory(NULL), place_of(run), run.count, 0);
}

static void plan_sum(cv_plan *plan, const shelf *parcels, int ranks, cv_range run)
{
    const cv_place none = cv_plan_memory(NULL);
    for (int rank = 0; rank < ranks; rank++)
        cv_plan_call(plan, add, none, parcel_at(plan, parcels, rank), place_of(run), run.count,
                     rank);
    cv_plan_call(plan, finish, place_of(run), none, none, run.count, 0);
}

static void plan_direct(cv_plan *plan, const cv_layout *layout, const cv_collective *call,
                        size_t count)
{
    cv_range run = {0, count};
    shelf parcels = reserve(plan, call, count, layout->size);
    cv_place mine = parcel_at(plan, &parcels, layout->rank);
    plan_encode(plan, mine, run);
    for (cv_tour tour = cv_tour_of(layout); cv_tour_next(&tour, plan);) {
        cv_plan_receive_parcel(plan, parcel_at(plan, &parcels, tour.from), parcels.most, tour.from,
                               ROUND_ENCODINGS);
        cv_plan_send_parcel(plan, mine, tour.to, ROUND_ENCODINGS);
    }
    plan_sum(plan, &parcels, layout->size, run);
}

/* Empty if the slice ends before it. */
static cv_range run_owned_by(int owner, int ranks, size_t count)
{
    size_t first = cv_min((size_t)owner * run_length(ranks), count);
    return (cv_range){first, cv_min(run_length(ranks), count - first)};
}

static void plan_sums_out(cv_plan *plan, const cv_layout *layout, size_t count)
{
    cv_range mine = run_owned_by(layout->rank, layout->size, count);
    for (cv_tour tour = cv_tour_of(layout); cv_tour_next(&tour, plan);) {
        cv_range theirs = run_owned_by(tour.from, layout->size, count);
        if (theirs.count > 0)
            cv_plan_receive(plan, place_of(theirs), theirs.count * sizeof(float), tour.from,
                            ROUND_SUMS);
        if (mine.count > 0)
            cv_plan_send(plan, place_of(mine), mine.count * sizeof(float), tour.to, ROUND_SUMS);
    }
}

/* A codec's lengths need not grow with the count, so this is the longer of a buffer's two. */
static size_t roomiest_run(const cv_collective *call, int ranks)
{
    const cv_compressed *job = call->data;
    size_t count = call->signature.count, whole = run_length(ranks), rest = count % whole;
    if (count < whole)
        return count;
    return rest > 0 && cv_compressor_most_bytes(job->compressor, rest) >
                           cv_compressor_most_bytes(job->compressor, whole)
               ? rest
               : whole;
}

static void plan_sharded(cv_plan *plan, const cv_layout *layout, const cv_collective *call,
                         size_t count)
{
    int ranks = layout->size, me = layout->rank;
    cv_range mine = run_owned_by(me, ranks, count);
    shelf outgoing = reserve(plan, call, roomiest_run(call, ranks), ranks);
    shelf incoming = reserve(plan, call, mine.count, ranks);
    for (int owner = 0; owner < ranks; owner++) {
        cv_range run = run_owned_by(owner, ranks, count);
        if (run.count > 0)
            plan_encode(plan, parcel_at(plan, owner == me ? &incoming : &outgoing, owner), run);
    }
    for (cv_tour tour = cv_tour_of(layout); cv_tour_next(&tour, plan);) {
        if (mine.count > 0)
            cv_plan_receive_parcel(plan, parcel_at(plan, &incoming, tour.from), incoming.most,
                                   tour.from, ROUND_ENCODINGS);
        if (run_owned_by(tour.to, ranks, count).count > 0)
            cv_plan_send_parcel(plan, parcel_at(plan, &outgoing, tour.to), tour.to,
                                ROUND_ENCODINGS);
    }
    if (mine.count > 0)
        plan_sum(plan, &incoming, ranks, mine);
    plan_sums_out(plan, layout, count);
}

/* Each slice encodes before its first wait, so runs are encoded in order. */
static void plan_slice(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                       cv_range part)
{
    const cv_place none = cv_plan_memory(NULL);
    plan->element = 1;
    if (strategy->inner) {
        shelf parcel = reserve(plan, call, roomiest_run(call, strategy->layout->size), 1);
        cv_plan_call(plan, round_slice, parcel.start, none, none, part.count, 0);
        plan->element = sizeof(float);
        strategy->inner->plan(plan, strategy, call, part);
    } else if (strategy->among_hosts == CV_ALGORITHM_SHARDED) {
        plan_sharded(plan, strategy->layout, call, part.count);
    } else {
        plan_direct(plan, strategy->layout, call, part.count);
    }
}

/* ---- The route ------------------------------------------------------------------------------- */

/* CV_ALGORITHM_AUTOMATIC stands for the plain one. */
static cv_algorithm cheapest_route(const cv_site *site, const cv_collective *call)
{
    const cv_compressed *job = call->data;
    if (call->signature.count == 0)
        return CV_ALGORITHM_AUTOMATIC;

    /* On one host, what counts is the traffic through memory. */
    bool one_host = site->layout.hosts == 1;
    const cv_layout *layout = one_host || site->reproducible ? &site->flat : &site->layout;
    uint64_t ranks = (uint64_t)layout->size, hosts = (uint64_t)layout->hosts;
    uint64_t seats = (uint64_t)layout->most_seats, pairs = seats * (ranks - seats);
    uint64_t encoded = cv_compressor_typical_bytes(job->compressor, CV_RUN_MAX);
    uint64_t floats = CV_RUN_MAX * sizeof(float);

    uint64_t direct = pairs * encoded, plain = 2 * (hosts - 1) * floats / hosts;
    uint64_t sharded = one_host ? UINT64_MAX : pairs * (encoded + floats) / ranks;
    if (direct <= cv_min(sharded, plain))
        return CV_ALGORITHM_DIRECT;
    return sharded < plain ? CV_ALGORITHM_SHARDED : CV_ALGORITHM_AUTOMATIC;
}

static cv_strategy choose(const cv_site *site, const cv_collective *call)
{
    int ranks = site->flat.size;
    cv_algorithm route = cheapest_route(site, call);
    cv_strategy strategy = {.layout = &site->flat,
                            .extent = call->signature.count,
                            .slice = run_length(ranks),
                            .window = ranks <= 4 ? CV_MAX_WINDOW : CV_MAX_WINDOW / 2,
                            .among_hosts = route};
    if (route == CV_ALGORITHM_SHARDED)
        strategy.slice *= (size_t)ranks;
    if (route == CV_ALGORITHM_AUTOMATIC) {
        const cv_recipe *inner = cv_select_recipe(site, CV_ALLREDUCE);
        strategy = inner->choose(site, call);
        strategy.inner = inner;
    }
    strategy.irregular = true;
    strategy.prepare = survey;
    return strategy;
}

const cv_recipe cv_allreduce_compressed_recipe = {choose, plan_slice};
