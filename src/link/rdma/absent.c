/* What stands in for the RDMA link in a build without it. */
#include "link/links.h"

static covey_status refuse(cv_error *error)
{
    return cv_fail(error, COVEY_ERR_SYSTEM,
                   "this Covey was built without RDMA: install the headers of libibverbs and "
                   "xxHash, and build it again");
}

covey_status cv_rdma_create(const cv_link_config *config, const cv_settings *settings,
                            cv_link *const carriers[CV_CARRIERS], cv_link **link, cv_error *error)
{
    (void)config, (void)settings, (void)carriers, (void)link;
    return refuse(error);
}

covey_status cv_rdma_survey(covey_rdma_device *devices, size_t capacity, size_t *count,
                            cv_error *error)
{
    (void)devices, (void)capacity;
    *count = 0;
    return refuse(error);
}
