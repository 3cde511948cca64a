/*
 * One slice of a collective that uses the fabric. It is cut into as many shards as the fullest host
 * has seats. Each host deals them out to its seats in turn, so every rank carries at least one, and
 * the carriers of a shard form a team between hosts.
 *
 * Where there is a block for each rank, shard s holds those of the ranks in seat s, by host, with a
 * hole for a host that has no such seat.
 */
#ifndef CV_COLL_FABRIC_SHARDS_H
#define CV_COLL_FABRIC_SHARDS_H

#include "coll/chore.h"

typedef struct cv_shards {
    cv_plan *plan;
    const cv_layout *layout;
    const cv_collective *call;
    cv_range part; /* of the buffer, or of each block */
    bool blocks;
    size_t stride; /* bytes, of the longest shard */

    uint8_t *box;   /* on the device: the shards */
    uint8_t *inbox; /* there too: what other seats have of those that this rank carries */
    uint8_t *room;  /* on the host: those that it carries */
    cv_order *orders[2];
} cv_shards;

static inline cv_range cv_shard_range(const cv_shards *slice, int shard)
{
    size_t all_hosts = (size_t)slice->layout->hosts * slice->part.count;
    return slice->blocks ? (cv_range){(size_t)shard * all_hosts, all_hosts}
                         : cv_range_part(slice->part.count, slice->layout->most_seats, shard);
}

static inline uint8_t *cv_shard_in_room(const cv_shards *slice, int shard)
{
    return slice->room + (size_t)(shard / slice->layout->seats) * slice->stride;
}

/* fabric_teams.c: the part between hosts, for each shard in the room. */
void cv_shards_cross(const cv_shards *slice);

#endif
