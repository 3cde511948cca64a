/*
 * A request, and the memory that it uses. A blocking call that lasts gets a request too, so that
 * the wait can come up for signals.
 *
 * Whichever thread first sees the request end *settles* the operation: it records the result and
 * lets the arrays go. The request itself is freed when no thread is inside Covey with it.
 */
#ifndef OPERATION_H
#define OPERATION_H

#include "handle.h"
#include "view.h"

typedef enum result_kind {
    RESULT_NONE,
    RESULT_COLLECTIVE, /* none either, but every rank that is lost is at fault */
    RESULT_ENVELOPE,
    RESULT_MESSAGE, /* `pooled`, with its envelope */
    RESULT_LENGTH,
    RESULT_GROUP
} result_kind;

typedef struct operation {
    PyObject ob_base;
    handle *on;
    covey_request *request; /* NULL once it is freed */
    PyThreadState *starter;
    double outer_patience; /* the starting thread's */
    int users;             /* threads that use `request` without the GIL */
    bool settled;
    PyObject *callbacks; /* a list, once covey_when_done has taken the request over */

    /* Held until it is settled. */
    view send, recv, extra;
    views many;
    PyObject *kept;

    /* Written by Covey. */
    covey_envelope envelope;
    size_t length;
    void *pooled;
    covey_comm *child;

    result_kind kind;
    covey_status status;
    int blamed;
    PyObject *value; /* the error's text as bytes, or the Memory or Handle that it gave */
} operation;

operation *operation_new(handle *on, result_kind kind);

/*
 * Makes `call`, which must set self->request, without the GIL. If `wrap` is None, waits and gives
 * the result; otherwise gives wrap(self). Takes over the reference to `self`, as the next does.
 */
#define START(self, wrap, call)                                                                    \
    (operation_enter(self, wrap) ? operation_leave(self, wrap, call) : operation_discard(self))

/* For one that did not start. Returns NULL. */
PyObject *operation_discard(operation *self);

bool operation_enter(operation *self, const PyObject *wrap);
PyObject *operation_leave(operation *self, PyObject *wrap, covey_status started);

PyObject *envelope_new(const covey_envelope *envelope);

#endif
