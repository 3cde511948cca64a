#include "os/workers.h"

void cv_workers_init(cv_workers *workers, const char *name, unsigned limit)
{
    *workers = (cv_workers){.name = name, .limit = (unsigned)cv_min(limit, CV_MAX_WORKERS)};
    pthread_mutex_init(&workers->lock, NULL);
    cv_cond_init(&workers->changed);
    cv_list_init(&workers->queue);
}

static void *serve(void *argument)
{
    cv_workers *workers = argument;
    pthread_mutex_lock(&workers->lock);
    while (workers->queued > 0 || !workers->stopping) {
        cv_list *node = cv_list_pop(&workers->queue);
        if (!node) {
            pthread_cond_wait(&workers->changed, &workers->lock);
            continue;
        }
        workers->queued--;
        workers->idle--;
        pthread_mutex_unlock(&workers->lock);
        cv_duty *work = CV_CONTAINER(node, cv_duty, node);
        work->run(work);
        pthread_mutex_lock(&workers->lock);
        workers->idle++;
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static covey_status hire(cv_workers *workers, cv_error *error)
{
    CV_TRY(
        cv_thread_start(&workers->threads[workers->started], workers->name, serve, workers, error));
    workers->started++;
    workers->idle++;
    return COVEY_OK;
}

covey_status cv_workers_prepare(cv_workers *workers, cv_error *error)
{
    pthread_mutex_lock(&workers->lock);
    covey_status status = workers->started > 0 ? COVEY_OK : hire(workers, error);
    pthread_mutex_unlock(&workers->lock);
    return status;
}

void cv_workers_queue(cv_workers *workers, cv_duty *work)
{
    pthread_mutex_lock(&workers->lock);
    cv_list_append(&workers->queue, &work->node);
    /* If no further thread can start, the work waits for one of those that there are. */
    cv_error ignored;
    if (++workers->queued > workers->idle && workers->started < workers->limit &&
        !workers->stopping)
        hire(workers, &ignored);
    pthread_cond_signal(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
}

bool cv_workers_include_caller(cv_workers *workers)
{
    bool found = false;
    pthread_mutex_lock(&workers->lock);
    for (unsigned i = 0; i < workers->started; i++)
        found |= pthread_equal(workers->threads[i], pthread_self()) != 0;
    pthread_mutex_unlock(&workers->lock);
    return found;
}

void cv_workers_destroy(cv_workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (unsigned i = 0; i < workers->started; i++)
        pthread_join(workers->threads[i], NULL);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
}
