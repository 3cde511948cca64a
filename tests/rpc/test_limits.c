/* Bad arguments, malformed messages, and the bounds on a callee. */
#include <math.h>
#include <stdlib.h>

#include "api/comm.h"
#include "rpc/desk.h"

#define MOST_CALLS 16384
#define MOST_REGIONS 65536

#define assert_bad(call, part) assert_fails(call, COVEY_ERR_ARGUMENT, part)

static int open_office(void **state)
{
    office *site = *state = allocate(sizeof *site);
    *site = office_open(&on_shm, 2, NULL);
    return 0;
}

static int close_office(void **state)
{
    office_close(*state);
    free(*state);
    return 0;
}

static void bad_calls_are_refused(void **state)
{
    office *site = *state;
    covey_comm *comm = site->team.ranks[0];
    covey_request *request = (covey_request *)site;
    char byte = 0;
    assert_bad(covey_rpc(NULL, 1, ECHO, NULL, 0, NULL, 0, NULL, 0, &request), "comm is NULL");
    assert_null(request);
    assert_bad(covey_rpc(comm, 2, ECHO, NULL, 0, NULL, 0, NULL, 0, NULL), "peer is 2");
    assert_bad(covey_rpc(comm, COVEY_ANY_PEER, ECHO, NULL, 0, NULL, 0, NULL, 0, NULL),
               "peer is -1");
    assert_bad(covey_rpc(comm, 1, ECHO, NULL, 1, NULL, 0, NULL, 0, NULL), "data is NULL");
    assert_bad(covey_rpc(comm, 1, ECHO, &byte, COVEY_CALL_MAX + 1, NULL, 0, NULL, 0, NULL),
               "bytes is 1073741825");
    assert_bad(covey_rpc(comm, 1, ECHO, NULL, 0, NULL, 1, NULL, 0, NULL), "reply is NULL");
    assert_bad(covey_rpc(comm, 1, ECHO, NULL, 0, &byte, SIZE_MAX, NULL, 0, NULL), "capacity is");
    assert_bad(covey_rpc(comm, 1, ECHO, NULL, 0, NULL, 0, NULL, -1, NULL), "timeout is -1");
    assert_bad(covey_rpc(comm, 1, ECHO, NULL, 0, NULL, 0, NULL, NAN, NULL), "timeout is nan");
    assert_bad(covey_set_handler(NULL, 1, NULL, NULL, 0), "comm is NULL");
    assert_bad(covey_set_handler(comm, 1, NULL, NULL, 2), "flags is 0x2");
    assert_bad(covey_options_set_handler(NULL, 1, NULL, NULL, 0), "options is NULL");
    assert_bad(covey_reply(NULL, NULL, 0), "call is NULL");
    assert_bad(covey_reply_error(NULL, "why"), "call is NULL");
    assert_int_equal(desk_count(site->desks[1]), 0);

    errand trip;
    errand_start_timed(&trip, comm, 1, PARK, INFINITY);
    assert_bad(covey_reply(desk_await(site->desks[1], 1).call, &byte, COVEY_CALL_MAX + 1),
               "bytes is");
    assert_fails(covey_wait(trip.request), COVEY_ERR_REMOTE, "bytes is 1073741825");
}

static void bad_accesses_are_refused(void **state)
{
    covey_comm **ranks = ((office *)*state)->team.ranks, *comm = ranks[0];
    char memory[8] = "abcdefg";
    covey_remote place;
    assert_bad(covey_expose(NULL, memory, 8, COVEY_REMOTE_READ, &place), "comm is NULL");
    assert_bad(covey_expose(comm, memory, 8, COVEY_REMOTE_READ, NULL), "start is NULL");
    assert_bad(covey_expose(comm, NULL, 8, COVEY_REMOTE_READ, &place), "data is NULL");
    assert_bad(covey_expose(comm, memory, SIZE_MAX, COVEY_REMOTE_READ, &place), "bytes is");
    assert_bad(covey_expose(comm, memory, 8, 0, &place), "access is 0");
    assert_bad(covey_expose(comm, memory, 8, 5, &place), "access is 0x5");

    assert_ok(covey_expose(comm, memory, 8, COVEY_REMOTE_WRITE, &place));
    assert_bad(covey_put(NULL, memory, 1, &place, NULL), "comm is NULL");
    assert_bad(covey_put(comm, memory, 1, NULL, NULL), "to is NULL");
    assert_bad(covey_get(comm, memory, 1, NULL, NULL), "from is NULL");
    assert_bad(covey_get(comm, NULL, 1, &place, NULL), "data is NULL");
    assert_bad(covey_put(comm, memory, SIZE_MAX, &place, NULL), "bytes is");
    assert_bad(covey_put(comm, memory, 1, &(covey_remote){.member = 2}, NULL), "no such member");
    assert_bad(covey_get(comm, memory, 1, &(covey_remote){.member = COVEY_NO_MEMBER}, NULL),
               "no such member");
    assert_bad(covey_put(comm, memory, 1, &(covey_remote){.reserved = 1}, NULL), "reserved");
    assert_bad(covey_put(comm, memory + 2, 3, &place, NULL), "overlaps");
    assert_ok(covey_put(comm, memory + 3, 3, &place, NULL));

    assert_bad(covey_unexpose(NULL, &place), "comm is NULL");
    assert_bad(covey_unexpose(comm, NULL), "region is NULL");
    assert_bad(covey_unexpose(ranks[1], &place), "belongs to member 0");
    assert_ok(covey_unexpose(comm, &place));
    assert_bad(covey_unexpose(comm, &place), "is not exposed");
    assert_string_equal(memory, "defdefg");
}

static void regions_are_limited(void **state)
{
    covey_comm *comm = ((office *)*state)->team.ranks[0];
    covey_remote place, extra;
    for (int i = 0; i < MOST_REGIONS; i++)
        assert_int_equal(covey_expose(comm, NULL, 0, COVEY_REMOTE_READ, &place), COVEY_OK);
    assert_fails(covey_expose(comm, NULL, 0, COVEY_REMOTE_READ, &extra), COVEY_ERR_RESOURCE,
                 "65536 regions");
    assert_ok(covey_get(comm, NULL, 0, &place, NULL));
    assert_ok(covey_unexpose(comm, &place));
    assert_ok(covey_expose(comm, NULL, 0, COVEY_REMOTE_READ, &extra));
}

/* Far more than the credit between two ranks covers. */
static void a_full_callee_refuses_calls_and_still_gets_its_own_replies(void **state)
{
    office *site = *state;
    errand *trips = allocate(MOST_CALLS * sizeof *trips), extra;
    for (uint32_t i = 0; i < MOST_CALLS; i++)
        errand_start(&trips[i], site->team.ranks[0], 1, BLOCK, i);
    errand_start(&extra, site->team.ranks[0], 1, ECHO_CONCURRENT, 1);
    assert_fails(covey_wait(extra.request), COVEY_ERR_RESOURCE,
                 "16384 unanswered calls, which is the limit; the handler did not run");
    round_trip(site->team.ranks[0], 1);
    errand_start(&extra, site->team.ranks[1], 0, ECHO, 2);
    errand_finish(&extra);

    desk_open_gate(site->desks[1]);
    for (size_t i = 0; i < MOST_CALLS; i++)
        errand_finish(&trips[i]);
    errand_start(&extra, site->team.ranks[0], 1, ECHO, 3);
    errand_finish(&extra);
    assert_int_equal(desk_count(site->desks[1]), MOST_CALLS + 1);
    free(trips);
}

/* The real limits are a gigabyte each, so this reaches inside to lower them. */
static void limit_bytes(covey_comm *comm, size_t bytes)
{
    cv_driver_enter(&comm->runtime->driver);
    cv_rpc_load *limits = &comm->runtime->server.rpc.limits;
    limits->argument_bytes = limits->reply_bytes = bytes;
    cv_driver_leave(&comm->runtime->driver);
}

static void the_bytes_that_a_callee_holds_are_limited(void **state)
{
    office *site = *state;
    covey_comm *caller = site->team.ranks[0];
    uint8_t *data = allocate(MIB + 1);
    limit_bytes(site->team.ranks[1], MIB);
    for (size_t round = 1; round <= 2; round++) {
        covey_request *first;
        assert_ok(covey_rpc(caller, 1, PARK, data, MIB, NULL, 0, NULL, 0, &first));
        assert_fails(covey_rpc(caller, 1, ECHO, data, 1, NULL, 0, NULL, 0, NULL),
                     COVEY_ERR_RESOURCE,
                     "1 more would pass the limit of 1048576; the handler did not run");
        assert_fails(covey_reply(desk_await(site->desks[1], round).call, data, MIB + 1),
                     COVEY_ERR_RESOURCE, "was dropped");
        assert_fails(covey_wait(first), COVEY_ERR_REMOTE, "the limit is 1048576; the handler ran");
    }

    /* While the lock of its caller is held, a long reply cannot be delivered. */
    errand trips[2];
    for (uint32_t i = 0; i < LENGTH(trips); i++)
        errand_start(&trips[i], caller, 1, PARK, i);
    visit first = desk_await(site->desks[1], 3), second = desk_await(site->desks[1], 4);
    cv_driver_enter(&caller->runtime->driver);
    covey_status fitted = covey_reply(first.call, data, MIB);
    outcome dropped = outcome_of(covey_reply(second.call, data, 1));
    cv_driver_leave(&caller->runtime->driver);
    assert_int_equal(fitted, COVEY_OK);
    assert_outcome(dropped, COVEY_ERR_RESOURCE, "1048576 bytes of replies are undelivered");
    assert_fails(covey_wait(trips[1].request), COVEY_ERR_REMOTE, "was dropped");
    assert_fails(covey_wait(trips[0].request), COVEY_ERR_TRUNCATED, "the reply has 1048576 bytes");
    free(data);
}

static void ignore_end(cv_transfer *send, const cv_error *error)
{
    (void)send, (void)error;
}

/* One byte goes eagerly, so the send has ended when its start returns. */
static void send_raw(covey_comm *comm, uint32_t peer, cv_rpc_kind kind, uint64_t number)
{
    cv_driver_enter(&comm->runtime->driver);
    cv_transfer send =
        cv_partner_transfer(cv_partner_get(&comm->runtime->server.rpc, peer),
                            cv_rpc_tag(kind, number), cv_buffer_plain("x", 1), ignore_end);
    cv_send_start(&send);
    cv_driver_leave(&comm->runtime->driver);
}

static void stray_messages_are_dropped(void **state)
{
    office *site = *state;
    errand trip;
    errand_start(&trip, site->team.ranks[1], 0, PARK, 1);
    send_raw(site->team.ranks[0], 1, CV_RPC_REPLY, 0);
    send_raw(site->team.ranks[0], 1, CV_RPC_FAILED, 1000);
    send_raw(site->team.ranks[0], 1, CV_RPC_PUT, 1);
    send_raw(site->team.ranks[0], 1, CV_RPC_GET, 0);
    visit_echo(desk_await(site->desks[0], 1));
    errand_finish(&trip);
}

static void a_malformed_message_costs_its_sender_its_place(void **state)
{
    static const cv_rpc_kind kinds[] = {CV_RPC_NOTHING, CV_RPC_AIM, CV_RPC_FAILED + 1};
    (void)state;
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        office site = office_open(&on_shm, 2, "log=off");
        errand trip;
        errand_start(&trip, site.team.ranks[1], 0, PARK, 1);
        visit parked = desk_await(site.desks[0], 1);
        send_raw(site.team.ranks[0], 1, kinds[i], 0);
        assert_fails(covey_wait(trip.request), COVEY_ERR_PEER_LOST, "sent a malformed remote call");
        covey_reply(parked.call, NULL, 0);
        for (int rank = 2; rank-- > 0; site.team.ranks[rank] = NULL)
            covey_close(site.team.ranks[rank]);
        office_close(&site);
    }
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(bad_calls_are_refused, open_office, close_office),
        cmocka_unit_test_setup_teardown(bad_accesses_are_refused, open_office, close_office),
        cmocka_unit_test_setup_teardown(regions_are_limited, open_office, close_office),
        cmocka_unit_test_setup_teardown(a_full_callee_refuses_calls_and_still_gets_its_own_replies,
                                        open_office, close_office),
        cmocka_unit_test_setup_teardown(the_bytes_that_a_callee_holds_are_limited, open_office,
                                        close_office),
        cmocka_unit_test_setup_teardown(stray_messages_are_dropped, open_office, close_office),
        cmocka_unit_test(a_malformed_message_costs_its_sender_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
