/* The part between hosts: each shard's carriers, one on every host, work on it by messages. */
#include "coll/allreduce.h"
#include "coll/fabric_shards.h"

/* Two ranks may be in several teams together, so each has rounds of its own. */
#define SHARD_ROUNDS (1U << 12)

/* Beyond these, a chain and a ring take too many rounds. */
#define LONGEST_CHAIN 8
#define LONGEST_RING 64

typedef struct crossing {
    cv_plan *plan;
    const cv_shards *slice;
    int shard;
    cv_team team; /* by host */
    cv_place data;
    size_t count;
} crossing;

static void average(const crossing *at, cv_place sum, size_t count)
{
    if (at->slice->call->signature.op == COVEY_AVG)
        cv_plan_divide(at->plan, sum, count);
}

static void allreduce(const crossing *at)
{
    cv_across_fn *across = at->team.size <= LONGEST_RING ? cv_allreduce_ring : cv_allreduce_halving;
    across(at->plan, &at->team, at->data, at->data, at->count);
    cv_plan_fence(at->plan);
    average(at, at->data, at->count);
}

/* ---- With a root: a chain or a binary tree, numbered from its host --------------------------- */

typedef struct family {
    int parent; /* a rank, or -1 */
    int children[2], child_count;
} family;

static family family_of(const crossing *at)
{
    const cv_team *team = &at->team;
    int top = at->slice->layout->host_of[cv_signature_root(&at->slice->call->signature)];
    int fan = team->size <= LONGEST_CHAIN ? 1 : 2, me = (team->me + team->size - top) % team->size;
    family kin = {.parent = me ? team->ranks[(top + (me - 1) / fan) % team->size] : -1};
    for (int child = me * fan + 1; child <= (me + 1) * fan && child < team->size; child++)
        kin.children[kin.child_count++] = team->ranks[(top + child) % team->size];
    return kin;
}

static void broadcast(const crossing *at)
{
    family kin = family_of(at);
    if (kin.parent >= 0)
        cv_plan_receive(at->plan, at->data, at->count, kin.parent, 0);
    cv_plan_fence(at->plan);
    for (int i = 0; i < kin.child_count; i++)
        cv_plan_send(at->plan, at->data, at->count, kin.children[i], 0);
    cv_plan_fence(at->plan);
}

static void reduce(const crossing *at)
{
    family kin = family_of(at);
    for (int i = 0; i < kin.child_count; i++) {
        cv_place theirs = cv_plan_scratch(at->plan, at->count);
        cv_plan_receive(at->plan, theirs, at->count, kin.children[i], 0);
        cv_plan_fence(at->plan);
        cv_plan_reduce(at->plan, at->data, at->data, theirs, at->count);
    }
    if (kin.parent >= 0)
        cv_plan_send(at->plan, at->data, at->count, kin.parent, 0);
    else
        average(at, at->data, at->count);
    cv_plan_fence(at->plan);
}

/* ---- With blocks: each goes straight between its rank and the other carriers ----------------- */

static bool has_block(const crossing *at, int host)
{
    return at->shard < cv_layout_seats(at->slice->layout, host);
}

static cv_place block_at(const crossing *at, cv_place shard, int host)
{
    return cv_plan_at(at->plan, shard, (size_t)host * at->slice->part.count);
}

/* What a host sends arrives at that host's place in `landing`. */
static void swap_blocks(const crossing *at, bool gathering, cv_place landing)
{
    const cv_team *team = &at->team;
    size_t count = at->slice->part.count;
    for (int distance = 1; distance < team->size; distance++) {
        int to = (team->me + distance) % team->size;
        int from = (team->me + team->size - distance) % team->size;
        int sent = gathering ? team->me : to;
        if (has_block(at, gathering ? from : team->me))
            cv_plan_receive(at->plan, block_at(at, landing, from), count, team->ranks[from], 0);
        if (has_block(at, sent))
            cv_plan_send(at->plan, block_at(at, at->data, sent), count, team->ranks[to], 0);
        if (distance % (CV_PLAN_LEGS / 2) == 0)
            cv_plan_fence(at->plan);
    }
    cv_plan_fence(at->plan);
}

static void reduce_scatter(const crossing *at)
{
    cv_place landing = cv_plan_scratch(at->plan, at->count);
    cv_place total = block_at(at, at->data, at->team.me);
    size_t count = has_block(at, at->team.me) ? at->slice->part.count : 0;
    swap_blocks(at, false, landing);
    for (int host = 0; host < at->team.size; host++) {
        if (host != at->team.me)
            cv_plan_reduce(at->plan, total, total, block_at(at, landing, host), count);
    }
    average(at, total, count);
}

/* ---- Every shard ----------------------------------------------------------------------------- */

static void cross(const crossing *at)
{
    unsigned kind = at->slice->call->signature.kind;
    if (kind == CV_ALLREDUCE)
        allreduce(at);
    else if (kind == CV_BROADCAST)
        broadcast(at);
    else if (kind == CV_REDUCE)
        reduce(at);
    else if (kind == CV_REDUCE_SCATTER)
        reduce_scatter(at);
    else
        swap_blocks(at, true, at->data);
}

/* Every rank takes its shards in ascending order, so no two teams wait for each other. */
void cv_shards_cross(const cv_shards *slice)
{
    const cv_layout *layout = slice->layout;
    cv_plan *plan = slice->plan;
    int *ranks = slice->call->device->team;
    cv_team team = layout->peers; /* for the shape of the network; but it has every host */
    team.size = layout->hosts;
    team.me = layout->host;
    team.ranks = ranks;
    for (int shard = layout->seat; shard < layout->most_seats; shard += layout->seats) {
        for (int host = 0; host < layout->hosts; host++)
            ranks[host] = cv_layout_rank(layout, host, shard % cv_layout_seats(layout, host));
        size_t first = plan->length;
        cross(&(crossing){.plan = plan,
                          .slice = slice,
                          .shard = shard,
                          .team = team,
                          .data = cv_plan_memory(cv_shard_in_room(slice, shard)),
                          .count = cv_shard_range(slice, shard).count});
        for (size_t i = first; i < plan->length; i++)
            plan->steps[i].round += (uint32_t)shard * SHARD_ROUNDS;
    }
}
