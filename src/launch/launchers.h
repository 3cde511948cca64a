/* Recognises the launcher that started this process, and completes the settings from it. */
#ifndef CV_LAUNCH_LAUNCHERS_H
#define CV_LAUNCH_LAUNCHERS_H

#include "launch/launch.h"

/*
 * Gives `rank`, `size`, `job` and `seed` the innermost launcher's values, where they have none.
 * Afterwards place->venue is CV_MEET_AT_SEED, unless the job has to form over a gatherer.
 */
CV_MUST_USE covey_status cv_launchers_place(cv_settings *settings, cv_environment environment,
                                            cv_launch *place, cv_error *error);

#endif
