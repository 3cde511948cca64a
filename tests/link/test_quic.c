/*
 * What is particular to the QUIC link: bad networks, strangers, and peers that vanish.
 *
 * Real links talk over loopback on one thread. Test doubles below stand in for the clock, so that
 * long limits pass at once whatever the machine's load, and sit in front of two socket calls.
 */
#include "link/links.h"
#include "support/test.h"

#if CV_HAVE_QUIC

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/quic/state.h"
#include "link/udp_relay.h"
#include "os/clock.h"

#define HANDSHAKE_LIMIT (20 * CV_SECOND)
#define PATTERN_BYTES 65521

/* One end of a pipe. It sends the pattern over and over, and expects the same. */
typedef struct end {
    cv_pipe *pipe;
    size_t to_send, sent, received;
    bool opened, closed;
    cv_close_reason reason;
} end;

typedef struct node {
    cv_poller *poller;
    cv_link *link;
    bool stopped;
    size_t answer; /* bytes that it sends on each pipe that it accepts */
    end *accepted; /* the latest */
} node;

static struct world {
    cv_time now;
    cv_time lag; /* added to each step */
    rng generator;
    uint8_t pattern[PATTERN_BYTES];
    node a, b, c;
    udp_relay relay;
    end ends[1024];
    size_t end_count;

    struct {
        int muted;           /* what this descriptor sends is lost; 0: none */
        unsigned blockage;   /* the chance that a send would block */
        bool lacks_offload;  /* as an old kernel */
        bool refuses_runs;   /* as a device that cannot compute checksums */
        size_t runs, blocks; /* counted */
    } kernel;
} world;

static bool chance(unsigned percent)
{
    return rng_below(&world.generator, 100) < percent;
}

cv_time cv_clock_now(void)
{
    return world.now;
}

void cv_clock_sleep(cv_time duration)
{
    world.now += duration;
}

static int fail_with(int code)
{
    errno = code;
    return -1;
}

int setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
    if (level == IPPROTO_UDP && world.kernel.lacks_offload)
        return fail_with(ENOPROTOOPT);
    return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    bool is_run = message->msg_iov->iov_len > CV_QUIC_PACKET_BYTES;
    world.kernel.runs += is_run;
    if (fd == world.kernel.muted)
        return (ssize_t)message->msg_iov->iov_len;
    if (is_run && world.kernel.refuses_runs)
        return fail_with(EIO);
    if (chance(world.kernel.blockage)) {
        world.kernel.blocks++;
        return fail_with(EAGAIN);
    }
    return syscall(SYS_sendmsg, fd, message, flags);
}

static void send_more(cv_pipe *pipe)
{
    end *self = pipe->user;
    while (self->sent < self->to_send) {
        size_t at = self->sent % PATTERN_BYTES;
        size_t length = 1 + rng_below(&world.generator, PATTERN_BYTES - at);
        struct iovec piece = {world.pattern + at, cv_min(length, self->to_send - self->sent)};
        size_t taken = pipe->link->ops->write(pipe, &piece, 1);
        self->sent += taken;
        if (taken < piece.iov_len)
            return;
    }
}

static end *new_end(cv_pipe *pipe, size_t to_send)
{
    assert_true(world.end_count < CV_COUNT_OF(world.ends));
    end *self = &world.ends[world.end_count++];
    *self = (end){.pipe = pipe, .to_send = to_send};
    pipe->user = self;
    return self;
}

static void on_opened(void *owner, cv_pipe *pipe)
{
    node *host = owner;
    if (!pipe->user)
        host->accepted = new_end(pipe, host->answer);
    ((end *)pipe->user)->opened = true;
    send_more(pipe);
}

static void on_received(cv_pipe *pipe, const void *bytes, size_t length)
{
    end *self = pipe->user;
    assert_false(self->closed);
    for (size_t done = 0, part; done < length; done += part, self->received += part) {
        size_t at = self->received % PATTERN_BYTES;
        part = cv_min(length - done, PATTERN_BYTES - at);
        assert_true(memcmp((const uint8_t *)bytes + done, world.pattern + at, part) == 0);
    }
}

static void on_closed(cv_pipe *pipe, cv_close_reason reason, const char *detail)
{
    end *self = pipe->user;
    assert_false(self->closed);
    assert_true(strlen(detail) > 0);
    self->closed = true;
    self->reason = reason;
}

static void on_wrong_key(void *owner, const cv_address *caller)
{
    (void)owner;
    fail_msg("%s was taken for a caller with another key", cv_address_format(caller).text);
}

static covey_status try_start(node *host, uint16_t port, cv_error *error)
{
    static const cv_key key = {.secret = "thirty-two bytes for these tests"};
    static const cv_log log = {0};
    static const cv_link_events events = {.opened = on_opened,
                                          .received = on_received,
                                          .writable = send_more,
                                          .closed = on_closed,
                                          .wrong_key = on_wrong_key};
    if (!host->poller)
        CV_TRY(cv_poller_create(&host->poller, error));
    cv_link_config config = {host->poller, &key, &log, port, HANDSHAKE_LIMIT};
    CV_TRY(cv_quic_create(&config, &host->link, error));
    host->link->events = &events;
    host->link->owner = host;
    return COVEY_OK;
}

static void start(node *host)
{
    cv_error error;
    if (try_start(host, 0, &error) != COVEY_OK)
        fail_msg("%s", error.text);
}

static void destroy(node *host)
{
    if (host->link)
        host->link->ops->destroy(host->link);
    host->link = NULL;
}

static cv_quic_link *inside(const node *host)
{
    return CV_CONTAINER(host->link, cv_quic_link, link);
}

/* As if its process had been killed. */
static void vanish(node *host)
{
    world.kernel.muted = inside(host)->udp.fd;
    destroy(host);
    world.kernel.muted = 0;
}

static cv_address address_of(const node *host)
{
    return cv_address_loopback(CV_FAMILY_IPV4, host->link->address.port);
}

/* A turn for everyone. When nobody has work, time moves on to the first timer. */
static void step(void)
{
    node *hosts[] = {&world.a, &world.b, &world.c};
    cv_time due = world.now + 100 * CV_MILLISECOND;
    bool worked = false;
    for (size_t i = 0; i < CV_COUNT_OF(hosts); i++) {
        cv_link *link = hosts[i]->link;
        if (!link || hosts[i]->stopped)
            continue;
        worked |= cv_poller_dispatch(hosts[i]->poller);
        worked |= link->ops->poll(link, world.now);
        link->ops->flush(link);
        due = cv_min(due, link->ops->prepare_sleep(link));
    }
    worked |= udp_relay_step(&world.relay);
    world.now = cv_max(world.now + 50 * CV_MICROSECOND, worked ? 0 : due) + world.lag;
}

#define run_until(condition, limit)                                                                \
    for (cv_time give_up = world.now + (limit); !(condition); step())                              \
    assert_true(world.now < give_up)

static void run_for(cv_time duration)
{
    for (cv_time stop = world.now + duration; world.now < stop;)
        step();
}

static end *dial(node *host, cv_address address, cv_lane lane, size_t to_send)
{
    cv_pipe *pipe;
    cv_error error;
    assert_int_equal(host->link->ops->dial(host->link, &address, lane, &pipe, &error), COVEY_OK);
    return new_end(pipe, to_send);
}

static void say(end *self, size_t bytes)
{
    assert_false(self->closed);
    self->to_send += bytes;
    send_more(self->pipe);
}

static void hang_up(end *self)
{
    self->pipe->link->ops->close(self->pipe);
    self->closed = true;
}

/* Opens a pipe from a to b, which is also `*far`, and waits until it is idle. */
static end *open_pipe(cv_address address, cv_lane lane, end **far)
{
    world.b.accepted = NULL;
    end *near = dial(&world.a, address, lane, 1);
    run_until(world.b.accepted, HANDSHAKE_LIMIT);
    *far = world.b.accepted;
    run_for(200 * CV_MILLISECOND);
    return near;
}

/* Moves `bytes` each way on every lane between a and b. */
static void exchange(cv_address address, size_t bytes)
{
    size_t first = world.end_count;
    world.b.answer = bytes;
    for (int lane = 0; lane < CV_LANES; lane++)
        dial(&world.a, address, (cv_lane)lane, bytes);
    for (size_t i = first; i < first + (size_t)2 * CV_LANES; i++) {
        run_until(world.ends[i].received >= bytes || world.ends[i].closed, 600 * CV_SECOND);
        assert_int_equal(world.ends[i].received, bytes);
    }
    world.b.answer = 0;
}

static int set_up(void **state)
{
    (void)state;
    memset(&world, 0, sizeof world);
    world.now = CV_SECOND;
    world.generator.seed = 1;
    for (size_t i = 0; i < PATTERN_BYTES; i++)
        world.pattern[i] = (uint8_t)rng_next(&world.generator);
    start(&world.a);
    start(&world.b);
    udp_relay_start(&world.relay, address_of(&world.b));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    node *hosts[] = {&world.a, &world.b, &world.c};
    for (size_t i = 0; i < CV_COUNT_OF(hosts); i++) {
        destroy(hosts[i]);
        if (hosts[i]->poller)
            cv_poller_destroy(hosts[i]->poller);
    }
    udp_relay_stop(&world.relay);
    return 0;
}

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

static cv_quic_connection *only_connection(const node *host)
{
    return CV_CONTAINER(inside(host)->connections.next, cv_quic_connection, in_link);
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

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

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
        TEST(garbage_is_ignored),
        TEST(strangers_are_bounded_in_number_and_time),
        TEST(a_port_in_use_is_named),
        TEST(a_killed_peer_is_refused_and_costs_others_nothing),
        TEST(an_idle_pipe_lasts_and_a_cut_one_ends),
        TEST(a_stopped_peer_resumes),
        TEST(a_dial_is_not_stuck_on_a_forgotten_connection),
        TEST(a_restarted_listener_disowns_the_connection_at_once),
        TEST(a_reset_from_another_member_is_ignored),
        TEST(traffic_keys_are_renewed),
        TEST(the_window_follows_the_round_trip),
        TEST(a_stranger_has_a_budget_of_bytes),
        TEST(a_lost_goodbye_is_repeated),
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
