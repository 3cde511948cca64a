/* One pipe on the fake fabric: what it puts on the wire, and what it takes from the system. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "link/rdma/state.h"

#include "fabric/allocations.h"
#include "fabric/pair.h"

static const char *darwin_release;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these their names. */
int __real_uname(struct utsname *system);
int __wrap_uname(struct utsname *system);
int __wrap_uname(struct utsname *system)
{
    int result = __real_uname(system);
    if (darwin_release) {
        snprintf(system->sysname, sizeof system->sysname, "Darwin");
        snprintf(system->release, sizeof system->release, "%s", darwin_release);
    }
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void send_once(size_t bytes)
{
    pair ends = connect_pair();
    send_more(&ends, bytes);
    disconnect(&ends);
}

static void an_old_mac_sends_one_frame_at_a_time(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 1, ""});
    fake_fabric_set(NULL, (fake_traits){.one_frame = true});
    darwin_release = "25.2.0";
    send_once(MIB);
    assert_int_equal(fake_fabric_counts("rdma_en010").longest_send, 4 * KIB);

    site_build((site){MESH, 2, 1, ""});
    darwin_release = "25.3.0";
    send_once(4 * MIB);
    darwin_release = NULL;
    assert_int_equal(fake_fabric_counts("rdma_en010").longest_send, 64 * KIB);
}

/* A breach, or a send with no receive, would show that it took what it asked for to be granted. */
static void it_lives_within_what_a_port_grants(void **state)
{
    (void)state;
    static const fake_traits ports[] = {{.local_access_only = true}, {.depth = 100}, {.depth = 20}};
    for (size_t i = 0; i < LENGTH(ports); i++) {
        site_build((site){MESH, 2, 1, ""});
        fake_fabric_set(site_device((int)i % 2, 1 - (int)i % 2, 0).text, ports[i]);
        send_once(2 * MIB);
        assert_int_equal(fake_fabric_counts(NULL).unready, 0);
    }
}

static void the_ends_agree_on_the_smaller_mtu(void **state)
{
    (void)state;
    for (int rank = 0; rank < 2; rank++) {
        site_build((site){rank ? ROCE : INFINIBAND, 2, 1, ""});
        fake_fabric_set(site_device(rank, 0, 0).text, (fake_traits){.mtu = IBV_MTU_1024});
        send_once(MIB);
    }
}

static void a_short_write_is_not_padded(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        site_build((site){i ? ROCE : MESH, 2, 1, ""});
        pair ends = connect_pair();
        uint64_t before = fake_fabric_counts(NULL).wire_bytes;
        assert_int_equal(end_write(ends.out, 100), 100);
        rig_exchange(ends.rig, ends.out, ends.in);
        assert_int_equal(fake_fabric_counts(NULL).wire_bytes - before, 100 + 32);
        disconnect(&ends);
    }
}

static void a_busy_pipe_neither_allocates_nor_registers(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        site_build((site){i ? ROCE : MESH, 2, 2, ""});
        pair ends = connect_pair();
        send_more(&ends, 4 * MIB);
        ends.out->sent.length = ends.in->got.length = 0; /* the rig's records have room already */

        unsigned allocated = allocations;
        uint64_t registered = fake_fabric_counts(NULL).registrations;
        send_more(&ends, 4 * MIB);
        assert_true(allocated > 0 && registered > 0);
        assert_int_equal(allocations, allocated);
        assert_int_equal(fake_fabric_counts(NULL).registrations, registered);
        assert_int_equal(fake_fabric_counts(NULL).unready, 0);
        disconnect(&ends);
    }
}

static void only_what_was_lost_is_sent_again(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 2, ""});
    pair ends = connect_pair();
    fake_fabric_set(NULL, (fake_traits){.drop_one_in = 20, .damage_one_in = 20});
    send_more(&ends, 8 * MIB);
    fake_counts counts = fake_fabric_counts(NULL);
    assert_true(counts.dropped > 0 && counts.damaged > 0);
    assert_in_range(counts.wire_bytes, 8 * MIB, 8 * MIB * 13 / 10);
    disconnect(&ends);
}

/* Writes a little, and returns after how many milliseconds the sender asks what has become of it.
 * `*now` is the only time that the links are told. */
static int time_to_ask(const pair *ends, cv_time *now)
{
    const cv_rdma_pipe *sender = CV_CONTAINER(ends->out->pipe, cv_rdma_pipe, base);
    end_write(ends->out, 100);
    int waited = 0;
    for (node_turn_at(ends->rig->a, *now); !sender->querying; waited++) {
        assert_in_range(waited, 0, 1000);
        node_turn_at(ends->rig->a, *now += CV_MILLISECOND);
    }
    for (cv_time deadline = cv_clock_now() + PATIENCE; sender->querying;) {
        assert_true(cv_clock_now() < deadline);
        node_turn_at(ends->rig->b, *now);
        node_turn_at(ends->rig->a, *now);
    }
    return waited;
}

static void a_sender_asks_ever_later_unless_resending_helps(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 1, ""});
    pair ends = connect_pair();
    cv_rdma_pipe *sender = CV_CONTAINER(ends.out->pipe, cv_rdma_pipe, base);
    cv_time now = cv_clock_now();
    time_to_ask(&ends, &now); /* from here on, nothing depends on how long connecting took */
    sender->doublings = 0;

    static const int while_all_arrives[] = {4, 8, 16, 32, 64, 64};
    for (size_t i = 0; i < LENGTH(while_all_arrives); i++)
        assert_int_equal(time_to_ask(&ends, &now), while_all_arrives[i]);

    static const int while_all_is_lost[] = {64, 4, 4, 8, 8, 16, 16, 32, 32, 64, 64, 64};
    fake_fabric_set(NULL, (fake_traits){.drop_one_in = 1});
    for (size_t i = 0; i < LENGTH(while_all_is_lost); i++)
        assert_int_equal(time_to_ask(&ends, &now), while_all_is_lost[i]);

    fake_fabric_set(NULL, (fake_traits){0});
    assert_int_equal(time_to_ask(&ends, &now), 64);
    time_to_ask(&ends, &now);
    assert_int_equal(ends.in->got.length, ends.out->sent.length);
    disconnect(&ends);
}

static void a_cable_that_spoils_everything_is_named(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 2, ""});
    pair ends = connect_pair();
    fake_fabric_set(site_device(0, 1, 1).text, (fake_traits){.damage_one_in = 1});
    ends.out->goal = MIB;
    RUN_UNTIL(ends.rig, ends.out->closed && ends.in->closed);
    assert_contains(ends.out->detail, "rdma_en011 sends no longer reaches rdma_en101 on rank 1");
    assert_true(ends.in->got.length < MIB);
    assert_same_bytes(ends.in->got.bytes, ends.out->sent.bytes, ends.in->got.length, "the start");
    disconnect(&ends);
}

/* The queue pairs of the two cables have the same numbers, so each gets the other's packets. */
static void cables_swapped_in_use_deliver_nothing(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 2, ""});
    pair ends = connect_pair();
    size_t before = ends.in->got.length;
    fake_fabric_cable("rdma_en010", "rdma_en101");
    fake_fabric_cable("rdma_en011", "rdma_en100");
    ends.out->goal = MIB;
    RUN_UNTIL(ends.rig, ends.out->closed && ends.in->closed);
    assert_contains(ends.out->detail, "rdma_en011 sends no longer reaches rdma_en101 on rank 1");
    assert_int_equal(fake_fabric_counts(NULL).dropped, 0);
    assert_int_equal(ends.in->got.length, before);
    disconnect(&ends);
}

static void device_memory_is_a_dmabuf_or_peer_memory_or_refused(void **state)
{
    (void)state;
    static uint8_t memory[4096];
    site_build((site){ROCE, 2, 2, ""});
    pair ends = connect_pair();
    cv_link *link = ends.rig->a->link;
    const cv_direct_ops *direct = link->ops->direct;
    cv_pinned device = {.data = memory, .bytes = sizeof memory, .dmabuf = 0};
    cv_error error;

    fake_fabric_set(site_device(0, 0, 1).text, (fake_traits){.peer_memory = true});
    assert_int_equal(direct->pin(link, &device, &error), COVEY_OK);
    assert_int_equal(fake_fabric_counts(NULL).dmabufs, 1);
    assert_true(direct->is_pinned(link, memory + 1, sizeof memory - 1));
    assert_false(direct->is_pinned(link, memory + 1, sizeof memory));
    direct->unpin(link, memory);

    fake_fabric_set(site_device(0, 0, 1).text, (fake_traits){.peer_memory = true, .pin_limit = 1});
    assert_int_equal(direct->pin(link, &device, &error), COVEY_ERR_RESOURCE);
    assert_false(direct->is_pinned(link, memory, 1));
    disconnect(&ends);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_old_mac_sends_one_frame_at_a_time),
        cmocka_unit_test(it_lives_within_what_a_port_grants),
        cmocka_unit_test(the_ends_agree_on_the_smaller_mtu),
        cmocka_unit_test(a_short_write_is_not_padded),
        cmocka_unit_test(a_busy_pipe_neither_allocates_nor_registers),
        cmocka_unit_test(only_what_was_lost_is_sent_again),
        cmocka_unit_test(a_sender_asks_ever_later_unless_resending_helps),
        cmocka_unit_test(a_cable_that_spoils_everything_is_named),
        cmocka_unit_test(cables_swapped_in_use_deliver_nothing),
        cmocka_unit_test(device_memory_is_a_dmabuf_or_peer_memory_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
