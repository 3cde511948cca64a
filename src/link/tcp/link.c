/* The TCP link: its listener, its time limits and its table of operations. Needs the job's lock. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "link/tcp/tcp.h"
#include "os/clock.h"
#include "os/tcp.h"

/* The most callers that have yet to authenticate. More wait in the kernel's backlog. */
#define MOST_CALLERS 4096

/* When room is short, a caller that has had this long to authenticate makes way for the next. */
#define CALLER_GRACE CV_SECOND

/* A handler may dial again and fail again, which must not keep one poll going for ever. */
#define REPORTS_PER_POLL 64

static cv_tcp_link *link_of(cv_link *base)
{
    return CV_CONTAINER(base, cv_tcp_link, base);
}

static cv_tcp_pipe *oldest(cv_list *pipes)
{
    return CV_CONTAINER(pipes->next, cv_tcp_pipe, node);
}

static bool drop_slow_caller(cv_tcp_link *link)
{
    if (cv_list_empty(&link->callers))
        return false;
    cv_tcp_pipe *caller = oldest(&link->callers);
    if (cv_clock_now() - caller->started < CALLER_GRACE)
        return false;
    cv_tcp_pipe_give_up(caller, "it was slow to authenticate, and room is short");
    return true;
}

static int accept_caller(cv_listener *listener)
{
    cv_tcp_link *link = CV_CONTAINER(listener, cv_tcp_link, listener);
    if (link->caller_count >= link->caller_limit && !drop_slow_caller(link)) {
        cv_listener_pause(listener);
        return EAGAIN;
    }

    int fd;
    cv_address caller;
    int code = cv_tcp_accept(listener->watch.fd, &fd, &caller);
    if (code == 0)
        return cv_tcp_pipe_accept(link, fd, &caller);
    return (code == EMFILE || code == ENFILE) && drop_slow_caller(link) ? 0 : code;
}

static cv_time first_deadline(const cv_tcp_link *link, cv_list *pipes)
{
    if (cv_list_empty(pipes))
        return CV_NEVER;
    return cv_deadline(oldest(pipes)->started, link->config.handshake_limit);
}

static bool expire_oldest(cv_tcp_link *link, cv_list *pipes, cv_time now)
{
    if (now < first_deadline(link, pipes))
        return false;
    cv_tcp_pipe *pipe = oldest(pipes);
    bool connected = pipe->state != CV_TCP_CONNECTING;
    cv_tcp_pipe_give_up(pipe, connected ? "it connected, but the TLS handshake timed out"
                                        : "the connection timed out");
    return true;
}

static bool report_stillborn(cv_tcp_link *link)
{
    if (cv_list_empty(&link->stillborn))
        return false;
    cv_tcp_pipe *pipe = oldest(&link->stillborn);
    cv_tcp_pipe_give_up(pipe, strerror(pipe->failure));
    return true;
}

static bool tcp_poll(cv_link *base, cv_time now)
{
    cv_tcp_link *link = link_of(base);
    int reports = 0;
    while (reports < REPORTS_PER_POLL &&
           (report_stillborn(link) || expire_oldest(link, &link->dials, now) ||
            expire_oldest(link, &link->callers, now)))
        reports++;
    bool looked = cv_tcp_mtu_poll(link, now);
    return cv_listener_poll(&link->listener, now) || looked || reports > 0;
}

static cv_time tcp_prepare_sleep(cv_link *base)
{
    cv_tcp_link *link = link_of(base);
    if (!cv_list_empty(&link->stillborn))
        return 0;
    cv_time due = cv_min(first_deadline(link, &link->dials), first_deadline(link, &link->callers));
    return cv_min(cv_min(due, link->listener.resume_at), cv_tcp_mtu_due(link));
}

static covey_status tcp_dial(cv_link *base, const cv_address *address, cv_lane lane, cv_pipe **pipe,
                             cv_error *error)
{
    return cv_tcp_pipe_dial(link_of(base), address, lane, pipe, error);
}

static void tcp_close(cv_pipe *pipe)
{
    cv_tcp_pipe_close(cv_tcp_pipe_of(pipe));
}

/* GnuTLS holds no bytes at this point: records go to `unsent`, and arrive one at a time. */
static void tcp_go_clear(cv_pipe *base)
{
    cv_tcp_pipe *pipe = cv_tcp_pipe_of(base);
    if (pipe->state == CV_TCP_OPEN)
        cv_tls_deinit(&pipe->tls);
}

static void tcp_destroy(cv_link *base)
{
    cv_tcp_link *link = link_of(base);
    cv_listener_stop(&link->listener);
    cv_list *lists[] = {&link->dials, &link->callers, &link->stillborn, &link->open};
    for (size_t i = 0; i < CV_COUNT_OF(lists); i++)
        while (!cv_list_empty(lists[i]))
            cv_tcp_pipe_close(oldest(lists[i]));
    cv_tls_context_deinit(&link->tls);
    free(link);
}

static const cv_link_ops tcp_ops = {
    .dial = tcp_dial,
    .write = cv_tcp_pipe_write,
    .close = tcp_close,
    .go_clear = tcp_go_clear,
    .poll = tcp_poll,
    .prepare_sleep = tcp_prepare_sleep,
    .destroy = tcp_destroy,
};

static covey_status start(cv_tcp_link *link, cv_error *error)
{
    const cv_link_config *config = &link->config;
    int fd;
    CV_TRY(cv_tls_context_init(&link->tls, CV_TLS_STREAM, config->key, error));
    CV_TRY(cv_tcp_listen(&link->base.address.port, &fd, error));
    return cv_listener_start(&link->listener, fd, accept_caller, config->poller, config->log,
                             error);
}

covey_status cv_tcp_create(const cv_link_config *config, cv_link **created, cv_error *error)
{
    cv_tcp_link *link = calloc(1, sizeof *link);
    if (!link)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the TCP link");

    link->base = (cv_link){.ops = &tcp_ops, .kind = CV_LINK_TCP, .address.port = config->port};
    link->config = *config;
    link->mtu.due = CV_NEVER;
    /* Strangers leave half of the descriptors to the job and the program. */
    link->caller_limit = cv_min(MOST_CALLERS, cv_descriptor_limit() / 2);
    cv_list_init(&link->dials);
    cv_list_init(&link->callers);
    cv_list_init(&link->stillborn);
    cv_list_init(&link->open);

    covey_status status = start(link, error);
    if (status != COVEY_OK) {
        tcp_destroy(&link->base);
        return status;
    }
    *created = &link->base;
    return COVEY_OK;
}
