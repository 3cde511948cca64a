/*
 * How large a rail's queues are, and whether its port has room for them.
 *
 * A Thunderbolt port serves one peer, and what runs out is its queue pairs. A port on a switch may
 * serve every rank of the job, and what runs out is registered memory. So each new rail there takes
 * a share of what is left: the first peers, which in a ring or a tree are the only ones, get deep
 * queues, and a reserve keeps the smallest for the rest.
 */
#include "link/rdma/state.h"

#define THUNDERBOLT_PAIRS 10

#define PORT_BYTES (32 * CV_MIB)
#define LEAST_RESERVE (8 * CV_MIB)
#define MOST_RESERVE (26 * CV_MIB)
#define BULK_SHARES 8
#define URGENT_SHARES 32

#define RELIABLE_SPARES (CV_RDMA_SPARES / 2)
#define SMALLEST_RAIL ((CV_RDMA_CHITS + 2 * CV_RDMA_LEAST_WINDOW + RELIABLE_SPARES) * CV_RDMA_FRAME)

static size_t bytes_of(const cv_rail *rail)
{
    size_t bytes = CV_RDMA_CHITS * CV_RDMA_FRAME;
    for (const cv_queue *queue = rail->queues; queue < rail->queues + CV_QUEUES; queue++)
        bytes += (2 * queue->window + queue->spares) * queue->size;
    return bytes;
}

static covey_status shape_thunderbolt(cv_rail *rail, bool bulk, cv_error *error)
{
    cv_queue *narrow = &rail->queues[CV_NARROW], *wide = &rail->queues[CV_WIDE];
    narrow->size = CV_RDMA_FRAME;
    narrow->window = CV_RDMA_WINDOW;
    narrow->spares = CV_RDMA_SPARES;
    if (bulk && !rail->pipe->link->one_frame) {
        wide->size = 16 * CV_RDMA_FRAME;
        wide->window = 32;
    }
    const cv_port *port = rail->port;
    if (!cv_port_is_thunderbolt(port) || port->pairs + (wide->window ? 2 : 1) <= THUNDERBOLT_PAIRS)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_RESOURCE, "%s has too few of its %d queue pairs left",
                   port->name.text, THUNDERBOLT_PAIRS);
}

static size_t share_of(const cv_rail *rail, bool bulk)
{
    size_t for_all = 2 * (size_t)rail->pipe->link->job_size * SMALLEST_RAIL;
    size_t spoken_for = rail->port->pooled + cv_max(LEAST_RESERVE, cv_min(for_all, MOST_RESERVE));
    return (PORT_BYTES - cv_min(spoken_for, PORT_BYTES)) / (bulk ? BULK_SHARES : URGENT_SHARES);
}

static covey_status shape_reliable(cv_rail *rail, bool bulk, cv_error *error)
{
    cv_queue *queue = &rail->queues[CV_NARROW];
    queue->size = bulk ? 64 * CV_KIB : 8 * CV_KIB;
    queue->window = bulk ? 16 : 32;
    queue->spares = RELIABLE_SPARES;
    for (size_t share = cv_max(share_of(rail, bulk), SMALLEST_RAIL); bytes_of(rail) > share;) {
        if (queue->size > CV_RDMA_FRAME)
            queue->size /= 2;
        else
            queue->window /= 2;
    }
    if (rail->port->pooled + bytes_of(rail) < PORT_BYTES)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_RESOURCE,
                   "%s has too many peers for its 32 MiB of buffers: allow tcp in `links`",
                   rail->port->name.text);
}

covey_status cv_rail_shape(cv_rail *rail, size_t *bytes, cv_error *error)
{
    bool bulk = rail->pipe->lane == CV_LANE_BULK;
    CV_TRY((rail->pipe->link->thunderbolt ? shape_thunderbolt : shape_reliable)(rail, bulk, error));
    *bytes = bytes_of(rail);
    return COVEY_OK;
}
