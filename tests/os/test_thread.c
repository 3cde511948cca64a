/* Threads, conditions, the clock and randomness. */
#include "support/test.h"

#include <signal.h>
#include <stdbool.h>

#include "os/clock.h"
#include "os/random.h"
#include "os/thread.h"

#define NAP (2 * CV_MILLISECOND)

typedef struct meeting {
    pthread_mutex_t mutex;
    pthread_cond_t cond;
    bool arrived;
    sigset_t blocked;
} meeting;

static void *arrive(void *argument)
{
    meeting *place = argument;
    pthread_mutex_lock(&place->mutex);
    pthread_sigmask(SIG_SETMASK, NULL, &place->blocked);
    place->arrived = true;
    pthread_cond_signal(&place->cond);
    pthread_mutex_unlock(&place->mutex);
    return NULL;
}

static void only_the_new_thread_has_signals_blocked(void **state)
{
    (void)state;
    sigset_t own;
    sigemptyset(&own);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    meeting place = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    cv_cond_init(&place.cond);

    pthread_t thread;
    cv_error error;
    pthread_mutex_lock(&place.mutex);
    assert_int_equal(
        cv_thread_start(&thread, "a name that is too long to keep", arrive, &place, &error),
        COVEY_OK);
    char name[16];
    assert_int_equal(pthread_getname_np(thread, name, sizeof name), 0);
    assert_string_equal(name, "a name that is ");
    while (!place.arrived)
        cv_cond_wait_until(&place.cond, &place.mutex, CV_NEVER);
    pthread_mutex_unlock(&place.mutex);
    pthread_join(thread, NULL);
    pthread_cond_destroy(&place.cond);

    pthread_sigmask(SIG_SETMASK, NULL, &own);
    assert_true(sigismember(&place.blocked, SIGINT));
    assert_false(sigismember(&own, SIGINT));
}

/* On the wall clock, the deadline would be decades past. */
static void a_condition_waits_on_the_monotonic_clock(void **state)
{
    (void)state;
    meeting place = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    cv_cond_init(&place.cond);
    pthread_mutex_lock(&place.mutex);
    cv_time deadline = cv_clock_now() + NAP;
    cv_cond_wait_until(&place.cond, &place.mutex, deadline);
    pthread_mutex_unlock(&place.mutex);
    pthread_cond_destroy(&place.cond);
    assert_true(cv_clock_now() >= deadline);
}

static void a_sleep_lasts_its_time(void **state)
{
    (void)state;
    cv_time start = cv_clock_now();
    cv_clock_sleep(NAP);
    assert_true(cv_clock_now() - start >= NAP);
}

static void random_bytes_fill_the_buffer_and_no_more(void **state)
{
    (void)state;
    uint8_t first[1001] = {0}, second[1001] = {0};
    cv_error error;
    assert_int_equal(cv_random(first, 1000, &error), COVEY_OK);
    assert_int_equal(cv_random(second, 1000, &error), COVEY_OK);
    assert_memory_not_equal(first, second, 16);
    assert_memory_not_equal(first + 984, second + 984, 16);
    assert_int_equal(first[1000] | second[1000], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_new_thread_has_signals_blocked),
        cmocka_unit_test(a_condition_waits_on_the_monotonic_clock),
        cmocka_unit_test(a_sleep_lasts_its_time),
        cmocka_unit_test(random_bytes_fill_the_buffer_and_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
