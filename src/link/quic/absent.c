/* Takes the QUIC link's place in a build without ngtcp2. */
#include "link/links.h"

covey_status cv_quic_create(const cv_link_config *config, cv_link **link, cv_error *error)
{
    (void)config;
    *link = NULL;
    return cv_fail(error, COVEY_ERR_CONFIG,
                   "this build has no QUIC: it needs ngtcp2 0.12 or later, built for GnuTLS");
}
