#include "link/rdma/crew.h"

#include <string.h>

#include "os/clock.h"

/* Below this, handing over costs more than it saves. */
#define WORTH_SHARING (120 * CV_KIB)

/* The pieces of a large transfer follow each other faster than a sleeper wakes. */
#define AWAKE_FOR (200 * CV_MICROSECOND)

enum {
    IDLE,
    OFFERED,
    TAKEN
};

typedef struct cv_hand hand;

static void try_share(hand *self)
{
    cv_crew *crew = self->crew;
    int expected = OFFERED;
    if (atomic_compare_exchange_strong(&self->state, &expected, TAKEN)) {
        crew->work(crew->context, (int)(self - crew->hands) + 1);
        atomic_store(&self->state, IDLE);
    }
}

static bool is_called(hand *self)
{
    return atomic_load(&self->state) == OFFERED || atomic_load(&self->crew->stopping);
}

static void await_call(hand *self)
{
    cv_crew *crew = self->crew;
    for (cv_time until = cv_clock_now() + AWAKE_FOR; cv_clock_now() < until; cv_thread_yield()) {
        if (is_called(self))
            return;
    }
    pthread_mutex_lock(&crew->lock);
    atomic_fetch_add(&crew->sleepers, 1);
    if (!is_called(self))
        pthread_cond_wait(&crew->roused, &crew->lock);
    atomic_fetch_sub(&crew->sleepers, 1);
    pthread_mutex_unlock(&crew->lock);
}

static void *serve(void *argument)
{
    hand *self = argument;
    while (!atomic_load(&self->crew->stopping)) {
        await_call(self);
        try_share(self);
    }
    return NULL;
}

static void rouse(cv_crew *crew)
{
    if (atomic_load(&crew->sleepers) == 0)
        return;
    pthread_mutex_lock(&crew->lock);
    pthread_cond_broadcast(&crew->roused);
    pthread_mutex_unlock(&crew->lock);
}

void cv_crew_init(cv_crew *crew)
{
    memset(crew, 0, sizeof *crew);
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->roused, NULL);
    for (size_t i = 0; i < CV_COUNT_OF(crew->hands); i++)
        crew->hands[i].crew = crew;
}

void cv_crew_destroy(cv_crew *crew)
{
    atomic_store(&crew->stopping, true);
    rouse(crew);
    for (int i = 0; i < crew->started; i++)
        pthread_join(crew->hands[i].thread, NULL);
    pthread_cond_destroy(&crew->roused);
    pthread_mutex_destroy(&crew->lock);
}

static void hire(cv_crew *crew, int hands)
{
    while (crew->started < hands && !crew->short_handed) {
        hand *next = &crew->hands[crew->started];
        cv_error ignored;
        if (cv_thread_start(&next->thread, "covey-cable", serve, next, &ignored) == COVEY_OK)
            crew->started++;
        else
            crew->short_handed = true;
    }
}

void cv_crew_run(cv_crew *crew, int shares, size_t bytes, cv_share_fn *work, void *context)
{
    if (shares == 1 || bytes < WORTH_SHARING) {
        for (int share = 0; share < shares; share++)
            work(context, share);
        return;
    }
    int hands = shares - 1;
    hire(crew, hands);
    crew->work = work;
    crew->context = context;
    for (int i = 0; i < hands; i++)
        atomic_store(&crew->hands[i].state, OFFERED);
    rouse(crew);
    work(context, 0);
    for (int i = 0; i < hands; i++)
        try_share(&crew->hands[i]);
    for (int i = 0; i < hands; i++) {
        while (atomic_load(&crew->hands[i].state) != IDLE)
            cv_thread_yield();
    }
}
