/*
 * What the files that adapt a user's covey_link share.
 *
 * A pipe is a *carrier*, an authenticated network pipe, and the user's pipe, its *end*. The ranks
 * trade one note each over the carrier, connect their ends, and send each other a random *proof*
 * through them. So no data goes into an end that is dead, or that a stranger reached first. The
 * carrier then stays open, to tell of a close or a death.
 */
#ifndef CV_LINK_CUSTOM_STATE_H
#define CV_LINK_CUSTOM_STATE_H

#include "link/links.h"
#include "link/nap.h"

#define CV_PROOF_BYTES 16

/* The dialler's offer, or the answer to it. It lies in memory as it does on the wire. */
typedef struct cv_custom_note {
    uint8_t type;
    uint8_t urgent;
    char name[COVEY_LINK_NAME_CAPACITY];
    uint8_t proof[CV_PROOF_BYTES];           /* that its sender will write into its end */
    uint8_t secret[COVEY_PIPE_SECRET_BYTES]; /* in an offer */
    union {
        covey_pipe_address address;
        covey_why refusal;
    };
} cv_custom_note;

typedef enum cv_custom_phase {
    CV_CUSTOM_TRADING, /* the peer's note has yet to come */
    CV_CUSTOM_REFUSING,
    CV_CUSTOM_CONNECTING,
    CV_CUSTOM_PROVING,
    CV_CUSTOM_OPEN,
    CV_CUSTOM_FAILED, /* its user has yet to hear of that */
    CV_CUSTOM_CLOSED  /* the next poll frees it */
} cv_custom_phase;

typedef struct cv_custom_link {
    cv_link base;
    cv_link_config config;
    covey_link transport;
    char name[COVEY_LINK_NAME_CAPACITY];
    cv_tap taps[CV_CARRIERS];
    bool carriers_to_flush;
    cv_nap nap;
    cv_list pipes;
    uint8_t inbox[64 * CV_KIB]; /* for bytes that have no landing place */
} cv_custom_link;

typedef struct cv_custom_pipe {
    cv_pipe base;
    cv_list node;
    cv_custom_link *link;
    cv_custom_phase phase;
    bool dialled;
    cv_time deadline; /* for the set-up */
    cv_pipe *carrier; /* NULL once closed */

    cv_custom_note ours, theirs;
    size_t said, heard;            /* of the notes */
    size_t proved, convinced;      /* of the proofs */
    uint8_t proof[CV_PROOF_BYTES]; /* as it came through the end */

    bool has_end, watched, blocked;
    void *end;
    cv_watch watch;
    unsigned seen; /* COVEY_PIPE_ flags from the poller */

    cv_close_reason reason;
    cv_error failure;
} cv_custom_pipe;

/* ---- pipe.c ---- */

/* NULL, and `carrier` closed, if memory has run out. */
cv_custom_pipe *cv_custom_pipe_create(cv_custom_link *link, cv_pipe *carrier);
void cv_custom_pipe_close(cv_custom_pipe *pipe);
void cv_custom_pipe_free(cv_custom_pipe *pipe);
void cv_custom_pipe_fail(cv_custom_pipe *pipe, cv_close_reason reason, const char *detail);

/* Whether a call of the user's succeeded. If not, the pipe has failed with `why`. */
bool cv_custom_check(cv_custom_pipe *pipe, covey_status status, covey_why *why);

/* These return how many bytes moved; after a failure, none. */
size_t cv_custom_write(cv_custom_pipe *pipe, const struct iovec *pieces, int count);
size_t cv_custom_read(cv_custom_pipe *pipe, void *data, size_t capacity);

/* ---- setup.c ---- */

extern const cv_rider_ops cv_custom_rider_ops;

/* For a pipe that is not yet open. Returns whether it got any further. */
bool cv_custom_advance_setup(cv_custom_pipe *pipe, cv_time now);

#endif
