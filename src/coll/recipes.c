#include "coll/recipes.h"

#include "coll/algorithms.h"
#include "coll/select.h"

/* Where data goes one way on a host, a shorter slice lets the reader start sooner. */
#define ONE_WAY_PARTS 4

/* Slices that start on a multiple of this many elements keep a buffer's alignment. */
#define GRAIN 64

static const cv_layout *layered(const cv_site *site, const cv_collective *call)
{
    return site->forced[call->signature.kind].flat ? &site->flat : &site->layout;
}

/* The same, unless sums over hosts would put the operands out of order. */
static const cv_layout *layered_in_order(const cv_site *site, const cv_collective *call)
{
    bool scrambles = cv_collective_ordered(call) && !site->layout.in_rank_order;
    return scrambles ? &site->flat : layered(site, call);
}

/* For a collective whose data is no less for passing through one rank of each host. */
static const cv_layout *one_host_or_flat(const cv_site *site, const cv_collective *call)
{
    return site->layout.hosts == 1 ? layered(site, call) : &site->flat;
}

static bool on_one_board(const cv_layout *layout)
{
    return layout->hosts == 1 && layout->size > 1;
}

static cv_strategy consult_table(const cv_site *site, const cv_layout *layout,
                                 const cv_collective *call)
{
    const cv_blocks *blocks = call->data;
    cv_strategy strategy = {.layout = layout,
                            .extent = blocks ? blocks->longest : call->signature.count,
                            .window = layout->hosts == 1 ? 2 : CV_MAX_WINDOW,
                            .may_deepen = layout->hosts > 1,
                            .irregular = blocks != NULL};
    cv_select_algorithms(&strategy, call->signature.kind, &site->forced[call->signature.kind],
                         strategy.extent * cv_collective_element(call));
    return strategy;
}

/* `bytes` is the most that a slice should take of one block. */
static cv_strategy settle(cv_strategy strategy, const cv_collective *call,
                          cv_algorithm_fn *algorithm, size_t bytes)
{
    size_t slice = bytes / cv_collective_element(call);
    strategy.slice = slice >= GRAIN ? slice / GRAIN * GRAIN : cv_max(1, slice);
    strategy.algorithm = algorithm;
    return strategy;
}

static size_t one_way_slice(const cv_layout *layout)
{
    return layout->hosts == 1 ? layout->segment / ONE_WAY_PARTS : layout->segment;
}

/* For an algorithm that puts a part of every block in one round of the feed. */
static size_t fed_slice(const cv_layout *layout)
{
    return layout->segment / (size_t)layout->size;
}

/* For one that puts them in a slot, or in scratch. */
static size_t packed_slice(const cv_layout *layout)
{
    return CV_SEGMENTS_PER_SLOT * layout->segment / (size_t)layout->size;
}

static cv_strategy choose_broadcast(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = layered(site, call);
    cv_strategy strategy = consult_table(site, layout, call);
    bool ring = strategy.among_hosts == CV_ALGORITHM_RING;
    bool pairwise = strategy.among_hosts == CV_ALGORITHM_PAIRWISE &&
                    strategy.extent * cv_collective_element(call) > layout->segment;
    if (layout->hosts < 3 || !(ring || pairwise))
        return settle(strategy, call, cv_broadcast_tree, one_way_slice(layout));

    /* These two cut a slice into parts, of a segment each unless the whole must fit the feed. */
    size_t parts = ring ? 2 : cv_min((size_t)layout->hosts - 1, CV_PLAN_LEGS);
    return settle(strategy, call, ring ? cv_broadcast_ring : cv_broadcast_pairwise,
                  layout->segment * (layout->most_seats == 1 ? parts : 1));
}

static cv_strategy choose_reduce(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = layered_in_order(site, call);
    cv_strategy strategy = consult_table(site, layout, call);
    if (cv_collective_ordered(call))
        strategy.among_hosts = CV_ALGORITHM_TREE;
    if (on_one_board(layout) && strategy.on_host == CV_ALGORITHM_SHARDED)
        return settle(strategy, call, cv_reduce_sharded, layout->segment);
    return settle(strategy, call, cv_reduce_tree, one_way_slice(layout));
}

static cv_strategy choose_scan(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = one_host_or_flat(site, call);
    cv_strategy strategy = consult_table(site, layout, call);
    cv_algorithm_fn *algorithm;
    if (on_one_board(layout))
        algorithm = strategy.on_host == CV_ALGORITHM_RELAY ? cv_scan_relay : cv_scan_direct;
    else
        algorithm = strategy.among_hosts == CV_ALGORITHM_CHAIN ? cv_scan_chain : cv_scan_doubling;
    return settle(strategy, call, algorithm, one_way_slice(layout));
}

static cv_strategy choose_reduce_scatter(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = layered_in_order(site, call);
    if (on_one_board(layout))
        return settle(consult_table(site, layout, call), call, cv_reduce_scatter_direct,
                      fed_slice(layout));

    if (packed_slice(layout) < cv_collective_element(call))
        layout = &site->flat;
    cv_strategy strategy = consult_table(site, layout, call);
    if (cv_collective_ordered(call))
        strategy.among_hosts = CV_ALGORITHM_PAIRWISE;
    size_t slice = layout->most_seats > 1 ? packed_slice(layout) : layout->segment;
    /* The fullest host gets a share of its size from every host. */
    if (strategy.among_hosts == CV_ALGORITHM_PAIRWISE)
        slice = CV_SEGMENTS_PER_SLOT * layout->segment / (size_t)layout->hosts /
                (size_t)layout->most_seats;
    return settle(strategy, call, cv_reduce_scatter_layered, slice);
}

static cv_strategy choose_allgather(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = layered(site, call);
    cv_strategy strategy = consult_table(site, layout, call);
    if (on_one_board(layout))
        return settle(strategy, call, cv_allgather_direct, layout->segment);
    size_t slice = layout->segment;
    if (strategy.among_hosts == CV_ALGORITHM_BRUCK)
        slice = cv_min(slice, packed_slice(layout));
    return settle(strategy, call, cv_allgather_layered, slice);
}

static cv_strategy choose_alltoall(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = one_host_or_flat(site, call);
    cv_strategy strategy = consult_table(site, layout, call);
    if (on_one_board(layout))
        return settle(strategy, call, cv_alltoall_direct, fed_slice(layout));
    if (strategy.among_hosts == CV_ALGORITHM_BRUCK)
        return settle(strategy, call, cv_alltoall_bruck, packed_slice(layout));
    return settle(strategy, call, cv_alltoall_pairwise, layout->segment);
}

static size_t longest_block(const cv_collective *call)
{
    return ((const cv_blocks *)call->data)->longest;
}

/* Ranks differ in their longest blocks, so nothing that they must agree on depends on those. */
static cv_strategy choose_alltoallv(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = one_host_or_flat(site, call);
    cv_strategy strategy = {.layout = layout, .window = CV_MAX_WINDOW, .irregular = true};
    if (!on_one_board(layout)) {
        strategy.extent = longest_block(call) + 1; /* room for an empty last message */
        return settle(strategy, call, cv_alltoall_pairwise, layout->segment);
    }
    strategy.learned_extent = longest_block;
    strategy.window = 1;
    return settle(strategy, call, cv_alltoallv_direct, cv_alltoallv_direct_slice(layout));
}

static cv_strategy choose_gather(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = one_host_or_flat(site, call);
    cv_strategy strategy = consult_table(site, layout, call);
    if (on_one_board(layout))
        return settle(strategy, call, cv_gather_direct, one_way_slice(layout));
    if (strategy.among_hosts == CV_ALGORITHM_TREE)
        return settle(strategy, call, cv_gather_tree, packed_slice(layout));
    return settle(strategy, call, cv_gather_linear, layout->segment);
}

static cv_strategy choose_scatter(const cv_site *site, const cv_collective *call)
{
    const cv_layout *layout = one_host_or_flat(site, call);
    cv_strategy strategy = consult_table(site, layout, call);
    if (on_one_board(layout))
        return settle(strategy, call, cv_scatter_direct,
                      cv_min(one_way_slice(layout), fed_slice(layout)));
    if (strategy.among_hosts == CV_ALGORITHM_TREE)
        return settle(strategy, call, cv_scatter_tree, packed_slice(layout));
    return settle(strategy, call, cv_scatter_linear, layout->segment);
}

const cv_recipe cv_broadcast_recipe = {choose_broadcast, cv_cut_plan};
const cv_recipe cv_reduce_recipe = {choose_reduce, cv_cut_plan};
const cv_recipe cv_scan_recipe = {choose_scan, cv_cut_plan};
const cv_recipe cv_reduce_scatter_recipe = {choose_reduce_scatter, cv_cut_plan};
const cv_recipe cv_allgather_recipe = {choose_allgather, cv_cut_plan};
const cv_recipe cv_alltoall_recipe = {choose_alltoall, cv_cut_plan};
const cv_recipe cv_alltoallv_recipe = {choose_alltoallv, cv_cut_plan};
const cv_recipe cv_gather_recipe = {choose_gather, cv_cut_plan};
const cv_recipe cv_scatter_recipe = {choose_scatter, cv_cut_plan};
