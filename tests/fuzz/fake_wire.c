#include "fuzz/fake_wire.h"

#include "fuzz/fuzz.h"

typedef enum end_state {
    END_NEW,
    END_OPEN,
    END_CLOSED
} end_state;

struct wire_end {
    cv_pipe pipe;
    cv_list node;
    wire_end *other; /* NULL if nothing listened */
    end_state state;
    bool cut, pathless;
    uint8_t *inbox;
    size_t waiting;
};

static wire_end *end_of(cv_pipe *pipe)
{
    return CV_CONTAINER(pipe, wire_end, pipe);
}

static wire_link *link_of(cv_link *link)
{
    return CV_CONTAINER(link, wire_link, link);
}

static wire_end *add_end(wire_link *home, cv_lane lane, cv_address remote)
{
    wire_end *made = calloc(1, sizeof *made);
    REQUIRE(made);
    made->pipe = (cv_pipe){.link = &home->link, .lane = lane, .remote = remote};
    cv_list_append(&home->wire->ends, &made->node);
    return made;
}

static covey_status dial(cv_link *link, const cv_address *address, cv_lane lane, cv_pipe **pipe,
                         cv_error *error)
{
    (void)error;
    wire_link *home = link_of(link);
    wire_end *near = add_end(home, lane, *address);
    unsigned rank = (unsigned)address->port - WIRE_PORT;
    near->pathless = home->wire->is_star && rank != 0 && home != home->wire->links;
    if (!near->pathless && rank < WIRE_RANKS && home->wire->links[rank].listening) {
        cv_address caller = cv_address_loopback(CV_FAMILY_IPV4, 0);
        near->other = add_end(&home->wire->links[rank], CV_LANE_CONTROL, caller);
        near->other->other = near;
    }
    *pipe = &near->pipe;
    return COVEY_OK;
}

static size_t write_pipe(cv_pipe *pipe, const struct iovec *pieces, int count)
{
    wire_end *from = end_of(pipe), *to = from->other;
    REQUIRE(from->state == END_OPEN && count <= CV_WRITE_PIECES);
    size_t total = 0;
    for (int i = 0; i < count; i++)
        total += pieces[i].iov_len;
    to->inbox = realloc(to->inbox, to->waiting + total + 1);
    REQUIRE(to->inbox);
    for (int i = 0; i < count; i++) {
        if (pieces[i].iov_len > 0)
            memcpy(to->inbox + to->waiting, pieces[i].iov_base, pieces[i].iov_len);
        to->waiting += pieces[i].iov_len;
    }
    return total;
}

static void close_pipe(cv_pipe *pipe)
{
    REQUIRE(end_of(pipe)->state != END_CLOSED);
    end_of(pipe)->state = END_CLOSED;
}

void wire_deliver(wire_end *to, const uint8_t *bytes, size_t length, size_t split)
{
    for (size_t done = 0, part; done < length && to->state == END_OPEN; done += part) {
        part = done == 0 && split > 0 && split < length ? split : length - done;
        uint8_t *exact = malloc(part); /* so that the sanitizer sees a read past it, or after it */
        REQUIRE(exact);
        memcpy(exact, bytes + done, part);
        to->pipe.link->events->received(&to->pipe, exact, part);
        free(exact);
    }
}

int wire_receiver(const wire_end *to)
{
    return to->pipe.link->address.port - WIRE_PORT;
}

int wire_sender(const wire_end *to)
{
    return wire_receiver(to->other);
}

void wire_cut(wire_end *at)
{
    at->cut = true;
}

/* As far as it is known. */
static size_t frame_length(const wire_end *to)
{
    cv_frame frame = {0};
    if (to->waiting >= CV_FRAME_HEADER)
        cv_frame_decode(to->inbox, &frame);
    return CV_FRAME_HEADER + (size_t)frame.length;
}

static bool pass_frame(fake_wire *wire, wire_end *to)
{
    size_t length = wire->is_unframed ? to->waiting : frame_length(to);
    if (length == 0 || to->waiting < length)
        return false;
    wire->meddler(wire->context, to, to->inbox, length);
    to->waiting -= length;
    memmove(to->inbox, to->inbox + length, to->waiting);
    return true;
}

/* Raises one event, if any is due. */
static bool serve(fake_wire *wire, wire_end *at)
{
    const cv_link *link = at->pipe.link;
    if (at->state == END_NEW && at->other) {
        at->state = END_OPEN;
        link->events->opened(link->owner, &at->pipe);
        return true;
    }
    if (!at->cut && pass_frame(wire, at))
        return true;
    if (!at->cut && at->other && at->other->state != END_CLOSED)
        return false;
    cv_close_reason failure = at->pathless ? CV_CLOSE_UNREACHABLE : CV_CLOSE_REFUSED;
    link->events->closed(&at->pipe, at->other ? CV_CLOSE_BROKEN : failure, "closed");
    at->state = END_CLOSED;
    return true;
}

static bool poll_link(cv_link *link, cv_time now)
{
    (void)now;
    fake_wire *wire = link_of(link)->wire;
    bool worked = false;
    const cv_list *last = wire->ends.prev; /* a handler may dial again, and be refused again */
    for (cv_list *node = &wire->ends; node != last;) {
        node = node->next;
        wire_end *at = CV_CONTAINER(node, wire_end, node);
        if (at->pipe.link == link && at->state != END_CLOSED)
            worked |= serve(wire, at);
    }
    return worked;
}

static cv_time prepare_sleep(cv_link *link)
{
    (void)link;
    return CV_NEVER;
}

static void destroy(cv_link *link)
{
    link_of(link)->listening = false;
    CV_LIST_EACH (node, &link_of(link)->wire->ends) {
        wire_end *at = CV_CONTAINER(node, wire_end, node);
        if (at->pipe.link == link)
            at->state = END_CLOSED;
    }
}

cv_link *wire_listen(fake_wire *wire, int rank)
{
    static const cv_link_ops ops = {.dial = dial,
                                    .write = write_pipe,
                                    .close = close_pipe,
                                    .poll = poll_link,
                                    .prepare_sleep = prepare_sleep,
                                    .destroy = destroy};
    wire->links[rank] = (wire_link){
        .link = {.ops = &ops, .kind = CV_LINK_TCP, .address.port = (uint16_t)(WIRE_PORT + rank)},
        .wire = wire,
        .listening = true};
    return &wire->links[rank].link;
}

void wire_init(fake_wire *wire, wire_meddler meddler, void *context)
{
    *wire = (fake_wire){.meddler = meddler, .context = context};
    cv_list_init(&wire->ends);
}

void wire_free(fake_wire *wire)
{
    for (cv_list *node; (node = cv_list_pop(&wire->ends));) {
        wire_end *at = CV_CONTAINER(node, wire_end, node);
        free(at->inbox);
        free(at);
    }
}
