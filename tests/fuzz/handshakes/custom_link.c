/* The notes that set up a user's link, over a fake wire, and the proofs that go through it. */
#include "fuzz/fake_wire.h"
#include "fuzz/handshakes/handshakes.h"
#include "fuzz/meddling/dialogue.h"

#define ADDRESS "the other end"

typedef struct fake_end {
    struct fake_end *other;
    bool open;
    size_t arrived, taken;
    uint8_t inbox[256];
} fake_end;

static covey_status open_end(void *context, const covey_pipe_info *info, void **pipe,
                             covey_pipe_address *address, covey_why *why)
{
    (void)why;
    fake_end *self = *pipe = (fake_end *)context + (info->dials ? DIALLER : ACCEPTOR);
    REQUIRE(!self->open);
    self->open = true;
    memcpy(address->bytes, ADDRESS, sizeof ADDRESS);
    return COVEY_OK;
}

/* Its reason is whatever the peer sent, with no terminator if that has none. */
static covey_status connect_end(void *pipe, const covey_pipe_address *peer, int *done,
                                covey_why *why)
{
    REQUIRE(((fake_end *)pipe)->open);
    *done = memcmp(peer->bytes, ADDRESS, sizeof ADDRESS) == 0;
    if (*done || peer->bytes[0] == 0)
        return COVEY_OK;
    memcpy(why->text, peer->bytes, cv_min(sizeof why->text, sizeof peer->bytes));
    return COVEY_ERR_SYSTEM;
}

static covey_status write_end(void *pipe, const covey_piece *pieces, size_t count, size_t *taken,
                              covey_why *why)
{
    (void)why;
    fake_end *self = pipe, *to = self->other;
    REQUIRE(self->open && count == 1);
    parcel message = meddle(TRAFFIC, pieces->data, *taken = pieces->bytes);
    size_t length = message.copies ? cv_min(message.length, sizeof to->inbox - to->arrived) : 0;
    memcpy(to->inbox + to->arrived, message.bytes, length);
    to->arrived += length;
    free(message.bytes);
    return COVEY_OK;
}

static covey_status read_end(void *pipe, void *data, size_t capacity, size_t *given, covey_why *why)
{
    (void)why;
    fake_end *self = pipe;
    REQUIRE(self->open);
    *given = cv_min(capacity, self->arrived - self->taken);
    memcpy(data, self->inbox + self->taken, *given);
    self->taken += *given;
    return COVEY_OK;
}

static void close_end(void *pipe)
{
    fake_end *self = pipe;
    REQUIRE(self->open);
    self->open = false;
}

static unsigned readiness(void *pipe)
{
    const fake_end *self = pipe;
    return self->taken < self->arrived ? COVEY_PIPE_READABLE : 0;
}

/* The mischief is to split the note. */
static void pass_note(void *context, wire_end *to, uint8_t *bytes, size_t length)
{
    (void)context;
    parcel note = meddle(SET_UP, bytes, length);
    for (unsigned i = 0; i < note.copies; i++)
        wire_deliver(to, note.bytes, note.length, note.mischief);
    free(note.bytes);
}

bool talk_over_a_custom_link(void)
{
    fake_end ends[SPEAKERS] = {{.other = &ends[ACCEPTOR]}, {.other = &ends[DIALLER]}};
    covey_link transport = {.name = "fake",
                            .context = ends,
                            .open = open_end,
                            .connect = connect_end,
                            .write = write_end,
                            .read = read_end,
                            .close = close_end,
                            .ready = readiness};
    fake_wire wire;
    dialogue talk;
    cv_error error;
    wire_init(&wire, pass_note, NULL);
    wire.is_unframed = true;
    dialogue_init(&talk);
    for (int who = 0; who < SPEAKERS; who++) {
        speaker *one = &talk.speakers[who];
        cv_link *carriers[CV_CARRIERS] = {one->carrier = wire_listen(&wire, who)};
        REQUIRE(cv_custom_create(&talk.config, &transport, carriers, &one->link, &error) ==
                COVEY_OK);
    }
    cv_address acceptor = cv_address_loopback(CV_FAMILY_IPV4, WIRE_PORT + ACCEPTOR);
    bool went_well = dialogue_hold(&talk, &acceptor, CV_LANE_URGENT, 1);
    dialogue_end(&talk);
    REQUIRE(!ends[DIALLER].open && !ends[ACCEPTOR].open);
    wire_free(&wire);
    return went_well;
}
