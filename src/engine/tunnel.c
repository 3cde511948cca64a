/* The ends of circuits, as pipes of a link. Their events come from frames and ticks. */
#include <stdlib.h>

#include "engine/circuit.h"
#include "engine/relay.h"
#include "engine/topology.h"

typedef struct tunnel {
    cv_circuit circuit;
    cv_pipe pipe;
    cv_side side; /* on which the circuit goes on */
    cv_path path;
    const cv_flow *flow; /* the dialler's */
    cv_search *search;   /* the dialler's, until it is open */
    uint64_t received;
    uint64_t window;   /* as last granted to this end */
    uint64_t asked_at; /* how much it had sent when it last asked for room */
    bool owes_writable;
    bool must_move;
    bool delivering,
        closed; /* a link that rides on this one may look at the pipe after closing it */
} tunnel;

static tunnel *tunnel_of(const cv_pipe *pipe)
{
    return CV_CONTAINER(pipe, tunnel, pipe);
}

static tunnel *tunnel_at(cv_circuit *circuit)
{
    return CV_CONTAINER(circuit, tunnel, circuit);
}

static tunnel *create(const cv_circuit *model, cv_side side)
{
    tunnel *end = malloc(sizeof *end);
    if (!end)
        return NULL;
    *end = (tunnel){.circuit = *model,
                    .pipe = {.link = &model->relay->link, .lane = model->lane},
                    .side = side,
                    .window = CV_LEAST_WINDOW};
    cv_list_init(&end->circuit.node);
    return end;
}

static void destroy(tunnel *end)
{
    cv_circuit_unlist(&end->circuit);
    free(end->search);
    free(end);
}

static void grant_room(tunnel *end)
{
    cv_circuit_say(&end->circuit, end->side, CV_FRAME_RELAY_ROOM, end->received,
                   cv_circuit_window(&end->circuit));
}

/* ---- Opening --------------------------------------------------------------------------------- */

/* Nothing but this file reads such an address: it holds the peer's index, and the flow's number. */
bool cv_relay_route(const cv_flow *flow, cv_route *route)
{
    cv_engine *engine = flow->peer->engine;
    uint32_t index = flow->peer->card->member.index;
    if (engine->view_size < 3 || !cv_in_view(engine, index) || !cv_relay_of(engine))
        return false;
    *route = (cv_route){
        .link = &engine->relay->link, .address.port = (uint16_t)flow->number, .relayed = true};
    memcpy(route->address.bytes, &index, sizeof index);
    return true;
}

/* A member that this rank has yet to hear of waives nothing. */
static unsigned waived_by_both(const cv_engine *engine, uint32_t first, uint32_t second)
{
    if (first >= engine->size || second >= engine->size)
        return 0;
    return cv_card_waivers(&engine->roster[first]) & cv_card_waivers(&engine->roster[second]);
}

/* Whether a hop's data lanes may be unencrypted, though an end has not agreed to that. */
static bool needs_control_lane(const cv_engine *engine, const cv_path *path)
{
    unsigned agreed = waived_by_both(engine, path->at[0], path->at[path->length - 1]);
    for (uint32_t i = 1; i < path->length; i++) {
        if (waived_by_both(engine, path->at[i - 1], path->at[i]) & ~agreed)
            return true;
    }
    return false;
}

static bool note_blockage(cv_search *search, cv_blockage blockage)
{
    search->blockages[search->blocked++] = blockage;
    return !blockage.gone || blockage.to != search->goal;
}

/* Returns whether there was another path to try. */
static bool set_out(tunnel *end)
{
    cv_circuit *circuit = &end->circuit;
    cv_engine *engine = circuit->relay->engine;
    while (cv_path_find(engine, end->search, &end->path)) {
        circuit->lane = needs_control_lane(engine, &end->path) ? CV_LANE_CONTROL : end->pipe.lane;
        cv_peer *first = cv_peer_get(engine, end->path.at[1]);
        if (first && !first->bidden_farewell && !cv_flow_is_relayed(&first->flows[circuit->lane])) {
            circuit->number = ++circuit->relay->dialled;
            cv_circuit_list(circuit, &end->path, 0);
            cv_circuit_extend(circuit, &end->path);
            return true;
        }
        note_blockage(end->search, (cv_blockage){end->path.at[0], end->path.at[1], false});
    }
    return false;
}

static void plan_search(cv_search *search, const cv_flow *flow)
{
    *search = (cv_search){.goal = flow->peer->card->member.index,
                          .guesses = flow->dial && flow->dial->reserves_called,
                          .desperate = !flow->conn};
    if (cv_flow_is_relayed(flow) && flow->failover.stalled)
        search->shunned = tunnel_of(flow->conn->pipe)->path;
}

static covey_status dial(cv_link *link, const cv_address *address, cv_lane lane, cv_pipe **pipe,
                         cv_error *error)
{
    cv_relay *relay = CV_CONTAINER(link, cv_relay, link);
    cv_engine *engine = relay->engine;
    cv_member self = engine->self.member;
    cv_circuit model = {
        .relay = relay, .dialler = (uint64_t)self.index << 32 | self.incarnation, .lane = lane};
    tunnel *end = create(&model, CV_ON);
    if (!end || !(end->search = malloc(sizeof *end->search))) {
        free(end);
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    }
    uint32_t index;
    memcpy(&index, address->bytes, sizeof index);
    end->flow = &engine->peer_at[index]->flows[address->port];
    plan_search(end->search, end->flow);
    if (!set_out(end)) {
        end->circuit.hops[CV_BACK].member.index = end->circuit.hops[CV_ON].member.index =
            CV_NO_INDEX;
        cv_list_append(&relay->pathless, &end->circuit.node);
        cv_engine_tick_at(engine, engine->now);
    }
    *pipe = &end->pipe;
    return COVEY_OK;
}

bool cv_tunnel_accept(const cv_circuit *circuit, const cv_path *path)
{
    if (circuit->lane != CV_LANE_CONTROL && needs_control_lane(circuit->relay->engine, path))
        return false;
    tunnel *end = create(circuit, CV_BACK);
    if (!end)
        return false;
    end->path = *path;
    end->circuit.open = true;
    cv_circuit_list(&end->circuit, path, path->length - 1);
    grant_room(end);
    end->pipe.link->events->opened(circuit->relay->engine, &end->pipe);
    return true;
}

/* ---- Bytes ----------------------------------------------------------------------------------- */

/* The piece that uses up the window always asks for room, so an answer is then on its way. */
static size_t write_pieces(cv_pipe *pipe, const struct iovec *pieces, int count)
{
    tunnel *end = tunnel_of(pipe);
    const cv_hop *hop = &end->circuit.hops[end->side];
    size_t total = 0, taken = 0;
    for (int i = 0; i < count; i++)
        total += pieces[i].iov_len;
    for (size_t step = 1; step > 0 && taken < total && hop->sent < hop->limit; taken += step) {
        uint64_t next_ask = cv_min(end->asked_at + end->window / 4, hop->limit);
        size_t length = cv_min(total - taken, hop->limit - hop->sent);
        if (next_ask > hop->sent)
            length = cv_min(length, cv_max(next_ask - hop->sent, CV_LEAST_WINDOW));
        bool asks = hop->sent + length >= next_ask;
        step = cv_circuit_carry(&end->circuit, end->side, pieces, count, taken, length, asks);
        if (asks && step == length)
            end->asked_at = hop->sent;
    }
    end->owes_writable |= taken < total;
    return taken;
}

static void on_room(tunnel *end, const cv_frame *room)
{
    cv_circuit *circuit = &end->circuit;
    cv_hop *hop = &circuit->hops[end->side];
    end->window = cv_max(cv_min(room->signature.count, cv_circuit_window(circuit)), 1);
    hop->limit = cv_max(hop->limit, cv_min(room->offset, hop->sent) + end->window);
    if (!circuit->open) {
        circuit->open = true;
        free(end->search);
        end->search = NULL;
        end->pipe.link->events->opened(circuit->relay->engine, &end->pipe);
    } else if (end->owes_writable && hop->sent < hop->limit) {
        end->owes_writable = false;
        end->pipe.link->events->writable(&end->pipe);
    }
}

static void on_notice(tunnel *end, uint64_t leaver)
{
    cv_engine *engine = end->circuit.relay->engine;
    cv_peer *peer = leaver < engine->size ? cv_peer_get(engine, (uint32_t)leaver) : NULL;
    if (peer)
        peer->retiring = true;
    end->must_move = end->side == CV_ON;
    cv_engine_tick_soon(engine);
}

bool cv_relay_must_move(const cv_flow *flow)
{
    if (cv_flow_is_relayed(flow))
        return tunnel_of(flow->conn->pipe)->must_move;
    if (!cv_flow_needs_relay(flow))
        return false;
    CV_LIST_EACH (node, &flow->peer->engine->relay->circuits) {
        cv_circuit *circuit = cv_circuit_at(node);
        const tunnel *end = cv_circuit_passes(circuit) ? NULL : tunnel_at(circuit);
        if (end && end->must_move && end->pipe.rider && end->flow == flow)
            return true;
    }
    return false;
}

/* An event may close the pipe, so it comes last in each case. */
void cv_tunnel_on_frame(cv_circuit *circuit, const cv_arrival *arrival)
{
    tunnel *end = tunnel_at(circuit);
    const cv_frame *frame = &arrival->frame;
    if (frame->type == CV_FRAME_RELAY_ROOM) {
        on_room(end, frame);
    } else if (frame->type == CV_FRAME_RELAY_NOTICE) {
        on_notice(end, frame->offset);
    } else if (frame->type == CV_FRAME_RELAY_CUT) {
        cv_cut_cause cause = (cv_cut_cause)cv_min(frame->signature.count, CV_CUT_GONE);
        cv_tunnel_on_cut(circuit, cause, (uint32_t)(frame->offset >> 32), (uint32_t)frame->offset);
    } else if (circuit->open) {
        end->received += frame->length;
        if (frame->signature.count)
            grant_room(end);
        end->delivering = true;
        end->pipe.link->events->received(&end->pipe, arrival->payload, frame->length);
        end->delivering = false;
        if (end->closed)
            destroy(end);
    }
}

/* ---- Endings --------------------------------------------------------------------------------- */

void cv_tunnel_on_cut(cv_circuit *circuit, cv_cut_cause cause, uint32_t from, uint32_t to)
{
    tunnel *end = tunnel_at(circuit);
    cv_circuit_unlist(circuit);
    if (end->search && cause != CV_CUT_CLOSED &&
        note_blockage(end->search, (cv_blockage){from, to, cause == CV_CUT_GONE}) && set_out(end))
        return;
    /* Never a refusal: what befalls a relay says nothing of the far end. */
    if (end->search)
        end->pipe.link->events->closed(&end->pipe, CV_CLOSE_UNREACHABLE,
                                       "no member has a way to it");
    else if (cause == CV_CUT_CLOSED)
        end->pipe.link->events->closed(&end->pipe, CV_CLOSE_BROKEN, "the other end closed it");
    else
        end->pipe.link->events->closed(&end->pipe, CV_CLOSE_BROKEN, "a relay lost its way");
    destroy(end);
}

static void close_pipe(cv_pipe *pipe)
{
    tunnel *end = tunnel_of(pipe);
    cv_circuit_say(&end->circuit, end->side, CV_FRAME_RELAY_CUT, 0, CV_CUT_CLOSED);
    end->closed = true;
    if (!end->delivering)
        destroy(end);
}

void cv_tunnel_close(cv_circuit *circuit)
{
    tunnel *end = tunnel_at(circuit);
    if (!end->pipe.rider) {
        cv_conn_close(end->pipe.user);
        return;
    }
    end->pipe.link->events->closed(&end->pipe, CV_CLOSE_BROKEN, "this rank is closing");
    close_pipe(&end->pipe);
}

const cv_link_ops cv_tunnel_ops = {.dial = dial, .write = write_pieces, .close = close_pipe};
