/* The ways to reach a peer, best first. */
#ifndef CV_ENGINE_ROUTE_H
#define CV_ENGINE_ROUTE_H

#include "engine/engine.h"

/* Three links for each address on a card, and its local socket or two ways by the relay. */
#define CV_MAX_ROUTES (3 * CV_CARD_ADDRESSES + 2)

/* The kind of the engine's own link, which leads through other members. */
#define CV_LINK_RELAY CV_LINK_KINDS

typedef struct cv_flow cv_flow;

typedef struct cv_route {
    cv_link *link;
    cv_address address;
    bool relayed;  /* through other members; or, on RDMA, only set up through them */
    bool doubtful; /* it may lead back to this host, so a refusal there says nothing of the peer */
    bool in_reserve; /* for when the others fail; such routes come last */
} cv_route;

typedef struct cv_routes {
    int count;
    cv_route at[CV_MAX_ROUTES];
} cv_routes;

/* 0 for the link that suits `lane` best, and more for worse ones. */
unsigned cv_link_order(cv_link_kind kind, cv_lane lane);

/* Appends the routes to `address` over those of `links` (CV_LINK_BITs) that this rank has. */
void cv_routes_add(cv_routes *routes, const cv_engine *engine, const cv_address *address,
                   unsigned links, cv_lane lane, bool doubtful);

/* Those that pass through no other member. */
void cv_routes_to(cv_routes *routes, const cv_peer *peer, cv_lane lane);

/* All that suit the flow's purpose, the relay among them. */
void cv_routes_for(cv_routes *routes, const cv_flow *flow);

/* The view has changed. */
void cv_routes_renew(cv_engine *engine);

/* Whether some flow to it has a connection that needs no relay. */
bool cv_route_is_direct(const cv_peer *peer);

/* As cv_link_kind_name, or "relay". */
const char *cv_route_link_name(cv_link_kind kind);

/* The link of the bulk flow to another member, or the one that it will try first. */
cv_link_kind cv_route_bulk_link(const cv_engine *engine, uint32_t index);

/* How long one way to a peer is waited for before another is tried. A few of these must fit into
 * `dead_after`, or the loss of a relay would be taken for that of the members behind it. */
static inline cv_time cv_route_patience(const cv_engine *engine)
{
    return cv_min(engine->settings->dead_after / 5, 2 * CV_SECOND);
}

#endif
