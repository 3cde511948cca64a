/* A rank that leaves first finishes with the peers that it reaches through others, and has the
 * circuits that pass through it moved. */
#include "engine/circuit.h"
#include "engine/relay.h"

/* A rank that leaves gives the ends this long to finish before it asks them to move, and waits for
 * that no longer than the second figure. */
#define LEAVE_GRACE (50 * CV_MILLISECOND)
#define LONGEST_HANDOVER (5 * CV_SECOND)

static void warn_of_leaving(cv_circuit *circuit)
{
    cv_relay *relay = circuit->relay;
    if (relay->leaving_since == 0 || circuit->warned || !circuit->open ||
        !cv_circuit_passes(circuit) ||
        !cv_engine_due(relay->engine, relay->leaving_since + LEAVE_GRACE))
        return;
    circuit->warned = true;
    for (cv_side side = CV_BACK; side <= CV_ON; side++)
        cv_circuit_say(circuit, side, CV_FRAME_RELAY_NOTICE, relay->engine->self.member.index, 0);
}

static cv_time handover_end(const cv_relay *relay)
{
    cv_time timeout = relay->engine->settings->timeout;
    return relay->leaving_since +
           (timeout ? cv_min(timeout / 2, LONGEST_HANDOVER) : LONGEST_HANDOVER);
}

void cv_handover_tick(cv_relay *relay)
{
    if (relay->leaving_since == 0)
        relay->leaving_since = relay->engine->now;
    relay->retired = cv_engine_due(relay->engine, handover_end(relay));
    CV_LIST_EACH (node, &relay->circuits)
        warn_of_leaving(cv_circuit_at(node));
}

static bool is_settled(const cv_flow *flow)
{
    return cv_flow_drained(flow) && !(flow->conn && (flow->ack_due || flow->conn->outbox_used > 0));
}

/* With RDMA, circuits may lead through a neighbour that is itself reached by way of a relay. */
bool cv_relay_may_need(const cv_peer *peer)
{
    return cv_route_is_direct(peer) ||
           (peer->engine->links[CV_LINK_RDMA] && cv_relay_leads_through(peer));
}

/* A direct peer's goodbye comes last, so its idle circuits must not hold up such a neighbour's. */
static void close_idle_data_tunnels(cv_peer *peer)
{
    for (cv_flow *flow = peer->flows + CV_LANE_URGENT; flow < peer->flows + CV_FLOWS; flow++) {
        if (cv_flow_is_relayed(flow) && is_settled(flow) && flow->reported == flow->delivered)
            cv_flow_hang_up(flow);
    }
}

/* Closes the tunnels to a peer that has had its goodbye. Returns whether it may yet need one. */
static bool needs_tunnel(cv_peer *peer)
{
    bool direct = cv_route_is_direct(peer) || cv_peer_is_self(peer);
    bool settled = true, needed = false;
    if (direct && peer->engine->links[CV_LINK_RDMA])
        close_idle_data_tunnels(peer);
    for (const cv_flow *flow = peer->flows; flow < peer->flows + CV_FLOWS; flow++) {
        settled &= is_settled(flow);
        needed |= !is_settled(flow) && (cv_flow_needs_relay(flow) || !direct);
    }
    if (peer->state == CV_PEER_PRESENT && !peer->bidden_farewell)
        return needed || (peer->connected && !direct);
    for (cv_flow *flow = peer->flows; settled && flow < peer->flows + CV_FLOWS; flow++) {
        if (cv_flow_needs_relay(flow))
            cv_flow_hang_up(flow);
    }
    return needed;
}

bool cv_relay_detains(cv_engine *engine)
{
    cv_relay *relay = engine->relay;
    if (!relay || relay->retired || (relay->dialled == 0 && cv_list_empty(&relay->circuits)))
        return false;
    if (relay->leaving_since == 0)
        cv_engine_tick_at(engine, engine->now);

    bool needed = false;
    CV_LIST_EACH (node, &engine->peers)
        needed |= needs_tunnel(CV_CONTAINER(node, cv_peer, node));
    CV_LIST_EACH (node, &relay->circuits)
        needed |= cv_circuit_passes(cv_circuit_at(node));
    return needed;
}
