#include "member/guest.h"

#include <stdlib.h>

#include "engine/dial.h"
#include "member/ballot.h"
#include "member/roster.h"

/* In terms: how long it tries an address for rank 0 before it asks a stand-alone seed again. */
#define DIRECTIONS_LAST 4

struct cv_guest {
    cv_formation *formation;
    cv_engine *engine;
    bool wants_rank;
    cv_routes home;
    cv_dial *dial;
    cv_conn *conn;
    cv_route route;   /* of the last connection */
    bool is_directed; /* by a stand-alone seed, since it last dialled `home` */
    bool is_held;     /* by one that has yet to hear from rank 0 */
    bool turned_away;
    cv_time dialled_at; /* 0 until a tick has seen the dial */
    cv_time home_at;    /* when to dial `home` again; 0: no such plan */
    cv_error missing;   /* rank 0's latest word on who is */
    cv_time told_at;
};

cv_guest *cv_guest_create(cv_formation *formation, const cv_routes *routes, bool wants_rank)
{
    cv_guest *guest = calloc(1, sizeof *guest);
    if (!guest)
        return NULL;
    guest->formation = formation;
    guest->engine = formation->request.engine;
    guest->wants_rank = wants_rank;
    guest->home = *routes;
    guest->told_at = guest->engine->now;
    return guest;
}

void cv_guest_hang_up(cv_guest *guest)
{
    cv_dial_destroy(guest->dial);
    if (guest->conn)
        cv_conn_close(guest->conn);
    guest->dial = NULL;
    guest->conn = NULL;
    guest->home_at = 0;
}

void cv_guest_destroy(cv_guest *guest)
{
    if (guest)
        cv_guest_hang_up(guest);
    free(guest);
}

static bool has_cards(const cv_guest *guest)
{
    return guest->formation->stage > CV_STAGE_CARDS;
}

static void fail(cv_guest *guest, cv_error *why)
{
    if (guest->wants_rank && why->status == COVEY_ERR_PEER_LOST && !has_cards(guest)) {
        guest->turned_away = true;
        cv_guest_hang_up(guest);
        cv_engine_tick_soon(guest->engine);
        return;
    }
    cv_error_set(why, why->status, why->rank, "cannot join %s: %s",
                 cv_seeds_name(guest->engine->settings).text, why->text);
    cv_formation_fail(guest->formation, why);
}

static void lose_rank_0(cv_guest *guest, const char *detail)
{
    cv_error why;
    cv_error_set(&why, COVEY_ERR_PEER_LOST, 0, "rank 0 was lost while the job formed: %s", detail);
    fail(guest, &why);
}

static void fail_rejected(cv_guest *guest, const char *detail)
{
    cv_error why;
    cv_formation_blame_key(guest->formation, 0, detail, &why);
    fail(guest, &why);
}

static void dial(cv_guest *guest, const cv_routes *routes);

/* ---- The connection -------------------------------------------------------------------------- */

static bool take_directions(cv_guest *guest, const cv_arrival *arrival)
{
    cv_tell tell;
    cv_routes routes;
    if (guest->wants_rank || has_cards(guest) || !cv_tell_read(arrival, &tell))
        return false;
    cv_founding_note_lone_seed(&guest->formation->founding);
    guest->is_held = tell.stance != CV_STANCE_GATHERING;
    if (guest->is_held)
        return true;
    /* Rank 0 hears a caller on either link, if only to say that their `links` differ. */
    tell.holder.links = CV_PRIVATE_LINKS;
    cv_contact_routes(&tell.holder, guest->engine, &routes);
    guest->is_directed = true;
    dial(guest, &routes);
    return true;
}

static bool take_result(cv_guest *guest, const cv_arrival *result)
{
    cv_formation *formation = guest->formation;
    uint32_t length = result->frame.length;
    if (guest->wants_rank && !has_cards(guest) &&
        !cv_roster_take_rank(guest->engine, result->payload, length / CV_CARD_BYTES))
        return false;
    if (length != guest->engine->self.terms.size * formation->part_bytes)
        return false;
    guest->missing.status = COVEY_OK;
    cv_formation_gathered(formation, result->payload);
    return true;
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    cv_guest *guest = conn->user;
    uint8_t type = arrival->frame.type;
    cv_reader reader = cv_arrival_reader(arrival);
    cv_error why;
    guest->told_at = guest->engine->now;
    if (type == CV_FRAME_WAITING) {
        cv_error_get(&reader, &guest->missing);
        if (guest->wants_rank && !conn->blocked) {
            uint8_t is_pressed = cv_founding_is_pressed(&guest->formation->founding);
            cv_conn_say(conn, CV_FRAME_WAITING, &is_pressed, sizeof is_pressed);
        }
        cv_engine_tick_soon(guest->engine);
    } else if (type == CV_FRAME_REFUSE) {
        cv_error_get(&reader, &why);
        /* Whatever else ends a gatherer, the others can do without it. */
        if (guest->wants_rank && why.status != COVEY_ERR_CONFIG)
            why.status = COVEY_ERR_PEER_LOST;
        fail(guest, &why);
    } else if (type == CV_FRAME_TELL ? !take_directions(guest, arrival)
                                     : type != CV_FRAME_GATHERED || !take_result(guest, arrival)) {
        cv_error_set(&why, COVEY_ERR_SYSTEM, 0, "it sent an unexpected frame");
        fail(guest, &why);
    }
}

static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    cv_guest *guest = conn->user;
    guest->conn = NULL;
    guest->missing.status = COVEY_OK;
    /* A certificate is judged after the pipe has opened. Until the cards are dealt, nothing ties
     * this rank to that process: it may be started again. */
    if (reason == CV_CLOSE_WRONG_KEY)
        fail_rejected(guest, detail);
    else if (has_cards(guest))
        dial(guest, &(cv_routes){1, {guest->route}});
    else
        cv_guest_contribute(guest);
}

static size_t most_part_bytes(const cv_engine *engine)
{
    return engine->self.booking_bytes ? CV_MOST_PART_BYTES : CV_CARD_BYTES;
}

static void on_opened(cv_attempt *attempt)
{
    static const cv_conn_ops ops = {.arrived = on_arrived, .closed = on_closed};
    cv_guest *guest = attempt->dial->owner;
    cv_engine *engine = guest->engine;
    cv_conn *conn = cv_dial_claim(attempt);
    guest->route = attempt->route;
    cv_guest_hang_up(guest);
    guest->conn = conn;
    cv_conn_assign(conn, &ops, guest);
    conn->payload_limit += (size_t)engine->self.terms.size * most_part_bytes(engine);

    uint8_t card[CV_CARD_BYTES], payload[CV_CARD_BYTES + 2 + CV_JOB_CAPACITY + 2];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_card_encode(&engine->self, card);
    cv_put_bytes(&writer, card, sizeof card);
    cv_put_text(&writer, engine->settings->job);
    cv_put_u8(&writer, guest->wants_rank);
    cv_put_u8(&writer, has_cards(guest));
    cv_conn_say(conn, CV_FRAME_JOIN, payload, writer.used);
    if (guest->formation->stage == CV_STAGE_PLACEMENT)
        cv_guest_contribute(guest);
}

static void on_failed(cv_attempt *attempt)
{
    cv_guest *guest = attempt->dial->owner;
    cv_engine *engine = guest->engine;
    bool refused = cv_dial_refused(attempt->dial, &attempt->dial->attempts[0].route.address);
    if (refused && (has_cards(guest) || guest->wants_rank)) {
        lose_rank_0(guest, "it has exited");
    } else if (refused && guest->is_directed && guest->home_at == 0) {
        guest->home_at = engine->now + cv_term(engine) / CV_ASKS_PER_TERM;
        cv_engine_tick_soon(engine);
    } else if (attempt->last_failure == CV_CLOSE_WRONG_KEY && !guest->is_directed &&
               !guest->wants_rank) {
        fail_rejected(guest, attempt->dial->detail);
    }
}

static void dial(cv_guest *guest, const cv_routes *routes)
{
    static const cv_dial_ops ops = {.opened = on_opened, .failed = on_failed};
    cv_guest_hang_up(guest);
    guest->is_held = false;
    guest->dialled_at = 0;
    guest->dial = cv_dial_start(guest->engine, routes, CV_LANE_CONTROL, &ops, guest);
    if (!guest->dial)
        cv_formation_out_of_memory(guest->formation);
}

/* ---- Formation's calls ----------------------------------------------------------------------- */

void cv_guest_contribute(cv_guest *guest)
{
    const cv_formation *formation = guest->formation;
    if (!has_cards(guest)) {
        guest->is_directed = false;
        dial(guest, &guest->home);
    } else if (guest->conn) {
        cv_conn_say(guest->conn, CV_FRAME_SHARE, formation->part, formation->part_bytes);
    }
}

static void ignore(cv_conn *conn, cv_arrival *arrival)
{
    (void)conn;
    (void)arrival;
}

/* Rank 0 hangs up. To close first could lose the word, and it would have to come and ask. */
void cv_guest_take_leave(cv_guest *guest)
{
    static const cv_conn_ops ops = {.arrived = ignore};
    cv_conn_say(guest->conn, CV_FRAME_PLACED, NULL, 0);
    cv_conn_assign(guest->conn, &ops, NULL);
    cv_conn_expire(guest->conn, guest->engine->settings->dead_after);
    guest->conn = NULL;
}

const cv_address *cv_guest_seed_address(const cv_guest *guest)
{
    return &guest->route.address;
}

bool cv_guest_is_turned_away(const cv_guest *guest)
{
    return guest->turned_away;
}

void cv_guest_tick(cv_guest *guest)
{
    cv_engine *engine = guest->engine;
    if (!guest->conn && !guest->dial)
        return;
    if (guest->dialled_at == 0)
        guest->dialled_at = engine->now;
    if (guest->wants_rank) {
        /* `told_at` may be stale by as long as there has been no tick. */
        cv_time slack = cv_term(engine) / CV_ASKS_PER_TERM;
        if (cv_engine_due(engine, guest->told_at + slack + engine->settings->dead_after))
            lose_rank_0(guest, "it has fallen silent");
    } else if (guest->dial && guest->is_directed && !has_cards(guest)) {
        cv_time stale_at = guest->dialled_at + DIRECTIONS_LAST * cv_term(engine);
        if (cv_engine_due(engine, guest->home_at ? guest->home_at : stale_at))
            cv_guest_contribute(guest);
    }
}

void cv_guest_explain_timeout(const cv_guest *guest, double waited, cv_error *error)
{
    const cv_engine *engine = guest->engine;
    const cv_seeds_text seed = cv_seeds_name(engine->settings);
    bool told_lately = engine->now - guest->told_at < engine->settings->timeout / 2;
    if (guest->dial) {
        cv_error_set(error, COVEY_ERR_TIMEOUT, 0,
                     "cannot join %s: rank 0 %s, or cannot be reached, in %.1f s (%s)", seed.text,
                     has_cards(guest) ? "went away" : "never came", waited, guest->dial->detail);
    } else if (guest->is_held) {
        cv_error_set(error, COVEY_ERR_TIMEOUT, 0,
                     "the job did not form in %.1f s: rank 0 never came to the seed %s", waited,
                     seed.text);
    } else if (guest->missing.status != COVEY_OK && told_lately) {
        cv_error_set(error, COVEY_ERR_TIMEOUT, guest->missing.rank,
                     "the job did not form in %.1f s: %s", waited, guest->missing.text);
    } else {
        cv_error_set(error, COVEY_ERR_TIMEOUT, 0, "cannot join %s: rank 0 was silent for %.1f s",
                     seed.text, waited);
    }
}
