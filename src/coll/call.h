/* One call of a collective, as its caller describes it. */
#ifndef CV_COLL_CALL_H
#define CV_COLL_CALL_H

#include "engine/buffer.h"
#include "engine/request.h"
#include "engine/signature.h"
#include "reduce/reduce.h"

typedef struct cv_device_call cv_device_call;
typedef struct cv_runner cv_runner;

#define CV_ELEMENT_MAX 64

/* An operation from covey_define_op. */
typedef struct cv_user_op {
    covey_reduce_fn reduce;
    void *context;
    covey_dtype dtype;
    uint8_t element; /* bytes */
    bool commutative;
} cv_user_op;

typedef struct cv_collective {
    cv_request request;

    /* Set by the caller, who has checked them; all but `signature.sequence`. */
    cv_signature signature;
    cv_buffer send, recv;
    const cv_user_op *user_op; /* NULL if `signature.op` is built in */
    bool in_place;             /* the result overwrites input */
    void *data;                /* the recipe's; NULL, or a block that is freed when the call ends */
    cv_device_call *device;    /* NULL unless it has to do with a device */

    cv_runner *runner;
    cv_list node;
} cv_collective;

static inline size_t cv_collective_element(const cv_collective *call)
{
    return call->user_op ? call->user_op->element : cv_dtype_size(call->signature.dtype);
}

/* Whether its reduction must keep the operands in rank order. */
static inline bool cv_collective_ordered(const cv_collective *call)
{
    return call->user_op && !call->user_op->commutative;
}

#endif
