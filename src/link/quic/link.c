/* The QUIC link's life, and when its connections get their turns. Calls need the job's lock. */
#include "link/quic/state.h"

#include <stdlib.h>

#include "os/clock.h"

/* How old the time given to `poll` may be. A timer nearer than this is checked by the clock. */
#define STALENESS (5 * CV_MILLISECOND)

#define INBOXES_PER_DISPATCH 4

static cv_quic_link *link_of(cv_link *link)
{
    return CV_CONTAINER(link, cv_quic_link, link);
}

/* Gives one turn to each connection that is busy now. Those that stay busy wait for the next. */
static void visit_busy(cv_quic_link *link, void (*visit)(cv_quic_connection *connection))
{
    cv_list waiting;
    cv_list_init(&waiting);
    for (cv_list *node; (node = cv_list_pop(&link->busy));)
        cv_list_append(&waiting, node);
    for (cv_list *node; (node = cv_list_pop(&waiting));)
        visit(CV_CONTAINER(node, cv_quic_connection, in_busy));
}

static void collect_due(cv_quic_link *link)
{
    link->due = CV_NEVER;
    CV_LIST_EACH (node, &link->connections) {
        cv_quic_connection *connection = CV_CONTAINER(node, cv_quic_connection, in_link);
        if (connection->due <= link->now)
            cv_quic_mark_busy(connection);
        else
            link->due = cv_min(link->due, connection->due);
    }
}

static bool quic_poll(cv_link *base, cv_time now)
{
    cv_quic_link *link = link_of(base);
    if (cv_list_empty(&link->busy) && now + STALENESS < link->due)
        return false;
    link->now = cv_clock_now();
    if (link->due <= link->now)
        collect_due(link);
    if (cv_list_empty(&link->busy))
        return false;
    visit_busy(link, cv_quic_serve);
    return true;
}

static void quic_flush(cv_link *link)
{
    visit_busy(link_of(link), cv_quic_transmit);
}

static cv_time quic_prepare_sleep(cv_link *base)
{
    cv_quic_link *link = link_of(base);
    return cv_list_empty(&link->busy) ? link->due : 0;
}

static void on_socket_ready(cv_watch *watch, unsigned events)
{
    cv_quic_link *link = CV_CONTAINER(watch, cv_quic_link, watch);
    if (events & CV_WRITABLE)
        cv_quic_resume_sending(link);

    bool more = true;
    for (int i = 0; more && i < INBOXES_PER_DISPATCH; i++) {
        more = cv_quic_receive(link);
        visit_busy(link, cv_quic_serve);
    }

    /* Last, so that what a peer sent before it died is delivered. */
    if (events & CV_FAILED) {
        cv_quic_receive_bounces(link);
        visit_busy(link, cv_quic_serve);
    }
}

static void release(cv_quic_link *link)
{
    cv_udp_close(&link->udp);
    cv_tls_context_deinit(&link->tls);
    cv_quic_pool_clear(&link->pool);
    cv_wipe(link->reset_secret, sizeof link->reset_secret);
    free(link);
}

static void quic_destroy(cv_link *base)
{
    cv_quic_link *link = link_of(base);
    quic_flush(base);
    CV_LIST_EACH (node, &link->connections) {
        cv_quic_connection *connection = CV_CONTAINER(node, cv_quic_connection, in_link);
        cv_quic_hang_up(connection, "the link is closing");
        cv_quic_connection_free(connection);
    }
    cv_poller_remove(link->config.poller, &link->watch);
    release(link);
}

static const cv_link_ops quic_ops = {
    .dial = cv_quic_dial,
    .write = cv_quic_write,
    .close = cv_quic_close,
    .poll = quic_poll,
    .flush = quic_flush,
    .prepare_sleep = quic_prepare_sleep,
    .destroy = quic_destroy,
};

static covey_status start(cv_quic_link *link, cv_error *error)
{
    CV_TRY(cv_udp_open(&link->udp, link->config.port, error));
    CV_TRY(cv_tls_context_init(&link->tls, CV_TLS_QUIC, link->config.key, error));
    CV_TRY(cv_quic_reset_init(link, error));
    link->link.address.port = link->udp.port;
    link->watch = (cv_watch){.fd = link->udp.fd, .wanted = CV_READABLE, .ready = on_socket_ready};
    return cv_poller_add(link->config.poller, &link->watch, error);
}

static cv_quic_link *allocate(const cv_link_config *config)
{
    cv_quic_link *link = calloc(1, sizeof *link);
    if (!link)
        return NULL;
    link->link = (cv_link){.ops = &quic_ops, .kind = CV_LINK_QUIC};
    link->config = *config;
    link->due = CV_NEVER;
    cv_list_init(&link->busy);
    cv_list_init(&link->connections);
    cv_list_init(&link->strangers);
    for (size_t i = 0; i < CV_QUIC_BUCKETS; i++)
        cv_list_init(&link->buckets[i]);
    return link;
}

covey_status cv_quic_create(const cv_link_config *config, cv_link **link, cv_error *error)
{
    cv_quic_link *created = allocate(config);
    if (!created)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the QUIC link");
    covey_status status = start(created, error);
    if (status == COVEY_OK)
        *link = &created->link;
    else
        release(created);
    return status;
}
