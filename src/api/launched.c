#include "api/launched.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "api/comm.h"
#include "api/network_rdma.h"
#include "api/watchdog.h"
#include "launch/gatherer.h"
#include "launch/launchers.h"
#include "member/suspicion.h"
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
 * With --elastic or hosts, `covey run` gives each process a socket, its lifeline. A process that
 * has become a member writes its card's nonce there, as a note of 16 hexadecimal digits. So the
 * launcher knows whether to start founders or joiners, and when the process fails, it hands the
 * note to the others.
 */
#define NOTE_BYTES 16

/* It is named by descriptor and inode, since a wrapper may have closed it. */
static bool find_lifeline(const covey_options *options, int *fd)
{
    const cv_origin *origin = options->settings.origin;
    const char *name = cv_variable(cv_host_environment(), "_COVEY_LIFELINE");
    if (!name || options->allgather ||
        (origin[CV_SETTING_SEED] != CV_FROM_ENVIRONMENT &&
         origin[CV_SETTING_JOIN] != CV_FROM_ENVIRONMENT))
        return false; /* some other job than the launcher's */
    char *inode;
    struct stat about;
    *fd = (int)cv_min(strtoul(name, &inode, 10), INT_MAX);
    if (fstat(*fd, &about) == 0 && about.st_ino == strtoull(inode, NULL, 10))
        return true;
    if (cv_settings_has(&options->settings, CV_SETTING_MIN_SIZE)) /* only then must it know */
        cv_warn(&options->log,
                "cannot tell covey run that the job has formed: descriptor %d is gone", *fd);
    return false;
}

static void on_note(cv_watch *watch, unsigned events)
{
    cv_runtime *runtime = CV_CONTAINER(watch, cv_runtime, lifeline);
    char note[NOTE_BYTES + 1] = "";
    (void)events;
    int code = cv_stream_read(watch->fd, note, NOTE_BYTES, 0);
    if (code == 0)
        cv_suspicion_learn_exit(&runtime->job, strtoull(note, NULL, 16));
    else if (code != ETIMEDOUT)
        cv_poller_remove(runtime->poller, watch);
}

static void hold_lifeline(cv_runtime *runtime, int fd)
{
    char note[NOTE_BYTES + 1];
    cv_error error;
    cv_driver_enter(&runtime->driver);
    snprintf(note, sizeof note, "%016" PRIx64, runtime->job.engine.self.nonce);
    runtime->lifeline = (cv_watch){fd, CV_READABLE, on_note};
    if (cv_stream_write(fd, note, NOTE_BYTES, 0) != 0 ||
        cv_poller_add(runtime->poller, &runtime->lifeline, &error) != COVEY_OK)
        cv_warn(&runtime->options.log, "lost touch with covey run");
    cv_driver_leave(&runtime->driver);
}

/* They are not simply taken: the callback's ranks may be numbered in another way, which no one
 * rank can tell, and RDMA is never encrypted. */
static void warn_of_unused_cables(const covey_options *options)
{
    static const char *const variables[] = {"JACCL_IBV_DEVICES", "MLX_IBV_DEVICES"};
    const cv_settings *settings = &options->settings;
    if (settings->size == 1 || cv_network_rules_out_rdma(settings) ||
        cv_settings_has(settings, CV_SETTING_RDMA_FILE))
        return;
    for (size_t i = 0; i < CV_COUNT_OF(variables); i++) {
        if (!cv_variable(cv_host_environment(), variables[i]))
            continue;
        cv_warn(&options->log,
                "a job that forms by callback does not read %s; to use those cables, set rdma_file",
                variables[i]);
        return;
    }
}

static covey_status open_by_callback(covey_options *options, covey_comm **world, cv_error *error)
{
    cv_watchdog watchdog;
    warn_of_unused_cables(options);
    cv_watchdog_start(&watchdog, options);
    covey_status status = cv_comm_open_world(options, world, error);
    cv_watchdog_stop(&watchdog);
    if (status != COVEY_OK && watchdog.failed)
        cv_network_name_cables(&options->settings, error);
    return status;
}

static covey_status open_as_launched(covey_options *options, covey_comm **world, cv_error *error)
{
    cv_gatherer *gatherer = NULL;
    covey_status status = consult_launcher(options, &gatherer, error);
    bool gathers = status != COVEY_OK || gatherer;
    if (status == COVEY_OK)
        status = cv_gatherer_close(gatherer, cv_comm_open_world(options, world, error), error);
    /* A launcher's all-gather knows nothing of cables. */
    if (gathers && (status == COVEY_ERR_TIMEOUT || status == COVEY_ERR_PEER_LOST))
        cv_network_name_cables(&options->settings, error);
    return status;
}

covey_status cv_launched_open_world(covey_options *options, covey_comm **world, cv_error *error)
{
    if (options->allgather)
        return open_by_callback(options, world, error);
    CV_TRY(open_as_launched(options, world, error));
    int lifeline;
    if (find_lifeline(options, &lifeline))
        hold_lifeline((*world)->runtime, lifeline);
    return COVEY_OK;
}
