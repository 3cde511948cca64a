#include "api/changes.h"

#include <stdlib.h>

#include "api/membership.h"
#include "member/meeting.h"

typedef struct letter {
    cv_duty work;
    cv_runtime *runtime;
    covey_change change;
    uint64_t old_world;
    char reason[];
} letter;

/* Returns whether there is a new world to hand over. The program may have closed the old one. */
static bool collect_world(letter *news)
{
    cv_runtime *runtime = news->runtime;
    cv_group *group = cv_group_find(&runtime->job.engine, news->old_world);
    if (runtime->closing || !group || cv_meeting_pending(group) == CV_AGENDA_NONE)
        return false;
    cv_error error;
    if (cv_membership_recover(runtime, group, &news->change.world, &error) == COVEY_OK)
        return true;
    cv_warn(&runtime->options.log, "%s", error.text);
    return false;
}

static void deliver(cv_duty *work)
{
    letter *news = CV_CONTAINER(work, letter, work);
    cv_runtime *runtime = news->runtime;
    cv_driver_enter(&runtime->driver);
    cv_listener listener = runtime->listener;
    if (listener.run && (news->change.kind != COVEY_CHANGE_WORLD || collect_world(news))) {
        cv_driver_leave(&runtime->driver);
        listener.run(listener.context, &news->change);
        cv_driver_enter(&runtime->driver);
    }
    runtime->notices.idle = --runtime->notices.callbacks == 0;
    runtime->job.engine.signals++;
    cv_driver_leave(&runtime->driver);
    free(news);
}

void cv_changes_note(cv_job *job, const covey_change *change, uint64_t group)
{
    cv_runtime *runtime = CV_CONTAINER(job, cv_runtime, job);
    cv_notices *notices = &runtime->notices;
    if (!runtime->listener.run || runtime->closing)
        return;
    size_t length = strlen(change->reason) + 1;
    cv_error error;
    bool room = notices->callbacks < 2 * (size_t)CV_MAX_REQUESTS &&
                cv_workers_prepare(&notices->thread, &error) == COVEY_OK;
    letter *news = room ? malloc(sizeof *news + length) : NULL;
    /* A program that missed a change would go on with the wrong members. */
    if (!news) {
        cv_engine_out_of_memory(&job->engine);
        return;
    }
    *news =
        (letter){.work.run = deliver, .runtime = runtime, .change = *change, .old_world = group};
    news->change.reason = memcpy(news->reason, change->reason, length);
    notices->callbacks++;
    notices->idle = false;
    cv_workers_queue(&notices->thread, &news->work);
}

covey_status covey_set_listener(covey_comm *comm, covey_change_fn listener, void *context)
{
    if (!comm)
        return cv_bad_argument("covey_set_listener: comm is NULL");
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_driver_enter(&comm->runtime->driver);
    comm->runtime->listener = (cv_listener){listener, context};
    cv_driver_leave(&comm->runtime->driver);
    return COVEY_OK;
}

covey_status covey_options_set_listener(covey_options *options, covey_change_fn listener,
                                        void *context)
{
    if (!options)
        return cv_bad_argument("covey_options_set_listener: options is NULL");
    options->listener = (cv_listener){listener, context};
    return COVEY_OK;
}
