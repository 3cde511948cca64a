/*
 * Races the routes to one process. Each route gets a head start over the next, loses it by failing,
 * and is then tried again with back-off. Routes in reserve run a heat of their own, which starts
 * when all the others have failed or have had their time. The dial's owner decides when to stop.
 */
#ifndef CV_ENGINE_DIAL_H
#define CV_ENGINE_DIAL_H

#include "engine/conn.h"
#include "engine/route.h"

typedef struct cv_dial cv_dial;

typedef struct cv_attempt {
    cv_dial *dial;
    cv_route route;
    cv_conn *conn;    /* NULL between tries */
    cv_time retry_at; /* CV_NEVER until its turn has come */
    unsigned failures;
    cv_close_reason last_failure;
} cv_attempt;

/* Each may destroy the dial. */
typedef struct cv_dial_ops {
    /* The attempt's connection is authenticated. */
    void (*opened)(cv_attempt *attempt);

    /* A frame came on a connection that the owner has not yet claimed. */
    void (*answered)(cv_attempt *attempt, const cv_arrival *answer);

    void (*failed)(cv_attempt *attempt);
} cv_dial_ops;

/* A run of attempts that start one after another. */
typedef struct cv_heat {
    int next, end;
    cv_time next_at; /* 0 until a tick has seen the last start */
} cv_heat;

struct cv_dial {
    cv_list node;
    cv_engine *engine;
    const cv_dial_ops *ops;
    void *owner;
    cv_lane lane;
    bool paused;  /* starts no further tries */
    bool starved; /* its latest try found no descriptor or memory, which is no fault of the peer */
    cv_time head_start;
    cv_heat heats[2];
    bool reserves_called;
    cv_time reserves_at; /* 0 until a tick has seen the dial */
    char detail[160];    /* the most telling failure so far */
    int count;
    cv_attempt attempts[];
};

/* NULL if memory has run out. It calls none of `ops` before it returns. */
cv_dial *cv_dial_start(cv_engine *engine, const cv_routes *routes, cv_lane lane,
                       const cv_dial_ops *ops, void *owner);

/* Closes the connections that are not claimed. NULL is a no-op. */
void cv_dial_destroy(cv_dial *dial);

/* Takes the attempt's connection out of the race. The caller assigns it a user. */
cv_conn *cv_dial_claim(cv_attempt *attempt);

/* Ends a try that the owner found wanting, and calls `failed`. */
void cv_dial_reject(cv_attempt *attempt, cv_close_reason reason, const char *detail);

/* Whether the failures show that the process is gone: every link was refused at `known`, an
 * address where it has been seen; or, without one, no route is left that it could be behind. */
bool cv_dial_refused(const cv_dial *dial, const cv_address *known);

/* The process has run since, so the network's refusals so far were a firewall's. */
void cv_dial_forget_refusals(cv_dial *dial);

/* Whether every route that is not through relays has failed. */
bool cv_dial_exhausted(const cv_dial *dial);

/* Whether it has a route through relays that has not failed yet. */
bool cv_dial_awaits_relay(const cv_dial *dial);

void cv_dials_tick(cv_engine *engine);

#endif
