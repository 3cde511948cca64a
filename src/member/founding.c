#include "member/founding.h"

#include "member/guest.h"
#include "member/job.h"
#include "member/joiner.h"
#include "member/seed.h"

/* In terms: how long a gatherer waits for guests who do not arrive, and then leaves to others. */
#define LONGEST_STALL 2
#define STANDS_ASIDE 8

/* Time for a guest to hear from its gatherer a few times, and so to answer. */
#define LAST_CALL CV_SECOND

static cv_engine *engine_of(const cv_founding *founding)
{
    return founding->formation->request.engine;
}

static cv_time beat_of(const cv_founding *founding)
{
    return cv_term(engine_of(founding)) / CV_ASKS_PER_TERM;
}

static void take_step(cv_founding *founding, cv_founding_step step, cv_purpose purpose)
{
    cv_engine *engine = engine_of(founding);
    founding->step = step;
    founding->stepped_at = founding->upheld_at = engine->now;
    if (founding->canvass.ask.purpose != purpose)
        cv_canvass_ask(&founding->canvass, purpose);
    cv_engine_tick_soon(engine);
}

static void go_back_to_watching(cv_founding *founding, cv_time rest)
{
    founding->rests_until = engine_of(founding)->now + rest;
    take_step(founding, CV_FOUNDING_WATCHING, CV_PURPOSE_WATCH);
}

static void start_over(cv_founding *founding, const char *reason)
{
    cv_error why;
    cv_error_set(&why, COVEY_ERR_PEER_LOST, COVEY_NO_PEER, "the job failed to form: %s", reason);
    cv_formation_fail(founding->formation, &why);
}

/* Whether what the step rests on, which now `holds` or not, has not done so for a term. */
static bool has_lapsed(cv_founding *founding, bool holds)
{
    cv_engine *engine = engine_of(founding);
    if (holds)
        founding->upheld_at = engine->now;
    return cv_engine_due(engine, founding->upheld_at + cv_term(engine));
}

static bool could_take_seeds_port(const cv_founding *founding)
{
    if (founding->is_seed || engine_of(founding)->settings->port != 0)
        return false;
    for (int i = 0; i < founding->canvass.count; i++) {
        if (founding->founder->seeds[i].is_local && founding->canvass.lines[i].refused)
            return true;
    }
    return false;
}

/* ---- Joining --------------------------------------------------------------------------------- */

static void knock(cv_founding *founding, const cv_line *line)
{
    cv_engine *engine = engine_of(founding);
    const cv_record *record = &line->tell.record;
    cv_address addresses[1 + CV_CONTACTS];
    int count = 0;
    if (line->tell.is_member)
        addresses[count++] = line->reached_at;
    for (int i = 0; i < record->count; i++) {
        cv_address found[CV_CONTACT_ADDRESSES];
        cv_contact_locate(&record->contacts[i], engine, found);
        if (record->contacts[i].nonce != line->tell.nonce)
            addresses[count++] = found[0];
    }
    cv_info(engine->log, "the job runs, so this process joins it");
    founding->subject = record->id;
    take_step(founding, CV_FOUNDING_KNOCKING, CV_PURPOSE_WATCH);
    cv_formation_join(founding->formation, addresses, count);
}

static void keep_knocking(cv_founding *founding, const cv_tally *tally)
{
    cv_engine *engine = engine_of(founding);
    bool runs = tally->running && tally->running->tell.record.id == founding->subject;
    /* With no seed to ask, it goes on knocking, unless no member answers and it can be a seed. */
    if (tally->answers == 0)
        runs = cv_joiner_is_in_lobby(cv_job_of(engine));
    bool may_run = runs || (tally->answers == 0 && !could_take_seeds_port(founding));
    /* The wait for a resize has a limit of its own, and a next try gets the whole `timeout`. */
    if (runs && engine->now - founding->stepped_at > 2 * cv_term(engine))
        founding->founder->began_at = cv_outside_time(engine);
    if (has_lapsed(founding, may_run) && !engine->roster)
        start_over(founding, "the one that ran has ended");
}

/* ---- Founding -------------------------------------------------------------------------------- */

static void follow(cv_founding *founding, const cv_contact *gatherer)
{
    cv_routes routes = {0};
    cv_canvass_routes_to(&founding->canvass, gatherer, &routes);
    cv_info(engine_of(founding)->log, "this process waits for a rank from %s",
            cv_address_format(&routes.at[0].address).text);
    founding->subject = gatherer->nonce;
    take_step(founding, CV_FOUNDING_FOLLOWING, CV_PURPOSE_WATCH);
    cv_formation_attend(founding->formation, &routes);
}

/* Once it has a rank, only its gatherer's word or loss counts. */
static void keep_following(cv_founding *founding, const cv_tally *tally)
{
    cv_formation *formation = founding->formation;
    if (formation->stage > CV_STAGE_CARDS)
        return;
    bool named = tally->gatherer && tally->gatherer->tell.holder.nonce == founding->subject;
    bool replaced = tally->running || (tally->gatherer && !named);
    if (replaced || has_lapsed(founding, named) || cv_guest_is_turned_away(formation->guest)) {
        cv_guest_destroy(formation->guest);
        formation->guest = NULL;
        go_back_to_watching(founding, replaced ? 0 : beat_of(founding));
    }
}

static void watch(cv_founding *founding, const cv_tally *tally)
{
    cv_engine *engine = engine_of(founding);
    cv_canvass *canvass = &founding->canvass;
    bool may_bid = !tally->holding && tally->free >= cv_canvass_majority(canvass) &&
                   cv_engine_due(engine, founding->bids_from);
    if (!may_bid)
        founding->upheld_at = engine->now;
    if (!cv_engine_due(engine, founding->rests_until))
        return;

    if (tally->running) {
        knock(founding, tally->running);
    } else if (tally->gatherer && !tally->holding) {
        follow(founding, &tally->gatherer->tell.holder);
    } else if (may_bid) {
        /* Everyone can dial a seed, so seeds get a head start. */
        if (!founding->is_seed && !cv_engine_due(engine, founding->upheld_at + beat_of(founding)))
            return;
        canvass->ask.round = tally->highest_round + 1;
        take_step(founding, CV_FOUNDING_BIDDING, CV_PURPOSE_BID);
    } else if (could_take_seeds_port(founding) &&
               cv_engine_due(engine, founding->stepped_at + 2 * beat_of(founding))) {
        start_over(founding, "nothing listens on a seed's port on this host");
    }
}

static void raise_ballot(cv_founding *founding, const cv_tally *tally)
{
    cv_plea *ask = &founding->canvass.ask;
    if (tally->round_to_beat < ask->round)
        return;
    ask->round = tally->round_to_beat + 1;
    cv_canvass_ask(&founding->canvass, ask->purpose);
}

static void keep_bidding(cv_founding *founding, const cv_tally *tally)
{
    bool beaten = tally->running || tally->holding || tally->gatherer;
    if (!beaten && tally->backers >= cv_canvass_majority(&founding->canvass)) {
        cv_info(engine_of(founding)->log, "this process gathers a new job");
        take_step(founding, CV_FOUNDING_GATHERING, CV_PURPOSE_GATHER);
        founding->stalled_at = founding->stepped_at;
        cv_formation_host(founding->formation);
    } else if (beaten || tally->outbid) {
        go_back_to_watching(founding, 0);
    } else if (has_lapsed(founding, false)) {
        go_back_to_watching(founding, cv_term(engine_of(founding)));
    } else if (tally->free > 0) {
        raise_ballot(founding, tally);
    }
}

/* Enough processes have found the seeds, but they do not arrive: it may be behind a NAT. */
static bool seems_out_of_reach(cv_founding *founding, const cv_tally *tally)
{
    cv_engine *engine = engine_of(founding);
    uint32_t guests = cv_seed_count_guests(founding->formation->seed);
    uint32_t fewest = (uint32_t)engine->settings->size_from;
    if (founding->formation->stage > CV_STAGE_CARDS || guests != founding->guests ||
        1 + guests >= fewest || tally->seekers < fewest)
        founding->stalled_at = engine->now;
    founding->guests = guests;
    return cv_engine_due(engine, founding->stalled_at + LONGEST_STALL * cv_term(engine));
}

static void stand_aside(cv_founding *founding)
{
    cv_engine *engine = engine_of(founding);
    cv_info(engine->log, "the others do not reach this process, so it lets another gather");
    cv_seed_destroy(founding->formation->seed);
    founding->formation->seed = NULL;
    founding->bids_from = engine->now + STANDS_ASIDE * cv_term(engine);
    go_back_to_watching(founding, 0);
}

static void keep_gathering(cv_founding *founding, const cv_tally *tally)
{
    cv_canvass *canvass = &founding->canvass;
    cv_seed *seed = founding->formation->seed;
    int majority = cv_canvass_majority(canvass);
    if (tally->running || tally->holding) {
        start_over(founding, "a seed knows of another founding");
    } else if (has_lapsed(founding, tally->backers >= majority)) {
        start_over(founding, "the process that gathered it lost its majority of the seeds");
    } else if (seems_out_of_reach(founding, tally)) {
        stand_aside(founding);
    } else if (cv_seed_awaits_commit(seed) && tally->recorders >= majority) {
        cv_seed_conclude(seed);
    } else if (cv_seed_awaits_commit(seed) && canvass->ask.purpose != CV_PURPOSE_COMMIT) {
        cv_record_describe(engine_of(founding), &canvass->ask.record);
        cv_canvass_ask(canvass, CV_PURPOSE_COMMIT);
    } else {
        raise_ballot(founding, tally);
    }
}

static void blame_seed(cv_founding *founding, const cv_line *line)
{
    cv_error why = line->fault;
    if (why.status == COVEY_ERR_AUTH)
        cv_formation_blame_key(founding->formation, COVEY_NO_PEER, line->fault.text, &why);
    cv_error_set(&why, why.status, why.rank, "cannot join %s: %s",
                 cv_seeds_name(engine_of(founding)->settings).text, why.text);
    cv_formation_fail(founding->formation, &why);
}

static cv_time deadline_of(const cv_founding *founding)
{
    return cv_deadline(founding->founder->began_at, engine_of(founding)->settings->timeout);
}

static bool deadline_is_within(const cv_founding *founding, cv_time margin)
{
    cv_engine *engine = engine_of(founding);
    cv_time deadline = deadline_of(founding);
    return cv_engine_due(engine, deadline - cv_min(deadline, engine->frozen_for + margin));
}

bool cv_founding_is_pressed(const cv_founding *founding)
{
    cv_time timeout = engine_of(founding)->settings->timeout;
    return deadline_is_within(founding, cv_min(timeout / 4, LAST_CALL));
}

static void add_port_error(const cv_founding *founding, cv_error *why)
{
    const cv_founder *founder = founding->founder;
    for (int i = 0; i < founding->canvass.count && founder->port_error.status != COVEY_OK; i++) {
        if (founder->seeds[i].is_local && !cv_line_answer(&founding->canvass.lines[i])) {
            cv_error_set(why, why->status, why->rank, "%s; this process could not be a seed: %s",
                         why->text, founder->port_error.text);
            return;
        }
    }
}

static void time_out(cv_founding *founding)
{
    cv_formation *formation = founding->formation;
    double waited = cv_seconds(cv_outside_time(engine_of(founding)) - founding->founder->began_at);
    cv_error why;
    if (formation->seed) {
        cv_seed_explain_timeout(formation->seed, waited, &why);
    } else if (formation->guest) {
        cv_guest_explain_timeout(formation->guest, waited, &why);
    } else {
        cv_canvass_explain(&founding->canvass, &why);
        add_port_error(founding, &why);
        cv_error_set(&why, why.status, why.rank, "the job did not form in %.1f s: %s", waited,
                     why.text);
    }
    cv_formation_fail(formation, &why);
}

static void seek(cv_founding *founding)
{
    const cv_canvass *canvass = &founding->canvass;
    cv_tally tally = cv_canvass_tally(canvass);
    if (founding->step == CV_FOUNDING_KNOCKING)
        keep_knocking(founding, &tally);
    else if (!tally.running && canvass->count - tally.faults < cv_canvass_majority(canvass))
        blame_seed(founding, tally.fault);
    else if (founding->formation->stage == CV_STAGE_CARDS && deadline_is_within(founding, 0))
        time_out(founding);
    else if (founding->step == CV_FOUNDING_WATCHING)
        watch(founding, &tally);
    else if (founding->step == CV_FOUNDING_BIDDING)
        keep_bidding(founding, &tally);
    else if (founding->step == CV_FOUNDING_GATHERING)
        keep_gathering(founding, &tally);
    else
        keep_following(founding, &tally);
}

bool cv_founding_starts_over(cv_founding *founding)
{
    const cv_engine *engine = engine_of(founding);
    const cv_error *why = &founding->formation->request.error;
    bool passing = why->status == COVEY_ERR_PEER_LOST ||
                   (why->status == COVEY_ERR_TIMEOUT && founding->step != CV_FOUNDING_KNOCKING);
    if (!cv_founding_wants_rank(founding) || !passing ||
        cv_outside_time(engine) >= deadline_of(founding))
        return false;
    cv_info(engine->log, "starting over: %s", why->text);
    if (engine->roster && !engine->placed && founding->step != CV_FOUNDING_KNOCKING) {
        founding->founder->abandoned = engine->job_id;
        founding->founder->abandoned_size = engine->size;
    }
    return true;
}

/* ---- With ranks that are set ----------------------------------------------------------------- */

/* Whatever has the seed's port may be a stand-alone seed. If not, its port is the fault. */
static void keep_claiming(cv_founding *founding)
{
    const cv_line *line = &founding->canvass.lines[0];
    const cv_error *port_error = &founding->founder->port_error;
    bool is_faulty = line->fault.status != COVEY_OK;
    founding->has_lone_seed |= line->told && line->tell.stands_alone;
    if (line->told && !founding->has_lone_seed) {
        founding->step = CV_FOUNDING_IDLE; /* it has reached itself */
    } else if (port_error->status != COVEY_OK && !founding->has_lone_seed &&
               (is_faulty || line->refused || has_lapsed(founding, false))) {
        cv_error why = *port_error;
        if (is_faulty)
            cv_error_set(&why, why.status, why.rank, "%s: %s", why.text, line->fault.text);
        cv_formation_fail(founding->formation, &why);
    } else if (is_faulty) {
        blame_seed(founding, line);
    }
}

void cv_founding_note_lone_seed(cv_founding *founding)
{
    founding->has_lone_seed = true;
}

/* ---- Throughout ------------------------------------------------------------------------------ */

void cv_founding_start(cv_founding *founding, cv_formation *formation, cv_founder *founder)
{
    cv_engine *engine = formation->request.engine;
    *founding = (cv_founding){.formation = formation, .founder = founder};
    cv_voter_init(&founding->voter, engine,
                  cv_founding_wants_rank(founding) ? &founder->votes : NULL, false);
    if (!founder)
        return;
    if (!cv_canvass_init(&founding->canvass, engine, founder->seeds)) {
        cv_formation_out_of_memory(formation);
        return;
    }
    for (int i = 0; i < founding->canvass.count; i++) {
        founding->is_seed |=
            founder->seeds[i].is_local && engine->settings->seed.at[i].port == engine->self.port;
    }
    founding->canvass.ask.abandoned = founder->abandoned;
    founding->canvass.ask.abandoned_size = founder->abandoned_size;
    if (founder->wants_rank)
        go_back_to_watching(founding, founder->began_at ? beat_of(founding) : 0);
    else if (engine->self.member.index == 0 && !founding->is_seed)
        take_step(founding, CV_FOUNDING_CLAIMING, CV_PURPOSE_CLAIM);
    if (founder->began_at == 0)
        founder->began_at = engine->now;
}

void cv_founding_destroy(cv_founding *founding)
{
    cv_voter_destroy(&founding->voter);
    cv_canvass_destroy(&founding->canvass);
}

static void update_standing(cv_founding *founding)
{
    const cv_engine *engine = engine_of(founding);
    bool is_out = engine->leaving || engine->fatal.status != COVEY_OK ||
                  founding->formation->request.error.status != COVEY_OK;
    if (engine->placed)
        founding->voter.standing = is_out ? CV_WAS_A_MEMBER : CV_IS_A_MEMBER;
}

void cv_founding_on_ask(cv_founding *founding, cv_conn *conn, const cv_arrival *ask)
{
    update_standing(founding);
    cv_voter_admit(&founding->voter, conn, ask);
}

/* Returns whether it has anything to say to the seeds. */
static bool prepare_ask(cv_founding *founding)
{
    if (founding->voter.standing == CV_NOT_YET_A_MEMBER)
        return founding->step != CV_FOUNDING_IDLE && founding->formation->stage < CV_STAGE_FAILING;
    if (founding->voter.standing == CV_WAS_A_MEMBER ||
        !(cv_founding_wants_rank(founding) || founding->has_lone_seed) ||
        !cv_record_describe(engine_of(founding), &founding->canvass.ask.record))
        return false;
    if (founding->step != CV_FOUNDING_REPORTING)
        take_step(founding, CV_FOUNDING_REPORTING, CV_PURPOSE_REPORT);
    return true;
}

void cv_founding_tick(cv_founding *founding)
{
    update_standing(founding);
    cv_voter_tick(&founding->voter);
    if (!prepare_ask(founding)) {
        cv_canvass_rest(&founding->canvass);
        return;
    }
    cv_canvass_tick(&founding->canvass);
    if (founding->step == CV_FOUNDING_CLAIMING)
        keep_claiming(founding);
    else if (founding->step != CV_FOUNDING_REPORTING)
        seek(founding);
}
