/*
 * Deriving a communicator, as a request that passes through several others. First the ranks learn
 * who is in the new one: by a collective of the parent, or by a muster (both in group.c). Then, if
 * any of them share a host, they agree on their boards. They do that on a scaffold, a twin of the
 * new communicator that has no board and is closed afterwards, so that the new one and its parent
 * count only the collectives that their user made.
 */
#ifndef CV_API_DERIVATION_H
#define CV_API_DERIVATION_H

#include "api/request.h"
#include "member/mapping.h"
#include "member/muster.h"

typedef struct cv_derivation cv_derivation;

/* Fails with `request.error` set, or starts an inner request and awaits it, or else is the last. */
typedef covey_status cv_derivation_step(cv_derivation *call);

/* After its first step, its parent may be closed and freed at any time. */
struct cv_derivation {
    covey_request handle;
    cv_request request;
    cv_task task;
    cv_collective_kind kind;
    covey_comm **created;
    cv_group *child; /* NULL on a rank that opts out */
    cv_group *scaffold;
    bool decreed; /* the child is handed over even if its boards fail */
    int full;     /* a member that may open no more communicators, or COVEY_NO_PEER */

    cv_request *awaited;
    cv_derivation_step *next;
    union {
        cv_collective merge;
        cv_muster muster;
    };

    /* A split's. */
    void *table; /* freed at the end */
    int color, parent_size;

    /* The boards'. */
    cv_runner *runner; /* the scaffold's; NULL until they are being agreed on */
    cv_mapping mapping;
    uint8_t objection;
};

/* Fills in what cv_call_enter has made room for, and starts the request. A rank that `joins` gets a
 * child without ranks. Whether or not it succeeds, cv_derivation_proceed must follow. */
CV_MUST_USE covey_status cv_derivation_start(cv_derivation *call, const covey_comm *parent,
                                             cv_collective_kind kind, bool joins,
                                             covey_comm **created);

/* Starts the request for a child that a decree has formed, and takes both groups over. */
void cv_derivation_adopt(cv_derivation *call, cv_runtime *runtime, cv_group *child,
                         cv_group *scaffold, cv_group *predecessor, covey_comm **created);

/* Takes the result of a step, and ends the request unless that step awaits something. */
void cv_derivation_proceed(cv_derivation *call, covey_status status);

/* Runs `next` when `inner`, which has been started, succeeds. */
static inline covey_status cv_derivation_await(cv_derivation *call, cv_request *inner,
                                               cv_derivation_step *next)
{
    call->awaited = inner;
    call->next = next;
    return COVEY_OK;
}

/* Starts `call->merge`, which ORs `bytes` bytes over all ranks, in place. */
void cv_derivation_merge(cv_derivation *call, cv_runner *runner, void *data, size_t bytes);

/* The step that follows once the child has its ranks, and every one of them has listed it. */
cv_derivation_step cv_derivation_establish;

#endif
