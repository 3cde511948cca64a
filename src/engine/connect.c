#include "engine/connect.h"

#include "engine/peer.h"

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
    cv_conn_expire(conn, CV_ANSWER_LIMIT);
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
        cv_peer_doubt(peer, CV_REFUSING, "has exited (%s)", attempt->dial->detail);
}

void cv_connect_dial(cv_flow *flow)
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

void cv_connect_accept(cv_flow *flow, cv_conn *conn, const cv_frame *hello)
{
    if (!cv_flow_admits(flow, hello) || (flow->conn && flow->conn->precedence > conn->precedence)) {
        cv_conn_close(conn);
        return;
    }
    conn->pipe->lane = flow->lane;
    conn->clear_after_outbox = (hello->flags & CV_FLAG_CLEAR) && wants_clear(conn, flow->lane);
    cv_frame frame = {.type = CV_FRAME_WELCOME,
                      .flags = conn->clear_after_outbox ? CV_FLAG_CLEAR : 0};
    cv_flow_address(flow, &frame);
    cv_conn_queue(conn, &frame, NULL);
    cv_conn_drain(conn);
    adopt(flow, conn, hello->ack);
}
