#include "support/test.h"

#include <sys/socket.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/poller.h"
#include "os/thread.h"

#define PROBES 100 /* more than one dispatch takes */
#define NAP (2 * CV_MILLISECOND)

/* A watched socket, and the socket at its other end. */
typedef struct probe {
    cv_watch watch;
    cv_poller *poller;
    int other_end;
    int calls;
    unsigned events;
    struct probe *rival; /* removed, or made to want nothing, by this one's call */
} probe;

static void record(cv_watch *watch, unsigned events)
{
    probe *self = CV_CONTAINER(watch, probe, watch);
    self->calls++;
    self->events = events;
}

static void remove_rival(cv_watch *watch, unsigned events)
{
    record(watch, events);
    probe *self = CV_CONTAINER(watch, probe, watch);
    cv_poller_remove(self->poller, &self->rival->watch);
}

static void mute_rival(cv_watch *watch, unsigned events)
{
    record(watch, events);
    probe *self = CV_CONTAINER(watch, probe, watch);
    cv_poller_want(self->poller, &self->rival->watch, 0);
}

static void open_probe(probe *self, cv_poller *poller)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    *self =
        (probe){.watch = {ends[0], CV_READABLE, record}, .poller = poller, .other_end = ends[1]};
    cv_error error;
    assert_int_equal(cv_poller_add(poller, &self->watch, &error), COVEY_OK);
}

static void close_probe(probe *self)
{
    cv_poller_remove(self->poller, &self->watch);
    close(self->watch.fd);
    close(self->other_end);
}

static void make_readable(const probe *self)
{
    assert_int_equal(write(self->other_end, "", 1), 1);
}

static int create_poller(void **state)
{
    cv_error error;
    return cv_poller_create((cv_poller **)state, &error);
}

static int destroy_poller(void **state)
{
    cv_poller_destroy(*state);
    return 0;
}

static void assert_sleeps_in_full(cv_poller *poller)
{
    cv_time deadline = cv_clock_now() + NAP;
    cv_poller_sleep(poller, deadline);
    assert_true(cv_clock_now() >= deadline);
}

static void reports_what_is_wanted_for_as_long_as_it_lasts(void **state)
{
    probe one;
    open_probe(&one, *state);
    assert_false(cv_poller_dispatch(*state));

    make_readable(&one);
    assert_true(cv_poller_dispatch(*state));
    assert_true(cv_poller_dispatch(*state));
    assert_int_equal(one.calls, 2);
    assert_int_equal(one.events, CV_READABLE);

    cv_poller_want(*state, &one.watch, CV_WRITABLE);
    assert_true(cv_poller_dispatch(*state));
    assert_int_equal(one.events, CV_WRITABLE);

    cv_poller_want(*state, &one.watch, 0);
    assert_false(cv_poller_dispatch(*state));
    shutdown(one.other_end, SHUT_RDWR);
    assert_true(cv_poller_dispatch(*state));
    assert_int_equal(one.events, CV_FAILED);
    close_probe(&one);
}

static void assert_only_one_rival_is_called(cv_poller *poller, void (*ready)(cv_watch *, unsigned))
{
    probe rivals[2];
    for (int i = 0; i < 2; i++) {
        open_probe(&rivals[i], poller);
        rivals[i].watch.ready = ready;
        rivals[i].rival = &rivals[1 - i];
        make_readable(&rivals[i]);
    }
    assert_true(cv_poller_dispatch(poller));
    assert_int_equal(rivals[0].calls + rivals[1].calls, 1);
    close_probe(&rivals[0]);
    close_probe(&rivals[1]);
}

static void a_change_holds_within_the_running_dispatch(void **state)
{
    assert_only_one_rival_is_called(*state, remove_rival);
    assert_only_one_rival_is_called(*state, mute_rival);
}

static void busy_watches_starve_no_other(void **state)
{
    probe probes[PROBES];
    for (int i = 0; i < PROBES; i++) {
        open_probe(&probes[i], *state);
        make_readable(&probes[i]);
    }
    assert_true(cv_poller_dispatch(*state));
    assert_true(cv_poller_dispatch(*state));
    for (int i = 0; i < PROBES; i++) {
        assert_true(probes[i].calls > 0);
        close_probe(&probes[i]);
    }
}

static void a_bad_descriptor_is_an_error(void **state)
{
    cv_watch watch = {-1, CV_READABLE, record};
    cv_error error;
    assert_int_equal(cv_poller_add(*state, &watch, &error), COVEY_ERR_SYSTEM);
    assert_contains(error.text, "cannot watch");
}

static void sleep_ends_for_a_watch_and_consumes_nothing(void **state)
{
    probe one;
    open_probe(&one, *state);
    assert_sleeps_in_full(*state);
    cv_poller_sleep(*state, 0);

    make_readable(&one);
    cv_poller_sleep(*state, CV_NEVER);
    assert_int_equal(one.calls, 0);
    assert_true(cv_poller_dispatch(*state));
    close_probe(&one);
}

static void a_wake_survives_dispatch_and_ends_one_sleep(void **state)
{
    cv_poller_wake(*state);
    cv_poller_wake(*state);
    assert_false(cv_poller_dispatch(*state));
    cv_poller_sleep(*state, CV_NEVER);
    assert_sleeps_in_full(*state);
}

static void *sleep_for_good(void *poller)
{
    cv_poller_sleep(poller, CV_NEVER);
    return NULL;
}

static void a_wake_reaches_another_thread(void **state)
{
    pthread_t sleeper;
    cv_error error;
    assert_int_equal(cv_thread_start(&sleeper, "sleeper", sleep_for_good, *state, &error),
                     COVEY_OK);
    cv_clock_sleep(NAP);
    cv_poller_wake(*state);
    assert_int_equal(pthread_join(sleeper, NULL), 0);
}

#define POLLER_TEST(test) cmocka_unit_test_setup_teardown(test, create_poller, destroy_poller)

int main(void)
{
    alarm(60); /* a lost wake shows as a sleep that never ends */
    const struct CMUnitTest tests[] = {
        POLLER_TEST(reports_what_is_wanted_for_as_long_as_it_lasts),
        POLLER_TEST(a_change_holds_within_the_running_dispatch),
        POLLER_TEST(busy_watches_starve_no_other),
        POLLER_TEST(a_bad_descriptor_is_an_error),
        POLLER_TEST(sleep_ends_for_a_watch_and_consumes_nothing),
        POLLER_TEST(a_wake_survives_dispatch_and_ends_one_sleep),
        POLLER_TEST(a_wake_reaches_another_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
