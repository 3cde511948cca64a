/* Types and operations. Those that a program makes last as long as it does. */
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "mpi_subset.h"

COVEY_API const mpi_type ompi_mpi_c_bool = {COVEY_BOOL, 1};
COVEY_API const mpi_type ompi_mpi_int8_t = {COVEY_I8, 1};
COVEY_API const mpi_type ompi_mpi_int16_t = {COVEY_I16, 1};
COVEY_API const mpi_type ompi_mpi_int32_t = {COVEY_I32, 1};
COVEY_API const mpi_type ompi_mpi_int64_t = {COVEY_I64, 1};
COVEY_API const mpi_type ompi_mpi_uint8_t = {COVEY_U8, 1};
COVEY_API const mpi_type ompi_mpi_uint16_t = {COVEY_U16, 1};
COVEY_API const mpi_type ompi_mpi_uint32_t = {COVEY_U32, 1};
COVEY_API const mpi_type ompi_mpi_uint64_t = {COVEY_U64, 1};
COVEY_API const mpi_type ompi_mpi_float = {COVEY_F32, 1};
COVEY_API const mpi_type ompi_mpi_double = {COVEY_F64, 1};
COVEY_API const mpi_type ompi_mpi_c_complex = {COVEY_C64, 1};

COVEY_API const mpi_op ompi_mpi_op_sum = {.builtin = COVEY_SUM};
COVEY_API const mpi_op ompi_mpi_op_max = {.builtin = COVEY_MAX};
COVEY_API const mpi_op ompi_mpi_op_min = {.builtin = COVEY_MIN};

/*
 * Covey's operations are defined in the same order on every rank, and for one size of element.
 * MPI's learn their type only when they are used, perhaps by some ranks alone. So each is defined
 * at once for elements of 1, 2, 4, 8 and 16 bytes.
 */
#define SIZES 5
#define RUN_BYTES 4096

typedef struct mpi_reducer {
    mpi_user_fn *function;
    size_t element_bytes;
    covey_op op;
    _Atomic(const mpi_type *) type; /* from its first use */
} mpi_reducer;

size_t mpi_bytes(const char *call, int count, const mpi_type *type)
{
    size_t bytes;
    if (count < 0 || !type)
        mpi_die(call, type ? "the count is negative" : "the type is null");
    if (__builtin_mul_overflow(type->width * covey_dtype_size(type->dtype), count, &bytes))
        mpi_die(call, "the count is too large");
    return bytes;
}

int MPI_Type_contiguous(int count, const mpi_type *old, mpi_type **type)
{
    size_t bytes = mpi_bytes(__func__, count, old);
    *type = mpi_allocate(__func__, sizeof **type);
    **type = (mpi_type){old->dtype, bytes / covey_dtype_size(old->dtype)};
    return MPI_SUCCESS;
}

int MPI_Type_commit(mpi_type **type)
{
    if (!*type)
        mpi_die(__func__, "the type is null");
    return MPI_SUCCESS;
}

/* MPI's function wants aligned operands, and overwrites the second. */
static void reduce(void *context, void *out, const void *a, const void *b, size_t count)
{
    mpi_reducer *self = context;
    const mpi_type *type = self->type;
    alignas(16) char in[RUN_BYTES], inout[RUN_BYTES];
    size_t total = count * self->element_bytes;
    for (size_t at = 0; at < total; at += RUN_BYTES) {
        size_t bytes = total - at < RUN_BYTES ? total - at : RUN_BYTES;
        int elements = (int)(bytes / self->element_bytes);
        memcpy(in, (const char *)a + at, bytes);
        memcpy(inout, (const char *)b + at, bytes);
        self->function(in, inout, &elements, &type);
        memcpy((char *)out + at, inout, bytes);
    }
}

int MPI_Op_create(mpi_user_fn *function, int commutes, mpi_op **op)
{
    covey_comm *world = mpi_open_comm(__func__, &ompi_mpi_comm_world);
    if (!function)
        mpi_die(__func__, "the function is null");
    *op = mpi_allocate(__func__, sizeof **op);
    (*op)->reducers = mpi_allocate(__func__, SIZES * sizeof(mpi_reducer));
    for (int i = 0; i < SIZES; i++) {
        mpi_reducer *reducer = &(*op)->reducers[i];
        reducer->function = function;
        reducer->element_bytes = (size_t)1 << i;
        mpi_check(__func__, covey_define_op(world, reduce, reducer, COVEY_U8,
                                            reducer->element_bytes, commutes, &reducer->op));
    }
    return MPI_SUCCESS;
}

covey_op mpi_user_op(const char *call, const mpi_op *op, const mpi_type *type)
{
    for (mpi_reducer *reducer = op->reducers; reducer < op->reducers + SIZES; reducer++) {
        if (reducer->element_bytes != mpi_bytes(call, 1, type))
            continue;
        const mpi_type *earlier = NULL;
        if (!atomic_compare_exchange_strong(&reducer->type, &earlier, type) && earlier != type)
            mpi_die(call, "a user's operation takes only one type of each size");
        return reducer->op;
    }
    mpi_die(call, "a user's operation takes elements of 1, 2, 4, 8 or 16 bytes");
}
