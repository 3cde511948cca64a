#include "fuzz/meddling/dialogue.h"

#include "base/span.h"
#include "fuzz/meddling/meddler.h"
#include "os/clock.h"

#define HANDSHAKE_LIMIT CV_SECOND
#define MOST_TURNS 400

/* The first bytes go in writes of their own, so that there are enough packets to earn credit. */
#define SMALL_WRITES 20

static uint8_t pattern[140 * CV_KIB];

static void send_more(cv_pipe *pipe)
{
    speaker *self = pipe->user;
    while (self->sent < self->to_send) {
        struct iovec piece = {pattern + self->sent,
                              self->sent < SMALL_WRITES ? 1 : self->to_send - self->sent};
        size_t taken = pipe->link->ops->write(pipe, &piece, 1);
        REQUIRE(taken <= piece.iov_len);
        self->sent += taken;
        if (taken < piece.iov_len)
            return;
    }
}

static void on_opened(void *owner, cv_pipe *pipe)
{
    speaker *self = owner;
    /* A false first byte makes the pipe the carrier's own, and a dial may come twice. */
    if (!pipe->user && (pipe->link != self->link || self->pipe || self->closed)) {
        pipe->link->ops->close(pipe);
        return;
    }
    REQUIRE(!self->opened && !self->closed);
    self->opened = true;
    self->pipe = pipe;
    pipe->user = self;
    send_more(pipe);
}

static void on_received(cv_pipe *pipe, const void *bytes, size_t length)
{
    speaker *self = pipe->user;
    REQUIRE(self->opened && !self->closed);
    if (self->dialogue->check_delivery)
        self->dialogue->check_delivery(pipe, bytes, length);
    self->garbled |= self->received + length > self->to_send ||
                     memcmp(bytes, pattern + self->received, length) != 0;
    self->received += length;
}

static size_t on_landing(cv_pipe *pipe, void **place)
{
    (void)pipe, (void)place;
    return 0;
}

static void on_closed(cv_pipe *pipe, cv_close_reason reason, const char *detail)
{
    (void)reason;
    speaker *self = pipe->user;
    REQUIRE(self && !self->closed && cv_span_printable(cv_span_of(detail)));
    cv_debug(&self->dialogue->log, "a pipe closed: %s", detail);
    snprintf(self->detail, sizeof self->detail, "%s", detail);
    self->closed = true;
    self->pipe = NULL;
}

static void on_wrong_key(void *owner, const cv_address *caller)
{
    (void)owner, (void)caller;
    REQUIRE(has_meddled());
}

static void on_fetched(void *owner, uint64_t label, cv_segment *segment, const char *detail)
{
    (void)label;
    REQUIRE(segment || (detail[0] && cv_span_printable(cv_span_of(detail))));
    ((speaker *)owner)->fetched = segment;
}

void dialogue_init(dialogue *self)
{
    static const cv_key key = {.secret = "the key that both speakers hold"};
    static cv_poller *poller;
    cv_error error;
    if (!poller) {
        REQUIRE(cv_poller_create(&poller, &error) == COVEY_OK);
        for (size_t i = 0; i < sizeof pattern; i++)
            pattern[i] = (uint8_t)(i % 251);
    }
    *self = (dialogue){.config = {poller, &key, &self->log, 0, HANDSHAKE_LIMIT},
                       .log = fuzz_log(COVEY_NO_PEER),
                       .speakers = {{.dialogue = self}, {.dialogue = self}}};
}

void dialogue_seat(dialogue *self, int who)
{
    static const cv_link_events events = {.opened = on_opened,
                                          .received = on_received,
                                          .landing = on_landing,
                                          .writable = send_more,
                                          .closed = on_closed,
                                          .wrong_key = on_wrong_key,
                                          .fetched = on_fetched};
    speaker *one = &self->speakers[who];
    one->link->events = &events;
    one->link->owner = one;
    if (one->carrier) {
        one->carrier->events = &events;
        one->carrier->owner = one;
        one->link->ops->mount(one->link);
    }
}

static void give_turn(cv_link *link)
{
    if (!link)
        return;
    link->ops->poll(link, cv_clock_now());
    if (link->ops->flush)
        link->ops->flush(link);
    link->ops->prepare_sleep(link);
}

/* The longer nothing passes, the faster time does. */
void dialogue_settle(dialogue *self)
{
    cv_time step = 0;
    for (int turns = 0; turns < MOST_TURNS && step < 2 * HANDSHAKE_LIMIT; turns++) {
        unsigned passed = messages_passed();
        cv_clock_sleep(step);
        cv_poller_dispatch(self->config.poller);
        for (int who = 0; who < SPEAKERS; who++) {
            give_turn(self->speakers[who].carrier);
            give_turn(self->speakers[who].link);
        }
        step = messages_passed() == passed && step ? 3 * step : 100 * CV_MICROSECOND;
    }
}

bool dialogue_hold(dialogue *self, const cv_address *acceptor, cv_lane lane, size_t bytes)
{
    REQUIRE(bytes <= sizeof pattern);
    for (int who = 0; who < SPEAKERS; who++) {
        dialogue_seat(self, who);
        self->speakers[who].to_send = bytes;
    }
    speaker *first = &self->speakers[DIALLER];
    cv_error error;
    REQUIRE(first->link->ops->dial(first->link, acceptor, lane, &first->pipe, &error) == COVEY_OK);
    first->pipe->user = first;
    dialogue_settle(self);
    REQUIRE(first->opened || first->closed);

    bool went_well = true;
    for (const speaker *one = self->speakers; one < self->speakers + SPEAKERS; one++)
        went_well &= one->received == bytes && !one->garbled && !one->closed;
    return went_well;
}

void dialogue_end(dialogue *self)
{
    for (speaker *one = self->speakers; one < self->speakers + SPEAKERS; one++)
        one->link->ops->destroy(one->link);
}
