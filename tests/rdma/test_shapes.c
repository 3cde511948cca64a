/* Every size of Thunderbolt mesh and ring, on a fake fabric that drops and damages packets. */
#include "fabric/site.h"

static void try_site(site plan)
{
    site_build(plan);
    job team = site_job(NULL);
    check_alltoall(&team, 3);
    fake_fabric_set(NULL, (fake_traits){.drop_one_in = 40, .damage_one_in = 40});
    check_allreduce(&team, 4);
    check_allreduce(&team, MIB + 12);
    check_alltoall(&team, 70 * KIB + 1);
    check_message(&team, 0, plan.size / 2, 300 * KIB);

    /* Ten rounds all but surely bring both faults, so more are a sign that none is injected. */
    for (int round = 0; !fake_fabric_counts(NULL).dropped || !fake_fabric_counts(NULL).damaged;
         round++) {
        assert_in_range(round, 0, 10);
        check_allreduce(&team, 2 * MIB);
    }
    assert_true(fake_fabric_counts(NULL).wire_bytes > 2 * (size_t)(plan.size - 1) * MIB);
    job_close(&team);
    site_check(NULL);
}

static void meshes(void **state)
{
    (void)state;
    for (int size = 2; size <= 8; size++) {
        for (int cables = 1; cables <= 3; cables++)
            try_site((site){MESH, size, cables, ""});
    }
}

static void rings(void **state)
{
    (void)state;
    for (int size = 4; size <= 8; size++) { /* smaller ones are meshes */
        for (int cables = 1; cables <= 3; cables++)
            try_site((site){RING, size, cables, ""});
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(meshes), cmocka_unit_test(rings)};
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
