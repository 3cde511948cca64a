/* When a job uses the link that its program has attached. */
#ifndef CV_API_NETWORK_CUSTOM_H
#define CV_API_NETWORK_CUSTOM_H

#include "api/options.h"

/* Leaves `custom` among the options' `links` only if there is such a link and the user has opted
 * in to it, and then leaves `rdma` out. Comes after cv_network_plan_rdma. */
CV_MUST_USE covey_status cv_network_plan_custom(covey_options *options, cv_error *error);

#endif
