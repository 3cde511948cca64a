#include "member/job.h"

#include "base/hash.h"
#include "engine/conn.h"
#include "member/door.h"
#include "member/joiner.h"
#include "member/liveness.h"
#include "member/mapping.h"
#include "member/meeting.h"
#include "member/muster.h"
#include "member/news.h"
#include "member/suspicion.h"

static void on_tick(cv_engine *engine)
{
    cv_job *job = cv_job_of(engine);
    cv_formation_tick(&job->formation);
    cv_joiner_tick(job);
    cv_suspicion_tick(job);
    cv_news_tick(job);
    cv_meetings_tick(job);
    cv_proposer_tick(job);
    cv_door_tick(job);
    cv_surveys_tick(job);
    cv_timeline_tick(job);
    cv_liveness_tick(job);
    if (engine->fatal.status == COVEY_ERR_EVICTED && !job->told_of_end) {
        job->told_of_end = true;
        cv_job_report(job, COVEY_CHANGE_EVICTED, &engine->self, engine->fatal.text);
    }
}

static void on_guest(cv_engine *engine, cv_conn *conn, const cv_arrival *first)
{
    if (first->frame.type == CV_FRAME_KNOCK)
        cv_door_on_knock(cv_job_of(engine), conn, first);
    else if (first->frame.type == CV_FRAME_INSPECT)
        cv_survey_on_inspect(cv_job_of(engine), conn, first);
    else
        cv_formation_on_guest(engine, conn, first);
}

static const cv_engine_hooks hooks = {
    .guest = on_guest,
    .notice = cv_liveness_on_notice,
    .unreachable = cv_suspicion_raise,
    .wrong_key = cv_formation_on_wrong_key,
    .fetched = cv_mapping_on_fetched,
    .stray = cv_news_disown,
    .tick = on_tick,
};

void cv_job_write_card(cv_card *card, const cv_job_config *config)
{
    const cv_settings *settings = config->settings;
    *card = (cv_card){
        .terms = {.protocol = CV_PROTOCOL,
                  .size = (uint32_t)settings->size,
                  .segment = (uint32_t)settings->segment,
                  .job = cv_hash_bytes(0, settings->job, strlen(settings->job)),
                  .algorithm = cv_hash_bytes(0, settings->algorithm, strlen(settings->algorithm)),
                  .topology = settings->topology,
                  .reproducible = settings->reproducible,
                  .min_size = (uint32_t)settings->min_size,
                  .max_size = (uint32_t)settings->max_size,
                  .quorum = (uint8_t)settings->quorum,
                  .on_loss = (uint8_t)settings->on_loss},
        .member = {(uint32_t)settings->rank, (uint32_t)settings->rank},
        .nonce = config->nonce,
        .host = config->host,
        .leader = (uint32_t)settings->rank,
        .clear = !settings->encrypt,
        .booking_bytes = cv_booking_bytes(settings, config->links[CV_LINK_RDMA]),
        .rank = settings->rank,
        .position = (uint32_t)settings->rank};
    for (int kind = 0; kind < CV_LINK_KINDS; kind++) {
        const cv_link *link = config->links[kind];
        if (!link)
            continue;
        card->links |= CV_LINK_BIT(kind) & settings->links;
        if (kind == CV_LINK_SHM)
            card->local = link->address;
        else
            card->port = link->address.port;
    }
    for (int i = config->address_count; i-- > 0;)
        cv_card_offer_first(card, &config->addresses[i]);
}

void cv_job_start(cv_job *job, const cv_job_config *config)
{
    memset(job, 0, sizeof *job);
    cv_engine_init(&job->engine, config->settings, config->log, config->links, &hooks, config->now);
    cv_list_init(&job->leave_task.node);
    cv_list_init(&job->musters);
    cv_list_init(&job->mappings);
    cv_list_init(&job->meetings);
    cv_list_init(&job->door.visitors);
    cv_surveys_init(&job->surveys);
    job->caller_waits = config->caller_waits;
    job->council.rival = CV_NO_INDEX;
    job->has_exited = config->has_exited;
    job->on_change = config->on_change;
    job->on_view = config->on_view;
    cv_job_write_card(&job->engine.self, config);
    cv_formation_start(&job->formation, &job->engine, &job->world, config);
}

void cv_job_destroy(cv_job *job)
{
    cv_error why;
    cv_error_set(&why, COVEY_ERR_ABORTED, COVEY_NO_PEER, "the job was closed");
    cv_requests_abort(&job->engine, &why);
    cv_joiner_stop(job);
    cv_door_close(job);
    cv_surveys_destroy(&job->surveys);
    cv_formation_destroy(&job->formation);
    job->engine.leaving = true;
    CV_LIST_EACH (node, &job->engine.peers)
        CV_CONTAINER(node, cv_peer, node)->bidden_farewell = true;
    while (!cv_list_empty(&job->meetings))
        cv_meeting_forget(CV_CONTAINER(job->meetings.next, cv_meeting, node)->group);
    cv_job_discard_group(job, job->scaffold);
    cv_job_discard_group(job, job->arrival);
    cv_council_destroy(&job->council);
    cv_musters_forget(job, NULL);
    CV_LIST_EACH (node, &job->engine.groups)
        cv_group_retire(cv_group_at(node));
    cv_group_destroy(&job->world);
    cv_engine_destroy(&job->engine);
}

cv_group *cv_job_world(const cv_job *job)
{
    cv_group *world = cv_group_find(&job->engine, job->world_id);
    return world && world->state == CV_GROUP_OPEN ? world : NULL;
}

bool cv_job_has_formed(const cv_job *job)
{
    return job->formation.request.error.status == COVEY_OK &&
           (job->joined || job->formation.request.done);
}

bool cv_job_votes(const cv_job *job)
{
    const cv_engine *engine = &job->engine;
    return engine->roster && engine->self.tenure == CV_TENURE_MEMBER && !engine->leaving &&
           !engine->starved && engine->fatal.status == COVEY_OK &&
           job->formation.request.error.status == COVEY_OK;
}

void cv_job_stir(cv_job *job)
{
    cv_engine_tick_at(&job->engine, job->engine.now);
}

static void report(cv_job *job, covey_change change, uint64_t group)
{
    change.epoch = job->epoch;
    if (job->on_change)
        job->on_change(job, &change, group);
}

void cv_job_report(cv_job *job, covey_change_kind kind, const cv_card *about, const char *reason)
{
    covey_change change = {
        .kind = kind, .member = about->member.incarnation, .rank = about->rank, .reason = reason};
    report(job, change, 0);
}

void cv_job_report_successor(cv_job *job, const cv_group *old_world)
{
    covey_change change = {.kind = COVEY_CHANGE_WORLD,
                           .member = job->engine.self.member.incarnation,
                           .rank = job->engine.self.rank,
                           .reason = "the world has been recovered"};
    report(job, change, old_world->id);
}

void cv_job_report_view(cv_job *job)
{
    if (job->on_view)
        job->on_view(job);
}

bool cv_job_is_crowded(const cv_job *job)
{
    const cv_engine *engine = &job->engine;
    const cv_host *here = &engine->self.host;
    uint64_t cores[CV_CORE_WORDS] = {0};
    unsigned ranks = 0, in_container = 0, core_count = 0;
    for (uint32_t place = 0; place < engine->view_size; place++) {
        const cv_host *host = &engine->roster[engine->view[place]].host;
        if (host->machine != here->machine)
            continue;
        /* The union, because a launcher may have bound each rank to a core of its own. */
        for (int i = 0; i < CV_CORE_WORDS; i++)
            cores[i] |= host->cores[i];
        ranks++;
        in_container += host->network == here->network;
    }
    for (int i = 0; i < CV_CORE_WORDS; i++)
        core_count += (unsigned)__builtin_popcountll(cores[i]);
    return ranks > core_count || (here->core_quota && in_container > here->core_quota);
}

bool cv_job_spans_hosts(const cv_job *job)
{
    const cv_engine *engine = &job->engine;
    uint32_t own = engine->roster[engine->self.member.index].leader;
    for (uint32_t place = 0; place < engine->view_size; place++) {
        if (engine->roster[engine->view[place]].leader != own)
            return true;
    }
    return false;
}
