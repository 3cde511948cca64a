/* A communicator's life: covey_init, covey_close, and the questions that it answers in between. */
#include "api/comm.h"

#include <stdlib.h>

#include "api/network.h"
#include "api/side_channel.h"
#include "coll/select.h"
#include "engine/peer.h"
#include "os/clock.h"
#include "os/random.h"

static covey_status check_settings(const covey_options *options, cv_error *error)
{
    const cv_settings *settings = &options->settings;
    bool has_seed = cv_settings_has(settings, CV_SETTING_SEED);
    bool has_size = cv_settings_has(settings, CV_SETTING_SIZE);
    if (!has_size && (has_seed || options->allgather || settings->rank > 0))
        return cv_fail(error, COVEY_ERR_CONFIG, "the setting size (COVEY_SIZE) is missing");
    if (settings->size > 1 && !cv_settings_has(settings, CV_SETTING_RANK))
        return cv_fail(error, COVEY_ERR_CONFIG, "the setting rank (COVEY_RANK) is missing");
    if (settings->size > 1 && !has_seed && !options->allgather) {
        return cv_fail(error, COVEY_ERR_CONFIG,
                       "the setting seed (COVEY_SEED) is missing: it is rank 0's host:port");
    }
    if (settings->rank >= settings->size) {
        return cv_fail(error, COVEY_ERR_CONFIG, "rank is %d, but size is %d: ranks count from 0",
                       settings->rank, settings->size);
    }
    return COVEY_OK;
}

static covey_status get_key(covey_comm *comm, cv_error *error)
{
    covey_options *options = &comm->options;
    covey_status status = COVEY_OK;
    if (comm->size > 1 && options->allgather) {
        status = cv_key_agree(&options->settings, options->allgather, options->allgather_context,
                              &comm->key, error);
    } else if (comm->size > 1) {
        status = cv_key_load(&options->settings, &comm->key, error);
    }
    cv_wipe(options->settings.key, sizeof options->settings.key);
    return status;
}

/* A group of one needs no key and opens no socket. */
static covey_status get_ready(covey_comm *comm, cv_network *network, uint64_t *nonce,
                              cv_error *error)
{
    const covey_options *options = &comm->options;
    cv_forced forced;
    CV_TRY(cv_select_parse(options->settings.algorithm, &forced, error));
    CV_TRY(cv_random(nonce, sizeof *nonce, error));
    CV_TRY(cv_poller_create(&comm->poller, error));
    if (comm->size == 1)
        return COVEY_OK;
    cv_link_config config = {.poller = comm->poller, .key = &comm->key, .log = &options->log};
    return cv_network_open(network, &options->settings, !options->allgather, config, error);
}

static covey_status start_job(covey_comm *comm, cv_error *error)
{
    const covey_options *options = &comm->options;
    cv_network network = {0};
    cv_job_config config = {.settings = &options->settings,
                            .log = &options->log,
                            .has_seed = comm->size > 1 && !options->allgather,
                            .key_origin = comm->key.origin,
                            .addresses = network.addresses,
                            .seeds = network.seeds};
    CV_TRY(get_key(comm, error));
    covey_status status = get_ready(comm, &network, &config.nonce, error);
    if (comm->size > 1 && options->allgather)
        status = cv_side_channel_ready(options, status, error);
    if (status != COVEY_OK) {
        cv_network_close(&network);
        return status;
    }
    memcpy(config.links, network.links, sizeof config.links);
    config.address_count = (int)network.address_count;
    config.seed_count = (int)network.seed_count;
    cv_host_describe(&config.host);
    config.now = cv_clock_now();
    cv_job_start(&comm->job, &config);
    return COVEY_OK;
}

static covey_status form(covey_comm *comm, cv_error *error)
{
    cv_driver *driver = &comm->driver;
    cv_formation *formation = &comm->job.formation;
    CV_TRY(cv_driver_start(driver, &comm->job.engine, comm->poller, error));
    for (;;) {
        cv_driver_wait(driver, &formation->needs_driver);
        if (formation->request.done)
            break;
        cv_side_channel_gather(comm);
    }
    if (formation->request.error.status != COVEY_OK) {
        *error = formation->request.error;
        return error->status;
    }
    driver->crowded = cv_job_is_crowded(&comm->job);
    driver->uses_sockets = cv_job_spans_hosts(&comm->job);
    return cv_runner_create(&comm->job.world, &comm->runner, error);
}

static void stop_job(covey_comm *comm)
{
    cv_driver_stop(&comm->driver);
    cv_runner_destroy(comm->runner);
    cv_job_destroy(&comm->job);
}

static void release_system(covey_comm *comm)
{
    if (comm->poller)
        cv_poller_destroy(comm->poller);
    cv_wipe(&comm->key, sizeof comm->key);
}

void cv_comm_release(covey_comm *comm)
{
    bool last = --comm->holds == 0;
    cv_driver_leave(&comm->driver);
    if (last) {
        cv_driver_destroy(&comm->driver);
        free(comm);
    }
}

covey_status cv_comm_open(const covey_options *options, covey_comm **world, cv_error *error)
{
    CV_TRY(check_settings(options, error));
    covey_comm *comm = calloc(1, sizeof *comm);
    if (!comm)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    comm->holds = 1;
    comm->options = *options;
    comm->rank = comm->options.log.rank = options->settings.rank;
    comm->size = options->settings.size;
    cv_driver_init(&comm->driver);

    covey_status status = start_job(comm, error);
    cv_driver_enter(&comm->driver);
    if (status == COVEY_OK && (status = form(comm, error)) != COVEY_OK)
        stop_job(comm);
    if (status != COVEY_OK) {
        release_system(comm);
        cv_comm_release(comm);
        return status;
    }
    cv_driver_leave(&comm->driver);
    *world = comm;
    return COVEY_OK;
}

covey_status covey_init(const covey_options *options, covey_comm **world)
{
    if (!world)
        return cv_bad_argument("covey_init: world is NULL");
    *world = NULL;
    /* Not the thread's own, which a success leaves alone. */
    cv_error error;
    covey_options resolved;
    covey_status status = cv_options_resolve(options, &resolved, &error);
    if (status == COVEY_OK)
        status = cv_comm_open(&resolved, world, &error);
    cv_wipe(&resolved, sizeof resolved);
    if (status != COVEY_OK)
        *cv_last_error() = error;
    return status;
}

covey_status covey_close(covey_comm *comm)
{
    if (!comm)
        return COVEY_OK;
    cv_request *leave = &comm->job.leave;
    cv_driver_enter(&comm->driver);
    cv_job_leave(&comm->job);
    cv_driver_wait(&comm->driver, &leave->done);
    covey_status status = leave->error.status;
    if (status != COVEY_OK)
        *cv_last_error() = leave->error;
    stop_job(comm);
    release_system(comm);
    cv_comm_release(comm);
    return status;
}

int covey_rank(const covey_comm *comm)
{
    return comm ? comm->rank : -1;
}

int covey_size(const covey_comm *comm)
{
    return comm ? comm->size : -1;
}

const char *covey_link_name(covey_comm *comm, int peer)
{
    if (!comm || peer < 0 || peer >= comm->size)
        return NULL;
    if (peer == comm->rank)
        return "self";
    cv_driver_enter(&comm->driver);
    cv_link_kind kind = cv_route_bulk_link(&comm->job.engine, comm->job.world.members[peer]);
    cv_driver_leave(&comm->driver);
    return cv_link_kind_name(kind);
}
