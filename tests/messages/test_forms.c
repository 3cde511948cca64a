/* The other forms of send and receive: scattered, pooled, paired, and with a priority. */
#include <stdlib.h>

#include "engine/buffer.h"
#include "messages/rig.h"

enum {
    MOST_PIECES = 400,
    GAP = 3,
    FILLER = 0xa5
};

typedef struct layout {
    uint8_t *memory;
    size_t span, count;
    covey_piece pieces[MOST_PIECES];
} layout;

/* Pieces that are empty, tiny and long, mostly with a gap after each. */
static void lay_out(layout *out, size_t bytes, rng *generator)
{
    const size_t bounds[] = {1, 9, 700, 700, 5000, 90000};
    out->span = bytes + (size_t)GAP * MOST_PIECES;
    uint8_t *at = out->memory = malloc(out->span);
    memset(at, FILLER, out->span);
    for (out->count = 0; bytes > 0; out->count++) {
        size_t length = rng_below(generator, bounds[rng_below(generator, CV_COUNT_OF(bounds))]);
        length = out->count == MOST_PIECES - 1 ? bytes : cv_min(length, bytes);
        out->pieces[out->count] = (covey_piece){length ? at : NULL, length};
        at += length + (rng_below(generator, 5) ? GAP : 0);
        bytes -= length;
    }
}

static void fill(const layout *into, const uint8_t *from)
{
    for (size_t i = 0; i < into->count; from += into->pieces[i++].bytes) {
        if (into->pieces[i].bytes > 0)
            memcpy(into->pieces[i].data, from, into->pieces[i].bytes);
    }
}

/* Also checks that the gaps are untouched. */
static void assert_holds(const layout *got, const uint8_t *expected)
{
    uint8_t *copy = malloc(got->span);
    memcpy(copy, got->memory, got->span);
    memset(got->memory, FILLER, got->span);
    fill(got, expected);
    assert_true(memcmp(copy, got->memory, got->span) == 0);
    free(copy);
}

static void parts_of_scattered_memory_copy_in_and_out(void **state)
{
    (void)state;
    rng generator = {.seed = 3};
    layout place;
    lay_out(&place, LARGE, &generator);
    uint8_t *flat = noise(LARGE, 1), *other = noise(LARGE, 2), *out = malloc(LARGE);
    fill(&place, flat);
    cv_pieces *pieces;
    cv_error error;
    assert_int_equal(cv_pieces_copy(place.pieces, place.count, "pieces", false, &pieces, &error),
                     COVEY_OK);
    cv_buffer whole = cv_buffer_scattered(pieces);
    for (int round = 0; round < 50; round++) {
        size_t start = rng_below(&generator, LARGE),
               bytes = 1 + rng_below(&generator, LARGE - start);
        size_t offset = rng_below(&generator, bytes), length = bytes - offset;
        cv_buffer part = cv_buffer_part(&whole, start, bytes);
        cv_buffer_read(&part, offset, out, length);
        assert_true(memcmp(out, flat + start + offset, length) == 0);
        covey_piece run = cv_buffer_run(&part, offset);
        assert_in_range(run.bytes, 1, length);
        assert_true(memcmp(run.data, out, run.bytes) == 0);
        cv_buffer_write(&part, offset, other, length);
        memcpy(flat + start + offset, other, length);
    }
    assert_holds(&place, flat);
    free(pieces), free(flat), free(other), free(out), free(place.memory);
}

static void the_two_ends_may_be_cut_differently(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    const size_t sizes[] = {0, 1, 900, 16384, 16385, 65537, LARGE, 5 * LARGE};
    rng generator = {.seed = 2};
    for (size_t round = 0; round < 3 * CV_COUNT_OF(sizes); round++) {
        size_t bytes = sizes[round % CV_COUNT_OF(sizes)];
        size_t capacity = round % 5 == 4 ? bytes / 2 : bytes;
        int to = (int)(round % RANKS);
        layout out, in;
        uint8_t *flat = noise(bytes, round);
        lay_out(&out, bytes, &generator);
        lay_out(&in, capacity, &generator);
        fill(&out, flat);

        covey_request *send;
        covey_envelope got;
        assert_ok(covey_sendv(ranks[0], out.pieces, out.count, to, round, &send));
        memset(out.pieces, 0xff, sizeof out.pieces);
        assert_fails(covey_recvv(ranks[to], in.pieces, in.count, 0, round, &got, NULL),
                     capacity < bytes ? COVEY_ERR_TRUNCATED : COVEY_OK, "");
        assert_ok(covey_wait(send));
        assert_int_equal(got.bytes, bytes);
        assert_holds(&in, flat);
        free(flat), free(out.memory), free(in.memory);
    }
}

static void a_pooled_receive_fits_its_message(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    const size_t sizes[] = {0, 1, 5000, LARGE, 11 * LARGE};
    for (size_t i = 0; i < CV_COUNT_OF(sizes); i++) {
        void *data, *refused = &data;
        covey_envelope got;
        covey_request *request;
        assert_ok(covey_recv_pooled(ranks[1], &data, sizes[i], 0, 1, &got, &request));
        assert_ok(sent_wait(send_noise(ranks[0], sizes[i], i, 1, 1)));
        assert_ok(covey_wait(request));
        assert_non_null(data);
        assert_int_equal(got.bytes, sizes[i]);

        sent longer = send_noise(ranks[0], sizes[i] + 1, 99, 1, 1);
        assert_fails(covey_recv_pooled(ranks[1], &refused, sizes[i], 0, 1, &got, NULL),
                     COVEY_ERR_TRUNCATED, "but the limit is");
        assert_null(refused);
        assert_int_equal(got.bytes, sizes[i] + 1);
        assert_int_equal(covey_last_error_rank(), 0);
        assert_ok(sent_wait(longer));
        assert_true(is_noise(data, sizes[i], i));
        covey_release(data);
    }
}

static void *receive_pooled(job *team, size_t bytes, uint64_t seed)
{
    void *data;
    assert_ok(sent_wait(send_noise(team->ranks[0], bytes, seed, 1, 1)));
    assert_ok(covey_recv_pooled(team->ranks[1], &data, SIZE_MAX, 0, 1, NULL, NULL));
    return data;
}

static void pooled_buffers_are_reused_and_outlive_the_job(void **state)
{
    job team = job_open(((job *)*state)->link, 2);
    void *first = receive_pooled(&team, 3000, 1), *second = receive_pooled(&team, 3000, 2);
    uintptr_t released = (uintptr_t)first;
    covey_release(first);
    void *third = receive_pooled(&team, 4000, 3);
#if !CV_ASAN /* for which pools keep nothing */
    assert_int_equal((uintptr_t)third, released);
#endif
    (void)released;
    job_close(&team);
    assert_true(is_noise(second, 3000, 2));
    covey_release(second);
    assert_true(is_noise(third, 4000, 3));
    covey_release(third);
    covey_release(NULL);
}

static void a_ring_of_sendrecv_turns(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    for (size_t bytes = 3; bytes <= LARGE; bytes += LARGE - 3) {
        uint8_t *out[RANKS], *in[RANKS];
        covey_envelope got[RANKS];
        covey_request *requests[RANKS] = {0};
        for (int r = 0; r < RANKS; r++) {
            out[r] = noise(bytes, (uint64_t)r);
            in[r] = noise(bytes, 9);
            assert_ok(covey_sendrecv(ranks[r], out[r], bytes, (r + 1) % RANKS, 6, in[r], bytes,
                                     COVEY_ANY_PEER, 6, &got[r],
                                     r < RANKS - 1 ? &requests[r] : NULL));
        }
        assert_ok(covey_wait_all(requests, RANKS));
        for (int r = 0; r < RANKS; r++) {
            assert_int_equal(got[r].peer, (r + RANKS - 1) % RANKS);
            assert_true(is_noise(in[r], bytes, (uint64_t)got[r].peer));
            free(out[r]), free(in[r]);
        }
    }
}

static void either_half_of_sendrecv_may_be_missing_or_fail(void **state)
{
    job team = job_open(((job *)*state)->link, RANKS);
    covey_comm *comm = team.ranks[0];
    uint8_t *out = noise(LARGE, 1), in[8];
    covey_envelope got;
    covey_request *request;
    assert_ok(covey_sendrecv(comm, out, 9, 0, 1, NULL, 0, COVEY_NO_PEER, 1, &got, NULL));
    assert_int_equal(got.peer, COVEY_NO_PEER);
    assert_fails(covey_sendrecv(comm, NULL, 0, COVEY_NO_PEER, 1, in, 8, 0, 1, &got, NULL),
                 COVEY_ERR_TRUNCATED, "capacity is 8");
    assert_true(is_noise(in, 8, 1));

    assert_ok(covey_sendrecv(comm, out, LARGE, 1, 1, in, 8, 2, 1, NULL, &request));
    assert_ok(covey_cancel(request));
    assert_fails(covey_wait(request), COVEY_ERR_ABORTED, "was not delivered");

    assert_ok(covey_sendrecv(comm, out, LARGE, 1, 1, in, 8, 2, 1, NULL, &request));
    job_close_rank(&team, 2);
    assert_fails(covey_wait(request), COVEY_ERR_PEER_LOST, "was not delivered");
    assert_int_equal(covey_last_error_rank(), 2);

    assert_ok(covey_sendrecv(comm, out, LARGE, 1, 1, in, 8, 1, 1, NULL, &request));
    job_close(&team);
    assert_fails(covey_wait(request), COVEY_ERR_ABORTED, "closed");
    free(out);
}

/* The shortest message has the lowest priority and starts last, so taking turns would end it first.
 * The receiver accepts the others before it, and acknowledgements keep the order of the data. */
static void data_goes_in_order_of_priority(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    const size_t sizes[] = {20 * LARGE, 5 * LARGE, LARGE};
    uint8_t *out = noise(sizes[0], 1), *in[3];
    covey_request *sends[3], *receives[3];
    for (int i = 0; i < 3; i++) {
        in[i] = noise(sizes[i], 2);
        assert_ok(covey_recv(ranks[1], in[i], sizes[i], 0, 1, NULL, &receives[i]));
    }
    for (int i = 0; i < 3; i++)
        assert_ok(
            covey_send_priority(ranks[0], out, sizes[i], 1, 1, COVEY_PRIORITY_HIGH - i, &sends[i]));
    for (int i = 0; i < 3; i++) {
        /* Of those that have ended, this picks the lowest priority. */
        covey_request *reversed[] = {receives[2], receives[1], receives[0]};
        size_t index;
        assert_ok(covey_wait_any(reversed, 3, &index));
        receives[2 - index] = NULL;
        for (size_t higher = 0; higher < 2 && higher + index < 2; higher++)
            assert_true(is_noise(in[higher], sizes[higher], 1));
    }
    assert_ok(covey_wait_all(sends, 3));
    for (int i = 0; i < 3; i++) {
        assert_true(is_noise(in[i], sizes[i], 1));
        free(in[i]);
    }
    free(out);
}

static void bad_arguments_are_named(void **state)
{
    covey_comm *comm = ((job *)*state)->ranks[0];
    char data[8] = "";
    void *pooled;
    covey_envelope found;
    covey_request *request = (covey_request *)data;
    const covey_piece hollow[] = {{data, 1}, {NULL, 1}}, vast[] = {{data, PTRDIFF_MAX}, {data, 1}};
#define assert_refused(call, part) assert_fails(call, COVEY_ERR_ARGUMENT, part)
    assert_refused(covey_send(comm, data, 1, COVEY_ANY_PEER, 0, NULL), "peer is -1");
    assert_refused(covey_send(comm, data, 1, 1, COVEY_ANY_TAG, NULL), "is reserved");
    assert_refused(covey_send_priority(comm, data, 1, 1, 0, 2, &request), "priority is 2");
    assert_null(request);
    assert_refused(covey_sendv(comm, NULL, 2, 1, 0, NULL), "covey_sendv: pieces is NULL");
    assert_refused(covey_recvv(comm, hollow, 2, 1, 0, NULL, NULL), "pieces[1].data is NULL");
    assert_refused(covey_sendv(comm, vast, 2, 1, 0, NULL), "pieces[1].bytes");
    assert_refused(covey_sendv(comm, vast, SIZE_MAX, 1, 0, NULL), "count is");
    assert_refused(covey_sendrecv(comm, data, 5, 1, 0, data + 4, 4, 1, 0, NULL, NULL), "overlap");
    assert_refused(covey_sendrecv(comm, data, 1, 3, 0, NULL, 0, 1, 0, NULL, NULL), "to is 3");
    assert_refused(covey_sendrecv(comm, data, 1, 1, 0, NULL, 1, 1, 0, NULL, NULL), "recv is NULL");
    assert_refused(covey_probe(comm, -3, 0, &found, NULL), "peer is -3");
    assert_refused(covey_try_probe(comm, 1, 0, NULL), "found is NULL");
    assert_refused(covey_recv_pooled(comm, NULL, 1, 1, 0, NULL, NULL), "data is NULL");
    assert_refused(covey_recv_pooled(NULL, &pooled, 1, 1, 0, NULL, NULL), "comm is NULL");
    assert_ok(covey_recv_pooled(comm, &pooled, 1, COVEY_NO_PEER, 0, NULL, NULL));
    assert_null(pooled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_of_scattered_memory_copy_in_and_out),
        cmocka_unit_test(the_two_ends_may_be_cut_differently),
        cmocka_unit_test(a_pooled_receive_fits_its_message),
        cmocka_unit_test(pooled_buffers_are_reused_and_outlive_the_job),
        cmocka_unit_test(a_ring_of_sendrecv_turns),
        cmocka_unit_test(either_half_of_sendrecv_may_be_missing_or_fail),
        cmocka_unit_test(data_goes_in_order_of_priority),
        cmocka_unit_test(bad_arguments_are_named),
    };
    return run_on_each_link(tests, CV_COUNT_OF(tests));
}
