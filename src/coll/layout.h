/* How a communicator's ranks lie on hosts, as the algorithms need it. */
#ifndef CV_COLL_LAYOUT_H
#define CV_COLL_LAYOUT_H

#include "coll/plan.h"

typedef struct cv_layout {
    /* The same on every rank, so selection may depend on them. */
    int size, hosts;
    int fewest_seats, most_seats;
    size_t segment;
    cv_shape shape;     /* of the topology; a mesh if that joins every pair of so few ranks */
    bool on_ring;       /* the shape is a circle, in which each rank has only two neighbours */
    bool in_rank_order; /* each host's ranks are consecutive */

    /* Hosts are numbered in the order of their first ranks, and seats in rank order. */
    int *host_of, *seat_of; /* by rank */
    int *by_host;           /* every rank, host after host */
    int *host_start;        /* where each host begins in that list, and where the last one ends */

    int rank, host;
    int seats, seat; /* on this host */

    /* The rank in this one's seat on each host. Whole only if seat < fewest_seats. */
    cv_team peers;
} cv_layout;

/* If `flat`, each rank counts as a host. */
CV_MUST_USE covey_status cv_layout_init(cv_layout *layout, const cv_group *group, bool flat,
                                        cv_error *error);

/* Harmless on a zeroed layout. */
void cv_layout_free(cv_layout *layout);

static inline int cv_layout_seats(const cv_layout *layout, int host)
{
    return layout->host_start[host + 1] - layout->host_start[host];
}

static inline int cv_layout_rank(const cv_layout *layout, int host, int seat)
{
    return layout->by_host[layout->host_start[host] + seat];
}

#endif
