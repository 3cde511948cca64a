/* Finding the connection for whatever the socket yields. Calls need the job's lock. */
#include "link/quic/state.h"

#include "base/cursor.h"
#include "os/clock.h"

/* How long a caller keeps its place when others are waiting for one. */
#define STRANGER_GRACE CV_SECOND

/* Twice a socket's, since packets are padded and resent. */
#define STRANGER_BYTES (2 * CV_TLS_BUDGET)

#define BOUNCES_PER_TURN 64

/* The name of the end to which a packet is addressed. A packet's first bytes are enough. */
static bool read_name(const uint8_t *packet, size_t length, uint64_t *name)
{
    cv_reader reader = cv_reader_of(packet, length);
    bool long_header = cv_get_u8(&reader) & 0x80;
    if (long_header) {
        cv_get_u32(&reader); /* the version */
        if (cv_get_u8(&reader) != CV_QUIC_CID_BYTES)
            return false;
    }
    *name = cv_get_u64(&reader);
    return !reader.failed;
}

/* A caller that is refused a place tries again by itself. */
static bool make_room_for_stranger(cv_quic_link *link)
{
    if (link->stranger_count < CV_QUIC_STRANGERS)
        return true;
    cv_quic_connection *oldest =
        CV_CONTAINER(link->strangers.next, cv_quic_connection, in_strangers);
    if (link->now - oldest->born < STRANGER_GRACE)
        return false;
    cv_quic_end(oldest, CV_CLOSE_BROKEN, "too many callers are in mid-handshake");
    return true;
}

static cv_quic_connection *admit(cv_quic_link *link, const cv_udp_path *path, uint64_t name,
                                 const uint8_t *packet, size_t length)
{
    ngtcp2_pkt_hd header;
    if (!(name & CV_QUIC_ACCEPTOR_BIT) || ngtcp2_accept(&header, packet, length) != 0 ||
        header.version != NGTCP2_PROTO_VER_V1 || !make_room_for_stranger(link))
        return NULL;

    cv_quic_connection *connection;
    cv_error error;
    if (cv_quic_accept(link, path, name, &header, &connection, &error) == COVEY_OK)
        return connection;
    cv_debug(link->config.log, "turned away %s: %s", cv_address_format(&path->remote).text,
             error.text);
    return NULL;
}

static void take_datagram(cv_quic_link *link, const cv_udp_path *path, const uint8_t *bytes,
                          size_t length)
{
    uint64_t name;
    if (!read_name(bytes, length, &name))
        return;
    cv_quic_connection *connection = cv_quic_find_named(link, name);
    if (!connection && !cv_quic_repeat_farewell(link, name, &path->remote)) {
        cv_quic_reset_answer(link, path, bytes, length);
        connection = admit(link, path, name, bytes, length);
    }
    if (!connection || connection->ended ||
        !cv_quic_same_address(&connection->path.remote, &path->remote))
        return;

    if (!connection->authenticated && (connection->unproven += length) > STRANGER_BYTES) {
        cv_quic_end(connection, CV_CLOSE_BROKEN, "it sent too much for a QUIC handshake");
        return;
    }

    if (connection->unanswered == 0)
        connection->unanswered_since = link->now;
    connection->unanswered += length;
    cv_quic_mark_busy(connection);
    int code = ngtcp2_conn_read_pkt(connection->quic, &connection->quic_path.path, NULL, bytes,
                                    length, cv_quic_clock(connection));
    if (code != 0)
        cv_quic_fail(connection, code);
}

bool cv_quic_receive(cv_quic_link *link)
{
    size_t count = cv_udp_receive(&link->udp, &link->inbox);
    link->now = cv_clock_now();
    for (size_t i = 0; i < count; i++) {
        const cv_udp_run *run = &link->inbox.runs[i];
        for (size_t at = 0; at < run->length; at += run->stride)
            take_datagram(link, &run->path, run->bytes + at, cv_min(run->stride, run->length - at));
    }
    return count == CV_UDP_INBOX_RUNS;
}

/* A bounce that quotes no name is easy to forge, so it can end only a handshake. */
static cv_quic_connection *find_bounced(cv_quic_link *link, const cv_udp_bounce *bounce)
{
    uint64_t name;
    if (read_name(bounce->quote, bounce->quoted, &name))
        return cv_quic_find_named(link, name ^ CV_QUIC_ACCEPTOR_BIT);
    cv_quic_connection *connection = cv_quic_find_dialled(link, &bounce->remote);
    return connection && !connection->authenticated ? connection : NULL;
}

/* Routes come and go, so a connection that is up outlasts a router's complaint. */
static void take_bounce(cv_quic_link *link, const cv_udp_bounce *bounce)
{
    cv_quic_connection *connection = find_bounced(link, bounce);
    if (!connection || !cv_quic_same_address(&connection->path.remote, &bounce->remote))
        return;
    if (bounce->fate == CV_UDP_REFUSED)
        cv_quic_end(connection, CV_CLOSE_REFUSED, "nothing listens on that UDP port");
    else if (bounce->fate == CV_UDP_UNREACHABLE && !connection->authenticated)
        cv_quic_end(connection, CV_CLOSE_UNREACHABLE, "there is no route to that address");
}

void cv_quic_receive_bounces(cv_quic_link *link)
{
    cv_udp_bounce bounce;
    for (int i = 0; i < BOUNCES_PER_TURN && cv_udp_take_bounce(&link->udp, &bounce); i++)
        take_bounce(link, &bounce);
}
