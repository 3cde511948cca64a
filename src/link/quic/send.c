/* Turning streams into runs of packets, most urgent first. Calls need the job's lock. */
#include "link/quic/state.h"

#include "os/clock.h"

/* Runs that one connection sends before the others, and the socket's input, get a turn. */
#define BURST_RUNS 4

/* Long enough for a program to answer a small message, and too short to disturb its sender. */
#define HOLD (200 * CV_MICROSECOND)

/* Twice what 10 Gbit/s, about all that one core can send, puts on the wire. */
#define WINDOW_PER_MICROSECOND 2500

/* A dialler's first byte on a stream. Its value means nothing. */
static const uint8_t knock = 0;

static bool must_knock(const cv_quic_stream *stream)
{
    return !stream->knocked && cv_quic_is_dialler(stream->connection);
}

static bool can_send(const cv_quic_stream *stream)
{
    if (stream->id == CV_QUIC_NO_STREAM || stream->reset || stream->held_back)
        return false;
    return must_knock(stream) || (stream->opened && cv_quic_queue_has_unsent(&stream->queue));
}

/* A knock goes before any lane, and the streams of one lane take turns. */
static bool goes_before(const cv_quic_stream *a, const cv_quic_stream *b)
{
    if (a->knocked != b->knocked)
        return b->knocked;
    if (a->pipe.lane != b->pipe.lane)
        return a->pipe.lane < b->pipe.lane;
    return a->last_turn < b->last_turn;
}

static cv_quic_stream *choose_stream(cv_quic_connection *connection)
{
    cv_quic_stream *chosen = NULL;
    CV_LIST_EACH (node, &connection->streams) {
        cv_quic_stream *stream = cv_quic_stream_at(node);
        if (can_send(stream) && (!chosen || goes_before(stream, chosen)))
            chosen = stream;
    }
    return chosen;
}

static void note_sent(cv_quic_stream *stream, size_t length)
{
    cv_quic_link *link = stream->connection->link;
    if (must_knock(stream)) {
        stream->knocked = true;
        return;
    }
    if (!cv_quic_queue_has_in_flight(&stream->queue))
        stream->due = link->now + CV_QUIC_SILENCE_LIMIT;
    cv_quic_queue_mark_sent(&stream->queue, length);
    stream->last_turn = ++stream->connection->turns;
}

/* ngtcp2 puts what it has of its own first, and may leave no room for the stream. */
static ngtcp2_ssize write_from(cv_quic_stream *stream, uint8_t *packet, size_t capacity)
{
    cv_quic_connection *connection = stream->connection;
    ngtcp2_vec pieces[2] = {{(uint8_t *)&knock, sizeof knock}};
    size_t count = must_knock(stream) ? 1 : cv_quic_queue_peek(&stream->queue, pieces);
    ngtcp2_ssize taken = 0;
    ngtcp2_ssize length = ngtcp2_conn_writev_stream(
        connection->quic, NULL, NULL, packet, capacity, &taken, NGTCP2_WRITE_STREAM_FLAG_NONE,
        stream->id, pieces, count, cv_quic_clock(connection));
    if (length > 0 && taken > 0)
        note_sent(stream, (size_t)taken);
    return length;
}

/* Returns the packet's length, 0 if nothing may be sent now, or one of ngtcp2's error codes. */
static ngtcp2_ssize write_packet(cv_quic_connection *connection, uint8_t *packet, size_t capacity)
{
    for (cv_quic_stream *stream; (stream = choose_stream(connection));) {
        ngtcp2_ssize length = write_from(stream, packet, capacity);
        if (length != NGTCP2_ERR_STREAM_DATA_BLOCKED && length != NGTCP2_ERR_STREAM_SHUT_WR)
            return length;
        stream->held_back = true;
    }
    return ngtcp2_conn_write_pkt(connection->quic, NULL, NULL, packet, capacity,
                                 cv_quic_clock(connection));
}

/*
 * Fills the outbox with full packets; any other size ends the run. Only the first packet has room
 * to be a probe for a larger MTU, which then travels alone. Returns whether more may follow.
 */
static bool gather_run(cv_quic_connection *connection)
{
    cv_quic_link *link = connection->link;
    cv_udp_run *run = &link->outgoing;
    size_t full = ngtcp2_conn_get_path_max_tx_udp_payload_size(connection->quic);
    size_t limit = cv_min(sizeof link->outbox, ngtcp2_conn_get_send_quantum(connection->quic));
    *run = (cv_udp_run){.path = connection->path, .bytes = link->outbox};

    for (;;) {
        size_t capacity = run->length == 0 ? CV_QUIC_PACKET_BYTES : full;
        ngtcp2_ssize length = write_packet(connection, link->outbox + run->length, capacity);
        if (length < 0)
            cv_quic_fail(connection, (int)length);
        if (length <= 0)
            return false;
        if (run->length == 0)
            run->stride = (size_t)length;
        connection->packets++;
        run->length += (size_t)length;
        if ((size_t)length != full || run->length + full > limit)
            return true;
    }
}

_Static_assert(CV_UDP_RUN_BYTES / NGTCP2_MAX_UDP_PAYLOAD_SIZE <= CV_UDP_RUN_DATAGRAMS,
               "a run of the smallest full packets must not have too many");

static cv_udp_fate send_outgoing(cv_quic_link *link)
{
    cv_udp_fate fate = cv_udp_send(&link->udp, &link->outgoing);
    unsigned wanted = fate == CV_UDP_BLOCKED ? CV_READABLE | CV_WRITABLE : CV_READABLE;
    cv_poller_want(link->config.poller, &link->watch, wanted);
    return fate;
}

/* Returns whether more may follow. */
static bool send_run(cv_quic_connection *connection)
{
    cv_quic_link *link = connection->link;
    if (connection->ended || link->outgoing.length > 0)
        return false;
    link->now = cv_clock_now();
    bool more = gather_run(connection);
    if (link->outgoing.length > 0 && send_outgoing(link) == CV_UDP_UNREACHABLE)
        cv_quic_end(connection, CV_CLOSE_UNREACHABLE, "there is no route to that address");
    return more;
}

/* Left to itself, ngtcp2 acknowledges within microseconds on a fast network. That doubles the
 * packets of a conversation, and puts a system call before every reply. */
cv_time cv_quic_hold_until(cv_quic_connection *connection)
{
    if (connection->unanswered == 0 || connection->unanswered >= NGTCP2_MAX_UDP_PAYLOAD_SIZE ||
        cv_list_empty(&connection->streams) || connection->ended)
        return 0;
    CV_LIST_EACH (node, &connection->streams) {
        const cv_quic_stream *stream = cv_quic_stream_at(node);
        if (!stream->opened || stream->closed || cv_quic_queue_has_unsent(&stream->queue))
            return 0;
    }
    cv_time until = connection->unanswered_since + HOLD;
    bool pending = cv_quic_expiry(connection) < until;
    return pending && connection->link->now < until ? until : 0;
}

/* The window only has to stay out of the way: congestion control finds the bandwidth-delay product
 * below it, and a queue holds what is in flight and little more. */
static void fit_window(cv_quic_connection *connection)
{
    cv_time round_trip = cv_quic_path_info(connection->quic).min_rtt;
    if (round_trip > CV_QUIC_SILENCE_LIMIT)
        return;
    size_t window = round_trip / CV_MICROSECOND * WINDOW_PER_MICROSECOND;
    connection->window = cv_min(cv_max(window, CV_QUIC_QUEUE_BYTES), CV_QUIC_LONGEST_QUEUE);
}

/* ngtcp2 declines while the last renewal is unconfirmed, and is then asked again. */
static void renew_key(cv_quic_connection *connection)
{
    if (connection->packets >= connection->link->tls.renew_after &&
        ngtcp2_conn_initiate_key_update(connection->quic, cv_quic_clock(connection)) == 0) {
        connection->packets = 0;
        connection->renewals++;
    }
}

void cv_quic_send(cv_quic_connection *connection)
{
    if (connection->authenticated && !connection->ended) {
        fit_window(connection);
        renew_key(connection);
    }
    /* The timer for these packets is set only afterwards, and a freeze may come before that. */
    cv_quic_clock(connection);
    connection->due = cv_min(connection->due, connection->link->now);
    connection->unanswered = 0;
    CV_LIST_EACH (node, &connection->streams)
        cv_quic_stream_at(node)->held_back = false;

    uint64_t packets = connection->packets;
    bool more = true;
    for (int runs = 0; more && runs < BURST_RUNS; runs++)
        more = send_run(connection);
    if (connection->ended)
        return;
    ngtcp2_conn_update_pkt_tx_time(connection->quic, cv_quic_clock(connection));
    if (connection->packets != packets)
        cv_quic_clock_after_burst(connection);
    if (more)
        cv_quic_mark_busy(connection);
}

void cv_quic_resume_sending(cv_quic_link *link)
{
    if (send_outgoing(link) == CV_UDP_BLOCKED)
        return;
    CV_LIST_EACH (node, &link->connections)
        cv_quic_mark_busy(CV_CONTAINER(node, cv_quic_connection, in_link));
}
