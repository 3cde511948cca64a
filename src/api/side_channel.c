#include "api/side_channel.h"

#include <stdlib.h>

#define READINESS_BYTES (1 + CV_ERROR_BYTES)

/* The caller frees `*all`, even after a failure. */
static covey_status gather(const covey_options *options, const uint8_t *mine, size_t bytes,
                           uint8_t **all, cv_error *error)
{
    *all = calloc((size_t)options->settings.size, bytes);
    if (!*all)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for an all-gather");
    int result = options->allgather(options->allgather_context, mine, *all, bytes);
    if (result != 0)
        return cv_fail(error, COVEY_ERR_SYSTEM, "the all-gather callback failed with %d", result);
    return COVEY_OK;
}

static covey_status find_unready(const uint8_t *all, int size, cv_error *error)
{
    for (int rank = 0; rank < size; rank++) {
        cv_reader reader = cv_reader_of(all + (size_t)rank * READINESS_BYTES, READINESS_BYTES);
        if (cv_get_u8(&reader))
            continue;
        cv_error_get(&reader, error);
        covey_status status = error->status;
        return cv_blame(error, status, rank, "rank %d could not start: %s", rank, error->text);
    }
    return COVEY_OK;
}

covey_status cv_side_channel_ready(const covey_options *options, covey_status status,
                                   cv_error *error)
{
    uint8_t mine[READINESS_BYTES] = {0}, *all;
    cv_writer writer = cv_writer_of(mine, sizeof mine);
    cv_put_u8(&writer, status == COVEY_OK);
    if (status != COVEY_OK)
        cv_error_put(&writer, error);

    cv_error ignored;
    covey_status gathered = gather(options, mine, sizeof mine, &all, status ? &ignored : error);
    if (status == COVEY_OK)
        status = gathered ? gathered : find_unready(all, options->settings.size, error);
    free(all);
    return status;
}

void cv_side_channel_gather(cv_runtime *runtime)
{
    cv_formation *formation = &runtime->job.formation;
    uint8_t mine[sizeof formation->part], *all;
    size_t bytes = formation->part_bytes;
    memcpy(mine, formation->part, bytes);

    /* Meanwhile the background thread hands this host's segment to the ranks that ask for it. */
    cv_error error;
    cv_driver_leave(&runtime->driver);
    covey_status status = gather(&runtime->options, mine, bytes, &all, &error);
    cv_driver_enter(&runtime->driver);

    if (status == COVEY_OK)
        cv_formation_gathered(formation, all);
    else
        cv_formation_fail(formation, &error);
    free(all);
}
