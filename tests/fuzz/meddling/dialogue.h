/*
 * Two real links of any kind, on one thread and in virtual time. One dials the other, and each
 * sends a known run of bytes. It checks that the links keep the rules of link.h for events.
 */
#ifndef TESTS_FUZZ_DIALOGUE_H
#define TESTS_FUZZ_DIALOGUE_H

#include "link/links.h"

enum {
    DIALLER,
    ACCEPTOR,
    SPEAKERS
};

typedef struct speaker {
    struct dialogue *dialogue;
    cv_link *link;    /* the user creates it */
    cv_link *carrier; /* if it rides on one */
    cv_pipe *pipe;    /* NULL once closed */
    bool opened, closed, garbled;
    char detail[CV_ERROR_CAPACITY]; /* why it closed */
    size_t to_send, sent, received;
    cv_segment *fetched;
} speaker;

typedef struct dialogue {
    cv_link_config config; /* for both links */
    cv_log log;
    speaker speakers[SPEAKERS];

    /* Optional: sees what is delivered. */
    void (*check_delivery)(cv_pipe *pipe, const void *bytes, size_t length);
} dialogue;

void dialogue_init(dialogue *self);

/* Hands a speaker's link its events, and mounts it on its carrier. */
void dialogue_seat(dialogue *self, int who);

/* Returns whether each got the other's `bytes`, unchanged, and the pipe is still open. */
bool dialogue_hold(dialogue *self, const cv_address *acceptor, cv_lane lane, size_t bytes);

/* Gives turns until nothing more passes the meddler, and the limit for a handshake is over. */
void dialogue_settle(dialogue *self);

/* Destroys the links, but not the carriers. */
void dialogue_end(dialogue *self);

#endif
