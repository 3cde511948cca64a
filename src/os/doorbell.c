#include "os/doorbell.h"

#include <errno.h>

#include "os/descriptor.h"
#include "os/local_name.h"
#include "os/local_socket.h"
#include "os/platform.h"

#define RINGS_PER_ANSWER 32

static int open_socket(void)
{
    return cv_descriptor_socket(AF_UNIX, SOCK_DGRAM);
}

covey_status cv_doorbell_open(cv_doorbell *bell, const cv_address *address, cv_error *error)
{
    bell->fd = open_socket();
    bell->sender = bell->fd < 0 ? CV_NO_FD : open_socket();
    int code = bell->sender < 0 ? errno : cv_local_bind(bell->fd, address, CV_LOCAL_BELL);
    return code == 0 ? COVEY_OK : cv_fail_errno(error, code, "cannot open a local socket");
}

void cv_doorbell_close(cv_doorbell *bell)
{
    cv_descriptor_close(bell->fd);
    cv_descriptor_close(bell->sender);
}

static int send_ring(int fd, const cv_address *address)
{
    struct sockaddr_un name;
    socklen_t length = cv_local_name(address, CV_LOCAL_BELL, &name);
    if (sendto(fd, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&name, length) >= 0)
        return 0;
    if (CV_PORTABLE && errno == ENOBUFS) /* BSD's word for a full queue */
        return EAGAIN;
    return errno == ECONNREFUSED || errno == ENOENT ? 0 : errno;
}

/*
 * EAGAIN has two causes. If that bell's queue is full, it is readable and all is well. But unread
 * rings are also charged to their sender, so frozen processes can fill its buffer and silence it
 * towards everyone. A fresh sender can have only the first cause.
 */
int cv_doorbell_ring(cv_doorbell *bell, const cv_address *address)
{
    if (bell->sender >= 0) {
        int code = send_ring(bell->sender, address);
        if (code != EAGAIN)
            return code;
        cv_descriptor_close(
            bell->sender); /* first, so that a process at its limit has a descriptor to spare */
    }
    bell->sender = open_socket();
    if (bell->sender < 0)
        return send_ring(bell->fd, address);
    int code = send_ring(bell->sender, address);
    return code == EAGAIN ? 0 : code;
}

void cv_doorbell_answer(cv_doorbell *bell)
{
#if CV_PORTABLE
    char byte;
    for (int i = 0; i < RINGS_PER_ANSWER && recv(bell->fd, &byte, 1, 0) >= 0; i++)
        continue;
#else
    char bytes[RINGS_PER_ANSWER];
    struct iovec pieces[RINGS_PER_ANSWER];
    struct mmsghdr rings[RINGS_PER_ANSWER];
    for (int i = 0; i < RINGS_PER_ANSWER; i++) {
        pieces[i] = (struct iovec){&bytes[i], 1};
        rings[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &pieces[i], .msg_iovlen = 1}};
    }
    recvmmsg(bell->fd, rings, RINGS_PER_ANSWER, 0, NULL);
#endif
}
