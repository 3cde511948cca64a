/* ngtcp2 as 1.x spells it, on 0.12 too. Nothing else in the link depends on the version. */
#ifndef CV_LINK_QUIC_COMPAT_H
#define CV_LINK_QUIC_COMPAT_H

#include <ngtcp2/ngtcp2.h>
#include <ngtcp2/ngtcp2_crypto.h>
#include <ngtcp2/ngtcp2_crypto_gnutls.h>

#if NGTCP2_VERSION_NUM >= 0x010000

#define CV_QUIC_CAPS_WINDOW false

static inline uint64_t cv_quic_peer_error(ngtcp2_conn *conn)
{
    return ngtcp2_conn_get_ccerr(conn)->error_code;
}

static inline void cv_quic_set_original_cid(ngtcp2_transport_params *params, const ngtcp2_cid *cid)
{
    params->original_dcid = *cid;
    params->original_dcid_present = 1;
}

#else

#define CV_QUIC_CAPS_WINDOW true /* see clock.c */

typedef ngtcp2_conn_stat ngtcp2_conn_info;
#define ngtcp2_conn_get_conn_info ngtcp2_conn_get_conn_stat

typedef ngtcp2_connection_close_error ngtcp2_ccerr;
#define ngtcp2_ccerr_default ngtcp2_connection_close_error_default
#define ngtcp2_ccerr_set_liberr ngtcp2_connection_close_error_set_transport_error_liberr
#define ngtcp2_ccerr_set_tls_alert ngtcp2_connection_close_error_set_transport_error_tls_alert
#define ngtcp2_conn_shutdown_stream(conn, flags, id, code)                                         \
    ngtcp2_conn_shutdown_stream(conn, id, code)

static inline uint64_t cv_quic_peer_error(ngtcp2_conn *conn)
{
    ngtcp2_ccerr error;
    ngtcp2_conn_get_connection_close_error(conn, &error);
    return error.error_code;
}

static inline void cv_quic_set_original_cid(ngtcp2_transport_params *params, const ngtcp2_cid *cid)
{
    params->original_dcid = *cid;
}

#endif

/* Its `min_rtt` is UINT64_MAX before the first sample. */
static inline ngtcp2_conn_info cv_quic_path_info(ngtcp2_conn *conn)
{
    ngtcp2_conn_info info;
    ngtcp2_conn_get_conn_info(conn, &info);
    return info;
}

#endif
