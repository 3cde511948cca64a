/* Frames, errors, cards and signatures as they cross the wire. */
#include "base/settings.h"
#include "engine/card.h"
#include "support/test.h"

/* ---- Frames ---------------------------------------------------------------------------------- */

/* Other versions read this header too, so each field's place is pinned: byte i holds i. */
static void a_frame_has_a_fixed_layout(void **state)
{
    (void)state;
    const cv_frame frame = {
        .type = 0x00,
        .flags = 0x01,
        .lane = 0x02,
        .hops = 0x03,
        .length = 0x07060504,
        .source = {0x0b0a0908, 0x0f0e0d0c},
        .destination = {0x13121110, 0x17161514},
        .serial = 0x1f1e1d1c1b1a1918,
        .ack = 0x2726252423222120,
        .group = 0x2f2e2d2c2b2a2928,
        .epoch = 0x33323130,
        .tag = 0x3f3e3d3c3b3a3938,
        .offset = 0x4746454443424140,
        .signature = {0x4f4e4d4c4b4a4948, 0x5756555453525150, 0x5b5a5958, 0x5c, 0x5d, 0x5e, 0x5f},
    };
    uint8_t counting[CV_FRAME_HEADER], expected[CV_FRAME_HEADER], header[CV_FRAME_HEADER];
    for (int i = 0; i < CV_FRAME_HEADER; i++)
        counting[i] = expected[i] = (uint8_t)i;
    memset(expected + 0x34, 0, 4); /* reserved: written as zeros, and ignored when read */
    cv_frame_encode(&frame, header);
    assert_memory_equal(header, expected, sizeof header);

    cv_frame decoded = {0};
    cv_frame_decode(counting, &decoded);
    cv_frame_encode(&decoded, header);
    assert_memory_equal(header, expected, sizeof header);
}

/* ---- Errors ---------------------------------------------------------------------------------- */

/* Returns whether the error was well formed after losing its last `cut` bytes. */
static bool carry(const cv_error *sent, size_t cut, cv_error *got)
{
    uint8_t bytes[CV_ERROR_BYTES];
    cv_writer writer = cv_writer_of(bytes, sizeof bytes);
    cv_error_put(&writer, sent);
    assert_false(writer.failed);
    cv_reader reader = cv_reader_of(bytes, writer.used - cut);
    memset(got, 'x', sizeof *got);
    cv_error_get(&reader, got);
    assert_non_null(memchr(got->text, 0, sizeof got->text));
    return !reader.failed;
}

static void the_longest_error_survives_the_trip(void **state)
{
    (void)state;
    static const int ranks[] = {COVEY_NO_PEER, 0, CV_MAX_RANKS - 1};
    cv_error sent = {0}, got;
    memset(sent.text, 'e', sizeof sent.text - 1);
    for (sent.status = COVEY_ERR_ARGUMENT; sent.status <= COVEY_ERR_REMOTE; sent.status++) {
        sent.rank = ranks[sent.status % 3];
        assert_true(carry(&sent, 0, &got));
        assert_int_equal(got.status, sent.status);
        assert_int_equal(got.rank, sent.rank);
        assert_string_equal(got.text, sent.text);
    }
}

static void a_malformed_error_is_still_a_failure(void **state)
{
    (void)state;
    cv_error got;
    assert_false(carry(&(cv_error){COVEY_OK, 1, "fine"}, 0, &got));
    assert_int_equal(got.status, COVEY_ERR_SYSTEM);
    assert_false(carry(&(cv_error){200, 1, "new"}, 0, &got));
    assert_int_equal(got.status, COVEY_ERR_SYSTEM);
    for (size_t cut = 1; cut <= 1 + 4 + 2 + strlen("late"); cut++) {
        assert_false(carry(&(cv_error){COVEY_ERR_TIMEOUT, 1, "late"}, cut, &got));
        assert_int_equal(got.status, COVEY_ERR_SYSTEM);
    }
    assert_true(carry(&(cv_error){COVEY_ERR_TIMEOUT, CV_MAX_RANKS, "a\033[2J\nb"}, 0, &got));
    assert_int_equal(got.rank, COVEY_NO_PEER);
    assert_string_equal(got.text, "a?[2J?b");
}

/* ---- Cards ----------------------------------------------------------------------------------- */

static void set_address(cv_address *address, cv_family family, int number)
{
    address->family = family;
    address->port = (uint16_t)(7000 + number);
    memset(address->bytes, number + 1, family == CV_FAMILY_IPV4 ? 4 : sizeof address->bytes);
}

/* The largest card there can be. Field by field, so that its padding stays zero. */
static void fill_card(cv_card *card)
{
    memset(card, 0, sizeof *card);
    card->terms.protocol = CV_PROTOCOL;
    card->terms.size = 9;
    card->terms.segment = 4096;
    card->terms.job = UINT64_MAX - 1;
    card->terms.algorithm = UINT64_MAX - 2;
    card->terms.min_size = 2;
    card->terms.max_size = 99;
    card->terms.quorum = card->terms.on_loss = 1;
    card->member.index = card->leader = card->position = 8;
    card->rank = 8;
    card->member.incarnation = 3;
    card->nonce = UINT64_MAX - 3;
    memset(card->host.name, 'h', sizeof card->host.name - 1);
    card->host.pid = UINT32_MAX;
    card->host.user = 1000;
    card->host.machine = UINT64_MAX - 4;
    card->host.network = UINT64_MAX - 5;
    for (int i = 0; i < CV_CORE_WORDS; i++)
        card->host.cores[i] = UINT64_MAX - 6 - (uint64_t)i;
    card->host.core_quota = 12;
    card->links = 5;
    card->clear = true;
    card->port = 7420;
    card->booking_bytes = UINT16_MAX;
    set_address(&card->local, CV_FAMILY_LOCAL, 99);
    card->address_count = CV_CARD_ADDRESSES;
    for (int i = 0; i < CV_CARD_ADDRESSES; i++)
        set_address(&card->addresses[i], i % 2 ? CV_FAMILY_IPV6 : CV_FAMILY_IPV4, i);
}

static bool carry_card(const cv_card *sent, cv_card *got)
{
    uint8_t bytes[CV_CARD_BYTES];
    cv_card_encode(sent, bytes);
    return cv_card_decode(bytes, got);
}

static void the_largest_card_survives_the_trip(void **state)
{
    (void)state;
    cv_card sent, got;
    fill_card(&sent);
    assert_true(carry_card(&sent, &got));
    assert_memory_equal(&got, &sent, sizeof sent);
    assert_contains(cv_card_name(&got).text, "rank 8 (hhh");
    assert_contains(cv_card_name(&got).text, "hhh, pid 4294967295)");
}

static void malformed_cards_are_refused(void **state)
{
    (void)state;
    cv_card sent, got;
    fill_card(&sent);
    sent.terms.protocol = CV_PROTOCOL + 1;
    assert_false(carry_card(&sent, &got));
    assert_int_equal(got.terms.protocol, CV_PROTOCOL + 1);

    fill_card(&sent);
    sent.member.index = sent.terms.size;
    assert_false(carry_card(&sent, &got));

    fill_card(&sent);
    sent.addresses[CV_CARD_ADDRESSES - 1].family = CV_FAMILY_LOCAL;
    assert_false(carry_card(&sent, &got));
}

static void a_damaged_card_is_refused_or_safe_to_use(void **state)
{
    (void)state;
    static const uint8_t values[] = {0, CV_CARD_ADDRESSES + 1, CV_HOST_NAME_CAPACITY, 0xFF};
    cv_card sent, got;
    fill_card(&sent);
    size_t refused = 0, tries = CV_CARD_BYTES * sizeof values;
    for (size_t i = 0; i < tries; i++) {
        uint8_t bytes[CV_CARD_BYTES];
        cv_card_encode(&sent, bytes);
        bytes[i / sizeof values] = values[i % sizeof values];
        if (!cv_card_decode(bytes, &got)) {
            refused++;
            continue;
        }
        assert_true(got.member.index < got.terms.size);
        assert_in_range(got.address_count, 0, CV_CARD_ADDRESSES);
        assert_non_null(memchr(got.host.name, 0, sizeof got.host.name));
        assert_null(strchr(got.host.name, '\t'));
    }
    assert_in_range(refused, 1, tries - 1);
}

static void assert_offers(const cv_card *card, const char *numbers)
{
    assert_int_equal(card->address_count, strlen(numbers));
    for (int i = 0; i < card->address_count; i++)
        assert_int_equal(card->addresses[i].port - 7000, numbers[i] - '0');
}

static void an_offered_address_goes_first_and_only_once(void **state)
{
    (void)state;
    cv_card card;
    fill_card(&card);
    cv_address known = card.addresses[2], fresh = {0};
    set_address(&fresh, CV_FAMILY_IPV4, 9);
    cv_card_offer_first(&card, &known);
    assert_offers(&card, "20134567");
    cv_card_offer_first(&card, &fresh);
    assert_offers(&card, "92013456");

    fill_card(&card);
    card.address_count = 2;
    cv_card_offer_first(&card, &fresh);
    assert_offers(&card, "901");
}

/* ---- Signatures ------------------------------------------------------------------------------ */

static const cv_signature usual = {7, 1024, 0, CV_ALLREDUCE, COVEY_F32, COVEY_SUM, false};

static const struct {
    cv_signature signature;
    const char *words;
} odd[] = {
    {{7, 1000, 0, CV_ALLREDUCE, COVEY_F32, COVEY_SUM, false},
     "rank 3 passed count=1000, rank 0 passed count=1024"},
    {{7, UINT64_MAX, 0, CV_ALLREDUCE, COVEY_I8, COVEY_MAX, false},
     "rank 3 passed count=18446744073709551615, rank 0 passed count=1024"},
    {{7, 1024, 0, CV_ALLREDUCE, COVEY_BF16, COVEY_SUM, false},
     "rank 3 passed dtype=bf16, rank 0 passed dtype=f32"},
    {{7, 1024, 0, CV_ALLREDUCE, COVEY_F32, COVEY_MAX, false},
     "rank 3 passed op=max, rank 0 passed op=sum"},
    {{7, 1024, 2, CV_ALLREDUCE, COVEY_F32, COVEY_SUM, false},
     "rank 3 passed root=2, rank 0 passed root=0"},
    {{7, .kind = CV_BARRIER}, "rank 3 called barrier, rank 0 called allreduce"},
    {{7, .kind = CV_ALLREDUCE, .refused = true},
     "rank 3 passed bad arguments to allreduce, rank 0 called allreduce"},
    {{8, .kind = CV_BARRIER}, "rank 3 called barrier #8, rank 0 called allreduce #7"},
    {{7, 1024, 0, 200, COVEY_F32, COVEY_SUM, false},
     "rank 3 called an unknown collective, rank 0 called allreduce"},
    {{7, 1024, 0, CV_ALLREDUCE, 200, COVEY_SUM, false},
     "rank 3 passed dtype=?, rank 0 passed dtype=f32"},
    {{7, 1024, 0, CV_ALLREDUCE, COVEY_F32, 200, false},
     "rank 3 passed op=200, rank 0 passed op=sum"},
};

#define ODD_COUNT (sizeof odd / sizeof *odd)

static void a_mismatch_gives_the_first_difference_in_words(void **state)
{
    (void)state;
    static const char prefix[] = "allreduce #7 mismatch: ";
    cv_error error;
    for (size_t i = 0; i < ODD_COUNT; i++) {
        cv_signature_mismatch(&usual, 0, &odd[i].signature, 3, &error);
        assert_int_equal(error.status, COVEY_ERR_MISMATCH);
        assert_int_equal(error.rank, 3);
        assert_memory_equal(error.text, prefix, strlen(prefix));
        assert_string_equal(error.text + strlen(prefix), odd[i].words);
    }
    cv_signature_mismatch(&(cv_signature){7, .kind = CV_ALLREDUCE, .refused = true}, 0, &usual, 3,
                          &error);
    assert_int_equal(error.rank, 0);
}

static void every_difference_shows_in_the_comparison_and_the_hash(void **state)
{
    (void)state;
    uint64_t history = cv_signature_hash(0, &usual);
    for (size_t i = 0; i < ODD_COUNT; i++) {
        const cv_signature *other = &odd[i].signature;
        assert_false(cv_signature_equal(&usual, other));
        assert_int_not_equal(cv_signature_hash(0, other), history);
        assert_int_not_equal(cv_signature_hash(cv_signature_hash(0, other), &usual),
                             cv_signature_hash(history, other));
    }
}

static void a_signature_survives_the_trip_only_whole(void **state)
{
    (void)state;
    for (size_t i = 0; i < ODD_COUNT; i++) {
        uint8_t bytes[sizeof(cv_signature)];
        cv_writer writer = cv_writer_of(bytes, sizeof bytes);
        cv_signature_put(&writer, &odd[i].signature);
        for (size_t length = 0; length <= sizeof bytes; length++) {
            cv_signature got;
            cv_reader reader = cv_reader_of(bytes, length);
            cv_signature_get(&reader, &got);
            assert_int_equal(reader.failed, length < sizeof bytes);
            assert_true(reader.failed || cv_signature_equal(&got, &odd[i].signature));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_has_a_fixed_layout),
        cmocka_unit_test(the_longest_error_survives_the_trip),
        cmocka_unit_test(a_malformed_error_is_still_a_failure),
        cmocka_unit_test(the_largest_card_survives_the_trip),
        cmocka_unit_test(malformed_cards_are_refused),
        cmocka_unit_test(a_damaged_card_is_refused_or_safe_to_use),
        cmocka_unit_test(an_offered_address_goes_first_and_only_once),
        cmocka_unit_test(a_mismatch_gives_the_first_difference_in_words),
        cmocka_unit_test(every_difference_shows_in_the_comparison_and_the_hash),
        cmocka_unit_test(a_signature_survives_the_trip_only_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
