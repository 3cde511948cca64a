#include "link/shm/segment.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "link/shm/pipe.h"
#include "os/descriptor.h"
#include "os/shared_memory.h"

#define NO_MEMORY "out of memory for a segment"

typedef struct shm_segment {
    cv_segment segment;

    /* While it is published. */
    cv_list node;
    uint64_t label;
    int fd;
} shm_segment;

static shm_segment *create(size_t bytes)
{
    shm_segment *segment = calloc(1, sizeof *segment);
    if (segment) {
        segment->segment.bytes = bytes;
        cv_list_init(&segment->node);
    }
    return segment;
}

void cv_shm_retract(cv_link *link, cv_segment *visible)
{
    (void)link;
    shm_segment *segment = CV_CONTAINER(visible, shm_segment, segment);
    if (cv_list_empty(&segment->node))
        return;
    cv_list_remove(&segment->node);
    cv_descriptor_close(segment->fd);
}

void cv_shm_release(cv_link *link, cv_segment *visible)
{
    cv_shm_retract(link, visible);
    cv_shared_unmap(visible->base, visible->bytes);
    free(CV_CONTAINER(visible, shm_segment, segment));
}

/* ---- The owner ------------------------------------------------------------------------------- */

static const shm_segment *find_published(cv_shm *shm, uint64_t label)
{
    CV_LIST_EACH (node, &shm->published) {
        const shm_segment *segment = CV_CONTAINER(node, shm_segment, node);
        if (segment->label == label)
            return segment;
    }
    return NULL;
}

static void answer(cv_call *call, const shm_segment *segment)
{
    if (call->request.bytes == segment->segment.bytes) {
        cv_call_grant(call, segment->fd);
    } else {
        char reason[96];
        snprintf(reason, sizeof reason, "its segment has %zu bytes, not %" PRIu64,
                 segment->segment.bytes, call->request.bytes);
        cv_call_deny(call, reason);
    }
    cv_call_hang_up(call);
}

void cv_shm_accept_fetch(cv_call *call)
{
    cv_shm *shm = cv_shm_of(call->board->link);
    const shm_segment *segment = find_published(shm, call->request.label);
    if (segment) {
        answer(call, segment);
    } else if (shm->stillborn.reason[0] && shm->stillborn.label == call->request.label) {
        cv_call_deny(call, shm->stillborn.reason);
        cv_call_hang_up(call);
    }
}

static void answer_held_calls(cv_shm *shm)
{
    CV_LIST_EACH (node, &shm->board.calls) {
        cv_call *call = CV_CONTAINER(node, cv_call, node);
        if (call->state == CV_CALL_HELD && call->request.kind == CV_CALL_FETCH)
            cv_shm_accept_fetch(call);
    }
}

covey_status cv_shm_publish(cv_link *link, uint64_t label, size_t bytes, cv_segment **published,
                            cv_error *error)
{
    cv_shm *shm = cv_shm_of(link);
    if (bytes == 0)
        return cv_fail(error, COVEY_ERR_ARGUMENT, "a segment cannot be empty");
    if (find_published(shm, label))
        return cv_fail(error, COVEY_ERR_ARGUMENT, "segment %" PRIx64 " is published already",
                       label);

    shm_segment *segment = create(bytes);
    covey_status status = segment
                              ? cv_shared_create(bytes, &segment->fd, &segment->segment.base, error)
                              : cv_fail(error, COVEY_ERR_RESOURCE, NO_MEMORY);
    if (status == COVEY_OK) {
        segment->label = label;
        cv_list_append(&shm->published, &segment->node);
        *published = &segment->segment;
    } else {
        free(segment);
        shm->stillborn.label = label;
        snprintf(shm->stillborn.reason, sizeof shm->stillborn.reason, "its owner failed: %.140s",
                 error->text);
    }
    answer_held_calls(shm);
    return status;
}

/* ---- The fetcher ----------------------------------------------------------------------------- */

static void report_fetched(const cv_call *call, cv_segment *segment, const char *detail)
{
    const cv_link *link = call->board->link;
    link->events->fetched(link->owner, call->request.label, segment, detail);
}

static void on_fetch_failed(cv_call *call, cv_close_reason reason, const char *detail)
{
    (void)reason;
    report_fetched(call, NULL, detail);
}

static void on_fetch_granted(cv_call *call, void *base)
{
    shm_segment *segment = create(call->request.bytes);
    if (!segment) {
        cv_shared_unmap(base, call->request.bytes);
        report_fetched(call, NULL, NO_MEMORY);
        return;
    }
    segment->segment.base = base;
    report_fetched(call, &segment->segment, "");
}

covey_status cv_shm_fetch(cv_link *link, const cv_address *owner, uint64_t label, size_t bytes,
                          cv_error *error)
{
    static const cv_call_outcome outcome = {on_fetch_granted, on_fetch_failed};
    cv_call_request request = {CV_CALL_FETCH, label, bytes};
    cv_call *call;
    cv_shm *shm = cv_shm_of(link);
    return cv_call_place(&shm->board, owner, cv_shm_socket_to(shm, owner), request, &outcome, &call,
                         error);
}
