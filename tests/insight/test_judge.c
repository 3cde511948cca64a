/* What covey doctor makes of a pair, on made-up measurements of three hosts. */
#include <stdio.h>
#include <stdlib.h>

#include "doctor/doctor.h"
#include "support/test.h"

#define RANKS 3

static checkup hosts[RANKS];
static trial trials[RANKS][RANKS];

static int start_healthy(void **state)
{
    (void)state;
    unsetenv("COVEY_LINKS");
    unsetenv("COVEY_TOPOLOGY");
    for (int from = 0; from < RANKS; from++) {
        snprintf(hosts[from].host, sizeof hosts[from].host, "node-%c", 'a' + from);
        hosts[from].findings[CHECK_RDMA].verdict = VERDICT_ABSENT;
        for (int to = 0; to < RANKS; to++)
            trials[from][to] = to == from ? (trial){0} : (trial){"tcp", 50e-6, 1e9, 0, 0};
    }
    return 0;
}

/* Of the pair from rank 0 to rank 1. */
static void assert_verdict(verdict expected, const char *text, const char *cure)
{
    diagnosis all = {.size = RANKS, .checkups = hosts, .trials = (trial *)trials};
    trial typical;
    finding found = {0};
    assert_true(trials_typical(&all, trials[0][1].link, &typical));
    trial_judge(&all, 0, 1, &typical, &found);
    assert_int_equal(found.verdict, expected);
    assert_contains(found.text, text);
    assert_contains(found.cure, cure);
}

static void only_an_outlier_is_slow(void **state)
{
    (void)state;
    trials[0][1] = (trial){"tcp", 250e-6, 0.3e9, 0, 0};
    assert_verdict(VERDICT_OK, "", "");
    trials[0][1].latency = 400e-6;
    assert_verdict(VERDICT_WARNING, "four times the latency", "route");
    trials[0][1].bandwidth = 0.2e9;
    assert_verdict(VERDICT_WARNING, "quarter of the bandwidth", "cables");
}

static void a_fallback_is_no_fault_if_it_was_asked_for(void **state)
{
    (void)state;
    trials[0][1] = (trial){"relay", 1, 1, 0, 0};
    assert_verdict(VERDICT_WARNING, "no direct path", "firewall");
    setenv("COVEY_TOPOLOGY", "ring", 1);
    assert_verdict(VERDICT_OK, "", "");
    trials[0][1] = (trial){"quic", 1, 1, 0, 0};
    assert_verdict(VERDICT_WARNING, "TCP does not get through", "open that port");
    setenv("COVEY_LINKS", "quic", 1);
    assert_verdict(VERDICT_OK, "", "");
}

static void rdma_is_missed_only_if_both_have_it(void **state)
{
    (void)state;
    hosts[0].findings[CHECK_RDMA].verdict = VERDICT_OK;
    assert_verdict(VERDICT_OK, "", "");
    hosts[1].findings[CHECK_RDMA].verdict = VERDICT_OK;
    assert_verdict(VERDICT_WARNING, "both have RDMA", "COVEY_LINKS");
}

static void damage_is_seen_by_the_receiver(void **state)
{
    (void)state;
    trials[1][0].damaged = 1;
    assert_verdict(VERDICT_PROBLEM, "damaged", "memory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(only_an_outlier_is_slow, start_healthy),
        cmocka_unit_test_setup(a_fallback_is_no_fault_if_it_was_asked_for, start_healthy),
        cmocka_unit_test_setup(rdma_is_missed_only_if_both_have_it, start_healthy),
        cmocka_unit_test_setup(damage_is_seen_by_the_receiver, start_healthy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
