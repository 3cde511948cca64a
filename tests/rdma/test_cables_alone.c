/*
 * Jobs that form by callback, with no seed, no key and no network but their cables. Each Mac is a
 * network namespace, and each cable a veth pair with a subnet of its own beside its emulated ports.
 *
 * The fabric is in this process's memory, so ranks are threads. Any call may open a socket, and is
 * therefore made on a thread that has entered its rank's namespace.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/comm.h"
#include "fabric/site.h"
#include "os/clock.h"

#define SKIPPED 77
#define PAYLOAD (SANITIZED ? 512 * KIB : 2 * MIB)

/* ---- Macs ------------------------------------------------------------------------------------ */

static int namespaces[MOST_RANKS], mac_count;

static void enter(int mac)
{
    if (setns(namespaces[mac], CLONE_NEWNET) != 0)
        abort();
}

/* Runs lines of `ip -batch` in this thread's namespace. */
static bool ip(const char *format, ...) CV_PRINTF(1, 2);
static bool ip(const char *format, ...)
{
    /* NOLINTNEXTLINE(cert-env33-c): the command is a constant. */
    FILE *batch = popen("PATH=$PATH:/usr/sbin:/sbin ip -batch -", "we");
    if (!batch)
        return false;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(batch, format, arguments);
    va_end(arguments);
    return pclose(batch) == 0;
}

static void lay_cable(int low, int high)
{
    enter(low);
    assert_true(ip("link add to%d type veth peer name to%d netns /proc/%d/fd/%d\n"
                   "address add 10.%d.%d.1/30 dev to%d\nlink set to%d up\n",
                   high, low, getpid(), namespaces[high], low, high, high, high));
    enter(high);
    assert_true(ip("address add 10.%d.%d.2/30 dev to%d\nlink set to%d up\n", low, high, low, low));
}

/* As with Wi-Fi that leads only to the internet, dials to other cables' subnets get no answer. */
static void add_dead_end_routes(void)
{
    for (int mac = 0; mac < mac_count; mac++) {
        enter(mac);
        assert_true(ip("link add air type veth peer name void\nlink set void up\n"
                       "link set air up\n"
                       "neighbour add 198.51.100.1 lladdr 02:00:00:00:00:01 dev air\n"
                       "route add default via 198.51.100.1 dev air onlink\n"));
    }
}

static void build_macs(shape cabling, int size)
{
    site_build((site){cabling, size, 1, ""});
    for (mac_count = 0; mac_count < size; mac_count++) {
        assert_int_equal(unshare(CLONE_NEWNET), 0);
        namespaces[mac_count] = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
        assert_true(namespaces[mac_count] >= 0 && ip("link set lo up\n"));
        for (int other = 0; other < mac_count; other++) {
            if (site_joins(other, mac_count))
                lay_cable(other, mac_count);
        }
    }
}

static int remove_macs(void **state)
{
    while (mac_count > 0)
        close(namespaces[--mac_count]);
    return site_check(state);
}

/* ---- Ranks ----------------------------------------------------------------------------------- */

static bool dying;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these their names. */
covey_status __real_covey_init(const covey_options *options, covey_comm **world);
covey_status __wrap_covey_init(const covey_options *options, covey_comm **world);
covey_status __wrap_covey_init(const covey_options *options, covey_comm **world)
{
    enter(options->settings.rank);
    return __real_covey_init(options, world);
}

void __real_cv_job_leave(cv_job *leaver);
void __wrap_cv_job_leave(cv_job *leaver);
void __wrap_cv_job_leave(cv_job *leaver)
{
    if (dying)
        leaver->leave.done = true;
    else
        __real_cv_job_leave(leaver);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* As when its process is killed, its sockets and queue pairs go without a goodbye. */
static void kill_rank(job *team, int rank)
{
    enter(rank);
    dying = true;
    assert_ok(covey_close(team->ranks[rank]));
    dying = false;
    team->size--;
    for (int later = rank; later < team->size; later++)
        team->ranks[later] = team->ranks[later + 1];
}

/* Ranks are renumbered by a recovery, but keep the setting with which they started. */
static int enter_mac_of(const covey_comm *comm)
{
    int mac = comm->runtime->options.settings.rank;
    enter(mac);
    return mac;
}

static uint32_t *multiples_of(uint32_t factor)
{
    uint32_t *values = allocate(PAYLOAD);
    for (uint32_t i = 0; i < PAYLOAD / sizeof *values; i++)
        values[i] = factor * (i + 1) * 2654435761U;
    return values;
}

static uint32_t *held[MOST_RANKS];

static void assert_holds(int rank, uint32_t factor)
{
    uint32_t *expected = multiples_of(factor);
    assert_same_bytes(held[rank], expected, PAYLOAD, "a result");
    free(expected);
    free(held[rank]);
}

static covey_status sum(covey_comm *comm, void *context)
{
    (void)context;
    enter_mac_of(comm);
    uint32_t *data = held[covey_rank(comm)] = multiples_of((uint32_t)covey_rank(comm) + 1);
    return covey_allreduce(comm, data, data, PAYLOAD / sizeof *data, COVEY_U32, COVEY_SUM, NULL);
}

/* Each rank sends to the one that is `*context` further on. */
static covey_status shift(covey_comm *comm, void *context)
{
    enter_mac_of(comm);
    int rank = covey_rank(comm), size = covey_size(comm), step = *(int *)context;
    covey_request *receive;
    held[rank] = allocate(PAYLOAD);
    CV_TRY(covey_recv(comm, held[rank], PAYLOAD, (rank + size - step) % size, 0, NULL, &receive));
    uint32_t *mine = multiples_of((uint32_t)rank + 1);
    covey_status status = covey_send(comm, mine, PAYLOAD, (rank + step) % size, 0, NULL);
    free(mine);
    return status == COVEY_OK ? covey_wait(receive) : status;
}

static covey_status sum_in_vain(covey_comm *comm, void *outcomes)
{
    ((outcome *)outcomes)[enter_mac_of(comm)] = outcome_of(sum(comm, NULL));
    free(held[covey_rank(comm)]);
    return COVEY_OK;
}

static covey_status recover(covey_comm *comm, void *team)
{
    enter_mac_of(comm);
    covey_comm *next;
    CV_TRY(covey_recover(comm, &next));
    ((job *)team)->ranks[covey_rank(next)] = next;
    return covey_close(comm);
}

static covey_status leave(covey_comm *comm, void *context)
{
    (void)context;
    enter_mac_of(comm);
    return covey_close(comm);
}

/* ---- Tests ----------------------------------------------------------------------------------- */

static void run_by_rdma(const job *team, rank_fn *body, void *context, size_t least_payloads)
{
    uint64_t before = fake_fabric_counts(NULL).wire_bytes;
    job_run(team, body, context);
    assert_in_range(fake_fabric_counts(NULL).wire_bytes - before, least_payloads * PAYLOAD,
                    UINT64_MAX);
}

/* The cables that a shift's messages cross, all together. A ring that has lost a rank is a line. */
static int crossings(shape cabling, int size, int step)
{
    if (cabling == MESH)
        return size;
    return size == mac_count ? size * step : 2 * step * (size - step);
}

static void check_traffic(const job *team, shape cabling)
{
    int size = team->size;
    run_by_rdma(team, sum, NULL, 2 * (size_t)(size - 1));
    for (int rank = 0; rank < size; rank++)
        assert_holds(rank, (uint32_t)(size * (size + 1) / 2));
    for (int step = 1; step <= size / 2; step++) {
        run_by_rdma(team, shift, &step, (size_t)crossings(cabling, size, step));
        for (int rank = 0; rank < size; rank++)
            assert_holds((rank + step) % size, (uint32_t)rank + 1);
    }
}

static void check_life(shape cabling, int victim)
{
    job team = site_job(NULL);
    check_traffic(&team, cabling);

    kill_rank(&team, victim);
    outcome outcomes[MOST_RANKS];
    job_run(&team, sum_in_vain, outcomes);
    for (int mac = 0; mac < mac_count; mac++) {
        if (mac == victim)
            continue;
        assert_outcome(outcomes[mac], COVEY_ERR_PEER_LOST, "has exited");
        assert_int_equal(outcomes[mac].blamed, victim);
    }
    job_run(&team, recover, &team);
    assert_int_equal(covey_size(team.ranks[0]), mac_count - 1);
    check_traffic(&team, cabling);
    job_run(&team, leave, NULL);
}

static void a_mesh_outlives_its_first_rank(void **state)
{
    (void)state;
    build_macs(MESH, 4);
    check_life(MESH, 0);
}

static void a_ring_outlives_its_first_rank(void **state)
{
    (void)state;
    build_macs(RING, 5);
    check_life(RING, 0);
}

static void a_ring_outlives_a_far_rank_where_dials_get_no_answer(void **state)
{
    (void)state;
    build_macs(RING, 6);
    add_dead_end_routes();
    check_life(RING, 3);
}

/* Its cables still carry RDMA. */
static void cut_off_by_ip(int mac)
{
    for (int other = 0; other < mac_count; other++) {
        if (!site_joins(mac, other))
            continue;
        enter(mac);
        assert_true(ip("route flush dev to%d\n", other));
        enter(other);
        assert_true(ip("route flush dev to%d\n", mac));
    }
}

/* Every other limit is longer than PATIENCE. */
static void fail_to_form(outcome outcomes[MOST_RANKS])
{
    job team;
    cv_time began = cv_clock_now();
    site_try_job(SANITIZED ? "timeout=4s" : "timeout=2s", &team, outcomes);
    assert_true(cv_clock_now() - began < PATIENCE);
    for (int rank = 0; rank < team.size; rank++)
        assert_outcome(outcomes[rank], COVEY_ERR_PEER_LOST, "could not be reached for");
}

static void assert_names_cable(const outcome outcomes[MOST_RANKS], int rank, int peer)
{
    assert_int_equal(outcomes[rank].blamed, peer);
    assert_contains(outcomes[rank].text, site_device(rank, peer, 0).text);
}

static void a_pair_with_no_ip_path_names_the_peer_and_the_device(void **state)
{
    (void)state;
    outcome outcomes[MOST_RANKS];
    build_macs(MESH, 2);
    cut_off_by_ip(1);
    fail_to_form(outcomes);
    assert_names_cable(outcomes, 0, 1);
    assert_names_cable(outcomes, 1, 0);
}

/* Ranks 1 and 3 miss each other too, since they wait for rank 2 to relay. */
static void a_ring_blames_the_neighbour_with_no_ip_path(void **state)
{
    (void)state;
    outcome outcomes[MOST_RANKS];
    build_macs(RING, 5);
    cut_off_by_ip(2);
    add_dead_end_routes();
    fail_to_form(outcomes);
    assert_names_cable(outcomes, 1, 2);
    assert_names_cable(outcomes, 3, 2);
    assert_names_cable(outcomes, 2, outcomes[2].blamed == 1 ? 1 : 3);
}

static bool become_root(void)
{
    unsigned user = geteuid();
    FILE *map = unshare(CLONE_NEWUSER) == 0 ? fopen("/proc/self/uid_map", "we") : NULL;
    if (!map)
        return false;
    fprintf(map, "0 %u 1", user);
    return fclose(map) == 0;
}

static bool isolate(void)
{
    return (geteuid() == 0 || become_root()) && unshare(CLONE_NEWNET) == 0 &&
           ip("link add type veth\n");
}

int main(int argc, char **argv)
{
#define CASE(name) cmocka_unit_test_teardown(name, remove_macs)
    const struct CMUnitTest tests[] = {
        CASE(a_mesh_outlives_its_first_rank),
        CASE(a_ring_outlives_its_first_rank),
        CASE(a_ring_outlives_a_far_rank_where_dials_get_no_answer),
        CASE(a_pair_with_no_ip_path_names_the_peer_and_the_device),
        CASE(a_ring_blames_the_neighbour_with_no_ip_path),
    };
    if (!isolate()) {
        puts("cannot make network namespaces");
        return getenv("CI") ? 1 : SKIPPED;
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
