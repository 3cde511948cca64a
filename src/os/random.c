#include "os/random.h"

#include <errno.h>
#include <sys/random.h>

covey_status cv_random(void *bytes, size_t length, cv_error *error)
{
    for (size_t filled = 0; filled < length;) {
        ssize_t got = getrandom((uint8_t *)bytes + filled, length - filled, 0);
        if (got >= 0)
            filled += (size_t)got;
        else if (errno != EINTR)
            return cv_fail_errno(error, errno, "cannot get random bytes");
    }
    return COVEY_OK;
}
