/* Times in the form that system calls take. */
#ifndef CV_OS_TIMESPEC_H
#define CV_OS_TIMESPEC_H

#include <time.h>

#include "base/time.h"

static inline struct timespec cv_timespec(cv_time time)
{
    return (struct timespec){.tv_sec = (time_t)(time / CV_SECOND),
                             .tv_nsec = (long)(time % CV_SECOND)};
}

#endif
