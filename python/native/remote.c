/* Remote calls, their handlers, and remote memory. */
#include "operation.h"

/* A call that a handler was given. */
typedef struct question {
    PyObject ob_base;
    covey_call *call; /* NULL once it is answered */
    unsigned stamp;
} question;

static PyTypeObject *question_type;

/* The data is copied, since Python may keep it for longer than Covey does. */
void on_call(void *function, covey_call *call, int caller, const void *data, size_t bytes)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    question *self = new_instance(question_type);
    PyObject *result = NULL;
    if (self) {
        self->call = call;
        self->stamp = fork_count;
        result = PyObject_CallFunction(function, "OiKy#", self, caller,
                                       (unsigned long long)covey_call_member(call),
                                       bytes ? data : "", (Py_ssize_t)bytes);
        call = result ? NULL : self->call;
        self->call = result ? self->call : NULL;
    }
    if (!result)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    Py_XDECREF((PyObject *)self);
    PyGILState_Release(gil);
    if (call)
        covey_reply_error(call, "the handler could not be run");
}

/* NULL if it cannot be answered. */
static covey_call *take_call(question *self)
{
    covey_call *call = self->call;
    if (!may_call(self->stamp) || !(call || reject("this call has been answered already")))
        return NULL;
    self->call = NULL;
    return call;
}

static PyObject *question_reply(question *self, PyObject *data)
{
    view reply = {0};
    covey_call *call =
        view_take_bytes(HOST_ONLY, &reply, data, READ, "the reply") ? take_call(self) : NULL;
    covey_status status = COVEY_OK;
    if (call)
        WITHOUT_GIL(status = covey_reply(call, reply.data, reply.bytes));
    PyObject *result = call ? outcome(status) : NULL;
    view_release(&reply);
    return result;
}

static PyObject *question_fail(question *self, PyObject *arguments)
{
    const char *reason;
    covey_call *call;
    if (!PyArg_ParseTuple(arguments, "y", &reason) || !(call = take_call(self)))
        return NULL;
    covey_status status;
    WITHOUT_GIL(status = covey_reply_error(call, reason));
    return outcome(status);
}

static PyObject *question_is_open(question *self, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(self->call && self->stamp == fork_count);
}

static PyObject *set_handler(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    uint32_t id;
    PyObject *function;
    int concurrent;
    if (!PyArg_ParseTuple(arguments, "O!O&Op", handle_type, &on, to_u32, &id, &function,
                          &concurrent))
        return NULL;
    RETURN_OUTCOME(on, covey_set_handler(on->comm, id, function == Py_None ? NULL : on_call,
                                         function, concurrent ? COVEY_HANDLER_CONCURRENT : 0));
}

static operation *prepare_rpc(handle *on, PyObject *data, PyObject *reply)
{
    operation *self = operation_new(on, RESULT_LENGTH);
    if (!self || (view_take_bytes(HOST_ONLY, &self->send, data, READ, "data") &&
                  view_take_bytes(HOST_ONLY, &self->recv, reply, WRITE, "reply")))
        return self;
    operation_discard(self);
    return NULL;
}

static PyObject *rpc(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *wrap, *data, *reply;
    int peer;
    uint32_t id;
    double timeout;
    operation *self;
    if (!PyArg_ParseTuple(arguments, "O!OiO&OOd", handle_type, &on, &wrap, &peer, to_u32, &id,
                          &data, &reply, &timeout) ||
        !(self = prepare_rpc(on, data, reply)))
        return NULL;
    return START(self, wrap,
                 covey_rpc(on->comm, peer, id, self->send.data, self->send.bytes, self->recv.data,
                           self->recv.bytes, &self->length, timeout, &self->request));
}

static PyObject *rpc_member(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *wrap, *data, *reply;
    uint64_t member;
    uint32_t id;
    double timeout;
    operation *self;
    if (!PyArg_ParseTuple(arguments, "O!OO&O&OOd", handle_type, &on, &wrap, to_u64, &member, to_u32,
                          &id, &data, &reply, &timeout) ||
        !(self = prepare_rpc(on, data, reply)))
        return NULL;
    return START(self, wrap,
                 covey_rpc_member(on->comm, member, id, self->send.data, self->send.bytes,
                                  self->recv.data, self->recv.bytes, &self->length, timeout,
                                  &self->request));
}

/* ---- Remote memory --------------------------------------------------------------------------- */

static int to_remote(PyObject *object, void *result)
{
    covey_remote *remote = result;

    *remote = (covey_remote){0};
    if (!PyArg_Parse(object, "(O&O&O&)", to_u64, &remote->member, to_u64, &remote->region, to_u64,
                     &remote->offset))
        return reject_because("%s is not a covey.Remote: %S", "the place");
    return true;
}

/* The caller keeps `memory` alive for as long as it is exposed. */
static PyObject *expose(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *memory;
    int read, write;
    if (!PyArg_ParseTuple(arguments, "O!Opp", handle_type, &on, &memory, &read, &write))
        return NULL;
    view region = {0};
    bool taken = view_take(HOST_ONLY, &region, memory, write ? WRITE : READ, "data");
    view_release(&region);
    PyThreadState *thread = taken ? handle_enter(on) : NULL;
    if (!thread)
        return NULL;
    unsigned access = (read ? COVEY_REMOTE_READ : 0) | (write ? COVEY_REMOTE_WRITE : 0);
    covey_remote start;
    covey_status status = covey_expose(on->comm, region.data, region.bytes, access, &start);
    handle_leave(on, thread);
    if (status != COVEY_OK)
        return outcome(status);
    return Py_BuildValue("KKK", (unsigned long long)start.member, (unsigned long long)start.region,
                         (unsigned long long)start.offset);
}

static PyObject *unexpose(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    covey_remote region;
    if (!PyArg_ParseTuple(arguments, "O!O&", handle_type, &on, to_remote, &region))
        return NULL;
    RETURN_OUTCOME(on, covey_unexpose(on->comm, &region));
}

static PyObject *access_remote(PyObject *arguments, view_use use)
{
    handle *on;
    PyObject *wrap, *data;
    covey_remote place;
    operation *self;
    if (!PyArg_ParseTuple(arguments, "O!OOO&", handle_type, &on, &wrap, &data, to_remote, &place) ||
        !(self = operation_new(on, RESULT_NONE)))
        return NULL;
    const view *own = &self->extra;
    if (!view_take(HOST_ONLY, &self->extra, data, use, "data"))
        return operation_discard(self);
    if (use == READ)
        return START(self, wrap,
                     covey_put(on->comm, own->data, own->bytes, &place, &self->request));
    return START(self, wrap, covey_get(on->comm, own->data, own->bytes, &place, &self->request));
}

static PyObject *put(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return access_remote(arguments, READ);
}

static PyObject *get(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return access_remote(arguments, WRITE);
}

bool add_remote(PyObject *module)
{
    static PyMethodDef methods[] = {{"reply", (PyCFunction)question_reply, METH_O, NULL},
                                    METHOD("fail", question_fail),
                                    BARE_METHOD("is_open", question_is_open),
                                    {0}};
    static PyMethodDef functions[] = {METHOD("set_handler", set_handler),
                                      METHOD("rpc", rpc),
                                      METHOD("rpc_member", rpc_member),
                                      METHOD("expose", expose),
                                      METHOD("unexpose", unexpose),
                                      METHOD("put", put),
                                      METHOD("get", get),
                                      {0}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, free_instance}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"covey._core.Question", sizeof(question), 0, Py_TPFLAGS_DEFAULT,
                               slots};
    return (question_type = add_type(module, &spec)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
