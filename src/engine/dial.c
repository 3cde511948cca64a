#include "engine/dial.h"

#include <stdio.h>
#include <stdlib.h>

#define HEAD_START (200 * CV_MILLISECOND)
#define FIRST_BACKOFF CV_MILLISECOND
#define LONGEST_BACKOFF (200 * CV_MILLISECOND)

/* A local socket may well be reset once. Only if it keeps failing is the network worth its cost. */
#define LOCAL_TRIES 4

static const cv_conn_ops attempt_ops;

static bool is_relayed(const cv_attempt *attempt)
{
    return attempt->route.relayed;
}

static bool is_local(const cv_attempt *attempt)
{
    return attempt->route.link->kind == CV_LINK_SHM;
}

/* The attempt whose failure tells the most: a last resort may not even lead to the right host. */
static const cv_attempt *best_of(const cv_dial *dial)
{
    return &dial->attempts[dial->count > 1 && is_relayed(&dial->attempts[0])];
}

static void describe(const cv_route *route, const char *outcome, char *text, size_t capacity)
{
    if (route->link->kind == CV_LINK_SHM)
        snprintf(text, capacity, "its local socket: %s", outcome);
    else if (route->relayed)
        snprintf(text, capacity, "through other members: %s", outcome);
    else
        snprintf(text, capacity, "%s to %s: %s", cv_link_kind_name(route->link->kind),
                 cv_address_format(&route->address).text, outcome);
}

/* A search by guesses opens dozens of circuits before it fails, and all the ranks that wait for one
 * that has paused search at once. */
static cv_time backoff_of(const cv_attempt *attempt, cv_close_reason reason)
{
    cv_time usual = cv_min(FIRST_BACKOFF << cv_min(attempt->failures, 16), LONGEST_BACKOFF);
    bool guesses = attempt->route.in_reserve || attempt->dial->reserves_called;
    if (!is_relayed(attempt) || !guesses || reason != CV_CLOSE_UNREACHABLE)
        return usual;
    return cv_max(usual, cv_route_patience(attempt->dial->engine) / (attempt->failures ? 2 : 4));
}

static void note_failure(cv_attempt *attempt, cv_close_reason reason, const char *detail)
{
    cv_dial *dial = attempt->dial;
    attempt->conn = NULL;
    attempt->last_failure = reason;
    attempt->retry_at = dial->engine->now + backoff_of(attempt, reason);
    attempt->failures++;
    cv_engine_tick_at(dial->engine, attempt->retry_at);

    char text[sizeof dial->detail];
    describe(&attempt->route, detail, text, sizeof text);
    if (attempt->failures == 1)
        cv_debug(dial->engine->log, "dialling failed: %s", text);
    const cv_attempt *best = best_of(dial);
    bool beside_best = cv_address_same_host(&attempt->route.address, &best->route.address);
    if (attempt == best || reason == CV_CLOSE_WRONG_KEY || (beside_best && best->failures == 0))
        memcpy(dial->detail, text, sizeof text);
}

static void try_route(cv_attempt *attempt)
{
    cv_dial *dial = attempt->dial;
    cv_error error;
    bool starved = cv_conn_dial(dial->engine, attempt->route.link, &attempt->route.address,
                                dial->lane, &attempt->conn, &error) != COVEY_OK;
    if (!is_relayed(attempt))
        dial->starved = starved;
    if (starved)
        note_failure(attempt, CV_CLOSE_BROKEN, error.text);
    else
        cv_conn_assign(attempt->conn, &attempt_ops, attempt);
}

static void start_next_route(cv_dial *dial, cv_heat *heat)
{
    if (dial->paused || heat->next == heat->end)
        return;
    heat->next_at = 0;
    cv_engine_tick_soon(dial->engine);
    try_route(&dial->attempts[heat->next++]);
}

static void call_reserves(cv_dial *dial)
{
    if (dial->reserves_called || dial->paused)
        return;
    dial->reserves_called = true;
    start_next_route(dial, &dial->heats[1]);
}

static bool first_heat_is_lost(const cv_dial *dial)
{
    for (int i = 0; i < dial->heats[0].end; i++) {
        const cv_attempt *attempt = &dial->attempts[i];
        if (attempt->failures < (is_local(attempt) ? LOCAL_TRIES : 1) ||
            (is_local(attempt) && attempt->last_failure == CV_CLOSE_REFUSED))
            return false;
    }
    return true;
}

cv_dial *cv_dial_start(cv_engine *engine, const cv_routes *routes, cv_lane lane,
                       const cv_dial_ops *ops, void *owner)
{
    cv_dial *dial = malloc(sizeof *dial + (size_t)routes->count * sizeof(cv_attempt));
    if (!dial)
        return NULL;
    int first = 0;
    while (first < routes->count && !routes->at[first].in_reserve)
        first++;
    *dial = (cv_dial){.engine = engine,
                      .ops = ops,
                      .owner = owner,
                      .lane = lane,
                      .head_start = HEAD_START,
                      .heats = {{.end = first}, {.next = first, .end = routes->count}},
                      .count = routes->count};
    for (int i = 0; i < routes->count; i++)
        dial->attempts[i] =
            (cv_attempt){.dial = dial, .route = routes->at[i], .retry_at = CV_NEVER};
    if (routes->count > 0)
        describe(&routes->at[best_of(dial) - dial->attempts], "no answer", dial->detail,
                 sizeof dial->detail);
    else
        snprintf(dial->detail, sizeof dial->detail,
                 "it offers no address that leads to it from here");
    cv_list_append(&engine->dials, &dial->node);
    start_next_route(dial, &dial->heats[0]);
    return dial;
}

void cv_dial_destroy(cv_dial *dial)
{
    if (!dial)
        return;
    for (int i = 0; i < dial->count; i++) {
        if (dial->attempts[i].conn)
            cv_conn_close(dial->attempts[i].conn);
    }
    cv_list_remove(&dial->node);
    free(dial);
}

cv_conn *cv_dial_claim(cv_attempt *attempt)
{
    cv_conn *conn = attempt->conn;
    attempt->conn = NULL;
    attempt->retry_at = 0;
    return conn;
}

static void on_opened(cv_conn *conn)
{
    cv_attempt *attempt = conn->user;
    attempt->dial->ops->opened(attempt);
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    cv_attempt *attempt = conn->user;
    attempt->dial->ops->answered(attempt, arrival);
}

static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    cv_attempt *attempt = conn->user;
    cv_dial *dial = attempt->dial;
    note_failure(attempt, reason, detail);
    if (attempt->failures == 1)
        start_next_route(dial, &dial->heats[attempt->route.in_reserve]);
    if (first_heat_is_lost(dial))
        call_reserves(dial);
    dial->ops->failed(attempt);
}

static const cv_conn_ops attempt_ops = {
    .opened = on_opened, .arrived = on_arrived, .closed = on_closed};

void cv_dial_reject(cv_attempt *attempt, cv_close_reason reason, const char *detail)
{
    cv_conn *conn = attempt->conn;
    cv_conn_close(conn);
    on_closed(conn, reason, detail);
}

bool cv_dial_refused(const cv_dial *dial, const cv_address *known)
{
    int routes = 0, refused = 0, dead_ends = 0, known_routes = 0, known_refused = 0;
    for (int i = 0; i < dial->count; i++) {
        const cv_attempt *attempt = &dial->attempts[i];
        if (is_relayed(attempt))
            continue;
        cv_close_reason reason = attempt->failures ? attempt->last_failure : CV_CLOSE_BROKEN;
        bool absent = reason == CV_CLOSE_REFUSED || reason == CV_CLOSE_WRONG_KEY;
        bool is_known = cv_address_same_host(&attempt->route.address, known);
        if (is_local(attempt) && absent)
            return true;
        routes++;
        refused += absent && !attempt->route.doubtful;
        dead_ends += reason != CV_CLOSE_BROKEN;
        known_routes += is_known;
        known_refused += is_known && absent;
    }
    if (known_routes > 0)
        return known_refused == known_routes;
    return refused > 0 && dead_ends == routes;
}

void cv_dial_forget_refusals(cv_dial *dial)
{
    for (int i = 0; i < dial->count; i++) {
        cv_attempt *attempt = &dial->attempts[i];
        if (attempt->last_failure == CV_CLOSE_REFUSED && !is_local(attempt))
            attempt->last_failure = CV_CLOSE_BROKEN; /* which says nothing of the peer */
    }
}

bool cv_dial_exhausted(const cv_dial *dial)
{
    for (int i = 0; i < dial->count; i++) {
        const cv_attempt *attempt = &dial->attempts[i];
        if (!is_relayed(attempt) &&
            (attempt->failures == 0 || attempt->last_failure == CV_CLOSE_BROKEN))
            return false;
    }
    return true;
}

bool cv_dial_awaits_relay(const cv_dial *dial)
{
    for (int i = 0; i < dial->count; i++) {
        if (is_relayed(&dial->attempts[i]) && dial->attempts[i].failures == 0)
            return true;
    }
    return false;
}

static void tick_heat(cv_dial *dial, cv_heat *heat)
{
    if (heat->next == heat->end)
        return;
    if (heat->next_at == 0)
        heat->next_at = dial->engine->now + dial->head_start;
    if (cv_engine_due(dial->engine, heat->next_at))
        start_next_route(dial, heat);
}

/* Relays get time to find a way round one that is quiet. A local socket is never merely slow. */
static cv_time first_heat_time(const cv_dial *dial)
{
    const cv_attempt *first = &dial->attempts[0];
    if (is_local(first))
        return 0;
    return cv_route_patience(dial->engine) * (is_relayed(first) ? 2 : 1);
}

static void tick(cv_dial *dial)
{
    cv_engine *engine = dial->engine;
    for (int i = 0; i < dial->count; i++) {
        cv_attempt *attempt = &dial->attempts[i];
        if (!attempt->conn && cv_engine_due(engine, attempt->retry_at))
            try_route(attempt);
    }
    tick_heat(dial, &dial->heats[0]);
    if (dial->reserves_called) {
        tick_heat(dial, &dial->heats[1]);
    } else if (dial->heats[1].next < dial->count) {
        if (dial->reserves_at == 0)
            dial->reserves_at = cv_deadline(engine->now, first_heat_time(dial));
        if (first_heat_is_lost(dial) || cv_engine_due(engine, dial->reserves_at))
            call_reserves(dial);
    }
}

void cv_dials_tick(cv_engine *engine)
{
    CV_LIST_EACH (node, &engine->dials) {
        cv_dial *dial = CV_CONTAINER(node, cv_dial, node);
        if (!dial->paused)
            tick(dial);
    }
}
