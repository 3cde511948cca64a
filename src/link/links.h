/* Creating the real links. Each listens from the moment that it exists. */
#ifndef CV_LINK_LINKS_H
#define CV_LINK_LINKS_H

#include "base/log.h"
#include "covey_link.h"
#include "link/tap.h"
#include "link/tls/key.h"
#include "os/poller.h"

/* The link copies this struct. What it points to outlives the link. */
typedef struct cv_link_config {
    cv_poller *poller;
    const cv_key *key;
    const cv_log *log;
    uint16_t port;           /* TCP and QUIC, on IPv4 and IPv6; 0: any free one */
    cv_time handshake_limit; /* for a connection to authenticate, in either direction; not 0 */
} cv_link_config;

/* A port that is in use or forbidden is COVEY_ERR_CONFIG, as is QUIC in a build without it. */
CV_MUST_USE covey_status cv_shm_create(const cv_link_config *config, cv_link **link,
                                       cv_error *error);
CV_MUST_USE covey_status cv_tcp_create(const cv_link_config *config, cv_link **link,
                                       cv_error *error);
CV_MUST_USE covey_status cv_quic_create(const cv_link_config *config, cv_link **link,
                                        cv_error *error);

/* A bad setting or device file is COVEY_ERR_CONFIG. Any other failure means that this machine has
 * no RDMA to offer. */
CV_MUST_USE covey_status cv_rdma_create(const cv_link_config *config, const cv_settings *settings,
                                        cv_link *const carriers[CV_CARRIERS], cv_link **link,
                                        cv_error *error);

/* Copies `transport`, which has been checked. */
CV_MUST_USE covey_status cv_custom_create(const cv_link_config *config, const covey_link *transport,
                                          cv_link *const carriers[CV_CARRIERS], cv_link **link,
                                          cv_error *error);

/* As covey_devices. Any thread may call it. */
CV_MUST_USE covey_status cv_rdma_survey(covey_rdma_device *devices, size_t capacity, size_t *count,
                                        cv_error *error);

#endif
