/* A link whose pipes are plain TCP connections, each on a port of its own. It does not encrypt. */
#ifndef SOCKET_LINK_H
#define SOCKET_LINK_H

#include <covey_link.h>

extern const covey_link socket_link;

#endif
