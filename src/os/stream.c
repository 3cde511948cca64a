#include "os/stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "os/clock.h"

static int await(int fd, short events, cv_time deadline)
{
    for (;;) {
        cv_time now = cv_clock_now();
        cv_time left = now < deadline ? cv_min(deadline - now, CV_SECOND) : 0;
        int milliseconds = (int)((left + CV_MILLISECOND - 1) / CV_MILLISECOND);
        int ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1, milliseconds);
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return errno;
        if (left == 0)
            return ETIMEDOUT;
    }
}

int cv_stream_await_input(int fd, cv_time deadline)
{
    return await(fd, POLLIN, deadline);
}

/* Counts what one send or receive moved. */
static int advance(ssize_t moved, size_t *done)
{
    if (moved > 0)
        *done += (size_t)moved;
    else if (moved == 0 || errno == ECONNRESET)
        return EPIPE;
    return moved > 0 || errno == EAGAIN || errno == EINTR ? 0 : errno;
}

int cv_stream_read(int fd, void *bytes, size_t length, cv_time deadline)
{
    int code = 0;
    for (size_t done = 0; done < length && !code && !(code = await(fd, POLLIN, deadline));)
        code = advance(recv(fd, (char *)bytes + done, length - done, MSG_DONTWAIT), &done);
    return code;
}

int cv_stream_write(int fd, const void *bytes, size_t length, cv_time deadline)
{
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    int code = 0;
    for (size_t done = 0; done < length && !code && !(code = await(fd, POLLOUT, deadline));)
        code = advance(send(fd, (const char *)bytes + done, length - done, flags), &done);
    return code;
}

uint32_t cv_stream_peer_pid(int fd)
{
#ifdef __APPLE__
    pid_t pid;
    socklen_t length = sizeof pid;
    return getsockopt(fd, SOL_LOCAL, LOCAL_PEERPID, &pid, &length) == 0 ? (uint32_t)pid : 0;
#else
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 ? (uint32_t)peer.pid : 0;
#endif
}
