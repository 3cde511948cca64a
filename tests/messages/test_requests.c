/* Testing, waiting for several, cancelling, callbacks, and the descriptor for an event loop. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "messages/rig.h"

static covey_request *await_empty(covey_comm *comm, int peer, uint64_t tag)
{
    covey_request *request;
    assert_ok(covey_recv(comm, NULL, 0, peer, tag, NULL, &request));
    return request;
}

static void send_empty(covey_comm *comm, int peer, uint64_t tag)
{
    assert_ok(covey_send(comm, NULL, 0, peer, tag, NULL));
}

static void a_test_gives_the_result_once_there_is_one(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    covey_request *request = await_empty(ranks[0], 1, 1);
    int done = 1;
    assert_ok(covey_test(request, &done));
    assert_false(done);
    assert_fails(covey_test(request, NULL), COVEY_ERR_ARGUMENT, "done is NULL");
    assert_ok(covey_send(ranks[1], "x", 1, 0, 1, NULL));
    covey_status status;
    while ((status = covey_test(request, &done)) == COVEY_OK && !done)
        sched_yield();
    assert_true(done);
    assert_fails(status, COVEY_ERR_TRUNCATED, "recv from rank 1");
}

static void waiting_for_all_gives_the_first_failure(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    covey_request *requests[] = {await_empty(ranks[0], 1, 1), NULL, await_empty(ranks[2], 1, 2),
                                 await_empty(ranks[0], 1, 3)};
    assert_ok(covey_cancel(requests[3]));
    assert_ok(covey_send(ranks[1], "x", 1, 2, 2, NULL));
    send_empty(ranks[1], 0, 1);
    assert_fails(covey_wait_all(requests, 4), COVEY_ERR_TRUNCATED, "tag 2");
    for (int i = 0; i < 4; i++)
        assert_null(requests[i]);
    assert_ok(covey_wait_all(NULL, 0));
    assert_fails(covey_wait_all(NULL, 1), COVEY_ERR_ARGUMENT, "requests is NULL");
}

static void waiting_for_any_gives_each_as_it_ends(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    const size_t order[] = {2, 0, 3, 1};
    covey_request *requests[4];
    size_t index;
    for (size_t i = 0; i < 4; i++)
        requests[i] = await_empty(ranks[0], 1, i);
    covey_request *mixed[] = {requests[0], await_empty(ranks[1], COVEY_NO_PEER, 0)};
    assert_fails(covey_wait_any(mixed, 2, &index), COVEY_ERR_ARGUMENT, "requests[1] is of another");
    assert_ok(covey_wait(mixed[1]));

    for (size_t i = 0; i < 4; i++) {
        send_empty(ranks[1], 0, order[i]);
        assert_ok(covey_wait_any(requests, 4, &index));
        assert_int_equal(index, order[i]);
        assert_null(requests[index]);
    }
    assert_ok(covey_wait_any(requests, 4, &index));
    assert_int_equal(index, 4);
}

static void a_patient_thread_gets_a_request_only_for_a_slow_call(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    char got = 0;
    assert_true(covey_set_patience(0.005) == 0);
    covey_request *slow = await_empty(ranks[0], 1, 1), *request = slow;
    assert_non_null(slow);

    assert_true(covey_set_patience(1e300) == 0.005);
    assert_ok(covey_send(ranks[1], "x", 1, 0, 2, NULL));
    assert_ok(covey_recv(ranks[0], &got, 1, 1, 2, NULL, &request));
    assert_true(!request && got == 'x');
    assert_ok(covey_send(ranks[1], "y", 1, 0, 2, NULL));
    assert_fails(covey_recv(ranks[0], NULL, 0, 1, 2, NULL, &request), COVEY_ERR_TRUNCATED, "tag 2");
    assert_null(request);

    covey_set_patience(-1);
    assert_true(covey_set_patience(0) == 0);
    send_empty(ranks[1], 0, 1);
    assert_ok(covey_wait(slow));
}

/* ---- Cancelling ------------------------------------------------------------------------------ */

static void dawdle(rng *generator)
{
    for (uint64_t turns = rng_below(generator, 4); turns > 0; turns--)
        sched_yield();
}

static void a_poll_gives_up_and_frees_nothing(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    covey_request *requests[] = {await_empty(ranks[0], 1, 1), await_empty(ranks[0], 1, 2)};
    size_t index;
    for (size_t round = 0; round < 6; round++) {
        size_t count = 1 + round % 2;
        assert_ok(covey_poll(requests, count, round < 2 ? 0 : 0.005, &index));
        assert_int_equal(index, count);
    }
    assert_fails(covey_poll(requests, 2, -1, &index), COVEY_ERR_ARGUMENT, "seconds is -1");
    assert_ok(covey_send(ranks[1], "x", 1, 0, 2, NULL));
    for (int again = 0; again < 2; again++) {
        assert_fails(covey_poll(requests, 2, 1e300, &index), COVEY_ERR_TRUNCATED, "tag 2");
        assert_int_equal(index, 1);
    }
    send_empty(ranks[1], 0, 1);
    assert_ok(covey_poll(requests, 1, 60, &index));
    assert_int_equal(index, 0);
    assert_fails(covey_wait_all(requests, 2), COVEY_ERR_TRUNCATED, "tag 2");
}

static void a_cancelled_receive_loses_no_message(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    rng generator = {.seed = 4};
    uint8_t *data = malloc(LARGE);
    for (uint64_t round = 0; round < 80; round++) {
        size_t bytes = round % 2 ? LARGE : 40;
        covey_request *request;
        assert_ok(
            covey_recv(ranks[0], data, bytes, round % 3 ? 1 : COVEY_ANY_PEER, 1, NULL, &request));
        if (round < 2)
            assert_ok(covey_cancel(request));
        sent message = send_noise(ranks[1], bytes, round, 0, 1);
        dawdle(&generator);
        assert_ok(covey_cancel(request));
        covey_status status = covey_wait(request);
        if (status == COVEY_OK && round >= 2) {
            assert_true(is_noise(data, bytes, round));
        } else {
            assert_fails(status, COVEY_ERR_ABORTED, "it was cancelled");
            expect_noise(ranks[0], bytes, round, 1, 1);
        }
        assert_ok(sent_wait(message));
    }
    free(data);
}

static void a_receive_that_has_begun_runs_to_its_end(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    sent message = send_noise(ranks[1], 9 * LARGE, 1, 0, 1);
    void *data;
    covey_request *request;
    assert_ok(covey_probe(ranks[0], 1, 1, NULL, NULL));
    assert_ok(covey_recv_pooled(ranks[0], &data, SIZE_MAX, 1, 1, NULL, &request));
    assert_ok(covey_cancel(request));
    assert_ok(covey_wait(request));
    assert_true(is_noise(data, 9 * LARGE, 1));
    assert_ok(sent_wait(message));
    covey_release(data);
}

static void a_cancelled_send_tells_the_truth(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    rng generator = {.seed = 5};
    uint8_t *data = malloc(LARGE);
    for (uint64_t round = 0; round < 40; round++) {
        covey_request *receive;
        assert_ok(covey_recv(ranks[0], data, LARGE, 1, round ? 1 : 3, NULL, &receive));
        sent message = send_noise(ranks[1], LARGE, round, 0, 1);
        dawdle(&generator);
        assert_ok(covey_cancel(message.request));
        covey_status sent_status = sent_wait(message);
        bool denied = sent_status != COVEY_OK && strstr(covey_last_error(), "was not delivered");
        assert_true(denied || round > 0);
        if (sent_status != COVEY_OK)
            assert_fails(sent_status, COVEY_ERR_ABORTED, "delivered");

        /* This comes behind the withdrawal. */
        send_empty(ranks[1], 0, 2);
        assert_ok(covey_wait(await_empty(ranks[0], 1, 2)));
        assert_ok(covey_cancel(receive));
        covey_status status = covey_wait(receive);
        if (status == COVEY_OK || sent_status == COVEY_OK)
            assert_true(status == COVEY_OK && !denied && is_noise(data, LARGE, round));
        else
            assert_fails(status, COVEY_ERR_ABORTED, "cancelled");
        covey_envelope found;
        assert_ok(covey_try_probe(ranks[0], 1, COVEY_ANY_TAG, &found));
        assert_int_equal(found.peer, COVEY_NO_PEER);
    }
    free(data);
}

static void a_cancelled_collective_breaks_its_communicator(void **state)
{
    job team = job_open(((job *)*state)->link, RANKS);
    covey_request *waiting, *cancelled;
    assert_ok(covey_barrier(team.ranks[0], &waiting));
    assert_ok(covey_barrier(team.ranks[1], &cancelled));
    assert_ok(covey_cancel(cancelled));
    assert_fails(covey_wait(cancelled), COVEY_ERR_ABORTED, "cancelled barrier #1");
    assert_fails(covey_wait(waiting), COVEY_ERR_ABORTED, "cancelled barrier #1");
    assert_int_equal(covey_last_error_rank(), 1);
    assert_contains(covey_last_error(), "rank 1 (");
    assert_fails(covey_barrier(team.ranks[1], NULL), COVEY_ERR_ABORTED, "cancelled barrier #1");
    send_empty(team.ranks[1], 2, 1);
    assert_ok(covey_wait(await_empty(team.ranks[2], 1, 1)));
    job_close(&team);
}

/* ---- Callbacks ------------------------------------------------------------------------------- */

/* Its plain fields are written by callbacks alone, which TSan holds to running one at a time. */
typedef struct record {
    covey_comm *comm;
    sem_t finished;
    int calls, value, wrong;
    covey_status status, inner_status;
    char text[512];
} record;

static record *record_create(covey_comm *comm)
{
    record *made = calloc(1, sizeof *made);
    made->comm = comm;
    sem_init(&made->finished, 0, 0);
    return made;
}

static void note(void *context, covey_status status)
{
    record *log = context;
    log->calls++;
    log->status = status;
    snprintf(log->text, sizeof log->text, "%s", status == COVEY_OK ? "" : covey_last_error());
    sem_post(&log->finished);
}

static void callbacks_run_once_each(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    record *log = record_create(ranks[0]);
    for (int i = 0; i < 20; i++) {
        covey_request *request = await_empty(ranks[0], i % 2 ? 1 : COVEY_NO_PEER, 1);
        assert_fails(covey_when_done(request, NULL, log), COVEY_ERR_ARGUMENT, "done is NULL");
        assert_ok(covey_when_done(request, note, log));
    }
    for (int i = 0; i < 10; i++)
        assert_ok(covey_send(ranks[1], "x", i == 9, 0, 1, NULL));
    for (int i = 0; i < 20; i++)
        sem_wait(&log->finished);
    assert_int_equal(log->calls, 20);
    assert_int_equal(log->status, COVEY_ERR_TRUNCATED);
    assert_contains(log->text, "the message has 1 bytes");
    free(log);
}

/* Answers, with a blocking call, and listens again whatever has happened. */
static void serve(void *context, covey_status status)
{
    record *log = context;
    covey_request *next;
    log->calls++;
    log->status = status;
    if (status == COVEY_OK)
        log->wrong += covey_send(log->comm, &log->value, sizeof(int), 1, 2, NULL) != COVEY_OK;
    log->inner_status = covey_recv(log->comm, &log->value, sizeof(int), 1, 1, NULL, &next);
    if (log->inner_status == COVEY_OK)
        log->wrong += covey_when_done(next, serve, log) != COVEY_OK;
}

static void a_chain_of_callbacks_serves_until_the_close(void **state)
{
    job team = job_open(((job *)*state)->link, 2);
    record *log = record_create(team.ranks[0]), *idle = record_create(NULL);
    covey_request *first, *left_over = await_empty(team.ranks[0], 1, 9);
    assert_ok(covey_when_done(await_empty(team.ranks[0], 1, 8), note, idle));
    assert_ok(covey_recv(team.ranks[0], &log->value, sizeof(int), 1, 1, NULL, &first));
    assert_ok(covey_when_done(first, serve, log));
    for (int i = 0, echo; i < 30; i++) {
        assert_ok(covey_sendrecv(team.ranks[1], &i, sizeof i, 0, 1, &echo, sizeof echo, 0, 2, NULL,
                                 NULL));
        assert_int_equal(echo, i);
    }
    job_close(&team);
    assert_in_range(log->calls, 30, 31);
    assert_int_equal(log->wrong, 0);
    assert_int_equal(log->inner_status, COVEY_ERR_ABORTED);
    assert_int_equal(idle->calls, 1);
    assert_contains(idle->text, "closed");

    assert_ok(covey_cancel(left_over));
    assert_ok(covey_when_done(left_over, note, idle));
    assert_int_equal(idle->calls, 2);
    assert_int_equal(idle->status, COVEY_ERR_ABORTED);
    free(log), free(idle);
}

static void try_to_close(void *context, covey_status status)
{
    (void)status;
    note(context, covey_close(((record *)context)->comm));
}

static void a_callback_cannot_make_the_last_close(void **state)
{
    job team = job_open(((job *)*state)->link, 2);
    record *log = record_create(team.ranks[0]);
    assert_ok(covey_when_done(await_empty(team.ranks[0], COVEY_NO_PEER, 0), try_to_close, log));
    sem_wait(&log->finished);
    assert_int_equal(log->status, COVEY_ERR_ARGUMENT);
    assert_contains(log->text, "cannot close");

    send_empty(team.ranks[0], 1, 1);
    assert_ok(covey_when_done(await_empty(team.ranks[0], 1, 0), try_to_close, log));
    job_close(&team);
    assert_int_equal(log->calls, 2);
    assert_int_equal(log->status, COVEY_ERR_ARGUMENT);
    free(log);
}

/* ---- The descriptor -------------------------------------------------------------------------- */

static bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

/* No thread is in Covey during the poll, so this also shows progress in the background. */
static void the_descriptor_follows_the_ends_of_requests(void **state)
{
    covey_comm **ranks = ((job *)*state)->ranks;
    int fd, again, done;
    assert_ok(covey_wait(await_empty(ranks[0], COVEY_NO_PEER, 0)));
    assert_ok(covey_event_fd(ranks[0], &fd));
    assert_ok(covey_event_fd(ranks[0], &again));
    assert_int_equal(fd, again);
    assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    assert_true(is_readable(fd, 0));

    uint8_t *data = malloc(LARGE);
    for (uint64_t round = 0; round < 3; round++) {
        covey_request *request;
        assert_ok(covey_event_clear(ranks[0]));
        assert_ok(covey_recv(ranks[0], data, LARGE, 1, 1, NULL, &request));
        assert_false(is_readable(fd, 0));
        sent message = send_noise(ranks[1], LARGE, round, 0, 1);
        assert_true(is_readable(fd, 60000));
        assert_ok(covey_test(request, &done));
        assert_true(done && is_noise(data, LARGE, round));
        assert_true(is_readable(fd, 0));
        assert_ok(sent_wait(message));
    }
    free(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_test_gives_the_result_once_there_is_one),
        cmocka_unit_test(waiting_for_all_gives_the_first_failure),
        cmocka_unit_test(waiting_for_any_gives_each_as_it_ends),
        cmocka_unit_test(a_patient_thread_gets_a_request_only_for_a_slow_call),
        cmocka_unit_test(a_poll_gives_up_and_frees_nothing),
        cmocka_unit_test(a_cancelled_receive_loses_no_message),
        cmocka_unit_test(a_receive_that_has_begun_runs_to_its_end),
        cmocka_unit_test(a_cancelled_send_tells_the_truth),
        cmocka_unit_test(a_cancelled_collective_breaks_its_communicator),
        cmocka_unit_test(callbacks_run_once_each),
        cmocka_unit_test(a_chain_of_callbacks_serves_until_the_close),
        cmocka_unit_test(a_callback_cannot_make_the_last_close),
        cmocka_unit_test(the_descriptor_follows_the_ends_of_requests),
    };
    return run_on_each_link(tests, CV_COUNT_OF(tests));
}
