#include "os/socket.h"

#include <sys/socket.h>
#include <unistd.h>

void cv_socket_end(int fd)
{
    shutdown(fd, SHUT_RDWR);
    close(fd);
}
