#include "coll/chore.h"

/* In a step, `rank` is the queue, or the way of an exchange. */
typedef enum chore {
    COPY,
    REDUCE,
    DIVIDE,
    SETTLE,
    LINE_UP,
    VACATE,
    PREPARE,
    OPEN,
    EXCHANGE
} chore;

/* ---- Planning -------------------------------------------------------------------------------- */

static void add(cv_plan *plan, chore what, int rank, void *out, const void *a, size_t count)
{
    cv_plan_append(plan, &(cv_step){.kind = CV_STEP_CHORE,
                                    .chore = (uint8_t)what,
                                    .rank = rank,
                                    .count = count,
                                    .out = cv_plan_memory(out),
                                    .a = cv_plan_memory(a)});
}

void cv_plan_device_copy(cv_plan *plan, covey_queue queue, void *to, const void *from, size_t bytes)
{
    if (bytes > 0)
        add(plan, COPY, (int)queue, to, from, bytes);
}

void cv_plan_device_reduce(cv_plan *plan, void *total, const void *operand, size_t count)
{
    if (count > 0)
        add(plan, REDUCE, COVEY_QUEUE_WITHIN, total, operand, count);
}

void cv_plan_device_divide(cv_plan *plan, void *data, size_t count)
{
    if (count > 0)
        add(plan, DIVIDE, COVEY_QUEUE_WITHIN, data, NULL, count);
}

void cv_plan_settle(cv_plan *plan)
{
    const cv_step *last = plan->length ? &plan->steps[plan->length - 1] : NULL;
    if (last && last->kind == CV_STEP_CHORE && last->chore < SETTLE)
        add(plan, SETTLE, last->rank, NULL, NULL, 0);
}

void cv_plan_line_up(cv_plan *plan)
{
    add(plan, LINE_UP, 0, NULL, NULL, 0);
}

uint8_t *cv_plan_take_room(cv_plan *plan, cv_device_call *call, cv_range part, size_t bytes)
{
    cv_room *room = &cv_device_call_berth(call, part)->room;
    *room = cv_room_take(&call->device->pinned, cv_max(bytes, 1));
    plan->failed |= !room->data;
    return room->data;
}

void cv_plan_vacate(cv_plan *plan)
{
    add(plan, VACATE, 0, NULL, NULL, 0);
}

void cv_plan_prepare_fabric(cv_plan *plan)
{
    add(plan, PREPARE, 0, NULL, NULL, 0);
}

void cv_plan_open_fabric(cv_plan *plan)
{
    add(plan, OPEN, 0, NULL, NULL, 0);
}

void cv_plan_exchange(cv_plan *plan, cv_way way, cv_order *order)
{
    add(plan, EXCHANGE, (int)way, NULL, order, 0);
}

/* ---- The fabric ------------------------------------------------------------------------------ */

/*
 * Every seat must start its exchanges in one order, whatever the timing. The inward ones keep this
 * many slices ahead, so that a slice can cross the network while its neighbours use the fabric.
 */
#define LEAD (CV_FABRIC_WINDOW - 1)

static bool has_turn(const cv_device_call *own, cv_way way, uint64_t slice)
{
    const uint64_t *had = own->exchanges;
    if (had[way] != slice)
        return false;
    if (way == CV_INWARD)
        return had[CV_OUTWARD] + LEAD > slice;
    return had[CV_INWARD] == cv_min(slice + LEAD, own->schedule.slice_count);
}

static covey_status start_task(cv_device_call *own, cv_berth *berth, const cv_step *step,
                               cv_error *error)
{
    cv_pipeline *pipeline = own->pipeline;
    const cv_layout *layout = &pipeline->site.layout;
    if (step->chore == PREPARE) {
        berth->task = CV_FABRIC_PREPARED;
        return cv_fabric_start(own->device, layout->seats, layout->seat,
                               cv_fabric_memory_bytes(layout), &pipeline->fabric, error);
    }
    if (step->chore == OPEN) {
        berth->task = CV_FABRIC_OPENED;
        cv_fabric_open(pipeline->fabric);
        return COVEY_OK;
    }
    const cv_order *order = (const void *)step->a.address;
    own->exchanges[step->rank]++;
    berth->task = order->count ? cv_fabric_exchange(pipeline->fabric, order) : CV_FABRIC_OPENED;
    return COVEY_OK;
}

static covey_status use_fabric(cv_device_call *own, uint64_t slice, const cv_step *step, bool *done,
                               cv_error *error)
{
    cv_berth *berth = &own->berths[slice % CV_MAX_WINDOW];
    *done = false;
    if (!berth->task && step->chore == EXCHANGE && !has_turn(own, (cv_way)step->rank, slice))
        return COVEY_OK;
    if (!berth->task)
        CV_TRY(start_task(own, berth, step, error));
    covey_status status = cv_fabric_poll(own->pipeline->fabric, berth->task, done, error);
    /* A fabric that cannot be set up would fail each communicator that recovery makes. */
    if (status != COVEY_OK && step->chore != EXCHANGE)
        own->device->fabric_failed = true;
    if (*done)
        berth->task = 0;
    return status;
}

/* ---- The queues ------------------------------------------------------------------------------ */

static covey_status compute(const cv_pipeline *pipeline, const cv_step *step, cv_error *error)
{
    const cv_signature *signature = &pipeline->call->signature;
    const cv_device *device = pipeline->call->device->device;
    const covey_device *adapter = &device->adapter;
    covey_why why = {""};
    covey_status status =
        step->chore == REDUCE
            ? adapter->reduce(adapter->context, signature->dtype, signature->op, step->out.address,
                              step->a.address, step->count, &why)
            : adapter->divide(adapter->context, signature->dtype, step->out.address, step->count,
                              pipeline->group->size, &why);
    return cv_device_result(device, status, &why, error);
}

static covey_status take(cv_device_call *own, uint64_t slice, const cv_step *step, bool *done,
                         cv_error *error)
{
    cv_berth *berth = &own->berths[slice % CV_MAX_WINDOW];
    covey_queue queue = (covey_queue)step->rank;
    own->queued = true;
    switch ((chore)step->chore) {
    case COPY:
        return cv_device_copy(own->device, queue, step->out.address, step->a.address, step->count,
                              error);
    case REDUCE:
    case DIVIDE:
        return compute(own->pipeline, step, error);
    case SETTLE:
        if (!berth->mark.pending)
            CV_TRY(cv_mark_queue(own->device, queue, &berth->mark, error));
        CV_TRY(cv_mark_poll(own->device, &berth->mark, error));
        *done = !berth->mark.pending;
        return COVEY_OK;
    case LINE_UP:
        *done = own->lined_up == slice;
        own->lined_up += *done;
        return COVEY_OK;
    case VACATE:
        cv_device_vacate(own->device, &berth->room);
        return COVEY_OK;
    default:
        return use_fabric(own, slice, step, done, error);
    }
}

bool cv_chore_take(cv_pipeline *pipeline, const cv_slice *slice, const cv_step *step)
{
    cv_device_call *own = pipeline->call->device;
    bool done = true;
    cv_error why;
    if (take(own, slice->index, step, &done, &why) != COVEY_OK) {
        cv_pipeline_fail_here(pipeline, &why);
        return false;
    }
    own->waiting |= !done;
    return done;
}
