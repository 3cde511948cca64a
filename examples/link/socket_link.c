/* The end that was dialled listens, and its address is the port. The other end connects to it. */
#include "socket_link.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

typedef struct socket_pipe {
    int fd; /* the listener, until there is a connection */
    int dials;
    socket_address peer;
    socklen_t address_bytes;
} socket_pipe;

static in_port_t *port_of(socket_address *address)
{
    return address->any.sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port;
}

static covey_status fail(covey_why *why, const char *call)
{
    snprintf(why->text, sizeof why->text, "%s: %s", call, strerror(errno));
    return COVEY_ERR_SYSTEM;
}

static covey_status fail_unless_early(covey_why *why, const char *call)
{
    int early = errno == EAGAIN || errno == EINTR || errno == EINPROGRESS || errno == EALREADY;
    return early ? COVEY_OK : fail(why, call);
}

static int prepare(int fd)
{
    int on = 1;
    return fd >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 &&
           setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0;
}

static void close_pipe(void *pipe)
{
    socket_pipe *self = pipe;
    if (self->fd >= 0)
        close(self->fd);
    free(self);
}

static covey_status listen_anywhere(socket_pipe *self, covey_pipe_address *address, covey_why *why)
{
    socket_address own;
    memset(&own, 0, sizeof own);
    own.any.sa_family = self->peer.any.sa_family;
    socklen_t bytes = self->address_bytes;
    if (bind(self->fd, &own.any, bytes) != 0 || listen(self->fd, 1) != 0 ||
        getsockname(self->fd, &own.any, &bytes) != 0)
        return fail(why, "listen");
    memcpy(address->bytes, port_of(&own), sizeof(in_port_t));
    return COVEY_OK;
}

static covey_status make_socket(socket_pipe *self, const char *host, covey_why *why)
{
    struct addrinfo *found, hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    if (getaddrinfo(host, NULL, &hints, &found) != 0) {
        snprintf(why->text, sizeof why->text, "%s is no IP address", host);
        return COVEY_ERR_SYSTEM;
    }
    self->address_bytes = found->ai_addrlen;
    memcpy(&self->peer, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    self->fd = socket(self->peer.any.sa_family, SOCK_STREAM, 0);
    return prepare(self->fd) ? COVEY_OK : fail(why, "socket");
}

static covey_status open_pipe(void *context, const covey_pipe_info *info, void **pipe,
                              covey_pipe_address *address, covey_why *why)
{
    (void)context;
    socket_pipe *self = malloc(sizeof *self);
    if (!self)
        return fail(why, "malloc");
    *self = (socket_pipe){.fd = -1, .dials = info->dials};
    covey_status status = make_socket(self, info->host, why);
    if (status == COVEY_OK && !info->dials)
        status = listen_anywhere(self, address, why);
    if (status == COVEY_OK)
        *pipe = self;
    else
        close_pipe(self);
    return status;
}

/* Whoever comes first is accepted. If that is a stranger, Covey finds out before it sends data. */
static covey_status connect_pipe(void *pipe, const covey_pipe_address *peer, int *done,
                                 covey_why *why)
{
    socket_pipe *self = pipe;
    if (self->dials) {
        memcpy(port_of(&self->peer), peer->bytes, sizeof(in_port_t));
        *done = connect(self->fd, &self->peer.any, self->address_bytes) == 0 || errno == EISCONN;
        return *done ? COVEY_OK : fail_unless_early(why, "connect");
    }
    int accepted = accept(self->fd, NULL, NULL);
    if (accepted < 0)
        return fail_unless_early(why, "accept");
    close(self->fd);
    self->fd = accepted;
    *done = 1;
    return prepare(accepted) ? COVEY_OK : fail(why, "accept");
}

static covey_status write_pipe(void *pipe, const covey_piece *pieces, size_t count, size_t *taken,
                               covey_why *why)
{
    const socket_pipe *self = pipe;
    /* A covey_piece is laid out as an iovec is. */
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = (int)count};
    ssize_t sent = sendmsg(self->fd, &message, MSG_NOSIGNAL);
    *taken = sent < 0 ? 0 : (size_t)sent;
    return sent < 0 ? fail_unless_early(why, "send") : COVEY_OK;
}

static covey_status read_pipe(void *pipe, void *data, size_t capacity, size_t *given,
                              covey_why *why)
{
    const socket_pipe *self = pipe;
    ssize_t got = recv(self->fd, data, capacity, 0);
    *given = got < 0 ? 0 : (size_t)got;
    if (got == 0)
        errno = ECONNRESET;
    return got <= 0 ? fail_unless_early(why, "recv") : COVEY_OK;
}

static int descriptor_of(void *pipe)
{
    return ((const socket_pipe *)pipe)->fd;
}

const covey_link socket_link = {.struct_size = sizeof socket_link,
                                .version = COVEY_LINK_VERSION,
                                .name = "socket",
                                .open = open_pipe,
                                .connect = connect_pipe,
                                .write = write_pipe,
                                .read = read_pipe,
                                .close = close_pipe,
                                .descriptor = descriptor_of};
