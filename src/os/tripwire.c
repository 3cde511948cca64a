/*
 * Linux marks the robust futexes of a thread that ends. A robust pthread mutex would keep its list
 * pointers in the shared memory, where a peer could spoil them. So a thread that does nothing else
 * gives the kernel a list of its own, whose one entry lies in private memory.
 */
#include "os/tripwire.h"

#include "os/platform.h"

#if CV_PORTABLE

#include <stddef.h>

cv_tripwire *cv_tripwire_create(void)
{
    return NULL;
}

void cv_tripwire_destroy(cv_tripwire *wire)
{
    (void)wire;
}

void cv_tripwire_tie(cv_tripwire *wire, _Atomic uint32_t *word)
{
    (void)wire;
    (void)word;
}

#else

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/thread.h"

_Static_assert(CV_TRIPPED == FUTEX_OWNER_DIED, "the mark is the kernel's");

struct cv_tripwire {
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
static void enlist(cv_tripwire *wire)
{
    bool tied = wire->word && wire->holder_id != 0;
    if (tied) {
        wire->list.futex_offset = (long)((uintptr_t)wire->word - (uintptr_t)&wire->entry);
        atomic_store(wire->word, wire->holder_id);
    }
    wire->list.list.next = tied ? &wire->entry : &wire->list.list;
}

static void *hold(void *argument)
{
    cv_tripwire *wire = argument;
    pthread_mutex_lock(&wire->lock);
    if (syscall(SYS_set_robust_list, &wire->list, sizeof wire->list) == 0)
        wire->holder_id = (uint32_t)syscall(SYS_gettid);
    enlist(wire);
    while (!wire->stopping)
        pthread_cond_wait(&wire->released, &wire->lock);
    pthread_mutex_unlock(&wire->lock);
    return NULL;
}

static void release(cv_tripwire *wire)
{
    pthread_cond_destroy(&wire->released);
    pthread_mutex_destroy(&wire->lock);
    free(wire);
}

cv_tripwire *cv_tripwire_create(void)
{
    cv_tripwire *wire = calloc(1, sizeof *wire);
    if (!wire)
        return NULL;
    wire->entry.next = wire->list.list.next = &wire->list.list;
    pthread_mutex_init(&wire->lock, NULL);
    cv_cond_init(&wire->released);
    cv_error error;
    if (cv_thread_start(&wire->holder, "covey-tripwire", hold, wire, &error) == COVEY_OK)
        return wire;
    release(wire);
    return NULL;
}

void cv_tripwire_destroy(cv_tripwire *wire)
{
    if (!wire)
        return;
    cv_tripwire_tie(wire, NULL);
    pthread_mutex_lock(&wire->lock);
    wire->stopping = true;
    pthread_cond_signal(&wire->released);
    pthread_mutex_unlock(&wire->lock);
    pthread_join(wire->holder, NULL);
    release(wire);
}

void cv_tripwire_tie(cv_tripwire *wire, _Atomic uint32_t *word)
{
    pthread_mutex_lock(&wire->lock);
    if (wire->word)
        atomic_store(wire->word, 0);
    wire->word = word;
    enlist(wire);
    pthread_mutex_unlock(&wire->lock);
}

#endif
