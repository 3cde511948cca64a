#include "engine/feed.h"

/* A mark moves only after this part of either ring, so that a writer which waits for room does not
 * take its line from the reader in every round. No round is long enough to need the rest. */
#define MARK_PARTS 8

/* The first line of a seat. */
typedef struct shared_mark {
    _Atomic uint64_t round, position;
} shared_mark;

static size_t longest_round(size_t segment, int seats)
{
    size_t bytes = cv_max(segment, (size_t)seats * 64);
    return (bytes + CV_CACHE_LINE - 1) / CV_CACHE_LINE * CV_CACHE_LINE;
}

static size_t capacity_of(size_t segment, int seats)
{
    return 4 * longest_round(segment, seats);
}

/* A round that starts near the ring's end runs on past it, and is never split. */
static size_t stride_of(size_t segment, int seats)
{
    return CV_CACHE_LINE + (size_t)CV_FEED_ROUNDS * CV_FEED_SLOT + capacity_of(segment, seats) +
           longest_round(segment, seats);
}

size_t cv_feed_bytes(size_t segment, int seats)
{
    return (size_t)seats * stride_of(segment, seats);
}

void cv_feed_init(cv_feed *feed, uint8_t *zeroed, size_t segment, int seat, int seats)
{
    *feed = (cv_feed){.stride = stride_of(segment, seats),
                      .capacity = capacity_of(segment, seats),
                      .seat = seat,
                      .seats = seats,
                      .at.round = 1};
    feed->base = zeroed;
}

static shared_mark *mark_of(const cv_feed *feed, int seat)
{
    return (shared_mark *)(feed->base + (size_t)seat * feed->stride);
}

/* Sequentially consistent, for the board's handshake with a sleeper. */
static cv_feed_mark limit_from(const cv_feed *feed, int seat)
{
    shared_mark *mark = mark_of(feed, seat);
    return (cv_feed_mark){atomic_load(&mark->round) + CV_FEED_ROUNDS,
                          atomic_load(&mark->position) + feed->capacity};
}

int cv_feed_straggler(const cv_feed *feed)
{
    for (int seat = 0; seat < feed->seats; seat++) {
        if (seat != feed->seat && !cv_feed_within(feed, limit_from(feed, seat)))
            return seat;
    }
    return -1;
}

void cv_feed_look(cv_feed *feed)
{
    feed->limit = (cv_feed_mark){UINT64_MAX, UINT64_MAX};
    for (int seat = 0; seat < feed->seats; seat++) {
        if (seat == feed->seat)
            continue;
        cv_feed_mark limit = limit_from(feed, seat);
        feed->limit.round = cv_min(feed->limit.round, limit.round);
        feed->limit.position = cv_min(feed->limit.position, limit.position);
    }
}

bool cv_feed_next(cv_feed *feed)
{
    feed->at.round++;
    feed->at.position += feed->length;
    feed->offset += feed->length;
    if (feed->offset >= feed->capacity)
        feed->offset -= feed->capacity;
    if (feed->at.round - feed->told.round < CV_FEED_ROUNDS / MARK_PARTS &&
        feed->at.position - feed->told.position < feed->capacity / MARK_PARTS)
        return false;

    shared_mark *mark = mark_of(feed, feed->seat);
    feed->told = feed->at;
    atomic_store(&mark->position, feed->at.position);
    atomic_store(&mark->round, feed->at.round);
    return true;
}
