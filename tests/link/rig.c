#include "link/rig.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/random.h"
#include "os/sockaddr.h"

#define LANDING_BYTES (256 * CV_KIB)

/* No link may take this much for a peer that reads nothing. */
#define TOO_MUCH_BUFFERED (128 * CV_MIB)

static const cv_log quiet = {.level = COVEY_LOG_WARN, .rank = -1};
static uint8_t noise[2 * NOISE_BYTES];

static void require(node *self, bool holds, const char *fault)
{
    if (!holds && !self->fault)
        self->fault = fault;
}

static void *must_allocate(void *old, size_t bytes)
{
    void *memory = realloc(old, bytes);
    if (!memory)
        abort();
    return memory;
}

static void record(transcript *text, const void *bytes, size_t length)
{
    if (length == 0)
        return;
    if (length > text->capacity - text->length) {
        text->capacity = 2 * (text->length + length);
        text->bytes = must_allocate(text->bytes, text->capacity);
    }
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
}

/* From 1 to `most`, with each order of magnitude as likely as the next. */
static size_t random_size(rng *random, size_t most)
{
    return 1 + rng_below(random, cv_min(most, (size_t)1 << rng_below(random, 22)));
}

static end *begin_event(cv_pipe *pipe)
{
    end *self = pipe->user;
    require(self->node, self->node->polling, "an event came from inside an operation");
    require(self->node, self->pipe == pipe, "an event came after the pipe was closed");
    return self;
}

static void run_hook(end *self, end_hook hook)
{
    if (hook)
        hook(self);
}

static void on_opened(void *owner, cv_pipe *pipe)
{
    node *home = owner;
    if (!pipe->user) {
        require(home, home->accepts < MOST_ENDS - 1, "too many pipes were accepted");
        require(home, pipe->lane == CV_LANE_CONTROL, "an accepted pipe had a lane of its own");
        home->accepts = (int)cv_min(home->accepts + 1, MOST_ENDS);
        end *accepted = &home->accepted[home->accepts - 1];
        *accepted = (end){.node = home, .pipe = pipe, .on = home->on};
        pipe->user = accepted;
    }
    end *self = begin_event(pipe);
    require(home, pipe->link == home->link, "a pipe named another link");
    require(home, !self->opened, "a pipe opened twice");
    self->opened = true;
    run_hook(self, self->on.opened);
}

static void on_received(cv_pipe *pipe, const void *bytes, size_t length)
{
    end *self = begin_event(pipe);
    require(self->node, self->opened, "bytes came before `opened`");
    size_t offset = (uintptr_t)bytes - (uintptr_t)self->landing;
    if (self->landing && offset < LANDING_BYTES) {
        require(self->node, offset == LANDING_BYTES - self->offered && length <= self->offered,
                "bytes landed outside the place that was offered");
        self->landed += length;
    }
    self->offered = 0;
    record(&self->got, bytes, length);
    run_hook(self, self->on.received);
}

/* The place ends where its allocation does, so that AddressSanitizer sees an overrun. */
static size_t on_landing(cv_pipe *pipe, void **place)
{
    end *self = begin_event(pipe);
    rng *random = &self->node->random;
    self->offered = 0;
    if (!self->landing || rng_below(random, 8) == 0)
        return 0;
    self->offered = random_size(random, LANDING_BYTES);
    *place = self->landing + LANDING_BYTES - self->offered;
    return self->offered;
}

static void on_writable(cv_pipe *pipe)
{
    end *self = begin_event(pipe);
    self->blocked = false;
    self->writables++;
    run_hook(self, self->on.writable);
}

static void on_closed(cv_pipe *pipe, cv_close_reason reason, const char *detail)
{
    end *self = begin_event(pipe);
    require(self->node, detail && detail[0], "a pipe closed without saying why");
    self->closed = true;
    self->reason = reason;
    snprintf(self->detail, sizeof self->detail, "%s", detail ? detail : "");
    run_hook(self, self->on.closed);
    self->pipe = NULL;
}

static void on_wrong_key(void *owner, const cv_address *caller)
{
    node *home = owner;
    require(home, home->polling, "an event came from inside an operation");
    require(home, caller != NULL, "a wrong key came without a caller");
    home->wrong_keys++;
}

static void on_fetched(void *owner, uint64_t label, cv_segment *segment, const char *detail)
{
    (void)label, (void)segment, (void)detail;
    require(owner, false, "a segment came that nobody fetched");
}

static const cv_link_events events = {
    .opened = on_opened,
    .received = on_received,
    .landing = on_landing,
    .writable = on_writable,
    .closed = on_closed,
    .wrong_key = on_wrong_key,
    .fetched = on_fetched,
};

size_t end_write_bytes(end *self, const void *bytes, size_t length)
{
    node *home = self->node;
    memcpy(home->scratch, bytes, length);

    struct iovec pieces[CV_WRITE_PIECES];
    int count = (int)random_size(&home->random, rng_below(&home->random, 4) ? 2 : CV_WRITE_PIECES);
    size_t offset = 0;
    for (int i = 0; i < count; i++) {
        size_t left = length - offset;
        size_t size = i == count - 1 ? left : random_size(&home->random, left + 1) - 1;
        pieces[i] = (struct iovec){home->scratch + offset, size};
        offset += size;
    }

    bool was_polling = home->polling;
    home->polling = false;
    size_t taken = home->link->ops->write(self->pipe, pieces, count);
    home->polling = was_polling;

    require(home, taken <= length, "a write took more than was offered");
    memset(home->scratch, 0, length);
    record(&self->sent, bytes, cv_min(taken, length));
    self->blocked |= taken < length;
    return taken;
}

size_t end_write(end *self, size_t length)
{
    return end_write_bytes(self, noise + rng_below(&self->node->random, NOISE_BYTES), length);
}

void end_fill(end *self)
{
    while (end_write(self, CV_MIB) > 0)
        assert_in_range(self->sent.length, 0, TOO_MUCH_BUFFERED);
}

void end_offer_landing(end *self)
{
    self->landing = must_allocate(NULL, LANDING_BYTES);
}

void end_close(end *self)
{
    node *home = self->node;
    bool was_polling = home->polling;
    home->polling = false;
    home->link->ops->close(self->pipe);
    home->polling = was_polling;
    self->pipe = NULL;
}

static bool write_towards_goals(end *ends, int count)
{
    bool wrote = false;
    for (end *self = ends; self < ends + count; self++)
        while (self->pipe && self->opened && !self->blocked && self->sent.length < self->goal) {
            size_t most = cv_min(self->goal - self->sent.length, NOISE_BYTES);
            end_write(self, random_size(&self->node->random, most));
            wrote = true;
        }
    return wrote;
}

static void flush(const node *self)
{
    if (self->link->ops->flush)
        self->link->ops->flush(self->link);
    if (self->carrier && self->carrier->ops->flush)
        self->carrier->ops->flush(self->carrier);
}

bool node_turn_at(node *self, cv_time now)
{
    bool worked = write_towards_goals(self->dialled, self->dials);
    worked |= write_towards_goals(self->accepted, self->accepts);

    flush(self);
    self->polling = true;
    worked |= cv_poller_dispatch(self->poller);
    if (self->carrier)
        worked |= self->carrier->ops->poll(self->carrier, cv_clock_now());
    worked |= self->link->ops->poll(self->link, now);
    self->polling = false;
    flush(self);
    return worked;
}

bool node_turn(node *self)
{
    return node_turn_at(self, cv_clock_now());
}

static void node_sleep(node *self, cv_time deadline)
{
    cv_time due = self->link->ops->prepare_sleep(self->link);
    if (self->carrier)
        due = cv_min(due, self->carrier->ops->prepare_sleep(self->carrier));
    if (due != 0)
        cv_poller_sleep(self->poller, cv_min(due, deadline));
}

bool node_turn_or_sleep(node *self, cv_time deadline)
{
    if (!node_turn(self))
        node_sleep(self, deadline);
    return cv_clock_now() < deadline;
}

cv_address node_address(const node *self, cv_family family)
{
    const cv_address *own = &self->link->address;
    return own->family == CV_FAMILY_LOCAL ? *own : cv_address_loopback(family, own->port);
}

end *node_dial(node *self, const cv_address *address, cv_lane lane)
{
    assert_in_range(self->dials, 0, MOST_ENDS - 1);
    end *dialler = &self->dialled[self->dials++];
    *dialler = (end){.node = self, .on = self->on};

    cv_error error;
    bool was_polling = self->polling;
    self->polling = false;
    if (self->link->ops->dial(self->link, address, lane, &dialler->pipe, &error) != COVEY_OK)
        fail_msg("%s", error.text);
    self->polling = was_polling;

    assert_null(dialler->pipe->user);
    assert_int_equal(dialler->pipe->lane, lane);
    dialler->pipe->user = dialler;
    return dialler;
}

void node_destroy_link(node *self)
{
    if (self->link)
        self->link->ops->destroy(self->link);
    if (self->carrier)
        self->carrier->ops->destroy(self->carrier);
    self->link = self->carrier = NULL;
}

node *rig_add_node(rig *r, const cv_key *key, cv_time handshake_limit)
{
    node *self = r->nodes;
    while (self->poller)
        assert_true(++self < r->nodes + MOST_NODES);
    self->key = *key;
    self->random.seed = (uint64_t)(self - r->nodes) + 1;
    self->scratch = must_allocate(NULL, NOISE_BYTES);

    cv_error error;
    assert_int_equal(cv_poller_create(&self->poller, &error), COVEY_OK);
    cv_link_config config = {self->poller, &self->key, &quiet, 0, handshake_limit};
    if (r->row->create(&config, &self->link, &error) != COVEY_OK)
        fail_msg("%s", error.text);
    self->link->events = &events;
    self->link->owner = self;
    if (!r->row->ride)
        return self;

    self->carrier = self->link;
    self->link = NULL;
    if (r->row->ride(&config, self->carrier, (int)(self - r->nodes), &self->link, &error) !=
        COVEY_OK)
        fail_msg("%s", error.text);
    self->link->events = &events;
    self->link->owner = self;
    self->link->ops->mount(self->link);
    return self;
}

void rig_turn(rig *r, cv_time deadline, const char *awaited)
{
    node *napper = NULL;
    bool worked = false;
    for (node *self = r->nodes; self < r->nodes + MOST_NODES; self++) {
        if (!self->link || self->frozen)
            continue;
        worked |= node_turn(self);
        if (self->fault)
            fail_msg("%s", self->fault);
        napper = self;
    }
    if (cv_clock_now() > deadline)
        fail_msg("waited in vain for %s", awaited);
    if (!worked && napper)
        node_sleep(napper, cv_clock_now() + 200 * CV_MICROSECOND);
}

end *rig_connect_via(rig *r, node *from, const cv_address *address, node *to, cv_lane lane,
                     end **accepted)
{
    *accepted = &to->accepted[to->accepts];
    end *dialler = node_dial(from, address, lane);
    dialler->goal = 1;
    RUN_UNTIL(r, (*accepted)->got.length == 1 || dialler->closed);
    if (dialler->closed)
        fail_msg("the dial failed: %s", dialler->detail);
    return dialler;
}

end *rig_connect(rig *r, node *from, node *to, cv_lane lane, end **accepted)
{
    cv_address address = node_address(to, CV_FAMILY_IPV4);
    return rig_connect_via(r, from, &address, to, lane, accepted);
}

static bool has_arrived(const end *from, const end *to)
{
    if (from->closed)
        fail_msg("the pipe closed: %s", from->detail);
    return from->sent.length >= from->goal && to->got.length >= from->sent.length;
}

static void assert_same(const transcript *sent, const transcript *got)
{
    assert_int_equal(got->length, sent->length);
    assert_true(sent->length == 0 || memcmp(sent->bytes, got->bytes, sent->length) == 0);
}

void rig_exchange(rig *r, end *one, end *other)
{
    RUN_UNTIL(r, has_arrived(one, other) && has_arrived(other, one));
    assert_same(&one->sent, &other->got);
    assert_same(&other->sent, &one->got);
}

static void go_clear_when_answered(end *self)
{
    if (self->got.length < self->awaited)
        return;
    require(self->node, self->got.length == self->awaited, "clear bytes came joined to the answer");
    self->on.received = NULL;
    self->pipe->link->ops->go_clear(self->pipe);
}

void end_answer_and_go_clear(end *acceptor, end *dialler)
{
    end_write(acceptor, 40);
    acceptor->pipe->link->ops->go_clear(acceptor->pipe);
    dialler->awaited = acceptor->sent.length;
    dialler->on.received = go_clear_when_answered;
}

void rig_go_clear(rig *r, end *dialler, end *acceptor)
{
    end_answer_and_go_clear(acceptor, dialler);
    end_write(acceptor, 1000);

    /* Room that the acceptor has not yet heard of must not let clear bytes go first. */
    while (node_turn(dialler->node))
        continue;
    end_write(acceptor, 1000);
    RUN_UNTIL(r, !dialler->on.received);
}

int hold_dead_port(int socket_type, cv_address *address)
{
    struct sockaddr_storage storage;
    struct sockaddr *own = (struct sockaddr *)&storage;
    *address = cv_address_loopback(CV_FAMILY_IPV4, 0);
    socklen_t length = cv_sockaddr_from(address, false, &storage);

    int fd = socket(AF_INET, socket_type, 0);
    assert_int_equal(bind(fd, own, length), 0);
    assert_int_equal(getsockname(fd, own, &length), 0);
    /* A UDP socket that is connected to itself leaves everyone else to be refused. */
    if (socket_type == SOCK_DGRAM)
        assert_int_equal(connect(fd, own, length), 0);
    *address = cv_sockaddr_to(own);
    return fd;
}

bool host_has_ipv6(void)
{
    struct sockaddr_storage storage;
    cv_address loopback = cv_address_loopback(CV_FAMILY_IPV6, 0);
    socklen_t length = cv_sockaddr_from(&loopback, false, &storage);
    int fd = socket(AF_INET6, SOCK_DGRAM, 0);
    if (fd < 0)
        return false;
    bool bound = bind(fd, (struct sockaddr *)&storage, length) == 0;
    close(fd);
    return bound;
}

int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void make_noise(void)
{
    rng random = {.seed = 7};
    for (size_t i = 0; i < sizeof noise; i += sizeof(uint64_t)) {
        uint64_t word = rng_next(&random);
        memcpy(noise + i, &word, sizeof word);
    }
}

int rig_setup(void **state)
{
    static bool noise_made;
    if (!noise_made)
        make_noise();
    noise_made = true;

    rig *r = must_allocate(NULL, sizeof *r);
    memset(r, 0, sizeof *r);
    r->row = *state;
    r->descriptors = count_descriptors();
    *state = r;

    cv_key key = {.origin = "made by the test"};
    cv_error error;
    assert_int_equal(cv_random(key.secret, sizeof key.secret, &error), COVEY_OK);
    r->a = rig_add_node(r, &key, PATIENCE);
    r->b = rig_add_node(r, &key, PATIENCE);
    return 0;
}

static void free_ends(end *ends, int count)
{
    for (end *self = ends; self < ends + count; self++) {
        free(self->sent.bytes);
        free(self->got.bytes);
        free(self->landing);
    }
}

int rig_teardown(void **state)
{
    rig *r = *state;
    const char *fault = NULL;
    for (node *self = r->nodes; self < r->nodes + MOST_NODES; self++) {
        node_destroy_link(self);
        cv_poller_destroy(self->poller);
        free_ends(self->dialled, self->dials);
        free_ends(self->accepted, self->accepts);
        free(self->scratch);
        fault = fault ? fault : self->fault;
    }
    int descriptors = r->descriptors;
    free(r);
    if (fault)
        fail_msg("%s", fault);
    assert_int_equal(count_descriptors(), descriptors);
    return 0;
}
