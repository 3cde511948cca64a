/* The graphs of the setting `topology`, and the search for a chain of relays in them. */
#include <stdlib.h>

#include "base/parse.h"
#include "engine/path.h"
#include "engine/topology.h"
#include "support/test.h"

#define LARGEST 130

static const cv_topology ring = {CV_SHAPE_CIRCLE, 2}, cube = {CV_SHAPE_HYPERCUBE, 0};

static void the_setting_is_parsed(void **state)
{
    (void)state;
    cv_topology got;
    cv_error error;
    assert_int_equal(cv_parse_topology(cv_span_of("Ring"), &got, &error), COVEY_OK);
    assert_memory_equal(&got, &ring, sizeof got);
    assert_int_equal(cv_parse_topology(cv_span_of("k-regular:64"), &got, &error), COVEY_OK);
    assert_int_equal(got.degree, 64);
    static const char *const bad[] = {"",           "star",        "ring:2",       "k-regular",
                                      "k-regular:", "k-regular:1", "k-regular:65", "k-regular:4x"};
    for (size_t i = 0; i < CV_COUNT_OF(bad); i++) {
        assert_int_equal(cv_parse_topology(cv_span_of(bad[i]), &got, &error), COVEY_ERR_CONFIG);
        assert_contains(error.text, "k-regular:K with K from 2 to 64");
        assert_int_equal(got.degree, 64);
    }
}

/* How often `to` is among the neighbours of `from`. */
static unsigned edges(cv_topology topology, uint32_t size, uint32_t from, uint32_t to)
{
    uint32_t neighbours[CV_MAX_NEIGHBOURS];
    unsigned found = 0;
    for (uint32_t i = cv_topology_neighbours(topology, size, from, neighbours); i-- > 0;)
        found += neighbours[i] == to;
    return found;
}

static void check_graph(cv_topology topology, uint32_t size)
{
    for (uint32_t place = 0; place < size; place++) {
        uint32_t neighbours[CV_MAX_NEIGHBOURS];
        uint32_t count = cv_topology_neighbours(topology, size, place, neighbours);
        bool odd_one_out = topology.degree % 2 && size % 2 && place == size - 1;
        if (topology.shape == CV_SHAPE_CIRCLE)
            assert_int_equal(count, topology.degree - odd_one_out);
        for (uint32_t i = 0; i < count; i++) {
            assert_true(neighbours[i] < size && neighbours[i] != place);
            assert_int_equal(edges(topology, size, neighbours[i], place), 1);
        }
    }
}

static void neighbours_are_mutual_and_distinct_at_any_size(void **state)
{
    (void)state;
    static const uint8_t degrees[] = {2, 3, 4, 7, CV_MAX_DEGREE};
    for (uint32_t size = 1; size <= 70; size++) {
        if (!cv_topology_is_complete(cube, size))
            check_graph(cube, size);
        for (size_t i = 0; i < CV_COUNT_OF(degrees); i++) {
            cv_topology circle = {CV_SHAPE_CIRCLE, degrees[i]};
            assert_int_equal(cv_topology_is_complete(circle, size), size <= degrees[i] + 1U);
            if (size > degrees[i] + 1U)
                check_graph(circle, size);
        }
    }
}

/* ---- Chains ---------------------------------------------------------------------------------- */

/* An engine with a view and nothing else. Its view runs backward, so no place is its index. */
typedef struct bare {
    cv_engine engine;
    cv_card roster[LARGEST + 1];
    uint32_t view[LARGEST + 1];
} bare;

static bare *bare_create(cv_topology topology, uint32_t size)
{
    bare *made = calloc(1, sizeof *made);
    assert_non_null(made);
    for (uint32_t place = 0; place < size; place++) {
        made->view[place] = size - 1 - place;
        made->roster[size - 1 - place].place = place;
    }
    made->engine = (cv_engine){.self.terms.topology = topology,
                               .roster = made->roster,
                               .size = size,
                               .view = made->view,
                               .view_size = size};
    cv_list_init(&made->engine.peers);
    return made;
}

/* Returns the number of hops from one place to another, or 0 if there is no chain. */
static uint32_t hops(bare *job, uint32_t from, uint32_t to, cv_search search)
{
    job->engine.self.member.index = job->view[from];
    search.goal = job->view[to];
    cv_path path;
    if (!cv_path_find(&job->engine, &search, &path))
        return 0;
    assert_int_equal(path.at[0], job->view[from]);
    assert_int_equal(path.at[path.length - 1], job->view[to]);
    for (uint32_t i = 1; i < path.length; i++)
        assert_int_equal(edges(job->engine.self.terms.topology, job->engine.size,
                               job->roster[path.at[i - 1]].place, job->roster[path.at[i]].place),
                         1);
    return path.length - 1;
}

static void chains_in_a_cube_are_shortest_even_if_it_is_not_full(void **state)
{
    (void)state;
    for (uint32_t size = 3; size <= 33; size++) {
        bare *job = bare_create(cube, size);
        for (uint32_t from = 0; from < size; from++) {
            for (uint32_t to = 0; to < size; to++) {
                int distance = __builtin_popcount(from ^ to);
                if (distance > 1)
                    assert_int_equal(hops(job, from, to, (cv_search){0}), distance);
            }
        }
        free(job);
    }
}

static void a_chain_goes_round_what_is_blocked(void **state)
{
    (void)state;
    bare *job = bare_create(ring, 9);
    const uint32_t *at = job->view;
    assert_int_equal(hops(job, 0, 3, (cv_search){0}), 3);
    assert_int_equal(hops(job, 0, 3, (cv_search){.shunned = {4, {at[0], at[1], at[2], at[3]}}}), 6);
    cv_search search = {.blocked = 1, .blockages = {{at[2], at[3], false}, {at[7], at[6], true}}};
    assert_int_equal(hops(job, 0, 3, search), 6);
    search.blocked = 2;
    assert_int_equal(hops(job, 0, 3, search), 0);
    job->roster[at[3]].tenure = CV_TENURE_LOST;
    assert_int_equal(hops(job, 0, 3, (cv_search){0}), 0);
    free(job);
}

static void no_chain_is_longer_than_the_hop_limit(void **state)
{
    (void)state;
    bare *job = bare_create(ring, LARGEST);
    assert_int_equal(hops(job, 0, CV_HOP_LIMIT, (cv_search){0}), CV_HOP_LIMIT);
    assert_int_equal(hops(job, 0, CV_HOP_LIMIT + 1, (cv_search){0}), 0);
    free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_setting_is_parsed),
        cmocka_unit_test(neighbours_are_mutual_and_distinct_at_any_size),
        cmocka_unit_test(chains_in_a_cube_are_shortest_even_if_it_is_not_full),
        cmocka_unit_test(a_chain_goes_round_what_is_blocked),
        cmocka_unit_test(no_chain_is_longer_than_the_hop_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
