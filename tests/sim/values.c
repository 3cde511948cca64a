#include "sim/values.h"

#include <stdlib.h>

#include "reduce/reduce.h"

/* Inputs are within 1000 of zero, so single precision adds 33 of them to well within this. */
#define TOLERANCE 0.05

static uint64_t noise(const sim_item *item, int rank, size_t index)
{
    return cv_hash_word(cv_hash_word(item->id << 8 | (uint64_t)rank, index << 20), index);
}

static bool is_float(const sim_call *call)
{
    return call->signature.dtype == COVEY_F32 || call->signature.dtype == COVEY_F64;
}

/* Whole numbers add up exactly in any order; sevenths do not. */
static double float_input(const sim_item *item, int rank, size_t index)
{
    uint64_t word = noise(item, rank, index);
    return item->rounds ? (double)(word % 14000) / 7 - 1000 : (double)(word % 2000) - 1000;
}

static void put_float(covey_dtype dtype, uint8_t *data, size_t index, double value)
{
    float single = (float)value;
    if (dtype == COVEY_F32)
        memcpy(data + index * sizeof single, &single, sizeof single);
    else
        memcpy(data + index * sizeof value, &value, sizeof value);
}

static double get_float(covey_dtype dtype, const uint8_t *data, size_t index)
{
    float single;
    double value;
    if (dtype == COVEY_F32)
        return *(float *)memcpy(&single, data + index * sizeof single, sizeof single);
    return *(double *)memcpy(&value, data + index * sizeof value, sizeof value);
}

static double float_result(const sim_call *call, size_t index)
{
    covey_op op = call->signature.op;
    double result = float_input(call->item, 0, index);
    for (int rank = 1; rank < call->item->call_count; rank++) {
        double next = float_input(call->item, rank, index);
        if (op == COVEY_SUM || op == COVEY_AVG)
            result += next;
        else if (op == COVEY_MIN ? next < result : next > result)
            result = next;
    }
    return op == COVEY_AVG ? result / call->item->call_count : result;
}

/* The value that `word` has once it is cut down to the type. */
static int64_t wrap(covey_dtype dtype, uint64_t word)
{
    switch (dtype) {
    case COVEY_U8:
        return (uint8_t)word;
    case COVEY_I16:
        return (int16_t)word;
    case COVEY_I32:
        return (int32_t)word;
    case COVEY_U32:
        return (uint32_t)word;
    default:
        return (int64_t)word;
    }
}

/* Factors are odd, or long products would all be zero. */
static int64_t integer_input(const sim_call *call, int rank, size_t index)
{
    uint64_t word = noise(call->item, rank, index) | (call->signature.op == COVEY_PROD);
    return wrap(call->signature.dtype, word);
}

static int64_t integer_result(const sim_call *call, size_t index)
{
    covey_op op = call->signature.op;
    int64_t result = integer_input(call, 0, index);
    for (int rank = 1; rank < call->item->call_count; rank++) {
        int64_t next = integer_input(call, rank, index);
        if (op == COVEY_SUM || op == COVEY_AVG)
            result = wrap(call->signature.dtype, (uint64_t)result + (uint64_t)next);
        else if (op == COVEY_PROD)
            result = wrap(call->signature.dtype, (uint64_t)result * (uint64_t)next);
        else if (op == COVEY_BXOR)
            result ^= next;
        else if (op == COVEY_MIN ? next < result : next > result)
            result = next;
    }
    return op == COVEY_AVG ? result / call->item->call_count : result;
}

/* Covey runs only where the low bytes come first. */
static void put_integer(uint8_t *data, size_t element, size_t index, int64_t value)
{
    memcpy(data + index * element, &value, element);
}

void sim_fill_input(const sim_call *call, uint8_t *data)
{
    size_t element = cv_dtype_size(call->signature.dtype);
    for (size_t i = 0; i < call->signature.count; i++) {
        if (is_float(call))
            put_float(call->signature.dtype, data, i, float_input(call->item, call->rank, i));
        else
            put_integer(data, element, i, integer_input(call, call->rank, i));
    }
}

void sim_fill_message(const sim_item *item, uint8_t *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)noise(item, 0, i);
}

static uint8_t *work_out(const sim_call *call, size_t element)
{
    uint8_t *expected = malloc(call->signature.count * element);
    for (size_t i = 0; i < call->signature.count; i++) {
        if (is_float(call))
            put_float(call->signature.dtype, expected, i, float_result(call, i));
        else
            put_integer(expected, element, i, integer_result(call, i));
    }
    return expected;
}

size_t sim_find_wrong(const sim_call *call, const uint8_t *result)
{
    sim_item *item = call->item;
    covey_dtype dtype = call->signature.dtype;
    size_t count = call->signature.count, element = cv_dtype_size(dtype);
    if (count == 0)
        return 0;
    if (!item->expected)
        item->expected = work_out(call, element);
    if (memcmp(result, item->expected, count * element) == 0)
        return count;
    for (size_t i = 0; i < count; i++) {
        if (item->rounds) {
            double error = get_float(dtype, result, i) - get_float(dtype, item->expected, i);
            if (!(error > -TOLERANCE && error < TOLERANCE))
                return i;
        } else if (memcmp(result + i * element, item->expected + i * element, element) != 0) {
            return i;
        }
    }
    return count;
}

uint64_t sim_digest(const uint8_t *data, size_t bytes)
{
    return cv_hash_bytes(0, data, bytes);
}
