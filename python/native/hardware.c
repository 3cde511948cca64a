/* CUDA and RDMA devices, and registered memory. */
#include "handle.h"

#define MOST_PORTS 64

PyObject *handle_attach_cuda(handle *self, int ordinal)
{
    RETURN_OUTCOME(self, covey_attach_cuda(self->comm, ordinal));
}

static PyObject *attach_cuda(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    int ordinal;
    if (!PyArg_ParseTuple(arguments, "O!i", handle_type, &on, &ordinal))
        return NULL;
    return handle_attach_cuda(on, ordinal);
}

static PyObject *set_stream(PyObject *Py_UNUSED(module), PyObject *given)
{
    uint64_t stream = 0;
    if (given != Py_None && !to_u64(given, &stream))
        return NULL;
    return PyLong_FromVoidPtr(covey_set_stream((void *)(uintptr_t)stream));
}

static PyObject *rdma_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    covey_rdma_device ports[MOST_PORTS];
    size_t count;
    covey_status status;
    WITHOUT_GIL(status = covey_devices(ports, MOST_PORTS, &count));
    PyObject *rows = status == COVEY_OK ? PyList_New(0) : outcome(status);
    for (size_t i = 0; rows && i < Py_MIN(count, MOST_PORTS); i++) {
        const covey_rdma_device *port = &ports[i];
        PyObject *row = Py_BuildValue("sissss", port->name, port->port, port->kind, port->state,
                                      port->address, port->problem);
        if (!row || PyList_Append(rows, row) < 0)
            Py_CLEAR(rows);
        Py_XDECREF(row);
    }
    return rows;
}

static PyObject *rdma_available(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    int available;
    WITHOUT_GIL(available = covey_rdma_available());
    return PyBool_FromLong(available);
}

/* In these, the caller keeps the memory at the address alive. */

static PyObject *pin(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    uint64_t address;
    size_t bytes;
    if (!PyArg_ParseTuple(arguments, "O!O&O&", handle_type, &on, to_u64, &address, to_size, &bytes))
        return NULL;
    RETURN_OUTCOME(on, covey_register(on->comm, (void *)(uintptr_t)address, bytes));
}

static PyObject *unpin(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    uint64_t address;
    if (!PyArg_ParseTuple(arguments, "O!O&", handle_type, &on, to_u64, &address))
        return NULL;
    RETURN_OUTCOME(on, covey_unregister(on->comm, (void *)(uintptr_t)address));
}

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    size_t bytes;
    PyThreadState *thread;
    if (!PyArg_ParseTuple(arguments, "O!O&", handle_type, &on, to_size, &bytes) ||
        !(thread = handle_enter(on)))
        return NULL;
    void *data;
    covey_status status = covey_alloc(on->comm, bytes, &data);
    if (status == COVEY_OK)
        memset(data, 0, bytes);
    handle_leave(on, thread);
    return status == COVEY_OK ? PyLong_FromVoidPtr(data) : outcome(status);
}

/* Takes the address, and then a handle of its job unless all are closed. */
static PyObject *deallocate(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on = NULL;
    uint64_t address;
    if (!PyArg_ParseTuple(arguments, "O&|O!", to_u64, &address, handle_type, &on))
        return NULL;
    if (!on)
        return outcome(covey_free(NULL, (void *)(uintptr_t)address));
    RETURN_OUTCOME(on, covey_free(on->comm, (void *)(uintptr_t)address));
}

bool add_hardware(PyObject *module)
{
    static PyMethodDef functions[] = {METHOD("attach_cuda", attach_cuda),
                                      {"set_stream", set_stream, METH_O, NULL},
                                      BARE_METHOD("rdma_devices", rdma_devices),
                                      BARE_METHOD("rdma_available", rdma_available),
                                      METHOD("register", pin),
                                      METHOD("unregister", unpin),
                                      METHOD("alloc", allocate),
                                      METHOD("free", deallocate),
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
