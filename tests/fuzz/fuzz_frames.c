/*
 * Frames, handshakes and membership. A real job lives its whole life over a fake wire, and the
 * input is a list of edits to the frames that pass. So nearly every input is nearly right, and gets
 * past the checks on addresses and serial numbers to the code behind them.
 *
 * The input's first byte picks the kind of job.
 * An edit is: a frame's type (8 bits), how many of that type pass first (8), what to do (8), a
 * place (8), a length (8), and that many bytes.
 */
#include "fuzz/fuzz.h"
#include "fuzz/small_job.h"

#define MOST_EDITS 16
#define MOST_ADDED (255 + 255 * 8)

typedef enum job_kind {
    PLAIN,
    FOUNDED_BY_VOTE,
    RELAYED,
    JOB_KINDS
} job_kind;

typedef enum deed {
    SET_HEADER, /* but not the length, which would only put the stream out of step */
    SET_PAYLOAD,
    SET_DEEP_PAYLOAD, /* the place counts eights */
    REPLACE_PAYLOAD,
    RESIZE_PAYLOAD,
    RETYPE, /* to the place, with the bytes as its payload */
    REPEAT,
    DROP,
    CUT,
    SPLIT,
    INSERT_BYTES,
    DEEDS
} deed;

typedef struct edit {
    uint8_t type, after, deed, place, length;
    uint8_t bytes[UINT8_MAX];
} edit;

typedef struct meddler {
    edit edits[MOST_EDITS];
    size_t count, made;
    unsigned passed[UINT8_MAX + 1]; /* by type */
} meddler;

typedef struct parcel {
    uint8_t *bytes; /* with room for MOST_ADDED more than it came with */
    size_t payload, split;
    unsigned copies;
} parcel;

/* The most frames of each type that a run has seen. */
static unsigned seen[UINT8_MAX + 1];

static void overwrite(uint8_t *bytes, size_t length, size_t at, const edit *how)
{
    if (at < length)
        memcpy(bytes + at, how->bytes, cv_min(how->length, length - at));
}

static void apply(const edit *how, wire_end *to, parcel *frame)
{
    uint8_t *payload = frame->bytes + CV_FRAME_HEADER;
    switch ((deed)(how->deed % DEEDS)) {
    case SET_HEADER:
        overwrite(frame->bytes, CV_FRAME_HEADER, how->place % CV_FRAME_HEADER, how);
        break;
    case SET_PAYLOAD:
        overwrite(payload, frame->payload, how->place, how);
        break;
    case SET_DEEP_PAYLOAD:
        overwrite(payload, frame->payload, (size_t)how->place * 8, how);
        break;
    case RETYPE:
        frame->bytes[offsetof(cv_frame, type)] = how->place;
        /* fall through */
    case REPLACE_PAYLOAD:
        memcpy(payload, how->bytes, frame->payload = how->length);
        break;
    case RESIZE_PAYLOAD:
        frame->payload = (size_t)how->length * 8 + how->place;
        break;
    case REPEAT:
        frame->copies++;
        break;
    case DROP:
        frame->copies = 0;
        break;
    case CUT:
        wire_cut(to);
        break;
    case SPLIT:
        frame->split = how->place;
        break;
    default:
        wire_deliver(to, how->bytes, how->length, how->place);
    }
}

static void meddle(void *context, wire_end *to, uint8_t *bytes, size_t length)
{
    meddler *self = context;
    parcel frame = {calloc(1, length + MOST_ADDED), length - CV_FRAME_HEADER, 0, 1};
    REQUIRE(frame.bytes);
    memcpy(frame.bytes, bytes, length);
    uint8_t type = bytes[offsetof(cv_frame, type)];
    unsigned passed = self->passed[type]++;
    seen[type] = (unsigned)cv_max(seen[type], passed + 1);
    for (size_t i = 0; i < self->count; i++) {
        if (self->edits[i].type == type && self->edits[i].after == passed) {
            apply(&self->edits[i], to, &frame);
            self->made++;
        }
    }

    uint32_t payload = (uint32_t)frame.payload;
    memcpy(frame.bytes + offsetof(cv_frame, length), &payload, sizeof payload);
    for (unsigned i = 0; i < frame.copies; i++)
        wire_deliver(to, frame.bytes, CV_FRAME_HEADER + frame.payload, frame.split);
    free(frame.bytes);
}

/* A run takes milliseconds, too long to spend on edits that meet no frame. So most mutations put
 * one in front that does. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    rng random = {.seed = seed};
    uint8_t fresh[5 + 24] = {0};
    size_t length = rng_below(&random, 2) ? 1 : rng_below(&random, sizeof fresh - 4);
    if (!seen[CV_FRAME_HELLO] || size == 0 || size + sizeof fresh > capacity ||
        rng_below(&random, 4) == 0)
        return LLVMFuzzerMutate(data, size, capacity);

    while (!seen[fresh[0]])
        fresh[0] = (uint8_t)rng_next(&random);
    fresh[1] = (uint8_t)rng_below(&random, seen[fresh[0]]);
    fresh[2] = (uint8_t)rng_below(&random, rng_below(&random, 2) ? SET_DEEP_PAYLOAD : DEEDS);
    fresh[3] = (uint8_t)rng_below(&random, rng_below(&random, 4) ? CV_FRAME_HEADER : 256);
    fresh[4] = (uint8_t)length;
    for (size_t i = 0; i < length; i++)
        fresh[5 + i] = fuzz_pick_byte(&random);
    if (rng_below(&random, 2)) /* earlier edits may end the job before this one's frame */
        size = 1;
    memmove(data + 1 + 5 + length, data + 1, size - 1);
    memcpy(data + 1, fresh, 5 + length);
    return size + 5 + length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    meddler self = {0};
    cv_reader reader = cv_reader_of(data, size);
    job_kind kind = cv_get_u8(&reader) % JOB_KINDS;
    for (; reader.left > 0 && !reader.failed && self.count < MOST_EDITS; self.count++) {
        edit *next = &self.edits[self.count];
        next->type = cv_get_u8(&reader);
        next->after = cv_get_u8(&reader);
        next->deed = cv_get_u8(&reader);
        next->place = cv_get_u8(&reader);
        next->length = cv_get_u8(&reader);
        next->length = (uint8_t)cv_min(next->length, reader.left);
        cv_get_bytes(&reader, next->bytes, next->length);
    }

    fake_wire wire;
    wire_init(&wire, meddle, &self);
    wire.is_star = kind == RELAYED;
    bool went_well = small_job_live(&wire, kind == FOUNDED_BY_VOTE);
    REQUIRE(went_well || self.made > 0);
    wire_free(&wire);
    return 0;
}
