/* The public calls that send and receive. */
#include <inttypes.h>

#include "api/comm.h"

typedef struct arguments {
    const char *call;
    const char *length_name;
    cv_buffer buffer;
    int peer;
    uint64_t tag;
} arguments;

static covey_status check(const covey_comm *comm, const arguments *given)
{
    const char *call = given->call;
    size_t bytes = given->buffer.bytes;
    if (!comm)
        return cv_bad_argument("%s: comm is NULL", call);
    if (given->peer == COVEY_NO_PEER)
        return COVEY_OK;
    if (given->peer < 0 || given->peer >= comm->size)
        return cv_bad_argument("%s: peer is %d, but the ranks are 0 to %d", call, given->peer,
                               comm->size - 1);
    if (!given->buffer.base && bytes > 0)
        return cv_bad_argument("%s: data is NULL, but %s is %zu", call, given->length_name, bytes);
    if (bytes > PTRDIFF_MAX)
        return cv_bad_argument("%s: %s is %zu, more than any buffer holds", call,
                               given->length_name, bytes);
    if (given->tag > COVEY_TAG_MAX)
        return cv_bad_argument("%s: tag %" PRIu64 " is reserved", call, given->tag);
    return COVEY_OK;
}

static covey_status transfer(covey_comm *comm, const arguments *given, bool sending,
                             covey_envelope *received, covey_request **request)
{
    if (request)
        *request = NULL;
    CV_TRY(check(comm, given));

    covey_request on_stack;
    cv_driver_enter(&comm->driver);
    covey_request *operation = cv_call_prepare(comm, &on_stack, !request);
    if (!operation) {
        cv_driver_leave(&comm->driver);
        return cv_last_error()->status;
    }
    cv_group *world = &comm->job.world;
    if (given->peer == COVEY_NO_PEER) {
        operation->core = (cv_request){.done = true};
        if (received)
            *received = (covey_envelope){.peer = COVEY_NO_PEER, .tag = given->tag};
    } else if (sending) {
        cv_message_send(&operation->message, world, given->buffer, given->peer, given->tag);
    } else {
        cv_message_receive(&operation->message, world, given->buffer, given->peer, given->tag,
                           received);
    }
    return cv_call_finish(operation, request);
}

covey_status covey_send(covey_comm *comm, const void *data, size_t bytes, int peer, uint64_t tag,
                        covey_request **request)
{
    arguments given = {"covey_send", "bytes", cv_buffer_plain(data, bytes), peer, tag};
    return transfer(comm, &given, true, NULL, request);
}

covey_status covey_recv(covey_comm *comm, void *data, size_t capacity, int peer, uint64_t tag,
                        covey_envelope *received, covey_request **request)
{
    arguments given = {"covey_recv", "capacity", cv_buffer_plain(data, capacity), peer, tag};
    return transfer(comm, &given, false, received, request);
}
