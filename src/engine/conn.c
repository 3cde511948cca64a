#include "engine/conn.h"

#include <stdlib.h>

#include "engine/handshake.h"
#include "engine/loan.h"

/* How long the other end has to hang up after a refusal. */
#define REFUSAL_LINGER (2 * CV_SECOND)

static cv_conn *create(cv_engine *engine, cv_pipe *pipe)
{
    cv_conn *conn = calloc(1, sizeof *conn);
    if (!conn) {
        pipe->link->ops->close(pipe);
        return NULL;
    }
    conn->engine = engine;
    conn->pipe = pipe;
    conn->deadline = CV_NEVER;
    conn->payload_limit = CV_GREETING_LIMIT;
    pipe->user = conn;
    cv_list_append(&engine->conns, &conn->node);
    return conn;
}

covey_status cv_conn_dial(cv_engine *engine, cv_link *link, const cv_address *address, cv_lane lane,
                          cv_conn **conn, cv_error *error)
{
    cv_pipe *pipe;
    CV_TRY(link->ops->dial(link, address, lane, &pipe, error));
    engine->links_to_flush = true;
    *conn = create(engine, pipe);
    if (!*conn)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    (*conn)->dialled = true;
    return COVEY_OK;
}

void cv_conn_assign(cv_conn *conn, const cv_conn_ops *ops, void *user)
{
    conn->ops = ops;
    conn->user = user;
    conn->deadline = CV_NEVER;
    conn->lifetime = 0;
}

void cv_conn_expire(cv_conn *conn, cv_time lifetime)
{
    conn->lifetime = lifetime;
    cv_engine_tick_soon(conn->engine);
}

static void retire(cv_conn *conn)
{
    conn->pipe = NULL;
    cv_list_remove(&conn->node);
    cv_list_append(&conn->engine->closed_conns, &conn->node);
}

void cv_conn_close(cv_conn *conn)
{
    if (!conn->pipe)
        return;
    conn->pipe->link->ops->close(conn->pipe);
    conn->engine->links_to_flush = true;
    retire(conn);
}

void cv_conn_break(cv_conn *conn, const char *detail)
{
    if (!conn->pipe)
        return;
    cv_conn_close(conn);
    if (conn->ops->closed)
        conn->ops->closed(conn, CV_CLOSE_BROKEN, detail);
}

void cv_conns_sweep(cv_engine *engine)
{
    for (cv_list *node; (node = cv_list_pop(&engine->closed_conns));) {
        cv_conn *conn = CV_CONTAINER(node, cv_conn, node);
        cv_pool_put(&engine->pool, conn->arrival.block, conn->arrival.frame.length);
        free(conn->outbox);
        free(conn);
    }
}

static cv_conn *find_expired(cv_engine *engine)
{
    CV_LIST_EACH (node, &engine->conns) {
        cv_conn *conn = CV_CONTAINER(node, cv_conn, node);
        if (conn->lifetime) {
            conn->deadline = cv_deadline(engine->now, conn->lifetime);
            conn->lifetime = 0;
        }
        if (cv_engine_due(engine, conn->deadline))
            return conn;
    }
    return NULL;
}

void cv_conns_tick(cv_engine *engine)
{
    /* Telling one connection's user may close others, so each search starts afresh. */
    for (cv_conn *conn; (conn = find_expired(engine));)
        cv_conn_break(conn, "no answer");
}

/* ---- Writing --------------------------------------------------------------------------------- */

size_t cv_conn_write(cv_conn *conn, const struct iovec *pieces, int count, size_t total)
{
    const cv_link *link = conn->pipe->link;
    const cv_link_ops *ops = link->ops;
    size_t taken = ops->write(conn->pipe, pieces, count);
    conn->engine->journal.links[link->kind].sent += taken;
    conn->blocked = taken < total;
    if (ops->flush)
        conn->engine->links_to_flush = true;
    return taken;
}

bool cv_conn_reserve(cv_conn *conn, size_t length)
{
    size_t needed = conn->outbox_used + CV_FRAME_HEADER + length;
    if (needed <= conn->outbox_capacity)
        return true;
    uint8_t *grown = realloc(conn->outbox, needed);
    if (!grown)
        return false;
    conn->outbox = grown;
    conn->outbox_capacity = needed;
    return true;
}

void cv_conn_queue(cv_conn *conn, const cv_frame *frame, const void *payload)
{
    if (!cv_conn_reserve(conn, frame->length)) {
        cv_engine_out_of_memory(conn->engine);
        return;
    }
    cv_frame_encode(frame, conn->outbox + conn->outbox_used);
    if (frame->length)
        memcpy(conn->outbox + conn->outbox_used + CV_FRAME_HEADER, payload, frame->length);
    conn->outbox_used += CV_FRAME_HEADER + frame->length;
}

bool cv_conn_drain(cv_conn *conn)
{
    if (conn->outbox_used == 0)
        return true;
    if (conn->blocked || !conn->pipe)
        return false;

    struct iovec rest = {conn->outbox + conn->outbox_sent, conn->outbox_used - conn->outbox_sent};
    conn->outbox_sent += cv_conn_write(conn, &rest, 1, rest.iov_len);
    if (conn->blocked)
        return false;

    conn->outbox_sent = conn->outbox_used = 0;
    if (conn->clear_after_outbox) {
        conn->clear_after_outbox = false;
        conn->pipe->link->ops->go_clear(conn->pipe);
    }
    return true;
}

void cv_conn_say(cv_conn *conn, cv_frame_type type, const void *payload, size_t length)
{
    cv_frame frame = {.type = (uint8_t)type, .length = (uint32_t)length};
    cv_conn_queue(conn, &frame, payload);
    cv_conn_drain(conn);
}

static void ignore(cv_conn *conn, cv_arrival *arrival)
{
    (void)conn;
    (void)arrival;
}

void cv_conn_refuse(cv_conn *conn, const cv_error *why)
{
    static const cv_conn_ops refused_ops = {.arrived = ignore};
    uint8_t payload[CV_ERROR_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_error_put(&writer, why);
    if (cv_conn_reserve(conn, writer.used))
        cv_conn_say(conn, CV_FRAME_REFUSE, payload, writer.used);
    cv_conn_assign(conn, &refused_ops, NULL);
    cv_conn_expire(conn, REFUSAL_LINGER);
}

bool cv_conns_refusing(const cv_engine *engine)
{
    CV_LIST_EACH (node, &engine->conns) {
        if (CV_CONTAINER(node, cv_conn, node)->ops->arrived == ignore)
            return true;
    }
    return false;
}

/* ---- Reading --------------------------------------------------------------------------------- */

static void deliver(cv_conn *conn)
{
    cv_arrival *arrival = &conn->arrival;
    conn->received = 0;
    conn->landing_owner = NULL;
    conn->ops->arrived(conn, arrival);
    if (arrival->block) {
        cv_pool_put(&conn->engine->pool, arrival->block, arrival->frame.length);
        arrival->block = NULL;
        /* A roster comes only once, and a large job's takes megabytes. */
        if (arrival->frame.type == CV_FRAME_GATHERED || arrival->frame.type == CV_FRAME_ADMITTED)
            cv_pool_drain(&conn->engine->pool);
    }
}

static void find_landing_place(cv_conn *conn)
{
    cv_arrival *arrival = &conn->arrival;
    arrival->payload =
        conn->ops->place ? conn->ops->place(conn, &arrival->frame, &conn->landing_owner) : NULL;
    if (arrival->payload)
        return;
    arrival->payload = arrival->block = cv_pool_get(&conn->engine->pool, arrival->frame.length);
    if (!arrival->block)
        cv_conn_break(conn, "out of memory");
}

/* These two return how many bytes they took. */
static size_t take_header(cv_conn *conn, const uint8_t *bytes, size_t length)
{
    size_t taken = cv_min(length, CV_FRAME_HEADER - conn->received);
    const uint8_t *header = bytes;
    if (taken < CV_FRAME_HEADER) {
        memcpy(conn->header + conn->received, bytes, taken);
        header = conn->header;
    }
    conn->received += taken;
    if (conn->received < CV_FRAME_HEADER)
        return taken;

    cv_frame *frame = &conn->arrival.frame;
    cv_frame_decode(header, frame);
    if (frame->length > conn->payload_limit) {
        cv_conn_break(conn, "an oversized frame arrived");
    } else if (frame->length <= length - taken) {
        conn->arrival.payload = bytes + taken;
        taken += frame->length;
        deliver(conn);
    } else {
        find_landing_place(conn);
    }
    return taken;
}

static size_t take_payload(cv_conn *conn, const uint8_t *bytes, size_t length)
{
    uint8_t *place = (uint8_t *)conn->arrival.payload;
    size_t landed = conn->received - CV_FRAME_HEADER;
    size_t taken = cv_min(length, conn->arrival.frame.length - landed);
    if (place && place + landed != bytes)
        cv_copy_shared(conn->engine->kernels, place + landed, bytes, taken);
    conn->received += taken;
    if (landed + taken == conn->arrival.frame.length)
        deliver(conn);
    return taken;
}

void cv_conn_revoke(cv_conn *conn, const void *owner)
{
    if (conn->landing_owner == owner) {
        conn->landing_owner = NULL;
        conn->arrival.payload = NULL;
    }
}

/* ---- The links' events ----------------------------------------------------------------------- */

static void on_received(cv_pipe *pipe, const void *start, size_t length)
{
    cv_conn *conn = pipe->user;
    conn->engine->strides += pipe->lane != CV_LANE_CONTROL;
    conn->engine->journal.links[pipe->link->kind].received += length;
    conn->heard = true;
    for (const uint8_t *bytes = start; length > 0 && conn->pipe;) {
        size_t taken = conn->received < CV_FRAME_HEADER ? take_header(conn, bytes, length)
                                                        : take_payload(conn, bytes, length);
        bytes += taken;
        length -= taken;
    }
    /* On a slow link a frame takes long, and its sender must hear that it is getting through. */
    if (conn->received > 0)
        cv_engine_tick_soon(conn->engine);
}

static size_t on_landing(cv_pipe *pipe, void **place)
{
    cv_conn *conn = pipe->user;
    if (conn->received < CV_FRAME_HEADER || !conn->arrival.payload)
        return 0;
    size_t landed = conn->received - CV_FRAME_HEADER;
    *place = (uint8_t *)conn->arrival.payload + landed;
    return conn->arrival.frame.length - landed;
}

static void on_opened(void *owner, cv_pipe *pipe)
{
    cv_conn *conn = pipe->user;
    if (conn)
        conn->ops->opened(conn);
    else if ((conn = create(owner, pipe)))
        cv_handshake_await(conn);
}

static void on_writable(cv_pipe *pipe)
{
    cv_conn *conn = pipe->user;
    conn->engine->strides += pipe->lane != CV_LANE_CONTROL;
    conn->blocked = false;
    if (conn->ops->writable)
        conn->ops->writable(conn);
    else
        cv_conn_drain(conn);
}

static void on_closed(cv_pipe *pipe, cv_close_reason reason, const char *detail)
{
    cv_conn *conn = pipe->user;
    retire(conn);
    if (conn->ops->closed)
        conn->ops->closed(conn, reason, detail);
}

static void on_wrong_key(void *owner, const cv_address *caller)
{
    cv_engine *engine = owner;
    engine->hooks->wrong_key(engine, caller);
}

static void on_fetched(void *owner, uint64_t label, cv_segment *segment, const char *detail)
{
    cv_engine *engine = owner;
    if (!cv_loans_on_fetched(engine, label, segment, detail))
        engine->hooks->fetched(engine, label, segment, detail);
}

const cv_link_events cv_conn_link_events = {
    .opened = on_opened,
    .received = on_received,
    .landing = on_landing,
    .writable = on_writable,
    .closed = on_closed,
    .wrong_key = on_wrong_key,
    .fetched = on_fetched,
};
