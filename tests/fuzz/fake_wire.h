/*
 * A test double of the TCP links of a few ranks. It carries whole frames, in the order in which
 * they were written, and shows each to a meddler first. All of it runs on one thread.
 */
#ifndef TESTS_FUZZ_FAKE_WIRE_H
#define TESTS_FUZZ_FAKE_WIRE_H

#include "engine/frame.h"
#include "link/link.h"

#define WIRE_RANKS 4

/* After the ranks' links comes one for an inspector. */
#define WIRE_INSPECTOR WIRE_RANKS

/* Rank r listens on this port plus r. */
#define WIRE_PORT 7000

typedef struct fake_wire fake_wire;
typedef struct wire_end wire_end;

/* It passes on what it likes with wire_deliver. The frame's bytes are its to change. */
typedef void (*wire_meddler)(void *context, wire_end *to, uint8_t *frame, size_t length);

typedef struct wire_link {
    cv_link link;
    fake_wire *wire;
    bool listening;
} wire_link;

struct fake_wire {
    wire_link links[WIRE_RANKS + 1];
    cv_list ends;     /* kept until the wire is freed */
    bool is_star;     /* only rank 0 has a path to the others */
    bool is_unframed; /* for notes: it passes all that has been written, as one */
    wire_meddler meddler;
    void *context;
};

void wire_init(fake_wire *wire, wire_meddler meddler, void *context);
void wire_free(fake_wire *wire);

cv_link *wire_listen(fake_wire *wire, int rank);

/* The ranks at an end that has bytes coming, and at its other end. */
int wire_receiver(const wire_end *to);
int wire_sender(const wire_end *to);

/* Both do nothing to an end that is closed. The bytes arrive in two parts if `split` is within. */
void wire_deliver(wire_end *to, const uint8_t *bytes, size_t length, size_t split);
void wire_cut(wire_end *at);

#endif
