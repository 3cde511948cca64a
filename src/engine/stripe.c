#include "engine/stripe.h"

#include "engine/connect.h"
#include "engine/peer.h"

/* A frame takes about this long, so that a slow path holds up the end of a message but little. */
#define FRAME_TIME (4 * CV_MILLISECOND)
#define SHORTEST_FRAME (16 * CV_KIB)

/* How far back a speed is measured. */
#define MEMORY (50 * CV_MILLISECOND)

/* A path that has rested for this many frames' time gets one, in case it has become faster. */
#define FRAMES_PER_PROBE 50

/* Further paths are sought once this much has been sent, and then at doubling intervals. */
#define WORTH_STRIPING CV_MIB
#define FIRST_SURVEY_INTERVAL (250 * CV_MILLISECOND)
#define MOST_DOUBLINGS 4

/* A shorter round trip may be mostly the scheduler's, and the usual windows cover it. Beyond it, a
 * path counts for at least 1 Gbit/s, since a window that is too small would hide its speed. */
#define LONG_ROUND_TRIP (2 * CV_MILLISECOND)
#define LEAST_SPEED (125e6 / (double)CV_SECOND)

/* Every one of several paths must have about this much waiting, or some run dry while others queue.
 */
#define QUEUE_PER_PATH (512 * CV_KIB)

/* Answers queue behind the peer's own data, so a path that is full only the other way looks slow,
 * gets less, and then looks slower still. Against that, a full path counts as this much later. */
#define FULL_PATH_PENALTY 2

/* ---- Measuring ------------------------------------------------------------------------------- */

void cv_meter_reset(cv_flow *flow)
{
    cv_meter *meter = &flow->meter, *bulk = &flow->peer->flows[CV_LANE_BULK].meter;
    meter->bytes = meter->time = 0;
    meter->since = flow->peer->engine->now;
    bulk->surveys = 0;
}

void cv_meter_sent(cv_flow *flow, size_t bytes)
{
    cv_meter *meter = &flow->meter;
    cv_time now = flow->peer->engine->now;
    if (meter->backlog == 0) {
        if (now - meter->since > MEMORY / 4) {
            meter->bytes /= 2;
            meter->time /= 2;
        }
        meter->since = now;
        meter->rested = true;
    }
    meter->backlog += bytes;
    flow->peer->flows[CV_LANE_BULK].meter.unsurveyed += bytes;
}

void cv_meter_acknowledged(cv_flow *flow, size_t bytes)
{
    cv_meter *meter = &flow->meter;
    cv_time now = flow->peer->engine->now, took = now - meter->since;
    if (meter->rested && flow->conn) {
        cv_time *round_trip = &flow->conn->round_trip;
        *round_trip = cv_min(*round_trip, took);
        took = cv_max(took - *round_trip, took / 4);
    }
    meter->rested = false;
    meter->since = now;
    meter->backlog -= bytes;
    if (meter->time > MEMORY) {
        meter->bytes /= 2;
        meter->time /= 2;
    }
    meter->bytes += bytes;
    meter->time += took;
}

/* In bytes for each unit of time. Until it is known, it is that which asks for the shortest frame.
 */
static double speed_of(const cv_meter *meter)
{
    if (meter->bytes == 0)
        return (double)SHORTEST_FRAME / (double)FRAME_TIME;
    return (double)meter->bytes / (double)cv_max(meter->time, CV_MICROSECOND);
}

/* ---- Choosing -------------------------------------------------------------------------------- */

/* Other links have one way to a peer, or stripe by themselves. */
static bool is_on_network(const cv_flow *flow)
{
    if (!flow->conn)
        return false;
    cv_link_kind kind = flow->conn->pipe->link->kind;
    return kind == CV_LINK_TCP || kind == CV_LINK_QUIC;
}

/* The first of the peer's bulk flows whose connection leads to `address`, or NULL. */
static const cv_flow *flow_at(const cv_peer *peer, const cv_address *address)
{
    for (int number = CV_LANE_BULK; number < CV_FLOWS; number++) {
        const cv_flow *flow = &peer->flows[number];
        if (flow->conn && cv_address_same_host(&flow->conn->pipe->remote, address))
            return flow;
    }
    return NULL;
}

static bool adds_a_path(const cv_flow *flow)
{
    return is_on_network(flow) && flow_at(flow->peer, &flow->conn->pipe->remote) == flow;
}

static double bytes_in_flight_to(const cv_peer *peer)
{
    cv_time round_trip = CV_NEVER;
    double speed = 0;
    for (const cv_flow *flow = peer->flows; flow < peer->flows + CV_FLOWS; flow++) {
        if (!is_on_network(flow) || cv_address_is_loopback(&flow->conn->pipe->remote))
            continue;
        if (flow->conn->round_trip != 0)
            round_trip = cv_min(round_trip, flow->conn->round_trip);
        if (flow->lane == CV_LANE_BULK)
            speed += speed_of(&flow->meter);
    }
    if (round_trip == CV_NEVER || round_trip < LONG_ROUND_TRIP)
        return 0;
    return (speed > LEAST_SPEED ? speed : LEAST_SPEED) * (double)round_trip;
}

static uint64_t bytes_queued_for(const cv_peer *peer)
{
    uint64_t paths = 0;
    for (int number = CV_LANE_BULK; number < CV_FLOWS; number++)
        paths += adds_a_path(&peer->flows[number]);
    return paths > 1 ? paths * QUEUE_PER_PATH : 0;
}

uint64_t cv_bytes_under_way(const cv_engine *engine)
{
    uint64_t most = 0;
    CV_LIST_EACH (node, &engine->peers) {
        const cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        most = cv_max(most, (uint64_t)bytes_in_flight_to(peer) + bytes_queued_for(peer));
    }
    return most;
}

cv_flow *cv_stripes_choose(cv_flow *bulk, size_t *most)
{
    if (!is_on_network(bulk))
        return bulk;
    cv_time now = bulk->peer->engine->now;
    cv_flow *best = bulk;
    size_t best_length = *most;
    double soonest = 0;
    int paths = 0;
    for (cv_flow *flow = bulk; flow < bulk->peer->flows + CV_FLOWS; flow++) {
        if (!adds_a_path(flow) || flow->failover.stalled)
            continue;
        const cv_meter *meter = &flow->meter;
        double speed = speed_of(meter);
        size_t length = cv_min(cv_max((size_t)(speed * (double)FRAME_TIME), SHORTEST_FRAME), *most);
        double takes = (double)(meter->backlog + length) / speed;
        bool probe = meter->backlog == 0 &&
                     (meter->bytes == 0 || (double)(now - meter->since) > FRAMES_PER_PROBE * takes);
        double wait = flow->conn->blocked ? FULL_PATH_PENALTY * takes : takes;
        double arrival = probe ? 0 : wait + (double)flow->conn->round_trip;
        if (paths++ == 0 || arrival < soonest) {
            best = flow;
            best_length = length;
            soonest = arrival;
        }
    }
    if (paths > 1)
        *most = best_length;
    return best;
}

/* ---- Finding paths --------------------------------------------------------------------------- */

static cv_flow *spare_stripe(cv_peer *peer)
{
    for (int number = CV_LANES; number < CV_FLOWS; number++) {
        cv_flow *flow = &peer->flows[number];
        if (!flow->conn && !flow->dial && cv_flow_drained(flow))
            return flow;
    }
    return NULL;
}

static bool is_being_dialled(const cv_peer *peer, const cv_address *address)
{
    for (int number = CV_LANES; number < CV_FLOWS; number++) {
        const cv_dial *dial = peer->flows[number].dial;
        if (dial && dial->count > 0 &&
            cv_address_same_host(&dial->attempts[0].route.address, address))
            return true;
    }
    return false;
}

/* An address of the other family is most likely on the same wire. */
static void survey(cv_flow *bulk)
{
    cv_peer *peer = bulk->peer;
    const cv_pipe *pipe = bulk->conn->pipe;
    cv_routes routes;
    cv_routes_to(&routes, peer, CV_LANE_BULK);
    /* It starts at another each time, so that dead ends cannot keep the stripes to themselves. */
    uint64_t first = peer->engine->now / FIRST_SURVEY_INTERVAL;
    for (int i = 0; i < routes.count; i++) {
        cv_route route = routes.at[(first + (uint64_t)i) % (uint64_t)routes.count];
        cv_flow *stripe = spare_stripe(peer);
        if (stripe && route.link == pipe->link && !route.doubtful && !route.in_reserve &&
            route.address.family == pipe->remote.family && !flow_at(peer, &route.address) &&
            !is_being_dialled(peer, &route.address))
            cv_connect_run(stripe, CV_DIAL_TO_STRIPE, &route);
    }
}

void cv_stripes_tick(cv_flow *bulk)
{
    cv_peer *peer = bulk->peer;
    cv_meter *meter = &bulk->meter;
    /* Only its dialler closes one, since two ends may differ on which addresses are the same. */
    for (cv_flow *stripe = bulk + 1; stripe < peer->flows + CV_FLOWS; stripe++) {
        if (stripe->conn && stripe->conn->dialled && !adds_a_path(stripe) &&
            cv_flow_drained(stripe) && stripe->reported == stripe->delivered)
            cv_flow_hang_up(stripe);
    }
    cv_time now = peer->engine->now;
    if (meter->unsurveyed < WORTH_STRIPING || now < meter->survey_at || !is_on_network(bulk) ||
        peer->state != CV_PEER_PRESENT || peer->engine->leaving)
        return;
    meter->unsurveyed = 0;
    meter->survey_at = now + (FIRST_SURVEY_INTERVAL << cv_min(meter->surveys++, MOST_DOUBLINGS));
    survey(bulk);
}
