/*
 * The time that ngtcp2 is told. Calls need the job's lock.
 *
 * It leaves out the time for which this process was frozen. ngtcp2 would take that for a round
 * trip, and then pace and resend so slowly that the peer would count this rank as lost.
 *
 * ngtcp2 0.12 stops growing its congestion window at 2.89 times the best rate that it has seen,
 * times the least round trip. On a short path that is less than one run, since most of a run's
 * round trip is spent encrypting and decrypting it. The two ends would then take turns to work.
 *
 * So for a connection's first large bursts, its clock stands still one least round trip after
 * each. No round trip looks shorter than it can be, and the rate that ngtcp2 records lets the
 * window grow to nearly three bursts. It still has to grow there, and still shrinks on a loss.
 */
#include "link/quic/state.h"

/* On a longer path, the time on the wire is enough to hide that of the two ends. */
#define SHORT_PATH (250 * CV_MICROSECOND)

/* How far the clock, and so ngtcp2's timers, may fall behind; and after how many bursts. */
#define LONGEST_STOP (2 * CV_MILLISECOND)
#define MOST_STOPS 256

/* A timer is always set while packets are in flight. One that is served later shows a freeze. */
#define LATEST_TIMER (100 * CV_MILLISECOND)

cv_time cv_quic_clock(cv_quic_connection *connection)
{
    cv_time now = connection->link->now, expected = cv_max(connection->due, connection->clock_read);
    if (now > expected && now - expected > LATEST_TIMER)
        connection->frozen_for += now - expected - LATEST_TIMER;
    connection->clock_read = now;

    now -= connection->frozen_for;
    cv_time stop = connection->clock_stop;
    return now > stop && now - stop < LONGEST_STOP ? stop : now;
}

cv_time cv_quic_expiry(const cv_quic_connection *connection)
{
    cv_time expiry = ngtcp2_conn_get_expiry(connection->quic);
    return expiry == CV_NEVER ? CV_NEVER : expiry + connection->frozen_for;
}

static bool has_backlog(cv_quic_connection *connection)
{
    CV_LIST_EACH (node, &connection->streams) {
        const cv_quic_queue *queue = &cv_quic_stream_at(node)->queue;
        if (queue->written - queue->sent >= CV_UDP_RUN_BYTES)
            return true;
    }
    return false;
}

void cv_quic_clock_after_burst(cv_quic_connection *connection)
{
    cv_time sent = cv_quic_clock(connection);
    connection->clock_stop = CV_NEVER;
    if (!CV_QUIC_CAPS_WINDOW || connection->stops == MOST_STOPS || !has_backlog(connection))
        return;
    ngtcp2_conn_info path = cv_quic_path_info(connection->quic);
    if (path.min_rtt < SHORT_PATH && path.cwnd < CV_QUIC_SHORT_WINDOW) {
        connection->clock_stop = sent + path.min_rtt;
        connection->stops++;
    }
}
