/* What a certificate says, as text that is safe for a terminal. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/span.h"
#include "link/tls/authority.h"
#include "link/tls/pem_file.h"

/* Leaves out a word that does not fit. */
static void append(char *text, const char *word)
{
    size_t used = strlen(text);
    if (used + 1 + strlen(word) < CV_AUTHORITY_FACT_BYTES)
        snprintf(text + used, CV_AUTHORITY_FACT_BYTES - used, "%s%s", used ? " " : "",
                 cv_span_printable(cv_span_of(word)) ? word : "?");
}

static void tell_kind(const cv_pem *pem, char *text)
{
    append(text, cv_pem_is_ca(pem->certificates[0]) ? "ca" : "member");
}

static void tell_names(const cv_pem *pem, char *text)
{
    gnutls_x509_crt_t certificate = pem->certificates[0];
    char name[CV_AUTHORITY_NAME_LENGTH + 2], address[INET6_ADDRSTRLEN];
    size_t bytes = sizeof name;
    for (unsigned i = 0;; i++, bytes = sizeof name) {
        int type = gnutls_x509_crt_get_subject_alt_name(certificate, i, name, &bytes, NULL);
        if (type < 0)
            break;
        if (type == GNUTLS_SAN_DNSNAME)
            append(text, name);
        if (type == GNUTLS_SAN_IPADDRESS && (bytes == 4 || bytes == 16) &&
            inet_ntop(bytes == 4 ? AF_INET : AF_INET6, name, address, sizeof address))
            append(text, address);
    }
    bytes = sizeof name;
    if (!text[0] && gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0,
                                                  name, &bytes) >= 0)
        append(text, name);
}

static void tell_issuer(const cv_pem *pem, char *text)
{
    char name[CV_AUTHORITY_NAME_LENGTH + 2];
    size_t bytes = sizeof name;
    if (gnutls_x509_crt_get_issuer_dn_by_oid(pem->certificates[0], GNUTLS_OID_X520_COMMON_NAME, 0,
                                             0, name, &bytes) >= 0)
        append(text, name);
}

static void tell_ca(const cv_pem *pem, char *text)
{
    gnutls_x509_crt_t last = pem->certificates[pem->count - 1];
    uint8_t print[32];
    size_t bytes = sizeof print;
    if (!cv_pem_is_ca(last) ||
        gnutls_x509_crt_get_fingerprint(last, GNUTLS_DIG_SHA256, print, &bytes) < 0)
        return;
    for (size_t i = 0; i < sizeof print; i++)
        snprintf(text + 2 * i, 3, "%02x", print[i]);
}

static void tell_expiry(const cv_pem *pem, char *text)
{
    append(text,
           cv_pem_format_date(gnutls_x509_crt_get_expiration_time(pem->certificates[0])).text);
}

static const struct {
    const char *name;
    void (*tell)(const cv_pem *pem, char *text);
} facts[] = {
    {"kind", tell_kind}, {"names", tell_names},    {"issuer", tell_issuer},
    {"ca", tell_ca},     {"expires", tell_expiry},
};

covey_status cv_authority_describe(const char *path, const char *fact,
                                   char text[CV_AUTHORITY_FACT_BYTES], cv_error *error)
{
    for (size_t i = 0; i < CV_COUNT_OF(facts); i++) {
        if (strcmp(fact, facts[i].name) != 0)
            continue;
        cv_pem pem = {0};
        text[0] = '\0';
        covey_status status = cv_pem_read(path, CV_PEM_CERTIFICATES, &pem, error);
        if (status == COVEY_OK)
            facts[i].tell(&pem, text);
        cv_pem_free(&pem);
        return status;
    }
    return cv_fail(error, COVEY_ERR_ARGUMENT, "a certificate has no fact \"%s\"",
                   cv_span_excerpt(cv_span_of(fact)).text);
}
