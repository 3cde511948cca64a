#include "member/door.h"

#include <stdlib.h>

#include "engine/conn.h"
#include "member/roster.h"
#include "member/view.h"

#define NETWORK_LINKS (CV_ALL_LINKS & ~CV_LINK_BIT(CV_LINK_SHM))

/* For an admitted joiner to take its roster and hang up. */
#define PARTING_LIMIT (30 * CV_SECOND)

typedef struct visitor {
    cv_list node;
    cv_conn *conn;
    cv_card card;
    cv_time heard_at, told_at; /* 0 until a tick has followed */
} visitor;

static visitor *visitor_at(cv_list *node)
{
    return CV_CONTAINER(node, visitor, node);
}

static void forget(cv_job *job, visitor *guest)
{
    cv_list_remove(&guest->node);
    job->door.count--;
    free(guest);
}

static void hang_up(cv_job *job, visitor *guest)
{
    cv_conn_close(guest->conn);
    forget(job, guest);
}

void cv_door_close(cv_job *job)
{
    CV_LIST_EACH (node, &job->door.visitors)
        hang_up(job, visitor_at(node));
}

static void on_arrived(cv_conn *conn, cv_arrival *arrival)
{
    visitor *guest = conn->user;
    if (guest && arrival->frame.type == CV_FRAME_LOBBY)
        guest->heard_at = 0;
}

static void on_closed(cv_conn *conn, cv_close_reason reason, const char *detail)
{
    (void)reason;
    (void)detail;
    if (conn->user)
        forget(cv_job_of(conn->engine), conn->user);
}

static const cv_conn_ops visitor_ops = {.arrived = on_arrived, .closed = on_closed};

/* Returns whether it is a member by now. */
static bool let_in(cv_job *job, cv_conn *conn, uint64_t nonce)
{
    const cv_engine *engine = &job->engine;
    for (uint32_t place = 0; place < engine->view_size; place++) {
        if (engine->roster[engine->view[place]].nonce != nonce)
            continue;
        cv_blob *copy = cv_view_export(job, engine->view[place]);
        cv_conn_assign(conn, &visitor_ops, NULL);
        cv_conn_expire(conn, PARTING_LIMIT);
        if (copy)
            cv_conn_say(conn, CV_FRAME_ADMITTED, copy->bytes, copy->length);
        else
            cv_conn_close(conn);
        free(copy);
        return true;
    }
    return false;
}

void cv_door_open(cv_job *job)
{
    CV_LIST_EACH (node, &job->door.visitors) {
        visitor *guest = visitor_at(node);
        if (let_in(job, guest->conn, guest->card.nonce))
            forget(job, guest);
    }
}

static covey_status check_links(const cv_engine *engine, const cv_card *joiner, cv_error *why)
{
    for (uint32_t place = 0; place < engine->view_size; place++) {
        const cv_card *member = &engine->roster[engine->view[place]];
        if (!(member->links & joiner->links & NETWORK_LINKS) &&
            !cv_roster_could_share(member, joiner)) {
            return cv_fail(why, COVEY_ERR_CONFIG, "its `links` leave no way to %s",
                           cv_card_name(member).text);
        }
    }
    return COVEY_OK;
}

/* The job's sizes, quorum and policy are not the joiner's to choose: it takes them over. */
static covey_status check_card(const cv_job *job, const cv_arrival *knock, cv_card *card,
                               cv_error *why)
{
    const cv_engine *engine = &job->engine;
    cv_reader reader = cv_arrival_reader(knock);
    uint8_t bytes[CV_CARD_BYTES];
    cv_get_bytes(&reader, bytes, sizeof bytes);
    CV_TRY(cv_roster_read_card(bytes, card, why));
    card->position = cv_get_u32(&reader);

    const cv_terms *ours = &engine->self.terms, *theirs = &card->terms;
    if (theirs->job != ours->job)
        return cv_fail(why, COVEY_ERR_CONFIG, "the job there is named \"%s\"",
                       engine->settings->job);
    const char *differing = theirs->segment != ours->segment             ? "segment"
                            : theirs->algorithm != ours->algorithm       ? "algorithm"
                            : theirs->reproducible != ours->reproducible ? "reproducible"
                                                                         : NULL;
    if (differing)
        return cv_fail(why, COVEY_ERR_CONFIG, "the job's ranks have another `%s`", differing);
    return check_links(engine, card, why);
}

static bool is_open(const cv_job *job)
{
    return cv_job_has_formed(job) && cv_job_votes(job);
}

void cv_door_on_knock(cv_job *job, cv_conn *conn, const cv_arrival *knock)
{
    cv_card card;
    cv_error why;
    if (!is_open(job)) {
        cv_conn_close(conn);
        return;
    }
    if (check_card(job, knock, &card, &why) != COVEY_OK) {
        cv_warn(job->engine.log, "turned a joiner away: %s", why.text);
        cv_conn_refuse(conn, &why);
        return;
    }
    if (let_in(job, conn, card.nonce))
        return;
    /* Only a rank of the world can bring it to a resize. */
    bool has_room = cv_job_world(job) && job->door.count < CV_DECREE_JOINERS;
    visitor *guest = has_room ? malloc(sizeof *guest) : NULL;
    if (!guest) {
        cv_conn_close(conn);
        return;
    }
    *guest = (visitor){.conn = conn, .card = card};
    cv_conn_assign(conn, &visitor_ops, guest);
    cv_list_append(&job->door.visitors, &guest->node);
    job->door.count++;
    cv_job_stir(job);
}

void cv_door_put_cards(const cv_job *job, cv_writer *writer)
{
    CV_LIST_EACH (node, &job->door.visitors)
        cv_joiner_card_put(writer, &visitor_at(node)->card);
}

/* The next members in the view, and then the highest id that no member has yet. */
static void say_word(const cv_engine *engine, cv_conn *conn)
{
    uint8_t payload[4 + CV_DOOR_REFERRALS * CV_CARD_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_put_u32(&writer, engine->next_id);
    for (uint32_t step = 1; step <= CV_DOOR_REFERRALS && step < engine->view_size; step++) {
        uint8_t card[CV_CARD_BYTES];
        cv_card_encode(
            &engine->roster[engine->view[(engine->self.place + step) % engine->view_size]], card);
        cv_put_bytes(&writer, card, sizeof card);
    }
    if (cv_conn_drain(conn))
        cv_conn_say(conn, CV_FRAME_LOBBY, payload, writer.used);
}

void cv_door_tick(cv_job *job)
{
    cv_engine *engine = &job->engine;
    cv_time dead_after = engine->settings->dead_after, interval = dead_after / CV_DOOR_WORDS;
    if (job->door.count > 0 && (!is_open(job) || !cv_job_world(job))) {
        cv_door_close(job);
        return;
    }
    CV_LIST_EACH (node, &job->door.visitors) {
        visitor *guest = visitor_at(node);
        if (guest->heard_at == 0)
            guest->heard_at = engine->now;
        if (cv_engine_due(engine, guest->heard_at + dead_after)) {
            hang_up(job, guest);
        } else if (guest->told_at == 0 || cv_engine_due(engine, guest->told_at + interval)) {
            guest->told_at = engine->now;
            cv_engine_tick_at(engine, engine->now + interval);
            say_word(engine, guest->conn);
        }
    }
}
