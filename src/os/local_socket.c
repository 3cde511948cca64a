#include "os/local_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef union attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} attachment;

socklen_t cv_local_name(const cv_address *address, const char *purpose, struct sockaddr_un *name)
{
    char digits[2 * sizeof address->bytes + 1];
    for (size_t i = 0; i < sizeof address->bytes; i++)
        snprintf(digits + 2 * i, 3, "%02x", address->bytes[i]);

    /* The leading zero byte makes the name abstract. */
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    char *text = name->sun_path + 1;
    snprintf(text, sizeof name->sun_path - 1, "covey/%s/%s", digits, purpose);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text));
}

covey_status cv_local_open(int *fd, cv_error *error)
{
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return *fd < 0 ? cv_fail_errno(error, errno, "cannot open a local socket") : COVEY_OK;
}

covey_status cv_local_listen(const cv_address *address, int *fd, cv_error *error)
{
    CV_TRY(cv_local_open(fd, error));
    struct sockaddr_un name;
    socklen_t length = cv_local_name(address, "link", &name);
    if (bind(*fd, (struct sockaddr *)&name, length) == 0 && listen(*fd, SOMAXCONN) == 0)
        return COVEY_OK;

    int code = errno;
    close(*fd);
    return cv_fail_errno(error, code, "cannot listen on %s", cv_address_format(address).text);
}

int cv_local_accept(int listener, int *fd)
{
    *fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return *fd < 0 ? errno : 0;
}

int cv_local_connect(int fd, const cv_address *address)
{
    struct sockaddr_un name;
    socklen_t length = cv_local_name(address, "link", &name);
    return connect(fd, (struct sockaddr *)&name, length) == 0 ? 0 : errno;
}

bool cv_local_is_same_user(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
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

static int check_received(ssize_t got, size_t length, const struct msghdr *message)
{
    if (got == 0)
        return ECONNRESET;
    if ((size_t)got != length)
        return EPROTO;
    return message->msg_flags & MSG_CTRUNC ? EMFILE : 0;
}

int cv_local_receive(int fd, void *bytes, size_t length, int *attached)
{
    /* Room for exactly as many descriptors as are wanted: the kernel closes any others. */
    attachment control;
    memset(&control, 0, sizeof control);
    struct iovec piece = {bytes, length};
    struct msghdr message = {.msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = attached ? CMSG_LEN(sizeof(int)) : 0};
    ssize_t got = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    if (got < 0)
        return errno;

    int passed = CV_NO_FD;
    if (control.header.cmsg_level == SOL_SOCKET && control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof passed))
        memcpy(&passed, control.space + CMSG_LEN(0), sizeof passed);

    int code = check_received(got, length, &message);
    if (code == 0 && attached)
        *attached = passed;
    else if (passed != CV_NO_FD)
        close(passed);
    return code;
}

bool cv_local_discard(int fd)
{
    char bytes[64];
    ssize_t got = recv(fd, bytes, sizeof bytes, 0);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}
