/* What stream sockets of every family share. Any thread may call it. */
#ifndef CV_OS_SOCKET_H
#define CV_OS_SOCKET_H

/* Closes a connected or listening socket for good. A plain `close` tells the peer nothing while a
 * forked child holds a copy of the descriptor. */
void cv_socket_end(int fd);

#endif
