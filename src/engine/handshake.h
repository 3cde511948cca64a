/*
 * Gives a flow its connection. The link has proved that the other end holds the key; HELLO and
 * WELCOME, inside that encryption, settle the version, the founding, the two members and the lane.
 *
 * Either end may dial, and both may at once. The dialler gives each connection a precedence, and
 * both ends keep the greatest that they have seen, so they end up on the same one. Closing the
 * other loses nothing, because a flow resends whatever is not acknowledged.
 */
#ifndef CV_ENGINE_HANDSHAKE_H
#define CV_ENGINE_HANDSHAKE_H

#include "engine/flow.h"

/* Waits for the first frame of a connection that a link has accepted. */
void cv_handshake_await(cv_conn *conn);

/* Dials until the flow has a connection or its peer is dropped. Harmless if it is dialling. */
void cv_handshake_dial(cv_flow *flow);

#endif
