#include "coll/layout.h"

#include <stdlib.h>

covey_status cv_layout_init(cv_layout *layout, const cv_group *group, cv_error *error)
{
    int *seats_at = calloc(group->engine->size, sizeof *seats_at); /* by leader */
    int *peers = malloc((size_t)group->size * sizeof *peers);
    if (!seats_at || !peers) {
        free(seats_at);
        free(peers);
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the layout of ranks");
    }
    *layout = (cv_layout){.fewest_seats = group->size,
                          .segment = group->engine->settings->segment,
                          .seats = group->board ? group->board->seats : 1,
                          .seat = group->board ? group->board->seat : 0,
                          .peers.ranks = peers};

    for (int rank = 0; rank < group->size; rank++) {
        if (seats_at[cv_group_card(group, rank)->leader]++ != layout->seat)
            continue;
        if (rank == group->rank)
            layout->peers.me = layout->peers.size;
        peers[layout->peers.size++] = rank;
    }
    for (uint32_t leader = 0; leader < group->engine->size; leader++) {
        int seats = seats_at[leader];
        layout->hosts += seats > 0;
        if (seats > 0 && seats < layout->fewest_seats)
            layout->fewest_seats = seats;
        if (seats > layout->most_seats)
            layout->most_seats = seats;
    }
    free(seats_at);
    return COVEY_OK;
}

void cv_layout_free(cv_layout *layout)
{
    free((int *)layout->peers.ranks);
}
