/* Sends and receives, on every link. */
#include <stdlib.h>

#include "api/batch.h"

/* One goes eagerly; the other waits for its receiver, and spans segments. */
#define SMALL ((size_t)100)
#define LARGE (300 * KIB + 1)

/* More empty messages than a sender has credit for. */
#define FLOOD 10000

typedef struct parcel {
    uint8_t *data;
    covey_request *request;
} parcel;

/* A message's content follows from its length and `seed`. */
static parcel post(const job *team, int from, int to, uint64_t tag, size_t bytes, uint64_t seed)
{
    parcel sent = {.data = noise(bytes, seed)};
    assert_ok(covey_send(team->ranks[from], sent.data, bytes, to, tag, &sent.request));
    return sent;
}

static void finish(parcel sent)
{
    assert_ok(covey_wait(sent.request));
    free(sent.data);
}

static void assert_envelope(const covey_envelope *got, int peer, uint64_t tag, size_t bytes)
{
    static const uint64_t zeros[LENGTH(got->reserved)];
    assert_int_equal(got->peer, peer);
    assert_int_equal(got->tag, tag);
    assert_int_equal(got->bytes, bytes);
    assert_memory_equal(got->reserved, zeros, sizeof zeros);
}

/* Receives into a roomier, unaligned buffer, whose other bytes must stay as they were. */
static void expect(const job *team, int from, int to, uint64_t tag, size_t bytes, uint64_t seed)
{
    size_t room = bytes + 16;
    uint8_t *got = noise(room, ~seed), *expected = noise(room, ~seed), *sent = noise(bytes, seed);
    memcpy(expected + 1, sent, bytes);
    covey_envelope envelope;
    memset(&envelope, 0xFF, sizeof envelope);
    assert_ok(covey_recv(team->ranks[to], got + 1, room - 1, from, tag, &envelope, NULL));
    assert_envelope(&envelope, from, tag, bytes);
    assert_same_bytes(got, expected, room, "the message");
    free(sent);
    free(expected);
    free(got);
}

static void pass(const job *team, int from, int to, uint64_t tag, size_t bytes)
{
    parcel sent = post(team, from, to, tag, bytes, bytes);
    expect(team, from, to, tag, bytes, bytes);
    finish(sent);
}

static const size_t lengths[] = {
    0, 1, SMALL, 16 * KIB - 1, 16 * KIB, 16 * KIB + 1, 256 * KIB, 256 * KIB + 1, MIB + 3};

static void every_length_arrives_whole(void **state)
{
    job team = job_open(*state, 2, "");
    for (size_t i = 0; i < LENGTH(lengths); i++) {
        pass(&team, 0, 1, i, lengths[i]);
        pass(&team, 1, 0, COVEY_TAG_MAX - i, lengths[i]);
        pass(&team, 1, 1, i, lengths[i]);
    }
    pass(&team, 0, 1, 0, (SANITIZED ? 3 : 9) * MIB + 1);
    job_close(&team);
}

static void a_receive_may_come_first(void **state)
{
    job team = job_open(*state, 2, "");
    for (size_t i = 0; i < 2 * LENGTH(lengths); i++) {
        int from = (int)(i % 2);
        size_t bytes = lengths[i / 2];
        uint8_t *sent = noise(bytes, i), *got = allocate(bytes);
        covey_envelope envelope;
        covey_request *request;
        assert_ok(
            covey_recv(team.ranks[1], bytes ? got : NULL, bytes, from, 5, &envelope, &request));
        assert_ok(covey_send(team.ranks[from], bytes ? sent : NULL, bytes, 1, 5, NULL));
        assert_ok(covey_wait(request));
        assert_envelope(&envelope, from, 5, bytes);
        assert_same_bytes(got, sent, bytes, "the message");
        free(got);
        free(sent);
    }
    job_close(&team);
}

static void all_ranks_send_to_all_on_one_tag(void **state)
{
    enum {
        RANKS = 6
    };
    job team = job_open(*state, RANKS, "segment=256");
    parcel sent[RANKS * RANKS];
    for (int i = 0; i < RANKS * RANKS; i++)
        sent[i] = post(&team, i / RANKS, i % RANKS, 1, 20 * (size_t)i, (uint64_t)i);
    for (int i = RANKS * RANKS - 1; i >= 0; i--) {
        expect(&team, i / RANKS, i % RANKS, 1, 20 * (size_t)i, (uint64_t)i);
        finish(sent[i]);
    }
    job_close(&team);
}

static void a_small_message_does_not_overtake_a_large_one(void **state)
{
    static const size_t order[] = {LARGE, SMALL, 0, LARGE, LARGE, SMALL};
    job team = job_open(*state, 2, "");
    parcel sent[LENGTH(order)];
    for (size_t i = 0; i < LENGTH(order); i++)
        sent[i] = post(&team, 0, 1, 7, order[i], i);
    for (size_t i = 0; i < LENGTH(order); i++) {
        expect(&team, 0, 1, 7, order[i], i);
        finish(sent[i]);
    }
    job_close(&team);
}

static void tags_may_be_received_in_reverse(void **state)
{
    job team = job_open(*state, 2, "");
    parcel sent[6];
    /* The tags differ only in their upper half. */
    for (uint64_t i = 0; i < LENGTH(sent); i++)
        sent[i] = post(&team, 0, 1, i << 32, i % 2 ? SMALL : LARGE, i);
    for (uint64_t i = LENGTH(sent); i-- > 0;) {
        expect(&team, 0, 1, i << 32, i % 2 ? SMALL : LARGE, i);
        finish(sent[i]);
    }
    job_close(&team);
}

static void unread_messages_do_not_block_another_tag(void **state)
{
    job team = job_open(*state, 2, "");
    parcel sent[400];
    for (size_t i = 0; i < LENGTH(sent); i++)
        sent[i] = post(&team, 0, 1, 1, 4 * KIB + i, i);
    pass(&team, 0, 1, 2, SMALL);
    pass(&team, 0, 1, 2, LARGE);
    for (size_t i = 0; i < LENGTH(sent); i++) {
        expect(&team, 0, 1, 1, 4 * KIB + i, i);
        finish(sent[i]);
    }
    job_close(&team);
}

static covey_request **flood(const job *team)
{
    covey_request **requests = allocate(FLOOD * sizeof(covey_request *));
    for (int i = 0; i < FLOOD; i++)
        assert_ok(covey_send(team->ranks[0], NULL, 0, 1, (uint64_t)i, &requests[i]));
    return requests;
}

static void collectives_pass_a_sender_that_is_out_of_credit(void **state)
{
    job team = job_open(*state, 2, "");
    covey_request **requests = flood(&team);
    assert_job_reduces(&team);
    job_barrier(&team);
    pass(&team, 1, 0, 0, LARGE);

    /* That the last send is still pending shows that the credit did run out. */
    job_close_rank(&team, 0);
    assert_ok(covey_wait(requests[0]));
    assert_fails(covey_wait(requests[FLOOD - 1]), COVEY_ERR_ABORTED, "was not delivered");
    for (int i = 1; i < FLOOD - 1; i++) {
        covey_status status = covey_wait(requests[i]);
        assert_true(status == COVEY_OK || status == COVEY_ERR_ABORTED);
    }
    free(requests);
    job_close(&team);
}

static void receiving_gives_the_credit_back(void **state)
{
    job team = job_open(*state, 2, "");
    covey_request **requests = flood(&team), **receives = allocate(FLOOD * sizeof(covey_request *));
    for (int i = 0; i < FLOOD; i++)
        assert_ok(covey_recv(team.ranks[1], NULL, 0, 0, (uint64_t)i, NULL, &receives[i]));
    for (int i = FLOOD - 1; i >= 0; i--) {
        assert_ok(covey_wait(receives[i]));
        assert_ok(covey_wait(requests[i]));
    }
    free(receives);
    free(requests);
    job_close(&team);
}

static void truncation_fails_that_call_alone(void **state)
{
    static const size_t cases[][2] = {
        {SMALL, SMALL - 1}, {SMALL, 0}, {LARGE, LARGE - 1}, {LARGE, 10}, {LARGE, 0}};
    job team = job_open(*state, 2, "");
    for (size_t i = 0; i < 2 * LENGTH(cases); i++) {
        int from = (int)(i % 2);
        size_t bytes = cases[i / 2][0], capacity = cases[i / 2][1];
        parcel sent = post(&team, from, 1, 3, bytes, i), next = post(&team, from, 1, 3, SMALL, 99);
        uint8_t *got = allocate(bytes), *expected = allocate(bytes);
        memcpy(expected, sent.data, capacity);

        covey_envelope envelope;
        assert_fails(covey_recv(team.ranks[1], got, capacity, from, 3, &envelope, NULL),
                     COVEY_ERR_TRUNCATED, "capacity");
        assert_envelope(&envelope, from, 3, bytes);
        expect(&team, from, 1, 3, SMALL, 99);
        finish(sent);
        finish(next);
        assert_same_bytes(got, expected, bytes, "the truncated message");
        free(expected);
        free(got);
    }
    job_barrier(&team);
    job_close(&team);
}

/* Rank 0 has little patience, so these tests let it wait only for what will never come. */
static job open_impatient(const placement *place)
{
    return job_form(&(recipe){.place = place, .size = 2, .own_settings = {"late_timeout=30ms"}});
}

static void a_late_message_stays_queued(void **state)
{
    job team = open_impatient(*state);
    uint8_t abandoned[SMALL] = {0}, zeros[SMALL] = {0};
    assert_fails(covey_recv(team.ranks[0], abandoned, SMALL, 1, 4, NULL, NULL), COVEY_ERR_TIMEOUT,
                 "for rank 1");
    assert_int_equal(covey_last_error_rank(), 1);
    pass(&team, 0, 1, 4, SMALL);

    finish(post(&team, 1, 0, 4, SMALL, 8));
    job_close_rank(&team, 1);
    expect(&team, 1, 0, 4, SMALL, 8);
    assert_memory_equal(abandoned, zeros, SMALL);
    job_close(&team);
}

static void a_send_that_timed_out_is_never_delivered(void **state)
{
    job team = open_impatient(*state);
    parcel sent = post(&team, 0, 1, 4, LARGE, 8);
    assert_fails(covey_wait(sent.request), COVEY_ERR_TIMEOUT, "the message was not delivered");
    assert_int_equal(covey_last_error_rank(), 1);
    free(sent.data);

    pass(&team, 0, 1, 5, SMALL);
    pass(&team, 0, 1, 4, SMALL);
    job_close(&team);
}

static void a_timeout_leaves_collectives_working(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 1, "late_timeout=10ms");
    uint8_t *data = allocate(LARGE);
    assert_fails(covey_recv(team.ranks[0], data, LARGE, 0, 1, NULL, NULL), COVEY_ERR_TIMEOUT, "");
    assert_fails(covey_send(team.ranks[0], data, LARGE, 0, 1, NULL), COVEY_ERR_TIMEOUT, "");
    free(data);
    job_barrier(&team);
    job_close(&team);
}

static void no_peer_makes_a_transfer_a_no_op(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 2, "");
    covey_comm *comm = team.ranks[0];
    char text[] = "untouched";
    covey_envelope envelope;
    memset(&envelope, 0xFF, sizeof envelope);
    assert_ok(covey_send(comm, text, sizeof text, COVEY_NO_PEER, 6, NULL));
    assert_ok(covey_recv(comm, text, sizeof text, COVEY_NO_PEER, 6, &envelope, NULL));
    assert_envelope(&envelope, COVEY_NO_PEER, 6, 0);

    covey_request *send, *receive;
    assert_ok(covey_send(comm, text, sizeof text, COVEY_NO_PEER, 6, &send));
    assert_ok(covey_recv(comm, text, sizeof text, COVEY_NO_PEER, 6, NULL, &receive));
    assert_ok(covey_wait(send));
    assert_ok(covey_wait(receive));
    assert_string_equal(text, "untouched");
    pass(&team, 0, 1, 6, SMALL);
    pass(&team, 0, 0, 6, SMALL);
    job_close(&team);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest placed[] = {
        cmocka_unit_test(every_length_arrives_whole),
        cmocka_unit_test(a_receive_may_come_first),
        cmocka_unit_test(all_ranks_send_to_all_on_one_tag),
        cmocka_unit_test(a_small_message_does_not_overtake_a_large_one),
        cmocka_unit_test(tags_may_be_received_in_reverse),
        cmocka_unit_test(unread_messages_do_not_block_another_tag),
        cmocka_unit_test(collectives_pass_a_sender_that_is_out_of_credit),
        cmocka_unit_test(receiving_gives_the_credit_back),
        cmocka_unit_test(truncation_fails_that_call_alone),
        cmocka_unit_test(a_late_message_stays_queued),
        cmocka_unit_test(a_send_that_timed_out_is_never_delivered),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_timeout_leaves_collectives_working),
        cmocka_unit_test(no_peer_makes_a_transfer_a_no_op),
    };
    return run_on_each_placement(placed, LENGTH(placed)) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
