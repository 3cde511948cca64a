#include "engine/route.h"

#include "engine/peer.h"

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
    return kind == network_link(lane, 0) ? 1 : 2;
}

void cv_routes_add(cv_routes *routes, const cv_engine *engine, const cv_address *address,
                   unsigned links, cv_lane lane, bool doubtful)
{
    for (int i = 0; i < routes->count; i++) {
        const cv_address *known = &routes->at[i].address;
        if (cv_address_same_host(known, address) && known->port == address->port)
            return;
    }
    for (int choice = 0; choice < 2; choice++) {
        cv_link_kind kind = network_link(lane, choice);
        if (engine->links[kind] && (links & CV_LINK_BIT(kind)) && routes->count < CV_MAX_ROUTES)
            routes->at[routes->count++] = (cv_route){engine->links[kind], *address, doubtful};
    }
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
    routes->count = 0;
    if (card->leader == self->leader) {
        routes->at[routes->count++] = (cv_route){engine->links[CV_LINK_SHM], card->local, false};
        return;
    }
    unsigned links = self->links & card->links;
    bool shares_loopback = card->host.network == self->host.network;
    for (int promise = PROVEN; promise <= DOUBTFUL; promise++) {
        for (int i = 0; i < card->address_count; i++) {
            cv_address address = card->addresses[i];
            bool here = shares_loopback && is_own(self, &address);
            if (here)
                address = cv_address_loopback(address.family, card->port);
            if (promise == (here ? PROVEN : promise_of(peer, &address)))
                cv_routes_add(routes, engine, &address, links, lane, promise == DOUBTFUL);
        }
    }
}

void cv_routes_renew(cv_engine *engine)
{
    (void)engine;
}

cv_link_kind cv_route_bulk_link(const cv_engine *engine, uint32_t index)
{
    const cv_card *self = &engine->roster[engine->self.member.index],
                  *card = &engine->roster[index];
    const cv_peer *peer = engine->peer_at[index];
    if (peer && peer->flows[CV_LANE_BULK].conn)
        return peer->flows[CV_LANE_BULK].conn->pipe->link->kind;
    if (card->leader == self->leader)
        return CV_LINK_SHM;
    cv_link_kind best = network_link(CV_LANE_BULK, 0);
    return self->links & card->links & CV_LINK_BIT(best) ? best : network_link(CV_LANE_BULK, 1);
}
