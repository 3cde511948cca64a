/* The setting max_unread: which sends it refuses, and that the refusal ends. Rank 0 sends. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/comm.h"
#include "api/job.h"
#include "engine/transfer.h"
#include "os/clock.h"

#define LIMIT (512 * KIB)
#define LIMITED "max_unread=512K"
#define SMALL ((size_t)1000)
#define LARGE ((size_t)100003)
#define COST ((size_t)CV_MESSAGE_COST)
#define DATA_TAG 7
#define SIGNAL_TAG 8

/* So many empty messages use up the credit. */
#define WINDOW_OF_EMPTIES (CV_CREDIT_WINDOW / COST)

#define assert_refused(call) assert_fails(call, COVEY_ERR_RESOURCE, "max_unread")

static uint8_t zeros[4 * MIB], sink[4 * MIB];

static size_t sends_to_reach(size_t limit, size_t bytes)
{
    return (limit + COST + bytes - 1) / (COST + bytes);
}

static covey_status send_numbered(covey_comm *comm, size_t bytes, size_t number, int peer)
{
    uint8_t *data = noise(bytes, number);
    covey_status status = covey_send(comm, data, bytes, peer, DATA_TAG, NULL);
    free(data);
    return status;
}

static void expect_numbered(covey_comm *comm, size_t bytes, size_t number)
{
    covey_envelope got;
    uint8_t *expected = noise(bytes, number);
    assert_ok(covey_recv(comm, sink, sizeof sink, 0, DATA_TAG, &got, NULL));
    assert_int_equal(got.bytes, bytes);
    assert_same_bytes(sink, expected, bytes, "the message");
    free(expected);
}

/* Returns how many blocking sends came before the refusal. */
static size_t fill(covey_comm *comm, size_t bytes, int peer)
{
    size_t count = 0;
    covey_status status;
    while ((status = send_numbered(comm, bytes, count, peer)) == COVEY_OK)
        assert_in_range(++count, 1, WINDOW_OF_EMPTIES);
    assert_refused(status);
    return count;
}

static covey_request *start_zeros(covey_comm *comm, size_t bytes)
{
    covey_request *request;
    assert_ok(covey_send(comm, zeros, bytes, 1, DATA_TAG, &request));
    return request;
}

/* A message follows all the news that its sender has had for this rank. */
static void hear_from(covey_comm *reader, covey_comm *sender)
{
    assert_ok(covey_send(reader, NULL, 0, covey_rank(sender), SIGNAL_TAG, NULL));
    assert_ok(covey_recv(sender, NULL, 0, covey_rank(reader), SIGNAL_TAG, NULL, NULL));
}

static void assert_nothing_more_arrives(covey_comm *sender, covey_comm *reader)
{
    covey_envelope got;
    assert_ok(covey_send(sender, NULL, 0, covey_rank(reader), SIGNAL_TAG, NULL));
    assert_ok(covey_recv(reader, NULL, 0, 0, SIGNAL_TAG, NULL, NULL));
    assert_ok(covey_try_probe(reader, 0, COVEY_ANY_TAG, &got));
    assert_int_equal(got.peer, COVEY_NO_PEER);
}

/* A leak too small to refuse anything yet would still do so in a long job. */
static void assert_no_send_is_counted(covey_comm *comm)
{
    cv_driver_enter(&comm->runtime->driver);
    const cv_peer *peer = comm->group->engine->peer_at[comm->group->members[1]];
    uint64_t unmatched = peer->exchanges[CV_TRAFFIC_MESSAGES].unmatched;
    cv_driver_leave(&comm->runtime->driver);
    assert_int_equal(unmatched, 0);
}

/* ---- Refusing -------------------------------------------------------------------------------- */

static void small_blocking_sends_are_refused_until_the_peer_reads(void **state)
{
    static const struct {
        const char *setting;
        size_t limit, bytes;
    } cases[] = {{LIMITED, LIMIT, SMALL},
                 {LIMITED, LIMIT, 0},
                 {"max_unread=1500K", 1500 * KIB, CV_URGENT_LIMIT}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        job team = job_open(*state, 2, cases[i].setting);
        for (int peer = 0; peer < 2; peer++) {
            size_t count = fill(team.ranks[0], cases[i].bytes, peer);
            assert_int_equal(count, sends_to_reach(cases[i].limit, cases[i].bytes));
            char sentence[160];
            snprintf(sentence, sizeof sentence,
                     "has %zu bytes of this rank's messages unread, and max_unread is %zu; the "
                     "message was not delivered",
                     count * (COST + cases[i].bytes), cases[i].limit);
            assert_contains(covey_last_error(), sentence);
            assert_contains(covey_last_error(), peer ? "failed: rank 1 (" : "failed: rank 0 (");
            assert_int_equal(covey_last_error_rank(), peer);

            for (size_t number = 0; number < count; number++)
                expect_numbered(team.ranks[peer], cases[i].bytes, number);
            if (peer != 0)
                hear_from(team.ranks[peer], team.ranks[0]);
            assert_nothing_more_arrives(team.ranks[0], team.ranks[peer]);
        }
        job_close(&team);
    }
}

static void large_sends_count_until_they_are_matched(void **state)
{
    job team = job_open(*state, 2, LIMITED);
    covey_request *requests[LIMIT / LARGE + 1], *refused;
    uint8_t *data[LENGTH(requests)];
    for (size_t i = 0; i < LENGTH(requests); i++) {
        data[i] = noise(LARGE, i);
        assert_ok(covey_send(team.ranks[0], data[i], LARGE, 1, DATA_TAG, &requests[i]));
    }
    assert_refused(covey_send(team.ranks[0], zeros, LARGE, 1, DATA_TAG, &refused));
    assert_null(refused);

    /* One match makes room, and then a message may be far longer than the limit. */
    expect_numbered(team.ranks[1], LARGE, 0);
    covey_request *huge = start_zeros(team.ranks[0], sizeof zeros);
    for (size_t i = 1; i < LENGTH(requests); i++)
        expect_numbered(team.ranks[1], LARGE, i);
    assert_refused(send_numbered(team.ranks[0], SMALL, 0, 1));
    assert_ok(covey_recv(team.ranks[1], sink, sizeof sink, 0, DATA_TAG, NULL, NULL));
    assert_ok(covey_wait(huge));
    assert_ok(covey_wait_all(requests, LENGTH(requests)));
    assert_no_send_is_counted(team.ranks[0]);
    assert_nothing_more_arrives(team.ranks[0], team.ranks[1]);
    for (size_t i = 0; i < LENGTH(data); i++)
        free(data[i]);
    job_close(&team);
}

static void every_kind_of_send_is_refused_at_the_limit_exactly(void **state)
{
    job team = job_open(*state, 2, LIMITED);
    covey_comm *comm = team.ranks[0];
    covey_request *backlog = start_zeros(comm, LIMIT - COST), *request;
    assert_ok(covey_send(team.ranks[1], "kept", 5, 0, DATA_TAG, NULL));
    assert_ok(covey_probe(comm, 1, DATA_TAG, NULL, NULL));

    covey_piece piece = {zeros, SMALL};
    for (int blocking = 0; blocking < 2; blocking++) {
        covey_request **out = blocking ? NULL : &request;
        assert_refused(covey_send(comm, zeros, SMALL, 1, 0, out));
        assert_refused(covey_send_priority(comm, zeros, SMALL, 1, 0, COVEY_PRIORITY_HIGH, out));
        assert_refused(covey_sendv(comm, &piece, 1, 1, 0, out));
        assert_refused(covey_sendrecv(comm, zeros, SMALL, 1, 0, sink, 5, 1, DATA_TAG, NULL, out));
    }
    assert_ok(covey_sendrecv(comm, NULL, 0, COVEY_NO_PEER, 0, sink, 5, 1, DATA_TAG, NULL, NULL));
    assert_string_equal((char *)sink, "kept");

    assert_ok(covey_recv(team.ranks[1], sink, sizeof sink, 0, DATA_TAG, NULL, NULL));
    assert_ok(covey_wait(backlog));
    assert_nothing_more_arrives(comm, team.ranks[1]);
    job_close(&team);
}

static void echo(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)context, (void)caller;
    covey_reply(call, data, bytes);
}

static covey_status sum_much(covey_comm *comm, void *context)
{
    (void)context;
    uint8_t *own = sink + (size_t)covey_rank(comm) * MIB;
    return covey_allreduce(comm, zeros, own, MIB, COVEY_U8, COVEY_SUM, NULL);
}

static void other_traffic_and_other_peers_are_left_alone(void **state)
{
    job team = job_form(&(recipe){.place = *state, .size = 3, .own_settings = {LIMITED}});
    assert_ok(covey_set_handler(team.ranks[1], 1, echo, NULL, 0));
    for (int full = 0; full < 2; full++) {
        job_run(&team, sum_much, NULL);
        assert_ok(covey_rpc(team.ranks[0], 1, 1, zeros, MIB, sink, MIB, NULL, 0, NULL));
        assert_int_equal(fill(team.ranks[0], SMALL, 1), full ? 0 : sends_to_reach(LIMIT, SMALL));
    }
    assert_nothing_more_arrives(team.ranks[0], team.ranks[2]);

    /* Rank 2 has the default. */
    covey_request *requests[] = {start_zeros(team.ranks[2], sizeof zeros),
                                 start_zeros(team.ranks[2], sizeof zeros)};
    for (size_t i = 0; i < LENGTH(requests); i++)
        assert_ok(covey_recv(team.ranks[1], sink, sizeof sink, 2, DATA_TAG, NULL, NULL));
    assert_ok(covey_wait_all(requests, LENGTH(requests)));
    job_close(&team);
}

/* ---- Going on -------------------------------------------------------------------------------- */

/* Over the rounds, the credit that the reader keeps back takes every size. */
static void a_peer_that_has_read_everything_leaves_half_the_least_limit(void **state)
{
    job team = job_open(*state, 2, LIMITED);
    for (size_t round = 0; round < 32; round++) {
        size_t bytes = 4 * KIB + 383 * round, count = fill(team.ranks[0], bytes, 1);
        assert_in_range(count, sends_to_reach(LIMIT / 2, bytes), sends_to_reach(LIMIT, bytes));
        for (size_t number = 0; number < count; number++)
            expect_numbered(team.ranks[1], bytes, number);
        hear_from(team.ranks[1], team.ranks[0]);
    }
    job_close(&team);
}

/* The background thread keeps away while it believes that a caller is inside. */
static void feign_callers(covey_comm *comm, int change)
{
    cv_driver_enter(&comm->runtime->driver);
    comm->runtime->driver.callers += (unsigned)change;
    cv_driver_leave(&comm->runtime->driver);
}

/* Only in shared memory has news certainly arrived once it is written. */
static void a_send_takes_in_the_news_before_it_is_refused(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 2, LIMITED);
    hear_from(team.ranks[1], team.ranks[0]);
    covey_request *requests[2] = {start_zeros(team.ranks[0], LIMIT)};
    assert_ok(covey_probe(team.ranks[1], 0, DATA_TAG, NULL, NULL));
    feign_callers(team.ranks[0], 1);
    assert_fails(covey_recv(team.ranks[1], NULL, 0, 0, DATA_TAG, NULL, NULL), COVEY_ERR_TRUNCATED,
                 "");
    requests[1] = start_zeros(team.ranks[0], SMALL);
    feign_callers(team.ranks[0], -1);
    assert_ok(covey_wait_all(requests, LENGTH(requests)));
    job_close(&team);
}

#define STREAM_LENGTH 5000

static covey_status stream(covey_comm *comm, void *backlog)
{
    cv_time deadline = cv_clock_now() + 60 * CV_SECOND;
    size_t message[SMALL / sizeof(size_t)] = {0};
    covey_status status = COVEY_OK;
    for (size_t i = 0; covey_rank(comm) == 0 && status == COVEY_OK && i < STREAM_LENGTH; i++) {
        message[0] = i;
        while ((status = covey_send(comm, message, SMALL, 1, DATA_TAG, NULL)) ==
                   COVEY_ERR_RESOURCE &&
               cv_clock_now() < deadline)
            sched_yield();
    }
    size_t ahead = *(size_t *)backlog;
    for (size_t i = 0; covey_rank(comm) == 1 && status == COVEY_OK && i < ahead + STREAM_LENGTH;
         i++) {
        status = covey_recv(comm, message, SMALL, 0, DATA_TAG, NULL, NULL);
        if (status == COVEY_OK && i >= ahead && message[0] != i - ahead)
            return COVEY_ERR_MISMATCH;
    }
    return status;
}

static void a_sender_that_only_sends_gets_everything_through_in_order(void **state)
{
    job team = job_open(*state, 2, LIMITED);
    size_t backlog = fill(team.ranks[0], SMALL, 1);
    job_run(&team, stream, &backlog);
    hear_from(team.ranks[1], team.ranks[0]);
    assert_nothing_more_arrives(team.ranks[0], team.ranks[1]);
    job_close(&team);
}

static void sends_that_wait_for_credit_count(void **state)
{
    job team = job_open(*state, 2, "max_unread=3M");
    covey_comm *comm = team.ranks[0];
    for (size_t i = 0; i < WINDOW_OF_EMPTIES; i++)
        assert_ok(send_numbered(comm, 0, i, 1));
    covey_request *cancelled = start_zeros(comm, MIB - COST);
    assert_refused(send_numbered(comm, 0, 0, 1));
    assert_ok(covey_cancel(cancelled));
    assert_fails(covey_wait(cancelled), COVEY_ERR_ABORTED, "not delivered");
    assert_no_send_is_counted(comm);

    covey_request *requests[] = {start_zeros(comm, SMALL), start_zeros(comm, MIB)};
    assert_refused(send_numbered(comm, 0, 0, 1));
    for (size_t i = 0; i < WINDOW_OF_EMPTIES + LENGTH(requests); i++)
        assert_ok(covey_recv(team.ranks[1], sink, sizeof sink, 0, DATA_TAG, NULL, NULL));
    assert_ok(covey_wait_all(requests, LENGTH(requests)));
    assert_no_send_is_counted(comm);
    assert_nothing_more_arrives(comm, team.ranks[1]);
    job_close(&team);
}

/* ---- Other ends ------------------------------------------------------------------------------ */

static void a_cancel_a_timeout_and_a_truncation_make_room(void **state)
{
    job team = job_open(*state, 2, LIMITED);
    covey_comm *comm = team.ranks[0];
    covey_request *request = start_zeros(comm, LIMIT);
    assert_refused(send_numbered(comm, SMALL, 0, 1));
    assert_ok(covey_cancel(request));
    assert_fails(covey_wait(request), COVEY_ERR_ABORTED, "not delivered");

    assert_ok(covey_set_late_timeout(comm, 0.02));
    assert_fails(covey_send(comm, zeros, LIMIT, 1, DATA_TAG, NULL), COVEY_ERR_TIMEOUT, "");
    assert_ok(covey_set_late_timeout(comm, 60));
    assert_nothing_more_arrives(comm, team.ranks[1]);

    request = start_zeros(comm, LIMIT);
    assert_fails(covey_recv(team.ranks[1], NULL, 0, 0, DATA_TAG, NULL, NULL), COVEY_ERR_TRUNCATED,
                 "");
    assert_ok(covey_wait(request));
    assert_no_send_is_counted(comm);
    job_close(&team);
}

static covey_status duplicate(covey_comm *comm, void *children)
{
    return covey_duplicate(comm, &((covey_comm **)children)[covey_rank(comm)]);
}

static covey_status recover(covey_comm *comm, void *next)
{
    return covey_recover(comm, &((covey_comm **)next)[covey_rank(comm)]);
}

/* Eager messages and an announced one, all of which have arrived. */
static covey_request *pile_up(covey_comm *sender, covey_comm *reader)
{
    for (size_t i = 0; i < LIMIT / 2 / (COST + SMALL) - 1; i++)
        assert_ok(send_numbered(sender, SMALL, i, 1));
    covey_request *request;
    assert_ok(covey_send(sender, zeros, LIMIT, 1, SIGNAL_TAG, &request));
    assert_ok(covey_probe(reader, 0, SIGNAL_TAG, NULL, NULL));
    return request;
}

static void the_end_of_a_communicator_makes_room_on_the_others(void **state)
{
    job team = job_open(*state, 2, LIMITED);
    for (int way = 0; way < 4; way++) {
        int ender = way % 2;
        bool aborts = way >= 2;
        covey_comm *children[2];
        job_run(&team, duplicate, children);
        covey_request *request = pile_up(children[0], children[1]);
        assert_refused(send_numbered(team.ranks[0], SMALL, 0, 1));

        assert_ok(aborts ? covey_abort(children[ender]) : covey_close(children[ender]));
        assert_fails(covey_wait(request),
                     ender == 1 && !aborts ? COVEY_ERR_PEER_LOST : COVEY_ERR_ABORTED, "");
        assert_ok(covey_close(children[1 - ender]));
        if (aborts)
            assert_ok(covey_close(children[ender]));
        hear_from(team.ranks[1], team.ranks[0]);
        assert_no_send_is_counted(team.ranks[0]);
    }
    assert_true(fill(team.ranks[0], SMALL, 1) >= sends_to_reach(LIMIT / 2, SMALL));
    job_close(&team);
}

static void a_recovery_makes_room_in_the_new_world(void **state)
{
    job team = job_open(*state, 2, LIMITED);
    covey_comm *next[2];
    fill(team.ranks[0], SMALL, 0);
    for (size_t i = 1; i < sends_to_reach(LIMIT, SMALL); i++)
        assert_ok(send_numbered(team.ranks[0], SMALL, i, 1));
    covey_request *request;
    assert_ok(covey_send(team.ranks[0], zeros, LIMIT, 1, SIGNAL_TAG, &request));
    assert_ok(covey_probe(team.ranks[1], 0, SIGNAL_TAG, NULL, NULL));
    job_run(&team, recover, next);
    assert_fails(covey_wait(request), COVEY_ERR_ABORTED, "");

    hear_from(next[1], next[0]);
    assert_no_send_is_counted(next[0]);
    for (int peer = 0; peer < 2; peer++)
        assert_true(fill(next[0], SMALL, peer) >= sends_to_reach(LIMIT / 2, SMALL));
    for (int rank = 0; rank < 2; rank++) {
        job_close_rank(&team, rank);
        team.ranks[rank] = next[rank];
    }
    job_close(&team);
}

static void a_peer_that_is_gone_is_reported_as_such(void **state)
{
    job team = job_open(*state, 2, LIMITED);
    covey_comm *children[2];
    job_run(&team, duplicate, children);
    covey_request *request = start_zeros(team.ranks[0], LIMIT);
    assert_ok(covey_close(children[1]));
    assert_fails(covey_recv(children[0], NULL, 0, 1, 0, NULL, NULL), COVEY_ERR_PEER_LOST, "");
    assert_fails(send_numbered(children[0], SMALL, 0, 1), COVEY_ERR_PEER_LOST, "");
    assert_ok(covey_close(children[0]));
    assert_ok(covey_cancel(request));
    assert_fails(covey_wait(request), COVEY_ERR_ABORTED, "");

    /* What a lost peer has not read is never refunded. */
    fill(team.ranks[0], SMALL, 1);
    cv_error why;
    cv_error_set(&why, COVEY_ERR_PEER_LOST, 1, "the test has given it up");
    cv_driver_enter(&team.ranks[0]->runtime->driver);
    cv_peer_drop(team.ranks[0]->group->engine->peer_at[1], CV_PEER_LOST, &why);
    cv_driver_leave(&team.ranks[0]->runtime->driver);
    assert_fails(send_numbered(team.ranks[0], SMALL, 0, 1), COVEY_ERR_PEER_LOST, "");
    job_close_rank(&team, 0);
    job_close_rank(&team, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_blocking_sends_are_refused_until_the_peer_reads),
        cmocka_unit_test(large_sends_count_until_they_are_matched),
        cmocka_unit_test(every_kind_of_send_is_refused_at_the_limit_exactly),
        cmocka_unit_test(other_traffic_and_other_peers_are_left_alone),
        cmocka_unit_test(a_peer_that_has_read_everything_leaves_half_the_least_limit),
        cmocka_unit_test(a_sender_that_only_sends_gets_everything_through_in_order),
        cmocka_unit_test(sends_that_wait_for_credit_count),
        cmocka_unit_test(a_cancel_a_timeout_and_a_truncation_make_room),
        cmocka_unit_test(the_end_of_a_communicator_makes_room_on_the_others),
        cmocka_unit_test(a_recovery_makes_room_in_the_new_world),
        cmocka_unit_test(a_peer_that_is_gone_is_reported_as_such),
    };
    const struct CMUnitTest once[] = {
        cmocka_unit_test(a_send_takes_in_the_news_before_it_is_refused)};
    return cmocka_run_group_tests(once, NULL, NULL) + run_on_each_placement(tests, LENGTH(tests));
}
