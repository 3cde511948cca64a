/* Picks the port on which rank 0 will listen. */
#ifndef TOOLS_RUN_PORT_H
#define TOOLS_RUN_PORT_H

#include <stdint.h>

/*
 * Returns a port that is free for TCP and UDP, or -1 and errno. No other launcher picks it while
 * the descriptor `reservation` is open.
 */
int port_reserve(uint64_t random, int *reservation);

#endif
