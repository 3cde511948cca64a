#include "member/joiner.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/dial.h"
#include "member/door.h"
#include "member/view.h"

#define MOST_NAMED (CV_LIST_HOSTS * 2)

/* Of each member that it is referred to. */
#define ADDRESSES_PER_REFERRAL 2

#define PAUSE (20 * CV_MILLISECOND)

/* One race has room for only some of the addresses. */
#define RACE_LIMIT (2 * CV_SECOND)

struct cv_joiner {
    cv_job *job;
    int named, count; /* of `addresses`: those that the user gave, and with the referrals */
    cv_address addresses[MOST_NAMED + 1 + CV_DOOR_REFERRALS * ADDRESSES_PER_REFERRAL];
    int first; /* in the next race */

    cv_dial *dial;
    cv_conn *conn;
    int reached;     /* the address of `conn` */
    bool in_lobby;   /* its member has answered */
    char fault[200]; /* why the last try failed */

    /* Each is 0 until a tick has followed its event. */
    cv_time began_at, adrift_since;
    cv_time step_at; /* the last dial, word or hang-up */
    cv_time spoke_at;
};

static void hang_up(cv_joiner *joiner)
{
    cv_dial_destroy(joiner->dial);
    if (joiner->conn)
        cv_conn_close(joiner->conn);
    joiner->dial = NULL;
    joiner->conn = NULL;
    joiner->in_lobby = false;
    joiner->step_at = 0;
    cv_engine_tick_soon(&joiner->job->engine);
}

void cv_joiner_stop(cv_job *job)
{
    if (!job->joiner)
        return;
    hang_up(job->joiner);
    free(job->joiner);
    job->joiner = NULL;
    job->engine.joining = false;
}

static void fail(cv_joiner *joiner, int address, cv_error *why)
{
    cv_job *job = joiner->job;
    cv_error_set(why, why->status, why->rank, "cannot join %s: %s",
                 cv_address_format(&joiner->addresses[address]).text, why->text);
    cv_joiner_stop(job);
    cv_formation_fail(&job->formation, why);
}

static void move_on(cv_joiner *joiner, const char *fault)
{
    snprintf(joiner->fault, sizeof joiner->fault, "%s", fault);
    joiner->first = joiner->reached + 1;
    hang_up(joiner);
}

/* ---- In the lobby ---------------------------------------------------------------------------- */

bool cv_joiner_is_in_lobby(const cv_job *job)
{
    return job->joiner && job->joiner->in_lobby;
}

static void take_word(cv_joiner *joiner, cv_reader *reader)
{
    cv_engine *engine = &joiner->job->engine;
    engine->next_id = cv_get_u32(reader);
    if (!joiner->in_lobby) {
        cv_info(engine->log, "waiting to be admitted, at %s",
                cv_address_format(&joiner->addresses[joiner->reached]).text);
    }
    joiner->in_lobby = true;
    joiner->step_at = joiner->adrift_since = 0;
    joiner->count = joiner->named;
    /* A member that it was referred to may be the last that runs, and does not name itself. */
    if (joiner->reached >= joiner->named) {
        joiner->addresses[joiner->count] = joiner->addresses[joiner->reached];
        joiner->reached = joiner->count++;
    }
    for (int i = 0; i < CV_DOOR_REFERRALS && reader->left > 0; i++) {
        uint8_t bytes[CV_CARD_BYTES];
        cv_card card;
        cv_get_bytes(reader, bytes, sizeof bytes);
        if (!cv_card_decode(bytes, &card))
            break;
        for (int at = 0; at < card.address_count && at < ADDRESSES_PER_REFERRAL; at++)
            joiner->addresses[joiner->count++] = card.addresses[at];
    }
    cv_engine_tick_soon(engine);
}

static void enter(cv_joiner *joiner, cv_reader *reader)
{
    cv_job *job = joiner->job;
    cv_error why;
    if (cv_view_import(job, reader, &why) != COVEY_OK) {
        fail(joiner, joiner->reached, &why);
        return;
    }
    job->joined = true;
    job->suspicion.forming_at = 0;
    cv_joiner_stop(job);
    cv_formation_connect(&job->formation);
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    cv_joiner *joiner = conn->user;
    cv_reader reader = cv_arrival_reader(arrival);
    cv_error why;
    if (arrival->frame.type == CV_FRAME_LOBBY) {
        take_word(joiner, &reader);
    } else if (arrival->frame.type == CV_FRAME_ADMITTED) {
        enter(joiner, &reader);
    } else if (arrival->frame.type != CV_FRAME_REFUSE) {
        move_on(joiner, "it sent an unexpected frame");
    } else {
        /* A referral may be stale, and lead to another job. */
        cv_error_get(&reader, &why);
        if (joiner->reached < joiner->named)
            fail(joiner, joiner->reached, &why);
        else
            move_on(joiner, why.text);
    }
}

static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    cv_joiner *joiner = conn->user;
    (void)reason;
    joiner->conn = NULL;
    move_on(joiner, joiner->in_lobby ? detail : "what listens there is no member of a running job");
}

/* ---- Finding a member ------------------------------------------------------------------------ */

static int address_of(const cv_joiner *joiner, const cv_attempt *attempt)
{
    const cv_address *tried = &attempt->route.address;
    int at = 0;
    while (at < joiner->count - 1 && !(cv_address_same_host(&joiner->addresses[at], tried) &&
                                       joiner->addresses[at].port == tried->port))
        at++;
    return at;
}

static void on_opened(cv_attempt *attempt)
{
    static const cv_conn_ops ops = {.arrived = on_arrived, .closed = on_closed};
    cv_joiner *joiner = attempt->dial->owner;
    cv_conn *conn = cv_dial_claim(attempt);
    joiner->reached = address_of(joiner, attempt);
    hang_up(joiner);
    joiner->conn = conn;
    cv_conn_assign(conn, &ops, joiner);
    conn->payload_limit = CV_VIEW_BYTES;

    const cv_settings *settings = conn->engine->settings;
    cv_card card = conn->engine->self;
    card.position =
        cv_settings_has(settings, CV_SETTING_RANK) ? (uint32_t)settings->rank : CV_NO_POSITION;
    card.member = (cv_member){0};
    uint8_t payload[CV_JOINER_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_joiner_card_put(&writer, &card);
    cv_conn_say(conn, CV_FRAME_KNOCK, payload, writer.used);
}

static void on_failed(cv_attempt *attempt)
{
    cv_joiner *joiner = attempt->dial->owner;
    int address = address_of(joiner, attempt);
    if (attempt->last_failure != CV_CLOSE_WRONG_KEY || address >= joiner->named)
        return;
    cv_error why;
    cv_formation_blame_key(&joiner->job->formation, COVEY_NO_PEER, attempt->dial->detail, &why);
    fail(joiner, address, &why);
}

static void race(cv_joiner *joiner)
{
    static const cv_dial_ops ops = {.opened = on_opened, .failed = on_failed};
    cv_engine *engine = &joiner->job->engine;
    cv_routes routes = {0};
    for (int i = 0; i < joiner->count; i++) {
        cv_routes_add(&routes, engine, &joiner->addresses[(joiner->first + i) % joiner->count],
                      CV_ALL_LINKS, CV_LANE_URGENT, false);
    }
    joiner->step_at = 0;
    joiner->dial = cv_dial_start(engine, &routes, CV_LANE_CONTROL, &ops, joiner);
    cv_engine_tick_soon(engine);
}

void cv_joiner_start(cv_job *job, const cv_address *members, int count)
{
    cv_joiner *joiner = job->joiner = calloc(1, sizeof *joiner);
    if (!joiner) {
        cv_formation_out_of_memory(&job->formation);
        return;
    }
    joiner->job = job;
    joiner->named = joiner->count = count < MOST_NAMED ? count : MOST_NAMED;
    memcpy(joiner->addresses, members, (size_t)joiner->count * sizeof *members);
    job->engine.joining = true;
    job->engine.next_id = 0;
    race(joiner);
}

/* ---- Deadlines ------------------------------------------------------------------------------- */

/* Returns whether it has given up. */
static bool check_limits(cv_joiner *joiner)
{
    cv_engine *engine = &joiner->job->engine;
    const cv_settings *settings = engine->settings;
    cv_time since = joiner->in_lobby ? joiner->began_at : joiner->adrift_since;
    cv_time limit = joiner->in_lobby ? settings->late_timeout : settings->timeout;
    if (!cv_engine_due(engine, cv_deadline(since, limit)))
        return false;
    cv_error why;
    double waited = cv_seconds(engine->now - since);
    if (joiner->in_lobby) {
        cv_error_set(&why, COVEY_ERR_TIMEOUT, COVEY_NO_PEER,
                     "waited %.1f s to be admitted; the job has not called covey_resize, or is at "
                     "its max_size",
                     waited);
    } else {
        cv_error_set(&why, COVEY_ERR_TIMEOUT, COVEY_NO_PEER, "reached no member in %.1f s (%s)",
                     waited,
                     joiner->fault[0] || !joiner->dial ? joiner->fault : joiner->dial->detail);
    }
    fail(joiner, 0, &why);
    return true;
}

static void keep_in_touch(cv_joiner *joiner)
{
    cv_engine *engine = &joiner->job->engine;
    cv_time dead_after = engine->settings->dead_after, interval = dead_after / CV_DOOR_WORDS;
    /* The member may speak less often than this rank would, so silence only starts a new race. */
    if (cv_engine_due(engine, joiner->step_at + dead_after)) {
        move_on(joiner, "it went silent");
    } else if (cv_engine_due(engine, joiner->spoke_at + interval)) {
        joiner->spoke_at = engine->now;
        cv_engine_tick_at(engine, engine->now + interval);
        if (cv_conn_drain(joiner->conn))
            cv_conn_say(joiner->conn, CV_FRAME_LOBBY, NULL, 0);
    }
}

void cv_joiner_tick(cv_job *job)
{
    cv_engine *engine = &job->engine;
    cv_joiner *joiner = job->joiner;
    if (!joiner || job->formation.stage >= CV_STAGE_FAILING) {
        cv_joiner_stop(job);
        return;
    }
    if (joiner->began_at == 0)
        joiner->began_at = engine->now;
    if (joiner->step_at == 0)
        joiner->step_at = engine->now;
    if (joiner->adrift_since == 0 && !joiner->in_lobby)
        joiner->adrift_since = engine->now;
    if (check_limits(joiner))
        return;

    if (joiner->conn) {
        keep_in_touch(joiner);
    } else if (!joiner->dial) {
        if (cv_engine_due(engine, joiner->step_at + PAUSE))
            race(joiner);
    } else if (2 * joiner->count > CV_MAX_ROUTES &&
               cv_engine_due(engine, joiner->step_at + RACE_LIMIT)) {
        joiner->reached = joiner->first + CV_MAX_ROUTES / 2 - 1;
        move_on(joiner, joiner->dial->detail);
    }
}
