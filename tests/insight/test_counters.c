/* covey_read_counters, and the arguments of covey_inspect. */
#include <stdlib.h>

#include "api/job.h"

#define LARGE (300 * KIB)

static covey_counters counters_of(covey_comm *comm)
{
    covey_counters counters;
    assert_ok(covey_read_counters(comm, &counters));
    return counters;
}

static covey_link_counters link_of(covey_comm *comm, const char *name)
{
    covey_counters counters = counters_of(comm);
    int at = 0;
    while (at < COVEY_COUNTED_LINKS - 1 && strcmp(counters.links[at].name, name) != 0)
        at++;
    assert_string_equal(counters.links[at].name, name);
    return counters.links[at];
}

static void messages_count_on_their_link(void **state)
{
    (void)state;
    job pair = job_open(&on_tcp, 2, "");
    uint8_t *sent = noise(LARGE, 1), *got = allocate(2 * LARGE);
    for (size_t bytes = 3; bytes <= LARGE; bytes += LARGE - 3) {
        covey_request *receive;
        assert_ok(covey_recv(pair.ranks[1], got, 2 * LARGE, COVEY_ANY_PEER, 1, NULL, &receive));
        assert_ok(covey_send(pair.ranks[0], sent, bytes, 1, 1, NULL));
        assert_ok(covey_wait(receive));
    }
    covey_counters sender = counters_of(pair.ranks[0]), receiver = counters_of(pair.ranks[1]);
    assert_int_equal(sender.sends, 2);
    assert_int_equal(sender.sent_bytes, LARGE + 3);
    assert_int_equal(receiver.receives, 2);
    assert_int_equal(receiver.received_bytes, LARGE + 3);
    assert_int_equal(sender.receives + receiver.sends, 0);
    assert_in_range(link_of(pair.ranks[0], "tcp").sent_bytes, LARGE, 2 * LARGE);
    assert_in_range(link_of(pair.ranks[1], "tcp").received_bytes, LARGE, 2 * LARGE);
    assert_in_range(link_of(pair.ranks[1], "tcp").sent_bytes, 1, LARGE / 2);
    assert_int_equal(link_of(pair.ranks[0], "tcp").peers, 1);
    assert_int_equal(link_of(pair.ranks[0], "shm").sent_bytes, 0);
    free(sent);
    free(got);
    job_close(&pair);
}

static void remote_calls_and_failures_count_apart(void **state)
{
    (void)state;
    job pair = job_open(&on_shm, 2, "");
    char region[40] = "", copy[40] = "";
    covey_remote remote;
    assert_ok(covey_expose(pair.ranks[1], region, sizeof region, COVEY_REMOTE_READ, &remote));
    assert_ok(covey_get(pair.ranks[0], copy, 30, &remote, NULL));
    assert_fails(covey_put(pair.ranks[0], copy, 7, &remote, NULL), COVEY_ERR_REMOTE, "");
    covey_counters caller = counters_of(pair.ranks[0]);
    assert_int_equal(caller.remote_calls, 1);
    assert_int_equal(caller.remote_call_bytes, 30);
    assert_int_equal(caller.failures, 1);
    assert_int_equal(caller.sends + counters_of(pair.ranks[1]).remote_calls, 0);
    job_close(&pair);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    covey_counters counters;
    covey_inspection *found = &(covey_inspection){0};
    assert_fails(covey_read_counters(NULL, &counters), COVEY_ERR_ARGUMENT, "comm is NULL");
    assert_fails(covey_inspect(NULL, NULL, 1, &found), COVEY_ERR_ARGUMENT, "address is NULL");
    assert_null(found);
    assert_fails(covey_inspect(NULL, "127.0.0.1:1", 1, NULL), COVEY_ERR_ARGUMENT, "inspection is");
    assert_fails(covey_inspect(NULL, "127.0.0.1:1", 0, &found), COVEY_ERR_ARGUMENT, "seconds is 0");
    assert_fails(covey_inspect(NULL, "\033[2J", 1, &found), COVEY_ERR_ARGUMENT, "inspect ?[2J: ");
    covey_inspection_destroy(NULL);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_count_on_their_link),
        cmocka_unit_test(remote_calls_and_failures_count_apart),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
