#include "member/booking.h"

#include "engine/connect.h"
#include "engine/peer.h"
#include "engine/topology.h"
#include "member/roster.h"

#define ENTRY_HEADER 6

/* For a claim to find a dead cable, however short `dead_after` is. */
#define PROBING_TIME CV_SECOND

static const cv_booking_ops *ops_of(const cv_link *rdma)
{
    return rdma ? rdma->ops->booking : NULL;
}

uint16_t cv_booking_bytes(const cv_settings *settings, cv_link *rdma)
{
    /* A rank whose devices have failed must not keep the others from booking. */
    size_t bytes = settings->rdma_file[0] ? 1 : 0;
    for (int row = 0; ops_of(rdma) && row < settings->size; row++) {
        size_t details = ops_of(rdma)->bytes(rdma, row);
        bytes += details ? ENTRY_HEADER + details : 0;
    }
    return (uint16_t)cv_min(bytes, CV_MOST_BOOKING_BYTES);
}

size_t cv_booking_room(const cv_engine *engine)
{
    size_t room = 0;
    for (uint32_t index = 0; index < engine->size; index++) {
        if (engine->roster[index].booking_bytes == 0)
            return 0;
        room = cv_max(room, engine->roster[index].booking_bytes);
    }
    return cv_min(room, CV_MOST_BOOKING_BYTES);
}

static bool will_use_cables(const cv_engine *engine, uint32_t index)
{
    const cv_card *card = &engine->roster[index];
    return (card->links & CV_LINK_BIT(CV_LINK_RDMA)) && cv_topology_joins(engine, index) &&
           !cv_roster_could_share(&engine->self, card);
}

void cv_booking_make(cv_engine *engine, cv_writer *entries)
{
    cv_link *rdma = engine->links[CV_LINK_RDMA];
    for (uint32_t index = 0; ops_of(rdma) && index < engine->size; index++) {
        size_t bytes = ops_of(rdma)->bytes(rdma, (int)index);
        if (bytes == 0 || entries->used + ENTRY_HEADER + bytes > entries->capacity ||
            !will_use_cables(engine, index))
            continue;
        uint8_t details[CV_MOST_BOOKING_BYTES];
        cv_writer writer = cv_writer_of(details, bytes);
        ops_of(rdma)->book(rdma, (int)index, &writer);
        cv_put_u32(entries, index);
        cv_put_u16(entries, (uint16_t)writer.used);
        cv_put_bytes(entries, details, writer.used);
    }
}

/* Empty if there is none for `index`. */
static cv_reader find_entry(cv_reader entries, uint32_t index)
{
    for (;;) {
        uint32_t addressee = cv_get_u32(&entries);
        cv_reader details = cv_get_part(&entries, cv_get_u16(&entries));
        if (addressee == index || entries.failed)
            return details;
    }
}

/* The later rank claims, since ranks behind a firewall can still call their coordinator. */
static bool claims(const cv_peer *peer)
{
    return peer->engine->self.member.index > peer->card->member.index;
}

/* Any other dial would make new queue pairs, and might beat the claim. That gets time enough to try
 * a relay, but never so much that a wait could fail for it. */
static void await_claim(cv_flow *flow)
{
    const cv_engine *engine = flow->peer->engine;
    const cv_settings *settings = engine->settings;
    flow->failover.claim_due = cv_min(engine->now + 2 * cv_route_patience(engine),
                                      cv_min(cv_deadline(engine->now, settings->timeout / 4),
                                             cv_deadline(engine->now, settings->late_timeout / 4)));
}

void cv_booking_confirm(cv_engine *engine, uint32_t index, cv_reader entries)
{
    cv_link *rdma = engine->links[CV_LINK_RDMA];
    cv_reader details = find_entry(entries, engine->self.member.index);
    if (!ops_of(rdma) || !ops_of(rdma)->confirm(rdma, (int)index, &details))
        return;
    cv_peer *peer = cv_peer_get(engine, index);
    if (!peer)
        return;
    peer->booked = true;
    for (cv_lane lane = CV_LANE_URGENT; lane < CV_LANES && !claims(peer); lane++) {
        if (!peer->flows[lane].conn)
            await_claim(&peer->flows[lane]);
    }
}

static void settle(cv_flow *flow)
{
    if (flow->conn || flow->dial)
        return;
    /* The other end counts from now too, unless it has heard that the claim has failed. */
    if (claims(flow->peer) || flow->failover.claim_due != 0)
        await_claim(flow);
    if (!claims(flow->peer))
        return;
    cv_connect_run(flow, CV_DIAL_TO_CLAIM, NULL);
    flow->failover.gives_up_at += PROBING_TIME;
}

void cv_booking_claim(cv_engine *engine)
{
    CV_LIST_EACH (node, &engine->peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (!peer->booked || peer->state != CV_PEER_PRESENT)
            continue;
        for (cv_lane lane = CV_LANE_URGENT; lane < CV_LANES; lane++)
            settle(&peer->flows[lane]);
    }
}
