/* Which receive gets which message: tags, order, wildcards and probes. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "api/comm.h"
#include "messages/rig.h"

static void await_arrival(covey_comm *comm, int peer, uint64_t tag)
{
    assert_ok(covey_probe(comm, peer, tag, NULL, NULL));
}

static void assert_nothing_waits(covey_comm *comm)
{
    covey_envelope found = {.peer = 0};
    assert_ok(covey_try_probe(comm, COVEY_ANY_PEER, COVEY_ANY_TAG, &found));
    assert_int_equal(found.peer, COVEY_NO_PEER);
}

static void a_small_message_keeps_its_place_behind_a_large_one(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    const uint64_t tags[] = {5, COVEY_ANY_TAG};
    for (size_t i = 0; i < CV_COUNT_OF(tags); i++) {
        sent large = send_noise(ranks[1], LARGE, 1, 0, 5);
        assert_ok(sent_wait(send_noise(ranks[1], 9, 2, 0, 5)));
        assert_int_equal(expect_noise(ranks[0], LARGE, 1, 1, tags[i]).tag, 5);
        expect_noise(ranks[0], 9, 2, 1, tags[i]);
        assert_ok(sent_wait(large));
    }
}

static void hundreds_unread_on_one_tag_block_no_other(void **state)
{
    enum {
        UNREAD = 300,
        BYTES = 8000
    };
    covey_comm **ranks = ((job *)*state)->ranks;
    sent pile[UNREAD];
    for (uint64_t i = 0; i < UNREAD; i++)
        pile[i] = send_noise(ranks[1], BYTES, i, 0, 1);
    sent later = send_noise(ranks[1], LARGE, 7, 0, COVEY_TAG_MAX);
    expect_noise(ranks[0], LARGE, 7, COVEY_ANY_PEER, COVEY_TAG_MAX);
    assert_ok(sent_wait(later));
    for (uint64_t i = 0; i < UNREAD; i++) {
        expect_noise(ranks[0], BYTES, i, i % 2 ? 1 : COVEY_ANY_PEER, i % 3 ? 1 : COVEY_ANY_TAG);
        assert_ok(sent_wait(pile[i]));
    }
}

static void the_earliest_receive_wins(void **state)
{
    enum {
        COUNT = 24
    };
    covey_comm **ranks = ((job *)*state)->ranks;
    rng generator = {.seed = 1};
    int got[COUNT];
    covey_envelope envelopes[COUNT];
    covey_request *requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        int peer = rng_below(&generator, 2) ? 2 : COVEY_ANY_PEER;
        uint64_t tag = rng_below(&generator, 2) ? 8 : COVEY_ANY_TAG;
        assert_ok(
            covey_recv(ranks[0], &got[i], sizeof *got, peer, tag, &envelopes[i], &requests[i]));
    }
    for (int i = 0; i < COUNT; i++)
        assert_ok(covey_send(ranks[2], &i, sizeof i, 0, 8, NULL));
    assert_ok(covey_wait_all(requests, COUNT));
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(got[i], i);
        assert_int_equal(envelopes[i].peer, 2);
        assert_int_equal(envelopes[i].tag, 8);
    }
}

static void a_wildcard_takes_the_earliest_message(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    const int senders[] = {2, 1, 2, 0, 1, 1, 2, 0};
    sent messages[CV_COUNT_OF(senders)];
    for (uint64_t i = 0; i < CV_COUNT_OF(senders); i++) {
        messages[i] = send_noise(ranks[senders[i]], i % 3 ? i : LARGE, i, 0, 100 - i);
        await_arrival(ranks[0], senders[i], 100 - i);
    }
    for (uint64_t i = 0; i < CV_COUNT_OF(senders); i++) {
        covey_envelope got =
            expect_noise(ranks[0], i % 3 ? i : LARGE, i, COVEY_ANY_PEER, COVEY_ANY_TAG);
        assert_int_equal(got.peer, senders[i]);
        assert_int_equal(got.tag, 100 - i);
        assert_ok(sent_wait(messages[i]));
    }
}

static void a_wildcard_takes_nothing_of_a_collective(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    covey_request *wildcard, *sums[RANKS];
    int32_t values[RANKS] = {1, 20, 300}, got;
    assert_ok(
        covey_recv(ranks[0], &got, sizeof got, COVEY_ANY_PEER, COVEY_ANY_TAG, NULL, &wildcard));
    for (int r = 0; r < RANKS; r++)
        assert_ok(
            covey_allreduce(ranks[r], &values[r], &values[r], 1, COVEY_I32, COVEY_SUM, &sums[r]));
    assert_ok(covey_wait_all(sums, RANKS));
    assert_int_equal(values[0], 321);
    assert_ok(covey_cancel(wildcard));
    assert_fails(covey_wait(wildcard), COVEY_ERR_ABORTED, "recv from any rank with any tag");
}

static void a_probe_describes_a_message_and_leaves_it(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    const size_t sizes[] = {0, 33, LARGE};
    for (size_t i = 0; i < CV_COUNT_OF(sizes); i++) {
        covey_envelope found[3];
        covey_request *probes[2], *elsewhere;
        assert_nothing_waits(ranks[1]);
        assert_ok(covey_probe(ranks[1], 0, 4, NULL, &elsewhere));
        assert_ok(covey_probe(ranks[1], 2, 4, &found[0], &probes[0]));
        assert_ok(covey_probe(ranks[1], COVEY_ANY_PEER, COVEY_ANY_TAG, &found[1], &probes[1]));
        sent message = send_noise(ranks[2], sizes[i], i, 1, 4);
        assert_ok(covey_wait_all(probes, 2));
        assert_ok(covey_try_probe(ranks[1], 2, 5, &found[2]));
        assert_int_equal(found[2].peer, COVEY_NO_PEER);
        assert_ok(covey_try_probe(ranks[1], COVEY_ANY_PEER, 4, &found[2]));
        for (int k = 0; k < 3; k++) {
            assert_int_equal(found[k].peer, 2);
            assert_int_equal(found[k].tag, 4);
            assert_int_equal(found[k].bytes, sizes[i]);
        }
        expect_noise(ranks[1], sizes[i], i, 2, 4);
        assert_ok(sent_wait(message));
        assert_ok(covey_cancel(elsewhere));
        assert_fails(covey_wait(elsewhere), COVEY_ERR_ABORTED, "probe for rank 0 with tag 4");
    }
}

static void a_wildcard_outlasts_all_but_the_last_rank(void **state)
{
    job team = job_open(((job *)*state)->link, RANKS);
    covey_request *first, *second, *probe;
    covey_envelope found;
    int got = 0, value = 7;
    assert_ok(covey_recv(team.ranks[0], &got, sizeof got, COVEY_ANY_PEER, 1, NULL, &first));
    assert_ok(covey_recv(team.ranks[0], NULL, 0, COVEY_ANY_PEER, 1, NULL, &second));
    assert_ok(covey_probe(team.ranks[0], 1, 1, NULL, &probe));
    job_close_rank(&team, 1);
    assert_fails(covey_wait(probe), COVEY_ERR_PEER_LOST, "rank 1");
    assert_nothing_waits(team.ranks[0]);

    assert_ok(covey_send(team.ranks[2], &value, sizeof value, 0, 1, NULL));
    assert_ok(sent_wait(send_noise(team.ranks[2], 5, 5, 0, 2)));
    job_close_rank(&team, 2);
    assert_ok(covey_wait(first));
    assert_int_equal(got, 7);
    assert_fails(covey_wait(second), COVEY_ERR_PEER_LOST, "every other rank has left");
    expect_noise(team.ranks[0], 5, 5, COVEY_ANY_PEER, COVEY_ANY_TAG);
    assert_fails(covey_try_probe(team.ranks[0], COVEY_ANY_PEER, 1, &found), COVEY_ERR_PEER_LOST,
                 "has left");
    job_close(&team);
}

/* Rank 0 reaches the verdict that a death or a silence would lead it to. */
static void a_wildcard_fails_once_a_rank_is_lost(void **state)
{
    job team = job_open(((job *)*state)->link, RANKS);
    covey_request *receive;
    assert_ok(covey_recv(team.ranks[0], NULL, 0, COVEY_ANY_PEER, 1, NULL, &receive));
    assert_ok(sent_wait(send_noise(team.ranks[2], 5, 5, 0, 2)));
    await_arrival(team.ranks[0], 2, 2);
    cv_runtime *runtime = team.ranks[0]->runtime;
    cv_driver_enter(&runtime->driver);
    cv_peer_unreachable(runtime->job.engine.peer_at[2], "was unplugged");
    cv_driver_leave(&runtime->driver);

    assert_fails(covey_wait(receive), COVEY_ERR_PEER_LOST, "was unplugged");
    assert_int_equal(covey_last_error_rank(), 2);
    expect_noise(team.ranks[0], 5, 5, COVEY_ANY_PEER, 2);
    assert_fails(covey_probe(team.ranks[0], COVEY_ANY_PEER, 1, NULL, NULL), COVEY_ERR_PEER_LOST,
                 "rank 2");
    for (int rank = 0; rank < RANKS; rank++)
        covey_close(team.ranks[rank]);
}

static void a_message_that_can_never_come_holds_up_only_its_senders(void **state)
{
    job team = job_open(((job *)*state)->link, RANKS);
    sent doomed = send_noise(team.ranks[2], LARGE, 1, 0, 1);
    assert_ok(sent_wait(send_noise(team.ranks[2], 5, 2, 0, 2)));
    await_arrival(team.ranks[0], 2, 2);
    assert_ok(sent_wait(send_noise(team.ranks[1], 5, 3, 0, 1)));
    await_arrival(team.ranks[0], 1, 1);
    cv_runtime *runtime = team.ranks[0]->runtime;
    cv_driver_enter(&runtime->driver);
    cv_peer_unreachable(runtime->job.engine.peer_at[2], "was unplugged");
    cv_driver_leave(&runtime->driver);

    assert_int_equal(expect_noise(team.ranks[0], 5, 3, COVEY_ANY_PEER, COVEY_ANY_TAG).peer, 1);
    assert_fails(covey_recv(team.ranks[0], NULL, 0, COVEY_ANY_PEER, COVEY_ANY_TAG, NULL, NULL),
                 COVEY_ERR_PEER_LOST, "was unplugged");
    expect_noise(team.ranks[0], 5, 2, COVEY_ANY_PEER, 2);
    for (int rank = 0; rank < RANKS; rank++)
        covey_close(team.ranks[rank]);
    assert_int_not_equal(sent_wait(doomed), COVEY_OK);
}

static void a_wildcard_fails_with_its_own_rank(void **state)
{
    (void)state;
    covey_comm *alone;
    assert_ok(covey_init_local(NULL, 1, &alone));
    covey_request *receive;
    covey_envelope found;
    assert_ok(covey_recv(alone, NULL, 0, COVEY_ANY_PEER, 1, NULL, &receive));
    cv_runtime *runtime = alone->runtime;
    cv_error why;
    cv_error_set(&why, COVEY_ERR_EVICTED, 0, "it was given up");
    cv_driver_enter(&runtime->driver);
    cv_engine_fail(&runtime->job.engine, &why);
    cv_driver_leave(&runtime->driver);

    assert_fails(covey_try_probe(alone, COVEY_ANY_PEER, 1, &found), COVEY_ERR_EVICTED, "given up");
    assert_fails(covey_wait(receive), COVEY_ERR_EVICTED, "given up");
    covey_close(alone);
}

/* Ranks 2 and 0 of the world, in that order. */
static void *join_pair(void *world)
{
    covey_comm *pair = NULL;
    covey_subgroup(world, (int[]){2, 0}, 2, &pair);
    return pair;
}

static void a_derived_communicator_has_its_own_messages_and_ranks(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    pthread_t thread;
    void *first;
    assert_int_equal(pthread_create(&thread, NULL, join_pair, ranks[2]), 0);
    covey_comm *second = join_pair(ranks[0]);
    pthread_join(thread, &first);
    assert_true(first && second);

    assert_ok(sent_wait(send_noise(ranks[2], 7, 1, 0, 1)));
    await_arrival(ranks[0], 2, 1);
    assert_nothing_waits(second);
    assert_ok(sent_wait(send_noise(first, 9, 2, 1, 1)));
    assert_int_equal(expect_noise(second, 9, 2, COVEY_ANY_PEER, COVEY_ANY_TAG).peer, 0);
    assert_int_equal(expect_noise(ranks[0], 7, 1, COVEY_ANY_PEER, COVEY_ANY_TAG).peer, 2);

    assert_ok(covey_send(first, "x", 1, 1, 1, NULL));
    assert_fails(covey_recv(second, NULL, 0, 0, 1, NULL, NULL), COVEY_ERR_TRUNCATED, "from rank 0");
    assert_int_equal(covey_last_error_rank(), 2);
    assert_ok(covey_set_late_timeout(second, 0.01));
    assert_fails(covey_probe(second, 0, 1, NULL, NULL), COVEY_ERR_TIMEOUT, " s for rank 2 (");
    assert_int_equal(covey_last_error_rank(), 2);
    assert_fails(covey_probe(second, COVEY_ANY_PEER, 1, NULL, NULL), COVEY_ERR_TIMEOUT, "any rank");

    covey_request *probe, *wildcard;
    assert_ok(covey_set_late_timeout(second, 60));
    assert_ok(covey_probe(second, 0, 1, NULL, &probe));
    assert_ok(covey_recv(second, NULL, 0, COVEY_ANY_PEER, 1, NULL, &wildcard));
    assert_ok(covey_close(first));
    assert_fails(covey_wait(probe), COVEY_ERR_PEER_LOST, "rank 2 (");
    assert_fails(covey_wait(wildcard), COVEY_ERR_PEER_LOST, "every other rank has left");
    assert_ok(covey_close(second));
}

/* ---- Threads --------------------------------------------------------------------------------- */

enum {
    THREADS = 4,
    EACH = 60
};

typedef struct worker {
    pthread_t thread;
    covey_comm *comm;
    uint64_t first_tag;
    atomic_int *seen;
    int failures;
} worker;

static size_t size_for(uint64_t tag)
{
    return tag % 7 ? tag * 13 : 40000 + tag;
}

static void *produce(void *argument)
{
    worker *self = argument;
    for (uint64_t tag = self->first_tag; tag < self->first_tag + EACH; tag++) {
        uint8_t *data = noise(size_for(tag), tag);
        self->failures += covey_send(self->comm, data, size_for(tag), 0, tag, NULL) != COVEY_OK;
        free(data);
    }
    return NULL;
}

static void *consume(void *argument)
{
    worker *self = argument;
    for (int i = 0; i < EACH; i++) {
        void *data;
        covey_envelope got;
        if (covey_recv_pooled(self->comm, &data, SIZE_MAX, COVEY_ANY_PEER, COVEY_ANY_TAG, &got,
                              NULL) == COVEY_OK &&
            got.tag / EACH < THREADS && got.bytes == size_for(got.tag) &&
            is_noise(data, got.bytes, got.tag))
            self->seen[got.tag]++;
        covey_release(data);
    }
    return NULL;
}

static void threads_share_out_every_message_once(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    atomic_int seen[THREADS * EACH] = {0};
    worker producers[THREADS], consumers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        producers[i] = (worker){.comm = ranks[i % RANKS], .first_tag = (uint64_t)i * EACH};
        consumers[i] = (worker){.comm = ranks[0], .seen = seen};
        assert_int_equal(pthread_create(&producers[i].thread, NULL, produce, &producers[i]), 0);
        assert_int_equal(pthread_create(&consumers[i].thread, NULL, consume, &consumers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(producers[i].thread, NULL);
        pthread_join(consumers[i].thread, NULL);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(producers[i].failures, 0);
    for (size_t tag = 0; tag < CV_COUNT_OF(seen); tag++)
        assert_int_equal(seen[tag], 1);
    assert_nothing_waits(ranks[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_message_keeps_its_place_behind_a_large_one),
        cmocka_unit_test(hundreds_unread_on_one_tag_block_no_other),
        cmocka_unit_test(the_earliest_receive_wins),
        cmocka_unit_test(a_wildcard_takes_the_earliest_message),
        cmocka_unit_test(a_wildcard_takes_nothing_of_a_collective),
        cmocka_unit_test(a_probe_describes_a_message_and_leaves_it),
        cmocka_unit_test(a_wildcard_outlasts_all_but_the_last_rank),
        cmocka_unit_test(a_wildcard_fails_once_a_rank_is_lost),
        cmocka_unit_test(a_message_that_can_never_come_holds_up_only_its_senders),
        cmocka_unit_test(a_wildcard_fails_with_its_own_rank),
        cmocka_unit_test(a_derived_communicator_has_its_own_messages_and_ranks),
        cmocka_unit_test(threads_share_out_every_message_once),
    };
    return run_on_each_link(tests, CV_COUNT_OF(tests));
}
