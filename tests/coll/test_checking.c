/* Ranks that make different calls, and ranks that run ahead. */
#include <stdio.h>

#include "coll/trial.h"
#include "engine/feed.h"

#define RANKS 4

typedef enum difference {
    IN_COUNT,
    IN_LONG_COUNT, /* by enough for other algorithms */
    IN_DTYPE,
    IN_OP,
    IN_ROOT,
    IN_KIND,
    DIFFERENCES
} difference;

typedef struct quarrel {
    covey_comm *comm;
    attempt *made;
    covey_request *call, *barrier;
} quarrel;

/* Returns false if the collective has no such argument. */
static bool make_different(trial *call, difference how, int rank)
{
    if ((how == IN_OP && !verb_reduces(call->verb)) ||
        (how == IN_ROOT && !verb_is_rooted(call->verb)))
        return false;
    size_t more = how == IN_COUNT ? 1 : how == IN_LONG_COUNT ? 200 : 0;
    call->count += more;
    call->counts[call->verb == ALLTOALLV ? rank : 0][(rank + 1) % RANKS] += more;
    call->dtype = how == IN_DTYPE ? COVEY_U64 : call->dtype;
    call->op = how == IN_OP ? COVEY_BXOR : call->op;
    call->root = how == IN_ROOT ? RANKS - 1 : call->root;
    call->verb = how == IN_KIND ? (call->verb + 1) % VERBS : call->verb;
    /* Other data, so that any use of it shows. In an alltoallv, the other pairs do match. */
    call->seed += call->verb != ALLTOALLV || more == 0;
    return true;
}

static bool ends_well(const quarrel *one, char *fault, size_t capacity)
{
    covey_status first = covey_wait(one->call);
    bool right = first == COVEY_OK ? attempt_is_right(one->made) : first == COVEY_ERR_MISMATCH;
    covey_status second = covey_wait(one->barrier);
    if (right && second == COVEY_ERR_MISMATCH)
        return true;
    snprintf(fault, capacity, "%s gave %s, then the barrier %s: %s",
             verb_names[one->made->call.verb], covey_status_name(first), covey_status_name(second),
             covey_last_error());
    return false;
}

/* All at once, each on a communicator of its own, since some take heartbeats to show. */
static bool quarrel_in_every_way(covey_comm *world, const void *context, char *fault,
                                 size_t capacity)
{
    (void)context;
    quarrel all[VERBS * DIFFERENCES];
    int rank = covey_rank(world), count = 0;
    bool right = true;
    for (int i = 0; i < VERBS * DIFFERENCES; i++) {
        trial call = trial_plain((verb)(i / DIFFERENCES), RANKS, 3), odd = call;
        int odd_rank = (i + i / DIFFERENCES) % RANKS;
        if (!make_different(&odd, (difference)(i % DIFFERENCES), odd_rank))
            continue;
        right &= covey_duplicate(world, &all[count].comm) == COVEY_OK;
        all[count++].made = attempt_prepare(rank == odd_rank ? &odd : &call, rank);
    }
    for (quarrel *one = all; one < all + count; one++) {
        right &= attempt_start(one->made, one->comm, &one->call) == COVEY_OK;
        right &= covey_barrier(one->comm, &one->barrier) == COVEY_OK;
    }
    for (quarrel *one = all; one < all + count; one++)
        right &= ends_well(one, fault, capacity);
    right &= covey_barrier(world, NULL) == COVEY_OK;
    for (quarrel *one = all; one < all + count; one++) {
        covey_close(one->comm);
        attempt_free(one->made);
    }
    return right;
}

static void every_mismatch_surfaces_and_gives_no_wrong_data(void **state)
{
    cluster team = cluster_open(*state, "segment=256");
    cluster_run(&team, quarrel_in_every_way, NULL);
    cluster_close(&team);
}

/* Starts the calls, and gives what `rank` gets. */
static outcome outcome_for(const char *hosts, const trial *calls, int rank)
{
    cluster team = cluster_open(hosts, "segment=256");
    attempt *made[MOST_MEMBERS] = {0};
    covey_request *requests[MOST_MEMBERS] = {0};
    for (int i = team.size - 1; i >= 0; i--) {
        made[i] = attempt_prepare(&calls[i], i);
        assert_ok(attempt_start(made[i], team.ranks[i], &requests[i]));
    }
    outcome got = outcome_of(covey_wait(requests[rank]));
    cluster_close(&team);
    for (int i = 0; i < team.size; i++) {
        if (i != rank)
            covey_wait(requests[i]);
        attempt_free(made[i]);
    }
    return got;
}

/* Each block is one slice. Senders that had to wait could learn of it first, by a heartbeat. */
static void the_board_names_every_party(void **state)
{
    (void)state;
    trial calls[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        calls[rank] = trial_plain(GATHER, RANKS, rank == 3 ? 10 : 12);
    outcome got = outcome_for("aaaa", calls, 0);
    assert_outcome(got, COVEY_ERR_MISMATCH,
                   "gather #1 mismatch: rank 3 passed count=10, ranks 0-2 passed count=12");
    assert_int_equal(got.blamed, 3);

    for (int rank = 0; rank < RANKS; rank++)
        calls[rank] = trial_plain(GATHERV, RANKS, 2);
    calls[1].counts[0][3] = 0;
    assert_outcome(outcome_for("aaaa", calls, 0), COVEY_ERR_MISMATCH,
                   ", ranks 0,2-3 passed counts with checksum");
}

static void alltoallv_compares_lengths_in_pairs(void **state)
{
    (void)state;
    /* A slice is 64 elements. */
    static const size_t pairs[][2] = {{0, 1}, {1, 0}, {128, 64}, {64, 128}, {200, 2}};
    for (size_t i = 0; i < 2 * LENGTH(pairs); i++) {
        trial calls[2] = {trial_plain(ALLTOALLV, 2, 1), trial_plain(ALLTOALLV, 2, 1)};
        calls[0].counts[0][1] = pairs[i / 2][0];
        calls[1].counts[0][1] = pairs[i / 2][1];
        assert_outcome(outcome_for(i % 2 ? "ab" : "aa", calls, 1), COVEY_ERR_MISMATCH,
                       "alltoallv #1 mismatch: rank 0 sen");
    }
}

/* Rank 0 only sends, and is many calls on before rank 1 waits for it in vain. */
static void a_rank_finds_out_that_its_peer_has_gone_on(void **state)
{
    cluster team = cluster_open(*state, "");
    uint32_t value = 7;
    for (int i = 0; i < 20; i++)
        assert_ok(covey_gather(team.ranks[0], &value, NULL, 1, COVEY_U32, 2, NULL));
    assert_ok(covey_gather(team.ranks[1], &value, NULL, 1, COVEY_U32, 2, NULL));
    assert_fails(covey_broadcast(team.ranks[1], &value, 1, COVEY_U32, 0, NULL), COVEY_ERR_MISMATCH,
                 "broadcast #2 mismatch: rank 0 ");
    assert_fails(covey_barrier(team.ranks[0], NULL), COVEY_ERR_MISMATCH, "mismatch");
    cluster_close(&team);
}

static void a_root_runs_ahead_but_not_without_end(void **state)
{
    (void)state;
    cluster team = cluster_open("aa", "");
    covey_request *stuck = NULL;
    uint32_t sent = 0;
    for (int done;; sent++) {
        assert_true(sent <= CV_FEED_ROUNDS);
        assert_ok(covey_broadcast(team.ranks[0], &sent, 1, COVEY_U32, 0, &stuck));
        assert_ok(covey_test(stuck, &done));
        if (!done)
            break;
    }
    assert_true(sent >= CV_FEED_ROUNDS / 2);
    for (uint32_t i = 0, got; i <= sent; i++) {
        assert_ok(covey_broadcast(team.ranks[1], &got, 1, COVEY_U32, 0, NULL));
        assert_int_equal(got, i);
    }
    assert_ok(covey_wait(stuck));
    cluster_close(&team);
}

static void a_root_may_close_before_its_data_is_read(void **state)
{
    cluster team = cluster_open(*state, "");
    for (uint32_t i = 0; i < 10; i++)
        assert_ok(covey_broadcast(team.ranks[0], &i, 1, COVEY_U32, 0, NULL));
    assert_ok(covey_close(team.ranks[0]));
    team.ranks[0] = NULL;
    uint32_t got;
    for (uint32_t i = 0; i < 10; i++) {
        assert_ok(covey_broadcast(team.ranks[1], &got, 1, COVEY_U32, 0, NULL));
        assert_int_equal(got, i);
    }
    assert_fails(covey_broadcast(team.ranks[1], &got, 1, COVEY_U32, 0, NULL), COVEY_ERR_PEER_LOST,
                 "rank 0");
    cluster_close(&team);
}

/* Leaves each rank with a duplicate of the world. */
static bool duplicate(covey_comm *world, const void *context, char *fault, size_t capacity)
{
    covey_comm **copies = *(covey_comm * *const *)context;
    covey_status status = covey_duplicate(world, &copies[covey_rank(world)]);
    snprintf(fault, capacity, "%s", covey_last_error());
    return status == COVEY_OK;
}

/* Rank 0 stays in the job, but has no more to say of this communicator. */
static void a_rank_finds_out_that_its_peer_has_gone_on_and_closed(void **state)
{
    cluster team = cluster_open(*state, "late_timeout=20");
    covey_comm *copies[3], **where = copies;
    cluster_run(&team, duplicate, &where);
    uint32_t value = 7;
    for (int i = 0; i < 3; i++)
        assert_ok(covey_gather(copies[0], &value, NULL, 1, COVEY_U32, 2, NULL));
    assert_ok(covey_close(copies[0]));
    assert_ok(covey_send(team.ranks[0], NULL, 0, 1, 0, NULL));
    assert_ok(covey_recv(team.ranks[1], NULL, 0, 0, 0, NULL, NULL));
    assert_fails(covey_barrier(copies[1], NULL), COVEY_ERR_MISMATCH,
                 "barrier #1 mismatch: rank 0 has gone on");
    assert_ok(covey_close(copies[1]));
    assert_ok(covey_close(copies[2]));
    cluster_close(&team);
}

/* Between hosts, data of this length takes another lane than the news of the close. */
static void the_news_of_a_close_may_overtake_data(void **state)
{
    static uint32_t data[16 * 1024], got[LENGTH(data)];
    cluster team = cluster_open(*state, "");
    covey_comm *copies[2], **where = copies;
    cluster_run(&team, duplicate, &where);
    covey_request *request;
    data[LENGTH(data) - 1] = 7;
    assert_ok(covey_broadcast(copies[1], got, LENGTH(got), COVEY_U32, 0, &request));
    assert_ok(covey_broadcast(copies[0], data, LENGTH(data), COVEY_U32, 0, NULL));
    assert_ok(covey_close(copies[0]));
    assert_ok(covey_wait(request));
    assert_memory_equal(got, data, sizeof data);
    assert_ok(covey_close(copies[1]));
    cluster_close(&team);
}

/* Communicators share the credit between two ranks, and a sender needs no answer to these calls. */
static void running_ahead_with_no_data_leaves_credit_for_others(void **state)
{
    (void)state;
    cluster team = cluster_open("ab", "late_timeout=20");
    covey_comm *copies[2], **where = copies;
    cluster_run(&team, duplicate, &where);
    covey_request *stuck, *barrier;
    int calls = 0;
    for (int done = 1; done; calls++) {
        assert_true(calls < 1 << 16);
        assert_ok(covey_broadcast(copies[0], NULL, 0, COVEY_U32, 0, &stuck));
        assert_ok(covey_test(stuck, &done));
    }
    assert_ok(covey_barrier(team.ranks[0], &barrier));
    assert_ok(covey_barrier(team.ranks[1], NULL));
    assert_ok(covey_wait(barrier));
    while (calls-- > 0)
        assert_ok(covey_broadcast(copies[1], NULL, 0, COVEY_U32, 0, NULL));
    assert_ok(covey_close(copies[1]));
    assert_ok(covey_wait(stuck));
    assert_ok(covey_close(copies[0]));
    cluster_close(&team);
}

#define ON(hosts, test)                                                                            \
    {                                                                                              \
#test " on " hosts, test, NULL, NULL, hosts                                                \
    }

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        ON("aaaa", every_mismatch_surfaces_and_gives_no_wrong_data),
        ON("aabb", every_mismatch_surfaces_and_gives_no_wrong_data),
        ON("abcd", every_mismatch_surfaces_and_gives_no_wrong_data),
        cmocka_unit_test(the_board_names_every_party),
        cmocka_unit_test(alltoallv_compares_lengths_in_pairs),
        ON("aaa", a_rank_finds_out_that_its_peer_has_gone_on),
        ON("abc", a_rank_finds_out_that_its_peer_has_gone_on),
        cmocka_unit_test(a_root_runs_ahead_but_not_without_end),
        ON("aa", a_root_may_close_before_its_data_is_read),
        ON("ab", a_root_may_close_before_its_data_is_read),
        ON("aaa", a_rank_finds_out_that_its_peer_has_gone_on_and_closed),
        ON("abc", a_rank_finds_out_that_its_peer_has_gone_on_and_closed),
        ON("ab", the_news_of_a_close_may_overtake_data),
        cmocka_unit_test(running_ahead_with_no_data_leaves_credit_for_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
