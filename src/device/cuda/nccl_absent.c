/* Stands in for the fabric in a build without NCCL's header. */
#include "device/cuda/state.h"

covey_status cv_cuda_offer_nccl(cv_cuda *cuda, covey_device *adapter, covey_why *why)
{
    (void)cuda, (void)adapter;
    return cv_why(why, COVEY_ERR_CONFIG, "this library was built without nccl.h");
}
