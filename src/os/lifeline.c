/*
 * Linux marks the robust futexes of a thread that ends. A robust pthread mutex would keep its list
 * pointers in the shared memory, where a peer could spoil them. So a thread that does nothing else
 * gives the kernel a list of its own, whose one entry lies in private memory.
 */
#include "os/lifeline.h"

#include "os/platform.h"

#if CV_PORTABLE

#include <stddef.h>

cv_lifeline *cv_lifeline_create(void)
{
    return NULL;
}

void cv_lifeline_destroy(cv_lifeline *line)
{
    (void)line;
}

void cv_lifeline_tie(cv_lifeline *line, _Atomic uint32_t *word)
{
    (void)line;
    (void)word;
}

#else

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/thread.h"

_Static_assert(CV_LIFELINE_CUT == FUTEX_OWNER_DIED, "the mark is the kernel's");

struct cv_lifeline {
    pthread_t holder;
    pthread_mutex_t lock;
    pthread_cond_t released;
    bool stopping;
    uint32_t holder_id; /* 0 until the kernel has the list */
    _Atomic uint32_t *word;
    struct robust_list_head list;
    struct robust_list entry;
};

/* The kernel marks the word at the entry's offset only if it holds the thread's id. So a death
 * between any two of these steps marks the right word or none. */
static void enlist(cv_lifeline *line)
{
    bool tied = line->word && line->holder_id != 0;
    if (tied) {
        line->list.futex_offset = (long)((uintptr_t)line->word - (uintptr_t)&line->entry);
        atomic_store(line->word, line->holder_id);
    }
    line->list.list.next = tied ? &line->entry : &line->list.list;
}

static void *hold(void *argument)
{
    cv_lifeline *line = argument;
    pthread_mutex_lock(&line->lock);
    if (syscall(SYS_set_robust_list, &line->list, sizeof line->list) == 0)
        line->holder_id = (uint32_t)syscall(SYS_gettid);
    enlist(line);
    while (!line->stopping)
        pthread_cond_wait(&line->released, &line->lock);
    pthread_mutex_unlock(&line->lock);
    return NULL;
}

static void release(cv_lifeline *line)
{
    pthread_cond_destroy(&line->released);
    pthread_mutex_destroy(&line->lock);
    free(line);
}

cv_lifeline *cv_lifeline_create(void)
{
    cv_lifeline *line = calloc(1, sizeof *line);
    if (!line)
        return NULL;
    line->entry.next = line->list.list.next = &line->list.list;
    pthread_mutex_init(&line->lock, NULL);
    cv_cond_init(&line->released);
    cv_error error;
    if (cv_thread_start(&line->holder, "covey-lifeline", hold, line, &error) == COVEY_OK)
        return line;
    release(line);
    return NULL;
}

void cv_lifeline_destroy(cv_lifeline *line)
{
    if (!line)
        return;
    cv_lifeline_tie(line, NULL);
    pthread_mutex_lock(&line->lock);
    line->stopping = true;
    pthread_cond_signal(&line->released);
    pthread_mutex_unlock(&line->lock);
    pthread_join(line->holder, NULL);
    release(line);
}

void cv_lifeline_tie(cv_lifeline *line, _Atomic uint32_t *word)
{
    pthread_mutex_lock(&line->lock);
    if (line->word)
        atomic_store(line->word, 0);
    line->word = word;
    enlist(line);
    pthread_mutex_unlock(&line->lock);
}

#endif
