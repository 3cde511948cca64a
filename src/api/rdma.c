/* The public calls on RDMA devices. */
#include "api/device.h"
#include "link/links.h"

#define MOST_PORTS_ASKED 64

covey_status covey_devices(covey_rdma_device *devices, size_t capacity, size_t *count)
{
    if (!count || (!devices && capacity > 0))
        return cv_bad_argument("covey_devices: %s is NULL", count ? "devices" : "count");
    return cv_rdma_survey(devices, capacity, count, cv_last_error());
}

int covey_rdma_available(void)
{
    covey_rdma_device devices[MOST_PORTS_ASKED];
    size_t count;
    if (covey_devices(devices, MOST_PORTS_ASKED, &count) != COVEY_OK)
        return 0;
    for (size_t i = 0; i < cv_min(count, MOST_PORTS_ASKED); i++) {
        if (!devices[i].problem[0])
            return 1;
    }
    cv_error_set(cv_last_error(), COVEY_ERR_SYSTEM, COVEY_NO_PEER, "no RDMA port is ready: %s",
                 count ? devices[0].problem : "this machine has none");
    return 0;
}
