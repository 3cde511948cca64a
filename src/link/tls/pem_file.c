#include "link/tls/pem_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/span.h"
#include "link/tls/key.h"
#include "link/tls/secret_file.h"

#define refuse(error, ...) cv_fail(error, COVEY_ERR_CONFIG, __VA_ARGS__)

covey_status cv_pem_fail(cv_error *error, int code, const char *verb)
{
    covey_status status = code == GNUTLS_E_MEMORY_ERROR ? COVEY_ERR_RESOURCE : COVEY_ERR_SYSTEM;
    return cv_fail(error, status, "cannot %s: %s", verb, gnutls_strerror(code));
}

/* A path that does not work is a wrong setting; a full or broken disk is not. */
static covey_status fail_to(const char *verb, const char *path, int code, cv_error *error)
{
    covey_status status = cv_fail_errno(error, code, "cannot %s " CV_PEM_PATH, verb, path);
    return status == COVEY_ERR_SYSTEM && code != EIO ? refuse(error, "%s", error->text) : status;
}

/* ---- Reading --------------------------------------------------------------------------------- */

static covey_status load(const char *path, char *content, size_t *length, cv_error *error)
{
    int descriptor = cv_secret_file_open(path);
    if (descriptor < 0)
        return fail_to("read", path, errno, error);
    struct stat facts;
    bool regular = fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
    int code = regular ? cv_secret_file_read(descriptor, content, CV_PEM_FILE_BYTES, length) : 0;
    close(descriptor);

    if (!regular)
        return refuse(error, CV_PEM_PATH " is not a regular file", path);
    if (code == EFBIG)
        return refuse(error, CV_PEM_PATH " is too long: a file of certificates is under %zu KiB",
                      path, CV_PEM_FILE_BYTES / CV_KIB);
    if (code != 0)
        return fail_to("read", path, code, error);
    if (memchr(content, '\0', *length))
        return refuse(error, CV_PEM_PATH " is not PEM text; was it saved as UTF-16, or as DER?",
                      path);
    content[*length] = '\0';
    return COVEY_OK;
}

static covey_status fail_damaged(const char *path, const char *what, int code, cv_error *error)
{
    if (code == GNUTLS_E_MEMORY_ERROR)
        return cv_pem_fail(error, code, "read a certificate");
    return refuse(error, "%s in " CV_PEM_PATH " is damaged or cut short (%s)", what, path,
                  gnutls_strerror(code));
}

static covey_status take_certificates(const char *path, gnutls_datum_t text, cv_pem *pem,
                                      cv_error *error)
{
    if (!strstr((const char *)text.data, "-----BEGIN CERTIFICATE-----"))
        return refuse(error, CV_PEM_PATH " holds no certificate (no BEGIN CERTIFICATE line)", path);
    gnutls_x509_crt_t *found;
    unsigned count;
    int code = gnutls_x509_crt_list_import2(&found, &count, &text, GNUTLS_X509_FMT_PEM, 0);
    if (code < 0)
        return fail_damaged(path, "a certificate", code, error);
    pem->path = path;
    pem->certificates = found;
    pem->count = count;
    return COVEY_OK;
}

static covey_status take_private_key(const char *path, gnutls_datum_t text, cv_pem *pem,
                                     cv_error *error)
{
    if (!strstr((const char *)text.data, "PRIVATE KEY-----"))
        return refuse(error, CV_PEM_PATH " holds no private key", path);
    if (strstr((const char *)text.data, "ENCRYPTED"))
        return refuse(error, "the private key in " CV_PEM_PATH " needs a password; store it bare",
                      path);
    int code = gnutls_x509_privkey_init(&pem->private_key);
    if (code >= 0)
        code = gnutls_x509_privkey_import2(pem->private_key, &text, GNUTLS_X509_FMT_PEM, NULL,
                                           GNUTLS_PKCS_PLAIN);
    return code < 0 ? fail_damaged(path, "the private key", code, error) : COVEY_OK;
}

covey_status cv_pem_read(const char *path, unsigned parts, cv_pem *pem, cv_error *error)
{
    char *content = malloc(CV_PEM_FILE_BYTES);
    if (!content)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for a certificate");
    size_t length = 0;
    covey_status status = load(path, content, &length, error);
    gnutls_datum_t text = {(unsigned char *)content, (unsigned)length};
    if (status == COVEY_OK && parts & CV_PEM_CERTIFICATES)
        status = take_certificates(path, text, pem, error);
    if (status == COVEY_OK && parts & CV_PEM_PRIVATE_KEY)
        status = take_private_key(path, text, pem, error);
    cv_wipe(content, CV_PEM_FILE_BYTES);
    free(content);
    return status;
}

void cv_pem_free(cv_pem *pem)
{
    for (unsigned i = 0; i < pem->count; i++)
        gnutls_x509_crt_deinit(pem->certificates[i]);
    gnutls_free(pem->certificates);
    if (pem->private_key)
        gnutls_x509_privkey_deinit(pem->private_key);
    *pem = (cv_pem){0};
}

/* ---- Writing --------------------------------------------------------------------------------- */

static int compose(const cv_pem *pem, const char *heading, char *text)
{
    size_t used = (size_t)snprintf(text, CV_PEM_FILE_BYTES, "%s\n", heading);
    size_t room = CV_PEM_FILE_BYTES - used;
    int code = gnutls_x509_privkey_export_pkcs8(pem->private_key, GNUTLS_X509_FMT_PEM, NULL,
                                                GNUTLS_PKCS_PLAIN, text + used, &room);
    for (unsigned i = 0; code >= 0 && i < pem->count; i++) {
        used = strlen(text);
        room = CV_PEM_FILE_BYTES - used;
        code =
            gnutls_x509_crt_export(pem->certificates[i], GNUTLS_X509_FMT_PEM, text + used, &room);
    }
    if (code >= 0)
        text[strlen(text) - 1] = '\0'; /* the last newline is added again */
    return code;
}

covey_status cv_pem_write(const cv_pem *pem, const char *heading, bool replace, cv_error *error)
{
    struct stat facts;
    if (stat(pem->path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return refuse(error, CV_PEM_PATH " is not a regular file", pem->path);
    char *text = calloc(1, CV_PEM_FILE_BYTES);
    int composed = text ? compose(pem, heading, text) : GNUTLS_E_MEMORY_ERROR;
    int code = composed >= 0 ? cv_secret_file_write(pem->path, text, replace) : 0;
    if (text)
        cv_wipe(text, CV_PEM_FILE_BYTES);
    free(text);

    if (composed < 0)
        return cv_pem_fail(error, composed, "write a certificate");
    if (code == EEXIST)
        return refuse(error, CV_PEM_PATH " exists; to replace it, use `covey ca` with --force",
                      pem->path);
    return code != 0 ? fail_to("write", pem->path, code, error) : COVEY_OK;
}

/* ---- Checks ---------------------------------------------------------------------------------- */

covey_status cv_pem_check_pair(const cv_pem *pem, cv_error *error)
{
    uint8_t certified[64], held[64];
    size_t certified_bytes = sizeof certified, held_bytes = sizeof held;
    if (gnutls_x509_crt_get_key_id(pem->certificates[0], 0, certified, &certified_bytes) < 0 ||
        gnutls_x509_privkey_get_key_id(pem->private_key, 0, held, &held_bytes) < 0 ||
        certified_bytes != held_bytes || memcmp(certified, held, held_bytes) != 0)
        return refuse(error, "the private key is not that of the first certificate in " CV_PEM_PATH,
                      pem->path);
    return COVEY_OK;
}

cv_pem_date cv_pem_format_date(time_t when)
{
    cv_pem_date date = {"an unknown date"};
    struct tm parts;
    if (gmtime_r(&when, &parts))
        strftime(date.text, sizeof date.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return date;
}

covey_status cv_pem_check_dates(const cv_pem *pem, gnutls_x509_crt_t certificate, cv_error *error)
{
    const char *whose = cv_pem_is_ca(certificate) ? "the CA's" : "the";
    time_t now = time(NULL), from = gnutls_x509_crt_get_activation_time(certificate),
           until = gnutls_x509_crt_get_expiration_time(certificate);
    if (now > until)
        return refuse(error, "%s certificate in " CV_PEM_PATH " expired at %s", whose, pem->path,
                      cv_pem_format_date(until).text);
    if (now < from)
        return refuse(error,
                      "%s certificate in " CV_PEM_PATH " is not valid until %s; is this host's "
                      "clock right?",
                      whose, pem->path, cv_pem_format_date(from).text);
    return COVEY_OK;
}

static bool get_subject(gnutls_x509_crt_t certificate, const char *oid, char text[64])
{
    size_t capacity = 64;
    return gnutls_x509_crt_get_dn_by_oid(certificate, oid, 0, 0, text, &capacity) >= 0;
}

covey_status cv_pem_is_coveys_ca(const cv_pem *pem, gnutls_x509_crt_t certificate, bool *is,
                                 cv_error *error)
{
    char organisation[64], format[64];
    *is = cv_pem_is_ca(certificate) &&
          get_subject(certificate, GNUTLS_OID_X520_ORGANIZATION_NAME, organisation) &&
          strcmp(organisation, CV_PEM_ORGANISATION) == 0 &&
          get_subject(certificate, GNUTLS_OID_X520_ORGANIZATIONAL_UNIT_NAME, format);
    if (*is && strcmp(format, CV_PEM_FORMAT) != 0)
        return refuse(error,
                      "the CA in " CV_PEM_PATH " has \"%s\", but this version of Covey knows only "
                      "\"" CV_PEM_FORMAT "\"; upgrade it",
                      pem->path, cv_span_excerpt(cv_span_of(format)).text);
    return COVEY_OK;
}
