/* The public calls that send, receive and probe. */
#include <inttypes.h>
#include <stdlib.h>

#include "api/device.h"
#include "api/request.h"
#include "engine/shipment.h"

/* What a call names its arguments, for errors. */
typedef struct names {
    const char *call, *data, *length, *peer, *tag;
} names;

static inline covey_status check(const covey_comm *comm, const names *say, const cv_errand *errand)
{
    bool sending = errand->kind == CV_MESSAGE_SEND;
    const cv_buffer *buffer = &errand->buffer;
    int rank = errand->rank;
    if (!comm)
        return cv_bad_argument("%s: comm is NULL", say->call);
    if (rank == COVEY_NO_PEER)
        return COVEY_OK;
    if ((rank < 0 || rank >= comm->size) && (sending || rank != COVEY_ANY_PEER))
        return cv_bad_argument("%s: %s is %d, but the ranks are 0 to %d", say->call, say->peer,
                               rank, comm->size - 1);
    if (say->data && !buffer->base && buffer->bytes > 0)
        return cv_bad_argument("%s: %s is NULL, but %s is %zu", say->call, say->data, say->length,
                               buffer->bytes);
    if (say->data && buffer->bytes > PTRDIFF_MAX)
        return cv_bad_argument("%s: %s is %zu, more than any buffer holds", say->call, say->length,
                               buffer->bytes);
    if (sending && errand->tag > COVEY_TAG_MAX)
        return cv_bad_argument("%s: %s %" PRIu64 " is reserved", say->call, say->tag, errand->tag);
    return COVEY_OK;
}

static void clear(covey_request **request)
{
    if (request)
        *request = NULL;
}

/* A send is refused before anything starts, so that a sendrecv uses up no message. */
static inline void *enter(covey_comm *comm, const cv_errand *errand, void *on_stack, size_t bytes,
                          covey_request **request)
{
    if (errand->kind == CV_MESSAGE_SEND && errand->rank != COVEY_NO_PEER &&
        CV_UNLIKELY(comm->runtime->options.settings.max_unread > 0))
        return cv_call_enter_to_send(comm, errand->rank, errand->tag, on_stack, bytes, request);
    return cv_call_enter(comm, on_stack, bytes, request);
}

/* ---- Device memory --------------------------------------------------------------------------- */

/* A call's halves, once it has been found where their buffers are. */
typedef struct manifest {
    cv_consignment out, in;
    cv_mark stream;
} manifest;

static covey_status declare(const covey_comm *comm, const names *say, const cv_errand *errand,
                            manifest *goods)
{
    cv_consignment *half = errand->kind == CV_MESSAGE_SEND ? &goods->out : &goods->in;
    half->errand = *errand;
    if (errand->rank == COVEY_NO_PEER)
        return COVEY_OK;
    return cv_call_locate(cv_comm_device(comm), say->call + strlen("covey_"), say->data,
                          &errand->buffer, &half->on_device);
}

/* Returns false, having done nothing, if the buffers are on the host. Otherwise it runs the call,
 * and frees `data` when that ends. `second` may be NULL. */
CV_APART static bool shipped(covey_comm *comm, const names *const say[], const cv_errand *first,
                             const cv_errand *second, void *data, covey_request **request,
                             covey_status *status)
{
    manifest goods = {.out.errand = {.kind = CV_MESSAGE_SEND, .rank = COVEY_NO_PEER},
                      .in.errand = {.kind = CV_MESSAGE_RECEIVE, .rank = COVEY_NO_PEER}};
    cv_device *device = cv_comm_device(comm);
    *status = declare(comm, say[0], first, &goods);
    if (*status == COVEY_OK && second)
        *status = declare(comm, say[1], second, &goods);
    if (*status == COVEY_OK && !goods.out.on_device && !goods.in.on_device)
        return false;
    if (*status == COVEY_OK)
        *status = cv_call_mark_stream(device, say[0]->call + strlen("covey_"), &goods.stream);
    if (*status != COVEY_OK) {
        free(data);
        return true;
    }

    struct {
        covey_request handle;
        cv_shipment shipment;
    } on_stack, *operation = enter(comm, &goods.out.errand, &on_stack, sizeof on_stack, request);
    if (!operation) {
        free(data);
        cv_mark_forget(device, &goods.stream);
        *status = cv_call_give_up(comm);
        return true;
    }
    cv_shipment *shipment = &operation->shipment;
    cv_shipment_start(shipment, comm->group, device, goods.stream, &goods.out, &goods.in, data);
    *status = cv_call_finish(&operation->handle, &shipment->request, request);
    return true;
}

/* ---- Plain memory ---------------------------------------------------------------------------- */

static inline covey_status run(covey_comm *comm, const names *say, const cv_errand *errand,
                               covey_request **request)
{
    clear(request);
    CV_TRY(check(comm, say, errand));
    covey_status status;
    if (cv_comm_minds_devices(comm) && shipped(comm, &say, errand, NULL, NULL, request, &status))
        return status;
    struct {
        covey_request handle;
        cv_message message;
    } on_stack, *operation = enter(comm, errand, &on_stack, sizeof on_stack, request);
    if (!operation)
        return cv_call_give_up(comm);
    if (errand->kind == CV_MESSAGE_GLANCE)
        cv_driver_turn(&comm->runtime->driver);
    cv_message_start(&operation->message, comm->group, errand);
    return cv_call_finish(&operation->handle, &operation->message.request, request);
}

static cv_errand to_send(const void *data, size_t bytes, int peer, uint64_t tag)
{
    return (cv_errand){
        .kind = CV_MESSAGE_SEND, .rank = peer, .tag = tag, .buffer = cv_buffer_plain(data, bytes)};
}

static cv_errand to_receive(void *data, size_t capacity, int peer, uint64_t tag,
                            covey_envelope *received)
{
    return (cv_errand){.kind = CV_MESSAGE_RECEIVE,
                       .rank = peer,
                       .tag = tag,
                       .buffer = cv_buffer_plain(data, capacity),
                       .envelope = received};
}

/* A small blocking send has ended once it is copied, so it needs no request. */
static bool sent_at_once(covey_comm *comm, const void *data, size_t bytes, int peer, uint64_t tag)
{
    if (!comm || peer < 0 || peer >= comm->size || !data || tag > COVEY_TAG_MAX)
        return false;
    if (cv_comm_minds_devices(comm))
        return false;
    cv_runtime *runtime = comm->runtime;
    if (cv_runtime_is_inherited(runtime))
        return false;
    cv_driver_enter(&runtime->driver);
    bool sent = !runtime->closing && cv_send_at_once(comm->group, peer, tag, data, bytes);
    if (sent)
        cv_engine_flush(&runtime->job.engine);
    cv_driver_leave(&runtime->driver);
    return sent;
}

covey_status covey_send(covey_comm *comm, const void *data, size_t bytes, int peer, uint64_t tag,
                        covey_request **request)
{
    static const names say = {"covey_send", "data", "bytes", "peer", "tag"};
    if (!request && bytes <= CV_URGENT_LIMIT && sent_at_once(comm, data, bytes, peer, tag))
        return COVEY_OK;
    cv_errand errand = to_send(data, bytes, peer, tag);
    return run(comm, &say, &errand, request);
}

covey_status covey_send_priority(covey_comm *comm, const void *data, size_t bytes, int peer,
                                 uint64_t tag, covey_priority priority, covey_request **request)
{
    static const names say = {"covey_send_priority", "data", "bytes", "peer", "tag"};
    clear(request);
    if (priority < COVEY_PRIORITY_LOW || priority > COVEY_PRIORITY_HIGH)
        return cv_bad_argument("%s: priority is %d, which is not a covey_priority", say.call,
                               priority);
    cv_errand errand = to_send(data, bytes, peer, tag);
    errand.priority = priority;
    return run(comm, &say, &errand, request);
}

covey_status covey_recv(covey_comm *comm, void *data, size_t capacity, int peer, uint64_t tag,
                        covey_envelope *received, covey_request **request)
{
    static const names say = {"covey_recv", "data", "capacity", "peer", "tag"};
    cv_errand errand = to_receive(data, capacity, peer, tag, received);
    return run(comm, &say, &errand, request);
}

covey_status covey_probe(covey_comm *comm, int peer, uint64_t tag, covey_envelope *found,
                         covey_request **request)
{
    static const names say = {.call = "covey_probe", .peer = "peer"};
    cv_errand errand = {.kind = CV_MESSAGE_PROBE, .rank = peer, .tag = tag, .envelope = found};
    return run(comm, &say, &errand, request);
}

covey_status covey_try_probe(covey_comm *comm, int peer, uint64_t tag, covey_envelope *found)
{
    static const names say = {.call = "covey_try_probe", .peer = "peer"};
    if (!found)
        return cv_bad_argument("%s: found is NULL", say.call);
    *found = (covey_envelope){.peer = COVEY_NO_PEER};
    cv_errand errand = {.kind = CV_MESSAGE_GLANCE, .rank = peer, .tag = tag, .envelope = found};
    return run(comm, &say, &errand, NULL);
}

static bool share_memory(const cv_errand *a, const cv_errand *b)
{
    uintptr_t first = (uintptr_t)a->buffer.base, second = (uintptr_t)b->buffer.base;
    return a->rank != COVEY_NO_PEER && b->rank != COVEY_NO_PEER &&
           cv_max(first, second) < cv_min(first + a->buffer.bytes, second + b->buffer.bytes);
}

covey_status covey_sendrecv(covey_comm *comm, const void *send, size_t bytes, int to,
                            uint64_t send_tag, void *recv, size_t capacity, int from,
                            uint64_t recv_tag, covey_envelope *received, covey_request **request)
{
    static const names say_out = {"covey_sendrecv", "send", "bytes", "to", "send_tag"};
    static const names say_in = {"covey_sendrecv", "recv", "capacity", "from", "recv_tag"};
    cv_errand out = to_send(send, bytes, to, send_tag);
    cv_errand in = to_receive(recv, capacity, from, recv_tag, received);
    clear(request);
    CV_TRY(check(comm, &say_out, &out));
    CV_TRY(check(comm, &say_in, &in));
    if (share_memory(&out, &in))
        return cv_bad_argument("covey_sendrecv: send and recv overlap");
    covey_status status;
    if (cv_comm_minds_devices(comm) &&
        shipped(comm, (const names *[]){&say_out, &say_in}, &out, &in, NULL, request, &status))
        return status;

    struct {
        covey_request handle;
        cv_swap swap;
    } on_stack, *operation = enter(comm, &out, &on_stack, sizeof on_stack, request);
    if (!operation)
        return cv_call_give_up(comm);
    cv_swap_start(&operation->swap, comm->group, &out, &in);
    return cv_call_finish(&operation->handle, &operation->swap.request, request);
}

/* ---- Scattered memory ------------------------------------------------------------------------ */

typedef struct scattered {
    covey_request handle;
    cv_message message;
    cv_pieces *pieces;
} scattered;

static void settle_scattered(cv_message *message)
{
    free(CV_CONTAINER(message, scattered, message)->pieces);
}

static covey_status run_scattered(covey_comm *comm, const char *call, cv_errand errand,
                                  const covey_piece *given, size_t count, covey_request **request)
{
    static const cv_message_hooks hooks = {.settle = settle_scattered};
    clear(request);
    CV_TRY(check(comm, &(names){.call = call, .peer = "peer", .tag = "tag"}, &errand));
    cv_pieces *pieces;
    cv_error error;
    bool minds = cv_comm_minds_devices(comm);
    if (cv_pieces_copy(given, errand.rank == COVEY_NO_PEER ? 0 : count, "pieces", minds, &pieces,
                       &error) != COVEY_OK)
        return cv_fail(cv_last_error(), error.status, "%s: %s", call, error.text);
    errand.buffer = cv_buffer_scattered(pieces);
    const names *say = &(names){.call = call, .data = "pieces"};
    covey_status status;
    if (minds && shipped(comm, &say, &errand, NULL, pieces, request, &status))
        return status;

    scattered on_stack, *operation = enter(comm, &errand, &on_stack, sizeof on_stack, request);
    if (!operation) {
        free(pieces);
        return cv_call_give_up(comm);
    }
    operation->pieces = pieces;
    errand.hooks = &hooks;
    cv_message_start(&operation->message, comm->group, &errand);
    return cv_call_finish(&operation->handle, &operation->message.request, request);
}

covey_status covey_sendv(covey_comm *comm, const covey_piece *pieces, size_t count, int peer,
                         uint64_t tag, covey_request **request)
{
    return run_scattered(comm, "covey_sendv", to_send(NULL, 0, peer, tag), pieces, count, request);
}

covey_status covey_recvv(covey_comm *comm, const covey_piece *pieces, size_t count, int peer,
                         uint64_t tag, covey_envelope *received, covey_request **request)
{
    cv_errand errand = to_receive(NULL, 0, peer, tag, received);
    return run_scattered(comm, "covey_recvv", errand, pieces, count, request);
}

/* ---- Pooled memory --------------------------------------------------------------------------- */

typedef struct pooled {
    covey_request handle;
    cv_message message;
    void **data;
} pooled;

static void *supply_pooled(cv_message *message, size_t length)
{
    cv_runtime *runtime = CV_CONTAINER(message, pooled, message)->handle.runtime;
    return cv_message_pool_take(&runtime->message_pool, length);
}

static void settle_pooled(cv_message *message)
{
    void *buffer = message->transfer.buffer.base;
    if (message->request.error.status == COVEY_OK)
        *CV_CONTAINER(message, pooled, message)->data = buffer;
    else
        covey_release(buffer);
}

covey_status covey_recv_pooled(covey_comm *comm, void **data, size_t limit, int peer, uint64_t tag,
                               covey_envelope *received, covey_request **request)
{
    static const names say = {.call = "covey_recv_pooled", .peer = "peer"};
    static const cv_message_hooks hooks = {.supply = supply_pooled, .settle = settle_pooled};
    clear(request);
    if (!data)
        return cv_bad_argument("%s: data is NULL", say.call);
    *data = NULL;
    cv_errand errand = to_receive(NULL, limit, peer, tag, received);
    errand.hooks = &hooks;
    CV_TRY(check(comm, &say, &errand));

    pooled on_stack, *operation = cv_call_enter(comm, &on_stack, sizeof on_stack, request);
    if (!operation)
        return cv_call_give_up(comm);
    operation->data = data;
    cv_message_start(&operation->message, comm->group, &errand);
    return cv_call_finish(&operation->handle, &operation->message.request, request);
}
