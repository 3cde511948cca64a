#include "member/news.h"

#include <stdlib.h>

#include "engine/conn.h"
#include "engine/ending.h"
#include "member/meeting.h"
#include "member/muster.h"
#include "member/report.h"
#include "member/suspicion.h"

/* As with monitors: with two on each side, news still gets past a rank that is gone. */
#define NEIGHBOURS_PER_SIDE 2

/* How often neighbours compare their collectives while those go well. */
#define COMPARISON_INTERVAL CV_SECOND

static bool concerns(const cv_group *group, const cv_peer *peer)
{
    uint32_t index = peer->card->member.index;
    return group->state == CV_GROUP_OPEN && cv_group_rank_of(group, index) != COVEY_NO_PEER &&
           !cv_group_departed(group, index);
}

static bool has_room(const cv_writer *writer)
{
    return writer->capacity - writer->used >= CV_REPORT_BYTES;
}

/* ---- Telling --------------------------------------------------------------------------------- */

static void send_report(const cv_group *group, cv_peer *peer, cv_frame_type type, cv_lane lane)
{
    if (cv_peer_is_self(peer) || peer->bidden_farewell)
        return;
    uint8_t payload[CV_REPORT_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_report_put(&writer, group);
    cv_frame frame = {.type = (uint8_t)type,
                      .length = (uint32_t)writer.used,
                      .group = group->id,
                      .offset = peer->flows[CV_LANE_BULK].serial};
    cv_flow_send(&peer->flows[lane], &frame, payload);
}

static void tell(const cv_group *group, cv_peer *peer, cv_frame_type type)
{
    if (concerns(group, peer))
        send_report(group, peer, type, CV_LANE_URGENT);
}

void cv_news_tell_all(const cv_group *group, cv_lane lane)
{
    for (int rank = 0; rank < group->size; rank++) {
        cv_peer *peer = cv_peer_get(group->engine, group->members[rank]);
        if (peer)
            send_report(group, peer, CV_FRAME_NEWS, lane);
        else
            cv_engine_out_of_memory(group->engine);
    }
}

static void tell_rank(const cv_group *group, int rank)
{
    cv_peer *peer = cv_peer_get(group->engine, group->members[rank]);
    if (peer)
        tell(group, peer, CV_FRAME_NEWS);
    else
        cv_engine_out_of_memory(group->engine);
}

static void tell_neighbours(const cv_group *group, int per_side)
{
    for (int distance = 1; distance < group->size; distance++) {
        if (distance <= per_side || group->size - distance <= per_side)
            tell_rank(group, (group->rank + distance) % group->size);
    }
}

/* A peer exists once there has been something to say or hear, so this reaches every rank that this
 * one has sent anything, and opens no way to a stranger. It also exists once others have testified
 * that it is gone; to seek a way to each of those would take a large job far longer than its end.
 */
static void tell_acquaintances(const cv_group *group, cv_frame_type type)
{
    CV_LIST_EACH (node, &group->engine->peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (peer->connected || !cv_peer_excused(peer))
            tell(group, peer, type);
    }
}

void cv_news_disown(cv_engine *engine, cv_peer *peer, uint64_t id)
{
    if (peer->disowned == id || cv_peer_is_self(peer) || engine->leaving)
        return;
    peer->disowned = id;
    cv_frame frame = {.type = CV_FRAME_CLOSED, .group = id};
    cv_flow_send(&peer->flows[CV_LANE_URGENT], &frame, NULL);
}

/* ---- Opening, aborting and closing ----------------------------------------------------------- */

void cv_job_open_group(cv_group *group)
{
    group->state = CV_GROUP_OPEN;
    /* A verdict may have come before it had its ranks. */
    for (int rank = 0; rank < group->size; rank++) {
        const cv_peer *peer = group->engine->peer_at[group->members[rank]];
        if (peer && peer->state == CV_PEER_LOST)
            cv_news_of_loss(cv_job_of(group->engine), group->members[rank], &peer->fate);
    }
}

static void seal(cv_group *group, const cv_error *why)
{
    group->aborted = true;
    group->abort_cause = *why;
    cv_group_break(group, 0, why);
}

static cv_group *find_unaborted(cv_engine *engine, const uint64_t *family)
{
    CV_LIST_EACH (node, &engine->groups) {
        cv_group *group = cv_group_at(node);
        if (!group->aborted &&
            (!family || group->id == *family || cv_group_descends_from(group, *family)))
            return group;
    }
    return NULL;
}

/* Each rank passes an abort on before it withdraws its transfers, so that no peer blames it. The
 * search starts afresh each time, because ending a request may close a group. */
static void abort_family(cv_engine *engine, const uint64_t *family, const cv_error *why)
{
    for (cv_group *group; (group = find_unaborted(engine, family));) {
        seal(group, why);
        tell_acquaintances(group, CV_FRAME_NEWS);
        cv_group_end_all(group, why);
        cv_engine_tick_at(engine, engine->now);
    }
}

void cv_job_revoke_group(cv_job *job, cv_group *group, const cv_error *why)
{
    uint64_t id = group->id;
    abort_family(&job->engine, &id, why);
}

void cv_job_abort_all(cv_job *job, const cv_error *why)
{
    abort_family(&job->engine, NULL, why);
}

void cv_job_abort_group(cv_job *job, cv_group *group)
{
    cv_engine *engine = &job->engine;
    cv_error why;
    cv_error_set(&why, COVEY_ERR_ABORTED, engine->self.rank, "%s called covey_abort",
                 cv_card_name(&engine->self).text);
    if (!group->aborted) {
        seal(group, &why);
        cv_news_tell_all(group, CV_LANE_URGENT);
        cv_job_revoke_group(job, group, &why);
    }
    /* A recovery goes on through every other abort. */
    cv_meeting_interrupt(group, &why);
    cv_group_end_all(group, &why);
}

void cv_job_stop_group(cv_job *job, cv_group *group)
{
    cv_error why;
    cv_error_set(&why, COVEY_ERR_ABORTED, COVEY_NO_PEER, "the communicator was closed");
    cv_meeting_forget(group);
    cv_group_end_all(group, &why);
    CV_LIST_EACH (node, &job->engine.groups) {
        cv_group *child = cv_group_at(node);
        if (!child->provisional || child->ancestors[child->depth - 1] != group->id)
            continue;
        child->orphaned = true;
        cv_group_end_all(child, &why);
    }
    cv_musters_forget(job, group);
}

void cv_job_close_group(cv_job *job, cv_group *group)
{
    tell_acquaintances(group, CV_FRAME_CLOSED);
    if (!cv_list_empty(&group->node))
        cv_job_stop_group(job, group);
    cv_group_retire(group);
}

void cv_job_discard_group(cv_job *job, cv_group *group)
{
    if (group && group->engine) {
        cv_job_close_group(job, group);
        cv_group_destroy(group);
    }
    free(group);
}

void cv_news_of_loss(cv_job *job, uint32_t index, const cv_error *why)
{
    CV_LIST_EACH (node, &job->engine.groups) {
        cv_group *group = cv_group_at(node);
        /* One that had closed it has done its part in all that can still succeed. */
        if (cv_group_rank_of(group, index) != COVEY_NO_PEER &&
            group->standings[index].presence != CV_CLOSED)
            cv_group_break(group, 0, why);
    }
}

/* ---- Hearing --------------------------------------------------------------------------------- */

/* Returns the group that it is about; NULL if this rank has closed that. */
static cv_group *take(cv_job *job, const cv_peer *peer, const cv_report *said)
{
    cv_group *group = cv_group_find(&job->engine, said->id);
    if (group && group->epoch != said->epoch)
        return NULL;
    if (said->broken_from != CV_UNBROKEN && cv_suspicion_awaits_verdict(job, &said->cause))
        return group;
    /* First, so that a break which led to the abort stays the first cause. */
    if (group)
        cv_report_take(said, group, peer->card->member.index);
    if (said->aborted && !(group && group->aborted))
        abort_family(&job->engine, &said->id, &said->abort_cause);
    return cv_group_find(&job->engine, said->id);
}

bool cv_news_take(cv_job *job, cv_peer *peer, cv_reader *reader, cv_writer *answer)
{
    for (cv_report said; reader->left > 0;) {
        if (!cv_report_get(reader, &said))
            return false;
        const cv_group *group = take(job, peer, &said);
        if (!answer)
            continue;
        if (!group)
            cv_news_disown(&job->engine, peer, said.id);
        else if (has_room(answer))
            cv_report_put(answer, group);
    }
    return true;
}

bool cv_news_on_frame(cv_job *job, cv_peer *peer, const cv_arrival *news)
{
    cv_reader reader = cv_arrival_reader(news);
    return cv_news_take(job, peer, &reader, NULL);
}

bool cv_news_on_closed(cv_job *job, cv_peer *peer, const cv_arrival *closed)
{
    uint32_t index = peer->card->member.index;
    cv_reader reader = cv_arrival_reader(closed);
    bool reported = reader.left > 0;
    cv_report said;
    if (reported && !cv_report_get(&reader, &said))
        return false;
    cv_group *group =
        reported ? take(job, peer, &said) : cv_group_find(&job->engine, closed->frame.group);
    if (!group || cv_group_departed(group, index))
        return true;

    if (reported) {
        cv_error why;
        cv_group_blame_departure(group, index, &why);
        cv_group_break(group, said.finished.sequence + 1, &why);
        peer->bulk_before_close = closed->frame.offset;
    }
    cv_group_depart(group, peer, reported ? CV_CLOSED : CV_CLOSED_EARLIER);
    cv_engine_tick_soon(&job->engine);
    return true;
}

/* ---- Heartbeats and goodbyes ----------------------------------------------------------------- */

/* Puts the reports of the busy groups from number `first` to before `end`, and returns the number
 * of the first that did not fit, or `end`. */
static size_t put_busy(cv_job *job, const cv_peer *peer, size_t first, size_t end,
                       cv_writer *writer)
{
    size_t number = 0;
    CV_LIST_EACH (node, &job->engine.groups) {
        const cv_group *group = cv_group_at(node);
        if (group->id == job->world_id || !group->busy || !concerns(group, peer) ||
            number++ < first)
            continue;
        if (number > end || !has_room(writer))
            return number - 1;
        cv_report_put(writer, group);
    }
    return end;
}

void cv_news_put(cv_job *job, cv_peer *peer, cv_writer *writer)
{
    const cv_group *world = cv_job_world(job);
    if (world && concerns(world, peer))
        cv_report_put(writer, world);
    size_t next = put_busy(job, peer, peer->next_report, SIZE_MAX, writer);
    if (next == SIZE_MAX)
        next = put_busy(job, peer, 0, peer->next_report, writer);
    peer->next_report = next;
}

void cv_news_put_last(cv_job *job, const cv_peer *peer, cv_writer *writer)
{
    CV_LIST_EACH (node, &job->engine.groups) {
        if (concerns(cv_group_at(node), peer) && has_room(writer))
            cv_report_put(writer, cv_group_at(node));
    }
}

bool cv_news_take_last(cv_job *job, cv_peer *peer, cv_reader *reader, const cv_error *left)
{
    for (cv_report said; reader->left > 0;) {
        if (!cv_report_get(reader, &said))
            return false;
        cv_group *group = take(job, peer, &said);
        if (group)
            cv_group_break(group, said.finished.sequence + 1, left);
    }
    return true;
}

/* ---- Ticks ----------------------------------------------------------------------------------- */

/* Of the communicators that it has closed. The news came behind all that was on its own lane. */
static bool has_delivered_all(const cv_peer *peer)
{
    return peer->flows[CV_LANE_BULK].delivered >= peer->bulk_before_close;
}

/* A rank that has closed the communicator sends no more reports, so none will end a wait for it. */
static void check_awaited(cv_group *group)
{
    if (!cv_group_running(group) || group->awaited == COVEY_NO_PEER)
        return;
    uint32_t index = group->members[group->awaited];
    cv_presence presence = group->standings[index].presence;
    if (presence == CV_CLOSED && has_delivered_all(group->engine->peer_at[index]))
        group->leaver = (cv_laggard){.rank = group->awaited};
    if (presence != CV_CLOSED_EARLIER)
        return;
    cv_error why;
    cv_group_blame_departure(group, index, &why);
    cv_group_break(group, group->started.sequence, &why);
}

/* For the world, the monitors' heartbeats do this. */
static void keep_neighbours_informed(cv_group *group)
{
    cv_engine *engine = group->engine;
    if (group->break_is_news) {
        group->break_is_news = false;
        if (!group->aborted)
            tell_neighbours(group, NEIGHBOURS_PER_SIDE);
    } else if (group->told != group->started.sequence) {
        if (group->told_at == 0)
            group->told_at = engine->now;
        if (!cv_engine_due(engine, group->told_at + COMPARISON_INTERVAL))
            return;
        tell_neighbours(group, 1);
        group->told = group->started.sequence;
        group->told_at = 0;
    }
}

void cv_news_tick(cv_job *job)
{
    cv_engine *engine = &job->engine;
    CV_LIST_EACH (node, &engine->groups) {
        cv_group *group = cv_group_at(node);
        group->busy = false;
        check_awaited(group);
        if (group->id != job->world_id && group->state == CV_GROUP_OPEN && !engine->leaving)
            keep_neighbours_informed(group);
    }
    CV_LIST_EACH (node, &engine->requests) {
        cv_group *group = CV_CONTAINER(node, cv_request, node)->group;
        if (group)
            group->busy = true;
    }
}
