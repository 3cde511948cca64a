/* What a machine without a GPU says. Nothing here is a double. */
#include "gpu/rig.h"

static void attaching_says_what_is_missing_and_the_job_goes_on(void **state)
{
    (void)state;
    if (!cuda_backend_open(&device)) {
        cuda_backend_close();
        skip();
    }
    job team = job_open(&on_shm, 2, "nccl=on");
    assert_fails(covey_attach_cuda(team.ranks[0], 0), COVEY_ERR_CONFIG, "covey_attach_cuda: ");
    const char *error = covey_last_error();
    assert_true(strstr(error, "there is no driver: libcuda.so.1") ||
                strstr(error, "cuInit failed") || strstr(error, "built without CUDA"));
    job_barrier(&team);
    job_close(&team);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attaching_says_what_is_missing_and_the_job_goes_on)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
