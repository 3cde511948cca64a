#include "coll/layout.h"

#include <stdlib.h>

#include "engine/topology.h"

/* Leaves each host's number of seats in host_start[host + 1]. `host_at` is zeroed. */
static void take_seats(cv_layout *layout, const cv_group *group, bool flat, int *host_at)
{
    for (int rank = 0; rank < layout->size; rank++) {
        int *known = &host_at[cv_group_host(group, rank)];
        if (flat || *known == 0)
            *known = ++layout->hosts;
        layout->host_of[rank] = *known - 1;
        layout->seat_of[rank] = layout->host_start[*known]++;
    }
}

static void list_by_host(cv_layout *layout)
{
    layout->fewest_seats = layout->size;
    for (int host = 0; host < layout->hosts; host++) {
        int seats = layout->host_start[host + 1];
        if (seats < layout->fewest_seats)
            layout->fewest_seats = seats;
        if (seats > layout->most_seats)
            layout->most_seats = seats;
        layout->host_start[host + 1] += layout->host_start[host];
    }
    layout->in_rank_order = true;
    for (int rank = 0; rank < layout->size; rank++) {
        int position = layout->host_start[layout->host_of[rank]] + layout->seat_of[rank];
        layout->by_host[position] = rank;
        layout->in_rank_order &= position == rank;
    }
}

static cv_team find_peers(const cv_layout *layout, int *ranks)
{
    cv_team peers = {.ranks = ranks};
    for (int host = 0; host < layout->hosts; host++) {
        if (host == layout->host)
            peers.me = peers.size;
        if (layout->seat < cv_layout_seats(layout, host))
            ranks[peers.size++] = cv_layout_rank(layout, host, layout->seat);
    }
    return peers;
}

covey_status cv_layout_init(cv_layout *layout, const cv_group *group, bool flat, cv_error *error)
{
    size_t size = (size_t)group->size;
    int *host_at = calloc(group->engine->size, sizeof *host_at);
    int *tables = calloc(5 * size + 1, sizeof *tables);
    if (!host_at || !tables) {
        free(host_at);
        free(tables);
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the layout of ranks");
    }
    *layout = (cv_layout){.size = group->size,
                          .segment = group->engine->settings->segment,
                          .host_of = tables,
                          .seat_of = tables + size,
                          .by_host = tables + 2 * size,
                          .host_start = tables + 4 * size,
                          .rank = group->rank};
    cv_topology topology = group->engine->self.terms.topology;
    if (!cv_topology_is_complete(topology, (uint32_t)size))
        layout->shape = topology.shape;
    layout->on_ring = layout->shape == CV_SHAPE_CIRCLE && topology.degree == 2;
    take_seats(layout, group, flat, host_at);
    free(host_at);
    list_by_host(layout);
    layout->host = layout->host_of[layout->rank];
    layout->seat = layout->seat_of[layout->rank];
    layout->seats = cv_layout_seats(layout, layout->host);
    layout->peers = find_peers(layout, tables + 3 * size);
    /* The flat layout serves operations that must keep rank order, which a cube's pairs do not. */
    layout->peers.on_cube = layout->shape == CV_SHAPE_HYPERCUBE && !flat;
    layout->peers.ways = layout->shape == CV_SHAPE_CIRCLE && layout->hosts > 2 ? 2 : 1;
    return COVEY_OK;
}

void cv_layout_free(cv_layout *layout)
{
    free(layout->host_of);
}
