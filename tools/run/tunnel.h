/*
 * What passes between the launcher and an agent, over ssh's standard input and output: frames of a
 * type byte, a 32-bit length and a payload.
 *
 * Each end copies its `source` to the other's `sink`, against credit. So a reader that stalls holds
 * up neither signals nor heartbeats. SIGPIPE must be blocked or ignored.
 */
#ifndef TOOLS_RUN_TUNNEL_H
#define TOOLS_RUN_TUNNEL_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

/* The launcher starts the agent with this flag, which changes whenever the frames do. */
#define TUNNEL_AGENT_FLAG "--agent=2"

#define TUNNEL_EXTRA_FDS 3

/* A payload other than data is a row of strings, each with its terminator. */
typedef enum tunnel_type {
    TUNNEL_DATA,
    TUNNEL_DATA_END,
    TUNNEL_CREDIT, /* bytes */
    TUNNEL_SINK_CLOSED,

    TUNNEL_HEARTBEAT, /* these four go to the agent */
    TUNNEL_SURVEY,    /* how many ports. The answer: $SSH_CONNECTION, port... */
    TUNNEL_START,     /* folder, grace, kill-after, patience, NAME=value..., "", argv */
    TUNNEL_SIGNAL,    /* its index in tunnel_signals */

    TUNNEL_NOTE, /* either way, for the lifeline at the other end */
    TUNNEL_EXIT  /* exit status, signal */
} tunnel_type;

/* Signals have other numbers on other systems. It ends with 0. */
extern const int tunnel_signals[];

typedef struct tunnel_queue {
    char *at;
    size_t length, capacity;
} tunnel_queue;

typedef struct tunnel_frame {
    tunnel_type type;
    char *at, *end; /* valid until the next call of tunnel_next or tunnel_wait */
} tunnel_frame;

typedef struct tunnel {
    int in, out;      /* `in` is -1 once the other end has gone */
    int source, sink; /* -1 if there is none, or no longer */
    bool greeted;     /* a login script may print before the agent greets */
    double heard_at;

    tunnel_queue received, sending, arrived, draft;
    size_t taken; /* of `received` */
    size_t credit;
    bool data_has_ended;
} tunnel;

/* Running out of memory ends the process. */
void tunnel_init(tunnel *self, int in, int out, bool is_agent);
void tunnel_destroy(tunnel *self);

/* These two add to the payload that tunnel_send will send. */
void tunnel_put(tunnel *self, const char *text);
void tunnel_put_number(tunnel *self, double number);
void tunnel_send(tunnel *self, tunnel_type type);

/* Moves what bytes can be moved, after waiting for that, for one of `extra` or for `deadline`. */
void tunnel_wait(tunnel *self, struct pollfd *extra, int extra_count, double deadline);

/* The next frame that is for the caller, if one has come. */
bool tunnel_next(tunnel *self, tunnel_frame *frame);

/* The frame's next string or number; NULL or 0 past the last. */
char *tunnel_take(tunnel_frame *frame);
double tunnel_take_number(tunnel_frame *frame);

/* Catches these signals, ended by 0, and returns a descriptor that has a byte for each; or -1. */
int tunnel_catch_signals(const int *numbers);

#endif
