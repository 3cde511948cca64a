/*
 * A launcher cannot hold the port itself, since rank 0 must bind it. So it picks an even port and
 * holds the odd one above, and it stays out of the range from which the other ranks get theirs.
 */
#include "run/port.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

#include "os.h"

/* Most services have their ports below this. */
#define FIRST_PORT 10000
#define PAIRS ((65536 - FIRST_PORT) / 2)

/* A prime that does not divide PAIRS, so that steps of it visit every pair. */
#define STRIDE 7919

/* Binds `port` on every address of `family`; IPv6 includes IPv4. */
static int bind_wildcard(int family, int type, int port)
{
    int fd = socket(family, type, 0);
    if (fd < 0)
        return -1;
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = v4.sin_port};
    if (family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    int failed = family == AF_INET6 ? bind(fd, (struct sockaddr *)&v6, sizeof v6)
                                    : bind(fd, (struct sockaddr *)&v4, sizeof v4);
    if (!failed && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static bool is_free(int type, int port)
{
    int fd = bind_wildcard(AF_INET6, type, port);
    if (fd < 0 && errno != EADDRINUSE)
        fd = bind_wildcard(AF_INET, type, port);
    return fd >= 0 && close(fd) == 0;
}

/* Reserves before it probes, or the probe could be in the way of another job's rank 0. */
static int reserve(int port)
{
    int reservation = bind_wildcard(AF_INET, SOCK_STREAM, port + 1);
    if (reservation < 0 || (is_free(SOCK_STREAM, port) && is_free(SOCK_DGRAM, port)))
        return reservation;
    int cause = errno;
    close(reservation);
    errno = cause;
    return -1;
}

static int search(uint64_t random, int avoid_from, int avoid_to, int *reservation)
{
    for (uint64_t step = 0; step < PAIRS; step++) {
        int port = FIRST_PORT + 2 * (int)((random % PAIRS + step * STRIDE) % PAIRS);
        if (port >= avoid_from && port <= avoid_to)
            continue;
        *reservation = reserve(port);
        if (*reservation >= 0)
            return port;
    }
    return -1;
}

int port_reserve(uint64_t random, int *reservation)
{
    int first, last;
    os_ephemeral_ports(&first, &last);
    int port = search(random, first, last, reservation);
    /* Some machines make every port ephemeral. */
    return port >= 0 ? port : search(random, 0, 0, reservation);
}
