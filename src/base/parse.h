/*
 * The formats of settings' values. Each function takes trimmed text. If that is wrong, it leaves
 * its output alone and fails with COVEY_ERR_CONFIG and a clause, "expected ...", that the caller
 * puts after the value's source. The clause never quotes the text, which may be secret.
 */
#ifndef CV_BASE_PARSE_H
#define CV_BASE_PARSE_H

#include "base/settings.h"
#include "base/span.h"

#define CV_KEY_MIN_LENGTH 16
#define CV_KEY_MAX_LENGTH (COVEY_KEY_CAPACITY - 1)

CV_MUST_USE covey_status cv_parse_integer(cv_span text, int least, int most, int *value,
                                          cv_error *error);

/* MIN:MAX, or one number for both. */
CV_MUST_USE covey_status cv_parse_range(cv_span text, int least, int most, int *from, int *to,
                                        cv_error *error);
CV_MUST_USE covey_status cv_parse_boolean(cv_span text, bool *value, cv_error *error);

/* A bare number is seconds. `least` is a whole number of milliseconds. */
CV_MUST_USE covey_status cv_parse_duration(cv_span text, cv_time least, cv_time *value,
                                           cv_error *error);

/* A multiple of 8 bytes, so that it holds whole elements of every type. Units are powers of two. */
CV_MUST_USE covey_status cv_parse_size(cv_span text, size_t least, size_t most, size_t *value,
                                       cv_error *error);

/* Any whole number of bytes within the bounds, or 0 for no limit. */
CV_MUST_USE covey_status cv_parse_size_limit(cv_span text, size_t least, size_t most, size_t *value,
                                             cv_error *error);

CV_MUST_USE covey_status cv_parse_host_port(cv_span text, bool needs_port, cv_host_port *value,
                                            cv_error *error);
CV_MUST_USE covey_status cv_parse_host_list(cv_span text, cv_host_list *value, cv_error *error);

/* `choices` reads like "a, b or c", and `value` is the position of the word among them. */
CV_MUST_USE covey_status cv_parse_choice(cv_span text, const char *choices, int *value,
                                         cv_error *error);
CV_MUST_USE covey_status cv_parse_links(cv_span text, unsigned *value, cv_error *error);
CV_MUST_USE covey_status cv_parse_topology(cv_span text, cv_topology *value, cv_error *error);
CV_MUST_USE covey_status cv_parse_log_level(cv_span text, covey_log_level *value, cv_error *error);

/* `least` and `most` count bytes; `value` has room for a terminator as well. */
CV_MUST_USE covey_status cv_parse_text(cv_span text, size_t least, size_t most, char *value,
                                       cv_error *error);
CV_MUST_USE covey_status cv_parse_path(cv_span text, char value[CV_PATH_CAPACITY], cv_error *error);
CV_MUST_USE covey_status cv_parse_key(cv_span text, char value[COVEY_KEY_CAPACITY],
                                      cv_error *error);

#endif
