/* The whole suite on the real CUDA adapter, over doubles of the driver and of NCCL. */
#include <stdio.h>

#include "gpu/sums.h"

#ifdef HAS_DOUBLES
#include <cuda.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/cuda/adapter.h"

static void attaching_names_what_is_wrong(void **state)
{
    (void)state;
    cluster team = gpus_open_bare("a", "");
    covey_comm *comm = team.ranks[0];
    fake.driver_version = 11020;
    assert_fails(covey_attach_cuda(comm, 0), COVEY_ERR_CONFIG,
                 "the driver is too old: it is for CUDA 11.2, and 11.7 is needed");
    fake.driver_version = 0;
    assert_fails(covey_attach_cuda(NULL, 0), COVEY_ERR_ARGUMENT, "comm is NULL");
    assert_fails(covey_attach_cuda(comm, -1), COVEY_ERR_ARGUMENT, "no such device");
    assert_fails(covey_attach_cuda(comm, FAKE_GPUS), COVEY_ERR_ARGUMENT, "this process sees 16");
    assert_ok(covey_attach_cuda(comm, 2));
    assert_ok(covey_attach_cuda(comm, 2));
    assert_fails(covey_attach_cuda(comm, 1), COVEY_ERR_ARGUMENT, "has attached CUDA device 2");
    gpus_close(&team);
}

static void wrong_memory_and_streams_are_named(void **state)
{
    (void)state;
    cluster team = gpus_open("a", "");
    covey_comm *comm = team.ranks[0];
    void *foreign = device.allocate(5, 8), *own = device.allocate(0, 8);
    assert_fails(covey_broadcast(comm, foreign, 8, COVEY_U8, 0, NULL), COVEY_ERR_ARGUMENT,
                 "covey_broadcast: data: CUDA device 0: the memory belongs to CUDA device 5");
    assert_fails(covey_broadcast(comm, own, 9, COVEY_U8, 0, NULL), COVEY_ERR_ARGUMENT,
                 "9 bytes run past the end");
    covey_set_stream(fake_side_stream(5));
    assert_fails(covey_send(comm, own, 8, 0, 0, NULL), COVEY_ERR_ARGUMENT,
                 "the stream belongs to another device");
    fake.captured = fake_side_stream(0);
    covey_set_stream(fake.captured);
    assert_fails(covey_barrier(comm, NULL), COVEY_ERR_ARGUMENT, "being captured into a graph");
    covey_set_stream(NULL);
    fake.captured_blocks = true;
    assert_fails(covey_barrier(comm, NULL), COVEY_ERR_ARGUMENT, "the default stream waits for one");
    fake.captured_blocks = false;
    fake.captured = NULL;

    /* Pinned memory is the host's, and the thread is left with no context, as it came. */
    uint8_t *pinned = fake_allocate(FAKE_PINNED, 8);
    assert_ok(covey_allreduce(comm, "pinned.", pinned, 8, COVEY_U8, COVEY_SUM, NULL));
    assert_string_equal((char *)pinned, "pinned.");
    assert_int_equal(cuCtxGetDevice(&(CUdevice){0}), CUDA_ERROR_INVALID_CONTEXT);
    fake_release(pinned);
    device.release(0, own);
    device.release(5, foreign);
    gpus_close(&team);
}

static void calls_go_on_while_another_stream_is_captured(void **state)
{
    (void)state;
    cluster team = gpus_open("aa", "nccl=on segment=64");
    sums call = sums_prepare("01", KIB);
    fake.captured = fake_side_stream(0);
    sums_start(&call, team.ranks);
    assert_ok(covey_wait_all(call.requests, 2));
    fake.captured = NULL;
    assert_int_equal(fake.fabrics_opened, 2);
    assert_summed(&call);

    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    cuThreadExchangeStreamCaptureMode(&mode);
    assert_int_equal(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    gpus_close(&team);
}

static void copies_are_awaited_though_no_event_can_be_made(void **state)
{
    (void)state;
    cluster team = gpus_open("a", "");
    sums call = sums_prepare("0", KIB);
    fake_stream_hold(fake_default_stream(0), true);
    covey_request *receive;
    assert_ok(covey_recv(team.ranks[0], call.data[0], KIB, 0, 0, NULL, &receive));
    assert_ok(covey_send(team.ranks[0], call.input[0], KIB, 0, 0, NULL));
    fake.events_refused = 8;
    fake_stream_hold(fake_default_stream(0), false);
    assert_fails(covey_wait(receive), COVEY_ERR_RESOURCE, "cuEventCreate failed");
    assert_int_equal(fake.unfinished, 0);
    assert_holds(0, call.data[0], call.input[0], KIB);
    free(call.input[0]);
    gpus_close(&team);
}

static void keep_line(void *context, covey_log_level level, const char *line)
{
    if (level == COVEY_LOG_WARN)
        snprintf(context, 512, "%s", line);
}

static void assert_staged_with_warning(const char *part)
{
    char warning[512] = "";
    job team = job_form(&(recipe){
        .size = 2, .settings = "nccl=on segment=64", .log = keep_line, .log_context = warning});
    for (int rank = 0; rank < team.size; rank++)
        assert_ok(covey_attach_cuda(team.ranks[rank], rank));
    assert_contains(warning, part);
    sums call = sums_prepare("01", KIB);
    sums_start(&call, team.ranks);
    assert_summed(&call);
    for (int rank = 0; rank < team.size; rank++)
        assert_ok(covey_barrier(team.ranks[rank], &call.requests[rank]));
    assert_ok(covey_wait_all(call.requests, 2));
    assert_int_equal(fake.fabrics_opened, 0);
    job_close(&team);
}

static void an_old_nccl_or_compiler_means_staging(void **state)
{
    (void)state;
    fake.nccl_version = 21304;
    assert_staged_with_warning("does without NCCL: NCCL is too old");
    fake.nccl_version = 0;
    fake.old_compiler = true;
    assert_staged_with_warning("the driver is too old for kernels that were built with CUDA");
    fake.old_compiler = false;
}

static void exported_memory_is_rounded_out_to_pages(void **state)
{
    (void)state;
    covey_device adapter;
    cv_error error;
    assert_int_equal(cv_cuda_open(0, false, NULL, &adapter, &error), COVEY_OK);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *data = device.allocate(0, 4 * page), *start = data + 2 * page - (uintptr_t)data % page;
    int fd;
    uint64_t offset;
    struct stat exported;
    assert_int_equal(
        adapter.export_memory(adapter.context, start - 1, 2, &fd, &offset, &(covey_why){""}),
        COVEY_OK);
    assert_int_equal(fstat(fd, &exported), 0);
    assert_int_equal(offset, page - 1);
    assert_int_equal(exported.st_size, 2 * page);
    close(fd);
    device.release(0, data);
    adapter.destroy(adapter.context);
}

int main(void)
{
    forget_environment();
    if (cuda_backend_open(&device))
        return 1;
    device.is_fake = true;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attaching_names_what_is_wrong),
        cmocka_unit_test(wrong_memory_and_streams_are_named),
        cmocka_unit_test(calls_go_on_while_another_stream_is_captured),
        cmocka_unit_test(copies_are_awaited_though_no_event_can_be_made),
        cmocka_unit_test(an_old_nccl_or_compiler_means_staging),
        cmocka_unit_test(exported_memory_is_rounded_out_to_pages),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    failed += run_collectives() + run_messages() + run_failures();
    cuda_backend_close();
    return failed > 0;
}
#else
int main(void)
{
    puts("skipped: the doubles are built against cuda.h and nccl.h, which were not found");
    return 77;
}
#endif
