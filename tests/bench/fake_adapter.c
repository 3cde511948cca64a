/* A test double for the timing loop: rank 0 of an imagined two, with the flaw that $FLAW names. */
#include <stdlib.h>
#include <string.h>

#include "../../bench/adapter.h"

static const char *flaw;
static size_t calls;

void adapter_start(int *rank, int *size)
{
    flaw = getenv("FLAW");
    *rank = 0;
    *size = 2;
}

static int has_flaw(const char *name)
{
    return flaw && strcmp(flaw, name) == 0;
}

/* The loop has rank 1 give twice what rank 0 does. */
static void sum(const float *send, float *recv, size_t count)
{
    if (has_flaw("short"))
        count--;
    float weight = has_flaw("own-twice") ? 2 : 3;
    for (size_t i = 0; i < count; i++)
        recv[i] = weight * send[has_flaw("swapped") && i > 1 ? i ^ 1 : i];
}

static void gather(const float *send, float *recv, size_t count)
{
    size_t mine = has_flaw("swapped") ? count : 0;
    for (size_t i = 0; i < count; i++) {
        recv[mine + i] = send[i];
        if (i + 1 < count || !has_flaw("short"))
            recv[count - mine + i] = has_flaw("own-twice") ? send[i] : 2 * send[i];
    }
}

void adapter_collective(const exchange *call)
{
    if (calls++ > 0 && has_flaw("stale"))
        return;
    if (call->op == GATHER || call->op == ALLGATHER)
        gather(call->send, call->recv, call->count);
    else
        sum(call->send, call->recv, call->count);
}

double adapter_max(double mine)
{
    return mine;
}

const char *adapter_link(void)
{
    return "fake";
}

void *adapter_alloc(size_t bytes)
{
    return has_flaw("no-memory") ? NULL : malloc(bytes);
}

void adapter_free(void *data)
{
    free(data);
}

void adapter_barrier(void)
{
}

void adapter_finish(void)
{
}

void adapter_send(const float *data, size_t count, int peer)
{
    (void)data, (void)count, (void)peer;
}

void adapter_recv(float *data, size_t count, int peer)
{
    (void)data, (void)count, (void)peer;
}
