/* covey_init's dealings with whatever launched this process. */
#ifndef CV_API_LAUNCHED_H
#define CV_API_LAUNCHED_H

#include "api/options.h"

/* As cv_comm_open_world, after taking what `options` leave open from the launcher. */
CV_MUST_USE covey_status cv_launched_open_world(covey_options *options, covey_comm **world,
                                                cv_error *error);

#endif
