/*
 * The first news of an exit within a host. Each rank ties a tripwire (os/tripwire.h) to its seat at
 * one board, and looks at those of the seats beside it. Closing that board unties it, so a tripped
 * one means that the rank has died with no goodbye. Its sockets tell the same, later, to whoever
 * misses this.
 */
#ifndef CV_ENGINE_DEATHWATCH_H
#define CV_ENGINE_DEATHWATCH_H

#include "engine/group.h"

/* Moves this rank's tripwire and its watch to `board`, which may be NULL. */
void cv_deathwatch_move(cv_engine *engine, cv_board *board);

/* Gives up a peer that has exited, after reading all that it wrote. Returns whether there was one.
 */
bool cv_deathwatch_poll(cv_engine *engine);

#endif
