/* Keys and certificates. */
#include "binding.h"

static PyObject *key_generate(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    char text[COVEY_KEY_CAPACITY];
    covey_status status = covey_key_generate(text, sizeof text);
    return status == COVEY_OK ? PyUnicode_DecodeFSDefault(text) : outcome(status);
}

static PyObject *ask_for_text(PyObject *arguments,
                              covey_status (*ask)(const covey_options *, char *, size_t))
{
    covey_options *options;
    if (!PyArg_ParseTuple(arguments, "O&", to_options, &options))
        return NULL;
    char text[PATH_MAX + COVEY_KEY_CAPACITY];
    covey_status status = ask(options, text, sizeof text);
    return status == COVEY_OK ? PyUnicode_DecodeFSDefault(text) : outcome(status);
}

static PyObject *key_read(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return ask_for_text(arguments, covey_key_read);
}

static PyObject *key_path(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return ask_for_text(arguments, covey_key_path);
}

static PyObject *key_write(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_options *options;
    const char *text;
    int replace;
    if (!PyArg_ParseTuple(arguments, "O&sp", to_options, &options, &text, &replace))
        return NULL;
    return outcome(covey_key_write(options, text, replace));
}

static PyObject *ca_create(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path, *name;
    int days, replace;
    if (!PyArg_ParseTuple(arguments, "ysip", &path, &name, &days, &replace))
        return NULL;
    return outcome(covey_ca_create(path, name, days, replace));
}

static PyObject *ca_issue(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *ca_path, *path;
    PyObject *given;
    int days, replace;
    if (!PyArg_ParseTuple(arguments, "yyO!ip", &ca_path, &path, &PyTuple_Type, &given, &days,
                          &replace))
        return NULL;
    size_t count = (size_t)PyTuple_Size(given), taken = 0;
    const char **names = PyMem_Calloc(count, sizeof *names);
    if (!names)
        return PyErr_NoMemory();
    while (taken < count &&
           PyArg_Parse(PyTuple_GetItem(given, (Py_ssize_t)taken), "s", &names[taken]))
        taken++;
    PyObject *result =
        taken < count ? NULL : outcome(covey_ca_issue(ca_path, path, names, count, days, replace));
    PyMem_Free(names);
    return result;
}

static PyObject *certificate_get(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path, *fact;
    if (!PyArg_ParseTuple(arguments, "ys", &path, &fact))
        return NULL;
    char text[COVEY_FACT_CAPACITY];
    covey_status status = covey_certificate_get(path, fact, text, sizeof text);
    return status == COVEY_OK ? PyUnicode_DecodeFSDefault(text) : outcome(status);
}

bool add_keys(PyObject *module)
{
    static PyMethodDef functions[] = {BARE_METHOD("key_generate", key_generate),
                                      METHOD("key_read", key_read),
                                      METHOD("key_path", key_path),
                                      METHOD("key_write", key_write),
                                      METHOD("ca_create", ca_create),
                                      METHOD("ca_issue", ca_issue),
                                      METHOD("certificate_get", certificate_get),
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
