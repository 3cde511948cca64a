/*
 * The record of the library's descriptors, and the fork handler that closes a child's copies of
 * them: otherwise a child would keep a dead rank's sockets open. A fork belongs to the process, so
 * this is the library's one piece of global state. Any thread may call.
 */
#ifndef CV_OS_DESCRIPTOR_H
#define CV_OS_DESCRIPTOR_H

#include <stdbool.h>
#include <sys/socket.h>

#include "base/compiler.h"

/* No fork happens between these two, so what is between must not block. They do not nest, and
 * leave errno alone. */
void cv_fork_hold(void);
void cv_fork_release(void);

/* While forks are held: records what a call has just opened, and makes it close-on-exec. Returns
 * `fd`, or else -1 with errno set and `fd` closed. A -1 passes through. */
CV_MUST_USE int cv_descriptor_record(int fd);

/* As their namesakes, but recorded and non-blocking. */
CV_MUST_USE int cv_descriptor_socket(int family, int type);
CV_MUST_USE int cv_descriptor_accept(int listener, struct sockaddr *caller, socklen_t *length);
CV_MUST_USE int cv_descriptor_socketpair(int ends[2]);

/* Says that a local socket is bound to a path, which its close is to remove. */
void cv_descriptor_own_path(int fd);

/* Leaves errno alone. A negative `fd` is a no-op. */
void cv_descriptor_close(int fd);

/* How many forks lie between the first process that held them and this one. Only a new child
 * writes it, while it has one thread. */
extern __attribute__((visibility("hidden"))) unsigned cv_fork_depth;

/* To note in a new object, for cv_is_inherited. */
unsigned cv_fork_stamp(void);

/* Whether an ancestor made the object with this stamp. One load, in a process that is no child. */
static inline bool cv_is_inherited(const unsigned *stamp)
{
    return CV_UNLIKELY(cv_fork_depth != 0) && cv_fork_depth != *stamp;
}

#endif
