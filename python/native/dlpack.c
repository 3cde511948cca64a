/*
 * Arrays that speak DLPack, version 1 or the one before it. The capsule is kept rather than
 * consumed, so its own destructor gives the tensor back.
 */
#include "view.h"

enum {
    DEVICE_CPU = 1,
    DEVICE_CUDA = 2,
    DEVICE_CUDA_HOST = 3
};
enum {
    CODE_INT,
    CODE_UINT,
    CODE_FLOAT,
    CODE_BFLOAT = 4,
    CODE_COMPLEX,
    CODE_BOOL
};
enum {
    FLAG_READ_ONLY = 1,
    FLAG_COPIED = 2
};

typedef struct tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t dimensions;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} tensor;

typedef struct versioned_tensor {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct versioned_tensor *self);
    uint64_t flags;
    tensor tensor;
} versioned_tensor;

static int dtype_of(const tensor *array)
{
    static const uint8_t codes[] = {
        [COVEY_BOOL] = CODE_BOOL, [COVEY_I8] = CODE_INT,      [COVEY_I16] = CODE_INT,
        [COVEY_I32] = CODE_INT,   [COVEY_I64] = CODE_INT,     [COVEY_U8] = CODE_UINT,
        [COVEY_U16] = CODE_UINT,  [COVEY_U32] = CODE_UINT,    [COVEY_U64] = CODE_UINT,
        [COVEY_F16] = CODE_FLOAT, [COVEY_BF16] = CODE_BFLOAT, [COVEY_F32] = CODE_FLOAT,
        [COVEY_F64] = CODE_FLOAT, [COVEY_C64] = CODE_COMPLEX};
    for (int dtype = 0; array->lanes == 1 && dtype < (int)sizeof codes; dtype++) {
        if (codes[dtype] == array->code && covey_dtype_size((covey_dtype)dtype) * 8 == array->bits)
            return dtype;
    }
    return OPAQUE_DTYPE;
}

static bool describe(view *taken, const tensor *array, const char *name)
{
    taken->on_device = array->device_type == DEVICE_CUDA;
    taken->device = array->device_id;
    if (array->device_type < DEVICE_CPU || array->device_type > DEVICE_CUDA_HOST)
        return reject("%s is on a device (DLPack type %d) that Covey cannot use", name,
                      array->device_type);
    if (array->bits % 8 != 0)
        return reject("%s has elements of %d bits, which are not whole bytes", name, array->bits);
    int64_t count = 1;
    bool contiguous = true;
    for (int32_t i = array->dimensions; i-- > 0; count *= array->shape[i])
        contiguous &= !array->strides || array->shape[i] == 1 || array->strides[i] == count;
    taken->data = count ? (char *)array->data + array->byte_offset : NULL;
    taken->item = (size_t)array->bits / 8 * array->lanes;
    taken->bytes = (size_t)count * taken->item;
    taken->dtype = dtype_of(array);
    return contiguous || count == 0 ||
           reject("%s is not contiguous in C order; pass a contiguous copy", name);
}

/* A stream of None has the default stream wait for whatever is making the array. */
static PyObject *export_capsule(PyObject *exporter)
{
    PyObject *nothing = PyTuple_New(0);
    PyObject *wishes =
        Py_BuildValue("{sOs(ii)sO}", "stream", Py_None, "max_version", 1, 0, "copy", Py_False);
    PyObject *capsule = nothing && wishes ? PyObject_Call(exporter, nothing, wishes) : NULL;
    Py_XDECREF(nothing);
    Py_XDECREF(wishes);
    if (capsule || !PyErr_ExceptionMatches(PyExc_TypeError))
        return capsule;
    PyErr_Clear(); /* it predates those keywords */
    return PyObject_CallObject(exporter, NULL);
}

bool view_of_dlpack(view *taken, PyObject *array, const char *name)
{
    PyObject *exporter = PyObject_GetAttrString(array, "__dlpack__");
    if (!exporter) {
        PyErr_Clear();
        return reject("%s is a %R, which has neither the buffer protocol nor DLPack", name,
                      Py_TYPE(array));
    }
    PyObject *capsule = taken->owner = export_capsule(exporter);
    Py_DECREF(exporter);
    if (!capsule)
        return reject_because("%s does not give its memory: %S", name);
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return describe(taken, PyCapsule_GetPointer(capsule, "dltensor"), name);

    const versioned_tensor *given = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!given)
        return reject_because("%s gave no DLPack capsule: %S", name);
    if (given->major != 1)
        return reject("%s speaks DLPack version %u, not 1", name, given->major);
    /* What is written to a copy never reaches the array. */
    taken->read_only = given->flags & (FLAG_READ_ONLY | FLAG_COPIED);
    return describe(taken, &given->tensor, name);
}
