#include "member/seating.h"

#include <stdio.h>

#include "member/roster.h"

covey_status cv_join_read(const cv_engine *engine, const cv_arrival *arrival, cv_join *join,
                          cv_error *why)
{
    uint8_t bytes[CV_CARD_BYTES];
    char job[CV_JOB_CAPACITY];
    cv_reader reader = cv_arrival_reader(arrival);
    cv_get_bytes(&reader, bytes, sizeof bytes);
    cv_get_text(&reader, job, sizeof job);
    join->wants_rank = cv_get_u8(&reader) != 0;
    join->has_cards = cv_get_u8(&reader) != 0;
    CV_TRY(cv_roster_read_card(bytes, &join->card, why));
    if (reader.failed || strcmp(job, engine->settings->job) != 0) {
        return cv_fail(why, COVEY_ERR_CONFIG, "%s is of job \"%s\", but the seed is of job \"%s\"",
                       cv_card_name(&join->card).text, job, engine->settings->job);
    }
    return COVEY_OK;
}

void cv_join_refuse(const cv_engine *engine, const cv_arrival *arrival, cv_error *why)
{
    const cv_host *host = &engine->self.host;
    cv_join join;
    if (cv_join_read(engine, arrival, &join, why) != COVEY_OK) {
        why->status = join.wants_rank ? COVEY_ERR_PEER_LOST : why->status;
    } else if (join.wants_rank || join.has_cards) {
        cv_error_set(why, COVEY_ERR_PEER_LOST, 0,
                     "rank 0 was lost while the job formed: another process has its port");
    } else if (cv_settings_want_rank(engine->settings)) {
        cv_error_set(why, COVEY_ERR_CONFIG, COVEY_NO_PEER,
                     "pid %u on %s listens there, and has the setting rank unset, unlike this rank",
                     host->pid, host->name);
    } else {
        cv_error_set(why, COVEY_ERR_CONFIG, COVEY_NO_PEER, "%s listens there, and is not a seed",
                     cv_card_name(&engine->self).text);
    }
}

/* The place that this very process has had, or NULL. */
static cv_place *find_place(cv_seed *seed, const cv_card *card)
{
    uint32_t from = seed->assigns ? 1 : (uint32_t)cv_max(card->member.index, 1);
    uint32_t to = seed->assigns ? seed->size : (uint32_t)cv_min(card->member.index + 1, seed->size);
    for (uint32_t rank = from; rank < to; rank++) {
        if (seed->places[rank].came && seed->places[rank].card.nonce == card->nonce)
            return &seed->places[rank];
    }
    return NULL;
}

/* Whom PEER_LOST turns away looks for the job again. */
static covey_status find_free_place(cv_seed *seed, cv_place **at, cv_error *why)
{
    for (uint32_t rank = 1; rank < seed->size && seed->round == CV_ROUND_CARDS; rank++) {
        *at = &seed->places[rank];
        if (!(*at)->contributed)
            return COVEY_OK;
    }
    return cv_fail(why, COVEY_ERR_PEER_LOST, "the ranks have been dealt");
}

static covey_status claim_place(cv_seed *seed, const cv_card *card, cv_place **at, cv_error *why)
{
    uint32_t rank = card->member.index;
    *at = rank < seed->size ? &seed->places[rank] : NULL;
    if (seed->round > CV_ROUND_CARDS) {
        return cv_blame(why, COVEY_ERR_CONFIG, (int)rank,
                        "job \"%s\" has already formed, with all %u ranks taken, so %s is %s",
                        seed->engine->settings->job, seed->size, cv_card_name(card).text,
                        *at ? "claimed twice" : "beyond its size");
    }
    if (!*at || !(*at)->contributed)
        return COVEY_OK;
    const cv_host *holder = &(*at)->card.host;
    return cv_blame(why, COVEY_ERR_CONFIG, (int)rank,
                    "rank %u is claimed twice: by pid %u on %s, and then by pid %u on %s", rank,
                    holder->pid, holder->name, card->host.pid, card->host.name);
}

/* Faults of the caller alone. The others go on, so that it can be corrected and started again. A
 * rank beyond the size gets no place, and no fault yet: it has another size. */
static covey_status check_caller(cv_seed *seed, const cv_join *join, cv_place **at, cv_error *why)
{
    const cv_formation *formation = seed->formation;
    if (join->wants_rank != seed->assigns) {
        return cv_fail(why, join->wants_rank ? COVEY_ERR_PEER_LOST : COVEY_ERR_CONFIG,
                       "pid %u on %s has the setting rank %s, unlike the seed", join->card.host.pid,
                       join->card.host.name, join->wants_rank ? "unset" : "set");
    }
    if (formation->stage >= CV_STAGE_FAILING && formation->request.error.status != COVEY_OK) {
        *why = formation->request.error;
        return why->status;
    }
    *at = find_place(seed, &join->card);
    /* It still lacks the last result. Were rank 0 only to hang up, it would dial again at once. */
    if (*at && (*at)->settled && join->has_cards) {
        return cv_blame(why, COVEY_ERR_PEER_LOST, 0,
                        "the job formed while this rank was silent for longer than `dead_after`");
    }
    if (*at)
        return COVEY_OK;
    if (join->has_cards) {
        return cv_blame(why, COVEY_ERR_PEER_LOST, 0,
                        "rank 0 was lost while the job formed: another process has its place");
    }
    return seed->assigns ? find_free_place(seed, at, why) : claim_place(seed, &join->card, at, why);
}

void cv_seed_admit(cv_seed *seed, cv_conn *conn, const cv_arrival *arrival)
{
    cv_join join;
    cv_place *at = NULL;
    cv_error why;
    if (cv_join_read(seed->engine, arrival, &join, &why) != COVEY_OK ||
        check_caller(seed, &join, &at, &why) != COVEY_OK) {
        if (why.status != COVEY_ERR_PEER_LOST) {
            cv_warn(seed->engine->log, "turned a caller away: %s", why.text);
            snprintf(seed->turned_away, sizeof seed->turned_away, "%.300s", why.text);
            cv_seed_announce_news(seed);
        }
        cv_conn_refuse(conn, &why);
    } else if (at && seed->round > CV_ROUND_CARDS) {
        /* One that says less than it has said before is on a connection that it has given up. */
        if (at->settled || (seed->round == CV_ROUNDS && !join.has_cards))
            cv_conn_close(conn);
        else
            cv_place_attach(at, conn, join.has_cards);
    } else if (cv_roster_compare(&seed->engine->self, &join.card, &why) != COVEY_OK) {
        /* Nobody can tell which side of such a disagreement is right, so it ends the job for all.
         */
        cv_conn_refuse(conn, &why);
        cv_formation_fail(seed->formation, &why);
    } else if (at) {
        cv_place_attach(at, conn, 0);
        cv_place_occupy(at, &join.card);
    }
}
