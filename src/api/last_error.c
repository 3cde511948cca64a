#include "api/last_error.h"

static _Thread_local cv_error last_error;

cv_error *cv_last_error(void)
{
    return &last_error;
}

const char *covey_last_error(void)
{
    return last_error.text;
}

int covey_last_error_rank(void)
{
    return last_error.status == COVEY_OK ? COVEY_NO_PEER : last_error.rank;
}

const char *covey_status_name(covey_status status)
{
    return cv_status_name(status);
}
