/* Circuits: their table, their frames, and the part of a member in the middle. */
#include "engine/relay.h"

#include <stdlib.h>

#include "base/hash.h"
#include "engine/circuit.h"
#include "engine/topology.h"

/* A frame and its parcel then fit a pool block of 64 KiB. */
#define LONGEST_PIECE (63 * CV_KIB)

/* For one direction of all of a lane's circuits together. */
static const size_t budgets[CV_LANES] = {256 * CV_KIB, CV_MIB, 4 * CV_MIB};

cv_relay *cv_relay_of(cv_engine *engine)
{
    if (engine->relay)
        return engine->relay;
    cv_relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return NULL;
    relay->link = (cv_link){.ops = &cv_tunnel_ops,
                            .kind = CV_LINK_RELAY,
                            .events = &cv_conn_link_events,
                            .owner = engine};
    relay->engine = engine;
    cv_list_init(&relay->circuits);
    cv_list_init(&relay->pathless);
    cv_link *rdma = engine->links[CV_LINK_RDMA];
    if (rdma)
        rdma->ops->mount_detour(rdma, &relay->link);
    return engine->relay = relay;
}

/* ---- The table ------------------------------------------------------------------------------- */

/* The link that points to the circuit of that name, or the NULL at the end of its bucket. */
static cv_circuit **look_up(cv_relay *relay, uint64_t dialler, uint64_t number)
{
    cv_circuit **link = &relay->buckets[cv_hash_word(dialler, number) % CV_CIRCUIT_BUCKETS];
    while (*link && ((*link)->dialler != dialler || (*link)->number != number))
        link = &(*link)->next_in_bucket;
    return link;
}

static cv_hop hop_at(const cv_engine *engine, const cv_path *path, uint32_t position)
{
    cv_hop hop = {.member.index = CV_NO_INDEX, .limit = CV_LEAST_WINDOW};
    if (position >= path->length)
        return hop;
    /* A member that this rank has yet to hear of is matched by no peer, and so counts as blocked.
     */
    uint32_t index = path->at[position];
    hop.member = index < engine->size ? engine->roster[index].member : (cv_member){index, 0};
    return hop;
}

void cv_circuit_list(cv_circuit *circuit, const cv_path *path, uint32_t position)
{
    cv_relay *relay = circuit->relay;
    circuit->hops[CV_BACK] = hop_at(relay->engine, path, position - 1);
    circuit->hops[CV_ON] = hop_at(relay->engine, path, position + 1);
    circuit->next_in_bucket = NULL;
    *look_up(relay, circuit->dialler, circuit->number) = circuit;
    cv_list_append(&relay->circuits, &circuit->node);
    relay->counts[circuit->lane]++;
    cv_engine_tick_soon(relay->engine);
}

void cv_circuit_unlist(cv_circuit *circuit)
{
    cv_circuit **link = look_up(circuit->relay, circuit->dialler, circuit->number);
    cv_list_remove(&circuit->node);
    if (*link != circuit)
        return;
    *link = circuit->next_in_bucket;
    circuit->relay->counts[circuit->lane]--;
}

/* For one that only passes through this rank. */
static void forget(cv_circuit *circuit)
{
    cv_circuit_unlist(circuit);
    free(circuit);
}

uint64_t cv_circuit_window(const cv_circuit *circuit)
{
    size_t share = budgets[circuit->lane] / cv_max(circuit->relay->counts[circuit->lane], 2);
    return cv_max(share, CV_LEAST_WINDOW);
}

/* ---- Hops ------------------------------------------------------------------------------------ */

static cv_peer *peer_on(const cv_circuit *circuit, cv_side side)
{
    const cv_engine *engine = circuit->relay->engine;
    cv_member member = circuit->hops[side].member;
    cv_peer *peer = member.index < engine->size ? engine->peer_at[member.index] : NULL;
    return peer && cv_member_equal(peer->card->member, member) ? peer : NULL;
}

static cv_flow *flow_on(const cv_circuit *circuit, cv_side side)
{
    cv_peer *peer = peer_on(circuit, side);
    bool listens = peer && peer->state == CV_PEER_PRESENT && !peer->bidden_farewell;
    return listens ? &peer->flows[circuit->lane] : NULL;
}

bool cv_relay_leads_through(const cv_peer *peer)
{
    const cv_relay *relay = peer->engine->relay;
    if (!relay)
        return false;
    CV_LIST_EACH (node, &relay->circuits) {
        const cv_circuit *circuit = cv_circuit_at(node);
        if (peer_on(circuit, CV_BACK) == peer || peer_on(circuit, CV_ON) == peer)
            return true;
    }
    return false;
}

/* Circuits do not nest, so a hop needs a direct connection. One that is being opened gives up on a
 * quiet hop; once it is open, its ends judge that for themselves. */
static bool is_blocked(const cv_circuit *circuit, cv_side side)
{
    if (cv_circuit_ends(circuit, side))
        return false;
    if (side == CV_ON && circuit->relay->retired && cv_circuit_passes(circuit))
        return true;
    const cv_flow *flow = flow_on(circuit, side);
    if (!flow || flow->peer->suspect || cv_flow_is_relayed(flow) ||
        (!flow->conn && flow->dial && cv_dial_exhausted(flow->dial)))
        return true;
    cv_engine *engine = circuit->relay->engine;
    cv_time quiet_since = flow->failover.quiet_since;
    return (!circuit->open || circuit->warned) && quiet_since != 0 &&
           cv_engine_due(engine, quiet_since + cv_route_patience(engine));
}

static cv_frame frame_of(const cv_circuit *circuit, cv_frame_type type)
{
    return (cv_frame){.type = (uint8_t)type, .group = circuit->dialler, .tag = circuit->number};
}

void cv_circuit_say(const cv_circuit *circuit, cv_side side, cv_frame_type type, uint64_t offset,
                    uint64_t detail)
{
    cv_flow *flow = flow_on(circuit, side);
    cv_frame frame = frame_of(circuit, type);
    frame.offset = offset;
    frame.signature.count = detail;
    if (flow)
        cv_flow_send(flow, &frame, NULL);
}

void cv_circuit_extend(const cv_circuit *circuit, const cv_path *path)
{
    uint8_t payload[sizeof path->at];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    for (uint32_t i = 0; i < path->length; i++)
        cv_put_u32(&writer, path->at[i]);
    cv_frame frame = frame_of(circuit, CV_FRAME_RELAY_OPEN);
    frame.length = (uint32_t)writer.used;
    cv_flow_send(flow_on(circuit, CV_ON), &frame, payload);
}

size_t cv_circuit_carry(cv_circuit *circuit, cv_side side, const struct iovec *pieces, int count,
                        size_t skip, size_t length, bool wants_room)
{
    cv_flow *flow = flow_on(circuit, side);
    size_t taken = cv_min(length, LONGEST_PIECE);
    cv_frame frame = frame_of(circuit, CV_FRAME_RELAY_BYTES);
    frame.length = (uint32_t)taken;
    frame.signature.count = wants_room && taken == length;
    /* Once a piece may be lost for lack of memory, the next would pass for it. */
    if (!flow || flow->peer->engine->starved ||
        !cv_flow_send_pieces(flow, &frame, pieces, count, skip))
        return 0;
    circuit->hops[side].sent += taken;
    return taken;
}

static void cut(cv_circuit *circuit, cv_side blocked)
{
    uint32_t self = circuit->relay->engine->self.member.index;
    uint32_t next = circuit->hops[blocked].member.index;
    const cv_peer *peer = peer_on(circuit, blocked);
    cv_cut_cause cause = peer && peer->state != CV_PEER_PRESENT ? CV_CUT_GONE : CV_CUT_BLOCKED;
    for (cv_side side = CV_BACK; side <= CV_ON; side++)
        cv_circuit_say(circuit, side, CV_FRAME_RELAY_CUT, (uint64_t)self << 32 | next, cause);
    if (cv_circuit_passes(circuit))
        forget(circuit);
    else
        cv_tunnel_on_cut(circuit, cause, self, next);
}

/* ---- Arrivals -------------------------------------------------------------------------------- */

/* Returns this rank's position, or 0 unless the path comes here from `sender`, and only once. */
static uint32_t read_path(const cv_peer *sender, const cv_arrival *open, cv_path *path)
{
    uint32_t self = sender->engine->self.member.index, position = 0;
    cv_reader reader = cv_arrival_reader(open);
    path->length = open->frame.length / sizeof path->at[0];
    if (path->length > CV_COUNT_OF(path->at))
        return 0;
    for (uint32_t i = 0; i < path->length; i++) {
        path->at[i] = cv_get_u32(&reader);
        if (path->at[i] == CV_NO_INDEX || (path->at[i] == self && (i == 0 || position > 0)))
            return 0;
        if (path->at[i] == self)
            position = i;
    }
    return position > 0 && path->at[position - 1] == sender->card->member.index ? position : 0;
}

/* A relay dials only its neighbours in a sparse topology. A guess at any other hop fails at once,
 * unless some lane is open there. */
static bool would_reach(cv_engine *engine, uint32_t index)
{
    bool sparse = !cv_topology_is_complete(engine->self.terms.topology, engine->view_size);
    if (sparse && cv_in_view(engine, index) && cv_topology_joins(engine, index))
        return cv_peer_get(engine, index) != NULL;
    return index < engine->size && engine->peer_at[index] &&
           cv_route_is_direct(engine->peer_at[index]);
}

static void turn_back(cv_peer *sender, const cv_frame *open, uint32_t next)
{
    const cv_engine *engine = sender->engine;
    const cv_peer *peer = next < engine->size ? engine->peer_at[next] : NULL;
    cv_frame frame = {.type = CV_FRAME_RELAY_CUT,
                      .group = open->group,
                      .tag = open->tag,
                      .offset = (uint64_t)engine->self.member.index << 32 | next,
                      .signature.count =
                          peer && peer->state != CV_PEER_PRESENT ? CV_CUT_GONE : CV_CUT_BLOCKED};
    cv_flow_send(&sender->flows[open->lane], &frame, NULL);
}

static bool pass_on(const cv_circuit *model, const cv_path *path, uint32_t position)
{
    cv_circuit *circuit =
        would_reach(model->relay->engine, path->at[position + 1]) ? malloc(sizeof *circuit) : NULL;
    if (!circuit)
        return false;
    *circuit = *model;
    cv_circuit_list(circuit, path, position);
    if (!is_blocked(circuit, CV_ON)) {
        cv_circuit_extend(circuit, path);
        return true;
    }
    forget(circuit);
    return false;
}

static bool on_open(cv_peer *sender, const cv_arrival *open)
{
    const cv_frame *frame = &open->frame;
    cv_relay *relay = cv_relay_of(sender->engine);
    cv_path path;
    uint32_t position = read_path(sender, open, &path);
    if (position == 0 || (relay && *look_up(relay, frame->group, frame->tag)))
        return false;
    cv_circuit model = {
        .relay = relay, .dialler = frame->group, .number = frame->tag, .lane = frame->lane};
    bool last = position + 1 == path.length;
    if (!relay || !(last ? cv_tunnel_accept(&model, &path) : pass_on(&model, &path, position)))
        turn_back(sender, frame, path.at[last ? position : position + 1]);
    return true;
}

static bool forward(cv_circuit *circuit, cv_side from, const cv_arrival *arrival)
{
    const cv_frame *frame = &arrival->frame;
    cv_side to = from == CV_BACK ? CV_ON : CV_BACK;
    uint64_t detail = frame->signature.count;
    if (frame->type == CV_FRAME_RELAY_BYTES) {
        struct iovec piece = {(void *)arrival->payload, frame->length};
        if (frame->length > cv_min(circuit->hops[to].limit - circuit->hops[to].sent, LONGEST_PIECE))
            return false;
        cv_circuit_carry(circuit, to, &piece, 1, 0, frame->length, detail != 0);
        return true;
    }
    if (frame->type == CV_FRAME_RELAY_ROOM) {
        cv_hop *hop = &circuit->hops[from];
        if (frame->offset > hop->sent)
            return false;
        detail = cv_min(detail, cv_circuit_window(circuit));
        hop->limit = cv_max(hop->limit, frame->offset + detail);
        circuit->open = true;
    }
    cv_circuit_say(circuit, to, frame->type, frame->offset, detail);
    if (frame->type == CV_FRAME_RELAY_CUT)
        forget(circuit);
    return true;
}

bool cv_relay_on_frame(cv_peer *peer, const cv_arrival *arrival)
{
    const cv_frame *frame = &arrival->frame;
    if (frame->lane >= CV_LANES)
        return false;
    if (frame->type == CV_FRAME_RELAY_OPEN)
        return on_open(peer, arrival);
    cv_relay *relay = peer->engine->relay;
    cv_circuit *circuit = relay ? *look_up(relay, frame->group, frame->tag) : NULL;
    if (!circuit)
        return true; /* cut meanwhile */
    cv_side from = peer_on(circuit, CV_BACK) == peer ? CV_BACK : CV_ON;
    if (peer_on(circuit, from) != peer || circuit->lane != frame->lane)
        return false;
    if (cv_circuit_passes(circuit))
        return forward(circuit, from, arrival);
    cv_tunnel_on_frame(circuit, arrival);
    return true;
}

/* ---- Time ------------------------------------------------------------------------------------ */

void cv_relay_tick(cv_engine *engine)
{
    cv_relay *relay = engine->relay;
    if (!relay)
        return;
    if (engine->leaving)
        cv_handover_tick(relay);

    /* Telling one circuit's user may close others, so the broken are set aside first. */
    cv_list broken;
    cv_list_init(&broken);
    CV_LIST_EACH (node, &relay->circuits) {
        if (is_blocked(cv_circuit_at(node), CV_BACK) || is_blocked(cv_circuit_at(node), CV_ON)) {
            cv_list_remove(node);
            cv_list_append(&broken, node);
        }
    }
    for (cv_list *node; (node = cv_list_pop(&broken));)
        cut(cv_circuit_at(node), is_blocked(cv_circuit_at(node), CV_BACK) ? CV_BACK : CV_ON);
    for (cv_list *node; (node = cv_list_pop(&relay->pathless));)
        cv_tunnel_on_cut(cv_circuit_at(node), CV_CUT_CLOSED, CV_NO_INDEX, CV_NO_INDEX);
}

void cv_relay_destroy(cv_engine *engine)
{
    cv_relay *relay = engine->relay;
    if (!relay)
        return;
    for (cv_list *node;
         (node = cv_list_pop(&relay->circuits)) || (node = cv_list_pop(&relay->pathless));) {
        if (cv_circuit_passes(cv_circuit_at(node)))
            forget(cv_circuit_at(node));
        else
            cv_tunnel_close(cv_circuit_at(node));
    }
    free(relay);
    engine->relay = NULL;
}
