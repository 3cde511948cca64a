#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/span.h"

void cv_log_write(const cv_log *log, covey_log_level level, const char *format, ...)
{
    static const char *const level_names[] = {"", "error", "warning", "info", "debug"};
    if (level > log->level)
        return;

    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    cv_make_printable(line);

    if (log->sink)
        log->sink(log->context, level, line);
    else if (log->rank >= 0)
        fprintf(stderr, "covey: rank %d: %s: %s\n", log->rank, level_names[level], line);
    else
        fprintf(stderr, "covey: %s: %s\n", level_names[level], line);
}
