/*
 * Rails that are built and connected while the job forms. A booking is a pipe without a carrier or
 * a user, and lasts until a pipe that has both takes its rails over.
 *
 * Only one of the two ranks may claim it. If both could, each might give its half to the other's
 * call.
 */
#include "base/hash.h"
#include "link/rdma/state.h"
#include "os/clock.h"

static cv_rdma_link *link_of(cv_link *base)
{
    return CV_CONTAINER(base, cv_rdma_link, base);
}

static cv_rdma_pipe *find(cv_rdma_link *link, int row, cv_lane lane)
{
    CV_LIST_EACH (node, &link->pipes) {
        cv_rdma_pipe *pipe = cv_rdma_pipe_at(node);
        if (pipe->phase <= CV_PHASE_CONFIRMED && pipe->peer_rank == row && pipe->lane == lane)
            return pipe;
    }
    return NULL;
}

static bool is_claimant(const cv_rdma_pipe *pipe)
{
    return pipe->link->rank > pipe->peer_rank;
}

static size_t count_bytes(cv_link *base, int row)
{
    cv_port *ports[CV_MAX_CABLES];
    int count = cv_rdma_ports_to(link_of(base), row, ports);
    size_t each_lane = count > 0 ? CV_IDENTITY_BYTES + 1 : 0;
    for (int i = 0; i < count; i++)
        each_lane += cv_endpoint_bytes(ports[i]);
    return (CV_LANES - CV_LANE_URGENT) * each_lane;
}

/* Out of memory, it describes fewer lanes, and so both ends cancel all of them. */
static void book(cv_link *base, int row, cv_writer *details)
{
    cv_rdma_link *link = link_of(base);
    cv_port *ports[CV_MAX_CABLES];
    int count = cv_rdma_ports_to(link, row, ports);
    for (cv_lane lane = CV_LANE_URGENT; lane < CV_LANES && count > 0; lane++) {
        cv_rdma_pipe *booking = cv_rdma_pipe_create(link, NULL, CV_PHASE_BOOKED);
        if (!booking)
            return;
        booking->lane = lane;
        booking->peer_rank = row;
        booking->deadline = CV_NEVER; /* formation keeps one */
        if (!cv_rdma_build_rails(booking, ports, count)) {
            cv_rdma_pipe_close(booking);
            return;
        }
        cv_rdma_put_endpoints(booking, details);
    }
}

static bool confirm_lane(cv_rdma_link *link, int row, cv_lane lane, cv_reader *details)
{
    cv_rdma_pipe *booking = find(link, row, lane);
    if (!booking)
        return false;
    cv_endpoint far[CV_MAX_CABLES];
    int count = cv_rdma_get_endpoints(booking, details, far);
    if (count == 0 || booking->peer_rank != row) {
        cv_rdma_pipe_close(booking);
        return false;
    }
    booking->token = cv_hash_word(link->id ^ booking->peer_id, lane) | 1;
    cv_rdma_connect_rails(booking, far, count);
    booking->phase = CV_PHASE_CONFIRMED;
    /* The claimant's half lasts longer, to be there whenever the other is granted. */
    cv_time lifetime = link->config.handshake_limit * (is_claimant(booking) ? 2 : 1);
    booking->deadline = cv_deadline(cv_clock_now(), lifetime);
    /* A cable that was down may be up by the time of the claim, which then builds its rails anew.
     */
    CV_EACH_RAIL (rail, booking) {
        if (!rail->live)
            cv_rdma_pipe_close(booking);
    }
    return true;
}

static bool confirm(cv_link *base, int row, cv_reader *details)
{
    cv_rdma_link *link = link_of(base);
    bool sound = true;
    for (cv_lane lane = CV_LANE_URGENT; lane < CV_LANES && sound; lane++)
        sound = confirm_lane(link, row, lane, details);
    for (cv_lane lane = CV_LANE_URGENT; lane < CV_LANES && !sound; lane++) {
        cv_rdma_pipe *booking = find(link, row, lane);
        if (booking)
            cv_rdma_pipe_close(booking);
    }
    return sound;
}

const cv_booking_ops cv_rdma_booking_ops = {.bytes = count_bytes, .book = book, .confirm = confirm};

cv_rdma_pipe *cv_rdma_find_booking(const cv_rdma_pipe *pipe)
{
    if (pipe->dialled != is_claimant(pipe))
        return NULL;
    cv_rdma_pipe *booking = find(pipe->link, pipe->peer_rank, pipe->lane);
    /* A process of another job, or one that has taken a lost rank's place, has the same row. */
    bool is_anothers =
        booking && booking->phase == CV_PHASE_CONFIRMED && booking->peer_id != pipe->peer_id;
    return is_anothers ? NULL : booking;
}

bool cv_rdma_is_early(const cv_rdma_pipe *pipe)
{
    const cv_rdma_pipe *booking = cv_rdma_find_booking(pipe);
    return booking && booking->phase == CV_PHASE_BOOKED;
}

void cv_rdma_claim(cv_rdma_pipe *pipe, cv_rdma_pipe *booking)
{
    cv_debug(pipe->link->config.log, "lane %d to rank %d takes its booked queue pairs", pipe->lane,
             pipe->peer_rank);
    pipe->token = booking->token;
    pipe->rails = booking->rails;
    pipe->rail_count = booking->rail_count;
    pipe->waiting = booking->waiting;
    CV_EACH_RAIL (rail, pipe)
        rail->pipe = pipe;
    booking->rails = NULL;
    booking->rail_count = 0;
    booking->waiting = NULL;
    cv_rdma_pipe_close(booking);
}
