/* The options object. */
#ifndef CV_API_OPTIONS_H
#define CV_API_OPTIONS_H

#include "api/changes.h"
#include "base/settings.h"
#include "covey_link.h"
#include "rpc/callee.h"

/* Options are copied by assignment, so they hold their handlers within. */
#define CV_OPTION_HANDLERS 64

struct covey_options {
    cv_settings settings;
    cv_log log;
    covey_allgather_fn allgather;
    void *allgather_context;
    cv_listener listener;
    covey_link link; /* zeroed if there is none; its name is below */
    char link_name[COVEY_LINK_NAME_CAPACITY];
    size_t handler_count;
    cv_handler handlers[CV_OPTION_HANDLERS];
};

/* Copies `options` (NULL: the defaults) and completes the copy from the environment. The copy may
 * hold the key's text, so the caller wipes it. */
CV_MUST_USE covey_status cv_options_resolve(const covey_options *options, covey_options *resolved,
                                            cv_error *error);

/* The two halves of that, for a caller that overrides settings in between. */
void cv_options_copy(const covey_options *options, covey_options *copy);
CV_MUST_USE covey_status cv_options_load(covey_options *options, cv_error *error);

#endif
