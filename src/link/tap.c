#include "link/tap.h"

static const cv_tap *tap_of(const cv_pipe *carrier)
{
    return CV_CONTAINER(carrier->link->events, cv_tap, events);
}

static void on_opened(void *owner, cv_pipe *carrier)
{
    const cv_tap *tap = tap_of(carrier);
    if (carrier->rider)
        tap->ops->opened(carrier);
    else if (carrier->user)
        tap->users_events->opened(owner, carrier);
    else
        tap->ops->called(tap->rider, carrier);
}

static void on_received(cv_pipe *carrier, const void *bytes, size_t length)
{
    const cv_tap *tap = tap_of(carrier);
    if (carrier->rider) {
        if (length == 0 || tap->ops->received(carrier, bytes, length))
            return;
        carrier->rider = NULL;
        tap->users_events->opened(carrier->link->owner, carrier);
    }
    if (carrier->user)
        tap->users_events->received(carrier, bytes, length);
}

static size_t on_landing(cv_pipe *carrier, void **place)
{
    return carrier->rider ? 0 : tap_of(carrier)->users_events->landing(carrier, place);
}

static void on_writable(cv_pipe *carrier)
{
    const cv_tap *tap = tap_of(carrier);
    (carrier->rider ? tap->ops->writable : tap->users_events->writable)(carrier);
}

static void on_closed(cv_pipe *carrier, cv_close_reason reason, const char *detail)
{
    const cv_tap *tap = tap_of(carrier);
    (carrier->rider ? tap->ops->closed : tap->users_events->closed)(carrier, reason, detail);
}

void cv_taps_mount(cv_tap taps[CV_CARRIERS], cv_link *rider, const cv_rider_ops *ops)
{
    for (cv_tap *tap = taps; tap < taps + CV_CARRIERS && tap->carrier; tap++) {
        tap->rider = rider;
        tap->ops = ops;
        tap->users_events = tap->carrier->events;
        tap->events = *tap->users_events;
        tap->events.opened = on_opened;
        tap->events.received = on_received;
        tap->events.landing = on_landing;
        tap->events.writable = on_writable;
        tap->events.closed = on_closed;
        tap->carrier->events = &tap->events;
    }
}

void cv_taps_unmount(cv_tap taps[CV_CARRIERS])
{
    for (cv_tap *tap = taps; tap < taps + CV_CARRIERS && tap->users_events; tap++)
        tap->carrier->events = tap->users_events;
}

void cv_taps_flush(const cv_tap taps[CV_CARRIERS])
{
    for (const cv_tap *tap = taps; tap < taps + CV_CARRIERS && tap->carrier; tap++) {
        if (tap->carrier->ops->flush)
            tap->carrier->ops->flush(tap->carrier);
    }
}
