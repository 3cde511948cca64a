/*
 * The collectives. Each is called as f(handle, wrap, send, recv, op, root), and those with variable
 * counts then take counts, offsets, recv_counts and recv_offsets. None stands for what is not used.
 */
#include "collective.h"

typedef enum kind {
    ALLREDUCE,
    SCAN,
    EXSCAN,
    REDUCE,
    BROADCAST,
    ALLTOALL,
    ALLGATHER,
    GATHER,
    SCATTER,
    REDUCE_SCATTER,
    ALLGATHERV,
    GATHERV,
    SCATTERV,
    REDUCE_SCATTERV,
    ALLTOALLV,
    KINDS
} kind;

enum {
    REDUCES = 1,
    ROOTED = 2,
    SEND_HAS_ALL = 4, /* a block for each rank */
    RECV_HAS_ALL = 8,
    VARIABLE = 16
};

static const struct {
    const char *name;
    unsigned traits;
} kinds[KINDS] = {
    [ALLREDUCE] = {"allreduce", REDUCES},
    [SCAN] = {"scan", REDUCES},
    [EXSCAN] = {"exscan", REDUCES},
    [REDUCE] = {"reduce", REDUCES | ROOTED},
    [BROADCAST] = {"broadcast", ROOTED},
    [ALLTOALL] = {"alltoall", SEND_HAS_ALL | RECV_HAS_ALL},
    [ALLGATHER] = {"allgather", RECV_HAS_ALL},
    [GATHER] = {"gather", RECV_HAS_ALL | ROOTED},
    [SCATTER] = {"scatter", SEND_HAS_ALL | ROOTED},
    [REDUCE_SCATTER] = {"reduce_scatter", SEND_HAS_ALL | REDUCES},
    [ALLGATHERV] = {"allgatherv", RECV_HAS_ALL | VARIABLE},
    [GATHERV] = {"gatherv", RECV_HAS_ALL | ROOTED | VARIABLE},
    [SCATTERV] = {"scatterv", SEND_HAS_ALL | ROOTED | VARIABLE},
    [REDUCE_SCATTERV] = {"reduce_scatterv", SEND_HAS_ALL | REDUCES | VARIABLE},
    [ALLTOALLV] = {"alltoallv", SEND_HAS_ALL | RECV_HAS_ALL | VARIABLE},
};

enum {
    HANDLE,
    WRAP,
    SEND,
    RECV,
    OP,
    ROOT,
    COUNTS,
    OFFSETS,
    RECV_COUNTS,
    RECV_OFFSETS,
    ARGUMENTS
};

/* The counts and offsets of the blocks in one array; NULL where they were not given. */
typedef struct blocks {
    size_t *counts, *offsets;
} blocks;

typedef struct call {
    kind kind;
    unsigned traits;
    int rank, size, root;
    const view *send, *recv; /* NULL where this rank has none */
    covey_dtype dtype;
    covey_op op;
    size_t element; /* the bytes that Covey counts as one */
    size_t scale;   /* how many of those the caller counts as one */
    size_t count;
    blocks first, second;
} call;

static covey_status dispatch(covey_comm *comm, const call *c, covey_request **request)
{
    void *send = c->send ? c->send->data : NULL, *recv = c->recv ? c->recv->data : NULL;
    const size_t *counts = c->first.counts, *offsets = c->first.offsets;
    switch (c->kind) {
    case ALLREDUCE:
        return covey_allreduce(comm, send, recv, c->count, c->dtype, c->op, request);
    case SCAN:
        return covey_scan(comm, send, recv, c->count, c->dtype, c->op, request);
    case EXSCAN:
        return covey_exscan(comm, send, recv, c->count, c->dtype, c->op, request);
    case REDUCE:
        return covey_reduce(comm, send, recv, c->count, c->dtype, c->op, c->root, request);
    case BROADCAST:
        return covey_broadcast(comm, send, c->count, c->dtype, c->root, request);
    case ALLTOALL:
        return covey_alltoall(comm, send, recv, c->count, c->dtype, request);
    case ALLGATHER:
        return covey_allgather(comm, send, recv, c->count, c->dtype, request);
    case GATHER:
        return covey_gather(comm, send, recv, c->count, c->dtype, c->root, request);
    case SCATTER:
        return covey_scatter(comm, send, recv, c->count, c->dtype, c->root, request);
    case REDUCE_SCATTER:
        return covey_reduce_scatter(comm, send, recv, c->count, c->dtype, c->op, request);
    case ALLGATHERV:
        return covey_allgatherv(comm, send, recv, counts, offsets, c->dtype, request);
    case GATHERV:
        return covey_gatherv(comm, send, recv, counts, offsets, c->dtype, c->root, request);
    case SCATTERV:
        return covey_scatterv(comm, send, recv, counts, offsets, c->dtype, c->root, request);
    case REDUCE_SCATTERV:
        return covey_reduce_scatterv(comm, send, recv, counts, c->dtype, c->op, request);
    default:
        return covey_alltoallv(comm, send, counts, offsets, recv, c->second.counts,
                               c->second.offsets, c->dtype, request);
    }
}

/* ---- Arrays and their type ------------------------------------------------------------------- */

bool take_reduction(const handle *on, PyObject *given, const view *array, covey_op *op,
                    size_t *element)
{
    long number = PyLong_Check(given) ? PyLong_AsLong(given) : -1;
    if (number < 0 || number > COVEY_LAST_USER_OP) {
        PyErr_Clear();
        return reject("op is %R, not a covey.Op", given);
    }
    if (array->dtype == OPAQUE_DTYPE)
        return reject("elements of type '%s' cannot be reduced", view_type_name(array));
    *op = (covey_op)number;
    *element = array->item;
    if (number < COVEY_FIRST_USER_OP)
        return true;
    PyObject *width = PyObject_CallMethod(on->job, "width_of", "l", number);
    *element *= width ? PyLong_AsSize_t(width) : 1;
    Py_XDECREF(width);
    return width;
}

bool have_one_type(const view *a, const char *a_name, const view *b, const char *b_name)
{
    if (a->dtype == b->dtype && a->item == b->item &&
        (a->dtype != OPAQUE_DTYPE || strcmp(view_type_name(a), view_type_name(b)) == 0))
        return true;
    return reject("%s holds elements of type '%s', but %s holds '%s'", a_name, view_type_name(a),
                  b_name, view_type_name(b));
}

static bool take_arrays(operation *self, call *c, PyObject *send, PyObject *recv)
{
    bool away = (c->traits & ROOTED) && c->root != c->rank;
    if (c->kind == BROADCAST)
        return view_take(self->on, &self->send, send, away ? WRITE : READ, "data") &&
               (c->send = &self->send);
    if (away && (c->traits & SEND_HAS_ALL))
        return view_take(self->on, &self->recv, recv, WRITE, "recv") && (c->recv = &self->recv);
    if (away)
        return view_take(self->on, &self->send, send, READ, "send") && (c->send = &self->send);

    bool sides_alike = !(c->traits & SEND_HAS_ALL) == !(c->traits & RECV_HAS_ALL);
    if (recv == send || (recv == Py_None && sides_alike))
        return view_take(self->on, &self->send, send, WRITE, "send") &&
               (c->send = c->recv = &self->send);
    c->send = &self->send;
    c->recv = &self->recv;
    return view_take(self->on, &self->send, send, READ, "send") &&
           view_take(self->on, &self->recv, recv, WRITE, "recv") &&
           have_one_type(c->send, "send", c->recv, "recv");
}

static bool take_type(const handle *on, call *c, PyObject *op)
{
    const view *array = c->send ? c->send : c->recv;
    bool opaque = array->dtype == OPAQUE_DTYPE;
    c->dtype = opaque ? COVEY_U8 : (covey_dtype)array->dtype;
    c->element = opaque ? 1 : array->item;
    c->scale = opaque ? Py_MAX(array->item, 1) : 1;
    return !(c->traits & REDUCES) || take_reduction(on, op, array, &c->op, &c->element);
}

/* ---- Their lengths --------------------------------------------------------------------------- */

static bool holds_exactly(const call *c, const view *array, const char *name, size_t count)
{
    size_t bytes;
    if (!array || (!__builtin_mul_overflow(count, c->element, &bytes) && bytes == array->bytes))
        return true;
    size_t unit = c->element * c->scale;
    return reject("%s has %zu elements%s, but should have %zu", name, array->bytes / unit,
                  array->bytes % unit ? " and part of another" : "", count / c->scale);
}

/* A division takes as long as all the other checks, and most divisors are powers of two. */
static size_t quotient(size_t dividend, size_t divisor)
{
    return divisor & (divisor - 1) ? dividend / divisor : dividend >> __builtin_ctzll(divisor);
}

static bool take_count(const operation *self, call *c)
{
    size_t size = (size_t)c->size;
    size_t send_blocks = c->traits & SEND_HAS_ALL ? size : 1;
    size_t recv_blocks = c->traits & RECV_HAS_ALL ? size : 1;
    if (c->send == c->recv)
        send_blocks = recv_blocks = Py_MAX(send_blocks, recv_blocks);

    bool by_send = !c->recv || (c->send && send_blocks <= recv_blocks);
    size_t parts = by_send ? send_blocks : recv_blocks;
    size_t count = quotient(by_send ? self->send.bytes : c->recv->bytes, c->element);
    if (parts > 1 && count / c->scale % parts != 0)
        return reject("send has %zu elements, which %d ranks cannot share equally",
                      count / c->scale, c->size);
    c->count = quotient(count, parts);
    return holds_exactly(c, c->send, "send", c->count * send_blocks) &&
           holds_exactly(c, c->recv, "recv", c->count * recv_blocks);
}

/* One for each rank, in memory for PyMem_Free. */
static size_t *take_sizes(const call *c, PyObject *given, const char *name)
{
    PyObject *items = PySequence_Tuple(given);
    if (!items) {
        explain_error("%s is not a sequence: %S", name);
        return NULL;
    }
    size_t *sizes = PyMem_Calloc((size_t)c->size, sizeof *sizes);
    bool good = (sizes || no_memory()) &&
                (PyTuple_Size(items) == c->size ||
                 reject("%s has %zd entries, for %d ranks", name, PyTuple_Size(items), c->size));
    for (int i = 0; good && i < c->size; i++) {
        good = (to_size(PyTuple_GetItem(items, i), &sizes[i]) || reject_because("%s: %S", name)) &&
               (!__builtin_mul_overflow(sizes[i], c->scale, &sizes[i]) ||
                reject("%s[%d] is more than any array holds", name, i));
    }
    Py_DECREF(items);
    if (!good)
        PyMem_Free(sizes);
    return good ? sizes : NULL;
}

static bool take_blocks(const call *c, PyObject *const *given, blocks *taken, const view *array,
                        const char *name)
{
    if (!(taken->counts = take_sizes(c, given[0], "counts")) ||
        (given[1] != Py_None && !(taken->offsets = take_sizes(c, given[1], "offsets"))))
        return false;
    size_t room = array ? array->bytes / c->element : 0, end = 0;
    for (int i = 0; array && i < c->size; i++) {
        size_t first = taken->offsets ? taken->offsets[i] : end, count = taken->counts[i];
        if (count > 0 && (first > room || count > room - first))
            return reject("%s has %zu elements, but rank %d's block is %zu from offset %zu", name,
                          room / c->scale, i, count / c->scale, first / c->scale);
        end = first + count;
    }
    return true;
}

static bool take_counts(call *c, PyObject *const *arguments)
{
    if (c->kind == ALLTOALLV)
        return take_blocks(c, arguments + COUNTS, &c->first, c->send, "send") &&
               take_blocks(c, arguments + RECV_COUNTS, &c->second, c->recv, "recv");
    bool gathers = c->traits & RECV_HAS_ALL;
    const view *all = gathers ? c->recv : c->send, *own = gathers ? c->send : c->recv;
    if (!take_blocks(c, arguments + COUNTS, &c->first, all, gathers ? "recv" : "send"))
        return false;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): take_blocks has set the counts. */
    size_t count = c->first.counts[c->rank];
    return own == all || holds_exactly(c, own, gathers ? "send" : "recv", count);
}

/* Covey takes one address on both sides to mean that this rank's block lies in its own position. */
static bool own_block_is_placed(const call *c)
{
    bool gathers = c->traits & RECV_HAS_ALL, scatters = c->traits & SEND_HAS_ALL;
    if (gathers == scatters || !c->send || !c->recv || c->send == c->recv ||
        c->send->data != c->recv->data || (gathers ? c->send : c->recv)->bytes == 0)
        return true;
    size_t before = c->first.offsets ? c->first.offsets[c->rank] : 0;
    for (int i = 0; !c->first.offsets && i < c->rank; i++)
        before += c->first.counts ? c->first.counts[i] : c->count;
    return before == 0 || reject("send and recv overlap, but %s is not this rank's block",
                                 gathers ? "send" : "recv");
}

/* ---- The calls ------------------------------------------------------------------------------- */

static bool take_root(call *c, PyObject *given)
{
    Py_ssize_t root = PyNumber_AsSsize_t(given, NULL);
    c->root = (int)root;
    if (root >= 0 && root < c->size)
        return true;
    PyErr_Clear();
    return reject("root is %R, but the ranks are 0 to %d", given, c->size - 1);
}

static bool take_arguments(operation *self, call *c, PyObject *const *arguments)
{
    return (!(c->traits & ROOTED) || take_root(c, arguments[ROOT])) &&
           take_arrays(self, c, arguments[SEND], arguments[RECV]) &&
           take_type(self->on, c, arguments[OP]) &&
           (c->traits & VARIABLE ? take_counts(c, arguments) : take_count(self, c)) &&
           own_block_is_placed(c);
}

static PyObject *collective(PyObject *which, PyObject *const *arguments, Py_ssize_t count)
{
    call c = {.kind = (kind)PyLong_AsLong(which)};
    c.traits = kinds[c.kind].traits;
    if (count != (c.traits & VARIABLE ? ARGUMENTS : COUNTS) ||
        Py_TYPE(arguments[HANDLE]) != handle_type)
        return PyErr_Format(PyExc_TypeError, "bad call of covey._core.%s", kinds[c.kind].name);
    handle *on = (handle *)arguments[HANDLE];
    operation *self = operation_new(on, RESULT_COLLECTIVE);
    if (!self)
        return NULL;
    c.rank = on->rank;
    c.size = on->size;

    PyObject *result;
    if (take_arguments(self, &c, arguments)) {
        result = START(self, arguments[WRAP], dispatch(on->comm, &c, &self->request));
    } else {
        c.dtype = NO_DTYPE;
        REFUSE(on, dispatch(on->comm, &c, NULL));
        result = operation_discard(self);
    }
    if (c.traits & VARIABLE) {
        PyMem_Free(c.first.counts);
        PyMem_Free(c.first.offsets);
        PyMem_Free(c.second.counts);
        PyMem_Free(c.second.offsets);
    }
    return result;
}

static PyObject *barrier(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    handle *on;
    PyObject *wrap;
    operation *self;
    if (!PyArg_ParseTuple(arguments, "O!O", handle_type, &on, &wrap) ||
        !(self = operation_new(on, RESULT_COLLECTIVE)))
        return NULL;
    return START(self, wrap, covey_barrier(on->comm, &self->request));
}

bool add_collectives(PyObject *module)
{
    static PyMethodDef functions[] = {METHOD("barrier", barrier), {0}}, definitions[KINDS];
    for (int i = 0; i < KINDS; i++) {
        definitions[i] = (PyMethodDef){kinds[i].name, (PyCFunction)(void (*)(void))collective,
                                       METH_FASTCALL, NULL};
        PyObject *which = PyLong_FromLong(i);
        PyObject *function = which ? PyCFunction_NewEx(&definitions[i], which, NULL) : NULL;
        bool added = function && PyObject_SetAttrString(module, kinds[i].name, function) == 0;
        Py_XDECREF(which);
        Py_XDECREF(function);
        if (!added)
            return false;
    }
    return PyModule_AddFunctions(module, functions) == 0;
}
