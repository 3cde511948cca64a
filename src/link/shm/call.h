/*
 * Calls between the shared-memory links of one host. A call is one Unix connection, on which the
 * ends check that they are one user and prove the key to each other; then the caller asks for some
 * shared memory and is passed its descriptor. Ends that have done so before can skip the proofs:
 * the caller passes a new connection over the old one. A switchboard holds a link's listening
 * socket and its unfinished calls, each of which ends within the limit for a handshake. Needs the
 * job's lock.
 */
#ifndef CV_LINK_SHM_CALL_H
#define CV_LINK_SHM_CALL_H

#include "base/list.h"
#include "link/links.h"
#include "link/listener.h"
#include "link/tls/session.h"

/* Callers beyond this many that have yet to prove the key wait in the backlog. */
#define CV_MOST_STRANGERS 64

/* These values cross the socket. */
typedef enum cv_call_kind {
    CV_CALL_PIPE = 1,
    CV_CALL_FETCH = 2
} cv_call_kind;

typedef struct cv_call_request {
    cv_call_kind kind;
    uint64_t label; /* a pipe's lane, or a segment's label */
    uint64_t bytes;
} cv_call_request;

typedef enum cv_call_state {
    CV_CALL_CONNECTING,
    CV_CALL_AUTHENTICATING,
    CV_CALL_AWAITING_REQUEST,
    CV_CALL_AWAITING_ANSWER,
    CV_CALL_HELD /* the request has come, and is the link's to answer */
} cv_call_state;

typedef struct cv_switchboard cv_switchboard;
typedef struct cv_call cv_call;

/* How a call that this link placed ends. The call is freed after either returns. */
typedef struct cv_call_outcome {
    /* Takes over the mapping, which has `request.bytes`. */
    void (*granted)(cv_call *call, void *base);
    void (*failed)(cv_call *call, cv_close_reason reason, const char *detail);
} cv_call_outcome;

struct cv_call {
    cv_list node;
    cv_switchboard *board;
    cv_call_state state;
    cv_watch watch;
    cv_tls tls;
    cv_time deadline;
    cv_time due; /* the deadline, or the next try at connecting */
    cv_call_request request;
    cv_address peer; /* a caller's is known from its request */

    /* Only if this link placed it. */
    bool introduced; /* over an older connection */
    const cv_call_outcome *outcome;
    void *context;
};

struct cv_switchboard {
    cv_link *link;
    cv_link_config config;
    void (*requested)(cv_call *call); /* hangs up, now or later, or lets the call run out */
    cv_tls_context tls;
    cv_listener listener;
    cv_list calls;
    cv_time due; /* no call is due before this */
    int strangers;
};

/* Listens at the link's address. Whether or not it opened, a switchboard may be closed. */
CV_MUST_USE covey_status cv_switchboard_open(cv_switchboard *board, cv_link *link,
                                             const cv_link_config *config,
                                             void (*requested)(cv_call *call), cv_error *error);
void cv_switchboard_close(cv_switchboard *board);

bool cv_switchboard_poll(cv_switchboard *board, cv_time now);
cv_time cv_switchboard_due(const cv_switchboard *board);

/* Fails only for lack of local resources. The outcome comes in a later poll. `trusted` is the
 * socket of an earlier call with the callee, or CV_NO_FD. */
CV_MUST_USE covey_status cv_call_place(cv_switchboard *board, const cv_address *callee, int trusted,
                                       cv_call_request request, const cv_call_outcome *outcome,
                                       cv_call **call, cv_error *error);

/* Takes over a connection that was passed over the socket of an earlier call. */
void cv_call_adopt(cv_switchboard *board, int fd);

/* Answers a request with a copy of the descriptor `memory`. False if it could not be sent. */
bool cv_call_grant(cv_call *call, int memory);

/* Answers a request with the reason why not, which the caller gets as its `detail`. */
void cv_call_deny(cv_call *call, const char *reason);

/* Keeps the connection of an answered call from closing with it. */
int cv_call_take_socket(cv_call *call);

/* Frees a call in any state, with no outcome. */
void cv_call_hang_up(cv_call *call);

#endif
