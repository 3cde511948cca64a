#include "os/beacon.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

covey_status cv_beacon_open(int *beacon, cv_error *error)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return cv_fail_errno(error, errno, "cannot create an event descriptor");
    *beacon = fd;
    return COVEY_OK;
}

void cv_beacon_close(int beacon)
{
    close(beacon);
}

void cv_beacon_light(int beacon)
{
    eventfd_write(beacon, 1);
}

void cv_beacon_put_out(int beacon)
{
    eventfd_t count;
    eventfd_read(beacon, &count);
}
