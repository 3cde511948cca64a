/* Where the listed seeds are, and which of them this process could be. */
#ifndef CV_API_SEEDS_H
#define CV_API_SEEDS_H

#include "member/founding.h"

/* Fills `founder->seeds`. It may block, for up to `timeout`, until enough names are known. */
CV_MUST_USE covey_status cv_seeds_find(cv_founder *founder, const cv_settings *settings,
                                       const cv_log *log, cv_error *error);

/* Copies the addresses of the seed that best shows which network the job is on, and returns how
 * many there are. */
size_t cv_seeds_first(const cv_founder *founder, const cv_settings *settings,
                      cv_address addresses[CV_SEED_ADDRESSES]);

/* Whether a process on this host should try to listen on the port of that entry. */
bool cv_seeds_may_be_at(const cv_founder *founder, const cv_settings *settings, int entry);

bool cv_seeds_have_port(const cv_settings *settings, uint16_t port);

#endif
