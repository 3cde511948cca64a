/*
 * What this rank makes of members that seem to be gone, until a decree settles it: whom it
 * suspects, what it can testify, when it proposes a removal, and whether it still has a quorum.
 */
#ifndef CV_MEMBER_SUSPICION_H
#define CV_MEMBER_SUSPICION_H

#include "engine/peer.h"
#include "member/job.h"

/* The first three cross the wire. */
enum {
    CV_TESTIMONY_GOODBYE = 1,
    CV_TESTIMONY_EXIT = 2,   /* witnessed */
    CV_TESTIMONY_DEBT = 4,   /* it owed someone a goodbye */
    CV_TESTIMONY_GLIMPSE = 8 /* an exit, which the next tick may let this rank witness */
};

/* The engine's hook. */
void cv_suspicion_raise(cv_engine *engine, cv_peer *peer, cv_doubt doubt, const cv_error *why);

/* The launcher has seen the process with this card exit, on that process's own host. */
void cv_suspicion_learn_exit(cv_job *job, uint64_t nonce);

/* Drops a member as lost, and breaks the communicators that contain it. */
void cv_suspicion_confirm(cv_job *job, cv_peer *peer, const cv_error *why);

/* Every rank of a new world has just attended its meeting. What an outage has left against one is
 * dropped, or the first call on that world would fail for it. */
void cv_suspicion_forgive_world(cv_job *job);

/* Comes before the other ticks of this layer. */
void cv_suspicion_tick(cv_job *job);

/* Another member has no quorum: watches every member until it is heard. */
void cv_suspicion_call_roll(cv_job *job);

/* Whether to pass over, for now, a report whose `cause` may call this rank lost. Such news can
 * travel ahead of an eviction, which is then the better reason; otherwise it is repeated. */
bool cv_suspicion_awaits_verdict(cv_job *job, const cv_error *cause);

/* How long a state may last before this rank stops hoping that a verdict will end it. */
cv_time cv_suspicion_grace(const cv_job *job);

/* Whether this rank is without a quorum, or has only just got one back. */
static inline bool cv_suspicion_in_outage(const cv_job *job)
{
    return job->suspicion.short_since != 0 || job->suspicion.healing;
}

size_t cv_suspicion_count_absent(const cv_job *job);

/* Adds their removals to `decree`. Returns false if some did not fit. */
bool cv_suspicion_list_absent(const cv_job *job, cv_decree *decree);

#define CV_TESTIMONY_BYTES(entries) (4 + 9 * (size_t)(entries))
size_t cv_testimony_bytes(const cv_job *job);
void cv_testimony_put(const cv_job *job, cv_writer *writer, uint32_t most);
CV_MUST_USE bool cv_testimony_take(cv_job *job, cv_reader *reader);

static inline bool cv_peer_excused(const cv_peer *peer)
{
    return peer->testimony & (CV_TESTIMONY_GOODBYE | CV_TESTIMONY_EXIT);
}

/* Whether this rank will never again count on it. */
static inline bool cv_peer_gone(const cv_peer *peer)
{
    return peer && (peer->state != CV_PEER_PRESENT || cv_peer_excused(peer));
}

/* Whether a ballot does without it, and would remove it. */
static inline bool cv_peer_absent(const cv_peer *peer)
{
    return peer && (peer->suspect != CV_TRUSTED || cv_peer_gone(peer));
}

#endif
