/* The same collectives, messages and arithmetic on real GPUs. Ranks share one if there are few. */
#include <stdio.h>
#include <stdlib.h>

#include "device/cuda/adapter.h"
#include "device/device.h"
#include "gpu/arithmetic.h"
#include "gpu/sums.h"

/* ---- The kernels ----------------------------------------------------------------------------- */

static cv_device *bare;

/* Kernels do not wait for the default stream, on which this copies. */
static void *put_and_wait(const void *bytes, size_t length)
{
    void *data = put(0, bytes, length);
    device.download(0, &(char){0}, data, 1);
    return data;
}

static void fetch_result(covey_status launched, void *to, void *data, size_t bytes)
{
    assert_int_equal(launched, COVEY_OK);
    assert_true(cv_device_await_queues(bare));
    device.download(0, to, data, bytes);
    device.release(0, data);
}

static void reduce(covey_dtype dtype, covey_op op, void *total, const void *operand, size_t count)
{
    size_t bytes = count * covey_dtype_size(dtype);
    void *a = put_and_wait(total, bytes), *b = put_and_wait(operand, bytes);
    const covey_device *cuda = &bare->adapter;
    fetch_result(cuda->reduce(cuda->context, dtype, op, a, b, count, &(covey_why){""}), total, a,
                 bytes);
    device.release(0, b);
}

static void divide(covey_dtype dtype, void *data, size_t count, int ranks)
{
    size_t bytes = count * covey_dtype_size(dtype);
    void *a = put_and_wait(data, bytes);
    const covey_device *cuda = &bare->adapter;
    fetch_result(cuda->divide(cuda->context, dtype, a, count, ranks, &(covey_why){""}), data, a,
                 bytes);
}

static int run_kernels(void)
{
    covey_device cuda;
    cv_error error;
    if (cv_cuda_open(0, true, &(cv_log){0}, &cuda, &error) != COVEY_OK ||
        cv_device_create(&cuda, 60 * CV_SECOND, &bare, &error) != COVEY_OK) {
        puts(error.text);
        return 1;
    }
    int failed = cuda.reduce ? run_arithmetic(&(arithmetic){reduce, divide})
                             : puts("the driver does not load the kernels") >= 0;
    cv_device_destroy(bare);
    return failed;
}

/* ---- Bad input ------------------------------------------------------------------------------- */

static void the_real_driver_names_what_is_wrong(void **state)
{
    (void)state;
    cluster team = gpus_open_bare("a", "");
    covey_comm *comm = team.ranks[0];
    assert_fails(covey_attach_cuda(comm, 9999), COVEY_ERR_ARGUMENT, "no such device");
    assert_ok(covey_attach_cuda(comm, 0));
    void *data = device.allocate(0, 2 * MIB);
    assert_fails(covey_broadcast(comm, data, MIB * MIB, COVEY_U8, 0, NULL), COVEY_ERR_ARGUMENT,
                 "run past the end");
    device.release(0, data);
    gpus_close(&team);

    covey_device cuda;
    cv_error error;
    covey_why why = {""};
    assert_int_equal(cv_cuda_open(0, false, NULL, &cuda, &error), COVEY_OK);
    assert_int_equal(cuda.allocate(cuda.context, 1, 16 * MIB * MIB, &data, &why),
                     COVEY_ERR_RESOURCE);
    assert_contains(why.text, "device memory is exhausted");
    cuda.destroy(cuda.context);
}

int main(void)
{
    forget_environment();
    const char *lacking = cuda_backend_open(&device);
    if (lacking) {
        printf("skipped: %s\n", lacking);
        return 77;
    }
    if (fake.objects > 0) {
        puts("the driver that was loaded is the test double");
        return 1;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_real_driver_names_what_is_wrong)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    failed += run_kernels() + run_collectives() + run_messages();
    cuda_backend_close();
    return failed > 0;
}
