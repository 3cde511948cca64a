/*
 * A test double of the network between hosts, in virtual time. Unlike that of tests/sim, it has
 * room for thousands of processes, and for hosts that lose power and come back.
 */
#ifndef TESTS_FOUNDING_FAKE_NETWORK_H
#define TESTS_FOUNDING_FAKE_NETWORK_H

#include "base/list.h"
#include "link/link.h"
#include "support/test.h"

typedef struct fake_host {
    int side; /* of a partition: only hosts on one side reach each other */
    bool is_off;
    bool is_behind_nat; /* so that no other host can dial it */
    cv_list links;
    uint64_t frames_sent, bytes_sent;
} fake_host;

typedef struct fake_network {
    rng random;
    cv_time now;
    cv_time delay, jitter;
    size_t window; /* the most bytes in flight on a pipe */
    int host_count;
    fake_host *hosts;
    int pipe_ends;
    bool is_deaf;    /* while a crash is tidied up, so that it has no last words */
    unsigned doomed; /* one write in so many resets its pipe; 0: none does */
    unsigned resets; /* that have happened */
} fake_network;

cv_address fake_address(int host, uint16_t port);

/* NULL if the port is in use. Events lower `*turn_at` to when the link should next be polled. */
cv_link *fake_listen(fake_network *network, int host, uint16_t port, cv_time *turn_at);

#endif
