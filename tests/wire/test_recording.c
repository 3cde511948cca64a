/*
 * Today's ranks understand the frames of protocol 1. A small job lives its life, and each frame
 * that a rank would get is swapped for the one that was recorded in its place: the same in number
 * among those of its type between those ranks. Only the serial and the acknowledgement stay live,
 * so a later version may send more frames, of new types too, and longer ones.
 *
 * A recording has a line for each frame: sender, receiver, then the bytes in hexadecimal, with a
 * dot for a zero. `wire.recording --record` writes them anew, which after a release is only for a
 * new protocol.
 */
#include "fuzz/fuzz.h"
#include "fuzz/small_job.h"
#include "support/test.h"

#define MOST_FRAMES 1024
#define MOST_BYTES 4096

/* Offsets in the header, written out so that a change to cv_frame does not move them. */
#define TYPE_AT 0
#define LANE_AT 2
#define NUMBERS_AT 24
#define NUMBERS_BYTES 16
#define PAYLOAD_AT 96

typedef struct recorded {
    int from, to;
    bool played;
    size_t length;
    uint8_t bytes[MOST_BYTES];
} recorded;

static struct {
    recorded frames[MOST_FRAMES];
    size_t count;
} tape;

typedef struct story {
    const char *path;
    bool assigned, relayed;
} story;

static const story given_ranks = {FOLDER "/protocol-1-given-ranks.txt", false, false};
static const story voted_and_relayed = {FOLDER "/protocol-1-voted-and-relayed.txt", true, true};

static bool live(const story *told, wire_meddler meddler, void *context)
{
    fake_wire wire;
    wire_init(&wire, meddler, context);
    wire.is_star = told->relayed;
    bool went_well = small_job_live(&wire, told->assigned);
    wire_free(&wire);
    return went_well;
}

static void write_down(void *file, wire_end *to, uint8_t *frame, size_t length)
{
    fprintf(file, "%d %d ", wire_sender(to), wire_receiver(to));
    for (size_t i = 0; i < length; i++)
        fprintf(file, frame[i] ? "%02x" : ".", frame[i]);
    fputc('\n', file);
    wire_deliver(to, frame, length, 0);
}

static bool record(const story *told)
{
    FILE *file = fopen(told->path, "w");
    REQUIRE(file);
    bool went_well = live(told, write_down, file);
    return fclose(file) == 0 && went_well;
}

static void load(const story *told)
{
    static char line[2 * MOST_BYTES];
    FILE *file = fopen(told->path, "r");
    REQUIRE(file);
    for (tape.count = 0; fgets(line, sizeof line, file); tape.count++) {
        REQUIRE(tape.count < MOST_FRAMES && strchr(line, '\n'));
        recorded *frame = &tape.frames[tape.count];
        *frame = (recorded){.from = line[0] - '0', .to = line[2] - '0'};
        for (const char *at = line + 4; *at != '\n'; at += *at == '.' ? 1 : 2) {
            REQUIRE(frame->length < MOST_BYTES);
            frame->bytes[frame->length++] = (uint8_t)strtoul((char[]){at[0], at[1], 0}, NULL, 16);
        }
    }
    fclose(file);
}

static void play(void *context, wire_end *to, uint8_t *frame, size_t length)
{
    (void)context;
    for (recorded *old = tape.frames; old < tape.frames + tape.count; old++) {
        if (!old->played && old->from == wire_sender(to) && old->to == wire_receiver(to) &&
            old->bytes[TYPE_AT] == frame[TYPE_AT] && old->bytes[LANE_AT] == frame[LANE_AT]) {
            old->played = true;
            memcpy(old->bytes + NUMBERS_AT, frame + NUMBERS_AT, NUMBERS_BYTES);
            wire_deliver(to, old->bytes, old->length, 0);
            return;
        }
    }
    wire_deliver(to, frame, length, 0);
}

static void the_recording_is_understood(void **state)
{
    load(*state);
    assert_true(live(*state, play, NULL));
    assert_true(tape.count > 100);
    for (const recorded *old = tape.frames; old < tape.frames + tape.count; old++) {
        uint8_t type = old->bytes[TYPE_AT];
        if (!old->played && type != CV_FRAME_ACK && type != CV_FRAME_HEARTBEAT)
            fail_msg("nothing is sent in the place of line %td", old - tape.frames + 1);
    }
}

static void a_changed_recording_is_not(void **state)
{
    (void)state;
    static const uint8_t types[] = {CV_FRAME_JOIN, CV_FRAME_HELLO, CV_FRAME_EAGER, CV_FRAME_DATA};
    for (size_t i = 0; i < sizeof types; i++) {
        load(&given_ranks);
        for (recorded *old = tape.frames; old < tape.frames + tape.count; old++)
            old->bytes[PAYLOAD_AT] ^= old->bytes[TYPE_AT] == types[i] ? 2 : 0;
        assert_false(live(&given_ranks, play, NULL));
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--record") == 0)
        return !(record(&given_ranks) && record(&voted_and_relayed));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(the_recording_is_understood, (void *)&given_ranks),
        cmocka_unit_test_prestate(the_recording_is_understood, (void *)&voted_and_relayed),
        cmocka_unit_test(a_changed_recording_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
