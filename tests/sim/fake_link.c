#include "sim/fake_link.h"

#include <stdlib.h>

#include "sim/fake_stream.h"

#define NOT_CLEAR UINT64_MAX

typedef enum end_state {
    END_GONE,
    END_DIALLING,
    END_CALLED,   /* its process has yet to answer */
    END_ANSWERED, /* but its user is told only when bytes come */
    END_OPEN
} end_state;

typedef struct connection connection;

typedef struct end {
    cv_list node; /* in its link, until the first poll after it is gone */
    fake_link *link;
    connection *connection;
    struct end *other;
    end_state state;
    cv_pipe *pipe; /* NULL while its user knows of none */
    cv_address remote;
    int host;

    cv_time open_at, writable_at, close_at;
    cv_close_reason reason;
    bool wants_room, receiving;
    fake_stream out;
    uint64_t clear_out, clear_in; /* where it stopped encrypting */
} end;

struct connection {
    sim_world *world;
    end dialler, acceptor;
    int listed; /* ends */
    cv_time delay;
    size_t capacity;
    bool severed; /* further writes go nowhere */
    cv_time reset_at;
    uint64_t reset_after; /* bytes */
};

/* Apart from its end, so that the sanitizer sees a use after closing. */
typedef struct handle {
    cv_pipe pipe;
    end *end;
} handle;

static end *end_of(cv_pipe *pipe)
{
    return CV_CONTAINER(pipe, handle, pipe)->end;
}

static bool parts(const sim_cut *cut, int from, int to)
{
    return from != to && (cut->from >> from & 1) && (cut->to >> to & 1);
}

static cv_time healed(const sim_world *world, int from, int to)
{
    cv_time when = world->now;
    for (size_t i = 0; i < world->weather.cut_count; i++) {
        if (parts(&world->weather.cuts[i], from, to))
            when = cv_max(when, world->weather.cuts[i].heals_at);
    }
    return when;
}

static bool is_rejected(const sim_world *world, int from, int to)
{
    for (size_t i = 0; i < world->weather.cut_count; i++) {
        const sim_cut *cut = &world->weather.cuts[i];
        if (cut->rejects && world->now < cut->heals_at && parts(cut, from, to))
            return true;
    }
    return false;
}

/* When what `sender` writes now arrives. */
static cv_time arrival(const end *sender)
{
    const connection *both = sender->connection;
    return healed(both->world, sender->host, sender->other->host) + both->delay +
           sim_up_to(both->world, both->delay);
}

/* The same for what takes both directions. */
static cv_time one_way(connection *both)
{
    return cv_max(arrival(&both->dialler),
                  healed(both->world, both->acceptor.host, both->dialler.host));
}

static void schedule(end *at, cv_time *event, cv_time when)
{
    if (at->state == END_GONE)
        return;
    *event = cv_min(*event, when);
    sim_wake(at->link->process, when);
}

/* ---- Addresses ------------------------------------------------------------------------------- */

cv_address fake_host_address(int host, uint16_t port)
{
    return (cv_address){CV_FAMILY_IPV4, port, {10, 0, (uint8_t)host, 1}};
}

cv_address fake_bridge_address(uint16_t port)
{
    return (cv_address){CV_FAMILY_IPV4, port, {172, 17, 0, 1}};
}

static bool stays_on_host(const cv_address *address)
{
    return address->family == CV_FAMILY_LOCAL || address->bytes[0] != 10;
}

fake_link *fake_link_find(const fake_link *caller, const cv_address *address)
{
    sim_world *world = caller->process->world;
    int host = stays_on_host(address) ? caller->process->host : address->bytes[2];
    for (int rank = 0; rank < world->size; rank++) {
        cv_link *link = world->processes[rank].links[caller->link.kind];
        if (link && world->processes[rank].host == host && link->address.port == address->port &&
            (link->kind != CV_LINK_SHM || cv_address_same_host(&link->address, address)))
            return fake_link_of(link);
    }
    return NULL;
}

/* ---- Endings --------------------------------------------------------------------------------- */

static void tell_closed(end *at, cv_time when)
{
    schedule(at, &at->close_at, cv_max(when, fake_stream_empty_at(&at->other->out)));
}

static void reset(connection *both)
{
    sim_world *world = both->world;
    sim_weather *weather = &world->weather;
    both->reset_at = both->reset_after = CV_NEVER;
    if (both->severed || weather->resets == 0 ||
        (both->dialler.out.first_type == CV_FRAME_JOIN && !weather->resets_seed))
        return;
    weather->resets--;
    world->counters[both->dialler.state == END_DIALLING ? SIM_DIAL_RESETS : SIM_RESETS]++;
    both->severed = true;

    cv_time lateness = sim_one_in(world, 3) ? sim_below(world, weather->lateness / 2 + 1) : 0;
    weather->lateness -= lateness;
    world->counters[SIM_LATE_NOTICES] += lateness > 100 * CV_MILLISECOND;
    end *first = sim_one_in(world, 2) ? &both->dialler : &both->acceptor;
    sim_note(both->dialler.link->process, "its pipe to %s is reset; the %s learns %.6f s later",
             cv_address_format(&both->dialler.remote).text,
             first == &both->dialler ? "acceptor" : "dialler", cv_seconds(lateness));
    fake_stream_cut(&first->out, world);
    fake_stream_cut(&first->other->out, world);
    tell_closed(first, one_way(both));
    tell_closed(first->other, one_way(both) + lateness);
}

static void hang_up(end *at)
{
    connection *both = at->connection;
    if (at->pipe)
        free(CV_CONTAINER(at->pipe, handle, pipe));
    at->pipe = NULL;
    at->state = END_GONE;
    if (both->severed)
        return;
    both->severed = true;
    if (at->out.sent < at->out.written || sim_one_in(both->world, 2))
        fake_stream_cut(&at->out, both->world);
    tell_closed(at->other, one_way(both));
}

static void close_pipe(cv_pipe *pipe)
{
    hang_up(end_of(pipe));
}

static void unlist(end *at)
{
    connection *both = at->connection;
    cv_list_remove(&at->node);
    if (--both->listed > 0)
        return;
    both->world->connections--;
    fake_stream_free(&both->dialler.out);
    fake_stream_free(&both->acceptor.out);
    free(both);
}

/* ---- Dialling -------------------------------------------------------------------------------- */

static void init_end(end *at, end *other, connection *both, fake_link *link, end_state state)
{
    *at = (end){.link = link, .connection = both, .other = other, .state = link ? state : END_GONE};
    at->open_at = at->writable_at = at->close_at = CV_NEVER;
    at->clear_out = at->clear_in = NOT_CLEAR;
    if (link) {
        cv_list_append(&link->ends, &at->node);
        both->listed++;
    }
}

static cv_pipe *show(end *at, cv_lane lane)
{
    handle *shown = malloc(sizeof *shown);
    *shown = (handle){{.link = &at->link->link, .lane = lane, .remote = at->remote}, at};
    return at->pipe = &shown->pipe;
}

static void pick_fate(connection *both)
{
    static const size_t capacities[] = {250, 1000, 4096, 64 * CV_KIB, CV_MIB};
    sim_world *world = both->world;
    both->delay = sim_up_to(world, world->weather.longest_delay);
    both->capacity = cv_max(SIM_PICK(world, capacities), world->settings.segment / 8);
    /* The least of these is too slow for the heartbeats of all who are relayed over it. */
    if (world->settings.topology.shape != CV_SHAPE_MESH)
        both->capacity = cv_max(both->capacity, capacities[1]);
    both->capacity = cv_max(both->capacity, world->weather.least_capacity);
    both->reset_at = both->reset_after = CV_NEVER;
    if (!sim_one_in(world, world->weather.doomed))
        return;
    if (sim_one_in(world, 3))
        both->reset_at = world->now + sim_up_to(world, 256) * both->delay;
    else
        both->reset_after = 100 * sim_up_to(world, 200) + sim_below(world, 100);
}

static covey_status dial(cv_link *visible, const cv_address *address, cv_lane lane, cv_pipe **pipe,
                         cv_error *error)
{
    (void)error;
    fake_link *link = fake_link_of(visible), *listener = fake_link_find(link, address);
    connection *both = calloc(1, sizeof *both);
    end *dialler = &both->dialler, *acceptor = &both->acceptor;
    both->world = link->process->world;
    both->world->connections++;
    int from = link->process->host, to = stays_on_host(address) ? from : address->bytes[2];
    cv_time lag = 0; /* it lets a refusal come after the cut has healed */
    if (is_rejected(both->world, from, to)) {
        both->world->counters[SIM_REJECTIONS]++;
        lag = sim_up_to(both->world, 100) * CV_MILLISECOND;
        listener = NULL;
        to = from; /* so that the cut does not hold up the refusal */
    }
    init_end(dialler, acceptor, both, link, END_DIALLING);
    init_end(acceptor, dialler, both, listener, END_CALLED);
    dialler->host = from;
    acceptor->host = to;
    pick_fate(both);

    dialler->remote = *address;
    if (visible->kind != CV_LINK_SHM)
        acceptor->remote =
            stays_on_host(address) ? *address : fake_host_address(link->process->host, 0);
    *pipe = show(dialler, lane);
    schedule(acceptor, &acceptor->open_at, one_way(both));
    dialler->close_at = listener ? fake_handshake_deadline(both->world) : one_way(both) + lag;
    dialler->reason = listener ? CV_CLOSE_BROKEN : CV_CLOSE_REFUSED;
    both->severed = !listener;
    return COVEY_OK;
}

static void open_end(end *at)
{
    const cv_link *link = &at->link->link;
    at->state = END_OPEN;
    link->events->opened(link->owner, at->pipe ? at->pipe : show(at, CV_LANE_CONTROL));
}

static void shake_hands(end *at)
{
    connection *both = at->connection;
    at->open_at = CV_NEVER;
    if (at->state == END_DIALLING) {
        if (!both->severed)
            at->close_at = CV_NEVER;
        open_end(at);
    } else if (both->severed) {
        hang_up(at);
    } else {
        at->state = END_ANSWERED;
        schedule(at->other, &at->other->open_at, one_way(both));
        if (sim_one_in(both->world, 2))
            open_end(at);
    }
}

/* ---- Bytes ----------------------------------------------------------------------------------- */

static void send_off(end *at)
{
    connection *both = at->connection;
    if (at->out.sent == at->out.written || both->severed)
        return;
    fake_stream_send(&at->out, arrival(at));
    sim_wake(at->other->link->process, fake_stream_due(&at->out));
    if (at->out.written + at->other->out.written >= both->reset_after)
        reset(both);
}

static size_t write_pipe(cv_pipe *pipe, const struct iovec *pieces, int count)
{
    end *at = end_of(pipe);
    connection *both = at->connection;
    sim_world *world = both->world;
    size_t total = 0;
    for (int i = 0; i < count; i++)
        total += pieces[i].iov_len;
    if (at->state != END_OPEN || count > CV_WRITE_PIECES || total == 0)
        sim_fail(world, "rank %d made a bad write", at->link->process->rank);
    if (both->severed || at->link->process->life == SIM_GONE)
        return sim_one_in(world, 4) ? sim_below(world, total) : total;

    size_t room = both->capacity - cv_min(both->capacity, at->out.written - at->out.read);
    size_t taken = cv_min(total, room);
    at->wants_room = taken < total;
    if (taken > 0 && sim_one_in(world, world->weather.short_writes)) {
        taken = sim_below(world, taken);
        schedule(at, &at->writable_at, one_way(both));
    }
    world->counters[SIM_SHORT_WRITES] += taken < total;
    for (size_t i = 0, left = taken; left > 0; i++) {
        size_t part = cv_min(left, pieces[i].iov_len);
        fake_stream_write(&at->out, at->link->process, pipe->link->kind, pieces[i].iov_base, part);
        left -= part;
    }
    if (!pipe->link->ops->flush)
        send_off(at);
    return taken;
}

static void flush(cv_link *link)
{
    CV_LIST_EACH (node, &fake_link_of(link)->ends)
        send_off(CV_CONTAINER(node, end, node));
}

static void go_clear(cv_pipe *pipe)
{
    end *at = end_of(pipe), *other = at->other;
    connection *both = at->connection;
    at->clear_out = at->out.written;
    at->clear_in = other->out.read;
    if (at == &both->acceptor || both->severed)
        return;
    if (!at->receiving || at->clear_in != other->clear_out || at->clear_out != other->clear_in)
        sim_fail(both->world, "the ends of a pipe stopped encrypting at different bytes");
    if (both->world->settings.encrypt || pipe->lane == CV_LANE_CONTROL)
        sim_fail(both->world, "a pipe that must be encrypted went clear");
    both->world->counters[SIM_CLEAR_PIPES]++;
}

static void receive(end *at, size_t length)
{
    sim_world *world = at->connection->world;
    const cv_link_events *events = at->link->link.events;
    end *writer = at->other;
    if (writer->out.read < writer->clear_out) /* a record ends there */
        length = cv_min(length, writer->clear_out - writer->out.read);
    else if (at->clear_in == NOT_CLEAR)
        sim_fail(world, "only one end of a pipe stopped encrypting");
    if (sim_one_in(world, world->weather.short_reads))
        length = sim_up_to(world, length);

    void *place = NULL, *own = NULL;
    size_t room = sim_one_in(world, 2) ? events->landing(at->pipe, &place) : 0;
    if (room > 0)
        length = cv_min(length, room);
    else
        place = own = malloc(length);
    world->counters[SIM_LANDINGS] += room > 0;
    fake_stream_read(&writer->out, place, length);
    if (writer->wants_room && !at->connection->severed)
        schedule(writer, &writer->writable_at, one_way(at->connection));
    if (at->pipe->lane != CV_LANE_CONTROL)
        sim_stir(world, world->now);

    at->receiving = true;
    events->received(at->pipe, place, length);
    at->receiving = false;
    free(own);
}

/* ---- Polling --------------------------------------------------------------------------------- */

static cv_time due(const end *at)
{
    if (at->state == END_GONE)
        return CV_NEVER;
    cv_time when = cv_min(cv_min(at->open_at, at->writable_at), at->close_at);
    if (at->state >= END_ANSWERED)
        when = cv_min(when, fake_stream_due(&at->other->out));
    return cv_min(when, at->connection->reset_at);
}

/* Raises one event that is due. */
static void serve(end *at)
{
    cv_time now = at->connection->world->now;
    const cv_link_events *events = at->link->link.events;
    size_t arrived = at->state >= END_ANSWERED ? fake_stream_arrived(&at->other->out, now) : 0;
    if (at->connection->reset_at <= now) {
        reset(at->connection);
    } else if (at->open_at <= now) {
        shake_hands(at);
    } else if (at->writable_at <= now) {
        at->writable_at = CV_NEVER;
        at->wants_room = false;
        events->writable(at->pipe);
    } else if (arrived > 0 && at->state == END_ANSWERED) {
        open_end(at);
    } else if (arrived > 0) {
        receive(at, arrived);
    } else {
        if (at->pipe)
            events->closed(at->pipe, at->reason,
                           at->reason == CV_CLOSE_REFUSED ? "refused" : "closed");
        hang_up(at);
    }
}

static bool poll_link(cv_link *visible, cv_time stale_now)
{
    (void)stale_now;
    fake_link *link = fake_link_of(visible);
    sim_world *world = link->process->world;
    bool worked = fake_sharing_poll(link);
    CV_LIST_EACH (node, &link->ends) {
        end *at = CV_CONTAINER(node, end, node);
        /* What is left for the next poll lets other pipes overtake it. */
        while (due(at) <= world->now) {
            serve(at);
            world->player->collect(link->process);
            worked = true;
            if (sim_one_in(world, 4))
                break;
        }
        if (at->state == END_GONE)
            unlist(at);
    }
    if (worked)
        link->process->restless = 0;
    return worked;
}

static cv_time prepare_sleep(cv_link *visible)
{
    fake_link *link = fake_link_of(visible);
    sim_world *world = link->process->world;
    cv_time when = cv_min(link->nudge_at, link->fetch.ends_at);
    CV_LIST_EACH (node, &link->ends) {
        end *at = CV_CONTAINER(node, end, node);
        if (at->out.sent < at->out.written && !at->connection->severed)
            sim_fail(world, "rank %d sleeps on writes that it never flushed", link->process->rank);
        when = cv_min(when, due(at));
    }
    return when <= world->now ? 0 : when;
}

static void destroy(cv_link *visible)
{
    fake_link *link = fake_link_of(visible);
    link->process->links[visible->kind] = NULL;
    CV_LIST_EACH (node, &link->ends) {
        end *at = CV_CONTAINER(node, end, node);
        if (at->pipe)
            sim_fail(link->process->world, "rank %d lost track of a pipe", link->process->rank);
        hang_up(at);
        unlist(at);
    }
    fake_sharing_destroy(link);
    free(link);
}

#define COMMON_OPS                                                                                 \
    .dial = dial, .write = write_pipe, .close = close_pipe, .poll = poll_link,                     \
    .prepare_sleep = prepare_sleep, .destroy = destroy

cv_link *fake_link_create(sim_process *process, cv_link_kind kind)
{
    static const cv_link_ops ops[CV_LINK_KINDS] = {
        [CV_LINK_SHM] = {COMMON_OPS, .sharing = &fake_sharing_ops},
        [CV_LINK_TCP] = {COMMON_OPS, .go_clear = go_clear},
        [CV_LINK_QUIC] = {COMMON_OPS, .flush = flush},
    };
    fake_link *link = malloc(sizeof *link);
    *link = (fake_link){.link = {.ops = &ops[kind], .kind = kind, .address.port = process->port},
                        .process = process,
                        .fetch.ends_at = CV_NEVER,
                        .nudge_at = CV_NEVER};
    if (kind == CV_LINK_SHM)
        link->link.address = (cv_address){CV_FAMILY_LOCAL, 0, {(uint8_t)process->rank, 1}};
    cv_list_init(&link->ends);
    return &link->link;
}
