/* Checks that the settings which place a process in its job make sense together. */
#ifndef CV_API_PLACING_H
#define CV_API_PLACING_H

#include "api/options.h"

CV_MUST_USE covey_status cv_placing_check(const covey_options *options, cv_error *error);

#endif
