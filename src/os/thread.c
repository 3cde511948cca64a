#include "os/thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "os/clock.h"
#include "os/timespec.h"

covey_status cv_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                             void *argument, cv_error *error)
{
    /* A thread inherits its creator's mask, so it is never open to a signal. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (code == EAGAIN)
        return cv_fail(error, COVEY_ERR_RESOURCE, "cannot start thread %s: %s", name,
                       strerror(code));
    if (code != 0)
        return cv_fail_errno(error, code, "cannot start thread %s", name);

#ifdef __linux__         /* on macOS a thread can name only itself */
    char short_name[16]; /* the kernel refuses a longer one */
    snprintf(short_name, sizeof short_name, "%s", name);
    pthread_setname_np(*thread, short_name);
#endif
    return COVEY_OK;
}

void cv_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

void cv_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, cv_time deadline)
{
    if (deadline == CV_NEVER) {
        pthread_cond_wait(cond, mutex);
        return;
    }
#ifdef __APPLE__
    cv_time now = cv_clock_now();
    struct timespec left = cv_timespec(deadline > now ? deadline - now : 0);
    pthread_cond_timedwait_relative_np(cond, mutex, &left);
#else
    struct timespec until = cv_timespec(deadline);
    pthread_cond_timedwait(cond, mutex, &until);
#endif
}

void cv_thread_yield(void)
{
    sched_yield();
}

long cv_thread_switches(void)
{
    struct rusage usage = {0};
#ifdef RUSAGE_THREAD
    getrusage(RUSAGE_THREAD, &usage);
#else
    getrusage(RUSAGE_SELF, &usage);
#endif
    return usage.ru_nivcsw;
}

uint32_t cv_thread_core(void)
{
#ifdef __linux__
    return (uint32_t)(sched_getcpu() + 1);
#else
    return 0;
#endif
}
