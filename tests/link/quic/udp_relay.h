/* A test double for a bad network: a loopback UDP relay between one dialler and one target. */
#ifndef TESTS_LINK_QUIC_UDP_RELAY_H
#define TESTS_LINK_QUIC_UDP_RELAY_H

#include "os/address.h"
#include "support/test.h"

typedef struct udp_relay {
    int fd;
    cv_address address; /* dial this */
    cv_address target, dialler;

    rng generator;
    unsigned loss, duplication, reordering; /* chances, in percent */
    unsigned damage;                        /* the chance that a spoilt copy goes first */
    size_t mtu;                             /* longer datagrams are lost; 0: none */
    size_t passed;

    uint8_t held[2048]; /* a datagram that others are overtaking */
    size_t held_length;
    cv_address held_for;
} udp_relay;

void udp_relay_start(udp_relay *self, cv_address target);
void udp_relay_stop(udp_relay *self);

/* Handles the datagrams that are waiting, and returns whether there were any. */
bool udp_relay_step(udp_relay *self);

/* Sends one datagram from the relay's address, unharmed. */
void udp_relay_send(const udp_relay *self, const cv_address *to, const uint8_t *bytes,
                    size_t length);

#endif
