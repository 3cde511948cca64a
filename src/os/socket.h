/* What stream sockets of every family share. Any thread may call it. */
#ifndef CV_OS_SOCKET_H
#define CV_OS_SOCKET_H

/* Closes a connected or listening socket for good. A plain `close` tells the peer nothing while a
 * child holds a copy, as one does until its fork handler or its exec has run. */
void cv_socket_end(int fd);

#endif
