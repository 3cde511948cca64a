#include "member/chair.h"

#include <stdlib.h>

#include "engine/conn.h"
#include "member/door.h"
#include "member/news.h"
#include "member/report.h"
#include "member/suspicion.h"

#define HEAD_BYTES 22

/* Monitors find the dead. The chair asks a few of the missing, to find those that have closed. */
#define WATCHED_AT_ONCE 16

/* How long a meeting sits before those who attend are told whom it waits for. */
#define NOTE_DELAY (20 * CV_MILLISECOND)
#define MOST_DOUBLINGS 20

/* Whether the meeting can do without `rank`, because it is gone or this rank would vote it out. */
static bool is_out(const cv_group *group, int rank)
{
    uint32_t index = group->members[rank];
    return cv_group_card(group, rank)->tenure != CV_TENURE_MEMBER ||
           cv_group_departed(group, index) || cv_peer_absent(group->engine->peer_at[index]);
}

const cv_wish *cv_chair_wish(const cv_meeting *meeting, int rank)
{
    const cv_group *group = meeting->group;
    uint32_t index = group->members[rank];
    const cv_wish *wish = index < meeting->seat_count ? meeting->seats[index].wish : NULL;
    return wish && wish->meeting == group->meetings && !is_out(group, rank) ? wish : NULL;
}

/* ---- Taking attendances ---------------------------------------------------------------------- */

static bool make_seats(cv_meeting *meeting)
{
    uint32_t count = meeting->group->engine->size;
    if (meeting->seat_count == count)
        return true;
    cv_seat *seats = realloc(meeting->seats, count * sizeof *seats);
    if (!seats)
        return false;
    meeting->seats = seats;
    while (meeting->seat_count < count)
        seats[meeting->seat_count++] = (cv_seat){0};
    return true;
}

/* NULL if it is malformed, as `reader` then says, or if memory has run out. */
static cv_wish *read_wish(cv_reader *reader)
{
    cv_wish head = {0};
    uint8_t agenda = cv_get_u8(reader);
    head.agenda = (cv_agenda)agenda;
    head.leaving = cv_get_u8(reader) != 0;
    head.flags = cv_get_u64(reader);
    head.joiner_count = cv_get_u32(reader);
    head.excluded_count = cv_get_u32(reader);
    head.free_bytes = cv_get_u32(reader);
    size_t joiners = head.joiner_count, excluded_bytes = head.excluded_count * sizeof(uint32_t);
    reader->failed |= agenda == CV_AGENDA_NONE || agenda > CV_AGENDA_AGREE ||
                      joiners * CV_JOINER_BYTES + excluded_bytes + head.free_bytes > reader->left;
    cv_wish *wish =
        reader->failed
            ? NULL
            : malloc(sizeof *wish + joiners * sizeof(cv_card) + excluded_bytes + head.free_bytes);
    if (!wish)
        return NULL;
    *wish = head;
    wish->excluded = (uint32_t *)(wish->joiners + joiners);
    wish->free_slots = (uint8_t *)wish->excluded + excluded_bytes;
    for (size_t i = 0; i < joiners; i++)
        cv_joiner_card_get(reader, &wish->joiners[i]);
    cv_get_bytes(reader, wish->excluded, excluded_bytes);
    cv_get_bytes(reader, wish->free_slots, head.free_bytes);
    if (!reader->failed)
        return wish;
    free(wish);
    return NULL;
}

static void take(cv_group *group, uint32_t index, uint32_t number, cv_reader *reader)
{
    cv_engine *engine = group->engine;
    cv_wish *wish = read_wish(reader);
    cv_meeting *meeting = wish ? cv_meeting_of(group) : NULL;
    if (!meeting || !make_seats(meeting)) {
        free(wish);
        if (!reader->failed)
            cv_engine_out_of_memory(engine);
        return;
    }
    wish->meeting = number;
    free(meeting->seats[index].wish);
    meeting->seats[index] = (cv_seat){.wish = wish};
    /* A tick visits every rank, so not every attendance gets one of its own. */
    if (meeting->awaited == 0 || --meeting->awaited == 0)
        cv_job_stir(cv_job_of(engine));
    cv_engine_tick_soon(engine);
}

bool cv_chair_on_attend(cv_job *job, cv_peer *peer, const cv_arrival *attend)
{
    const cv_frame *frame = &attend->frame;
    cv_group *group = cv_group_find(&job->engine, frame->group);
    if (!group) {
        peer->disowned = 0;
        cv_news_disown(&job->engine, peer, frame->group);
    }
    if (!group || job->engine.leaving || frame->offset < group->meetings)
        return true;
    cv_reader reader = cv_arrival_reader(attend);
    take(group, peer->card->member.index, (uint32_t)frame->offset, &reader);
    return job->engine.starved || (!reader.failed && cv_news_take(job, peer, &reader, NULL));
}

/* ---- Going to the chair ---------------------------------------------------------------------- */

static void mark_free_slots(const cv_engine *engine, uint8_t *bits)
{
    for (uint32_t index = 0; index < engine->size; index++) {
        if (engine->roster[index].tenure != CV_TENURE_MEMBER)
            bits[index / 8] |= (uint8_t)(1U << index % 8);
    }
    CV_LIST_EACH (node, &engine->groups) {
        const cv_group *group = cv_group_at(node);
        for (int rank = 0; rank < group->size; rank++)
            bits[group->members[rank] / 8] &= (uint8_t) ~(1U << group->members[rank] % 8);
    }
}

static cv_blob *write_wish(const cv_meeting *meeting)
{
    const cv_group *group = meeting->group;
    cv_job *job = cv_job_of(group->engine);
    bool may_grow = group->id == job->world_id && meeting->agenda != CV_AGENDA_AGREE;
    uint32_t joiners = may_grow ? job->door.count : 0;
    uint32_t free_bytes = may_grow ? job->engine.size / 8 + 1 : 0;
    size_t bytes = HEAD_BYTES + (size_t)joiners * CV_JOINER_BYTES + meeting->excluded->length;
    cv_blob *wish = cv_blob_create(NULL, bytes + free_bytes + CV_REPORT_BYTES);
    if (!wish)
        return NULL;
    memset(wish->bytes, 0, wish->length);
    cv_writer writer = cv_writer_of(wish->bytes, wish->length);
    cv_put_u8(&writer, (uint8_t)meeting->agenda);
    cv_put_u8(&writer, job->wants_to_leave);
    cv_put_u64(&writer, meeting->flags);
    cv_put_u32(&writer, joiners);
    cv_put_u32(&writer, (uint32_t)(meeting->excluded->length / sizeof(uint32_t)));
    cv_put_u32(&writer, free_bytes);
    if (may_grow)
        cv_door_put_cards(job, &writer);
    cv_put_bytes(&writer, meeting->excluded->bytes, meeting->excluded->length);
    if (may_grow)
        mark_free_slots(&job->engine, wish->bytes + writer.used);
    writer.used += free_bytes;
    cv_report_put(&writer, group);
    wish->length = writer.used;
    return wish;
}

/* A chair that is only suspected keeps its place, since the others may still trust it. */
static uint32_t find_chair(const cv_group *group)
{
    int rank = 0;
    while (rank < group->rank && (cv_group_card(group, rank)->tenure != CV_TENURE_MEMBER ||
                                  cv_group_departed(group, group->members[rank]) ||
                                  cv_peer_gone(group->engine->peer_at[group->members[rank]])))
        rank++;
    return group->members[rank];
}

void cv_chair_visit(cv_meeting *meeting)
{
    cv_group *group = meeting->group;
    cv_engine *engine = group->engine;
    uint32_t chair = find_chair(group);
    cv_peer *peer = cv_peer_get(engine, chair);
    cv_blob *wish = peer && chair != meeting->chair ? write_wish(meeting) : NULL;
    if (!peer || (chair != meeting->chair && !wish)) {
        cv_engine_out_of_memory(engine);
        return;
    }
    if (wish && cv_peer_is_self(peer)) {
        cv_reader reader = cv_reader_of(wish->bytes, wish->length);
        take(group, chair, group->meetings, &reader);
    } else if (wish) {
        cv_frame frame = {.type = CV_FRAME_ATTEND,
                          .length = (uint32_t)wish->length,
                          .group = group->id,
                          .offset = group->meetings};
        cv_flow_send(&peer->flows[CV_LANE_CONTROL], &frame, wish->bytes);
    }
    if (wish)
        meeting->since = engine->now;
    free(wish);
    meeting->chair = chair;
    group->busy = true;
    cv_peer_await(peer, meeting->since);
}

/* ---- Sitting --------------------------------------------------------------------------------- */

/* Marks the excluded, and returns a bit for each agenda that some rank has come for. */
static unsigned read_agendas(cv_meeting *meeting)
{
    const cv_group *group = meeting->group;
    unsigned agendas = 0;
    for (uint32_t index = 0; index < meeting->seat_count; index++)
        meeting->seats[index].excluded = false;
    for (int rank = 0; rank < group->size; rank++) {
        const cv_wish *wish = cv_chair_wish(meeting, rank);
        if (!wish)
            continue;
        agendas |= 1U << wish->agenda;
        for (uint32_t i = 0; i < wish->excluded_count; i++) {
            if (wish->excluded[i] < meeting->seat_count)
                meeting->seats[wish->excluded[i]].excluded = true;
        }
    }
    return agendas;
}

static void name_the_missing(cv_meeting *meeting, uint32_t missing)
{
    const cv_group *group = meeting->group;
    cv_engine *engine = group->engine;
    for (int rank = 0; rank < group->size; rank++) {
        uint32_t index = group->members[rank];
        if (rank == group->rank || !cv_chair_wish(meeting, rank) ||
            meeting->seats[index].told == missing + 1)
            continue;
        meeting->seats[index].told = missing + 1;
        cv_frame note = {
            .type = CV_FRAME_ABSENT, .group = group->id, .tag = missing, .offset = group->meetings};
        cv_flow_send(&engine->peer_at[index]->flows[CV_LANE_CONTROL], &note, NULL);
    }
}

static void await_the_missing(cv_meeting *meeting)
{
    cv_group *group = meeting->group;
    cv_engine *engine = group->engine;
    uint32_t first = CV_NO_INDEX;
    for (int rank = 0; rank < group->size; rank++) {
        uint32_t index = group->members[rank];
        if (cv_chair_wish(meeting, rank) || is_out(group, rank) || meeting->seats[index].excluded)
            continue;
        if (meeting->awaited++ == 0)
            first = index;
        cv_peer *peer = meeting->awaited <= WATCHED_AT_ONCE ? cv_peer_get(engine, index) : NULL;
        if (peer)
            cv_peer_await(peer, meeting->sitting_since);
    }
    meeting->missing = first;
    if (first == CV_NO_INDEX)
        return;
    group->busy = true;
    /* At doubling intervals, or a large meeting would spend its time on these notes. */
    if (cv_engine_due(engine, meeting->sitting_since + (NOTE_DELAY << meeting->notes))) {
        name_the_missing(meeting, first);
        meeting->notes += meeting->notes < MOST_DOUBLINGS;
        cv_engine_tick_soon(engine);
    }
}

/* The report that came with a recovery has been passed over, because it called this rank lost. */
static bool abort_late(cv_meeting *meeting)
{
    cv_job *job = cv_job_of(meeting->group->engine);
    if (!cv_engine_due(&job->engine, meeting->sitting_since + 2 * cv_suspicion_grace(job)))
        return false;
    cv_error why;
    cv_error_set(&why, COVEY_ERR_ABORTED, COVEY_NO_PEER, "another rank called covey_recover");
    cv_job_revoke_group(job, meeting->group, &why);
    return true;
}

void cv_chair_tick(cv_meeting *meeting)
{
    cv_group *group = meeting->group;
    meeting->awaited = 0;
    if (meeting->seat_count > 0 && !make_seats(meeting))
        cv_engine_out_of_memory(group->engine);
    unsigned agendas = meeting->seat_count == group->engine->size ? read_agendas(meeting) : 0;
    if (!agendas)
        return;
    if (meeting->sitting_since == 0)
        meeting->sitting_since = group->engine->now;
    if ((agendas & 1U << CV_AGENDA_RECOVER) && !group->aborted && !abort_late(meeting))
        return;
    /* Each caller has told only the ranks that it knows. */
    if (group->aborted && !meeting->abort_sent) {
        meeting->abort_sent = true;
        cv_news_tell_all(group, CV_LANE_CONTROL);
    }
    meeting->agendas = agendas;
    if (!cv_chair_must_fail(meeting))
        await_the_missing(meeting);
    meeting->ripe = meeting->awaited == 0;
}

cv_meeting *cv_chair_find_ripe(cv_job *job)
{
    CV_LIST_EACH (node, &job->meetings) {
        if (CV_CONTAINER(node, cv_meeting, node)->ripe)
            return CV_CONTAINER(node, cv_meeting, node);
    }
    return NULL;
}

void cv_chair_adjourn(cv_meeting *meeting)
{
    for (uint32_t index = 0; index < meeting->seat_count; index++) {
        cv_seat *seat = &meeting->seats[index];
        if (seat->wish && seat->wish->meeting < meeting->group->meetings) {
            free(seat->wish);
            *seat = (cv_seat){0};
        }
    }
    meeting->ripe = false;
    meeting->awaited = meeting->notes = 0;
    meeting->sitting_since = 0;
    /* To the back, so that a communicator that meets all the time holds no other up. */
    cv_list_remove(&meeting->node);
    cv_list_append(&cv_job_of(meeting->group->engine)->meetings, &meeting->node);
}

void cv_chair_destroy(cv_meeting *meeting)
{
    for (uint32_t index = 0; index < meeting->seat_count; index++)
        free(meeting->seats[index].wish);
    free(meeting->seats);
}
