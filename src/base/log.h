/* A rank's log: whole lines, to stderr or to the user's callback. Any thread may write to it. */
#ifndef CV_BASE_LOG_H
#define CV_BASE_LOG_H

#include "base/compiler.h"
#include "covey.h"

typedef struct cv_log {
    covey_log_level level;
    int rank;          /* negative while unknown */
    covey_log_fn sink; /* NULL: stderr */
    void *context;
} cv_log;

void cv_log_write(const cv_log *log, covey_log_level level, const char *format, ...)
    CV_PRINTF(3, 4);

#define cv_warn(log, ...) cv_log_write(log, COVEY_LOG_WARN, __VA_ARGS__)
#define cv_info(log, ...) cv_log_write(log, COVEY_LOG_INFO, __VA_ARGS__)
#define cv_debug(log, ...) cv_log_write(log, COVEY_LOG_DEBUG, __VA_ARGS__)

#endif
