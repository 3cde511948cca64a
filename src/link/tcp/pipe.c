/* The life of one TCP connection: connecting, authenticating and ending. Needs the job's lock. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "link/tcp/tcp.h"
#include "os/clock.h"
#include "os/descriptor.h"
#include "os/socket.h"
#include "os/tcp.h"

static bool is_stranger(const cv_tcp_pipe *pipe)
{
    return pipe->accepted && pipe->state == CV_TCP_HANDSHAKING;
}

/* Gives up all but the pipe's own memory. Harmless a second time. */
static void release(cv_tcp_pipe *pipe)
{
    cv_list_remove(&pipe->node);
    if (pipe->state == CV_TCP_ENDED)
        return;
    if (is_stranger(pipe))
        pipe->link->caller_count--;
    else if (pipe->routed && pipe->state != CV_TCP_CONNECTING)
        cv_tcp_mtu_note(pipe);

    cv_poller_remove(pipe->link->config.poller, &pipe->watch);
    if (pipe->state == CV_TCP_CONNECTING)
        cv_descriptor_close(
            pipe->watch.fd); /* if it met itself, a shutdown would leave its port in TIME_WAIT */
    else
        cv_socket_end(pipe->watch.fd);
    pipe->state = CV_TCP_ENDED;
    cv_tls_deinit(&pipe->tls);
    free(pipe->unsent.bytes);
    pipe->unsent.bytes = NULL;
}

void cv_tcp_pipe_close(cv_tcp_pipe *pipe)
{
    release(pipe);
    if (pipe->link->serving != pipe)
        free(pipe);
}

void cv_tcp_pipe_fail(cv_tcp_pipe *pipe, cv_close_reason reason, const char *detail)
{
    cv_tcp_link *link = pipe->link;
    bool stranger = is_stranger(pipe);
    release(pipe);

    if (!stranger)
        link->base.events->closed(&pipe->base, reason, detail);
    else if (reason == CV_CLOSE_WRONG_KEY)
        link->base.events->wrong_key(link->base.owner, &pipe->base.remote);
    else
        cv_debug(link->config.log, "dropped a TCP caller from %s: %s",
                 cv_address_format(&pipe->base.remote).text, detail);
}

static cv_close_reason reason_for(int code)
{
    switch (code) {
    case ECONNREFUSED:
        return CV_CLOSE_REFUSED;
    case ENETUNREACH:
    case EHOSTUNREACH:
    case ENETDOWN:
    case EHOSTDOWN:
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
        return CV_CLOSE_UNREACHABLE;
    default:
        return CV_CLOSE_BROKEN;
    }
}

void cv_tcp_pipe_fail_errno(cv_tcp_pipe *pipe, int code)
{
    cv_close_reason reason = pipe->state == CV_TCP_OPEN ? CV_CLOSE_BROKEN : reason_for(code);
    cv_tcp_pipe_fail(pipe, reason, code == EPIPE ? "the other end closed it" : strerror(code));
}

void cv_tcp_pipe_give_up(cv_tcp_pipe *pipe, const char *detail)
{
    cv_tcp_link *link = pipe->link;
    link->serving = pipe;
    cv_tcp_pipe_fail(pipe, reason_for(pipe->failure), detail);
    link->serving = NULL;
    free(pipe);
}

static void become_open(cv_tcp_pipe *pipe)
{
    cv_tcp_link *link = pipe->link;
    if (pipe->accepted)
        link->caller_count--;
    pipe->state = CV_TCP_OPEN;
    cv_list_remove(&pipe->node);
    cv_list_append(&link->open, &pipe->node);

    gnutls_transport_set_ptr(pipe->tls.session, pipe);
    gnutls_transport_set_push_function(pipe->tls.session, cv_tcp_push);
    gnutls_transport_set_pull_function(pipe->tls.session, cv_tcp_pull);

    unsigned wanted = CV_READABLE | (pipe->owes_writable ? CV_WRITABLE : 0);
    cv_poller_want(link->config.poller, &pipe->watch, wanted);
    link->base.events->opened(link->base.owner, &pipe->base);
}

/* The session is made only now, so that a silent caller costs next to nothing. */
static void shake_hands(cv_tcp_pipe *pipe)
{
    cv_tcp_link *link = pipe->link;
    cv_tls_role role = pipe->accepted ? CV_TLS_SERVER : CV_TLS_CLIENT;
    cv_error error;
    if (!pipe->tls.session && cv_tls_init(&pipe->tls, &link->tls, role, &error) != COVEY_OK) {
        cv_tcp_pipe_fail(pipe, CV_CLOSE_BROKEN, error.text);
        return;
    }

    const char *detail = NULL;
    switch (cv_tls_handshake(&pipe->tls, pipe->watch.fd, &detail)) {
    case CV_TLS_DONE:
        become_open(pipe);
        break;
    case CV_TLS_WANTS_READ:
        cv_poller_want(link->config.poller, &pipe->watch, CV_READABLE);
        break;
    case CV_TLS_WANTS_WRITE:
        cv_poller_want(link->config.poller, &pipe->watch, CV_WRITABLE);
        break;
    case CV_TLS_WRONG_KEY:
        cv_tcp_pipe_fail(pipe, CV_CLOSE_WRONG_KEY, detail);
        break;
    case CV_TLS_FAILED:
        cv_tcp_pipe_fail(pipe, CV_CLOSE_BROKEN, detail);
        break;
    }
}

static void finish_connecting(cv_tcp_pipe *pipe)
{
    int code = cv_tcp_connect_result(pipe->watch.fd);
    if (code != 0) {
        cv_tcp_pipe_fail_errno(pipe, code);
        return;
    }
    pipe->state = CV_TCP_HANDSHAKING;
    shake_hands(pipe);
}

/* A failed socket is read to its end, so that the peer's last words arrive before `closed`. */
static void move_bytes(cv_tcp_pipe *pipe, unsigned events)
{
    if (events & (CV_READABLE | CV_FAILED))
        cv_tcp_pipe_on_readable(pipe);
    if (events & CV_WRITABLE && pipe->state == CV_TCP_OPEN)
        cv_tcp_pipe_on_writable(pipe);
}

static void on_ready(cv_watch *watch, unsigned events)
{
    cv_tcp_pipe *pipe = CV_CONTAINER(watch, cv_tcp_pipe, watch);
    cv_tcp_link *link = pipe->link;

    link->serving = pipe;
    if (pipe->state == CV_TCP_OPEN)
        move_bytes(pipe, events);
    else if (pipe->state == CV_TCP_HANDSHAKING)
        shake_hands(pipe);
    else
        finish_connecting(pipe);
    link->serving = NULL;

    if (pipe->state == CV_TCP_ENDED)
        free(pipe);
}

static cv_tcp_pipe *allocate(cv_tcp_link *link, const cv_address *remote, cv_lane lane)
{
    cv_tcp_pipe *pipe = malloc(sizeof *pipe);
    if (pipe)
        *pipe = (cv_tcp_pipe){
            .base = {.link = &link->base, .lane = lane, .remote = *remote},
            .link = link,
            .state = CV_TCP_ENDED,
            .routed = !cv_address_is_loopback(remote),
            .started = cv_clock_now(),
        };
    return pipe;
}

/* Closes `fd` on failure. */
static covey_status watch_socket(cv_tcp_pipe *pipe, int fd, unsigned wanted, cv_error *error)
{
    pipe->watch = (cv_watch){.fd = fd, .wanted = wanted, .ready = on_ready};
    covey_status status = cv_poller_add(pipe->link->config.poller, &pipe->watch, error);
    if (status != COVEY_OK)
        cv_descriptor_close(fd);
    return status;
}

static covey_status start_connecting(cv_tcp_pipe *pipe, cv_error *error)
{
    int fd;
    const cv_address *remote = &pipe->base.remote;
    bool narrow = cv_tcp_mtu_is_narrow(pipe->link, remote);
    int code = (narrow ? cv_tcp_connect_narrow : cv_tcp_connect)(remote, &fd);
    if (code == EMFILE || code == ENFILE || code == ENOBUFS || code == ENOMEM)
        return cv_fail_errno(error, code, "cannot open a TCP connection to %s",
                             cv_address_format(&pipe->base.remote).text);
    if (code != 0) {
        pipe->failure = code;
        cv_list_append(&pipe->link->stillborn, &pipe->node);
        return COVEY_OK;
    }

    CV_TRY(watch_socket(pipe, fd, CV_WRITABLE, error));
    pipe->state = CV_TCP_CONNECTING;
    cv_list_append(&pipe->link->dials, &pipe->node);
    return COVEY_OK;
}

covey_status cv_tcp_pipe_dial(cv_tcp_link *link, const cv_address *address, cv_lane lane,
                              cv_pipe **dialled, cv_error *error)
{
    cv_tcp_pipe *pipe = allocate(link, address, lane);
    if (!pipe)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for a TCP connection");

    covey_status status = start_connecting(pipe, error);
    if (status != COVEY_OK) {
        free(pipe);
        return status;
    }
    *dialled = &pipe->base;
    return COVEY_OK;
}

int cv_tcp_pipe_accept(cv_tcp_link *link, int fd, const cv_address *caller)
{
    cv_tcp_pipe *pipe = allocate(link, caller, CV_LANE_CONTROL);
    if (!pipe) {
        cv_descriptor_close(fd);
        return ENOMEM;
    }
    cv_error error;
    if (watch_socket(pipe, fd, CV_READABLE, &error) != COVEY_OK) {
        free(pipe);
        return ENOMEM;
    }
    pipe->accepted = true;
    pipe->state = CV_TCP_HANDSHAKING;
    cv_list_append(&link->callers, &pipe->node);
    link->caller_count++;
    return 0;
}
