/* A communicator's life, the questions that it answers, and the groups derived from it. */
#include "handle.h"

#include <time.h>

#include "operation.h"

PyTypeObject *handle_type;

/* Those that are open, so that the interpreter's exit can close them. */
static PyObject *open_handles;

PyObject *handle_new(covey_comm *comm, PyObject *job)
{
    if (!comm)
        Py_RETURN_NONE;
    handle *self = new_instance(handle_type);
    if (!self)
        return NULL;
    self->comm = comm;
    self->job = new_reference(job);
    self->rank = covey_rank(comm);
    self->size = covey_size(comm);
    self->stamp = fork_count;
    if (PySet_Add(open_handles, (PyObject *)self) < 0)
        PyErr_Clear(); /* it can still be closed by hand */
    return (PyObject *)self;
}

static void handle_free(handle *self)
{
    Py_XDECREF(self->job);
    free_instance(self);
}

bool handle_is_usable(const handle *self)
{
    if (!may_call(self->stamp))
        return false;
    if (!self->comm || self->closed)
        raise_error(new_error(COVEY_ERR_ABORTED, "the communicator was closed", COVEY_NO_PEER));
    return self->comm && !self->closed;
}

void wait_for_users(const int *users)
{
    while (*users > 0)
        WITHOUT_GIL(nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL));
}

PyThreadState *handle_enter(handle *self)
{
    if (!handle_is_usable(self))
        return NULL;
    self->brief_calls++;
    return PyEval_SaveThread();
}

void handle_leave(handle *self, PyThreadState *thread)
{
    PyEval_RestoreThread(thread);
    self->brief_calls--;
}

static covey_status finish_closing(handle *self)
{
    wait_for_users(&self->brief_calls);
    covey_status status;
    WITHOUT_GIL(status = covey_close(self->comm));
    /* Refused, because a callback or a handler asked for its job's last close. */
    if (status == COVEY_ERR_ARGUMENT) {
        self->closed = false;
        return status;
    }
    self->comm = NULL;
    PySet_Discard(open_handles, (PyObject *)self);
    return status;
}

PyThreadState *handle_enter_long(handle *self)
{
    if (!handle_is_usable(self))
        return NULL;
    self->long_calls++;
    return PyEval_SaveThread();
}

PyObject *handle_leave_long(handle *self, PyThreadState *thread, covey_status status)
{
    PyEval_RestoreThread(thread);
    PyObject *result = outcome(status);
    if (--self->long_calls == 0 && self->closed)
        finish_closing(self);
    return result;
}

int *ranks_take(PyObject *sequence, int *count)
{
    PyObject *items = PySequence_Tuple(sequence);
    if (!items)
        return NULL;
    *count = (int)Py_MIN(PyTuple_Size(items), INT_MAX);
    int *ranks = PyMem_Calloc((size_t)*count, sizeof *ranks);
    if (!ranks)
        PyErr_NoMemory();
    for (int i = 0; ranks && i < *count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(items, i), "i", &ranks[i])) {
            PyMem_Free(ranks);
            ranks = NULL;
        }
    }
    Py_DECREF(items);
    return ranks;
}

/* ---- Methods --------------------------------------------------------------------------------- */

static PyObject *handle_close(handle *self, PyObject *unused)
{
    (void)unused;
    if (self->closed || self->stamp != fork_count)
        Py_RETURN_NONE;
    if (!may_call(self->stamp))
        return NULL;
    self->closed = true;
    return outcome(self->long_calls > 0 ? COVEY_OK : finish_closing(self));
}

static PyObject *handle_abort(handle *self, PyObject *unused)
{
    (void)unused;
    RETURN_OUTCOME(self, covey_abort(self->comm));
}

static PyObject *handle_set_late_timeout(handle *self, PyObject *arguments)
{
    double seconds;
    if (!PyArg_ParseTuple(arguments, "d", &seconds))
        return NULL;
    RETURN_OUTCOME(self, covey_set_late_timeout(self->comm, seconds));
}

static PyObject *handle_event_fd(handle *self, PyObject *unused)
{
    (void)unused;
    PyThreadState *thread = handle_enter(self);
    if (!thread)
        return NULL;
    int fd;
    covey_status status = covey_event_fd(self->comm, &fd);
    handle_leave(self, thread);
    return status == COVEY_OK ? PyLong_FromLong(fd) : outcome(status);
}

static PyObject *handle_event_clear(handle *self, PyObject *unused)
{
    (void)unused;
    RETURN_OUTCOME(self, covey_event_clear(self->comm));
}

static PyObject *handle_link_name(handle *self, PyObject *arguments)
{
    int peer;
    PyThreadState *thread;
    if (!PyArg_ParseTuple(arguments, "i", &peer) || !(thread = handle_enter(self)))
        return NULL;
    const char *name = covey_link_name(self->comm, peer);
    handle_leave(self, thread);
    return Py_BuildValue("z", name);
}

static PyObject *handle_world_rank(handle *self, PyObject *arguments)
{
    int rank;
    PyThreadState *thread;
    if (!PyArg_ParseTuple(arguments, "i", &rank) || !(thread = handle_enter(self)))
        return NULL;
    rank = covey_world_rank(self->comm, rank);
    handle_leave(self, thread);
    return PyLong_FromLong(rank);
}

static PyObject *handle_id(handle *self, PyObject *unused)
{
    (void)unused;
    return handle_is_usable(self) ? PyLong_FromUnsignedLongLong(covey_comm_id(self->comm)) : NULL;
}

static PyObject *handle_describe(handle *self, PyObject *unused)
{
    (void)unused;
    return Py_BuildValue("iiO", self->rank, self->size, self->job ? self->job : Py_None);
}

static PyObject *handle_is_closed(handle *self, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(self->closed);
}

/* ---- Groups ---------------------------------------------------------------------------------- */

static PyObject *split(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *wrap;
    int color, key;
    operation *self;
    if (!PyArg_ParseTuple(arguments, "O!Oii", handle_type, &on, &wrap, &color, &key) ||
        !(self = operation_new(on, RESULT_GROUP)))
        return NULL;
    return START(self, wrap, covey_split_start(on->comm, color, key, &self->child, &self->request));
}

static PyObject *duplicate(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *wrap;
    operation *self;
    if (!PyArg_ParseTuple(arguments, "O!O", handle_type, &on, &wrap) ||
        !(self = operation_new(on, RESULT_GROUP)))
        return NULL;
    return START(self, wrap, covey_duplicate_start(on->comm, &self->child, &self->request));
}

static PyObject *subgroup(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *wrap, *sequence;
    int *ranks, count;
    if (!PyArg_ParseTuple(arguments, "O!OO", handle_type, &on, &wrap, &sequence) ||
        !(ranks = ranks_take(sequence, &count)))
        return NULL;
    PyObject *result = NULL;
    operation *self = operation_new(on, RESULT_GROUP);
    if (self)
        result = START(self, wrap,
                       covey_subgroup_start(on->comm, ranks, count, &self->child, &self->request));
    PyMem_Free(ranks);
    return result;
}

bool add_handles(PyObject *module)
{
    static PyMethodDef methods[] = {BARE_METHOD("close", handle_close),
                                    BARE_METHOD("is_closed", handle_is_closed),
                                    BARE_METHOD("abort", handle_abort),
                                    BARE_METHOD("describe", handle_describe),
                                    BARE_METHOD("id", handle_id),
                                    BARE_METHOD("event_fd", handle_event_fd),
                                    BARE_METHOD("event_clear", handle_event_clear),
                                    METHOD("set_late_timeout", handle_set_late_timeout),
                                    METHOD("link_name", handle_link_name),
                                    METHOD("world_rank", handle_world_rank),
                                    {0}};
    static PyMethodDef functions[] = {
        METHOD("split", split), METHOD("duplicate", duplicate), METHOD("subgroup", subgroup), {0}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, handle_free}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"covey._core.Handle", sizeof(handle), 0, Py_TPFLAGS_DEFAULT, slots};
    return (handle_type = add_type(module, &spec)) && (open_handles = PySet_New(NULL)) &&
           PyObject_SetAttrString(module, "open_handles", open_handles) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
