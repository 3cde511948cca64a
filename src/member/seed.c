#include "member/seed.h"

#include <stdio.h>
#include <stdlib.h>

#include "member/roster.h"

/* Guests hear who is missing, for their own errors, at most this often. */
#define NEWS_INTERVAL (50 * CV_MILLISECOND)

/* And at least this often, because a guest's `timeout` may be shorter than the seed's. */
#define LONGEST_REPEAT (250 * CV_MILLISECOND)

typedef struct place {
    cv_seed *seed;
    cv_conn *conn;
    bool came;
    bool contributed; /* to the current round */
} place;

struct cv_seed {
    cv_formation *formation;
    cv_engine *engine;
    uint32_t size;
    unsigned round; /* 0: cards; 1: placement; 2: over */
    size_t part_bytes;
    uint32_t contributions, guests;
    uint8_t *parts;
    bool has_news;
    cv_time told_at;
    char turned_away[320]; /* the latest caller that was, and why */
    place places[];
};

cv_seed *cv_seed_create(cv_formation *formation)
{
    cv_engine *engine = formation->request.engine;
    uint32_t size = engine->self.terms.size;
    cv_seed *seed = calloc(1, sizeof *seed + size * sizeof(place));
    uint8_t *parts = calloc(size, CV_CARD_BYTES);
    if (!seed || !parts) {
        free(seed);
        free(parts);
        return NULL;
    }
    seed->formation = formation;
    seed->engine = engine;
    seed->size = size;
    seed->part_bytes = CV_CARD_BYTES;
    seed->parts = parts;
    for (uint32_t rank = 0; rank < size; rank++)
        seed->places[rank].seed = seed;
    return seed;
}

void cv_seed_destroy(cv_seed *seed)
{
    if (!seed)
        return;
    for (uint32_t rank = 0; rank < seed->size; rank++) {
        if (seed->places[rank].conn)
            cv_conn_close(seed->places[rank].conn);
    }
    free(seed->parts);
    free(seed);
}

static uint32_t rank_of(const place *at)
{
    return (uint32_t)(at - at->seed->places);
}

static void finish_round(cv_seed *seed)
{
    size_t bytes = seed->size * seed->part_bytes;
    seed->round++;
    seed->contributions = 0;
    seed->part_bytes = sizeof(uint32_t);
    for (uint32_t rank = 0; rank < seed->size; rank++) {
        place *at = &seed->places[rank];
        at->contributed = false;
        if (!at->conn)
            continue;
        cv_conn_say(at->conn, CV_FRAME_GATHERED, seed->parts, bytes);
        if (seed->round == 2)
            cv_conn_expire(at->conn, seed->engine->settings->dead_after);
    }
    cv_formation_gathered(seed->formation, seed->parts);
}

static void announce_news(cv_seed *seed)
{
    seed->has_news = true;
    cv_engine_tick_soon(seed->engine);
}

static void contribute(place *at, const uint8_t *part)
{
    cv_seed *seed = at->seed;
    memcpy(seed->parts + rank_of(at) * seed->part_bytes, part, seed->part_bytes);
    at->came = at->contributed = true;
    announce_news(seed);
    if (++seed->contributions == seed->size)
        finish_round(seed);
}

void cv_seed_contribute(cv_seed *seed)
{
    contribute(&seed->places[0], seed->formation->part);
}

static void vacate(place *at)
{
    at->seed->guests--;
    at->seed->contributions -= at->contributed;
    at->contributed = false;
    at->conn = NULL;
}

/* A guest that has done its part and waited long has run out of time just before this rank. */
static void explain_departure(const place *at, const char *detail, cv_error *why)
{
    const cv_seed *seed = at->seed;
    const cv_request *request = &seed->formation->request;
    if (at->contributed && request->waiting_since != 0 &&
        seed->engine->now > cv_deadline(request->waiting_since, request->limit / 2)) {
        cv_seed_explain_timeout(seed, cv_request_seconds_waited(request), why);
        return;
    }
    cv_error_set(why, COVEY_ERR_PEER_LOST, (int)rank_of(at), "%s was lost while the job formed: %s",
                 cv_card_name(&seed->engine->roster[rank_of(at)]).text, detail);
}

static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    place *at = conn->user;
    cv_seed *seed = at->seed;
    cv_error why;
    (void)reason;
    if (seed->round == 1)
        explain_departure(at, detail, &why);
    vacate(at);
    /* Until the cards are dealt, the rank may simply come again. */
    announce_news(seed);
    if (seed->round == 1)
        cv_formation_fail(seed->formation, &why);
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    place *at = conn->user;
    if (at->seed->round == 1 && !at->contributed && arrival->frame.type == CV_FRAME_SHARE &&
        arrival->frame.length == at->seed->part_bytes)
        contribute(at, arrival->payload);
    else
        cv_conn_break(conn, "it sent an unexpected frame");
}

/* Faults of the caller alone. The others go on, so that it can be corrected and started again. */
static covey_status check_caller(cv_seed *seed, const cv_arrival *join, cv_card *card,
                                 cv_error *why)
{
    const char *own_job = seed->engine->settings->job;
    uint8_t bytes[CV_CARD_BYTES];
    char job[CV_JOB_CAPACITY];
    cv_reader reader = cv_arrival_reader(join);
    cv_get_bytes(&reader, bytes, sizeof bytes);
    cv_get_text(&reader, job, sizeof job);
    CV_TRY(cv_roster_read_card(bytes, card, why));

    uint32_t rank = card->member.index;
    if (reader.failed || card->terms.job != seed->engine->self.terms.job) {
        return cv_fail(why, COVEY_ERR_CONFIG, "%s is of job \"%s\", but the seed is of job \"%s\"",
                       cv_card_name(card).text, job, own_job);
    }
    if (seed->formation->stage >= CV_STAGE_FAILING && seed->formation->request.error.status) {
        *why = seed->formation->request.error;
        return why->status;
    }
    if (seed->round > 0) {
        return cv_blame(why, COVEY_ERR_CONFIG, (int)rank,
                        "job \"%s\" has already formed, with all %u ranks taken, so %s is %s",
                        own_job, seed->size, cv_card_name(card).text,
                        rank < seed->size ? "claimed twice" : "beyond its size");
    }
    cv_card holder;
    if (rank < seed->size && seed->places[rank].contributed &&
        cv_card_decode(seed->parts + (size_t)rank * CV_CARD_BYTES, &holder) &&
        (holder.nonce != card->nonce || rank == 0)) {
        return cv_blame(why, COVEY_ERR_CONFIG, (int)rank,
                        "rank %u is claimed twice: by pid %u on %s, and then by pid %u on %s", rank,
                        holder.host.pid, holder.host.name, card->host.pid, card->host.name);
    }
    return COVEY_OK;
}

void cv_seed_admit(cv_seed *seed, cv_conn *conn, const cv_arrival *join)
{
    static const cv_conn_ops ops = {.arrived = on_arrived, .closed = on_closed};
    cv_card card;
    cv_error why;
    if (check_caller(seed, join, &card, &why) != COVEY_OK) {
        cv_warn(seed->engine->log, "turned a caller away: %s", why.text);
        snprintf(seed->turned_away, sizeof seed->turned_away, "%.300s", why.text);
        announce_news(seed);
        cv_conn_refuse(conn, &why);
        return;
    }
    /* Nobody can tell which side of such a disagreement is right, so it ends the job for all. */
    if (cv_roster_compare(&seed->engine->self, &card, &why) != COVEY_OK) {
        cv_conn_refuse(conn, &why);
        cv_formation_fail(seed->formation, &why);
        return;
    }
    place *at = &seed->places[card.member.index];
    if (at->conn) {
        cv_conn_close(at->conn);
        vacate(at);
    }
    at->conn = conn;
    seed->guests++;
    cv_conn_assign(conn, &ops, at);
    contribute(at, join->payload);
}

void cv_seed_note_wrong_key(cv_seed *seed, const cv_address *caller)
{
    snprintf(seed->turned_away, sizeof seed->turned_away, "the key of %s differs",
             cv_address_format(caller).text);
    announce_news(seed);
}

void cv_seed_fail(cv_seed *seed, const cv_error *why)
{
    for (uint32_t rank = 0; rank < seed->size; rank++) {
        place *at = &seed->places[rank];
        if (at->conn) {
            cv_conn_refuse(at->conn, why);
            vacate(at);
        }
    }
}

bool cv_seed_has_guests(const cv_seed *seed)
{
    return seed->guests > 0;
}

static bool is_missing(const cv_seed *seed, uint32_t rank, bool came)
{
    return rank < seed->size && !seed->places[rank].contributed && seed->places[rank].came == came;
}

/* Writes "2, 5-7", and returns how many ranks that is. */
static uint32_t list_missing(const cv_seed *seed, bool came, char *text, size_t capacity,
                             int *first)
{
    uint32_t count = 0;
    size_t used = 0;
    for (uint32_t rank = 0; rank < seed->size; rank++) {
        if (!is_missing(seed, rank, came))
            continue;
        uint32_t from = rank;
        while (is_missing(seed, rank + 1, came))
            rank++;
        if (count == 0)
            *first = (int)from;
        if (used + 24 > capacity) {
            snprintf(text + used, capacity - used, ", ...");
        } else {
            used += (size_t)snprintf(text + used, capacity - used, "%s%u", count ? ", " : "", from);
            if (rank > from)
                used += (size_t)snprintf(text + used, capacity - used, "-%u", rank);
        }
        count += rank - from + 1;
    }
    return count;
}

static void describe_missing(const cv_seed *seed, cv_error *error)
{
    char ranks[96] = "";
    int first = COVEY_NO_PEER;
    const char *fault = "never came";
    uint32_t count = list_missing(seed, false, ranks, sizeof ranks, &first);
    if (count == 0) {
        fault = seed->round == 0 ? "came, but went away" : "stopped answering";
        count = list_missing(seed, true, ranks, sizeof ranks, &first);
    }
    cv_error_set(error, COVEY_ERR_TIMEOUT, first, "%s %s %s%s%s", count == 1 ? "rank" : "ranks",
                 ranks, fault, seed->turned_away[0] ? "; a caller was turned away because " : "",
                 seed->turned_away);
}

void cv_seed_explain_timeout(const cv_seed *seed, double waited, cv_error *error)
{
    describe_missing(seed, error);
    cv_error_set(error, COVEY_ERR_TIMEOUT, error->rank, "the job did not form in %.1f s: %s",
                 waited, error->text);
}

void cv_seed_tick(cv_seed *seed)
{
    cv_engine *engine = seed->engine;
    cv_time repeat = engine->settings->timeout / CV_SEED_WORDS_PER_TIMEOUT;
    if (repeat == 0 || repeat > LONGEST_REPEAT)
        repeat = LONGEST_REPEAT;
    if (seed->round > 1 || seed->formation->stage >= CV_STAGE_FAILING ||
        !cv_engine_due(engine, cv_deadline(seed->told_at, seed->has_news ? NEWS_INTERVAL : repeat)))
        return;
    seed->has_news = false;
    seed->told_at = engine->now;
    cv_engine_tick_at(engine, cv_deadline(engine->now, repeat));

    cv_error missing;
    uint8_t payload[CV_ERROR_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    describe_missing(seed, &missing);
    cv_error_put(&writer, &missing);
    for (uint32_t rank = 0; rank < seed->size; rank++) {
        cv_conn *conn = seed->places[rank].conn;
        if (conn && !conn->blocked)
            cv_conn_say(conn, CV_FRAME_WAITING, payload, writer.used);
    }
}
