/* Real jobs in this process whose ranks are not all connected, or not by their first choice. */
#include <stdio.h>
#include <stdlib.h>

#include "api/comm.h"
#include "coll/trial.h"
#include "engine/circuit.h"
#include "engine/connect.h"
#include "engine/peer.h"
#include "engine/relay.h"
#include "engine/topology.h"
#include "os/clock.h"

#define SEGMENT 256

static cluster open_job(const char *hosts, const char *topology)
{
    char settings[80];
    snprintf(settings, sizeof settings, "segment=%d topology=%s", SEGMENT, topology);
    return cluster_open(hosts, settings);
}

static cv_engine *enter(covey_comm *comm)
{
    cv_driver_enter(&comm->runtime->driver);
    return comm->group->engine;
}

static void leave(covey_comm *comm)
{
    cv_driver_leave(&comm->runtime->driver);
}

static bool make_call(covey_comm *comm, const trial *call, char *fault, size_t capacity)
{
    attempt *made = attempt_prepare(call, covey_rank(comm));
    covey_status status = attempt_start(made, comm, NULL);
    bool right = status == COVEY_OK && attempt_is_right(made);
    if (!right)
        snprintf(fault, capacity, "%s of %zu, op %d, root %d: %s", verb_names[call->verb],
                 call->count, (int)call->op, call->root,
                 status ? covey_last_error() : "wrong bytes");
    attempt_free(made);
    return right;
}

/* ---- Collectives ----------------------------------------------------------------------------- */

static bool call_each(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    (void)context;
    int size = covey_size(comm);
    bool right = true;
    for (unsigned i = 0; right && i < 2 * VERBS; i++) {
        trial call = trial_draw(cv_hash_word((uint64_t)size, i), i % VERBS, size, SEGMENT);
        right = make_call(comm, &call, fault, capacity);
    }
    /* The schedules for neighbours do not keep rank order, and must stand aside for these. */
    for (verb what = ALLREDUCE; right && what <= REDUCE_SCATTER; what++) {
        trial call = trial_plain(what, size, 5);
        call.op = OP_COMPOSE;
        call.root = size - 2;
        right = !verb_reduces(what) || make_call(comm, &call, fault, capacity);
    }
    return right;
}

static void every_collective_is_exact(void **state)
{
    (void)state;
    static const char *const jobs[][2] = {{"abcde", "ring"},
                                          {"aabbcde", "ring"},
                                          {"abcdefg", "k-regular:3"},
                                          {"abcdefg", "hypercube"},
                                          {"aabbccdde", "hypercube"}};
    for (size_t i = 0; i < LENGTH(jobs); i++) {
        cluster team = open_job(jobs[i][0], jobs[i][1]);
        cluster_run(&team, call_each, NULL);
        cluster_close(&team);
    }
}

/* `context` is the verbs, ending with VERBS. */
static bool call_these(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    int size = covey_size(comm);
    bool right = covey_barrier(comm, NULL) == COVEY_OK;
    for (const verb *what = context; right && *what != VERBS; what++) {
        for (int root = 0; right && root < size; root++) {
            trial call = trial_plain(*what, size, root % 2 ? 3 : SEGMENT);
            call.root = root;
            right = make_call(comm, &call, fault, capacity);
        }
    }
    return right;
}

static void check_only_neighbours(const char *hosts, const char *topology, const verb *verbs)
{
    cluster team = open_job(hosts, topology);
    cluster_run(&team, call_these, verbs);
    for (int rank = 0; rank < team.size; rank++) {
        cv_engine *engine = enter(team.ranks[rank]);
        uint64_t to_neighbours = 0, to_others = 0;
        CV_LIST_EACH (node, &engine->peers) {
            const cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
            *(cv_topology_joins(engine, peer->card->member.index) ? &to_neighbours : &to_others) +=
                peer->exchanges[CV_TRAFFIC_COLLECTIVES].spent;
        }
        leave(team.ranks[rank]);
        assert_int_not_equal(to_neighbours, 0);
        assert_int_equal(to_others, 0);
    }
    cluster_close(&team);
}

static void collectives_keep_to_neighbours(void **state)
{
    (void)state;
    static const verb on_ring[] = {ALLREDUCE,      BROADCAST, REDUCE, SCAN,
                                   REDUCE_SCATTER, ALLGATHER, VERBS};
    static const verb on_cube[] = {ALLREDUCE, BROADCAST, REDUCE, VERBS};
    check_only_neighbours("abcdef", "ring", on_ring);
    check_only_neighbours("abcdefg", "hypercube", on_cube);
}

/* ---- Messages and calls ---------------------------------------------------------------------- */

static void echo(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)context;
    (void)caller;
    covey_reply(call, data, bytes);
}

static void check_echo(covey_comm *caller, int callee, size_t bytes)
{
    uint8_t *question = noise(bytes, 1), *answer = allocate(bytes);
    size_t got;
    assert_ok(covey_rpc(caller, callee, 1, question, bytes, answer, bytes, &got, 0, NULL));
    assert_int_equal(got, bytes);
    assert_same_bytes(answer, question, bytes, "the reply");
    free(question);
    free(answer);
}

static void a_call_crosses_two_relays(void **state)
{
    (void)state;
    cluster team = cluster_open("abcdef", "topology=ring");
    assert_ok(covey_set_handler(team.ranks[3], 1, echo, NULL, 0));
    check_echo(team.ranks[0], 3, 8);
    check_echo(team.ranks[0], 3, 5 * MIB + 1);
    assert_string_equal(covey_link_name(team.ranks[0], 3), "relay");
    cluster_close(&team);
}

static void a_pair_dials_when_no_relay_is_left(void **state)
{
    (void)state;
    cluster team = cluster_open("abcd", "topology=ring");
    assert_ok(covey_set_handler(team.ranks[2], 1, echo, NULL, 0));
    check_echo(team.ranks[0], 2, MIB);
    assert_ok(covey_close(team.ranks[1]));
    assert_ok(covey_close(team.ranks[3]));
    check_echo(team.ranks[0], 2, MIB);
    assert_string_equal(covey_link_name(team.ranks[0], 2), "tcp");
    team = (cluster){2, {team.ranks[0], team.ranks[2]}};
    cluster_close(&team);
}

/* `context` is where the new communicators go, by old rank. */
static bool recover(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    covey_comm **next = (covey_comm **)context + covey_rank(comm);
    bool recovered = covey_recover(comm, next) == COVEY_OK;
    snprintf(fault, capacity, "%s", covey_last_error());
    return recovered;
}

static void neighbours_follow_a_recovery(void **state)
{
    (void)state;
    cluster team = open_job("abcdef", "ring");
    cluster_run(&team, call_these, (const verb[]){ALLTOALL, VERBS});
    assert_string_equal(covey_link_name(team.ranks[4], 0), "relay");
    assert_ok(covey_close(team.ranks[--team.size]));

    cluster next = {.size = team.size};
    cluster_run(&team, recover, next.ranks);
    cluster_close(&team);
    assert_int_equal(covey_size(next.ranks[0]), 5);
    for (cv_time end = cv_clock_now() + 60 * CV_SECOND;
         strcmp(covey_link_name(next.ranks[4], 0), "tcp") != 0;) {
        assert_true(cv_clock_now() < end);
        cluster_run(&next, call_these, (const verb[]){ALLREDUCE, VERBS});
    }
    cluster_run(&next, call_these, (const verb[]){ALLTOALL, VERBS});
    assert_string_equal(covey_link_name(next.ranks[4], 1), "relay");
    cluster_close(&next);
}

static bool reaches_by(covey_comm *comm, int rank, const char *link)
{
    return strcmp(covey_link_name(comm, rank), link) == 0;
}

static void a_fallback_ends_with_its_view(void **state)
{
    (void)state;
    cv_time end = cv_clock_now() + 60 * CV_SECOND;
    cluster team = open_job("abcdef", "ring");
    cv_peer *far = cv_peer_get(enter(team.ranks[0]), 2);
    cv_connect_run(&far->flows[CV_LANE_BULK], CV_DIAL_TO_SHORTCUT, NULL);
    leave(team.ranks[0]);
    while (!reaches_by(team.ranks[0], 2, "tcp") || !reaches_by(team.ranks[2], 0, "tcp")) {
        assert_true(cv_clock_now() < end);
        cluster_run(&team, call_these, (const verb[]){VERBS});
    }

    cluster next = {.size = team.size};
    cluster_run(&team, recover, next.ranks);
    cluster_close(&team);
    while (!reaches_by(next.ranks[0], 2, "relay")) {
        assert_true(cv_clock_now() < end);
        cluster_run(&next, call_these, (const verb[]){VERBS});
    }
    cluster_run(&next, call_these, (const verb[]){ALLTOALL, VERBS});
    cluster_close(&next);
}

static void a_vain_search_is_not_repeated_at_once(void **state)
{
    (void)state;
    cluster team = cluster_open("abc", "");
    cv_engine *engine = enter(team.ranks[0]);
    cv_flow *flow = &engine->peer_at[1]->flows[CV_LANE_BULK];
    cv_flow_hang_up(flow);
    cv_connect_run(flow, CV_DIAL_TO_CONNECT, NULL);
    cv_attempt *first = flow->dial->attempts, *last = first + flow->dial->count - 1;
    for (cv_attempt *each = first; each <= last && each->conn; each++)
        cv_dial_reject(each, CV_CLOSE_UNREACHABLE, "the test says so");
    bool searched = last->route.link->kind == CV_LINK_RELAY && last->failures == 1;
    cv_time direct_rest = first->retry_at - engine->now, search_rest = last->retry_at - engine->now;
    leave(team.ranks[0]);

    assert_true(searched);
    assert_true(direct_rest < 10 * CV_MILLISECOND);
    assert_true(search_rest >= cv_route_patience(engine) / 4);
    cluster_run(&team, call_these, (const verb[]){ALLTOALL, VERBS});
    cluster_close(&team);
}

static covey_status dial_without_memory(cv_link *link, const cv_address *address, cv_lane lane,
                                        cv_pipe **pipe, cv_error *error)
{
    (void)link;
    (void)address;
    (void)lane;
    (void)pipe;
    return cv_fail(error, COVEY_ERR_RESOURCE, "no room for the rings");
}

static void a_host_falls_back_on_its_network(void **state)
{
    (void)state;
    cluster team = cluster_open("aa", "");
    cv_link_ops failing_double[2];
    for (int rank = 0; rank < 2; rank++) {
        cv_link *link = enter(team.ranks[rank])->links[CV_LINK_SHM];
        failing_double[rank] = *link->ops;
        failing_double[rank].dial = dial_without_memory;
        link->ops = &failing_double[rank];
        leave(team.ranks[rank]);
    }
    assert_ok(covey_set_handler(team.ranks[1], 1, echo, NULL, 0));
    check_echo(team.ranks[0], 1, MIB);
    assert_string_equal(covey_link_name(team.ranks[0], 1), "tcp");
    cluster_close(&team);
}

typedef enum waiver {
    NO_WAIVER,
    ONLY_RDMA,
    CLEAR
} waiver;

/* On a ring of six, the way from rank 0 to rank 3 has a hop between two that could go clear. */
static void check_lanes_in_the_middle(waiver first, waiver last, bool on_data_lanes)
{
    const waiver waivers[] = {first, CLEAR, CLEAR, last, CLEAR, CLEAR};
    cluster team = cluster_open("abcdef", "topology=ring");
    for (int rank = 0; rank < team.size; rank++) {
        cv_engine *engine = enter(team.ranks[rank]);
        for (int index = 0; index < team.size; index++) {
            engine->roster[index].clear = waivers[index] == CLEAR;
            if (waivers[index] == ONLY_RDMA)
                engine->roster[index].links |= CV_LINK_BIT(CV_LINK_RDMA);
        }
        leave(team.ranks[rank]);
    }
    assert_ok(covey_set_handler(team.ranks[3], 1, echo, NULL, 0));
    check_echo(team.ranks[0], 3, MIB);
    assert_string_equal(covey_link_name(team.ranks[0], 3), "relay");
    const cv_relay *relay = enter(team.ranks[0])->relay;
    size_t exposed = 0;
    CV_LIST_EACH (node, &relay->circuits) {
        const cv_circuit *circuit = cv_circuit_at(node);
        exposed += !cv_circuit_passes(circuit) && circuit->lane == CV_LANE_BULK;
    }
    leave(team.ranks[0]);
    assert_int_equal(exposed > 0, on_data_lanes);
    cluster_close(&team);
}

static void a_hop_is_unencrypted_only_if_both_ends_agree(void **state)
{
    (void)state;
    cluster team = cluster_open("ab", "encrypt=off");
    bool told = enter(team.ranks[0])->roster[1].clear;
    leave(team.ranks[0]);
    cluster_close(&team);
    assert_true(told);
    check_lanes_in_the_middle(NO_WAIVER, CLEAR, false);
    check_lanes_in_the_middle(CLEAR, NO_WAIVER, false);
    check_lanes_in_the_middle(ONLY_RDMA, ONLY_RDMA, false);
    check_lanes_in_the_middle(CLEAR, CLEAR, true);
}

/* ---- Bad frames ------------------------------------------------------------------------------ */

/* As if from rank 0, about a circuit that no rank has opened. */
static bool takes(cv_engine *engine, cv_frame_type type, const void *payload, size_t length)
{
    cv_arrival arrival = {.frame = {.type = (uint8_t)type, .length = (uint32_t)length, .group = 99},
                          .payload = payload};
    return cv_relay_on_frame(engine->peer_at[0], &arrival);
}

static void a_relay_checks_paths_and_windows(void **state)
{
    (void)state;
    static const uint32_t bad[][4] = {
        {0, 2, 3, 4}, {1, 0, 2, 3}, {2, 1, 0, 4}, {0, 1, 2, 1}, {0, 1, CV_NO_INDEX, 3}};
    static const uint32_t endless[CV_HOP_LIMIT + 2] = {0, 1};
    static const uint32_t unknown[] = {0, 1, 7000}, good[] = {0, 1, 2, 7000};
    static const uint8_t bytes[3 * KIB];
    cluster team = cluster_open("abcde", "topology=ring");

    cv_engine *engine = enter(team.ranks[1]);
    size_t taken = takes(engine, CV_FRAME_RELAY_OPEN, endless, sizeof endless);
    for (size_t i = 0; i < LENGTH(bad); i++)
        taken += takes(engine, CV_FRAME_RELAY_OPEN, bad[i], sizeof bad[i]);
    bool turned_back = takes(engine, CV_FRAME_RELAY_OPEN, unknown, sizeof unknown);
    bool opened = takes(engine, CV_FRAME_RELAY_OPEN, good, sizeof good);
    bool opened_twice = takes(engine, CV_FRAME_RELAY_OPEN, good, sizeof good);
    bool within_window = takes(engine, CV_FRAME_RELAY_BYTES, bytes, sizeof bytes);
    bool beyond_window = takes(engine, CV_FRAME_RELAY_BYTES, bytes, sizeof bytes);
    leave(team.ranks[1]);

    assert_int_equal(taken, 0);
    assert_true(turned_back && opened && within_window);
    assert_false(opened_twice || beyond_window);
    cluster_run(&team, call_these, (const verb[]){ALLTOALL, VERBS});
    cluster_close(&team);
}

/* A later piece would close the gap in the stream, and pass for the rest of a payload. */
static void a_relay_that_has_lost_a_piece_passes_on_no_more(void **state)
{
    (void)state;
    static const uint32_t path[] = {0, 1, 2};
    static const uint8_t piece[8];
    cluster team = cluster_open("abcde", "topology=ring");

    cv_engine *engine = enter(team.ranks[1]);
    const cv_flow *onward = &engine->peer_at[2]->flows[CV_LANE_CONTROL];
    bool taken = takes(engine, CV_FRAME_RELAY_OPEN, path, sizeof path);
    uint64_t opened = onward->serial;
    taken &= takes(engine, CV_FRAME_RELAY_BYTES, piece, sizeof piece);
    uint64_t before = onward->serial - opened;
    engine->starved = true;
    taken &= takes(engine, CV_FRAME_RELAY_BYTES, piece, sizeof piece);
    uint64_t after = onward->serial - opened;
    engine->starved = false;
    leave(team.ranks[1]);

    assert_true(taken);
    assert_int_equal(before, 1);
    assert_int_equal(after, 1);
    cluster_close(&team);
}

static void heartbeats_count_only_on_the_control_lane(void **state)
{
    (void)state;
    cluster team = cluster_open("ab", "");
    cv_engine *engine = enter(team.ranks[1]);
    bool taken[CV_LANES];
    for (int lane = 0; lane < CV_LANES; lane++) {
        cv_arrival beat = {.frame = {.type = CV_FRAME_HEARTBEAT, .lane = (uint8_t)lane}};
        taken[lane] = engine->hooks->notice(engine, engine->peer_at[0], &beat);
    }
    leave(team.ranks[1]);
    assert_true(taken[CV_LANE_CONTROL]);
    assert_false(taken[CV_LANE_URGENT] || taken[CV_LANE_BULK]);
    cluster_close(&team);
}

/* Whether rank 1 keeps a circuit of `lane` from rank 0 that has begun with an inspector's frame. */
static bool keeps_a_guest(cv_engine *engine, cv_lane lane)
{
    static const uint32_t path[] = {0, 1};
    uint8_t first[CV_FRAME_HEADER];
    cv_frame_encode(&(cv_frame){.type = CV_FRAME_INSPECT}, first);
    cv_frame frame = {
        .type = CV_FRAME_RELAY_OPEN, .lane = (uint8_t)lane, .length = sizeof path, .tag = lane};
    cv_relay_on_frame(engine->peer_at[0], &(cv_arrival){frame, (const uint8_t *)path, NULL});
    frame.type = CV_FRAME_RELAY_BYTES;
    frame.length = sizeof first;
    cv_relay_on_frame(engine->peer_at[0], &(cv_arrival){frame, first, NULL});
    return engine->relay->counts[lane] > 0;
}

static void a_circuit_of_a_data_lane_carries_only_data(void **state)
{
    (void)state;
    cluster team = cluster_open("ab", "");
    cv_engine *engine = enter(team.ranks[1]);
    bool on_control = keeps_a_guest(engine, CV_LANE_CONTROL);
    bool on_urgent = keeps_a_guest(engine, CV_LANE_URGENT);
    leave(team.ranks[1]);
    assert_true(on_control);
    assert_false(on_urgent);
    cluster_close(&team);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_collective_is_exact),
        cmocka_unit_test(collectives_keep_to_neighbours),
        cmocka_unit_test(a_call_crosses_two_relays),
        cmocka_unit_test(a_pair_dials_when_no_relay_is_left),
        cmocka_unit_test(neighbours_follow_a_recovery),
        cmocka_unit_test(a_fallback_ends_with_its_view),
        cmocka_unit_test(a_vain_search_is_not_repeated_at_once),
        cmocka_unit_test(a_host_falls_back_on_its_network),
        cmocka_unit_test(a_hop_is_unencrypted_only_if_both_ends_agree),
        cmocka_unit_test(a_relay_checks_paths_and_windows),
        cmocka_unit_test(heartbeats_count_only_on_the_control_lane),
        cmocka_unit_test(a_circuit_of_a_data_lane_carries_only_data),
        cmocka_unit_test(a_relay_that_has_lost_a_piece_passes_on_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
