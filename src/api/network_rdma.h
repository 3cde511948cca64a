/* When a job uses RDMA, and what it does without it. */
#ifndef CV_API_NETWORK_RDMA_H
#define CV_API_NETWORK_RDMA_H

#include "link/links.h"

/* Works out the defaults that follow from the settings of RDMA, and checks any device file. */
CV_MUST_USE covey_status cv_network_plan_rdma(cv_settings *settings, cv_error *error);

/* Whether the settings name RDMA devices, which opts in to them. */
bool cv_network_names_rdma(const cv_settings *settings);
bool cv_network_rules_out_rdma(const cv_settings *settings);

/* As cv_rdma_create, but succeeds without a link if another will do. */
CV_MUST_USE covey_status cv_network_open_rdma(const cv_link_config *config,
                                              const cv_settings *settings,
                                              cv_link *const carriers[CV_CARRIERS], cv_link **link,
                                              cv_error *error);

/* As cv_cables_name, from the settings alone: for waits that come before the links. */
void cv_network_name_cables(const cv_settings *settings, cv_error *error);

#endif
