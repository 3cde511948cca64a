#include "coll/trial.h"

#include <stdlib.h>

#define GUARD 24
#define WIDEST 64

const char *const verb_names[VERBS] = {
    "allreduce",       "broadcast",  "reduce",    "scan",    "exscan",
    "reduce_scatter",  "allgather",  "alltoall",  "gather",  "scatter",
    "reduce_scatterv", "allgatherv", "alltoallv", "gatherv", "scatterv"};

static bool is_variable(verb what)
{
    return what >= REDUCE_SCATTERV;
}

static verb base_of(verb what)
{
    return is_variable(what) ? what - REDUCE_SCATTERV + REDUCE_SCATTER : what;
}

bool verb_reduces(verb what)
{
    return what != BROADCAST && base_of(what) <= REDUCE_SCATTER;
}

bool verb_is_rooted(verb what)
{
    return what == BROADCAST || what == REDUCE || base_of(what) >= GATHER;
}

/* ---- Operations ------------------------------------------------------------------------------ */

static const size_t widths[] = {2, 16, 3};

static void compose(void *context, void *out, const void *a, const void *b, size_t count)
{
    for (size_t at = 0; at < count * *(const size_t *)context * 4; at += 8) {
        uint32_t f[2], g[2];
        memcpy(f, (const uint8_t *)a + at, 8);
        memcpy(g, (const uint8_t *)b + at, 8);
        memcpy((uint8_t *)out + at, (uint32_t[]){g[0] * f[0], g[0] * f[1] + g[1]}, 8);
    }
}

static void add(void *context, void *out, const void *a, const void *b, size_t count)
{
    for (size_t at = 0; at < count * *(const size_t *)context * 4; at += 4) {
        uint32_t x, y;
        memcpy(&x, (const uint8_t *)a + at, 4);
        memcpy(&y, (const uint8_t *)b + at, 4);
        memcpy((uint8_t *)out + at, &(uint32_t){x + y}, 4);
    }
}

static covey_reduce_fn function_of(covey_op op)
{
    return op == OP_ADD_THREE ? add : compose;
}

void trial_define_ops(covey_comm *comm)
{
    for (covey_op op = OP_COMPOSE, given; op <= OP_ADD_THREE; op++) {
        const size_t *width = &widths[op - OP_COMPOSE];
        assert_ok(covey_define_op(comm, function_of(op), (void *)width, COVEY_U32, *width,
                                  op == OP_ADD_THREE, &given));
        assert_int_equal(given, op);
    }
}

static size_t element_of(const trial *call)
{
    return call->op >= OP_COMPOSE ? 4 * widths[call->op - OP_COMPOSE]
                                  : covey_dtype_size(call->dtype);
}

/* ---- Drawing calls --------------------------------------------------------------------------- */

#define PICK(generator, array) ((array)[rng_below(generator, LENGTH(array))])

static size_t draw_count(rng *generator, int size, size_t segment, size_t element)
{
    static const size_t few[] = {0, 1, 2, 3, 7, 13, 31};
    size_t ranks = (size_t)size;
    const size_t boundaries[] = {32,      segment / 4, segment / ranks,     segment / 2,
                                 segment, 2 * segment, 4 * segment / ranks, 5 * segment};
    switch (rng_below(generator, 4)) {
    case 0:
        return PICK(generator, few);
    case 1:
        return rng_below(generator, ranks + 1);
    default:
        return cv_max(PICK(generator, boundaries) / element, 1) + rng_below(generator, 3) - 1;
    }
}

trial trial_draw(uint64_t seed, verb what, int size, size_t segment)
{
    static const struct {
        covey_dtype dtype;
        covey_op op;
    } pairs[] = {{COVEY_U8, COVEY_SUM},    {COVEY_U16, COVEY_MAX},  {COVEY_U32, COVEY_AVG},
                 {COVEY_U64, COVEY_BXOR},  {COVEY_F64, COVEY_AVG},  {COVEY_F64, COVEY_SUM},
                 {COVEY_BOOL, COVEY_MIN},  {COVEY_U32, OP_COMPOSE}, {COVEY_U32, OP_COMPOSE_WIDE},
                 {COVEY_U32, OP_ADD_THREE}};
    rng generator = {.seed = seed};
    size_t pair = rng_below(&generator, LENGTH(pairs));
    trial call = {.seed = seed,
                  .verb = what,
                  .size = size,
                  .root = (int)rng_below(&generator, (uint64_t)size),
                  .dtype = pairs[pair].dtype,
                  .op = verb_reduces(what) ? pairs[pair].op : COVEY_SUM,
                  .may_alias = true};
    call.count = draw_count(&generator, size, segment, element_of(&call));
    bool symmetric = rng_below(&generator, 2);
    for (int from = 0; from < (what == ALLTOALLV ? size : 1); from++) {
        for (int to = 0; to < size; to++) {
            call.counts[from][to] = symmetric && to < from
                                        ? call.counts[to][from]
                                        : draw_count(&generator, size, segment, element_of(&call));
        }
    }
    return call;
}

trial trial_plain(verb what, int size, size_t count)
{
    trial call = {.verb = what, .size = size, .dtype = COVEY_U32, .op = COVEY_SUM, .count = count};
    for (int i = 0; i < size * size; i++)
        call.counts[i / size][i % size] = count;
    return call;
}

/* ---- The reference --------------------------------------------------------------------------- */

/* Element `index` of what `from` gives for the block `to`. Floats are whole, so sums are exact. */
static void input(const trial *call, int from, int to, size_t index, uint8_t *out)
{
    size_t element = element_of(call);
    rng generator = {.seed = call->seed ^ (uint64_t)(from * MOST_MEMBERS + to + 1) << 48,
                     .drawn = index * 8};
    uint64_t words[WIDEST / 8] = {0};
    for (size_t i = 0; i * 8 < element; i++)
        words[i] = rng_next(&generator) | (call->op >= OP_COMPOSE);
    if (call->dtype == COVEY_F64)
        memcpy(words, &(double){(double)(words[0] % 1000)}, 8);
    else if (call->dtype == COVEY_BOOL)
        words[0] %= 9;
    memcpy(out, words, element);
}

static void combine(const trial *call, uint64_t *total, const uint64_t *next)
{
    double x, y;
    if (call->op >= OP_COMPOSE) {
        function_of(call->op)((void *)&widths[call->op - OP_COMPOSE], total, total, next, 1);
    } else if (call->dtype == COVEY_F64) {
        memcpy(&x, total, 8);
        memcpy(&y, next, 8);
        memcpy(total, &(double){x + y}, 8);
    } else if (call->op == COVEY_MIN || call->op == COVEY_MAX) {
        *total = call->op == COVEY_MIN ? cv_min(*total, *next) : cv_max(*total, *next);
    } else {
        *total = call->op == COVEY_BXOR ? *total ^ *next : *total + *next;
    }
}

static void reduction(const trial *call, int ranks, int to, size_t index, uint8_t *out)
{
    uint64_t total[WIDEST / 8] = {0}, next[WIDEST / 8] = {0};
    input(call, 0, to, index, (uint8_t *)total);
    for (int from = 1; from < ranks; from++) {
        input(call, from, to, index, (uint8_t *)next);
        combine(call, total, next);
    }
    double sum;
    memcpy(&sum, total, 8);
    if (call->dtype == COVEY_BOOL)
        total[0] = total[0] != 0;
    else if (call->op == COVEY_AVG && call->dtype == COVEY_F64)
        memcpy(total, &(double){sum / ranks}, 8);
    else if (call->op == COVEY_AVG)
        total[0] = (uint32_t)total[0] / (uint32_t)ranks;
    memcpy(out, total, element_of(call));
}

/* ---- One rank's memory ----------------------------------------------------------------------- */

/* A buffer's blocks: none, one, or one for each rank. */
typedef struct side {
    int blocks;
    size_t *counts, *offsets;
    size_t extent;
} side;

static size_t count_between(const trial *call, int from, int to)
{
    if (call->verb == ALLTOALLV)
        return call->counts[from][to];
    bool gathers = call->verb == ALLGATHERV || call->verb == GATHERV;
    return is_variable(call->verb) ? call->counts[0][gathers ? from : to] : call->count;
}

static side lay_out(attempt *made, int rank, bool sending, uint64_t arrangement)
{
    const trial *call = &made->call;
    verb what = base_of(call->verb);
    bool idle = rank != call->root &&
                (sending ? what == SCATTER || what == BROADCAST : what == GATHER || what == REDUCE);
    bool all = what == ALLTOALL || (sending ? what == SCATTER || what == REDUCE_SCATTER
                                            : what == GATHER || what == ALLGATHER);
    side buffer = {.blocks = idle ? 0 : (all ? call->size : 1),
                   .counts = sending ? made->send_counts : made->recv_counts,
                   .offsets = sending ? made->send_offsets : made->recv_offsets};
    bool loose = all && !made->packed && call->size > 1;
    for (int i = 0; i < buffer.blocks; i++) {
        int block = loose ? (i + (int)(arrangement % MOST_MEMBERS)) % call->size : i;
        int peer = all ? block : rank;
        buffer.counts[block] =
            sending ? count_between(call, rank, peer) : count_between(call, peer, rank);
        buffer.offsets[block] = buffer.extent + (loose ? arrangement >> (8 + i) & 1 : 0);
        buffer.extent = buffer.offsets[block] + buffer.counts[block];
    }
    return buffer;
}

/* In place: the smaller buffer becomes this rank's block of the larger. Returns its offset. */
static size_t alias(attempt *made, const side *out, const side *in, int rank)
{
    size_t element = element_of(&made->call);
    if (out->blocks < in->blocks) {
        made->send = made->recv + in->offsets[rank] * element;
        return in->offsets[rank] * element;
    }
    size_t offset = out->blocks > in->blocks ? out->offsets[rank] * element : 0;
    made->recv = made->send + offset;
    return offset;
}

static bool can_alias(const side *out, const side *in)
{
    if (out->blocks != in->blocks)
        return out->blocks > 0 && in->blocks > 0;
    return memcmp(out->counts, in->counts, (size_t)in->blocks * sizeof(size_t)) == 0;
}

static void expect(attempt *made, const side *in, int rank)
{
    const trial *call = &made->call;
    verb what = base_of(call->verb);
    size_t element = element_of(call);
    int operands = what == SCAN || what == EXSCAN ? rank + (what == SCAN) : call->size;
    int to = what == SCATTER || what == REDUCE_SCATTER || what == ALLTOALL ? rank : 0;
    for (int block = 0; block < in->blocks && operands > 0; block++) {
        uint8_t *at = made->expected + (made->recv - made->memory) + in->offsets[block] * element;
        for (size_t i = 0; i < in->counts[block]; i++, at += element) {
            if (verb_reduces(what))
                reduction(call, operands, to, i, at);
            else
                input(call, what == SCATTER || what == BROADCAST ? call->root : block, to, i, at);
        }
    }
}

attempt *attempt_prepare(const trial *call, int rank)
{
    attempt *made = allocate(sizeof *made);
    rng generator = {.seed = call->seed + 1 + (uint64_t)rank};
    made->call = *call;
    made->packed =
        !is_variable(call->verb) || call->verb == REDUCE_SCATTERV || rng_below(&generator, 3) == 0;
    uint64_t arrangement = rng_next(&generator);
    side out = lay_out(made, rank, true, arrangement), in = lay_out(made, rank, false, arrangement);

    size_t element = element_of(call), skew = rng_below(&generator, 8);
    made->bytes = skew + (out.extent + in.extent) * element + 3 * (size_t)GUARD;
    made->memory = noise(made->bytes, ~call->seed);
    made->send = made->memory + skew + GUARD;
    made->recv = made->send + out.extent * element + GUARD;
    uint64_t aliasing = call->may_alias && can_alias(&out, &in) ? rng_below(&generator, 4) : 0;
    size_t home = 0;
    if (aliasing >= 2 || (call->verb == BROADCAST && rank == call->root))
        home = alias(made, &out, &in, rank);

    for (int block = 0; block < out.blocks; block++) {
        for (size_t i = 0; i < out.counts[block]; i++)
            input(call, rank, block, i, made->send + (out.offsets[block] + i) * element);
    }
    made->expected = memcpy(allocate(made->bytes), made->memory, made->bytes);
    expect(made, &in, rank);

    if (aliasing == 3) /* the whole buffer for both */
        *(out.blocks < in.blocks ? &made->send : &made->recv) -= home;
    made->send = out.blocks ? made->send : NULL;
    made->recv = in.blocks ? made->recv : NULL;
    return made;
}

covey_status attempt_start(const attempt *made, covey_comm *comm, covey_request **request)
{
    const trial *call = &made->call;
    uint8_t *send = made->send, *recv = made->recv;
    const size_t *counts = call->counts[0];
    const size_t *from = made->packed ? NULL : made->send_offsets;
    const size_t *to = made->packed ? NULL : made->recv_offsets;
    size_t count = call->count;
    covey_dtype dtype = call->dtype;
    switch (call->verb) {
    case ALLREDUCE:
        return covey_allreduce(comm, send, recv, count, dtype, call->op, request);
    case BROADCAST:
        return covey_broadcast(comm, recv, count, dtype, call->root, request);
    case REDUCE:
        return covey_reduce(comm, send, recv, count, dtype, call->op, call->root, request);
    case SCAN:
        return covey_scan(comm, send, recv, count, dtype, call->op, request);
    case EXSCAN:
        return covey_exscan(comm, send, recv, count, dtype, call->op, request);
    case REDUCE_SCATTER:
        return covey_reduce_scatter(comm, send, recv, count, dtype, call->op, request);
    case ALLGATHER:
        return covey_allgather(comm, send, recv, count, dtype, request);
    case ALLTOALL:
        return covey_alltoall(comm, send, recv, count, dtype, request);
    case GATHER:
        return covey_gather(comm, send, recv, count, dtype, call->root, request);
    case SCATTER:
        return covey_scatter(comm, send, recv, count, dtype, call->root, request);
    case REDUCE_SCATTERV:
        return covey_reduce_scatterv(comm, send, recv, counts, dtype, call->op, request);
    case ALLGATHERV:
        return covey_allgatherv(comm, send, recv, counts, to, dtype, request);
    case ALLTOALLV:
        return covey_alltoallv(comm, send, made->send_counts, from, recv, made->recv_counts, to,
                               dtype, request);
    case GATHERV:
        return covey_gatherv(comm, send, recv, counts, to, dtype, call->root, request);
    default:
        return covey_scatterv(comm, send, recv, counts, from, dtype, call->root, request);
    }
}

bool attempt_is_right(const attempt *made)
{
    return memcmp(made->memory, made->expected, made->bytes) == 0;
}

void attempt_free(attempt *made)
{
    free(made->memory);
    free(made->expected);
    free(made);
}
