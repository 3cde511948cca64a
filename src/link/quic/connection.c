/* A connection's place in the link, its turn of work, and its end. Calls need the job's lock. */
#include "link/quic/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Bounded, since two ends that closed at once would answer each other for ever. */
#define FAREWELL_REPEATS 16

static cv_list *bucket_of(cv_quic_link *link, uint64_t name)
{
    return &link->buckets[(name >> 1) % CV_QUIC_BUCKETS];
}

cv_quic_connection *cv_quic_connection_create(cv_quic_link *link, const cv_udp_path *path,
                                              uint64_t name)
{
    cv_quic_connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (cv_quic_connection){.link = link,
                                       .name = name,
                                       .path = *path,
                                       .born = link->now,
                                       .due = CV_NEVER,
                                       .clock_stop = CV_NEVER,
                                       .window = CV_QUIC_QUEUE_BYTES};
    cv_list_init(&connection->streams);
    cv_list_init(&connection->in_strangers);
    cv_list_append(&link->connections, &connection->in_link);
    cv_list_append(bucket_of(link, name), &connection->in_bucket);
    cv_list_append(&link->busy, &connection->in_busy);
    if (!cv_quic_is_dialler(connection)) {
        cv_list_append(&link->strangers, &connection->in_strangers);
        link->stranger_count++;
    }
    return connection;
}

void cv_quic_connection_free(cv_quic_connection *connection)
{
    if (connection->quic)
        ngtcp2_conn_del(connection->quic);
    cv_tls_deinit(&connection->tls);
    CV_LIST_EACH (node, &connection->streams)
        cv_quic_stream_free(cv_quic_stream_at(node));
    cv_quic_forget_stranger(connection);
    cv_list_remove(&connection->in_link);
    cv_list_remove(&connection->in_bucket);
    cv_list_remove(&connection->in_busy);
    free(connection);
}

void cv_quic_forget_stranger(cv_quic_connection *connection)
{
    if (cv_list_empty(&connection->in_strangers))
        return;
    cv_list_remove(&connection->in_strangers);
    connection->link->stranger_count--;
}

cv_quic_connection *cv_quic_find_named(cv_quic_link *link, uint64_t name)
{
    cv_list *bucket = bucket_of(link, name);
    CV_LIST_EACH (node, bucket) {
        cv_quic_connection *connection = CV_CONTAINER(node, cv_quic_connection, in_bucket);
        if (connection->name == name)
            return connection;
    }
    return NULL;
}

cv_quic_connection *cv_quic_find_dialled(cv_quic_link *link, const cv_address *remote)
{
    CV_LIST_EACH (node, &link->connections) {
        cv_quic_connection *connection = CV_CONTAINER(node, cv_quic_connection, in_link);
        if (cv_quic_is_dialler(connection) && !connection->ended && !connection->doubted &&
            cv_quic_same_address(&connection->path.remote, remote))
            return connection;
    }
    return NULL;
}

void cv_quic_end(cv_quic_connection *connection, cv_close_reason reason, const char *detail)
{
    if (connection->ended)
        return;
    connection->ended = true;
    connection->reason = reason;
    snprintf(connection->detail, sizeof connection->detail, "%s", detail);
    cv_quic_forget_stranger(connection);
    cv_quic_mark_busy(connection);
}

void cv_quic_send_alone(cv_quic_link *link, const cv_udp_path *path, const uint8_t *packet,
                        size_t length)
{
    cv_udp_run run = {.path = *path, .bytes = packet, .length = length, .stride = length};
    cv_udp_send(&link->udp, &run);
}

static void keep_farewell(const cv_quic_connection *connection, const uint8_t *packet,
                          size_t length)
{
    cv_quic_link *link = connection->link;
    if (length > sizeof link->farewells[0].packet)
        return; /* a dialler's padded first flight, to which no pipe is at stake */
    cv_quic_farewell *farewell = &link->farewells[link->farewell_count++ % CV_QUIC_FAREWELLS];
    *farewell = (cv_quic_farewell){.name = connection->name,
                                   .path = connection->path,
                                   .repeats_left = FAREWELL_REPEATS,
                                   .length = length};
    memcpy(farewell->packet, packet, length);
}

bool cv_quic_repeat_farewell(cv_quic_link *link, uint64_t name, const cv_address *remote)
{
    for (size_t i = 0; i < cv_min(link->farewell_count, CV_QUIC_FAREWELLS); i++) {
        cv_quic_farewell *farewell = &link->farewells[i];
        if (farewell->name != name || !cv_quic_same_address(&farewell->path.remote, remote))
            continue;
        if (farewell->repeats_left > 0) {
            farewell->repeats_left--;
            cv_quic_send_alone(link, &farewell->path, farewell->packet, farewell->length);
        }
        return true;
    }
    return false;
}

static void say_farewell(cv_quic_connection *connection, const ngtcp2_ccerr *cause)
{
    if (connection->ended)
        return;
    uint8_t packet[CV_QUIC_PACKET_BYTES];
    ngtcp2_ssize length = ngtcp2_conn_write_connection_close(
        connection->quic, NULL, NULL, packet, sizeof packet, cause, cv_quic_clock(connection));
    if (length <= 0)
        return;
    cv_quic_send_alone(connection->link, &connection->path, packet, (size_t)length);
    keep_farewell(connection, packet, (size_t)length);
}

void cv_quic_hang_up(cv_quic_connection *connection, const char *detail)
{
    ngtcp2_ccerr cause;
    ngtcp2_ccerr_default(&cause);
    say_farewell(connection, &cause);
    cv_quic_end(connection, CV_CLOSE_BROKEN, detail);
}

static void end_by_alert(cv_quic_connection *connection, int alert, bool received)
{
    const char *rejection = cv_tls_rejection(&connection->tls, alert, received);
    if (rejection)
        cv_quic_end(connection, CV_CLOSE_WRONG_KEY, rejection);
    else
        cv_quic_end(connection, CV_CLOSE_BROKEN, "the TLS handshake failed");
}

static void end_by_peer(cv_quic_connection *connection)
{
    uint64_t code = cv_quic_peer_error(connection->quic);
    if (code == NGTCP2_NO_ERROR)
        cv_quic_end(connection, CV_CLOSE_BROKEN, "the other end closed the connection");
    else if ((code & ~(uint64_t)UINT8_MAX) == NGTCP2_CRYPTO_ERROR)
        end_by_alert(connection, (int)(code & UINT8_MAX), true);
    else
        cv_quic_end(connection, CV_CLOSE_BROKEN, "the other end reported a QUIC error");
}

static void end_by_tls(cv_quic_connection *connection)
{
    uint8_t alert = ngtcp2_conn_get_tls_alert(connection->quic);
    ngtcp2_ccerr cause;
    ngtcp2_ccerr_set_tls_alert(&cause, alert, NULL, 0);
    say_farewell(connection, &cause);
    end_by_alert(connection, alert, false);
}

static void end_by_error(cv_quic_connection *connection, int code)
{
    ngtcp2_ccerr cause;
    ngtcp2_ccerr_set_liberr(&cause, code, NULL, 0);
    say_farewell(connection, &cause);

    char detail[sizeof connection->detail];
    snprintf(detail, sizeof detail, "QUIC failed with %s", ngtcp2_strerror(code));
    cv_quic_end(connection, CV_CLOSE_BROKEN, detail);
}

void cv_quic_fail(cv_quic_connection *connection, int code)
{
    switch (code) {
    case NGTCP2_ERR_DRAINING:
        end_by_peer(connection);
        break;
    case NGTCP2_ERR_CRYPTO:
        end_by_tls(connection);
        break;
    case NGTCP2_ERR_IDLE_CLOSE:
        cv_quic_hang_up(connection, "the other end has been silent for too long");
        break;
    case NGTCP2_ERR_HANDSHAKE_TIMEOUT:
        cv_quic_end(connection, CV_CLOSE_BROKEN, "the QUIC handshake timed out");
        break;
    case NGTCP2_ERR_DROP_CONN:
    case NGTCP2_ERR_RETRY:
        cv_quic_end(connection, CV_CLOSE_BROKEN, "the first packet was not valid");
        break;
    default:
        end_by_error(connection, code);
    }
}

static void open_streams(cv_quic_connection *connection)
{
    if (!connection->authenticated || connection->ended)
        return;
    CV_LIST_EACH (node, &connection->streams) {
        cv_quic_stream *stream = cv_quic_stream_at(node);
        if (stream->id != CV_QUIC_NO_STREAM || stream->peer_left || stream->closed)
            continue;
        int code = ngtcp2_conn_open_bidi_stream(connection->quic, &stream->id, stream);
        if (code == NGTCP2_ERR_STREAM_ID_BLOCKED) {
            stream->due = 0; /* it moves to a new connection */
        } else if (code != 0) {
            cv_quic_fail(connection, code);
            return;
        }
    }
}

/* A closed stream lingers until ngtcp2 lets go of it, and so of the bytes in its queue. Returns
 * whether there is now a reset to send. */
static bool retire_streams(cv_quic_connection *connection)
{
    bool any_reset = false;
    CV_LIST_EACH (node, &connection->streams) {
        cv_quic_stream *stream = cv_quic_stream_at(node);
        if (!stream->closed || connection->ended)
            continue;
        if (stream->id == CV_QUIC_NO_STREAM) {
            cv_quic_stream_free(stream);
        } else if (!stream->reset) {
            stream->reset = any_reset = true;
            int code = ngtcp2_conn_shutdown_stream(connection->quic, 0, stream->id, 0);
            if (code != 0)
                cv_quic_fail(connection, code);
        }
    }
    return any_reset;
}

static bool has_pipes(cv_quic_connection *connection)
{
    CV_LIST_EACH (node, &connection->streams) {
        if (!cv_quic_stream_at(node)->closed)
            return true;
    }
    return false;
}

static void set_timer(cv_quic_connection *connection, cv_time due)
{
    CV_LIST_EACH (node, &connection->streams) {
        const cv_quic_stream *stream = cv_quic_stream_at(node);
        if (!stream->closed)
            due = cv_min(due, stream->due);
    }
    connection->due = due;
    connection->link->due = cv_min(connection->link->due, due);
}

void cv_quic_transmit(cv_quic_connection *connection)
{
    cv_list_remove(&connection->in_busy);
    cv_time held = cv_quic_hold_until(connection);
    if (held) {
        set_timer(connection, held);
        return;
    }
    open_streams(connection);

    /* Sending comes first, to give the last words of a closed pipe their one chance. */
    cv_quic_send(connection);
    if (cv_quic_is_dialler(connection) && !has_pipes(connection))
        cv_quic_hang_up(connection, "it has no pipes left");
    else if (retire_streams(connection))
        cv_quic_send(connection);

    if (connection->ended)
        cv_quic_mark_busy(connection);
    else
        set_timer(connection, cv_quic_expiry(connection));
}

static void run_timers(cv_quic_connection *connection)
{
    if (connection->ended || connection->link->now < connection->due)
        return;
    int code = ngtcp2_conn_handle_expiry(connection->quic, cv_quic_clock(connection));
    if (code != 0)
        cv_quic_fail(connection, code);
}

static void report_streams(cv_quic_connection *connection)
{
    CV_LIST_EACH (node, &connection->streams)
        cv_quic_stream_report(cv_quic_stream_at(node));
}

static void bury(cv_quic_connection *connection)
{
    cv_link *link = &connection->link->link;
    if (connection->reason == CV_CLOSE_WRONG_KEY && !cv_quic_is_dialler(connection))
        link->events->wrong_key(link->owner, &connection->path.remote);
    report_streams(connection);
    cv_quic_connection_free(connection);
}

void cv_quic_serve(cv_quic_connection *connection)
{
    run_timers(connection);
    if (!connection->ended) {
        report_streams(connection);
        cv_quic_transmit(connection);
    }
    if (connection->ended)
        bury(connection);
}
