/* A ring on its own, in private memory, and small enough that every test goes round it. */
#include "support/test.h"

#include <stdlib.h>

#include "link/shm/ring.h"
#include "os/thread.h"
#include "reduce/kernels.h"

#define CAPACITY ((size_t)1024)
#define LONGEST (CAPACITY / 4 - sizeof(uint64_t))
#define STREAM_BYTES (256 * CV_KIB)

typedef struct ends {
    cv_ring_end writer, reader;
} ends;

static int create_ring(void **state)
{
    ends *both = malloc(sizeof *both);
    cv_ring *ring = aligned_alloc(CV_CACHE_LINE, cv_ring_footprint(CAPACITY));
    if (!both || !ring)
        abort();
    memset(ring, 0, cv_ring_footprint(CAPACITY));
    both->writer = both->reader = (cv_ring_end){.ring = ring, .capacity = CAPACITY};
    *state = both;
    return 0;
}

static int destroy_ring(void **state)
{
    free(((ends *)*state)->writer.ring);
    free(*state);
    return 0;
}

/* Returns the record's length, or 0 if there was no room. */
static size_t put(cv_ring_end *writer, const void *bytes, size_t length)
{
    struct iovec piece = {(void *)bytes, length};
    cv_ring_source source = cv_ring_source_of(&piece, 1, &cv_kernels_scalar);
    if (cv_ring_find_room(writer))
        cv_ring_put(writer, &source);
    return length - source.left;
}

static size_t take(cv_ring_end *reader, void *out)
{
    const void *bytes;
    size_t length = cv_ring_take(reader, &bytes);
    if (length > 0)
        memcpy(out, bytes, length);
    cv_ring_release(reader);
    return length;
}

static uint8_t byte_at(size_t offset)
{
    return (uint8_t)cv_hash_word(1, offset);
}

static void *write_stream(void *writer)
{
    rng random = {.seed = 1};
    uint8_t bytes[CAPACITY];
    for (size_t sent = 0; sent < STREAM_BYTES;) {
        size_t length =
            cv_min(1 + rng_below(&random, 1 << rng_below(&random, 10)), STREAM_BYTES - sent);
        for (size_t i = 0; i < length; i++)
            bytes[i] = byte_at(sent + i);
        size_t taken = put(writer, bytes, length);
        if (taken == 0)
            cv_thread_yield();
        sent += taken;
    }
    return NULL;
}

/* With one mapping for both ends, ThreadSanitizer can check the memory orders. */
static void a_stream_crosses_between_threads(void **state)
{
    ends *both = *state;
    pthread_t thread;
    cv_error error;
    assert_int_equal(cv_thread_start(&thread, "writer", write_stream, &both->writer, &error),
                     COVEY_OK);
    size_t wrong = 0;
    for (size_t got = 0; got < STREAM_BYTES && !both->reader.corrupt;) {
        uint8_t bytes[LONGEST];
        size_t length = take(&both->reader, bytes);
        if (length == 0)
            cv_thread_yield();
        for (size_t i = 0; i < length; i++)
            wrong += bytes[i] != byte_at(got++);
    }
    assert_false(both->reader.corrupt);
    pthread_join(thread, NULL);
    assert_int_equal(wrong, 0);
}

static void old_payload_never_passes_for_a_record(void **state)
{
    ends *both = *state;
    rng random = {.seed = 2};
    for (int i = 0; i < 1000; i++) {
        /* Every word is the header that its line will need on the next lap. */
        uint64_t forged[LONGEST / sizeof(uint64_t)], got[CV_COUNT_OF(forged)];
        for (size_t word = 0; word < CV_COUNT_OF(forged); word++)
            forged[word] = cv_ring_header(both->writer.position + CAPACITY + 8 * (word + 1), 1);

        size_t length = put(&both->writer, forged, 1 + rng_below(&random, sizeof forged));
        assert_int_equal(take(&both->reader, got), length);
        assert_memory_equal(got, forged, length);
        assert_false(cv_ring_has_record(&both->reader));
    }
}

static void a_full_ring_keeps_every_record(void **state)
{
    ends *both = *state;
    for (int lap = 0; lap < 3; lap++) {
        uint8_t sent = 0, got[LONGEST] = {0};
        while (put(&both->writer, &sent, 1))
            sent++;
        assert_int_equal(sent, CAPACITY / CV_RING_LINE);
        for (uint8_t expected = 0; expected < sent; expected++) {
            assert_int_equal(take(&both->reader, got), 1);
            assert_int_equal(got[0], expected);
        }
        assert_int_equal(take(&both->reader, got), 0);
    }
}

static void stamps_may_wrap(void **state)
{
    ends *both = *state;
    uint64_t start = ((uint64_t)CV_RING_LINE << 32) - CAPACITY / 2;
    both->writer.position = both->writer.released = start;
    both->reader = both->writer;
    atomic_store(&both->writer.ring->released, start);
    for (uint8_t sent = 0, got[LONGEST]; sent < 50; sent++) {
        assert_false(cv_ring_has_record(&both->reader));
        assert_int_equal(put(&both->writer, &sent, 1), 1);
        assert_int_equal(take(&both->reader, got), 1);
    }
}

static void impossible_lengths_are_corrupt(void **state)
{
    static const struct {
        uint64_t position;
        uint32_t length;
        bool corrupt;
    } cases[] = {
        {0, LONGEST, false},   {0, LONGEST + 1, true},     {0, 0, true},
        {0, UINT32_MAX, true}, {CAPACITY - 64, 56, false}, {CAPACITY - 64, 57, true},
    };
    for (size_t i = 0; i < CV_COUNT_OF(cases); i++) {
        cv_ring_end reader = ((ends *)*state)->reader;
        reader.position = cases[i].position;
        atomic_store(cv_ring_word(&reader, reader.position),
                     cv_ring_header(reader.position, cases[i].length));
        const void *bytes;
        assert_int_equal(cv_ring_take(&reader, &bytes), cases[i].corrupt ? 0 : cases[i].length);
        assert_int_equal(reader.corrupt, cases[i].corrupt);
    }
}

static void impossible_releases_are_corrupt(void **state)
{
    static const uint64_t claims[] = {0, 129, 320, UINT64_MAX - 63};
    for (size_t i = 0; i < CV_COUNT_OF(claims); i++) {
        cv_ring_end writer = ((ends *)*state)->writer;
        writer.released = 64;
        writer.position = 256;
        atomic_store(&writer.ring->released, claims[i]);
        assert_false(cv_ring_find_room(&writer));
        assert_true(writer.corrupt);
    }
}

#define RING_TEST(test) cmocka_unit_test_setup_teardown(test, create_ring, destroy_ring)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RING_TEST(a_stream_crosses_between_threads),
        RING_TEST(old_payload_never_passes_for_a_record),
        RING_TEST(a_full_ring_keeps_every_record),
        RING_TEST(stamps_may_wrap),
        RING_TEST(impossible_lengths_are_corrupt),
        RING_TEST(impossible_releases_are_corrupt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
