#include "link/tls/certificate.h"

#include <stdlib.h>

#include "link/tls/key_text.h"
#include "link/tls/pem_file.h"

/* A longer chain would not fit into a stranger's budget of bytes. */
#define LONGEST_CHAIN 4

#define refuse(error, ...) cv_fail(error, COVEY_ERR_CONFIG, __VA_ARGS__)

typedef struct sources {
    cv_pem own, ca;
    unsigned chain;             /* how many of `own`'s certificates are shown to peers */
    gnutls_x509_crt_t *trusted; /* within one of the two */
    unsigned trusted_count;
} sources;

/* Only a CA that `covey ca` made is trusted unasked. Another may be a company's or a public one,
 * and would admit everybody whom it has ever certified. */
static covey_status find_trusted(const cv_settings *settings, sources *from, cv_error *error)
{
    const cv_pem *own = &from->own;
    gnutls_x509_crt_t *last = &own->certificates[own->count - 1];
    bool ends_in_coveys_ca;
    CV_TRY(cv_pem_is_coveys_ca(own, *last, &ends_in_coveys_ca, error));
    from->chain = own->count - ends_in_coveys_ca;

    if (cv_settings_has(settings, CV_SETTING_CA_FILE)) {
        CV_TRY(cv_pem_read(settings->ca_file, CV_PEM_CERTIFICATES, &from->ca, error));
        from->trusted = from->ca.certificates;
        from->trusted_count = from->ca.count;
        return COVEY_OK;
    }
    if (!ends_in_coveys_ca)
        return refuse(error,
                      CV_PEM_PATH " does not end with the certificate of a CA from `covey ca`; "
                                  "name the CA to trust in ca_file (COVEY_CA_FILE)",
                      own->path);
    from->trusted = last;
    from->trusted_count = 1;
    return cv_pem_check_dates(own, *last, error);
}

static covey_status read_sources(const cv_settings *settings, sources *from, cv_error *error)
{
    cv_pem *own = &from->own;
    bool apart = cv_settings_has(settings, CV_SETTING_CERT_KEY_FILE);
    CV_TRY(cv_pem_read(settings->cert_file, CV_PEM_CERTIFICATES, own, error));
    if (cv_pem_is_ca(own->certificates[0]))
        return refuse(error,
                      CV_PEM_PATH " starts with a CA's certificate, not a member's; make one with "
                                  "`covey ca issue`",
                      own->path);
    CV_TRY(
        cv_pem_read(apart ? settings->cert_key_file : own->path, CV_PEM_PRIVATE_KEY, own, error));
    CV_TRY(cv_pem_check_pair(own, error));
    CV_TRY(cv_pem_check_dates(own, own->certificates[0], error));
    CV_TRY(find_trusted(settings, from, error));
    if (from->chain > LONGEST_CHAIN)
        return refuse(error, CV_PEM_PATH " holds a chain of %u certificates; the most is %d",
                      own->path, from->chain, LONGEST_CHAIN);
    return COVEY_OK;
}

/* A member both dials and answers. */
static covey_status verify_own(const sources *from, const cv_certificate *made, cv_error *error)
{
    static const char *const purposes[] = {GNUTLS_KP_TLS_WWW_SERVER, GNUTLS_KP_TLS_WWW_CLIENT};
    gnutls_x509_trust_list_t list;
    gnutls_certificate_get_trust_list(made->credentials, &list);
    for (size_t i = 0; i < CV_COUNT_OF(purposes); i++) {
        gnutls_typed_vdata_st use = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)purposes[i], 0};
        unsigned faults;
        int code = gnutls_x509_trust_list_verify_crt2(list, from->own.certificates, from->chain,
                                                      &use, 1, 0, &faults, NULL);
        if (code < 0)
            return cv_pem_fail(error, code, "verify a certificate");
        if (faults == 0)
            continue;
        const char *fault = faults & GNUTLS_CERT_PURPOSE_MISMATCH
                                ? "is not for both TLS servers and clients, as a member's must be"
                            : faults & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED)
                                ? "is from a CA that has expired or is not yet valid"
                                : "is not signed by a CA that this rank trusts";
        return refuse(error, "the certificate in " CV_PEM_PATH " %s", from->own.path, fault);
    }
    return COVEY_OK;
}

static int add_trust(const sources *from, cv_certificate *made)
{
    for (unsigned i = 0; i < from->trusted_count; i++) {
        uint8_t print[CV_KEY_BYTES];
        size_t bytes = sizeof print;
        int code =
            gnutls_x509_crt_get_fingerprint(from->trusted[i], GNUTLS_DIG_SHA256, print, &bytes);
        if (code < 0)
            return code;
        for (size_t at = 0; at < sizeof print; at++)
            made->trust[at] += print[at]; /* a sum, so that their order does not matter */
    }
    return gnutls_certificate_set_x509_trust(made->credentials, from->trusted,
                                             (int)from->trusted_count);
}

static covey_status derive_secret(const cv_pem *own, cv_key *key, cv_error *error)
{
    gnutls_datum_t bytes;
    int code = gnutls_x509_privkey_export2(own->private_key, GNUTLS_X509_FMT_DER, &bytes);
    if (code < 0)
        return cv_pem_fail(error, code, "use the private key");
    covey_status status = cv_key_derive(bytes.data, bytes.size, "member", key->secret, error);
    cv_wipe(bytes.data, bytes.size);
    gnutls_free(bytes.data);
    return status;
}

static covey_status assemble(const sources *from, cv_key *key, cv_error *error)
{
    cv_certificate *made = key->certificate = calloc(1, sizeof *made);
    int code =
        made ? gnutls_certificate_allocate_credentials(&made->credentials) : GNUTLS_E_MEMORY_ERROR;
    if (code >= 0)
        code = add_trust(from, made);
    if (code < 0)
        return cv_pem_fail(error, code, "load a certificate");
    CV_TRY(verify_own(from, made, error));

    code = gnutls_certificate_set_x509_key(made->credentials, from->own.certificates,
                                           (int)from->chain, from->own.private_key);
    if (code < 0)
        return refuse(error, "cannot use the certificate in " CV_PEM_PATH ": %s", from->own.path,
                      gnutls_strerror(code));
    return derive_secret(&from->own, key, error);
}

covey_status cv_certificate_load(const cv_settings *settings, cv_key *key, cv_error *error)
{
    sources from = {0};
    covey_status status = read_sources(settings, &from, error);
    if (status == COVEY_OK)
        status = assemble(&from, key, error);
    cv_pem_free(&from.own);
    cv_pem_free(&from.ca);
    if (status != COVEY_OK)
        cv_key_release(key);
    return status;
}

void cv_certificate_free(cv_certificate *certificate)
{
    if (certificate && certificate->credentials)
        gnutls_certificate_free_credentials(certificate->credentials);
    free(certificate);
}
