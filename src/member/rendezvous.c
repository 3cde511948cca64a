#include "member/rendezvous.h"

#include "member/seed.h"

static cv_rendezvous *rendezvous_of(cv_engine *engine)
{
    return CV_CONTAINER(engine, cv_rendezvous, engine);
}

static covey_status check_guest(const cv_engine *engine, const cv_arrival *first, cv_error *why)
{
    cv_join join;
    if (first->frame.type == CV_FRAME_INSPECT)
        return cv_fail(why, COVEY_ERR_CONFIG, "a stand-alone seed listens there, and is no member");
    if (first->frame.type != CV_FRAME_JOIN) {
        return cv_fail(why, COVEY_ERR_CONFIG,
                       "a stand-alone seed listens there: name it in the setting seed, and leave "
                       "rank and join unset");
    }
    CV_TRY(cv_join_read(engine, first, &join, why));
    if (join.wants_rank || join.has_cards)
        return cv_blame(why, COVEY_ERR_PEER_LOST, 0, "a stand-alone seed has taken rank 0's port");
    return COVEY_OK;
}

static void on_guest(cv_engine *engine, cv_conn *conn, const cv_arrival *first)
{
    cv_voter *voter = &rendezvous_of(engine)->voter;
    cv_error why;
    if (first->frame.type == CV_FRAME_ASK) {
        cv_voter_admit(voter, conn, first);
    } else if (check_guest(engine, first, &why) == COVEY_OK) {
        cv_voter_direct(voter, conn);
    } else {
        cv_warn(engine->log, "turned a caller away: %s", why.text);
        cv_conn_refuse(conn, &why);
    }
}

static void on_wrong_key(cv_engine *engine, const cv_address *caller)
{
    cv_log_wrong_key(engine->log, caller, &rendezvous_of(engine)->wrong_keys);
}

static void on_tick(cv_engine *engine)
{
    cv_voter_tick(&rendezvous_of(engine)->voter);
}

void cv_rendezvous_start(cv_rendezvous *rendezvous, const cv_job_config *config)
{
    /* The other hooks are about peers and shared memory, and it has neither. */
    static const cv_engine_hooks hooks = {
        .guest = on_guest, .wrong_key = on_wrong_key, .tick = on_tick};
    cv_engine *engine = &rendezvous->engine;
    memset(rendezvous, 0, sizeof *rendezvous);
    cv_engine_init(engine, config->settings, config->log, config->links, &hooks, config->now);
    cv_job_write_card(&engine->self, config);
    cv_voter_init(&rendezvous->voter, engine, &rendezvous->votes, true);
    cv_engine_tick_soon(engine);
}

void cv_rendezvous_destroy(cv_rendezvous *rendezvous)
{
    cv_voter_destroy(&rendezvous->voter);
    cv_engine_destroy(&rendezvous->engine);
}
