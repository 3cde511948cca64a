/* Messages to and from device memory. */
#include <stdlib.h>

#include "gpu/rig.h"

static void send_one(const cluster *team, int to, size_t bytes, bool from_device, bool to_device)
{
    uint8_t *sent = noise(bytes + 1, bytes), *expected = noise(bytes + 1, ~bytes);
    uint8_t *before = noise(bytes + 1, ~bytes);
    uint8_t *source = from_device ? put(0, sent, bytes + 1) : sent;
    uint8_t *target = to_device ? put(to, before, bytes + 1) : before;
    memcpy(expected, sent, bytes);
    covey_request *requests[2];
    covey_envelope envelope;
    assert_ok(covey_send(team->ranks[0], source, bytes, to, 7, &requests[0]));
    assert_ok(covey_recv(team->ranks[to], target, bytes + 1, COVEY_ANY_PEER, COVEY_ANY_TAG,
                         &envelope, &requests[1]));
    assert_ok(covey_wait_all(requests, 2));
    assert_true(envelope.peer == 0 && envelope.tag == 7 && envelope.bytes == bytes);
    if (to_device)
        assert_holds(to, target, expected, bytes + 1);
    else
        assert_same_bytes(target, expected, bytes + 1, "the message");
    if (from_device)
        assert_holds(0, source, sent, bytes + 1);
    free(sent), free(expected), free(before);
}

static void every_length_arrives_whichever_end_is_on_a_device(void **state)
{
    (void)state;
    static const size_t lengths[] = {0, 1, 511, 1025, 4095, 4096, 4097, 40001};
    cluster team = gpus_open("aab", "segment=1024");
    for (int to = 0; to < team.size; to++) {
        for (size_t i = 0; i < LENGTH(lengths); i++) {
            for (unsigned ends = 1; ends <= 3; ends++)
                send_one(&team, to, lengths[i], ends & 1, ends & 2);
        }
    }
    gpus_close(&team);
}

static void long_messages_pass_through_pinned_memory(void **state)
{
    (void)state;
    cluster team = gpus_open("aab", "");
    send_one(&team, 1, 6 * MIB + 3, true, true);
    send_one(&team, 2, 6 * MIB + 3, true, true);
    assert_int_equal(fake.pageable_copies, 0);
    gpus_close(&team);
}

static void a_host_message_does_not_overtake_one_that_waits_for_its_stream(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", "");
    uint8_t *source = put(0, "first", 6), *target = put(1, "......", 6);
    char second[6];
    covey_request *requests[3];
    assert_ok(covey_send(team.ranks[0], source, 6, 1, 0, &requests[0]));
    assert_ok(covey_send(team.ranks[0], "later", 6, 1, 0, NULL));
    assert_ok(covey_recv(team.ranks[1], target, 6, 0, 0, NULL, &requests[1]));
    assert_ok(covey_recv(team.ranks[1], second, 6, 0, 0, NULL, &requests[2]));
    assert_ok(covey_wait_all(requests, 3));
    assert_holds(1, target, "first", 6);
    assert_string_equal(second, "later");
    device.release(0, source);
    gpus_close(&team);
}

static void max_unread_refuses_a_send_from_a_device(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", "max_unread=512K");
    uint8_t *data = noise(MIB, 1), *source = put(0, data, MIB);
    covey_request *request;
    assert_ok(covey_send(team.ranks[0], source, MIB, 1, 0, &request));
    assert_fails(covey_send(team.ranks[0], source, 1, 1, 0, NULL), COVEY_ERR_RESOURCE,
                 "max_unread");
    assert_ok(covey_recv(team.ranks[1], data, MIB, 0, 0, NULL, NULL));
    assert_ok(covey_wait(request));
    send_one(&team, 1, 1, true, true);
    device.release(0, source);
    free(data);
    gpus_close(&team);
}

static void a_truncated_message_fills_the_buffer(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", "segment=64");
    uint8_t *sent = noise(1000, 1), *expected = noise(1000, 2);
    uint8_t *source = put(0, sent, 1000), *target = put(1, expected, 1000);
    covey_request *send;
    assert_ok(covey_send(team.ranks[0], source, 1000, 1, 0, &send));
    assert_fails(covey_recv(team.ranks[1], target, 700, 0, 0, NULL, NULL), COVEY_ERR_TRUNCATED,
                 "has 1000 bytes, but the capacity is 700");
    assert_ok(covey_wait(send));
    assert_holds(1, target, memcpy(expected, sent, 700), 1000);
    device.release(0, source);
    free(sent), free(expected);
    gpus_close(&team);
}

static void pieces_may_differ_at_the_two_ends(void **state)
{
    (void)state;
    cluster team = gpus_open("ab", "segment=64");
    uint8_t *sent = noise(1536, 3), zeros[1536] = {0};
    covey_piece out[] = {{put(0, sent, 512), 512}, {NULL, 0}, {put(0, sent + 512, 1024), 1024}};
    covey_piece in[] = {{put(1, zeros, 1024), 1024}, {put(1, zeros, 512), 512}};
    covey_request *send;
    assert_ok(covey_sendv(team.ranks[0], out, 3, 1, 0, &send));
    assert_ok(covey_recvv(team.ranks[1], in, 2, 0, 0, NULL, NULL));
    assert_ok(covey_wait(send));

    out[1] = (covey_piece){zeros, 1};
    assert_fails(covey_sendv(team.ranks[0], out, 3, 1, 0, NULL), COVEY_ERR_ARGUMENT,
                 "and some on the host");
    assert_holds(1, in[0].data, sent, 1024);
    assert_holds(1, in[1].data, sent + 1024, 512);
    device.release(0, out[0].data);
    device.release(0, out[2].data);
    free(sent);
    gpus_close(&team);
}

static void a_ring_of_swaps_passes_each_buffer_on(void **state)
{
    (void)state;
    enum {
        RANKS = 3,
        BYTES = 5000
    };
    cluster team = gpus_open("aab", "segment=256");
    uint8_t *sent[RANKS], *out[RANKS], *in[RANKS];
    covey_request *requests[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        sent[rank] = noise(BYTES, (uint64_t)rank);
        out[rank] = rank == 1 ? sent[rank] : put(rank, sent[rank], BYTES);
        in[rank] = put(rank, sent[rank], BYTES);
        assert_ok(covey_sendrecv(team.ranks[rank], out[rank], BYTES, (rank + 1) % RANKS, 0,
                                 in[rank], BYTES, (rank + RANKS - 1) % RANKS, 0, NULL,
                                 &requests[rank]));
    }
    assert_ok(covey_wait_all(requests, RANKS));
    for (int rank = 0; rank < RANKS; rank++)
        assert_holds(rank, in[rank], sent[(rank + RANKS - 1) % RANKS], BYTES);
    for (int rank = 0; rank < RANKS; rank++) {
        if (rank != 1)
            device.release(rank, out[rank]);
        free(sent[rank]);
    }
    gpus_close(&team);
}

int run_messages(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_length_arrives_whichever_end_is_on_a_device),
        cmocka_unit_test(long_messages_pass_through_pinned_memory),
        cmocka_unit_test(a_host_message_does_not_overtake_one_that_waits_for_its_stream),
        cmocka_unit_test(max_unread_refuses_a_send_from_a_device),
        cmocka_unit_test(a_truncated_message_fills_the_buffer),
        cmocka_unit_test(pieces_may_differ_at_the_two_ends),
        cmocka_unit_test(a_ring_of_swaps_passes_each_buffer_on),
    };
    return cmocka_run_group_tests_name("messages", tests, NULL, NULL);
}
