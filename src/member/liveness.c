#include "member/liveness.h"

#include "engine/connect.h"
#include "engine/peer.h"
#include "member/leave.h"
#include "member/muster.h"
#include "member/news.h"

/* On each side. With two, news still gets past a rank that has just died. */
#define MONITORS_PER_SIDE 2

#define BEATS_PER_VERDICT 5

/* A rank that is holding this one up is asked more often, to find mismatches soon. */
#define AWAITED_INTERVAL (100 * CV_MILLISECOND)

static covey_status monitor(cv_engine *engine, uint32_t index, cv_error *error)
{
    cv_peer *peer = cv_peer_get(engine, index);
    if (!peer)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    peer->monitored = true;
    cv_connect_dial(&peer->flows[CV_LANE_CONTROL]);
    return COVEY_OK;
}

covey_status cv_liveness_start(cv_job *job, cv_error *error)
{
    cv_engine *engine = &job->engine;
    uint32_t self = engine->self.member.index, size = engine->size;
    for (uint32_t distance = 1; distance <= MONITORS_PER_SIDE && distance < size; distance++) {
        CV_TRY(monitor(engine, (self + distance) % size, error));
        CV_TRY(monitor(engine, (self + size - distance) % size, error));
    }
    return COVEY_OK;
}

/* ---- Heartbeats ------------------------------------------------------------------------------ */

static void offer_heartbeat(cv_peer *peer, const cv_writer *reports, bool wants_answer)
{
    cv_frame frame = {.type = CV_FRAME_HEARTBEAT,
                      .flags = wants_answer ? CV_FLAG_ANSWER : 0,
                      .length = (uint32_t)reports->used};
    cv_flow_offer(&peer->flows[CV_LANE_CONTROL], &frame, reports->start);
}

static void send_heartbeat(cv_job *job, cv_peer *peer, bool wants_answer)
{
    uint8_t payload[CV_NEWS_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_news_put(job, peer, &writer);
    offer_heartbeat(peer, &writer, wants_answer);
}

static bool on_heartbeat(cv_job *job, cv_peer *peer, const cv_arrival *heartbeat)
{
    uint8_t payload[CV_NEWS_BYTES];
    cv_writer answer = cv_writer_of(payload, sizeof payload);
    cv_reader reader = cv_arrival_reader(heartbeat);
    bool asked = heartbeat->frame.flags & CV_FLAG_ANSWER;
    if (!cv_news_take(job, peer, &reader, asked ? &answer : NULL))
        return false;
    if (asked)
        offer_heartbeat(peer, &answer, false);
    /* Silence is counted from a tick, so one must come soon after the answer. */
    cv_engine_tick_soon(&job->engine);
    return true;
}

static bool broke_the_world(const cv_job *job, const cv_peer *peer)
{
    const cv_error *cause = &job->world.cause;
    return cause->status == COVEY_ERR_PEER_LOST && cause->rank == (int)peer->card->member.index;
}

static void watch(cv_job *job, cv_peer *peer, bool awaited)
{
    cv_engine *engine = &job->engine;
    cv_time dead_after = engine->settings->dead_after;
    cv_flow *control = &peer->flows[CV_LANE_CONTROL];
    /* Reaching a rank for the first time has the longer `timeout`, because its monitors will tell
     * if it is dead. They no longer tell a rank that is leaving; and once its loss has broken the
     * world, they may have left before they could. */
    bool first_contact = !peer->connected && !engine->leaving && !broke_the_world(job, peer);
    if (peer->heard || first_contact || peer->silent_since == 0)
        peer->silent_since = engine->now;
    if (cv_engine_due(engine, peer->silent_since + dead_after)) {
        cv_peer_unreachable(peer, "has been silent for %.1f s",
                            cv_seconds(engine->now - peer->silent_since));
        return;
    }

    cv_time interval = dead_after / BEATS_PER_VERDICT;
    if (awaited)
        interval = cv_min(interval, AWAITED_INTERVAL);
    if (!control->conn) {
        cv_connect_dial(control);
    } else if (cv_engine_due(engine, peer->pinged_at + interval)) {
        send_heartbeat(job, peer, true);
        peer->pinged_at = engine->now;
        cv_engine_tick_at(engine, engine->now + interval);
    }
}

void cv_liveness_tick(cv_job *job)
{
    bool broke = job->world.break_is_news;
    job->world.break_is_news = false;
    CV_LIST_EACH (node, &job->engine.peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        bool present = peer->state == CV_PEER_PRESENT;
        if (present && broke)
            send_heartbeat(job, peer, false);
        if (present && (peer->monitored || peer->awaited))
            watch(job, peer, peer->awaited);
        else
            peer->silent_since = 0;
        peer->heard = peer->awaited = false;
    }
}

/* ---- Verdicts -------------------------------------------------------------------------------- */

static void pass_verdict(cv_job *job, cv_peer *lost, const cv_error *why)
{
    if (lost->state == CV_PEER_LOST)
        return;
    cv_warn(job->engine.log, "%s", why->text);
    cv_news_of_loss(job, lost->card->member.index, why);
    cv_peer_drop(lost, CV_PEER_LOST, why);

    uint8_t payload[8 + CV_ERROR_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_put_u32(&writer, lost->card->member.index);
    cv_put_u32(&writer, lost->card->member.incarnation);
    cv_error_put(&writer, why);
    cv_frame frame = {.type = CV_FRAME_LOST, .length = (uint32_t)writer.used};
    CV_LIST_EACH (node, &job->engine.peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        cv_flow *control = &peer->flows[CV_LANE_CONTROL];
        if ((peer->monitored || control->conn) && !peer->bidden_farewell)
            cv_flow_send(control, &frame, payload);
    }
}

void cv_liveness_accept_eviction(cv_engine *engine, const cv_error *verdict)
{
    cv_error why;
    cv_error_set(&why, COVEY_ERR_EVICTED, verdict->rank, "this rank was evicted: %s",
                 verdict->text);
    cv_engine_fail(engine, &why);
}

static bool on_verdict(cv_job *job, const cv_arrival *verdict)
{
    cv_engine *engine = &job->engine;
    cv_reader reader = cv_arrival_reader(verdict);
    cv_member member;
    cv_error why;
    member.index = cv_get_u32(&reader);
    member.incarnation = cv_get_u32(&reader);
    cv_error_get(&reader, &why);
    if (reader.failed || member.index >= engine->size ||
        !cv_member_equal(member, engine->roster[member.index].member))
        return false;

    if (member.index == engine->self.member.index) {
        cv_liveness_accept_eviction(engine, &why);
        return true;
    }
    cv_peer *lost = cv_peer_get(engine, member.index);
    if (lost)
        pass_verdict(job, lost, &why);
    else
        cv_engine_out_of_memory(engine);
    return true;
}

void cv_liveness_on_unreachable(cv_engine *engine, cv_peer *peer, cv_doubt doubt,
                                const cv_error *why)
{
    (void)doubt;
    /* A rank that never met this one, or saw it leaving, owed it no goodbye. So it may have left in
     * good order, which is no failure for the ranks that need nothing more from it. */
    if (peer->met && !engine->leaving) {
        pass_verdict(cv_job_of(engine), peer, why);
        return;
    }
    if (!peer->connected && peer->messages_sent > 0)
        cv_warn(engine->log, "%s, so what was sent to it is lost", why->text);
    cv_peer_drop(peer, CV_PEER_LEFT, why);
}

bool cv_liveness_on_notice(cv_engine *engine, cv_peer *peer, const cv_arrival *notice)
{
    cv_job *job = cv_job_of(engine);
    switch (notice->frame.type) {
    case CV_FRAME_HEARTBEAT:
        return on_heartbeat(job, peer, notice);
    case CV_FRAME_LOST:
        return on_verdict(job, notice);
    case CV_FRAME_GOODBYE:
        return cv_leave_on_goodbye(job, peer, notice);
    case CV_FRAME_NEWS:
        return cv_news_on_frame(job, peer, notice);
    case CV_FRAME_ABORT:
        return cv_news_on_abort(job, notice);
    case CV_FRAME_CLOSED:
        return cv_news_on_closed(job, peer, notice);
    case CV_FRAME_OFFER:
        return cv_muster_on_offer(job, peer, notice);
    default:
        return false;
    }
}
