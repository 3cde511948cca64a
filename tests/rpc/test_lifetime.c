/* Handlers and calls while jobs form, and while communicators abort and close. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "rpc/desk.h"

#define OPTION_HANDLERS 64

/* ---- Forming --------------------------------------------------------------------------------- */

static void say_word(void *word, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)caller, (void)data, (void)bytes;
    covey_reply(call, word, sizeof(uint32_t));
}

static void the_options_carry_handlers_to_every_rank(void **state)
{
    (void)state;
    static uint32_t words[OPTION_HANDLERS + 1];
    covey_options *options = options_of(NULL);
    for (uint32_t id = 0; id <= OPTION_HANDLERS; id++)
        words[id] = id;
    for (uint32_t id = OPTION_HANDLERS; id > 0; id--)
        assert_ok(covey_options_set_handler(options, id, say_word, words, 0));
    assert_fails(covey_options_set_handler(options, 0, say_word, words, 0), COVEY_ERR_RESOURCE,
                 "at most 64 handlers");
    for (uint32_t id = 1; id <= OPTION_HANDLERS; id++)
        assert_ok(covey_options_set_handler(options, id, say_word, &words[id], id % 2));
    assert_ok(covey_options_set_handler(options, 5, NULL, NULL, 0));
    assert_ok(covey_options_set_handler(options, 0, say_word, words, 0));

    job team = {.size = 2};
    assert_ok(covey_init_local(options, team.size, team.ranks));
    covey_options_destroy(options);
    for (uint32_t id = 0; id <= OPTION_HANDLERS; id++) {
        errand trip;
        errand_start(&trip, team.ranks[id % 2], (int)(id / 2 % 2), id, id);
        if (id == 5)
            assert_fails(covey_wait(trip.request), COVEY_ERR_REMOTE, "no such handler");
        else
            errand_finish(&trip);
    }
    job_close(&team);
}

static int count_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return -1;
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

/* It runs first, and alone, so that no thread of an earlier job is still on its way out. */
static void only_a_handler_starts_a_thread(void **state)
{
    (void)state;
    uint32_t word = 1, copy;
    covey_comm *comm;
    covey_remote place;
    if (count_threads() < 0)
        skip();
    assert_ok(covey_init(NULL, &comm));
    int before = count_threads();
    round_trip(comm, 0);
    assert_ok(covey_expose(comm, &word, sizeof word, COVEY_REMOTE_READ, &place));
    assert_ok(covey_get(comm, &copy, sizeof copy, &place, NULL));
    assert_int_equal(count_threads(), before);
    assert_ok(covey_set_handler(comm, 1, say_word, &word, 0));
    assert_int_equal(count_threads(), before + 1);
    assert_ok(covey_close(comm));
}

/* ---- Communicators --------------------------------------------------------------------------- */

static covey_status reverse(covey_comm *world, void *children)
{
    int rank = covey_rank(world);
    return covey_split(world, 0, -rank, (covey_comm **)children + rank);
}

static void calls_end_with_their_communicator_and_handlers_outlive_it(void **state)
{
    office site = office_open(*state, 2, NULL);
    covey_comm **worlds = site.team.ranks, *doomed[2], *heirs[2];
    job_run(&site.team, reverse, doomed);
    job_run(&site.team, reverse, heirs);
    uint32_t word = 5, copy = 0;
    covey_remote place;
    assert_ok(covey_expose(doomed[1], &word, sizeof word, COVEY_REMOTE_READ, &place));
    assert_int_equal(place.member, 1);
    assert_ok(covey_set_handler(doomed[1], OWN, say_word, &word, 0));

    errand aborted, closed, spared, next;
    errand_start(&aborted, doomed[0], 0, PARK, 1);
    errand_start(&closed, worlds[0], 1, PARK, 2);
    errand_start(&spared, heirs[0], 0, PARK, 3);
    assert_int_equal(desk_await(site.desks[1], 3).caller, 0);
    assert_ok(covey_abort(doomed[1]));
    assert_fails(covey_wait(aborted.request), COVEY_ERR_ABORTED, "the handler may have run");
    assert_fails(covey_rpc(doomed[0], 0, ECHO, NULL, 0, NULL, 0, NULL, 0, NULL), COVEY_ERR_ABORTED,
                 "the handler did not run");
    assert_fails(covey_get(doomed[0], &copy, sizeof copy, &place, NULL), COVEY_ERR_ABORTED, "get");
    for (int rank = 0; rank < 2; rank++) {
        assert_ok(covey_close(doomed[rank]));
        job_close_rank(&site.team, rank);
    }
    assert_fails(covey_wait(closed.request), COVEY_ERR_ABORTED, "the handler may have run");

    for (size_t i = 1; i <= 3; i++)
        visit_echo(desk_await(site.desks[1], i));
    errand_finish(&spared);
    assert_int_equal(aborted.reply, ~aborted.word);
    assert_int_equal(closed.reply, ~closed.word);
    errand_start(&next, heirs[0], 0, OWN, word);
    errand_finish(&next);
    assert_ok(covey_get(heirs[0], &copy, sizeof copy, &place, NULL));
    assert_int_equal(copy, word);

    assert_ok(covey_set_late_timeout(heirs[0], 0.02));
    errand_start(&next, heirs[0], 0, PARK, 4);
    assert_fails(covey_wait(next.request), COVEY_ERR_TIMEOUT, "waited");
    visit_echo(desk_await(site.desks[1], 4));
    for (int rank = 0; rank < 2; rank++)
        assert_ok(covey_close(heirs[rank]));
    office_close(&site);
}

/* ---- The last close -------------------------------------------------------------------------- */

typedef struct closing {
    covey_comm *comm;
    desk *at;
    uint8_t *reply;
    outcome pending, later, setting, closed;
} closing;

static void wait_for_nothing(void *context, covey_call *call, int caller, const void *data,
                             size_t bytes)
{
    closing *scene = context;
    covey_request *request = NULL;
    covey_recv(scene->comm, NULL, 0, caller, 1, NULL, &request);
    desk_sign_in(scene->at, NULL, caller, data, bytes);
    scene->pending = outcome_of(covey_wait(request));
    scene->later = outcome_of(covey_rpc(scene->comm, 0, ECHO, NULL, 0, NULL, 0, NULL, 0, NULL));
    scene->setting = outcome_of(covey_set_handler(scene->comm, ECHO, NULL, NULL, 0));
    desk_wait_at_gate(scene->at);
    covey_reply(call, scene->reply, 2 * MIB);
}

static void *close_rank(void *context)
{
    closing *scene = context;
    scene->closed = outcome_of(covey_close(scene->comm));
    return NULL;
}

static void a_close_refuses_what_is_queued_and_finishes_what_runs(void **state)
{
    office site = office_open(*state, 2, NULL);
    covey_comm *caller = site.team.ranks[0];
    closing scene = {.comm = site.team.ranks[1], .at = site.desks[1], .reply = noise(2 * MIB, 1)};
    uint8_t *reply = allocate(2 * MIB);
    errand unanswered[2], queued, late;
    covey_request *running;
    covey_remote place;
    assert_ok(covey_expose(scene.comm, scene.reply, 1, COVEY_REMOTE_READ, &place));
    assert_ok(covey_set_handler(scene.comm, OWN, wait_for_nothing, &scene, 0));
    errand_start(&unanswered[0], caller, 1, PARK, 1);
    errand_start(&unanswered[1], caller, 1, PARK, 1);
    assert_ok(covey_rpc(caller, 1, OWN, NULL, 0, reply, 2 * MIB, NULL, 0, &running));
    errand_start(&queued, caller, 1, ECHO, 2);
    desk_await(scene.at, 3);
    round_trip(caller, 1);

    pthread_t closer;
    assert_int_equal(pthread_create(&closer, NULL, close_rank, &scene), 0);
    assert_fails(covey_wait(queued.request), COVEY_ERR_REMOTE, "closing; the handler did not run");
    errand_start(&late, caller, 1, ECHO_CONCURRENT, 3);
    assert_fails(covey_wait(late.request), COVEY_ERR_REMOTE, "closing; the handler did not run");
    assert_fails(covey_get(caller, reply, 1, &place, NULL), COVEY_ERR_REMOTE, "it is closing");
    desk_open_gate(scene.at);
    pthread_join(closer, NULL);
    site.team.ranks[1] = NULL;

    assert_outcome(scene.closed, COVEY_OK, "");
    assert_outcome(scene.pending, COVEY_ERR_ABORTED, "closed");
    assert_outcome(scene.later, COVEY_ERR_ABORTED, "the handler did not run");
    assert_outcome(scene.setting, COVEY_ERR_ABORTED, "closing");
    assert_ok(covey_wait(running));
    assert_same_bytes(reply, scene.reply, 2 * MIB, "reply");
    for (size_t i = 0; i < LENGTH(unanswered); i++)
        assert_fails(covey_wait(unanswered[i].request), COVEY_ERR_PEER_LOST, "may have run");
    assert_fails(covey_rpc(caller, 1, ECHO, NULL, 0, NULL, 0, NULL, 0, NULL), COVEY_ERR_PEER_LOST,
                 "the handler did not run");

    visit parked = desk_await(scene.at, 1);
    assert_fails(covey_reply(parked.call, parked.data, parked.bytes), COVEY_ERR_ABORTED, "closed");
    assert_fails(covey_reply_error(desk_await(scene.at, 2).call, "late"), COVEY_ERR_ABORTED,
                 "closed");
    assert_int_equal(desk_count(scene.at), 3);
    office_close(&site);
    free(scene.reply);
    free(reply);
}

static void replies_given_just_before_a_close_are_delivered(void **state)
{
    office site = office_open(*state, 2, NULL);
    errand trips[200];
    for (uint32_t i = 0; i < LENGTH(trips); i++)
        errand_start(&trips[i], site.team.ranks[0], 1, PARK, i);
    for (size_t i = LENGTH(trips); i > 0; i--)
        visit_echo(desk_await(site.desks[1], i));
    job_close_rank(&site.team, 1);
    for (size_t i = 0; i < LENGTH(trips); i++)
        errand_finish(&trips[i]);
    office_close(&site);
}

static void try_to_close(void *comm, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)caller, (void)data, (void)bytes;
    covey_status status = covey_close(comm);
    covey_reply_error(call, status == COVEY_ERR_ARGUMENT ? covey_last_error() : "it closed");
}

static void a_handler_cannot_make_the_last_close(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 2, NULL);
    for (unsigned flags = 0; flags <= COVEY_HANDLER_CONCURRENT; flags++) {
        assert_ok(covey_set_handler(team.ranks[1], OWN, try_to_close, team.ranks[1], flags));
        assert_fails(covey_rpc(team.ranks[0], 1, OWN, NULL, 0, NULL, 0, NULL, 0, NULL),
                     COVEY_ERR_REMOTE, "cannot close its job's last communicator");
    }
    job_barrier(&team);
    job_close(&team);
}

static void a_caller_that_closes_leaves_its_callee_serving(void **state)
{
    (void)state;
    office site = office_open(&on_tcp, 3, NULL);
    errand lost, next;
    errand_start(&lost, site.team.ranks[0], 1, PARK, 1);
    visit parked = desk_await(site.desks[1], 1);
    job_close_rank(&site.team, 0);
    assert_fails(covey_wait(lost.request), COVEY_ERR_ABORTED, "the handler may have run");
    assert_fails(covey_reply(parked.call, NULL, 0), COVEY_ERR_PEER_LOST, "has closed and left");
    errand_start(&next, site.team.ranks[2], 1, ECHO, 2);
    errand_finish(&next);
    office_close(&site);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest once[] = {
        cmocka_unit_test(only_a_handler_starts_a_thread),
        cmocka_unit_test(the_options_carry_handlers_to_every_rank),
        cmocka_unit_test(a_handler_cannot_make_the_last_close),
        cmocka_unit_test(a_caller_that_closes_leaves_its_callee_serving),
    };
    const struct CMUnitTest placed[] = {
        cmocka_unit_test(calls_end_with_their_communicator_and_handlers_outlive_it),
        cmocka_unit_test(a_close_refuses_what_is_queued_and_finishes_what_runs),
        cmocka_unit_test(replies_given_just_before_a_close_are_delivered),
    };
    int failed = cmocka_run_group_tests(once, NULL, NULL);
    return failed + run_on_each_placement(placed, LENGTH(placed));
}
