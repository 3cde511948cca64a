#include "founding/fake_network.h"

#include <stdlib.h>

#include "engine/frame.h"

#define HANDSHAKE_LIMIT (10 * CV_SECOND)

/* How soon what a partition has held up is tried again. */
#define RETRY (200 * CV_MILLISECOND)

typedef struct fake_link {
    cv_link link;
    cv_list node, ends;
    fake_network *network;
    int host;
    cv_time *turn_at;
} fake_link;

typedef struct chunk {
    cv_list node;
    cv_time due;
    size_t length;
    uint8_t bytes[];
} chunk;

typedef struct end {
    cv_pipe pipe;
    cv_list node, inbox;
    fake_link *link;
    struct end *other; /* NULL until it is answered, and once the other is gone */
    int far_host;
    bool is_dialling, is_gone, wants_room;
    size_t unread;
    uint8_t header[CV_FRAME_HEADER]; /* of the frame that is being written */
    size_t header_written, payload_left;
    cv_time open_at, give_up_at, writable_at, close_at;
} end;

cv_address fake_address(int host, uint16_t port)
{
    return (cv_address){CV_FAMILY_IPV4, port, {10, (uint8_t)(host >> 8), (uint8_t)host, 1}};
}

static fake_link *link_of(cv_link *link)
{
    return CV_CONTAINER(link, fake_link, link);
}

static cv_time one_way(fake_network *network)
{
    return network->now + network->delay + rng_below(&network->random, network->jitter + 1);
}

static void schedule(end *at, cv_time *event, cv_time when)
{
    *event = when;
    *at->link->turn_at = cv_min(*at->link->turn_at, when);
}

static fake_link *find_listener(fake_network *network, int host, uint16_t port)
{
    CV_LIST_EACH (node, &network->hosts[host].links) {
        if (CV_CONTAINER(node, fake_link, node)->link.address.port == port)
            return CV_CONTAINER(node, fake_link, node);
    }
    return NULL;
}

static bool is_cut_off(const end *at)
{
    const fake_host *hosts = at->link->network->hosts;
    if (at->give_up_at != CV_NEVER && at->far_host != at->link->host &&
        hosts[at->far_host].is_behind_nat)
        return true;
    return hosts[at->far_host].is_off || hosts[at->far_host].side != hosts[at->link->host].side;
}

static end *create_end(fake_link *link, int far_host, cv_address remote)
{
    end *at = malloc(sizeof *at);
    *at =
        (end){.pipe = {.link = &link->link, .remote = remote}, .link = link, .far_host = far_host};
    at->open_at = at->give_up_at = at->writable_at = at->close_at = CV_NEVER;
    cv_list_init(&at->inbox);
    cv_list_append(&link->ends, &at->node);
    link->network->pipe_ends++;
    return at;
}

static void drop_inbox(end *at)
{
    for (cv_list *node; (node = cv_list_pop(&at->inbox));)
        free(CV_CONTAINER(node, chunk, node));
}

/* What is in flight may be lost. A host without power tells nobody. */
static void sever(end *at)
{
    fake_network *network = at->link->network;
    end *other = at->other;
    if (!other)
        return;
    at->other = other->other = NULL;
    if (rng_below(&network->random, 2) == 0)
        drop_inbox(other);
    if (!network->hosts[at->link->host].is_off)
        schedule(other, &other->close_at, one_way(network));
}

static void close_pipe(cv_pipe *pipe)
{
    end *at = CV_CONTAINER(pipe, end, pipe);
    sever(at);
    at->is_gone = true;
}

static void free_end(end *at)
{
    at->link->network->pipe_ends--;
    drop_inbox(at);
    cv_list_remove(&at->node);
    free(at);
}

static covey_status dial(cv_link *visible, const cv_address *address, cv_lane lane, cv_pipe **pipe,
                         cv_error *error)
{
    fake_link *link = link_of(visible);
    int host = address->bytes[0] == 10 ? address->bytes[1] << 8 | address->bytes[2] : link->host;
    end *at = create_end(link, host, *address);
    (void)error;
    at->pipe.lane = lane;
    at->is_dialling = true;
    at->give_up_at = link->network->now + HANDSHAKE_LIMIT;
    schedule(at, &at->open_at, one_way(link->network) + link->network->delay);
    *pipe = &at->pipe;
    return COVEY_OK;
}

static void meter(end *at, const uint8_t *bytes, size_t length)
{
    fake_host *host = &at->link->network->hosts[at->link->host];
    host->bytes_sent += length;
    for (size_t part; length > 0; bytes += part, length -= part) {
        if (at->payload_left > 0) {
            part = cv_min(length, at->payload_left);
            at->payload_left -= part;
            continue;
        }
        part = cv_min(length, CV_FRAME_HEADER - at->header_written);
        memcpy(at->header + at->header_written, bytes, part);
        at->header_written = (at->header_written + part) % CV_FRAME_HEADER;
        if (at->header_written == 0) {
            cv_frame frame;
            cv_frame_decode(at->header, &frame);
            at->payload_left = frame.length;
            host->frames_sent++;
        }
    }
}

static size_t write_pipe(cv_pipe *pipe, const struct iovec *pieces, int count)
{
    end *at = CV_CONTAINER(pipe, end, pipe);
    fake_network *network = at->link->network;
    size_t total = 0;
    for (int i = 0; i < count; i++)
        total += pieces[i].iov_len;
    if (network->is_deaf)
        return total;
    if (at->other && network->doomed && rng_below(&network->random, network->doomed) == 0) {
        network->resets++;
        sever(at);
    }
    end *other = at->other;
    if (!other) {
        if (at->close_at == CV_NEVER)
            schedule(at, &at->close_at, one_way(network));
        return total;
    }
    size_t taken = cv_min(total, network->window - other->unread);
    at->wants_room = taken < total;
    if (taken == 0)
        return 0;
    chunk *sent = malloc(sizeof *sent + taken);
    sent->length = 0;
    for (int i = 0; sent->length < taken; i++) {
        size_t part = cv_min(taken - sent->length, pieces[i].iov_len);
        memcpy(sent->bytes + sent->length, pieces[i].iov_base, part);
        sent->length += part;
    }
    meter(at, sent->bytes, taken);
    other->unread += taken;
    cv_list_append(&other->inbox, &sent->node);
    schedule(other, &sent->due, one_way(network));
    return taken;
}

static void end_with(end *at, cv_close_reason reason, const char *detail)
{
    close_pipe(&at->pipe);
    at->link->link.events->closed(&at->pipe, reason, detail);
}

static void open_end(end *at)
{
    fake_link *link = at->link;
    at->open_at = at->give_up_at = CV_NEVER;
    if (at->is_dialling) {
        fake_link *listener = find_listener(link->network, at->far_host, at->pipe.remote.port);
        if (!listener) {
            end_with(at, CV_CLOSE_REFUSED, "refused");
            return;
        }
        at->other = create_end(listener, link->host, fake_address(link->host, 0));
        at->other->other = at;
        schedule(at->other, &at->other->open_at, one_way(link->network));
    }
    link->link.events->opened(link->link.owner, &at->pipe);
}

static void receive(end *at)
{
    chunk *first = CV_CONTAINER(cv_list_pop(&at->inbox), chunk, node);
    at->unread -= first->length;
    if (at->other && at->other->wants_room) {
        at->other->wants_room = false;
        schedule(at->other, &at->other->writable_at, one_way(at->link->network));
    }
    at->link->link.events->received(&at->pipe, first->bytes, first->length);
    free(first);
}

/* The timer of its next event: these come in the order of a connection's life. */
static cv_time *next_event(end *at)
{
    if (at->open_at != CV_NEVER)
        return &at->open_at;
    cv_time *next =
        cv_list_empty(&at->inbox) ? &at->close_at : &CV_CONTAINER(at->inbox.next, chunk, node)->due;
    return at->writable_at < *next ? &at->writable_at : next;
}

static void serve(end *at, cv_time *event)
{
    cv_time now = at->link->network->now;
    if (now >= at->give_up_at) {
        end_with(at, CV_CLOSE_BROKEN, "no answer");
    } else if (is_cut_off(at)) {
        *event = now + RETRY;
    } else if (event == &at->open_at) {
        open_end(at);
    } else if (event == &at->writable_at) {
        at->writable_at = CV_NEVER;
        at->link->link.events->writable(&at->pipe);
    } else if (event == &at->close_at) {
        end_with(at, CV_CLOSE_BROKEN, "closed");
    } else {
        receive(at);
    }
}

static bool poll_link(cv_link *visible, cv_time stale_now)
{
    fake_link *link = link_of(visible);
    bool worked = false;
    (void)stale_now;
    CV_LIST_EACH (node, &link->ends) {
        end *at = CV_CONTAINER(node, end, node);
        for (; !at->is_gone && *next_event(at) <= link->network->now; worked = true)
            serve(at, next_event(at));
        if (at->is_gone)
            free_end(at);
    }
    return worked;
}

static cv_time prepare_sleep(cv_link *visible)
{
    cv_time when = CV_NEVER;
    CV_LIST_EACH (node, &link_of(visible)->ends) {
        end *at = CV_CONTAINER(node, end, node);
        if (!at->is_gone)
            when = cv_min(when, *next_event(at));
    }
    return when;
}

static void destroy(cv_link *visible)
{
    fake_link *link = link_of(visible);
    CV_LIST_EACH (node, &link->ends) {
        sever(CV_CONTAINER(node, end, node));
        free_end(CV_CONTAINER(node, end, node));
    }
    cv_list_remove(&link->node);
    free(link);
}

cv_link *fake_listen(fake_network *network, int host, uint16_t port, cv_time *turn_at)
{
    static const cv_link_ops ops = {.dial = dial,
                                    .write = write_pipe,
                                    .close = close_pipe,
                                    .poll = poll_link,
                                    .prepare_sleep = prepare_sleep,
                                    .destroy = destroy};
    if (find_listener(network, host, port))
        return NULL;
    fake_link *link = malloc(sizeof *link);
    *link = (fake_link){.link = {.ops = &ops, .kind = CV_LINK_TCP, .address.port = port},
                        .network = network,
                        .host = host,
                        .turn_at = turn_at};
    cv_list_init(&link->ends);
    cv_list_append(&network->hosts[host].links, &link->node);
    return &link->link;
}
