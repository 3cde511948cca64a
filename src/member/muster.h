/*
 * How the members of a subgroup find each other, with no help from the parent's other ranks.
 *
 * Each sends the others an offer, which stands until it is used or withdrawn. A member that holds
 * everyone's derives the id from them, lists the new group, and repeats its offer with that id. The
 * muster ends when all have named the same id; so by then all have listed the group. A member that
 * gives up withdraws, which fails the calls whose offers it has seen. Those withdraw in turn, even
 * if they had already succeeded, so nothing is left for a later call to meet.
 */
#ifndef CV_MEMBER_MUSTER_H
#define CV_MEMBER_MUSTER_H

#include "member/job.h"

typedef struct cv_muster {
    cv_request request;

    /* Set by the caller. */
    cv_group *child;    /* has its ranks */
    cv_group *scaffold; /* is listed with it, by cv_scaffold_id */
    int full; /* this rank's index if it may open no more communicators; in the end, any such
                 member's. Otherwise COVEY_NO_PEER. */

    cv_list node;
    uint64_t list;   /* a hash of the parent's id and the ranks */
    uint64_t serial; /* 0 while it waits behind an earlier call with the same list */
    uint64_t named;  /* the id in its offers, or 0 */
    bool cancelled;
    cv_time warn_after;
    cv_time conflict_since;
} cv_muster;

/* The id of the communicator on which the ranks of `id` agree on their boards. */
static inline uint64_t cv_scaffold_id(uint64_t id)
{
    return ~id;
}

/* Starts the request, which may end at once. */
void cv_muster_start(cv_muster *muster, cv_group *parent);

/* Returns whether it was well formed. */
bool cv_muster_on_offer(cv_job *job, cv_peer *peer, const cv_arrival *offer);

/* Drops the offers that were made on `parent`; with NULL, all. */
void cv_musters_forget(cv_job *job, const cv_group *parent);

#endif
