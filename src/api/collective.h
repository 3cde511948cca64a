/*
 * The frame of every public collective. Each check either fills in its part of the draft, or sets
 * the thread's error and returns false:
 *
 *     cv_draft draft;
 *     if (!cv_draft_begin(&draft, comm, CV_REDUCE, request))
 *         return COVEY_ERR_ARGUMENT;
 *     if (!cv_draft_reduction(&draft, dtype, op) || !cv_draft_root(&draft, root) || ...)
 *         return cv_draft_refuse(&draft);
 *     return cv_draft_run(&draft);
 */
#ifndef CV_API_COLLECTIVE_H
#define CV_API_COLLECTIVE_H

#include "api/request.h"

typedef struct cv_draft {
    covey_comm *comm;
    covey_request **request;
    size_t element; /* bytes */

    /* These go into the cv_collective. */
    cv_signature signature;
    cv_buffer send, recv;
    const cv_user_op *user_op;
    bool in_place;
    void *data;
} cv_draft;

/* Sets the thread's error to "covey_NAME: <text>", and returns false. */
bool cv_draft_reject(const cv_draft *draft, const char *format, ...) CV_PRINTF(2, 3);

static inline bool cv_draft_begin(cv_draft *draft, covey_comm *comm, cv_collective_kind kind,
                                  covey_request **request)
{
    draft->comm = comm;
    draft->request = request;
    draft->element = 1;
    draft->signature = (cv_signature){.kind = (uint8_t)kind};
    draft->send = (cv_buffer){.memory = CV_MEMORY_PLAIN};
    draft->recv = (cv_buffer){.memory = CV_MEMORY_PLAIN};
    draft->user_op = NULL;
    draft->in_place = false;
    draft->data = NULL;
    if (request)
        *request = NULL;
    if (!comm)
        cv_draft_reject(draft, "comm is NULL");
    return comm != NULL;
}

/* One of these two comes first. */
bool cv_draft_type(cv_draft *draft, covey_dtype dtype);
bool cv_draft_reduction(cv_draft *draft, covey_dtype dtype, covey_op op);

bool cv_draft_root(cv_draft *draft, int root);

/* The argument `name`, of which the largest buffer holds `times` as many elements. */
bool cv_draft_count(cv_draft *draft, const char *name, size_t count, int times);

/* Points the draft's `send` or `recv` at the argument `name`, of `count` elements that
 * cv_draft_count has passed. */
bool cv_draft_buffer(const cv_draft *draft, const char *name, const void *base, size_t count,
                     cv_buffer *buffer);

/* `send` and `recv` of `count` elements each, which are the same buffer or lie apart. */
bool cv_draft_buffers(cv_draft *draft, const void *send, void *recv, size_t count);

static inline bool cv_buffers_overlap(const cv_buffer *a, const cv_buffer *b)
{
    uintptr_t from = (uintptr_t)a->base, to = (uintptr_t)b->base;
    return from < to ? to - from < a->bytes && b->bytes : from - to < b->bytes && a->bytes;
}

/* Allocates `data`, which both of the functions below take over. NULL if memory has run out: the
 * call then ends with cv_draft_refuse. */
void *cv_draft_allocate(cv_draft *draft, size_t bytes);

/* Uses up the call's sequence number, and returns the thread's error. */
covey_status cv_draft_refuse(cv_draft *draft);

covey_status cv_draft_run(cv_draft *draft);

#endif
