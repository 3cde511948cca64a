/*
 * The extension module covey._core: the public C API, with Python's objects for arguments. Its
 * callers are the typed classes in python/covey, which pass every argument by position.
 *
 * All state is guarded by the GIL. The GIL is never held while Covey may take a job's lock, since
 * a reduction written in Python needs the GIL under that lock.
 */
#ifndef BINDING_H
#define BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "covey.h"

#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *thread_ = PyEval_SaveThread();                                              \
        statement;                                                                                 \
        PyEval_RestoreThread(thread_);                                                             \
    } while (0)

#define METHOD(name, function)                                                                     \
    {                                                                                              \
        name, (PyCFunction)(function), METH_VARARGS, NULL                                          \
    }
#define BARE_METHOD(name, function)                                                                \
    {                                                                                              \
        name, (PyCFunction)(function), METH_NOARGS, NULL                                           \
    }

/* Differs in a forked child, where every object stamped with an older value is out of bounds. */
extern unsigned fork_count;

/* Each of these files adds its functions and types to the module. */
bool add_memory(PyObject *module);
bool add_operations(PyObject *module);
bool add_options(PyObject *module);
bool add_keys(PyObject *module);
bool add_handles(PyObject *module);
bool add_collectives(PyObject *module);
bool add_training(PyObject *module);
bool add_messages(PyObject *module);
bool add_membership(PyObject *module);
bool add_remote(PyObject *module);
bool add_hardware(PyObject *module);
bool add_inspection(PyObject *module);

/* NULL on failure. The type lives as long as the process. */
PyTypeObject *add_type(PyObject *module, PyType_Spec *spec);

/* For an instance of such a type. */
void *new_instance(PyTypeObject *type);
void free_instance(void *instance);

static inline PyObject *new_reference(PyObject *object)
{
    Py_INCREF(object);
    return object;
}

/* ---- Errors ---------------------------------------------------------------------------------- */

PyObject *new_error(covey_status status, const char *text, int rank);

/* Raises `error`, which it takes over, and returns NULL. */
PyObject *raise_error(PyObject *error);

/* None for COVEY_OK; else raises this thread's last error. */
PyObject *outcome(covey_status status);

/* `format` has PyUnicode_FromFormat's conversions. */
void raise_argument_error(const char *format, ...);

/* Turns what is being raised into an ArgumentError. `format` takes `what`, and then that error. */
void explain_error(const char *format, const char *what);

/* For checks, which give false when they raise. */
#define reject(...) (raise_argument_error(__VA_ARGS__), false)
#define reject_because(format, what) (explain_error(format, what), false)
#define no_memory() (PyErr_NoMemory(), false)

/* Converters for "O&", which unlike Python's own refuse what does not fit. */
int to_size(PyObject *object, void *size);
int to_u64(PyObject *object, void *number);
int to_u32(PyObject *object, void *number);
int to_options(PyObject *capsule, void *options);

/* Raises, and returns false, in a forked child or within a callback that must not call Covey. */
bool may_call(unsigned stamp);

/* Calls `function` from a thread that holds a job's lock. It has taken the GIL. */
PyObject *call_under_lock(PyObject *function, PyObject *arguments);

/* A covey_handler_fn whose context is a Python function, which the job keeps alive. */
void on_call(void *function, covey_call *call, int caller, const void *data, size_t bytes);

#endif
