#include "os/socket.h"

#include <sys/socket.h>

#include "os/descriptor.h"

void cv_socket_end(int fd)
{
    shutdown(fd, SHUT_RDWR);
    cv_descriptor_close(fd);
}
