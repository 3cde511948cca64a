/* A member's certificate, with its private key and the CAs whose members it admits. */
#ifndef CV_LINK_TLS_CERTIFICATE_H
#define CV_LINK_TLS_CERTIFICATE_H

#include <gnutls/gnutls.h>

#include "link/tls/key.h"

struct cv_certificate {
    gnutls_certificate_credentials_t credentials;
    uint8_t trust[CV_KEY_BYTES]; /* public; the same for members that trust the same CAs */
};

/*
 * Fills `key` from `cert_file`, `cert_key_file` and `ca_file`, but for its origin. It first judges
 * the certificate as peers will, so that a fault is reported where it can be mended.
 */
CV_MUST_USE covey_status cv_certificate_load(const cv_settings *settings, cv_key *key,
                                             cv_error *error);

/* Accepts NULL. */
void cv_certificate_free(cv_certificate *certificate);

#endif
