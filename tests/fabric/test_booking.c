/* With a device file, the coordinator or the callback carries the queue pairs' details. */
#include <stdatomic.h>

#include "api/comm.h"
#include "engine/peer.h"
#include "link/rdma/state.h"
#include "member/booking.h"
#include "os/thread.h"

#include "fabric/site.h"

#define PAIRS_PER_CABLE_END 3

/* Test doubles in front of the link's notes, and of formation's bookings. */
static struct {
    atomic_uint endpoint_notes, early_claims;
    atomic_int rank_1_asks_for; /* bytes of room, unless negative */
    atomic_bool nobody_claims;
} spy;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these their names. */
void __real_cv_rdma_say(cv_rdma_pipe *pipe, cv_note type, const void *body, size_t length);
void __wrap_cv_rdma_say(cv_rdma_pipe *pipe, cv_note type, const void *body, size_t length);
void __wrap_cv_rdma_say(cv_rdma_pipe *pipe, cv_note type, const void *body, size_t length)
{
    spy.endpoint_notes += type == CV_NOTE_ENDPOINTS;
    __real_cv_rdma_say(pipe, type, body, length);
}

bool __real_cv_rdma_is_early(const cv_rdma_pipe *pipe);
bool __wrap_cv_rdma_is_early(const cv_rdma_pipe *pipe);
bool __wrap_cv_rdma_is_early(const cv_rdma_pipe *pipe)
{
    bool early = __real_cv_rdma_is_early(pipe);
    spy.early_claims += early;
    return early;
}

uint16_t __real_cv_booking_bytes(const cv_settings *settings, cv_link *rdma);
uint16_t __wrap_cv_booking_bytes(const cv_settings *settings, cv_link *rdma);
uint16_t __wrap_cv_booking_bytes(const cv_settings *settings, cv_link *rdma)
{
    if (spy.rank_1_asks_for < 0)
        return __real_cv_booking_bytes(settings, rdma);
    return settings->rank == 1 ? (uint16_t)spy.rank_1_asks_for : 1;
}

void __real_cv_booking_claim(cv_engine *engine);
void __wrap_cv_booking_claim(cv_engine *engine);
void __wrap_cv_booking_claim(cv_engine *engine)
{
    if (!spy.nobody_claims)
        __real_cv_booking_claim(engine);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void build(site plan)
{
    site_build(plan);
    spy.endpoint_notes = spy.early_claims = 0;
    spy.rank_1_asks_for = -1;
    spy.nobody_claims = false;
}

#define AWAIT(condition)                                                                           \
    for (cv_time deadline = cv_clock_now() + PATIENCE; !(condition); cv_thread_yield())            \
    assert_true(cv_clock_now() < deadline)

/* Nothing but a connection, or news of the claim's failure, clears the time. */
static bool awaits_claim(covey_comm *comm, int peer)
{
    cv_driver_enter(&comm->runtime->driver);
    const cv_flow *flows = comm->runtime->job.engine.peer_at[peer]->flows;
    bool awaits =
        flows[CV_LANE_URGENT].failover.claim_due || flows[CV_LANE_BULK].failover.claim_due;
    cv_driver_leave(&comm->runtime->driver);
    return awaits;
}

static job form_with(gather_hook *hook, const char *settings)
{
    recipe how = site_recipe(settings);
    how.on_gathered = hook;
    return job_form(&how);
}

/* On both lanes, and from all ranks at once. */
static void work_and_close(job *team)
{
    check_alltoall(team, 100);
    check_allreduce(team, 512 * KIB);
    await_link(team, "rdma");
    await_dials(team);
    job_close(team);
    site_check(NULL);
}

static void check_only_booked(site plan, const char *settings)
{
    build(plan);
    job team = site_job(settings);
    uint64_t ends = (uint64_t)plan.size * (plan.shape == RING ? 2 : plan.size - 1) * plan.cables;
    fake_counts booked = fake_fabric_counts(NULL);
    assert_int_equal(booked.pairs_made, ends * PAIRS_PER_CABLE_END);
    check_alltoall(&team, 100);
    check_allreduce(&team, 4);
    await_link(&team, "rdma");
    assert_int_equal(spy.endpoint_notes, 0);
    assert_int_equal(fake_fabric_counts(NULL).pairs_made, booked.pairs_made);
    assert_int_equal(fake_fabric_counts(NULL).registrations, booked.registrations);
    work_and_close(&team);
}

static void no_details_go_from_rank_to_rank(void **state)
{
    (void)state;
    static const site plans[] = {{MESH, 2, 3, ""}, {MESH, 4, 1, ""}, {RING, 5, 2, ""}};
    for (size_t i = 0; i < LENGTH(plans); i++) {
        check_only_booked(plans[i], NULL);
        check_only_booked(plans[i], site_seed(NULL));
    }
}

/* Of `part`, if it holds bookings. */
static uint8_t *find_device(uint8_t *part, size_t bytes)
{
    return memmem(part, bytes, "rdma_en", strlen("rdma_en"));
}

static void misdirect_a_cable(int rank, int round, uint8_t *all, size_t bytes)
{
    (void)round;
    const size_t name_to_pair_number = strlen("rdma_en100") + sizeof(union ibv_gid) + 5;
    uint8_t *name = rank == 0 ? find_device(all + bytes, bytes) : NULL;
    if (name)
        name[name_to_pair_number + 2] ^= 0x40;
}

static void queue_pairs_are_connected_as_the_callback_says(void **state)
{
    (void)state;
    build((site){MESH, 2, 2, ""});
    job team = form_with(misdirect_a_cable, NULL);
    AWAIT(strstr(site_log(), "nothing gets through between rdma_en100 here and rdma_en010"));
    work_and_close(&team);
}

static void an_idle_job_finds_its_dead_cable(void **state)
{
    (void)state;
    build((site){MESH, 2, 2, ""});
    fake_fabric_pull(site_device(0, 1, 1).text);
    job team = site_job(NULL);
    AWAIT(strstr(site_log(), "does without a cable: the state of port 1 of rdma_en011 is down"));
    work_and_close(&team);
}

static void hold_rank_0_until_claimed(int rank, int round, uint8_t *all, size_t bytes)
{
    (void)round;
    cv_time deadline = cv_clock_now() + PATIENCE;
    while (rank == 0 && find_device(all, bytes) && !spy.early_claims && cv_clock_now() < deadline)
        cv_thread_yield();
}

static void a_claim_may_overtake_the_details(void **state)
{
    (void)state;
    build((site){MESH, 2, 1, ""});
    job team = form_with(hold_rank_0_until_claimed, NULL);
    assert_true(spy.early_claims > 0);
    check_alltoall(&team, 100);
    assert_int_equal(spy.endpoint_notes, 0);
    work_and_close(&team);
}

static void hold_rank_0_until_answered(int rank, int round, uint8_t *all, size_t bytes)
{
    (void)round;
    cv_time deadline = cv_clock_now() + PATIENCE;
    while (rank == 0 && find_device(all, bytes) && !spy.endpoint_notes && cv_clock_now() < deadline)
        cv_thread_yield();
}

static void a_claim_does_not_wait_for_details_until_it_fails(void **state)
{
    (void)state;
    build((site){MESH, 2, 1, ""});
    job team = form_with(hold_rank_0_until_answered,
                         SANITIZED ? "links=tcp,rdma timeout=3s" : "links=tcp,rdma timeout=1s");
    assert_true(spy.early_claims > 0 && spy.endpoint_notes > 0);
    work_and_close(&team);
}

static void set_port_down(bool down)
{
    fake_fabric_set(site_device(0, 1, 0).text, (fake_traits){.state = down ? IBV_PORT_DOWN : 0});
}

static void raise_port(int rank, int round, uint8_t *all, size_t bytes)
{
    (void)rank, (void)round;
    if (find_device(all, bytes))
        set_port_down(false);
}

/* While the job forms, or after the claim has failed. */
static void a_port_that_comes_up_before_its_first_use_is_used(void **state)
{
    (void)state;
    for (int early = 0; early < 2; early++) {
        build((site){MESH, 3, 1, ""});
        set_port_down(true);
        job team = form_with(early ? raise_port : NULL, "links=tcp,rdma");
        await_dials(&team);
        assert_int_equal(strstr(site_log(), "rdma_en010 is down") == NULL, early);
        set_port_down(false);
        work_and_close(&team);
    }
}

/* Ranks 0 and 3 are not monitors, and so have no connection for the news until one needs it. */
static void a_failed_claim_holds_nobody_up(void **state)
{
    (void)state;
    build((site){MESH, 6, 1, ""});
    for (int peer = 2; peer <= 3; peer++)
        fake_fabric_pull(site_device(0, peer, 0).text);
    job team = site_job("links=tcp,rdma");
    await_dials(&team);
    for (int peer = 2; peer <= 3; peer++) {
        check_message(&team, 0, peer, 100);
        AWAIT(!awaits_claim(team.ranks[0], peer)); /* nor on the lane that it has not used */
    }
    job_close(&team);
}

/* The probes take longer to fail than the earlier rank waits for the claim. */
static void an_idle_pair_does_not_take_tcp_for_a_silent_cable(void **state)
{
    (void)state;
    build((site){MESH, 2, 1, ""});
    fake_fabric_set(NULL, (fake_traits){.drop_one_in = 1});
    job team = site_job("links=tcp,rdma late_timeout=1s");
    AWAIT(!awaits_claim(team.ranks[0], 1));
    await_dials(&team);
    fake_fabric_set(NULL, (fake_traits){0});
    for (int rank = 0; rank < team.size; rank++)
        assert_ok(covey_set_late_timeout(team.ranks[rank], cv_seconds(PATIENCE)));
    work_and_close(&team);
}

static struct {
    size_t offset;
    uint8_t value;
} damage;

static void damage_entry(int rank, int round, uint8_t *all, size_t bytes)
{
    (void)round;
    if (rank == 0 && find_device(all, bytes))
        all[bytes + sizeof(uint32_t) + damage.offset] = damage.value;
}

static void garbled_details_cost_only_the_booking(void **state)
{
    (void)state;
    /* Whom it is for, its length, its sender, its number of rails, and a name's length. */
    static const size_t offsets[] = {0, 5, 14, 18, 20};
    for (size_t i = 0; i < LENGTH(offsets); i++) {
        build((site){MESH, 2, 1, ""});
        damage.offset = offsets[i];
        damage.value = 0xff;
        job team = form_with(damage_entry, NULL);
        check_allreduce(&team, 4);
        await_link(&team, "rdma");
        assert_true(spy.endpoint_notes > 0);
        job_close(&team);
        site_check(NULL);
    }
}

static void a_rank_of_an_earlier_release_keeps_all_from_booking(void **state)
{
    (void)state;
    for (int at_seed = 0; at_seed < 2; at_seed++) {
        build((site){MESH, 3, 1, ""});
        spy.rank_1_asks_for = 0;
        job team = site_job(at_seed ? site_seed(NULL) : NULL);
        assert_int_equal(fake_fabric_counts(NULL).pairs_made, 0);
        work_and_close(&team);
    }
}

static void pairs_that_find_no_room_set_up_later(void **state)
{
    (void)state;
    build((site){MESH, 3, 1, ""});
    spy.rank_1_asks_for = 150; /* for one entry */
    job team = site_job(NULL);
    await_dials(&team);
    assert_int_equal(spy.endpoint_notes, 0);
    await_link_between(&team, 0, 1, "rdma");
    assert_int_equal(spy.endpoint_notes, 0);
    await_link_between(&team, 0, 2, "rdma");
    assert_true(spy.endpoint_notes > 0);
    work_and_close(&team);
}

static void the_others_book_though_a_rank_has_no_device(void **state)
{
    (void)state;
    build((site){MESH, 3, 1, ""});
    for (int peer = 0; peer < 2; peer++)
        fake_fabric_set(site_device(2, peer, 0).text, (fake_traits){.state = IBV_PORT_DOWN});
    job team = site_job("links=tcp,rdma");
    check_allreduce(&team, 512 * KIB);
    await_link_between(&team, 0, 1, "rdma");
    assert_string_equal(covey_link_name(team.ranks[0], 2), "tcp");
    assert_int_equal(spy.endpoint_notes, 0);
    job_close(&team);
}

static void a_booking_that_nobody_claims_lapses(void **state)
{
    (void)state;
    build((site){MESH, 2, 1, ""});
    spy.nobody_claims = true;
    job team = site_job(SANITIZED ? "timeout=3s" : "timeout=1s");
    assert_true(fake_fabric_counts(NULL).registered > 0);
    AWAIT(fake_fabric_counts(NULL).registered == 0);
    work_and_close(&team);
}

static void the_wait_for_a_claim_fails_no_call(void **state)
{
    (void)state;
    build((site){MESH, 2, 1, ""});
    spy.nobody_claims = true;
    job team = site_job("late_timeout=3s");
    check_message(&team, 0, 1, 100);
    job_close(&team);
}

static covey_status leave(covey_comm *comm, void *context)
{
    (void)context;
    return covey_close(comm);
}

/* Among seven, some ranks are not each other's monitors, and meet only for the claim. */
static void ranks_may_close_amid_their_claims(void **state)
{
    (void)state;
    for (int round = 0; round < 4; round++) {
        build((site){MESH, 7, 1, ""});
        job team = site_job("log=warn");
        if (round % 2)
            job_close(&team);
        else
            job_run(&team, leave, NULL);
        assert_string_equal(site_log(), "");
        site_check(NULL);
    }
}

int main(int argc, char **argv)
{
#define CASE(name) cmocka_unit_test_teardown(name, site_check)
    const struct CMUnitTest tests[] = {
        CASE(no_details_go_from_rank_to_rank),
        CASE(queue_pairs_are_connected_as_the_callback_says),
        CASE(an_idle_job_finds_its_dead_cable),
        CASE(a_claim_may_overtake_the_details),
        CASE(a_claim_does_not_wait_for_details_until_it_fails),
        CASE(a_port_that_comes_up_before_its_first_use_is_used),
        CASE(a_failed_claim_holds_nobody_up),
        CASE(an_idle_pair_does_not_take_tcp_for_a_silent_cable),
        CASE(the_wait_for_a_claim_fails_no_call),
        CASE(garbled_details_cost_only_the_booking),
        CASE(a_rank_of_an_earlier_release_keeps_all_from_booking),
        CASE(pairs_that_find_no_room_set_up_later),
        CASE(the_others_book_though_a_rank_has_no_device),
        CASE(a_booking_that_nobody_claims_lapses),
        CASE(ranks_may_close_amid_their_claims),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
