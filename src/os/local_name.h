/*
 * The names of the Unix sockets at a CV_FAMILY_LOCAL address. On Linux they are abstract: they
 * belong to the network namespace, and vanish with their socket. Elsewhere they are files in /tmp,
 * which a close removes; those of a killed process go when another opens a bell. Any thread may
 * call. Calls that return an int return 0 or an errno.
 */
#ifndef CV_OS_LOCAL_NAME_H
#define CV_OS_LOCAL_NAME_H

#include <sys/socket.h>
#include <sys/un.h>

#include "os/address.h"

typedef enum cv_local_purpose {
    CV_LOCAL_LINK, /* a stream listener */
    CV_LOCAL_BELL  /* a datagram socket */
} cv_local_purpose;

/* Fills `name`, and returns its length. */
socklen_t cv_local_name(const cv_address *address, cv_local_purpose purpose,
                        struct sockaddr_un *name);

CV_MUST_USE int cv_local_bind(int fd, const cv_address *address, cv_local_purpose purpose);

/* Turns the errno of a failed connect into what it would have been with an abstract name. */
int cv_local_explain_refusal(const cv_address *address, int code);

#endif
