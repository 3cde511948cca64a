/*
 * One rank agrees on a key with a recording of the others. A rank's random bytes are the same in
 * every run, so the recording fits it.
 */
#include "fuzz/handshakes/handshakes.h"
#include "link/tls/key.h"

#define RANKS 9 /* the fewest that need two rounds of seals */
#define MOST_ROUNDS 4
#define MOST_PART 512

typedef struct recording {
    const char *key; /* NULL: they draw one */
    int rounds;      /* that are complete */
    uint8_t parts[MOST_ROUNDS][RANKS * MOST_PART];
    uint8_t secret[CV_KEY_BYTES];
} recording;

typedef struct playback {
    recording *tape;
    int rank, round;
    bool meddles;
} playback;

/* At the end of the recording, it adds this rank's part and fails. */
static int play(void *context, const void *mine, void *all, size_t bytes)
{
    playback *self = context;
    REQUIRE(self->round < MOST_ROUNDS && bytes <= MOST_PART);
    uint8_t *parts = self->tape->parts[self->round];
    size_t own = (size_t)self->rank * bytes;
    if (self->round++ == self->tape->rounds) {
        REQUIRE(!self->meddles);
        memcpy(parts + own, mine, bytes);
        return 1;
    }
    memcpy(all, parts, RANKS * bytes);
    memcpy((uint8_t *)all + own, mine, bytes);
    if (self->meddles)
        meddle_in_place(SET_UP, all, RANKS * bytes);
    return 0;
}

static bool agree(playback self, uint8_t secret[CV_KEY_BYTES])
{
    cv_settings settings;
    cv_key key;
    cv_error error;
    cv_settings_init(&settings);
    settings.rank = self.rank;
    settings.size = RANKS;
    if (self.tape->key)
        REQUIRE(cv_settings_set(&settings, "key", self.tape->key, &error) == COVEY_OK);
    fake_machine_reset((uint64_t)self.rank);
    if (!fuzz_succeeded(cv_key_agree(&settings, play, &self, &key, &error), &error))
        return false;
    memcpy(secret, key.secret, CV_KEY_BYTES);
    cv_key_release(&key);
    return true;
}

static void record(recording *tape)
{
    for (; !agree((playback){.tape = tape}, tape->secret); tape->rounds++) {
        for (int rank = 1; rank < RANKS; rank++)
            REQUIRE(!agree((playback){.tape = tape, .rank = rank}, tape->secret));
    }
}

static bool take_part(recording *tape, int rank)
{
    uint8_t secret[CV_KEY_BYTES];
    if (tape->rounds == 0)
        record(tape);
    bool agreed = agree((playback){.tape = tape, .rank = rank, .meddles = true}, secret);
    REQUIRE(!agreed || memcmp(secret, tape->secret, sizeof secret) == 0);
    return agreed;
}

static recording fresh, shared = {.key = "a key that every rank sets"};

bool draw_a_key(void)
{
    return take_part(&fresh, 0);
}

bool receive_a_key(void)
{
    return take_part(&fresh, RANKS - 1);
}

bool compare_keys(void)
{
    return take_part(&shared, 1);
}
