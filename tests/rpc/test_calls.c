/* What a remote call does between living ranks, on each link. */
#include <stdlib.h>

#include "rpc/desk.h"

#define RANKS 3
#define WORKERS 16

static void arguments_and_replies_arrive_whole(void **state)
{
    static const size_t sizes[] = {0, 1, 16 * KIB, 16 * KIB + 1, MIB + 3};
    office *site = *state;
    for (int peer = 0; peer < RANKS; peer++) {
        for (size_t i = 0; i < LENGTH(sizes); i++) {
            size_t bytes = sizes[i], got = 1;
            uint8_t *data = noise(bytes, i), *reply = allocate(bytes);
            assert_ok(covey_rpc(site->team.ranks[2], peer, ECHO, data, bytes, reply, bytes, &got, 0,
                                NULL));
            assert_int_equal(got, bytes);
            assert_same_bytes(reply, data, bytes, "reply");
            assert_int_equal(desk_await(site->desks[peer], i + 1).caller, 2);
            free(data);
            free(reply);
        }
        assert_int_equal(desk_count(site->desks[peer]), LENGTH(sizes));
    }
}

static void a_long_reply_is_truncated(void **state)
{
    office *site = *state;
    for (size_t bytes = 100; bytes < MIB; bytes *= 1000) {
        uint8_t *data = noise(bytes, 1), *reply = allocate(bytes);
        size_t got;
        assert_fails(
            covey_rpc(site->team.ranks[0], 1, ECHO, data, bytes, reply, bytes / 2, &got, 0, NULL),
            COVEY_ERR_TRUNCATED, "the handler ran");
        assert_int_equal(got, bytes);
        memset(data + bytes / 2, 0, bytes / 2);
        assert_same_bytes(reply, data, bytes, "reply");
        free(data);
        free(reply);
    }
}

static void serial_calls_run_once_and_in_order(void **state)
{
    office *site = *state;
    errand trips[300];
    uint32_t *large = allocate(2 * MIB);
    covey_request *first;
    assert_ok(covey_rpc(site->team.ranks[0], 1, PARK, large, 2 * MIB, NULL, 0, NULL, 0, &first));
    for (uint32_t i = 0; i < LENGTH(trips); i++)
        errand_start(&trips[i], site->team.ranks[0], 1, ECHO, i + 1);
    for (uint32_t i = 0; i < LENGTH(trips); i++)
        errand_finish(&trips[i]);
    assert_ok(covey_reply(desk_await(site->desks[1], 1).call, NULL, 0));
    assert_ok(covey_wait(first));

    assert_int_equal(desk_count(site->desks[1]), LENGTH(trips) + 1);
    for (uint32_t i = 0; i <= LENGTH(trips); i++)
        assert_int_equal(desk_await(site->desks[1], i + 1).first_word, i);
    free(large);
}

static void later_replies_find_their_calls(void **state)
{
    office *site = *state;
    errand trips[60];
    for (uint32_t i = 0; i < LENGTH(trips); i++)
        errand_start(&trips[i], site->team.ranks[i % RANKS], 1, i % 2 ? PARK : PARK_CONCURRENT, i);
    for (size_t i = LENGTH(trips); i > 0; i--)
        visit_echo(desk_await(site->desks[1], i));
    for (size_t i = 0; i < LENGTH(trips); i++)
        errand_finish(&trips[i]);
}

static void a_slow_handler_holds_up_only_serial_calls(void **state)
{
    office *site = *state;
    covey_comm *caller = site->team.ranks[0];
    errand slow, behind, beside;
    errand_start(&slow, caller, 1, BLOCK, 1);
    errand_start(&behind, caller, 1, ECHO, 2);
    desk_await(site->desks[1], 1);

    assert_fails(covey_rpc(caller, 1, UNKNOWN, NULL, 0, NULL, 0, NULL, 0, NULL), COVEY_ERR_REMOTE,
                 "it has no such handler; the handler did not run");
    assert_int_equal(covey_last_error_rank(), 1);
    errand_start(&beside, caller, 1, ECHO_CONCURRENT, 3);
    errand_finish(&beside);
    job_barrier(&site->team);
    uint32_t word = 5, got = 0;
    covey_remote place;
    assert_ok(covey_expose(site->team.ranks[1], &word, sizeof word, COVEY_REMOTE_READ, &place));
    assert_ok(covey_get(caller, &got, sizeof got, &place, NULL));
    assert_int_equal(got, 5);
    assert_ok(covey_unexpose(site->team.ranks[1], &place));

    assert_int_equal(desk_count(site->desks[1]), 2);
    desk_open_gate(site->desks[1]);
    errand_finish(&slow);
    errand_finish(&behind);
}

static void concurrent_handlers_overlap(void **state)
{
    office *site = *state;
    errand trips[WORKERS + 4];
    for (uint32_t i = 0; i < LENGTH(trips); i++)
        errand_start(&trips[i], site->team.ranks[0], 1, BLOCK_CONCURRENT, i);
    desk_await(site->desks[1], WORKERS);
    round_trip(site->team.ranks[0], 1);
    assert_int_equal(desk_count(site->desks[1]), WORKERS);
    desk_open_gate(site->desks[1]);
    for (size_t i = 0; i < LENGTH(trips); i++)
        errand_finish(&trips[i]);
}

static void errors_are_carried_back(void **state)
{
    office *site = *state;
    char endless[2000] = {0};
    memset(endless, 'x', sizeof endless - 1);
    errand trips[4];
    for (uint32_t i = 0; i < LENGTH(trips); i++)
        errand_start(&trips[i], site->team.ranks[0], 1, PARK, i);
    assert_ok(covey_reply_error(desk_await(site->desks[1], 1).call, "no such\nshard"));
    assert_ok(covey_reply_error(desk_await(site->desks[1], 2).call, endless));
    assert_fails(covey_reply(desk_await(site->desks[1], 3).call, NULL, 1), COVEY_ERR_ARGUMENT,
                 "data is NULL");
    assert_fails(covey_reply_error(desk_await(site->desks[1], 4).call, NULL), COVEY_ERR_ARGUMENT,
                 "reason is NULL");
    assert_fails(covey_wait(trips[0].request), COVEY_ERR_REMOTE, "no such?shard; the handler ran");
    assert_fails(covey_wait(trips[1].request), COVEY_ERR_REMOTE, "xxx; the handler ran");
    assert_fails(covey_wait(trips[2].request), COVEY_ERR_REMOTE, "covey_reply: data is NULL");
    assert_fails(covey_wait(trips[3].request), COVEY_ERR_REMOTE, "reason is NULL");
}

static void each_call_has_its_own_timeout_and_a_late_reply_is_dropped(void **state)
{
    office *site = *state;
    covey_comm *caller = site->team.ranks[0];
    uint8_t *large = noise(MIB, 1);
    errand patient, hasty[2];
    errand_start(&patient, caller, 1, PARK, 1);
    errand_start_timed(&hasty[0], caller, 1, PARK, 0.02);
    errand_start_timed(&hasty[1], caller, 1, PARK, 1e-12);
    for (size_t i = 0; i < LENGTH(hasty); i++)
        assert_fails(covey_wait(hasty[i].request), COVEY_ERR_TIMEOUT, "the handler may have run");

    visit_echo(desk_await(site->desks[1], 2));
    assert_ok(covey_reply(desk_await(site->desks[1], 3).call, large, MIB));
    visit_echo(desk_await(site->desks[1], 1));
    errand_finish(&patient);
    round_trip(caller, 1);
    for (size_t i = 0; i < LENGTH(hasty); i++) {
        assert_int_equal(hasty[i].reply, ~hasty[i].word);
        assert_int_equal(hasty[i].reply_bytes, 0);
    }
    free(large);
}

static void a_cancelled_call_lets_go_of_its_buffers(void **state)
{
    office *site = *state;
    covey_comm *caller = site->team.ranks[0];
    errand trip;
    errand_start(&trip, caller, 1, PARK, 1);
    visit parked = desk_await(site->desks[1], 1);
    assert_ok(covey_cancel(trip.request));
    assert_fails(covey_wait(trip.request), COVEY_ERR_ABORTED, "the handler may have run");
    visit_echo(parked);
    round_trip(caller, 1);
    assert_int_equal(trip.reply, ~trip.word);

    /* Each is cancelled at a later stage. The sanitizers see any use after the free. */
    size_t may_have_run = 1;
    for (int stage = 0; stage < 6; stage++) {
        uint8_t *data = allocate(2 * MIB), *reply = allocate(2 * MIB);
        covey_request *request;
        assert_ok(covey_rpc(caller, 1, ECHO, data, 2 * MIB, reply, 2 * MIB, NULL, 0, &request));
        for (int i = 0; i < stage * stage; i++)
            round_trip(caller, 1);
        assert_ok(covey_cancel(request));
        outcome got = outcome_of(covey_wait(request));
        assert_true(got.status == COVEY_OK || got.status == COVEY_ERR_ABORTED);
        may_have_run += !strstr(got.text, "the handler did not run");
        free(data);
        free(reply);
    }
    errand_start(&trip, caller, 1, ECHO, 2);
    errand_finish(&trip);
    assert_in_range(desk_count(site->desks[1]), 2, may_have_run + 1);
}

static void answer_with(covey_call *call, covey_status status, uint32_t word)
{
    if (status == COVEY_OK)
        covey_reply(call, &word, sizeof word);
    else
        covey_reply_error(call, covey_last_error());
}

/* Asks its caller to echo the word, and then adds that up over all ranks. */
static void call_back_and_sum(void *comm, covey_call *call, int caller, const void *data,
                              size_t bytes)
{
    uint32_t word = 0;
    covey_status status =
        covey_rpc(comm, caller, ECHO_CONCURRENT, data, bytes, &word, sizeof word, NULL, 0, NULL);
    if (status == COVEY_OK)
        status = covey_allreduce(comm, &word, &word, 1, COVEY_U32, COVEY_SUM, NULL);
    answer_with(call, status, word);
}

static void handlers_may_make_calls_and_collectives(void **state)
{
    office *site = *state;
    errand trips[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        covey_comm *comm = site->team.ranks[rank];
        assert_ok(covey_set_handler(comm, OWN, call_back_and_sum, comm, 0));
        errand_start(&trips[rank], site->team.ranks[0], rank, OWN, 1U << rank);
    }
    for (int rank = 0; rank < RANKS; rank++) {
        assert_ok(covey_wait(trips[rank].request));
        assert_int_equal(trips[rank].reply, (1U << RANKS) - 1);
    }
}

static void call_own_rank(void *comm, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)caller;
    answer_with(call,
                covey_rpc(comm, covey_rank(comm), ECHO, data, bytes, NULL, 0, NULL, 0.02, NULL), 0);
}

static void a_serial_handler_that_waits_for_another_times_out(void **state)
{
    office *site = *state;
    assert_ok(covey_set_handler(site->team.ranks[1], OWN, call_own_rank, site->team.ranks[1], 0));
    assert_fails(covey_rpc(site->team.ranks[0], 1, OWN, NULL, 0, NULL, 0, NULL, 0, NULL),
                 COVEY_ERR_REMOTE, "to answer; the handler may have run");
    desk_await(site->desks[1], 1);
}

static void say_nine(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)context, (void)caller, (void)data, (void)bytes;
    answer_with(call, COVEY_OK, 9);
}

static void queued_calls_follow_a_change_of_handler(void **state)
{
    office *site = *state;
    covey_comm *caller = site->team.ranks[0], *callee = site->team.ranks[1];
    errand slow, removed, moved;
    assert_ok(covey_set_handler(callee, OWN, say_nine, NULL, 0));
    assert_ok(covey_set_handler(callee, UINT32_MAX, call_own_rank, callee, 0));
    errand_start(&slow, caller, 1, BLOCK, 1);
    errand_start(&removed, caller, 1, OWN, 2);
    errand_start(&moved, caller, 1, UINT32_MAX, 9);
    round_trip(caller, 1);

    assert_ok(covey_set_handler(callee, OWN, NULL, NULL, 0));
    assert_fails(covey_wait(removed.request), COVEY_ERR_REMOTE, "the handler did not run");
    assert_ok(covey_set_handler(callee, UINT32_MAX, say_nine, NULL, COVEY_HANDLER_CONCURRENT));
    errand_finish(&moved);
    desk_open_gate(site->desks[1]);
    errand_finish(&slow);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_and_replies_arrive_whole),
        cmocka_unit_test(a_long_reply_is_truncated),
        cmocka_unit_test(serial_calls_run_once_and_in_order),
        cmocka_unit_test(later_replies_find_their_calls),
        cmocka_unit_test(a_slow_handler_holds_up_only_serial_calls),
        cmocka_unit_test(concurrent_handlers_overlap),
        cmocka_unit_test(errors_are_carried_back),
        cmocka_unit_test(each_call_has_its_own_timeout_and_a_late_reply_is_dropped),
        cmocka_unit_test(a_cancelled_call_lets_go_of_its_buffers),
        cmocka_unit_test(handlers_may_make_calls_and_collectives),
        cmocka_unit_test(a_serial_handler_that_waits_for_another_times_out),
        cmocka_unit_test(queued_calls_follow_a_change_of_handler),
    };
    return run_in_each_office(tests, LENGTH(tests), RANKS);
}
