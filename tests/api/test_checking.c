/* Ranks that disagree about a collective, refuse one, or skip one. */
#include <stdlib.h>

#include "api/batch.h"

#define RANKS 4
#define MOST_BYTES MIB

typedef struct call {
    const char *words; /* how an error describes it */
    size_t count;
    covey_dtype dtype;
    covey_op op;
    bool barrier;
} call;

static covey_request *start(covey_comm *comm, const call *what, void *data)
{
    covey_request *request;
    if (what->barrier)
        assert_ok(covey_barrier(comm, &request));
    else
        assert_ok(covey_allreduce(comm, data, data, what->count, what->dtype, what->op, &request));
    return request;
}

static void assert_messages_go_round(const job *team)
{
    for (int rank = 0; rank < team->size; rank++) {
        int next = (rank + 1) % team->size, got = -1;
        assert_ok(covey_send(team->ranks[rank], &rank, sizeof rank, next, 0, NULL));
        assert_ok(covey_recv(team->ranks[next], &got, sizeof got, rank, 0, NULL, NULL));
        assert_int_equal(got, rank);
    }
}

static void assert_mismatch(covey_status status, const call *usual, const call *odd)
{
    assert_fails(status, COVEY_ERR_MISMATCH, "#2 mismatch");
    assert_contains(covey_last_error(), usual->words);
    assert_contains(covey_last_error(), odd->words);
}

static void disagree(const placement *place, int odd_rank, call usual, call odd)
{
    job team = job_open(place, RANKS, "");
    job_barrier(&team);
    uint8_t *data[RANKS];
    covey_request *requests[RANKS], *queued[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        data[rank] = allocate(MOST_BYTES);
        requests[rank] = start(team.ranks[rank], rank == odd_rank ? &odd : &usual, data[rank]);
        assert_ok(covey_barrier(team.ranks[rank], &queued[rank]));
    }
    for (int rank = 0; rank < RANKS; rank++) {
        assert_mismatch(covey_wait(requests[rank]), &usual, &odd);
        free(data[rank]);
        assert_mismatch(covey_wait(queued[rank]), &usual, &odd);
        assert_mismatch(covey_barrier(team.ranks[rank], NULL), &usual, &odd);
    }
    assert_messages_go_round(&team);
    job_close(&team);
}

static void another_count_is_a_mismatch(void **state)
{
    const call usual = {"count=1024", 1024, COVEY_F32, COVEY_SUM, false};
    disagree(*state, 3, usual, (call){"rank 3 passed count=1000", 1000, .dtype = COVEY_F32});
    disagree(*state, 0, usual, (call){"rank 0 passed count=0", 0, .dtype = COVEY_F32});
}

/* The two run different algorithms, and may never hear from each other in them. */
static void a_far_different_count_is_a_mismatch(void **state)
{
    disagree(*state, 1, (call){"count=3", 3, .dtype = COVEY_F32},
             (call){"rank 1 passed count=250000", 250000, .dtype = COVEY_F32});
    disagree(*state, 2, (call){"count=250000", 250000, .dtype = COVEY_F32},
             (call){"rank 2 passed count=3", 3, .dtype = COVEY_F32});
}

static void another_type_is_a_mismatch(void **state)
{
    disagree(*state, 2, (call){"dtype=f32", 100, .dtype = COVEY_F32},
             (call){"rank 2 passed dtype=i32", 100, .dtype = COVEY_I32});
}

static void another_operation_is_a_mismatch(void **state)
{
    disagree(*state, 1, (call){"op=sum", 50000, COVEY_F32, .op = COVEY_SUM},
             (call){"rank 1 passed op=max", 50000, COVEY_F32, .op = COVEY_MAX});
}

static void another_collective_is_a_mismatch(void **state)
{
    disagree(*state, 0, (call){"called allreduce", 100, .dtype = COVEY_F32},
             (call){"rank 0 called barrier", .barrier = true});
    disagree(*state, 3, (call){"called barrier", .barrier = true},
             (call){"rank 3 called allreduce", 0, .dtype = COVEY_BOOL});
}

static void refuse(covey_comm *comm)
{
    float value = 0;
    assert_fails(covey_allreduce(comm, &value, &value, 1, COVEY_F32, COVEY_BXOR, NULL),
                 COVEY_ERR_ARGUMENT, "bxor");
}

static void a_refusal_on_every_rank_breaks_nothing(void **state)
{
    job team = job_open(*state, RANKS, "");
    for (int rank = 0; rank < RANKS; rank++) {
        refuse(team.ranks[rank]);
        refuse(team.ranks[rank]);
    }
    assert_job_reduces(&team);
    job_close(&team);
}

/* The refuser's next call is the very one that the others made, and must not be taken for it. */
static void a_refusal_on_one_rank_breaks_the_communicator(void **state)
{
    const call what = {.count = 1, .dtype = COVEY_F32};
    job team = job_open(*state, RANKS, "");
    refuse(team.ranks[2]);
    float values[RANKS] = {0};
    covey_request *requests[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        requests[rank] = start(team.ranks[rank], &what, &values[rank]);
    for (int rank = 0; rank < RANKS; rank++) {
        assert_fails(covey_wait(requests[rank]), COVEY_ERR_MISMATCH, "rank 2 passed bad arguments");
        assert_int_equal(covey_last_error_rank(), 2);
    }
    assert_messages_go_round(&team);
    job_close(&team);
}

/* Only rank 0 gives up, and the others learn of it. All placements wait out the limit together. */
static void a_rank_that_skips_a_call_is_named_with_its_last(void **state)
{
    (void)state;
    enum {
        SKIPPER = 3,
        MOST_PLACEMENTS = 8
    };
    job teams[MOST_PLACEMENTS];
    covey_request *requests[MOST_PLACEMENTS][SKIPPER];
    size_t count = 0;
    for (; placements[count]; count++) {
        job *team = &teams[count];
        *team = job_form(&(recipe){
            .place = placements[count], .size = RANKS, .own_settings = {"late_timeout=2s"}});
        assert_job_reduces(team);
        for (int rank = 0; rank < SKIPPER; rank++)
            assert_ok(covey_barrier(team->ranks[rank], &requests[count][rank]));
    }
    for (size_t i = 0; i < count; i++) {
        for (int rank = 0; rank < RANKS; rank++) {
            covey_status status = rank == SKIPPER ? covey_barrier(teams[i].ranks[rank], NULL)
                                                  : covey_wait(requests[i][rank]);
            /* Coming late, the skipper may find all that it needs before it hears the news. */
            if (rank == SKIPPER && status == COVEY_OK)
                status = covey_barrier(teams[i].ranks[rank], NULL);
            assert_fails(status, COVEY_ERR_TIMEOUT, "barrier #3 has waited");
            assert_contains(covey_last_error(), "for rank 3 (");
            assert_contains(covey_last_error(), "last finished allreduce #2");
            assert_int_equal(covey_last_error_rank(), SKIPPER);
        }
        job_close(&teams[i]);
    }
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest placed[] = {
        cmocka_unit_test(another_count_is_a_mismatch),
        cmocka_unit_test(a_far_different_count_is_a_mismatch),
        cmocka_unit_test(another_type_is_a_mismatch),
        cmocka_unit_test(another_operation_is_a_mismatch),
        cmocka_unit_test(another_collective_is_a_mismatch),
        cmocka_unit_test(a_refusal_on_every_rank_breaks_nothing),
        cmocka_unit_test(a_refusal_on_one_rank_breaks_the_communicator),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_that_skips_a_call_is_named_with_its_last),
    };
    return run_on_each_placement(placed, LENGTH(placed)) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
