/* A collective's window follows the bandwidth-delay product. The jobs are real, but each rank sizes
 * its window by a made-up path, whose meter has run in virtual time. */
#include <stdio.h>
#include <stdlib.h>

#include "coll/pipeline.h"
#include "coll/trial.h"
#include "engine/peer.h"

#define RANKS 3
#define GIGABIT 125000 /* in bytes for each millisecond */

typedef struct fake_path {
    cv_engine engine;
    cv_peer peer;
    cv_conn conn;
    cv_pipe pipe;
    cv_link link;
} fake_path;

typedef struct window_seen {
    uint64_t allowed, running; /* slices */
    size_t scratch;            /* of each */
} window_seen;

static fake_path paths[RANKS];
static window_seen seen[RANKS];

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
uint64_t __real_cv_bytes_under_way(const cv_engine *engine);
uint64_t __wrap_cv_bytes_under_way(const cv_engine *engine);
bool __real_cv_pipeline_advance_slices(cv_pipeline *pipeline);
bool __wrap_cv_pipeline_advance_slices(cv_pipeline *pipeline);

uint64_t __wrap_cv_bytes_under_way(const cv_engine *engine)
{
    return __real_cv_bytes_under_way(&paths[engine->settings->rank].engine);
}

bool __wrap_cv_pipeline_advance_slices(cv_pipeline *pipeline)
{
    bool moved = __real_cv_pipeline_advance_slices(pipeline);
    window_seen *window = &seen[pipeline->group->rank];
    window->allowed = pipeline->window;
    window->running = cv_max(window->running, pipeline->next - pipeline->oldest);
    window->scratch = pipeline->schedule->whole.scratch;
    return moved;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* The first answer comes after a round trip, and then one in each millisecond. */
static void lay_path(fake_path *path, cv_time milliseconds, size_t speed)
{
    memset(path, 0, sizeof *path);
    path->link.kind = CV_LINK_TCP;
    path->pipe.link = &path->link;
    path->pipe.remote = (cv_address){.family = CV_FAMILY_IPV4, .bytes = {192, 0, 2, 1}};
    path->conn.pipe = &path->pipe;
    path->conn.round_trip = milliseconds * CV_MILLISECOND;
    path->peer.engine = &path->engine;
    cv_list_init(&path->engine.peers);
    cv_list_append(&path->engine.peers, &path->peer.node);
    cv_flow *bulk = &path->peer.flows[CV_LANE_BULK];
    bulk->peer = &path->peer;
    bulk->lane = CV_LANE_BULK;
    bulk->conn = &path->conn;

    cv_meter_sent(bulk, 1000 * speed);
    path->engine.now += path->conn.round_trip;
    for (int i = 0; i < 1000; i++) {
        path->engine.now += CV_MILLISECOND;
        cv_meter_acknowledged(bulk, speed);
    }
}

static void lay_paths(cv_time milliseconds, size_t speed)
{
    for (int rank = 0; rank < RANKS; rank++)
        lay_path(&paths[rank], milliseconds, speed);
}

/* Give or take the rounding. */
static void assert_under_way(uint64_t bytes)
{
    assert_in_range(__real_cv_bytes_under_way(&paths[0].engine), bytes - 1, bytes + 1);
}

static void a_long_path_wants_its_speed_times_its_round_trip(void **state)
{
    (void)state;
    lay_paths(40, (size_t)10 * GIGABIT);
    assert_under_way((uint64_t)40 * 10 * GIGABIT);
    lay_paths(40, GIGABIT / 10);
    assert_under_way((uint64_t)40 * GIGABIT);

    paths[0].pipe.remote = cv_address_loopback(CV_FAMILY_IPV4, 0);
    assert_int_equal(__real_cv_bytes_under_way(&paths[0].engine), 0);
    lay_paths(1, (size_t)100 * GIGABIT);
    assert_int_equal(__real_cv_bytes_under_way(&paths[0].engine), 0);
}

/* More slices than the deepest window has, so that its places are used again. */
#define COUNT (2 * MIB + 3)

/* `context` is where the sums go, by rank. They round, so their bits show the order of adding. */
static bool sum_fractions(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    float *sums = ((float *const *)context)[covey_rank(comm)];
    size_t offset = 1 + 400 * (size_t)covey_rank(comm);
    for (size_t i = 0; i < COUNT; i++)
        sums[i] = 1 / (float)(offset + i);
    covey_status status = covey_allreduce(comm, sums, sums, COUNT, COVEY_F32, COVEY_SUM, NULL);
    snprintf(fault, capacity, "%s", covey_last_error());
    return status == COVEY_OK;
}

static void the_window_deepens_and_the_bits_stay(void **state)
{
    (void)state;
    /* Four times the product, in segments. Ranks need not agree on it. */
    static const struct {
        cv_time milliseconds;
        size_t gigabits;
        uint64_t window;
    } rounds[][RANKS] = {
        {{1, 1, CV_MAX_WINDOW}, {1, 10, CV_MAX_WINDOW}, {1, 100, CV_MAX_WINDOW}},
        {{2, 1, 61}, {4, 1, 122}, {2, 2, 122}},
        {{40, 10, CV_DEEPEST_WINDOW}, {1, 1, CV_MAX_WINDOW}, {3, 1, 91}},
    };
    cluster team = cluster_open("abc", "segment=16KiB algorithm=allreduce:ring");
    float *sums[RANKS], *usual = allocate(COUNT * sizeof(float));
    for (int rank = 0; rank < RANKS; rank++)
        sums[rank] = allocate(COUNT * sizeof(float));
    for (size_t round = 0; round < LENGTH(rounds); round++) {
        for (int rank = 0; rank < RANKS; rank++)
            lay_path(&paths[rank], rounds[round][rank].milliseconds,
                     rounds[round][rank].gigabits * GIGABIT);
        memset(seen, 0, sizeof seen);
        cluster_run(&team, sum_fractions, sums);
        if (round == 0)
            memcpy(usual, sums[0], COUNT * sizeof(float));
        for (int rank = 0; rank < RANKS; rank++) {
            assert_int_equal(seen[rank].running, rounds[round][rank].window);
            assert_same_bytes(sums[rank], usual, COUNT * sizeof(float), "the sums");
        }
    }
    cluster_close(&team);
    for (int rank = 0; rank < RANKS; rank++)
        free(sums[rank]);
    free(usual);
}

static void large_slices_stay_within_32_mib_of_scratch(void **state)
{
    (void)state;
    cluster team = cluster_open("ab", "segment=512KiB algorithm=allreduce:doubling");
    float *sums[] = {allocate(COUNT * sizeof(float)), allocate(COUNT * sizeof(float))};
    lay_paths(40, (size_t)10 * GIGABIT);
    cluster_run(&team, sum_fractions, sums);
    window_seen window = seen[0];
    cluster_close(&team);
    free(sums[0]);
    free(sums[1]);
    assert_in_range(window.allowed, CV_MAX_WINDOW + 1, CV_DEEPEST_WINDOW - 1);
    assert_in_range(window.allowed * window.scratch, 32 * MIB - window.scratch + 1, 32 * MIB);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_path_wants_its_speed_times_its_round_trip),
        cmocka_unit_test(the_window_deepens_and_the_bits_stay),
        cmocka_unit_test(large_slices_stay_within_32_mib_of_scratch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
