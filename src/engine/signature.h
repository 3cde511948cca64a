/* What every rank must agree on in one collective call, and how to say that they do not. */
#ifndef CV_ENGINE_SIGNATURE_H
#define CV_ENGINE_SIGNATURE_H

#include "base/cursor.h"
#include "base/error.h"

/* These values cross the wire. */
typedef enum cv_collective_kind {
    CV_NO_COLLECTIVE,
    CV_BARRIER,
    CV_ALLREDUCE,
    CV_SPLIT, /* these three run as an allreduce does */
    CV_DUPLICATE,
    CV_SUBGROUP,
    CV_BROADCAST,
    CV_REDUCE,
    CV_SCAN,
    CV_EXSCAN,
    CV_REDUCE_SCATTER,
    CV_ALLGATHER,
    CV_ALLTOALL,
    CV_GATHER,
    CV_SCATTER,
    CV_REDUCE_SCATTERV,
    CV_ALLGATHERV,
    CV_ALLTOALLV,
    CV_GATHERV,
    CV_SCATTERV,
    CV_ALLREDUCE_MANY,
    CV_ALLREDUCE_COMPRESSED, /* its `root` is the compressor's fingerprint */
    CV_RESIZE,               /* these two run as an allreduce does */
    CV_RECOVER,
    CV_COLLECTIVE_KINDS
} cv_collective_kind;

#define CV_ROOT_BITS 16

/* In `root`: the ranks first vote on whether to use their devices' fabric. */
#define CV_ROOT_VOTES (1U << 31)

/* It has no padding, so it compares as bytes. */
typedef struct cv_signature {
    uint64_t sequence; /* from 1, on each communicator */
    uint64_t count;    /* or the hash of an array of counts */
    uint32_t root;     /* above CV_ROOT_BITS: how a user's operation was defined */
    uint8_t kind;
    uint8_t dtype;
    uint8_t op;
    uint8_t refused; /* for its arguments; then only `sequence` and `kind` are set */
} cv_signature;

typedef struct cv_call_name {
    char text[48];
} cv_call_name;

static inline bool cv_signature_equal(const cv_signature *a, const cv_signature *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* Equal but for the sequence number. */
static inline bool cv_signature_alike(const cv_signature *a, const cv_signature *b)
{
    const size_t skipped = sizeof a->sequence;
    return memcmp((const char *)a + skipped, (const char *)b + skipped, sizeof *a - skipped) == 0;
}

static inline int cv_signature_root(const cv_signature *signature)
{
    return (int)(signature->root & ((1U << CV_ROOT_BITS) - 1));
}

static inline void cv_signature_put(cv_writer *writer, const cv_signature *signature)
{
    cv_put_u64(writer, signature->sequence);
    cv_put_u64(writer, signature->count);
    cv_put_u32(writer, signature->root);
    cv_put_u8(writer, signature->kind);
    cv_put_u8(writer, signature->dtype);
    cv_put_u8(writer, signature->op);
    cv_put_u8(writer, signature->refused);
}

static inline void cv_signature_get(cv_reader *reader, cv_signature *signature)
{
    signature->sequence = cv_get_u64(reader);
    signature->count = cv_get_u64(reader);
    signature->root = cv_get_u32(reader);
    signature->kind = cv_get_u8(reader);
    signature->dtype = cv_get_u8(reader);
    signature->op = cv_get_u8(reader);
    signature->refused = cv_get_u8(reader);
}

/* Folds a signature into the rolling hash of those before it. */
uint64_t cv_signature_hash(uint64_t history, const cv_signature *signature);

const char *cv_collective_name(unsigned kind);

/* "allreduce #7". */
cv_call_name cv_signature_name(const cv_signature *signature);

typedef struct cv_deed {
    char text[64];
} cv_deed;

/* What the caller of `call` did, in the first respect in which `other` differs. */
cv_deed cv_signature_deed(const cv_signature *call, const cv_signature *other);

/* Words the first difference between two signatures as a COVEY_ERR_MISMATCH. */
void cv_signature_mismatch(const cv_signature *mine, int my_rank, const cv_signature *theirs,
                           int their_rank, cv_error *error);

#endif
