/*
 * Keeps a flow on a path that works. A path can go dark without a word, so a flow that is owed an
 * answer and hears nothing dials again, by other ways first. It keeps the old connection until a
 * new one stands, so a peer that was only slow costs nothing but the try.
 */
#ifndef CV_ENGINE_FAILOVER_H
#define CV_ENGINE_FAILOVER_H

#include "engine/engine.h"

typedef struct cv_flow cv_flow;

/* What a flow dials for. With any but the first, a failure says nothing of the peer. */
typedef enum cv_dial_purpose {
    CV_DIAL_TO_CONNECT,
    CV_DIAL_TO_ESCAPE,   /* its connection has gone quiet */
    CV_DIAL_TO_MOVE,     /* a relay of its connection is leaving */
    CV_DIAL_TO_SHORTCUT, /* it is relayed to a peer that it would rather dial */
    CV_DIAL_TO_STRIPE,   /* to open one more path */
    CV_DIAL_TO_CLAIM     /* a booked pipe, by RDMA alone */
} cv_dial_purpose;

typedef struct cv_failover {
    cv_dial_purpose purpose;
    cv_time gives_up_at; /* of one that is not needed */

    bool asked; /* an answer is owed to a frame that has no serial number */
    bool stalled;
    cv_time quiet_since; /* 0 unless a tick has found it owed an answer, or dialling */
    unsigned escapes;    /* in a row, with no frame acknowledged in between */
    uint64_t acked_at_escape;
    cv_time called_at;
    cv_time claim_due; /* until then it starts no dial, for a claim of either end's to succeed */
    bool claim_failed; /* and it has had no connection since */
    bool owes_waiver;  /* the peer has yet to be told so */

    cv_time rest_until; /* before the next move or shortcut */
    unsigned rests;
    bool told_to_move;

    bool redials;   /* when its connection closes, even if it has nothing to send */
    bool by_choice; /* its connection is no circuit, and was opened between neighbours */
    bool outgrown;  /* its connection is direct, and the latest view has no use for that */
} cv_failover;

void cv_failover_tick(cv_flow *flow);

/* Asks the peer, on every other flow that is open, to dial this one. Returns whether any of those
 * still works, as far as this rank knows. */
bool cv_failover_call_back(cv_flow *flow);

/* Returns whether the frame was well formed. */
bool cv_failover_on_call_back(cv_peer *peer, const cv_frame *frame);

#endif
