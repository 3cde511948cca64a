/* GPUDirect: registered memory of the test adapter, between ranks on the fake RDMA fabric. */
#include <stdlib.h>

#include "fabric/site.h"
#include "gpu/sums.h"

#define BYTES (MIB + 3)
#define TAG 77

typedef struct transfer {
    job team;
    uint8_t *sent, *zeros, *out, *in;
    covey_request *requests[2];
} transfer;

static transfer prepare(fake_traits traits, size_t bytes)
{
    site_build((site){ROCE, 2, 1, ""});
    transfer it = {.team = site_job(NULL), .sent = noise(bytes, 1), .zeros = allocate(bytes)};
    await_link(&it.team, "rdma");
    check_message(&it.team, 0, 1, MIB);
    fake_fabric_set(NULL, traits);
    fake = (fake_world){.in_reach = traits.pin_limit == 0};
    it.out = device.allocate(0, bytes);
    it.in = device.allocate(1, bytes);
    for (int rank = 0; rank < 2; rank++) {
        assert_ok(device.attach(it.team.ranks[rank], rank));
        assert_ok(covey_register(it.team.ranks[rank], rank ? it.in : it.out, bytes));
    }
    return it;
}

/* The sender's stream is still writing the message when it is accepted. */
static void pass(transfer *it, size_t bytes)
{
    fake_stream_hold(fake_default_stream(0), true);
    device.upload(0, it->out, it->sent, bytes);
    assert_ok(covey_send(it->team.ranks[0], it->out, bytes, 1, TAG, &it->requests[0]));
    assert_ok(covey_recv(it->team.ranks[1], it->in, bytes, 0, TAG, NULL, &it->requests[1]));
    check_message(&it->team, 0, 1, 1);
    check_message(&it->team, 1, 0, 1);
    fake_stream_hold(fake_default_stream(0), false);
}

static void finish(transfer *it, size_t bytes)
{
    assert_ok(covey_wait_all(it->requests, 2));
    job_close(&it->team);
    assert_holds(1, it->in, it->sent, bytes);
    device.release(0, it->out);
    free(it->sent);
    free(it->zeros);
    assert_int_equal(fake.objects, 0);
}

static void assert_written_directly(fake_traits traits, uint64_t dmabufs)
{
    transfer it = prepare(traits, BYTES);
    assert_int_equal(fake_fabric_counts(NULL).dmabufs, dmabufs);
    pass(&it, BYTES);
    finish(&it, BYTES);
    assert_int_equal(fake_fabric_counts(NULL).written_bytes, BYTES);
    assert_int_equal(fake.fetched[0], 0);
}

static void a_dma_buf_is_written_from_device_to_device(void **state)
{
    (void)state;
    assert_written_directly((fake_traits){0}, 2);
}

static void peer_memory_serves_where_a_dma_buf_is_refused(void **state)
{
    (void)state;
    assert_written_directly((fake_traits){.peer_memory = true}, 0);
}

static void memory_that_is_refused_is_staged(void **state)
{
    (void)state;
    transfer it = prepare((fake_traits){.pin_limit = MIB}, BYTES);
    assert_contains(site_log(), "will be staged");
    pass(&it, BYTES);
    finish(&it, BYTES);
    assert_int_equal(fake_fabric_counts(NULL).written_bytes, 0);
    assert_int_equal(fake.fetched[0], BYTES);
}

static void a_buffer_that_its_stream_still_uses_is_not_written(void **state)
{
    (void)state;
    transfer it = prepare((fake_traits){0}, BYTES);
    fake_stream_hold(fake_default_stream(1), true);
    device.upload(1, it.in, it.zeros, BYTES);
    pass(&it, BYTES);
    assert_ok(covey_wait_all(it.requests, 1));
    fake_stream_hold(fake_default_stream(1), false);
    finish(&it, BYTES);
    assert_int_equal(fake_fabric_counts(NULL).written_bytes, 0);
}

/* The link reports its progress every 32 MiB. */
static void staging_takes_over_where_a_broken_pipe_left_off(void **state)
{
    (void)state;
    transfer it = prepare((fake_traits){.fail_after = 34 * MIB}, 35 * MIB);
    pass(&it, 35 * MIB);
    finish(&it, 35 * MIB);
    assert_int_equal(fake.fetched[0], 3 * MIB);
}

static void a_send_that_waits_for_its_stream_can_be_cancelled(void **state)
{
    (void)state;
    transfer it = prepare((fake_traits){0}, BYTES);
    fake_stream_hold(fake_default_stream(0), true);
    device.upload(0, it.out, it.zeros, BYTES);
    assert_ok(covey_send(it.team.ranks[0], it.out, BYTES, 1, TAG, &it.requests[0]));
    assert_ok(covey_recv(it.team.ranks[1], it.in, BYTES, 0, TAG, NULL, &it.requests[1]));
    check_message(&it.team, 0, 1, 1);
    check_message(&it.team, 1, 0, 1);
    assert_ok(covey_cancel(it.requests[0]));
    assert_fails(covey_wait(it.requests[0]), COVEY_ERR_ABORTED, "was not delivered");
    assert_fails(covey_wait(it.requests[1]), COVEY_ERR_ABORTED, "cancelled the message");
    pass(&it, BYTES);
    finish(&it, BYTES);
}

int main(void)
{
    forget_environment();
    device = on_fake_adapter;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_dma_buf_is_written_from_device_to_device, site_check),
        cmocka_unit_test_teardown(peer_memory_serves_where_a_dma_buf_is_refused, site_check),
        cmocka_unit_test_teardown(memory_that_is_refused_is_staged, site_check),
        cmocka_unit_test_teardown(a_buffer_that_its_stream_still_uses_is_not_written, site_check),
        cmocka_unit_test_teardown(staging_takes_over_where_a_broken_pipe_left_off, site_check),
        cmocka_unit_test_teardown(a_send_that_waits_for_its_stream_can_be_cancelled, site_check),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
