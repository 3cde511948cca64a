#include "member/line.h"

#include <stdlib.h>

/* In terms. A seed that thousands dial at once is slow, and to start afresh makes that worse. */
#define LONGEST_PATIENCE 8

void cv_line_init(cv_line *line, cv_engine *engine, const cv_routes *routes, const cv_plea *ask)
{
    *line =
        (cv_line){.engine = engine, .ask = ask, .routes = *routes, .patience = cv_term(engine) / 2};
    cv_engine_tick_at(engine, engine->now);
}

void cv_line_close(cv_line *line)
{
    cv_dial_destroy(line->dial);
    if (line->conn)
        cv_conn_close(line->conn);
    line->dial = NULL;
    line->conn = NULL;
    line->told = false;
}

static void announce(cv_line *line)
{
    cv_engine_tick_at(line->engine, line->engine->now);
}

void cv_line_speak(cv_line *line)
{
    if (!line->conn)
        return;
    cv_plea_send(line->conn, line->ask);
    line->asked_at = line->engine->now;
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    cv_line *line = conn->user;
    cv_reader reader = cv_arrival_reader(arrival);
    announce(line);
    if (arrival->frame.type == CV_FRAME_REFUSE) {
        cv_error_get(&reader, &line->fault);
        cv_line_close(line);
    } else if (cv_tell_read(arrival, &line->tell)) {
        line->told = true;
        line->heard_at = 0; /* the tick knows the time */
        line->fault.status = COVEY_OK;
    } else {
        cv_line_close(line);
    }
}

static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    cv_line *line = conn->user;
    if (reason == CV_CLOSE_WRONG_KEY)
        cv_error_set(&line->fault, COVEY_ERR_AUTH, COVEY_NO_PEER, "%s", detail);
    line->conn = NULL;
    line->told = false;
    announce(line);
}

static void on_opened(cv_attempt *attempt)
{
    static const cv_conn_ops ops = {.arrived = on_arrived, .closed = on_closed};
    cv_line *line = attempt->dial->owner;
    cv_conn *conn = cv_dial_claim(attempt);
    line->reached_at = attempt->route.address;
    cv_line_close(line);
    line->conn = conn;
    line->refused = false;
    line->heard_at = 0;
    cv_conn_assign(conn, &ops, line);
    cv_line_speak(line);
    announce(line);
}

static void on_failed(cv_attempt *attempt)
{
    cv_line *line = attempt->dial->owner;
    if (attempt->last_failure == CV_CLOSE_WRONG_KEY) {
        cv_error_set(&line->fault, COVEY_ERR_AUTH, COVEY_NO_PEER, "%s", attempt->dial->detail);
    } else if (attempt->last_failure == CV_CLOSE_REFUSED &&
               cv_address_same_host(&attempt->route.address, &line->routes.at[0].address)) {
        /* One link's word is enough, because a firewall may drop the other's for ever. */
        line->refused = true;
        line->fault.status = COVEY_OK;
    } else {
        return;
    }
    announce(line);
}

static void dial(cv_line *line)
{
    static const cv_dial_ops ops = {.opened = on_opened, .failed = on_failed};
    line->dialled_at = line->heard_at = line->engine->now;
    line->dial = cv_dial_start(line->engine, &line->routes, CV_LANE_CONTROL, &ops, line);
    if (!line->dial)
        cv_engine_out_of_memory(line->engine);
    cv_engine_tick_soon(line->engine);
}

void cv_line_tick(cv_line *line)
{
    cv_engine *engine = line->engine;
    cv_time term = cv_term(engine), beat = term / CV_ASKS_PER_TERM;
    if (line->heard_at == 0)
        line->heard_at = engine->now;
    /* A host that has restarted does not answer an old connection, or does so late. */
    if ((line->conn || line->dial) && cv_engine_due(engine, line->heard_at + line->patience)) {
        if (!line->refused && !line->is_hasty)
            line->patience = cv_min(2 * line->patience, LONGEST_PATIENCE * term);
        cv_line_close(line);
    }
    if (line->conn && cv_engine_due(engine, line->asked_at + beat)) {
        cv_line_speak(line);
        cv_engine_tick_at(engine, engine->now + beat);
    } else if (!line->conn && !line->dial &&
               (line->dialled_at == 0 || cv_engine_due(engine, line->dialled_at + beat))) {
        dial(line);
    }
}

const cv_tell *cv_line_answer(const cv_line *line)
{
    bool recent = line->heard_at == 0 || line->engine->now - line->heard_at < cv_term(line->engine);
    return line->told && recent ? &line->tell : NULL;
}

cv_line *cv_probe_create(cv_engine *engine, const cv_contact *contact)
{
    static const cv_plea watch = {.purpose = CV_PURPOSE_WATCH};
    cv_line *probe = malloc(sizeof *probe);
    cv_routes routes;
    cv_contact_routes(contact, engine, &routes);
    if (probe)
        cv_line_init(probe, engine, &routes, &watch);
    return probe;
}

void cv_probe_destroy(cv_line *probe)
{
    if (probe)
        cv_line_close(probe);
    free(probe);
}

bool cv_probe_found_gone(const cv_line *probe, uint64_t nonce)
{
    return probe->refused || probe->fault.status != COVEY_OK ||
           (probe->told && probe->tell.nonce != nonce);
}
