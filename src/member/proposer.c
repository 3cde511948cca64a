/* The proposer's side of the council. */
#include <stdlib.h>

#include "member/chair.h"
#include "member/quorum.h"
#include "member/suspicion.h"

/* A ballot's number is its round, and then its owner's turn. */
#define TURN_BITS 16

/* How long a ballot is held back for a rival's in the first round. */
#define FIRST_PATIENCE (100 * CV_MILLISECOND)

/* How long an answer may take before its member is watched. */
#define SUMMONS_DELAY (20 * CV_MILLISECOND)

enum {
    UNASKED,
    ASKED,
    AYE,
    EXCUSED /* when the ballot began */
};

void cv_ballot_withdraw(cv_ballot *ballot)
{
    free(ballot->votes);
    free(ballot->value);
    *ballot = (cv_ballot){.round = CV_ROUND_NONE};
}

static void starve(cv_job *job)
{
    cv_ballot_withdraw(&job->council.ballot);
    cv_engine_out_of_memory(&job->engine);
}

/* It rotates, so that no member always loses a tie. */
static uint64_t own_turn(const cv_job *job)
{
    const cv_engine *engine = &job->engine;
    return (engine->self.place + job->council.number) % engine->view_size;
}

static bool is_excused(const cv_engine *engine, uint32_t place)
{
    const cv_peer *peer = engine->peer_at[engine->view[place]];
    return peer && cv_peer_excused(peer);
}

/* ---- Rounds ---------------------------------------------------------------------------------- */

static void enter(cv_job *job, cv_round round)
{
    const cv_engine *engine = &job->engine;
    cv_ballot *ballot = &job->council.ballot;
    ballot->round = round;
    ballot->since = engine->now;
    for (uint32_t place = 0; place < engine->view_size; place++) {
        if (round == CV_ROUND_PREPARE || ballot->votes[place] != EXCUSED)
            ballot->votes[place] =
                round == CV_ROUND_PREPARE && is_excused(engine, place) ? EXCUSED : UNASKED;
    }
    ballot->votes[engine->self.place] = AYE;
}

static void prepare(cv_job *job)
{
    cv_council *council = &job->council;
    cv_ballot *ballot = &council->ballot;
    cv_ballot_withdraw(ballot);
    ballot->number = ((council->highest >> TURN_BITS) + 1) << TURN_BITS | own_turn(job);
    council->promised = council->highest = ballot->number;
    council->rival = CV_NO_INDEX;

    ballot->votes = malloc(job->engine.view_size);
    ballot->best = council->accepted;
    if (council->value)
        ballot->value = cv_blob_create(council->value->bytes, council->value->length);
    if (!ballot->votes || (council->value && !ballot->value))
        starve(job);
    else
        enter(job, CV_ROUND_PREPARE);
}

/* NULL if there is nothing to decree after all, or no memory. */
static cv_blob *draft(cv_job *job)
{
    const cv_engine *engine = &job->engine;
    cv_meeting *ripe = cv_chair_find_ripe(job);
    size_t room = cv_suspicion_count_absent(job), omitted = 0, joiners = 0;
    /* Promises that an outage has held up may make a quorum of members that are still suspect. */
    if (room > 0 && cv_suspicion_in_outage(job))
        return NULL;
    if (ripe)
        cv_chair_measure(ripe, &room, &omitted, &joiners);

    cv_decree decree;
    if (!cv_decree_init(&decree, cv_min(room, engine->view_size), omitted, joiners)) {
        cv_engine_out_of_memory(&job->engine);
        return NULL;
    }
    if (cv_suspicion_list_absent(job, &decree) && ripe)
        cv_chair_rule(ripe, &decree);
    cv_blob *value = NULL;
    if ((decree.removal_count > 0 || decree.outcome != CV_OUTCOME_NONE) &&
        !(value = cv_decree_encode(&decree)))
        cv_engine_out_of_memory(&job->engine);
    cv_decree_destroy(&decree);
    return value;
}

static void propose(cv_job *job)
{
    cv_council *council = &job->council;
    cv_ballot *ballot = &council->ballot;
    if (!ballot->value && !(ballot->value = draft(job))) {
        cv_ballot_withdraw(ballot);
        return;
    }
    cv_blob *copy = cv_blob_create(ballot->value->bytes, ballot->value->length);
    if (!copy) {
        starve(job);
        return;
    }
    free(council->value);
    council->value = copy;
    council->accepted = ballot->number;
    enter(job, CV_ROUND_PROPOSE);
}

static void announce(cv_job *job)
{
    const cv_engine *engine = &job->engine;
    cv_ballot *ballot = &job->council.ballot;
    cv_blob *value = ballot->value;
    cv_decree decree;
    if (cv_decree_decode(engine, cv_reader_of(value->bytes, value->length), &decree) != COVEY_OK) {
        starve(job);
        return;
    }
    for (uint32_t place = 0; place < engine->view_size; place++) {
        cv_peer *peer = engine->peer_at[engine->view[place]];
        if (place != engine->self.place && ballot->votes[place] == AYE)
            cv_council_send(job, peer, CV_FRAME_DECREE, 0, value);
    }
    ballot->value = NULL;
    cv_council_learn(job, value, &decree);
    cv_decree_destroy(&decree);
}

/* ---- Votes ----------------------------------------------------------------------------------- */

static void ask(cv_job *job, cv_peer *peer, cv_blob **testimony)
{
    cv_ballot *ballot = &job->council.ballot;
    if (ballot->round == CV_ROUND_PROPOSE) {
        cv_council_send(job, peer, CV_FRAME_PROPOSE, ballot->number, ballot->value);
        return;
    }
    if (!*testimony) {
        if (!(*testimony = cv_blob_create(NULL, cv_testimony_bytes(job)))) {
            cv_engine_out_of_memory(&job->engine);
            return;
        }
        cv_writer writer = cv_writer_of((*testimony)->bytes, (*testimony)->length);
        cv_testimony_put(job, &writer, UINT32_MAX);
    }
    cv_council_send(job, peer, CV_FRAME_PREPARE, ballot->number, *testimony);
}

static void keep_waiting(cv_job *job, cv_peer *peer)
{
    cv_engine *engine = &job->engine;
    cv_time since = job->council.ballot.since;
    job->council.ballot.outstanding++;
    peer->summoned |= cv_engine_due(engine, since + SUMMONS_DELAY);
    /* Silence keeps its own deadline. This one is for a member that is heard, yet does not vote. */
    if (cv_engine_due(engine, cv_deadline(since, engine->settings->timeout)) && peer->heard)
        cv_peer_unreachable(peer, "has not voted for %.1f s", cv_seconds(engine->now - since));
}

/* Asks the trusted members that have not been asked, and counts those yet to answer. */
static void canvass(cv_job *job)
{
    cv_engine *engine = &job->engine;
    cv_ballot *ballot = &job->council.ballot;
    cv_blob *testimony = NULL;
    ballot->outstanding = 0;
    for (uint32_t place = 0; place < engine->view_size && !engine->starved; place++) {
        if (ballot->votes[place] >= AYE)
            continue;
        cv_peer *peer = cv_peer_get(engine, engine->view[place]);
        if (!peer) {
            cv_engine_out_of_memory(engine);
        } else if (!cv_peer_absent(peer)) {
            if (ballot->votes[place] == UNASKED)
                ask(job, peer, &testimony);
            ballot->votes[place] = ASKED;
            keep_waiting(job, peer);
        }
    }
    free(testimony);
}

/* Moves on if the round has a quorum, and returns whether it did. */
static bool count(cv_job *job)
{
    const cv_engine *engine = &job->engine;
    cv_ballot *ballot = &job->council.ballot;
    cv_headcount tally = {.size = engine->view_size, .has_first = ballot->votes[0] == AYE};
    bool more_are_excused = false;
    for (uint32_t place = 0; place < engine->view_size; place++) {
        tally.ayes += ballot->votes[place] == AYE;
        tally.excused += ballot->votes[place] == EXCUSED;
        more_are_excused |= ballot->votes[place] < AYE && is_excused(engine, place);
    }
    if (cv_quorum_reached(engine->self.terms.quorum, &tally)) {
        (ballot->round == CV_ROUND_PREPARE ? propose : announce)(job);
    } else if (more_are_excused) {
        prepare(job);
    } else {
        /* Those who come back get their full time to answer. */
        ballot->since = engine->now;
        return false;
    }
    return true;
}

static bool take_promise(cv_job *job, const cv_arrival *promise)
{
    cv_ballot *ballot = &job->council.ballot;
    cv_reader reader = cv_arrival_reader(promise);
    if (!cv_testimony_take(job, &reader))
        return false;
    uint64_t accepted = cv_get_u64(&reader);
    if (reader.failed || accepted <= ballot->best)
        return !reader.failed;

    cv_decree decree;
    covey_status status = cv_decree_decode(&job->engine, reader, &decree);
    if (status == COVEY_ERR_SYSTEM)
        return false;
    if (status == COVEY_OK)
        cv_decree_destroy(&decree);
    free(ballot->value);
    ballot->best = accepted;
    if (!(ballot->value = cv_blob_create(reader.at, reader.left)))
        cv_engine_out_of_memory(&job->engine);
    return true;
}

bool cv_proposer_on_answer(cv_job *job, cv_peer *peer, const cv_arrival *answer)
{
    const cv_frame *frame = &answer->frame;
    cv_ballot *ballot = &job->council.ballot;
    if (frame->type == CV_FRAME_OUTBID) {
        /* Its owner may be out of this rank's reach, so the one who tells of it stands in. */
        if (frame->tag > job->council.highest)
            cv_council_note(job, frame->tag, peer->card->member.index);
        return true;
    }
    cv_round round = frame->type == CV_FRAME_PROMISE ? CV_ROUND_PREPARE : CV_ROUND_PROPOSE;
    if (ballot->round != round || frame->tag != ballot->number ||
        ballot->votes[peer->card->place] >= AYE)
        return true;
    if (round == CV_ROUND_PREPARE && !take_promise(job, answer))
        return false;
    ballot->votes[peer->card->place] = AYE;
    if (ballot->outstanding == 0 || --ballot->outstanding == 0)
        cv_job_stir(job);
    return true;
}

void cv_proposer_ask_again(cv_job *job, const cv_peer *peer)
{
    cv_ballot *ballot = &job->council.ballot;
    if (ballot->round == CV_ROUND_NONE || peer->card->tenure != CV_TENURE_MEMBER ||
        ballot->votes[peer->card->place] != ASKED)
        return;
    ballot->votes[peer->card->place] = UNASKED;
    cv_job_stir(job);
}

/* ---- When to propose ------------------------------------------------------------------------- */

static bool gives_way(cv_job *job)
{
    cv_engine *engine = &job->engine;
    cv_council *council = &job->council;
    if (council->rival == CV_NO_INDEX || cv_peer_absent(engine->peer_at[council->rival]))
        return false;
    if (council->rival_since == 0)
        council->rival_since = engine->now;
    cv_time patience = FIRST_PATIENCE << cv_min((council->highest >> TURN_BITS) - 1, 16);
    patience = cv_min(patience, cv_max(engine->settings->dead_after, FIRST_PATIENCE));
    /* Spread out, so that the first to lose patience holds the rest back again. */
    patience += patience / engine->view_size * own_turn(job);
    return !cv_engine_due(engine, council->rival_since + patience);
}

static bool has_business(cv_job *job)
{
    if (job->suspicion.healing && cv_suspicion_count_absent(job) > 0)
        return false;
    return cv_engine_due(&job->engine, job->suspicion.propose_at) || cv_chair_find_ripe(job);
}

void cv_proposer_tick(cv_job *job)
{
    cv_ballot *ballot = &job->council.ballot;
    if (!cv_job_votes(job)) {
        cv_ballot_withdraw(ballot);
        return;
    }
    if (ballot->round == CV_ROUND_NONE && has_business(job) && !gives_way(job))
        prepare(job);
    while (ballot->round != CV_ROUND_NONE) {
        canvass(job);
        if (job->engine.starved || ballot->outstanding > 0 || !count(job))
            return;
    }
}
