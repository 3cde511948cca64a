/*
 * TCP sockets: non-blocking, close-on-exec, without Nagle's delay and without SIGPIPE. Any thread
 * may call these. Those that return an int return 0 or an errno.
 */
#ifndef CV_OS_TCP_H
#define CV_OS_TCP_H

#include <sys/uio.h>

#include "base/time.h"
#include "os/address.h"

/* Listens on every address, with IPv4 alone if the host has no IPv6. `*port` may be 0 for any, and
 * becomes the real one. A port that is in use or forbidden is COVEY_ERR_CONFIG. */
CV_MUST_USE covey_status cv_tcp_listen(uint16_t *port, int *fd, cv_error *error);

int cv_tcp_accept(int listener, int *fd, cv_address *caller);

/* Starts to connect. Once the socket is writable, cv_tcp_connect_result tells how it went. */
int cv_tcp_connect(const cv_address *address, int *connecting);

/* A socket that has connected to itself counts as ECONNREFUSED. */
int cv_tcp_connect_result(int fd);

/* As cv_tcp_connect, but packets in both directions fit IPv6's least MTU, 1,280 bytes. */
#define CV_TCP_NARROW_SEGMENT 1220
int cv_tcp_connect_narrow(const cv_address *address, int *connecting);

typedef struct cv_tcp_flight {
    unsigned packets;  /* sent and not acknowledged */
    unsigned timeouts; /* since the last acknowledgement */
    cv_time waited;    /* for those */
    unsigned segment;  /* the most bytes that it puts into one packet */
} cv_tcp_flight;

/* All zero if the system will not say. */
cv_tcp_flight cv_tcp_inspect(int fd);

/* Each is one system call. A full or empty socket moves 0 bytes, and is no failure. The end of the
 * peer's bytes is EPIPE. */
int cv_tcp_send(int fd, const struct iovec *pieces, int count, size_t *sent);
int cv_tcp_receive(int fd, const struct iovec *pieces, int count, size_t *received);

/* Ends both directions, so that a poller reports the socket. */
void cv_tcp_shut_down(int fd);

/* How many descriptors the process may have open. */
size_t cv_descriptor_limit(void);

#endif
