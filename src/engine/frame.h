/* The one frame format of every link: a fixed little-endian header, then `length` bytes. */
#ifndef CV_ENGINE_FRAME_H
#define CV_ENGINE_FRAME_H

#include "engine/signature.h"

/* It leads the payload of a connection's first frame, and each card. The header, and REFUSE, stay
 * the same in every version, so that two versions can tell each other that they differ. */
#define CV_PROTOCOL 1

#define CV_FRAME_HEADER 96
#define CV_HOP_LIMIT 64

/* These values cross the wire. */
typedef enum cv_frame_type {
    /* These belong to one connection, and have no serial number. */
    CV_FRAME_HELLO = 1, /* opens a flow */
    CV_FRAME_WELCOME = 2,
    CV_FRAME_REFUSE = 3, /* payload: an error */
    CV_FRAME_ACK = 4,    /* `offset`, if not 0, is the connection's round trip */
    CV_FRAME_HEARTBEAT = 5,
    CV_FRAME_JOIN = 6,       /* to the seed: a card */
    CV_FRAME_SHARE = 7,      /* to the seed: a rank's part of a later round */
    CV_FRAME_WAITING = 8,    /* from the seed: who is missing, in words */
    CV_FRAME_GATHERED = 9,   /* from the seed: every rank's part */
    CV_FRAME_KNOCK = 10,     /* from a joiner: its card */
    CV_FRAME_LOBBY = 11,     /* both ways, while it waits */
    CV_FRAME_ADMITTED = 12,  /* to a joiner: the roster */
    CV_FRAME_CALL_BACK = 26, /* the sender cannot open flow `tag`, or if `offset` claim it */

    /* So do these, of founding. */
    CV_FRAME_ASK = 20,    /* to a listed seed */
    CV_FRAME_TELL = 21,   /* its answer */
    CV_FRAME_PLACED = 22, /* to rank 0: this guest has the last result */

    /* And these, of looking inside: member/survey.h and member/timeline.h. */
    CV_FRAME_INSPECT = 13,  /* from an inspector */
    CV_FRAME_CENSUS = 14,   /* to it: the ranks */
    CV_FRAME_SURVEY = 15,   /* number `tag` of the member `group` */
    CV_FRAME_PROFILES = 16, /* answers to that */
    CV_FRAME_ASK_TIME = 17, /* `tag` is the sender's clock */
    CV_FRAME_TIME = 18,     /* the same `tag`; the line's time in `offset`, and offset in `group` */

    /* These belong to a flow, which delivers each exactly once and in order. */
    CV_FRAME_EAGER = 32,    /* a whole message */
    CV_FRAME_ANNOUNCE = 33, /* a message of `offset` bytes waits; this frame's serial is its id */
    CV_FRAME_ACCEPT = 34,   /* send the first `offset` bytes of message `tag` */
    CV_FRAME_DATA = 35,     /* bytes of message `tag`, from `offset` */
    CV_FRAME_WITHDRAW = 36, /* the sender has given up message `tag`; `offset` says why */
    CV_FRAME_VOID = 37,     /* was DATA of a withdrawn message */
    CV_FRAME_CREDIT = 38,   /* the receiver has freed `offset` bytes of credit in all */
    CV_FRAME_GOODBYE = 40,

    /* These are the council's: member/council.h. */
    CV_FRAME_PREPARE = 52,
    CV_FRAME_PROMISE = 53,
    CV_FRAME_PROPOSE = 54,
    CV_FRAME_ACCEPTED = 55,
    CV_FRAME_OUTBID = 56,
    CV_FRAME_DECREE = 57,
    CV_FRAME_BEHIND = 58,
    CV_FRAME_ROLL_CALL = 59, /* the sender has no quorum */

    /* These are about meeting number `offset` of the communicator `group`. */
    CV_FRAME_ATTEND = 60,
    CV_FRAME_ABSENT = 61, /* it waits for the member `tag` */

    /* These are about the communicator `group`. With a report, `offset` is the last serial that the
     * sender has given out on the bulk lane. */
    CV_FRAME_NEWS = 48,   /* payload: a report */
    CV_FRAME_CLOSED = 50, /* payload: the last report, if the sender still has it */
    CV_FRAME_OFFER = 51,  /* call number `offset` would form the subgroup `tag` */

    /* These are about circuit number `tag` of the member `group`; the detail is in
     * `signature.count`. */
    CV_FRAME_RELAY_OPEN = 64,  /* payload: the members along it */
    CV_FRAME_RELAY_BYTES = 65, /* detail: whether to answer with ROOM */
    CV_FRAME_RELAY_ROOM = 66, /* the end has taken `offset` bytes; detail: how many more may come */
    CV_FRAME_RELAY_CUT = 67,  /* between the two members in `offset`; detail: the cause */
    CV_FRAME_RELAY_NOTICE = 68 /* the relay `offset` is leaving */
} cv_frame_type;

enum {
    CV_FLAG_PINNED = 128,   /* ANNOUNCE: the message could be written directly */
    CV_FLAG_COLLECTIVE = 1, /* of a collective, not of a user's message */
    CV_FLAG_ANSWER = 2,     /* acknowledge this frame, or answer this heartbeat, at once */
    CV_FLAG_CLEAR = 4,      /* HELLO: would like to stop encrypting. WELCOME: agreed. */
    CV_FLAG_CALL = 8        /* of a remote call, not of a user's message */
};

/* A member's place in the roster, and which process holds that place. */
typedef struct cv_member {
    uint32_t index;
    uint32_t incarnation;
} cv_member;

/* It lies in memory as it does on the wire. */
typedef struct cv_frame {
    uint8_t type;
    uint8_t flags;
    uint8_t lane; /* the number of its flow: a lane, or above those a stripe */
    uint8_t hops; /* that it may still make */
    uint32_t length;
    cv_member source, destination;
    uint64_t serial; /* in its flow, from 1 */
    uint64_t ack;    /* the last serial delivered from the opposite flow */
    uint64_t group;
    uint32_t epoch;
    uint32_t reserved; /* sent as zero, and ignored */
    uint64_t tag;
    uint64_t offset;
    cv_signature signature; /* of a message, only `sequence`: its number from this sender */
} cv_frame;

_Static_assert(sizeof(cv_frame) == CV_FRAME_HEADER, "a frame's fields leave no padding");

static inline bool cv_member_equal(cv_member a, cv_member b)
{
    return a.index == b.index && a.incarnation == b.incarnation;
}

static inline bool cv_frame_has_serial(const cv_frame *frame)
{
    return frame->type >= CV_FRAME_EAGER;
}

static inline void cv_frame_encode(const cv_frame *frame, uint8_t header[CV_FRAME_HEADER])
{
    memcpy(header, frame, CV_FRAME_HEADER);
}

static inline void cv_frame_decode(const uint8_t header[CV_FRAME_HEADER], cv_frame *frame)
{
    memcpy(frame, header, CV_FRAME_HEADER);
    frame->reserved = 0;
}

/* An error inside a payload. */
#define CV_ERROR_BYTES (CV_ERROR_CAPACITY + 8)
void cv_error_put(cv_writer *writer, const cv_error *error);
void cv_error_get(cv_reader *reader, cv_error *error);

#endif
