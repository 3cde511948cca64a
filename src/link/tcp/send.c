/*
 * A TCP pipe's way out. In the clear, a write is one system call on the caller's memory. Under TLS,
 * records collect in the link's output and leave in batches. Needs the job's lock.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "link/tcp/tcp.h"
#include "os/tcp.h"

/* What is left of a write. */
typedef struct source {
    const struct iovec *piece;
    size_t offset; /* within that piece */
    size_t left;   /* in all pieces */
} source;

void cv_tcp_pipe_break(cv_tcp_pipe *pipe, int code)
{
    pipe->failure = code;
    cv_tcp_shut_down(pipe->watch.fd);
}

static bool can_send(const cv_tcp_pipe *pipe)
{
    return !pipe->unsent.bytes && pipe->failure == 0;
}

static size_t send_pieces(cv_tcp_pipe *pipe, const struct iovec *pieces, int count)
{
    size_t sent;
    int code = cv_tcp_send(pipe->watch.fd, pieces, count, &sent);
    if (code != 0)
        cv_tcp_pipe_break(pipe, code);
    return sent;
}

static void send_unsent(cv_tcp_pipe *pipe)
{
    if (!pipe->unsent.bytes || pipe->failure != 0)
        return;
    struct iovec rest = {pipe->unsent.bytes + pipe->unsent.sent,
                         pipe->unsent.length - pipe->unsent.sent};
    pipe->unsent.sent += send_pieces(pipe, &rest, 1);
    if (pipe->unsent.sent < pipe->unsent.length)
        return;
    free(pipe->unsent.bytes);
    pipe->unsent.bytes = NULL;
}

/* A record has used up its sequence number, so the pipe keeps what the socket does not take. */
static void send_output(cv_tcp_pipe *pipe)
{
    cv_tcp_link *link = pipe->link;
    size_t sent = send_pieces(pipe, &(struct iovec){link->output.bytes, link->output.length}, 1);
    size_t rest = link->output.length - sent;
    if (rest == 0 || pipe->failure != 0)
        return;

    pipe->unsent.bytes = malloc(rest);
    if (!pipe->unsent.bytes) {
        cv_tcp_pipe_break(pipe, ENOMEM);
        return;
    }
    memcpy(pipe->unsent.bytes, link->output.bytes + sent, rest);
    pipe->unsent.length = rest;
    pipe->unsent.sent = 0;
}

ssize_t cv_tcp_push(gnutls_transport_ptr_t transport, const void *bytes, size_t length)
{
    cv_tcp_pipe *pipe = transport;
    cv_tcp_link *link = pipe->link;
    if (length > sizeof link->output.bytes - link->output.length) {
        gnutls_transport_set_errno(pipe->tls.session, EIO);
        return -1;
    }
    memcpy(link->output.bytes + link->output.length, bytes, length);
    link->output.length += length;
    return (ssize_t)length;
}

/* Takes up to `wanted` bytes that lie together. Some must be left. */
static struct iovec take_run(source *from, size_t wanted)
{
    while (from->offset == from->piece->iov_len) {
        from->piece++;
        from->offset = 0;
    }
    struct iovec run = {(uint8_t *)from->piece->iov_base + from->offset,
                        cv_min(wanted, from->piece->iov_len - from->offset)};
    from->offset += run.iov_len;
    from->left -= run.iov_len;
    return run;
}

/* The next record's text: in place if it lies together, and else gathered. */
static const void *take_record(source *from, size_t length, uint8_t *gathered)
{
    for (size_t filled = 0; filled < length;) {
        struct iovec run = take_run(from, length - filled);
        if (run.iov_len == length)
            return run.iov_base;
        memcpy(gathered + filled, run.iov_base, run.iov_len);
        filled += run.iov_len;
    }
    return gathered;
}

static bool encrypt_batch(cv_tcp_pipe *pipe, source *from)
{
    /* A peer may have asked for records below the usual size. */
    size_t most = cv_min(CV_TCP_RECORD, gnutls_record_get_max_size(pipe->tls.session));
    pipe->link->output.length = 0;
    if (pipe->records >= pipe->link->tls.renew_after) {
        pipe->records = 0;
        if (gnutls_session_key_update(pipe->tls.session, 0) != 0)
            return false;
    }
    for (int i = 0; i < CV_TCP_BATCH_RECORDS && from->left > 0; i++, pipe->records++) {
        size_t length = cv_min(from->left, most);
        const void *text = take_record(from, length, pipe->link->gathered);
        if (gnutls_record_send(pipe->tls.session, text, length) != (ssize_t)length)
            return false;
    }
    return true;
}

static size_t send_encrypted(cv_tcp_pipe *pipe, const struct iovec *pieces, size_t total)
{
    source from = {.piece = pieces, .left = total};
    while (from.left > 0 && total - from.left < CV_TCP_TURN && can_send(pipe)) {
        if (encrypt_batch(pipe, &from))
            send_output(pipe);
        else
            cv_tcp_pipe_break(pipe, EPROTO);
    }
    return total - from.left;
}

static void watch_for_room(cv_tcp_pipe *pipe)
{
    bool waits = pipe->owes_writable || pipe->unsent.bytes;
    cv_poller_want(pipe->link->config.poller, &pipe->watch,
                   CV_READABLE | (waits ? CV_WRITABLE : 0));
}

size_t cv_tcp_pipe_write(cv_pipe *base, const struct iovec *pieces, int count)
{
    cv_tcp_pipe *pipe = cv_tcp_pipe_of(base);
    if (CV_UNLIKELY(pipe->state != CV_TCP_OPEN)) {
        pipe->owes_writable = true;
        return 0;
    }

    size_t total = 0;
    for (int i = 0; i < count; i++)
        total += pieces[i].iov_len;

    size_t taken = 0;
    send_unsent(pipe);
    if (can_send(pipe))
        taken = pipe->tls.session ? send_encrypted(pipe, pieces, total)
                                  : send_pieces(pipe, pieces, count);
    if (pipe->routed)
        pipe->unconfirmed = pipe->link->mtu.unconfirmed = true;
    pipe->owes_writable |= taken < total;
    watch_for_room(pipe);
    return taken;
}

void cv_tcp_pipe_on_writable(cv_tcp_pipe *pipe)
{
    send_unsent(pipe);
    if (pipe->owes_writable && can_send(pipe)) {
        pipe->owes_writable = false;
        pipe->link->base.events->writable(&pipe->base);
    }
    /* Only now: a user who fills the socket again then costs no change to the watch. */
    if (pipe->state == CV_TCP_OPEN)
        watch_for_room(pipe);
}
