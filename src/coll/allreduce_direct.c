/* One round on the board: every rank posts all its data, and reduces all the slots in seat order.
 */
#include "coll/allreduce.h"
#include "coll/lending.h"

static const cv_place send = {.area = CV_AREA_SEND}, recv = {.area = CV_AREA_RECV};

static void long_round(cv_plan *plan, const cv_layout *layout, size_t count)
{
    cv_round up = cv_round_on(CV_CHANNEL_UP, plan, layout, count);
    cv_plan_board(plan, CV_STEP_ENTER, CV_CHANNEL_UP);
    cv_plan_offer(plan, up, send, count, true);
    cv_plan_move(plan, CV_STEP_COPY, cv_plan_offered(plan, up, layout->seat, count), send, count);
    cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_UP);
    cv_plan_borrow(plan, up, count, 0);

    /* The first step reads this rank's data from its own buffer, whose lines nobody else wants.
     * Later ones cannot: in place, the first has overwritten it. */
    cv_place first[2];
    for (int seat = 0; seat < 2; seat++)
        first[seat] = seat == layout->seat ? send : cv_plan_offered(plan, up, seat, count);
    cv_plan_reduce(plan, recv, first[0], first[1], count);
    for (int seat = 2; seat < layout->seats; seat++)
        cv_plan_reduce(plan, recv, recv, cv_plan_offered(plan, up, seat, count), count);
    cv_plan_return(plan, up, true);
}

void cv_allreduce_direct(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                         size_t count)
{
    /* Irregular plans are rewritten step by step, so they keep to the plain steps. */
    if (count * plan->element <= CV_SLOT_INLINE && !strategy->irregular)
        cv_plan_inline_round(plan, recv, send, count);
    else
        long_round(plan, layout, count);
    if (strategy->average)
        cv_plan_divide(plan, recv, count);
}
