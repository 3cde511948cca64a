/* The QUIC link's own knobs. cv_quic_create uses the defaults; tests reach slow paths with these.
 */
#ifndef CV_LINK_QUIC_QUIC_H
#define CV_LINK_QUIC_QUIC_H

#include "link/links.h"

typedef struct cv_quic_tuning {
    cv_time silence_limit; /* for a connection to be heard from, and sent bytes acknowledged */
    size_t stranger_limit; /* callers that may be in mid-handshake at once */
    bool offload;          /* let the kernel cut and join runs of datagrams */
} cv_quic_tuning;

#define CV_QUIC_DEFAULT_TUNING                                                                     \
    ((cv_quic_tuning){.silence_limit = 30 * CV_SECOND, .stranger_limit = 256, .offload = true})

CV_MUST_USE covey_status cv_quic_create_tuned(const cv_link_config *config,
                                              const cv_quic_tuning *tuning, cv_link **link,
                                              cv_error *error);

#endif
