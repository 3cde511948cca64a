/*
 * A TCP pipe's way in. A read that comes back short has emptied the socket, and the poller is
 * level-triggered, so no call is spent on seeing EAGAIN. Runs from the poller's dispatch.
 */
#include <errno.h>
#include <string.h>

#include "link/tcp/tcp.h"
#include "os/tcp.h"

/* Below this, copying a payload costs less than a system call of its own. */
#define WORTH_LANDING (16 * CV_KIB)

/* Enough for the header that follows a payload, and little of the payload that follows that. */
#define TAIL ((size_t)256)

/* What one read did. */
typedef struct intake {
    size_t bytes;
    bool full; /* it got all that it asked for, so more may wait */
} intake;

static intake read_socket(cv_tcp_pipe *pipe, const struct iovec *pieces, int count)
{
    size_t asked = 0, got;
    for (int i = 0; i < count; i++)
        asked += pieces[i].iov_len;
    int code = cv_tcp_receive(pipe->watch.fd, pieces, count, &got);
    if (code != 0)
        cv_tcp_pipe_fail_errno(pipe, pipe->failure != 0 ? pipe->failure : code);
    return (intake){.bytes = got, .full = got == asked};
}

static void deliver(cv_tcp_pipe *pipe, const void *bytes, size_t length)
{
    if (length > 0 && pipe->state == CV_TCP_OPEN)
        pipe->link->base.events->received(&pipe->base, bytes, length);
}

ssize_t cv_tcp_pull(gnutls_transport_ptr_t transport, void *bytes, size_t capacity)
{
    cv_tcp_pipe *pipe = transport;
    cv_tcp_link *link = pipe->link;
    size_t length = cv_min(capacity, link->input.length - link->input.taken);
    if (length == 0) {
        gnutls_transport_set_errno(pipe->tls.session, EAGAIN);
        return -1;
    }
    memcpy(bytes, link->input.bytes + link->input.taken, length);
    link->input.taken += length;
    return (ssize_t)length;
}

/* GnuTLS decrypts only into a buffer of its own. The user gets that buffer, and so makes the one
 * copy that gnutls_record_recv would have made to reach the landing place. */
static void decrypt_record(cv_tcp_pipe *pipe)
{
    gnutls_packet_t packet;
    ssize_t result = gnutls_record_recv_packet(pipe->tls.session, &packet);
    if (result > 0) {
        gnutls_datum_t text;
        gnutls_packet_get(packet, &text, NULL);
        deliver(pipe, text.data, text.size);
        gnutls_packet_deinit(packet);
    } else if (result == 0) {
        cv_tcp_pipe_fail_errno(pipe, EPIPE);
    } else if (result == GNUTLS_E_FATAL_ALERT_RECEIVED) {
        /* A dialler's handshake is over before the other end has judged its certificate. */
        const char *why =
            cv_tls_rejection(&pipe->tls, (int)gnutls_alert_get(pipe->tls.session), true);
        cv_tcp_pipe_fail(pipe, why ? CV_CLOSE_WRONG_KEY : CV_CLOSE_BROKEN,
                         why ? why : "the other end reported a TLS error");
    } else if (result != GNUTLS_E_AGAIN) {
        cv_tcp_pipe_fail(pipe, CV_CLOSE_BROKEN, gnutls_strerror((int)result));
    }
}

static intake read_encrypted(cv_tcp_pipe *pipe)
{
    cv_tcp_link *link = pipe->link;
    intake got = read_socket(pipe, &(struct iovec){link->input.bytes, sizeof link->input.bytes}, 1);
    link->input.length = got.bytes;
    link->input.taken = 0;

    /* GnuTLS keeps the start of an unfinished record, and never pulls past the end of a whole one.
     * So if the user goes clear on seeing a record, all that is left is clear. */
    while (pipe->tls.session && link->input.taken < link->input.length)
        decrypt_record(pipe);
    deliver(pipe, link->input.bytes + link->input.taken, link->input.length - link->input.taken);
    link->input.length = link->input.taken = 0;
    return got;
}

static intake read_clear(cv_tcp_pipe *pipe, size_t so_far)
{
    cv_tcp_link *link = pipe->link;
    uint8_t *buffer = link->input.bytes;
    void *place = NULL;
    size_t room = cv_min(link->base.events->landing(&pipe->base, &place), CV_TCP_TURN);
    if (pipe->state != CV_TCP_OPEN)
        return (intake){0};

    if (room >= WORTH_LANDING) {
        intake got = read_socket(pipe, (struct iovec[]){{place, room}, {buffer, TAIL}}, 2);
        size_t landed = cv_min(got.bytes, room);
        deliver(pipe, place, landed);
        deliver(pipe, buffer, got.bytes - landed);
        return got;
    }

    /* The first read is modest, since a header may be about to name a landing place. */
    size_t capacity = so_far == 0 ? WORTH_LANDING + TAIL : sizeof link->input.bytes;
    intake got = read_socket(pipe, &(struct iovec){buffer, capacity}, 1);
    deliver(pipe, buffer, got.bytes);
    return got;
}

void cv_tcp_pipe_on_readable(cv_tcp_pipe *pipe)
{
    intake got;
    size_t so_far = 0;
    do {
        got = pipe->tls.session ? read_encrypted(pipe) : read_clear(pipe, so_far);
        so_far += got.bytes;
    } while (got.full && so_far < CV_TCP_TURN && pipe->state == CV_TCP_OPEN);
}
