#include "member/suspicion.h"

#include "engine/dial.h"
#include "member/liveness.h"
#include "member/news.h"
#include "member/quorum.h"

#define LONGEST_GRACE (500 * CV_MILLISECOND)

/* Between the proposals of those who notice one loss. */
#define STAGGER (10 * CV_MILLISECOND)

/* When a job ends, its ranks close within about this, and none need be voted out. A large job takes
 * longer, and ballots would hold it up further: each reaches every member, by relays that leave. */
#define FAREWELL_DELAY (100 * CV_MILLISECOND)
#define RANKS_PER_FAREWELL_DELAY 8

cv_time cv_suspicion_grace(const cv_job *job)
{
    return cv_min(job->engine.settings->dead_after / 4, LONGEST_GRACE);
}

static bool is_absent_member(const cv_peer *peer)
{
    return cv_peer_absent(peer) && peer->card->tenure == CV_TENURE_MEMBER;
}

static bool counts_as_lost(const cv_peer *peer)
{
    return !(peer->testimony & CV_TESTIMONY_GOODBYE) &&
           (peer->suspect == CV_SILENT || peer->state == CV_PEER_LOST ||
            (peer->testimony & CV_TESTIMONY_DEBT));
}

/* ---- Raising --------------------------------------------------------------------------------- */

static void spread_loss(cv_job *job, const cv_peer *peer, const cv_error *why)
{
    if (job->engine.self.terms.on_loss == CV_ON_LOSS_ABORT && job->doom.status == COVEY_OK) {
        cv_error_set(&job->doom, COVEY_ERR_ABORTED, why->rank, "the job aborts on a loss, and %s",
                     why->text);
        cv_job_abort_all(job, &job->doom);
    }
    cv_news_of_loss(job, peer->card->member.index, why);
}

void cv_suspicion_confirm(cv_job *job, cv_peer *peer, const cv_error *why)
{
    if (peer->state != CV_PEER_LOST && !peer->cut_off)
        cv_warn(job->engine.log, "%s", why->text);
    spread_loss(job, peer, why);
    cv_peer_drop(peer, CV_PEER_LOST, why);
}

static void suspect(cv_peer *peer, cv_doubt doubt, const cv_error *why)
{
    if (peer->suspect != CV_TRUSTED)
        return;
    cv_info(peer->engine->log, "suspecting a loss: %s", why->text);
    peer->suspect = doubt;
    peer->fate = *why;
    peer->heard = false;
    cv_job_stir(cv_job_of(peer->engine));
}

/* Whether the system itself says that a peer which refuses connections has exited. */
static bool sees_exit(const cv_job *job, const cv_peer *peer)
{
    const cv_card *self = &job->engine.roster[job->engine.self.member.index], *card = peer->card;
    if (job->engine.placed && card->leader == self->leader)
        return true;
    return card->host.network == self->host.network && job->has_exited &&
           job->has_exited(card->host.pid);
}

static void weigh(cv_job *job, cv_peer *peer, cv_doubt doubt, bool exited, const cv_error *why)
{
    cv_engine *engine = &job->engine;
    /* A rank on its way out is refused by members that run, too. */
    if (exited && peer->suspect != CV_SILENT && cv_job_votes(job))
        peer->testimony |= CV_TESTIMONY_GLIMPSE;

    /* A rank that never met this one owed it no goodbye. So it may have left in good order, which
     * is no failure for the ranks that need nothing more from it. */
    bool formed = cv_job_has_formed(job);
    bool may_have_left =
        !peer->met && (doubt == CV_REFUSING || peer->suspect == CV_REFUSING || !formed);
    bool has_say = cv_job_votes(job) && peer->card->tenure == CV_TENURE_MEMBER &&
                   !(peer->testimony & CV_TESTIMONY_GOODBYE);
    if (!has_say || may_have_left) {
        if (!peer->connected && peer->messages_sent > 0 && !peer->cut_off)
            cv_warn(engine->log, "%s, so what was sent to it is lost", why->text);
        /* A firewall may be refusing for it, and may stop. */
        if (has_say && formed && doubt == CV_REFUSING && !exited) {
            suspect(peer, doubt, why);
            peer->cut_off = true;
        } else {
            cv_peer_drop(peer, CV_PEER_LEFT, why);
        }
        return;
    }
    if (peer->met)
        peer->testimony |= CV_TESTIMONY_DEBT;
    if (exited || doubt == CV_FAULTY)
        cv_suspicion_confirm(job, peer, why);
    else
        suspect(peer, doubt, why);
}

/* In a new job, a firewall may refuse a dial before the members that could relay are ready. */
static bool awaits_first_relay(const cv_job *job, const cv_peer *peer)
{
    const cv_engine *engine = &job->engine;
    cv_time since = cv_job_has_formed(job) ? job->suspicion.forming_at
                                           : peer->flows[CV_LANE_CONTROL].failover.quiet_since;
    return !peer->connected && !engine->leaving && engine->view_size >= 3 &&
           (since == 0 || engine->now < since + 2 * cv_route_patience(engine));
}

void cv_suspicion_raise(cv_engine *engine, cv_peer *peer, cv_doubt doubt, const cv_error *why)
{
    cv_job *job = cv_job_of(engine);
    bool exited = doubt == CV_REFUSING && sees_exit(job, peer);
    if (doubt != CV_REFUSING || exited || !awaits_first_relay(job, peer))
        weigh(job, peer, doubt, exited, why);
}

void cv_suspicion_learn_exit(cv_job *job, uint64_t nonce)
{
    cv_engine *engine = &job->engine;
    for (uint32_t place = 0; place < engine->view_size && cv_job_votes(job); place++) {
        const cv_card *card = &engine->roster[engine->view[place]];
        if (card->nonce != nonce || place == engine->self.place)
            continue;
        cv_peer *peer = cv_peer_get(engine, engine->view[place]);
        if (!peer || cv_peer_excused(peer))
            return;
        cv_error why;
        cv_error_set(&why, COVEY_ERR_PEER_LOST, card->rank, "%s has exited, says its launcher",
                     cv_card_name(card).text);
        if (peer->state == CV_PEER_PRESENT)
            weigh(job, peer, CV_REFUSING, true, &why);
        else if (peer->suspect != CV_SILENT)
            peer->testimony |= CV_TESTIMONY_GLIMPSE;
        cv_job_stir(job);
    }
}

void cv_suspicion_call_roll(cv_job *job)
{
    cv_engine *engine = &job->engine;
    job->suspicion.roll_called_at = engine->now;
    for (uint32_t place = 0; place < engine->view_size; place++) {
        if (place == engine->self.place)
            continue;
        cv_peer *peer = cv_peer_get(engine, engine->view[place]);
        if (peer)
            peer->summoned = true;
        else
            cv_engine_out_of_memory(engine);
    }
    cv_engine_tick_soon(engine);
}

bool cv_suspicion_awaits_verdict(cv_job *job, const cv_error *cause)
{
    cv_suspicion *state = &job->suspicion;
    if (cause->status != COVEY_ERR_PEER_LOST || cause->rank != job->engine.self.rank ||
        !cv_job_votes(job) || !strstr(cause->text, cv_card_name(&job->engine.self).text))
        return false;
    state->accused = true;
    cv_engine_tick_soon(&job->engine);
    return state->accused_since == 0 ||
           job->engine.now < state->accused_since + 2 * cv_suspicion_grace(job);
}

/* ---- Ticks ----------------------------------------------------------------------------------- */

static bool is_dialling(const cv_peer *peer)
{
    for (int lane = 0; lane < CV_LANES; lane++) {
        if (!peer->flows[lane].conn && peer->flows[lane].dial)
            return true;
    }
    return false;
}

static void trust_again(cv_peer *peer)
{
    peer->suspect = CV_TRUSTED;
    peer->cut_off = false;
    peer->absent_since = 0;
    peer->testimony &= (uint8_t)~CV_TESTIMONY_DEBT;
}

void cv_suspicion_forgive_world(cv_job *job)
{
    CV_LIST_EACH (node, &job->engine.peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (cv_peer_gone(peer) || !peer->card->in_world)
            continue;
        /* Doubting a refusal costs one more dial; doubting silence costs a whole `dead_after`. */
        if (peer->suspect == CV_REFUSING || peer->cut_off || cv_suspicion_in_outage(job)) {
            trust_again(peer);
            peer->silent_since = 0;
        }
        for (cv_flow *flow = peer->flows; flow < peer->flows + CV_FLOWS; flow++) {
            if (flow->dial)
                cv_dial_forget_refusals(flow->dial);
        }
    }
}

static void reconsider(cv_peer *peer)
{
    if (peer->suspect == CV_SILENT) {
        /* The flows must outlast an outage that nobody has the quorum to judge. */
        for (int lane = 0; lane < CV_FLOWS; lane++)
            peer->flows[lane].stuck_since = 0;
    }
    if (!peer->heard || (peer->suspect == CV_REFUSING && is_dialling(peer)))
        return;
    cv_info(peer->engine->log, "%s is in touch again", cv_card_name(peer->card).text);
    trust_again(peer);
}

static cv_time farewell_delay(const cv_engine *engine)
{
    cv_time scaled = engine->view_size / RANKS_PER_FAREWELL_DELAY * FAREWELL_DELAY;
    return cv_max(FAREWELL_DELAY, cv_min(scaled, engine->settings->dead_after));
}

/* Its monitors go first, one after another, and then the rest from near to far. */
static cv_time delay_for(const cv_engine *engine, const cv_peer *peer)
{
    uint32_t size = engine->view_size;
    uint32_t after = (engine->self.place + size - peer->card->place) % size, before = size - after;
    uint32_t turn = 2 * CV_MONITORS_PER_SIDE;
    if (after <= CV_MONITORS_PER_SIDE)
        turn = after - 1;
    else if (before <= CV_MONITORS_PER_SIDE)
        turn = CV_MONITORS_PER_SIDE + before - 1;
    else
        turn *= (uint32_t)(32 - __builtin_clz(after));
    return turn * STAGGER + (counts_as_lost(peer) ? 0 : farewell_delay(engine));
}

static void cut_off(cv_job *job, cv_peer *peer)
{
    cv_warn(job->engine.log, "%s", peer->fate.text);
    peer->cut_off = true;
    if (peer->met)
        spread_loss(job, peer, &peer->fate);
    cv_job_stir(job);
}

static void announce_stranding(cv_job *job)
{
    cv_engine *engine = &job->engine;
    job->suspicion.announced = true;
    cv_warn(engine->log, "%s", job->suspicion.stranded.text);
    cv_job_report(job, COVEY_CHANGE_NO_QUORUM, &engine->self, job->suspicion.stranded.text);
    cv_time called_at = job->suspicion.roll_called_at;
    if (called_at != 0 && engine->now - called_at < 2 * engine->settings->dead_after)
        return;
    cv_suspicion_call_roll(job);
    for (uint32_t place = 0; place < engine->view_size; place++) {
        cv_peer *peer = engine->peer_at[engine->view[place]];
        if (peer && place != engine->self.place && !cv_peer_absent(peer))
            cv_council_send(job, peer, CV_FRAME_ROLL_CALL, 0, NULL);
    }
}

/* `lost` is a member that counts as lost, or NULL. */
static void go_without_quorum(cv_job *job, const cv_headcount *tally, const cv_peer *lost)
{
    cv_suspicion *state = &job->suspicion;
    if (state->short_since == 0)
        state->short_since = job->engine.now;
    if (!cv_engine_due(&job->engine, state->short_since + cv_suspicion_grace(job)))
        return;
    /* Requests have had this tick already, and a rank that is left alone may get no other. */
    if (state->stranded.status == COVEY_OK)
        cv_engine_tick_soon(&job->engine);
    cv_error_set(&state->stranded, COVEY_ERR_NO_QUORUM, lost ? lost->card->rank : COVEY_NO_PEER,
                 "at most %u of the job's %u members are in touch, which is no quorum%s%s",
                 tally->ayes, tally->size, lost ? ": " : "", lost ? lost->fate.text : "");
    /* The last ranks of a job that is ending have none either, and need none. */
    if (!state->announced && (lost || !cv_list_empty(&job->meetings)))
        announce_stranding(job);
}

/* The first member to come back may make a quorum. The others get a grace to follow it. */
static void go_with_quorum(cv_job *job)
{
    cv_suspicion *state = &job->suspicion;
    if (state->stranded.status != COVEY_OK) {
        state->healed_at = job->engine.now;
        state->announced = false;
        state->roll_called_at = 0;
    }
    state->stranded.status = COVEY_OK;
    state->short_since = 0;
    state->healing = state->healed_at != 0 &&
                     !cv_engine_due(&job->engine, state->healed_at + 2 * cv_suspicion_grace(job));
}

/* After a freeze, this rank may have been voted out by those whose exits it now finds. */
static bool may_witness(cv_job *job)
{
    const cv_engine *engine = &job->engine;
    cv_suspicion *state = &job->suspicion;
    cv_time dead_after = engine->settings->dead_after;
    if (engine->frozen_for - state->frozen_for > dead_after / 4) {
        state->drowsy_until = engine->now + dead_after / 2;
        state->accused_since = 0;
    }
    state->frozen_for = engine->frozen_for;
    return engine->now >= state->drowsy_until;
}

void cv_suspicion_tick(cv_job *job)
{
    cv_engine *engine = &job->engine;
    bool witness = may_witness(job);
    job->suspicion.propose_at = CV_NEVER;
    if (job->suspicion.forming_at == 0 || !cv_job_has_formed(job))
        job->suspicion.forming_at = engine->now;
    if (job->suspicion.accused && job->suspicion.accused_since == 0)
        job->suspicion.accused_since = engine->now;
    if (!engine->roster)
        return;

    cv_headcount tally = {.size = engine->view_size, .ayes = engine->view_size, .has_first = true};
    const cv_peer *lost = NULL;
    CV_LIST_EACH (node, &engine->peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (witness && (peer->testimony & CV_TESTIMONY_GLIMPSE))
            peer->testimony |= CV_TESTIMONY_EXIT;
        peer->testimony &= (uint8_t)~CV_TESTIMONY_GLIMPSE;
        if (peer->suspect == CV_TRUSTED || peer->state != CV_PEER_PRESENT)
            peer->cut_off = false;
        else if (!cv_job_votes(job) || peer->card->tenure != CV_TENURE_MEMBER)
            cv_peer_drop(peer, CV_PEER_LEFT, &peer->fate);
        else
            reconsider(peer);
        if (!is_absent_member(peer) || !cv_job_votes(job))
            continue;

        if (peer->absent_since == 0)
            peer->absent_since = engine->now;
        job->suspicion.propose_at =
            cv_min(job->suspicion.propose_at, peer->absent_since + delay_for(engine, peer));
        tally.ayes--;
        tally.excused += cv_peer_excused(peer);
        tally.has_first &= peer->card->place != 0;
        if (!lost && counts_as_lost(peer) && peer->fate.status != COVEY_OK)
            lost = peer;
    }

    bool quorate = cv_quorum_reached(engine->self.terms.quorum, &tally);
    if (quorate)
        go_with_quorum(job);
    else
        go_without_quorum(job, &tally, lost);
    if (tally.ayes == tally.size)
        return;
    CV_LIST_EACH (node, &engine->peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (peer->suspect != CV_TRUSTED && !cv_peer_given_up(peer) &&
            (!quorate || cv_engine_due(engine, peer->absent_since + cv_suspicion_grace(job))))
            cut_off(job, peer);
    }
}

/* ---- For a decree ---------------------------------------------------------------------------- */

size_t cv_suspicion_count_absent(const cv_job *job)
{
    size_t count = 0;
    CV_LIST_EACH (node, &job->engine.peers)
        count += is_absent_member(CV_CONTAINER(node, cv_peer, node));
    return count;
}

bool cv_suspicion_list_absent(const cv_job *job, cv_decree *decree)
{
    const cv_engine *engine = &job->engine;
    int losses = 0;
    /* Beside a loss, one that refuses most likely died with it; unless ranks have been closing. */
    bool any_lost = false, any_goodbye = false;
    CV_LIST_EACH (node, &engine->peers) {
        const cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        any_lost |= is_absent_member(peer) && counts_as_lost(peer);
        any_goodbye |= peer->testimony & CV_TESTIMONY_GOODBYE;
    }
    for (uint32_t index = 0; index < engine->size; index++) {
        const cv_peer *peer = engine->peer_at[index];
        if (!is_absent_member(peer))
            continue;
        bool lost = counts_as_lost(peer) || (any_lost && !any_goodbye);
        if (lost && ++losses > CV_DECREE_LOSSES)
            return false;
        cv_removal *removal = &decree->removals[decree->removal_count++];
        *removal = (cv_removal){index, lost ? CV_EXIT_LOST : CV_EXIT_CLOSED, peer->fate};
        if (peer->suspect == CV_TRUSTED && peer->state == CV_PEER_PRESENT) {
            cv_error_set(&removal->why, COVEY_ERR_PEER_LOST, peer->card->rank, "%s has exited",
                         cv_card_name(peer->card).text);
        }
    }
    return true;
}
