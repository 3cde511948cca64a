/* How the QUIC link moves bytes: on bad networks, old kernels, and short and long paths. */
#include "link/links.h"
#include "support/test.h"

#if CV_HAVE_QUIC

#include "link/quic/world.h"

static void bytes_cross_a_bad_network_exactly(void **state)
{
    (void)state;
    world.relay.loss = world.relay.duplication = world.relay.reordering = world.relay.damage = 5;
    exchange(world.relay.address, CV_QUIC_QUEUE_BYTES + CV_MIB / 2);
}

/* More of them than a connection may have at once, each closed with bytes in flight. */
static void pipes_come_and_go_on_a_bad_network(void **state)
{
    (void)state;
    end *far, *keeper = open_pipe(world.relay.address, CV_LANE_CONTROL, &far);
    world.relay.loss = world.relay.reordering = 5;
    world.b.answer = 40 * CV_KIB;
    for (int i = 0; i < 300; i++) {
        end *near = dial(&world.a, world.relay.address, CV_LANE_BULK, 40 * CV_KIB);
        run_until(near->received > 0, HANDSHAKE_LIMIT);
        hang_up(i % 2 ? near : world.b.accepted);
        run_until(near->closed && world.b.accepted->closed, HANDSHAKE_LIMIT);
    }
    assert_false(keeper->closed || far->closed);
}

static void a_small_message_overtakes_a_backlog(void **state)
{
    (void)state;
    end *far_bulk, *bulk = open_pipe(address_of(&world.b), CV_LANE_BULK, &far_bulk);
    end *far_urgent, *urgent = open_pipe(address_of(&world.b), CV_LANE_URGENT, &far_urgent);
    say(bulk, CV_MIB);
    say(urgent, 100);
    world.a.link->ops->flush(world.a.link);
    world.a.stopped = true;
    run_until(far_urgent->received == 101, CV_SECOND);
    assert_true(far_bulk->received < CV_MIB);
}

static void a_reply_carries_the_acknowledgement(void **state)
{
    (void)state;
    end *far, *near = open_pipe(world.relay.address, CV_LANE_URGENT, &far);
    world.relay.passed = 0;
    for (int round = 0; round < 100; round++) {
        say(near, 100);
        run_until(far->received == near->to_send, CV_SECOND);
        say(far, 100);
        run_until(near->received == far->to_send, CV_SECOND);
    }
    assert_in_range(world.relay.passed, 200, 250);
}

static void a_blocked_socket_delays_and_loses_nothing(void **state)
{
    (void)state;
    world.kernel.blockage = 30;
    exchange(address_of(&world.b), CV_MIB);
    assert_true(world.kernel.blocks > 0);
}

static void works_on_a_kernel_without_offload(void **state)
{
    (void)state;
    destroy(&world.a);
    destroy(&world.b);
    world.kernel.lacks_offload = true;
    start(&world.a);
    start(&world.b);
    exchange(address_of(&world.b), CV_MIB);
    assert_int_equal(world.kernel.runs, 0);
}

static void stops_sending_runs_that_the_device_refuses(void **state)
{
    (void)state;
    world.kernel.refuses_runs = true;
    exchange(address_of(&world.b), CV_MIB);
    assert_in_range(world.kernel.runs, 0, 32); /* a few attempts by each link */
}

static void works_on_a_narrow_path(void **state)
{
    (void)state;
    world.relay.mtu = 1200;
    exchange(world.relay.address, 256 * CV_KIB);
}

static void a_path_that_narrows_is_no_black_hole(void **state)
{
    (void)state;
    end *far, *near = open_pipe(world.relay.address, CV_LANE_BULK, &far);
    world.relay.mtu = 1200;
    say(near, CV_MIB);
    run_until(near->closed && far->closed, 2 * CV_QUIC_SILENCE_LIMIT);
}

static void replies_come_from_the_address_that_was_dialled(void **state)
{
    (void)state;
    cv_address other = address_of(&world.b);
    other.bytes[3] = 2;
    exchange(other, 100);
}

static void traffic_keys_are_renewed(void **state)
{
    (void)state;
    inside(&world.a)->tls.renew_after = inside(&world.b)->tls.renew_after = 50;
    end *far, *near = open_pipe(world.relay.address, CV_LANE_BULK, &far);
    world.relay.loss = world.relay.reordering = 2;
    for (int round = 0; round < 10; round++) {
        end *sender = round < 5 ? near : far, *receiver = round < 5 ? far : near;
        say(sender, 100 * CV_KIB);
        run_until(receiver->received == sender->to_send, CV_QUIC_SILENCE_LIMIT);
        run_for(CV_SECOND);
    }
    assert_true(only_connection(&world.a)->renewals >= 4);
    assert_true(only_connection(&world.b)->renewals >= 4);
}

static void the_window_follows_the_round_trip(void **state)
{
    (void)state;
    end *far, *near = open_pipe(address_of(&world.b), CV_LANE_BULK, &far);
    assert_int_equal(only_connection(&world.a)->window, CV_QUIC_QUEUE_BYTES);
    hang_up(near);
    run_until(far->closed, CV_SECOND);

    world.lag = 40 * CV_MILLISECOND;
    near = open_pipe(address_of(&world.b), CV_LANE_BULK, &far);
    say(near, 1);
    run_until(far->received == 2, CV_SECOND);
    assert_int_equal(only_connection(&world.a)->window, CV_QUIC_LONGEST_QUEUE);
}

/* A run takes its sender far longer than a small packet takes to go there and back. */
static void a_short_path_gets_a_window_of_several_runs(void **state)
{
    (void)state;
    world.kernel.byte_time = 5;
    end *far, *near = open_pipe(address_of(&world.b), CV_LANE_BULK, &far);
    say(near, 4 * CV_MIB);
    run_until(far->received == near->to_send, CV_SECOND);
    assert_true(cv_quic_path_info(only_connection(&world.a)->quic).cwnd >= CV_QUIC_SHORT_WINDOW);
}

/* Both ends are stopped with an answer between them. Then the next packet is lost. */
static void assert_quick_after_a_freeze(end *near)
{
    world.a.link->ops->flush(world.a.link);
    world.a.stopped = true;
    run_for(CV_MILLISECOND);
    world.a.stopped = false;
    world.now += HANDSHAKE_LIMIT / 2;
    run_for(10 * CV_MILLISECOND);
    run_until(near->opened && near->sent == near->to_send, CV_SECOND);
    run_for(CV_SECOND);

    world.kernel.muted = inside(&world.a)->udp.fd;
    say(near, 100);
    world.a.link->ops->flush(world.a.link);
    world.kernel.muted = 0;
    const cv_quic_connection *connection = only_connection(&world.a);
    const cv_quic_queue *queue = &cv_quic_stream_at(connection->streams.next)->queue;
    assert_true(cv_quic_queue_has_in_flight(queue));
    run_until(!cv_quic_queue_has_in_flight(queue), CV_SECOND);
}

static void a_freeze_is_not_taken_for_a_round_trip(void **state)
{
    (void)state;
    end *near = dial(&world.a, address_of(&world.b), CV_LANE_CONTROL, 1);
    assert_quick_after_a_freeze(near); /* amid the handshake */
    say(near, 2 * CV_KIB);
    assert_quick_after_a_freeze(near);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(bytes_cross_a_bad_network_exactly),
        TEST(pipes_come_and_go_on_a_bad_network),
        TEST(a_small_message_overtakes_a_backlog),
        TEST(a_reply_carries_the_acknowledgement),
        TEST(a_blocked_socket_delays_and_loses_nothing),
        TEST(works_on_a_kernel_without_offload),
        TEST(stops_sending_runs_that_the_device_refuses),
        TEST(works_on_a_narrow_path),
        TEST(a_path_that_narrows_is_no_black_hole),
        TEST(replies_come_from_the_address_that_was_dialled),
        TEST(traffic_keys_are_renewed),
        TEST(the_window_follows_the_round_trip),
        TEST(a_short_path_gets_a_window_of_several_runs),
        TEST(a_freeze_is_not_taken_for_a_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

static void says_that_this_build_has_no_quic(void **state)
{
    (void)state;
    cv_link *link;
    cv_error error;
    assert_int_equal(cv_quic_create(&(cv_link_config){0}, &link, &error), COVEY_ERR_CONFIG);
    assert_contains(error.text, "no QUIC");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(says_that_this_build_has_no_quic)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
