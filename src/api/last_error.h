/* The calling thread's last failure. */
#ifndef CV_API_LAST_ERROR_H
#define CV_API_LAST_ERROR_H

#include "base/error.h"

cv_error *cv_last_error(void);

/* Refuses a public call for one of its arguments. */
#define cv_bad_argument(...) cv_fail(cv_last_error(), COVEY_ERR_ARGUMENT, __VA_ARGS__)

#endif
