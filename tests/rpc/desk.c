#include "rpc/desk.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define PATIENCE_SECONDS 60

static void wait_for_change(desk *at)
{
    struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
    if (pthread_cond_timedwait(&at->changed, &at->lock, &deadline) != 0) {
        fprintf(stderr, "nothing happened at a desk that has seen %zu calls\n", at->count);
        abort();
    }
}

void desk_sign_in(desk *at, covey_call *call, int caller, const void *data, size_t bytes)
{
    visit seen = {.call = call, .caller = caller, .data = data, .bytes = bytes};
    if (bytes >= sizeof seen.first_word)
        memcpy(&seen.first_word, data, sizeof seen.first_word);
    pthread_mutex_lock(&at->lock);
    at->visits[at->count++ % DESK_CAPACITY] = seen;
    pthread_cond_broadcast(&at->changed);
    pthread_mutex_unlock(&at->lock);
}

void desk_wait_at_gate(desk *at)
{
    pthread_mutex_lock(&at->lock);
    while (!at->gate_open)
        wait_for_change(at);
    pthread_mutex_unlock(&at->lock);
}

visit desk_await(desk *at, size_t count)
{
    pthread_mutex_lock(&at->lock);
    while (at->count < count)
        wait_for_change(at);
    visit seen = at->visits[(count - 1) % DESK_CAPACITY];
    pthread_mutex_unlock(&at->lock);
    return seen;
}

size_t desk_count(desk *at)
{
    pthread_mutex_lock(&at->lock);
    size_t count = at->count;
    pthread_mutex_unlock(&at->lock);
    return count;
}

void desk_open_gate(desk *at)
{
    pthread_mutex_lock(&at->lock);
    at->gate_open = true;
    pthread_cond_broadcast(&at->changed);
    pthread_mutex_unlock(&at->lock);
}

void desk_reset(desk *at)
{
    pthread_mutex_lock(&at->lock);
    at->gate_open = false;
    at->count = 0;
    pthread_mutex_unlock(&at->lock);
}

/* ---- Handlers -------------------------------------------------------------------------------- */

static void echo(void *at, covey_call *call, int caller, const void *data, size_t bytes)
{
    desk_sign_in(at, NULL, caller, data, bytes);
    covey_reply(call, data, bytes);
}

static void park(void *at, covey_call *call, int caller, const void *data, size_t bytes)
{
    desk_sign_in(at, call, caller, data, bytes);
}

static void block(void *at, covey_call *call, int caller, const void *data, size_t bytes)
{
    desk_sign_in(at, NULL, caller, data, bytes);
    desk_wait_at_gate(at);
    covey_reply(call, data, bytes);
}

office office_open(const placement *place, int size, const char *settings)
{
    static const covey_handler_fn handlers[] = {echo, park, block};
    office site = {.team = job_open(place, size, settings)};
    for (int rank = 0; rank < size; rank++) {
        covey_comm *comm = site.team.ranks[rank];
        desk *at = site.desks[rank] = allocate(sizeof *at);
        pthread_mutex_init(&at->lock, NULL);
        pthread_cond_init(&at->changed, NULL);
        for (uint32_t i = 0; i < LENGTH(handlers); i++) {
            assert_ok(covey_set_handler(comm, ECHO + i, handlers[i], at, 0));
            assert_ok(covey_set_handler(comm, ECHO_CONCURRENT + i, handlers[i], at,
                                        COVEY_HANDLER_CONCURRENT));
        }
    }
    return site;
}

void office_close(office *site)
{
    job_close(&site->team);
    for (int rank = 0; rank < site->team.size; rank++) {
        pthread_cond_destroy(&site->desks[rank]->changed);
        pthread_mutex_destroy(&site->desks[rank]->lock);
        free(site->desks[rank]);
    }
}

/* ---- Calls ----------------------------------------------------------------------------------- */

static void start(errand *trip, covey_comm *comm, int peer, uint32_t id, double timeout)
{
    trip->reply = ~trip->word;
    assert_ok(covey_rpc(comm, peer, id, &trip->word, sizeof trip->word, &trip->reply,
                        sizeof trip->reply, &trip->reply_bytes, timeout, &trip->request));
}

void errand_start(errand *trip, covey_comm *comm, int peer, uint32_t id, uint32_t word)
{
    trip->word = word;
    start(trip, comm, peer, id, 0);
}

void errand_start_timed(errand *trip, covey_comm *comm, int peer, uint32_t id, double timeout)
{
    trip->word = 7;
    start(trip, comm, peer, id, timeout);
}

void errand_finish(errand *trip)
{
    assert_ok(covey_wait(trip->request));
    assert_int_equal(trip->reply_bytes, sizeof trip->word);
    assert_int_equal(trip->reply, trip->word);
}

void visit_echo(visit parked)
{
    assert_ok(covey_reply(parked.call, parked.data, parked.bytes));
}

void round_trip(covey_comm *comm, int peer)
{
    assert_fails(covey_rpc(comm, peer, UNKNOWN, NULL, 0, NULL, 0, NULL, 0, NULL), COVEY_ERR_REMOTE,
                 "no such handler");
}

/* ---- Running --------------------------------------------------------------------------------- */

static int reset_desks(void **state)
{
    office *site = *state;
    for (int rank = 0; rank < site->team.size; rank++)
        desk_reset(site->desks[rank]);
    return 0;
}

int run_in_each_office(const struct CMUnitTest *tests, size_t count, int size)
{
    int failed = 0;
    struct CMUnitTest *placed = allocate(count * sizeof *placed);
    for (const placement *const *place = placements; *place && !failed; place++) {
        office site = office_open(*place, size, NULL);
        for (size_t i = 0; i < count; i++) {
            placed[i] = tests[i];
            placed[i].setup_func = reset_desks;
            placed[i].initial_state = &site;
        }
        print_message("On %s:\n", (*place)->name);
        failed = _cmocka_run_group_tests((*place)->name, placed, count, NULL, NULL);
        /* A test that failed may have left a handler waiting. */
        if (!failed)
            office_close(&site);
    }
    free(placed);
    return failed;
}
