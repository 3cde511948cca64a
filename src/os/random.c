#include "os/random.h"

#include <errno.h>
#include <sys/random.h>

#define MOST_AT_ONCE 256

covey_status cv_random(void *bytes, size_t length, cv_error *error)
{
    for (size_t filled = 0; filled < length; filled += MOST_AT_ONCE) {
        if (getentropy((uint8_t *)bytes + filled, cv_min(length - filled, MOST_AT_ONCE)) != 0)
            return cv_fail_errno(error, errno, "cannot get random bytes");
    }
    return COVEY_OK;
}
