#include "os/clock.h"

#include <errno.h>

#include "os/timespec.h"

cv_time cv_clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (cv_time)now.tv_sec * CV_SECOND + (cv_time)now.tv_nsec;
}

void cv_clock_sleep(cv_time duration)
{
    struct timespec left = cv_timespec(duration);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
