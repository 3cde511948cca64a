/* A descriptor that is readable from when it is lit until it is put out. Any thread may call. */
#ifndef CV_OS_BEACON_H
#define CV_OS_BEACON_H

#include "base/error.h"

CV_MUST_USE covey_status cv_beacon_open(int *beacon, cv_error *error);
void cv_beacon_close(int beacon);

/* Neither blocks. */
void cv_beacon_light(int beacon);
void cv_beacon_put_out(int beacon);

#endif
