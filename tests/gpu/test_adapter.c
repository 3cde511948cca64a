/* The whole suite on the test adapter, and what is asked of any adapter. */
#include "gpu/rig.h"

static void an_adapter_that_lacks_a_function_is_refused(void **state)
{
    (void)state;
    cluster team = gpus_open_bare("a", "");
    covey_comm *comm = team.ranks[0];
    covey_device whole = fake_adapter(0), lacking = whole;
    assert_fails(covey_attach_device(NULL, &whole), COVEY_ERR_ARGUMENT, "comm is NULL");
    assert_fails(covey_attach_device(comm, NULL), COVEY_ERR_ARGUMENT, "device is NULL");
    lacking.divide = NULL;
    assert_fails(covey_attach_device(comm, &lacking), COVEY_ERR_ARGUMENT, "has fabric_open, but");
    lacking.struct_size = 0;
    assert_fails(covey_attach_device(comm, &lacking), COVEY_ERR_ARGUMENT, "the device lacks");
    assert_ok(covey_attach_device(comm, &whole));
    gpus_close(&team);
}

int main(void)
{
    forget_environment();
    device = on_fake_adapter;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_adapter_that_lacks_a_function_is_refused)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return failed + run_collectives() + run_messages() + run_failures() > 0;
}
