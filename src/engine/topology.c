#include "engine/topology.h"

bool cv_topology_is_complete(cv_topology topology, uint32_t size)
{
    if (topology.shape == CV_SHAPE_CIRCLE)
        return size <= topology.degree + 1U;
    return topology.shape == CV_SHAPE_MESH || size <= 2;
}

uint32_t cv_topology_neighbours(cv_topology topology, uint32_t size, uint32_t place,
                                uint32_t neighbours[CV_MAX_NEIGHBOURS])
{
    uint32_t count = 0;
    if (topology.shape == CV_SHAPE_HYPERCUBE) {
        for (uint32_t bit = 1; bit < size; bit *= 2) {
            if ((place ^ bit) < size)
                neighbours[count++] = place ^ bit;
        }
        return count;
    }
    for (uint32_t step = 1; step <= topology.degree / 2U; step++) {
        neighbours[count++] = (place + step) % size;
        neighbours[count++] = (place + size - step) % size;
    }
    /* An odd degree adds the place opposite. With an odd size too, the last place has none. */
    uint32_t half = size / 2;
    if (topology.degree % 2 == 1 && place < 2 * half)
        neighbours[count++] = place < half ? place + half : place - half;
    return count;
}

bool cv_topology_joins(const cv_engine *engine, uint32_t index)
{
    cv_topology topology = engine->self.terms.topology;
    uint32_t self = engine->self.member.index;
    if (cv_topology_is_complete(topology, engine->view_size) || !cv_in_view(engine, self) ||
        !cv_in_view(engine, index))
        return true;
    uint32_t neighbours[CV_MAX_NEIGHBOURS];
    uint32_t count =
        cv_topology_neighbours(topology, engine->view_size, engine->roster[self].place, neighbours);
    while (count-- > 0) {
        if (engine->view[neighbours[count]] == index)
            return true;
    }
    return false;
}
