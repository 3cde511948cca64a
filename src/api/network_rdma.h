/* When a job uses RDMA, and what it does without it. */
#ifndef CV_API_NETWORK_RDMA_H
#define CV_API_NETWORK_RDMA_H

#include "link/links.h"

/* Works out the defaults that follow from the settings of RDMA, and checks any device file. */
CV_MUST_USE covey_status cv_network_plan_rdma(cv_settings *settings, cv_error *error);

/* Adds the RDMA link to `links`, which has the others. It may be left out if another will do. */
CV_MUST_USE covey_status cv_network_open_rdma(cv_link *links[CV_LINK_KINDS],
                                              const cv_settings *settings,
                                              const cv_link_config *config, cv_error *error);

#endif
