/* Handlers, and each call's life at its callee: admitted, whole, queued, taken, answered. */
#ifndef CV_RPC_CALLEE_H
#define CV_RPC_CALLEE_H

#include "rpc/rpc.h"

typedef struct cv_handler {
    uint64_t id;
    covey_handler_fn run;
    void *context;
    cv_manner manner;
} cv_handler;

struct covey_call {
    cv_list node;       /* among all calls */
    cv_list queue_node; /* among its caller's arrivals, and then in a queue */
    cv_rpc *rpc;
    cv_partner *partner; /* NULL once this rank has closed, or the caller is long gone */
    uint64_t ticket, id;
    cv_transfer receive;
    bool whole, taken;
    int caller;
    uint32_t caller_id;
    bool orphaned; /* the latter */
    size_t bytes;
    _Alignas(max_align_t) uint8_t argument[];
};

/* Without `run`, removes it. Calls that are queued go to the new handler, or are refused. */
CV_MUST_USE covey_status cv_callee_set_handler(cv_rpc *rpc, const cv_handler *handler,
                                               cv_error *error);

/* The oldest queued call of that manner and its handler, or NULL. The driver runs it, and sees to
 * it that one of the two below follows, which may be after the close. */
covey_call *cv_callee_take(cv_rpc *rpc, cv_manner manner, cv_handler *handler);

/* These free the call, and take over `block`. They fail if the answer cannot be sent. */
covey_status cv_callee_reply(covey_call *call, void *block, size_t bytes, cv_error *error);
covey_status cv_callee_fail(covey_call *call, const char *reason, cv_error *error);

/* For the task, and for the close. */
void cv_callee_on_call(cv_partner *partner, const cv_frame *frame);
void cv_callee_queue_arrivals(cv_partner *partner);
void cv_callee_refuse_waiting(cv_rpc *rpc);
void cv_callee_forget(const cv_partner *partner);
void cv_callee_disown(cv_rpc *rpc);

#endif
