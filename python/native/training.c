/* Fused and compressed allreduces, and the reductions and codecs that are written in Python. */
#include <unistd.h>

#include "collective.h"

#define COMPRESSOR "covey_compressor"

/* ---- Python under a job's lock --------------------------------------------------------------- */

/* It is given copies, which it may keep. Takes over `arguments`, and fills `result`. */
static bool ask_for_bytes(PyObject *function, PyObject *arguments, size_t bytes, view *result)
{
    PyObject *answer = arguments ? call_under_lock(function, arguments) : NULL;
    bool good = answer && view_take(HOST_ONLY, result, answer, READ, "the result") &&
                (result->bytes == bytes ||
                 reject("the result has %zu bytes, but should have %zu", result->bytes, bytes));
    Py_XDECREF(answer);
    Py_XDECREF(arguments);
    return good;
}

/* Such a function has no way to fail its collective, and to return would hand every rank a wrong
 * answer. The others are told of this rank's end. */
static _Noreturn void end_process(PyObject *function)
{
    PyErr_WriteUnraisable(function);
    fputs("covey: a reduction or a codec raised, so this rank ends\n", stderr);
    _exit(EXIT_FAILURE);
}

static void fill_or_end(void *out, size_t bytes, PyObject *function, PyObject *arguments)
{
    view result = {0};
    if (!ask_for_bytes(function, arguments, bytes, &result))
        end_process(function);
    if (bytes > 0)
        memcpy(out, result.data, bytes);
    view_release(&result);
}

/* `context` is the tuple (function, bytes in an element). */
static void reduce(void *context, void *out, const void *a, const void *b, size_t count)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_ssize_t bytes = (Py_ssize_t)count * PyLong_AsSsize_t(PyTuple_GetItem(context, 1));
    if (bytes > 0)
        fill_or_end(out, (size_t)bytes, PyTuple_GetItem(context, 0),
                    Py_BuildValue("y#y#", a, bytes, b, bytes));
    PyGILState_Release(gil);
}

/* The caller keeps `context` alive for as long as the job. */
static PyObject *define_op(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *context;
    int dtype, commutative;
    size_t width;
    PyThreadState *thread;
    if (!PyArg_ParseTuple(arguments, "O!O!iO&p", handle_type, &on, &PyTuple_Type, &context, &dtype,
                          to_size, &width, &commutative) ||
        !(thread = handle_enter(on)))
        return NULL;
    covey_op op;
    covey_status status =
        covey_define_op(on->comm, reduce, context, (covey_dtype)dtype, width, commutative, &op);
    handle_leave(on, thread);
    return status == COVEY_OK ? PyLong_FromLong(op) : outcome(status);
}

/* The context of these three is the tuple of the Python functions that do their work. */
enum {
    ENCODED_BYTES,
    ENCODE,
    DECODE
};

static size_t encoded_bytes(void *context, size_t count)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *function = PyTuple_GetItem(context, ENCODED_BYTES);
    PyObject *arguments = Py_BuildValue("(n)", (Py_ssize_t)count);
    PyObject *answer = arguments ? call_under_lock(function, arguments) : NULL;
    size_t bytes;
    if (!answer || !to_size(answer, &bytes))
        end_process(function);
    Py_DECREF(answer);
    Py_DECREF(arguments);
    PyGILState_Release(gil);
    return bytes;
}

static void encode(void *context, const float *values, size_t count, void *encoded)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    size_t bytes = encoded_bytes(context, count);
    fill_or_end(encoded, bytes, PyTuple_GetItem(context, ENCODE),
                Py_BuildValue("(y#)", values, (Py_ssize_t)(count * sizeof *values)));
    PyGILState_Release(gil);
}

static int decode_add(void *context, const void *encoded, size_t count, float *sums)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *function = PyTuple_GetItem(context, DECODE);
    Py_ssize_t bytes = (Py_ssize_t)encoded_bytes(context, count);
    view result = {0};
    bool good = ask_for_bytes(function, Py_BuildValue("y#n", encoded, bytes, (Py_ssize_t)count),
                              count * sizeof *sums, &result) &&
                (result.dtype == COVEY_F32 ||
                 reject("the result holds '%s', not 'f32'", view_type_name(&result)));
    for (size_t i = 0; good && i < count; i++) {
        float value;
        memcpy(&value, (const char *)result.data + i * sizeof value, sizeof value);
        sums[i] += value;
    }
    if (!good)
        PyErr_WriteUnraisable(function);
    view_release(&result);
    PyGILState_Release(gil);
    return good ? 0 : -1;
}

/* ---- Compressors, as capsules ---------------------------------------------------------------- */

static void destroy_compressor(PyObject *capsule)
{
    covey_compressor_destroy(PyCapsule_GetPointer(capsule, COMPRESSOR));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static PyObject *wrap_compressor(covey_status status, covey_compressor *const *made, PyObject *kept)
{
    if (status != COVEY_OK)
        return outcome(status);
    PyObject *capsule = PyCapsule_New(*made, COMPRESSOR, destroy_compressor);
    if (!capsule)
        covey_compressor_destroy(*made);
    else if (kept)
        PyCapsule_SetContext(capsule, new_reference(kept));
    return capsule;
}

static PyObject *top_k(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    double fraction;
    covey_compressor *made;
    if (!PyArg_ParseTuple(arguments, "d", &fraction))
        return NULL;
    return wrap_compressor(covey_compressor_top_k(fraction, &made), &made, NULL);
}

static PyObject *random_k(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    double fraction;
    uint64_t seed;
    covey_compressor *made;
    if (!PyArg_ParseTuple(arguments, "dO&", &fraction, to_u64, &seed))
        return NULL;
    return wrap_compressor(covey_compressor_random_k(fraction, seed, &made), &made, NULL);
}

static PyObject *narrow(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int wire;
    covey_compressor *made;
    if (!PyArg_ParseTuple(arguments, "i", &wire))
        return NULL;
    return wrap_compressor(covey_compressor_narrow((covey_dtype)wire, &made), &made, NULL);
}

static PyObject *custom(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_codec codec = {.struct_size = sizeof codec,
                         .encoded_bytes = encoded_bytes,
                         .encode = encode,
                         .decode_add = decode_add};
    covey_compressor *made;
    if (!PyArg_ParseTuple(arguments, "sO!", &codec.name, &PyTuple_Type, &codec.context))
        return NULL;
    return wrap_compressor(covey_compressor_custom(&codec, &made), &made, arguments);
}

/* ---- The allreduces -------------------------------------------------------------------------- */

static bool take_tensors(operation *self, PyObject *arrays, PyObject *given, covey_dtype *dtype,
                         covey_op *op)
{
    static const view none = {.item = sizeof(float), .dtype = COVEY_F32};
    if (!views_take(self->on, &self->many, arrays, WRITE, "arrays"))
        return false;
    const view *first = self->many.count > 0 ? self->many.each : &none;
    for (size_t i = 1; i < self->many.count; i++) {
        if (!have_one_type(first, "the first array", &self->many.each[i], "a later one"))
            return false;
    }
    size_t element;
    *dtype = (covey_dtype)first->dtype;
    return take_reduction(self->on, given, first, op, &element);
}

static PyObject *allreduce_many(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *wrap, *arrays, *given;
    operation *self;
    if (!PyArg_ParseTuple(arguments, "O!OOO", handle_type, &on, &wrap, &arrays, &given) ||
        !(self = operation_new(on, RESULT_COLLECTIVE)))
        return NULL;
    covey_dtype dtype;
    covey_op op = NO_OP;
    if (!take_tensors(self, arrays, given, &dtype, &op)) {
        REFUSE(on, covey_allreduce_many(on->comm, NULL, 0, NO_DTYPE, NO_OP, NULL));
        return operation_discard(self);
    }
    return START(self, wrap,
                 covey_allreduce_many(on->comm, self->many.pieces, self->many.count, dtype, op,
                                      &self->request));
}

static bool take_floats(handle *on, view *taken, PyObject *array, view_use use, const char *name,
                        const view *like)
{
    if (!view_take(on, taken, array, use, name))
        return false;
    if (taken->dtype != COVEY_F32)
        return reject("%s holds elements of type '%s', but only 'f32' can be compressed", name,
                      view_type_name(taken));
    return taken->bytes == like->bytes || reject("%s has %zu elements, but should have %zu", name,
                                                 taken->bytes / 4, like->bytes / 4);
}

static PyObject *allreduce_compressed(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *wrap, *send, *recv, *residual, *given, *capsule;
    operation *self;
    if (!PyArg_ParseTuple(arguments, "O!OOOOOO", handle_type, &on, &wrap, &send, &recv, &residual,
                          &given, &capsule) ||
        !(self = operation_new(on, RESULT_COLLECTIVE)))
        return NULL;
    self->kept = new_reference(capsule);
    const view *in = &self->send, *out = recv == Py_None ? in : &self->recv;
    covey_op op = NO_OP;
    size_t element;
    if (!take_floats(on, &self->send, send, out == in ? WRITE : READ, "send", in) ||
        (out != in && !take_floats(on, &self->recv, recv, WRITE, "recv", in)) ||
        (residual != Py_None && !take_floats(on, &self->extra, residual, WRITE, "residual", in)) ||
        !take_reduction(on, given, in, &op, &element) ||
        !(PyCapsule_IsValid(capsule, COMPRESSOR) || reject("%R is not a Compressor", capsule))) {
        REFUSE(on, covey_allreduce_compressed(on->comm, NULL, NULL, NULL, 0, NO_OP, NULL, NULL));
        return operation_discard(self);
    }
    const covey_compressor *compressor = PyCapsule_GetPointer(capsule, COMPRESSOR);
    return START(self, wrap,
                 covey_allreduce_compressed(on->comm, in->data, out->data, self->extra.data,
                                            in->bytes / sizeof(float), op, compressor,
                                            &self->request));
}

bool add_training(PyObject *module)
{
    static PyMethodDef functions[] = {METHOD("define_op", define_op),
                                      METHOD("top_k", top_k),
                                      METHOD("random_k", random_k),
                                      METHOD("narrow", narrow),
                                      METHOD("custom", custom),
                                      METHOD("allreduce_many", allreduce_many),
                                      METHOD("allreduce_compressed", allreduce_compressed),
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
