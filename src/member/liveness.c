#include "member/liveness.h"

#include "engine/connect.h"
#include "engine/deathwatch.h"
#include "engine/peer.h"
#include "member/chair.h"
#include "member/leave.h"
#include "member/muster.h"
#include "member/news.h"
#include "member/suspicion.h"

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
    CV_LIST_EACH (node, &engine->peers)
        CV_CONTAINER(node, cv_peer, node)->monitored = false;
    if (engine->self.tenure != CV_TENURE_MEMBER)
        return COVEY_OK;
    uint32_t own = engine->self.place, size = engine->view_size;
    for (uint32_t distance = 1; distance <= CV_MONITORS_PER_SIDE && distance < size; distance++) {
        CV_TRY(monitor(engine, engine->view[(own + distance) % size], error));
        CV_TRY(monitor(engine, engine->view[(own + size - distance) % size], error));
    }
    return COVEY_OK;
}

/* ---- Heartbeats ------------------------------------------------------------------------------ */

static void offer_heartbeat(cv_peer *peer, const cv_writer *reports, bool wants_answer)
{
    cv_frame frame = {.type = CV_FRAME_HEARTBEAT,
                      .flags = wants_answer ? CV_FLAG_ANSWER : 0,
                      .length = (uint32_t)reports->used,
                      .offset = cv_job_of(peer->engine)->council.number};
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
    cv_council_compare(job, peer, heartbeat->frame.offset);
    /* Silence is counted from a tick, so one must come soon after the answer. */
    cv_engine_tick_soon(&job->engine);
    return true;
}

static bool broke_the_world(const cv_job *job, const cv_peer *peer)
{
    const cv_group *world = cv_job_world(job);
    return world && world->cause.status == COVEY_ERR_PEER_LOST &&
           world->cause.rank == peer->card->rank;
}

/* Reaching a rank for the first time has the longer `timeout`, because its monitors will tell if it
 * is dead. They no longer tell a rank that is leaving; and once its loss has broken the world, they
 * may have left before they could. Nor can a vote wait for them. */
static bool is_first_contact(const cv_job *job, const cv_peer *peer)
{
    return !peer->connected && !job->engine.leaving && !peer->summoned &&
           !(peer->monitored && cv_job_has_formed(job)) && !broke_the_world(job, peer);
}

/* The ranks of a host talk on their board, so a recovery would be the first to need these pipes,
 * and would spend half its time opening them. A job that ends before its second heartbeat never
 * pays. */
static void prepare_for_recovery(cv_job *job, cv_peer *peer)
{
    const cv_engine *engine = &job->engine;
    const cv_card *self = &engine->roster[engine->self.member.index];
    if (peer->monitored && peer->pinged_at != 0 && cv_job_votes(job) && !engine->leaving &&
        peer->card->leader == self->leader && peer->card->member.index > self->member.index)
        cv_connect_dial(&peer->flows[CV_LANE_URGENT]);
}

static void watch(cv_job *job, cv_peer *peer, bool awaited)
{
    cv_engine *engine = &job->engine;
    cv_time dead_after = engine->settings->dead_after;
    cv_flow *control = &peer->flows[CV_LANE_CONTROL];
    if (peer->heard || is_first_contact(job, peer) || peer->silent_since == 0)
        peer->silent_since = engine->now;
    if (peer->suspect == CV_TRUSTED && cv_engine_due(engine, peer->silent_since + dead_after)) {
        cv_peer_doubt(peer, CV_SILENT, "has been silent for %.1f s",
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
        prepare_for_recovery(job, peer);
        peer->pinged_at = engine->now;
        cv_engine_tick_at(engine, engine->now + interval);
    }
}

void cv_liveness_tick(cv_job *job)
{
    cv_group *world = cv_job_world(job);
    if (world && cv_job_has_formed(job))
        cv_deathwatch_move(&job->engine, world->board);
    bool broke = world && world->break_is_news;
    if (broke)
        world->break_is_news = false;
    CV_LIST_EACH (node, &job->engine.peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        bool present = peer->state == CV_PEER_PRESENT;
        if (present && broke)
            send_heartbeat(job, peer, false);
        peer->summoned &= !peer->heard && peer->suspect == CV_TRUSTED;
        if (present && (peer->monitored || peer->awaited || peer->summoned || peer->suspect))
            watch(job, peer, peer->awaited);
        else
            peer->silent_since = 0;
        peer->heard = peer->awaited = false;
    }
}

/* The other lanes may be unencrypted. These take them too: to stay behind the messages that they
 * speak of, or to do without a new connection. */
static bool may_take_any_lane(uint8_t type)
{
    return type == CV_FRAME_GOODBYE || type == CV_FRAME_NEWS || type == CV_FRAME_CLOSED ||
           type == CV_FRAME_OFFER || type == CV_FRAME_SURVEY || type == CV_FRAME_PROFILES ||
           type == CV_FRAME_ASK_TIME || type == CV_FRAME_TIME;
}

bool cv_liveness_on_notice(cv_engine *engine, cv_peer *peer, const cv_arrival *notice)
{
    cv_job *job = cv_job_of(engine);
    if (notice->frame.lane != CV_LANE_CONTROL && !may_take_any_lane(notice->frame.type))
        return false;
    switch (notice->frame.type) {
    case CV_FRAME_HEARTBEAT:
        return on_heartbeat(job, peer, notice);
    case CV_FRAME_PREPARE:
    case CV_FRAME_PROMISE:
    case CV_FRAME_PROPOSE:
    case CV_FRAME_ACCEPTED:
    case CV_FRAME_OUTBID:
    case CV_FRAME_DECREE:
    case CV_FRAME_BEHIND:
        return cv_council_on_frame(job, peer, notice);
    case CV_FRAME_ROLL_CALL:
        if (cv_job_votes(job))
            cv_suspicion_call_roll(job);
        return true;
    case CV_FRAME_ATTEND:
        return cv_chair_on_attend(job, peer, notice);
    case CV_FRAME_ABSENT:
        return cv_meeting_on_absent(job, notice);
    case CV_FRAME_GOODBYE:
        return cv_leave_on_goodbye(job, peer, notice);
    case CV_FRAME_NEWS:
        return cv_news_on_frame(job, peer, notice);
    case CV_FRAME_CLOSED:
        return cv_news_on_closed(job, peer, notice);
    case CV_FRAME_OFFER:
        return cv_muster_on_offer(job, peer, notice);
    case CV_FRAME_SURVEY:
        cv_survey_on_survey(job, peer, &notice->frame);
        return true;
    case CV_FRAME_PROFILES:
        cv_survey_on_profiles(job, notice);
        return true;
    case CV_FRAME_ASK_TIME:
        cv_timeline_on_ask(job, peer, &notice->frame);
        return true;
    case CV_FRAME_TIME:
        cv_timeline_on_time(job, peer, &notice->frame);
        return true;
    default:
        return false;
    }
}
