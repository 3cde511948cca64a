/*
 * Who dials whom. The setting `topology` is a graph over places in the view, so it follows every
 * recovery and resize. Pairs that it does not join reach each other through relays.
 */
#ifndef CV_ENGINE_TOPOLOGY_H
#define CV_ENGINE_TOPOLOGY_H

#include "engine/engine.h"

/* Of a sparse topology. */
#define CV_MAX_NEIGHBOURS CV_MAX_DEGREE

/* Whether it joins every two of `size` places. */
bool cv_topology_is_complete(cv_topology topology, uint32_t size);

/* Lists the places next to `place` in one that is not complete, and returns their number. */
uint32_t cv_topology_neighbours(cv_topology topology, uint32_t size, uint32_t place,
                                uint32_t neighbours[CV_MAX_NEIGHBOURS]);

/* Whether this rank's first choice is to dial that member. Outside the view there is no other. */
bool cv_topology_joins(const cv_engine *engine, uint32_t index);

static inline bool cv_in_view(const cv_engine *engine, uint32_t index)
{
    return index < engine->size && engine->roster[index].tenure == CV_TENURE_MEMBER;
}

#endif
