/* What is particular to the TCP link: its port, callers that are not members, and the wire. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "link/rig.h"
#include "link/tcp/tcp.h"
#include "os/platform.h"
#include "os/sockaddr.h"
#include "os/tcp.h"

static const link_row tcp = {.name = "tcp", .create = cv_tcp_create, .socket_type = SOCK_STREAM};
static const cv_log quiet = {.level = COVEY_LOG_WARN, .rank = -1};

static void connect_to(int fd, const cv_address *address)
{
    struct sockaddr_storage storage;
    socklen_t length = cv_sockaddr_from(address, false, &storage);
    assert_int_equal(connect(fd, (struct sockaddr *)&storage, length), 0);
}

/* A plain connection to the node's listener. */
static int call(const node *callee)
{
    cv_address address = node_address(callee, CV_FAMILY_IPV4);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    connect_to(fd, &address);
    return fd;
}

/* Discards what has come, and returns whether the other end has closed. */
static bool has_ended(int fd)
{
    char bytes[256];
    ssize_t length = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    return length == 0 || (length < 0 && errno != EAGAIN);
}

static bool is_ready(int fd, short events)
{
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, 0) == 1;
}

static void talk(rig *r, node *from, node *to)
{
    end *acceptor;
    end *dialler = rig_connect(r, from, to, CV_LANE_URGENT, &acceptor);
    dialler->goal = acceptor->goal = 1000;
    rig_exchange(r, dialler, acceptor);
}

static covey_status create_on(rig *r, uint16_t port, cv_error *error)
{
    cv_link_config config = {r->a->poller, &r->a->key, &quiet, port, PATIENCE};
    cv_link *link;
    CV_TRY(cv_tcp_create(&config, &link, error));
    assert_int_equal(link->address.port, port);
    link->ops->destroy(link);
    return COVEY_OK;
}

static void a_port_in_use_is_named(void **state)
{
    rig *r = *state;
    uint16_t port = r->b->link->address.port;
    cv_error error;
    assert_int_equal(create_on(r, port, &error), COVEY_ERR_CONFIG);

    char expected[32];
    snprintf(expected, sizeof expected, "port %u is in use", port);
    assert_contains(error.text, expected);
}

static void a_port_is_free_as_soon_as_its_link_is_gone(void **state)
{
    rig *r = *state;
    uint16_t port = r->b->link->address.port;
    talk(r, r->a, r->b);
    node_destroy_link(r->b);
    RUN_UNTIL(r, r->a->dialled[0].closed);
    cv_error error;
    assert_int_equal(create_on(r, port, &error), COVEY_OK);
}

static void a_socket_joined_to_itself_is_refused_and_frees_its_port(void **state)
{
    cv_address address;
    int fd = hold_dead_port(SOCK_STREAM, &address);
    connect_to(fd, &address);
    assert_int_equal(cv_tcp_connect_result(fd), ECONNREFUSED);
    close(fd);
    cv_error error;
    assert_int_equal(create_on(*state, address.port, &error), COVEY_OK);
}

static void a_dial_that_fails_at_once_is_reported_later(void **state)
{
    rig *r = *state;
    end *dialler = node_dial(r->a, &(cv_address){.family = CV_FAMILY_LOCAL}, CV_LANE_CONTROL);
    assert_false(dialler->closed);
    assert_int_equal(r->a->link->ops->prepare_sleep(r->a->link), 0);
    RUN_UNTIL(r, dialler->closed);
    assert_int_equal(dialler->reason, CV_CLOSE_UNREACHABLE);
}

static void strangers_leave_a_member_unaffected(void **state)
{
    rig *r = *state;
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_CONTROL, &acceptor);
    int silent = call(r->b);
    close(call(r->b));

    /* Random bytes: bare, in a handshake record, and in a ClientHello. */
    static const uint8_t hello[] = {22, 3, 1, 0, 195, 1, 0, 0, 191, 3, 3};
    static const size_t framing[] = {0, 5, sizeof hello};
    rng random = {.seed = 11};
    for (size_t i = 0; i < 30; i++) {
        uint8_t bytes[200];
        for (size_t at = 0; at < sizeof bytes; at++)
            bytes[at] = at < framing[i % 3] ? hello[at] : (uint8_t)rng_next(&random);
        int garbled = call(r->b);
        assert_int_equal(send(garbled, bytes, sizeof bytes, MSG_NOSIGNAL), sizeof bytes);
        shutdown(garbled, SHUT_WR);
        RUN_UNTIL(r, has_ended(garbled));
        close(garbled);
    }

    dialler->goal = acceptor->goal = 1000;
    rig_exchange(r, dialler, acceptor);
    talk(r, r->a, r->b);
    assert_int_equal(r->b->accepts, 2);
    assert_int_equal(r->b->wrong_keys, 0);
    close(silent);
}

static void a_silent_caller_is_dropped_at_the_limit(void **state)
{
    rig *r = *state;
    cv_time limit = 100 * CV_MILLISECOND, start = cv_clock_now();
    node *hasty = rig_add_node(r, &r->a->key, limit);
    int silent = call(hasty);
    while (!has_ended(silent))
        assert_true(node_turn_or_sleep(hasty, start + PATIENCE));
    assert_true(cv_clock_now() - start >= limit);
    close(silent);
}

/* Returns the old limit. */
static rlim_t limit_descriptors(rlim_t most)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    rlim_t old = limit.rlim_cur;
    limit.rlim_cur = most;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    return old;
}

static void a_crowd_is_bounded_and_makes_way_for_a_member(void **state)
{
    enum {
        ROOM = 32,
        CROWD = ROOM + 8
    };
    rig *r = *state;
    rlim_t usual = limit_descriptors((rlim_t)2 * ROOM);
    node *host = rig_add_node(r, &r->a->key, 2 * PATIENCE);
    limit_descriptors(usual);

    int crowd[CROWD];
    for (int i = 0; i < CROWD; i++)
        crowd[i] = call(host);
    int before = count_descriptors();
    talk(r, r->a, host);
    assert_in_range(count_descriptors() - before, 2, ROOM + 2);
    RUN_UNTIL(r, has_ended(crowd[0]));
    for (int i = 0; i < CROWD; i++)
        close(crowd[i]);
}

static void running_out_of_descriptors_neither_spins_nor_lasts(void **state)
{
    if (CV_PORTABLE)
        skip(); /* under a limit of no descriptors, poll itself is refused */
    rig *r = *state;
    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    end *dialler = node_dial(r->a, &address, CV_LANE_CONTROL);
    dialler->goal = 1;
    cv_poller_sleep(r->b->poller, cv_clock_now() + PATIENCE);

    rlim_t usual = limit_descriptors(0);
    bool tried = cv_poller_dispatch(r->b->poller);
    bool tried_again = cv_poller_dispatch(r->b->poller);
    cv_pipe *pipe;
    cv_error error;
    covey_status status = r->a->link->ops->dial(r->a->link, &address, CV_LANE_BULK, &pipe, &error);
    limit_descriptors(usual);

    assert_true(tried);
    assert_false(tried_again);
    assert_int_equal(status, COVEY_ERR_RESOURCE);
    assert_true(r->b->link->ops->prepare_sleep(r->b->link) < CV_NEVER);
    RUN_UNTIL(r, r->b->accepted[0].got.length == 1);
}

static void another_kind_of_server_is_not_a_wrong_key(void **state)
{
    rig *r = *state;
    cv_address address;
    int listener = hold_dead_port(SOCK_STREAM, &address);
    assert_int_equal(listen(listener, 1), 0);
    end *dialler = node_dial(r->a, &address, CV_LANE_CONTROL);

    int fd = accept(listener, NULL, NULL);
    static const char reply[] = "HTTP/1.1 400 Bad Request\r\n\r\n";
    assert_int_equal(send(fd, reply, sizeof reply, MSG_NOSIGNAL), sizeof reply);
    shutdown(fd, SHUT_WR);
    RUN_UNTIL(r, dialler->closed);
    assert_int_equal(dialler->reason, CV_CLOSE_BROKEN);
    assert_false(dialler->opened);
    close(fd);
    close(listener);
}

/* GnuTLS changes keys by itself after 2^24 records, which a long job reaches. */
static void a_pipe_outlives_a_key_update(void **state)
{
    rig *r = *state;
    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    cv_tls_context context;
    cv_tls tls;
    cv_error error;
    const char *detail;
    int fd;
    assert_int_equal(cv_tls_context_init(&context, CV_TLS_STREAM, &r->b->key, &error), COVEY_OK);
    assert_int_equal(cv_tls_init(&tls, &context, CV_TLS_CLIENT, &error), COVEY_OK);
    assert_int_equal(cv_tcp_connect(&address, &fd), 0);
    RUN_UNTIL(r, cv_tls_handshake(&tls, fd, &detail) == CV_TLS_DONE);

    end *acceptor = &r->b->accepted[0];
    assert_int_equal(gnutls_record_send(tls.session, "old ", 4), 4);
    assert_int_equal(gnutls_session_key_update(tls.session, GNUTLS_KU_PEER), 0);
    assert_int_equal(gnutls_record_send(tls.session, "new", 4), 4);
    RUN_UNTIL(r, acceptor->got.length == 8);
    assert_string_equal((char *)acceptor->got.bytes, "old new");

    char answer[8];
    assert_int_equal(end_write_bytes(acceptor, "answer", 7), 7);
    RUN_UNTIL(r, gnutls_record_recv(tls.session, answer, sizeof answer) == 7);
    assert_string_equal(answer, "answer");
    cv_tls_deinit(&tls);
    cv_tls_context_deinit(&context);
    close(fd);
}

/* The key under which the end reads, and how many records it has read under it. */
static uint64_t read_state(const end *self, uint8_t key[16])
{
    gnutls_datum_t cipher_key;
    uint8_t number[8];
    gnutls_session_t session = cv_tcp_pipe_of(self->pipe)->tls.session;
    assert_int_equal(gnutls_record_get_state(session, 1, NULL, NULL, &cipher_key, number), 0);
    memcpy(key, cipher_key.data, 16);
    uint64_t records = 0;
    for (size_t i = 0; i < sizeof number; i++)
        records = records << 8 | number[i];
    return records;
}

static void traffic_keys_are_renewed(void **state)
{
    rig *r = *state;
    enum {
        LIMIT = 20
    };
    end *ends[2];
    ends[0] = rig_connect(r, r->a, r->b, CV_LANE_BULK, &ends[1]);
    for (int round = 0; round < 6; round++) {
        end *sender = ends[round % 2], *receiver = ends[1 - round % 2];
        CV_CONTAINER(sender->node->link, cv_tcp_link, base)->tls.renew_after = LIMIT;
        uint8_t before[16], after[16];
        read_state(receiver, before);
        for (int i = 0; i <= LIMIT; i++) {
            assert_int_equal(end_write(sender, 100), 100);
            rig_exchange(r, sender, receiver);
            assert_in_range(read_state(receiver, after), 1, LIMIT);
        }
        assert_memory_not_equal(before, after, sizeof after);
    }
}

/* Its records are well formed, and never finish the message that the first one starts. */
static void a_stranger_has_a_budget_of_bytes(void **state)
{
    rig *r = *state;
    int fd = call(r->b);
    uint8_t record[5 + 1024] = {22, 3, 3, 4, 0, 1, 0x01, 0x00, 0x00};
    for (size_t sent = 0; sent <= CV_TLS_BUDGET; sent += sizeof record) {
        send(fd, record, sizeof record, MSG_NOSIGNAL);
        memset(record + 5, 0, 4);
    }
    cv_time limit = cv_clock_now() + PATIENCE / 2; /* well before the time for a handshake is up */
    while (!has_ended(fd))
        rig_turn(r, limit, "the end of the stranger");
    close(fd);
    talk(r, r->a, r->b);
}

static void large_clear_payloads_land_in_place(void **state)
{
    rig *r = *state;
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
    rig_go_clear(r, dialler, acceptor);
    end_offer_landing(acceptor);
    dialler->goal = 8 * CV_MIB;
    rig_exchange(r, dialler, acceptor);
    assert_true(acceptor->landed > 0);
}

/* A test relay on loopback between a's pipe and b's. It keeps what it passes on. */
typedef struct relay {
    int fds[2]; /* towards a, towards b */
    end *dialler, *acceptor;
    size_t step;    /* the most bytes that it passes on in one turn */
    size_t flip_at; /* the place in `seen` of a byte to spoil; 0: none */
    size_t length;
    uint8_t seen[16 * CV_KIB];
} relay;

/* Returns true, so that it can lead a condition. */
static bool relay_turn(relay *self)
{
    for (int from = 0; from < 2; from++) {
        uint8_t *bytes = self->seen + self->length;
        size_t room = cv_min(self->step, sizeof self->seen - self->length);
        ssize_t length = recv(self->fds[from], bytes, room, MSG_DONTWAIT);
        if (length <= 0)
            continue;
        if (self->flip_at != 0 && self->flip_at - self->length < (size_t)length)
            self->seen[self->flip_at] ^= 1;
        assert_int_equal(send(self->fds[1 - from], bytes, (size_t)length, MSG_NOSIGNAL), length);
        self->length += (size_t)length;
    }
    return true;
}

static void relay_start(relay *self, rig *r, size_t step)
{
    cv_address address, caller, target = node_address(r->b, CV_FAMILY_IPV4);
    int listener = hold_dead_port(SOCK_STREAM, &address);
    assert_int_equal(listen(listener, 1), 0);
    *self = (relay){.step = step, .acceptor = &r->b->accepted[r->b->accepts]};
    self->dialler = node_dial(r->a, &address, CV_LANE_BULK);
    self->dialler->goal = 1;
    assert_int_equal(cv_tcp_accept(listener, &self->fds[0], &caller), 0);
    assert_int_equal(cv_tcp_connect(&target, &self->fds[1]), 0);
    close(listener);
    RUN_UNTIL(r, is_ready(self->fds[1], POLLOUT));
    RUN_UNTIL(r, relay_turn(self) && self->acceptor->got.length == 1);
}

static void relay_stop(relay *self)
{
    close(self->fds[0]);
    close(self->fds[1]);
}

/* Sends `text` through the relay, and returns whether the relay could read it. */
static bool relay_reads(relay *self, rig *r, end *from, end *to, const char *text)
{
    size_t length = strlen(text);
    assert_int_equal(end_write_bytes(from, text, length), length);
    RUN_UNTIL(r, relay_turn(self) && to->got.length == from->sent.length);
    assert_memory_equal(to->got.bytes, from->sent.bytes, from->sent.length);
    return memmem(self->seen, self->length, text, length) != NULL;
}

static void the_wire_is_unreadable_until_both_go_clear(void **state)
{
    /* Small steps cut the handshake, the records and the change to clear at every byte. */
    static const size_t steps[] = {1, 7, 4096};
    rig *r = *state;
    for (size_t i = 0; i < CV_COUNT_OF(steps); i++) {
        relay wire;
        relay_start(&wire, r, steps[i]);
        end *dialler = wire.dialler, *acceptor = wire.acceptor;
        assert_false(relay_reads(&wire, r, dialler, acceptor, "a private greeting"));
        assert_false(relay_reads(&wire, r, acceptor, dialler, "a private remark"));

        end_answer_and_go_clear(acceptor, dialler);
        assert_true(relay_reads(&wire, r, acceptor, dialler, "right behind the answer"));
        assert_true(relay_reads(&wire, r, dialler, acceptor, "a public reply"));
        assert_null(memmem(wire.seen, wire.length, r->a->key.secret, CV_KEY_BYTES));
        relay_stop(&wire);
    }
}

static void a_spoilt_record_breaks_the_pipe_and_is_not_delivered(void **state)
{
    rig *r = *state;
    relay wire;
    relay_start(&wire, r, 4096);
    wire.flip_at = wire.length + 50;
    end_write(wire.dialler, 100);
    RUN_UNTIL(r, relay_turn(&wire) && wire.acceptor->closed);
    assert_int_equal(wire.acceptor->reason, CV_CLOSE_BROKEN);
    assert_int_equal(wire.acceptor->got.length, 1);
    relay_stop(&wire);
}

static void last_words_arrive_before_the_close(void **state)
{
    rig *r = *state;
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_CONTROL, &acceptor);
    end_write(dialler, 500);
    end_close(dialler);
    for (int i = 0; i < 3; i++)
        end_write(acceptor, 10);
    RUN_UNTIL(r, acceptor->closed);
    assert_int_equal(acceptor->got.length, 501);
}

int main(void)
{
#define CASE(name)                                                                                 \
    cmocka_unit_test_prestate_setup_teardown(name, rig_setup, rig_teardown, (void *)&tcp)
    const struct CMUnitTest cases[] = {
        CASE(a_port_in_use_is_named),
        CASE(a_port_is_free_as_soon_as_its_link_is_gone),
        CASE(a_socket_joined_to_itself_is_refused_and_frees_its_port),
        CASE(a_dial_that_fails_at_once_is_reported_later),
        CASE(strangers_leave_a_member_unaffected),
        CASE(a_silent_caller_is_dropped_at_the_limit),
        CASE(a_crowd_is_bounded_and_makes_way_for_a_member),
        CASE(running_out_of_descriptors_neither_spins_nor_lasts),
        CASE(another_kind_of_server_is_not_a_wrong_key),
        CASE(a_pipe_outlives_a_key_update),
        CASE(traffic_keys_are_renewed),
        CASE(a_stranger_has_a_budget_of_bytes),
        CASE(large_clear_payloads_land_in_place),
        CASE(the_wire_is_unreadable_until_both_go_clear),
        CASE(a_spoilt_record_breaks_the_pipe_and_is_not_delivered),
        CASE(last_words_arrive_before_the_close),
    };
    return cmocka_run_group_tests(cases, NULL, NULL);
}
