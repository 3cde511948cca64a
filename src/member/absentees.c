#include <stdio.h>

#include "member/seating.h"

/* Guests hear who is missing, for their own errors, at most this often. */
#define NEWS_INTERVAL (50 * CV_MILLISECOND)

/* And at least this often, because a guest's `timeout` may be shorter than the seed's. */
#define LONGEST_REPEAT (250 * CV_MILLISECOND)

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
    if (cv_seed_awaits_commit(seed)) {
        cv_error_set(error, COVEY_ERR_TIMEOUT, COVEY_NO_PEER, "too few seeds have recorded it");
    } else if (seed->assigns && seed->round == CV_ROUND_CARDS) {
        cv_error_set(error, COVEY_ERR_TIMEOUT, COVEY_NO_PEER,
                     "%u of at least %d processes came to pid %u on %s", seed->contributions,
                     seed->engine->settings->size_from, seed->engine->self.host.pid,
                     seed->engine->self.host.name);
    } else {
        char ranks[96] = "";
        int first = COVEY_NO_PEER;
        const char *fault = "never came";
        uint32_t count = list_missing(seed, false, ranks, sizeof ranks, &first);
        if (count == 0) {
            fault = seed->round == CV_ROUND_CARDS ? "came, but went away" : "stopped answering";
            count = list_missing(seed, true, ranks, sizeof ranks, &first);
        }
        cv_error_set(error, COVEY_ERR_TIMEOUT, first, "%s %s %s", count == 1 ? "rank" : "ranks",
                     ranks, fault);
    }
    if (seed->turned_away[0]) {
        cv_error_set(error, COVEY_ERR_TIMEOUT, error->rank,
                     "%s; a caller was turned away because %s", error->text, seed->turned_away);
    }
}

void cv_seed_explain_timeout(const cv_seed *seed, double waited, cv_error *error)
{
    describe_missing(seed, error);
    cv_error_set(error, COVEY_ERR_TIMEOUT, error->rank, "the job did not form in %.1f s: %s",
                 waited, error->text);
}

void cv_seed_announce_news(cv_seed *seed)
{
    seed->has_news = true;
    cv_engine_tick_soon(seed->engine);
}

void cv_seed_note_wrong_key(cv_seed *seed, const cv_address *caller)
{
    snprintf(seed->turned_away, sizeof seed->turned_away, "the key of %s differs",
             cv_address_format(caller).text);
    cv_seed_announce_news(seed);
}

static cv_time repeat_interval(const cv_seed *seed)
{
    const cv_settings *settings = seed->engine->settings;
    cv_time limit = settings->timeout ? settings->timeout : CV_NEVER;
    if (seed->assigns)
        limit = cv_min(limit, settings->dead_after);
    return cv_max(cv_min(limit / CV_SEED_WORDS_PER_TIMEOUT, LONGEST_REPEAT), CV_MILLISECOND);
}

void cv_seed_keep_guests_informed(cv_seed *seed)
{
    cv_engine *engine = seed->engine;
    cv_time repeat = repeat_interval(seed);
    if (!cv_engine_due(engine,
                       seed->told_at + (seed->has_news ? cv_min(NEWS_INTERVAL, repeat) : repeat)))
        return;
    seed->has_news = false;
    seed->told_at = engine->now;
    cv_engine_tick_at(engine, engine->now + repeat);

    cv_error missing;
    uint8_t payload[CV_ERROR_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    describe_missing(seed, &missing);
    cv_error_put(&writer, &missing);
    for (uint32_t rank = 0; rank < seed->size; rank++) {
        const cv_place *at = &seed->places[rank];
        if (at->conn && !at->conn->blocked && at->results == seed->round)
            cv_conn_say(at->conn, CV_FRAME_WAITING, payload, writer.used);
    }
}
