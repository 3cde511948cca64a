#include "member/guest.h"

#include <stdio.h>
#include <stdlib.h>

#include "link/tls/key.h"

#include "engine/dial.h"

struct cv_guest {
    cv_formation *formation;
    cv_engine *engine;
    cv_routes routes;
    cv_dial *dial;
    cv_conn *conn;
    cv_address reached_at;
    const char *key_origin;
    char seed[CV_HOST_CAPACITY + 8]; /* as the user wrote it */
    cv_error missing;                /* the seed's latest word on who is */
    cv_time told_at;
};

cv_guest *cv_guest_create(cv_formation *formation, const cv_address *seeds, int seed_count,
                          const char *key_origin)
{
    cv_guest *guest = calloc(1, sizeof *guest);
    if (!guest)
        return NULL;
    guest->formation = formation;
    guest->engine = formation->request.engine;
    guest->key_origin = key_origin;
    const cv_host_port *seed = &guest->engine->settings->seed;
    snprintf(guest->seed, sizeof guest->seed, strchr(seed->host, ':') ? "[%s]:%u" : "%s:%u",
             seed->host, seed->port);
    /* As for data, TCP comes first: it tells at once when the seed is not up yet, or has died. */
    for (int i = 0; i < seed_count; i++)
        cv_routes_add(&guest->routes, guest->engine, &seeds[i], CV_ALL_LINKS, CV_LANE_URGENT,
                      false);
    return guest;
}

void cv_guest_hang_up(cv_guest *guest)
{
    cv_dial_destroy(guest->dial);
    if (guest->conn)
        cv_conn_close(guest->conn);
    guest->dial = NULL;
    guest->conn = NULL;
}

void cv_guest_destroy(cv_guest *guest)
{
    if (guest)
        cv_guest_hang_up(guest);
    free(guest);
}

static void fail(cv_guest *guest, cv_error *why)
{
    cv_error_set(why, why->status, why->rank, "cannot join %s: %s", guest->seed, why->text);
    cv_formation_fail(guest->formation, why);
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    cv_guest *guest = conn->user;
    cv_formation *formation = guest->formation;
    const cv_frame *frame = &arrival->frame;
    cv_reader reader = cv_arrival_reader(arrival);
    cv_error why;
    if (frame->type == CV_FRAME_WAITING) {
        cv_error_get(&reader, &guest->missing);
        guest->told_at = guest->engine->now;
    } else if (frame->type == CV_FRAME_REFUSE) {
        cv_error_get(&reader, &why);
        fail(guest, &why);
    } else if (frame->type == CV_FRAME_GATHERED &&
               frame->length == guest->engine->self.terms.size * formation->part_bytes) {
        guest->missing.status = COVEY_OK;
        cv_formation_gathered(formation, arrival->payload);
    } else {
        cv_error_set(&why, COVEY_ERR_SYSTEM, 0, "it sent an unexpected frame");
        fail(guest, &why);
    }
}

static void fail_rejected(cv_guest *guest, const char *detail)
{
    cv_error why;
    if (strstr(detail, CV_KEYS_DIFFER))
        cv_error_set(&why, COVEY_ERR_AUTH, 0,
                     CV_KEYS_DIFFER " (%s); to copy a key, pipe `covey key show` on one host into "
                                    "`covey key import --force` on the other",
                     guest->key_origin);
    else
        cv_error_set(&why, COVEY_ERR_AUTH, 0, "%s (this rank's was %s)", detail, guest->key_origin);
    fail(guest, &why);
}

static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    cv_guest *guest = conn->user;
    guest->conn = NULL;
    if (reason == CV_CLOSE_WRONG_KEY) { /* a certificate is judged after the pipe has opened */
        fail_rejected(guest, detail);
        return;
    }
    guest->missing.status = COVEY_OK;
    /* Until the cards are dealt, nothing ties this rank to that seed: it may be started again. */
    if (guest->formation->stage == CV_STAGE_CARDS) {
        cv_guest_contribute(guest);
        return;
    }
    cv_error why;
    cv_error_set(&why, COVEY_ERR_PEER_LOST, 0, "rank 0 was lost while the job formed: %s", detail);
    fail(guest, &why);
}

static void on_opened(cv_attempt *attempt)
{
    static const cv_conn_ops ops = {.arrived = on_arrived, .closed = on_closed};
    cv_guest *guest = attempt->dial->owner;
    cv_conn *conn = cv_dial_claim(attempt);
    guest->reached_at = attempt->route.address;
    cv_guest_hang_up(guest);
    guest->conn = conn;
    cv_conn_assign(conn, &ops, guest);
    conn->payload_limit += (size_t)guest->engine->self.terms.size * CV_CARD_BYTES;

    uint8_t payload[CV_CARD_BYTES + 2 + CV_JOB_CAPACITY];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_put_bytes(&writer, guest->formation->part, CV_CARD_BYTES);
    cv_put_text(&writer, guest->engine->settings->job);
    cv_conn_say(conn, CV_FRAME_JOIN, payload, writer.used);
}

static void on_failed(cv_attempt *attempt)
{
    cv_guest *guest = attempt->dial->owner;
    if (attempt->last_failure != CV_CLOSE_WRONG_KEY)
        return;
    fail_rejected(guest, attempt->dial->detail);
}

void cv_guest_contribute(cv_guest *guest)
{
    static const cv_dial_ops ops = {.opened = on_opened, .failed = on_failed};
    cv_formation *formation = guest->formation;
    if (guest->conn) {
        cv_conn_say(guest->conn, CV_FRAME_SHARE, formation->part, formation->part_bytes);
        return;
    }
    guest->dial = cv_dial_start(guest->engine, &guest->routes, CV_LANE_CONTROL, &ops, guest);
    if (!guest->dial) {
        cv_error why;
        cv_error_set(&why, COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
        fail(guest, &why);
    }
}

const cv_address *cv_guest_seed_address(const cv_guest *guest)
{
    return &guest->reached_at;
}

void cv_guest_explain_timeout(const cv_guest *guest, double waited, cv_error *error)
{
    bool told_lately = guest->engine->now - guest->told_at < guest->engine->settings->timeout / 2;
    if (guest->dial) {
        cv_error_set(error, COVEY_ERR_TIMEOUT, 0,
                     "cannot join %s: rank 0 never came, or cannot be reached, in %.1f s (%s)",
                     guest->seed, waited, guest->dial->detail);
    } else if (guest->missing.status != COVEY_OK && told_lately) {
        cv_error_set(error, COVEY_ERR_TIMEOUT, guest->missing.rank,
                     "the job did not form in %.1f s: %s", waited, guest->missing.text);
    } else {
        cv_error_set(error, COVEY_ERR_TIMEOUT, 0, "cannot join %s: rank 0 was silent for %.1f s",
                     guest->seed, waited);
    }
}
