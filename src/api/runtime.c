#include "api/runtime.h"

#include <stdlib.h>

#include "api/network.h"
#include "api/network_custom.h"
#include "api/network_rdma.h"
#include "api/placing.h"
#include "api/side_channel.h"
#include "api/trace.h"
#include "coll/select.h"
#include "device/device.h"
#include "os/clock.h"
#include "os/random.h"

/* A job of one may grow, if it has been told where to listen. */
static bool is_alone(const cv_settings *settings)
{
    return settings->size == 1 && settings->join.count == 0 && settings->port == 0 &&
           settings->seed.count == 0;
}

static bool uses_side_channel(const covey_options *options)
{
    return options->settings.size > 1 && options->allgather && options->settings.join.count == 0;
}

static bool uses_seed(const covey_options *options)
{
    return options->settings.seed.count > 0 && options->settings.join.count == 0 &&
           !uses_side_channel(options);
}

static covey_status get_key(cv_runtime *runtime, cv_error *error)
{
    covey_options *options = &runtime->options;
    covey_status status = COVEY_OK;
    if (uses_side_channel(options)) {
        status = cv_key_agree(&options->settings, options->allgather, options->allgather_context,
                              &runtime->key, error);
    } else if (!is_alone(&options->settings)) {
        status = cv_key_load(&options->settings, &runtime->key, error);
    }
    cv_wipe(options->settings.key, sizeof options->settings.key);
    return status;
}

/* A group of one needs no key and opens no socket. */
static covey_status get_ready(cv_runtime *runtime, cv_network *network, cv_job_config *job,
                              cv_error *error)
{
    const covey_options *options = &runtime->options;
    cv_forced forced[CV_COLLECTIVE_KINDS];
    CV_TRY(cv_select_parse(options->settings.algorithm, forced, error));
    CV_TRY(cv_trace_check(&options->settings, error));
    CV_TRY(cv_host_describe(&job->host, error));
    CV_TRY(cv_random(&job->nonce, sizeof job->nonce, error));
    CV_TRY(cv_network_plan_rdma(&runtime->options.settings, error));
    CV_TRY(cv_network_plan_custom(&runtime->options, error));
    CV_TRY(cv_poller_create(&runtime->poller, error));
    if (is_alone(&options->settings))
        return COVEY_OK;
    network->custom = options->link;
    network->custom.name = options->link_name;
    cv_link_config config = {.poller = runtime->poller, .key = &runtime->key, .log = &options->log};
    return cv_network_open(network, &options->settings,
                           uses_seed(options) ? &runtime->founder : NULL, config, error);
}

static void fit_to_view(cv_job *job)
{
    cv_runtime *runtime = CV_CONTAINER(job, cv_runtime, job);
    runtime->options.log.rank = job->engine.self.rank;
    runtime->driver.crowded = cv_job_is_crowded(job);
    runtime->driver.uses_sockets = cv_job_spans_hosts(job);
}

static covey_status start_job(cv_runtime *runtime, cv_error *error)
{
    const covey_options *options = &runtime->options;
    cv_network network = {0};
    cv_job_config config = {.settings = &options->settings,
                            .log = &options->log,
                            .has_seed = uses_seed(options) &&
                                        (options->settings.size > 1 || runtime->founder.wants_rank),
                            .has_exited = cv_host_process_exited,
                            .caller_waits = &runtime->driver.driving,
                            .on_change = cv_changes_note,
                            .on_view = fit_to_view,
                            .key_origin = runtime->key.origin,
                            .addresses = network.addresses,
                            .seeds = network.seeds};
    if (config.has_seed)
        config.founder = &runtime->founder;
    CV_TRY(get_key(runtime, error));
    covey_status status = get_ready(runtime, &network, &config, error);
    if (uses_side_channel(options))
        status = cv_side_channel_ready(options, status, error);
    if (status != COVEY_OK) {
        cv_network_close(&network);
        return status;
    }
    memcpy(config.links, network.links, sizeof config.links);
    config.address_count = (int)network.address_count;
    config.seed_count = (int)network.seed_count;
    config.now = cv_clock_now();
    cv_job_start(&runtime->job, &config);
    return COVEY_OK;
}

static covey_status form(cv_runtime *runtime, cv_error *error)
{
    cv_driver *driver = &runtime->driver;
    cv_formation *formation = &runtime->job.formation;
    CV_TRY(cv_driver_start(driver, &runtime->job.engine, runtime->poller, error));
    for (;;) {
        cv_driver_wait(driver, &formation->needs_driver);
        if (formation->request.done)
            break;
        cv_side_channel_gather(runtime);
    }
    if (formation->request.error.status != COVEY_OK) {
        *error = formation->request.error;
        return error->status;
    }
    fit_to_view(&runtime->job);
    const cv_engine *engine = &runtime->job.engine;
    if (engine->self.port != 0)
        cv_info(engine->log, "covey status can ask this rank at %s:%d", engine->self.host.name,
                engine->self.port);
    return COVEY_OK;
}

static void stop_job(cv_runtime *runtime)
{
    cv_driver_stop(&runtime->driver);
    cv_job_destroy(&runtime->job);
    cv_message_pool_close(runtime->message_pool);
    cv_trace_stop(runtime->trace);
}

static void release_system(cv_runtime *runtime)
{
    if (runtime->poller)
        cv_poller_destroy(runtime->poller);
    cv_key_release(&runtime->key);
}

void cv_runtime_release(cv_runtime *runtime)
{
    bool last = --runtime->holds == 0;
    cv_driver_leave(&runtime->driver);
    if (last) {
        cv_device_destroy(runtime->device);
        cv_driver_destroy(&runtime->driver);
        cv_pool_drain(&runtime->requests);
        free(runtime);
    }
}

/* `founder` carries what one try leaves to the next. */
static covey_status try_to_open(const covey_options *options, cv_founder *founder, bool *again,
                                cv_runtime **opened, cv_error *error)
{
    cv_runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    runtime->fork_stamp = cv_fork_stamp();
    runtime->holds = 1;
    runtime->options = *options;
    runtime->listener = options->listener;
    runtime->founder = *founder;
    runtime->options.log.rank =
        founder->wants_rank || options->settings.join.count > 0 ? -1 : options->settings.rank;
    runtime->minds_devices = options->settings.nccl;
    cv_driver_init(&runtime->driver);
    cv_notices_init(&runtime->notices);

    covey_status status = start_job(runtime, error);
    cv_driver_enter(&runtime->driver);
    if (status == COVEY_OK && (status = form(runtime, error)) != COVEY_OK) {
        *again = cv_founding_starts_over(&runtime->job.formation.founding);
        stop_job(runtime);
        *founder = runtime->founder;
    }
    if (status != COVEY_OK) {
        runtime->closing = true;
        cv_notices_close(&runtime->notices, &runtime->driver);
        release_system(runtime);
        cv_runtime_release(runtime);
        return status;
    }
    status = cv_server_start(&runtime->server, runtime, error);
    if (status != COVEY_OK) {
        cv_error ignored;
        cv_runtime_close(runtime, &ignored);
        cv_runtime_release(runtime);
        return status;
    }
    runtime->trace = cv_trace_start(&runtime->job, &runtime->driver);
    *opened = runtime;
    return COVEY_OK;
}

covey_status cv_runtime_open(const covey_options *options, cv_runtime **opened, cv_error *error)
{
    CV_TRY(cv_placing_check(options, error));
    cv_founder founder = {.wants_rank = options->settings.join.count == 0 &&
                                        cv_settings_want_rank(&options->settings)};
    for (;;) {
        bool again = false;
        covey_status status = try_to_open(options, &founder, &again, opened, error);
        if (!again)
            return status;
    }
}

/* The user's code may call Covey, so it finishes while the job is still whole. */
static void finish_users_code(cv_runtime *runtime)
{
    cv_error closed;
    cv_error_set(&closed, COVEY_ERR_ABORTED, COVEY_NO_PEER, "the communicator was closed");
    runtime->closing = true;
    cv_requests_abort(&runtime->job.engine, &closed);
    cv_server_stop(&runtime->server);
    cv_notices_close(&runtime->notices, &runtime->driver);
}

covey_status cv_runtime_close(cv_runtime *runtime, cv_error *error)
{
    cv_request *leave = &runtime->job.leave;
    finish_users_code(runtime);
    covey_status status = cv_server_close(&runtime->server, error);
    cv_job_leave(&runtime->job);
    cv_driver_wait(&runtime->driver, &leave->done);
    if (status == COVEY_OK && (status = leave->error.status) != COVEY_OK)
        *error = leave->error;
    stop_job(runtime);
    release_system(runtime);
    return status;
}
