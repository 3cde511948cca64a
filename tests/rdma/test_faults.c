/*
 * Failed completions, pulled cables and swapped cables on Thunderbolt meshes and rings. A pair with
 * one cable may take TCP; a pair with more may not, so it has to go on with those that are left.
 */
#include <stdarg.h>
#include <stdio.h>

#include "fabric/site.h"

/* Every size of each shape, with the cable counts in turn. */
static const site sites[] = {{MESH, 2, 3, ""}, {MESH, 3, 1, ""}, {MESH, 4, 2, ""},
                             {MESH, 5, 3, ""}, {MESH, 6, 1, ""}, {MESH, 7, 2, ""},
                             {MESH, 8, 1, ""}, {RING, 4, 3, ""}, {RING, 5, 1, ""},
                             {RING, 6, 2, ""}, {RING, 7, 1, ""}, {RING, 8, 3, ""}};

/* A cable that leads astray is found only by waiting, so fewer sites get one. */
static const site swapped_at_start[] = {{MESH, 3, 1, ""}, {MESH, 5, 3, ""}, {MESH, 6, 2, ""},
                                        {RING, 4, 3, ""}, {RING, 7, 2, ""}, {RING, 8, 1, ""}};
static const site swapped_in_use[] = {{MESH, 4, 2, ""}, {RING, 5, 3, ""}};

/* One of a pair's cables, seen from `rank`. */
typedef struct cable {
    int rank, peer, number, of;
    device_name near, far;
} cable;

/* The struck rank and the struck cable vary with the site. `step` is 1 or -1, round the ring. */
static cable cable_of(const site *plan, int step)
{
    int rank = (plan->cables + 2) % plan->size, peer = (rank + step + plan->size) % plan->size;
    int number = plan->size % plan->cables;
    return (cable){.rank = rank,
                   .peer = peer,
                   .number = number,
                   .of = plan->cables,
                   .near = site_device(rank, peer, number),
                   .far = site_device(peer, rank, number)};
}

static uint64_t sent_on(const cable *one)
{
    return fake_fabric_counts(one->near.text).wire_bytes;
}

static uint64_t sent_beside(const cable *one)
{
    uint64_t bytes = 0;
    for (int number = 0; number < one->of; number++)
        bytes += fake_fabric_counts(site_device(one->rank, one->peer, number).text).wire_bytes;
    return bytes - sent_on(one);
}

static void build(const site *plan)
{
    print_message("%s of %d, %d cables\n", plan->shape == MESH ? "mesh" : "ring", plan->size,
                  plan->cables);
    site_build(*plan);
}

static job start(const site *plan)
{
    return site_job(plan->cables == 1 ? "links=tcp,rdma" : NULL);
}

static void settle(const job *team)
{
    await_link(team, "rdma");
    await_dials(team);
}

static void check_collectives(const job *team)
{
    check_allreduce(team, MIB + 12);
    check_alltoall(team, 70 * KIB + 1);
    check_allreduce(team, 4);
}

static void finish(job *team)
{
    job_close(team);
    site_check(NULL);
}

static void assert_logged(const char *format, ...) CV_PRINTF(1, 2);
static void assert_logged(const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    assert_contains(site_log(), line);
}

static void assert_done_without(const job *team, const cable *lost)
{
    await_link_between(team, lost->rank, lost->peer, lost->of == 1 ? "tcp" : "rdma");
    if (lost->of == 1)
        return;
    uint64_t before = sent_beside(lost);
    check_message(team, lost->rank, lost->peer, 256 * KIB);
    assert_true(sent_beside(lost) - before > 256 * KIB);
}

static void a_failed_completion_costs_no_cable(void **state)
{
    (void)state;
    for (const site *plan = sites; plan < sites + LENGTH(sites); plan++) {
        build(plan);
        job team = site_job(NULL);
        settle(&team);
        cable struck = cable_of(plan, 1);
        fake_fabric_set(struck.near.text, (fake_traits){.fail_after = sent_on(&struck) + 32 * KIB});
        check_collectives(&team);
        assert_int_equal(fake_fabric_counts(NULL).failed, 1);
        assert_logged("a transfer between %s here and %s on rank %d failed", struck.near.text,
                      struck.far.text, struck.peer);

        uint64_t before = sent_on(&struck);
        check_message(&team, struck.rank, struck.peer, 256 * KIB);
        assert_true(sent_on(&struck) - before > 64 * KIB);
        finish(&team);
    }
}

static void a_cable_pulled_amid_an_allreduce_is_done_without(void **state)
{
    (void)state;
    for (const site *plan = sites; plan < sites + LENGTH(sites); plan++) {
        build(plan);
        job team = start(plan);
        settle(&team);
        cable pulled = cable_of(plan, 1);
        fake_fabric_set(pulled.near.text, (fake_traits){.pull_after = sent_on(&pulled) + 32 * KIB});
        check_collectives(&team);
        assert_true(fake_fabric_counts(pulled.near.text).dropped > 0);
        assert_done_without(&team, &pulled);

        /* Either end may be the first to notice. */
        char near_down[64];
        snprintf(near_down, sizeof near_down, "%s is down", pulled.near.text);
        if (!strstr(site_log(), near_down))
            assert_logged("%s is down", pulled.far.text);
        finish(&team);
    }
}

/* Two plugs change places at one rank, so that what it sends each neighbour reaches the other. */
static void swap(const cable *one, const cable *other)
{
    fake_fabric_cable(one->near.text, other->far.text);
    fake_fabric_cable(other->near.text, one->far.text);
}

static void assert_named_and_done_without(const job *team, const cable *astray)
{
    assert_done_without(team, astray);
    await_dials(team);
    assert_logged("between %s here and %s on rank %d: check that a cable joins just these two",
                  astray->near.text, astray->far.text, astray->peer);
}

static void try_swap(const site *plan, bool in_use)
{
    build(plan);
    cable left = cable_of(plan, -1), right = cable_of(plan, 1);
    if (!in_use)
        swap(&left, &right);
    job team = start(plan);
    if (in_use) {
        settle(&team);
        swap(&left, &right);
    }
    check_collectives(&team);
    assert_named_and_done_without(&team, &left);
    assert_named_and_done_without(&team, &right);
    finish(&team);
}

static void cables_swapped_from_the_start_are_named_and_done_without(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(swapped_at_start); i++)
        try_swap(&swapped_at_start[i], false);
}

static void cables_swapped_in_use_spoil_no_result(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(swapped_in_use); i++)
        try_swap(&swapped_in_use[i], true);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_completion_costs_no_cable),
        cmocka_unit_test(a_cable_pulled_amid_an_allreduce_is_done_without),
        cmocka_unit_test(cables_swapped_from_the_start_are_named_and_done_without),
        cmocka_unit_test(cables_swapped_in_use_spoil_no_result),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
