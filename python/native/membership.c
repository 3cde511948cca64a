/* Recovering, resizing and sharing state, and what a rank knows of the members. */
#include "collective.h"

/* ---- Calls that wait for the other ranks ----------------------------------------------------- */

/* Ends a long call that gave `next`. */
static PyObject *give_world(handle *on, PyThreadState *thread, covey_status status,
                            covey_comm *next)
{
    PyObject *none = handle_leave_long(on, thread, status);
    Py_XDECREF(none);
    return none ? handle_new(next, on->job) : NULL;
}

static PyObject *meet(PyObject *arguments, covey_status (*call)(covey_comm *, covey_comm **))
{
    handle *on;
    PyThreadState *thread;
    if (!PyArg_ParseTuple(arguments, "O!", handle_type, &on) || !(thread = handle_enter_long(on)))
        return NULL;
    covey_comm *next = NULL;
    covey_status status = call(on->comm, &next);
    return give_world(on, thread, status, next);
}

static PyObject *recover(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return meet(arguments, covey_recover);
}

static PyObject *resize(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return meet(arguments, covey_resize);
}

static PyObject *shrink(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *sequence, *result = NULL;
    int *ranks, count;
    if (!PyArg_ParseTuple(arguments, "O!O", handle_type, &on, &sequence) ||
        !(ranks = ranks_take(sequence, &count)))
        return NULL;
    PyThreadState *thread = handle_enter_long(on);
    if (thread) {
        covey_comm *next = NULL;
        covey_status status = covey_shrink(on->comm, ranks, count, &next);
        result = give_world(on, thread, status, next);
    }
    PyMem_Free(ranks);
    return result;
}

/* Ends a long call that gave `number`. */
static PyObject *give_number(handle *on, PyThreadState *thread, covey_status status,
                             uint64_t number)
{
    PyObject *none = handle_leave_long(on, thread, status);
    Py_XDECREF(none);
    return none ? PyLong_FromUnsignedLongLong(number) : NULL;
}

static PyObject *agree(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    uint64_t flags;
    PyThreadState *thread;
    if (!PyArg_ParseTuple(arguments, "O!O&", handle_type, &on, to_u64, &flags) ||
        !(thread = handle_enter_long(on)))
        return NULL;
    covey_status status = covey_agree(on->comm, &flags);
    return give_number(on, thread, status, flags);
}

static PyObject *share_state(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *array, *given, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "O!OO", handle_type, &on, &array, &given))
        return NULL;
    view state = {0};
    uint64_t version;
    PyThreadState *thread;
    if (!view_take(HOST_ONLY, &state, array, WRITE, "state") || !to_u64(given, &version)) {
        REFUSE(on, covey_share_state(on->comm, NULL, 0, NULL));
    } else if ((thread = handle_enter_long(on))) {
        covey_status status = covey_share_state(on->comm, state.data, state.bytes, &version);
        result = give_number(on, thread, status, version);
    }
    view_release(&state);
    return result;
}

/* Gives (Memory, version). */
static PyObject *share_state_pooled(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *array, *given, *most, *number = NULL;
    if (!PyArg_ParseTuple(arguments, "O!OOO", handle_type, &on, &array, &given, &most))
        return NULL;
    view state = {0};
    uint64_t version;
    void *newest = NULL;
    size_t limit, bytes = 0;
    PyThreadState *thread;
    if (!view_take_bytes(HOST_ONLY, &state, array, READ, "state") || !to_u64(given, &version) ||
        !to_size(most, &limit)) {
        REFUSE(on, covey_share_state_pooled(on->comm, NULL, 0, NULL, NULL, 0, NULL));
    } else if ((thread = handle_enter_long(on))) {
        covey_status status = covey_share_state_pooled(on->comm, state.data, state.bytes, &version,
                                                       &newest, limit, &bytes);
        number = give_number(on, thread, status, version);
    }
    view_release(&state);
    if (number)
        return Py_BuildValue("NN", memory_adopt(newest, bytes, covey_release), number);
    covey_release(newest);
    return NULL;
}

/* ---- Calls that do not ----------------------------------------------------------------------- */

static PyObject *leave(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    if (!PyArg_ParseTuple(arguments, "O!", handle_type, &on))
        return NULL;
    RETURN_OUTCOME(on, covey_leave(on->comm));
}

/* As RETURN_OUTCOME, around an expression that cannot fail and whose value `convert` takes. */
#define RETURN_VALUE(on, type, call, convert)                                                      \
    do {                                                                                           \
        PyThreadState *thread_ = handle_enter(on);                                                 \
        if (!thread_)                                                                              \
            return NULL;                                                                           \
        type value_ = (call);                                                                      \
        handle_leave(on, thread_);                                                                 \
        return convert(value_);                                                                    \
    } while (0)

static PyObject *rank_or_none(int rank)
{
    return rank < 0 ? new_reference(Py_None) : PyLong_FromLong(rank);
}

static PyObject *joined(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    if (!PyArg_ParseTuple(arguments, "O!", handle_type, &on))
        return NULL;
    RETURN_VALUE(on, int, covey_joined(on->comm), PyBool_FromLong);
}

static PyObject *member_id(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    int rank;
    if (!PyArg_ParseTuple(arguments, "O!i", handle_type, &on, &rank))
        return NULL;
    RETURN_VALUE(on, uint64_t, covey_member_id(on->comm, rank), PyLong_FromUnsignedLongLong);
}

static PyObject *member_rank(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    uint64_t member;
    if (!PyArg_ParseTuple(arguments, "O!O&", handle_type, &on, to_u64, &member))
        return NULL;
    RETURN_VALUE(on, int, covey_member_rank(on->comm, member), rank_or_none);
}

static PyObject *translate_rank(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *from, *to;
    int rank;
    PyThreadState *thread;
    if (!PyArg_ParseTuple(arguments, "O!iO!", handle_type, &from, &rank, handle_type, &to) ||
        !handle_is_usable(to) || !handle_is_usable(from))
        return NULL;
    to->brief_calls++;
    thread = handle_enter(from);
    rank = covey_translate_rank(from->comm, rank, to->comm);
    handle_leave(from, thread);
    to->brief_calls--;
    return rank_or_none(rank);
}

static PyObject *lost_ranks(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    if (!PyArg_ParseTuple(arguments, "O!", handle_type, &on))
        return NULL;
    int *ranks = PyMem_Calloc((size_t)on->size, sizeof *ranks), count = 0;
    if (!ranks)
        return PyErr_NoMemory();
    PyObject *result = NULL;
    PyThreadState *thread = handle_enter(on);
    if (thread) {
        covey_status status = covey_lost_ranks(on->comm, ranks, on->size, &count);
        handle_leave(on, thread);
        result = status == COVEY_OK ? PyList_New(count) : outcome(status);
    }
    for (int i = 0; result && i < count; i++) {
        PyObject *rank = PyLong_FromLong(ranks[i]);
        if (!rank || PyList_SetItem(result, i, rank) < 0)
            Py_CLEAR(result);
    }
    PyMem_Free(ranks);
    return result;
}

static PyObject *rank_health(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    int rank;
    PyThreadState *thread;
    if (!PyArg_ParseTuple(arguments, "O!i", handle_type, &on, &rank) ||
        !(thread = handle_enter(on)))
        return NULL;
    covey_health health;
    covey_status status = covey_rank_health(on->comm, rank, &health);
    handle_leave(on, thread);
    return status == COVEY_OK ? PyLong_FromLong(health) : outcome(status);
}

/* ---- The listener, which is the job's `announce` --------------------------------------------- */

static void on_change(void *job, const covey_change *change)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallMethod(
        job, "announce", "iKKiyN", (int)change->kind, (unsigned long long)change->epoch,
        (unsigned long long)change->member, change->rank, change->reason ? change->reason : "",
        handle_new(change->world, job));
    if (!result)
        PyErr_WriteUnraisable(job);
    Py_XDECREF(result);
    PyGILState_Release(gil);
}

static PyObject *listen_for_changes(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    int wanted;
    if (!PyArg_ParseTuple(arguments, "O!p", handle_type, &on, &wanted))
        return NULL;
    RETURN_OUTCOME(on, covey_set_listener(on->comm, wanted ? on_change : NULL, on->job));
}

static PyObject *options_listen(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    covey_options *options;
    PyObject *job;
    if (!PyArg_ParseTuple(arguments, "O&O", to_options, &options, &job))
        return NULL;
    return outcome(covey_options_set_listener(options, on_change, job));
}

bool add_membership(PyObject *module)
{
    static PyMethodDef functions[] = {METHOD("recover", recover),
                                      METHOD("resize", resize),
                                      METHOD("shrink", shrink),
                                      METHOD("agree", agree),
                                      METHOD("share_state", share_state),
                                      METHOD("share_state_pooled", share_state_pooled),
                                      METHOD("leave", leave),
                                      METHOD("joined", joined),
                                      METHOD("member_id", member_id),
                                      METHOD("member_rank", member_rank),
                                      METHOD("translate_rank", translate_rank),
                                      METHOD("lost_ranks", lost_ranks),
                                      METHOD("rank_health", rank_health),
                                      METHOD("listen", listen_for_changes),
                                      METHOD("options_listen", options_listen),
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
