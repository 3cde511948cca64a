/* The whole suite on the test adapter, and what is asked of any adapter. */
#include "api/device.h"
#include "gpu/sums.h"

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

static void a_hung_device_does_not_hang_its_rank(void **state)
{
    (void)state;
    cluster team = gpus_open("a", "timeout=50ms");
    covey_comm *comm = team.ranks[0];
    cv_device *hung = cv_comm_device(comm);
    fake.bytes_per_second = 1;
    sums call = sums_prepare("0", KIB);
    sums_start(&call, team.ranks);
    await_above(&fake.fetched[0], 0);
    assert_ok(covey_cancel(call.requests[0]));
    assert_fails(covey_wait(call.requests[0]), COVEY_ERR_ABORTED, "cancelled allreduce #1");
    call.requests[0] = NULL;
    assert_ok(covey_send(comm, "x", 1, 0, 0, NULL));
    assert_fails(covey_recv(comm, call.data[0], 1, 0, 0, NULL, NULL), COVEY_ERR_SYSTEM,
                 "the fake device has stopped working");
    assert_ok(covey_close(comm));
    assert_true(fake.pinned_bytes > 0); /* its copy may yet land there */

    team.size = 0;
    fake.broken[0] = true;
    hung->stuck = !cv_device_await_queues(hung);
    cv_device_destroy(hung);
    assert_all_fail(&call, COVEY_OK, "");
    gpus_close(&team);
}

int main(void)
{
    forget_environment();
    device = on_fake_adapter;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_adapter_that_lacks_a_function_is_refused),
        cmocka_unit_test(a_hung_device_does_not_hang_its_rank),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return failed + run_collectives() + run_messages() + run_failures() > 0;
}
