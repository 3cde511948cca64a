/* Puts and gets, on each link. */
#include <stdlib.h>

#include "rpc/desk.h"

#define RANKS 3
#define BOTH (COVEY_REMOTE_READ | COVEY_REMOTE_WRITE)

static covey_remote at(covey_remote start, uint64_t offset)
{
    start.offset += offset;
    return start;
}

/* Every rank, the owner too, makes random accesses, which are checked against a plain copy. */
static void check_against_a_copy(const job *team, size_t size, uint64_t seed)
{
    rng generator = {.seed = seed};
    uint8_t *memory = noise(size, seed), *copy = noise(size, seed);
    covey_remote start;
    assert_ok(covey_expose(team->ranks[1], memory, size, BOTH, &start));
    assert_int_equal(start.member, 1);
    for (unsigned i = 0; i < 36; i++) {
        covey_comm *comm = team->ranks[rng_below(&generator, (uint64_t)team->size)];
        size_t bytes =
            i < 2 ? size : rng_below(&generator, (size >> rng_below(&generator, 20)) + 1);
        size_t offset = i % 5 ? rng_below(&generator, size - bytes + 1) : size - bytes;
        covey_remote place = at(start, offset);
        uint8_t *data = noise(bytes, seed + i + 1);
        if (i % 2) {
            assert_ok(covey_get(comm, data, bytes, &place, NULL));
            assert_same_bytes(data, copy + offset, bytes, "get");
        } else {
            assert_ok(covey_put(comm, data, bytes, &place, NULL));
            memcpy(copy + offset, data, bytes);
        }
        free(data);
    }
    assert_ok(covey_unexpose(team->ranks[1], &start));
    assert_same_bytes(memory, copy, size, "region");
    free(memory);
    free(copy);
}

static void accesses_match_a_plain_copy(void **state)
{
    check_against_a_copy(&((office *)*state)->team, MIB + 5, 1);
}

/* With the smallest segment, even a refusal is too long to be sent eagerly. */
static void tiny_segments_change_nothing(void **state)
{
    (void)state;
    office site = office_open(&on_shm, 2, "segment=64");
    check_against_a_copy(&site.team, 3000, 2);
    round_trip(site.team.ranks[0], 1);
    office_close(&site);
}

static void many_accesses_run_at_once(void **state)
{
    enum {
        COUNT = 400,
        PIECE = 16 * KIB /* eager, so that together they run out of credit */
    };
    covey_comm **ranks = ((office *)*state)->team.ranks;
    size_t size = (size_t)COUNT * PIECE;
    uint8_t *memory = allocate(size), *data = noise(size, 3), *back = allocate(size);
    covey_request *requests[COUNT];
    covey_remote start;
    assert_ok(covey_expose(ranks[1], memory, size, BOTH, &start));
    for (int getting = 0; getting < 2; getting++) {
        for (size_t i = 0; i < COUNT; i++) {
            covey_remote place = at(start, i * PIECE);
            assert_ok(getting ? covey_get(ranks[0], back + i * PIECE, PIECE, &place, &requests[i])
                              : covey_put(ranks[0], data + i * PIECE, PIECE, &place, &requests[i]));
        }
        assert_ok(covey_wait_all(requests, COUNT));
    }
    assert_ok(covey_unexpose(ranks[1], &start));
    assert_same_bytes(memory, data, size, "region");
    assert_same_bytes(back, data, size, "gets");
    free(memory);
    free(data);
    free(back);
}

static void assert_refused(covey_comm *comm, covey_remote place, size_t bytes, const char *why)
{
    uint8_t *data = noise(bytes, 4), *before = noise(bytes, 4);
    assert_fails(covey_put(comm, data, bytes, &place, NULL), COVEY_ERR_REMOTE, why);
    assert_contains(covey_last_error(), "nothing was written");
    assert_int_equal(covey_last_error_rank(), place.member);
    assert_fails(covey_get(comm, data, bytes, &place, NULL), COVEY_ERR_REMOTE, why);
    assert_same_bytes(data, before, bytes, "refused get");
    free(data);
    free(before);
}

static void the_owner_checks_every_access(void **state)
{
    covey_comm **ranks = ((office *)*state)->team.ranks;
    for (int rank = 0; rank < 2; rank++) {
        uint8_t memory[100] = {0}, zeros[100] = {0}, byte = 1;
        covey_remote both, readable, writable, again;
        assert_ok(covey_expose(ranks[1], memory, sizeof memory, BOTH, &both));
        assert_ok(covey_expose(ranks[1], memory, sizeof memory, COVEY_REMOTE_READ, &readable));
        assert_ok(covey_expose(ranks[1], memory, sizeof memory, COVEY_REMOTE_WRITE, &writable));

        assert_refused(ranks[rank], at(both, 91), 10, "10 bytes at offset 91 do not fit in region");
        assert_refused(ranks[rank], at(both, 101), 0, "which has 100");
        assert_refused(ranks[rank], at(both, UINT64_MAX - 4), 10,
                       "18446744073709551611 do not fit");
        assert_refused(ranks[rank], both, 100 * KIB, "102400 bytes at offset 0 do not fit");
        assert_refused(ranks[rank], (covey_remote){.member = 1}, 1,
                       "region 0 has never been exposed");
        assert_fails(covey_put(ranks[rank], &byte, 1, &readable, NULL), COVEY_ERR_REMOTE,
                     "is not exposed for writing");
        assert_fails(covey_get(ranks[rank], &byte, 1, &writable, NULL), COVEY_ERR_REMOTE,
                     "is not exposed for reading");

        assert_ok(covey_unexpose(ranks[1], &readable));
        assert_ok(covey_unexpose(ranks[1], &writable));
        assert_ok(covey_expose(ranks[1], memory, sizeof memory, BOTH, &again));
        assert_refused(ranks[rank], readable, 1, "is no longer exposed");
        assert_refused(ranks[rank], writable, 1, "is no longer exposed");
        assert_ok(covey_unexpose(ranks[1], &both));
        assert_ok(covey_unexpose(ranks[1], &again));
        assert_memory_equal(memory, zeros, sizeof memory);
    }
}

/* The round trips let the accesses begin. Whether they have ended by then is left to chance. */
static void unexposing_ends_the_accesses_in_progress(void **state)
{
    covey_comm **ranks = ((office *)*state)->team.ranks;
    size_t size = 4 * MIB;
    uint8_t *data = allocate(size), *back = allocate(size), *mark = noise(size, 5);
    for (int stage = 0; stage < 3; stage++) {
        uint8_t *memory = allocate(2 * size);
        covey_remote start;
        covey_request *requests[2];
        assert_ok(covey_expose(ranks[1], memory, 2 * size, BOTH, &start));
        covey_remote second_half = at(start, size);
        memset(back, 1, size);
        assert_ok(covey_put(ranks[0], data, size, &start, &requests[0]));
        assert_ok(covey_get(ranks[0], back, size, &second_half, &requests[1]));
        for (int i = 0; i < stage; i++)
            round_trip(ranks[0], 1);

        assert_ok(covey_unexpose(ranks[1], &start));
        memcpy(memory, mark, size);
        memcpy(memory + size, mark, size);
        outcome put = outcome_of(covey_wait(requests[0])),
                get = outcome_of(covey_wait(requests[1]));
        if (put.status != COVEY_OK)
            assert_outcome(put, COVEY_ERR_REMOTE, "exposed");
        if (get.status != COVEY_OK)
            assert_outcome(get, COVEY_ERR_REMOTE, "exposed");
        else
            assert_same_bytes(back, data, size, "get");
        round_trip(ranks[0], 1);
        assert_same_bytes(memory, mark, size, "unexposed memory");
        free(memory);
    }
    free(data);
    free(back);
    free(mark);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accesses_match_a_plain_copy),
        cmocka_unit_test(many_accesses_run_at_once),
        cmocka_unit_test(the_owner_checks_every_access),
        cmocka_unit_test(unexposing_ends_the_accesses_in_progress),
    };
    const struct CMUnitTest once[] = {cmocka_unit_test(tiny_segments_change_nothing)};
    return run_in_each_office(tests, LENGTH(tests), RANKS) +
           cmocka_run_group_tests(once, NULL, NULL);
}
