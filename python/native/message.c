/* Sends, receives and probes. Each is called as f(handle, wrap, ...), like a collective. */
#include "operation.h"

static PyObject *send_one(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *wrap, *data;
    int peer, priority;
    uint64_t tag;
    operation *self;
    if (!PyArg_ParseTuple(arguments, "O!OOiO&i", handle_type, &on, &wrap, &data, &peer, to_u64,
                          &tag, &priority) ||
        !(self = operation_new(on, RESULT_NONE)))
        return NULL;
    const view *out = &self->send;
    if (!view_take_bytes(self->on, &self->send, data, READ, "data"))
        return operation_discard(self);
    if (priority == COVEY_PRIORITY_NORMAL)
        return START(self, wrap,
                     covey_send(on->comm, out->data, out->bytes, peer, tag, &self->request));
    return START(self, wrap,
                 covey_send_priority(on->comm, out->data, out->bytes, peer, tag,
                                     (covey_priority)priority, &self->request));
}

/* What the calls below have in common. */
typedef struct errand {
    handle *on;
    PyObject *wrap, *data;
    int peer;
    uint64_t tag;
} errand;

static operation *prepare(PyObject *arguments, errand *given, result_kind kind)
{
    if (!PyArg_ParseTuple(arguments, "O!OOiO&", handle_type, &given->on, &given->wrap, &given->data,
                          &given->peer, to_u64, &given->tag))
        return NULL;
    return operation_new(given->on, kind);
}

static PyObject *receive_one(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    errand given;
    operation *self = prepare(arguments, &given, RESULT_ENVELOPE);
    if (!self)
        return NULL;
    if (!view_take_bytes(self->on, &self->recv, given.data, WRITE, "data"))
        return operation_discard(self);
    return START(self, given.wrap,
                 covey_recv(given.on->comm, self->recv.data, self->recv.bytes, given.peer,
                            given.tag, &self->envelope, &self->request));
}

static PyObject *send_pieces(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    errand given;
    operation *self = prepare(arguments, &given, RESULT_NONE);
    if (!self)
        return NULL;
    if (!views_take(self->on, &self->many, given.data, READ, "pieces"))
        return operation_discard(self);
    return START(self, given.wrap,
                 covey_sendv(given.on->comm, self->many.pieces, self->many.count, given.peer,
                             given.tag, &self->request));
}

static PyObject *receive_pieces(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    errand given;
    operation *self = prepare(arguments, &given, RESULT_ENVELOPE);
    if (!self)
        return NULL;
    if (!views_take(self->on, &self->many, given.data, WRITE, "pieces"))
        return operation_discard(self);
    return START(self, given.wrap,
                 covey_recvv(given.on->comm, self->many.pieces, self->many.count, given.peer,
                             given.tag, &self->envelope, &self->request));
}

/* In place of the data, it is given the limit. */
static PyObject *receive_pooled(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    errand given;
    operation *self = prepare(arguments, &given, RESULT_MESSAGE);
    if (!self)
        return NULL;
    size_t limit;
    if (!to_size(given.data, &limit))
        return operation_discard(self);
    return START(self, given.wrap,
                 covey_recv_pooled(given.on->comm, &self->pooled, limit, given.peer, given.tag,
                                   &self->envelope, &self->request));
}

static PyObject *probe(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    errand given;
    operation *self = prepare(arguments, &given, RESULT_ENVELOPE);
    if (!self)
        return NULL;
    return START(
        self, given.wrap,
        covey_probe(given.on->comm, given.peer, given.tag, &self->envelope, &self->request));
}

static PyObject *try_probe(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    int peer;
    uint64_t tag;
    PyThreadState *thread;
    if (!PyArg_ParseTuple(arguments, "O!iO&", handle_type, &on, &peer, to_u64, &tag) ||
        !(thread = handle_enter(on)))
        return NULL;
    covey_envelope found;
    covey_status status = covey_try_probe(on->comm, peer, tag, &found);
    handle_leave(on, thread);
    if (status != COVEY_OK || found.peer == COVEY_NO_PEER)
        return outcome(status);
    return envelope_new(&found);
}

static PyObject *swap(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *wrap, *send, *recv;
    int to, from;
    uint64_t send_tag, recv_tag;
    operation *self;
    if (!PyArg_ParseTuple(arguments, "O!OOiO&OiO&", handle_type, &on, &wrap, &send, &to, to_u64,
                          &send_tag, &recv, &from, to_u64, &recv_tag) ||
        !(self = operation_new(on, RESULT_ENVELOPE)))
        return NULL;
    if (!view_take_bytes(self->on, &self->send, send, READ, "send") ||
        !view_take_bytes(self->on, &self->recv, recv, WRITE, "recv"))
        return operation_discard(self);
    return START(self, wrap,
                 covey_sendrecv(on->comm, self->send.data, self->send.bytes, to, send_tag,
                                self->recv.data, self->recv.bytes, from, recv_tag, &self->envelope,
                                &self->request));
}

bool add_messages(PyObject *module)
{
    static PyMethodDef functions[] = {METHOD("send", send_one),
                                      METHOD("recv", receive_one),
                                      METHOD("sendv", send_pieces),
                                      METHOD("recvv", receive_pieces),
                                      METHOD("recv_pooled", receive_pooled),
                                      METHOD("probe", probe),
                                      METHOD("try_probe", try_probe),
                                      METHOD("sendrecv", swap),
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
