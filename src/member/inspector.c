#include "member/inspector.h"

#include "member/findings.h"

/* All of an inspection has a second or so, and a firewall may swallow the first try. */
#define HEAD_START (50 * CV_MILLISECOND)

#define CENSUS_LIMIT (CV_CENSUS_HEAD_BYTES + 2 * (size_t)CV_MAX_RANKS * CV_CENSUS_ENTRY_BYTES)

static void stop(cv_inspector *inspector)
{
    cv_dial_destroy(inspector->dial);
    if (inspector->conn)
        cv_conn_close(inspector->conn);
    inspector->dial = NULL;
    inspector->conn = NULL;
    inspector->done = true;
    inspector->engine.signals++;
}

static void fail(cv_inspector *inspector, covey_status status, const char *why)
{
    cv_error_set(&inspector->error, status, COVEY_NO_PEER, "%s", why);
    stop(inspector);
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    cv_inspector *inspector = conn->user;
    cv_reader reader = cv_arrival_reader(arrival);
    cv_error *error = &inspector->error;
    uint8_t type = arrival->frame.type;
    if (type == CV_FRAME_REFUSE)
        cv_error_get(&reader, error);
    else if (type == CV_FRAME_CENSUS && !inspector->findings)
        inspector->findings = cv_findings_create(&reader, error);
    else if (type == CV_FRAME_PROFILES && inspector->findings)
        cv_findings_add(inspector->findings, &reader);
    else
        cv_error_set(error, COVEY_ERR_SYSTEM, COVEY_NO_PEER, "it sent an unexpected frame");
    if (error->status != COVEY_OK || cv_findings_are_whole(inspector->findings))
        stop(inspector);
}

/* Once the census has come, whatever else is missing is a finding. */
static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    cv_inspector *inspector = conn->user;
    inspector->conn = NULL;
    if (inspector->findings)
        stop(inspector);
    else if (reason == CV_CLOSE_WRONG_KEY)
        fail(inspector, COVEY_ERR_AUTH, detail);
    else
        fail(inspector, COVEY_ERR_PEER_LOST, "it hung up without an answer");
}

static void on_opened(cv_attempt *attempt)
{
    static const cv_conn_ops ops = {.arrived = on_arrived, .closed = on_closed};
    cv_inspector *inspector = attempt->dial->owner;
    cv_conn *conn = inspector->conn = cv_dial_claim(attempt);
    cv_dial_destroy(inspector->dial);
    inspector->dial = NULL;
    cv_conn_assign(conn, &ops, inspector);
    conn->payload_limit = CENSUS_LIMIT;
    uint16_t protocol = CV_PROTOCOL;
    cv_conn_say(conn, CV_FRAME_INSPECT, &protocol, sizeof protocol);
}

static void on_failed(cv_attempt *attempt)
{
    cv_inspector *inspector = attempt->dial->owner;
    if (attempt->last_failure == CV_CLOSE_WRONG_KEY)
        fail(inspector, COVEY_ERR_AUTH, attempt->dial->detail);
    else if (cv_dial_exhausted(attempt->dial))
        fail(inspector, COVEY_ERR_PEER_LOST, attempt->dial->detail);
}

static void on_tick(cv_engine *engine)
{
    cv_inspector *inspector = CV_CONTAINER(engine, cv_inspector, engine);
    if (inspector->done || !cv_engine_due(engine, inspector->deadline))
        return;
    if (!inspector->findings)
        cv_error_set(&inspector->error, COVEY_ERR_TIMEOUT, COVEY_NO_PEER,
                     "no answer; if that member is frozen or behind a firewall, ask another");
    stop(inspector);
}

static void on_guest(cv_engine *engine, cv_conn *conn, const cv_arrival *first)
{
    (void)engine, (void)first;
    cv_conn_close(conn);
}

static void on_wrong_key(cv_engine *engine, const cv_address *caller)
{
    (void)engine, (void)caller;
}

void cv_inspector_start(cv_inspector *inspector, const cv_job_config *config, cv_time limit)
{
    static const cv_engine_hooks hooks = {
        .guest = on_guest, .wrong_key = on_wrong_key, .tick = on_tick};
    static const cv_dial_ops ops = {.opened = on_opened, .failed = on_failed};
    cv_engine *engine = &inspector->engine;
    memset(inspector, 0, sizeof *inspector);
    cv_engine_init(engine, config->settings, config->log, config->links, &hooks, config->now);
    inspector->deadline = config->now + limit;
    cv_engine_tick_at(engine, engine->now);

    cv_routes routes = {0};
    for (int i = 0; i < config->seed_count; i++)
        cv_routes_add(&routes, engine, &config->seeds[i], CV_ALL_LINKS, CV_LANE_URGENT, false);
    inspector->dial = cv_dial_start(engine, &routes, CV_LANE_CONTROL, &ops, inspector);
    if (inspector->dial)
        inspector->dial->head_start = HEAD_START;
    else
        fail(inspector, COVEY_ERR_RESOURCE, "out of memory");
}

covey_status cv_inspector_finish(cv_inspector *inspector, covey_inspection **inspection,
                                 cv_error *error)
{
    if (!inspector->done)
        fail(inspector, COVEY_ERR_ABORTED, "it was cut short");
    cv_engine_destroy(&inspector->engine);
    if (inspector->error.status == COVEY_OK) {
        *inspection = cv_findings_conclude(inspector->findings);
        return COVEY_OK;
    }
    cv_findings_destroy(inspector->findings);
    *error = inspector->error;
    return error->status;
}
