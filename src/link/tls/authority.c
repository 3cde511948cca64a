#include "link/tls/authority.h"

#include <arpa/inet.h>
#include <string.h>
#include <time.h>

#include "base/span.h"
#include "link/tls/pem_file.h"
#include "os/random.h"

#define DAY ((time_t)24 * 60 * 60)

/* A certificate is valid from this long ago, for hosts whose clocks are behind. */
#define BACKDATING DAY

/* X.509's bound on a common name. */
#define COMMON_NAME_LENGTH 64

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

#define CA_HEADING "A Covey CA, " CV_PEM_FORMAT ". Whoever has this file can admit members."
#define MEMBER_HEADING "A Covey member, " CV_PEM_FORMAT ". Whoever has this file can join."

/* Returns from the calling function if GnuTLS fails. */
#define STEP(call)                                                                                 \
    do {                                                                                           \
        int step_code = (call);                                                                    \
        if (step_code < 0)                                                                         \
            return step_code;                                                                      \
    } while (0)

/* Returns the address's length in bytes, or 0 if the name is none. */
static unsigned parse_address(const char *name, uint8_t bytes[16])
{
    return inet_pton(AF_INET, name, bytes) == 1    ? 4
           : inet_pton(AF_INET6, name, bytes) == 1 ? 16
                                                   : 0;
}

static covey_status check_order(const cv_certificate_order *order, cv_error *error)
{
    if (order->days < 1 || order->days > CV_AUTHORITY_DAYS)
        return cv_fail(error, COVEY_ERR_ARGUMENT, "a certificate lasts 1 to %d days, not %d",
                       CV_AUTHORITY_DAYS, order->days);
    if (order->name_count < 1 || order->name_count > CV_AUTHORITY_NAMES)
        return cv_fail(error, COVEY_ERR_ARGUMENT, "a certificate has 1 to %d names, not %zu",
                       CV_AUTHORITY_NAMES, order->name_count);
    for (size_t i = 0; i < order->name_count; i++) {
        const char *name = order->names[i] ? order->names[i] : "";
        size_t length = strlen(name);
        uint8_t address[16];
        if (length == 0 || length > CV_AUTHORITY_NAME_LENGTH ||
            (strspn(name, NAME_CHARACTERS) < length && !parse_address(name, address)))
            return cv_fail(error, COVEY_ERR_ARGUMENT,
                           "bad name \"%s\": expected an IP address, or up to %d ASCII letters, "
                           "digits, dots, hyphens and underscores",
                           cv_span_excerpt(cv_span_of(name)).text, CV_AUTHORITY_NAME_LENGTH);
    }
    return COVEY_OK;
}

static int set_subject(gnutls_x509_crt_t certificate, const char *oid, const char *text)
{
    unsigned length = (unsigned)cv_min(strlen(text), COMMON_NAME_LENGTH);
    return gnutls_x509_crt_set_dn_by_oid(certificate, oid, 0, text, length);
}

/* Makes the private key, and what all certificates have in common. */
static int begin(cv_pem *pem, const cv_certificate_order *order, time_t latest_end)
{
    STEP(gnutls_x509_privkey_init(&pem->private_key));
    STEP(gnutls_x509_privkey_generate(pem->private_key, GNUTLS_PK_ECDSA,
                                      GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0));
    STEP(gnutls_x509_crt_init(&pem->certificates[0]));
    gnutls_x509_crt_t certificate = pem->certificates[0];

    uint8_t serial[16], id[64];
    size_t id_bytes = sizeof id;
    cv_error unused;
    if (cv_random(serial, sizeof serial, &unused) != COVEY_OK)
        return GNUTLS_E_RANDOM_FAILED;
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, and with no leading zero */
    time_t now = time(NULL), end = now + order->days * DAY;

    STEP(gnutls_x509_crt_set_version(certificate, 3));
    STEP(gnutls_x509_crt_set_serial(certificate, serial, sizeof serial));
    STEP(gnutls_x509_crt_set_key(certificate, pem->private_key));
    STEP(gnutls_x509_crt_get_key_id(certificate, 0, id, &id_bytes));
    STEP(gnutls_x509_crt_set_subject_key_id(certificate, id, id_bytes));
    STEP(gnutls_x509_crt_set_activation_time(certificate, now - BACKDATING));
    return gnutls_x509_crt_set_expiration_time(certificate,
                                               latest_end && latest_end < end ? latest_end : end);
}

static int make_ca(cv_pem *pem, const cv_certificate_order *order)
{
    STEP(begin(pem, order, 0));
    gnutls_x509_crt_t own = pem->certificates[0];
    STEP(set_subject(own, GNUTLS_OID_X520_ORGANIZATION_NAME, CV_PEM_ORGANISATION));
    STEP(set_subject(own, GNUTLS_OID_X520_ORGANIZATIONAL_UNIT_NAME, CV_PEM_FORMAT));
    STEP(set_subject(own, GNUTLS_OID_X520_COMMON_NAME, order->names[0]));
    STEP(gnutls_x509_crt_set_basic_constraints(own, 1, 0));
    STEP(gnutls_x509_crt_set_key_usage(own, GNUTLS_KEY_KEY_CERT_SIGN));
    return gnutls_x509_crt_sign2(own, own, pem->private_key, GNUTLS_DIG_SHA256, 0);
}

static int add_name(gnutls_x509_crt_t certificate, const char *name)
{
    uint8_t address[16];
    unsigned bytes = parse_address(name, address);
    if (bytes > 0)
        return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_IPADDRESS, address,
                                                    bytes, GNUTLS_FSAN_APPEND);
    return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, name,
                                                (unsigned)strlen(name), GNUTLS_FSAN_APPEND);
}

static int make_member(cv_pem *pem, const cv_certificate_order *order, const cv_pem *ca)
{
    gnutls_x509_crt_t issuer = ca->certificates[0];
    STEP(begin(pem, order, gnutls_x509_crt_get_expiration_time(issuer)));
    gnutls_x509_crt_t own = pem->certificates[0];
    STEP(set_subject(own, GNUTLS_OID_X520_COMMON_NAME, order->names[0]));
    for (size_t i = 0; i < order->name_count; i++)
        STEP(add_name(own, order->names[i]));

    uint8_t id[64];
    size_t id_bytes = sizeof id;
    STEP(gnutls_x509_crt_get_subject_key_id(issuer, id, &id_bytes, NULL));
    STEP(gnutls_x509_crt_set_authority_key_id(own, id, id_bytes));
    STEP(gnutls_x509_crt_set_basic_constraints(own, 0, -1));
    STEP(gnutls_x509_crt_set_key_usage(own, GNUTLS_KEY_DIGITAL_SIGNATURE));
    STEP(gnutls_x509_crt_set_key_purpose_oid(own, GNUTLS_KP_TLS_WWW_SERVER, 0));
    STEP(gnutls_x509_crt_set_key_purpose_oid(own, GNUTLS_KP_TLS_WWW_CLIENT, 0));
    return gnutls_x509_crt_sign2(own, issuer, ca->private_key, GNUTLS_DIG_SHA256, 0);
}

/* With no `ca`, it makes one. */
static covey_status make_and_write(const cv_certificate_order *order, const cv_pem *ca,
                                   cv_error *error)
{
    gnutls_x509_crt_t chain[] = {NULL, ca ? ca->certificates[0] : NULL};
    cv_pem pem = {.path = order->path, .certificates = chain, .count = ca ? 2 : 1};
    int code = ca ? make_member(&pem, order, ca) : make_ca(&pem, order);
    covey_status status =
        code < 0 ? cv_pem_fail(error, code, "make a certificate")
                 : cv_pem_write(&pem, ca ? MEMBER_HEADING : CA_HEADING, order->replace, error);
    if (chain[0])
        gnutls_x509_crt_deinit(chain[0]);
    if (pem.private_key)
        gnutls_x509_privkey_deinit(pem.private_key);
    return status;
}

covey_status cv_authority_create(const cv_certificate_order *order, cv_error *error)
{
    CV_TRY(check_order(order, error));
    return make_and_write(order, NULL, error);
}

static covey_status read_ca(const char *path, cv_pem *ca, cv_error *error)
{
    bool is_coveys;
    CV_TRY(cv_pem_read(path, CV_PEM_CERTIFICATES | CV_PEM_PRIVATE_KEY, ca, error));
    CV_TRY(cv_pem_is_coveys_ca(ca, ca->certificates[0], &is_coveys, error));
    if (!is_coveys)
        return cv_fail(error, COVEY_ERR_CONFIG, CV_PEM_PATH " is not a CA from `covey ca new`",
                       path);
    CV_TRY(cv_pem_check_pair(ca, error));
    return cv_pem_check_dates(ca, ca->certificates[0], error);
}

/* A slip of the hand must not cost the one file that cannot be made again. */
static covey_status check_spares_ca(const char *path, cv_error *error)
{
    cv_pem old = {0};
    bool is_ca = cv_pem_read(path, CV_PEM_CERTIFICATES, &old, error) == COVEY_OK &&
                 cv_pem_is_ca(old.certificates[0]);
    cv_pem_free(&old);
    if (is_ca)
        return cv_fail(error, COVEY_ERR_CONFIG,
                       CV_PEM_PATH " holds a CA, which a member's certificate may not replace",
                       path);
    return COVEY_OK;
}

covey_status cv_authority_issue(const char *ca_path, const cv_certificate_order *order,
                                cv_error *error)
{
    CV_TRY(check_order(order, error));
    CV_TRY(check_spares_ca(order->path, error));
    cv_pem ca = {0};
    covey_status status = read_ca(ca_path, &ca, error);
    if (status == COVEY_OK)
        status = make_and_write(order, &ca, error);
    cv_pem_free(&ca);
    return status;
}
