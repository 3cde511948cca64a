/*
 * Two rounds on the board. The first few seats each own a shard of the slice: they reduce it from
 * everyone's slots, and post the result for the others to copy. With several hosts, each owner also
 * reduces its shard with the same seat on every other host in between, so a host sends each byte
 * once and all its owners share the work of sending.
 */
#include "coll/allreduce.h"
#include "coll/lending.h"

static const cv_place send = {.area = CV_AREA_SEND}, recv = {.area = CV_AREA_RECV};

static cv_range shard_of(const cv_strategy *strategy, size_t count, int seat)
{
    return seat < strategy->owners ? cv_range_part(count, strategy->owners, seat)
                                   : (cv_range){count, 0};
}

static void contribute(cv_plan *plan, const cv_layout *layout, cv_range mine, size_t count)
{
    cv_round up = cv_round_on(CV_CHANNEL_UP, plan, layout, count);
    cv_place slot = cv_plan_offered(plan, up, layout->seat, count);
    size_t after = mine.first + mine.count;
    cv_plan_board(plan, CV_STEP_ENTER, CV_CHANNEL_UP);
    cv_plan_offer(plan, up, send, count, false);
    cv_plan_move(plan, CV_STEP_COPY, slot, send, mine.first);
    cv_plan_move(plan, CV_STEP_COPY, cv_plan_at(plan, slot, after), cv_plan_at(plan, send, after),
                 count - after);
    cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_UP);
    cv_plan_borrow(plan, up, count, 0);
}

static void reduce_shard(cv_plan *plan, const cv_layout *layout, cv_range mine, size_t count,
                         cv_place out)
{
    cv_round up = cv_round_on(CV_CHANNEL_UP, plan, layout, count);
    cv_place so_far = cv_plan_at(plan, send, mine.first);
    for (int seat = 0; seat < layout->seats; seat++) {
        if (seat == layout->seat)
            continue;
        cv_place slot = cv_plan_offered(plan, up, seat, count);
        cv_plan_reduce(plan, out, so_far, cv_plan_at(plan, slot, mine.first), mine.count);
        so_far = out;
    }
    cv_plan_return(plan, up, false);
}

/*
 * Each of two seats reduces its shard in the other's slot, where that came from. So a cache line
 * crosses once each way, and is back with its owner for the next round but one. That round waits
 * for the next slice to leave UP, and so for this one to leave DOWN. A seat takes its own result
 * before it posts, because the slot is then the other's again.
 */
static void reduce_in_pair(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                           size_t count)
{
    cv_round up = cv_round_on(CV_CHANNEL_UP, plan, layout, count);
    cv_round down = cv_round_on(CV_CHANNEL_DOWN, plan, layout, count);
    cv_plan_board(plan, CV_STEP_ENTER, CV_CHANNEL_DOWN);
    for (int seat = 0; seat < 2; seat++) {
        cv_place slot = cv_plan_slot(plan, CV_CHANNEL_UP, 1 - seat, count);
        cv_plan_house(plan, down, seat,
                      cv_plan_at(plan, slot, shard_of(strategy, count, seat).first));
    }
    cv_range mine = shard_of(strategy, count, layout->seat);
    cv_place result = cv_plan_at(plan, recv, mine.first), own = cv_plan_at(plan, send, mine.first);
    cv_place posted = cv_plan_offered(plan, down, layout->seat, mine.count);
    cv_place theirs =
        cv_plan_at(plan, cv_plan_offered(plan, up, 1 - layout->seat, count), mine.first);
    cv_plan_offer(plan, down, result, mine.count, false);
    if (strategy->average) {
        cv_plan_reduce(plan, posted, own, theirs, mine.count);
        cv_plan_divide(plan, posted, mine.count);
        cv_plan_move(plan, CV_STEP_DELIVER, result, posted, mine.count);
    } else {
        cv_plan_finish(plan, result, posted, own, theirs, mine.count);
    }
    cv_plan_return(plan, up, false);
    cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_DOWN);
}

static void collect(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                    size_t count)
{
    cv_round down = cv_round_on(CV_CHANNEL_DOWN, plan, layout, count);
    cv_plan_borrow(plan, down, count, strategy->owners);
    for (int seat = 0; seat < strategy->owners; seat++) {
        cv_range shard = shard_of(strategy, count, seat);
        if (seat != layout->seat) {
            cv_plan_move(plan, CV_STEP_DELIVER, cv_plan_at(plan, recv, shard.first),
                         cv_plan_offered(plan, down, seat, shard.count), shard.count);
        }
    }
    cv_plan_return(plan, down, true);
}

void cv_allreduce_sharded(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                          size_t count)
{
    cv_round down = cv_round_on(CV_CHANNEL_DOWN, plan, layout, count);
    cv_range mine = shard_of(strategy, count, layout->seat);
    cv_place result = cv_plan_at(plan, recv, mine.first);
    cv_place posted = cv_plan_offered(plan, down, layout->seat, mine.count);

    contribute(plan, layout, mine, count);
    if (strategy->across) {
        reduce_shard(plan, layout, mine, count, result);
        if (layout->seat < strategy->owners)
            strategy->across(plan, &layout->peers, result, result, mine.count);
        if (strategy->average)
            cv_plan_divide(plan, result, mine.count);
        cv_plan_board(plan, CV_STEP_ENTER, CV_CHANNEL_DOWN);
        cv_plan_offer(plan, down, result, mine.count, false);
        cv_plan_move(plan, CV_STEP_COPY, posted, result, mine.count);
        cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_DOWN);
    } else if (layout->seats == 2 && down.lends) {
        reduce_in_pair(plan, layout, strategy, count);
    } else {
        /* Straight into the slot, so that the others can start on it one copy sooner. */
        cv_plan_board(plan, CV_STEP_ENTER, CV_CHANNEL_DOWN);
        cv_plan_offer(plan, down, result, mine.count, false);
        reduce_shard(plan, layout, mine, count, posted);
        if (strategy->average)
            cv_plan_divide(plan, posted, mine.count);
        cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_DOWN);
        cv_plan_move(plan, CV_STEP_DELIVER, result, posted, mine.count);
    }
    collect(plan, layout, strategy, count);
}
