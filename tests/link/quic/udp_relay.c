#include "link/quic/udp_relay.h"

#include <unistd.h>

#include "os/sockaddr.h"

static bool chance(udp_relay *self, unsigned percent)
{
    return rng_below(&self->generator, 100) < percent;
}

void udp_relay_send(const udp_relay *self, const cv_address *to, const uint8_t *bytes,
                    size_t length)
{
    struct sockaddr_storage name;
    socklen_t name_length = cv_sockaddr_from(to, false, &name);
    assert_int_equal(sendto(self->fd, bytes, length, 0, (struct sockaddr *)&name, name_length),
                     length);
}

static void pass(udp_relay *self, const cv_address *to, uint8_t *bytes, size_t length)
{
    if (chance(self, self->loss) || (self->mtu && length > self->mtu))
        return;
    if (chance(self, self->damage)) {
        size_t at = rng_below(&self->generator, length);
        bytes[at] ^= 0x55;
        udp_relay_send(self, to, bytes, chance(self, 50) ? length : at);
        bytes[at] ^= 0x55;
    }
    if (chance(self, self->reordering)) {
        if (self->held_length)
            udp_relay_send(self, &self->held_for, self->held, self->held_length);
        memcpy(self->held, bytes, length);
        self->held_length = length;
        self->held_for = *to;
        return;
    }
    udp_relay_send(self, to, bytes, length);
    if (chance(self, self->duplication))
        udp_relay_send(self, to, bytes, length);
    self->passed++;
}

bool udp_relay_step(udp_relay *self)
{
    for (bool any = false;; any = true) {
        uint8_t bytes[sizeof self->held];
        struct sockaddr_storage name;
        socklen_t size = sizeof name;
        ssize_t got = recvfrom(self->fd, bytes, sizeof bytes, 0, (struct sockaddr *)&name, &size);
        if (got <= 0)
            return any;
        cv_address from = cv_sockaddr_to((struct sockaddr *)&name);
        bool is_reply = from.port == self->target.port;
        if (!is_reply)
            self->dialler = from;
        pass(self, is_reply ? &self->dialler : &self->target, bytes, (size_t)got);
    }
}

void udp_relay_start(udp_relay *self, cv_address target)
{
    cv_address any = cv_address_loopback(CV_FAMILY_IPV4, 0);
    struct sockaddr_storage name;
    socklen_t length = cv_sockaddr_from(&any, false, &name);
    *self = (udp_relay){.fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), .target = target};
    assert_int_equal(bind(self->fd, (struct sockaddr *)&name, length), 0);
    assert_int_equal(getsockname(self->fd, (struct sockaddr *)&name, &length), 0);
    self->address = cv_sockaddr_to((struct sockaddr *)&name);
}

void udp_relay_stop(udp_relay *self)
{
    close(self->fd);
}
