#include "engine/failover.h"

#include "engine/connect.h"
#include "engine/peer.h"
#include "engine/relay.h"
#include "engine/topology.h"

/* Beyond two round trips. It lets TCP resend once. */
#define LONGEST_QUIET (250 * CV_MILLISECOND)
#define MOST_DOUBLINGS 4

#define CALL_INTERVAL (200 * CV_MILLISECOND)
#define STALLED_TICK (50 * CV_MILLISECOND)

/* Between tries at a better connection: doubling from this, up to a minute or so. */
#define FIRST_REST CV_SECOND
#define MOST_RESTS 6

/* ---- Calling back ---------------------------------------------------------------------------- */

bool cv_failover_call_back(cv_flow *flow)
{
    cv_engine *engine = flow->peer->engine;
    bool due = engine->now >= flow->failover.called_at + CALL_INTERVAL, in_touch = false;
    for (int number = 0; number < CV_FLOWS; number++) {
        cv_flow *other = &flow->peer->flows[number];
        if (other == flow || !other->conn)
            continue;
        in_touch |= !other->failover.stalled;
        cv_frame frame = {
            .type = CV_FRAME_CALL_BACK, .flags = CV_FLAG_ANSWER, .tag = (uint64_t)flow->number};
        if (due)
            cv_flow_offer(other, &frame, NULL);
    }
    if (due)
        flow->failover.called_at = engine->now;
    return in_touch;
}

bool cv_failover_on_call_back(cv_peer *peer, const cv_frame *frame)
{
    if (frame->tag >= CV_FLOWS)
        return false;
    cv_flow *flow = &peer->flows[frame->tag];
    flow->failover.claim_due = 0;
    if (peer->engine->left || frame->offset != 0) {
        cv_engine_tick_soon(peer->engine); /* which dials if there is data */
        return true;
    }
    /* This end may still hold a connection that the other has lost. Silence will show that. */
    if (flow->conn)
        cv_flow_offer(flow, &(cv_frame){.type = CV_FRAME_ACK, .flags = CV_FLAG_ANSWER}, NULL);
    else
        cv_connect_dial(flow);
    return true;
}

/* If no flow is open, a peer that is kept waiting soon opens one, to ask for heartbeats. */
static void waive_claim(cv_flow *flow)
{
    cv_flow *other = cv_peer_open_flow(flow->peer);
    if (!other)
        return;
    cv_frame frame = {.type = CV_FRAME_CALL_BACK, .tag = (uint64_t)flow->number, .offset = 1};
    cv_flow_offer(other, &frame, NULL);
    flow->failover.owes_waiver = false;
}

/* ---- Silence --------------------------------------------------------------------------------- */

/* Within a host there is no path to lose. */
static bool may_go_dark(const cv_conn *conn)
{
    return conn->pipe->link->kind != CV_LINK_SHM && !cv_address_is_loopback(&conn->pipe->remote);
}

/* A relayed flow leaves its hops the time to fail over by themselves. */
static cv_time longest_quiet(const cv_flow *flow)
{
    cv_time patience = cv_route_patience(flow->peer->engine);
    cv_time quiet = cv_flow_is_relayed(flow) ? patience : cv_min(LONGEST_QUIET, patience / 2);
    return (quiet << cv_min(flow->failover.escapes, MOST_DOUBLINGS)) + 2 * flow->conn->round_trip;
}

static void listen_for_answer(cv_flow *flow)
{
    cv_engine *engine = flow->peer->engine;
    cv_failover *state = &flow->failover;
    cv_conn *conn = flow->conn;
    if (conn && conn->heard) {
        if (conn->received > 0)
            cv_flow_acknowledge_now(flow);
        conn->heard = state->asked = false;
        state->quiet_since = 0;
    }
    if (flow->acked != state->acked_at_escape || cv_list_empty(&flow->parcels))
        state->escapes = 0;

    bool owed = !cv_list_empty(&flow->parcels) || (conn ? state->asked : flow->dial != NULL);
    if (!owed)
        state->quiet_since = 0;
    else if (state->quiet_since == 0)
        state->quiet_since = engine->now;
    state->stalled = owed && conn && may_go_dark(conn) &&
                     cv_engine_due(engine, state->quiet_since + longest_quiet(flow));
}

static void escape(cv_flow *flow)
{
    cv_failover *state = &flow->failover;
    cv_engine_tick_at(flow->peer->engine, flow->peer->engine->now + STALLED_TICK);
    if (flow->dial &&
        (state->purpose == CV_DIAL_TO_ESCAPE ? !flow->dial->paused : cv_connect_is_greeting(flow)))
        return;
    cv_debug(flow->peer->engine->log, "lane %d to rank %d has gone quiet", flow->number,
             flow->peer->card->rank);
    cv_connect_run(flow, CV_DIAL_TO_ESCAPE, NULL);
}

/* ---- Dialling -------------------------------------------------------------------------------- */

static void tend_dial(cv_flow *flow)
{
    cv_engine *engine = flow->peer->engine;
    cv_failover *state = &flow->failover;
    if (state->purpose == CV_DIAL_TO_ESCAPE && flow->conn && !state->stalled) {
        cv_connect_call_off(flow);
    } else if (state->purpose > CV_DIAL_TO_ESCAPE) {
        if (cv_engine_due(engine, state->gives_up_at))
            cv_connect_call_off(flow);
    } else if (state->quiet_since != 0 && !flow->dial->paused && flow->dial->count > 0) {
        /* Behind NAT or a firewall, or at a new address, the peer can still dial this rank. */
        cv_link_kind first = flow->dial->attempts[0].route.link->kind;
        if ((flow->dial->reserves_called || (first != CV_LINK_SHM && first != CV_LINK_RELAY)) &&
            cv_engine_due(engine, cv_max(state->quiet_since, state->called_at) + CALL_INTERVAL)) {
            cv_failover_call_back(flow);
            cv_engine_tick_at(engine, engine->now + CALL_INTERVAL);
        }
    }
}

static void seek_better(cv_flow *flow)
{
    cv_peer *peer = flow->peer;
    cv_failover *state = &flow->failover;
    bool must_move = cv_relay_must_move(flow);
    if (must_move && !state->told_to_move) {
        state->told_to_move = true;
        state->rest_until = state->rests = 0;
    } else if (flow->dial && !flow->dial->paused) {
        return;
    }
    if ((!must_move && !cv_topology_joins(peer->engine, peer->card->member.index)) ||
        !cv_engine_due(peer->engine, state->rest_until))
        return;
    state->rest_until = peer->engine->now + (FIRST_REST << cv_min(state->rests++, MOST_RESTS));
    cv_connect_run(flow, must_move ? CV_DIAL_TO_MOVE : CV_DIAL_TO_SHORTCUT, NULL);
}

void cv_failover_tick(cv_flow *flow)
{
    cv_peer *peer = flow->peer;
    if (peer->state != CV_PEER_PRESENT || cv_peer_is_self(peer))
        return;
    listen_for_answer(flow);
    if (flow->failover.owes_waiver)
        waive_claim(flow);
    if (flow->failover.stalled)
        escape(flow);
    if (flow->dial)
        tend_dial(flow);
    if (flow->failover.outgrown && flow->conn && !flow->dial && cv_flow_drained(flow) &&
        !peer->engine->leaving)
        cv_flow_hang_up(flow);
    if ((cv_flow_is_relayed(flow) || cv_relay_must_move(flow)) && !peer->bidden_farewell &&
        !flow->failover.stalled && !cv_connect_is_greeting(flow))
        seek_better(flow);
}
