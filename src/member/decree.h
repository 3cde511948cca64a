/* What the members agree on, one at a time, and its encoding. */
#ifndef CV_MEMBER_DECREE_H
#define CV_MEMBER_DECREE_H

#include "engine/engine.h"

/* With these, the longest decree fits one frame. What is left over waits for the next. */
#define CV_DECREE_LOSSES 512
#define CV_DECREE_JOINERS 1024

#define CV_NO_POSITION UINT32_MAX

/* The values of these two cross the wire. */
typedef enum cv_exit {
    CV_EXIT_LOST,
    CV_EXIT_CLOSED,   /* it said goodbye, or owed none */
    CV_EXIT_DISMISSED /* by the decree's meeting */
} cv_exit;

typedef enum cv_outcome {
    CV_OUTCOME_NONE, /* the decree ends no meeting */
    CV_OUTCOME_FORMED,
    CV_OUTCOME_UNCHANGED,
    CV_OUTCOME_AGREED,
    CV_OUTCOME_TOO_FEW, /* this and the rest come with `failure` */
    CV_OUTCOME_BROKEN,
    CV_OUTCOME_ABORTED
} cv_outcome;

typedef struct cv_removal {
    uint32_t index;
    cv_exit exit;
    cv_error why; /* of a loss */
} cv_removal;

typedef struct cv_decree {
    uint32_t removal_count, omitted_count, joiner_count;
    cv_removal *removals;

    cv_outcome outcome;
    uint64_t group;
    uint64_t flags;
    cv_error failure;
    uint32_t *omitted; /* members that stay in the job, but not in the new communicator */
    cv_card *joiners;  /* each with its slot, and the position that it asks for */
} cv_decree;

/* Bytes that the agreement passes around without looking at them. Freed with free. */
typedef struct cv_blob {
    size_t length;
    uint8_t bytes[];
} cv_blob;

/* NULL if memory has run out. With `bytes` NULL, they are left to be written. */
cv_blob *cv_blob_create(const void *bytes, size_t length);

/* An empty decree with room for that many. Returns false, having freed it, if memory runs out. */
CV_MUST_USE bool cv_decree_init(cv_decree *decree, size_t removals, size_t omitted, size_t joiners);
void cv_decree_destroy(cv_decree *decree);

/* NULL if memory has run out. */
cv_blob *cv_decree_encode(const cv_decree *decree);

/* Checks it against the present view. A malformed one is COVEY_ERR_SYSTEM. */
CV_MUST_USE covey_status cv_decree_decode(const cv_engine *engine, cv_reader reader,
                                          cv_decree *decree);

/* A joiner's card with its position, as in a decree. */
#define CV_JOINER_BYTES (CV_CARD_BYTES + 4)
void cv_joiner_card_put(cv_writer *writer, const cv_card *card);
void cv_joiner_card_get(cv_reader *reader, cv_card *card);

#endif
