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
    if (frame->lane >= CV_FLOWS || frame->source.index >= engine->size ||
        frame->source.index == engine->self.member.index ||
        !cv_member_equal(frame->source, engine->roster[frame->source.index].member))
        return cv_fail(why, COVEY_ERR_CONFIG, "it does not know this rank");
    if (engine->fatal.status != COVEY_OK)
        return cv_fail(why, COVEY_ERR_PEER_LOST, "%s", engine->fatal.text);
    return COVEY_OK;
}

static covey_status check_standing(const cv_peer *peer, cv_error *why)
{
    if (peer->state == CV_PEER_LOST) {
        return cv_blame(why, COVEY_ERR_EVICTED, peer->fate.rank, "this rank was evicted: %s",
                        peer->fate.text);
    }
    if (peer->state == CV_PEER_LEFT)
        return cv_fail(why, COVEY_ERR_PEER_LOST, "it has seen this rank leave");
    return COVEY_OK;
}

static void on_hello(cv_conn *conn, const cv_arrival *hello)
{
    cv_error why;
    if (read_hello(conn, hello, &why) != COVEY_OK) {
        cv_conn_refuse(conn, &why);
        return;
    }
    cv_peer *peer = cv_peer_get(conn->engine, hello->frame.source.index);
    if (peer && check_standing(peer, &why) != COVEY_OK) {
        cv_conn_refuse(conn, &why);
        return;
    }
    if (peer && !conn->engine->left)
        cv_connect_accept(&peer->flows[hello->frame.lane], conn, &hello->frame);
    else
        cv_conn_close(conn);
}

static void on_first_frame(cv_conn *conn, cv_arrival *arrival)
{
    if (arrival->frame.type == CV_FRAME_HELLO)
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
