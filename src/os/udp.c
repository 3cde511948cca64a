#include "os/udp.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdalign.h>
#include <string.h>
#include <time.h>

#include "os/descriptor.h"
#include "os/platform.h"
#include "os/sockaddr.h"

#ifdef __linux__
#include <linux/errqueue.h>
#endif

/* The kernel grants no more than net.core.rmem_max and wmem_max. */
#define BUFFER_BYTES (4 << 20)

/* A bounce also fails the socket's next call, whoever that call is for, and is cleared by doing
 * so. A failure is therefore a call's own only if it repeats. */
#define ATTEMPTS 8

typedef struct control_space {
    alignas(struct cmsghdr) char bytes[256];
} control_space;

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* Datagrams are never fragmented, and their size is the caller's to discover. A dual-stack socket
 * takes IPv4's options for its IPv4 traffic. */
static bool forbid_fragments_and_hear_bounces(const cv_udp *udp)
{
    int fd = udp->fd;
#ifdef __linux__
    return set_option(fd, IPPROTO_IP, IP_RECVERR, 1) &&
           set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE) &&
           (!udp->dual_stack ||
            (set_option(fd, IPPROTO_IPV6, IPV6_RECVERR, 1) &&
             set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE)));
#else
    /* Which of these a socket takes varies by release; and it hears of no bounce. */
    set_option(fd, IPPROTO_IP, IP_DONTFRAG, 1);
    set_option(fd, IPPROTO_IPV6, IPV6_DONTFRAG, 1);
    return true;
#endif
}

static bool configure(const cv_udp *udp)
{
    if (!forbid_fragments_and_hear_bounces(udp))
        return false;
    if (!udp->dual_stack)
        return set_option(udp->fd, IPPROTO_IP, IP_PKTINFO, 1);
    return set_option(udp->fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) &&
           set_option(udp->fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
}

/* The socket works without any of these. */
static void tune(cv_udp *udp)
{
    set_option(udp->fd, SOL_SOCKET, SO_RCVBUF, BUFFER_BYTES);
    set_option(udp->fd, SOL_SOCKET, SO_SNDBUF, BUFFER_BYTES);
#if !CV_PORTABLE
    set_option(udp->fd, IPPROTO_UDP, UDP_GRO, 1);
    udp->sends_runs = set_option(udp->fd, IPPROTO_UDP, UDP_SEGMENT, 0);
#endif
}

static covey_status listen_on(cv_udp *udp, uint16_t port, cv_error *error)
{
    if (!configure(udp))
        return cv_fail_errno(error, errno, "cannot set up a UDP socket");

    cv_address any = {.family = udp->dual_stack ? CV_FAMILY_IPV6 : CV_FAMILY_IPV4, .port = port};
    struct sockaddr_storage storage;
    struct sockaddr *name = (struct sockaddr *)&storage;
    socklen_t length = cv_sockaddr_from(&any, false, &storage);
    if (bind(udp->fd, name, length) == 0 && getsockname(udp->fd, name, &length) == 0) {
        udp->port = cv_sockaddr_to(name).port;
        return COVEY_OK;
    }
    if (errno == EADDRINUSE)
        return cv_fail(error, COVEY_ERR_CONFIG, "UDP port %u is already in use", port);
    if (errno == EACCES)
        return cv_fail(error, COVEY_ERR_CONFIG, "this user may not listen on UDP port %u", port);
    return cv_fail_errno(error, errno, "cannot listen on UDP port %u", port);
}

covey_status cv_udp_open(cv_udp *udp, uint16_t port, cv_error *error)
{
    *udp = (cv_udp){.fd = cv_descriptor_socket(AF_INET6, SOCK_DGRAM), .dual_stack = true};
    if (udp->fd < 0)
        *udp = (cv_udp){.fd = cv_descriptor_socket(AF_INET, SOCK_DGRAM)};
    if (udp->fd < 0)
        return cv_fail_errno(error, errno, "cannot create a UDP socket");

    tune(udp);
    covey_status status = listen_on(udp, port, error);
    if (status != COVEY_OK)
        cv_udp_close(udp);
    return status;
}

void cv_udp_close(cv_udp *udp)
{
    cv_descriptor_close(udp->fd);
    udp->fd = -1;
}

static void add_control(struct msghdr *message, int level, int type, const void *value, size_t size)
{
    struct cmsghdr header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    char *at = (char *)message->msg_control + message->msg_controllen;
    memset(at, 0, CMSG_SPACE(size));
    memcpy(at, &header, sizeof header);
    memcpy(at + CMSG_LEN(0), value, size);
    message->msg_controllen += CMSG_SPACE(size);
}

static void add_source(struct msghdr *message, const cv_address *source)
{
    if (source->family == CV_FAMILY_IPV4) {
        struct in_pktinfo info = {0};
        memcpy(&info.ipi_spec_dst, source->bytes, sizeof info.ipi_spec_dst);
        add_control(message, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else if (source->family == CV_FAMILY_IPV6) {
        struct in6_pktinfo info = {0};
        memcpy(&info.ipi6_addr, source->bytes, sizeof info.ipi6_addr);
        add_control(message, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
}

/* Sends the run's first `length` bytes in one call. Returns 0 or an errno. */
static int send_front(const cv_udp *udp, const cv_udp_run *run, size_t length)
{
    struct sockaddr_storage name;
    control_space control;
    struct iovec piece = {(void *)run->bytes, length};
    struct msghdr message = {
        .msg_name = &name, .msg_iov = &piece, .msg_iovlen = 1, .msg_control = &control};
    message.msg_namelen = cv_sockaddr_from(&run->path.remote, udp->dual_stack, &name);
    add_source(&message, &run->path.local);
#if !CV_PORTABLE
    if (length > run->stride) {
        uint16_t stride = (uint16_t)run->stride;
        add_control(&message, IPPROTO_UDP, UDP_SEGMENT, &stride, sizeof stride);
    }
#endif

    for (int attempt = 1; sendmsg(udp->fd, &message, 0) < 0; attempt++) {
        if (errno == EAGAIN || errno == ENOBUFS || attempt == ATTEMPTS)
            return errno;
    }
    return 0;
}

static cv_udp_fate fate_of_send(int code)
{
    switch (code) {
    case EAGAIN:
        return CV_UDP_BLOCKED;
    case ENETUNREACH:
    case EHOSTUNREACH:
    case ENETDOWN:
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
    case EDESTADDRREQ:
    case EACCES: /* a prohibiting route, or a broadcast address */
    case EINVAL: /* a black-hole route, or port 0 */
        return CV_UDP_UNREACHABLE;
    default:
        return CV_UDP_SENT;
    }
}

static cv_udp_fate send_singly(cv_udp *udp, cv_udp_run *run)
{
    while (run->length > 0) {
        size_t length = cv_min(run->length, run->stride);
        int code = send_front(udp, run, length);
        if (fate_of_send(code) != CV_UDP_SENT)
            return fate_of_send(code);
        /* What was refused as a run has passed alone, so the device cannot take runs. */
        if (code == 0 && length < run->length)
            udp->sends_runs = false;
        run->bytes += length;
        run->length -= length;
    }
    return CV_UDP_SENT;
}

static cv_udp_fate send_run(cv_udp *udp, cv_udp_run *run)
{
    if (!udp->sends_runs || run->length <= run->stride)
        return send_singly(udp, run);
    int code = send_front(udp, run, run->length);
    return code == EIO || code == EINVAL ? send_singly(udp, run) : fate_of_send(code);
}

cv_udp_fate cv_udp_send(cv_udp *udp, cv_udp_run *run)
{
    cv_udp_fate fate = send_run(udp, run);
    if (fate != CV_UDP_BLOCKED)
        run->length = 0;
    return fate;
}

static bool get_control(struct msghdr *message, int level, int type, void *value, size_t size)
{
    for (struct cmsghdr *at = CMSG_FIRSTHDR(message); at; at = CMSG_NXTHDR(message, at)) {
        if (at->cmsg_level == level && at->cmsg_type == type && at->cmsg_len >= CMSG_LEN(size)) {
            memcpy(value, CMSG_DATA(at), size);
            return true;
        }
    }
    return false;
}

static cv_address get_destination(const cv_udp *udp, struct msghdr *message)
{
    struct in6_pktinfo six;
    if (get_control(message, IPPROTO_IPV6, IPV6_PKTINFO, &six, sizeof six)) {
        struct sockaddr_in6 name = {
            .sin6_family = AF_INET6, .sin6_port = htons(udp->port), .sin6_addr = six.ipi6_addr};
        return cv_sockaddr_to((struct sockaddr *)&name);
    }
    struct in_pktinfo four;
    if (get_control(message, IPPROTO_IP, IP_PKTINFO, &four, sizeof four)) {
        struct sockaddr_in name = {
            .sin_family = AF_INET, .sin_port = htons(udp->port), .sin_addr = four.ipi_addr};
        return cv_sockaddr_to((struct sockaddr *)&name);
    }
    return (cv_address){0};
}

#if CV_PORTABLE

typedef struct receipt {
    struct msghdr msg_hdr;
    unsigned msg_len;
} receipt;

static int receive_some(int fd, receipt *messages, int most)
{
    int count = 0;
    for (ssize_t got; count < most && (got = recvmsg(fd, &messages[count].msg_hdr, 0)) >= 0;)
        messages[count++].msg_len = (unsigned)got;
    return count > 0 ? count : -1;
}

#else

typedef struct mmsghdr receipt;

static int receive_some(int fd, receipt *messages, int most)
{
    return recvmmsg(fd, messages, (unsigned)most, 0, NULL);
}

#endif

static cv_udp_run describe(const cv_udp *udp, receipt *received)
{
    struct msghdr *message = &received->msg_hdr;
    int stride = 0;
#if !CV_PORTABLE
    get_control(message, IPPROTO_UDP, UDP_GRO, &stride, sizeof stride);
#endif
    return (cv_udp_run){
        .path = {get_destination(udp, message), cv_sockaddr_to(message->msg_name)},
        .bytes = message->msg_iov->iov_base,
        .length = received->msg_len,
        .stride = stride > 0 ? (size_t)stride : received->msg_len,
    };
}

size_t cv_udp_receive(const cv_udp *udp, cv_udp_inbox *inbox)
{
    receipt messages[CV_UDP_INBOX_RUNS];
    struct sockaddr_storage names[CV_UDP_INBOX_RUNS];
    struct iovec pieces[CV_UDP_INBOX_RUNS];
    control_space controls[CV_UDP_INBOX_RUNS];
    for (size_t i = 0; i < CV_UDP_INBOX_RUNS; i++) {
        pieces[i] = (struct iovec){inbox->space[i], sizeof inbox->space[i]};
        messages[i].msg_hdr = (struct msghdr){.msg_name = &names[i],
                                              .msg_namelen = sizeof names[i],
                                              .msg_iov = &pieces[i],
                                              .msg_iovlen = 1,
                                              .msg_control = &controls[i],
                                              .msg_controllen = sizeof controls[i]};
    }

    int count;
    for (int attempt = 1; (count = receive_some(udp->fd, messages, CV_UDP_INBOX_RUNS)) < 0;
         attempt++) {
        if (errno == EAGAIN || attempt == ATTEMPTS)
            return 0;
    }
    for (int i = 0; i < count; i++)
        inbox->runs[i] = describe(udp, &messages[i]);
    return (size_t)count;
}

#ifdef __linux__

static cv_udp_fate fate_of_bounce(struct msghdr *message)
{
    struct sock_extended_err report;
    if (!get_control(message, IPPROTO_IPV6, IPV6_RECVERR, &report, sizeof report) &&
        !get_control(message, IPPROTO_IP, IP_RECVERR, &report, sizeof report))
        return CV_UDP_SENT;
    if (report.ee_origin != SO_EE_ORIGIN_ICMP && report.ee_origin != SO_EE_ORIGIN_ICMP6)
        return CV_UDP_SENT;
    return report.ee_errno == ECONNREFUSED ? CV_UDP_REFUSED : fate_of_send((int)report.ee_errno);
}

bool cv_udp_take_bounce(const cv_udp *udp, cv_udp_bounce *bounce)
{
    struct sockaddr_storage name = {0};
    control_space control;
    struct iovec piece = {bounce->quote, sizeof bounce->quote};
    struct msghdr message = {.msg_name = &name,
                             .msg_namelen = sizeof name,
                             .msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t quoted = recvmsg(udp->fd, &message, MSG_ERRQUEUE);
    if (quoted < 0)
        return false;
    bounce->fate = fate_of_bounce(&message);
    bounce->remote = cv_sockaddr_to((struct sockaddr *)&name);
    bounce->quoted = (size_t)quoted;
    return true;
}

#else

bool cv_udp_take_bounce(const cv_udp *udp, cv_udp_bounce *bounce)
{
    (void)udp, (void)bounce;
    return false;
}

#endif
