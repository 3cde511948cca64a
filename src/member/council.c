#include "member/council.h"

#include <stdlib.h>

#include "member/suspicion.h"
#include "member/view.h"

static void send_bytes(cv_peer *peer, cv_frame frame, const cv_blob *payload)
{
    frame.length = payload ? (uint32_t)payload->length : 0;
    cv_flow_send(&peer->flows[CV_LANE_CONTROL], &frame, payload ? payload->bytes : NULL);
}

void cv_council_send(cv_job *job, cv_peer *peer, cv_frame_type type, uint64_t ballot,
                     const cv_blob *value)
{
    send_bytes(peer,
               (cv_frame){.type = (uint8_t)type, .tag = ballot, .offset = job->council.number},
               value);
}

static void forget_instance(cv_council *council)
{
    cv_ballot_withdraw(&council->ballot);
    free(council->value);
    council->value = NULL;
    council->promised = council->accepted = council->highest = 0;
    council->rival = CV_NO_INDEX;
}

void cv_council_destroy(cv_council *council)
{
    forget_instance(council);
    for (int i = 0; i < CV_KEPT_DECREES; i++)
        free(council->kept[i]);
}

/* ---- Learning -------------------------------------------------------------------------------- */

void cv_council_learn(cv_job *job, cv_blob *value, const cv_decree *decree)
{
    cv_council *council = &job->council;
    cv_blob **slot = &council->kept[council->number++ % CV_KEPT_DECREES];
    free(*slot);
    *slot = value;
    forget_instance(council);
    cv_view_apply(job, decree);
    cv_job_stir(job);
}

/* A copy of the frame's decree, or NULL; then `*sound` says whether it was memory that ran out. */
static cv_blob *read_decree(cv_job *job, const cv_arrival *arrival, cv_decree *decree, bool *sound)
{
    covey_status status = cv_decree_decode(&job->engine, cv_arrival_reader(arrival), decree);
    *sound = status != COVEY_ERR_SYSTEM;
    cv_blob *value =
        status == COVEY_OK ? cv_blob_create(arrival->payload, arrival->frame.length) : NULL;
    if (!value && status == COVEY_OK)
        cv_decree_destroy(decree);
    if (!value && *sound)
        cv_engine_out_of_memory(&job->engine);
    return value;
}

static bool on_decree(cv_job *job, const cv_arrival *arrival)
{
    cv_decree decree;
    bool sound;
    cv_blob *value = read_decree(job, arrival, &decree, &sound);
    if (value) {
        cv_council_learn(job, value, &decree);
        cv_decree_destroy(&decree);
    }
    return sound;
}

/* A request that is older than what is kept was only slow: no decree passes a trusted member by. */
static void bring_up_to_date(cv_job *job, cv_peer *peer, uint64_t number)
{
    const cv_council *council = &job->council;
    if (council->number - number > CV_KEPT_DECREES || !council->kept[number % CV_KEPT_DECREES])
        return;
    for (; number < council->number; number++) {
        send_bytes(peer, (cv_frame){.type = CV_FRAME_DECREE, .offset = number},
                   council->kept[number % CV_KEPT_DECREES]);
    }
}

void cv_council_compare(cv_job *job, cv_peer *peer, uint64_t number)
{
    if (number > job->council.number && cv_job_votes(job))
        cv_council_send(job, peer, CV_FRAME_BEHIND, 0, NULL);
}

/* ---- Accepting ------------------------------------------------------------------------------- */

void cv_council_note(cv_job *job, uint64_t ballot, uint32_t owner)
{
    cv_council *council = &job->council;
    if (ballot < council->highest)
        return;
    council->highest = ballot;
    council->rival = owner;
    council->rival_since = 0;
    if (ballot > council->ballot.number)
        cv_ballot_withdraw(&council->ballot);
    cv_engine_tick_soon(&job->engine);
}

/* Returns false, and says so, if a higher ballot has this rank's promise. */
static bool promise(cv_job *job, cv_peer *peer, uint64_t ballot)
{
    cv_council *council = &job->council;
    if (ballot < council->promised) {
        cv_council_send(job, peer, CV_FRAME_OUTBID, council->promised, NULL);
        return false;
    }
    council->promised = ballot;
    cv_council_note(job, ballot, peer->card->member.index);
    return true;
}

static bool on_prepare(cv_job *job, cv_peer *peer, const cv_arrival *prepare)
{
    const cv_council *council = &job->council;
    cv_reader reader = cv_arrival_reader(prepare);
    if (!cv_testimony_take(job, &reader))
        return false;
    if (job->engine.starved || !promise(job, peer, prepare->frame.tag))
        return true;

    size_t value_bytes = council->value ? council->value->length : 0;
    cv_blob *answer = cv_blob_create(NULL, cv_testimony_bytes(job) + 8 + value_bytes);
    if (!answer) {
        cv_engine_out_of_memory(&job->engine);
        return true;
    }
    cv_writer writer = cv_writer_of(answer->bytes, answer->length);
    cv_testimony_put(job, &writer, UINT32_MAX);
    cv_put_u64(&writer, council->accepted);
    if (council->value)
        cv_put_bytes(&writer, council->value->bytes, value_bytes);
    cv_council_send(job, peer, CV_FRAME_PROMISE, prepare->frame.tag, answer);
    free(answer);
    return true;
}

static bool on_propose(cv_job *job, cv_peer *peer, const cv_arrival *proposal)
{
    cv_council *council = &job->council;
    if (!promise(job, peer, proposal->frame.tag))
        return true;
    cv_decree decree;
    bool sound;
    cv_blob *value = read_decree(job, proposal, &decree, &sound);
    if (!value)
        return sound;
    cv_decree_destroy(&decree);
    free(council->value);
    council->value = value;
    council->accepted = proposal->frame.tag;
    cv_council_send(job, peer, CV_FRAME_ACCEPTED, council->accepted, NULL);
    return true;
}

bool cv_council_on_frame(cv_job *job, cv_peer *peer, const cv_arrival *arrival)
{
    const cv_frame *frame = &arrival->frame;
    uint64_t number = job->council.number;
    bool asks = frame->type == CV_FRAME_PREPARE || frame->type == CV_FRAME_PROPOSE;
    /* What an excused member still has on its way was left out of a quorum's account. */
    if (job->engine.leaving || job->engine.starved || cv_peer_excused(peer))
        return true;
    if (frame->offset < number && (asks || frame->type == CV_FRAME_BEHIND))
        bring_up_to_date(job, peer, frame->offset);
    if (!cv_job_votes(job))
        return true;
    if (frame->type == CV_FRAME_BEHIND)
        cv_proposer_ask_again(job, peer);
    cv_council_compare(job, peer, frame->offset);
    if (frame->offset != number || frame->type == CV_FRAME_BEHIND)
        return true;

    if (frame->type == CV_FRAME_DECREE)
        return on_decree(job, arrival);
    if (peer->card->tenure != CV_TENURE_MEMBER || frame->tag == 0 || frame->tag > INT64_MAX)
        return false;
    if (frame->type == CV_FRAME_PREPARE)
        return on_prepare(job, peer, arrival);
    if (frame->type == CV_FRAME_PROPOSE)
        return on_propose(job, peer, arrival);
    return cv_proposer_on_answer(job, peer, arrival);
}
