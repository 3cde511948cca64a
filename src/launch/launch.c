#include "launch/launch.h"

#include <stdio.h>

#include "base/parse.h"

const char *cv_variable(cv_environment environment, const char *name)
{
    for (; environment && *environment; environment++) {
        cv_span entry = cv_span_of(*environment);
        if (cv_span_take(&entry, name) && cv_span_take(&entry, "="))
            return cv_span_trim(entry).length ? entry.at : NULL;
    }
    return NULL;
}

covey_status cv_variable_integer(cv_environment environment, const char *name, int least, int most,
                                 int *value, cv_error *error)
{
    const char *text = cv_variable(environment, name);
    if (!text)
        return cv_fail(error, COVEY_ERR_CONFIG, "%s is not set", name);
    if (cv_parse_integer(cv_span_trim(cv_span_of(text)), least, most, value, error) == COVEY_OK)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_CONFIG, "bad value \"%s\" in %s: %s",
                   cv_span_excerpt(cv_span_of(text)).text, name, error->text);
}

covey_status cv_launch_set_seed(cv_launch *place, cv_span host, int port, const char *source,
                                cv_error *error)
{
    char text[CV_HOST_CAPACITY + 16];
    host = cv_span_trim(host);
    bool needs_brackets = memchr(host.at, ':', host.length) && host.at[0] != '[';
    snprintf(text, sizeof text, needs_brackets ? "[%.*s]:%d" : "%.*s:%d",
             (int)cv_min(host.length, CV_HOST_CAPACITY), host.at, port);
    if (cv_parse_host_port(cv_span_of(text), true, &place->seed, error) == COVEY_OK)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_CONFIG, "\"%s\" in %s is not a host's name or address",
                   cv_span_excerpt(host).text, source);
}
