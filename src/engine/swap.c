#include "engine/swap.h"

static void note_end(cv_swap *swap, const cv_request *half)
{
    cv_error *error = &swap->request.error;
    if (half->error.status == COVEY_OK)
        return;
    if (error->status == COVEY_OK)
        *error = half->error;
    else if (half == &swap->out.request) /* its text says what became of the message */
        cv_error_set(error, error->status, error->rank, "%s; and %s", error->text,
                     half->error.text);

    /* The other half may be waiting for a rank that has given up for the same cause. */
    if (half->error.status != COVEY_ERR_TRUNCATED) {
        swap->out.unwanted = swap->in.unwanted = true;
        cv_engine_tick_soon(half->engine);
    }
}

static void end_if_whole(cv_swap *swap)
{
    if (swap->out.request.done && swap->in.request.done)
        cv_request_end(&swap->request);
}

static void on_half_ended(cv_request *half)
{
    note_end(half->observer_context, half);
    end_if_whole(half->observer_context);
}

static void observe(cv_swap *swap, cv_request *half)
{
    half->observer = on_half_ended;
    half->observer_context = swap;
    if (half->done)
        note_end(swap, half);
}

static void on_cancel(cv_request *request, const cv_error *why)
{
    cv_swap *swap = CV_CONTAINER(request, cv_swap, request);
    cv_request_cancel(&swap->out.request, why);
    cv_request_cancel(&swap->in.request, why);
}

void cv_swap_start(cv_swap *swap, cv_group *group, const cv_errand *send, const cv_errand *receive)
{
    /* Only the halves are listed, for ticks and aborts. So an observer may end the whole. */
    static const cv_request_ops ops = {.cancel = on_cancel};
    cv_request_start(&swap->request, group->engine, &ops, 0);
    cv_list_remove(&swap->request.node);
    swap->request.group = group;

    cv_message_start(&swap->out, group, send);
    cv_message_start(&swap->in, group, receive);
    observe(swap, &swap->out.request);
    observe(swap, &swap->in.request);
    end_if_whole(swap);
}
