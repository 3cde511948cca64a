#include "coll/select.h"

#include <limits.h>

#include "base/span.h"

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
    {2, 128 * CV_KIB, CV_ALGORITHM_DOUBLING}, {INT_MAX, 32 * CV_KIB, CV_ALGORITHM_DOUBLING},
    {3, ANY_SIZE, CV_ALGORITHM_RING},         {INT_MAX, 512 * CV_KIB, CV_ALGORITHM_HALVING},
    {64, ANY_SIZE, CV_ALGORITHM_RING},        {INT_MAX, ANY_SIZE, CV_ALGORITHM_HALVING},
};

static const struct {
    const char *name;
    cv_across_fn *across; /* NULL: it works within a host */
} algorithms[CV_ALGORITHMS] = {
    [CV_ALGORITHM_DIRECT] = {"direct", NULL},
    [CV_ALGORITHM_SHARDED] = {"sharded", NULL},
    [CV_ALGORITHM_DOUBLING] = {"doubling", cv_allreduce_doubling},
    [CV_ALGORITHM_HALVING] = {"halving", cv_allreduce_halving},
    [CV_ALGORITHM_RING] = {"ring", cv_allreduce_ring},
};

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

    cv_algorithm across =
        pick(across_rules, forced->across, layout->hosts, bytes / owners, segment);
    size_t segments = 1;
    if (across == CV_ALGORITHM_RING)
        segments = hosts;
    else if (across == CV_ALGORITHM_HALVING)
        segments = 4;
    return (cv_strategy){.across = algorithms[across].across,
                         .owners = (int)owners,
                         .slice = cv_min(owners * segments * segment, slot),
                         .window = CV_MAX_WINDOW};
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

static covey_status parse_choice(cv_span choice, cv_forced *forced, cv_error *error)
{
    cv_span name = choice;
    cv_span collective = cv_span_trim(cv_span_take_until(&name, ":"));
    if (cv_span_is(collective, "allreduce") && cv_span_take(&name, ":")) {
        for (int algorithm = CV_ALGORITHM_DIRECT; algorithm < CV_ALGORITHMS; algorithm++) {
            if (!cv_span_is(cv_span_trim(name), algorithms[algorithm].name))
                continue;
            *(algorithms[algorithm].across ? &forced->across : &forced->within) =
                (cv_algorithm)algorithm;
            return COVEY_OK;
        }
    }
    return cv_fail(
        error, COVEY_ERR_CONFIG,
        "bad value \"%s\" for the setting algorithm: expected allreduce:NAME, where NAME "
        "is direct, sharded, doubling, halving or ring",
        cv_span_excerpt(choice).text);
}

covey_status cv_select_parse(const char *setting, cv_forced *forced, cv_error *error)
{
    *forced = (cv_forced){CV_ALGORITHM_AUTOMATIC, CV_ALGORITHM_AUTOMATIC};
    for (cv_span rest = cv_span_of(setting); rest.length > 0; cv_span_take(&rest, ","))
        CV_TRY(parse_choice(cv_span_take_until(&rest, ","), forced, error));
    return COVEY_OK;
}
