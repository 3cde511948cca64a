/*
 * A short cut for NumPy's arrays, whose buffer protocol composes a format string at each call. It
 * reads the fields that NumPy's macros compile into every extension, and that versions 1 and 2
 * share. Whatever is unusual goes the long way, which also words the errors.
 */
#include "view.h"

enum {
    C_CONTIGUOUS = 0x1,
    WRITEABLE = 0x400,
    PUBLIC_FLAGS = 0x7ff /* another marks an array that NumPy exports as read-only all the same */
};

typedef struct descriptor {
    PyObject ob_base;
    PyTypeObject *scalar_type;
    char kind, letter, byte_order, flags;
    int number;
} descriptor;

typedef struct ndarray {
    PyObject ob_base;
    char *data;
    int dimensions;
    const Py_ssize_t *shape, *strides;
    PyObject *base;
    const descriptor *type;
    int flags;
} ndarray;

/* By NumPy's number for a type. Those that Covey lacks have no size. */
static const struct {
    uint8_t dtype, size;
} types[] = {
    {COVEY_BOOL, 1},
    {COVEY_I8, 1},
    {COVEY_U8, 1},
    {COVEY_I16, 2},
    {COVEY_U16, 2},
    {COVEY_I32, 4},
    {COVEY_U32, 4},
    {sizeof(long) == 8 ? COVEY_I64 : COVEY_I32, sizeof(long)},
    {sizeof(long) == 8 ? COVEY_U64 : COVEY_U32, sizeof(long)},
    {COVEY_I64, 8},
    {COVEY_U64, 8},
    {COVEY_F32, 4},
    {COVEY_F64, 8},
    [14] = {COVEY_C64, 8},
    [23] = {COVEY_F16, 2},
};

/* NULL until the program has imported NumPy; None if that is of an unknown version. */
static PyObject *ndarray_class;

void view_look_for_numpy(void)
{
    PyObject *numpy =
        ndarray_class ? NULL : PyDict_GetItemString(PyImport_GetModuleDict(), "numpy");
    if (!numpy)
        return;
    PyObject *version = PyObject_GetAttrString(numpy, "__version__");
    PyObject *known =
        version ? PyObject_CallMethod(version, "startswith", "((ss))", "1.", "2.") : NULL;
    if (known == Py_True)
        ndarray_class = PyObject_GetAttrString(numpy, "ndarray");
    else if (known)
        ndarray_class = new_reference(Py_None);
    Py_XDECREF(known);
    Py_XDECREF(version);
    PyErr_Clear(); /* it is half imported */
}

bool view_of_ndarray(view *taken, PyObject *array)
{
    if ((PyObject *)Py_TYPE(array) != ndarray_class)
        return false;
    const ndarray *fields = (const ndarray *)array;
    size_t number = (size_t)fields->type->number;
    if (number >= sizeof types / sizeof *types || types[number].size == 0 ||
        fields->type->byte_order == '>' || !(fields->flags & C_CONTIGUOUS) ||
        (fields->flags & ~PUBLIC_FLAGS))
        return false;
    taken->data = fields->data;
    taken->dtype = types[number].dtype;
    taken->bytes = taken->item = types[number].size;
    for (int axis = 0; axis < fields->dimensions; axis++)
        taken->bytes *= (size_t)fields->shape[axis];
    taken->read_only = !(fields->flags & WRITEABLE);
    taken->owner = new_reference(array); /* an exported buffer pins it no more than this does */
    return true;
}
