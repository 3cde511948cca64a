/* Split, duplicate and subgroup when all goes well. */
#include <limits.h>
#include <stdlib.h>

#include "groups/family.h"

#define RANKS 6
#define NONE COVEY_NO_COLOR

static job team;
static family world;

static int form(void **state)
{
    if (team.place != *state) {
        job_close(&team);
        team = job_open(*state, RANKS, "segment=4K");
        world = family_of(&team);
    }
    return 0;
}

static void a_split_orders_by_key_and_then_as_the_parent(void **state)
{
    (void)state;
    family halves = split_all(world, (int[]){INT_MAX, 0, INT_MAX, NONE, 0, INT_MAX},
                              (int[]){INT_MAX, 7, INT_MIN, 0, 7, 0});
    assert_members(halves, (lineup){3, {2, 5, 0}});
    assert_members(halves, (lineup){2, {1, 4}});
    assert_null(halves.at[3]);
    assert_int_not_equal(covey_comm_id(halves.at[0]), covey_comm_id(halves.at[1]));
    assert_sums(halves, 3);
    assert_sums(halves, 5003);
    close_all(&halves);
}

static void each_kind_nests_and_outlives_its_parent(void **state)
{
    (void)state;
    family reversed = split_all(world, (int[RANKS]){0}, (int[]){5, 4, 3, 2, 1, 0});
    family some = subgroup_all(reversed, (lineup){4, {5, 0, 3, 2}});
    close_all(&reversed);
    assert_members(some, (lineup){4, {0, 5, 2, 3}});
    family copy = duplicate_all(some);
    assert_members(copy, (lineup){4, {0, 5, 2, 3}});
    family parts = split_all(copy, (int[]){1, 0, 2, 1, 0, 1}, NULL);
    assert_members(parts, (lineup){3, {0, 5, 3}});
    assert_members(parts, (lineup){1, {2}});
    assert_sums(some, 2001);
    close_all(&some);
    assert_sums(copy, 2001);
    close_all(&copy);
    assert_sums(parts, 2001);
    close_all(&parts);
}

/* One thread starts every rank's calls, last rank first, so none of them can have blocked. */
static void requests_derive_among_other_collectives(void **state)
{
    (void)state;
    static const int odd[] = {5, 1, 3};
    family thirds = {0}, copy = {0}, some = {0};
    covey_request *requests[RANKS][4] = {0};
    int32_t sums[RANKS];
    for (int rank = RANKS - 1; rank >= 0; rank--) {
        covey_comm *comm = world.at[rank];
        covey_request **own = requests[rank];
        sums[rank] = rank;
        assert_ok(covey_split_start(comm, rank ? rank % 3 : NONE, -rank, &thirds.at[rank], own));
        assert_ok(
            covey_allreduce(comm, &sums[rank], &sums[rank], 1, COVEY_I32, COVEY_SUM, own + 1));
        assert_ok(covey_duplicate_start(comm, &copy.at[rank], own + 2));
        if (rank % 2)
            assert_ok(covey_subgroup_start(comm, odd, 3, &some.at[rank], own + 3));
    }
    for (int rank = 0; rank < RANKS; rank++) {
        assert_ok(covey_wait_all(requests[rank], 4));
        assert_int_equal(sums[rank], RANKS * (RANKS - 1) / 2);
    }
    assert_null(thirds.at[0]);
    assert_members(thirds, (lineup){2, {4, 1}});
    assert_members(copy, (lineup){RANKS, {0, 1, 2, 3, 4, 5}});
    assert_members(some, (lineup){3, {5, 1, 3}});
    family *all[] = {&thirds, &copy, &some};
    for (size_t i = 0; i < LENGTH(all); i++) {
        assert_sums(*all[i], 2001);
        close_all(all[i]);
    }
}

static void a_request_to_derive_ends_with_a_cancel_or_a_close(void **state)
{
    (void)state;
    job pair = job_open(&on_shm, 2, "");
    covey_comm *comm = pair.ranks[0], *children[3];
    covey_request *requests[3];
    assert_ok(covey_subgroup_start(comm, (int[]){0, 1}, 2, &children[0], &requests[0]));
    assert_ok(covey_cancel(requests[0]));
    assert_fails(covey_wait(requests[0]), COVEY_ERR_ABORTED, "subgroup failed: it was cancelled");

    assert_ok(covey_duplicate_start(comm, &children[1], &requests[1]));
    assert_ok(covey_cancel(requests[1]));
    assert_fails(covey_wait(requests[1]), COVEY_ERR_ABORTED, "cancelled");
    assert_fails(covey_barrier(comm, NULL), COVEY_ERR_ABORTED, "cancelled duplicate #1");

    assert_ok(covey_subgroup_start(comm, (int[]){1, 0}, 2, &children[2], &requests[2]));
    job_close_rank(&pair, 0);
    assert_fails(covey_wait(requests[2]), COVEY_ERR_ABORTED, "closed");
    for (size_t i = 0; i < LENGTH(children); i++)
        assert_null(children[i]);
    job_close(&pair);
}

static void a_cancelled_subgroup_fails_those_who_came_and_can_be_retried(void **state)
{
    (void)state;
    const lineup three = {3, {0, 1, 2}};
    covey_comm *children[2];
    covey_request *requests[2];
    char byte;
    for (int rank = 0; rank < 2; rank++)
        assert_ok(
            covey_subgroup_start(world.at[rank], three.ranks, 3, &children[rank], &requests[rank]));
    /* Once this has arrived, so has the offer before it. */
    assert_ok(covey_send(world.at[1], "", 1, 0, 0, NULL));
    assert_ok(covey_recv(world.at[0], &byte, 1, 1, 0, NULL, NULL));

    assert_ok(covey_cancel(requests[0]));
    assert_fails(covey_wait(requests[0]), COVEY_ERR_ABORTED, "cancelled");
    assert_blames(outcome_of(covey_wait(requests[1])), COVEY_ERR_ABORTED, 0, "cancelled its call");
    family retried = subgroup_all(world, three);
    assert_sums(retried, 3);
    close_all(&retried);
}

static void tags_belong_to_one_communicator(void **state)
{
    (void)state;
    family first = duplicate_all(world), second = subgroup_all(world, (lineup){2, {1, 0}});
    covey_envelope envelope;
    char got;
    assert_ok(covey_send(world.at[0], "w", 1, 1, 9, NULL));
    assert_ok(covey_send(first.at[0], "f", 1, 1, 9, NULL));
    assert_ok(covey_send(second.at[0], "s", 1, 0, 9, NULL));
    assert_ok(covey_recv(second.at[1], &got, 1, COVEY_ANY_PEER, COVEY_ANY_TAG, &envelope, NULL));
    assert_int_equal(got, 's');
    assert_int_equal(envelope.peer, 1);
    assert_ok(covey_recv(first.at[1], &got, 1, 0, 9, NULL, NULL));
    assert_int_equal(got, 'f');
    assert_ok(covey_recv(world.at[1], &got, 1, 0, 9, NULL, NULL));
    assert_int_equal(got, 'w');
    close_all(&first);
    close_all(&second);
}

static void subgroups_that_overlap_form_at_once(void **state)
{
    (void)state;
    errand calls[2][RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        for (int side = 0; side < 2; side++) {
            int first = (rank + RANKS - side) % RANKS;
            calls[side][rank] = (errand){.call = call_subgroup,
                                         .comm = world.at[rank],
                                         .members = {2, {first, (first + 1) % RANKS}}};
            errand_start(&calls[side][rank]);
        }
    }
    for (int first = 0; first < RANKS; first++) {
        int second = (first + 1) % RANKS;
        assert_outcome(errand_join(&calls[0][first]), COVEY_OK, "");
        assert_outcome(errand_join(&calls[1][second]), COVEY_OK, "");
        family pair = {0};
        pair.at[first] = calls[0][first].child;
        pair.at[second] = calls[1][second].child;
        assert_members(pair, (lineup){2, {first, second}});
        assert_sums(pair, 10);
        close_all(&pair);
    }
}

static void calls_with_one_list_match_in_order(void **state)
{
    (void)state;
    const lineup both = {2, {0, 2}};
    errand early[2];
    for (size_t i = 0; i < 2; i++) {
        early[i] = (errand){.call = call_subgroup, .comm = world.at[0], .members = both};
        errand_start(&early[i]);
        await_requests(world.at[0], i + 1);
    }
    family pairs[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        assert_ok(covey_subgroup(world.at[2], both.ranks, 2, &pairs[i].at[2]));
        assert_outcome(errand_join(&early[i]), COVEY_OK, "");
        pairs[i].at[0] = early[i].child;
        assert_members(pairs[i], both);
    }
    assert_int_not_equal(covey_comm_id(pairs[0].at[0]), covey_comm_id(pairs[1].at[0]));
    close_all(&pairs[0]);
    close_all(&pairs[1]);
}

/* ---- Overlap --------------------------------------------------------------------------------- */

#define COMMS 4
#define ROUNDS 500
#define DEPTH 8

typedef struct step {
    covey_request *requests[3];
    uint64_t sums[200], sent, received;
} step;

typedef struct crowd {
    family comms[COMMS];
    bool crossed[RANKS];
} crowd;

static uint64_t mark(const covey_comm *comm, int rank, int round)
{
    return cv_hash_word(covey_comm_id(comm), (uint64_t)round * RANKS + (uint64_t)rank);
}

static size_t count_in(int round)
{
    return round % 10 == 0 ? 200 : 1 + (size_t)round % 4;
}

static covey_status start_step(step *next, covey_comm *comm, int round)
{
    int rank = covey_rank(comm), size = covey_size(comm);
    next->sent = mark(comm, rank, round);
    for (size_t i = 0; i < count_in(round); i++)
        next->sums[i] = next->sent + i;
    covey_status status = covey_allreduce(comm, next->sums, next->sums, count_in(round), COVEY_U64,
                                          COVEY_SUM, &next->requests[0]);
    if (status == COVEY_OK)
        status = covey_send(comm, &next->sent, 8, (rank + 1) % size, 0, &next->requests[1]);
    if (status == COVEY_OK)
        status = covey_recv(comm, &next->received, 8, (rank + size - 1) % size, 0, NULL,
                            &next->requests[2]);
    return status;
}

static bool is_exact(const step *ended, const covey_comm *comm, int round)
{
    int rank = covey_rank(comm), size = covey_size(comm);
    uint64_t sum = 0;
    for (int other = 0; other < size; other++)
        sum += mark(comm, other, round);
    bool exact = ended->received == mark(comm, (rank + size - 1) % size, round);
    for (size_t i = 0; i < count_in(round); i++)
        exact &= ended->sums[i] == sum + i * (size_t)size;
    return exact;
}

/* Each rank visits the communicators in an order of its own, with DEPTH rounds in flight. */
static covey_status overlap(covey_comm *own, void *context)
{
    crowd *all = context;
    int rank = covey_rank(own);
    step(*steps)[COMMS] = allocate(DEPTH * sizeof *steps);
    covey_status status = COVEY_OK;
    for (int round = 0; round < ROUNDS + DEPTH && status == COVEY_OK; round++) {
        for (int turn = 0; turn < COMMS && status == COVEY_OK; turn++) {
            int which = (turn + rank + round) % COMMS;
            covey_comm *comm = all->comms[which].at[rank];
            step *slot = &steps[round % DEPTH][which];
            if (round >= DEPTH && (status = covey_wait_all(slot->requests, 3)) == COVEY_OK)
                all->crossed[rank] |= !is_exact(slot, comm, round - DEPTH);
            if (round < ROUNDS && status == COVEY_OK)
                status = start_step(slot, comm, round);
        }
    }
    if (status == COVEY_OK)
        free(steps);
    return status;
}

static void nothing_crosses_over_among_2000_collectives_and_messages(void **state)
{
    (void)state;
    crowd all = {
        .comms = {world, duplicate_all(world), split_all(world, (int[]){0, 1, 0, 1, 0, 1}, NULL)}};
    all.comms[3] = split_all(all.comms[1], (int[]){0, 0, 0, 0, 1, 1}, (int[]){3, 2, 1, 0, 1, 0});
    job_run(&team, overlap, &all);
    for (int rank = 0; rank < RANKS; rank++)
        assert_false(all.crossed[rank]);
    for (int which = 1; which < COMMS; which++)
        close_all(&all.comms[which]);
}

/* ---- Ids ------------------------------------------------------------------------------------- */

#define IDS 6

static void derive_ids(const placement *place, uint64_t ids[IDS])
{
    job run = job_open(place, 3, "");
    const lineup pair = {2, {2, 0}};
    family comms[IDS] = {family_of(&run)};
    comms[1] = duplicate_all(comms[0]);
    comms[2] = duplicate_all(comms[0]);
    comms[3] = split_all(comms[1], (int[]){4, 5, 4}, NULL);
    comms[4] = subgroup_all(comms[0], pair);
    comms[5] = subgroup_all(comms[0], pair);
    for (int i = 0; i < IDS; i++) {
        ids[i] = covey_comm_id(comms[i].at[0]);
        assert_int_equal(covey_comm_id(comms[i].at[2]), ids[i]);
        close_all(&comms[i]);
    }
}

static void ids_differ_from_each_other_but_not_between_runs(void **state)
{
    (void)state;
    uint64_t first[IDS], second[IDS];
    derive_ids(&on_shm, first);
    derive_ids(&on_tcp, second);
    assert_memory_equal(first, second, sizeof first);
    for (int i = 0; i < IDS; i++) {
        for (int j = 0; j < i; j++)
            assert_int_not_equal(first[i], first[j]);
    }
}

static void a_group_of_one_derives_too(void **state)
{
    (void)state;
    family one = {0};
    assert_ok(covey_init(NULL, &one.at[0]));
    family copy = duplicate_all(one), self = subgroup_all(copy, (lineup){1, {0}});
    assert_null(split_all(one, (int[]){NONE}, NULL).at[0]);
    close_all(&one);
    close_all(&copy);
    assert_sums(self, 5);
    close_all(&self);
}

int main(void)
{
    const struct CMUnitTest placed[] = {
        cmocka_unit_test_setup(a_split_orders_by_key_and_then_as_the_parent, form),
        cmocka_unit_test_setup(each_kind_nests_and_outlives_its_parent, form),
        cmocka_unit_test_setup(requests_derive_among_other_collectives, form),
        cmocka_unit_test_setup(a_cancelled_subgroup_fails_those_who_came_and_can_be_retried, form),
        cmocka_unit_test_setup(tags_belong_to_one_communicator, form),
        cmocka_unit_test_setup(subgroups_that_overlap_form_at_once, form),
        cmocka_unit_test_setup(calls_with_one_list_match_in_order, form),
        cmocka_unit_test_setup(nothing_crosses_over_among_2000_collectives_and_messages, form),
    };
    const struct CMUnitTest once[] = {
        cmocka_unit_test(ids_differ_from_each_other_but_not_between_runs),
        cmocka_unit_test(a_request_to_derive_ends_with_a_cancel_or_a_close),
        cmocka_unit_test(a_group_of_one_derives_too),
    };
    forget_environment();
    int failed = run_on_each_placement(placed, LENGTH(placed));
    job_close(&team);
    return failed + cmocka_run_group_tests(once, NULL, NULL);
}
