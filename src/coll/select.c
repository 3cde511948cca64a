#include "coll/select.h"

#include <limits.h>
#include <stdio.h>

#include "base/span.h"
#include "coll/recipes.h"
#include "coll/training.h"

#define ANY_SIZE SIZE_MAX

typedef struct rule {
    int most_ranks;
    size_t most_bytes; /* with segments of the default size; they scale with the setting */
    cv_algorithm algorithm;
} rule;

#define DEFAULT_SEGMENT (256 * CV_KIB)

/* The first row that fits wins. */
static const rule within_rules[] = {
    {2, 32 * CV_KIB, CV_ALGORITHM_DIRECT},
    {8, 8 * CV_KIB, CV_ALGORITHM_DIRECT},
    {INT_MAX, 512, CV_ALGORITHM_DIRECT},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_SHARDED},
};

static const rule across_rules[] = {
    {0, 0, CV_ALGORITHM_PAIRWISE}, /* only when forced: it needs cables between every pair */
    {2, 128 * CV_KIB, CV_ALGORITHM_DOUBLING},
    {INT_MAX, 32 * CV_KIB, CV_ALGORITHM_DOUBLING},
    {3, ANY_SIZE, CV_ALGORITHM_RING},
    {INT_MAX, 512 * CV_KIB, CV_ALGORITHM_HALVING},
    {64, ANY_SIZE, CV_ALGORITHM_RING},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_HALVING},
};

/* Those two are allreduce's. In the rest, sizes are of one rank's block. */
static const rule only_direct[] = {
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_DIRECT},
};

static const rule broadcast_across[] = {
    {0, 0, CV_ALGORITHM_PAIRWISE}, /* only when forced, as for allreduce */
    {0, 0, CV_ALGORITHM_RING},
    {2, ANY_SIZE, CV_ALGORITHM_TREE},
    {INT_MAX, 512 * CV_KIB, CV_ALGORITHM_TREE},
    {16, ANY_SIZE, CV_ALGORITHM_CHAIN},
    {256, 12 * CV_MIB, CV_ALGORITHM_TREE},
    {256, ANY_SIZE, CV_ALGORITHM_CHAIN},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_TREE},
};

static const rule reduce_across[] = {
    {2, ANY_SIZE, CV_ALGORITHM_TREE},    {INT_MAX, 512 * CV_KIB, CV_ALGORITHM_TREE},
    {16, ANY_SIZE, CV_ALGORITHM_CHAIN},  {256, 32 * CV_MIB, CV_ALGORITHM_TREE},
    {256, ANY_SIZE, CV_ALGORITHM_CHAIN}, {INT_MAX, ANY_SIZE, CV_ALGORITHM_TREE},
};

static const rule reduce_within[] = {
    {4, ANY_SIZE, CV_ALGORITHM_DIRECT},
    {INT_MAX, 32 * CV_KIB, CV_ALGORITHM_DIRECT},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_SHARDED},
};

static const rule scan_within[] = {
    {2, ANY_SIZE, CV_ALGORITHM_DIRECT},
    {8, CV_KIB, CV_ALGORITHM_DIRECT},
    {INT_MAX, 128, CV_ALGORITHM_DIRECT},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_RELAY},
};

static const rule scan_across[] = {
    {3, ANY_SIZE, CV_ALGORITHM_CHAIN},
    {INT_MAX, 512 * CV_KIB, CV_ALGORITHM_DOUBLING},
    {64, ANY_SIZE, CV_ALGORITHM_CHAIN},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_DOUBLING},
};

static const rule reduce_scatter_across[] = {
    {2, ANY_SIZE, CV_ALGORITHM_RING},
    {64, 32 * CV_KIB, CV_ALGORITHM_PAIRWISE},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_RING},
};

static const rule allgather_across[] = {
    {0, 0, CV_ALGORITHM_PAIRWISE}, /* likewise only when forced */
    {2, ANY_SIZE, CV_ALGORITHM_RING},
    {INT_MAX, 16 * CV_KIB, CV_ALGORITHM_BRUCK},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_RING},
};

static const rule alltoall_across[] = {
    {8, ANY_SIZE, CV_ALGORITHM_PAIRWISE},
    {INT_MAX, 512, CV_ALGORITHM_BRUCK},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_PAIRWISE},
};

static const rule star_across[] = {
    {8, ANY_SIZE, CV_ALGORITHM_LINEAR},
    {INT_MAX, 2 * CV_KIB, CV_ALGORITHM_TREE},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_LINEAR},
};

/* On a sparse topology these take the place of the above, and use only neighbours. */
static const rule only_ring[] = {{INT_MAX, ANY_SIZE, CV_ALGORITHM_RING}};
static const rule only_chain[] = {{INT_MAX, ANY_SIZE, CV_ALGORITHM_CHAIN}};
static const rule only_tree[] = {{INT_MAX, ANY_SIZE, CV_ALGORITHM_TREE}};

/* A slice that goes both ways lasts a whole lap, so on a long ring the window would run out. */
static const rule broadcast_on_circle[] = {
    {INT_MAX, 512 * CV_KIB, CV_ALGORITHM_CHAIN},
    {16, ANY_SIZE, CV_ALGORITHM_RING},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_CHAIN},
};

static const rule allreduce_on_cube[] = {
    {INT_MAX, 32 * CV_KIB, CV_ALGORITHM_DOUBLING},
    {INT_MAX, ANY_SIZE, CV_ALGORITHM_HALVING},
};

static const struct {
    const rule *on_circle, *on_cube;
} among_neighbours[CV_COLLECTIVE_KINDS] = {
    [CV_ALLREDUCE] = {only_ring, allreduce_on_cube},
    [CV_BROADCAST] = {broadcast_on_circle, only_tree},
    [CV_REDUCE] = {only_chain, only_tree},
    [CV_SCAN] = {only_chain, NULL},
    [CV_REDUCE_SCATTER] = {only_ring, NULL},
    [CV_ALLGATHER] = {only_ring, NULL},
};

typedef struct collective {
    const cv_recipe *recipe;
    const rule *within, *across; /* on a host, and between hosts */
    cv_collective_kind follows;  /* takes that one's rules and setting in place of its own */
} collective;

static const collective collectives[CV_COLLECTIVE_KINDS] = {
    [CV_BARRIER] = {&cv_allreduce_recipe, .follows = CV_ALLREDUCE},
    [CV_SPLIT] = {&cv_allreduce_recipe, .follows = CV_ALLREDUCE},
    [CV_DUPLICATE] = {&cv_allreduce_recipe, .follows = CV_ALLREDUCE},
    [CV_ALLREDUCE_MANY] = {.recipe = &cv_allreduce_many_recipe},
    [CV_ALLREDUCE_COMPRESSED] = {.recipe = &cv_allreduce_compressed_recipe},
    [CV_SUBGROUP] = {&cv_allreduce_recipe, .follows = CV_ALLREDUCE},
    [CV_RESIZE] = {&cv_allreduce_recipe, .follows = CV_ALLREDUCE},
    [CV_RECOVER] = {&cv_allreduce_recipe, .follows = CV_ALLREDUCE},
    [CV_ALLREDUCE] = {&cv_allreduce_recipe, .within = within_rules, .across = across_rules},
    [CV_BROADCAST] = {&cv_broadcast_recipe, .within = only_direct, .across = broadcast_across},
    [CV_REDUCE] = {&cv_reduce_recipe, .within = reduce_within, .across = reduce_across},
    [CV_SCAN] = {&cv_scan_recipe, .within = scan_within, .across = scan_across},
    [CV_REDUCE_SCATTER] = {&cv_reduce_scatter_recipe, .within = only_direct,
                           .across = reduce_scatter_across},
    [CV_ALLGATHER] = {&cv_allgather_recipe, .within = only_direct, .across = allgather_across},
    [CV_ALLTOALL] = {&cv_alltoall_recipe, .within = only_direct, .across = alltoall_across},
    [CV_GATHER] = {&cv_gather_recipe, .within = only_direct, .across = star_across},
    [CV_SCATTER] = {&cv_scatter_recipe, .within = only_direct, .across = star_across},
    [CV_EXSCAN] = {&cv_scan_recipe, .follows = CV_SCAN},
    [CV_REDUCE_SCATTERV] = {&cv_reduce_scatter_recipe, .follows = CV_REDUCE_SCATTER},
    [CV_ALLGATHERV] = {&cv_allgather_recipe, .follows = CV_ALLGATHER},
    [CV_GATHERV] = {&cv_gather_recipe, .follows = CV_GATHER},
    [CV_SCATTERV] = {&cv_scatter_recipe, .follows = CV_SCATTER},
    [CV_ALLTOALLV] = {&cv_alltoallv_recipe, .follows = CV_ALLTOALL},
};

static const struct {
    const char *name;
    cv_across_fn *across; /* what it is in an allreduce */
} algorithms[CV_ALGORITHMS] = {
    [CV_ALGORITHM_DIRECT] = {"direct", NULL},
    [CV_ALGORITHM_SHARDED] = {"sharded", NULL},
    [CV_ALGORITHM_RELAY] = {"relay", NULL},
    [CV_ALGORITHM_DOUBLING] = {"doubling", cv_allreduce_doubling},
    [CV_ALGORITHM_HALVING] = {"halving", cv_allreduce_halving},
    [CV_ALGORITHM_RING] = {"ring", cv_allreduce_ring},
    [CV_ALGORITHM_TREE] = {"tree", NULL},
    [CV_ALGORITHM_CHAIN] = {"chain", NULL},
    [CV_ALGORITHM_BRUCK] = {"bruck", NULL},
    [CV_ALGORITHM_PAIRWISE] = {"pairwise", cv_allreduce_pairwise},
    [CV_ALGORITHM_LINEAR] = {"linear", NULL},
    [CV_ALGORITHM_FLAT] = {"flat", NULL},
};

const cv_recipe *cv_select_recipe(const cv_site *site, cv_collective_kind kind)
{
    if (site->reproducible && cv_reproducible_covers(kind))
        return &cv_reproducible_recipe;
    return collectives[kind].recipe;
}

static cv_algorithm pick(const rule *rules, cv_algorithm forced, int ranks, size_t bytes,
                         size_t segment)
{
    if (forced != CV_ALGORITHM_AUTOMATIC)
        return forced;
    for (const rule *row = rules;; row++) {
        if (ranks <= row->most_ranks &&
            (row->most_bytes == ANY_SIZE || bytes <= row->most_bytes * segment / DEFAULT_SEGMENT))
            return row->algorithm;
    }
}

static const rule *rules_across(const cv_layout *layout, unsigned kind)
{
    const rule *rules = NULL;
    if (layout->shape == CV_SHAPE_CIRCLE)
        rules = among_neighbours[kind].on_circle;
    else if (layout->shape == CV_SHAPE_HYPERCUBE)
        rules = among_neighbours[kind].on_cube;
    return rules ? rules : collectives[kind].across;
}

void cv_select_algorithms(cv_strategy *strategy, unsigned kind, const cv_forced *forced,
                          size_t bytes)
{
    const cv_layout *layout = strategy->layout;
    if (collectives[kind].follows)
        kind = collectives[kind].follows;
    strategy->on_host =
        pick(collectives[kind].within, forced->within, layout->most_seats, bytes, layout->segment);
    strategy->among_hosts =
        pick(rules_across(layout, kind), forced->across, layout->hosts, bytes, layout->segment);
}

static cv_strategy on_one_host(const cv_layout *layout, cv_algorithm within)
{
    return (cv_strategy){.owners = within == CV_ALGORITHM_DIRECT ? 0 : layout->seats,
                         .slice = layout->segment,
                         .window = 2};
}

/* A slice is as large as keeps each message to a segment, and fits the board. */
static cv_strategy on_many_hosts(const cv_layout *layout, const cv_forced *forced,
                                 cv_algorithm within, size_t bytes)
{
    size_t segment = layout->segment, hosts = (size_t)layout->hosts;
    size_t slot = layout->most_seats > 1 ? CV_SEGMENTS_PER_SLOT * segment : SIZE_MAX;

    /* More owners mean more senders but shorter messages, which stop paying at about this length.
     */
    size_t worthwhile = cv_min(bytes, slot) / hosts / (segment / 8);
    size_t owners = within == CV_ALGORITHM_DIRECT ? 1 : cv_max(1, worthwhile);
    owners = cv_min(owners, (size_t)layout->fewest_seats);

    cv_algorithm across = pick(rules_across(layout, CV_ALLREDUCE), forced->across, layout->hosts,
                               bytes / owners, segment);
    size_t slice = owners * segment;
    if (across == CV_ALGORITHM_RING || across == CV_ALGORITHM_PAIRWISE) {
        slice *= hosts * (size_t)layout->peers.ways;
        /* Half a segment goes unannounced: a round trip less, if one window holds the call. */
        if (bytes <= CV_MAX_WINDOW * (slice / 2))
            slice /= 2;
    } else if (across == CV_ALGORITHM_HALVING) {
        slice *= 4;
    }
    return (cv_strategy){.across = algorithms[across].across,
                         .owners = (int)owners,
                         .slice = cv_min(slice, slot),
                         .window = CV_MAX_WINDOW,
                         .may_deepen = true};
}

cv_strategy cv_select_allreduce(const cv_layout *layout, const cv_forced *forced, size_t count,
                                size_t element, bool average)
{
    size_t bytes = count * element;
    cv_algorithm within =
        pick(within_rules, forced->within, layout->most_seats, bytes, layout->segment);
    cv_strategy strategy = layout->hosts == 1 ? on_one_host(layout, within)
                                              : on_many_hosts(layout, forced, within, bytes);
    strategy.slice /= element;
    strategy.average = average;
    strategy.layout = layout;
    strategy.extent = count;
    return strategy;
}

void cv_select_plan(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                    size_t count)
{
    const cv_place send = {.area = CV_AREA_SEND}, recv = {.area = CV_AREA_RECV};
    if (layout->seats > 1 && strategy->owners == 0) {
        cv_allreduce_direct(plan, layout, strategy, count);
    } else if (layout->seats > 1) {
        cv_allreduce_sharded(plan, layout, strategy, count);
    } else if (strategy->across) {
        strategy->across(plan, &layout->peers, send, recv, count);
        if (strategy->average)
            cv_plan_divide(plan, recv, count);
    } else {
        cv_plan_move(plan, CV_STEP_ADOPT, recv, send, count);
    }
}

/* ---- The setting ----------------------------------------------------------------------------- */

static bool offers(const rule *rules, cv_algorithm algorithm)
{
    for (const rule *row = rules; row; row++) {
        if (row->algorithm == algorithm)
            return true;
        if (row->most_ranks == INT_MAX && row->most_bytes == ANY_SIZE)
            break;
    }
    return false;
}

/* Returns whether the collective has that algorithm. */
static bool force(const collective *row, cv_algorithm algorithm, cv_forced *forced)
{
    if (algorithm == CV_ALGORITHM_FLAT)
        forced->flat = true;
    else if (offers(row->within, algorithm))
        forced->within = algorithm;
    else if (offers(row->across, algorithm))
        forced->across = algorithm;
    else
        return false;
    return true;
}

typedef struct names {
    char text[160];
} names;

static void add_name(names *list, const char *name)
{
    size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? ", " : "", name);
}

static covey_status parse_algorithm(cv_span choice, cv_span name, unsigned kind, cv_forced *forced,
                                    cv_error *error)
{
    names known = {""};
    for (cv_algorithm algorithm = CV_ALGORITHM_DIRECT; algorithm < CV_ALGORITHMS; algorithm++) {
        cv_forced tried = *forced;
        if (!force(&collectives[kind], algorithm, &tried))
            continue;
        if (cv_span_is(name, algorithms[algorithm].name)) {
            *forced = tried;
            return COVEY_OK;
        }
        add_name(&known, algorithms[algorithm].name);
    }
    return cv_fail(error, COVEY_ERR_CONFIG,
                   "bad value \"%s\" for the setting algorithm: expected %s:NAME, where NAME is "
                   "one of %s",
                   cv_span_excerpt(choice).text, cv_collective_name(kind), known.text);
}

static covey_status parse_choice(cv_span choice, cv_forced *forced, cv_error *error)
{
    cv_span rest = choice;
    cv_span name = cv_span_trim(cv_span_take_until(&rest, ":"));
    cv_span_take(&rest, ":");
    names known = {""};
    for (unsigned kind = 0; kind < CV_COLLECTIVE_KINDS; kind++) {
        if (!collectives[kind].across)
            continue;
        if (cv_span_is(name, cv_collective_name(kind)))
            return parse_algorithm(choice, cv_span_trim(rest), kind, &forced[kind], error);
        add_name(&known, cv_collective_name(kind));
    }
    return cv_fail(error, COVEY_ERR_CONFIG,
                   "bad value \"%s\" for the setting algorithm: expected COLLECTIVE:NAME, where "
                   "COLLECTIVE is one of %s",
                   cv_span_excerpt(choice).text, known.text);
}

covey_status cv_select_parse(const char *setting, cv_forced forced[CV_COLLECTIVE_KINDS],
                             cv_error *error)
{
    memset(forced, 0, CV_COLLECTIVE_KINDS * sizeof *forced);
    for (cv_span rest = cv_span_of(setting); rest.length > 0; cv_span_take(&rest, ","))
        CV_TRY(parse_choice(cv_span_take_until(&rest, ","), forced, error));
    for (unsigned kind = 0; kind < CV_COLLECTIVE_KINDS; kind++) {
        if (collectives[kind].follows)
            forced[kind] = forced[collectives[kind].follows];
    }
    return COVEY_OK;
}
