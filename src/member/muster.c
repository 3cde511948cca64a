#include "member/muster.h"

#include <stdlib.h>

#include "base/hash.h"
#include "engine/cables.h"
#include "engine/conn.h"
#include "engine/peer.h"
#include "member/news.h"

#define FIRST_WARNING (30 * CV_SECOND)

/* How long two ranks may wait for each other with different lists: in a program with several
 * threads, the calls that match may be on their way. */
#define CONFLICT_GRACE CV_SECOND

/* A peer has at most this many calls pending, and each may follow one that has just ended there. */
#define MOST_MUSTERS CV_MAX_GROUPS
#define MOST_OFFERS_PER_PEER (2 * MOST_MUSTERS)

/* These values cross the wire. */
typedef enum offer_kind {
    OFFER_STANDS,
    OFFER_STANDS_BUT_FULL,
    OFFER_WITHDRAWN,
    OFFER_CANCELLED /* withdrawn, and no other news will say why */
} offer_kind;

/* Another member's. */
typedef struct offer {
    cv_list node;
    uint64_t parent, list, serial, named;
    uint32_t ranks;
    bool full;
} offer;

static offer *offer_at(cv_list *node)
{
    return CV_CONTAINER(node, offer, node);
}

static cv_muster *muster_at(cv_list *node)
{
    return CV_CONTAINER(node, cv_muster, node);
}

static void drop(offer *used)
{
    cv_list_remove(&used->node);
    free(used);
}

/* It exists, once the muster has begun. NULL for this rank. */
static cv_peer *peer_of(const cv_muster *muster, int rank)
{
    const cv_group *child = muster->child;
    return rank == child->rank ? NULL : child->engine->peer_at[child->members[rank]];
}

static offer *offer_from(cv_peer *peer, uint64_t list)
{
    CV_LIST_EACH (node, &peer->offers) {
        if (offer_at(node)->list == list)
            return offer_at(node);
    }
    return NULL;
}

/* The earliest with that list, which is the one that has begun. */
static cv_muster *muster_for(cv_job *job, uint64_t list)
{
    CV_LIST_EACH (node, &job->musters) {
        if (muster_at(node)->list == list)
            return muster_at(node);
    }
    return NULL;
}

/* What `peer` offers on the same parent in place of this call, if no other call here matches it. */
static const offer *conflicting_offer(const cv_muster *muster, cv_peer *peer)
{
    if (offer_from(peer, muster->list))
        return NULL;
    CV_LIST_EACH (node, &peer->offers) {
        const offer *other = offer_at(node);
        if (other->parent == muster->request.group->id &&
            !muster_for(cv_job_of(peer->engine), other->list))
            return other;
    }
    return NULL;
}

/* ---- Sending --------------------------------------------------------------------------------- */

/* The serial number of the call of `peer` that should fail with this one, or 0. */
static uint64_t counterpart(const cv_muster *muster, cv_peer *peer, const cv_error *why)
{
    const offer *theirs = offer_from(peer, muster->list);
    if (!theirs && why->status == COVEY_ERR_MISMATCH)
        theirs = conflicting_offer(muster, peer);
    return theirs ? theirs->serial : 0;
}

static void put_withdrawal(cv_writer *writer, offer_kind kind, uint64_t counterpart,
                           const cv_error *why)
{
    cv_put_u8(writer, kind);
    cv_put_u64(writer, counterpart);
    cv_error_put(writer, why);
}

/* With `why`, it withdraws the offer. */
static void send_offers(const cv_muster *muster, const cv_error *why)
{
    for (int rank = 0; rank < muster->child->size; rank++) {
        cv_peer *peer = peer_of(muster, rank);
        if (!peer || peer->bidden_farewell)
            continue;
        uint8_t payload[16 + CV_ERROR_BYTES];
        cv_writer writer = cv_writer_of(payload, sizeof payload);
        if (why) {
            put_withdrawal(&writer, muster->cancelled ? OFFER_CANCELLED : OFFER_WITHDRAWN,
                           counterpart(muster, peer, why), why);
        } else {
            cv_put_u8(&writer,
                      muster->full == COVEY_NO_PEER ? OFFER_STANDS : OFFER_STANDS_BUT_FULL);
            cv_put_u64(&writer, muster->named);
            cv_put_u32(&writer, (uint32_t)muster->child->size);
        }
        cv_frame frame = {.type = CV_FRAME_OFFER,
                          .length = (uint32_t)writer.used,
                          .group = muster->request.group->id,
                          .tag = muster->list,
                          .offset = muster->serial};
        cv_flow_send(&peer->flows[CV_LANE_URGENT], &frame, payload);
    }
}

/* ---- One call -------------------------------------------------------------------------------- */

static void end(cv_muster *muster)
{
    cv_list_remove(&muster->node);
    cv_request_end(&muster->request);
}

/* `why` is worded for every member to return as it is. */
static void fail(cv_muster *muster, const cv_error *why)
{
    if (muster->serial != 0)
        send_offers(muster, why);
    muster->request.error = *why;
    end(muster);
}

static void on_abort(cv_request *request, const cv_error *cause)
{
    cv_error why;
    cv_error_set(&why, cause->status, cause->rank, "subgroup failed: %s", cause->text);
    fail(CV_CONTAINER(request, cv_muster, request), &why);
}

static void on_cancel(cv_request *request, const cv_error *why)
{
    const cv_card *self = &request->engine->self;
    cv_error cause;
    cv_error_set(&cause, why->status, self->rank, "%s cancelled its call", cv_card_name(self).text);
    CV_CONTAINER(request, cv_muster, request)->cancelled = true;
    on_abort(request, &cause);
}

static bool has_named(const cv_muster *muster, cv_peer *peer)
{
    const offer *theirs = offer_from(peer, muster->list);
    return theirs && muster->named != 0 && theirs->named == muster->named;
}

/* Fails it if a member that it still needs is gone, and returns whether it did. */
static bool fail_for_absence(cv_muster *muster)
{
    const cv_group *parent = muster->request.group;
    for (int rank = 0; rank < muster->child->size; rank++) {
        cv_peer *peer = peer_of(muster, rank);
        if (!peer || has_named(muster, peer))
            continue;
        cv_error why;
        if (cv_peer_given_up(peer))
            why = peer->fate;
        else if (cv_group_departed(parent, peer->card->member.index))
            cv_group_blame_departure(parent, peer->card->member.index, &why);
        else
            continue;
        on_abort(&muster->request, &why);
        return true;
    }
    return false;
}

/* 0 while an offer is missing. */
static uint64_t derive_id(const cv_muster *muster)
{
    uint64_t id = muster->list;
    for (int rank = 0; rank < muster->child->size; rank++) {
        cv_peer *peer = peer_of(muster, rank);
        const offer *theirs = peer ? offer_from(peer, muster->list) : NULL;
        if (peer && !theirs)
            return 0;
        id = cv_hash_word(id, peer ? theirs->serial : muster->serial);
    }
    return id;
}

static void succeed(cv_muster *muster)
{
    for (int rank = 0; rank < muster->child->size; rank++) {
        cv_peer *peer = peer_of(muster, rank);
        offer *theirs = peer ? offer_from(peer, muster->list) : NULL;
        if (!theirs)
            continue;
        if (theirs->full && muster->full == COVEY_NO_PEER)
            muster->full = (int)peer->card->member.index;
        drop(theirs);
    }
    end(muster);
}

static void advance(cv_muster *muster)
{
    uint64_t id = derive_id(muster);
    if (id == 0)
        return;
    /* It changes if an offer that went into it was withdrawn, and another came in its place. */
    if (id != muster->named) {
        muster->named = id;
        cv_group_list(muster->child, id);
        cv_group_list(muster->scaffold, cv_scaffold_id(id));
        send_offers(muster, NULL);
    }
    for (int rank = 0; rank < muster->child->size; rank++) {
        cv_peer *peer = peer_of(muster, rank);
        if (peer && !has_named(muster, peer))
            return;
    }
    succeed(muster);
}

static void begin(cv_muster *muster)
{
    const cv_group *child = muster->child;
    for (int rank = 0; rank < child->size; rank++) {
        if (!cv_peer_get(child->engine, child->members[rank])) {
            cv_error why;
            cv_error_set(&why, COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
            on_abort(&muster->request, &why);
            return;
        }
    }
    muster->serial = ++muster->request.group->subgroups;
    if (fail_for_absence(muster))
        return;
    send_offers(muster, NULL);
    advance(muster);
}

/* ---- Waiting --------------------------------------------------------------------------------- */

/* Fails it if a member has been waiting with another list for long, and returns whether it did. */
static bool fail_for_conflict(cv_muster *muster)
{
    cv_engine *engine = muster->request.engine;
    for (int rank = 0; rank < muster->child->size; rank++) {
        cv_peer *peer = peer_of(muster, rank);
        const offer *other = peer ? conflicting_offer(muster, peer) : NULL;
        if (!other)
            continue;
        if (muster->conflict_since == 0)
            muster->conflict_since = engine->now;
        if (!cv_engine_due(engine, muster->conflict_since + CONFLICT_GRACE))
            return false;
        cv_error why;
        cv_error_set(&why, COVEY_ERR_MISMATCH, peer->card->rank,
                     "subgroup mismatch: rank %u passed one list of %u ranks, rank %u passed "
                     "another of %d",
                     (unsigned)peer->card->rank, other->ranks, (unsigned)engine->self.rank,
                     muster->child->size);
        fail(muster, &why);
        return true;
    }
    muster->conflict_since = 0;
    return false;
}

/* The first member with no offer, or else one that has not named the id. */
static cv_peer *await_members(const cv_muster *muster)
{
    cv_peer *absent = NULL, *slow = NULL;
    for (int rank = muster->child->size; rank-- > 0;) {
        cv_peer *peer = peer_of(muster, rank);
        if (!peer || has_named(muster, peer))
            continue;
        cv_peer_await(peer, muster->request.waiting_since);
        *(offer_from(peer, muster->list) ? &slow : &absent) = peer;
    }
    return absent ? absent : slow;
}

static void keep_waiting(cv_muster *muster)
{
    cv_request *request = &muster->request;
    bool overdue = cv_request_overdue(request);
    const cv_peer *peer = await_members(muster);
    bool warning_due = request->limit > 0 &&
                       cv_engine_due(request->engine, request->waiting_since + muster->warn_after);
    if (!peer || (!overdue && !warning_due))
        return;

    char health[64];
    cv_peer_describe_health(peer, health, sizeof health);
    cv_error late;
    cv_error_set(&late, COVEY_ERR_TIMEOUT, peer->card->rank,
                 "subgroup has waited %.3g s for %s, %s, to pass the same list",
                 cv_request_seconds_waited(request), cv_card_name(peer->card).text, health);
    cv_cables_name_to(request->engine, peer->card, &late);
    if (overdue) {
        fail(muster, &late);
        return;
    }
    cv_warn(request->engine->log, "%s", late.text);
    muster->warn_after *= 2;
    cv_engine_tick_at(request->engine, request->waiting_since + muster->warn_after);
}

static void on_tick(cv_request *request)
{
    cv_muster *muster = CV_CONTAINER(request, cv_muster, request);
    if (muster->serial == 0) {
        cv_engine_tick_soon(request->engine);
        if (muster_for(cv_job_of(request->engine), muster->list) == muster)
            begin(muster);
    } else if (!fail_for_absence(muster) && !fail_for_conflict(muster)) {
        keep_waiting(muster);
    }
}

void cv_muster_start(cv_muster *muster, cv_group *parent)
{
    static const cv_request_ops ops = {.tick = on_tick, .abort = on_abort, .cancel = on_cancel};
    cv_job *job = cv_job_of(parent->engine);
    const cv_group *child = muster->child;
    size_t pending = 0;
    CV_LIST_EACH (node, &job->musters)
        pending++;

    cv_request_start(&muster->request, parent->engine, &ops, parent->late_timeout);
    muster->request.group = parent;
    muster->list =
        cv_hash_bytes(parent->id, child->members, (size_t)child->size * sizeof *child->members);
    muster->serial = muster->named = 0;
    muster->warn_after = FIRST_WARNING;
    muster->conflict_since = 0;
    cv_list_append(&job->musters, &muster->node);
    if (pending >= MOST_MUSTERS) {
        cv_error why;
        cv_error_set(&why, COVEY_ERR_RESOURCE, COVEY_NO_PEER,
                     "%d such calls are pending, which is the limit", MOST_MUSTERS);
        on_abort(&muster->request, &why);
    } else if (muster_for(job, muster->list) == muster) {
        begin(muster);
    }
}

/* ---- Offers ---------------------------------------------------------------------------------- */

static offer *offer_numbered(cv_peer *peer, const cv_frame *frame, size_t *held)
{
    *held = 0;
    CV_LIST_EACH (node, &peer->offers) {
        if (offer_at(node)->parent == frame->group && offer_at(node)->serial == frame->offset)
            return offer_at(node);
        ++*held;
    }
    return NULL;
}

/* A call that has succeeded withdrew nothing, so its offer stands at a member whose call failed. */
static void withdraw_ended(cv_peer *peer, const cv_group *parent, uint64_t serial,
                           const cv_error *why)
{
    uint8_t payload[16 + CV_ERROR_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    put_withdrawal(&writer, OFFER_WITHDRAWN, 0, why);
    cv_frame frame = {.type = CV_FRAME_OFFER,
                      .length = (uint32_t)writer.used,
                      .group = parent->id,
                      .offset = serial};
    if (!peer->bidden_farewell)
        cv_flow_send(&peer->flows[CV_LANE_URGENT], &frame, payload);
}

static bool on_withdrawal(cv_job *job, cv_peer *peer, offer *withdrawn, const cv_group *parent,
                          bool cancelled, cv_reader *reader)
{
    uint64_t serial = cv_get_u64(reader);
    cv_error why;
    cv_error_get(reader, &why);
    if (withdrawn)
        drop(withdrawn);
    if (reader->failed)
        return false;
    /* An abort, a close and a goodbye each come as news of their own, with a truer cause. */
    if (serial == 0 || (why.status == COVEY_ERR_ABORTED && !cancelled))
        return true;
    CV_LIST_EACH (node, &job->musters) {
        if (muster_at(node)->request.group == parent && muster_at(node)->serial == serial) {
            fail(muster_at(node), &why);
            return true;
        }
    }
    withdraw_ended(peer, parent, serial, &why);
    return true;
}

bool cv_muster_on_offer(cv_job *job, cv_peer *peer, const cv_arrival *arrival)
{
    const cv_frame *frame = &arrival->frame;
    const cv_group *parent = cv_group_find(&job->engine, frame->group);
    if (!parent) {
        cv_news_disown(&job->engine, peer, frame->group);
        return true;
    }
    cv_engine_tick_soon(&job->engine);
    size_t held;
    offer *theirs = offer_numbered(peer, frame, &held);
    cv_reader reader = cv_arrival_reader(arrival);
    uint8_t kind = cv_get_u8(&reader);
    if (kind == OFFER_WITHDRAWN || kind == OFFER_CANCELLED)
        return on_withdrawal(job, peer, theirs, parent, kind == OFFER_CANCELLED, &reader);

    uint64_t named = cv_get_u64(&reader);
    uint32_t ranks = cv_get_u32(&reader);
    if (reader.failed || kind > OFFER_WITHDRAWN || (!theirs && held >= MOST_OFFERS_PER_PEER))
        return false;
    if (!theirs) {
        theirs = malloc(sizeof *theirs);
        if (!theirs) {
            cv_engine_out_of_memory(&job->engine);
            return true;
        }
        *theirs = (offer){.parent = frame->group,
                          .list = frame->tag,
                          .serial = frame->offset,
                          .ranks = ranks,
                          .full = kind == OFFER_STANDS_BUT_FULL};
        cv_list_append(&peer->offers, &theirs->node);
    }
    theirs->named = named;
    cv_muster *muster = muster_for(job, theirs->list);
    if (muster && muster->serial != 0)
        advance(muster);
    return true;
}

void cv_musters_forget(cv_job *job, const cv_group *parent)
{
    CV_LIST_EACH (entry, &job->engine.peers) {
        CV_LIST_EACH (node, &CV_CONTAINER(entry, cv_peer, node)->offers) {
            if (!parent || offer_at(node)->parent == parent->id)
                drop(offer_at(node));
        }
    }
}
