/*
 * What a rank has done: its latest operations, and totals since it began. An operation is written
 * down once, when it ends, with plain stores; all that costs more waits for a failure or a trace.
 */
#ifndef CV_ENGINE_JOURNAL_H
#define CV_ENGINE_JOURNAL_H

#include "base/settings.h"
#include "engine/signature.h"

#define CV_JOURNAL_LENGTH 256

/* These continue cv_collective_kind. */
typedef enum cv_operation_kind {
    CV_DID_SEND = CV_COLLECTIVE_KINDS,
    CV_DID_RECEIVE,
    CV_DID_PROBE,
    CV_DID_CALL,
    CV_DID_PUT,
    CV_DID_GET,
    CV_DID_AGREE, /* these three are meetings */
    CV_DID_RECOVER,
    CV_DID_RESIZE,
    CV_OPERATION_KINDS
} cv_operation_kind;

typedef struct cv_operation {
    uint64_t group;  /* its communicator's title */
    uint64_t number; /* a collective's sequence number, a tag, a handler or a region */
    uint64_t amount; /* a collective's count; otherwise bytes */
    int32_t peer;    /* in the world; of a collective, its signature's `root` */
    uint8_t kind, dtype, op;
    uint8_t status;
} cv_operation;

/* From `number` on it lies as a signature does, with `refused` as the status that it stands for. */
_Static_assert(sizeof(cv_operation) - offsetof(cv_operation, number) == sizeof(cv_signature) &&
                   COVEY_ERR_ARGUMENT == true,
               "a collective is written down by one copy");

static inline void cv_operation_set_collective(cv_operation *operation,
                                               const cv_signature *signature)
{
    memcpy((char *)operation + offsetof(cv_operation, number), signature, sizeof *signature);
}

/* Times the operations, for as long as the journal points to it. */
typedef struct cv_tracer {
    cv_time (*clock)(void);

    /* `operation` has just ended. `failure` is NULL if it succeeded. */
    void (*note)(struct cv_tracer *tracer, const cv_operation *operation, cv_time began,
                 const char *failure);
} cv_tracer;

typedef struct cv_total {
    uint64_t count, bytes;
} cv_total;

typedef struct cv_journal {
    cv_tracer *tracer;
    uint64_t written;
    cv_total collectives, sends, receives, calls;
    uint64_t failures;
    struct {
        uint64_t sent, received;
    } links[CV_LINK_KINDS + 1]; /* the last is the relay */
    cv_operation ring[CV_JOURNAL_LENGTH];
} cv_journal;

typedef struct cv_words {
    char text[128];
} cv_words;

/* The place for the next operation, in which the oldest was. */
static inline cv_operation *cv_journal_next(cv_journal *journal)
{
    return &journal->ring[journal->written++ % CV_JOURNAL_LENGTH];
}

static inline size_t cv_journal_length(const cv_journal *journal)
{
    return cv_min(journal->written, CV_JOURNAL_LENGTH);
}

/* The latest has age 0. */
static inline const cv_operation *cv_journal_at(const cv_journal *journal, size_t age)
{
    return &journal->ring[(journal->written - 1 - age) % CV_JOURNAL_LENGTH];
}

static inline void cv_total_add(cv_total *total, uint64_t bytes)
{
    total->count++;
    total->bytes += bytes;
}

static inline bool cv_operation_is_collective(const cv_operation *operation)
{
    return operation->kind < CV_COLLECTIVE_KINDS;
}

static inline bool cv_operation_has_peer(const cv_operation *operation)
{
    return operation->kind >= CV_DID_SEND && operation->kind <= CV_DID_GET;
}

/* "allreduce", "recv". */
const char *cv_operation_name(const cv_operation *operation);

/* "allreduce #7 (1024 f32, sum)", "recv from rank 2 (tag 5, 64 bytes)". */
cv_words cv_operation_words(const cv_operation *operation);

#endif
