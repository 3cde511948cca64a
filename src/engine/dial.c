#include "engine/dial.h"

#include <stdio.h>
#include <stdlib.h>

#define HEAD_START (200 * CV_MILLISECOND)
#define FIRST_BACKOFF CV_MILLISECOND
#define LONGEST_BACKOFF (200 * CV_MILLISECOND)

static const cv_conn_ops attempt_ops;

static void describe(const cv_route *route, const char *outcome, char *text, size_t capacity)
{
    if (route->link->kind == CV_LINK_SHM)
        snprintf(text, capacity, "its local socket: %s", outcome);
    else
        snprintf(text, capacity, "%s to %s: %s", cv_link_kind_name(route->link->kind),
                 cv_address_format(&route->address).text, outcome);
}

static void note_failure(cv_attempt *attempt, cv_close_reason reason, const char *detail)
{
    cv_dial *dial = attempt->dial;
    cv_time backoff = FIRST_BACKOFF << cv_min(attempt->failures++, 16);
    attempt->conn = NULL;
    attempt->last_failure = reason;
    attempt->retry_at = dial->engine->now + cv_min(backoff, LONGEST_BACKOFF);
    cv_engine_tick_at(dial->engine, attempt->retry_at);

    char text[sizeof dial->detail];
    describe(&attempt->route, detail, text, sizeof text);
    if (attempt->failures == 1)
        cv_debug(dial->engine->log, "dialling failed: %s", text);
    /* The best address tells the most: a last resort may not even lead to the right host. */
    const cv_attempt *best = &dial->attempts[0];
    bool beside_best = cv_address_same_host(&attempt->route.address, &best->route.address);
    if (attempt == best || reason == CV_CLOSE_WRONG_KEY || (beside_best && best->failures == 0))
        memcpy(dial->detail, text, sizeof text);
}

static void try_route(cv_attempt *attempt)
{
    cv_dial *dial = attempt->dial;
    cv_error error;
    dial->starved = cv_conn_dial(dial->engine, attempt->route.link, &attempt->route.address,
                                 dial->lane, &attempt->conn, &error) != COVEY_OK;
    if (dial->starved)
        note_failure(attempt, CV_CLOSE_BROKEN, error.text);
    else
        cv_conn_assign(attempt->conn, &attempt_ops, attempt);
}

static void start_next_route(cv_dial *dial)
{
    if (dial->paused || dial->started == dial->count)
        return;
    dial->head_start = 0;
    cv_engine_tick_soon(dial->engine);
    try_route(&dial->attempts[dial->started++]);
}

cv_dial *cv_dial_start(cv_engine *engine, const cv_routes *routes, cv_lane lane,
                       const cv_dial_ops *ops, void *owner)
{
    cv_dial *dial = malloc(sizeof *dial + (size_t)routes->count * sizeof(cv_attempt));
    if (!dial)
        return NULL;
    *dial = (cv_dial){
        .engine = engine, .ops = ops, .owner = owner, .lane = lane, .count = routes->count};
    if (routes->count > 0)
        describe(&routes->at[0], "no answer", dial->detail, sizeof dial->detail);
    else
        snprintf(dial->detail, sizeof dial->detail,
                 "it offers no address that leads to it from here");
    for (int i = 0; i < routes->count; i++)
        dial->attempts[i] =
            (cv_attempt){.dial = dial, .route = routes->at[i], .retry_at = CV_NEVER};
    cv_list_append(&engine->dials, &dial->node);
    start_next_route(dial);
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
        start_next_route(dial);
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
    int refused = 0, dead_ends = 0, known_routes = 0, known_refused = 0;
    for (int i = 0; i < dial->count; i++) {
        const cv_attempt *attempt = &dial->attempts[i];
        cv_close_reason reason = attempt->failures ? attempt->last_failure : CV_CLOSE_BROKEN;
        bool absent = reason == CV_CLOSE_REFUSED || reason == CV_CLOSE_WRONG_KEY;
        bool is_known = cv_address_same_host(&attempt->route.address, known);
        refused += absent && !attempt->route.doubtful;
        dead_ends += reason != CV_CLOSE_BROKEN;
        known_routes += is_known;
        known_refused += is_known && absent;
    }
    if (known_routes > 0)
        return known_refused == known_routes;
    return refused > 0 && dead_ends == dial->count;
}

static void tick(cv_dial *dial)
{
    cv_engine *engine = dial->engine;
    for (int i = 0; i < dial->started; i++) {
        cv_attempt *attempt = &dial->attempts[i];
        if (!attempt->conn && cv_engine_due(engine, attempt->retry_at))
            try_route(attempt);
    }
    if (dial->started == dial->count)
        return;
    if (dial->head_start == 0)
        dial->head_start = engine->now + HEAD_START;
    if (cv_engine_due(engine, dial->head_start))
        start_next_route(dial);
}

void cv_dials_tick(cv_engine *engine)
{
    CV_LIST_EACH (node, &engine->dials) {
        cv_dial *dial = CV_CONTAINER(node, cv_dial, node);
        if (!dial->paused)
            tick(dial);
    }
}
