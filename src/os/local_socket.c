#include "os/local_socket.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "os/descriptor.h"
#include "os/local_name.h"

#ifndef MSG_CMSG_CLOEXEC
#define MSG_CMSG_CLOEXEC 0 /* recording it does the same, a moment later */
#endif

typedef union attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} attachment;

covey_status cv_local_open(int *fd, cv_error *error)
{
    *fd = cv_descriptor_socket(AF_UNIX, SOCK_STREAM);
    return *fd < 0 ? cv_fail_errno(error, errno, "cannot open a local socket") : COVEY_OK;
}

covey_status cv_local_listen(const cv_address *address, int *fd, cv_error *error)
{
    CV_TRY(cv_local_open(fd, error));
    int code = cv_local_bind(*fd, address, CV_LOCAL_LINK);
    if (code == 0 && listen(*fd, SOMAXCONN) == 0)
        return COVEY_OK;

    code = code ? code : errno;
    cv_descriptor_close(*fd);
    return cv_fail_errno(error, code, "cannot listen on %s", cv_address_format(address).text);
}

int cv_local_accept(int listener, int *fd)
{
    *fd = cv_descriptor_accept(listener, NULL, NULL);
    return *fd < 0 ? errno : 0;
}

int cv_local_connect(int fd, const cv_address *address)
{
    struct sockaddr_un name;
    socklen_t length = cv_local_name(address, CV_LOCAL_LINK, &name);
    if (connect(fd, (struct sockaddr *)&name, length) == 0)
        return 0;
    return cv_local_explain_refusal(address, errno);
}

bool cv_local_is_same_user(int fd)
{
#ifdef __linux__
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
#else
    uid_t user;
    gid_t group;
    return getpeereid(fd, &user, &group) == 0 && user == geteuid();
#endif
}

int cv_local_send(int fd, const void *bytes, size_t length, int attached)
{
    struct iovec piece = {(void *)bytes, length};
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
    attachment control;
    if (attached != CV_NO_FD) {
        memset(&control, 0, sizeof control);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof attached);
        memcpy(control.space + CMSG_LEN(0), &attached, sizeof attached);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL);
    if (sent < 0)
        return errno;
    return (size_t)sent == length ? 0 : EMSGSIZE;
}

static int check_received(ssize_t got, size_t least, const struct msghdr *message)
{
    if (got == 0)
        return ECONNRESET;
    if ((size_t)got < least)
        return EPROTO;
    return message->msg_flags & MSG_CTRUNC ? EMFILE : 0;
}

static int receive(int fd, void *bytes, size_t least, size_t most, int *attached)
{
    /* Room for exactly as many descriptors as are wanted: the kernel closes any others. */
    attachment control;
    memset(&control, 0, sizeof control);
    struct iovec piece = {bytes, most};
    struct msghdr message = {.msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = attached ? CMSG_LEN(sizeof(int)) : 0};
    cv_fork_hold();
    ssize_t got = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    int code = got < 0 ? errno : check_received(got, least, &message);
    int passed = CV_NO_FD;
    if (control.header.cmsg_level == SOL_SOCKET && control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof passed)) {
        memcpy(&passed, control.space + CMSG_LEN(0), sizeof passed);
        if ((passed = cv_descriptor_record(passed)) < 0)
            code = EMFILE;
    }
    cv_fork_release();

    if (code == 0 && attached)
        *attached = passed;
    else
        cv_descriptor_close(passed);
    return code;
}

int cv_local_receive(int fd, void *bytes, size_t length, int *attached)
{
    return receive(fd, bytes, length, length, attached);
}

bool cv_local_discard(int fd, int *attached)
{
    char bytes[64];
    if (attached)
        *attached = CV_NO_FD;
    int code = receive(fd, bytes, 1, sizeof bytes, attached);
    /* A descriptor that there is no room for is EMSGSIZE on macOS. */
    return code == 0 || code == EAGAIN || code == EINTR || code == EMFILE || code == EMSGSIZE;
}
