/*
 * A column is one position's value on every rank. Integers wrap, so any values will do. Floats are
 * whole numbers so small that no partial result is rounded; where there are too many ranks for
 * that, a few that change from column to column take part, and the rest give the identity.
 * None of this uses the library's own arithmetic.
 */
#include "pattern.h"

#include <string.h>

typedef struct column {
    const pattern_shape *shape;
    uint64_t seed;
    int turn; /* rank 0's place, in an order that rotates from column to column */
} column;

/* This rank's input and the result. Unsigned values are held by their bits. */
typedef struct cell {
    int64_t input, result;
} cell;

static uint64_t mix(uint64_t seed, uint64_t word)
{
    uint64_t x = (seed ^ (seed >> 29)) + word + 1;
    for (int round = 0; round < 3; round++)
        x = (x ^ (x >> 32)) * 0x9e3779b97f4a7c15U;
    return x ^ (x >> 32);
}

static uint64_t draw(const column *at, int place)
{
    return mix(at->seed, (uint64_t)place);
}

static int place_of(const column *at, int rank)
{
    return (at->turn + rank) % at->shape->size;
}

/* How many ranks the result is over. */
static int operands(const column *at)
{
    return at->shape->prefix ? at->shape->prefix : at->shape->size;
}

static bool is_float(covey_dtype dtype)
{
    return dtype == COVEY_F16 || dtype == COVEY_BF16 || dtype == COVEY_F32 || dtype == COVEY_F64;
}

static bool is_signed(covey_dtype dtype)
{
    return dtype == COVEY_I8 || dtype == COVEY_I16 || dtype == COVEY_I32 || dtype == COVEY_I64;
}

bool pattern_exists(covey_dtype dtype, covey_op op)
{
    if (dtype == COVEY_C64)
        return op == COVEY_SUM || op == COVEY_PROD || op == COVEY_AVG;
    if (is_float(dtype))
        return op != COVEY_BAND && op != COVEY_BOR && op != COVEY_BXOR;
    return dtype != COVEY_BOOL || op != COVEY_AVG;
}

/* Cuts `bits` to the type's width, and extends its sign. */
static uint64_t wrap(covey_dtype dtype, uint64_t bits)
{
    size_t width = dtype == COVEY_BOOL ? 1 : 8 * covey_dtype_size(dtype);
    uint64_t top = (uint64_t)1 << (width - 1);
    bits &= top | (top - 1);
    return is_signed(dtype) ? (bits ^ top) - top : bits;
}

static uint64_t combine(covey_op op, bool with_sign, uint64_t a, uint64_t b)
{
    bool less = with_sign ? (int64_t)a < (int64_t)b : a < b;
    switch (op) {
    case COVEY_PROD:
        return a * b;
    case COVEY_MIN:
        return less ? a : b;
    case COVEY_MAX:
        return less ? b : a;
    case COVEY_BAND:
        return a & b;
    case COVEY_BOR:
        return a | b;
    case COVEY_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

static covey_op logical(covey_op op)
{
    if (op == COVEY_SUM || op == COVEY_MAX)
        return COVEY_BOR;
    return op == COVEY_PROD || op == COVEY_MIN ? COVEY_BAND : op;
}

/* Avoids the values that would make every result the same. */
static uint64_t integer_at(const column *at, covey_op op, int rank)
{
    int place = place_of(at, rank);
    if (op == COVEY_PROD)
        return draw(at, place) | 1;
    if ((op == COVEY_BAND || op == COVEY_BOR) && place >= 2)
        return op == COVEY_BAND ? UINT64_MAX : 0;
    return draw(at, place);
}

static cell integer_cell(const column *at)
{
    covey_dtype dtype = at->shape->dtype;
    covey_op op = dtype == COVEY_BOOL ? logical(at->shape->op) : at->shape->op;
    uint64_t result = wrap(dtype, integer_at(at, op, 0));
    for (int rank = 1; rank < operands(at); rank++)
        result = combine(op, is_signed(dtype), result, wrap(dtype, integer_at(at, op, rank)));
    result = wrap(dtype, result);
    if (op == COVEY_AVG && is_signed(dtype))
        result = (uint64_t)((int64_t)result / operands(at));
    else if (op == COVEY_AVG)
        result /= (uint64_t)operands(at);
    return (cell){(int64_t)integer_at(at, op, at->shape->rank), (int64_t)result};
}

static int64_t float_at(const column *at, int rank)
{
    const pattern_shape *shape = at->shape;
    int place = place_of(at, rank);
    uint64_t random = draw(at, place);
    int64_t sign = random >> 63 ? -1 : 1;
    if (shape->op == COVEY_PROD) /* 3 to the 5th still fits the 8 bits of a bf16 */
        return place < 5 ? sign * (int64_t)(2 + random % 2) : sign;

    /* Half of the range in which every whole number is exact; an average needs the other half. */
    int budget = shape->dtype == COVEY_BF16  ? 1 << 7
                 : shape->dtype == COVEY_F16 ? 1 << 10
                                             : 1 << 23;
    if (shape->op == COVEY_MIN || shape->op == COVEY_MAX)
        return sign * (int64_t)(1 + random % (uint64_t)budget);
    int terms = shape->size < budget / 4 ? shape->size : budget / 4;
    return place < terms ? sign * (int64_t)(1 + random % (uint64_t)(budget / terms)) : 0;
}

/*
 * Every prefix must divide exactly, so the averages are drawn, and the inputs follow from them. The
 * sum over any run of ranks is the difference of two prefixes, and so is exact too.
 */
static cell running_average_cell(const column *at)
{
    int rank = at->shape->rank;
    int64_t before = rank ? rank * float_at(at, rank - 1) : 0;
    return (cell){(rank + 1) * float_at(at, rank) - before, float_at(at, operands(at) - 1)};
}

static cell float_cell(const column *at)
{
    if (at->shape->op == COVEY_AVG && at->shape->prefix)
        return running_average_cell(at);
    uint64_t result = (uint64_t)float_at(at, 0);
    for (int rank = 1; rank < operands(at); rank++)
        result = combine(at->shape->op, true, result, (uint64_t)float_at(at, rank));
    cell value = {float_at(at, at->shape->rank), (int64_t)result};
    if (at->shape->op != COVEY_AVG)
        return value;
    /* One rank gives up the remainder, so that the division is exact. */
    if (place_of(at, at->shape->rank) == 0)
        value.input -= value.result % at->shape->size;
    value.result /= at->shape->size;
    return value;
}

/*
 * One factor has two parts that are not zero, and the rest are powers of i. Neither part of the
 * product is then a zero, whose sign would depend on the order.
 */
static void complex_product(const column *at, cell *real, cell *imaginary)
{
    static const int64_t cosine[] = {1, 0, -1, 0}, sine[] = {0, 1, 0, -1};
    int64_t a = 1 + (int64_t)(draw(at, 0) % 1000), b = 1 + (int64_t)(draw(at, 0) / 1000 % 1000);
    uint64_t turns = 0;
    for (int place = 1; place < operands(at); place++)
        turns = (turns + draw(at, place)) % 4;
    int own_place = place_of(at, at->shape->rank);
    uint64_t mine = draw(at, own_place) % 4;
    *real = (cell){own_place ? cosine[mine] : a, a * cosine[turns] - b * sine[turns]};
    *imaginary = (cell){own_place ? sine[mine] : b, a * sine[turns] + b * cosine[turns]};
}

/* For a whole number that the type holds exactly. */
static uint64_t encode(covey_dtype dtype, int64_t value)
{
    union {
        float number;
        uint32_t bits;
    } f32 = {(float)value};
    union {
        double number;
        uint64_t bits;
    } f64 = {(double)value};

    switch (dtype) {
    case COVEY_BOOL:
        return (uint64_t)value & 1;
    case COVEY_F16: /* the exponent's bias goes from 127 to 15 */
        return value ? (f32.bits >> 31 << 15) | (((f32.bits & INT32_MAX) >> 13) - (112 << 10)) : 0;
    case COVEY_BF16:
        return f32.bits >> 16;
    case COVEY_F32:
        return f32.bits;
    case COVEY_F64:
        return f64.bits;
    default:
        return (uint64_t)value;
    }
}

static void store(pattern *self, size_t offset, covey_dtype dtype, cell value)
{
    uint64_t input = encode(dtype, value.input), result = encode(dtype, value.result);
    for (size_t byte = 0; byte < covey_dtype_size(dtype); byte++) { /* little-endian */
        self->input[offset + byte] = (unsigned char)(input >> 8 * byte);
        self->result[offset + byte] = (unsigned char)(result >> 8 * byte);
    }
}

static void store_column(pattern *self, size_t offset, column at)
{
    covey_dtype dtype = at.shape->dtype;
    if (dtype != COVEY_C64) {
        store(self, offset, dtype, is_float(dtype) ? float_cell(&at) : integer_cell(&at));
        return;
    }
    cell real, imaginary;
    if (at.shape->op == COVEY_PROD) {
        complex_product(&at, &real, &imaginary);
    } else {
        real = float_cell(&at);
        at.seed = mix(at.seed, UINT32_MAX);
        imaginary = float_cell(&at);
    }
    store(self, offset, COVEY_F32, real);
    store(self, offset + sizeof(float), COVEY_F32, imaginary);
}

/* The bytes of the period that starts at element `first`. */
static size_t period_bytes(const pattern *self, size_t first)
{
    size_t left = self->count - first;
    return (left < PATTERN_PERIOD ? left : PATTERN_PERIOD) * self->width;
}

/* Two kinds of scan need the first places to be in every prefix. */
static bool rotates(const pattern_shape *shape)
{
    bool is_complex = shape->dtype == COVEY_C64;
    if (shape->prefix && shape->op == COVEY_AVG)
        return !is_complex && !is_float(shape->dtype);
    return !(shape->prefix && shape->op == COVEY_PROD && is_complex);
}

void pattern_init(pattern *self, const pattern_shape *shape)
{
    self->count = shape->count;
    self->width = covey_dtype_size(shape->dtype);
    for (size_t i = 0; i < self->count && i < PATTERN_PERIOD; i++) {
        uint64_t seed = mix(mix(0, shape->seed), i);
        int turn = rotates(shape) ? (int)(seed / 2 % (uint64_t)shape->size) : 0;
        store_column(self, i * self->width, (column){shape, seed, turn});
    }
}

static void repeat(const pattern *self, const unsigned char *period, unsigned char *buffer)
{
    for (size_t first = 0; first < self->count; first += PATTERN_PERIOD)
        memcpy(buffer + first * self->width, period, period_bytes(self, first));
}

void pattern_fill(const pattern *self, void *buffer)
{
    repeat(self, self->input, buffer);
}

void pattern_poison(const pattern *self, void *buffer)
{
    unsigned char poison[sizeof self->result];
    for (size_t i = 0; i < period_bytes(self, 0); i++)
        poison[i] = (unsigned char)~self->result[i];
    repeat(self, poison, buffer);
}

uint64_t pattern_count_wrong(const pattern *self, const void *buffer)
{
    uint64_t wrong = 0;
    for (size_t first = 0; first < self->count; first += PATTERN_PERIOD) {
        const unsigned char *got = (const unsigned char *)buffer + first * self->width;
        size_t bytes = period_bytes(self, first);
        if (memcmp(got, self->result, bytes) == 0)
            continue;
        for (size_t offset = 0; offset < bytes; offset += self->width)
            wrong += memcmp(got + offset, self->result + offset, self->width) != 0;
    }
    return wrong;
}
