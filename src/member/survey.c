#include "member/survey.h"

#include <stdlib.h>

#include "engine/peer.h"
#include "member/profile.h"

/* Besides its monitors, who alone would reach everyone, but in a quarter as many hops as ranks. */
#define SHORTCUTS 16

/* Small enough that a heartbeat still fits into the outbox behind it. */
#define BUNDLE_BYTES (CV_GREETING_LIMIT - 2 * CV_FRAME_HEADER)
#define BUNDLE_LIFETIME (5 * CV_SECOND)

#define VISIT_LIMIT (60 * CV_SECOND)

/* Profiles on their way to the member that started a survey. */
typedef struct bundle {
    cv_list node;
    cv_frame frame;
    cv_time since; /* 0 until a tick has found it */
    uint8_t payload[BUNDLE_BYTES];
} bundle;

/* A frame of a survey names its starter in `group`, and has its number in `tag`. */
static uint64_t pack(cv_member member)
{
    return (uint64_t)member.incarnation << 32 | member.index;
}

static cv_member starter_of(const cv_frame *frame)
{
    return (cv_member){(uint32_t)frame->group, (uint32_t)(frame->group >> 32)};
}

/* NULL if this rank does not know the starter, or memory has run out. */
static struct cv_trail *trail_of(cv_job *job, const cv_frame *frame)
{
    const cv_engine *engine = &job->engine;
    cv_surveys *surveys = &job->surveys;
    cv_member starter = starter_of(frame);
    if (starter.index >= engine->size ||
        !cv_member_equal(starter, engine->roster[starter.index].member))
        return NULL;
    if (starter.index >= surveys->trail_count) {
        struct cv_trail *grown = realloc(surveys->trails, (starter.index + 1) * sizeof *grown);
        if (!grown)
            return NULL;
        surveys->trails = grown;
        while (surveys->trail_count <= starter.index)
            grown[surveys->trail_count++] = (struct cv_trail){.parent = CV_NO_INDEX};
    }
    struct cv_trail *trail = &surveys->trails[starter.index];
    if (trail->incarnation != starter.incarnation)
        *trail = (struct cv_trail){.incarnation = starter.incarnation, .parent = CV_NO_INDEX};
    return trail;
}

/* ---- Profiles, on their way back ------------------------------------------------------------- */

static void discard(cv_surveys *surveys, bundle *item)
{
    cv_list_remove(&item->node);
    free(item);
    if (--surveys->bundle_count == 0)
        cv_list_remove(&surveys->task.node);
}

static bool pass_bundles_on(cv_task *task)
{
    cv_job *job = CV_CONTAINER(task, cv_job, surveys.task);
    bool moved = false;
    CV_LIST_EACH (node, &job->surveys.bundles) {
        bundle *item = CV_CONTAINER(node, bundle, node);
        const struct cv_trail *trail = trail_of(job, &item->frame);
        bool has_parent = trail && trail->parent != CV_NO_INDEX;
        cv_flow *flow = has_parent ? cv_peer_open_flow(job->engine.peer_at[trail->parent]) : NULL;
        if (flow && flow->conn->outbox_used > 0)
            continue;
        if (flow)
            cv_flow_offer(flow, &item->frame, item->payload);
        discard(&job->surveys, item);
        moved = true;
    }
    return moved;
}

static bundle *bundle_with_room(cv_job *job, const cv_frame *frame)
{
    cv_surveys *surveys = &job->surveys;
    if (surveys->bundle_count > 0) {
        bundle *last = CV_CONTAINER(surveys->bundles.prev, bundle, node);
        if (last->frame.group == frame->group && last->frame.tag == frame->tag &&
            last->frame.length + frame->length <= BUNDLE_BYTES)
            return last;
    }
    bool has_room = surveys->bundle_count < CV_MAX_INSPECTORS + job->engine.view_size / 2;
    bundle *item = has_room ? malloc(sizeof *item) : NULL;
    if (!item)
        return NULL;
    item->frame = (cv_frame){.type = CV_FRAME_PROFILES, .group = frame->group, .tag = frame->tag};
    item->since = 0;
    cv_list_append(&surveys->bundles, &item->node);
    surveys->bundle_count++;
    cv_task_list(&job->engine, &surveys->task);
    cv_engine_tick_soon(&job->engine);
    return item;
}

void cv_survey_on_profiles(cv_job *job, const cv_arrival *profiles)
{
    const cv_frame *frame = &profiles->frame;
    if (frame->length == 0 || frame->length > BUNDLE_BYTES)
        return;
    if (!cv_member_equal(starter_of(frame), job->engine.self.member)) {
        bundle *item = bundle_with_room(job, frame);
        if (item) {
            memcpy(item->payload + item->frame.length, profiles->payload, frame->length);
            item->frame.length += frame->length;
        }
        return;
    }
    for (int i = 0; i < CV_MAX_INSPECTORS; i++) {
        struct cv_visit *visit = &job->surveys.visits[i];
        size_t cost = CV_FRAME_HEADER + frame->length;
        if (!visit->conn || frame->tag < visit->number || cost > visit->room)
            continue;
        visit->room -= cost;
        if (cv_conn_reserve(visit->conn, frame->length))
            cv_conn_say(visit->conn, CV_FRAME_PROFILES, profiles->payload, frame->length);
        else
            cv_conn_break(visit->conn, "out of memory");
    }
}

void cv_surveys_tick(cv_job *job)
{
    CV_LIST_EACH (node, &job->surveys.bundles) {
        bundle *item = CV_CONTAINER(node, bundle, node);
        if (item->since == 0)
            item->since = job->engine.now;
        if (cv_engine_due(&job->engine, item->since + BUNDLE_LIFETIME))
            discard(&job->surveys, item);
    }
}

/* ---- The flood ------------------------------------------------------------------------------- */

static void take_part(cv_job *job, const cv_frame *survey, const cv_peer *parent)
{
    unsigned shortcuts = 0;
    CV_LIST_EACH (node, &job->engine.peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        cv_flow *flow = peer == parent ? NULL : cv_peer_open_flow(peer);
        cv_frame frame = {.type = CV_FRAME_SURVEY, .group = survey->group, .tag = survey->tag};
        if (flow && (peer->monitored || shortcuts++ < SHORTCUTS))
            cv_flow_offer(flow, &frame, NULL);
    }

    cv_profile profile;
    uint8_t payload[CV_PROFILE_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_profile_take(job, &profile);
    cv_profile_put(&writer, &profile);
    cv_arrival own = {.frame = *survey, .payload = payload};
    own.frame.length = (uint32_t)writer.used;
    cv_survey_on_profiles(job, &own);
}

void cv_survey_on_survey(cv_job *job, const cv_peer *peer, const cv_frame *survey)
{
    if (cv_member_equal(starter_of(survey), job->engine.self.member))
        return;
    struct cv_trail *trail = trail_of(job, survey);
    if (!trail || survey->tag <= trail->number)
        return;
    trail->number = survey->tag;
    trail->parent = peer->card->member.index;
    take_part(job, survey, peer);
}

/* ---- Inspectors ------------------------------------------------------------------------------ */

/* A rank that is lost is listed until a new world has done without it. */
static bool is_listed(const cv_card *card)
{
    return card->in_world || card->tenure == CV_TENURE_MEMBER;
}

static const char *doubt_about(const cv_peer *peer)
{
    return peer && (peer->state != CV_PEER_PRESENT || peer->suspect != CV_TRUSTED) ? peer->fate.text
                                                                                   : "";
}

static cv_tenure tenure_of(const cv_card *card, const cv_peer *peer)
{
    if (card->tenure != CV_TENURE_MEMBER || !peer || peer->state == CV_PEER_PRESENT)
        return card->tenure;
    return peer->state == CV_PEER_LEFT ? CV_TENURE_LEFT : CV_TENURE_LOST;
}

static bool send_census(const cv_job *job, cv_conn *conn)
{
    const cv_engine *engine = &job->engine;
    size_t capacity = CV_CENSUS_HEAD_BYTES;
    for (uint32_t index = 0; index < engine->size; index++)
        capacity +=
            CV_CENSUS_ENTRY_BYTES - CV_ERROR_CAPACITY + strlen(doubt_about(engine->peer_at[index]));
    cv_writer writer = cv_writer_of(malloc(capacity), capacity);
    if (!writer.start)
        return false;

    cv_put_text(&writer, engine->settings->job);
    cv_put_u64(&writer, job->epoch);
    cv_put_u32(&writer, engine->self.member.incarnation);
    cv_put_u32(&writer, engine->size);
    for (uint32_t index = 0; index < engine->size; index++) {
        const cv_card *card = &engine->roster[index];
        if (!is_listed(card))
            continue;
        cv_put_u32(&writer, index);
        cv_put_u32(&writer, card->member.incarnation);
        cv_put_u32(&writer, (uint32_t)(card->in_world ? card->rank : COVEY_NO_PEER));
        cv_put_u8(&writer, (uint8_t)tenure_of(card, engine->peer_at[index]));
        cv_put_text(&writer, card->host.name);
        cv_put_u32(&writer, card->host.pid);
        cv_put_u16(&writer, card->port);
        cv_put_text(&writer, doubt_about(engine->peer_at[index]));
    }
    bool has_room = cv_conn_reserve(conn, writer.used);
    if (has_room)
        cv_conn_say(conn, CV_FRAME_CENSUS, writer.start, writer.used);
    free(writer.start);
    return has_room;
}

static void on_inspector_spoke(cv_conn *conn, cv_arrival *arrival)
{
    (void)arrival;
    cv_conn_break(conn, "it sent an unexpected frame");
}

static void on_inspector_gone(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    (void)reason, (void)detail;
    ((struct cv_visit *)conn->user)->conn = NULL;
}

static covey_status admit(cv_job *job, const cv_arrival *inspect, struct cv_visit **visit,
                          cv_error *why)
{
    const cv_engine *engine = &job->engine;
    cv_reader reader = cv_arrival_reader(inspect);
    if (cv_get_u16(&reader) != CV_PROTOCOL)
        return cv_fail(why, COVEY_ERR_CONFIG, "another version of Covey listens there");
    if (engine->fatal.status != COVEY_OK)
        return cv_fail(why, COVEY_ERR_PEER_LOST, "it is no longer a member: %s",
                       engine->fatal.text);
    if (!engine->roster || !cv_job_has_formed(job))
        return cv_fail(why, COVEY_ERR_CONFIG, "the process there is still waiting in covey_init");
    if (engine->leaving)
        return cv_fail(why, COVEY_ERR_PEER_LOST, "it is leaving its job");
    for (*visit = job->surveys.visits; *visit < job->surveys.visits + CV_MAX_INSPECTORS; ++*visit) {
        if (!(*visit)->conn)
            return COVEY_OK;
    }
    return cv_fail(why, COVEY_ERR_RESOURCE, "it is answering %d others, which is the limit",
                   CV_MAX_INSPECTORS);
}

void cv_survey_on_inspect(cv_job *job, cv_conn *conn, const cv_arrival *inspect)
{
    static const cv_conn_ops ops = {.arrived = on_inspector_spoke, .closed = on_inspector_gone};
    const cv_engine *engine = &job->engine;
    struct cv_visit *visit;
    cv_error why;
    if (admit(job, inspect, &visit, &why) != COVEY_OK) {
        cv_conn_refuse(conn, &why);
        return;
    }
    if (!send_census(job, conn)) {
        cv_conn_close(conn);
        return;
    }
    /* Twice over, since another inspector's survey may overtake this one. */
    size_t room = 2 * (size_t)engine->view_size * (CV_FRAME_HEADER + CV_PROFILE_BYTES);
    *visit = (struct cv_visit){conn, ++job->surveys.started, room};
    cv_conn_assign(conn, &ops, visit);
    cv_conn_expire(conn, VISIT_LIMIT);
    take_part(job, &(cv_frame){.group = pack(engine->self.member), .tag = visit->number}, NULL);
}

void cv_surveys_init(cv_surveys *surveys)
{
    *surveys = (cv_surveys){.task.advance = pass_bundles_on};
    cv_list_init(&surveys->bundles);
    cv_list_init(&surveys->task.node);
}

void cv_surveys_destroy(cv_surveys *surveys)
{
    CV_LIST_EACH (node, &surveys->bundles)
        discard(surveys, CV_CONTAINER(node, bundle, node));
    free(surveys->trails);
}
