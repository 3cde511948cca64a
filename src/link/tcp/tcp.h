/*
 * The TCP link's state, shared by its files. A pipe is one connection. Only one pipe sends and one
 * receives at a time, so the large buffers belong to the link and an idle pipe holds none. Calls
 * need the job's lock.
 */
#ifndef CV_LINK_TCP_TCP_H
#define CV_LINK_TCP_TCP_H

#include "base/list.h"
#include "link/links.h"
#include "link/listener.h"
#include "link/tls/session.h"

/* The most plain text in one TLS record. */
#define CV_TCP_RECORD (16 * CV_KIB)

/* Records per system call, and the room that they take with their headers, tags and key updates. */
#define CV_TCP_BATCH_RECORDS 16
#define CV_TCP_BATCH (CV_TCP_BATCH_RECORDS * (CV_TCP_RECORD + 128))

/* The bytes that one pipe may read, or encrypt, before the others get a turn. */
#define CV_TCP_TURN CV_MIB

/* How many hosts a link can know to lie behind a narrow path. */
#define CV_TCP_NARROW_HOSTS 64

typedef enum cv_tcp_state {
    CV_TCP_CONNECTING,
    CV_TCP_HANDSHAKING,
    CV_TCP_OPEN,
    CV_TCP_ENDED /* has no socket, and waits to be reported or freed */
} cv_tcp_state;

typedef struct cv_tcp_link cv_tcp_link;

typedef struct cv_tcp_pipe {
    cv_pipe base;
    cv_tcp_link *link;
    cv_watch watch;
    cv_list node; /* in one of the link's lists */
    cv_tcp_state state;
    bool accepted;
    bool owes_writable; /* a write was cut short */
    bool routed;        /* not over loopback, so its path may be narrow */
    bool unconfirmed;   /* it has written since it was last seen with nothing in flight */
    int failure;        /* the errno of a dial or a write, until it can be reported */
    cv_time started;
    cv_tls tls;       /* has no session before the handshake, or once in the clear */
    uint64_t records; /* sent under the current traffic key */

    /* Records that the socket would not take. They count as written, and go before all else. */
    struct {
        uint8_t *bytes; /* NULL if there are none */
        size_t length, sent;
    } unsent;
} cv_tcp_pipe;

struct cv_tcp_link {
    cv_link base;
    cv_link_config config;
    cv_tls_context tls;
    cv_listener listener;

    cv_list dials;     /* not yet authenticated, oldest first */
    cv_list callers;   /* likewise, but accepted */
    cv_list stillborn; /* dials that failed at once */
    cv_list open;
    size_t caller_count, caller_limit;
    cv_tcp_pipe *serving; /* whose events are being raised: freeing it has to wait */

    struct {
        bool unconfirmed; /* some pipe may be */
        cv_time due;      /* for the next look at them; CV_NEVER if none is planned */
        size_t noted;
        struct {
            cv_address host;
            cv_time until;
        } narrow[CV_TCP_NARROW_HOSTS];
    } mtu;

    /* Empty between calls. */
    struct {
        size_t length, taken;
        uint8_t bytes[CV_TCP_BATCH];
    } input;
    struct {
        size_t length;
        uint8_t bytes[CV_TCP_BATCH];
    } output;
    uint8_t gathered[CV_TCP_RECORD];
};

static inline cv_tcp_pipe *cv_tcp_pipe_of(cv_pipe *pipe)
{
    return CV_CONTAINER(pipe, cv_tcp_pipe, base);
}

/* pipe.c */

CV_MUST_USE covey_status cv_tcp_pipe_dial(cv_tcp_link *link, const cv_address *address,
                                          cv_lane lane, cv_pipe **dialled, cv_error *error);

/* Takes over `fd`, and returns 0 or an errno. */
int cv_tcp_pipe_accept(cv_tcp_link *link, int fd, const cv_address *caller);

void cv_tcp_pipe_close(cv_tcp_pipe *pipe);

/* Ends the pipe that is being served, and raises `closed` if the user knows of it. */
void cv_tcp_pipe_fail(cv_tcp_pipe *pipe, cv_close_reason reason, const char *detail);
void cv_tcp_pipe_fail_errno(cv_tcp_pipe *pipe, int code);

/* The same from outside a dispatch, for a pipe that never opened. Frees it. */
void cv_tcp_pipe_give_up(cv_tcp_pipe *pipe, const char *detail);

/* mtu.c */

/* Whether a new connection to this host should keep its packets small. */
bool cv_tcp_mtu_is_narrow(const cv_tcp_link *link, const cv_address *host);

/* For a pipe that is about to end: if its packets are being lost, notes its host as narrow. */
void cv_tcp_mtu_note(cv_tcp_pipe *pipe);

/* Breaks such pipes, when it is time to look. Returns whether it was. */
bool cv_tcp_mtu_poll(cv_tcp_link *link, cv_time now);
cv_time cv_tcp_mtu_due(cv_tcp_link *link);

/* send.c */

/* Ends an open pipe where no event may be raised: the poller is made to report the socket. */
void cv_tcp_pipe_break(cv_tcp_pipe *pipe, int code);

size_t cv_tcp_pipe_write(cv_pipe *base, const struct iovec *pieces, int count);
void cv_tcp_pipe_on_writable(cv_tcp_pipe *pipe);

/* GnuTLS's way out, once the handshake is over. */
ssize_t cv_tcp_push(gnutls_transport_ptr_t transport, const void *bytes, size_t length);

/* receive.c */

void cv_tcp_pipe_on_readable(cv_tcp_pipe *pipe);

/* GnuTLS's way in, once the handshake is over. */
ssize_t cv_tcp_pull(gnutls_transport_ptr_t transport, void *bytes, size_t capacity);

#endif
