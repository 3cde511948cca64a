/* The public calls that look into a job: a rank's own counters, and all ranks from outside. */
#include <stdlib.h>

#include "api/comm.h"
#include "api/network.h"
#include "base/parse.h"
#include "engine/history.h"
#include "member/findings.h"
#include "member/inspector.h"
#include "os/clock.h"

/* In seconds. A member hangs up on an inspector after as long. */
#define LONGEST_INSPECTION 60

covey_status covey_read_counters(covey_comm *comm, covey_counters *counters)
{
    if (!comm || !counters)
        return cv_bad_argument("covey_read_counters: %s is NULL", comm ? "counters" : "comm");
    cv_runtime *runtime = comm->runtime;
    CV_TRY(cv_runtime_refuse_inherited(runtime));
    cv_driver_enter(&runtime->driver);
    cv_history_count(&runtime->job.engine, counters);
    cv_driver_leave(&runtime->driver);
    return COVEY_OK;
}

const char *covey_instruction_set(void)
{
    return cv_kernels_name(cv_kernels_best());
}

typedef struct visit {
    covey_options options;
    cv_key key;
    cv_poller *poller;
    cv_network network;
    cv_driver driver;
    cv_inspector inspector;
} visit;

/* It may run beside a rank, with that rank's environment, and must take none of its ports. */
static covey_status get_ready(visit *self, const covey_options *options, const char *address,
                              cv_error *error)
{
    cv_settings *settings = &self->options.settings;
    CV_TRY(cv_options_resolve(options, &self->options, error));
    if (cv_parse_host_list(cv_span_trim(cv_span_of(address)), &settings->join, error) != COVEY_OK)
        return cv_fail(error, COVEY_ERR_ARGUMENT, "%s", error->text);
    self->options.log.rank = -1;
    settings->links = CV_LINK_BIT(CV_LINK_TCP) | CV_LINK_BIT(CV_LINK_QUIC);
    settings->port = 0;
    settings->advertise.host[0] = settings->interface[0] = '\0';
    CV_TRY(cv_key_load(settings, &self->key, error));
    CV_TRY(cv_poller_create(&self->poller, error));
    cv_link_config links = {.poller = self->poller, .key = &self->key, .log = &self->options.log};
    return cv_network_open(&self->network, settings, NULL, links, error);
}

static covey_status ask(visit *self, cv_time limit, covey_inspection **inspection, cv_error *error)
{
    cv_job_config config = {.settings = &self->options.settings,
                            .log = &self->options.log,
                            .now = cv_clock_now(),
                            .seeds = self->network.seeds,
                            .seed_count = (int)self->network.seed_count};
    memcpy(config.links, self->network.links, sizeof config.links);
    cv_inspector *inspector = &self->inspector;
    cv_inspector_start(inspector, &config, limit);

    cv_driver *driver = &self->driver;
    cv_driver_init(driver);
    cv_driver_enter(driver);
    if (cv_driver_start(driver, &inspector->engine, self->poller, &inspector->error) == COVEY_OK)
        cv_driver_wait(driver, &inspector->done);
    inspector->done = true;
    cv_driver_stop(driver);
    covey_status status = cv_inspector_finish(inspector, inspection, error);
    cv_driver_leave(driver);
    cv_driver_destroy(driver);
    if (status == COVEY_ERR_AUTH)
        return cv_fail(error, status, "%s (%s)", error->text, self->key.origin);
    return status;
}

covey_status covey_inspect(const covey_options *options, const char *address, double seconds,
                           covey_inspection **inspection)
{
    if (inspection)
        *inspection = NULL;
    if (!address || !inspection)
        return cv_bad_argument("covey_inspect: %s is NULL", address ? "inspection" : "address");
    if (!(seconds > 0 && seconds <= LONGEST_INSPECTION))
        return cv_bad_argument("covey_inspect: seconds is %g, not above 0 and at most %d", seconds,
                               LONGEST_INSPECTION);
    visit *self = calloc(1, sizeof *self);
    if (!self)
        return cv_fail(cv_last_error(), COVEY_ERR_RESOURCE, "out of memory");

    cv_error error;
    covey_status status = get_ready(self, options, address, &error);
    if (status == COVEY_OK)
        status = ask(self, (cv_time)(seconds * (double)CV_SECOND), inspection, &error);
    if (self->poller)
        cv_poller_destroy(self->poller);
    cv_key_release(&self->key);
    cv_wipe(self, sizeof *self);
    free(self);
    if (status == COVEY_OK)
        return COVEY_OK;
    return cv_fail(cv_last_error(), status, "cannot inspect %s: %s",
                   cv_span_excerpt(cv_span_of(address)).text, error.text);
}

void covey_inspection_destroy(covey_inspection *inspection)
{
    if (inspection)
        cv_findings_destroy(cv_findings_of(inspection));
}
