#include "bench/operations.h"

#include "cli.h"

#define SEND_DEPTH 4

static covey_status repeat_allreduce(const bench_call *call, int64_t times)
{
    covey_status status = COVEY_OK;
    for (int64_t i = 0; i < times && status == COVEY_OK; i++)
        status = covey_allreduce(call->comm, call->send, call->recv, call->count, call->dtype,
                                 call->op, NULL);
    return status;
}

static covey_status repeat_barrier(const bench_call *call, int64_t times)
{
    covey_status status = COVEY_OK;
    for (int64_t i = 0; i < times && status == COVEY_OK; i++)
        status = covey_barrier(call->comm, NULL);
    return status;
}

static covey_status repeat_send(const bench_call *call, int64_t times)
{
    int rank = covey_rank(call->comm);
    if (rank > 1)
        return COVEY_OK;
    size_t bytes = call->count * covey_dtype_size(call->dtype);
    covey_request *requests[SEND_DEPTH] = {0};
    covey_status status = COVEY_OK;

    /* Each turn ends a slot's request and starts its next; after a failure it only ends them. */
    for (int64_t turn = 0; turn < times + SEND_DEPTH; turn++) {
        size_t slot = (size_t)turn % SEND_DEPTH;
        covey_status ended = requests[slot] ? covey_wait(requests[slot]) : COVEY_OK;
        requests[slot] = NULL;
        if (status == COVEY_OK)
            status = ended;
        if (status != COVEY_OK || turn >= times)
            continue;
        char *into = (char *)call->recv + slot * bytes;
        status = rank == 0 ? covey_send(call->comm, call->send, bytes, 1, 0, &requests[slot])
                           : covey_recv(call->comm, into, bytes, 0, 0, NULL, &requests[slot]);
    }
    return status;
}

static bool expect_reduction(pattern_shape *shape)
{
    (void)shape;
    return true;
}

/* A copy is a reduction over one rank. */
static bool expect_copy_on_rank_1(pattern_shape *shape)
{
    bool receives = shape->rank == 1;
    shape->rank = 0;
    shape->size = 1;
    return receives;
}

static double once(int ranks)
{
    (void)ranks;
    return 1;
}

static double scatter_and_gather(int ranks)
{
    return 2.0 * (ranks - 1) / ranks;
}

static const bench_operation operations[] = {
    {.name = "allreduce",
     .min_ranks = 1,
     .moves_data = true,
     .reduces = true,
     .works_in_place = true,
     .depth = 1,
     .repeat = repeat_allreduce,
     .expect = expect_reduction,
     .bus_factor = scatter_and_gather},
    {.name = "barrier",
     .min_ranks = 1,
     .depth = 1,
     .repeat = repeat_barrier,
     .expect = expect_reduction,
     .bus_factor = once},
    {.name = "send",
     .min_ranks = 2,
     .moves_data = true,
     .depth = SEND_DEPTH,
     .repeat = repeat_send,
     .expect = expect_copy_on_rank_1,
     .bus_factor = once},
};

const bench_operation *bench_operation_find(const char *name)
{
    const char *names[CLI_COUNT_OF(operations)];
    for (size_t i = 0; i < CLI_COUNT_OF(operations); i++)
        names[i] = operations[i].name;
    return &operations[cli_choose("operation", name, names, CLI_COUNT_OF(operations))];
}
