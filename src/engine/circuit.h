/*
 * What the relay's files share. A circuit is one relayed pipe, as each member along it sees it.
 *
 * Its frames ride the flows between those members, so each hop is reliable and in order. If a hop
 * fails the circuit is cut, and the flow above it resends. They take the lane of the pipe, or the
 * control lane if only that is sure to be encrypted and an end wants it so.
 *
 * A sender may be only a window ahead of the far end, and each relay narrows that window to the
 * circuit's share of its own budget. So a relay never has to drop or refuse a frame.
 */
#ifndef CV_ENGINE_CIRCUIT_H
#define CV_ENGINE_CIRCUIT_H

#include "engine/path.h"
#include "engine/peer.h"

/* Every circuit starts with this window, and none gets less. */
#define CV_LEAST_WINDOW (4 * CV_KIB)

#define CV_CIRCUIT_BUCKETS 256

typedef enum cv_side {
    CV_BACK, /* toward the dialler */
    CV_ON
} cv_side;

/* Why a circuit was cut. These values cross the wire. */
typedef enum cv_cut_cause {
    CV_CUT_CLOSED,  /* by an end */
    CV_CUT_BLOCKED, /* a member cannot reach the next */
    CV_CUT_GONE     /* and knows that one to have left, or to be lost */
} cv_cut_cause;

typedef struct cv_hop {
    cv_member member;     /* the next on this side; its index is CV_NO_INDEX at an end */
    uint64_t sent, limit; /* bytes passed to it, and allowed to be */
} cv_hop;

typedef struct cv_circuit {
    cv_list node;
    struct cv_circuit *next_in_bucket;
    cv_relay *relay;
    uint64_t dialler, number; /* its name: a member, and that one's count */
    cv_lane lane;
    cv_hop hops[2];
    bool open;   /* the far end has answered */
    bool warned; /* that this rank is leaving */
} cv_circuit;

struct cv_relay {
    cv_link link; /* whose pipes are the circuits that end here */
    cv_engine *engine;
    cv_list circuits;
    cv_list pathless; /* dials that are yet to hear that they have failed */
    cv_circuit *buckets[CV_CIRCUIT_BUCKETS];
    uint32_t counts[CV_LANES];
    uint64_t dialled;
    cv_time leaving_since;
    bool retired; /* it has waited long enough for circuits to move, and passes nothing more on */
};

static inline cv_circuit *cv_circuit_at(cv_list *node)
{
    return CV_CONTAINER(node, cv_circuit, node);
}

static inline bool cv_circuit_ends(const cv_circuit *circuit, cv_side side)
{
    return circuit->hops[side].member.index == CV_NO_INDEX;
}

static inline bool cv_circuit_passes(const cv_circuit *circuit)
{
    return !cv_circuit_ends(circuit, CV_BACK) && !cv_circuit_ends(circuit, CV_ON);
}

/* relay.c */

/* Created when it is first needed. NULL if memory has run out. */
cv_relay *cv_relay_of(cv_engine *engine);

/* Lists a circuit that has its name and lane, as the one at `position` of `path`. */
void cv_circuit_list(cv_circuit *circuit, const cv_path *path, uint32_t position);

/* Harmless if it is not listed. */
void cv_circuit_unlist(cv_circuit *circuit);

/* Does nothing if no member is there any more; a tick then cuts the circuit. */
void cv_circuit_say(const cv_circuit *circuit, cv_side side, cv_frame_type type, uint64_t offset,
                    uint64_t detail);

/* Opens the next hop. */
void cv_circuit_extend(const cv_circuit *circuit, const cv_path *path);

/* Returns how many of the bytes it has taken: none if nobody is there, or memory has run out. */
size_t cv_circuit_carry(cv_circuit *circuit, cv_side side, const struct iovec *pieces, int count,
                        size_t skip, size_t length, bool wants_room);

/* Its share of this rank's budget. */
uint64_t cv_circuit_window(const cv_circuit *circuit);

/* handover.c */

void cv_handover_tick(cv_relay *relay);

/* tunnel.c */

extern const cv_link_ops cv_tunnel_ops;

/* Returns false without memory, or if its lane could expose an end that wants encryption. */
bool cv_tunnel_accept(const cv_circuit *circuit, const cv_path *path);

/* A frame other than RELAY_OPEN has reached an end. It may free the circuit. */
void cv_tunnel_on_frame(cv_circuit *circuit, const cv_arrival *arrival);

/* The dialler tries another path if it has yet to open. Otherwise this frees the circuit. */
void cv_tunnel_on_cut(cv_circuit *circuit, cv_cut_cause cause, uint32_t from, uint32_t to);

void cv_tunnel_close(cv_circuit *circuit);

#endif
