/* What the collectives share with those for training and for state. */
#ifndef COLLECTIVE_H
#define COLLECTIVE_H

#include "operation.h"

/*
 * A collective that is refused here must still use up its number, or the other ranks would match
 * it with this rank's next. So Covey is given the same call with these, which it refuses in turn.
 */
#define NO_DTYPE ((covey_dtype)255)
#define NO_OP ((covey_op)63)

#define REFUSE(on, call)                                                                           \
    do {                                                                                           \
        PyObject *type_, *reason_, *traceback_;                                                    \
        PyErr_Fetch(&type_, &reason_, &traceback_);                                                \
        PyThreadState *thread_ = handle_enter(on);                                                 \
        if (thread_) {                                                                             \
            (void)(call);                                                                          \
            handle_leave(on, thread_);                                                             \
        }                                                                                          \
        PyErr_Restore(type_, reason_, traceback_);                                                 \
    } while (0)

/* Gives the operation, and the bytes in one of its elements if it reduces `array`. */
bool take_reduction(const handle *on, PyObject *given, const view *array, covey_op *op,
                    size_t *element);

bool have_one_type(const view *a, const char *a_name, const view *b, const char *b_name);

#endif
