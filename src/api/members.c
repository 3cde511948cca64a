/* The public questions about a communicator's members. None of them sends anything. */
#include "api/comm.h"
#include "member/suspicion.h"

static bool has_rank(const covey_comm *comm, int rank)
{
    return comm && rank >= 0 && rank < comm->size && !cv_runtime_is_inherited(comm->runtime);
}

int covey_joined(const covey_comm *comm)
{
    return comm ? comm->runtime->job.joined : -1;
}

int covey_world_rank(const covey_comm *comm, int rank)
{
    if (!has_rank(comm, rank))
        return -1;
    cv_driver_enter(&comm->runtime->driver);
    const cv_card *card = cv_group_card(comm->group, rank);
    int world_rank = card->in_world ? card->rank : -1;
    cv_driver_leave(&comm->runtime->driver);
    return world_rank;
}

uint64_t covey_member_id(const covey_comm *comm, int rank)
{
    if (!has_rank(comm, rank))
        return COVEY_NO_MEMBER;
    cv_driver_enter(&comm->runtime->driver);
    uint64_t id = cv_group_card(comm->group, rank)->member.incarnation;
    cv_driver_leave(&comm->runtime->driver);
    return id;
}

int covey_member_rank(const covey_comm *comm, uint64_t member)
{
    if (!has_rank(comm, 0))
        return COVEY_NO_PEER;
    cv_driver_enter(&comm->runtime->driver);
    int rank = cv_group_rank_of(comm->group, cv_engine_find(comm->group->engine, member));
    cv_driver_leave(&comm->runtime->driver);
    return rank;
}

int covey_translate_rank(const covey_comm *from, int rank, const covey_comm *to)
{
    if (!from || !to || from->runtime != to->runtime)
        return COVEY_NO_PEER;
    return covey_member_rank(to, covey_member_id(from, rank));
}

static covey_health health_of(const cv_group *group, int rank)
{
    const cv_card *card = cv_group_card(group, rank);
    const cv_peer *peer = group->engine->peer_at[card->member.index];
    if (card->tenure != CV_TENURE_MEMBER)
        return card->tenure == CV_TENURE_LOST ? COVEY_HEALTH_LOST : COVEY_HEALTH_LEFT;
    if (group->engine->fatal.status != COVEY_OK)
        return rank == group->rank ? COVEY_HEALTH_LOST : COVEY_HEALTH_SUSPECT;
    if (!cv_peer_absent(peer))
        return COVEY_HEALTH_ALIVE;
    if (peer->state == CV_PEER_LEFT || (peer->testimony & CV_TESTIMONY_GOODBYE))
        return COVEY_HEALTH_LEFT;
    return peer->state == CV_PEER_LOST ? COVEY_HEALTH_LOST : COVEY_HEALTH_SUSPECT;
}

covey_status covey_rank_health(covey_comm *comm, int rank, covey_health *health)
{
    if (!comm || !health)
        return cv_bad_argument("covey_rank_health: %s is NULL", comm ? "health" : "comm");
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    if (!has_rank(comm, rank))
        return cv_bad_argument("covey_rank_health: rank is %d, but the ranks are 0 to %d", rank,
                               comm->size - 1);
    cv_driver_enter(&comm->runtime->driver);
    *health = health_of(comm->group, rank);
    cv_driver_leave(&comm->runtime->driver);
    return COVEY_OK;
}

covey_status covey_lost_ranks(covey_comm *comm, int *ranks, int capacity, int *count)
{
    if (!comm || !count)
        return cv_bad_argument("covey_lost_ranks: %s is NULL", comm ? "count" : "comm");
    *count = 0;
    if (capacity < 0 || (!ranks && capacity > 0))
        return cv_bad_argument("covey_lost_ranks: capacity is %d%s", capacity,
                               capacity < 0 ? "" : ", but ranks is NULL");
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_driver_enter(&comm->runtime->driver);
    for (int rank = 0; rank < comm->size; rank++) {
        if (health_of(comm->group, rank) < COVEY_HEALTH_LEFT)
            continue;
        if (*count < capacity)
            ranks[*count] = rank;
        ++*count;
    }
    cv_driver_leave(&comm->runtime->driver);
    return COVEY_OK;
}
