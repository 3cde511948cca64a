/* Decides whom a connection that a link has accepted is from, and whether to let it in. */
#ifndef CV_ENGINE_HANDSHAKE_H
#define CV_ENGINE_HANDSHAKE_H

#include "engine/connect.h"

/* Waits for the connection's first frame. */
void cv_handshake_await(cv_conn *conn);

#endif
