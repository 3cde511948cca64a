/* The ways to reach a peer, best first. */
#ifndef CV_ENGINE_ROUTE_H
#define CV_ENGINE_ROUTE_H

#include "engine/engine.h"

/* Two links for each address on a card. */
#define CV_MAX_ROUTES (2 * CV_CARD_ADDRESSES)

typedef struct cv_route {
    cv_link *link;
    cv_address address;
    bool doubtful; /* it may lead back to this host, so a refusal there says nothing of the peer */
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

void cv_routes_to(cv_routes *routes, const cv_peer *peer, cv_lane lane);

/* The view has changed. */
void cv_routes_renew(cv_engine *engine);

/* The link of the bulk flow to another member, or the one that it will try first. */
cv_link_kind cv_route_bulk_link(const cv_engine *engine, uint32_t index);

#endif
