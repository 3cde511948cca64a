/* The module itself, and what all its files share: errors, conversions and the fork guard. */
#include "binding.h"

#include <pthread.h>

unsigned fork_count;

static _Thread_local bool under_lock;

/* covey._errors.error_for */
static PyObject *error_for;

/* ---- Types ----------------------------------------------------------------------------------- */

PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);
    if (!type || PyObject_SetAttrString(module, strrchr(spec->name, '.') + 1, type) < 0)
        return NULL;
    return (PyTypeObject *)type;
}

void *new_instance(PyTypeObject *type)
{
    return PyType_GenericAlloc(type, 0);
}

void free_instance(void *instance)
{
    PyTypeObject *type = Py_TYPE((PyObject *)instance);
    PyObject_Free(instance);
    Py_DECREF((PyObject *)type);
}

/* ---- Errors ---------------------------------------------------------------------------------- */

PyObject *new_error(covey_status status, const char *text, int rank)
{
    /* A text may quote a peer's bytes, or have been cut within a character. */
    PyObject *decoded = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    return PyObject_CallFunction(error_for, "iNi", (int)status, decoded, rank);
}

PyObject *raise_error(PyObject *error)
{
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

PyObject *outcome(covey_status status)
{
    if (status == COVEY_OK)
        Py_RETURN_NONE;
    return raise_error(new_error(status, covey_last_error(), covey_last_error_rank()));
}

void raise_argument_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *text = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    raise_error(PyObject_CallFunction(error_for, "iNi", COVEY_ERR_ARGUMENT, text, COVEY_NO_PEER));
}

void explain_error(const char *format, const char *what)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return;
    PyObject *type, *cause, *traceback;
    PyErr_Fetch(&type, &cause, &traceback);
    PyErr_NormalizeException(&type, &cause, &traceback);
    raise_argument_error(format, what, cause);
    Py_XDECREF(type);
    Py_XDECREF(cause);
    Py_XDECREF(traceback);
}

/* ---- Conversions ----------------------------------------------------------------------------- */

static bool to_unsigned(PyObject *object, uint64_t most, uint64_t *number)
{
    PyObject *integer = PyNumber_Index(object);
    *number = integer ? PyLong_AsUnsignedLongLong(integer) : 0;
    Py_XDECREF(integer);
    if (!PyErr_Occurred() && *number <= most)
        return true;
    PyErr_Clear();
    return reject("%R is not an integer from 0 to %llu", object, (unsigned long long)most);
}

int to_u64(PyObject *object, void *number)
{
    return to_unsigned(object, UINT64_MAX, number);
}

int to_size(PyObject *object, void *size)
{
    uint64_t wide;
    bool fits = to_unsigned(object, PY_SSIZE_T_MAX, &wide);
    *(size_t *)size = (size_t)wide;
    return fits;
}

int to_u32(PyObject *object, void *number)
{
    uint64_t wide;
    bool fits = to_unsigned(object, UINT32_MAX, &wide);
    *(uint32_t *)number = (uint32_t)wide;
    return fits;
}

/* ---- Where Covey may be called --------------------------------------------------------------- */

bool may_call(unsigned stamp)
{
    if (stamp != fork_count)
        return reject("this process was forked from a rank, and cannot use its parent's job");
    return !under_lock || reject("a reduction or a codec must not call Covey");
}

PyObject *call_under_lock(PyObject *function, PyObject *arguments)
{
    under_lock = true;
    PyObject *result = PyObject_CallObject(function, arguments);
    under_lock = false;
    return result;
}

static void count_fork(void)
{
    fork_count++;
}

/* ---- The module ------------------------------------------------------------------------------ */

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "covey._core", .m_size = -1};
    PyObject *errors = PyImport_ImportModule("covey._errors");
    error_for = errors ? PyObject_GetAttrString(errors, "error_for") : NULL;
    Py_XDECREF(errors);
    if (!error_for)
        return NULL;
    if (pthread_atfork(NULL, NULL, count_fork) != 0)
        return PyErr_NoMemory();

    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "version", covey_version()) == 0 &&
        add_memory(module) && add_operations(module) && add_options(module) && add_keys(module) &&
        add_handles(module) && add_collectives(module) && add_training(module) &&
        add_messages(module) && add_membership(module) && add_remote(module) &&
        add_hardware(module) && add_inspection(module))
        return module;
    Py_XDECREF(module);
    return NULL;
}
