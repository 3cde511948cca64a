#include "engine/shipment.h"

#include <stdlib.h>

static void abort_half(cv_request *half, const cv_error *why)
{
    if (!half->done)
        half->ops->abort(half, why);
}

/* `why` is NULL if everything has run to its end. */
static void end(cv_shipment *shipment, const cv_error *why)
{
    cv_swap *swap = &shipment->swap;
    if (why) {
        abort_half(&swap->out.request, why);
        abort_half(&swap->in.request, why);
    }
    /* A truncated message promises a full buffer, so it must not hide that this one is not. */
    covey_status status = swap->request.error.status;
    if (why && (status == COVEY_OK || status == COVEY_ERR_TRUNCATED))
        cv_error_set(&shipment->request.error, why->status, why->rank,
                     "a message was received, but did not reach the device: %s", why->text);
    else if (status != COVEY_OK)
        shipment->request.error = swap->request.error;

    cv_conveyor_stop(&shipment->out);
    cv_conveyor_stop(&shipment->in);
    cv_mark_forget(shipment->device, &shipment->stream);
    free(shipment->data);
    cv_list_remove(&shipment->task.node);
    cv_request_end(&shipment->request);
}

/* Whether nothing is left but what a failed receive has no use for. */
static bool is_finished(const cv_shipment *shipment)
{
    covey_status received = shipment->swap.in.request.error.status;
    bool wanted = received == COVEY_OK || received == COVEY_ERR_TRUNCATED;
    return shipment->swap.request.done && shipment->in.error.status == COVEY_OK &&
           !(wanted && cv_conveyor_awaits_device(&shipment->in));
}

static bool awaits_device(const cv_shipment *shipment)
{
    bool accepted = shipment->swap.out.transfer.state == CV_TRANSFER_MOVING;
    return cv_conveyor_awaits_device(&shipment->out) || cv_conveyor_awaits_device(&shipment->in) ||
           (accepted && shipment->stream.pending && shipment->out.send);
}

static const cv_error *trouble_of(const cv_shipment *shipment)
{
    if (shipment->out.error.status != COVEY_OK)
        return &shipment->out.error;
    return shipment->in.error.status != COVEY_OK ? &shipment->in.error : NULL;
}

static bool stream_is_done(cv_shipment *shipment)
{
    return cv_mark_poll(shipment->device, &shipment->stream, &shipment->out.error) == COVEY_OK &&
           !shipment->stream.pending;
}

static bool advance(cv_task *task)
{
    cv_shipment *shipment = CV_CONTAINER(task, cv_shipment, task);
    bool moved = false;
    if (stream_is_done(shipment)) {
        moved |= cv_conveyor_advance(&shipment->out);
        moved |= cv_conveyor_advance(&shipment->in);
    }
    if (moved || !awaits_device(shipment))
        shipment->request.waiting_since = 0;
    if (!is_finished(shipment) && !trouble_of(shipment))
        return moved;
    end(shipment, is_finished(shipment) ? NULL : trouble_of(shipment));
    return true;
}

static bool prepare_sleep(cv_task *task)
{
    cv_shipment *shipment = CV_CONTAINER(task, cv_shipment, task);
    /* The flow may have made room for another load since the last turn. */
    if (awaits_device(shipment) || shipment->swap.out.transfer.state == CV_TRANSFER_MOVING)
        cv_request_look_again(&shipment->request);
    return !is_finished(shipment) && !trouble_of(shipment);
}

/* The messages keep the deadlines for their peers, and this one for the device. */
static void on_tick(cv_request *request)
{
    cv_shipment *shipment = CV_CONTAINER(request, cv_shipment, request);
    if (awaits_device(shipment) && cv_request_overdue(request))
        cv_error_set(&shipment->out.error, COVEY_ERR_TIMEOUT, request->engine->self.rank,
                     "waited %.1f s for %s", cv_request_seconds_waited(request),
                     shipment->stream.pending ? "the earlier work on its stream"
                                              : shipment->device->name);
}

static void on_abort(cv_request *request, const cv_error *why)
{
    cv_shipment *shipment = CV_CONTAINER(request, cv_shipment, request);
    end(shipment, is_finished(shipment) ? NULL : why);
}

static void on_cancel(cv_request *request, const cv_error *why)
{
    cv_request_cancel(&CV_CONTAINER(request, cv_shipment, request)->swap.request, why);
}

static cv_errand consign(cv_shipment *shipment, const cv_consignment *half, cv_conveyor *conveyor,
                         cv_transfer *send)
{
    cv_errand errand = half->errand;
    cv_buffer hatch =
        cv_conveyor_start(conveyor, shipment->device, errand.buffer, half->on_device ? send : NULL);
    if (half->on_device)
        errand.buffer = hatch;
    return errand;
}

void cv_shipment_start(cv_shipment *shipment, cv_group *group, cv_device *device, cv_mark stream,
                       const cv_consignment *out, const cv_consignment *in, void *data)
{
    static const cv_request_ops ops = {.tick = on_tick, .abort = on_abort, .cancel = on_cancel};
    cv_request_start(&shipment->request, group->engine, &ops, group->late_timeout);
    shipment->request.group = group;
    shipment->task = (cv_task){.advance = advance, .prepare_sleep = prepare_sleep};
    cv_list_append(&group->engine->tasks, &shipment->task.node);
    shipment->device = device;
    shipment->stream = stream;
    shipment->data = data;

    cv_errand send = consign(shipment, out, &shipment->out, &shipment->swap.out.transfer);
    cv_errand receive = consign(shipment, in, &shipment->in, NULL);
    shipment->in.hatch.held = !stream_is_done(shipment); /* its message may be here already */
    cv_swap_start(&shipment->swap, group, &send, &receive);
}
