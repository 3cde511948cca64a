/*
 * Pipes through other members, for pairs that the topology or the network keeps apart. To a flow
 * the relay is one more link, so handshakes, heartbeats and resending are the same as on the rest.
 * Each hop is encrypted as its lane is; the members in between see what they pass on.
 */
#ifndef CV_ENGINE_RELAY_H
#define CV_ENGINE_RELAY_H

#include "engine/flow.h"

/* Gives the route to the flow's peer, unless the view has nobody to go through. */
bool cv_relay_route(const cv_flow *flow, cv_route *route);

/* A frame of a circuit. Returns whether it was well formed. */
bool cv_relay_on_frame(cv_peer *peer, const cv_arrival *arrival);

/* Whether the hop between this rank and `peer` is part of some circuit. */
bool cv_relay_leads_through(const cv_peer *peer);

/* Whether this rank dialled the flow's circuit, and a relay on it has said that it is leaving. */
bool cv_relay_must_move(const cv_flow *flow);

/* For a rank that is leaving: hands over its routes, and returns whether circuits still need its
 * direct connections. Until then it must say goodbye only to peers that they cannot need. */
bool cv_relay_detains(cv_engine *engine);
bool cv_relay_may_need(const cv_peer *peer);

void cv_relay_tick(cv_engine *engine);

/* Comes before the peers are destroyed. */
void cv_relay_destroy(cv_engine *engine);

#endif
