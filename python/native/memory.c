/* covey.Memory: typed memory at an address, and whatever keeps it alive. */
#include "view.h"

typedef struct memory {
    PyObject ob_base;
    view view;
    void (*release)(void *data); /* if the memory is Covey's */
    unsigned stamp;
} memory;

static PyTypeObject *memory_type;

bool view_of_memory(view *taken, PyObject *array)
{
    if (Py_TYPE(array) != memory_type)
        return false;
    const view *own = &((memory *)array)->view;
    taken->data = own->data;
    taken->bytes = own->bytes;
    taken->item = own->item;
    taken->dtype = own->dtype;
    taken->read_only = own->read_only;
    taken->on_device = own->on_device;
    taken->device = own->device;
    taken->owner = new_reference(array);
    return true;
}

PyObject *memory_adopt(void *data, size_t bytes, void (*release)(void *data))
{
    memory *self = new_instance(memory_type);
    if (!self) {
        release(data);
        return NULL;
    }
    self->view = (view){.data = data, .bytes = bytes, .item = 1, .dtype = COVEY_U8};
    self->release = release;
    self->stamp = fork_count;
    return (PyObject *)self;
}

static bool retype(view *own, int dtype)
{
    own->dtype = dtype;
    own->item = dtype < 0 ? 0 : covey_dtype_size((covey_dtype)dtype);
    if (own->item == 0)
        return reject("dtype %d is not a type", dtype);
    return own->bytes % own->item == 0 ||
           reject("%zu bytes are not a whole number of %s", own->bytes, view_type_name(own));
}

static PyObject *memory_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"address", "count", "dtype", "owner", "read_only", NULL};
    uint64_t address;
    size_t count;
    int dtype, read_only = 0;
    PyObject *owner = Py_None;
    view own = {0};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O&O&i|Op:Memory", names, to_u64,
                                     &address, to_size, &count, &dtype, &owner, &read_only) ||
        !retype(&own, dtype))
        return NULL;
    if (count > PY_SSIZE_T_MAX / own.item || (address == 0 && count > 0)) {
        raise_argument_error("there cannot be %zu elements at address %llu", count,
                             (unsigned long long)address);
        return NULL;
    }
    memory *self = new_instance(type);
    if (!self)
        return NULL;
    own.data = (void *)(uintptr_t)address;
    own.bytes = count * own.item;
    own.read_only = read_only;
    own.owner = new_reference(owner);
    self->view = own;
    return (PyObject *)self;
}

static PyObject *memory_of(PyObject *unused, PyObject *arguments)
{
    (void)unused;
    PyObject *array;
    int dtype = OPAQUE_DTYPE;
    if (!PyArg_ParseTuple(arguments, "O|i:of", &array, &dtype))
        return NULL;
    memory *self = new_instance(memory_type);
    if (self && view_of(&self->view, array, "array") &&
        (PyTuple_Size(arguments) == 1 || retype(&self->view, dtype)))
        return (PyObject *)self;
    Py_XDECREF((PyObject *)self);
    return NULL;
}

static void memory_free(memory *self)
{
    if (self->release && self->stamp == fork_count)
        self->release(self->view.data);
    view_release(&self->view);
    free_instance(self);
}

/* Only Covey's own memory is known to be the host's. */
static int memory_export(memory *self, Py_buffer *buffer, int flags)
{
    if (!self->release) {
        buffer->obj = NULL;
        PyErr_SetString(PyExc_BufferError, "a covey.Memory is only for passing to Covey");
        return -1;
    }
    return PyBuffer_FillInfo(buffer, (PyObject *)self, self->view.data,
                             (Py_ssize_t)self->view.bytes, 0, flags);
}

static PyObject *memory_address(memory *self, void *unused)
{
    (void)unused;
    return PyLong_FromVoidPtr(self->view.data);
}

static PyObject *memory_nbytes(memory *self, void *unused)
{
    (void)unused;
    return PyLong_FromSize_t(self->view.bytes);
}

bool add_memory(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"of", memory_of, METH_VARARGS | METH_STATIC,
         "of(array, dtype=..., /)\n--\n\nThe memory of `array`, as elements of `dtype` if given."},
        {0}};
    static PyGetSetDef fields[] = {{.name = "address", .get = (getter)memory_address},
                                   {.name = "nbytes", .get = (getter)memory_nbytes},
                                   {0}};
    static PyType_Slot slots[] = {
        {Py_tp_doc, "Memory(address, count, dtype, owner=None, read_only=False)\n--\n\n"
                    "`count` elements at `address`, which may stand for an array in any call.\n\n"
                    "It keeps `owner` alive. Nothing checks that the memory exists."},
        {Py_tp_new, memory_new},
        {Py_tp_dealloc, memory_free},
        {Py_tp_methods, methods},
        {Py_tp_getset, fields},
        {Py_bf_getbuffer, memory_export},
        {0}};
    static PyType_Spec spec = {"covey.Memory", sizeof(memory), 0, Py_TPFLAGS_DEFAULT, slots};
    return (memory_type = add_type(module, &spec));
}
