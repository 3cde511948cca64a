#include "engine/connect.h"

#include "engine/peer.h"
#include "engine/topology.h"

#define HELLO_BYTES 26
#define GENERATION_SHIFT 24

/* Data is waiting, so each route gets less time to itself than usual. */
#define ESCAPE_HEAD_START (50 * CV_MILLISECOND)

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

static void end_dial(cv_flow *flow)
{
    cv_dial_destroy(flow->dial);
    flow->dial = NULL;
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
    if (!racing)
        end_dial(flow);
}

static void adopt(cv_flow *flow, cv_conn *conn, uint64_t ack)
{
    cv_peer *peer = flow->peer;
    cv_failover *failover = &flow->failover;
    bool direct = !cv_pipe_needs_relay(conn->pipe);
    cv_debug(peer->engine->log, "lane %d to rank %d is open on %s", flow->number, peer->card->rank,
             cv_route_link_name(conn->pipe->link->kind));
    peer->connected = peer->heard = true;
    if (direct && flow->number < CV_LANES)
        peer->seen_at = conn->pipe->remote;
    if (flow->conn && failover->stalled) {
        failover->escapes++;
        failover->acked_at_escape = cv_max(flow->acked, ack);
    }
    if (direct)
        failover->rest_until = failover->rests = 0;
    failover->outgrown = failover->told_to_move = false;
    failover->claim_due = 0;
    failover->claim_failed = false;
    /* A waiver may have been lost with the connection that this one replaces. */
    for (cv_flow *each = peer->flows; each < peer->flows + CV_LANES; each++)
        each->failover.owes_waiver = each->failover.claim_failed;
    failover->redials = direct && flow->number < CV_LANES;
    failover->by_choice = conn->pipe->link->kind != CV_LINK_RELAY &&
                          cv_topology_joins(peer->engine, peer->card->member.index);
    cv_flow_attach(flow, conn, ack);
    settle_dial(flow);
    flow->generation = cv_max(flow->generation, conn->precedence >> GENERATION_SHIFT);
    cv_engine_tick_soon(peer->engine);
}

/* ---- The dialler ----------------------------------------------------------------------------- */

static void say_hello(cv_attempt *attempt)
{
    cv_flow *flow = attempt->dial->owner;
    cv_conn *conn = attempt->conn;
    if (flow->failover.purpose == CV_DIAL_TO_ESCAPE && !attempt->dial->paused && flow->conn &&
        flow->conn->heard) {
        cv_connect_call_off(flow); /* the peer was only slow */
        return;
    }
    if (conn->precedence == 0)
        conn->precedence = precedence_of(flow, attempt);
    conn->greeted_at = cv_max(conn->engine->now, 1);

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
    /* A rank on its way out has no place to lose. */
    const cv_engine *engine = attempt->dial->engine;
    if (why.status == COVEY_ERR_EVICTED && !engine->leaving &&
        engine->self.tenure == CV_TENURE_MEMBER)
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
        conn->round_trip = cv_max(conn->engine->now - conn->greeted_at, 1);
        adopt(flow, conn, frame->ack);
        cv_flow_offer(flow, &(cv_frame){.type = CV_FRAME_ACK, .offset = conn->round_trip}, NULL);
    }
}

/* A firewall can refuse too. So a refusal counts only if the peer is not heard on another flow;
 * where it has never been reached directly, if no relay reaches it either; and where it is a
 * monitor on another host, if it has had the time to dial this rank itself. */
static bool has_exited(cv_flow *flow)
{
    const cv_dial *dial = flow->dial;
    const cv_engine *engine = dial->engine;
    const cv_peer *peer = flow->peer;
    if (!cv_dial_refused(dial, &peer->seen_at))
        return false;
    if (peer->card->leader == engine->roster[engine->self.member.index].leader)
        return true;
    if (cv_failover_call_back(flow))
        return false;
    if (peer->seen_at.family != CV_FAMILY_NONE)
        return true;
    cv_time since = flow->failover.quiet_since;
    bool may_yet_dial = peer->monitored && !peer->connected &&
                        peer->card->host.network != engine->self.host.network &&
                        (since == 0 || engine->now < since + cv_route_patience(engine) / 2);
    return !may_yet_dial && !cv_dial_awaits_relay(dial);
}

/* A break is most likely the cables', and no other route would fare better with those. */
static bool is_claim_lost(const cv_attempt *attempt)
{
    const cv_dial *dial = attempt->dial;
    return !cv_connect_is_greeting(dial->owner) &&
           (attempt->last_failure == CV_CLOSE_BROKEN ||
            (cv_dial_exhausted(dial) && !cv_dial_awaits_relay(dial)));
}

/* Either end dials as usual from now on, once it has something to send. */
static void give_up_claim(cv_flow *flow)
{
    end_dial(flow);
    flow->failover.claim_due = 0;
    flow->failover.claim_failed = flow->failover.owes_waiver = true;
    cv_engine_tick_soon(flow->peer->engine);
}

static void on_failure(cv_attempt *attempt)
{
    cv_flow *flow = attempt->dial->owner;
    cv_dial_purpose purpose = flow->failover.purpose;
    if (flow->conn) {
        if (flow->dial->paused)
            settle_dial(flow);
    } else if (purpose == CV_DIAL_TO_STRIPE) {
        end_dial(flow);
    } else if (purpose == CV_DIAL_TO_CLAIM) {
        if (is_claim_lost(attempt))
            give_up_claim(flow);
    } else if (purpose != CV_DIAL_TO_CONNECT) {
        cv_connect_dial(flow);
    } else if (has_exited(flow)) {
        cv_peer_doubt(flow->peer, CV_REFUSING, "has exited (%s)", flow->dial->detail);
    }
}

void cv_connect_run(cv_flow *flow, cv_dial_purpose purpose, const cv_route *only)
{
    static const cv_dial_ops ops = {
        .opened = say_hello, .answered = on_answer, .failed = on_failure};
    cv_engine *engine = flow->peer->engine;
    end_dial(flow);
    flow->failover.purpose = purpose;
    if (!engine->placed)
        return;
    flow->failover.gives_up_at = engine->now + 3 * cv_route_patience(engine);
    cv_routes routes;
    if (only) {
        routes.count = 1;
        routes.at[0] = *only;
    } else {
        cv_routes_for(&routes, flow);
    }
    flow->dial = cv_dial_start(engine, &routes, flow->lane, &ops, flow);
    if (!flow->dial && purpose == CV_DIAL_TO_CONNECT)
        cv_engine_out_of_memory(engine);
    else if (flow->dial && purpose == CV_DIAL_TO_ESCAPE)
        flow->dial->head_start = ESCAPE_HEAD_START + 2 * flow->conn->round_trip;
}

bool cv_connect_is_greeting(const cv_flow *flow)
{
    for (int i = 0; flow->dial && i < flow->dial->count; i++) {
        const cv_conn *conn = flow->dial->attempts[i].conn;
        if (conn && conn->greeted_at != 0)
            return true;
    }
    return false;
}

void cv_connect_call_off(cv_flow *flow)
{
    cv_dial *dial = flow->dial;
    if (!cv_connect_is_greeting(flow)) {
        end_dial(flow);
        return;
    }
    dial->paused = true;
    for (int i = 0; i < dial->count; i++) {
        if (dial->attempts[i].conn && dial->attempts[i].conn->greeted_at == 0)
            cv_conn_close(cv_dial_claim(&dial->attempts[i]));
    }
}

void cv_connect_dial(cv_flow *flow)
{
    cv_peer *peer = flow->peer;
    if (flow->conn || peer->state != CV_PEER_PRESENT ||
        (peer->bidden_farewell && cv_flow_drained(flow)))
        return;
    cv_engine_tick_soon(peer->engine);
    if (peer->engine->now < flow->failover.claim_due)
        return;
    if (flow->dial && flow->failover.purpose == CV_DIAL_TO_CONNECT)
        flow->dial->paused = false;
    else if (!cv_connect_is_greeting(flow)) /* which may be why the last connection was closed */
        cv_connect_run(flow, CV_DIAL_TO_CONNECT, NULL);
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
