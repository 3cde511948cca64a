#include "member/voter.h"

#include <stdlib.h>

#include "base/hash.h"

/* In terms. A rank that is being directed says nothing more, and dials again after this. */
#define LONGEST_HOLD 8

struct cv_caller {
    cv_list node;
    cv_voter *voter;
    cv_conn *conn;
    bool has_fixed_rank;
    uint64_t first_ask, last_ask;
    cv_time came_at; /* 0 until a tick has seen it */

    /* From its last ask. */
    cv_purpose purpose;
    cv_contact contact;
    cv_time stamp;
    uint64_t abandoned;
    uint32_t abandoned_size;
};

void cv_voter_init(cv_voter *voter, cv_engine *engine, cv_votes *votes, bool stands_alone)
{
    *voter = (cv_voter){.engine = engine,
                        .votes = votes,
                        .stands_alone = stands_alone,
                        .started_at = engine->now,
                        .heard_at = engine->now};
    cv_list_init(&voter->callers);
    if (votes && votes->port != engine->self.port)
        *votes = (cv_votes){.port = engine->self.port};
}

static cv_caller *caller_at(cv_list *node)
{
    return CV_CONTAINER(node, cv_caller, node);
}

static void forget(cv_caller *caller)
{
    cv_voter *voter = caller->voter;
    if (voter->holder == caller)
        voter->holder = NULL;
    cv_list_remove(&caller->node);
    free(caller);
    cv_engine_tick_soon(voter->engine);
}

/* A line dials again at every beat, for as long as its job runs; so a repeat is not logged. */
static void turn_away(cv_caller *caller, const cv_error *why)
{
    cv_voter *voter = caller->voter;
    uint64_t refusal = cv_hash_bytes(0, why->text, strlen(why->text));
    if (refusal != voter->last_refusal)
        cv_warn(voter->engine->log, "turned a caller away: %s", why->text);
    voter->last_refusal = refusal;
    cv_conn_refuse(caller->conn, why);
    forget(caller);
}

void cv_voter_destroy(cv_voter *voter)
{
    CV_LIST_EACH (node, &voter->callers) {
        cv_conn_close(caller_at(node)->conn);
        forget(caller_at(node));
    }
    cv_vigil_end(&voter->vigil);
}

static bool may_vote(const cv_voter *voter)
{
    return voter->votes && voter->standing == CV_NOT_YET_A_MEMBER;
}

/* ---- Answers --------------------------------------------------------------------------------- */

static cv_stance stance_of(const cv_voter *voter)
{
    if (voter->standing != CV_NOT_YET_A_MEMBER)
        return voter->standing == CV_IS_A_MEMBER ? CV_STANCE_RUNNING : CV_STANCE_RETIRED;
    if (!voter->votes)
        return CV_STANCE_ABSTAINS;
    if (voter->holder && voter->holder->purpose == CV_PURPOSE_CLAIM)
        return CV_STANCE_GATHERING;
    if (voter->votes->record.count > 0)
        return voter->job_runs ? CV_STANCE_RUNNING : CV_STANCE_HOLDING;
    if (!voter->votes->has_waited)
        return CV_STANCE_FRESH;
    if (!voter->holder)
        return CV_STANCE_FREE;
    return voter->holder->purpose == CV_PURPOSE_BID ? CV_STANCE_PROMISED : CV_STANCE_GATHERING;
}

static void describe(const cv_voter *voter, cv_tell *tell)
{
    *tell = (cv_tell){.stance = stance_of(voter),
                      .nonce = voter->engine->self.nonce,
                      .stands_alone = voter->stands_alone,
                      .is_member = voter->standing == CV_IS_A_MEMBER,
                      .round = voter->votes ? voter->votes->round : 0,
                      .seekers = voter->seekers};
    if (voter->holder)
        tell->holder = voter->holder->contact;
    if (tell->is_member)
        cv_record_describe(voter->engine, &tell->record);
    else if (tell->stance >= CV_STANCE_HOLDING && voter->votes)
        tell->record = voter->votes->record;
}

static void answer(const cv_caller *caller, cv_tell *tell)
{
    tell->stamp = caller->stamp;
    /* A fixed rank must not be sent to a gatherer that deals ranks. */
    const cv_caller *holder = caller->voter->holder;
    if (caller->has_fixed_rank && !(holder && holder->purpose == CV_PURPOSE_CLAIM)) {
        cv_tell nothing = {.nonce = tell->nonce, .stands_alone = tell->stands_alone};
        cv_tell_send(caller->conn, &nothing);
    } else {
        cv_tell_send(caller->conn, tell);
    }
}

static void spread_news(cv_voter *voter)
{
    cv_tell tell;
    describe(voter, &tell);
    uint64_t news = cv_hash_word(cv_hash_word(tell.stance, tell.holder.nonce), tell.record.id);
    if (news == voter->last_news)
        return;
    voter->last_news = news;
    CV_LIST_EACH (node, &voter->callers)
        answer(caller_at(node), &tell);
}

/* ---- Questions ------------------------------------------------------------------------------- */

static void take_bid(cv_voter *voter, cv_caller *caller, const cv_plea *ask)
{
    cv_votes *votes = voter->votes;
    const cv_caller *holder = voter->holder;
    if (votes->record.count > 0) {
        voter->just_heard |=
            ask->purpose == CV_PURPOSE_COMMIT && ask->record.id == votes->record.id;
        return;
    }
    bool taken =
        holder && holder->purpose != CV_PURPOSE_BID && holder->contact.nonce != ask->caller.nonce;
    if (!votes->has_waited || taken ||
        cv_ballot_below(ask->round, ask->caller.nonce, votes->round, votes->bidder))
        return;
    votes->round = ask->round;
    votes->bidder = ask->caller.nonce;
    voter->holder = caller;
    if (ask->purpose == CV_PURPOSE_COMMIT) {
        votes->record = ask->record;
        voter->just_heard = true;
        voter->job_runs = false;
    }
}

/* A job that runs outranks one that may never have existed. */
static void take_report(cv_voter *voter, const cv_record *report)
{
    cv_record *record = &voter->votes->record;
    bool same = record->count > 0 && record->id == report->id;
    if (!same && voter->job_runs)
        return;
    if (!voter->job_runs)
        cv_info(voter->engine->log, "job \"%s\" runs", voter->engine->settings->job);
    if (!same || report->epoch >= record->epoch)
        *record = *report;
    voter->job_runs = voter->just_heard = true;
}

static bool has_reporter(cv_voter *voter)
{
    CV_LIST_EACH (node, &voter->callers) {
        if (caller_at(node)->purpose == CV_PURPOSE_REPORT)
            return true;
    }
    return false;
}

/* A rival is believed only if it has spoken since this caller came: it may just have died. */
static covey_status take_claim(cv_voter *voter, cv_caller *caller, cv_error *why)
{
    const cv_caller *holder = voter->holder;
    if (!voter->stands_alone && caller->contact.nonce != voter->engine->self.nonce) {
        return cv_blame(why, COVEY_ERR_CONFIG, 0, "pid %u on %s listens there, and is not a seed",
                        voter->engine->self.host.pid, voter->engine->self.host.name);
    }
    if (holder && holder->contact.nonce != caller->contact.nonce) {
        if (holder->last_ask > caller->first_ask)
            return cv_blame(why, COVEY_ERR_CONFIG, 0, "rank 0 is claimed twice");
    } else if (voter->stands_alone && !has_reporter(voter)) {
        voter->holder = caller;
    }
    return COVEY_OK;
}

static covey_status take_ask(cv_caller *caller, const cv_arrival *arrival, cv_error *why)
{
    cv_voter *voter = caller->voter;
    cv_plea ask;
    CV_TRY(cv_plea_read(voter->engine, arrival, &ask, why));
    caller->last_ask = ++voter->asks;
    caller->has_fixed_rank = ask.purpose == CV_PURPOSE_CLAIM;
    caller->purpose = ask.purpose;
    caller->contact = ask.caller;
    caller->stamp = ask.stamp;
    caller->abandoned = ask.abandoned;
    caller->abandoned_size = ask.abandoned_size;
    if (ask.purpose == CV_PURPOSE_CLAIM)
        return take_claim(voter, caller, why);

    bool bids = ask.purpose != CV_PURPOSE_WATCH && ask.purpose != CV_PURPOSE_REPORT;
    if (!bids && voter->holder == caller)
        voter->holder = NULL;
    if (may_vote(voter) && bids)
        take_bid(voter, caller, &ask);
    else if (may_vote(voter) && ask.purpose == CV_PURPOSE_REPORT)
        take_report(voter, &ask.record);
    return COVEY_OK;
}

static void greet(cv_caller *caller, cv_time lifetime)
{
    cv_tell tell;
    describe(caller->voter, &tell);
    answer(caller, &tell);
    cv_conn_expire(caller->conn, lifetime);
}

static void on_ask(cv_caller *caller, const cv_arrival *arrival)
{
    cv_error why;
    if (take_ask(caller, arrival, &why) == COVEY_OK)
        greet(caller, cv_term(caller->voter->engine));
    else
        turn_away(caller, &why);
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    on_ask(conn->user, arrival);
}

static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    (void)reason;
    (void)detail;
    forget(conn->user);
}

static cv_caller *receive(cv_voter *voter, cv_conn *conn)
{
    static const cv_conn_ops ops = {.arrived = on_arrived, .closed = on_closed};
    cv_caller *caller = malloc(sizeof *caller);
    if (!caller) {
        cv_conn_close(conn);
        return NULL;
    }
    *caller = (cv_caller){.voter = voter, .conn = conn, .first_ask = ++voter->asks};
    cv_list_append(&voter->callers, &caller->node);
    cv_conn_assign(conn, &ops, caller);
    return caller;
}

void cv_voter_admit(cv_voter *voter, cv_conn *conn, const cv_arrival *ask)
{
    cv_caller *caller = receive(voter, conn);
    if (caller)
        on_ask(caller, ask);
}

void cv_voter_direct(cv_voter *voter, cv_conn *conn)
{
    cv_caller *caller = receive(voter, conn);
    if (!caller)
        return;
    caller->has_fixed_rank = true;
    greet(caller, LONGEST_HOLD * cv_term(voter->engine));
}

/* ---- Time ------------------------------------------------------------------------------------ */

static bool was_abandoned(cv_voter *voter)
{
    uint32_t founders = 0;
    CV_LIST_EACH (node, &voter->callers) {
        const cv_caller *caller = caller_at(node);
        if (caller->abandoned_size > 0 && caller->abandoned == voter->votes->record.id &&
            ++founders > caller->abandoned_size / 2)
            return true;
    }
    return false;
}

static bool has_ended(cv_voter *voter)
{
    cv_engine *engine = voter->engine;
    cv_finding finding = CV_FINDING_NONE;
    /* Not left until somebody asks: by then the hosts that could tell may have been shut down. */
    if (has_reporter(voter) || (voter->holder && voter->holder->purpose == CV_PURPOSE_COMMIT))
        cv_vigil_end(&voter->vigil);
    else
        finding = cv_vigil_keep(&voter->vigil, engine, &voter->votes->record);
    if (finding == CV_FINDING_RUNS || voter->just_heard)
        voter->heard_at = engine->now;
    voter->just_heard = false;

    cv_time silent_from = voter->heard_at + cv_term(engine);
    bool silent = cv_engine_due(engine, silent_from);
    if (silent || finding != CV_FINDING_NONE)
        voter->job_runs = finding == CV_FINDING_RUNS;
    if (silent && engine->settings->quorum == CV_QUORUM_ANY &&
        cv_engine_due(engine, silent_from + engine->settings->dead_after))
        return true;
    return (silent && finding == CV_FINDING_ENDED) || (!voter->job_runs && was_abandoned(voter));
}

/* The last job's members may only be slow to close. */
static void turn_away_fixed_ranks(cv_voter *voter)
{
    cv_engine *engine = voter->engine;
    cv_error why;
    cv_error_set(&why, COVEY_ERR_CONFIG, COVEY_NO_PEER,
                 "job \"%s\" has already formed; to join it, leave the setting rank unset",
                 engine->settings->job);
    CV_LIST_EACH (node, &voter->callers) {
        cv_caller *caller = caller_at(node);
        if (caller->came_at == 0)
            caller->came_at = engine->now;
        if (caller->has_fixed_rank && caller != voter->holder && voter->job_runs &&
            voter->heard_at > caller->came_at + cv_term(engine))
            turn_away(caller, &why);
    }
}

/* A probe does not say who it is. */
static void count_seekers(cv_voter *voter)
{
    voter->seekers = 0;
    CV_LIST_EACH (node, &voter->callers) {
        const cv_caller *caller = caller_at(node);
        voter->seekers += caller->contact.nonce != 0 && caller->purpose <= CV_PURPOSE_GATHER;
    }
}

void cv_voter_tick(cv_voter *voter)
{
    cv_engine *engine = voter->engine;
    cv_votes *votes = voter->votes;
    if (may_vote(voter) && !votes->has_waited)
        votes->has_waited = cv_engine_due(engine, voter->started_at + cv_term(engine));
    if (may_vote(voter) && votes->record.count > 0 && has_ended(voter)) {
        cv_info(engine->log, "job \"%s\" has ended", engine->settings->job);
        votes->record.count = 0;
        voter->job_runs = false;
    }
    if (!may_vote(voter) || votes->record.count == 0)
        cv_vigil_end(&voter->vigil);
    if (cv_list_empty(&voter->callers))
        return;
    count_seekers(voter);
    spread_news(voter);
    turn_away_fixed_ranks(voter);
}
