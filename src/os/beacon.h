/* A descriptor that is readable from when it is lit until it is put out. Any thread may call. */
#ifndef CV_OS_BEACON_H
#define CV_OS_BEACON_H

#include "base/error.h"

typedef struct cv_beacon {
    int fd;
    int lighter; /* the same descriptor, where the system has such a kind */
} cv_beacon;

CV_MUST_USE covey_status cv_beacon_open(cv_beacon *beacon, cv_error *error);
void cv_beacon_close(cv_beacon beacon);

/* Neither blocks. */
void cv_beacon_light(cv_beacon beacon);
void cv_beacon_put_out(cv_beacon beacon);

#endif
