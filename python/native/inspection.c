/* Counters, and inspections of a running job. Structs go to Python as tuples of their fields. */
#include "handle.h"

typedef unsigned long long wide;

/* Takes `item` over. If that is NULL or does not fit, the list goes too. */
static PyObject *appended(PyObject *list, PyObject *item)
{
    if (!item || PyList_Append(list, item) < 0)
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *counters_row(const covey_counters *all)
{
    if (!all)
        Py_RETURN_NONE;
    PyObject *links = PyList_New(0);
    for (int i = 0; links && i < COVEY_COUNTED_LINKS && all->links[i].name[0]; i++) {
        const covey_link_counters *link = &all->links[i];
        links = appended(links, Py_BuildValue("s(KKK)", link->name, (wide)link->peers,
                                              (wide)link->sent_bytes, (wide)link->received_bytes));
    }
    return Py_BuildValue("(KKKKKKKKK)N", (wide)all->collectives, (wide)all->collective_bytes,
                         (wide)all->sends, (wide)all->sent_bytes, (wide)all->receives,
                         (wide)all->received_bytes, (wide)all->remote_calls,
                         (wide)all->remote_call_bytes, (wide)all->failures, links);
}

static PyObject *read_counters(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyThreadState *thread;
    if (!PyArg_ParseTuple(arguments, "O!", handle_type, &on) || !(thread = handle_enter(on)))
        return NULL;
    covey_counters counters;
    covey_status status = covey_read_counters(on->comm, &counters);
    handle_leave(on, thread);
    return status == COVEY_OK ? counters_row(&counters) : outcome(status);
}

static PyObject *rank_or_none(int rank)
{
    return rank == COVEY_NO_PEER ? new_reference(Py_None) : PyLong_FromLong(rank);
}

static PyObject *report_row(const covey_rank_report *rank)
{
    return Py_BuildValue(
        "iN(KNsIissKNIsdNNN)", (int)rank->state, counters_row(rank->counters), (wide)rank->member,
        rank_or_none(rank->rank), rank->host, (unsigned)rank->pid, rank->port, rank->problem,
        rank->collective, (wide)rank->sequence, PyBool_FromLong(rank->in_collective),
        (unsigned)rank->pending, rank->call, rank->waited, rank_or_none(rank->waits_for),
        rank_or_none(rank->held_up_by), PyBool_FromLong(rank->deadlocked));
}

static PyObject *inspect(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_options *options;
    const char *address;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "O&sd", to_options, &options, &address, &seconds))
        return NULL;
    covey_inspection *found;
    covey_status status;
    WITHOUT_GIL(status = covey_inspect(options, address, seconds, &found));
    if (status != COVEY_OK)
        return outcome(status);
    PyObject *ranks = PyList_New(0);
    for (size_t i = 0; ranks && i < found->count; i++)
        ranks = appended(ranks, report_row(found->ranks[i]));
    PyObject *whole =
        Py_BuildValue("sKKN", found->job, (wide)found->epoch, (wide)found->asked, ranks);
    covey_inspection_destroy(found);
    return whole;
}

static PyObject *instruction_set(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyUnicode_FromString(covey_instruction_set());
}

bool add_inspection(PyObject *module)
{
    static PyMethodDef functions[] = {METHOD("read_counters", read_counters),
                                      METHOD("inspect", inspect),
                                      BARE_METHOD("instruction_set", instruction_set),
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
