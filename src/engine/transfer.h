/*
 * One message on its way out (send.c) or in (receive.c), for a user or for a collective.
 *
 * A small message goes eagerly, in one frame, and is complete for the sender as soon as it is
 * copied. A large one is announced, accepted by its receive, and then lands straight in that
 * receive's buffer. Both spend credit, which the receiver refunds when it has matched them, so a
 * rank never holds more than a window of another's unread messages.
 */
#ifndef CV_ENGINE_TRANSFER_H
#define CV_ENGINE_TRANSFER_H

#include "engine/buffer.h"
#include "engine/group.h"
#include "engine/peer.h"

/* The credit that any message costs, besides the bytes of an eager one. */
#define CV_MESSAGE_COST 256

/* Refunds go in batches of this part of a window, so a receiver keeps back less than one. */
#define CV_REFUNDS_PER_WINDOW 8

#define CV_CREDIT_WINDOW (2 * CV_MIB)

_Static_assert(CV_MAX_UNREAD_LEAST >= 2 * CV_CREDIT_WINDOW / CV_REFUNDS_PER_WINDOW,
               "credit that is kept back must not bar a sender whose peer has read everything");

/* The longest frame on the urgent lane. Users' messages all start there, which keeps them in
 * order; a collective's have tags of their own, and can take either lane. */
#define CV_URGENT_LIMIT (16 * CV_KIB)

typedef enum cv_transfer_state {
    CV_TRANSFER_IDLE,      /* not started, or ended */
    CV_TRANSFER_WAITING,   /* a send for credit; a receive for its message */
    CV_TRANSFER_ANNOUNCED, /* a send, for its receive */
    CV_TRANSFER_MOVING
} cv_transfer_state;

/* These values cross the wire. */
typedef enum cv_withdrawal {
    CV_WITHDRAWAL_GAVE_UP,
    CV_WITHDRAWAL_CANCELLED
} cv_withdrawal;

struct cv_transfer {
    /* Set by the caller. */
    cv_group *group;
    cv_peer *peer; /* a user's receive may leave it NULL, for any; its message then sets it */
    cv_traffic traffic;
    const cv_signature *signature; /* a collective's; otherwise NULL */
    bool may_fall_short;           /* with a signature: the message need not fill `buffer` */
    uint64_t tag;                  /* likewise COVEY_ANY_TAG */
    cv_buffer buffer;
    int priority;

    /* Called once, perhaps before the start returns, with NULL on success. It must start and cancel
     * no transfer. */
    void (*ended)(cv_transfer *transfer, const cv_error *error);

    /* Optional, for a user's receive: it has found its message, and may lower `wanted` or set its
     * buffer. False means that memory has run out: it then ends, and leaves the message. */
    bool (*matched)(cv_transfer *receive);

    cv_list node;
    cv_list stream_node;
    cv_transfer_state state;
    uint64_t id;   /* the serial number of its first frame; a waiting receive's place in line */
    size_t length; /* of the message; a receive learns it when it is matched */
    size_t wanted; /* of that, what fits the receive */
    size_t moved;
    bool direct; /* the link may be using the buffer: see direct.h */
    cv_put put;
};

void cv_send_start(cv_transfer *send);
void cv_receive_start(cv_transfer *receive);

/* Sends a user's message with no transfer, if it can go eagerly and all is well. Otherwise it does
 * nothing, and returns false. */
bool cv_send_at_once(cv_group *group, int rank, uint64_t tag, const void *data, size_t bytes);

/* Whether `max_unread` bars a user's send to `rank`. The caller asks before it starts one. */
bool cv_send_is_barred(const cv_group *group, int rank);
void cv_send_explain_bar(const cv_group *group, int rank, uint64_t tag, cv_error *error);

/* As a user's receive, and cancelled as one, but it only learns the sender, tag and length. */
void cv_probe_start(cv_transfer *probe);

/* The frame of the oldest message of `traffic` that waits for a receive, or NULL. */
const cv_frame *cv_receive_oldest(const cv_peer *peer, cv_traffic traffic);

static inline size_t cv_message_length(const cv_frame *frame)
{
    return frame->type == CV_FRAME_EAGER ? frame->length : frame->offset;
}

/* These stop all use of the buffer at once, and do not call `ended`. Harmless if it has ended. */
void cv_send_withdraw(cv_transfer *send, cv_withdrawal why);
void cv_receive_cancel(cv_transfer *receive);

static inline void cv_send_cancel(cv_transfer *send)
{
    cv_send_withdraw(send, CV_WITHDRAWAL_GAVE_UP);
}

/* For the peer and its flows. Those that return a bool say whether the frame was well formed. */
bool cv_send_on_accept(cv_peer *peer, const cv_arrival *accept);
bool cv_send_on_credit(cv_peer *peer, const cv_frame *frame);
void cv_send_acknowledged(cv_transfer *send);
void cv_sends_fail(cv_peer *peer);

uint8_t *cv_receive_place(cv_peer *peer, const cv_frame *frame, const void **owner);
bool cv_receive_on_message(cv_peer *peer, cv_arrival *arrival);
bool cv_receive_on_data(cv_peer *peer, const cv_arrival *arrival);
void cv_receive_on_withdraw(cv_peer *peer, const cv_frame *frame);
void cv_receives_fail(cv_peer *peer);
void cv_receives_purge(cv_peer *peer, const cv_group *group);
void cv_receives_forget(cv_peer *peer);

/* Whether it is a user's, and `peer` has closed its communicator. A collective goes by the break.
 */
static inline bool cv_transfer_deserted(const cv_transfer *transfer, const cv_peer *peer)
{
    return cv_group_departed(transfer->group, peer->card->member.index) &&
           transfer->traffic == CV_TRAFFIC_MESSAGES;
}

void cv_transfer_end_deserted(cv_transfer *transfer, const cv_peer *peer);

static inline size_t cv_credit_window(cv_traffic traffic)
{
    return traffic == CV_TRAFFIC_COLLECTIVES ? 2 * CV_CREDIT_WINDOW : CV_CREDIT_WINDOW;
}

static inline cv_traffic cv_frame_traffic(const cv_frame *frame)
{
    if (frame->flags & CV_FLAG_CALL)
        return CV_TRAFFIC_CALLS;
    return frame->flags & CV_FLAG_COLLECTIVE ? CV_TRAFFIC_COLLECTIVES : CV_TRAFFIC_MESSAGES;
}

static inline uint8_t cv_traffic_flag(cv_traffic traffic)
{
    if (traffic == CV_TRAFFIC_CALLS)
        return CV_FLAG_CALL;
    return traffic == CV_TRAFFIC_COLLECTIVES ? CV_FLAG_COLLECTIVE : 0;
}

static inline cv_transfer *cv_transfer_at(cv_list *node)
{
    return CV_CONTAINER(node, cv_transfer, node);
}

static inline cv_transfer *cv_transfer_find(cv_list *transfers, uint64_t id)
{
    CV_LIST_EACH (node, transfers) {
        if (cv_transfer_at(node)->id == id)
            return cv_transfer_at(node);
    }
    return NULL;
}

/* Readies the engine's fields. If the peer is gone, the caller ends the transfer next. */
static inline void cv_transfer_begin(cv_transfer *transfer)
{
    cv_list_init(&transfer->node);
    cv_list_init(&transfer->stream_node);
    transfer->state = CV_TRANSFER_WAITING;
    transfer->id = 0;
    transfer->direct = false;
    transfer->length = transfer->wanted = transfer->moved = 0;
}

static inline void cv_transfer_end(cv_transfer *transfer, const cv_error *error)
{
    cv_list_remove(&transfer->node);
    transfer->state = CV_TRANSFER_IDLE;
    transfer->ended(transfer, error);
}

#endif
