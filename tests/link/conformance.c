#include "link/conformance.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHORT_LIMIT (100 * CV_MILLISECOND)

static size_t plenty(const rig *r, size_t mebibytes)
{
    return mebibytes * CV_MIB / (r->row->slow ? 4 : 1);
}

/* A fresh pipe's round trip takes both nodes through any event that was already on its way. */
static void flush_events(rig *r)
{
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
    acceptor->goal = 1;
    rig_exchange(r, dialler, acceptor);
}

static void echo(end *self)
{
    end_write_bytes(self, self->got.bytes + self->sent.length,
                    self->got.length - self->sent.length);
}

static void talk_over(rig *r, cv_family family)
{
    cv_address address = node_address(r->b, family);
    for (cv_lane lane = 0; lane < CV_LANES; lane++) {
        end *acceptor;
        end *dialler = rig_connect_via(r, r->a, &address, r->b, lane, &acceptor);
        dialler->goal = acceptor->goal = 100;
        rig_exchange(r, dialler, acceptor);
        if (r->row->socket_type) {
            assert_int_equal(dialler->pipe->remote.port, address.port);
            assert_true(cv_address_same_host(&acceptor->pipe->remote, &address));
        }
    }
    assert_int_equal(r->b->accepts, CV_LANES);
    assert_int_equal(r->a->accepts, 0);
}

static void every_lane_opens(void **state)
{
    talk_over(*state, CV_FAMILY_IPV4);
}

static void every_lane_opens_over_ipv6(void **state)
{
    rig *r = *state;
    if (!r->row->socket_type || !host_has_ipv6())
        skip();
    talk_over(r, CV_FAMILY_IPV6);
}

static void bytes_arrive_intact_both_ways(void **state)
{
    rig *r = *state;
    for (cv_lane lane = 0; lane < CV_LANES; lane++) {
        end *acceptor;
        end *dialler = rig_connect(r, r->a, r->b, lane, &acceptor);
        dialler->goal = acceptor->goal = plenty(r, lane == CV_LANE_BULK ? 12 : 1);
        rig_exchange(r, dialler, acceptor);
    }
}

static void small_writes_arrive_one_by_one(void **state)
{
    rig *r = *state;
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_URGENT, &acceptor);
    for (size_t size = 1; size <= 300; size++) {
        end *writer = size % 3 ? dialler : acceptor;
        assert_int_equal(end_write(writer, size), size);
        rig_exchange(r, dialler, acceptor);
    }
}

static void bytes_land_only_where_offered(void **state)
{
    rig *r = *state;
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
    end_offer_landing(dialler);
    end_offer_landing(acceptor);
    dialler->goal = acceptor->goal = plenty(r, 4);
    rig_exchange(r, dialler, acceptor);
}

static void a_full_pipe_becomes_writable(void **state)
{
    rig *r = *state;
    end *ends[2];
    ends[0] = rig_connect(r, r->a, r->b, CV_LANE_BULK, &ends[1]);
    for (int i = 0; i < 2; i++) {
        end_fill(ends[i]);
        RUN_UNTIL(r, !ends[i]->blocked);
        ends[i]->goal = ends[i]->sent.length + CV_MIB;
        rig_exchange(r, ends[0], ends[1]);
    }
}

static void a_small_write_overtakes_a_backlog(void **state)
{
    rig *r = *state;
    end *bulk_in, *urgent_in;
    end *bulk = rig_connect(r, r->a, r->b, CV_LANE_BULK, &bulk_in);
    end *urgent = rig_connect(r, r->a, r->b, CV_LANE_URGENT, &urgent_in);
    end_fill(bulk);
    bulk->goal = bulk->sent.length + 32 * CV_MIB;

    assert_int_equal(end_write(urgent, 64), 64);
    rig_exchange(r, urgent, urgent_in);
    assert_true(bulk->sent.length < bulk->goal);

    bulk->goal = 0;
    rig_exchange(r, bulk, bulk_in);
}

static void a_close_is_seen_and_spares_other_pipes(void **state)
{
    rig *r = *state;
    end *spared_in;
    end *spared = rig_connect(r, r->a, r->b, CV_LANE_CONTROL, &spared_in);
    for (int i = 0; i < 2; i++) {
        end *ends[2];
        ends[0] = rig_connect(r, r->a, r->b, CV_LANE_BULK, &ends[1]);
        end_close(ends[i]);
        RUN_UNTIL(r, ends[1 - i]->closed);
        assert_int_equal(ends[1 - i]->reason, CV_CLOSE_BROKEN);
    }
    spared->goal = spared_in->goal = 1000;
    rig_exchange(r, spared, spared_in);
}

static void a_blocked_writer_learns_of_a_close(void **state)
{
    rig *r = *state;
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
    end_fill(dialler);
    end_close(acceptor);
    dialler->goal = dialler->sent.length + 64 * CV_MIB;
    RUN_UNTIL(r, dialler->closed);
}

static void no_event_follows_a_close(void **state)
{
    rig *r = *state;
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
    end_fill(dialler);
    end_write(acceptor, 1000);
    node_turn(r->b);
    end_close(dialler);
    RUN_UNTIL(r, acceptor->closed);
    flush_events(r);
    assert_int_equal(dialler->got.length, 0);
    assert_false(dialler->closed);
}

static void a_dial_can_be_closed_at_any_stage(void **state)
{
    rig *r = *state;
    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    for (int turns = 0; turns < 6; turns++) {
        end *dialler = node_dial(r->a, &address, CV_LANE_URGENT);
        for (int i = 0; i < turns; i++)
            node_turn(i % 2 ? r->b : r->a);
        assert_false(dialler->closed);
        end_close(dialler);
    }

    r->b->on.received = echo;
    end *dialler = node_dial(r->a, &address, CV_LANE_URGENT);
    dialler->goal = 1;
    RUN_UNTIL(r, dialler->got.length == 1);
}

static void write_ten(end *self)
{
    end_write(self, 10);
}

static void write_up_to_awaited(end *self)
{
    while (!self->blocked && self->sent.length < self->awaited)
        end_write(self, cv_min(self->awaited - self->sent.length, CV_MIB));
}

static void handlers_may_write(void **state)
{
    rig *r = *state;
    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    r->a->on.opened = write_ten;
    r->b->on.received = echo;
    end *dialler = node_dial(r->a, &address, CV_LANE_BULK);
    RUN_UNTIL(r, dialler->got.length == 10);
    assert_memory_equal(dialler->got.bytes, dialler->sent.bytes, 10);

    end *acceptor = &r->b->accepted[0];
    acceptor->on.received = NULL;
    end_fill(dialler);
    dialler->awaited = dialler->sent.length + plenty(r, 4);
    dialler->on.writable = write_up_to_awaited;
    RUN_UNTIL(r, dialler->sent.length == dialler->awaited);
    rig_exchange(r, dialler, acceptor);
}

static void a_handler_may_close_its_own_pipe(void **state)
{
    rig *r = *state;
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
    acceptor->on.received = end_close;
    end_fill(dialler);
    RUN_UNTIL(r, dialler->closed);

    dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
    dialler->on.writable = end_close;
    end_fill(dialler);
    RUN_UNTIL(r, acceptor->closed);

    dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
    acceptor->on.closed = end_close;
    end_close(dialler);
    RUN_UNTIL(r, acceptor->closed);

    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    r->b->on.opened = end_close;
    dialler = node_dial(r->a, &address, CV_LANE_URGENT);
    dialler->goal = 100;
    RUN_UNTIL(r, dialler->closed);

    dialler = node_dial(r->a, &address, CV_LANE_URGENT);
    dialler->on.opened = end_close;
    RUN_UNTIL(r, dialler->opened);
}

static void close_all_accepted(end *self)
{
    for (end *each = self->node->accepted; each < self->node->accepted + self->node->accepts;
         each++)
        if (each->pipe)
            end_close(each);
}

static void a_handler_may_close_other_pipes(void **state)
{
    rig *r = *state;
    end *diallers[4], *acceptors[4];
    for (int i = 0; i < 4; i++)
        diallers[i] = rig_connect(r, r->a, r->b, CV_LANE_URGENT, &acceptors[i]);
    for (int i = 0; i < 4; i++) {
        acceptors[i]->on.received = close_all_accepted;
        end_write(diallers[i], 100);
    }

    int heard = 0;
    for (int i = 0; i < 4; i++) {
        RUN_UNTIL(r, diallers[i]->closed);
        heard += acceptors[i]->got.length > 1;
    }
    assert_int_equal(heard, 1);
}

static void dial_again(end *self)
{
    node_dial(self->node, &self->pipe->remote, self->pipe->lane)->goal = 1;
}

static void a_handler_may_dial(void **state)
{
    rig *r = *state;
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_URGENT, &acceptor);
    dialler->pipe->remote = node_address(r->b, CV_FAMILY_IPV4);
    dialler->on.closed = dial_again;
    end_close(acceptor);
    RUN_UNTIL(r, r->b->accepts == 2);
    rig_exchange(r, &r->a->dialled[1], &r->b->accepted[1]);
}

static void a_dial_to_nobody_is_refused(void **state)
{
    rig *r = *state;
    cv_address address = r->b->link->address;
    node_destroy_link(r->b);
    int held = r->row->socket_type ? hold_dead_port(r->row->socket_type, &address) : -1;

    end *dialler = node_dial(r->a, &address, CV_LANE_CONTROL);
    RUN_UNTIL(r, dialler->closed);
    if (held >= 0)
        close(held);
    assert_int_equal(dialler->reason, CV_CLOSE_REFUSED);
    assert_false(dialler->opened);
}

static void a_wrong_key_is_named_at_both_ends(void **state)
{
    rig *r = *state;
    cv_key key = r->b->key;
    key.secret[CV_KEY_BYTES - 1] ^= 1;
    node *outsider = rig_add_node(r, &key, PATIENCE);

    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    end *dialler = node_dial(outsider, &address, CV_LANE_CONTROL);
    dialler->goal = 100;
    RUN_UNTIL(r, dialler->closed && r->b->wrong_keys > 0);
    assert_int_equal(dialler->reason, CV_CLOSE_WRONG_KEY);
    assert_false(dialler->opened);

    flush_events(r);
    assert_int_equal(r->b->accepts, 1);
    assert_int_equal(outsider->wrong_keys, 0);
}

static void a_dial_to_a_frozen_peer_ends_at_the_limit(void **state)
{
    rig *r = *state;
    cv_time start = cv_clock_now();
    node *hasty = rig_add_node(r, &r->b->key, SHORT_LIMIT);
    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    end *dialler = node_dial(hasty, &address, CV_LANE_CONTROL);
    while (!dialler->closed)
        assert_true(node_turn_or_sleep(hasty, start + PATIENCE));
    assert_true(cv_clock_now() - start >= SHORT_LIMIT);
    assert_int_equal(dialler->reason, CV_CLOSE_BROKEN);
    assert_false(dialler->opened);
}

static void a_destroyed_link_is_seen_by_its_peer(void **state)
{
    rig *r = *state;
    end *at_a, *at_b;
    end *from_a = rig_connect(r, r->a, r->b, CV_LANE_CONTROL, &at_b);
    end *from_b = rig_connect(r, r->b, r->a, CV_LANE_BULK, &at_a);
    cv_address address = node_address(r->a, CV_FAMILY_IPV4);
    end *unfinished = node_dial(r->b, &address, CV_LANE_URGENT);

    node_destroy_link(r->b);
    end_write(from_a, 100);
    end_write(from_a, 100);
    RUN_UNTIL(r, from_a->closed && at_a->closed);
    assert_false(at_b->closed || from_b->closed || unfinished->closed);
}

static void both_ends_dial_at_once(void **state)
{
    rig *r = *state;
    cv_address a = node_address(r->a, CV_FAMILY_IPV4), b = node_address(r->b, CV_FAMILY_IPV4);
    end *from_a = node_dial(r->a, &b, CV_LANE_URGENT);
    end *from_b = node_dial(r->b, &a, CV_LANE_URGENT);
    from_a->goal = from_b->goal = 100 * CV_KIB;
    RUN_UNTIL(r, r->a->accepts == 1 && r->b->accepts == 1);
    r->a->accepted[0].goal = r->b->accepted[0].goal = 100 * CV_KIB;
    rig_exchange(r, from_a, &r->b->accepted[0]);
    rig_exchange(r, from_b, &r->a->accepted[0]);
}

static void many_pipes_keep_their_bytes_apart(void **state)
{
    rig *r = *state;
    int pipes = r->row->most_pipes ? r->row->most_pipes : 12;
    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    r->b->on.received = echo;
    for (int i = 0; i < pipes; i++)
        node_dial(r->a, &address, (cv_lane)(i % CV_LANES))->goal = 100 + (size_t)i;
    for (end *dialler = r->a->dialled; dialler < r->a->dialled + pipes; dialler++) {
        RUN_UNTIL(r, dialler->got.length == dialler->goal);
        assert_memory_equal(dialler->got.bytes, dialler->sent.bytes, dialler->goal);
    }
}

static bool can_sleep(node *self)
{
    return !node_turn(self) && self->link->ops->prepare_sleep(self->link) > cv_clock_now();
}

static void an_idle_link_lets_its_user_sleep(void **state)
{
    rig *r = *state;
    end *acceptor;
    end *dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
    end_fill(dialler);
    rig_exchange(r, dialler, acceptor);
    RUN_UNTIL(r, can_sleep(r->a) && can_sleep(r->b));
    assert_false(dialler->blocked);
}

/* The sleepers trade single bytes, so that each waits for data; then the dialler sends far more
 * than a pipe holds, so that it waits for room; then it closes. */
#define VOLLEYS 300

static size_t flood;

static void serve_volley(end *self)
{
    if (self->got.length <= VOLLEYS)
        self->goal = self->got.length + 1 + (self->got.length == VOLLEYS ? flood : 0);
    else
        end_close(self);
}

static void return_volley(end *self)
{
    self->goal = cv_min(self->got.length, VOLLEYS) + (self->got.length == VOLLEYS + 1 + flood);
}

static void *sleep_until_closed(void *argument)
{
    node *self = argument;
    cv_time deadline = cv_clock_now() + PATIENCE;
    while (!self->accepted[0].closed)
        if (!node_turn_or_sleep(self, deadline))
            return NULL;
    return self;
}

static void sleepers_are_woken(void **state)
{
    rig *r = *state;
    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    flood = plenty(r, 16);
    r->a->on.received = serve_volley;
    r->b->on.received = return_volley;
    end *dialler = node_dial(r->a, &address, CV_LANE_BULK);
    dialler->goal = 1;

    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, sleep_until_closed, r->b), 0);
    cv_time deadline = cv_clock_now() + PATIENCE;
    bool woken = true;
    while (woken && dialler->pipe)
        woken = node_turn_or_sleep(r->a, deadline);
    void *peer_woken;
    pthread_join(thread, &peer_woken);

    assert_true(woken);
    assert_non_null(peer_woken);
    assert_int_equal(r->b->accepted[0].got.length, VOLLEYS + 1 + flood);
}

static void go_clear_loses_nothing(void **state)
{
    rig *r = *state;
    if (!r->a->link->ops->go_clear)
        skip();
    /* The second time, encrypted bytes are still waiting for room when the acceptor goes clear. */
    for (int backlog = 0; backlog < 2; backlog++) {
        end *acceptor;
        end *dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
        if (backlog)
            end_fill(acceptor);
        rig_go_clear(r, dialler, acceptor);
        end_offer_landing(dialler);
        dialler->goal = acceptor->goal = acceptor->sent.length + 6 * CV_MIB;
        rig_exchange(r, dialler, acceptor);
    }
}

static int count_inheritable_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) == 0;
    return count;
}

static void descriptors_close_on_exec(void **state)
{
    rig *r = *state;
    flush_events(r);
    int with_links = count_inheritable_descriptors();
    node_destroy_link(r->a);
    node_destroy_link(r->b);
    assert_int_equal(with_links, count_inheritable_descriptors());
}

static void open_and_close(rig *r)
{
    end *acceptor;
    end_close(rig_connect(r, r->a, r->b, CV_LANE_URGENT, &acceptor));
    RUN_UNTIL(r, acceptor->closed);
}

static void closed_pipes_keep_no_descriptors(void **state)
{
    rig *r = *state;
    open_and_close(r);
    int after_one = count_descriptors();
    for (int i = 0; i < 20; i++)
        open_and_close(r);
    RUN_UNTIL(r, count_descriptors() <= after_one);
}

/* The child holds a copy of every descriptor, until `*leash` is closed. */
static pid_t fork_idle_child(int *leash)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        char byte;
        close(ends[1]);
        _exit((int)read(ends[0], &byte, 1));
    }
    close(ends[0]);
    *leash = ends[1];
    return child;
}

static void a_forked_child_hides_no_close(void **state)
{
    rig *r = *state;
    end *acceptors[2], *diallers[2];
    for (int i = 0; i < 2; i++)
        diallers[i] = rig_connect(r, r->a, r->b, CV_LANE_URGENT, &acceptors[i]);
    int leash;
    pid_t child = fork_idle_child(&leash);

    end_close(diallers[0]);
    RUN_UNTIL(r, acceptors[0]->closed);

    cv_address address = node_address(r->b, CV_FAMILY_IPV4);
    node_destroy_link(r->b);
    RUN_UNTIL(r, diallers[1]->closed);

    /* A port may have gone to someone else by now; a local name cannot have. */
    if (!r->row->socket_type) {
        end *late = node_dial(r->a, &address, CV_LANE_CONTROL);
        RUN_UNTIL(r, late->closed);
        assert_int_equal(late->reason, CV_CLOSE_REFUSED);
    }
    close(leash);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

int run_conformance(const link_row *row)
{
#define CASE(name)                                                                                 \
    cmocka_unit_test_prestate_setup_teardown(name, rig_setup, rig_teardown, (void *)row)
    const struct CMUnitTest cases[] = {
        CASE(every_lane_opens),
        CASE(every_lane_opens_over_ipv6),
        CASE(bytes_arrive_intact_both_ways),
        CASE(small_writes_arrive_one_by_one),
        CASE(bytes_land_only_where_offered),
        CASE(a_full_pipe_becomes_writable),
        CASE(a_small_write_overtakes_a_backlog),
        CASE(a_close_is_seen_and_spares_other_pipes),
        CASE(a_blocked_writer_learns_of_a_close),
        CASE(no_event_follows_a_close),
        CASE(a_dial_can_be_closed_at_any_stage),
        CASE(handlers_may_write),
        CASE(a_handler_may_close_its_own_pipe),
        CASE(a_handler_may_close_other_pipes),
        CASE(a_handler_may_dial),
        CASE(a_dial_to_nobody_is_refused),
        CASE(a_wrong_key_is_named_at_both_ends),
        CASE(a_dial_to_a_frozen_peer_ends_at_the_limit),
        CASE(a_destroyed_link_is_seen_by_its_peer),
        CASE(both_ends_dial_at_once),
        CASE(many_pipes_keep_their_bytes_apart),
        CASE(an_idle_link_lets_its_user_sleep),
        CASE(sleepers_are_woken),
        CASE(go_clear_loses_nothing),
        CASE(descriptors_close_on_exec),
        CASE(closed_pipes_keep_no_descriptors),
        CASE(a_forked_child_hides_no_close),
    };
#undef CASE
    print_message("The %s link\n", row->name);
    return cmocka_run_group_tests_name(row->name, cases, NULL, NULL);
}
