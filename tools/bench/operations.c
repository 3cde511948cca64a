#include "bench/operations.h"

#include "cli.h"

#define SEND_DEPTH 4

static covey_status call_allreduce(const bench_call *c)
{
    return covey_allreduce(c->comm, c->send, c->recv, c->count, c->dtype, c->op, NULL);
}

static covey_status call_broadcast(const bench_call *c)
{
    return covey_broadcast(c->comm, c->recv, c->count, c->dtype, c->root, NULL);
}

static covey_status call_reduce(const bench_call *c)
{
    return covey_reduce(c->comm, c->send, c->recv, c->count, c->dtype, c->op, c->root, NULL);
}

static covey_status call_scan(const bench_call *c)
{
    return covey_scan(c->comm, c->send, c->recv, c->count, c->dtype, c->op, NULL);
}

static covey_status call_exscan(const bench_call *c)
{
    return covey_exscan(c->comm, c->send, c->recv, c->count, c->dtype, c->op, NULL);
}

static covey_status call_allgather(const bench_call *c)
{
    return covey_allgather(c->comm, c->send, c->recv, c->count, c->dtype, NULL);
}

static covey_status call_reduce_scatter(const bench_call *c)
{
    return covey_reduce_scatter(c->comm, c->send, c->recv, c->count, c->dtype, c->op, NULL);
}

static covey_status call_alltoall(const bench_call *c)
{
    return covey_alltoall(c->comm, c->send, c->recv, c->count, c->dtype, NULL);
}

static covey_status call_gather(const bench_call *c)
{
    return covey_gather(c->comm, c->send, c->recv, c->count, c->dtype, c->root, NULL);
}

static covey_status call_scatter(const bench_call *c)
{
    return covey_scatter(c->comm, c->send, c->recv, c->count, c->dtype, c->root, NULL);
}

static covey_status call_allgatherv(const bench_call *c)
{
    return covey_allgatherv(c->comm, c->send, c->recv, c->counts, c->offsets, c->dtype, NULL);
}

static covey_status call_reduce_scatterv(const bench_call *c)
{
    return covey_reduce_scatterv(c->comm, c->send, c->recv, c->counts, c->dtype, c->op, NULL);
}

static covey_status call_alltoallv(const bench_call *c)
{
    return covey_alltoallv(c->comm, c->send, c->counts, c->offsets, c->recv, c->counts, c->offsets,
                           c->dtype, NULL);
}

static covey_status call_gatherv(const bench_call *c)
{
    return covey_gatherv(c->comm, c->send, c->recv, c->counts, c->offsets, c->dtype, c->root, NULL);
}

static covey_status call_scatterv(const bench_call *c)
{
    return covey_scatterv(c->comm, c->send, c->recv, c->counts, c->offsets, c->dtype, c->root,
                          NULL);
}

static covey_status call_barrier(const bench_call *c)
{
    return covey_barrier(c->comm, NULL);
}

static covey_status call_sendrecv(const bench_call *c)
{
    size_t bytes = c->count * covey_dtype_size(c->dtype);
    int next = (c->rank + 1) % c->size, previous = (c->rank + c->size - 1) % c->size;
    return covey_sendrecv(c->comm, c->send, bytes, next, 0, c->recv, bytes, previous, 0, NULL,
                          NULL);
}

static covey_status repeat_send(const bench_call *call, int64_t times)
{
    int rank = call->rank;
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

static double once(int ranks)
{
    (void)ranks;
    return 1;
}

static double scatter_and_gather(int ranks)
{
    return 2.0 * (ranks - 1) / ranks;
}

static double all_but_own_block(int ranks)
{
    return (double)(ranks - 1) / ranks;
}

static const bench_operation operations[] = {
    {"allreduce", .reduces = true, .works_in_place = true, .call = call_allreduce,
     .bus_factor = scatter_and_gather},
    {"broadcast", .sources = FROM_ROOT, .call = call_broadcast, .bus_factor = once},
    {"reduce", .receivers = TO_ROOT, .reduces = true, .works_in_place = true, .call = call_reduce,
     .bus_factor = once},
    {"scan", .sources = FROM_LOWER_AND_SELF, .reduces = true, .works_in_place = true,
     .call = call_scan, .bus_factor = once},
    {"exscan", .sources = FROM_LOWER, .reduces = true, .works_in_place = true, .call = call_exscan,
     .bus_factor = once},
    {"allgather", .works_in_place = true, .receives_blocks = true, .call = call_allgather,
     .bus_factor = all_but_own_block},
    {"reduce_scatter", .reduces = true, .works_in_place = true, .sends_blocks = true,
     .call = call_reduce_scatter, .bus_factor = all_but_own_block},
    {"alltoall", .works_in_place = true, .sends_blocks = true, .receives_blocks = true,
     .call = call_alltoall, .bus_factor = all_but_own_block},
    {"gather", .receivers = TO_ROOT, .works_in_place = true, .receives_blocks = true,
     .call = call_gather, .bus_factor = all_but_own_block},
    {"scatter", .sources = FROM_ROOT, .works_in_place = true, .sends_blocks = true,
     .call = call_scatter, .bus_factor = all_but_own_block},
    {"allgatherv", .works_in_place = true, .receives_blocks = true, .uneven = true,
     .call = call_allgatherv, .bus_factor = all_but_own_block},
    {"reduce_scatterv", .reduces = true, .works_in_place = true, .sends_blocks = true,
     .uneven = true, .call = call_reduce_scatterv, .bus_factor = all_but_own_block},
    {"alltoallv", .sends_blocks = true, .receives_blocks = true, .uneven = true,
     .call = call_alltoallv, .bus_factor = all_but_own_block},
    {"gatherv", .receivers = TO_ROOT, .works_in_place = true, .receives_blocks = true,
     .uneven = true, .call = call_gatherv, .bus_factor = all_but_own_block},
    {"scatterv", .sources = FROM_ROOT, .works_in_place = true, .sends_blocks = true, .uneven = true,
     .call = call_scatterv, .bus_factor = all_but_own_block},
    {"barrier", .receivers = TO_NONE, .call = call_barrier, .bus_factor = once},
    {"sendrecv", .sources = FROM_PREVIOUS, .call = call_sendrecv, .bus_factor = once},
    {"send", .sources = FROM_PREVIOUS, .receivers = TO_RANK_1, .bus_factor = once},
};

const bench_operation *bench_operation_find(const char *name)
{
    const char *names[CLI_COUNT_OF(operations)];
    for (size_t i = 0; i < CLI_COUNT_OF(operations); i++)
        names[i] = operations[i].name;
    return &operations[cli_choose("operation", name, names, CLI_COUNT_OF(operations))];
}

bool bench_moves_data(const bench_operation *operation)
{
    return operation->receivers != TO_NONE;
}

bool bench_has_root(const bench_operation *operation)
{
    return operation->sources == FROM_ROOT || operation->receivers == TO_ROOT;
}

int bench_min_ranks(const bench_operation *operation)
{
    return operation->receivers == TO_RANK_1 ? 2 : 1;
}

int bench_depth(const bench_operation *operation)
{
    return operation->call ? 1 : SEND_DEPTH;
}

covey_status bench_repeat(const bench_call *call, int64_t times)
{
    if (!call->operation->call)
        return repeat_send(call, times);
    covey_status status = COVEY_OK;
    for (int64_t i = 0; i < times && status == COVEY_OK; i++)
        status = call->operation->call(call);
    return status;
}
