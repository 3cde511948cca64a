#include "api/placing.h"

static covey_status check_fixed_rank(const covey_options *options, cv_error *error)
{
    const cv_settings *settings = &options->settings;
    if (settings->size > 1 && !cv_settings_has(settings, CV_SETTING_SEED) && !options->allgather) {
        return cv_fail(error, COVEY_ERR_CONFIG,
                       "the setting seed (COVEY_SEED) is missing: it is the host:port where the "
                       "ranks meet");
    }
    if (settings->size > 1 && !cv_settings_has(settings, CV_SETTING_RANK))
        return cv_fail(error, COVEY_ERR_CONFIG, "the setting rank (COVEY_RANK) is missing");
    if (settings->size_from < settings->size) {
        return cv_fail(error, COVEY_ERR_CONFIG,
                       "size is a range, so ranks are assigned: unset rank, or give size one "
                       "number and use min_size and max_size");
    }
    if (settings->seed.count > 1 && settings->size > 1 && !options->allgather) {
        return cv_fail(error, COVEY_ERR_CONFIG,
                       "seed is a list, so ranks are assigned: unset rank, or name one seed");
    }
    if (settings->rank >= settings->size) {
        return cv_fail(error, COVEY_ERR_CONFIG, "rank is %d, but size is %d: ranks count from 0",
                       settings->rank, settings->size);
    }
    return COVEY_OK;
}

covey_status cv_placing_check(const covey_options *options, cv_error *error)
{
    const cv_settings *settings = &options->settings;
    if (settings->join.count > 0)
        return COVEY_OK;
    if (!cv_settings_has(settings, CV_SETTING_SIZE) &&
        (cv_settings_has(settings, CV_SETTING_SEED) || options->allgather || settings->rank > 0))
        return cv_fail(error, COVEY_ERR_CONFIG, "the setting size (COVEY_SIZE) is missing");
    if (options->allgather || !cv_settings_want_rank(settings))
        CV_TRY(check_fixed_rank(options, error));
    if (settings->size_from < settings->min_size || settings->size > settings->max_size) {
        bool small = settings->size_from < settings->min_size;
        return cv_fail(error, COVEY_ERR_CONFIG, "size allows %d ranks, but %s is %d",
                       small ? settings->size_from : settings->size,
                       small ? "min_size" : "max_size",
                       small ? settings->min_size : settings->max_size);
    }
    return COVEY_OK;
}
