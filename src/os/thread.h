/* Threads and waiting. Mutexes are plain pthread ones. */
#ifndef CV_OS_THREAD_H
#define CV_OS_THREAD_H

#include <pthread.h>

#include "base/error.h"
#include "base/time.h"

/* Starts a thread with every signal blocked, so that the program's handlers never run on it. */
CV_MUST_USE covey_status cv_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                                         void *argument, cv_error *error);

/* A condition whose deadlines are on cv_clock_now's clock. CV_NEVER waits without one. */
void cv_cond_init(pthread_cond_t *cond);
void cv_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, cv_time deadline);

void cv_thread_yield(void);

/* How often this thread has given way to another while it could have run. A system call. */
long cv_thread_switches(void);

/* The core that this thread is on just now, from 1; 0 if the system does not say. */
uint32_t cv_thread_core(void);

/* One turn of a spin loop. */
static inline void cv_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
