/* What the failures of a dial show. */
#include <stdlib.h>

#include "engine/dial.h"
#include "support/test.h"

static cv_link tcp = {.kind = CV_LINK_TCP}, shm = {.kind = CV_LINK_SHM};
static const cv_address never_seen = {.family = CV_FAMILY_NONE};

static cv_dial *refused_on(cv_link *link, int routes)
{
    cv_dial *dial = calloc(1, sizeof *dial + (size_t)routes * sizeof(cv_attempt));
    assert_non_null(dial);
    dial->count = routes;
    for (int i = 0; i < routes; i++) {
        cv_route route = {.link = link, .address = {CV_FAMILY_IPV4, 7420, {10, 0, (uint8_t)i, 1}}};
        dial->attempts[i] =
            (cv_attempt){.route = route, .failures = 1, .last_failure = CV_CLOSE_REFUSED};
    }
    assert_true(cv_dial_refused(dial, &never_seen));
    return dial;
}

static void forgotten_refusals_must_come_again_on_every_route(void **state)
{
    (void)state;
    cv_dial *dial = refused_on(&tcp, 2);
    cv_dial_forget_refusals(dial);
    for (int i = 0; i < dial->count; i++) {
        assert_false(cv_dial_refused(dial, &never_seen));
        dial->attempts[i].last_failure = CV_CLOSE_REFUSED;
    }
    assert_true(cv_dial_refused(dial, &never_seen));
    free(dial);
}

static void no_firewall_refuses_for_a_local_socket(void **state)
{
    (void)state;
    cv_dial *dial = refused_on(&shm, 1);
    cv_dial_forget_refusals(dial);
    assert_true(cv_dial_refused(dial, &never_seen));
    free(dial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forgotten_refusals_must_come_again_on_every_route),
        cmocka_unit_test(no_firewall_refuses_for_a_local_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
