/*
 * Makes up for what Thunderbolt loses or damages. A sender that hears nothing for a while asks over
 * the carrier, and sends again just the packets that the answer lacks. So a peer that is merely
 * slow costs no resend, and lost credit comes back by the same answer.
 */
#include "link/rdma/state.h"

/* It doubles while the answers show that nothing was lost, or that resending does not help. */
#define QUIET_TIME (4 * CV_MILLISECOND)
#define MOST_DOUBLINGS 4

/* A cable is dead when this many answers, over at least this long, have shown no progress. */
#define MOST_STALLS 16
#define STALL_TIME CV_SECOND

static void report(cv_rdma_pipe *pipe)
{
    uint8_t body[CV_MAX_CABLES * CV_QUEUES * 12];
    cv_writer writer = cv_writer_of(body, sizeof body);
    CV_EACH_RAIL (rail, pipe) {
        for (const cv_queue *queue = rail->queues; queue < rail->queues + CV_QUEUES; queue++) {
            cv_put_u32(&writer, (uint32_t)queue->taken);
            cv_put_u64(&writer, queue->held);
        }
    }
    pipe->report_due = false;
    cv_rdma_say(pipe, CV_NOTE_REPORT, body, writer.used);
}

/* Marks the packets that have left, and returns whether any is yet to be taken. */
static bool mark_overdue(cv_rdma_pipe *pipe)
{
    bool any = false;
    CV_EACH_RAIL (rail, pipe) {
        for (cv_queue *queue = rail->queues; queue < rail->queues + CV_QUEUES; queue++) {
            for (uint64_t serial = queue->freed; serial < queue->sent; serial++, any = true) {
                cv_slot *slot = &queue->out[serial % queue->window];
                slot->overdue = !slot->posted;
            }
        }
    }
    return any;
}

void cv_rdma_mend(cv_rdma_pipe *pipe)
{
    cv_time now = pipe->link->now;
    if (pipe->report_due)
        report(pipe);
    if (pipe->progressed) {
        pipe->progressed = false;
        pipe->stalls = 0;
        pipe->quiet_since = now;
    }
    if (pipe->querying || now < pipe->quiet_since + (QUIET_TIME << pipe->doublings))
        return;
    pipe->quiet_since = now;
    pipe->querying = mark_overdue(pipe);
    if (pipe->querying)
        cv_rdma_say(pipe, CV_NOTE_QUERY, NULL, 0);
}

/* Returns whether the peer lacks any packet of this queue. */
static bool resend(cv_queue *queue, uint32_t taken, uint64_t held)
{
    bool lacking = false;
    cv_queue_credit(queue, taken);
    for (uint64_t serial = queue->freed; serial < queue->sent; serial++) {
        uint32_t ahead = (uint32_t)serial - taken;
        if (ahead < CV_RDMA_WINDOW && (held >> ahead & 1))
            continue;
        lacking = true;
        cv_slot *slot = &queue->out[serial % queue->window];
        if (slot->overdue)
            cv_slot_send(slot, NULL);
    }
    return lacking;
}

static bool on_report(cv_rdma_pipe *pipe, cv_reader *body)
{
    cv_rail *lossy = NULL;
    CV_EACH_RAIL (rail, pipe) {
        for (cv_queue *queue = rail->queues; queue < rail->queues + CV_QUEUES; queue++) {
            uint32_t taken = cv_get_u32(body);
            uint64_t held = cv_get_u64(body);
            if (body->failed)
                return false;
            if (resend(queue, taken, held))
                lossy = rail;
        }
    }
    cv_time now = pipe->quiet_since = pipe->link->now;
    pipe->querying = false;
    unsigned doublings = lossy ? pipe->stalls / 2 : pipe->doublings + 1;
    pipe->doublings = (unsigned)cv_min(doublings, MOST_DOUBLINGS);
    if (!lossy || pipe->progressed)
        return true;
    if (pipe->stalls++ == 0)
        pipe->stalled_since = now;
    if (pipe->stalls >= MOST_STALLS && now - pipe->stalled_since >= STALL_TIME) {
        cv_rail_fail(lossy, "what %s sends no longer reaches %s on rank %d whole: check the cable",
                     lossy->port->name.text, lossy->far_name.text, pipe->peer_rank);
    }
    return true;
}

bool cv_rdma_on_mending_note(cv_rdma_pipe *pipe, cv_note type, cv_reader *body)
{
    if (!pipe->link->thunderbolt || pipe->phase < CV_PHASE_HARKING)
        return false;
    if (type == CV_NOTE_QUERY) {
        pipe->report_due = true; /* once the next poll has seen what has come */
        return true;
    }
    return type == CV_NOTE_REPORT && pipe->querying && on_report(pipe, body);
}
