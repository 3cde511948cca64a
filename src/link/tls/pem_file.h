/*
 * PEM files of certificates and a private key, and what Covey reads in a certificate. GnuTLS does
 * the parsing. Any thread may call these.
 *
 * `covey ca` writes a private key, its certificate and, for a member, the CA's certificate. The
 * format's version is in the CA's subject (O=Covey, OU=format 1), where no editor can lose it.
 */
#ifndef CV_LINK_TLS_PEM_FILE_H
#define CV_LINK_TLS_PEM_FILE_H

#include <gnutls/x509.h>
#include <stdbool.h>

#include "base/error.h"

#define CV_PEM_ORGANISATION "Covey"
#define CV_PEM_FORMAT "format 1"
#define CV_PEM_FILE_BYTES (64 * CV_KIB)

/* For errors: cut short, so that the cause after it fits. */
#define CV_PEM_PATH "%.200s"

typedef struct cv_pem {
    const char *path;
    gnutls_x509_crt_t *certificates; /* in the file's order */
    unsigned count;
    gnutls_x509_privkey_t private_key;
} cv_pem;

/* What a file must hold. Anything else in it is passed over. */
enum {
    CV_PEM_CERTIFICATES = 1,
    CV_PEM_PRIVATE_KEY = 2
};

/* Adds the `parts` of the file to `pem`, which starts zeroed and is freed even after a failure. */
CV_MUST_USE covey_status cv_pem_read(const char *path, unsigned parts, cv_pem *pem,
                                     cv_error *error);
void cv_pem_free(cv_pem *pem);

/* Writes the parts in the order above, under `heading`. An existing file is an error, unless
 * `replace`. */
CV_MUST_USE covey_status cv_pem_write(const cv_pem *pem, const char *heading, bool replace,
                                      cv_error *error);

/* That the private key is the first certificate's. */
CV_MUST_USE covey_status cv_pem_check_pair(const cv_pem *pem, cv_error *error);

/* That the certificate is valid by this host's clock. */
CV_MUST_USE covey_status cv_pem_check_dates(const cv_pem *pem, gnutls_x509_crt_t certificate,
                                            cv_error *error);

/* Whether `covey ca new` made the certificate. One of an unknown format is an error. */
CV_MUST_USE covey_status cv_pem_is_coveys_ca(const cv_pem *pem, gnutls_x509_crt_t certificate,
                                             bool *is, cv_error *error);

static inline bool cv_pem_is_ca(gnutls_x509_crt_t certificate)
{
    return gnutls_x509_crt_get_ca_status(certificate, NULL) > 0;
}

typedef struct cv_pem_date {
    char text[32]; /* "2030-01-31T12:00:00Z" */
} cv_pem_date;

cv_pem_date cv_pem_format_date(time_t when);

/* For a failure of GnuTLS that no input explains. */
covey_status cv_pem_fail(cv_error *error, int code, const char *verb);

#endif
