/*
 * The segment in which a communicator's ranks on one host reduce directly.
 *
 * Each rank has a seat, with two slots on each of two channels. In a round on a channel, every rank
 * fills its slot, posts it, waits for all the others' posts, and reads their slots. Rounds use the
 * two slots in turn, so there is no closing barrier: nobody posts round n + 1 before it has read
 * round n, and nobody refills a slot for round n + 2 before it has seen every post of n + 1.
 *
 * A third channel, the feed, goes one way: see feed.h.
 *
 * A rank writes only its own seat, or in a pair the slot that it has just been given to read, and
 * the board moves on only with every rank. So one that freezes and wakes later spoils nothing, and
 * finds what it was reading intact.
 */
#ifndef CV_ENGINE_BOARD_H
#define CV_ENGINE_BOARD_H

#include <stdatomic.h>

#include "engine/feed.h"
#include "engine/group.h"

typedef enum cv_channel {
    CV_CHANNEL_UP,   /* contributions */
    CV_CHANNEL_DOWN, /* results */
    CV_CHANNEL_FEED,
    CV_CHANNELS
} cv_channel;

#define CV_TWO_WAY_CHANNELS CV_CHANNEL_FEED

/* This much of a slot's data shares a 64-byte line with its stamp, so that it arrives in the same
 * transfer. Longer data is aligned if it starts after these bytes. */
#define CV_SLOT_INLINE 32

/* A slot holds several segments, so that what is left of it after sharding among a host's ranks and
 * again among hosts is still worth a frame. Pages that no collective uses are never touched. */
#define CV_SEGMENTS_PER_SLOT 4

typedef struct cv_slot {
    _Atomic uint64_t stamp; /* says which round; its release publishes the rest */
    cv_signature signature;
    uint8_t data[];
} cv_slot;

typedef struct cv_account cv_account;

/* What this rank knows of a seat's loans: see loan.h. */
typedef struct cv_creditor {
    uint8_t *data[CV_CHANNELS];
    uint8_t *home[CV_CHANNELS]; /* of its next offer, if that is not its slot */
    bool housed[CV_CHANNELS];   /* `data` is such a place */
    bool lent[CV_CHANNELS];
    cv_account *accounts; /* by slab; NULL until it has offered one */
} cv_creditor;

struct cv_board {
    cv_group *group;
    cv_link *link;
    cv_segment *segment;
    int seat, seats;
    size_t stride;
    uint8_t *slots;
    uint64_t round[CV_TWO_WAY_CHANNELS]; /* from 1 */
    cv_feed feed;
    uint8_t *ledgers;
    cv_creditor *creditors; /* by seat */

    /* The hash of all earlier calls, which every stamp includes. Ranks that have differed unnoticed
     * may count rounds differently, and so must take nothing more from each other. */
    uint64_t past;
    bool unannounced;
    bool asleep;
    int ranks[]; /* by seat */
};

/* The size of a segment for up to `seats` ranks. */
size_t cv_board_bytes(const cv_settings *settings, int seats);

/* Seats the ranks of `group` that have this rank's leader. Takes over `segment` if it succeeds. */
CV_MUST_USE covey_status cv_board_create(cv_group *group, cv_segment *segment, cv_error *error);
void cv_board_destroy(cv_board *board);

static inline cv_slot *cv_board_slot(const cv_board *board, cv_channel channel, int seat)
{
    if (channel == CV_CHANNEL_FEED)
        return (cv_slot *)cv_feed_slot(&board->feed, seat);
    size_t index = ((size_t)seat * CV_TWO_WAY_CHANNELS + channel) * 2 + (board->round[channel] & 1);
    return (cv_slot *)(board->slots + index * board->stride);
}

static inline uint8_t *cv_board_data(const cv_board *board, cv_channel channel, int seat)
{
    if (channel == CV_CHANNEL_FEED && board->feed.length > 0)
        return cv_feed_ring(&board->feed, seat);
    return cv_board_slot(board, channel, seat)->data;
}

static inline uint64_t cv_board_stamp(const cv_board *board, cv_channel channel)
{
    return board->past ^
           (channel == CV_CHANNEL_FEED ? board->feed.at.round : board->round[channel]);
}

/* Every seat says how long a round of the feed is, before it uses that. */
static inline void cv_board_size_feed(cv_board *board, size_t bytes)
{
    size_t lines = (bytes + CV_FEED_SLOT - 1) / CV_FEED_SLOT;
    board->feed.length = bytes <= CV_SLOT_INLINE ? 0 : lines * CV_FEED_SLOT;
}

/* Publishes this rank's slot. cv_board_announce must follow. */
static inline void cv_board_post(cv_board *board, cv_channel channel, const cv_signature *signature)
{
    cv_slot *slot = cv_board_slot(board, channel, board->seat);
    slot->signature = *signature;
    atomic_store_explicit(&slot->stamp, cv_board_stamp(board, channel), memory_order_release);
    board->unannounced = true;
    if (channel == CV_CHANNEL_FEED)
        cv_feed_prefetch(&board->feed);
}

/* Wakes whoever sleeps waiting for this rank. It stalls until the posts are visible, so it comes
 * after the first look at the others' slots, whose cache misses then overlap with that. */
void cv_board_announce(cv_board *board);

static inline bool cv_board_posted(const cv_board *board, cv_channel channel, int seat)
{
    cv_slot *slot = cv_board_slot(board, channel, seat);
    return atomic_load_explicit(&slot->stamp, memory_order_acquire) ==
           cv_board_stamp(board, channel);
}

/* After this rank has read all that it needs of the round. */
void cv_board_next_round(cv_board *board, cv_channel channel);

/* Whether every seat that is yet to post was last seen on another core than `core`, this rank's. */
bool cv_board_awaits_other_cores(cv_board *board, cv_channel channel, uint32_t core);

/* The same for one rank of the group, whether or not it has a seat. */
bool cv_board_is_on_other_core(cv_board *board, int rank, uint32_t core);

/* Asks `seat` for a nudge when it posts. Returns false if it has posted already. */
bool cv_board_prepare_sleep(cv_board *board, cv_channel channel, int seat);

/* Asks for a nudge when there may be room on the feed. Returns false if there is already. */
bool cv_board_prepare_sleep_for_room(cv_board *board);

/* Takes back all such requests. */
void cv_board_wake(cv_board *board);

#endif
