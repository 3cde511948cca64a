/* The real monotonic clock. */
#ifndef CV_OS_CLOCK_H
#define CV_OS_CLOCK_H

#include "base/time.h"

cv_time cv_clock_now(void);
void cv_clock_sleep(cv_time duration);

#endif
