#include "api/driver.h"

#include "engine/message.h"
#include "os/clock.h"

/* How long a wait spins, and then yields, after the last progress on data. The spin is short
 * because the awaited rank may be queued on this very core, and a yield costs little if it is not.
 * Waking from a sleep costs tens of microseconds, which is small beside the second figure. */
#define SPIN_TIME (2 * CV_MICROSECOND)
#define YIELD_TIME (2 * CV_MILLISECOND)

/* A yield that is quicker than this has let no other thread run. */
#define TWO_SWITCHES (1200 * CV_MICROSECOND / 1000)

/* On some machines a yield to nobody is as slow, so the kernel is asked now and then. */
#define SLOW_YIELDS_PER_CHECK 4

/* With all peers in shared memory, most turns make no system call and read no clock. */
#define TURNS_PER_CHORE 64

/* But a turn that yields may be long. Sockets bring the news of a death, and each step of a new
 * connection, so they are looked at when this much has passed. */
#define CHORE_INTERVAL (20 * CV_MICROSECOND)

/* How often the background thread looks in on busy callers, and so the longest that work which
 * they leave behind may stand still. The second holds while they keep leaving requests pending: to
 * wake it for each would cost more than a small message does. */
#define NAP_TIME (2 * CV_MILLISECOND)
#define BRISK_NAP_TIME (200 * CV_MICROSECOND)

/* This many calls within a nap's time count as busy, even if each is too short to be seen. */
#define BUSY_ENTRIES 8

#define TICK_REST_FACTOR 3

#define relaxed(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define set_relaxed(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

void cv_driver_init(cv_driver *driver)
{
    memset(driver, 0, sizeof *driver);
    pthread_mutex_init(&driver->lock, NULL);
    pthread_mutex_init(&driver->nap_lock, NULL);
    cv_cond_init(&driver->news);
    cv_cond_init(&driver->nap);
}

void cv_driver_destroy(cv_driver *driver)
{
    pthread_cond_destroy(&driver->nap);
    pthread_cond_destroy(&driver->news);
    pthread_mutex_destroy(&driver->nap_lock);
    pthread_mutex_destroy(&driver->lock);
}

/* ---- The lock -------------------------------------------------------------------------------- */

static void admit(cv_driver *driver)
{
    atomic_fetch_sub(&driver->contenders, 1);
    atomic_fetch_add(&driver->admissions, 1);
}

static void lock(cv_driver *driver)
{
    if (pthread_mutex_trylock(&driver->lock) == 0)
        return;
    atomic_fetch_add(&driver->contenders, 1);
    pthread_mutex_lock(&driver->lock);
    admit(driver);
}

static void wake_followers(cv_driver *driver)
{
    /* They will need the lock, and cannot say so from inside their wait. */
    atomic_fetch_add(&driver->contenders, driver->followers);
    driver->followers = 0;
    driver->bulletins++;
    pthread_cond_broadcast(&driver->news);
}

static void share_news(cv_driver *driver)
{
    if (CV_UNLIKELY(driver->followers > 0 && driver->signals_seen != driver->engine->signals)) {
        driver->signals_seen = driver->engine->signals;
        wake_followers(driver);
    }
}

static void follow(cv_driver *driver, cv_time deadline)
{
    uint64_t seen = driver->bulletins;
    driver->followers++;
    while (driver->bulletins == seen && cv_clock_now() < deadline)
        cv_cond_wait_until(&driver->news, &driver->lock, deadline);
    if (driver->bulletins == seen)
        driver->followers--;
    else
        admit(driver);
}

/* Between turns. A mutex is not fair, so this waits until someone else has really had it. Returns
 * whether anyone has. */
static bool step_aside(cv_driver *driver)
{
    share_news(driver);
    if (relaxed(driver->contenders) == 0)
        return false;
    unsigned admissions = relaxed(driver->admissions);
    pthread_mutex_unlock(&driver->lock);
    while (relaxed(driver->admissions) == admissions)
        cv_thread_yield();
    lock(driver);
    return true;
}

/* The sleeper's plans were made for a state that is about to change. */
static void kick(cv_driver *driver)
{
    if (CV_UNLIKELY(driver->sleeping && !driver->kicked)) {
        driver->kicked = true;
        cv_poller_wake(driver->poller);
    }
}

/* ---- Turning --------------------------------------------------------------------------------- */

/* Reads before it runs the timers, so that nobody is blamed for a silence that has ended. */
static bool turn_with_chores(cv_driver *driver)
{
    cv_engine *engine = driver->engine;
    set_relaxed(driver->chores_due, false);
    bool moved = cv_poller_dispatch(driver->poller);
    moved |= cv_engine_poll(engine);
    driver->time = cv_clock_now();
    if (driver->time < driver->rest_until || !cv_engine_set_time(engine, driver->time))
        return moved;

    /* A tick visits every request. With very many, ticks must still leave time for the work. */
    cv_time ended = cv_clock_now();
    driver->rest_until = ended + cv_min(TICK_REST_FACTOR * (ended - driver->time),
                                        engine->settings->dead_after / 16);
    return cv_engine_advance(engine) || moved;
}

static void sleep_in_poller(cv_driver *driver, cv_time latest)
{
    cv_time deadline = cv_engine_prepare_sleep(driver->engine);
    if (deadline == 0)
        return;
    deadline = cv_min(cv_max(deadline, driver->rest_until), latest);
    driver->sleeping = true;
    pthread_mutex_unlock(&driver->lock);
    cv_poller_sleep(driver->poller, deadline);
    lock(driver);
    driver->sleeping = driver->kicked = false;
}

static void set_settled(cv_driver *driver, bool settled)
{
    pthread_mutex_lock(&driver->nap_lock);
    driver->caller_settled = settled;
    if (!settled)
        pthread_cond_signal(&driver->nap);
    pthread_mutex_unlock(&driver->nap_lock);
}

/* Returns how long it took. */
static cv_time yield(cv_driver *driver)
{
    cv_time before = cv_clock_now();
    cv_thread_yield();
    driver->time = cv_clock_now();
    if (driver->crowded || driver->time - before <= TWO_SWITCHES) {
        driver->shares_core = false;
    } else if (driver->shares_core || ++driver->slow_yields % SLOW_YIELDS_PER_CHECK == 0) {
        long switches = cv_thread_switches();
        driver->shares_core = switches != driver->switches;
        driver->switches = switches;
    }
    return driver->time - before;
}

static bool awaits_other_cores(const cv_engine *engine)
{
    return cv_list_empty(&engine->tasks) ? cv_message_awaits_other_core(engine)
                                         : engine->awaits_other_cores;
}

static void drive(cv_driver *driver, const bool *done, cv_time deadline, bool resumed)
{
    cv_engine *engine = driver->engine;
    uint64_t strides = engine->strides;
    cv_time idle_for = resumed ? 2 * YIELD_TIME : 0;
    cv_time idle_since = resumed ? driver->time - idle_for : 0;
    cv_time yielded_for = 0; /* since the last chores */
    bool settled = false;
    for (unsigned turns = 1, spins = 0;; turns++) {
        engine->core = driver->crowded ? cv_thread_core() : 0;
        engine->awaits_other_cores = false;
        bool chores = driver->uses_sockets || turns % TURNS_PER_CHORE == 0 ||
                      yielded_for > CHORE_INTERVAL || idle_for > YIELD_TIME ||
                      CV_UNLIKELY(cv_engine_is_pressed(engine));
        bool moved = chores ? turn_with_chores(driver) : cv_engine_poll_shared(engine);
        if (*done || driver->time >= deadline)
            break;
        yielded_for = chores ? 0 : yielded_for;
        moved |= step_aside(driver);
        if (strides != engine->strides) {
            strides = engine->strides;
            idle_since = idle_for = 0;
        } else if (chores) {
            idle_since = idle_since ? idle_since : driver->time;
            idle_for = driver->time - idle_since;
        }

        if (moved)
            continue;
        bool core_is_needed = driver->crowded || driver->shares_core;
        if (core_is_needed ? awaits_other_cores(engine) && ++spins < TURNS_PER_CHORE
                           : idle_for < SPIN_TIME) {
            /* A pause takes as long as a turn, so it would delay the quickest answers. */
            if (turns > TURNS_PER_CHORE)
                cv_cpu_relax();
        } else if (idle_for <= YIELD_TIME || driver->sleeping) {
            spins = 0;
            yielded_for += yield(driver);
        } else {
            if (!settled)
                set_settled(driver, true);
            settled = true;
            sleep_in_poller(driver, deadline);
        }
    }
    engine->core = 0;
    if (settled)
        set_settled(driver, false);
}

void cv_driver_wait_until(cv_driver *driver, const bool *done, cv_time deadline, bool resumed)
{
    while (!*done && driver->driving && cv_clock_now() < deadline)
        follow(driver, deadline);
    if (*done || driver->driving)
        return;
    driver->driving = true;
    drive(driver, done, deadline, resumed);
    driver->driving = false;
}

void cv_driver_wait(cv_driver *driver, const bool *done)
{
    cv_driver_wait_until(driver, done, CV_NEVER, false);
}

void cv_driver_turn(cv_driver *driver)
{
    turn_with_chores(driver);
}

void cv_driver_hand_over(cv_driver *driver)
{
    set_relaxed(driver->handed_over, true);
    if (relaxed(driver->brisk))
        return;
    pthread_mutex_lock(&driver->nap_lock);
    set_relaxed(driver->brisk, true);
    pthread_cond_signal(&driver->nap);
    pthread_mutex_unlock(&driver->nap_lock);
}

void cv_driver_enter(cv_driver *driver)
{
    lock(driver);
    set_relaxed(driver->callers, relaxed(driver->callers) + 1);
    driver->entries++;
    kick(driver);
}

void cv_driver_leave(cv_driver *driver)
{
    if (CV_UNLIKELY(relaxed(driver->chores_due)) && driver->engine) {
        kick(driver);
        turn_with_chores(driver);
    }
    set_relaxed(driver->callers, relaxed(driver->callers) - 1);
    if (CV_UNLIKELY(driver->followers > 0))
        wake_followers(driver);
    pthread_mutex_unlock(&driver->lock);
}

/* ---- The background thread ------------------------------------------------------------------- */

static void nap_while_callers_are_busy(cv_driver *driver, bool at_least_once)
{
    pthread_mutex_lock(&driver->nap_lock);
    while ((at_least_once || relaxed(driver->callers) > 0) && !relaxed(driver->stopping)) {
        at_least_once = false;
        set_relaxed(driver->chores_due, true);
        bool brisk = atomic_exchange(&driver->handed_over, false);
        set_relaxed(driver->brisk, brisk);
        cv_time nap = brisk ? BRISK_NAP_TIME : NAP_TIME;
        cv_time deadline = driver->caller_settled ? CV_NEVER : cv_clock_now() + nap;
        cv_cond_wait_until(&driver->nap, &driver->nap_lock, deadline);
    }
    pthread_mutex_unlock(&driver->nap_lock);
}

/* It never spins: the cores belong to the program while that is not waiting. Returns whether it
 * stopped because calls came so fast that it was only fighting them for the lock. */
static bool turn_while_callers_are_away(cv_driver *driver, bool busy_during_nap)
{
    uint64_t entries = driver->entries;
    cv_time since = driver->time;
    while (relaxed(driver->callers) == 0 && !relaxed(driver->stopping)) {
        bool moved = turn_with_chores(driver);
        /* The next call is near, and would have to wake this thread from the poller. */
        if (busy_during_nap && !moved)
            return true;
        if (driver->time - since > NAP_TIME) {
            entries = driver->entries;
            since = driver->time;
        }
        if (!step_aside(driver) && !moved)
            sleep_in_poller(driver, CV_NEVER);
        if (driver->entries - entries >= BUSY_ENTRIES)
            return true;
    }
    return false;
}

static void *run_background(void *argument)
{
    cv_driver *driver = argument;
    uint64_t entries = 0;
    for (bool outpaced = false; !relaxed(driver->stopping);) {
        nap_while_callers_are_busy(driver, outpaced);
        lock(driver);
        outpaced = turn_while_callers_are_away(driver, driver->entries - entries >= BUSY_ENTRIES);
        entries = driver->entries;
        pthread_mutex_unlock(&driver->lock);
    }
    return NULL;
}

covey_status cv_driver_start(cv_driver *driver, cv_engine *engine, cv_poller *poller,
                             cv_error *error)
{
    driver->engine = engine;
    driver->poller = poller;
    driver->crowded = driver->uses_sockets = true; /* until the job has formed and knows */
    covey_status status = cv_thread_start(&driver->thread, "covey", run_background, driver, error);
    if (status != COVEY_OK)
        set_relaxed(driver->stopping, true);
    return status;
}

void cv_driver_stop(cv_driver *driver)
{
    kick(driver);
    if (driver->followers > 0)
        wake_followers(driver);
    do {
        while (relaxed(driver->callers) > 1)
            follow(driver, CV_NEVER);
    } while (step_aside(driver));

    if (!relaxed(driver->stopping)) {
        set_relaxed(driver->stopping, true);
        set_settled(driver, false);
        pthread_mutex_unlock(&driver->lock);
        pthread_join(driver->thread, NULL);
        lock(driver);
    }
    driver->engine = NULL;
}
