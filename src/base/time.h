/* Instants and durations, in nanoseconds of a monotonic clock that may be virtual. */
#ifndef CV_BASE_TIME_H
#define CV_BASE_TIME_H

#include <stdint.h>

typedef uint64_t cv_time;

#define CV_MICROSECOND ((cv_time)1000)
#define CV_MILLISECOND ((cv_time)1000000)
#define CV_SECOND ((cv_time)1000000000)
#define CV_NEVER UINT64_MAX

/* When a wait that began at `start` ends. A limit of 0 means none, as in the settings. */
static inline cv_time cv_deadline(cv_time start, cv_time limit)
{
    return limit == 0 || limit > CV_NEVER - start ? CV_NEVER : start + limit;
}

static inline double cv_seconds(cv_time duration)
{
    return (double)duration / (double)CV_SECOND;
}

#endif
