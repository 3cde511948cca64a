#include "member/canvass.h"

#include <stdio.h>
#include <stdlib.h>

static size_t append_entry(cv_seeds_text *name, size_t used, const cv_host_port *entry)
{
    bool ipv6 = strchr(entry->host, ':');
    int length =
        snprintf(name->text + used, sizeof name->text - used, "%s%s%s%s:%u", used ? "," : "",
                 ipv6 ? "[" : "", entry->host, ipv6 ? "]" : "", entry->port);
    return cv_min(used + (size_t)length, sizeof name->text - 1);
}

cv_seeds_text cv_seeds_name(const cv_settings *settings)
{
    cv_seeds_text name = {""};
    size_t used = 0;
    for (int i = 0; i < settings->seed.count; i++)
        used = append_entry(&name, used, &settings->seed.at[i]);
    return name;
}

/* As for data, TCP comes first: it tells at once when the seed is not up yet, or has died. */
void cv_seed_add_routes(cv_routes *routes, const cv_engine *engine, const cv_address *address)
{
    cv_routes_add(routes, engine, address, CV_PRIVATE_LINKS, CV_LANE_URGENT, false);
}

bool cv_canvass_init(cv_canvass *canvass, cv_engine *engine, const cv_listed_seed *seeds)
{
    int count = engine->settings->seed.count;
    *canvass = (cv_canvass){.engine = engine,
                            .ask.caller = cv_contact_of(&engine->self),
                            .lines = calloc((size_t)count, sizeof(cv_line))};
    for (; canvass->lines && canvass->count < count; canvass->count++) {
        const cv_listed_seed *seed = &seeds[canvass->count];
        cv_routes routes = {0};
        for (size_t i = 0; i < seed->address_count; i++)
            cv_seed_add_routes(&routes, engine, &seed->addresses[i]);
        cv_line_init(&canvass->lines[canvass->count], engine, &routes, &canvass->ask);
    }
    return canvass->lines != NULL;
}

void cv_canvass_destroy(cv_canvass *canvass)
{
    cv_canvass_rest(canvass);
    free(canvass->lines);
}

void cv_canvass_tick(cv_canvass *canvass)
{
    for (cv_line *line = canvass->lines; line < canvass->lines + canvass->count; line++) {
        /* A report has to reach a restarted seed within its first term. */
        line->is_hasty = canvass->ask.purpose >= CV_PURPOSE_COMMIT;
        if (line->routes.count > 0)
            cv_line_tick(line);
    }
}

void cv_canvass_rest(cv_canvass *canvass)
{
    for (int i = 0; i < canvass->count; i++)
        cv_line_close(&canvass->lines[i]);
}

void cv_canvass_ask(cv_canvass *canvass, cv_purpose purpose)
{
    canvass->ask.purpose = purpose;
    for (int i = 0; i < canvass->count; i++)
        cv_line_speak(&canvass->lines[i]);
}

/* The first line on which that process answers, or NULL. */
static const cv_line *line_to(const cv_canvass *canvass, uint64_t nonce)
{
    for (int i = 0; i < canvass->count; i++) {
        const cv_tell *tell = cv_line_answer(&canvass->lines[i]);
        if (tell && tell->nonce == nonce)
            return &canvass->lines[i];
    }
    return NULL;
}

void cv_canvass_routes_to(const cv_canvass *canvass, const cv_contact *contact, cv_routes *routes)
{
    const cv_line *line = line_to(canvass, contact->nonce);
    if (line)
        *routes = line->routes;
    else
        cv_contact_routes(contact, canvass->engine, routes);
}

static void count_record(const cv_canvass *canvass, const cv_line *line, cv_tally *tally)
{
    const cv_tell *tell = &line->tell;
    const cv_record *own = &canvass->ask.record;
    if (own->count > 0 && tell->record.id == own->id) {
        tally->backers++;
        tally->recorders +=
            cv_outside_time(canvass->engine) - tell->stamp < cv_term(canvass->engine) / 2;
    } else if (tell->stance == CV_STANCE_HOLDING) {
        tally->holding = line;
    } else if (!tally->running || tell->record.epoch > tally->running->tell.record.epoch) {
        tally->running = line;
    }
}

static void count_promise(const cv_canvass *canvass, const cv_line *line, cv_tally *tally)
{
    const cv_tell *tell = &line->tell, *best = tally->gatherer ? &tally->gatherer->tell : NULL;
    const cv_plea *ask = &canvass->ask;
    if (tell->holder.nonce == ask->caller.nonce) {
        tally->backers++;
    } else if (tell->stance == CV_STANCE_PROMISED) {
        tally->outbid |=
            cv_ballot_below(ask->round, ask->caller.nonce, tell->round, tell->holder.nonce);
        tally->round_to_beat = cv_max(tally->round_to_beat, tell->round);
    } else if (!best ||
               cv_ballot_below(best->round, best->holder.nonce, tell->round, tell->holder.nonce)) {
        tally->gatherer = line;
    }
}

cv_tally cv_canvass_tally(const cv_canvass *canvass)
{
    cv_tally tally = {0};
    for (const cv_line *line = canvass->lines; line < canvass->lines + canvass->count; line++) {
        const cv_tell *tell = cv_line_answer(line);
        if (line->fault.status != COVEY_OK) {
            tally.faults++;
            tally.fault = line;
        }
        if (!tell || line_to(canvass, tell->nonce) != line)
            continue;
        tally.answers++;
        tally.seekers = (uint32_t)cv_max(tally.seekers, tell->seekers);
        tally.highest_round = cv_max(tally.highest_round, tell->round);
        if (tell->stance >= CV_STANCE_HOLDING) {
            count_record(canvass, line, &tally);
        } else if (tell->stance >= CV_STANCE_PROMISED) {
            count_promise(canvass, line, &tally);
        } else if (tell->stance == CV_STANCE_FREE) {
            tally.free++;
            tally.round_to_beat = cv_max(tally.round_to_beat, tell->round);
        }
    }
    return tally;
}

/* NULL if it is ready to vote. */
static const char *complaint_about(const cv_canvass *canvass, const cv_line *line)
{
    const cv_tell *tell = cv_line_answer(line);
    if (line->fault.status != COVEY_OK)
        return line->fault.text;
    if (line->routes.count == 0)
        return "its name is unknown";
    if (!tell)
        return line->dial ? line->dial->detail : "no answer";
    if (line_to(canvass, tell->nonce) != line)
        return "it is listed twice";
    if (tell->stance == CV_STANCE_FRESH)
        return "it is still within `seed_wait` of its start";
    if (tell->stance == CV_STANCE_RETIRED)
        return "it is a former member that has yet to close";
    return tell->stance == CV_STANCE_ABSTAINS ? "it is of a job whose ranks are set" : NULL;
}

static cv_seeds_text name_of(const cv_canvass *canvass, const cv_line *line)
{
    cv_seeds_text name;
    append_entry(&name, 0, &canvass->engine->settings->seed.at[line - canvass->lines]);
    return name;
}

void cv_canvass_explain(const cv_canvass *canvass, cv_error *why)
{
    const cv_line *holding = cv_canvass_tally(canvass).holding, *unready = NULL;
    if (holding) {
        cv_address first[CV_CONTACT_ADDRESSES];
        cv_contact_locate(&holding->tell.record.contacts[0], canvass->engine, first);
        cv_error_set(why, COVEY_ERR_TIMEOUT, COVEY_NO_PEER,
                     "the seed %s has lost touch with this job, which had a member at %s and may "
                     "still run; if it does not, restart that seed",
                     name_of(canvass, holding).text, cv_address_format(&first[0]).text);
        return;
    }
    int ready = canvass->count;
    for (int i = canvass->count; i-- > 0;) {
        if (complaint_about(canvass, &canvass->lines[i])) {
            unready = &canvass->lines[i];
            ready--;
        }
    }
    if (unready && ready < cv_canvass_majority(canvass)) {
        cv_error_set(why, COVEY_ERR_TIMEOUT, COVEY_NO_PEER,
                     "it takes %d of the %d listed seeds, and %d can vote; not %s (%s)",
                     cv_canvass_majority(canvass), canvass->count, ready,
                     name_of(canvass, unready).text, complaint_about(canvass, unready));
    } else {
        cv_error_set(why, COVEY_ERR_TIMEOUT, COVEY_NO_PEER,
                     "the seeds answer, but no process that they chose to gather the others lasted "
                     "or could be reached");
    }
}
