/*
 * One rank's remote calls and remote memory: their state, and the task that takes each arriving
 * message to the part that it is for. Like the engine, this folder has no thread and no clock, and
 * its driver serialises every call.
 *
 * Every message is taken as soon as it comes, and accepted, refused or dropped. Nothing is left to
 * hold the sender's credit, so an answer never waits behind a call that waits for its handler.
 */
#ifndef CV_RPC_RPC_H
#define CV_RPC_RPC_H

#include "engine/request.h"
#include "engine/transfer.h"
#include "rpc/protocol.h"
#include "rpc/table.h"

typedef struct cv_rpc cv_rpc;

typedef enum cv_manner {
    CV_SERIAL,
    CV_CONCURRENT,
    CV_MANNERS
} cv_manner;

typedef enum cv_rpc_phase {
    CV_RPC_CLOSED, /* before its start, too */
    CV_RPC_SERVING,
    CV_RPC_REFUSING
} cv_rpc_phase;

/* What a callee holds, for all its callers together. */
typedef struct cv_rpc_load {
    size_t calls; /* admitted, and not yet answered */
    size_t argument_bytes;
    size_t reply_bytes; /* not yet delivered */
} cv_rpc_load;

/* A peer, or this rank, from the first question either way. */
typedef struct cv_partner {
    cv_list node, due_node;
    cv_rpc *rpc;
    cv_peer *peer;
    cv_transfer watch; /* a receive that only the peer's going ends */
    bool watched;

    cv_list questions; /* this rank's, oldest first */
    cv_list settled;   /* those whose result is known, for the task to end */

    cv_list arrivals; /* its calls, in order, until they are whole */
    cv_list puts, landed_puts;
    cv_list answers; /* not yet delivered */
    size_t debts;    /* how many are in those last three lists */

    cv_transfer aim_receive;
    uint8_t aim[CV_AIM_BYTES];
    uint64_t aim_number; /* 0 unless `aim` is whole */
} cv_partner;

/* Says that cv_callee_take has one more call of that manner. It must not call this folder. */
typedef void (*cv_call_ready_fn)(cv_rpc *rpc, cv_manner manner);

struct cv_rpc {
    cv_engine *engine;
    cv_group everyone; /* stands for the job in transfers: it has no ranks, and is never listed */
    cv_call_ready_fn call_ready;
    cv_rpc_phase phase;

    cv_task task; /* listed only while there is something to do */
    cv_partner **partner_at;
    uint32_t partner_slots;
    cv_list partners, due_partners;

    cv_table handlers, regions;
    uint64_t last_region, last_aim;
    cv_list calls;              /* all that are admitted */
    cv_list queues[CV_MANNERS]; /* those that wait for their handler */
    cv_rpc_load load, limits;

    size_t answer_count;
    cv_request close;
    bool closing;
};

/* For a job that has formed. What peers have sent already is served from the next turn. */
void cv_rpc_start(cv_rpc *rpc, cv_engine *engine, cv_call_ready_fn call_ready);

/* Refuses the calls that have not begun and all later questions, and unexposes every region. */
void cv_rpc_refuse(cv_rpc *rpc);

/* After that, with no question of this rank's pending: starts `rpc->close`, which ends when the
 * answers are delivered. Nothing is left then but the calls that handlers have yet to answer. */
void cv_rpc_close(cv_rpc *rpc);

/* ---- For the rest of this folder ------------------------------------------------------------- */

/* Creates it if need be. NULL if memory has run out. */
cv_partner *cv_partner_get(cv_rpc *rpc, uint32_t index);

/* Has the task look at it. Safe in a transfer's callback. */
void cv_partner_wake(cv_partner *partner);

/* Takes its oldest message, which is `frame`, and keeps none of it. `frame` is then gone. */
void cv_partner_discard(cv_partner *partner, const cv_frame *frame);

static inline cv_transfer cv_partner_transfer(const cv_partner *partner, uint64_t tag,
                                              cv_buffer buffer,
                                              void (*ended)(cv_transfer *, const cv_error *))
{
    return (cv_transfer){.group = &partner->rpc->everyone,
                         .peer = partner->peer,
                         .traffic = CV_TRAFFIC_CALLS,
                         .tag = tag,
                         .buffer = buffer,
                         .ended = ended};
}

static inline bool cv_partner_present(const cv_partner *partner)
{
    return partner->peer->state == CV_PEER_PRESENT;
}

static inline int cv_partner_rank(const cv_partner *partner)
{
    return partner->peer->card->rank;
}

#endif
