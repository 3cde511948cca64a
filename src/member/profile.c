#include "member/profile.h"

#include <stdio.h>

#include "engine/history.h"

/* Ranks that work together wait for each other all the time. Only a longer wait holds one up. */
#define NOTABLE_WAIT (100 * CV_MILLISECOND)

/* A meeting holds up more than a collective does, and that more than a message. Of collectives,
 * only the one that runs is awaiting anybody; and a message may have been posted long in advance.
 */
static int weight_of(const cv_request *request, const cv_operation *operation, bool waiting)
{
    if (cv_operation_is_collective(operation))
        return operation->number == request->group->started.sequence ? 3 : 0;
    if (!cv_operation_has_peer(operation))
        return 4;
    return waiting ? 2 : 1;
}

static void take_call(const cv_engine *engine, cv_profile *profile)
{
    int heaviest = -1;
    CV_LIST_EACH (node, &engine->requests) {
        const cv_request *request = CV_CONTAINER(node, cv_request, node);
        if (!request->ops->describe)
            continue;
        cv_operation operation = {0};
        int awaited = request->ops->describe(request, &operation);
        int weight = weight_of(request, &operation, profile->waiting);
        profile->pending++;
        if (weight <= heaviest)
            continue;
        heaviest = weight;
        profile->call = cv_operation_words(&operation);
        profile->waited = request->waiting_since ? engine->now - request->waiting_since : 0;
        bool held_up = weight > 1 && profile->waited >= NOTABLE_WAIT;
        profile->waits_for = held_up ? awaited : COVEY_NO_PEER;
        if (weight == 3) {
            profile->collective = profile->call;
            profile->sequence = operation.number;
            profile->collective_runs = true;
        }
    }
}

static void take_last_collective(const cv_job *job, cv_profile *profile)
{
    const cv_journal *journal = &job->engine.journal;
    for (size_t age = 0; age < cv_journal_length(journal); age++) {
        const cv_operation *operation = cv_journal_at(journal, age);
        if (cv_operation_is_collective(operation)) {
            profile->collective = cv_operation_words(operation);
            profile->sequence = operation->number;
            return;
        }
    }
    const cv_group *world = cv_job_world(job);
    if (world && world->finished.sequence > 0) {
        snprintf(profile->collective.text, sizeof profile->collective.text, "%s",
                 cv_signature_name(&world->finished).text);
        profile->sequence = world->finished.sequence;
    }
}

/* A broken communicator that a recovery has left behind is no problem. */
static const char *problem_of(const cv_job *job)
{
    const cv_group *world = cv_job_world(job);
    if (job->suspicion.stranded.status != COVEY_OK)
        return job->suspicion.stranded.text;
    return world && world->broken_from != CV_UNBROKEN ? world->cause.text : "";
}

void cv_profile_take(const cv_job *job, cv_profile *profile)
{
    const cv_engine *engine = &job->engine;
    *profile = (cv_profile){.member = engine->self.member,
                            .waiting = job->caller_waits && *job->caller_waits,
                            .waits_for = COVEY_NO_PEER};
    take_last_collective(job, profile);
    take_call(engine, profile);
    snprintf(profile->problem, sizeof profile->problem, "%s", problem_of(job));
    cv_history_count(engine, &profile->counters);
}

/* ---- The wire -------------------------------------------------------------------------------- */

static const size_t totals[] = {
    offsetof(covey_counters, collectives),  offsetof(covey_counters, collective_bytes),
    offsetof(covey_counters, sends),        offsetof(covey_counters, sent_bytes),
    offsetof(covey_counters, receives),     offsetof(covey_counters, received_bytes),
    offsetof(covey_counters, remote_calls), offsetof(covey_counters, remote_call_bytes),
    offsetof(covey_counters, failures)};

static void put_counters(cv_writer *writer, const covey_counters *counters)
{
    for (size_t i = 0; i < CV_COUNT_OF(totals); i++)
        cv_put_bytes(writer, (const char *)counters + totals[i], sizeof(uint64_t));
    uint8_t count = 0;
    while (count < COVEY_COUNTED_LINKS && counters->links[count].name[0])
        count++;
    cv_put_u8(writer, count);
    for (const covey_link_counters *link = counters->links; link < counters->links + count;
         link++) {
        cv_put_text(writer, link->name);
        cv_put_u32(writer, (uint32_t)link->peers);
        cv_put_u64(writer, link->sent_bytes);
        cv_put_u64(writer, link->received_bytes);
    }
}

static void get_counters(cv_reader *reader, covey_counters *counters)
{
    for (size_t i = 0; i < CV_COUNT_OF(totals); i++)
        cv_get_bytes(reader, (char *)counters + totals[i], sizeof(uint64_t));
    uint8_t count = cv_get_u8(reader);
    if (count > COVEY_COUNTED_LINKS) {
        reader->failed = true;
        return;
    }
    for (covey_link_counters *link = counters->links; link < counters->links + count; link++) {
        cv_get_text(reader, link->name, sizeof link->name);
        link->peers = cv_get_u32(reader);
        link->sent_bytes = cv_get_u64(reader);
        link->received_bytes = cv_get_u64(reader);
    }
}

void cv_profile_put(cv_writer *writer, const cv_profile *profile)
{
    uint8_t bytes[CV_PROFILE_BYTES - sizeof(uint16_t)];
    cv_writer body = cv_writer_of(bytes, sizeof bytes);
    cv_put_u32(&body, profile->member.index);
    cv_put_u32(&body, profile->member.incarnation);
    cv_put_u8(&body, profile->waiting);
    cv_put_u32(&body, profile->pending);
    cv_put_u32(&body, (uint32_t)profile->waits_for);
    cv_put_u64(&body, profile->waited);
    cv_put_text(&body, profile->call.text);
    cv_put_text(&body, profile->collective.text);
    cv_put_u64(&body, profile->sequence);
    cv_put_u8(&body, profile->collective_runs);
    cv_put_text(&body, profile->problem);
    put_counters(&body, &profile->counters);

    cv_put_u16(writer, (uint16_t)body.used);
    cv_put_bytes(writer, bytes, body.used);
}

bool cv_profile_get(cv_reader *reader, cv_profile *profile)
{
    size_t length = cv_get_u16(reader);
    if (reader->failed || length > reader->left)
        return false;
    cv_reader body = cv_reader_of(reader->at, length);
    *reader = cv_reader_of(reader->at + length, reader->left - length);

    memset(profile, 0, sizeof *profile);
    profile->member.index = cv_get_u32(&body);
    profile->member.incarnation = cv_get_u32(&body);
    profile->waiting = cv_get_u8(&body) != 0;
    profile->pending = cv_get_u32(&body);
    uint32_t awaited = cv_get_u32(&body);
    profile->waits_for = awaited < CV_MAX_RANKS ? (int)awaited : COVEY_NO_PEER;
    profile->waited = cv_get_u64(&body);
    cv_get_text(&body, profile->call.text, sizeof profile->call.text);
    cv_get_text(&body, profile->collective.text, sizeof profile->collective.text);
    profile->sequence = cv_get_u64(&body);
    profile->collective_runs = cv_get_u8(&body) != 0;
    cv_get_text(&body, profile->problem, sizeof profile->problem);
    get_counters(&body, &profile->counters);
    return !body.failed;
}
