#include "engine/handshake.h"

#include "engine/peer.h"

static covey_status read_hello(cv_conn *conn, const cv_arrival *hello, cv_error *why)
{
    const cv_engine *engine = conn->engine;
    const cv_frame *frame = &hello->frame;
    cv_reader reader = cv_arrival_reader(hello);
    if (cv_get_u16(&reader) != CV_PROTOCOL)
        return cv_fail(why, COVEY_ERR_CONFIG, "another version of Covey listens there");
    uint64_t job = cv_get_u64(&reader);
    uint64_t job_id = cv_get_u64(&reader);
    conn->precedence = cv_get_u64(&reader);

    if (reader.failed || !engine->roster || job != engine->self.terms.job ||
        job_id != engine->job_id)
        return cv_fail(why, COVEY_ERR_CONFIG, "another job listens there");
    if (!cv_member_equal(frame->destination, engine->self.member))
        return cv_fail(why, COVEY_ERR_CONFIG, "another rank listens there");
    if (frame->lane >= CV_FLOWS || cv_member_equal(frame->source, engine->self.member))
        return cv_fail(why, COVEY_ERR_CONFIG, "it does not know this rank");
    if (engine->fatal.status != COVEY_OK)
        return cv_fail(why, COVEY_ERR_PEER_LOST, "%s", engine->fatal.text);
    return COVEY_OK;
}

/* Only a decree evicts. */
static covey_status check_standing(const cv_engine *engine, cv_member caller, cv_error *why)
{
    const cv_card *card = caller.index < engine->size ? &engine->roster[caller.index] : NULL;
    if (!card || !cv_member_equal(caller, card->member))
        return cv_fail(why, COVEY_ERR_EVICTED, "this rank was evicted, and another has its place");
    const cv_peer *peer = engine->peer_at[caller.index];
    if (card->tenure == CV_TENURE_LOST) {
        return cv_blame(why, COVEY_ERR_EVICTED, card->rank, "this rank was evicted: %s",
                        peer ? peer->fate.text : "it was taken for lost");
    }
    if (peer && peer->parted)
        return cv_fail(why, COVEY_ERR_PEER_LOST, "it has seen this rank leave");
    if (card->tenure == CV_TENURE_LEFT && peer && peer->state != CV_PEER_PRESENT)
        return cv_fail(why, COVEY_ERR_EVICTED, "this rank was evicted: it was taken to have left");
    return COVEY_OK;
}

/* A joiner may hear of its decree before or after the members do. */
static bool is_early(const cv_engine *engine, const cv_frame *hello)
{
    if (engine->joining)
        return hello->destination.incarnation >= engine->next_id;
    return engine->roster && hello->source.incarnation >= engine->next_id &&
           cv_member_equal(hello->destination, engine->self.member);
}

static void on_hello(cv_conn *conn, const cv_arrival *hello)
{
    cv_engine *engine = conn->engine;
    const cv_frame *frame = &hello->frame;
    cv_error why;
    covey_status status = read_hello(conn, hello, &why);
    if (is_early(engine, frame) && (status == COVEY_OK || engine->joining)) {
        cv_conn_close(conn);
        return;
    }
    if (status != COVEY_OK || check_standing(engine, frame->source, &why) != COVEY_OK) {
        cv_conn_refuse(conn, &why);
        return;
    }
    /* To a member that it has given up, this rank is silent: a refusal would read as its exit. */
    cv_peer *peer = cv_peer_get(engine, frame->source.index);
    if (peer && peer->state == CV_PEER_PRESENT && !engine->left)
        cv_connect_accept(&peer->flows[frame->lane], conn, frame);
    else
        cv_conn_close(conn);
}

/* Anyone on the path may have written what comes over a rider or a circuit of a data lane. */
static bool may_begin_with(const cv_pipe *pipe, const cv_frame *first)
{
    cv_link_kind kind = pipe->link->kind;
    bool exposed = (CV_LINK_BIT(kind) & CV_RIDING_LINKS) ||
                   (kind == CV_LINK_RELAY && pipe->lane != CV_LANE_CONTROL);
    return !exposed || (first->type == CV_FRAME_HELLO && first->lane != CV_LANE_CONTROL);
}

static void on_first_frame(cv_conn *conn, cv_arrival *arrival)
{
    if (!may_begin_with(conn->pipe, &arrival->frame))
        cv_conn_close(conn);
    else if (arrival->frame.type == CV_FRAME_HELLO)
        on_hello(conn, arrival);
    else
        conn->engine->hooks->guest(conn->engine, conn, arrival);
}

void cv_handshake_await(cv_conn *conn)
{
    static const cv_conn_ops ops = {.arrived = on_first_frame};
    cv_conn_assign(conn, &ops, NULL);
    cv_conn_expire(conn, CV_ANSWER_LIMIT);
}
