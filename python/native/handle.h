/* A communicator, which stays open until it is closed: dropping the last reference does not. */
#ifndef HANDLE_H
#define HANDLE_H

#include "binding.h"

typedef struct handle {
    PyObject ob_base;
    covey_comm *comm;
    PyObject *job; /* a covey._job.Job, which keeps alive what Covey's callbacks point to */
    int rank, size;
    unsigned stamp;
    bool closed;

    /* Threads that use `comm` without the GIL. A close waits for brief calls, and leaves itself to
     * the last of the long ones. */
    int brief_calls, long_calls;
} handle;

extern PyTypeObject *handle_type;

/* None if `comm` is NULL. */
PyObject *handle_new(covey_comm *comm, PyObject *job);

/* Raises, and returns false, unless `comm` may be used now. Running Python code ends that. */
bool handle_is_usable(const handle *self);

/* Around a call to Covey. The first checks, and releases the GIL unless it returns NULL. */
PyThreadState *handle_enter(handle *self);
void handle_leave(handle *self, PyThreadState *thread);

/* The same for a call that may wait for other ranks. The second returns outcome(status). */
PyThreadState *handle_enter_long(handle *self);
PyObject *handle_leave_long(handle *self, PyThreadState *thread, covey_status status);

/* Those pairs around one expression, as the last statement of a function that returns None. */
#define RETURN_OUTCOME(self, call)                                                                 \
    do {                                                                                           \
        PyThreadState *thread_ = handle_enter(self);                                               \
        if (!thread_)                                                                              \
            return NULL;                                                                           \
        covey_status status_ = (call);                                                             \
        handle_leave(self, thread_);                                                               \
        return outcome(status_);                                                                   \
    } while (0)

PyObject *handle_attach_cuda(handle *self, int ordinal);

/* Copies a sequence of ranks into memory that the caller passes to PyMem_Free. */
int *ranks_take(PyObject *sequence, int *count);

/* Lets other threads have the GIL until `*users` is 0. */
void wait_for_users(const int *users);

#endif
