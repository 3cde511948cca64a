#include "api/watchdog.h"

#include "api/network_rdma.h"
#include "os/clock.h"

static void warn(const covey_options *options, cv_time waited)
{
    cv_error late;
    cv_error_set(
        &late, COVEY_ERR_TIMEOUT, COVEY_NO_PEER,
        "the all-gather callback has not returned in %.1f s, and only it can end that wait",
        cv_seconds(waited));
    cv_network_name_cables(&options->settings, &late);
    cv_log log = options->log;
    log.rank = options->settings.rank;
    cv_warn(&log, "%s", late.text);
}

static void *watch(void *argument)
{
    cv_watchdog *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        cv_time now = cv_clock_now(), waited = now - self->called_at;
        if (now < self->warn_at) {
            cv_cond_wait_until(&self->stirred, &self->lock, self->warn_at);
            continue;
        }
        self->warn_at = cv_deadline(now, waited);
        pthread_mutex_unlock(&self->lock);
        warn(self->options, waited);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* A limit of 0 is none. */
static void set_alarm(cv_watchdog *self, cv_time limit)
{
    pthread_mutex_lock(&self->lock);
    self->called_at = cv_clock_now();
    self->warn_at = cv_deadline(self->called_at, limit);
    pthread_cond_signal(&self->stirred);
    pthread_mutex_unlock(&self->lock);
}

static int call(void *watchdog, const void *mine, void *all, size_t bytes)
{
    cv_watchdog *self = watchdog;
    set_alarm(self, self->options->settings.timeout);
    int result = self->allgather(self->context, mine, all, bytes);
    set_alarm(self, 0);
    self->failed |= result != 0;
    return result;
}

void cv_watchdog_start(cv_watchdog *watchdog, covey_options *options)
{
    *watchdog = (cv_watchdog){.options = options,
                              .allgather = options->allgather,
                              .context = options->allgather_context,
                              .warn_at = CV_NEVER};
    options->allgather = call;
    options->allgather_context = watchdog;
    pthread_mutex_init(&watchdog->lock, NULL);
    cv_cond_init(&watchdog->stirred);
    cv_error ignored;
    watchdog->running =
        cv_thread_start(&watchdog->thread, "covey-watchdog", watch, watchdog, &ignored) == COVEY_OK;
}

void cv_watchdog_stop(cv_watchdog *watchdog)
{
    pthread_mutex_lock(&watchdog->lock);
    watchdog->stopping = true;
    pthread_cond_signal(&watchdog->stirred);
    pthread_mutex_unlock(&watchdog->lock);
    if (watchdog->running)
        pthread_join(watchdog->thread, NULL);
    pthread_cond_destroy(&watchdog->stirred);
    pthread_mutex_destroy(&watchdog->lock);
}
