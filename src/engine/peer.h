/* All that this rank keeps about one other member, or about itself as a correspondent. */
#ifndef CV_ENGINE_PEER_H
#define CV_ENGINE_PEER_H

#include "engine/flow.h"

typedef enum cv_peer_state {
    CV_PEER_PRESENT,
    CV_PEER_LEFT, /* gone for this rank, without a verdict: it said goodbye, or was never reached */
    CV_PEER_LOST  /* given up by the job, or by this rank ahead of the verdict */
} cv_peer_state;

/* Each has an exchange of its own, so that unread messages cannot use up the others' credit. */
typedef enum cv_traffic {
    CV_TRAFFIC_MESSAGES,
    CV_TRAFFIC_COLLECTIVES,
    CV_TRAFFIC_CALLS, /* remote calls and remote memory */
    CV_TRAFFICS
} cv_traffic;

/* One kind of traffic with one peer. Credit is counted in bytes since the start, never reset. */
typedef struct cv_exchange {
    uint64_t spent, refunded; /* by this rank's sends, and by the peer's CREDIT frames */
    cv_list waiting;          /* sends without credit, in order */
    uint64_t unmatched;       /* what waiting and announced sends add to the credit that is out */

    uint64_t held, freed, freed_reported; /* the same sums, for the peer's sends */
    cv_list posted;                       /* receives without a message, in order */
    cv_list unexpected;                   /* messages without a receive, in order */
} cv_exchange;

struct cv_peer {
    cv_list node;
    cv_engine *engine;
    const cv_card *card;
    cv_peer_state state;
    cv_address seen_at;
    bool connected; /* a flow has been open at this end, so this rank owes it a goodbye */
    bool met;       /* and at its end too, so it owes this rank one */
    bool retiring;  /* it is leaving, and would rather not relay */
    bool parted;    /* it has said that goodbye */

    cv_flow flows[CV_FLOWS];
    cv_exchange exchanges[CV_TRAFFICS];
    cv_list sending;   /* announced, until acknowledged */
    cv_list receiving; /* accepted, until whole */
    uint64_t messages_sent, messages_seen;

    /* The engine sets these two; the membership layer reads and clears them in its tick. */
    bool heard;
    bool awaited;

    /* The membership layer sets these two, and clears them if the peer is heard again. */
    cv_doubt suspect;
    bool cut_off; /* requests wait for it no longer, though its flows are kept */

    /* The membership layer's own. */
    bool monitored;
    bool booked;          /* see member/booking.h */
    bool summoned;        /* watched until it is next heard */
    uint8_t testimony;    /* CV_TESTIMONY bits */
    cv_time absent_since; /* 0 until a tick has found it suspect or gone */
    bool bidden_farewell;
    cv_time silent_since; /* 0 while nobody is listening for it */
    cv_time pinged_at;
    size_t next_report; /* where its last heartbeat ran out of room */
    uint64_t disowned;  /* the last communicator that it was told is long closed */
    cv_list offers;     /* to form subgroups */

    /* How far it had come on the bulk lane when it last closed a communicator. */
    uint64_t bulk_before_close;

    cv_error fate; /* why it is suspect, or not present */
};

/* Creates it if need be. NULL if memory has run out. */
cv_peer *cv_peer_create(cv_engine *engine, uint32_t index);

static inline cv_peer *cv_peer_get(cv_engine *engine, uint32_t index)
{
    return engine->peer_at[index] ? engine->peer_at[index] : cv_peer_create(engine, index);
}

void cv_peer_destroy(cv_peer *peer);

/* Fails every transfer with it. Whole messages that it has delivered can still be received. */
void cv_peer_drop(cv_peer *peer, cv_peer_state state, const cv_error *why);

/* Hands it to the membership layer as "rank 2 (node-b, pid 3141) <text>". */
void cv_peer_doubt(cv_peer *peer, cv_doubt doubt, const char *format, ...) CV_PRINTF(3, 4);
#define cv_peer_unreachable(peer, ...) cv_peer_doubt(peer, CV_FAULTY, __VA_ARGS__)

/* Acts on a frame that its flow has accepted. */
void cv_peer_deliver(cv_peer *peer, cv_arrival *arrival);

/* For use in a tick: something has waited for it since `since`. Before long it is then asked for
 * heartbeats, whether or not this rank is one of its monitors. */
void cv_peer_await(cv_peer *peer, cv_time since);

/* "which is alive", or how long it has been silent. */
void cv_peer_describe_health(const cv_peer *peer, char *text, size_t capacity);

void cv_peer_tick(cv_peer *peer);

/* Whether a request that waits for it should fail with its `fate`. */
static inline bool cv_peer_given_up(const cv_peer *peer)
{
    return peer->state != CV_PEER_PRESENT || peer->cut_off;
}

/* One on which a frame can be offered without dialling. NULL if there is none, or no `peer`. */
static inline cv_flow *cv_peer_open_flow(cv_peer *peer)
{
    if (!peer || peer->state != CV_PEER_PRESENT || peer->bidden_farewell)
        return NULL;
    cv_flow *flow =
        &peer->flows[peer->flows[CV_LANE_CONTROL].conn ? CV_LANE_CONTROL : CV_LANE_URGENT];
    return flow->conn ? flow : NULL;
}

static inline bool cv_peer_is_self(const cv_peer *peer)
{
    return peer->card->member.index == peer->engine->self.member.index;
}

#endif
