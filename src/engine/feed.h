/*
 * The one-way channel of a board, on which a rank that only sends runs ahead of its readers.
 *
 * Every seat steps through the same rounds, each of a length that all know, but only some post in a
 * round and only some read. A seat has a ring of slots, and a ring of bytes for data that does not
 * fit in a slot. It marks how far it has come, and a writer reuses only what all have left behind.
 */
#ifndef CV_ENGINE_FEED_H
#define CV_ENGINE_FEED_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/compiler.h"

/* The most rounds by which one seat can be ahead of another. */
#define CV_FEED_ROUNDS 256
#define CV_FEED_SLOT 64
#define CV_FEED_LOOKAHEAD 4

/* How far a seat has come: the round that it is in, and the ring's bytes before that one. */
typedef struct cv_feed_mark {
    uint64_t round, position;
} cv_feed_mark;

typedef struct cv_feed {
    uint8_t *base;
    size_t stride, capacity;
    int seat, seats;

    cv_feed_mark at;
    size_t offset;      /* at.position, within the ring */
    size_t length;      /* of this round in the ring; 0 if its data is in the slot */
    cv_feed_mark told;  /* what the others can see of `at` */
    cv_feed_mark limit; /* this seat may write up to here without looking at the others */
} cv_feed;

/* For rounds of up to a segment, or of 64 bytes for each seat. */
size_t cv_feed_bytes(size_t segment, int seats);
void cv_feed_init(cv_feed *feed, uint8_t *zeroed, size_t segment, int seat, int seats);

/* A seat's mark needs only the start of its first line. These 64 bytes are the rest. */
static inline void *cv_feed_margin(const cv_feed *feed, int seat)
{
    return feed->base + (size_t)seat * feed->stride + CV_CACHE_LINE - CV_FEED_SLOT;
}

static inline uint8_t *cv_feed_slot_of(const cv_feed *feed, int seat, uint64_t round)
{
    return feed->base + (size_t)seat * feed->stride + CV_CACHE_LINE +
           round % CV_FEED_ROUNDS * CV_FEED_SLOT;
}

static inline uint8_t *cv_feed_slot(const cv_feed *feed, int seat)
{
    return cv_feed_slot_of(feed, seat, feed->at.round);
}

static inline uint8_t *cv_feed_ring(const cv_feed *feed, int seat)
{
    return feed->base + (size_t)seat * feed->stride + CV_CACHE_LINE +
           (size_t)CV_FEED_ROUNDS * CV_FEED_SLOT + feed->offset;
}

/* A seat that has yet to leave what this round would overwrite, or -1. */
int cv_feed_straggler(const cv_feed *feed);

/* Brings `limit` up to date. */
void cv_feed_look(cv_feed *feed);

static inline bool cv_feed_within(const cv_feed *feed, cv_feed_mark limit)
{
    return feed->at.round < limit.round && feed->at.position + feed->length <= limit.position;
}

static inline bool cv_feed_has_room(cv_feed *feed)
{
    if (!cv_feed_within(feed, feed->limit))
        cv_feed_look(feed);
    return cv_feed_within(feed, feed->limit);
}

/* After a post: takes a later slot's line back from those who read it a lap ago. */
static inline void cv_feed_prefetch(const cv_feed *feed)
{
    uint64_t round = feed->at.round + CV_FEED_LOOKAHEAD;
    if (round < feed->limit.round)
        cv_prefetch_to_write(cv_feed_slot_of(feed, feed->seat, round));
}

/* Goes on to the next round. Returns whether it has moved this seat's mark. */
bool cv_feed_next(cv_feed *feed);

#endif
