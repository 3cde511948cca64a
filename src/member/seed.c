#include <stdlib.h>

#include "member/seating.h"

_Static_assert(CV_MOST_PART_BYTES <= CV_GREETING_LIMIT, "a guest's connection takes any part");

cv_seed *cv_seed_create(cv_formation *formation, bool assigns_ranks)
{
    cv_engine *engine = formation->request.engine;
    uint32_t size = engine->self.terms.size;
    cv_seed *seed = calloc(1, sizeof *seed + size * sizeof(cv_place));
    if (!seed)
        return NULL;
    seed->formation = formation;
    seed->engine = engine;
    seed->assigns = assigns_ranks;
    seed->size = size;
    for (uint32_t rank = 0; rank < size; rank++)
        seed->places[rank].seed = seed;
    return seed;
}

/* Lets go of its connection, without closing it. */
static void vacate(cv_place *at)
{
    cv_seed *seed = at->seed;
    cv_probe_destroy(at->probe);
    at->probe = NULL;
    if (!at->conn)
        return;
    seed->guests--;
    seed->contributions -= at->contributed;
    at->contributed = false;
    at->conn = NULL;
    at->sent = 0;
}

static void hang_up(cv_place *at)
{
    if (at->conn)
        cv_conn_close(at->conn);
    vacate(at);
}

void cv_seed_destroy(cv_seed *seed)
{
    if (!seed)
        return;
    for (uint32_t rank = 0; rank < seed->size; rank++)
        hang_up(&seed->places[rank]);
    for (int round = 0; round < CV_ROUNDS; round++)
        free(seed->results[round].frame);
    free(seed);
}

static bool has_failed(const cv_seed *seed)
{
    return seed->formation->request.error.status != COVEY_OK;
}

/* ---- Results --------------------------------------------------------------------------------- */

/* Writes what the guest has yet to be sent, as far as there is room. */
static void serve(cv_place *at)
{
    cv_seed *seed = at->seed;
    cv_conn *conn = at->conn;
    while (conn && at->results < seed->round && (at->sent > 0 || !has_failed(seed))) {
        const cv_result *result = &seed->results[at->results];
        struct iovec rest = {result->frame + at->sent, result->bytes - at->sent};
        if (conn->blocked || !cv_conn_drain(conn))
            return;
        at->sent += cv_conn_write(conn, &rest, 1, rest.iov_len);
        if (at->sent < result->bytes)
            return;
        at->sent = 0;
        at->results++;
    }
    if (conn && has_failed(seed)) {
        cv_conn_refuse(conn, &seed->formation->request.error);
        vacate(at);
    }
}

static uint8_t *parts_of(const cv_seed *seed, unsigned round)
{
    return seed->results[round].frame + CV_FRAME_HEADER;
}

/* For the current round, unless it has one. Returns false if formation has failed instead. */
static bool prepare_result(cv_seed *seed)
{
    cv_result *result = &seed->results[seed->round];
    if (result->frame)
        return true;
    cv_frame frame = {.type = CV_FRAME_GATHERED,
                      .length = (uint32_t)(seed->size * seed->formation->part_bytes)};
    result->bytes = CV_FRAME_HEADER + frame.length;
    result->frame = malloc(result->bytes);
    if (result->frame)
        cv_frame_encode(&frame, result->frame);
    else
        cv_formation_out_of_memory(seed->formation);
    return result->frame != NULL;
}

static void finish_round(cv_seed *seed)
{
    unsigned round = seed->round++;
    seed->contributions = 0;
    seed->changed_at = 0;
    for (uint32_t rank = 0; rank < seed->size; rank++) {
        seed->places[rank].contributed = false;
        serve(&seed->places[rank]);
    }
    cv_engine_tick_soon(seed->engine);
    cv_formation_gathered(seed->formation, parts_of(seed, round));
}

/* Those that are here come first: rank 0, its neighbours, and then the others host by host. */
static int compare_places(const void *left, const void *right)
{
    const cv_place *a = left, *b = right;
    const cv_host *here = &a->seed->engine->self.host, *x = &a->card.host, *y = &b->card.host;
    if (a->contributed != b->contributed)
        return a->contributed ? -1 : 1;
    if ((x->network == here->network) != (y->network == here->network))
        return x->network == here->network ? -1 : 1;
    if (strcmp(x->name, y->name) != 0)
        return strcmp(x->name, y->name);
    if (x->network != y->network)
        return x->network < y->network ? -1 : 1;
    return (a->card.nonce > b->card.nonce) - (a->card.nonce < b->card.nonce);
}

static void assign_ranks(cv_seed *seed)
{
    qsort(seed->places + 1, seed->size - 1, sizeof(cv_place), compare_places);
    seed->size = seed->engine->self.terms.size = seed->contributions;
    for (uint32_t rank = 0; rank < seed->size; rank++) {
        cv_place *at = &seed->places[rank];
        at->card.member = (cv_member){rank, rank};
        at->card.rank = (int)rank;
        at->card.terms.size = seed->size;
        if (at->conn)
            at->conn->user = at;
    }
}

static void deal(cv_seed *seed)
{
    if (seed->assigns)
        assign_ranks(seed);
    if (!prepare_result(seed))
        return;
    for (uint32_t rank = 0; rank < seed->size; rank++) {
        cv_card_encode(&seed->places[rank].card,
                       parts_of(seed, CV_ROUND_CARDS) + (size_t)rank * CV_CARD_BYTES);
    }
    seed->unsettled = seed->size - 1;
    finish_round(seed);
}

void cv_seed_conclude(cv_seed *seed)
{
    free(seed->results[CV_ROUND_CARDS].frame);
    seed->results[CV_ROUND_CARDS].frame = NULL;
    finish_round(seed);
}

bool cv_seed_awaits_commit(const cv_seed *seed)
{
    return seed->round == CV_ROUND_PLACEMENT && seed->contributions == seed->size;
}

/* ---- Parts ----------------------------------------------------------------------------------- */

static void count_in(cv_place *at)
{
    at->came = at->contributed = true;
    at->seed->contributions++;
    cv_seed_announce_news(at->seed);
}

void cv_place_occupy(cv_place *at, const cv_card *card)
{
    cv_seed *seed = at->seed;
    if (at->card.nonce != card->nonce)
        seed->changed_at = 0;
    at->card = *card;
    count_in(at);
    if (seed->contributions == seed->size)
        deal(seed);
}

static void take_placement(cv_place *at, const uint8_t *part)
{
    cv_seed *seed = at->seed;
    size_t bytes = seed->formation->part_bytes;
    if (!prepare_result(seed))
        return;
    memcpy(parts_of(seed, CV_ROUND_PLACEMENT) + cv_place_rank(at) * bytes, part, bytes);
    count_in(at);
    if (cv_seed_awaits_commit(seed) && seed->assigns)
        cv_engine_tick_at(seed->engine, seed->engine->now);
    else if (cv_seed_awaits_commit(seed))
        cv_seed_conclude(seed);
}

void cv_seed_contribute(cv_seed *seed)
{
    if (seed->round == CV_ROUND_CARDS)
        cv_place_occupy(&seed->places[0], &seed->engine->self);
    else
        take_placement(&seed->places[0], seed->formation->part);
}

/* ---- Guests ---------------------------------------------------------------------------------- */

static void settle(cv_place *at)
{
    hang_up(at);
    at->settled = true;
    at->seed->unsettled--;
}

static void lose(const cv_place *at, const char *detail)
{
    const cv_seed *seed = at->seed;
    cv_error why;
    if (at->gave_up) {
        cv_seed_explain_timeout(seed, cv_request_seconds_waited(&seed->formation->request), &why);
    } else {
        cv_error_set(&why, COVEY_ERR_PEER_LOST, (int)cv_place_rank(at),
                     "%s was lost while the job formed: %s", cv_card_name(&at->card).text, detail);
    }
    cv_formation_fail(seed->formation, &why);
}

static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    cv_place *at = conn->user;
    cv_seed *seed = at->seed;
    const cv_request *request = &seed->formation->request;
    (void)reason;
    (void)detail;
    at->gave_up = !seed->assigns && at->contributed && request->waiting_since != 0 &&
                  seed->engine->now > cv_deadline(request->waiting_since, request->limit / 2);
    vacate(at);
    cv_seed_announce_news(seed);
    /* Until the cards are dealt, any process may take the place. */
    if (seed->round == CV_ROUND_CARDS || has_failed(seed))
        return;
    cv_contact contact = cv_contact_of(&at->card);
    contact.links = (uint8_t)CV_LINK_BIT(at->link);
    at->probe = cv_probe_create(seed->engine, &contact);
    if (!at->probe)
        cv_formation_out_of_memory(seed->formation);
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    cv_place *at = conn->user;
    const cv_frame *frame = &arrival->frame;
    at->heard_at = 0;
    if (frame->type == CV_FRAME_WAITING && frame->length == 1 && arrival->payload[0]) {
        at->is_pressed = true;
        cv_engine_tick_soon(at->seed->engine);
    }
    if (frame->type == CV_FRAME_WAITING || has_failed(at->seed))
        return;
    if (frame->type == CV_FRAME_PLACED && at->results == CV_ROUNDS) {
        settle(at);
    } else if (frame->type != CV_FRAME_SHARE || frame->length != at->seed->formation->part_bytes ||
               at->results == 0 || at->contributed) {
        cv_conn_break(conn, "it sent an unexpected frame");
    } else if (at->seed->round == CV_ROUND_PLACEMENT) {
        take_placement(at, arrival->payload);
    }
}

static void on_writable(cv_conn *conn)
{
    cv_place *at = conn->user;
    at->heard_at = 0;
    cv_conn_drain(conn);
    serve(at);
}

void cv_place_attach(cv_place *at, cv_conn *conn, unsigned results)
{
    static const cv_conn_ops ops = {
        .arrived = on_arrived, .writable = on_writable, .closed = on_closed};
    hang_up(at);
    at->conn = conn;
    at->link = conn->pipe->link->kind;
    at->results = results;
    at->heard_at = 0;
    at->gave_up = at->is_pressed = false;
    at->seed->guests++;
    cv_conn_assign(conn, &ops, at);
    serve(at);
}

void cv_seed_fail(cv_seed *seed)
{
    for (uint32_t rank = 0; rank < seed->size; rank++) {
        cv_place *at = &seed->places[rank];
        if (at->conn)
            serve(at);
        else
            vacate(at);
    }
}

bool cv_seed_has_guests(const cv_seed *seed)
{
    return (has_failed(seed) ? seed->guests : seed->unsettled) > 0;
}

uint32_t cv_seed_count_guests(const cv_seed *seed)
{
    return seed->guests;
}

/* Only where ranks are assigned do guests answer, since only there can the job do without one. */
static void watch(cv_place *at)
{
    cv_seed *seed = at->seed;
    cv_engine *engine = seed->engine;
    if (at->heard_at == 0)
        at->heard_at = engine->now;
    if (at->probe)
        cv_line_tick(at->probe);
    bool gone = at->probe && cv_probe_found_gone(at->probe, at->card.nonce);
    cv_time since = seed->round == CV_ROUNDS ? seed->changed_at : at->heard_at;
    bool silent = (seed->assigns || seed->round == CV_ROUNDS) &&
                  cv_engine_due(engine, since + engine->settings->dead_after);

    if (seed->round == CV_ROUNDS) {
        if (gone || silent || (at->probe && at->probe->told && at->probe->tell.is_member))
            settle(at);
    } else if (seed->round == CV_ROUND_PLACEMENT) {
        if (gone || silent)
            lose(at, gone ? "it has exited" : "it has fallen silent");
    } else if (silent) {
        hang_up(at);
    }
}

/* Once there are enough, it waits for more only while they keep coming and nobody would time out.
 */
static bool has_waited_enough(const cv_seed *seed)
{
    for (uint32_t rank = 1; rank < seed->size; rank++) {
        if (seed->places[rank].conn && seed->places[rank].is_pressed)
            return true;
    }
    return cv_founding_is_pressed(&seed->formation->founding) ||
           cv_engine_due(seed->engine, seed->changed_at + cv_term(seed->engine) / 2);
}

void cv_seed_tick(cv_seed *seed)
{
    cv_engine *engine = seed->engine;
    if (seed->round == CV_ROUNDS && seed->unsettled == 0)
        return;
    if (seed->changed_at == 0)
        seed->changed_at = engine->now;
    for (uint32_t rank = 1; rank < seed->size && !has_failed(seed); rank++) {
        cv_place *at = &seed->places[rank];
        if (at->conn || at->probe)
            watch(at);
    }
    if (has_failed(seed) || seed->round == CV_ROUNDS)
        return;
    if (seed->assigns && seed->round == CV_ROUND_CARDS &&
        seed->contributions >= (uint32_t)engine->settings->size_from && has_waited_enough(seed))
        deal(seed);
    else
        cv_seed_keep_guests_informed(seed);
}
