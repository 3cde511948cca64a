/* A test double for the user's log callback. */
#ifndef TESTS_BASE_RECORDED_LOG_H
#define TESTS_BASE_RECORDED_LOG_H

#include <stdio.h>

#include "covey.h"

typedef struct recorded_log {
    int lines;
    covey_log_level last_level;
    char last[2048];
} recorded_log;

static inline void record_line(void *context, covey_log_level level, const char *line)
{
    recorded_log *recorded = context;
    recorded->lines++;
    recorded->last_level = level;
    snprintf(recorded->last, sizeof recorded->last, "%s", line);
}

#endif
