#include "engine/route.h"

#include "engine/peer.h"
#include "engine/relay.h"
#include "engine/topology.h"

#define NETWORK_LINKS (CV_LINK_BIT(CV_LINK_TCP) | CV_LINK_BIT(CV_LINK_QUIC))

/* Between hosts, QUIC carries control because one socket serves every peer, and TCP carries data
 * because the kernel and the adapter do most of its work. */
static cv_link_kind network_link(cv_lane lane, int choice)
{
    return (lane == CV_LANE_CONTROL) == (choice == 0) ? CV_LINK_QUIC : CV_LINK_TCP;
}

unsigned cv_link_order(cv_link_kind kind, cv_lane lane)
{
    if (kind == CV_LINK_SHM)
        return 0;
    if (CV_LINK_BIT(kind) & CV_RIDING_LINKS)
        return 1;
    if (kind == CV_LINK_RELAY)
        return 4;
    return kind == network_link(lane, 0) ? 2 : 3;
}

const char *cv_route_link_name(cv_link_kind kind)
{
    return kind == CV_LINK_RELAY ? "relay" : cv_link_kind_name(kind);
}

/* ---- Direct routes --------------------------------------------------------------------------- */

static void add(cv_routes *routes, const cv_engine *engine, const cv_address *address,
                unsigned links, cv_lane lane, bool doubtful)
{
    for (int i = 0; i < routes->count; i++) {
        const cv_address *known = &routes->at[i].address;
        if (cv_address_same_host(known, address) && known->port == address->port)
            return;
    }
    const cv_link_kind kinds[] = {CV_LINK_CUSTOM, CV_LINK_RDMA, network_link(lane, 0),
                                  network_link(lane, 1)};
    for (size_t i = 0; i < CV_COUNT_OF(kinds); i++) {
        cv_link *link = engine->links[kinds[i]];
        if (link && (links & CV_LINK_BIT(kinds[i])) && routes->count < CV_MAX_ROUTES)
            routes->at[routes->count++] =
                (cv_route){.link = link, .address = *address, .doubtful = doubtful};
    }
}

void cv_routes_add(cv_routes *routes, const cv_engine *engine, const cv_address *address,
                   unsigned links, cv_lane lane, bool doubtful)
{
    add(routes, engine, address, links & NETWORK_LINKS, lane, doubtful);
}

/* A rider carries no control. A rank that allows nothing else between hosts has TCP for that. */
static unsigned links_of(const cv_card *card, cv_lane lane)
{
    unsigned network = card->links & NETWORK_LINKS, riders = card->links & CV_RIDING_LINKS;
    if (lane != CV_LANE_CONTROL)
        return network | riders;
    return riders && !network ? CV_LINK_BIT(CV_LINK_TCP) : network;
}

static bool is_own(const cv_card *self, const cv_address *address)
{
    for (int i = 0; i < self->address_count; i++) {
        if (cv_address_same_host(&self->addresses[i], address))
            return true;
    }
    return cv_address_is_loopback(address);
}

enum {
    PROVEN,
    LIKELY,
    DOUBTFUL /* this host has it too, as with loopback or a container bridge */
};

static int promise_of(const cv_peer *peer, const cv_address *address)
{
    if (cv_address_same_host(address, &peer->seen_at))
        return PROVEN;
    return is_own(&peer->engine->self, address) ? DOUBTFUL : LIKELY;
}

void cv_routes_to(cv_routes *routes, const cv_peer *peer, cv_lane lane)
{
    const cv_engine *engine = peer->engine;
    const cv_card *self = &engine->roster[engine->self.member.index], *card = peer->card;
    bool local = card->leader == self->leader;
    routes->count = 0;
    if (local)
        routes->at[routes->count++] =
            (cv_route){.link = engine->links[CV_LINK_SHM], .address = card->local};

    unsigned links = links_of(self, lane) & links_of(card, lane);
    bool shares_loopback = card->host.network == self->host.network;
    for (int promise = PROVEN; promise <= DOUBTFUL; promise++) {
        for (int i = 0; i < card->address_count; i++) {
            cv_address address = card->addresses[i];
            bool here = shares_loopback && is_own(self, &address);
            /* Every listener takes IPv4. Racing both families would only double the handshakes of
             * a host that is slow because it has too many. */
            if (here)
                address = cv_address_loopback(CV_FAMILY_IPV4, card->port);
            if (promise == (here ? PROVEN : promise_of(peer, &address)))
                add(routes, engine, &address, links, lane, promise == DOUBTFUL);
        }
    }
    for (int i = 1; local && i < routes->count; i++)
        routes->at[i].in_reserve = true;
}

/* ---- A flow's routes ------------------------------------------------------------------------- */

/* Higher for routes that are more like the one that has gone quiet. If a new connection has not
 * helped either, the path may let only some packets through, and the other link comes first. */
static int likeness(const cv_route *route, const cv_flow *flow)
{
    const cv_pipe *quiet = flow->conn->pipe;
    bool same_link = flow->failover.escapes > 0 && route->link == quiet->link;
    return 8 * route->in_reserve + 4 * route->doubtful + 2 * same_link +
           cv_address_same_host(&route->address, &quiet->remote);
}

static void put_unlike_first(cv_routes *routes, const cv_flow *flow)
{
    for (int sorted = 1; sorted < routes->count; sorted++) {
        cv_route route = routes->at[sorted];
        int at = sorted;
        for (; at > 0 && likeness(&routes->at[at - 1], flow) > likeness(&route, flow); at--)
            routes->at[at] = routes->at[at - 1];
        routes->at[at] = route;
    }
}

/* Two ranks that no network joins may still share a cable. */
static void add_relayed_rdma(cv_routes *routes, const cv_flow *flow, cv_route relay)
{
    const cv_engine *engine = flow->peer->engine;
    relay.link = engine->links[CV_LINK_RDMA];
    relay.in_reserve = routes->count > 0;
    if (relay.link && (links_of(flow->peer->card, flow->lane) & CV_LINK_BIT(CV_LINK_RDMA)))
        routes->at[routes->count++] = relay;
}

static void keep_only_rdma(cv_routes *routes)
{
    int kept = 0;
    for (int i = 0; i < routes->count; i++) {
        if (routes->at[i].link->kind == CV_LINK_RDMA)
            routes->at[kept++] = routes->at[i];
    }
    routes->count = kept;
}

void cv_routes_for(cv_routes *routes, const cv_flow *flow)
{
    const cv_peer *peer = flow->peer;
    cv_dial_purpose purpose = flow->failover.purpose;
    cv_routes_to(routes, peer, flow->lane);
    if (purpose == CV_DIAL_TO_ESCAPE)
        put_unlike_first(routes, flow);
    if (purpose == CV_DIAL_TO_CLAIM)
        keep_only_rdma(routes);

    bool local = routes->count > 0 && routes->at[0].link->kind == CV_LINK_SHM;
    bool joined = cv_topology_joins(peer->engine, peer->card->member.index);
    cv_route relay;
    /* If a peer that has a direct way here cannot be called, its own call beats a relayed claim. */
    if ((local && joined) || (purpose == CV_DIAL_TO_CLAIM && cv_route_is_direct(peer)) ||
        !cv_relay_route(flow, &relay))
        return;
    if (joined)
        add_relayed_rdma(routes, flow, relay);
    if (purpose == CV_DIAL_TO_SHORTCUT || purpose == CV_DIAL_TO_CLAIM)
        return;
    if (joined) {
        relay.in_reserve = routes->count > 0;
        routes->at[routes->count++] = relay;
        return;
    }
    if (local)
        routes->count = 1;
    for (int i = routes->count++; i > 0; i--) {
        routes->at[i] = routes->at[i - 1];
        routes->at[i].in_reserve = true;
    }
    routes->at[0] = relay;
}

/* Connections to former neighbours would pile up over many recoveries, and so would those dialled
 * for want of a chain; but one of those that circuits use may be the only way. New neighbours find
 * their shortcuts in the tick, and circuits through members that are gone are cut in it. */
void cv_routes_renew(cv_engine *engine)
{
    cv_engine_tick_soon(engine);
    CV_LIST_EACH (node, &engine->peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        bool joined = cv_topology_joins(engine, peer->card->member.index);
        bool spare = !joined && cv_route_is_direct(peer) && !cv_relay_leads_through(peer);
        for (cv_flow *flow = peer->flows; flow < peer->flows + CV_FLOWS; flow++) {
            flow->failover.rest_until = flow->failover.rests = 0;
            flow->failover.outgrown =
                !joined && (flow->failover.by_choice || (spare && !cv_flow_is_relayed(flow)));
        }
    }
}

bool cv_route_is_direct(const cv_peer *peer)
{
    for (int number = 0; number < CV_FLOWS; number++) {
        if (peer->flows[number].conn && !cv_flow_needs_relay(&peer->flows[number]))
            return true;
    }
    return false;
}

cv_link_kind cv_route_bulk_link(const cv_engine *engine, uint32_t index)
{
    const cv_card *self = &engine->roster[engine->self.member.index],
                  *card = &engine->roster[index];
    const cv_peer *peer = engine->peer_at[index];
    if (peer && peer->flows[CV_LANE_BULK].conn)
        return peer->flows[CV_LANE_BULK].conn->pipe->link->kind;
    if (!cv_topology_joins(engine, index))
        return CV_LINK_RELAY;
    if (card->leader == self->leader)
        return CV_LINK_SHM;
    if (self->links & card->links & CV_RIDING_LINKS)
        return engine->links[CV_LINK_RDMA] ? CV_LINK_RDMA : CV_LINK_CUSTOM;
    cv_link_kind best = network_link(CV_LANE_BULK, 0);
    return self->links & card->links & CV_LINK_BIT(best) ? best : network_link(CV_LANE_BULK, 1);
}
