/*
 * The messages of remote calls and remote memory. All are CV_TRAFFIC_CALLS, and so in one order.
 *
 * A question is a call, a put or a get. Its ticket is the serial number of the frame that starts
 * it, which both ends know and no flow gives twice; its answer names that ticket. So no payload has
 * a header, and each moves straight between the buffers at its two ends.
 */
#ifndef CV_RPC_PROTOCOL_H
#define CV_RPC_PROTOCOL_H

#include "base/error.h"

/* A tag is one of these in its top byte, and a number below. The values cross the wire. */
typedef enum cv_rpc_kind {
    CV_RPC_NOTHING = 0, /* never sent */

    CV_RPC_CALL = 1, /* number: the handler. Payload: the argument. */
    CV_RPC_AIM = 2,  /* region, offset and length of the PUT or GET that follows with its number */
    CV_RPC_PUT = 3,
    CV_RPC_GET = 4,

    /* Number: the ticket. All but the first carry a reason, as text. */
    CV_RPC_REPLY = 5,
    CV_RPC_REFUSED = 6, /* nothing was done */
    CV_RPC_BUSY = 7,    /* the same, because of a limit */
    CV_RPC_FAILED = 8   /* something was done. It may follow a REPLY that was withdrawn. */
} cv_rpc_kind;

#define CV_RPC_KIND_SHIFT 56
#define CV_AIM_BYTES 24

/* With its terminating zero. The rest of an error is for the caller's own words. */
#define CV_REASON_CAPACITY (CV_ERROR_CAPACITY / 2 + 1)
#define CV_REASON_BYTES (sizeof(uint16_t) + CV_REASON_CAPACITY - 1)

static inline uint64_t cv_rpc_tag(cv_rpc_kind kind, uint64_t number)
{
    return (uint64_t)kind << CV_RPC_KIND_SHIFT | number;
}

static inline cv_rpc_kind cv_rpc_tag_kind(uint64_t tag)
{
    return (cv_rpc_kind)(tag >> CV_RPC_KIND_SHIFT);
}

static inline uint64_t cv_rpc_tag_number(uint64_t tag)
{
    return tag & (((uint64_t)1 << CV_RPC_KIND_SHIFT) - 1);
}

#endif
