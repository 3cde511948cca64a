/* How the QUIC link treats strangers, and peers that stop, vanish or restart. */
#include "link/quic/world.h"

static void garbage_is_ignored(void **state)
{
    (void)state;
    static const uint8_t initial[] = {0xc3, 0, 0, 0, 1, CV_QUIC_CID_BYTES};
    static const uint8_t lengths[] = {0, 0, 0x44, 0}; /* of source id, token and payload */
    end *far, *near = open_pipe(address_of(&world.b), CV_LANE_URGENT, &far);
    for (int i = 0; i < 1000; i++) {
        uint8_t bytes[1500];
        memcpy(bytes, world.pattern + rng_below(&world.generator, 60000), sizeof bytes);
        if (i % 2) {
            memcpy(bytes, initial, sizeof initial);
            memcpy(bytes + sizeof initial + CV_QUIC_CID_BYTES, lengths, sizeof lengths);
        }
        size_t length = chance(50) ? sizeof bytes : rng_below(&world.generator, 40);
        udp_relay_send(&world.relay, &world.relay.target, bytes, length);
        say(near, 10);
        step();
    }
    run_until(far->received == near->to_send, CV_SECOND);
    assert_int_equal(world.end_count, 2);
    assert_int_equal(world.relay.passed, 0);
    exchange(world.relay.address, 100);
}

static void strangers_are_bounded_in_number_and_time(void **state)
{
    (void)state;
    world.kernel.muted = inside(&world.b)->udp.fd;
    for (int i = 0; i < CV_QUIC_STRANGERS + 20; i++) {
        cv_address alias = address_of(&world.b);
        alias.bytes[1] = (uint8_t)(i / 256);
        alias.bytes[2] = (uint8_t)i;
        dial(&world.a, alias, CV_LANE_CONTROL, 1);
        step();
    }
    assert_int_equal(inside(&world.b)->stranger_count, CV_QUIC_STRANGERS);

    vanish(&world.a);
    world.kernel.muted = inside(&world.b)->udp.fd;
    run_for(HANDSHAKE_LIMIT + CV_SECOND);
    assert_true(cv_list_empty(&inside(&world.b)->connections));
}

static void a_port_in_use_is_named(void **state)
{
    (void)state;
    cv_error error;
    assert_int_equal(try_start(&world.c, world.a.link->address.port, &error), COVEY_ERR_CONFIG);
    assert_contains(error.text, "already in use");
}

static void a_killed_peer_is_refused_and_costs_others_nothing(void **state)
{
    (void)state;
    start(&world.c);
    end *doomed = dial(&world.a, address_of(&world.c), CV_LANE_URGENT, 1);
    end *far, *near = open_pipe(address_of(&world.b), CV_LANE_URGENT, &far);
    vanish(&world.c);

    /* The first send leaves an error pending on the socket. The second is never repeated. */
    say(doomed, 100);
    say(near, 100);
    world.a.link->ops->flush(world.a.link);
    world.a.stopped = true;
    run_until(far->received == 101, CV_SECOND);

    world.a.stopped = false;
    run_until(doomed->closed, CV_SECOND);
    assert_int_equal(doomed->reason, CV_CLOSE_REFUSED);
    assert_false(near->closed);
}

static void an_idle_pipe_lasts_and_a_cut_one_ends(void **state)
{
    (void)state;
    end *far, *near = open_pipe(world.relay.address, CV_LANE_CONTROL, &far);
    world.relay.passed = 0;
    run_for(100 * CV_SECOND);
    assert_false(near->closed || far->closed);
    assert_in_range(world.relay.passed, 1, 100);

    world.relay.loss = 100;
    run_until(near->closed && far->closed, 2 * CV_QUIC_SILENCE_LIMIT);
    assert_int_equal(near->reason, CV_CLOSE_BROKEN);
}

static void a_stopped_peer_resumes(void **state)
{
    (void)state;
    end *far, *near = open_pipe(address_of(&world.b), CV_LANE_BULK, &far);
    world.b.stopped = true;
    say(near, 3 * CV_MIB);
    run_for(15 * CV_SECOND);
    world.b.stopped = false;
    run_until(far->received == near->to_send, CV_QUIC_SILENCE_LIMIT);
}

static void a_dial_is_not_stuck_on_a_forgotten_connection(void **state)
{
    (void)state;
    end *far, *old = open_pipe(world.relay.address, CV_LANE_CONTROL, &far);
    vanish(&world.b);
    start(&world.b);
    world.relay.target = address_of(&world.b);

    world.b.answer = 100;
    end *fresh = dial(&world.a, world.relay.address, CV_LANE_URGENT, 1);
    run_until(fresh->received == 100, 5 * CV_SECOND);
    run_until(old->closed, 2 * CV_QUIC_SILENCE_LIMIT);
    assert_false(fresh->closed);
}

static void a_restarted_listener_disowns_the_connection_at_once(void **state)
{
    (void)state;
    end *far, *near = open_pipe(address_of(&world.b), CV_LANE_CONTROL, &far);
    uint16_t port = world.b.link->address.port;
    vanish(&world.b);
    cv_error error;
    assert_int_equal(try_start(&world.b, port, &error), COVEY_OK);
    say(near, 1);
    run_until(near->closed, 10 * CV_MILLISECOND);
    assert_int_equal(near->reason, CV_CLOSE_BROKEN);
}

static void a_reset_from_another_member_is_ignored(void **state)
{
    (void)state;
    end *far, *near = open_pipe(world.relay.address, CV_LANE_CONTROL, &far);
    start(&world.c);
    world.relay.target = address_of(&world.c);
    world.relay.passed = 0;
    say(near, 1);
    run_until(world.relay.passed >= 2, CV_SECOND); /* the packet, and the answer of c */
    run_for(CV_SECOND);

    world.relay.target = address_of(&world.b);
    run_until(far->received == near->to_send, 10 * CV_SECOND);
    assert_false(near->closed);
}

static void a_stranger_has_a_budget_of_bytes(void **state)
{
    (void)state;
    world.kernel.muted = inside(&world.b)->udp.fd;
    dial(&world.a, world.relay.address, CV_LANE_CONTROL, 1);
    run_until(inside(&world.b)->stranger_count == 1, CV_SECOND);
    world.a.stopped = true;

    uint8_t packet[1200] = {0x40};
    memcpy(packet + 1, &only_connection(&world.b)->name, sizeof(uint64_t));
    size_t sent = 0;
    for (; inside(&world.b)->stranger_count == 1; sent += sizeof packet) {
        assert_true(sent <= 2 * CV_TLS_BUDGET);
        udp_relay_send(&world.relay, &world.relay.target, packet, sizeof packet);
        step();
    }
    assert_true(sent > CV_TLS_BUDGET);
}

static void a_lost_goodbye_is_repeated(void **state)
{
    (void)state;
    end *far, *near = open_pipe(world.relay.address, CV_LANE_CONTROL, &far);
    world.relay.loss = 100;
    hang_up(near);
    run_for(CV_SECOND);
    assert_true(cv_list_empty(&inside(&world.a)->connections));

    world.relay.loss = 0;
    say(far, 1);
    run_until(far->closed, CV_SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(garbage_is_ignored),
        TEST(strangers_are_bounded_in_number_and_time),
        TEST(a_port_in_use_is_named),
        TEST(a_killed_peer_is_refused_and_costs_others_nothing),
        TEST(an_idle_pipe_lasts_and_a_cut_one_ends),
        TEST(a_stopped_peer_resumes),
        TEST(a_dial_is_not_stuck_on_a_forgotten_connection),
        TEST(a_restarted_listener_disowns_the_connection_at_once),
        TEST(a_reset_from_another_member_is_ignored),
        TEST(a_stranger_has_a_budget_of_bytes),
        TEST(a_lost_goodbye_is_repeated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
