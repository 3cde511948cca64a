/* Streams that do not move, devices that fail, and calls that end early. These need a fake. */
#include <stdlib.h>

#include "gpu/sums.h"

/* So slow that a call is still copying when the test steps in. */
#define CRAWL (256 * (long)KIB)

static void a_call_waits_for_its_own_stream_and_no_other(void **state)
{
    (void)state;
    cluster team = gpus_open("a", "");
    covey_comm *comm = team.ranks[0];
    uint32_t got = 0;
    void *word = device.allocate(0, 4);
    assert_true(fake_copy(fake_side_stream(0), word, &(uint32_t){42}, 4));
    fake_stream_hold(fake_default_stream(0), true);
    void *other = put(0, "busy", 4);

    assert_null(covey_set_stream(fake_side_stream(0)));
    assert_ok(covey_allreduce(comm, word, &got, 1, COVEY_U32, COVEY_SUM, NULL));
    assert_int_equal(got, 42);
    assert_ptr_equal(covey_set_stream(NULL), fake_side_stream(0));
    assert_ok(covey_allreduce(comm, &got, &got, 1, COVEY_U32, COVEY_SUM, NULL));

    covey_request *barrier;
    int done;
    assert_ok(covey_barrier(comm, &barrier));
    assert_ok(covey_test(barrier, &done));
    assert_false(done);
    fake_stream_hold(fake_default_stream(0), false);
    assert_ok(covey_wait(barrier));
    assert_holds(0, other, "busy", 4);
    device.release(0, word);
    gpus_close(&team);
}

static void a_stream_that_never_moves_is_named(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", "");
    fake_stream_hold(fake_default_stream(1), true);
    sums call = sums_prepare("01", KIB);
    covey_request *receive;
    char byte;
    assert_ok(covey_recv(team.ranks[0], &byte, 1, 1, 0, NULL, &receive));
    covey_request *send;
    assert_ok(covey_send(team.ranks[0], "x", 1, 1, 0, NULL));
    assert_ok(covey_probe(team.ranks[1], 0, 0, NULL, NULL));
    assert_ok(covey_send(team.ranks[1], call.data[1], 1, 0, 0, &send));
    assert_ok(covey_cancel(send));
    assert_fails(covey_wait(send), COVEY_ERR_ABORTED, "the message was not delivered");
    covey_cancel(receive);
    assert_fails(covey_wait(receive), COVEY_ERR_ABORTED, "cancelled");

    assert_ok(covey_set_late_timeout(team.ranks[1], 0.05));
    assert_fails(covey_recv(team.ranks[1], call.data[1], 1, 0, 0, NULL, NULL), COVEY_ERR_TIMEOUT,
                 "for the earlier work on its stream");
    assert_int_equal(covey_last_error_rank(), 1);
    sums_start(&call, team.ranks);
    assert_all_fail(&call, COVEY_ERR_TIMEOUT, "for the earlier work on its stream");
    assert_int_equal(covey_last_error_rank(), 1);
    gpus_close(&team);
}

static void a_fault_of_the_device_breaks_the_collective_and_is_blamed(void **state)
{
    (void)state;
    cluster team = gpus_open("aab", "segment=4096");
    fake.bytes_per_second = CRAWL;
    sums call = sums_prepare("012", MIB);
    sums_start(&call, team.ranks);
    await_above(&fake.fetched[2], 0);
    fake.broken[2] = true;
    assert_all_fail(&call, COVEY_ERR_SYSTEM, "the device has a fault");
    assert_contains(covey_last_error(), "on rank 2");
    gpus_close(&team);
}

static void a_fault_of_the_device_fails_messages_both_ways(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", "");
    void *data = device.allocate(1, 8);
    char got[8];
    covey_request *receive;
    fake.broken[1] = true;
    assert_ok(covey_send(team.ranks[0], "message", 8, 1, 0, NULL));
    assert_ok(covey_probe(team.ranks[1], 0, 0, NULL, NULL));
    assert_fails(covey_recv(team.ranks[1], data, 8, 0, 0, NULL, NULL), COVEY_ERR_SYSTEM,
                 "received, but did not reach the device");
    assert_ok(covey_recv(team.ranks[0], got, 8, 1, 0, NULL, &receive));
    assert_fails(covey_send(team.ranks[1], data, 8, 0, 0, NULL), COVEY_ERR_SYSTEM,
                 "the message was not delivered");
    assert_fails(covey_wait(receive), COVEY_ERR_PEER_LOST, "gave up sending");
    device.release(1, data);
    gpus_close(&team);
}

static void nothing_runs_on_the_device_after_an_abort(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", "segment=1024");
    fake.bytes_per_second = CRAWL;
    sums call = sums_prepare("01", MIB), message = sums_prepare("01", MIB);
    assert_ok(covey_send(team.ranks[0], message.data[0], MIB, 1, 0, &message.requests[0]));
    assert_ok(covey_recv(team.ranks[1], message.data[1], MIB, 0, 0, NULL, &message.requests[1]));
    await_above(&fake.fetched[0], 16 * KIB);
    sums_start(&call, team.ranks);
    await_above(&fake.fetched[1], 8 * KIB);
    assert_ok(covey_abort(team.ranks[0]));
    assert_all_fail(&call, COVEY_ERR_ABORTED, "");
    assert_all_fail(&message, COVEY_ERR_ABORTED, "");
    assert_int_equal(fake.unfinished, 0);
    gpus_close(&team);
}

static void a_mismatch_is_found_between_a_device_and_a_host(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", "");
    sums call = sums_prepare("0", KIB);
    uint32_t words[255] = {0};
    sums_start(&call, team.ranks);
    assert_fails(covey_allreduce(team.ranks[1], words, words, 255, COVEY_U32, COVEY_SUM, NULL),
                 COVEY_ERR_MISMATCH, "count=256");
    assert_all_fail(&call, COVEY_ERR_MISMATCH, "count=255");
    gpus_close(&team);
}

static void memory_of_another_device_is_refused(void **state)
{
    (void)state;
    cluster team = gpus_open("a", "");
    covey_comm *comm = team.ranks[0];
    void *foreign = device.allocate(3, 8);
    uint64_t word = 0;
    assert_fails(covey_allreduce(comm, &word, foreign, 1, COVEY_U64, COVEY_SUM, NULL),
                 COVEY_ERR_ARGUMENT, "covey_allreduce: recv: ");
    assert_contains(covey_last_error(), "the memory belongs to ");
    assert_fails(covey_send(comm, foreign, 8, 0, 0, NULL), COVEY_ERR_ARGUMENT,
                 "covey_send: data: ");
    assert_fails(device.attach(comm, 3), COVEY_ERR_ARGUMENT, "may have only one");
    assert_ok(covey_barrier(comm, NULL));
    device.release(3, foreign);
    gpus_close(&team);
}

static void reply_with(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)caller, (void)data, (void)bytes;
    covey_reply(call, context, 8);
}

static void calls_for_host_memory_refuse_the_devices(void **state)
{
    (void)state;
    cluster team = gpus_open("a", "");
    covey_comm *comm = team.ranks[0];
    void *data = device.allocate(0, 8), *newest;
    uint64_t word = 0;
    covey_remote place;
    const covey_status refused = COVEY_ERR_ARGUMENT;
    const char *text = "but must be on the host";
    assert_fails(covey_expose(comm, data, 8, COVEY_REMOTE_READ, &place), refused, text);
    assert_ok(covey_expose(comm, &word, 8, COVEY_REMOTE_READ, &place));
    assert_fails(covey_get(comm, data, 8, &place, NULL), refused, text);
    assert_fails(covey_share_state(comm, data, 8, &word), refused, text);
    assert_fails(covey_share_state_pooled(comm, data, 8, &word, &newest, 8, &(size_t){0}), refused,
                 text);
    assert_ok(covey_set_handler(comm, 1, reply_with, data, 0));
    assert_fails(covey_rpc(comm, 0, 1, data, 8, NULL, 0, NULL, 0, NULL), refused, text);
    assert_fails(covey_rpc(comm, 0, 1, NULL, 0, data, 8, NULL, 0, NULL), refused, text);
    assert_fails(covey_rpc(comm, 0, 1, NULL, 0, &word, 8, NULL, 0, NULL), COVEY_ERR_REMOTE, text);
    device.release(0, data);
    gpus_close(&team);
}

/* The stream is held, so the whole message has to be kept, and that is more than is pinned. */
static void pinned_memory_is_bounded_whatever_must_be_kept(void **state)
{
    (void)state;
    enum {
        BYTES = 2 * MIB
    };
    cluster team = gpus_open("aa", "segment=1024");
    uint8_t *sent = noise(BYTES, 5);
    fake_stream_hold(fake_default_stream(1), true);
    uint8_t *target = put(1, sent + 1, BYTES - 1);
    covey_request *receive;
    assert_ok(covey_recv(team.ranks[1], target, BYTES - 1, 0, 0, NULL, &receive));
    assert_ok(covey_send(team.ranks[0], sent, BYTES - 1, 1, 0, NULL));
    fake_stream_hold(fake_default_stream(1), false);
    assert_ok(covey_wait(receive));
    assert_holds(1, target, sent, BYTES - 1);
    assert_true(fake.pageable_copies > 0);
    assert_in_range(fake.pinned_bytes / team.size, 1, 64 * MIB - 1);
    free(sent);
    gpus_close(&team);
}

int run_failures(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_waits_for_its_own_stream_and_no_other),
        cmocka_unit_test(a_stream_that_never_moves_is_named),
        cmocka_unit_test(a_fault_of_the_device_breaks_the_collective_and_is_blamed),
        cmocka_unit_test(a_fault_of_the_device_fails_messages_both_ways),
        cmocka_unit_test(nothing_runs_on_the_device_after_an_abort),
        cmocka_unit_test(a_mismatch_is_found_between_a_device_and_a_host),
        cmocka_unit_test(memory_of_another_device_is_refused),
        cmocka_unit_test(calls_for_host_memory_refuse_the_devices),
        cmocka_unit_test(pinned_memory_is_bounded_whatever_must_be_kept),
    };
    return cmocka_run_group_tests_name("failures", tests, NULL, NULL) + run_fabric() +
           run_barriers();
}
