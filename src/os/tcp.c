#include "os/tcp.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include "os/descriptor.h"
#include "os/sockaddr.h"

/* A whole job may dial its seed at once. The kernel lowers this to its own limit. */
#define BACKLOG 65535

static int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value);
}

/* Bytes that wait in the socket can no longer be overtaken by more urgent ones. This many take 4 ms
 * at 1 Gbit/s. It does not limit the bytes in flight. */
#define MOST_UNSENT (512 * 1024)

/* A lost packet with none behind it waits for a timeout, which by default is at least 200 ms. This
 * still outlasts a delayed acknowledgement. Linux before 6.15 refuses the option. */
#define SHORTEST_TIMEOUT_MICROSECONDS 50000
#if defined(__linux__) && !defined(TCP_RTO_MIN_US)
#define TCP_RTO_MIN_US 45
#endif

static void tune(int fd, const cv_address *peer)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, MOST_UNSENT);
#ifdef TCP_RTO_MIN_US
    set_option(fd, IPPROTO_TCP, TCP_RTO_MIN_US, SHORTEST_TIMEOUT_MICROSECONDS);
#endif
#ifdef TCP_CONGESTION
    /* Loopback has no congestion, and pacing, as by BBR, only costs timers there. Reno does none,
     * and is the one algorithm that every user may choose. */
    if (cv_address_is_loopback(peer))
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno" - 1);
#else
    (void)peer;
#endif
}

static cv_address own_end(int fd)
{
    struct sockaddr_storage storage = {0};
    socklen_t length = sizeof storage;
    getsockname(fd, (struct sockaddr *)&storage, &length);
    return cv_sockaddr_to((struct sockaddr *)&storage);
}

static int close_after_failure(int fd)
{
    cv_descriptor_close(fd);
    return errno;
}

static int listen_on(cv_family family, uint16_t port, int *listener)
{
    struct sockaddr_storage any;
    socklen_t length = cv_sockaddr_from(&(cv_address){.family = family, .port = port}, false, &any);
    int fd = cv_descriptor_socket(any.ss_family, SOCK_STREAM);
    if (fd < 0)
        return errno;
    if (family == CV_FAMILY_IPV6 && set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) != 0)
        return close_after_failure(fd);

    /* Asked for any port, a reusable socket may be given one that another is about to listen on. */
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, port != 0);
    if (bind(fd, (struct sockaddr *)&any, length) != 0 || listen(fd, BACKLOG) != 0)
        return close_after_failure(fd);
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    *listener = fd;
    return 0;
}

covey_status cv_tcp_listen(uint16_t *port, int *fd, cv_error *error)
{
    int code = listen_on(CV_FAMILY_IPV6, *port, fd);
    if (code == EAFNOSUPPORT || code == EPROTONOSUPPORT || code == EADDRNOTAVAIL)
        code = listen_on(CV_FAMILY_IPV4, *port, fd);

    if (code == EADDRINUSE && *port != 0)
        return cv_fail(error, COVEY_ERR_CONFIG, "TCP port %u is in use", *port);
    if (code == EACCES)
        return cv_fail(error, COVEY_ERR_CONFIG, "this user may not listen on TCP port %u", *port);
    if (code != 0)
        return cv_fail_errno(error, code, "cannot listen on TCP port %u", *port);
    *port = own_end(*fd).port;
    return COVEY_OK;
}

int cv_tcp_accept(int listener, int *fd, cv_address *caller)
{
    struct sockaddr_storage storage = {0};
    socklen_t length = sizeof storage;
    *fd = cv_descriptor_accept(listener, (struct sockaddr *)&storage, &length);
    if (*fd < 0)
        return errno;
    *caller = cv_sockaddr_to((struct sockaddr *)&storage);
    tune(*fd, caller);
    return 0;
}

static int start_connecting(const cv_address *address, bool narrow, int *connecting)
{
    struct sockaddr_storage target;
    socklen_t length = cv_sockaddr_from(address, false, &target);
    if (length == 0)
        return EAFNOSUPPORT;
    int fd = cv_descriptor_socket(target.ss_family, SOCK_STREAM);
    if (fd < 0)
        return errno;

    tune(fd, address);
    if (narrow)
        set_option(fd, IPPROTO_TCP, TCP_MAXSEG, CV_TCP_NARROW_SEGMENT);
    /* The kernel may give this socket the very port on which a seed is about to listen. */
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (connect(fd, (struct sockaddr *)&target, length) != 0 && errno != EINPROGRESS)
        return close_after_failure(fd);
    *connecting = fd;
    return 0;
}

int cv_tcp_connect(const cv_address *address, int *connecting)
{
    return start_connecting(address, false, connecting);
}

int cv_tcp_connect_narrow(const cv_address *address, int *connecting)
{
    return start_connecting(address, true, connecting);
}

cv_tcp_flight cv_tcp_inspect(int fd)
{
    cv_tcp_flight flight = {0};
#ifdef __linux__
    struct tcp_info info;
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0)
        return flight;
    /* Each timeout has doubled the next, so together they are the next less the first. */
    cv_time next = (cv_time)info.tcpi_rto * CV_MICROSECOND;
    flight = (cv_tcp_flight){.packets = info.tcpi_unacked,
                             .timeouts = info.tcpi_retransmits,
                             .segment = info.tcpi_snd_mss,
                             .waited = next - (next >> cv_min(info.tcpi_retransmits, 32))};
#else
    (void)fd; /* macOS finds narrow paths by itself */
#endif
    return flight;
}

/* A dial to a port of this host where nothing listens may get that port as its source, and TCP's
 * simultaneous open then joins the socket to itself. */
static bool is_own_peer(int fd)
{
    struct sockaddr_storage storage = {0};
    socklen_t length = sizeof storage;
    if (getpeername(fd, (struct sockaddr *)&storage, &length) != 0)
        return false;
    cv_address peer = cv_sockaddr_to((struct sockaddr *)&storage);
    cv_address own = own_end(fd);
    return own.port == peer.port && cv_address_same_host(&own, &peer);
}

int cv_tcp_connect_result(int fd)
{
    int code = 0;
    socklen_t length = sizeof code;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &length) != 0)
        return errno;
    if (code != 0 || !is_own_peer(fd))
        return code;

    /* Closing with a reset leaves no TIME_WAIT on the port. */
    struct linger reset = {.l_onoff = 1, .l_linger = 0};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    return ECONNREFUSED;
}

static int outcome(ssize_t result, size_t *moved)
{
    *moved = result > 0 ? (size_t)result : 0;
    return result >= 0 || errno == EAGAIN || errno == EINTR ? 0 : errno;
}

int cv_tcp_send(int fd, const struct iovec *pieces, int count, size_t *sent)
{
    if (count == 1)
        return outcome(send(fd, pieces->iov_base, pieces->iov_len, MSG_NOSIGNAL), sent);
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = (size_t)count};
    return outcome(sendmsg(fd, &message, MSG_NOSIGNAL), sent);
}

int cv_tcp_receive(int fd, const struct iovec *pieces, int count, size_t *received)
{
    ssize_t result =
        count == 1 ? recv(fd, pieces->iov_base, pieces->iov_len, 0) : readv(fd, pieces, count);
    int code = outcome(result, received);
    return result == 0 ? EPIPE : code;
}

void cv_tcp_shut_down(int fd)
{
    shutdown(fd, SHUT_RDWR);
}

size_t cv_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return SIZE_MAX;
    return (size_t)limit.rlim_cur;
}
