/*
 * How ranks come to use their fabric. They vote before each call that could, since any of them may
 * have its buffers on the host this time. After the first vote with no objection, those of each
 * host compare their devices; and if none is shared, they join. A barrier then only has them greet
 * each other.
 */
#include "coll/chore.h"
#include "coll/select.h"
#include "coll/training.h"

/* Above every round of the vote that follows. */
#define ROUND_ON_HOST (1U << 19)

#define ID_BYTES sizeof(((covey_device *)NULL)->id)

bool cv_fabric_may_serve(const cv_site *site, const cv_signature *signature)
{
    const cv_layout *layout = &site->layout;
    unsigned kind = signature->kind;
    if (layout->most_seats == 1 || layout->most_seats > CV_FABRIC_SEATS)
        return false;
    if (kind == CV_BARRIER)
        return true;
    bool blocks = kind == CV_REDUCE_SCATTER || kind == CV_ALLGATHER;
    if ((!blocks && kind != CV_ALLREDUCE && kind != CV_REDUCE && kind != CV_BROADCAST) ||
        signature->op >= COVEY_FIRST_USER_OP ||
        (site->reproducible && cv_reproducible_covers(kind)))
        return false;
    size_t element = cv_dtype_size(signature->dtype);
    size_t bytes = signature->count * element * (blocks ? (size_t)layout->size : 1);
    size_t parts = (size_t)layout->most_seats * (size_t)layout->hosts;
    return bytes >= layout->segment && parts * element <= cv_fabric_slice_bytes(layout);
}

static void schedule(cv_device_call *call, const cv_recipe *recipe)
{
    const cv_layout *layout = &call->pipeline->site.layout;
    call->schedule =
        cv_schedule_of(recipe, cv_select_allreduce(layout, &(cv_forced){0}, 1, 1, false), 1);
}

/* ---- Voting ---------------------------------------------------------------------------------- */

static covey_status either(const cv_work *work, cv_error *error)
{
    (void)error;
    *work->out = *work->a | *work->b;
    return COVEY_OK;
}

static void redirect(cv_place *place, uint8_t *ballot)
{
    if (place->area == CV_AREA_SEND || place->area == CV_AREA_RECV)
        *place = cv_plan_memory(ballot + place->offset);
}

/* An allreduce of one byte, whatever the call's own type and operation. */
static void plan_vote(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                      cv_range part)
{
    cv_select_plan(plan, strategy->layout, strategy, part.count);
    for (size_t i = 0; i < plan->length; i++) {
        cv_step *step = &plan->steps[i];
        redirect(&step->out, &call->device->objection);
        redirect(&step->a, &call->device->objection);
        redirect(&step->b, &call->device->objection);
        if (step->kind == CV_STEP_REDUCE) {
            step->kind = CV_STEP_CALL;
            step->function = either;
        }
    }
}

void cv_fabric_schedule_vote(cv_device_call *call)
{
    static const cv_recipe recipe = {.plan = plan_vote};
    schedule(call, &recipe);
}

/* ---- Comparing ------------------------------------------------------------------------------- */

static covey_status object_if_equal(const cv_work *work, cv_error *error)
{
    (void)error;
    *work->out |= memcmp(work->a, work->b, ID_BYTES) == 0;
    return COVEY_OK;
}

static void plan_comparison(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                            cv_range part)
{
    const cv_layout *layout = strategy->layout;
    cv_device_call *own = call->device;
    cv_place mine = cv_plan_memory(own->device->adapter.id);
    cv_place theirs = cv_plan_reserve(plan, ID_BYTES);
    for (int distance = 1; distance < layout->seats; distance++) {
        int to = (layout->seat + distance) % layout->seats;
        int from = (layout->seat + layout->seats - distance) % layout->seats;
        cv_plan_receive(plan, theirs, ID_BYTES, cv_layout_rank(layout, layout->host, from),
                        ROUND_ON_HOST);
        cv_plan_send(plan, mine, ID_BYTES, cv_layout_rank(layout, layout->host, to), ROUND_ON_HOST);
        cv_plan_fence(plan);
        cv_plan_call(plan, object_if_equal, cv_plan_memory(&own->objection), mine, theirs, 0, 0);
    }
    plan_vote(plan, strategy, call, part);
}

void cv_fabric_schedule_comparison(cv_device_call *call)
{
    static const cv_recipe recipe = {.plan = plan_comparison};
    schedule(call, &recipe);
}

/* ---- Joining --------------------------------------------------------------------------------- */

/* Seat 0 reads its fabric's ticket, and the others write theirs. */
static covey_status pass_ticket(const cv_work *work, cv_error *error)
{
    (void)error;
    uint8_t *ticket = cv_fabric_ticket(work->call->device->pipeline->fabric);
    memcpy(work->rank == 0 ? work->out : ticket, work->rank == 0 ? ticket : work->out,
           COVEY_TICKET_BYTES);
    return COVEY_OK;
}

static void plan_joining(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                         cv_range part)
{
    (void)call, (void)part;
    const cv_layout *layout = strategy->layout;
    const cv_place none = cv_plan_memory(NULL);
    cv_place ticket = cv_plan_reserve(plan, COVEY_TICKET_BYTES);
    cv_plan_prepare_fabric(plan);
    if (layout->seat > 0)
        cv_plan_receive(plan, ticket, COVEY_TICKET_BYTES, cv_layout_rank(layout, layout->host, 0),
                        ROUND_ON_HOST);
    cv_plan_fence(plan);
    cv_plan_call(plan, pass_ticket, ticket, none, none, 0, layout->seat);
    for (int seat = 1; layout->seat == 0 && seat < layout->seats; seat++) {
        cv_plan_send(plan, ticket, COVEY_TICKET_BYTES, cv_layout_rank(layout, layout->host, seat),
                     ROUND_ON_HOST);
        cv_plan_fence(plan);
    }
    cv_plan_open_fabric(plan);
}

void cv_fabric_schedule_joining(cv_device_call *call)
{
    static const cv_recipe recipe = {.plan = plan_joining};
    schedule(call, &recipe);
}

/* ---- Greeting -------------------------------------------------------------------------------- */

/* A byte each way between every two seats, since NCCL connects a pair only when it is first used.
 * Nobody reads the bytes. */
static void plan_greeting(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                          cv_range part)
{
    (void)part;
    const cv_layout *layout = strategy->layout;
    cv_fabric *fabric = call->device->pipeline->fabric;
    uint8_t *by_seat = cv_fabric_memory(fabric);
    cv_order *order = cv_fabric_order(fabric, 0);
    order->count = 0;
    for (int seat = 0; seat < layout->seats; seat++) {
        if (seat == layout->seat)
            continue;
        order->moves[order->count++] = (covey_move){by_seat + layout->seat, 1, seat, .sends = true};
        order->moves[order->count++] = (covey_move){by_seat + seat, 1, seat, .sends = false};
    }
    cv_plan_exchange(plan, CV_INWARD, order);
}

void cv_fabric_schedule_greeting(cv_device_call *call)
{
    static const cv_recipe recipe = {.plan = plan_greeting};
    schedule(call, &recipe);
}
