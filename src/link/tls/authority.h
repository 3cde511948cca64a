/* A job's CA: making it, issuing its members' certificates, and describing either. Any thread may
 * call these. Keys are ECDSA on P-256. */
#ifndef CV_LINK_TLS_AUTHORITY_H
#define CV_LINK_TLS_AUTHORITY_H

#include <stdbool.h>

#include "base/error.h"

#define CV_AUTHORITY_NAMES 32
#define CV_AUTHORITY_NAME_LENGTH 253
#define CV_AUTHORITY_DAYS 36500

/* Room for any fact about a certificate that this module makes. */
#define CV_AUTHORITY_FACT_BYTES (CV_AUTHORITY_NAMES * (CV_AUTHORITY_NAME_LENGTH + 1))

typedef struct cv_certificate_order {
    const char *path;
    const char *const *names; /* a CA has one */
    size_t name_count;
    int days;
    bool replace;
} cv_certificate_order;

CV_MUST_USE covey_status cv_authority_create(const cv_certificate_order *order, cv_error *error);

/* The certificate ends with its CA's, if that is sooner. */
CV_MUST_USE covey_status cv_authority_issue(const char *ca_path, const cv_certificate_order *order,
                                            cv_error *error);

/* About the first certificate in the file. covey.h lists the facts. */
CV_MUST_USE covey_status cv_authority_describe(const char *path, const char *fact,
                                               char text[CV_AUTHORITY_FACT_BYTES], cv_error *error);

#endif
