#include "fuzz/meddling/meddler.h"

#include "base/cursor.h"

#define MOST_EDITS 16
#define MOST_BYTES 2048 /* to which a message may grow */
#define EDIT_HEADER 6

typedef enum deed {
    OVERWRITE,
    FLIP, /* which also suits bytes that differ from run to run */
    REPLACE,
    RESIZE,
    REPEAT,
    DROP,
    DROP_THE_REST,
    MISCHIEF,
    DEEDS
} deed;

typedef struct edit {
    channel way;
    deed deed;
    uint8_t after, length;
    uint16_t place;
    uint8_t bytes[UINT8_MAX];
} edit;

static struct {
    uint8_t kind;
    edit edits[MOST_EDITS];
    size_t count, made;
    unsigned passed[CHANNELS];
} run;

/* The length of each message that runs of each kind have seen. */
static struct history {
    unsigned count;
    uint16_t lengths[UINT8_MAX + 1];
} histories[UINT8_MAX + 1][CHANNELS];

uint8_t meddler_start(const uint8_t *data, size_t size)
{
    cv_reader reader = cv_reader_of(data, size);
    memset(&run, 0, sizeof run);
    run.kind = cv_get_u8(&reader);
    for (; reader.left >= EDIT_HEADER && run.count < MOST_EDITS; run.count++) {
        edit *next = &run.edits[run.count];
        next->way = cv_get_u8(&reader) % CHANNELS;
        next->after = cv_get_u8(&reader);
        next->deed = cv_get_u8(&reader) % DEEDS;
        next->place = cv_get_u16(&reader);
        next->length = cv_get_u8(&reader);
        next->length = (uint8_t)cv_min(next->length, reader.left);
        cv_get_bytes(&reader, next->bytes, next->length);
    }
    return run.kind;
}

static void refill(parcel *message, size_t length, const void *from, size_t available)
{
    // NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): an empty block is meant
    uint8_t *bytes = calloc(length, 1);
    REQUIRE(bytes);
    memcpy(bytes, from, cv_min(length, available));
    free(message->bytes);
    message->bytes = bytes;
    message->length = length;
}

static void apply(const edit *how, parcel *message)
{
    switch (how->deed) {
    case OVERWRITE:
    case FLIP:
        for (size_t i = 0; i < how->length && how->place + i < message->length; i++) {
            uint8_t *at = &message->bytes[how->place + i];
            *at = how->bytes[i] ^ (how->deed == FLIP ? *at : 0);
        }
        break;
    case REPLACE:
        refill(message, how->length, how->bytes, how->length);
        break;
    case RESIZE:
        refill(message, how->place % MOST_BYTES, message->bytes, message->length);
        break;
    case REPEAT:
        message->copies = 2 + how->place % 64;
        break;
    case MISCHIEF:
        message->mischief = 1U + how->place;
        break;
    default:
        message->copies = 0;
    }
}

parcel meddle(channel way, const void *bytes, size_t length)
{
    unsigned passed = run.passed[way]++;
    struct history *seen = &histories[run.kind][way];
    if (passed == seen->count && passed < CV_COUNT_OF(seen->lengths))
        seen->lengths[seen->count++] = (uint16_t)cv_min(length, UINT16_MAX);

    parcel message = {.copies = 1};
    refill(&message, length, bytes, length);
    for (const edit *how = run.edits; how < run.edits + run.count; how++) {
        if (how->way == way &&
            (how->after == passed || (how->after < passed && how->deed == DROP_THE_REST))) {
            apply(how, &message);
            run.made++;
        }
    }
    return message;
}

void meddle_in_place(channel way, void *bytes, size_t length)
{
    parcel message = meddle(way, bytes, length);
    memset(bytes, 0, length);
    if (message.copies > 0)
        memcpy(bytes, message.bytes, cv_min(length, message.length));
    free(message.bytes);
}

bool has_meddled(void)
{
    return run.made > 0;
}

unsigned messages_passed(void)
{
    return run.passed[SET_UP] + run.passed[TRAFFIC];
}

/* Half of the places are near the start, where the headers are. */
static void write_edit(rng *random, channel way, const struct history *seen, cv_writer *writer)
{
    size_t after = rng_below(random, seen->count), places = seen->lengths[after] + 1U;
    size_t length = 1 + (rng_below(random, 2) ? 0 : rng_below(random, 16));
    cv_put_u8(writer, (uint8_t)way);
    cv_put_u8(writer, (uint8_t)after);
    cv_put_u8(writer, (uint8_t)rng_below(random, rng_below(random, 2) ? REPLACE : DEEDS));
    cv_put_u16(writer,
               (uint16_t)rng_below(random, rng_below(random, 2) ? cv_min(places, 32) : places));
    cv_put_u8(writer, (uint8_t)length);
    while (length-- > 0)
        cv_put_u8(writer, fuzz_pick_byte(random));
}

/* Most mutations put an edit in front that meets a message, which few random ones would. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    rng random = {.seed = seed};
    uint8_t fresh[EDIT_HEADER + 16];
    if (size == 0 || size + sizeof fresh > capacity || rng_below(&random, 4) == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    const struct history *seen = histories[data[0]];
    channel way = seen[TRAFFIC].count > 0 && rng_below(&random, 2) ? TRAFFIC : SET_UP;
    if (seen[way].count == 0)
        return LLVMFuzzerMutate(data, size, capacity);

    cv_writer writer = cv_writer_of(fresh, sizeof fresh);
    write_edit(&random, way, &seen[way], &writer);
    if (rng_below(&random, 2)) /* earlier edits may end the run before this one's message */
        size = 1;
    memmove(data + 1 + writer.used, data + 1, size - 1);
    memcpy(data + 1, fresh, writer.used);
    return size + writer.used;
}
