#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/span.h"

void cv_error_set(cv_error *error, covey_status status, int rank, const char *format, ...)
{
    char text[CV_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    cv_make_printable(text);
    error->status = status;
    error->rank = rank;
    memcpy(error->text, text, strlen(text) + 1);
}

bool cv_ran_out(int code)
{
    return code == ENOMEM || code == EMFILE || code == ENFILE || code == ENOBUFS || code == ENOSPC;
}

covey_status cv_fail_errno(cv_error *error, int code, const char *format, ...)
{
    char text[CV_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    covey_status status = cv_ran_out(code) ? COVEY_ERR_RESOURCE : COVEY_ERR_SYSTEM;
    return cv_fail(error, status, "%s: %s", text, strerror(code));
}

const char *cv_status_name(covey_status status)
{
#define NAME(constant)                                                                             \
    case constant:                                                                                 \
        return #constant
    switch (status) {
        NAME(COVEY_OK);
        NAME(COVEY_ERR_ARGUMENT);
        NAME(COVEY_ERR_CONFIG);
        NAME(COVEY_ERR_AUTH);
        NAME(COVEY_ERR_TIMEOUT);
        NAME(COVEY_ERR_PEER_LOST);
        NAME(COVEY_ERR_MISMATCH);
        NAME(COVEY_ERR_TRUNCATED);
        NAME(COVEY_ERR_ABORTED);
        NAME(COVEY_ERR_NO_QUORUM);
        NAME(COVEY_ERR_EVICTED);
        NAME(COVEY_ERR_RESOURCE);
        NAME(COVEY_ERR_SYSTEM);
        NAME(COVEY_ERR_REMOTE);
        NAME(COVEY_LEFT);
    }
#undef NAME
    return "unknown status";
}
