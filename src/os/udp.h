/*
 * A non-blocking UDP socket on every address of the host, which moves datagrams in runs where the
 * kernel can, and reports those that came back undelivered. One thread at a time.
 */
#ifndef CV_OS_UDP_H
#define CV_OS_UDP_H

#include "os/address.h"

/* Limits of one run that is sent. */
#define CV_UDP_RUN_BYTES 65000
#define CV_UDP_RUN_DATAGRAMS 64

/* The most runs that one call receives. */
#define CV_UDP_INBOX_RUNS 8

typedef struct cv_udp {
    int fd;
    uint16_t port;
    bool dual_stack; /* false on a host without IPv6 */
    bool sends_runs; /* the kernel cuts a run into datagrams */
} cv_udp;

typedef struct cv_udp_path {
    cv_address local; /* when sending, CV_FAMILY_NONE lets the host choose */
    cv_address remote;
} cv_udp_path;

/* Datagrams that lie end to end, each of `stride` bytes; the last may be shorter. */
typedef struct cv_udp_run {
    cv_udp_path path;
    const uint8_t *bytes;
    size_t length, stride;
} cv_udp_run;

typedef struct cv_udp_inbox {
    cv_udp_run runs[CV_UDP_INBOX_RUNS];
    uint8_t space[CV_UDP_INBOX_RUNS][64 * CV_KIB];
} cv_udp_inbox;

typedef enum cv_udp_fate {
    CV_UDP_SENT,    /* or dropped, as the network might have done */
    CV_UDP_BLOCKED, /* wait until the socket is writable */
    CV_UDP_REFUSED, /* nothing listens on that port */
    CV_UDP_UNREACHABLE
} cv_udp_fate;

/* The network's report on a datagram that was sent earlier. Anyone on the path can forge one. */
typedef struct cv_udp_bounce {
    cv_udp_fate fate; /* CV_UDP_SENT if the report is of no interest */
    cv_address remote;
    uint8_t quote[64]; /* how the datagram began; some hosts quote nothing */
    size_t quoted;
} cv_udp_bounce;

/* Port 0 is any free one; a port in use or forbidden is COVEY_ERR_CONFIG. */
CV_MUST_USE covey_status cv_udp_open(cv_udp *udp, uint16_t port, cv_error *error);
void cv_udp_close(cv_udp *udp);

/* Leaves in `run` what is still to be sent, which is nothing unless the socket is blocked. */
cv_udp_fate cv_udp_send(cv_udp *udp, cv_udp_run *run);

/* Returns how many of the inbox's runs it filled. */
size_t cv_udp_receive(const cv_udp *udp, cv_udp_inbox *inbox);

/* Takes the next report, if there is one. While there is, a poller says CV_FAILED. */
bool cv_udp_take_bounce(const cv_udp *udp, cv_udp_bounce *bounce);

#endif
