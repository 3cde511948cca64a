#include "engine/handshake.h"

#include "engine/peer.h"

/* For the other end's half of the handshake. A dialler tries again after it. */
#define ANSWER_LIMIT (10 * CV_SECOND)

#define HELLO_BYTES 26
#define GENERATION_SHIFT 24

/* A later generation beats an earlier one, whose connection may be dead without this end knowing.
 * Within one: the better link, then the lower dialler, then its earlier route. */
static uint64_t precedence_of(const cv_flow *flow, const cv_attempt *attempt)
{
    const cv_engine *engine = flow->peer->engine;
    uint64_t generation = flow->generation + 1 + attempt->failures;
    uint64_t link = 255 - cv_link_order(attempt->route.link->kind, flow->lane);
    uint64_t lower = engine->self.member.index < flow->peer->card->member.index;
    uint64_t route = 255 - (uint64_t)(attempt - attempt->dial->attempts);
    return generation << GENERATION_SHIFT | link << 16 | lower << 8 | route;
}

static bool wants_clear(const cv_conn *conn, cv_lane lane)
{
    return !conn->engine->settings->encrypt && lane != CV_LANE_CONTROL &&
           conn->pipe->link->ops->go_clear;
}

/* With a connection in hand, only the tries that would beat it go on. */
static void settle_dial(cv_flow *flow)
{
    cv_dial *dial = flow->dial;
    if (!dial || !flow->conn)
        return;
    bool racing = false;
    for (int i = 0; i < dial->count; i++) {
        cv_attempt *attempt = &dial->attempts[i];
        if (!attempt->conn)
            continue;
        if (attempt->conn->precedence == 0 && attempt->failures == 0)
            attempt->conn->precedence = precedence_of(flow, attempt);
        if (attempt->conn->precedence > flow->conn->precedence)
            racing = true;
        else
            cv_conn_close(cv_dial_claim(attempt));
    }
    dial->paused = true;
    if (!racing) {
        cv_dial_destroy(dial);
        flow->dial = NULL;
    }
}

static void adopt(cv_flow *flow, cv_conn *conn, uint64_t ack)
{
    cv_peer *peer = flow->peer;
    cv_debug(peer->engine->log, "lane %d to rank %u is open on %s", flow->lane,
             peer->card->member.index, cv_link_kind_name(conn->pipe->link->kind));
    peer->connected = peer->heard = true;
    peer->seen_at = conn->pipe->remote;
    cv_flow_attach(flow, conn, ack);
    settle_dial(flow);
    flow->generation = cv_max(flow->generation, conn->precedence >> GENERATION_SHIFT);
}

/* ---- The dialler ----------------------------------------------------------------------------- */

static void say_hello(cv_attempt *attempt)
{
    cv_flow *flow = attempt->dial->owner;
    cv_conn *conn = attempt->conn;
    if (conn->precedence == 0)
        conn->precedence = precedence_of(flow, attempt);

    uint8_t payload[HELLO_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_put_u16(&writer, CV_PROTOCOL);
    cv_put_u64(&writer, conn->engine->self.terms.job);
    cv_put_u64(&writer, conn->engine->job_id);
    cv_put_u64(&writer, conn->precedence);

    cv_frame hello = {.type = CV_FRAME_HELLO,
                      .flags = wants_clear(conn, flow->lane) ? CV_FLAG_CLEAR : 0,
                      .length = (uint32_t)writer.used};
    cv_flow_address(flow, &hello);
    cv_conn_queue(conn, &hello, payload);
    cv_conn_drain(conn);
    cv_conn_expire(conn, ANSWER_LIMIT);
}

static void on_refusal(cv_attempt *attempt, const cv_arrival *answer)
{
    cv_error why;
    cv_reader reader = cv_arrival_reader(answer);
    cv_error_get(&reader, &why);
    if (why.status == COVEY_ERR_EVICTED)
        cv_engine_fail(attempt->dial->engine, &why);
    else
        cv_dial_reject(attempt, CV_CLOSE_REFUSED, why.text);
}

static void on_answer(cv_attempt *attempt, const cv_arrival *answer)
{
    cv_flow *flow = attempt->dial->owner;
    const cv_frame *frame = &answer->frame;
    bool clear = frame->flags & CV_FLAG_CLEAR;
    if (frame->type == CV_FRAME_REFUSE) {
        on_refusal(attempt, answer);
    } else if (attempt->dial->engine->left) {
        cv_dial_reject(attempt, CV_CLOSE_BROKEN, "this rank has left");
    } else if (frame->type != CV_FRAME_WELCOME || !cv_flow_admits(flow, frame) ||
               (clear && !wants_clear(attempt->conn, flow->lane))) {
        cv_dial_reject(attempt, CV_CLOSE_BROKEN, "a malformed answer");
    } else {
        cv_conn *conn = cv_dial_claim(attempt);
        if (clear)
            conn->pipe->link->ops->go_clear(conn->pipe);
        flow->peer->met = true;
        adopt(flow, conn, frame->ack);
    }
}

static void on_failure(cv_attempt *attempt)
{
    cv_flow *flow = attempt->dial->owner;
    cv_peer *peer = flow->peer;
    if (flow->conn)
        settle_dial(flow);
    else if (cv_dial_refused(attempt->dial, &peer->seen_at))
        cv_peer_unreachable(peer, "has exited (%s)", attempt->dial->detail);
}

void cv_handshake_dial(cv_flow *flow)
{
    static const cv_dial_ops ops = {
        .opened = say_hello, .answered = on_answer, .failed = on_failure};
    cv_peer *peer = flow->peer;
    cv_engine *engine = peer->engine;
    if (flow->conn || peer->state != CV_PEER_PRESENT)
        return;
    cv_engine_tick_soon(engine);
    if (flow->dial) {
        flow->dial->paused = false;
    } else if (engine->placed) {
        cv_routes routes;
        cv_routes_to(&routes, peer, flow->lane);
        flow->dial = cv_dial_start(engine, &routes, flow->lane, &ops, flow);
        if (!flow->dial)
            cv_engine_out_of_memory(engine);
    }
}

/* ---- The acceptor ---------------------------------------------------------------------------- */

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
    if (frame->lane >= CV_LANES || frame->source.index >= engine->size ||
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

static void welcome(cv_flow *flow, cv_conn *conn, const cv_frame *hello)
{
    conn->pipe->lane = flow->lane;
    conn->clear_after_outbox = (hello->flags & CV_FLAG_CLEAR) && wants_clear(conn, flow->lane);
    cv_frame frame = {.type = CV_FRAME_WELCOME,
                      .flags = conn->clear_after_outbox ? CV_FLAG_CLEAR : 0};
    cv_flow_address(flow, &frame);
    cv_conn_queue(conn, &frame, NULL);
    cv_conn_drain(conn);
    adopt(flow, conn, hello->ack);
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
    cv_flow *flow = peer ? &peer->flows[hello->frame.lane] : NULL;
    if (!flow || conn->engine->left || !cv_flow_admits(flow, &hello->frame) ||
        (flow->conn && flow->conn->precedence > conn->precedence))
        cv_conn_close(conn);
    else
        welcome(flow, conn, &hello->frame);
}

static void on_first_frame(cv_conn *conn, cv_arrival *arrival)
{
    if (arrival->frame.type == CV_FRAME_HELLO)
        on_hello(conn, arrival);
    else if (arrival->frame.type == CV_FRAME_JOIN)
        conn->engine->hooks->guest(conn->engine, conn, arrival);
    else
        cv_conn_close(conn);
}

void cv_handshake_await(cv_conn *conn)
{
    static const cv_conn_ops ops = {.arrived = on_first_frame};
    cv_conn_assign(conn, &ops, NULL);
    cv_conn_expire(conn, ANSWER_LIMIT);
}
