/* covey_seed: a stand-alone seed, turned by its driver's background thread. */
#include <stdlib.h>

#include "api/driver.h"
#include "api/last_error.h"
#include "api/network.h"
#include "api/options.h"
#include "member/rendezvous.h"
#include "os/clock.h"
#include "os/descriptor.h"
#include "os/random.h"

struct covey_seed {
    unsigned fork_stamp;
    cv_driver driver;
    cv_rendezvous rendezvous;
    cv_poller *poller;
    cv_key key;
    covey_options options;
};

static covey_status choose_port(cv_settings *settings, cv_error *error)
{
    const cv_host_list *list = &settings->seed;
    if (settings->port != 0)
        return COVEY_OK;
    if (list->count == 0)
        return cv_fail(error, COVEY_ERR_CONFIG, "a seed needs the setting port, or else seed");
    for (int i = 1; i < list->count; i++) {
        if (list->at[i].port != list->at[0].port)
            return cv_fail(error, COVEY_ERR_CONFIG,
                           "a seed needs the setting port, since the listed seeds' ports differ");
    }
    settings->port = list->at[0].port;
    return COVEY_OK;
}

static covey_status take_options(covey_seed *seed, const covey_options *options, cv_error *error)
{
    cv_settings *settings = &seed->options.settings;
    CV_TRY(cv_options_resolve(options, &seed->options, error));
    seed->options.log.rank = -1;
    settings->links = CV_LINK_BIT(CV_LINK_TCP) | CV_LINK_BIT(CV_LINK_QUIC);
    CV_TRY(choose_port(settings, error));
    covey_status status = cv_key_load(settings, &seed->key, error);
    cv_wipe(settings->key, sizeof settings->key);
    return status;
}

static covey_status start_listening(covey_seed *seed, cv_error *error)
{
    const covey_options *options = &seed->options;
    cv_network network = {0};
    cv_job_config config = {
        .settings = &options->settings, .log = &options->log, .addresses = network.addresses};
    CV_TRY(cv_host_describe(&config.host, error));
    CV_TRY(cv_random(&config.nonce, sizeof config.nonce, error));
    CV_TRY(cv_poller_create(&seed->poller, error));
    cv_link_config links = {.poller = seed->poller, .key = &seed->key, .log = &options->log};
    CV_TRY(cv_network_open(&network, &options->settings, NULL, links, error));
    memcpy(config.links, network.links, sizeof config.links);
    config.address_count = (int)network.address_count;
    config.now = cv_clock_now();
    cv_rendezvous_start(&seed->rendezvous, &config);
    return COVEY_OK;
}

static void release(covey_seed *seed)
{
    if (seed->poller)
        cv_poller_destroy(seed->poller);
    cv_key_release(&seed->key);
    cv_wipe(seed, sizeof *seed);
    free(seed);
}

covey_status covey_seed_open(const covey_options *options, covey_seed **seed)
{
    if (!seed)
        return cv_bad_argument("covey_seed_open: seed is NULL");
    *seed = NULL;
    covey_seed *opened = calloc(1, sizeof *opened);
    if (!opened)
        return cv_fail(cv_last_error(), COVEY_ERR_RESOURCE, "out of memory");

    /* Not the thread's own, which a success leaves alone. */
    cv_error error;
    if (take_options(opened, options, &error) != COVEY_OK ||
        start_listening(opened, &error) != COVEY_OK) {
        release(opened);
        *cv_last_error() = error;
        return error.status;
    }
    opened->fork_stamp = cv_fork_stamp();
    cv_driver_init(&opened->driver);
    cv_driver_enter(&opened->driver);
    covey_status status = cv_driver_start(&opened->driver, &opened->rendezvous.engine,
                                          opened->poller, cv_last_error());
    cv_driver_leave(&opened->driver);
    if (status == COVEY_OK)
        *seed = opened;
    else
        covey_seed_close(opened);
    return status;
}

int covey_seed_port(const covey_seed *seed)
{
    return seed ? seed->options.settings.port : -1;
}

void covey_seed_close(covey_seed *seed)
{
    if (!seed || cv_is_inherited(&seed->fork_stamp))
        return;
    cv_driver_enter(&seed->driver);
    cv_driver_stop(&seed->driver);
    cv_rendezvous_destroy(&seed->rendezvous);
    cv_driver_leave(&seed->driver);
    cv_driver_destroy(&seed->driver);
    release(seed);
}
