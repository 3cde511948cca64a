#include "api/trace.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/trace_file.h"
#include "os/clock.h"

/* Of each of the two batches. Pages that no event reaches are never touched. */
#define BATCH_EVENTS 65536

/* The most of its trace that a killed rank loses. */
#define WRITE_INTERVAL (100 * CV_MILLISECOND)

#define TIMELINE_LIMIT (5 * CV_SECOND)
#define OPENING_LIMIT (5 * CV_SECOND)

typedef struct batch {
    size_t count;
    uint64_t dropped;
    cv_trace_event events[BATCH_EVENTS];
} batch;

struct cv_trace {
    cv_tracer tracer;
    cv_job *job;
    cv_trace_file file; /* the thread's */
    pthread_t thread;
    cv_log log;
    cv_time timeout;

    pthread_mutex_t lock; /* never held while waiting for the disk */
    pthread_cond_t work, progress;
    batch *filling;
    bool opened, stopping, finished;
    bool abandoned; /* to the thread, which frees it; the job and its log may be gone */
    batch batches[2];
};

covey_status cv_trace_check(const cv_settings *settings, cv_error *error)
{
    const char *folder = settings->trace;
    struct stat about;
    if (!folder[0])
        return COVEY_OK;
    if ((mkdir(folder, 0777) == 0 || errno == EEXIST) && stat(folder, &about) == 0) {
        errno = ENOTDIR;
        if (S_ISDIR(about.st_mode) && access(folder, W_OK | X_OK) == 0)
            return COVEY_OK;
    }
    return cv_fail(error, COVEY_ERR_CONFIG, "cannot use the folder %s for the setting trace: %s",
                   folder, strerror(errno));
}

static void note(cv_tracer *tracer, const cv_operation *operation, cv_time began,
                 const char *failure)
{
    cv_trace *trace = CV_CONTAINER(tracer, cv_trace, tracer);
    cv_trace_event event = {.operation = *operation,
                            .began = began + trace->job->timeline.offset,
                            .lasted = cv_clock_now() - began};
    pthread_mutex_lock(&trace->lock);
    batch *filling = trace->filling;
    if (filling->count < BATCH_EVENTS) {
        event.failure = failure ? strdup(failure) : NULL;
        filling->events[filling->count++] = event;
    } else {
        filling->dropped++;
    }
    if (filling->count == BATCH_EVENTS / 2)
        pthread_cond_signal(&trace->work);
    pthread_mutex_unlock(&trace->lock);
}

static void write_batch(cv_trace_file *file, batch *full)
{
    for (size_t i = 0; i < full->count; i++) {
        cv_trace_file_add(file, &full->events[i]);
        free(full->events[i].failure);
    }
    if (full->dropped > 0)
        cv_trace_file_add_gap(file, full->dropped);
    cv_trace_file_flush(file);
    full->count = 0;
    full->dropped = 0;
}

static void destroy(cv_trace *trace)
{
    pthread_cond_destroy(&trace->progress);
    pthread_cond_destroy(&trace->work);
    pthread_mutex_destroy(&trace->lock);
    free(trace);
}

/* Under the lock. */
static void report_failure(cv_trace *trace)
{
    if (trace->file.failure != 0 && !trace->abandoned)
        cv_warn(&trace->log, "the trace ends here, as %s cannot be written: %s", trace->file.path,
                strerror(trace->file.failure));
    trace->file.failure = 0;
}

static void *run_writer(void *argument)
{
    cv_trace *trace = argument;
    cv_trace_file_open(&trace->file);
    pthread_mutex_lock(&trace->lock);
    report_failure(trace);
    trace->opened = true;
    pthread_cond_signal(&trace->progress);
    for (bool last = false; !last;) {
        if (!trace->stopping && trace->filling->count < BATCH_EVENTS / 2)
            cv_cond_wait_until(&trace->work, &trace->lock, cv_clock_now() + WRITE_INTERVAL);
        batch *full = trace->filling;
        trace->filling = &trace->batches[full == &trace->batches[0]];
        last = trace->stopping;
        pthread_mutex_unlock(&trace->lock);
        write_batch(&trace->file, full);
        if (last)
            cv_trace_file_close(&trace->file);
        pthread_mutex_lock(&trace->lock);
        report_failure(trace);
    }
    bool abandoned = trace->abandoned;
    trace->finished = true;
    pthread_cond_signal(&trace->progress);
    pthread_mutex_unlock(&trace->lock);
    if (abandoned)
        destroy(trace);
    return NULL;
}

/* Under the lock. Returns whether the thread got that far in time. */
static bool await_writer(cv_trace *trace, const bool *done, cv_time limit)
{
    cv_time deadline = cv_deadline(cv_clock_now(), limit);
    while (!*done && cv_clock_now() < deadline)
        cv_cond_wait_until(&trace->progress, &trace->lock, deadline);
    return *done;
}

/* So that even a rank that dies at once is in the trace. The others may be waiting for this one,
 * so it takes only a part of their patience. */
static void await_file(cv_trace *trace, cv_driver *driver)
{
    cv_driver_leave(driver);
    pthread_mutex_lock(&trace->lock);
    bool opened = await_writer(trace, &trace->opened, cv_min(OPENING_LIMIT, trace->timeout / 4));
    pthread_mutex_unlock(&trace->lock);
    if (opened)
        cv_info(&trace->log, "the trace's file is %s", trace->file.path);
    else
        cv_warn(&trace->log, "not waiting any longer for %s to open", trace->file.path);
    cv_driver_enter(driver);
}

static covey_status start(cv_job *job, cv_trace **started, cv_error *error)
{
    cv_trace *trace = calloc(1, sizeof *trace);
    if (!trace)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    trace->tracer = (cv_tracer){.clock = cv_clock_now, .note = note};
    trace->job = job;
    trace->log = *job->engine.log;
    trace->timeout = job->engine.settings->timeout;
    trace->filling = &trace->batches[0];
    pthread_mutex_init(&trace->lock, NULL);
    cv_cond_init(&trace->work);
    cv_cond_init(&trace->progress);
    cv_trace_file_init(&trace->file, &job->engine);
    covey_status status = cv_thread_start(&trace->thread, "covey-trace", run_writer, trace, error);
    if (status == COVEY_OK)
        *started = trace;
    else
        destroy(trace);
    return status;
}

cv_trace *cv_trace_start(cv_job *job, cv_driver *driver)
{
    cv_engine *engine = &job->engine;
    if (!engine->settings->trace[0])
        return NULL;
    cv_trace *trace = NULL;
    cv_error error;
    if (start(job, &trace, &error) == COVEY_OK)
        engine->journal.tracer = &trace->tracer;
    else
        cv_warn(engine->log, "doing without a trace: %s", error.text);

    /* Even without one, since other ranks may get the time line from this one. */
    cv_timeline_start(job, cv_clock_now);
    cv_engine_flush(engine);
    cv_driver_wait_until(driver, &job->timeline.found, cv_clock_now() + TIMELINE_LIMIT, false);
    if (!job->timeline.found)
        cv_warn(engine->log, "this rank's trace is not yet on the job's time line; is `trace` set "
                             "on every rank?");
    if (trace)
        await_file(trace, driver);
    return trace;
}

void cv_trace_stop(cv_trace *trace)
{
    if (!trace)
        return;
    pthread_mutex_lock(&trace->lock);
    trace->stopping = true;
    pthread_cond_signal(&trace->work);
    if (!await_writer(trace, &trace->finished, trace->timeout)) {
        cv_warn(&trace->log, "close waited %.1f s for %s, which may lack the trace's end",
                cv_seconds(trace->timeout), trace->file.path);
        trace->abandoned = true;
        pthread_detach(trace->thread);
        pthread_mutex_unlock(&trace->lock);
        return;
    }
    pthread_mutex_unlock(&trace->lock);
    pthread_join(trace->thread, NULL);
    destroy(trace);
}
