#include "founding/site.h"

#include <stdio.h>
#include <stdlib.h>

#define FIRST_FREE_PORT 10000
#define MOST_RESTLESS_TURNS 10000

static void note(const process *self, const char *line)
{
    if (self->site->verbose)
        fprintf(stderr, "%.6f process %d on host %d: %s\n", cv_seconds(self->site->network.now),
                (int)(self - self->site->processes), self->host, line);
}

static void on_log(void *context, covey_log_level level, const char *line)
{
    (void)level;
    note(context, line);
}

static void set(cv_settings *settings, const char *name, const char *value)
{
    cv_error error;
    assert_int_equal(cv_settings_set(settings, name, value, &error), COVEY_OK);
}

site *site_create(uint64_t seed, int hosts, int seeds, bool stand_alone, int ranks,
                  const char *size)
{
    site *at = calloc(1, sizeof *at);
    at->seed = seed;
    at->network = (fake_network){.random.seed = ~seed,
                                 .now = CV_SECOND,
                                 .delay = 100 * CV_MICROSECOND,
                                 .window = 64 * CV_KIB,
                                 .host_count = hosts,
                                 .hosts = calloc((size_t)hosts, sizeof(fake_host))};
    for (int host = 0; host < hosts; host++)
        cv_list_init(&at->network.hosts[host].links);
    at->seed_count = seeds;
    at->lone_seeds = stand_alone ? seeds : 0;
    at->count = at->lone_seeds + ranks;
    at->processes = calloc((size_t)at->count, sizeof(process));
    for (int i = 0; i < at->count; i++) {
        at->processes[i] = (process){.site = at,
                                     .host = i % hosts,
                                     .stands_alone = i < at->lone_seeds,
                                     .start_at = CV_NEVER,
                                     .turn_at = CV_NEVER};
    }

    char list[256] = "";
    for (int i = 0; i < seeds; i++)
        snprintf(list + strlen(list), 32, "%shost-%d:%d", i ? "," : "", i, SITE_SEED_PORT);
    cv_error error;
    cv_log quiet = {0};
    cv_settings_init(&at->settings);
    set(&at->settings, "seed", list);
    set(&at->settings, "size", size);
    set(&at->settings, "links", "tcp");
    assert_int_equal(cv_settings_load(&at->settings, NULL, &quiet, &error), COVEY_OK);
    return at;
}

/* As in covey_init. Where seeds stand alone, their ports are taken to be held for them. */
static cv_link *listen_as(process *self)
{
    site *at = self->site;
    bool may_be_seed = at->lone_seeds ? self->stands_alone
                                      : self->host < at->seed_count && self->settings.rank == 0;
    cv_link *link =
        may_be_seed ? fake_listen(&at->network, self->host, SITE_SEED_PORT, &self->turn_at) : NULL;
    while (!link) {
        uint16_t port = (uint16_t)(FIRST_FREE_PORT + at->next_port++ % 50000);
        link = fake_listen(&at->network, self->host, port, &self->turn_at);
    }
    return link;
}

static void try_to_form(process *self)
{
    site *at = self->site;
    cv_link *link = listen_as(self);
    cv_address addresses[] = {fake_address(self->host, link->address.port),
                              cv_address_loopback(CV_FAMILY_IPV4, link->address.port)};
    cv_job_config config = {.settings = &self->settings,
                            .log = &self->log,
                            .links[CV_LINK_TCP] = link,
                            .now = at->network.now,
                            .nonce = rng_next(&at->network.random),
                            .host = {.pid = (uint32_t)(self - at->processes),
                                     .machine = 1 + (uint64_t)self->host,
                                     .network = 1 + (uint64_t)self->host},
                            .key_origin = "simulated",
                            .addresses = addresses,
                            .address_count = CV_COUNT_OF(addresses),
                            .has_seed = true,
                            .seeds = self->founder.seeds[0].addresses,
                            .seed_count = 1,
                            .founder = &self->founder};
    snprintf(config.host.name, sizeof config.host.name, "host-%d", self->host);
    if (self->stands_alone) {
        cv_rendezvous *rendezvous = malloc(sizeof *rendezvous);
        cv_rendezvous_start(rendezvous, &config);
        self->engine = &rendezvous->engine;
    } else {
        cv_job *job = malloc(sizeof *job);
        cv_job_start(job, &config);
        self->engine = &job->engine;
    }
    self->turn_at = at->network.now;
}

static void start(process *self)
{
    site *at = self->site;
    note(self, "starts");
    self->start_at = CV_NEVER;
    self->settings = at->settings;
    if (at->has_fixed_ranks && !self->stands_alone)
        self->settings.rank = (int)(self - at->processes) - at->lone_seeds;
    self->log = (cv_log){at->verbose ? COVEY_LOG_INFO : COVEY_LOG_OFF, -1, on_log, self};
    self->founder = (cv_founder){.wants_rank = !at->has_fixed_ranks};
    for (int i = 0; i < at->seed_count; i++) {
        self->founder.seeds[i] = (cv_listed_seed){
            {fake_address(i, SITE_SEED_PORT)}, 1, .is_local = i == self->host && !at->lone_seeds};
    }
    try_to_form(self);
}

static void tear_down(process *self)
{
    if (self->stands_alone) {
        cv_rendezvous_destroy(CV_CONTAINER(self->engine, cv_rendezvous, engine));
        free(CV_CONTAINER(self->engine, cv_rendezvous, engine));
    } else {
        cv_job_destroy(cv_job_of(self->engine));
        free(cv_job_of(self->engine));
    }
    self->engine = NULL;
    self->turn_at = CV_NEVER;
    self->is_member = false;
    self->job_id = 0;
}

void site_kill(process *victim)
{
    site *at = victim->site;
    if (!victim->engine)
        return;
    note(victim, "exits");
    at->network.is_deaf = true;
    tear_down(victim);
    at->network.is_deaf = false;
    victim->frozen_until = victim->fuse = 0;
    if (victim->is_restarted)
        victim->start_at = at->network.now + 1 + site_below(at, CV_SECOND);
}

void site_destroy(site *at)
{
    for (int i = 0; i < at->count; i++)
        site_kill(&at->processes[i]);
    site_check(at, at->network.pipe_ends == 0, "%d ends of pipes leaked", at->network.pipe_ends);
    free(at->network.hosts);
    free(at->processes);
    free(at);
}

void site_start(site *at, cv_time spread)
{
    for (int i = 0; i < at->count; i++) {
        if (!at->processes[i].engine)
            at->processes[i].start_at = at->network.now + site_below(at, spread + 1);
    }
}

int site_members(const site *at, uint64_t job_id)
{
    int count = 0;
    for (const process *other = at->processes; other < at->processes + at->count; other++)
        count += other->is_member && other->job_id == job_id && !other->engine->fatal.status;
    return count;
}

/* A job with fewer than half of its members can never agree on anything again. */
static void check_no_rival(const process *self)
{
    site *at = self->site;
    for (const process *other = at->processes; other < at->processes + at->count; other++) {
        if (!other->is_member)
            continue;
        if (other->job_id == self->job_id)
            site_check(at, other == self || other->engine->self.rank != self->engine->self.rank,
                       "two processes are rank %d", self->engine->self.rank);
        else
            site_check(at,
                       2 * site_members(at, other->job_id) < (int)other->engine->view_size ||
                           2 * site_members(at, self->job_id) < (int)self->engine->view_size,
                       "processes %d and %d are in two jobs", (int)(self - at->processes),
                       (int)(other - at->processes));
    }
}

static void become_member(process *self)
{
    site *at = self->site;
    const cv_engine *engine = self->engine;
    note(self, "is a member");
    self->is_member = true;
    self->job_id = engine->job_id;
    at->foundings += engine->job_id != at->last_job;
    at->last_job = engine->job_id;
    site_check(
        at, (int)engine->size >= at->settings.size_from && (int)engine->size <= at->settings.size,
        "a job has %u ranks", engine->size);
    check_no_rival(self);
}

static void follow_formation(process *self)
{
    site *at = self->site;
    cv_formation *formation = &cv_job_of(self->engine)->formation;
    if (formation->founding.step == CV_FOUNDING_KNOCKING && self->job_id == 0) {
        self->job_id = formation->founding.subject;
        at->knocks++;
    }
    if (!formation->request.done || self->is_member)
        return;
    if (formation->request.error.status == COVEY_OK) {
        become_member(self);
    } else if (cv_founding_starts_over(&formation->founding)) {
        at->restarts++;
        tear_down(self);
        try_to_form(self);
    } else {
        note(self, formation->request.error.text);
        at->failures++;
        at->last_failure = formation->request.error;
        site_kill(self);
    }
}

static void turn(process *self)
{
    site *at = self->site;
    cv_engine *engine = self->engine;
    cv_time now = at->network.now;
    bool had_news = false;
    for (int turns = 0; self->turn_at <= now; turns++) {
        site_check(at, turns < MOST_RESTLESS_TURNS, "process %d never rests",
                   (int)(self - at->processes));
        bool moved = cv_engine_poll(engine);
        had_news |= moved;
        if (cv_engine_set_time(engine, now))
            moved |= cv_engine_advance(engine);
        self->turn_at = moved ? now : cv_engine_prepare_sleep(engine);
    }
    at->trace = cv_hash_word(at->trace, now + (uint64_t)(self - at->processes));
    if (had_news && self->fuse > 0 && --self->fuse == 0)
        site_kill(self);
    else if (!self->stands_alone)
        follow_formation(self);
}

static cv_time next_step(const process *self)
{
    if (self->site->network.hosts[self->host].is_off)
        return CV_NEVER;
    return self->engine ? cv_max(self->turn_at, self->frozen_until) : self->start_at;
}

void site_run(site *at, cv_time duration)
{
    cv_time *now = &at->network.now, until = *now + duration;
    process *end = at->processes + at->count;
    while (*now < until) {
        for (process *self = at->processes; self < end; self++) {
            if (next_step(self) <= *now)
                (self->engine ? turn : start)(self);
        }
        cv_time next = until;
        for (process *self = at->processes; self < end; self++)
            next = cv_min(next, next_step(self));
        *now = cv_max(*now, next);
    }
}
