/* Gets at an array's memory, and checks that Covey can use it as it lies. */
#include "view.h"

/* `format` is in the struct module's syntax. Every host that Covey runs on is little-endian. */
static int dtype_of_format(const char *format, size_t item)
{
    /* By covey_dtype. A long has either of two sizes. */
    static const char *const letters[] = {"?",   "b",   "h", "iln", "qln", "B", "H",
                                          "ILN", "QLN", "e", "",    "f",   "d"};
    if (*format == '@' || *format == '=' || *format == '<')
        format++;
    if (format[0] == '\0' || format[1] != '\0')
        return strcmp(format, "Zf") == 0 ? COVEY_C64 : OPAQUE_DTYPE;
    /* The size must agree too: some libraries call a type that has no letter "B". */
    for (int dtype = COVEY_F64; dtype >= 0; dtype--) {
        if (covey_dtype_size((covey_dtype)dtype) == item && strchr(letters[dtype], *format))
            return dtype;
    }
    return OPAQUE_DTYPE;
}

/* The names of a record's fields stand between colons. */
static bool holds_objects(const char *format)
{
    for (bool in_name = false; *format; format++) {
        in_name ^= *format == ':';
        if (!in_name && *format == 'O')
            return true;
    }
    return false;
}

/* An array may offer a buffer only for some types, or only when it is on the host. */
static bool fall_back_on_dlpack(view *taken, PyObject *array, const char *name)
{
    PyObject *type, *reason, *traceback;
    PyErr_Fetch(&type, &reason, &traceback);
    bool has_dlpack = PyObject_HasAttrString(array, "__dlpack__");
    PyErr_Restore(type, reason, traceback);
    if (!has_dlpack || !PyErr_ExceptionMatches(PyExc_Exception))
        return reject_because("%s does not give its memory: %S", name);
    PyErr_Clear();
    return view_of_dlpack(taken, array, name);
}

static bool view_of_buffer(view *taken, PyObject *array, const char *name)
{
    view_look_for_numpy();
    Py_buffer *buffer = &taken->buffer;
    if (PyObject_GetBuffer(array, buffer, PyBUF_RECORDS_RO) < 0)
        return fall_back_on_dlpack(taken, array, name);
    const char *format = buffer->format ? buffer->format : "B";
    taken->data = buffer->buf;
    taken->bytes = (size_t)buffer->len;
    taken->item = (size_t)buffer->itemsize;
    taken->dtype = dtype_of_format(format, taken->item);
    taken->read_only = buffer->readonly;
    if (taken->dtype == OPAQUE_DTYPE && holds_objects(format))
        return reject("%s holds Python objects, which mean nothing to another process", name);
    return PyBuffer_IsContiguous(buffer, 'C') ||
           reject("%s is not contiguous in C order; pass a contiguous copy", name);
}

bool view_of(view *taken, PyObject *array, const char *name)
{
    return view_of_ndarray(taken, array) || view_of_memory(taken, array) ||
           (PyObject_CheckBuffer(array) ? view_of_buffer : view_of_dlpack)(taken, array, name);
}

bool view_take(handle *on, view *taken, PyObject *array, view_use use, const char *name)
{
    if (!view_of(taken, array, name))
        return false;
    if (use == WRITE && taken->read_only)
        return reject("%s is read-only, and this call writes to it", name);
    if (!taken->on_device)
        return true;
    if (on == HOST_ONLY)
        return reject("%s is on a CUDA device, and this call takes host memory only", name);
    PyObject *none = handle_attach_cuda(on, taken->device);
    Py_XDECREF(none);
    return none;
}

void view_release(view *taken)
{
    if (taken->buffer.obj)
        PyBuffer_Release(&taken->buffer);
    Py_CLEAR(taken->owner);
}

const char *view_type_name(const view *taken)
{
    if (taken->dtype != OPAQUE_DTYPE)
        return covey_dtype_name((covey_dtype)taken->dtype);
    return taken->buffer.format ? taken->buffer.format : "unknown";
}

bool views_take(handle *on, views *taken, PyObject *arrays, view_use use, const char *name)
{
    /* Any other sequence is more likely one array, passed by mistake. */
    if (!PyList_Check(arrays) && !PyTuple_Check(arrays))
        return reject("%s is a %R, not a list of arrays", name, Py_TYPE(arrays));
    PyObject *items = PySequence_Tuple(arrays);
    if (!items)
        return false;
    size_t count = (size_t)PyTuple_Size(items);
    taken->each = PyMem_Calloc(count, sizeof *taken->each);
    taken->pieces = PyMem_Calloc(count, sizeof *taken->pieces);
    bool good = (taken->each && taken->pieces) || no_memory();
    for (size_t i = 0; good && i < count; i++) {
        char item_name[48];
        snprintf(item_name, sizeof item_name, "%s[%zu]", name, i);
        view *item = &taken->each[taken->count++];
        good = view_take(on, item, PyTuple_GetItem(items, (Py_ssize_t)i), use, item_name);
        taken->pieces[i] = (covey_piece){item->data, item->bytes};
    }
    Py_DECREF(items);
    return good;
}

void views_release(views *taken)
{
    views held = *taken;
    *taken = (views){0};
    for (size_t i = 0; i < held.count; i++)
        view_release(&held.each[i]);
    PyMem_Free(held.each);
    PyMem_Free(held.pieces);
}
