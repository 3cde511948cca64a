/* Registered memory on the fake fabric: writes without a copy, and the end of the right to write.
 */
#include <stdlib.h>

#include "api/comm.h"
#include "fabric/site.h"

#define BYTES (2 * MIB + 3)

typedef struct transfer {
    job team;
    size_t bytes;
    uint8_t *out, *in;
    covey_request *send, *receive;
} transfer;

static transfer prepare(size_t bytes)
{
    site_build((site){ROCE, 2, 2, ""});
    transfer it = {.team = site_job(NULL), .bytes = bytes, .out = noise(bytes, 1)};
    await_link(&it.team, "rdma");
    assert_ok(covey_register(it.team.ranks[0], it.out, bytes));
    assert_ok(covey_alloc(it.team.ranks[1], bytes, (void **)&it.in));
    memset(it.in, 0, bytes);
    return it;
}

static void start(transfer *it)
{
    assert_ok(covey_recv(it->team.ranks[1], it->in, it->bytes, 0, 0, NULL, &it->receive));
    assert_ok(covey_send(it->team.ranks[0], it->out, it->bytes, 1, 0, &it->send));
}

static void finish(transfer *it)
{
    assert_ok(covey_wait(it->send));
    assert_ok(covey_wait(it->receive));
    assert_same_bytes(it->in, it->out, it->bytes, "a message");
}

/* The job ends with its memory still registered. */
static void clean_up(transfer *it)
{
    job_close(&it->team);
    assert_ok(covey_free(NULL, it->in));
    free(it->out);
}

static uint64_t written(void)
{
    return fake_fabric_counts(NULL).written_bytes;
}

static void registered_memory_is_written_over_every_port(void **state)
{
    (void)state;
    transfer it = prepare(33 * MIB + 5);
    fake_counts before = fake_fabric_counts(NULL);
    start(&it);
    finish(&it);
    assert_int_equal(written(), it.bytes);
    assert_int_equal(fake_fabric_counts(NULL).registrations, before.registrations);
    assert_true(fake_fabric_counts(NULL).wire_bytes - before.wire_bytes < it.bytes * 101 / 100);
    assert_in_range(fake_fabric_counts("hca0_1").written_bytes, 16 * MIB, 17 * MIB);
    clean_up(&it);
}

static void parts_and_truncations_stay_within_their_bounds(void **state)
{
    (void)state;
    transfer it = prepare(BYTES);
    assert_ok(covey_recv(it.team.ranks[1], it.in + 1, MIB, 0, 0, NULL, &it.receive));
    assert_ok(covey_send(it.team.ranks[0], it.out + 7, 2 * MIB - 9, 1, 0, NULL));
    assert_fails(covey_wait(it.receive), COVEY_ERR_TRUNCATED, "");
    assert_int_equal(written(), MIB);
    assert_same_bytes(it.in + 1, it.out + 7, MIB, "the start");
    assert_int_equal(it.in[0] | it.in[MIB + 1], 0);
    clean_up(&it);
}

static void memory_that_is_not_registered_at_both_ends_is_copied(void **state)
{
    (void)state;
    for (int rank = 0; rank < 2; rank++) {
        transfer it = prepare(BYTES);
        assert_ok(covey_unregister(it.team.ranks[rank], rank ? it.in : it.out));
        start(&it);
        finish(&it);
        assert_int_equal(written(), 0);
        clean_up(&it);
    }
}

static void a_collective_writes_into_registered_memory(void **state)
{
    (void)state;
    transfer it = prepare(4 * MIB);
    assert_ok(covey_broadcast(it.team.ranks[1], it.in, it.bytes, COVEY_U8, 0, &it.receive));
    assert_ok(covey_broadcast(it.team.ranks[0], it.out, it.bytes, COVEY_U8, 0, &it.send));
    finish(&it);
    assert_int_equal(written(), it.bytes);
    clean_up(&it);
}

static void a_write_that_fails_is_finished_by_copying(void **state)
{
    (void)state;
    transfer it = prepare(BYTES);
    fake_fabric_set("hca0_0", (fake_traits){.fail_after = MIB / 2});
    start(&it);
    finish(&it);
    assert_int_equal(fake_fabric_counts(NULL).failed, 1);
    assert_in_range(written(), 1, BYTES - 1);
    clean_up(&it);
}

/* Leaves writes in the sender's adapter, as if that machine had frozen. */
static void start_and_stall(transfer *it)
{
    cv_time deadline = cv_clock_now() + PATIENCE;
    assert_ok(covey_send(it->team.ranks[0], it->out, it->bytes, 1, 0, &it->send));
    assert_ok(covey_probe(it->team.ranks[1], 0, 0, &(covey_envelope){0}, NULL));
    fake_fabric_set("hca0_0", (fake_traits){.stalled = true});
    fake_fabric_set("hca0_1", (fake_traits){.stalled = true});
    assert_ok(covey_recv(it->team.ranks[1], it->in, it->bytes, 0, 0, NULL, &it->receive));
    while (fake_fabric_counts(NULL).waiting_writes == 0) {
        assert_true(cv_clock_now() < deadline);
        cv_thread_yield();
    }
}

static void nothing_is_written_once_a_request_has_ended(void **state)
{
    (void)state;
    for (int rank = 0; rank < 2; rank++) {
        transfer it = prepare(BYTES);
        start_and_stall(&it);
        /* The other rank's engine stands still, so only this one's own act can stop the writes. */
        cv_driver *other = &it.team.ranks[1 - rank]->runtime->driver;
        cv_driver_enter(other);
        assert_ok(covey_abort(it.team.ranks[rank]));
        assert_fails(covey_wait(rank ? it.receive : it.send), COVEY_ERR_ABORTED, "");
        fake_fabric_set(NULL, (fake_traits){0});
        assert_int_equal(fake_fabric_counts(NULL).waiting_writes, 0);
        assert_int_equal(written(), 0);
        cv_driver_leave(other);
        assert_fails(covey_wait(rank ? it.send : it.receive), COVEY_ERR_ABORTED, "");
        clean_up(&it);
    }
}

static void memory_that_cannot_be_pinned_still_serves(void **state)
{
    (void)state;
    transfer it = prepare(BYTES);
    covey_comm *comm = it.team.ranks[1];
    assert_ok(covey_free(comm, it.in));
    fake_fabric_set("hca1_1", (fake_traits){.pin_limit = MIB});
    assert_ok(covey_alloc(comm, BYTES, (void **)&it.in));
    assert_contains(site_log(), "transfers will copy this memory: hca1_1 cannot register");
    assert_fails(covey_register(comm, it.in, BYTES), COVEY_ERR_RESOURCE, "ulimit -l");
    assert_fails(covey_register(comm, NULL, 1), COVEY_ERR_ARGUMENT, "data is NULL");
    assert_fails(covey_alloc(NULL, 1, &(void *){0}), COVEY_ERR_ARGUMENT, "comm is NULL");
    assert_fails(covey_alloc(comm, SIZE_MAX, &(void *){0}), COVEY_ERR_RESOURCE, "out of memory");
    fake_fabric_set("hca1_1", (fake_traits){0});
    start(&it);
    finish(&it);
    clean_up(&it);
}

int main(int argc, char **argv)
{
#define CASE(name) cmocka_unit_test_teardown(name, site_check)
    const struct CMUnitTest tests[] = {
        CASE(registered_memory_is_written_over_every_port),
        CASE(parts_and_truncations_stay_within_their_bounds),
        CASE(memory_that_is_not_registered_at_both_ends_is_copied),
        CASE(a_collective_writes_into_registered_memory),
        CASE(a_write_that_fails_is_finished_by_copying),
        CASE(nothing_is_written_once_a_request_has_ended),
        CASE(memory_that_cannot_be_pinned_still_serves),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
