/*
 * A standing question to one process: it keeps a connection there, repeats the ask, and holds the
 * latest answer. It calls nobody back. News brings a tick, in which its owner reads the fields.
 */
#ifndef CV_MEMBER_LINE_H
#define CV_MEMBER_LINE_H

#include "engine/dial.h"
#include "member/ballot.h"

typedef struct cv_line {
    cv_engine *engine;
    const cv_plea *ask;
    cv_routes routes;
    cv_dial *dial;
    cv_conn *conn;
    cv_time dialled_at, asked_at, heard_at;
    cv_time patience; /* with silence, before it dials afresh */
    bool is_hasty;    /* its patience does not grow */

    bool told; /* on this connection */
    cv_tell tell;
    cv_address reached_at;
    bool refused;   /* nothing listens there */
    cv_error fault; /* what listens there has another key, job or version; else COVEY_OK */
} cv_line;

/* It dials in its first tick. `ask` outlives it. */
void cv_line_init(cv_line *line, cv_engine *engine, const cv_routes *routes, const cv_plea *ask);

/* Hangs up, until its next tick. */
void cv_line_close(cv_line *line);

/* Sends the ask now, because it has changed. */
void cv_line_speak(cv_line *line);

void cv_line_tick(cv_line *line);

/* The answer, or NULL if there is none from this term. */
const cv_tell *cv_line_answer(const cv_line *line);

/* A line that only watches `contact`, to learn whether it is still there. NULL if memory has run
 * out. Destroying NULL is a no-op. */
cv_line *cv_probe_create(cv_engine *engine, const cv_contact *contact);
void cv_probe_destroy(cv_line *probe);

/* Whether the process with this nonce has exited: nothing is at its port, or another process is. */
bool cv_probe_found_gone(const cv_line *probe, uint64_t nonce);

#endif
