/* What only the shared-memory link does. The conformance suite covers the rest. */
#include "link/shm/pipe.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "link/rig.h"
#include "os/local_socket.h"
#include "os/platform.h"

#define LABEL 0xc0ffee
#define BYTES 10000
#define NOBODY 65534

static void settle(rig *r)
{
    for (int i = 0; i < 20; i++)
        rig_turn(r, CV_NEVER, "nothing");
}

static cv_switchboard *board_of(const node *self)
{
    return &cv_shm_of(self->link)->board;
}

static int count_calls(const node *self, cv_call_state state)
{
    int count = 0;
    CV_LIST_EACH (each, &board_of(self)->calls)
        count += CV_CONTAINER(each, cv_call, node)->state == state;
    return count;
}

/* ---- Segments -------------------------------------------------------------------------------- */

static struct {
    bool came;
    uint64_t label;
    cv_segment *segment;
    char detail[CV_ERROR_CAPACITY];
} fetched;

static void on_fetched(void *owner, uint64_t label, cv_segment *segment, const char *detail)
{
    assert_true(((node *)owner)->polling);
    assert_false(fetched.came);
    fetched.came = true;
    fetched.label = label;
    fetched.segment = segment;
    snprintf(fetched.detail, sizeof fetched.detail, "%s", detail);
}

static const cv_sharing_ops *sharing(const node *self)
{
    return self->link->ops->sharing;
}

static cv_segment *publish(node *owner, uint64_t label)
{
    cv_segment *segment;
    cv_error error;
    assert_int_equal(sharing(owner)->publish(owner->link, label, BYTES, &segment, &error),
                     COVEY_OK);
    return segment;
}

static void release(node *self, cv_segment *segment)
{
    sharing(self)->release(self->link, segment);
}

static void start_fetch(node *self, const cv_address *owner, size_t bytes)
{
    static cv_link_events events;
    events = *self->link->events;
    events.fetched = on_fetched;
    self->link->events = &events;

    fetched.came = false;
    cv_error error;
    assert_int_equal(sharing(self)->fetch(self->link, owner, LABEL, bytes, &error), COVEY_OK);
}

static cv_segment *await_segment(rig *r)
{
    RUN_UNTIL(r, fetched.came);
    if (!fetched.segment)
        fail_msg("the fetch failed: %s", fetched.detail);
    assert_int_equal(fetched.label, LABEL);
    return fetched.segment;
}

static void await_failure(rig *r, const char *cause)
{
    RUN_UNTIL(r, fetched.came);
    assert_null(fetched.segment);
    assert_int_equal(fetched.label, LABEL);
    assert_contains(fetched.detail, cause);
}

static volatile uint8_t *last_byte(const cv_segment *segment)
{
    return (uint8_t *)segment->base + segment->bytes - 1;
}

static void a_segment_is_shared_and_outlives_its_owner(void **state)
{
    rig *r = *state;
    cv_segment *own = publish(r->b, LABEL);
    start_fetch(r->a, &r->b->link->address, BYTES);
    cv_segment *copy = await_segment(r);

    static const uint8_t zeros[BYTES];
    assert_int_equal(copy->bytes, BYTES);
    assert_int_equal((uintptr_t)copy->base % CV_CACHE_LINE, 0);
    assert_memory_equal(copy->base, zeros, BYTES);
    *last_byte(copy) = 7;
    assert_int_equal(*last_byte(own), 7);

    release(r->b, own);
    node_destroy_link(r->b);
    assert_int_equal(*last_byte(copy), 7);
    release(r->a, copy);
}

static void a_fetch_waits_for_its_label(void **state)
{
    rig *r = *state;
    start_fetch(r->a, &r->b->link->address, BYTES);
    RUN_UNTIL(r, count_calls(r->b, CV_CALL_HELD) == 1);
    cv_segment *other = publish(r->b, LABEL + 1);
    settle(r);
    assert_false(fetched.came);

    cv_segment *own = publish(r->b, LABEL);
    *last_byte(own) = 7;
    release(r->b, own); /* the answer is already on its way */
    cv_segment *copy = await_segment(r);
    assert_int_equal(*last_byte(copy), 7);
    release(r->a, copy);
    release(r->b, other);
}

static void nobody_waits_for_a_segment_that_could_not_be_made(void **state)
{
    rig *r = *state;
    start_fetch(r->a, &r->b->link->address, BYTES);
    RUN_UNTIL(r, count_calls(r->b, CV_CALL_HELD) == 1);
    cv_segment *none;
    cv_error error;
    assert_int_not_equal(sharing(r->b)->publish(r->b->link, LABEL, SIZE_MAX, &none, &error),
                         COVEY_OK);
    await_failure(r, error.text);
    start_fetch(r->a, &r->b->link->address, BYTES);
    await_failure(r, error.text);
}

static void a_fetch_of_the_wrong_size_fails(void **state)
{
    rig *r = *state;
    cv_segment *own = publish(r->b, LABEL);
    start_fetch(r->a, &r->b->link->address, BYTES - 1);
    await_failure(r, "has 10000 bytes, not 9999");
    release(r->b, own);
}

static void a_fetch_with_the_wrong_key_fails(void **state)
{
    rig *r = *state;
    cv_key key = r->b->key;
    key.secret[0] ^= 1;
    cv_segment *own = publish(r->b, LABEL);
    start_fetch(rig_add_node(r, &key, PATIENCE), &r->b->link->address, BYTES);
    await_failure(r, "key differs");
    assert_int_equal(r->b->wrong_keys, 1);
    release(r->b, own);
}

static void a_fetch_fails_when_the_owner_goes_or_is_gone(void **state)
{
    rig *r = *state;
    cv_address owner = r->b->link->address;
    start_fetch(r->a, &owner, BYTES);
    RUN_UNTIL(r, count_calls(r->b, CV_CALL_HELD) == 1);
    node_destroy_link(r->b);
    await_failure(r, "local connection failed");

    start_fetch(r->a, &owner, BYTES);
    await_failure(r, "nothing listens");
}

static void an_owner_forgets_a_fetcher_that_goes(void **state)
{
    rig *r = *state;
    start_fetch(r->a, &r->b->link->address, BYTES);
    RUN_UNTIL(r, count_calls(r->b, CV_CALL_HELD) == 1);
    node_destroy_link(r->a);
    settle(r);
    assert_int_equal(count_calls(r->b, CV_CALL_HELD), 0);
    assert_false(fetched.came);
}

static void a_fetch_beside_a_pipe_needs_no_new_proofs(void **state)
{
    rig *r = *state;
    end *accepted, *dialled = rig_connect(r, r->a, r->b, CV_LANE_CONTROL, &accepted);
    node *const ways[][2] = {{r->a, r->b}, {r->b, r->a}};
    for (size_t i = 0; i < CV_COUNT_OF(ways); i++) {
        node *fetcher = ways[i][0], *owner = ways[i][1];
        start_fetch(fetcher, &owner->link->address, BYTES);
        assert_int_equal(count_calls(fetcher, CV_CALL_AWAITING_ANSWER), 1);
        fetcher->frozen = true;
        RUN_UNTIL(r, count_calls(owner, CV_CALL_HELD) == 1);
        fetcher->frozen = false;
        cv_segment *own = publish(owner, LABEL), *copy = await_segment(r);
        *last_byte(copy) = 7;
        assert_int_equal(*last_byte(own), 7);
        release(owner, own);
        release(fetcher, copy);
    }
    assert_false(dialled->closed || accepted->closed);
}

static void only_a_few_fetches_pass_descriptors_at_once(void **state)
{
    rig *r = *state;
    end *accepted;
    rig_connect(r, r->a, r->b, CV_LANE_CONTROL, &accepted);
    for (int i = 0; i < 5; i++)
        start_fetch(r->a, &r->b->link->address, BYTES);
    assert_int_equal(count_calls(r->a, CV_CALL_AWAITING_ANSWER), 2);
    RUN_UNTIL(r, count_calls(r->b, CV_CALL_HELD) == 5);
}

static void a_fetch_outlives_the_pipe_that_it_went_by(void **state)
{
    rig *r = *state;
    end *accepted;
    rig_connect(r, r->a, r->b, CV_LANE_CONTROL, &accepted);
    cv_segment *own = publish(r->b, LABEL);
    start_fetch(r->a, &r->b->link->address, BYTES);
    end_close(accepted);
    release(r->a, await_segment(r));
    release(r->b, own);

    cv_address owner = r->b->link->address;
    rig_connect(r, r->a, r->b, CV_LANE_CONTROL, &accepted);
    start_fetch(r->a, &owner, BYTES);
    node_destroy_link(r->b);
    await_failure(r, "nothing listens");
}

/* Runs the link's timers as if the limit for a handshake had passed. */
static void skip_past_limit(node *self)
{
    self->polling = true;
    self->link->ops->poll(self->link, cv_clock_now() + PATIENCE);
    self->polling = false;
}

static void a_retracted_segment_cannot_be_fetched(void **state)
{
    rig *r = *state;
    cv_segment *own = publish(r->b, LABEL);
    sharing(r->b)->retract(r->b->link, own);
    *last_byte(own) = 7;

    node *first_to_give_up[] = {r->a, r->b};
    for (size_t i = 0; i < CV_COUNT_OF(first_to_give_up); i++) {
        start_fetch(r->a, &r->b->link->address, BYTES);
        RUN_UNTIL(r, count_calls(r->b, CV_CALL_HELD) == 1);
        skip_past_limit(first_to_give_up[i]);
        await_failure(r, "did not publish the segment within 30.0 s");
        RUN_UNTIL(r, count_calls(r->b, CV_CALL_HELD) == 0);
    }
    release(r->b, own);
}

static void bad_segments_are_not_published(void **state)
{
    node *owner = ((rig *)*state)->a;
    cv_segment *own = publish(owner, LABEL), *other;
    cv_error error;
    assert_int_equal(sharing(owner)->publish(owner->link, LABEL, BYTES, &other, &error),
                     COVEY_ERR_ARGUMENT);
    assert_contains(error.text, "published already");
    assert_int_equal(sharing(owner)->publish(owner->link, 1, 0, &other, &error),
                     COVEY_ERR_ARGUMENT);
    assert_int_not_equal(sharing(owner)->publish(owner->link, 1, SIZE_MAX, &other, &error),
                         COVEY_OK);
    release(owner, own);
    release(owner, publish(owner, LABEL));
}

/* ---- Wakes ----------------------------------------------------------------------------------- */

static void assert_is_woken(node *self)
{
    cv_time deadline = cv_clock_now() + PATIENCE;
    cv_poller_sleep(self->poller, deadline);
    assert_true(cv_clock_now() < deadline);
}

static void a_nudge_ends_the_next_sleep(void **state)
{
    rig *r = *state;
    sharing(r->a)->nudge(r->a->link, &r->b->link->address);
    assert_is_woken(r->b);

    /* Even if a dispatch comes between, and however many were sent. */
    for (int i = 0; i < 1000; i++)
        sharing(r->a)->nudge(r->a->link, &r->b->link->address);
    while (node_turn(r->b))
        continue;
    assert_is_woken(r->b);

    cv_time deadline = cv_clock_now() + CV_MILLISECOND;
    cv_poller_sleep(r->b->poller, deadline);
    assert_true(cv_clock_now() >= deadline);
}

static cv_shm_pipe *inside(const end *self)
{
    return CV_CONTAINER(self->pipe, cv_shm_pipe, pipe);
}

static int count_wakes(const end *self)
{
    char bytes[16];
    ssize_t count = recv(inside(self)->watch.fd, bytes, sizeof bytes, 0);
    return count < 0 ? 0 : (int)count;
}

static void only_a_sleeper_is_woken_and_only_once(void **state)
{
    rig *r = *state;
    end *reader, *writer = rig_connect(r, r->a, r->b, CV_LANE_URGENT, &reader);
    end_write(writer, 1); /* uses up any sleep that was announced while connecting */
    count_wakes(reader);

    end_write(writer, 1);
    assert_int_equal(count_wakes(reader), 0);
    node_turn(r->b);
    assert_int_equal(r->b->link->ops->prepare_sleep(r->b->link), CV_NEVER);
    end_fill(writer);
    assert_int_equal(count_wakes(reader), 1);
    assert_int_equal(r->b->link->ops->prepare_sleep(r->b->link), 0);

    node_turn(r->b);
    assert_int_equal(count_wakes(writer), 0);
    assert_int_equal(r->a->link->ops->prepare_sleep(r->a->link), 0);
    end_fill(writer);
    assert_int_equal(r->a->link->ops->prepare_sleep(r->a->link), CV_NEVER);
    node_turn(r->b);
    assert_int_equal(count_wakes(writer), 1);
}

/* ---- Peers that misbehave or die ------------------------------------------------------------- */

static void await_corruption(rig *r, end *victim, end *other)
{
    RUN_UNTIL(r, victim->closed && other->closed);
    assert_int_equal(victim->reason, CV_CLOSE_BROKEN);
    assert_contains(victim->detail, "corrupt");
}

static void a_corrupt_length_closes_the_pipe(void **state)
{
    rig *r = *state;
    end *reader, *writer = rig_connect(r, r->a, r->b, CV_LANE_BULK, &reader);
    end_write(writer, 10);
    const cv_ring_end *out = &inside(writer)->out;
    atomic_store(cv_ring_word(out, out->position), cv_ring_header(out->position, UINT32_MAX));
    await_corruption(r, reader, writer);
    assert_int_equal(reader->got.length, 11);
}

static void a_corrupt_release_closes_the_pipe(void **state)
{
    rig *r = *state;
    end *reader, *writer = rig_connect(r, r->a, r->b, CV_LANE_CONTROL, &reader);
    atomic_store(&inside(reader)->in.ring->released, (uint64_t)1 << 40);
    r->b->frozen = true;
    end_fill(writer);
    RUN_UNTIL(r, writer->closed);
    r->b->frozen = false;
    await_corruption(r, writer, reader);
}

/* In a child process: dials b from a link of its own, and returns once that has ended either way.
 */
static end *dial_from_child(rig *r)
{
    node *self = rig_add_node(r, &r->b->key, PATIENCE);
    end *dialler = node_dial(self, &r->b->link->address, CV_LANE_BULK);
    for (cv_time deadline = cv_clock_now() + PATIENCE; !dialler->opened && !dialler->closed;)
        if (!node_turn_or_sleep(self, deadline))
            _exit(1);
    return dialler;
}

static void a_killed_peers_bytes_come_before_its_death(void **state)
{
    rig *r = *state;
    static uint8_t message[300 * CV_KIB]; /* more than one poll delivers */
    for (size_t i = 0; i < sizeof message; i++)
        message[i] = (uint8_t)cv_hash_word(1, i);

    pid_t child = fork();
    if (child == 0) {
        end_write_bytes(dial_from_child(r), message, sizeof message);
        raise(SIGKILL);
    }

    /* Without polling, so that nothing is read until the child is dead. */
    r->b->polling = true;
    for (cv_time deadline = cv_clock_now() + PATIENCE; r->b->accepts == 0;) {
        assert_true(cv_clock_now() < deadline);
        cv_poller_sleep(r->b->poller, deadline);
        cv_poller_dispatch(r->b->poller);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));

    end *survivor = &r->b->accepted[0];
    r->b->link->ops->write(survivor->pipe, &(struct iovec){message, 1}, 1); /* no SIGPIPE */
    RUN_UNTIL(r, survivor->closed);
    assert_int_equal(survivor->reason, CV_CLOSE_BROKEN);
    assert_int_equal(survivor->got.length, sizeof message);
    assert_memory_equal(survivor->got.bytes, message, sizeof message);
}

static void another_user_is_turned_away_despite_the_key(void **state)
{
    rig *r = *state;
    pid_t child = fork();
    if (child == 0) {
        if (geteuid() == NOBODY || seteuid(NOBODY) != 0)
            _exit(77);
        _exit(strstr(dial_from_child(r)->detail, "another user") ? 0 : 1);
    }
    int status = 0;
    RUN_UNTIL(r, waitpid(child, &status, WNOHANG) == child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 77)
        skip();
    assert_int_equal(status, 0);
    assert_int_equal(r->b->accepts, 0);
}

/* ---- Dialling and accepting ------------------------------------------------------------------ */

static int connect_raw(const node *to)
{
    int fd;
    cv_error error;
    assert_int_equal(cv_local_open(&fd, &error), COVEY_OK);
    assert_int_equal(cv_local_connect(fd, &to->link->address), 0);
    return fd;
}

static void an_ip_address_is_unreachable(void **state)
{
    rig *r = *state;
    cv_address address = cv_address_loopback(CV_FAMILY_IPV4, 0);
    end *dialler = node_dial(r->a, &address, CV_LANE_CONTROL);
    RUN_UNTIL(r, dialler->closed);
    assert_int_equal(dialler->reason, CV_CLOSE_UNREACHABLE);
}

static void a_full_backlog_only_delays_a_dial(void **state)
{
    rig *r = *state;
    assert_int_equal(listen(board_of(r->b)->listener.watch.fd, 0), 0);
    r->b->frozen = true;
    end *first = node_dial(r->a, &r->b->link->address, CV_LANE_CONTROL);
    end *second = node_dial(r->a, &r->b->link->address, CV_LANE_CONTROL);
    settle(r);
    assert_int_equal(count_calls(r->a, CV_CALL_CONNECTING), 1);
    assert_false(first->closed || second->closed);

    r->b->frozen = false;
    RUN_UNTIL(r, first->opened && second->opened);
}

static void silent_callers_are_bounded_in_number_and_time(void **state)
{
    rig *r = *state;
    int silent[CV_MOST_STRANGERS + 5];
    for (size_t i = 0; i < CV_COUNT_OF(silent); i++)
        silent[i] = connect_raw(r->b);
    settle(r);
    assert_int_equal(count_calls(r->b, CV_CALL_AUTHENTICATING), CV_MOST_STRANGERS);

    skip_past_limit(r->b);
    assert_false(cv_local_discard(silent[0], NULL));
    end *accepted;
    rig_connect(r, r->a, r->b, CV_LANE_CONTROL, &accepted);
    for (size_t i = 0; i < CV_COUNT_OF(silent); i++)
        close(silent[i]);
    RUN_UNTIL(r, board_of(r->b)->strangers == 0);
}

static void a_caller_that_talks_nonsense_is_dropped(void **state)
{
    rig *r = *state;
    int fd = connect_raw(r->b);
    static const char nonsense[] = "this is not a handshake";
    assert_int_equal(cv_local_send(fd, nonsense, sizeof nonsense, CV_NO_FD), 0);
    RUN_UNTIL(r, !cv_local_discard(fd, NULL));
    assert_int_equal(r->b->accepts + r->b->wrong_keys, 0);
    close(fd);
}

static void assert_request_denied(rig *r, cv_call_request request, const char *cause)
{
    end *dialler = node_dial(r->a, &r->b->link->address, CV_LANE_CONTROL);
    inside(dialler)->call->request = request;
    RUN_UNTIL(r, dialler->closed);
    assert_contains(dialler->detail, cause);
    assert_int_equal(r->b->accepts, 0);
}

static void bad_requests_are_denied(void **state)
{
    assert_request_denied(*state, (cv_call_request){CV_CALL_PIPE, CV_LANES, 1}, "no lane");
    assert_request_denied(*state, (cv_call_request){CV_CALL_PIPE, 0, UINT64_MAX}, "no lane");
    assert_request_denied(*state, (cv_call_request){0}, "another version");
}

static void a_link_without_descriptors_rests_and_recovers(void **state)
{
    if (CV_PORTABLE)
        skip(); /* under a limit of no descriptors, poll itself is refused */
    rig *r = *state;
    end *dialler = node_dial(r->a, &r->b->link->address, CV_LANE_CONTROL);
    node_turn(r->a);

    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max});
    cv_poller_dispatch(r->b->poller);
    bool spins = cv_poller_dispatch(r->b->poller);
    cv_pipe *pipe;
    cv_error error;
    covey_status status =
        r->b->link->ops->dial(r->b->link, &r->a->link->address, CV_LANE_CONTROL, &pipe, &error);
    setrlimit(RLIMIT_NOFILE, &before);

    assert_false(spins);
    assert_int_equal(status, COVEY_ERR_RESOURCE);
    assert_int_not_equal(r->b->link->ops->prepare_sleep(r->b->link), CV_NEVER);
    RUN_UNTIL(r, dialler->opened);
}

#define SHM_TEST(test) cmocka_unit_test_prestate_setup_teardown(test, rig_setup, rig_teardown, &shm)

int main(void)
{
    link_row shm = {.name = "shm", .create = cv_shm_create};
    const struct CMUnitTest tests[] = {
        SHM_TEST(a_segment_is_shared_and_outlives_its_owner),
        SHM_TEST(a_fetch_waits_for_its_label),
        SHM_TEST(nobody_waits_for_a_segment_that_could_not_be_made),
        SHM_TEST(a_fetch_of_the_wrong_size_fails),
        SHM_TEST(a_fetch_with_the_wrong_key_fails),
        SHM_TEST(a_fetch_fails_when_the_owner_goes_or_is_gone),
        SHM_TEST(an_owner_forgets_a_fetcher_that_goes),
        SHM_TEST(a_fetch_beside_a_pipe_needs_no_new_proofs),
        SHM_TEST(only_a_few_fetches_pass_descriptors_at_once),
        SHM_TEST(a_fetch_outlives_the_pipe_that_it_went_by),
        SHM_TEST(a_retracted_segment_cannot_be_fetched),
        SHM_TEST(bad_segments_are_not_published),
        SHM_TEST(a_nudge_ends_the_next_sleep),
        SHM_TEST(only_a_sleeper_is_woken_and_only_once),
        SHM_TEST(a_corrupt_length_closes_the_pipe),
        SHM_TEST(a_corrupt_release_closes_the_pipe),
        SHM_TEST(a_killed_peers_bytes_come_before_its_death),
        SHM_TEST(another_user_is_turned_away_despite_the_key),
        SHM_TEST(an_ip_address_is_unreachable),
        SHM_TEST(a_full_backlog_only_delays_a_dial),
        SHM_TEST(silent_callers_are_bounded_in_number_and_time),
        SHM_TEST(a_caller_that_talks_nonsense_is_dropped),
        SHM_TEST(bad_requests_are_denied),
        SHM_TEST(a_link_without_descriptors_rests_and_recovers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
