/* The public calls on options and on the settings table. */
#include "api/options.h"

#include <stdlib.h>

#include "api/last_error.h"
#include "link/tls/key.h"
#include "os/host.h"

const char *covey_version(void)
{
    return COVEY_VERSION;
}

const covey_setting *covey_setting_at(size_t index)
{
    return cv_setting_at(index);
}

static void init_options(covey_options *options)
{
    *options = (covey_options){.log.rank = -1};
    cv_settings_init(&options->settings);
}

covey_status covey_options_create(covey_options **options)
{
    if (!options)
        return cv_bad_argument("covey_options_create: options is NULL");
    *options = malloc(sizeof **options);
    if (!*options)
        return cv_fail(cv_last_error(), COVEY_ERR_RESOURCE, "no memory for the options");
    init_options(*options);
    return COVEY_OK;
}

void covey_options_destroy(covey_options *options)
{
    if (!options)
        return;
    cv_wipe(options, sizeof *options);
    free(options);
}

covey_status covey_options_set(covey_options *options, const char *name, const char *value)
{
    if (!options || !name)
        return cv_bad_argument("covey_options_set: %s is NULL", options ? "name" : "options");
    return cv_settings_set(&options->settings, name, value, cv_last_error());
}

covey_status covey_options_set_allgather(covey_options *options, covey_allgather_fn allgather,
                                         void *context)
{
    if (!options)
        return cv_bad_argument("covey_options_set_allgather: options is NULL");
    options->allgather = allgather;
    options->allgather_context = context;
    return COVEY_OK;
}

covey_status covey_options_set_log(covey_options *options, covey_log_fn log, void *context)
{
    if (!options)
        return cv_bad_argument("covey_options_set_log: options is NULL");
    options->log.sink = log;
    options->log.context = context;
    return COVEY_OK;
}

void cv_options_copy(const covey_options *options, covey_options *copy)
{
    if (options)
        *copy = *options;
    else
        init_options(copy);
}

covey_status cv_options_load(covey_options *options, cv_error *error)
{
    return cv_settings_load(&options->settings, cv_host_environment(), &options->log, error);
}

covey_status cv_options_resolve(const covey_options *options, covey_options *resolved,
                                cv_error *error)
{
    cv_options_copy(options, resolved);
    return cv_options_load(resolved, error);
}
