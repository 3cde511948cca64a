#include "fuzz/handshakes/fake_udp.h"

#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/meddling/meddler.h"

#define BACKLOG 128

typedef struct station {
    bool open, muted;
    size_t arrived, taken; /* all are kept until it closes */
    cv_udp_run datagrams[BACKLOG];
    bool has_bounce;
    cv_udp_bounce bounce;
} station;

static station stations[2];

static station *station_at(uint16_t port)
{
    size_t index = (size_t)port - FAKE_UDP_PORT;
    return index < CV_COUNT_OF(stations) ? &stations[index] : NULL;
}

void fake_udp_mute(uint16_t port)
{
    station_at(port)->muted = true;
}

/* A stream socket that was never connected always reports a hang-up. So the link looks for
 * datagrams and for bounces in every turn. */
covey_status cv_udp_open(cv_udp *udp, uint16_t port, cv_error *error)
{
    (void)error;
    *udp = (cv_udp){.fd = socket(AF_UNIX, SOCK_STREAM, 0), .port = port};
    REQUIRE(udp->fd >= 0);
    *station_at(port) = (station){.open = true};
    return COVEY_OK;
}

void cv_udp_close(cv_udp *udp)
{
    station *self = station_at(udp->port);
    for (size_t i = 0; i < self->arrived; i++)
        free((void *)self->datagrams[i].bytes);
    self->open = false;
    close(udp->fd);
}

static void bounce_back(station *from, const cv_address *to, const parcel *datagram)
{
    cv_udp_bounce *bounce = &from->bounce;
    *bounce = (cv_udp_bounce){.fate = datagram->mischief & 2 ? CV_UDP_REFUSED : CV_UDP_UNREACHABLE,
                              .remote = *to,
                              .quoted = cv_min(datagram->length, datagram->mischief / 4 % 64)};
    memcpy(bounce->quote, datagram->bytes, bounce->quoted);
    from->has_bounce = true;
}

static void deliver(uint16_t from, uint16_t to, const parcel *datagram)
{
    station *receiver = station_at(to);
    if (!receiver || !receiver->open || receiver->arrived == BACKLOG || datagram->length == 0)
        return;
    uint8_t *bytes = malloc(datagram->length);
    REQUIRE(bytes);
    memcpy(bytes, datagram->bytes, datagram->length);
    cv_udp_path path = {cv_address_loopback(CV_FAMILY_IPV4, to),
                        cv_address_loopback(CV_FAMILY_IPV4, from)};
    receiver->datagrams[receiver->arrived++] =
        (cv_udp_run){path, bytes, datagram->length, datagram->length};
}

cv_udp_fate cv_udp_send(cv_udp *udp, cv_udp_run *run)
{
    station *self = station_at(udp->port);
    for (size_t at = 0; at < run->length && !self->muted; at += run->stride) {
        bool long_header = run->bytes[at] & 0x80;
        parcel datagram = meddle(long_header ? SET_UP : TRAFFIC, run->bytes + at,
                                 cv_min(run->stride, run->length - at));
        if (datagram.mischief % 2)
            bounce_back(self, &run->path.remote, &datagram);
        for (unsigned i = 0; i < datagram.copies && datagram.mischief % 2 == 0; i++)
            deliver((uint16_t)(udp->port + datagram.mischief), run->path.remote.port, &datagram);
        free(datagram.bytes);
    }
    run->length = 0;
    return CV_UDP_SENT;
}

size_t cv_udp_receive(const cv_udp *udp, cv_udp_inbox *inbox)
{
    station *self = station_at(udp->port);
    size_t count = 0;
    while (count < CV_UDP_INBOX_RUNS && self->taken < self->arrived)
        inbox->runs[count++] = self->datagrams[self->taken++];
    return count;
}

bool cv_udp_take_bounce(const cv_udp *udp, cv_udp_bounce *bounce)
{
    station *self = station_at(udp->port);
    bool had_one = self->has_bounce;
    *bounce = self->bounce;
    self->has_bounce = false;
    return had_one;
}
