#include "member/view.h"

#include <stdlib.h>

#include "engine/route.h"
#include "member/door.h"
#include "member/liveness.h"
#include "member/meeting.h"
#include "member/news.h"
#include "member/roster.h"
#include "member/suspicion.h"

#define INDEX_BITS 16

static covey_status out_of_memory(cv_error *error)
{
    return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the job's members");
}

static bool is_in_world(const cv_card *card)
{
    return card->in_world && card->tenure == CV_TENURE_MEMBER;
}

/* ---- The order of the view ------------------------------------------------------------------- */

static int ascending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static covey_status arrange(cv_engine *engine, bool new_world, cv_error *error)
{
    uint64_t *keys = malloc(engine->size * sizeof *keys);
    if (!keys)
        return out_of_memory(error);
    uint32_t count = 0;
    for (uint32_t index = 0; index < engine->size; index++) {
        const cv_card *card = &engine->roster[index];
        if (card->tenure == CV_TENURE_MEMBER)
            keys[count++] =
                (uint64_t)!card->in_world << 63 | (uint64_t)card->position << INDEX_BITS | index;
    }
    qsort(keys, count, sizeof *keys, ascending);
    for (uint32_t place = 0; place < count; place++) {
        cv_card *card = &engine->roster[keys[place] % (1U << INDEX_BITS)];
        engine->view[place] = card->member.index;
        card->place = place;
        if (new_world && card->in_world)
            card->rank = (int)place;
    }
    free(keys);
    engine->view_size = count;

    const cv_card *own = &engine->roster[engine->self.member.index];
    engine->self.tenure = own->tenure;
    engine->self.place = own->place;
    engine->self.rank = own->rank;
    return COVEY_OK;
}

/* ---- Joiners --------------------------------------------------------------------------------- */

/* That of a member with which it can share memory, or else one that no other card has. */
static covey_status choose_leader(cv_engine *engine, cv_card *joiner, cv_error *error)
{
    bool *taken = calloc(engine->size, sizeof *taken);
    if (!taken)
        return out_of_memory(error);
    const cv_card *neighbour = NULL;
    for (uint32_t index = 0; index < engine->size; index++) {
        const cv_card *card = &engine->roster[index];
        if (card == joiner)
            continue;
        taken[card->leader] = true;
        if (!neighbour && card->tenure == CV_TENURE_MEMBER && cv_roster_could_share(card, joiner))
            neighbour = card;
    }
    joiner->leader = neighbour ? neighbour->leader : 0;
    while (!neighbour && taken[joiner->leader])
        joiner->leader++;
    free(taken);
    return COVEY_OK;
}

/* Below `limit`, a position that no member of the world holds has been left by one. */
static void choose_position(const cv_engine *engine, cv_card *joiner, uint32_t wish, uint32_t limit)
{
    uint32_t next = 0;
    bool vacant = wish < limit;
    for (uint32_t index = 0; index < engine->size; index++) {
        const cv_card *card = &engine->roster[index];
        if (is_in_world(card) && card->position != CV_NO_POSITION) {
            vacant &= card->position != wish;
            next = (uint32_t)cv_max(next, card->position + 1);
        }
    }
    if (vacant || wish == CV_NO_POSITION)
        joiner->position = vacant ? wish : next;
}

static covey_status admit(cv_job *job, const cv_decree *decree, cv_error *error)
{
    cv_engine *engine = &job->engine;
    uint32_t limit = engine->next_id;
    for (uint32_t i = 0; i < decree->joiner_count; i++) {
        cv_card card = decree->joiners[i];
        uint32_t wish = card.position, index = card.member.index;
        card.member.incarnation = engine->next_id++;
        card.in_world = true;
        card.position = CV_NO_POSITION;
        CV_TRY(cv_engine_enrol(engine, &card, error));
        CV_TRY(choose_leader(engine, &engine->roster[index], error));
        if (wish != CV_NO_POSITION)
            choose_position(engine, &engine->roster[index], wish, limit);
    }
    /* Only now, so that none of these takes a position that another has asked for. */
    for (uint32_t i = 0; i < decree->joiner_count; i++) {
        cv_card *card = &engine->roster[decree->joiners[i].member.index];
        if (card->position == CV_NO_POSITION)
            choose_position(engine, card, CV_NO_POSITION, limit);
    }
    return COVEY_OK;
}

/* ---- Applying a decree ----------------------------------------------------------------------- */

static covey_status remove_member(cv_job *job, const cv_removal *removal, cv_error *error)
{
    cv_engine *engine = &job->engine;
    cv_card *card = &engine->roster[removal->index];
    bool lost = removal->exit == CV_EXIT_LOST;
    if (removal->index == engine->self.member.index && removal->exit != CV_EXIT_DISMISSED) {
        return cv_blame(error, COVEY_ERR_EVICTED, card->rank, "this rank was evicted: %s",
                        lost ? removal->why.text : "the others took it to have closed");
    }
    card->tenure = lost ? CV_TENURE_LOST : CV_TENURE_LEFT;
    cv_error left;
    cv_error_set(&left, COVEY_LEFT, card->rank, "%s has left the job", cv_card_name(card).text);
    cv_job_report(job, lost ? COVEY_CHANGE_LOST : COVEY_CHANGE_LEFT, card,
                  lost ? removal->why.text : left.text);
    if (!lost)
        return COVEY_OK;
    cv_peer *peer = cv_peer_get(engine, removal->index);
    if (!peer)
        return out_of_memory(error);
    cv_suspicion_confirm(job, peer, &removal->why);
    return COVEY_OK;
}

static covey_status renew_world(cv_job *job, const cv_decree *decree, cv_error *error)
{
    cv_engine *engine = &job->engine;
    for (uint32_t index = 0; index < engine->size; index++)
        engine->roster[index].in_world = is_in_world(&engine->roster[index]);
    for (uint32_t i = 0; i < decree->omitted_count; i++)
        engine->roster[decree->omitted[i]].in_world = false;
    job->world_id = cv_successor_id(job->world_id, job->world_meetings);
    job->world_meetings = 0;
    cv_suspicion_forgive_world(job);
    return admit(job, decree, error);
}

static void greet(cv_job *job, const cv_card *joiner)
{
    /* It does not return from covey_init before it has met its monitors. */
    cv_peer *peer = job->engine.peer_at[joiner->member.index];
    if (peer && peer->monitored)
        peer->met = true;
    cv_error news;
    cv_error_set(&news, COVEY_OK, joiner->rank, "%s has joined the job", cv_card_name(joiner).text);
    cv_info(job->engine.log, "%s", news.text);
    cv_job_report(job, COVEY_CHANGE_JOINED, joiner, news.text);
}

static covey_status apply(cv_job *job, const cv_decree *decree, cv_error *error)
{
    cv_engine *engine = &job->engine;
    bool on_world = decree->outcome != CV_OUTCOME_NONE && decree->group == job->world_id;
    bool new_world = on_world && decree->outcome == CV_OUTCOME_FORMED;
    job->epoch += decree->removal_count > 0 || (new_world && decree->joiner_count > 0);
    for (uint32_t i = 0; i < decree->removal_count; i++)
        CV_TRY(remove_member(job, &decree->removals[i], error));
    if (new_world)
        CV_TRY(renew_world(job, decree, error));
    else if (on_world)
        job->world_meetings++;

    if (new_world || decree->removal_count > 0) {
        CV_TRY(arrange(engine, new_world, error));
        cv_routes_renew(engine);
        CV_TRY(cv_liveness_start(job, error));
        cv_job_report_view(job);
    }
    for (uint32_t i = 0; new_world && i < decree->joiner_count; i++)
        greet(job, &engine->roster[decree->joiners[i].member.index]);
    cv_door_open(job);
    return cv_meeting_conclude(job, decree, new_world, error);
}

void cv_view_apply(cv_job *job, const cv_decree *decree)
{
    cv_error error;
    if (apply(job, decree, &error) != COVEY_OK)
        cv_engine_fail(&job->engine, &error);
}

/* ---- A joiner's copy ------------------------------------------------------------------------- */

cv_blob *cv_view_export(const cv_job *job, uint32_t index)
{
    const cv_engine *engine = &job->engine;
    cv_blob *copy = cv_blob_create(NULL, 64 + (size_t)engine->size * (CV_JOINER_BYTES + 10));
    if (!copy)
        return NULL;
    cv_writer writer = cv_writer_of(copy->bytes, copy->length);
    cv_put_u32(&writer, engine->size);
    cv_put_u32(&writer, index);
    cv_put_u32(&writer, engine->next_id);
    cv_put_u64(&writer, engine->job_id);
    cv_put_u64(&writer, job->council.number);
    cv_put_u64(&writer, job->epoch);
    cv_put_u64(&writer, job->world_id);
    cv_put_u32(&writer, job->world_meetings);
    for (uint32_t slot = 0; slot < engine->size; slot++) {
        const cv_card *card = &engine->roster[slot];
        cv_joiner_card_put(&writer, card);
        cv_put_u32(&writer, card->leader);
        cv_put_u32(&writer, (uint32_t)card->rank);
        cv_put_u8(&writer, (uint8_t)card->tenure);
        cv_put_u8(&writer, card->in_world);
    }
    copy->length = writer.used;
    return copy;
}

static void get_card(cv_reader *reader, uint32_t index, uint32_t size, cv_card *card)
{
    cv_joiner_card_get(reader, card);
    card->leader = cv_get_u32(reader);
    uint32_t rank = cv_get_u32(reader);
    uint8_t tenure = cv_get_u8(reader);
    card->in_world = cv_get_u8(reader) != 0;
    card->rank = (int)(rank % CV_MAX_RANKS);
    card->tenure = (cv_tenure)tenure;
    reader->failed |=
        card->member.index != index || card->leader >= size || tenure > CV_TENURE_LOST;
}

/* A member may have been lost between the joiner's decree and this copy. */
static covey_status seat_world(cv_job *job, cv_error *error)
{
    cv_engine *engine = &job->engine;
    cv_group *world = job->arrival = calloc(1, sizeof *world);
    if (!world)
        return out_of_memory(error);
    CV_TRY(cv_group_init_root(world, engine, error));
    /* Each index is put where cv_group_add will then write it again. */
    uint32_t count = 0;
    memset(world->members, 0xff, engine->size * sizeof *world->members);
    for (uint32_t index = 0; index < engine->size; index++) {
        const cv_card *card = &engine->roster[index];
        if (card->in_world && (uint32_t)card->rank < engine->size)
            world->members[card->rank] = index;
        count += card->in_world;
    }
    for (uint32_t rank = 0; rank < count; rank++) {
        uint32_t index = world->members[rank];
        if (index == CV_NO_INDEX)
            return cv_fail(error, COVEY_ERR_SYSTEM, "the job's world arrived garbled");
        cv_group_add(world, index);
        if (engine->roster[index].tenure != CV_TENURE_LOST)
            continue;
        cv_peer *peer = cv_peer_get(engine, index);
        if (!peer)
            return out_of_memory(error);
        cv_error why;
        cv_error_set(&why, COVEY_ERR_PEER_LOST, (int)rank, "%s was lost",
                     cv_card_name(peer->card).text);
        cv_peer_drop(peer, CV_PEER_LOST, &why);
    }
    world->meetings = job->world_meetings;
    cv_group_list(world, job->world_id);
    cv_job_open_group(world);
    return cv_scaffold_create(world, &job->scaffold, error);
}

covey_status cv_view_import(cv_job *job, cv_reader *reader, cv_error *error)
{
    cv_engine *engine = &job->engine;
    uint32_t size = cv_get_u32(reader), index = cv_get_u32(reader), next_id = cv_get_u32(reader);
    uint64_t job_id = cv_get_u64(reader);
    job->council.number = cv_get_u64(reader);
    job->epoch = cv_get_u64(reader);
    job->world_id = cv_get_u64(reader);
    job->world_meetings = cv_get_u32(reader);
    if (index >= size || size > CV_MAX_RANKS || size > reader->left / CV_JOINER_BYTES)
        return cv_fail(error, COVEY_ERR_SYSTEM, "the job's roster arrived garbled");
    cv_card *roster = calloc(size, sizeof *roster);
    if (!roster)
        return out_of_memory(error);
    for (uint32_t slot = 0; slot < size; slot++)
        get_card(reader, slot, size, &roster[slot]);
    if (reader->failed || roster[index].nonce != engine->self.nonce ||
        !is_in_world(&roster[index])) {
        free(roster);
        return cv_fail(error, COVEY_ERR_SYSTEM, "the job's roster arrived garbled");
    }

    engine->self = roster[index];
    CV_TRY(cv_engine_set_roster(engine, roster, size, job_id, error));
    engine->next_id = next_id;
    engine->joining = false;
    engine->placed = true;
    CV_TRY(arrange(engine, false, error));
    cv_routes_renew(engine);
    return seat_world(job, error);
}
