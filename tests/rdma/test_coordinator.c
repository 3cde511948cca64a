/* Jobs whose ranks can reach only the first by IP, as MLX's need not reach each other. */
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/comm.h"
#include "engine/relay.h"
#include "os/clock.h"

#include "fabric/site.h"

/* A test double in front of TCP sends the other ranks' dials astray. */
static struct {
    _Atomic uint16_t coordinator; /* its port */
    _Atomic uint16_t deputy;      /* rank 1's, if that can be reached too */
    atomic_bool has_deputy;
    _Atomic uint16_t open_door; /* rank 2's, likewise */
    atomic_bool has_open_door;
    _Atomic cv_time lags_until; /* rank 4 reaches nobody before then */
    _Atomic(cv_link *) laggard;
    cv_address astray;
    _Atomic(const cv_link_ops *) real;
    atomic_uint barred;
} network;

static covey_status dial_only_coordinator(cv_link *link, const cv_address *address, cv_lane lane,
                                          cv_pipe **pipe, cv_error *error)
{
    bool barred = address->port != network.coordinator && address->port != network.deputy &&
                  address->port != network.open_door;
    barred |= link == network.laggard && cv_clock_now() < network.lags_until;
    network.barred += barred;
    return atomic_load(&network.real)
        ->dial(link, barred ? &network.astray : address, lane, pipe, error);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these their names. */
covey_status __real_cv_tcp_create(const cv_link_config *config, cv_link **link, cv_error *error);
covey_status __wrap_cv_tcp_create(const cv_link_config *config, cv_link **link, cv_error *error);
covey_status __wrap_cv_tcp_create(const cv_link_config *config, cv_link **link, cv_error *error)
{
    static cv_link_ops fenced[MOST_RANKS];
    CV_TRY(__real_cv_tcp_create(config, link, error));
    int rank = config->log->rank;
    if (rank == 0) {
        network.coordinator = (*link)->address.port;
        return COVEY_OK;
    }
    if (rank == 4)
        network.laggard = *link;
    if (rank == 1)
        network.deputy = network.has_deputy ? (*link)->address.port : 0;
    if (rank == 2)
        network.open_door = network.has_open_door ? (*link)->address.port : 0;
    network.real = (*link)->ops;
    fenced[rank] = *(*link)->ops;
    fenced[rank].dial = dial_only_coordinator;
    (*link)->ops = &fenced[rank];
    return COVEY_OK;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static uint64_t sent_by(int rank, int peer)
{
    return fake_fabric_counts(site_device(rank, peer, 0).text).wire_bytes;
}

static covey_status leave(covey_comm *comm, void *context)
{
    (void)context;
    return covey_close(comm);
}

static void check_job(site plan, const char *settings)
{
    site_build(plan);
    network.barred = 0;
    job team = site_job(settings);
    await_link(&team, "rdma");
    assert_true(network.barred > 0);

    /* What is lost is asked for through the coordinator, but sent again by cable. */
    fake_fabric_set(NULL, (fake_traits){.drop_one_in = plan.shape == ROCE ? 0 : 10});
    uint64_t own = sent_by(2, 3);
    check_message(&team, 2, 3, 2 * MIB);
    assert_true(sent_by(2, 3) - own > 2 * MIB);
    check_allreduce(&team, 256 * KIB);
    check_alltoall(&team, 20 * KIB);
    job_run(&team, leave, NULL);
    site_check(NULL);
}

static void a_job_forms_at_the_coordinator(void **state)
{
    (void)state;
    for (shape each = MESH; each <= RING; each++) {
        uint16_t port;
        const char *settings = site_seed(&port);
        network.coordinator = port;
        network.astray = (cv_address){0}; /* no route leads there */
        check_job((site){each, each == RING ? 6 : 4, 1, ""}, settings);
    }
}

static void a_job_forms_by_callback(void **state)
{
    (void)state;
    network.astray = (cv_address){0};
    check_job((site){ROCE, 4, 1, ""}, NULL);
}

static void a_job_forms_where_dials_get_no_answer(void **state)
{
    (void)state;
    int deaf = hold_dead_port(SOCK_STREAM, &network.astray);
    assert_int_equal(listen(deaf, 256), 0);
    check_job((site){MESH, 4, 1, ""}, NULL);
    close(deaf);
}

static void a_job_forms_where_dials_are_refused(void **state)
{
    (void)state;
    int shut = hold_dead_port(SOCK_STREAM, &network.astray);
    network.lags_until = cv_clock_now() + 500 * CV_MILLISECOND;
    check_job((site){ROCE, 7, 1, ""}, NULL);
    close(shut);
}

static job open_mesh(const char *settings)
{
    network.astray = (cv_address){0};
    site_build((site){MESH, 4, 1, ""});
    job team = site_job(settings);
    await_link(&team, "rdma");
    return team;
}

/* They cannot take leave of each other, and have to give up on that. */
static void ranks_close_though_the_coordinator_has_left(void **state)
{
    (void)state;
    job team = open_mesh("dead_after=2s");
    for (int rank = 0; rank < team.size; rank++)
        assert_ok(covey_close(team.ranks[rank]));
    site_check(NULL);
}

static void cables_move_to_another_relay_when_asked(void **state)
{
    (void)state;
    const cv_time longest_handover = 5 * CV_SECOND;
    network.has_deputy = true;
    job team = open_mesh(NULL);
    network.has_deputy = false;
    cv_time began = cv_clock_now();
    assert_ok(covey_close(team.ranks[0]));
    assert_true(cv_clock_now() - began < longest_handover);
    await_link_between(&team, 2, 3, "rdma");
    for (int rank = team.size - 1; rank > 0; rank--)
        assert_ok(covey_close(team.ranks[rank]));
    site_check(NULL);
}

/* Rank 2's calls to rank 1 get no answer, but rank 1's calls get through. */
static void a_pair_with_one_direct_way_takes_no_relay(void **state)
{
    (void)state;
    int deaf = hold_dead_port(SOCK_STREAM, &network.astray);
    assert_int_equal(listen(deaf, 256), 0);
    network.has_open_door = true;
    site_build((site){MESH, 3, 1, ""});
    job team = site_job(SANITIZED ? NULL : "dead_after=5s");
    network.has_open_door = false;
    await_link_between(&team, 1, 2, "rdma");
    cv_runtime *runtime = team.ranks[2]->runtime;
    cv_driver_enter(&runtime->driver);
    bool needs_relay = cv_flow_needs_relay(&runtime->job.engine.peer_at[1]->flows[CV_LANE_BULK]);
    cv_driver_leave(&runtime->driver);
    assert_false(needs_relay);
    job_run(&team, leave, NULL);
    site_check(NULL);
    close(deaf);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_forms_at_the_coordinator),
        cmocka_unit_test(a_job_forms_by_callback),
        cmocka_unit_test(a_job_forms_where_dials_get_no_answer),
        cmocka_unit_test(a_job_forms_where_dials_are_refused),
        cmocka_unit_test(ranks_close_though_the_coordinator_has_left),
        cmocka_unit_test(cables_move_to_another_relay_when_asked),
        cmocka_unit_test(a_pair_with_one_direct_way_takes_no_relay),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
