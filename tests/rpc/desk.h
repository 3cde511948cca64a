/*
 * Handlers for tests, which record what they see at a desk, and a job that has them on every rank.
 * The handlers run on Covey's threads; everything else is for the main thread, and asserts.
 */
#ifndef TESTS_RPC_DESK_H
#define TESTS_RPC_DESK_H

#include <pthread.h>

#include "api/job.h"

#define DESK_CAPACITY 20000

enum {
    ECHO = 1,        /* replies with its argument */
    PARK,            /* leaves the call at the desk, unanswered */
    BLOCK,           /* waits at the gate, and then echoes */
    ECHO_CONCURRENT, /* the same three, with that flag */
    PARK_CONCURRENT,
    BLOCK_CONCURRENT,
    OWN, /* free for a test's own handler, as is every later one */
    UNKNOWN = 99
};

typedef struct visit {
    covey_call *call; /* if it was parked */
    int caller;
    const void *data;
    size_t bytes;
    uint32_t first_word; /* of the argument, if it has one */
} visit;

typedef struct desk {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool gate_open;
    size_t count;
    visit visits[DESK_CAPACITY];
} desk;

typedef struct office {
    job team;
    desk *desks[MOST_RANKS];
} office;

office office_open(const placement *place, int size, const char *settings);
void office_close(office *site);

/* Waits until `count` handlers have begun since the last reset, and returns the last of those. */
visit desk_await(desk *at, size_t count);
size_t desk_count(desk *at);
void desk_open_gate(desk *at);

/* Forgets the visits and shuts the gate. No handler may be waiting there. */
void desk_reset(desk *at);

/* For a test's own handlers, on any thread. */
void desk_sign_in(desk *at, covey_call *call, int caller, const void *data, size_t bytes);
void desk_wait_at_gate(desk *at);

/* A call of one word that expects one word back. It must not move until it is finished. */
typedef struct errand {
    uint32_t word, reply;
    size_t reply_bytes;
    covey_request *request;
} errand;

void errand_start(errand *trip, covey_comm *comm, int peer, uint32_t id, uint32_t word);
void errand_start_timed(errand *trip, covey_comm *comm, int peer, uint32_t id, double timeout);

/* Waits for it, and checks that its word came back. */
void errand_finish(errand *trip);

/* Answers a parked call with its argument. */
void visit_echo(visit parked);

/* One call and its reply. Each end has then taken all that the other had sent before. */
void round_trip(covey_comm *comm, int peer);

/* Runs `tests` for each placement, with an `office` of `size` ranks as their `*state`. */
int run_in_each_office(const struct CMUnitTest *tests, size_t count, int size);

#endif
