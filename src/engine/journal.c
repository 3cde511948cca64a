#include "engine/journal.h"

#include <inttypes.h>
#include <stdio.h>

#include "reduce/reduce.h"

#define KIND(name) (1U << CV_##name)

/* Of the collectives: those whose `count` counts elements, that reduce, and that have a root. */
#define COUNTED                                                                                    \
    (KIND(ALLREDUCE) | KIND(BROADCAST) | KIND(REDUCE) | KIND(SCAN) | KIND(EXSCAN) |                \
     KIND(REDUCE_SCATTER) | KIND(ALLGATHER) | KIND(ALLTOALL) | KIND(GATHER) | KIND(SCATTER) |      \
     KIND(ALLREDUCE_MANY) | KIND(ALLREDUCE_COMPRESSED))
#define REDUCING                                                                                   \
    (KIND(ALLREDUCE) | KIND(REDUCE) | KIND(SCAN) | KIND(EXSCAN) | KIND(REDUCE_SCATTER) |           \
     KIND(ALLREDUCE_MANY) | KIND(ALLREDUCE_COMPRESSED))
#define ROOTED (KIND(BROADCAST) | KIND(REDUCE) | KIND(GATHER) | KIND(SCATTER))

static const struct {
    const char *name, *toward, *number;
} wording[CV_OPERATION_KINDS] = {
    [CV_DID_SEND] = {"send", "to", "tag"},    [CV_DID_RECEIVE] = {"recv", "from", "tag"},
    [CV_DID_PROBE] = {"probe", "for", "tag"}, [CV_DID_CALL] = {"rpc", "to", "handler"},
    [CV_DID_PUT] = {"put", "to", "region"},   [CV_DID_GET] = {"get", "from", "region"},
    [CV_DID_AGREE] = {.name = "agree"},       [CV_DID_RECOVER] = {.name = "recover"},
    [CV_DID_RESIZE] = {.name = "resize"},
};

const char *cv_operation_name(const cv_operation *operation)
{
    return cv_operation_is_collective(operation) ? cv_collective_name(operation->kind)
                                                 : wording[operation->kind].name;
}

static int word_collective(const cv_operation *call, cv_words *words)
{
    unsigned kind = 1U << call->kind;
    const char *name = cv_operation_name(call), *op = cv_op_name(call->op);
    if (!(kind & COUNTED) || call->status == COVEY_ERR_ARGUMENT)
        return snprintf(words->text, sizeof words->text, "%s #%" PRIu64, name, call->number);

    char reduction[24] = "", root[24] = "";
    if ((kind & REDUCING) && op)
        snprintf(reduction, sizeof reduction, ", %s", op);
    else if (kind & REDUCING)
        snprintf(reduction, sizeof reduction, ", op %d", call->op);
    if (kind & ROOTED)
        snprintf(root, sizeof root, ", root %d", call->peer & ((1 << CV_ROOT_BITS) - 1));
    return snprintf(words->text, sizeof words->text, "%s #%" PRIu64 " (%" PRIu64 " %s%s%s)", name,
                    call->number, call->amount, cv_dtype_name(call->dtype), reduction, root);
}

static int word_transfer(const cv_operation *call, cv_words *words)
{
    char peer[24] = "any rank", number[40] = "any tag";
    if (call->peer >= 0)
        snprintf(peer, sizeof peer, "rank %d", call->peer);
    if (call->number != COVEY_ANY_TAG)
        snprintf(number, sizeof number, "%s %" PRIu64, wording[call->kind].number, call->number);
    return snprintf(words->text, sizeof words->text, "%s %s %s (%s, %" PRIu64 " bytes)",
                    cv_operation_name(call), wording[call->kind].toward, peer, number,
                    call->amount);
}

cv_words cv_operation_words(const cv_operation *operation)
{
    cv_words words;
    int length;
    if (cv_operation_is_collective(operation))
        length = word_collective(operation, &words);
    else if (cv_operation_has_peer(operation))
        length = word_transfer(operation, &words);
    else
        length = snprintf(words.text, sizeof words.text, "%s", cv_operation_name(operation));
    if (operation->group != 0 && (size_t)length < sizeof words.text)
        snprintf(words.text + length, sizeof words.text - (size_t)length, " on %016" PRIx64,
                 operation->group);
    return words;
}
