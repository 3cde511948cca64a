#include "coll/lending.h"

#include "engine/loan.h"

/* ---- Planning -------------------------------------------------------------------------------- */

cv_round cv_round_on(cv_channel channel, const cv_plan *plan, const cv_layout *layout, size_t count)
{
    return (cv_round){channel,
                      count * plan->element / (size_t)layout->seats >= layout->segment / 64};
}

cv_place cv_plan_offered(const cv_plan *plan, cv_round round, int seat, size_t count)
{
    if (!round.lends)
        return cv_plan_slot(plan, round.channel, seat, count);
    return (cv_place){.area = (cv_area)(CV_AREA_OFFERED_UP + round.channel), .seat = seat};
}

/* These steps have no `bytes`, since they read and write nothing of a caller's. */
static void add(cv_plan *plan, cv_round round, cv_step step)
{
    step.channel = round.channel;
    if (round.lends)
        cv_plan_append(plan, &step);
}

void cv_plan_house(cv_plan *plan, cv_round round, int seat, cv_place home)
{
    add(plan, round, (cv_step){.kind = CV_STEP_HOUSE, .a = home, .rank = seat});
}

void cv_plan_offer(cv_plan *plan, cv_round round, cv_place data, size_t count, bool fleeting)
{
    add(plan, round, (cv_step){.kind = CV_STEP_OFFER, .a = data, .count = count, .rank = fleeting});
}

void cv_plan_borrow(cv_plan *plan, cv_round round, size_t count, int parts)
{
    cv_plan_board(plan, CV_STEP_AWAIT, round.channel);
    add(plan, round, (cv_step){.kind = CV_STEP_BORROW, .count = count, .rank = parts});
}

void cv_plan_return(cv_plan *plan, cv_round round, bool last)
{
    /* An empty round tells the lenders that all have read. In any slice but the call's last, the
     * next slice's round does that. */
    static const cv_step_kind closing[] = {CV_STEP_NEXT, CV_STEP_POST, CV_STEP_AWAIT};
    size_t steps = last ? CV_COUNT_OF(closing) : 0;
    add(plan, round, (cv_step){.kind = CV_STEP_RETURN, .count = steps});
    for (size_t i = 0; i < steps; i++)
        add(plan, round, (cv_step){.kind = closing[i]});
    cv_plan_board(plan, CV_STEP_LEAVE, round.channel);
}

/* ---- Running --------------------------------------------------------------------------------- */

void cv_lending_offer(const cv_pipeline *pipeline, const cv_step *step, const void *data)
{
    bool stays = !(step->rank && pipeline->call->in_place);
    cv_loan_offer(pipeline->group->board, step->channel, stays && step->count ? data : NULL,
                  step->count * pipeline->schedule->element);
}

void cv_lending_borrow(cv_pipeline *pipeline, const cv_step *step)
{
    const cv_group *group = pipeline->group;
    cv_board *board = group->board;
    for (int seat = 0; seat < board->seats; seat++) {
        size_t count = step->count;
        if (step->rank)
            count = seat < step->rank ? cv_range_part(count, step->rank, seat).count : 0;
        if (seat == board->seat ||
            cv_loan_borrow(board, step->channel, seat, count * pipeline->schedule->element))
            continue;
        cv_error why;
        cv_error_set(&why, COVEY_ERR_SYSTEM, COVEY_NO_PEER, "%s has lent memory that is not shared",
                     cv_card_name(cv_group_card(group, board->ranks[seat])).text);
        cv_pipeline_fail_here(pipeline, &why);
        return;
    }
}

/* A lender that has revoked has broken the communicator, so this waits to hear why. */
bool cv_lending_return(const cv_pipeline *pipeline, cv_slice *slice, const cv_step *step)
{
    const cv_board *board = pipeline->group->board;
    bool lent = cv_loan_any(board, step->channel);
    if (lent && cv_loan_revoked(board, step->channel) >= 0)
        return false;
    if (!lent || slice->index + 1 < pipeline->slice_count) {
        slice->step += step->count;
        slice->steps_left -= step->count;
    }
    return true;
}
