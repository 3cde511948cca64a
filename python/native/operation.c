/* Starts requests, waits for them, and turns their ends into results and exceptions. */
#include "operation.h"

/* Seconds for which a wait keeps Python's signal handlers from running. */
#define SLICE 0.025

static PyTypeObject *operation_type, *envelope_type, *message_type;

/* A zeroed one, which saves a run of blocking calls from allocating. */
static operation *spare;

operation *operation_new(handle *on, result_kind kind)
{
    operation *self = spare ? spare : new_instance(operation_type);
    spare = NULL;
    if (!self)
        return NULL;
    self->on = (handle *)new_reference((PyObject *)on);
    self->kind = kind;
    return self;
}

PyObject *operation_discard(operation *self)
{
    Py_DECREF((PyObject *)self);
    return NULL;
}

static void let_go(operation *self)
{
    view_release(&self->send);
    view_release(&self->recv);
    view_release(&self->extra);
    if (self->many.each || self->many.pieces)
        views_release(&self->many);
    Py_CLEAR(self->kept);
}

static void operation_free(operation *self)
{
    /* Covey may still write to it, and to its arrays: a leak is the lesser evil. */
    if (self->request)
        return;
    let_go(self);
    Py_XDECREF(self->value);
    Py_XDECREF(self->callbacks);
    Py_XDECREF((PyObject *)self->on);
    free_instance(self);
}

/* Drops a reference. */
static void retire(operation *self)
{
    if (spare || Py_REFCNT((PyObject *)self) > 1 || !self->settled || self->request ||
        self->value) {
        Py_DECREF((PyObject *)self);
        return;
    }
    handle *on = self->on; /* all that it still holds */
    *self = (operation){.ob_base = self->ob_base};
    spare = self;
    Py_DECREF((PyObject *)on);
}

/* ---- Ending ---------------------------------------------------------------------------------- */

static bool has_value(const operation *self)
{
    return self->status != COVEY_OK || self->kind == RESULT_MESSAGE || self->kind == RESULT_GROUP;
}

/* `status` has just come from Covey on this thread. No Python code runs until all is recorded. */
static void settle(operation *self, covey_status status)
{
    if (self->settled)
        return;
    self->settled = true;
    self->status = status;
    self->blamed = status == COVEY_OK ? COVEY_NO_PEER : covey_last_error_rank();
    if (status != COVEY_OK)
        self->value = PyBytes_FromString(covey_last_error());
    else if (self->kind == RESULT_GROUP)
        self->value = handle_new(self->child, self->on->job);
    else if (self->kind == RESULT_MESSAGE)
        self->value = memory_adopt(self->pooled, self->envelope.bytes, covey_release);
    if (has_value(self) && !self->value)
        PyErr_Clear(); /* asking for the result raises MemoryError */
    let_go(self);
}

static void stop_using(operation *self)
{
    if (--self->users > 0 || !self->settled || self->callbacks || !self->request)
        return;
    covey_request *request = self->request;
    self->request = NULL;
    WITHOUT_GIL(covey_wait(request));
}

static PyObject *record_new(PyTypeObject *type, PyObject *first, PyObject *second, PyObject *third)
{
    PyObject *fields[] = {first, second, third};
    PyObject *record = first && second && third ? PyStructSequence_New(type) : NULL;
    for (int i = 0; i < 3; i++) {
        if (record)
            PyStructSequence_SetItem(record, i, fields[i]);
        else
            Py_XDECREF(fields[i]);
    }
    return record;
}

PyObject *envelope_new(const covey_envelope *envelope)
{
    return record_new(envelope_type, PyLong_FromLong(envelope->peer),
                      PyLong_FromUnsignedLongLong(envelope->tag),
                      PyLong_FromSize_t(envelope->bytes));
}

static PyObject *raise_failure(const operation *self)
{
    PyObject *error = new_error(self->status, PyBytes_AsString(self->value), self->blamed);
    if (error && self->status == COVEY_ERR_PEER_LOST && self->kind == RESULT_COLLECTIVE)
        error = PyObject_CallMethod(self->on->job, "blame_all_lost", "NO", error, self->on);
    return raise_error(error);
}

static PyObject *result_of(operation *self)
{
    if (has_value(self) && !self->value)
        return PyErr_NoMemory();
    if (self->status != COVEY_OK)
        return raise_failure(self);
    switch (self->kind) {
    case RESULT_ENVELOPE:
        return envelope_new(&self->envelope);
    case RESULT_MESSAGE:
        return record_new(message_type, PyLong_FromLong(self->envelope.peer),
                          PyLong_FromUnsignedLongLong(self->envelope.tag),
                          PyMemoryView_FromObject(self->value));
    case RESULT_LENGTH:
        return PyLong_FromSize_t(self->length);
    case RESULT_GROUP:
        return PyObject_CallMethod(self->on->job, "adopt", "O", self->value);
    default:
        Py_RETURN_NONE;
    }
}

/* ---- Waiting --------------------------------------------------------------------------------- */

static void poll_one(operation *self, double seconds)
{
    if (self->settled)
        return;
    size_t index;
    covey_status status;
    self->users++;
    WITHOUT_GIL(status = covey_poll(&self->request, 1, seconds, &index));
    if (index == 0)
        settle(self, status);
    stop_using(self);
}

static void cancel(operation *self)
{
    if (self->settled)
        return;
    self->users++;
    WITHOUT_GIL(covey_cancel(self->request));
    stop_using(self);
}

/* False if a signal's handler raised, or forked and returned in the child. */
static bool wait_out(operation *self)
{
    while (!self->settled) {
        if (PyErr_CheckSignals() < 0 || !may_call(self->on->stamp))
            return false;
        poll_one(self, SLICE);
    }
    return true;
}

static void on_done(void *context, covey_status status)
{
    operation *self = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    settle(self, status);
    wait_for_users(&self->users);
    self->request = NULL;
    PyObject *callbacks = self->callbacks;
    self->callbacks = NULL;
    for (Py_ssize_t i = 0; i < PyList_Size(callbacks); i++) {
        PyObject *result = PyObject_CallObject(PyList_GetItem(callbacks, i), NULL);
        if (!result)
            PyErr_WriteUnraisable(PyList_GetItem(callbacks, i));
        Py_XDECREF(result);
    }
    Py_DECREF(callbacks);
    Py_DECREF((PyObject *)self);
    PyGILState_Release(gil);
}

/* Has Covey see an unsettled operation to its end, and then call `callback` unless it is None. */
static bool hand_over(operation *self, PyObject *callback)
{
    bool first = !self->callbacks;
    if (first && !(self->callbacks = PyList_New(0)))
        return false;
    if (callback != Py_None && PyList_Append(self->callbacks, callback) < 0) {
        if (first)
            Py_CLEAR(self->callbacks);
        return false;
    }
    if (!first)
        return true;
    covey_request *request = self->request;
    covey_status status;
    Py_INCREF((PyObject *)self);
    WITHOUT_GIL(status = covey_when_done(request, on_done, self));
    if (status == COVEY_OK)
        return true;
    outcome(status);
    Py_CLEAR(self->callbacks);
    Py_DECREF((PyObject *)self);
    return false;
}

/* A receive that has begun to arrive cannot be cancelled, so it keeps its array until it ends. */
static void abandon(operation *self)
{
    if (self->on->stamp != fork_count)
        return;
    PyObject *type, *reason, *traceback;
    PyErr_Fetch(&type, &reason, &traceback);
    cancel(self);
    poll_one(self, SLICE);
    if (!self->settled)
        hand_over(self, Py_None);
    PyErr_Restore(type, reason, traceback);
}

/* ---- Starting -------------------------------------------------------------------------------- */

/* Most blocking calls end within the first slice, and so cost what they do in C. */
bool operation_enter(operation *self, const PyObject *wrap)
{
    if (!(self->starter = handle_enter(self->on)))
        return false;
    self->outer_patience = covey_set_patience(wrap == Py_None ? SLICE : 0);
    return true;
}

PyObject *operation_leave(operation *self, PyObject *wrap, covey_status started)
{
    covey_set_patience(self->outer_patience);
    handle_leave(self->on, self->starter);
    if (!self->request)
        settle(self, started);

    PyObject *result = NULL;
    if (started == COVEY_OK && wrap != Py_None)
        result = PyObject_CallFunctionObjArgs(wrap, (PyObject *)self, NULL);
    else if (wait_out(self))
        result = result_of(self);
    if (!result && !self->settled)
        abandon(self);
    retire(self);
    return result;
}

/* ---- Methods --------------------------------------------------------------------------------- */

static bool is_usable(const operation *self)
{
    return self->on ? may_call(self->on->stamp) : reject("this operation was never started");
}

static PyObject *operation_wait(operation *self, PyObject *unused)
{
    (void)unused;
    return is_usable(self) && wait_out(self) ? result_of(self) : NULL;
}

static PyObject *operation_poll(operation *self, PyObject *arguments)
{
    double seconds;
    if (!PyArg_ParseTuple(arguments, "d", &seconds) || !is_usable(self))
        return NULL;
    poll_one(self, seconds > 0 ? Py_MIN(seconds, SLICE) : 0);
    return PyBool_FromLong(self->settled);
}

static PyObject *operation_cancel(operation *self, PyObject *unused)
{
    (void)unused;
    if (!is_usable(self))
        return NULL;
    cancel(self);
    Py_RETURN_NONE;
}

/* Gives False, and keeps nothing, if it has been settled. */
static PyObject *operation_when_done(operation *self, PyObject *callback)
{
    if (self->settled)
        Py_RETURN_FALSE;
    return is_usable(self) && hand_over(self, callback) ? new_reference(Py_True) : NULL;
}

static PyObject *poll_requests(operation **each, covey_request **requests, size_t count,
                               double seconds)
{
    for (size_t i = 0; i < count; i++) {
        if (each[i]->settled)
            return PyLong_FromSize_t(i);
    }
    for (size_t i = 0; i < count; i++) {
        each[i]->users++;
        requests[i] = each[i]->request;
    }
    size_t index;
    covey_status status;
    WITHOUT_GIL(status = covey_poll(requests, count, seconds, &index));
    if (index < count)
        settle(each[index], status);
    for (size_t i = 0; i < count; i++)
        stop_using(each[i]);
    return index < count ? PyLong_FromSize_t(index) : outcome(status);
}

/* The index of one in a tuple that has ended within a slice, or None. */
static PyObject *poll_any(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *items, *result = NULL;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "O!d", &PyTuple_Type, &items, &seconds))
        return NULL;
    size_t count = (size_t)PyTuple_Size(items);
    operation **each = PyMem_Calloc(count, sizeof(operation *));
    covey_request **requests = PyMem_Calloc(count, sizeof(covey_request *));
    bool good = each && requests;
    if (!good)
        PyErr_NoMemory();
    for (size_t i = 0; good && i < count; i++) {
        good = PyArg_Parse(PyTuple_GetItem(items, (Py_ssize_t)i), "O!", operation_type, &each[i]) &&
               is_usable(each[i]);
    }
    if (good)
        result = poll_requests(each, requests, count, seconds > 0 ? Py_MIN(seconds, SLICE) : 0);
    PyMem_Free(each);
    PyMem_Free(requests);
    return result;
}

static PyTypeObject *add_record(PyObject *module, PyStructSequence_Desc *description)
{
    PyTypeObject *type = PyStructSequence_NewType(description);
    const char *name = strrchr(description->name, '.') + 1;
    return type && PyObject_SetAttrString(module, name, (PyObject *)type) == 0 ? type : NULL;
}

bool add_operations(PyObject *module)
{
    static PyStructSequence_Field envelope_fields[] = {
        {"peer", "The sender."}, {"tag", "Its tag."}, {"nbytes", "Its length."}, {0}};
    static PyStructSequence_Field message_fields[] = {
        {"peer", "The sender."}, {"tag", "Its tag."}, {"data", "A memoryview of it."}, {0}};
    static PyStructSequence_Desc envelope = {"covey.Envelope", "What a receive or a probe found.",
                                             envelope_fields, 3};
    static PyStructSequence_Desc message = {"covey.Message", "A message in a buffer of Covey's.",
                                            message_fields, 3};
    static PyMethodDef methods[] = {BARE_METHOD("wait", operation_wait),
                                    BARE_METHOD("cancel", operation_cancel),
                                    METHOD("poll", operation_poll),
                                    {"when_done", (PyCFunction)operation_when_done, METH_O, NULL},
                                    {0}};
    static PyMethodDef functions[] = {METHOD("poll_any", poll_any), {0}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, operation_free}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"covey._core.Operation", sizeof(operation), 0, Py_TPFLAGS_DEFAULT,
                               slots};
    return (operation_type = add_type(module, &spec)) &&
           (envelope_type = add_record(module, &envelope)) &&
           (message_type = add_record(module, &message)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
