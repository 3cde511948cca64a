/* covey_abort, and covey_close of one communicator among several. */
#include <stdlib.h>

#include "api/comm.h"
#include "groups/family.h"
#include "member/news.h"

#define RANKS 4
#define LARGE MIB

static job team;
static family world;

static int form(void **state)
{
    if (team.place != *state) {
        job_close(&team);
        team = job_open(*state, RANKS, "");
        world = family_of(&team);
    }
    return 0;
}

static family reverse(family parent)
{
    return split_all(parent, (int[RANKS]){0}, (int[]){3, 2, 1, 0});
}

/* It frees the buffer as soon as the call returns, so that a sanitizer sees any later use. */
static covey_status call_allreduce(errand *given)
{
    uint8_t *data = allocate(LARGE);
    covey_status status =
        covey_allreduce(given->comm, data, data, LARGE, COVEY_U8, COVEY_SUM, NULL);
    free(data);
    return status;
}

static covey_status call_recv(errand *given)
{
    char byte;
    return covey_recv(given->comm, &byte, 1, given->peer, 0, NULL, NULL);
}

static void get_stuck(errand *given, size_t pending)
{
    errand_start(given);
    await_requests(given->comm, pending);
}

static void an_abort_frees_every_rank_of_it_and_of_its_descendants(void **state)
{
    (void)state;
    family aborted = reverse(world), sibling = duplicate_all(world);
    family between = duplicate_all(aborted),
           grandchild = subgroup_all(between, (lineup){2, {2, 3}});
    close_all(&between);
    close_one(&aborted, 0);
    family middle = subgroup_all(aborted, (lineup){3, {0, 1, 2}});

    errand stuck[] = {{.call = call_allreduce, .comm = middle.at[3]},
                      {.call = call_allreduce, .comm = middle.at[2]},
                      {.call = call_recv, .comm = grandchild.at[0], .peer = 0},
                      {.call = call_subgroup, .comm = aborted.at[1], .members = {2, {1, 2}}}};
    for (size_t i = 0; i < LENGTH(stuck); i++)
        get_stuck(&stuck[i], 1);
    covey_request *send;
    uint8_t *data = allocate(LARGE);
    assert_ok(covey_send(aborted.at[2], data, LARGE, 2, 0, &send));

    assert_ok(covey_abort(aborted.at[3]));
    for (size_t i = 0; i < LENGTH(stuck); i++)
        assert_blames(errand_join(&stuck[i]), COVEY_ERR_ABORTED, 3, "called covey_abort");
    assert_blames(outcome_of(covey_wait(send)), COVEY_ERR_ABORTED, 3, "(communicator ");
    free(data);

    covey_comm *child;
    assert_ok(covey_abort(aborted.at[2]));
    for (int rank = 1; rank < RANKS; rank++) {
        assert_blames(outcome_of(covey_barrier(middle.at[rank], NULL)), COVEY_ERR_ABORTED, 3, "");
        assert_fails(covey_send(aborted.at[rank], "", 1, 0, 0, NULL), COVEY_ERR_ABORTED, "rank 3");
        assert_fails(covey_duplicate(aborted.at[rank], &child), COVEY_ERR_ABORTED, "rank 3");
    }
    assert_sums(sibling, 1000);
    assert_sums(world, 1000);
    close_all(&aborted);
    close_all(&middle);
    close_all(&grandchild);
    close_all(&sibling);
}

static void an_abort_is_not_taken_for_the_close_that_follows_it(void **state)
{
    job run = job_open(*state, RANKS, "");
    family worlds = family_of(&run), copy = duplicate_all(worlds);
    errand stuck = {.call = call_recv, .comm = copy.at[0], .peer = 1};
    get_stuck(&stuck, 1);
    assert_ok(covey_abort(worlds.at[2]));
    close_one(&copy, 2);
    close_one(&worlds, 2);
    assert_blames(outcome_of(covey_barrier(worlds.at[1], NULL)), COVEY_ERR_ABORTED, 2, "");
    close_one(&worlds, 1);
    close_one(&copy, 1);
    assert_blames(errand_join(&stuck), COVEY_ERR_ABORTED, 2, "called covey_abort");
    close_all(&worlds);
    close_all(&copy);
}

static void a_close_ends_the_threads_on_it_and_no_others(void **state)
{
    (void)state;
    family copy = duplicate_all(world);
    errand bystander = {.call = call_recv, .comm = world.at[0], .peer = 1};
    errand stuck[] = {{.call = call_allreduce, .comm = copy.at[0]},
                      {.call = call_recv, .comm = copy.at[0], .peer = 2},
                      {.call = call_duplicate, .comm = copy.at[0]},
                      {.call = call_subgroup, .comm = copy.at[0], .members = {2, {0, 1}}}};
    get_stuck(&bystander, 1);
    for (size_t i = 0; i < LENGTH(stuck); i++)
        get_stuck(&stuck[i], i + 2);
    close_one(&copy, 0);
    for (size_t i = 0; i < LENGTH(stuck); i++) {
        assert_outcome(errand_join(&stuck[i]), COVEY_ERR_ABORTED, "was closed");
        assert_null(stuck[i].child);
    }
    assert_ok(covey_send(world.at[1], "", 1, 0, 0, NULL));
    assert_outcome(errand_join(&bystander), COVEY_OK, "");
    close_all(&copy);
}

static void a_close_fails_only_what_needs_that_rank(void **state)
{
    (void)state;
    const char *closed = "has closed the communicator";
    family back = reverse(world);
    covey_request *pending[4];
    covey_envelope envelope;
    uint8_t *data = allocate(LARGE), byte;
    assert_ok(covey_recv(back.at[0], &byte, 1, 0, 1, NULL, &pending[0]));
    assert_ok(covey_send(back.at[1], data, LARGE, 0, 1, &pending[1]));
    assert_ok(covey_barrier(back.at[2], &pending[2]));
    assert_ok(covey_probe(back.at[2], 0, 1, &envelope, &pending[3]));
    errand stuck = {.call = call_subgroup, .comm = back.at[1], .members = {2, {0, 2}}};
    get_stuck(&stuck, 2);
    assert_ok(covey_send(back.at[3], "z", 1, 3, 2, NULL));
    close_one(&back, 3);

    for (size_t i = 0; i < LENGTH(pending); i++)
        assert_blames(outcome_of(covey_wait(pending[i])), COVEY_ERR_PEER_LOST, 3, closed);
    assert_blames(errand_join(&stuck), COVEY_ERR_PEER_LOST, 3, closed);
    assert_fails(covey_send(back.at[0], "", 1, 0, 0, NULL), COVEY_ERR_PEER_LOST, closed);
    assert_fails(covey_barrier(back.at[0], NULL), COVEY_ERR_PEER_LOST, closed);
    assert_ok(covey_recv(back.at[0], &byte, 1, 0, 2, NULL, NULL));
    assert_int_equal(byte, 'z');
    assert_fails(covey_recv(back.at[0], &byte, 1, 0, 2, NULL, NULL), COVEY_ERR_PEER_LOST, closed);

    assert_ok(covey_send(back.at[1], "y", 1, 3, 0, NULL));
    assert_ok(covey_recv(back.at[0], &byte, 1, COVEY_ANY_PEER, 0, NULL, NULL));
    close_one(&back, 2);
    close_one(&back, 1);
    assert_fails(covey_recv(back.at[0], &byte, 1, COVEY_ANY_PEER, 0, NULL, NULL),
                 COVEY_ERR_PEER_LOST, "every other rank");
    assert_sums(world, 10);
    close_all(&back);
    free(data);
}

static covey_status work_and_close_at_once(covey_comm *own, void *context)
{
    uint8_t *data = ((uint8_t **)context)[covey_rank(own)];
    covey_status status = COVEY_OK;
    for (int round = 0; round < 12 && status == COVEY_OK; round++) {
        covey_comm *copy;
        int rank = covey_rank(own);
        if ((status = covey_duplicate(own, &copy)) != COVEY_OK)
            break;
        if (round % 3 == 0)
            status = covey_barrier(copy, NULL);
        else if (round % 3 == 1)
            status = covey_allreduce(copy, data, data, 100 * KIB, COVEY_U8, COVEY_SUM, NULL);
        else if (rank % 2 == 0)
            status = covey_send(copy, data, 100 * KIB, rank + 1, 0, NULL);
        else
            status = covey_recv(copy, data, 100 * KIB, rank - 1, 0, NULL, NULL);
        covey_close(copy);
    }
    return status;
}

static void a_close_does_not_overtake_the_work_before_it(void **state)
{
    (void)state;
    uint8_t *data[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        data[rank] = allocate(100 * KIB);
    job_run(&team, work_and_close_at_once, data);
    for (int rank = 0; rank < RANKS; rank++)
        free(data[rank]);
}

static void send_a_mebibyte(covey_comm *comm)
{
    static const uint8_t data[16 * KIB];
    for (int i = 0; i < 64; i++)
        assert_ok(covey_send(comm, data, sizeof data, 1, 0, NULL));
}

static void flush_from_0_to_1(void)
{
    uint8_t byte;
    assert_ok(covey_send(world.at[0], "", 1, 1, 0, NULL));
    assert_ok(covey_recv(world.at[1], &byte, 1, 0, 0, NULL, NULL));
}

/* Returns when rank 0 has any refund that rank 1 has made. */
static void settle(void)
{
    uint8_t byte;
    flush_from_0_to_1();
    assert_ok(covey_send(world.at[1], "", 1, 0, 0, NULL));
    assert_ok(covey_recv(world.at[0], &byte, 1, 1, 0, NULL, NULL));
}

/* A rank has credit for less than 2 MiB of small messages, beyond which a send waits. */
static void messages_for_a_closed_communicator_are_refunded(void **state)
{
    (void)state;
    for (int round = 0; round < 2; round++) {
        family unread = subgroup_all(world, (lineup){2, {0, 1}}), overtaken = duplicate_all(unread);
        send_a_mebibyte(unread.at[0]);
        flush_from_0_to_1();
        close_all(&unread);
        settle();

        /* While its lock is held, rank 1 reads nothing; so these arrive after its close. */
        cv_runtime *runtime = world.at[1]->runtime;
        cv_driver_enter(&runtime->driver);
        send_a_mebibyte(overtaken.at[0]);
        cv_job_close_group(&runtime->job, overtaken.at[1]->group);
        cv_driver_leave(&runtime->driver);
        close_all(&overtaken);
        settle();
    }
}

static void the_job_is_left_at_the_last_close(void **state)
{
    job run = job_open(*state, RANKS, "");
    family worlds = family_of(&run), copy = duplicate_all(worlds);
    family pairs = split_all(worlds, (int[]){0, 0, 1, 1}, NULL);
    close_one(&worlds, 0);
    assert_blames(outcome_of(covey_barrier(worlds.at[2], NULL)), COVEY_ERR_PEER_LOST, 0,
                  "has closed the communicator");
    close_all(&worlds);
    assert_sums(copy, 1000);
    close_one(&pairs, 3);
    assert_ok(covey_send(copy.at[3], "", 1, 0, 0, NULL));

    errand stuck = {.call = call_duplicate, .comm = copy.at[3]};
    get_stuck(&stuck, 1);
    close_one(&copy, 3);
    assert_outcome(errand_join(&stuck), COVEY_ERR_ABORTED, "was closed");
    assert_ok(call_recv(&(errand){.comm = copy.at[0], .peer = 3}));
    assert_blames(outcome_of(covey_barrier(copy.at[0], NULL)), COVEY_ERR_PEER_LOST, 3,
                  "left the job");
    close_one(&pairs, 2);
    assert_sums(pairs, 1000);
    close_all(&copy);
    close_all(&pairs);
}

/* Ranks 0 and 4 of nine are not each other's monitors, and have had no reason to meet. */
static void a_stranger_learns_of_a_close_when_it_asks(void **state)
{
    (void)state;
    job run = job_open(&on_shm, 9, "");
    family worlds = family_of(&run);
    family pair = {0}, keeper = subgroup_all(worlds, (lineup){1, {4}});
    char byte;
    close_one(&worlds, 4);
    assert_blames(outcome_of(covey_recv(worlds.at[0], &byte, 1, 4, 0, NULL, NULL)),
                  COVEY_ERR_PEER_LOST, 4, "has closed the communicator");
    assert_blames(outcome_of(covey_subgroup(worlds.at[8], (int[]){4, 8}, 2, &pair.at[8])),
                  COVEY_ERR_PEER_LOST, 4, "has closed the communicator");
    assert_blames(outcome_of(covey_barrier(worlds.at[7], NULL)), COVEY_ERR_PEER_LOST, 4, "");
    close_all(&worlds);
    close_all(&keeper);
}

int main(void)
{
    const struct CMUnitTest placed[] = {
        cmocka_unit_test_setup(an_abort_frees_every_rank_of_it_and_of_its_descendants, form),
        cmocka_unit_test(an_abort_is_not_taken_for_the_close_that_follows_it),
        cmocka_unit_test_setup(a_close_ends_the_threads_on_it_and_no_others, form),
        cmocka_unit_test_setup(a_close_fails_only_what_needs_that_rank, form),
        cmocka_unit_test_setup(a_close_does_not_overtake_the_work_before_it, form),
        cmocka_unit_test_setup(messages_for_a_closed_communicator_are_refunded, form),
        cmocka_unit_test(the_job_is_left_at_the_last_close),
    };
    const struct CMUnitTest once[] = {cmocka_unit_test(a_stranger_learns_of_a_close_when_it_asks)};
    forget_environment();
    int failed = run_on_each_placement(placed, LENGTH(placed));
    job_close(&team);
    return failed + cmocka_run_group_tests(once, NULL, NULL);
}
