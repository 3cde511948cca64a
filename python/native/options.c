/* Options, which are capsules here, and forming a job with them. */
#include <unistd.h>

#include "handle.h"

#define OPTIONS "covey_options"
#define SEED "covey_seed"

static void destroy_options(PyObject *capsule)
{
    covey_options_destroy(PyCapsule_GetPointer(capsule, OPTIONS));
}

int to_options(PyObject *capsule, void *options)
{
    return (*(covey_options **)options = PyCapsule_GetPointer(capsule, OPTIONS)) != NULL;
}

static PyObject *options_new(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    covey_options *options;
    covey_status status = covey_options_create(&options);
    if (status != COVEY_OK)
        return outcome(status);
    PyObject *capsule = PyCapsule_New(options, OPTIONS, destroy_options);
    if (!capsule)
        covey_options_destroy(options);
    return capsule;
}

static PyObject *options_set(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_options *options;
    const char *name, *value;
    if (!PyArg_ParseTuple(arguments, "O&sy", to_options, &options, &name, &value))
        return NULL;
    return outcome(covey_options_set(options, name, value));
}

/* `function` takes this rank's bytes, and gives those of all, or None if it failed. */
static int on_allgather(void *function, const void *mine, void *all, size_t bytes)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *gathered = PyObject_CallFunction(function, "y#", mine, (Py_ssize_t)bytes);
    bool good = gathered && PyBytes_Check(gathered);
    if (good)
        memcpy(all, PyBytes_AsString(gathered), (size_t)PyBytes_Size(gathered));
    if (!gathered)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(gathered);
    PyGILState_Release(gil);
    return good ? 0 : -1;
}

/* The function must give exactly as many times the bytes as the option `size` says. */
static PyObject *options_set_allgather(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_options *options;
    PyObject *function;
    if (!PyArg_ParseTuple(arguments, "O&O", to_options, &options, &function))
        return NULL;
    return outcome(covey_options_set_allgather(options, on_allgather, function));
}

/* To wait here for the GIL would stop the heartbeats, so lines go through a pipe that never blocks.
 * Each starts with its level. One that does not fit is dropped. */
static void on_log(void *pipe_end, covey_log_level level, const char *line)
{
    char record[PIPE_BUF];
    int length = snprintf(record, sizeof record, "%d%.*s\n", level, PIPE_BUF - 16, line);
    ssize_t written = write((int)(intptr_t)pipe_end, record, (size_t)length);
    (void)written;
}

static PyObject *options_set_log(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_options *options;
    int pipe_end;
    if (!PyArg_ParseTuple(arguments, "O&i", to_options, &options, &pipe_end))
        return NULL;
    return outcome(covey_options_set_log(options, on_log, (void *)(intptr_t)pipe_end));
}

static PyObject *options_set_handler(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_options *options;
    uint32_t id;
    PyObject *function;
    if (!PyArg_ParseTuple(arguments, "O&O&O", to_options, &options, to_u32, &id, &function))
        return NULL;
    return outcome(covey_options_set_handler(options, id, on_call, function, 0));
}

static PyObject *setting_at(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    size_t index;
    if (!PyArg_ParseTuple(arguments, "O&", to_size, &index))
        return NULL;
    const covey_setting *row = covey_setting_at(index);
    if (!row)
        Py_RETURN_NONE;
    return Py_BuildValue("sssssN", row->name, row->variable, row->kind, row->fallback, row->meaning,
                         PyBool_FromLong(row->secret));
}

/* ---- Forming a job --------------------------------------------------------------------------- */

static PyObject *init(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_options *options;
    PyObject *job;
    if (!PyArg_ParseTuple(arguments, "O&O", to_options, &options, &job))
        return NULL;
    covey_comm *world;
    covey_status status;
    WITHOUT_GIL(status = covey_init(options, &world));
    return status == COVEY_OK ? handle_new(world, job) : outcome(status);
}

/* Forms a job with a rank for each of `jobs`. */
static PyObject *init_local(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_options *options;
    PyObject *jobs;
    if (!PyArg_ParseTuple(arguments, "O&O!", to_options, &options, &PyTuple_Type, &jobs))
        return NULL;
    int size = (int)Py_MIN(PyTuple_Size(jobs), INT_MAX);
    covey_comm **worlds = PyMem_Calloc((size_t)size, sizeof(covey_comm *));
    if (!worlds)
        return PyErr_NoMemory();
    covey_status status;
    WITHOUT_GIL(status = covey_init_local(options, size, worlds));
    PyObject *handles = status == COVEY_OK ? PyList_New(size) : outcome(status);
    for (int rank = 0; handles && rank < size; rank++) {
        PyObject *world = handle_new(worlds[rank], PyTuple_GetItem(jobs, rank));
        if (!world || PyList_SetItem(handles, rank, world) < 0)
            Py_CLEAR(handles);
    }
    PyMem_Free(worlds);
    return handles;
}

/* Gives (capsule, port). The caller closes it, once. */
static PyObject *seed_open(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_options *options;
    if (!PyArg_ParseTuple(arguments, "O&", to_options, &options))
        return NULL;
    covey_seed *seed;
    covey_status status;
    WITHOUT_GIL(status = covey_seed_open(options, &seed));
    if (status != COVEY_OK)
        return outcome(status);
    return Py_BuildValue("Ni", PyCapsule_New(seed, SEED, NULL), covey_seed_port(seed));
}

static PyObject *seed_close(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    covey_seed *seed = PyCapsule_GetPointer(capsule, SEED);
    if (!seed)
        return NULL;
    WITHOUT_GIL(covey_seed_close(seed));
    Py_RETURN_NONE;
}

bool add_options(PyObject *module)
{
    static PyMethodDef functions[] = {BARE_METHOD("options_new", options_new),
                                      METHOD("options_set", options_set),
                                      METHOD("options_set_allgather", options_set_allgather),
                                      METHOD("options_set_log", options_set_log),
                                      METHOD("options_set_handler", options_set_handler),
                                      METHOD("setting_at", setting_at),
                                      METHOD("init", init),
                                      METHOD("init_local", init_local),
                                      METHOD("seed_open", seed_open),
                                      {"seed_close", seed_close, METH_O, NULL},
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
