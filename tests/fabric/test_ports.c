/* What a link's pipes share: a port's budget and its state, the record of failures, the workers. */
#include <stdlib.h>

#include "link/rdma/state.h"

#include "fabric/pair.h"

static cv_rdma_link *link_of(const node *self)
{
    return CV_CONTAINER(self->link, cv_rdma_link, base);
}

static fake_counts counts_of(int rank)
{
    return fake_fabric_counts(site_device(rank, 1 - rank, 0).text);
}

static void hang_up(rig *r, end *out, const end *in)
{
    end_close(out);
    RUN_UNTIL(r, in->closed);
}

/* ---- The budget ------------------------------------------------------------------------------ */

static void a_crowded_port_makes_smaller_queues(void **state)
{
    (void)state;
    site_build((site){ROCE, 3, 1, ""});
    pair ends = make_pair();
    rig *r = ends.rig;
    node *other = rig_add_node(r, &r->a->key, PATIENCE);
    end *in;
    for (int i = 0; i < 20; i++)
        rig_connect(r, r->a, other, CV_LANE_BULK, &in);

    /* Only one end of this pipe is crowded, and the other has to keep to its size. */
    ends.out = rig_connect(r, r->a, r->b, CV_LANE_BULK, &ends.in);
    ends.in->goal = MIB;
    send_more(&ends, MIB);
    assert_in_range(counts_of(0).most_registered, 1, 32 * MIB - 1);
    assert_in_range(counts_of(1).longest_send, 4 * KIB, 32 * KIB);
    assert_int_equal(fake_fabric_counts(NULL).unready, 0);

    node_destroy_link(other);
    RUN_UNTIL(r, counts_of(0).registered < MIB);
    ends.out = rig_connect(r, r->a, r->b, CV_LANE_BULK, &ends.in);
    send_more(&ends, 2 * MIB);
    assert_int_equal(counts_of(0).longest_send, 64 * KIB);
    disconnect(&ends);
}

static void the_smallest_queues_waste_little_and_then_a_port_is_full(void **state)
{
    (void)state;
    site_build((site){ROCE, 2, 1, ""});
    pair ends = make_pair();
    link_of(ends.rig->b)->ports[0].pooled = 32 * MIB - 100 * KIB;
    ends.out = rig_connect(ends.rig, ends.rig->a, ends.rig->b, CV_LANE_BULK, &ends.in);
    uint64_t before = fake_fabric_counts(NULL).wire_bytes;
    send_more(&ends, MIB);
    assert_in_range(fake_fabric_counts(NULL).wire_bytes - before, MIB, MIB * 103 / 100);
    assert_int_equal(fake_fabric_counts(NULL).unready, 0);
    assert_contains(dial_in_vain(&ends), "hca1_0 has too many peers");
    disconnect(&ends);
}

/* Returns for how many peers a port has room, with both lanes to each. */
static int peers_that_fit(int job_size)
{
    cv_rdma_link link = {.job_size = job_size};
    cv_port port = {0};
    for (int pipes = 0;; pipes++) {
        cv_rdma_pipe pipe = {.link = &link, .lane = pipes % 2 ? CV_LANE_URGENT : CV_LANE_BULK};
        cv_rail rail = {.pipe = &pipe, .port = &port};
        size_t bytes;
        if (cv_rail_shape(&rail, &bytes, &(cv_error){0}) != COVEY_OK)
            return pipes / 2;
        assert_in_range(port.pooled += bytes, 1, 32 * MIB - 1);
    }
}

static void a_port_has_room_for_every_peer_of_a_job_of_200(void **state)
{
    (void)state;
    for (int size = 1; size <= 200; size++)
        assert_in_range(peers_that_fit(size), cv_max(64, (size_t)size - 1), 256);
    assert_in_range(peers_that_fit(4096), 199, 256);
}

static void a_thunderbolt_port_is_not_asked_for_an_eleventh_queue_pair(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 1, ""});
    pair ends = connect_pair();
    rig *r = ends.rig;
    end *in;
    for (int i = 0; i < 4; i++)
        rig_connect(r, r->a, r->b, CV_LANE_BULK, &in);
    assert_contains(dial_in_vain(&ends), "rdma_en100 has too few of its 10 queue pairs left");
    hang_up(r, ends.out, ends.in);
    rig_connect(r, r->a, r->b, CV_LANE_BULK, &in);
    assert_in_range(counts_of(0).most_registered, 1, 32 * MIB - 1);
    disconnect(&ends);
}

/* ---- The port's state ------------------------------------------------------------------------ */

static void no_receive_is_posted_to_a_port_that_is_known_to_be_down(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 1, ""});
    pair ends = connect_pair();
    end_write(ends.out, 100);
    ends.rig->a->frozen = true;
    fake_fabric_pull("rdma_en010");
    assert_false(cv_port_is_active(link_of(ends.rig->b)->ports)); /* as any pipe's check would */
    RUN_UNTIL(ends.rig, ends.in->closed || fake_fabric_breach());
    assert_contains(ends.in->detail, "the state of port 1 of rdma_en100 is down");
    disconnect(&ends);
}

static void memory_pinned_while_a_port_was_down_serves_when_it_is_up(void **state)
{
    (void)state;
    static uint8_t memory[4096];
    site_build((site){ROCE, 2, 2, ""});
    fake_fabric_set("hca0_1", (fake_traits){.state = IBV_PORT_DOWN});
    pair ends = make_pair();
    cv_link *link = ends.rig->a->link;
    cv_pinned pinned = {.data = memory, .bytes = sizeof memory, .dmabuf = -1};
    assert_int_equal(link->ops->direct->pin(link, &pinned, &(cv_error){0}), COVEY_OK);

    fake_fabric_set("hca0_1", (fake_traits){0});
    ends.out = rig_connect(ends.rig, ends.rig->a, ends.rig->b, CV_LANE_BULK, &ends.in);
    assert_true(link->ops->direct->grant(ends.out->pipe, memory, sizeof memory, &(cv_grant){0}));
    disconnect(&ends);
}

static bool is_in_phase(const node *self, cv_phase phase)
{
    cv_list *pipes = &link_of(self)->pipes;
    return !cv_list_empty(pipes) && cv_rdma_pipe_at(pipes->next)->phase == phase;
}

static void the_slower_end_names_a_silent_cable_from_its_own_side(void **state)
{
    (void)state;
    site_build((site){MESH, 2, 1, ""});
    fake_fabric_set("rdma_en010", (fake_traits){.drop_one_in = 1});
    pair ends = make_pair();
    rig *r = ends.rig;
    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    end *dialler = node_dial(r->a, &address, CV_LANE_URGENT);
    RUN_UNTIL(r, is_in_phase(r->a, CV_PHASE_HEARD));
    r->a->frozen = true;
    RUN_UNTIL(r, is_in_phase(r->b, CV_PHASE_REFUSING));
    r->a->frozen = false;
    RUN_UNTIL(r, dialler->closed);
    assert_contains(dialler->detail, "between rdma_en010 here and rdma_en100 on rank 1");
    disconnect(&ends);
}

/* ---- Waits ----------------------------------------------------------------------------------- */

/* Stops the peer once the dialler has reached `phase`, and lets the dialler's time run out. */
static void assert_timeout_names(cv_phase phase, const char *devices)
{
    pair ends = make_pair();
    rig *r = ends.rig;
    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    end *dialler = node_dial(r->a, &address, CV_LANE_URGENT);
    RUN_UNTIL(r, is_in_phase(r->a, phase));
    r->b->frozen = true;
    for (cv_time now = cv_clock_now(), end_at = now + 2 * PATIENCE; !dialler->closed;) {
        assert_true(now < end_at);
        node_turn_at(r->a, now += PATIENCE / 4);
    }
    const char *named = strstr(dialler->detail, " while setting up ");
    assert_string_equal(named ? named + strlen(" while setting up ") : dialler->detail, devices);
    disconnect(&ends);
}

static void each_wait_of_set_up_names_the_devices(void **state)
{
    (void)state;
    static const cv_phase waits[] = {CV_PHASE_DIALLING, CV_PHASE_OFFERED, CV_PHASE_PAIRED};
    for (size_t i = 0; i < LENGTH(waits); i++) {
        site_build((site){ROCE, 2, 2, ""});
        assert_timeout_names(waits[i], "hca0_0, hca0_1");
    }
}

static void a_dialler_names_all_its_cables_until_it_knows_which_serve(void **state)
{
    (void)state;
    site_build((site){MESH, 3, 2, ""});
    assert_timeout_names(CV_PHASE_OFFERED, "rdma_en010, rdma_en011, rdma_en020, rdma_en021");

    site_build((site){MESH, 3, 2, ""});
    fake_fabric_pull("rdma_en010");
    assert_timeout_names(CV_PHASE_PAIRED, "rdma_en011");
}

/* ---- Failures -------------------------------------------------------------------------------- */

static void fail_pipe(rig *r, end *out)
{
    fake_fabric_set("hca0_0", (fake_traits){.fail_after = 1});
    end_write(out, 1);
    RUN_UNTIL(r, out->closed);
}

static void a_fault_that_breaks_two_pipes_counts_once(void **state)
{
    (void)state;
    site_build((site){ROCE, 2, 1, ""});
    pair ends = connect_pair();
    rig *r = ends.rig;
    end *in, *urgent = rig_connect(r, r->a, r->b, CV_LANE_URGENT, &in);
    fail_pipe(r, ends.out);
    fail_pipe(r, urgent);
    rig_connect(r, r->a, r->b, CV_LANE_BULK, &in);
    disconnect(&ends);
}

/* A bad port fails with every peer in turn. Here one link plays them all. */
static void a_second_failure_is_known_among_many_peers(void **state)
{
    (void)state;
    enum {
        PEERS = 17
    };
    site_build((site){ROCE, 2, 1, ""});
    pair ends = make_pair();
    rig *r = ends.rig;
    for (uint64_t turn = 0; turn <= PEERS; turn++) {
        link_of(r->b)->id = 1 + turn % PEERS;
        fail_pipe(r, rig_connect(r, r->a, r->b, CV_LANE_URGENT, &ends.in));
    }
    assert_string_equal(dial_in_vain(&ends), "RDMA between hca0_0 and hca1_0 keeps failing");
    disconnect(&ends);
}

/* ---- The workers ----------------------------------------------------------------------------- */

#define SHARES 3

/* It returns only if all the shares are being worked on at once. */
static void meet_the_others(void *context, int share)
{
    atomic_uint *present = context;
    cv_time deadline = cv_clock_now() + PATIENCE;
    atomic_fetch_add(present, 1U << 8 * share);
    while (*present != 0x010101) {
        if (cv_clock_now() > deadline)
            abort();
        cv_thread_yield();
    }
}

static void each_cable_has_a_worker_for_large_transfers_only(void **state)
{
    (void)state;
    site_build((site){MESH, 2, SHARES, ""});
    pair ends = connect_pair();
    cv_crew *crew = &link_of(ends.rig->a)->crew;
    send_more(&ends, 64 * KIB);
    assert_int_equal(crew->started, 0);
    end_write(ends.out, MIB);
    rig_exchange(ends.rig, ends.out, ends.in);
    assert_int_equal(crew->started, SHARES - 1);
    assert_int_equal(link_of(ends.rig->b)->crew.started, SHARES - 1);

    atomic_uint present = 0;
    cv_crew_run(crew, SHARES, MIB, meet_the_others, &present);
    disconnect(&ends);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowded_port_makes_smaller_queues),
        cmocka_unit_test(the_smallest_queues_waste_little_and_then_a_port_is_full),
        cmocka_unit_test(a_port_has_room_for_every_peer_of_a_job_of_200),
        cmocka_unit_test(a_thunderbolt_port_is_not_asked_for_an_eleventh_queue_pair),
        cmocka_unit_test(no_receive_is_posted_to_a_port_that_is_known_to_be_down),
        cmocka_unit_test(memory_pinned_while_a_port_was_down_serves_when_it_is_up),
        cmocka_unit_test(the_slower_end_names_a_silent_cable_from_its_own_side),
        cmocka_unit_test(each_wait_of_set_up_names_the_devices),
        cmocka_unit_test(a_dialler_names_all_its_cables_until_it_knows_which_serve),
        cmocka_unit_test(a_fault_that_breaks_two_pipes_counts_once),
        cmocka_unit_test(a_second_failure_is_known_among_many_peers),
        cmocka_unit_test(each_cable_has_a_worker_for_large_transfers_only),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
