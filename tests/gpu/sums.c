#include "gpu/sums.h"

#include <stdlib.h>

#include "os/clock.h"

sums sums_prepare(const char *gpus, size_t bytes)
{
    sums call = {.size = (int)strlen(gpus), .bytes = bytes};
    for (int rank = 0; rank < call.size; rank++) {
        call.gpus[rank] = gpus[rank] - '0';
        call.input[rank] = (uint32_t *)noise(bytes, bytes + (size_t)rank);
        call.data[rank] = put(call.gpus[rank], call.input[rank], bytes);
    }
    return call;
}

void sums_start(sums *call, covey_comm *const *ranks)
{
    for (int rank = 0; rank < call->size; rank++)
        assert_ok(covey_allreduce(ranks[rank], call->data[rank], call->data[rank], call->bytes / 4,
                                  COVEY_U32, COVEY_SUM, &call->requests[rank]));
}

void assert_summed(sums *call)
{
    assert_ok(covey_wait_all(call->requests, (size_t)call->size));
    uint32_t *expected = allocate(call->bytes);
    for (int rank = 0; rank < call->size; rank++) {
        for (size_t i = 0; i < call->bytes / 4; i++)
            expected[i] += call->input[rank][i];
    }
    for (int rank = 0; rank < call->size; rank++) {
        assert_holds(call->gpus[rank], call->data[rank], expected, call->bytes);
        free(call->input[rank]);
    }
    free(expected);
}

void assert_all_fail(sums *call, covey_status status, const char *part)
{
    for (int rank = 0; rank < call->size; rank++) {
        if (call->requests[rank])
            assert_fails(covey_wait(call->requests[rank]), status, part);
    }
    for (int rank = 0; rank < call->size; rank++) {
        int gpu = call->gpus[rank];
        fake_stream_hold(fake_default_stream(gpu), false);
        on_fake_adapter.download(gpu, &(char){0}, call->data[rank], 1);
        device.release(gpu, call->data[rank]);
        free(call->input[rank]);
    }
}

void await_above(const atomic_long *counter, long floor)
{
    cv_time deadline = cv_clock_now() + 60 * CV_SECOND;
    while (*counter <= floor && cv_clock_now() < deadline)
        cv_clock_sleep(CV_MILLISECOND);
    assert_true(*counter > floor);
}
