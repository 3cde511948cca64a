/*
 * Pipes as QUIC streams: their operations and their events. Calls need the job's lock.
 *
 * Opening a stream costs QUIC no packet, so it proves nothing about the peer. A dialler therefore
 * sends one byte of its own, the knock, and the pipe opens when that is acknowledged. A dial that
 * shares a connection and gets no answer moves to a new one: the peer may have been restarted.
 */
#include "link/quic/state.h"

#include <stdlib.h>

#include "os/clock.h"

/* The longest that a dial waits on a connection that was already up. */
#define PATIENCE CV_SECOND

/* A writer is woken for a good-sized write, and while the queue still has plenty to send. */
#define WAKE_ROOM (CV_QUIC_UNSENT_BYTES / 4)

static cv_quic_stream *stream_of(cv_pipe *pipe)
{
    return CV_CONTAINER(pipe, cv_quic_stream, pipe);
}

static cv_quic_stream *create(cv_link *link, const cv_address *remote, cv_lane lane)
{
    cv_quic_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (cv_quic_stream){.pipe = {.link = link, .lane = lane, .remote = *remote},
                               .id = CV_QUIC_NO_STREAM,
                               .due = CV_NEVER};
    cv_list_init(&stream->in_connection);
    return stream;
}

void cv_quic_stream_free(cv_quic_stream *stream)
{
    cv_quic_queue_clear(&stream->queue, &stream->connection->link->pool);
    cv_list_remove(&stream->in_connection);
    free(stream);
}

static void attach(cv_quic_stream *stream, cv_quic_connection *connection)
{
    stream->connection = connection;
    cv_list_remove(&stream->in_connection);
    cv_list_append(&connection->streams, &stream->in_connection);
    cv_quic_mark_busy(connection);
}

/* Puts a dial on the connection to its address, which it starts if need be. */
static covey_status place(cv_quic_link *link, cv_quic_stream *stream, cv_error *error)
{
    cv_quic_connection *connection = cv_quic_find_dialled(link, &stream->pipe.remote);
    stream->may_move = connection != NULL;
    if (!connection)
        CV_TRY(cv_quic_connect(link, &stream->pipe.remote, &connection, error));

    attach(stream, connection);
    stream->due = stream->dial_deadline;
    if (connection->authenticated) {
        cv_time patience = cv_min(PATIENCE, link->config.handshake_limit / 2);
        stream->due = cv_min(stream->due, link->now + patience);
    }
    return COVEY_OK;
}

covey_status cv_quic_dial(cv_link *link, const cv_address *address, cv_lane lane, cv_pipe **pipe,
                          cv_error *error)
{
    cv_quic_link *self = CV_CONTAINER(link, cv_quic_link, link);
    cv_quic_stream *stream = create(link, address, lane);
    if (!stream)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for a QUIC stream");

    self->now = cv_clock_now();
    stream->dial_deadline = cv_deadline(self->now, self->config.handshake_limit);
    covey_status status = place(self, stream, error);
    if (status == COVEY_OK)
        *pipe = &stream->pipe;
    else
        free(stream);
    return status;
}

size_t cv_quic_write(cv_pipe *pipe, const struct iovec *pieces, int count)
{
    cv_quic_stream *stream = stream_of(pipe);
    cv_quic_connection *connection = stream->connection;
    if (connection->ended || stream->closed)
        return 0;
    cv_quic_mark_busy(connection);

    size_t taken = 0;
    for (int i = 0; i < count; i++) {
        size_t length =
            cv_min(pieces[i].iov_len, cv_quic_queue_room(&stream->queue, connection->window));
        if (!cv_quic_queue_append(&stream->queue, &connection->link->pool, pieces[i].iov_base,
                                  length)) {
            cv_quic_end(connection, CV_CLOSE_BROKEN, "out of memory for bytes to send");
            break;
        }
        taken += length;
        if (length < pieces[i].iov_len) {
            stream->wants_room = true;
            break;
        }
    }
    return taken;
}

void cv_quic_close(cv_pipe *pipe)
{
    cv_quic_stream *stream = stream_of(pipe);
    stream->closed = true;
    cv_quic_mark_busy(stream->connection);
}

static void announce_open(cv_quic_stream *stream)
{
    if (stream->opened || stream->closed)
        return;
    cv_link *link = stream->pipe.link;
    stream->opened = true;
    stream->may_move = false;
    stream->due = CV_NEVER;
    link->events->opened(link->owner, &stream->pipe);
}

/* The user has never heard of an accepted stream that did not open. */
static void announce_end(cv_quic_stream *stream, cv_close_reason reason, const char *detail)
{
    stream->closed = true;
    if (stream->opened || cv_quic_is_dialler(stream->connection))
        stream->pipe.link->events->closed(&stream->pipe, reason, detail);
}

/* Nothing but the knock has been sent, so ngtcp2 keeps no pointer into the stream. */
static void detach(cv_quic_stream *stream)
{
    cv_quic_connection *connection = stream->connection;
    connection->doubted = true;
    if (stream->id != CV_QUIC_NO_STREAM && !connection->ended) {
        ngtcp2_conn_set_stream_user_data(connection->quic, stream->id, NULL);
        int code = ngtcp2_conn_shutdown_stream(connection->quic, 0, stream->id, 0);
        if (code != 0)
            cv_quic_fail(connection, code);
    }
    stream->id = CV_QUIC_NO_STREAM;
    stream->knocked = false;
}

static void move_or_end(cv_quic_stream *stream, cv_close_reason reason, const char *detail)
{
    cv_quic_link *link = stream->connection->link;
    if (!stream->may_move || reason != CV_CLOSE_BROKEN || link->now >= stream->dial_deadline) {
        announce_end(stream, reason, detail);
        return;
    }
    cv_error error;
    detach(stream);
    if (place(link, stream, &error) != COVEY_OK)
        announce_end(stream, CV_CLOSE_BROKEN, error.text);
}

void cv_quic_stream_report(cv_quic_stream *stream)
{
    cv_quic_connection *connection = stream->connection;
    if (stream->closed)
        return;
    bool overdue = connection->link->now >= stream->due;
    if (stream->peer_left) {
        announce_end(stream, CV_CLOSE_BROKEN, "the other end closed the stream");
    } else if (connection->ended) {
        move_or_end(stream, connection->reason, connection->detail);
    } else if (overdue && !stream->opened) {
        move_or_end(stream, CV_CLOSE_BROKEN, "the QUIC handshake timed out");
    } else if (overdue) {
        /* Small packets may still pass, as when the path's MTU has shrunk. */
        cv_quic_hang_up(connection, "sent bytes have gone unacknowledged for too long");
    } else if (stream->wants_room &&
               cv_quic_queue_room(&stream->queue, connection->window) >= WAKE_ROOM) {
        stream->wants_room = false;
        stream->pipe.link->events->writable(&stream->pipe);
    }
}

/* In the callbacks below, `stream_user` is NULL for a stream that a dial has moved away from. */

static int on_opened_by_peer(ngtcp2_conn *quic, int64_t id, void *user)
{
    cv_quic_connection *connection = user;
    if (!connection->authenticated)
        return NGTCP2_ERR_CALLBACK_FAILURE;
    cv_quic_stream *stream =
        create(&connection->link->link, &connection->path.remote, CV_LANE_CONTROL);
    if (!stream)
        return NGTCP2_ERR_CALLBACK_FAILURE;
    stream->id = id;
    attach(stream, connection);
    return ngtcp2_conn_set_stream_user_data(quic, id, stream);
}

static void deliver(cv_quic_stream *stream, const uint8_t *bytes, size_t length)
{
    if (!stream->knocked && length > 0) {
        stream->knocked = true;
        bytes++;
        length--;
    }
    if (length == 0)
        return;
    announce_open(stream);
    if (!stream->closed)
        stream->pipe.link->events->received(&stream->pipe, bytes, length);
}

static int on_received(ngtcp2_conn *quic, uint32_t flags, int64_t id, uint64_t offset,
                       const uint8_t *bytes, size_t length, void *user, void *stream_user)
{
    (void)offset, (void)user;
    cv_quic_stream *stream = stream_user;
    if (stream) {
        deliver(stream, bytes, length);
        if (flags & NGTCP2_STREAM_DATA_FLAG_FIN)
            stream->peer_left = true;
    }
    ngtcp2_conn_extend_max_offset(quic, length);
    return ngtcp2_conn_extend_max_stream_offset(quic, id, length);
}

static int on_acknowledged(ngtcp2_conn *quic, int64_t id, uint64_t offset, uint64_t length,
                           void *user, void *stream_user)
{
    (void)quic, (void)id;
    cv_quic_connection *connection = user;
    cv_quic_link *link = connection->link;
    cv_quic_stream *stream = stream_user;
    if (!stream || length == 0)
        return 0;
    if (offset == 0 && cv_quic_is_dialler(connection)) {
        length--;
        announce_open(stream);
    }
    cv_quic_queue_acknowledge(&stream->queue, &link->pool, length);
    bool waiting = cv_quic_queue_has_in_flight(&stream->queue);
    stream->due = waiting ? link->now + CV_QUIC_SILENCE_LIMIT : CV_NEVER;
    return 0;
}

static int on_reset(ngtcp2_conn *quic, int64_t id, uint64_t final_size, uint64_t code, void *user,
                    void *stream_user)
{
    (void)quic, (void)id, (void)final_size, (void)code, (void)user;
    cv_quic_stream *stream = stream_user;
    if (stream)
        stream->peer_left = true;
    return 0;
}

static int on_let_go(ngtcp2_conn *quic, uint32_t flags, int64_t id, uint64_t code, void *user,
                     void *stream_user)
{
    (void)flags, (void)code, (void)user;
    cv_quic_stream *stream = stream_user;
    if (stream) {
        stream->id = CV_QUIC_NO_STREAM;
        stream->peer_left = true;
    }
    if (!ngtcp2_conn_is_local_stream(quic, id))
        ngtcp2_conn_extend_max_streams_bidi(quic, 1);
    return 0;
}

void cv_quic_add_stream_callbacks(ngtcp2_callbacks *callbacks)
{
    callbacks->stream_open = on_opened_by_peer;
    callbacks->recv_stream_data = on_received;
    callbacks->acked_stream_data_offset = on_acknowledged;
    callbacks->stream_reset = on_reset;
    callbacks->stream_close = on_let_go;
}
