/*
 * A test double of os/udp.c, whose datagrams stay in the process and pass the meddler. An odd
 * mischief bounces one, and an even one gives it another sender.
 */
#ifndef TESTS_FUZZ_FAKE_UDP_H
#define TESTS_FUZZ_FAKE_UDP_H

#include "os/udp.h"

/* The only two that can be opened are this one and the next. */
#define FAKE_UDP_PORT 7000

/* What is sent from there is lost, until it is next opened. */
void fake_udp_mute(uint16_t port);

#endif
