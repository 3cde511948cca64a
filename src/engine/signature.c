#include "engine/signature.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "reduce/reduce.h"

uint64_t cv_signature_hash(uint64_t history, const cv_signature *signature)
{
    uint64_t what = signature->kind | (uint64_t)signature->dtype << 8 |
                    (uint64_t)signature->op << 16 | (uint64_t)signature->refused << 24 |
                    (uint64_t)signature->root << 32;
    return cv_hash_word(cv_hash_word(history, what), signature->count);
}

const char *cv_collective_name(unsigned kind)
{
    static const char *const names[CV_COLLECTIVE_KINDS] = {
        [CV_NO_COLLECTIVE] = "nothing",
        [CV_BARRIER] = "barrier",
        [CV_ALLREDUCE] = "allreduce",
        [CV_SPLIT] = "split",
        [CV_DUPLICATE] = "duplicate",
        [CV_SUBGROUP] = "subgroup",
        [CV_RESIZE] = "resize",
        [CV_RECOVER] = "recover",
        [CV_BROADCAST] = "broadcast",
        [CV_REDUCE] = "reduce",
        [CV_SCAN] = "scan",
        [CV_EXSCAN] = "exscan",
        [CV_REDUCE_SCATTER] = "reduce_scatter",
        [CV_ALLGATHER] = "allgather",
        [CV_ALLTOALL] = "alltoall",
        [CV_GATHER] = "gather",
        [CV_SCATTER] = "scatter",
        [CV_REDUCE_SCATTERV] = "reduce_scatterv",
        [CV_ALLGATHERV] = "allgatherv",
        [CV_ALLTOALLV] = "alltoallv",
        [CV_GATHERV] = "gatherv",
        [CV_SCATTERV] = "scatterv",
        [CV_ALLREDUCE_MANY] = "allreduce_many",
        [CV_ALLREDUCE_COMPRESSED] = "allreduce_compressed",
    };
    return kind < CV_COLLECTIVE_KINDS ? names[kind] : "an unknown collective";
}

cv_call_name cv_signature_name(const cv_signature *signature)
{
    cv_call_name name;
    snprintf(name.text, sizeof name.text, "%s #%" PRIu64, cv_collective_name(signature->kind),
             signature->sequence);
    return name;
}

static const char *or_unknown(const char *name)
{
    return name ? name : "?";
}

static bool hashes_counts(unsigned kind)
{
    return kind == CV_REDUCE_SCATTERV || kind == CV_ALLGATHERV || kind == CV_GATHERV ||
           kind == CV_SCATTERV;
}

cv_deed cv_signature_deed(const cv_signature *call, const cv_signature *other)
{
    cv_deed did;
    const size_t room = sizeof did.text;
    if (call->sequence != other->sequence)
        snprintf(did.text, room, "called %s", cv_signature_name(call).text);
    else if (call->refused)
        snprintf(did.text, room, "passed bad arguments to %s", cv_collective_name(call->kind));
    else if (call->kind != other->kind || other->refused)
        snprintf(did.text, room, "called %s", cv_collective_name(call->kind));
    else if (call->count != other->count && hashes_counts(call->kind))
        snprintf(did.text, room, "passed counts with checksum %016" PRIx64, call->count);
    else if (call->count != other->count)
        snprintf(did.text, room, "passed count=%" PRIu64, call->count);
    else if (call->kind == CV_ALLREDUCE_COMPRESSED && call->root != other->root)
        snprintf(did.text, room, "passed the compressor with hash %08" PRIx32, call->root);
    else if (call->dtype != other->dtype)
        snprintf(did.text, room, "passed dtype=%s", or_unknown(cv_dtype_name(call->dtype)));
    else if (call->op != other->op && call->op >= COVEY_FIRST_USER_OP)
        snprintf(did.text, room, "passed op=%d", call->op);
    else if (call->op != other->op)
        snprintf(did.text, room, "passed op=%s", or_unknown(cv_op_name(call->op)));
    else if (cv_signature_root(call) != cv_signature_root(other))
        snprintf(did.text, room, "passed root=%d", cv_signature_root(call));
    else if ((call->root ^ other->root) == CV_ROOT_VOTES)
        snprintf(did.text, room, "has the setting nccl=%s",
                 call->root > other->root ? "on" : "off");
    else
        snprintf(did.text, room, "defined op %d as %scommutative on %" PRIu32 " bytes", call->op,
                 call->root >> CV_ROOT_BITS & 1 ? "" : "non-", call->root >> (CV_ROOT_BITS + 1));
    return did;
}

void cv_signature_mismatch(const cv_signature *mine, int my_rank, const cv_signature *theirs,
                           int their_rank, cv_error *error)
{
    cv_error_set(error, COVEY_ERR_MISMATCH, mine->refused ? my_rank : their_rank,
                 "%s mismatch: rank %d %s, rank %d %s", cv_signature_name(mine).text, their_rank,
                 cv_signature_deed(theirs, mine).text, my_rank,
                 cv_signature_deed(mine, theirs).text);
}
