#include "sim/blocks.h"

static bool is_root(const sim_call *call)
{
    return call->rank == cv_signature_root(&call->signature);
}

static bool sends_to_each(const sim_call *call)
{
    unsigned kind = call->signature.kind;
    return kind == CV_REDUCE_SCATTER || kind == CV_ALLTOALL || kind == CV_SCATTER;
}

static bool gets_from_each(const sim_call *call)
{
    unsigned kind = call->signature.kind;
    return kind == CV_ALLGATHER || kind == CV_ALLTOALL || kind == CV_GATHER;
}

static size_t bytes_of(const sim_call *call, bool for_each)
{
    return call->signature.count * sizeof(uint32_t) *
           (for_each ? (size_t)call->item->call_count : 1);
}

size_t sim_blocks_send_bytes(const sim_call *call)
{
    unsigned kind = call->signature.kind;
    if (kind == CV_BROADCAST || (kind == CV_SCATTER && !is_root(call)))
        return 0;
    return bytes_of(call, sends_to_each(call));
}

size_t sim_blocks_recv_bytes(const sim_call *call)
{
    unsigned kind = call->signature.kind;
    if (((kind == CV_REDUCE || kind == CV_GATHER) && !is_root(call)) ||
        (kind == CV_EXSCAN && call->rank == 0))
        return 0;
    return bytes_of(call, gets_from_each(call));
}

static uint32_t input(const sim_call *call, int rank, size_t index)
{
    uint64_t seed = cv_signature_hash(call->item->id, &call->signature);
    return (uint32_t)cv_hash_word(cv_hash_word(seed, (uint64_t)rank), index);
}

void sim_blocks_fill(const sim_call *call, uint8_t *send, uint8_t *recv)
{
    bool broadcasts = call->signature.kind == CV_BROADCAST && is_root(call);
    size_t bytes = broadcasts ? sim_blocks_recv_bytes(call) : sim_blocks_send_bytes(call);
    for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
        uint32_t value = input(call, call->rank, at / sizeof value);
        memcpy((broadcasts ? recv : send) + at, &value, sizeof value);
    }
}

static uint32_t result(const sim_call *call, size_t index)
{
    unsigned kind = call->signature.kind;
    size_t count = call->signature.count;
    size_t source = index % count + (sends_to_each(call) ? (size_t)call->rank * count : 0);
    if (gets_from_each(call))
        return input(call, (int)(index / count), source);
    if (kind == CV_BROADCAST || kind == CV_SCATTER)
        return input(call, cv_signature_root(&call->signature), source);

    bool scans = kind == CV_SCAN || kind == CV_EXSCAN;
    uint32_t sum = 0;
    for (int rank = scans ? call->rank + (kind == CV_SCAN) : call->item->call_count; rank-- > 0;)
        sum += input(call, rank, source);
    return sum;
}

bool sim_blocks_are_right(const sim_call *call, const uint8_t *recv)
{
    for (size_t at = 0; at < sim_blocks_recv_bytes(call); at += sizeof(uint32_t)) {
        uint32_t expected = result(call, at / sizeof expected);
        if (memcmp(recv + at, &expected, sizeof expected) != 0)
            return false;
    }
    return true;
}
