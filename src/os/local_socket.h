/*
 * Non-blocking Unix stream sockets, named by a CV_FAMILY_LOCAL address. Calls that return an int
 * return 0 or an errno.
 */
#ifndef CV_OS_LOCAL_SOCKET_H
#define CV_OS_LOCAL_SOCKET_H

#include <sys/socket.h>

#include "os/address.h"

#define CV_NO_FD (-1)

CV_MUST_USE covey_status cv_local_listen(const cv_address *address, int *fd, cv_error *error);
CV_MUST_USE int cv_local_accept(int listener, int *fd);

CV_MUST_USE covey_status cv_local_open(int *fd, cv_error *error);

/* Ends at once. ECONNREFUSED: nothing listens. EAGAIN: the backlog is full, so try again later. */
CV_MUST_USE int cv_local_connect(int fd, const cv_address *address);

bool cv_local_is_same_user(int fd);

/* Sends a short message whole, with a copy of the descriptor `attached` unless that is CV_NO_FD. */
int cv_local_send(int fd, const void *bytes, size_t length, int attached);

/*
 * Receives such a message, and a descriptor or CV_NO_FD if `attached` is not NULL. EAGAIN: not yet.
 * ECONNRESET: the peer has gone. EPROTO: too short. EMFILE: a descriptor could not be taken.
 */
CV_MUST_USE int cv_local_receive(int fd, void *bytes, size_t length, int *attached);

/* Throws away some of what has arrived, but for a descriptor if `attached` is not NULL; that is
 * CV_NO_FD if none came or it could not be taken. Returns false once the peer has gone. */
bool cv_local_discard(int fd, int *attached);

#endif
