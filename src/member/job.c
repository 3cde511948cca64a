#include "member/job.h"

#include "base/hash.h"
#include "member/liveness.h"
#include "member/mapping.h"
#include "member/muster.h"
#include "member/news.h"

static void on_tick(cv_engine *engine)
{
    cv_job *job = cv_job_of(engine);
    cv_formation_tick(&job->formation);
    cv_news_tick(job);
    cv_liveness_tick(job);
}

static const cv_engine_hooks hooks = {
    .guest = cv_formation_on_guest,
    .notice = cv_liveness_on_notice,
    .unreachable = cv_liveness_on_unreachable,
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
    cv_job_write_card(&job->engine.self, config);
    cv_formation_start(&job->formation, &job->engine, &job->world, config);
}

void cv_job_destroy(cv_job *job)
{
    cv_error why;
    cv_error_set(&why, COVEY_ERR_ABORTED, COVEY_NO_PEER, "the job was closed");
    cv_requests_abort(&job->engine, &why);
    cv_formation_destroy(&job->formation);
    cv_musters_forget(job, NULL);
    CV_LIST_EACH (node, &job->engine.groups)
        cv_group_retire(cv_group_at(node));
    cv_group_destroy(&job->world);
    cv_engine_destroy(&job->engine);
}

bool cv_job_is_crowded(const cv_job *job)
{
    const cv_engine *engine = &job->engine;
    const cv_host *here = &engine->self.host;
    uint64_t cores[CV_CORE_WORDS] = {0};
    unsigned ranks = 0, in_container = 0, core_count = 0;
    for (uint32_t index = 0; index < engine->size; index++) {
        const cv_host *host = &engine->roster[index].host;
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
    for (uint32_t index = 0; index < job->engine.size; index++) {
        if (job->engine.roster[index].leader != 0)
            return true;
    }
    return false;
}
