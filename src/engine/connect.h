/*
 * Gives a flow its connection. The link has proved that the other end holds the key; HELLO and
 * WELCOME, inside that encryption, settle the version, the founding, the two members and the lane.
 *
 * Either end may dial, and both may at once. The dialler gives each connection a precedence, and
 * both ends keep the greatest that they have seen, so they end up on the same one. Closing the
 * other loses nothing, because a flow resends whatever is not acknowledged.
 */
#ifndef CV_ENGINE_CONNECT_H
#define CV_ENGINE_CONNECT_H

#include "engine/flow.h"

/* For the other end's half of the handshake. A dialler tries again after it. */
#define CV_ANSWER_LIMIT (10 * CV_SECOND)

/* Dials until the flow has a connection or its peer is dropped. Harmless if it is dialling. */
void cv_connect_dial(cv_flow *flow);

/* Dials for a purpose other than CONNECT, in place of any dial that the flow has: by `only`, or if
 * that is NULL by the routes that suit. */
void cv_connect_run(cv_flow *flow, cv_dial_purpose purpose, const cv_route *only);

/* Whether the other end may have taken a connection of the flow's dial already. */
bool cv_connect_is_greeting(const cv_flow *flow);

/* Ends the flow's dial, but for any such connection. */
void cv_connect_call_off(cv_flow *flow);

/* Welcomes or closes a connection whose HELLO comes from the flow's peer, in good standing. */
void cv_connect_accept(cv_flow *flow, cv_conn *conn, const cv_frame *hello);

#endif
