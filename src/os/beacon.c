#include "os/beacon.h"

#include <errno.h>

#include "os/descriptor.h"
#include "os/platform.h"

#if CV_PORTABLE

static bool open_ends(int ends[2])
{
    return cv_descriptor_socketpair(ends) == 0;
}

/* If the socket is full, it is lit already. */
void cv_beacon_light(cv_beacon beacon)
{
    send(beacon.lighter, "", 1, MSG_NOSIGNAL);
}

void cv_beacon_put_out(cv_beacon beacon)
{
    char bytes[256];
    while (recv(beacon.fd, bytes, sizeof bytes, 0) == sizeof bytes)
        continue;
}

#else

#include <sys/eventfd.h>

static bool open_ends(int ends[2])
{
    cv_fork_hold();
    ends[0] = ends[1] = cv_descriptor_record(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    cv_fork_release();
    return ends[0] >= 0;
}

void cv_beacon_light(cv_beacon beacon)
{
    eventfd_write(beacon.lighter, 1);
}

void cv_beacon_put_out(cv_beacon beacon)
{
    eventfd_t count;
    eventfd_read(beacon.fd, &count);
}

#endif

covey_status cv_beacon_open(cv_beacon *beacon, cv_error *error)
{
    int ends[2];
    if (!open_ends(ends))
        return cv_fail_errno(error, errno, "cannot create an event descriptor");
    *beacon = (cv_beacon){ends[0], ends[1]};
    return COVEY_OK;
}

void cv_beacon_close(cv_beacon beacon)
{
    if (beacon.lighter != beacon.fd)
        cv_descriptor_close(beacon.lighter);
    cv_descriptor_close(beacon.fd);
}
