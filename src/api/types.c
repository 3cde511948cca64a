/* The public view of element types and operations. Any thread. */
#include "covey.h"
#include "reduce/reduce.h"

size_t covey_dtype_size(covey_dtype dtype)
{
    return cv_dtype_size(dtype);
}

const char *covey_dtype_name(covey_dtype dtype)
{
    return cv_dtype_name(dtype);
}

const char *covey_op_name(covey_op op)
{
    return cv_op_name(op);
}
