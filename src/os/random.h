/* The system's cryptographic randomness. */
#ifndef CV_OS_RANDOM_H
#define CV_OS_RANDOM_H

#include "base/error.h"

CV_MUST_USE covey_status cv_random(void *bytes, size_t length, cv_error *error);

#endif
