/*
 * Waiting on a stream socket, for the time before a job has an engine. The socket may be blocking
 * or not. Calls that return an int return 0 or an errno: ETIMEDOUT at `deadline`, and EPIPE once
 * the peer has gone.
 */
#ifndef CV_OS_STREAM_H
#define CV_OS_STREAM_H

#include "base/compiler.h"
#include "base/time.h"

CV_MUST_USE int cv_stream_await_input(int fd, cv_time deadline);
CV_MUST_USE int cv_stream_read(int fd, void *bytes, size_t length, cv_time deadline);
CV_MUST_USE int cv_stream_write(int fd, const void *bytes, size_t length, cv_time deadline);

/* The process that made the other end of a Unix socket; 0 if `fd` is not one. */
uint32_t cv_stream_peer_pid(int fd);

#endif
