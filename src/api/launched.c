#include "api/launched.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "api/comm.h"
#include "launch/gatherer.h"
#include "launch/launchers.h"
#include "os/host.h"
#include "os/stream.h"

static covey_status consult_launcher(covey_options *options, cv_gatherer **gatherer,
                                     cv_error *error)
{
    cv_settings *settings = &options->settings;
    cv_launch place;
    CV_TRY(cv_launchers_place(settings, cv_host_environment(), &place, error));
    if (place.launcher)
        cv_info(&options->log, "under %s: rank %d of %d in job \"%s\"", place.launcher,
                settings->rank, settings->size, settings->job);
    if (place.venue == CV_MEET_AT_SEED)
        return COVEY_OK;
    CV_TRY(cv_gatherer_open(&place, settings->timeout, gatherer, error));
    options->allgather = cv_gatherer_call;
    options->allgather_context = *gatherer;
    return COVEY_OK;
}

/*
 * `covey run --elastic` restarts a rank as a founder or as a joiner, so it must learn when the job
 * has formed. It names a socket by descriptor and inode, since a wrapper may have closed it.
 */
static void report_membership(const cv_log *log)
{
    const char *lifeline = cv_variable(cv_host_environment(), "_COVEY_LIFELINE");
    char *inode;
    unsigned long fd = lifeline ? strtoul(lifeline, &inode, 10) : ULONG_MAX;
    if (fd > INT_MAX)
        return;
    struct stat about;
    if (fstat((int)fd, &about) != 0 || about.st_ino != strtoull(inode, NULL, 10) ||
        cv_stream_write((int)fd, "m", 1, 0) != 0)
        cv_warn(log, "cannot tell covey run that the job has formed: descriptor %lu is gone", fd);
}

covey_status cv_launched_open_world(covey_options *options, covey_comm **world, cv_error *error)
{
    cv_gatherer *gatherer = NULL;
    if (!options->allgather)
        CV_TRY(consult_launcher(options, &gatherer, error));
    CV_TRY(cv_gatherer_close(gatherer, cv_comm_open_world(options, world, error), error));
    report_membership(&options->log);
    return COVEY_OK;
}
