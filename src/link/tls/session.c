#include "link/tls/session.h"

#include <errno.h>
#include <gnutls/x509.h>
#include <string.h>
#include <sys/socket.h>

#include "link/tls/certificate.h"

/* The name under which a client offers the key. It crosses the wire in the clear. */
#define IDENTITY "covey"

/* A client names one of these as its server, so that ends of two kinds can say what is wrong. */
#define WITH_KEY "key.covey.invalid"
#define WITH_CERTIFICATE "certificate.covey.invalid"

/* GnuTLS before 3.8.11 ties an external key to SHA-256, which rules out AES-256-GCM. QUIC forbids
 * the compatibility mode, and the other links have no use for its extra records. */
#define PRIORITIES(exchange)                                                                       \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:%DISABLE_TLS13_COMPAT_MODE:"           \
    "-GROUP-ALL:-KX-ALL:" exchange

#define CERTIFICATE_PRIORITIES PRIORITIES("+ECDHE-ECDSA:+ECDHE-RSA:+GROUP-X25519")

static const struct {
    const char *priorities;
    gnutls_kx_algorithm_t exchange;
    unsigned flags;
} modes[] = {
    [CV_TLS_STREAM] = {PRIORITIES("+ECDHE-PSK:+GROUP-X25519"), GNUTLS_KX_ECDHE_PSK, 0},
    [CV_TLS_QUIC] = {PRIORITIES("+ECDHE-PSK:+GROUP-X25519"), GNUTLS_KX_ECDHE_PSK,
                     GNUTLS_NO_END_OF_EARLY_DATA},
    [CV_TLS_LOCAL] = {PRIORITIES("+PSK"), GNUTLS_KX_PSK, 0},
};

static covey_status fail_setup(cv_error *error, int code)
{
    covey_status status = code == GNUTLS_E_MEMORY_ERROR ? COVEY_ERR_RESOURCE : COVEY_ERR_SYSTEM;
    return cv_fail(error, status, "cannot set up TLS: %s", gnutls_strerror(code));
}

/* GnuTLS wipes a copy that it asks for, but not one that is stored in its credentials. */
static int copy_key(const cv_tls *tls, gnutls_datum_t *key)
{
    key->data = gnutls_malloc(CV_KEY_BYTES);
    if (!key->data)
        return -1;
    memcpy(key->data, tls->context->key->secret, CV_KEY_BYTES);
    key->size = CV_KEY_BYTES;
    return 0;
}

static int find_key(gnutls_session_t session, const char *identity, gnutls_datum_t *key)
{
    cv_tls *tls = gnutls_db_get_ptr(session);
    if (strcmp(identity, IDENTITY) != 0 || copy_key(tls, key) != 0)
        return -1;
    tls->key_named = true;
    return 0;
}

static int offer_key(gnutls_session_t session, char **identity, gnutls_datum_t *key)
{
    *identity = gnutls_strdup(IDENTITY);
    if (*identity && copy_key(gnutls_db_get_ptr(session), key) == 0)
        return 0;
    gnutls_free(*identity);
    return -1;
}

static int fill_context(cv_tls_context *context)
{
    if (context->key->certificate)
        return gnutls_priority_init(&context->priorities, CERTIFICATE_PRIORITIES, NULL);
    int code = gnutls_priority_init(&context->priorities, modes[context->mode].priorities, NULL);
    if (code < 0)
        return code;

    code = gnutls_psk_allocate_server_credentials(&context->server);
    if (code < 0)
        return code;
    gnutls_psk_set_server_credentials_function(context->server, find_key);

    code = gnutls_psk_allocate_client_credentials(&context->client);
    if (code < 0)
        return code;
    gnutls_psk_set_client_credentials_function(context->client, offer_key);
    return 0;
}

covey_status cv_tls_context_init(cv_tls_context *context, cv_tls_mode mode, const cv_key *key,
                                 cv_error *error)
{
    *context = (cv_tls_context){.mode = mode, .key = key, .renew_after = CV_TLS_RENEW_AFTER};
    /* GnuTLS counts its users. Without this one, its destructor would free its state under the
     * background thread of a program that exits without closing. */
    int code = gnutls_global_init();
    context->holds_gnutls = code >= 0;
    if (code >= 0)
        code = fill_context(context);
    if (code >= 0)
        return COVEY_OK;
    cv_tls_context_deinit(context);
    return fail_setup(error, code);
}

void cv_tls_context_deinit(cv_tls_context *context)
{
    if (context->client)
        gnutls_psk_free_client_credentials(context->client);
    if (context->server)
        gnutls_psk_free_server_credentials(context->server);
    if (context->priorities)
        gnutls_priority_deinit(context->priorities);
    if (context->holds_gnutls)
        gnutls_global_deinit();
    *context = (cv_tls_context){0};
}

static int check_kind_of_client(gnutls_session_t session)
{
    const cv_tls *tls = gnutls_db_get_ptr(session);
    const char *other_kind = tls->context->key->certificate ? WITH_KEY : WITH_CERTIFICATE;
    char name[sizeof WITH_CERTIFICATE];
    size_t length = sizeof name;
    unsigned type;
    bool differs = gnutls_server_name_get(session, name, &length, &type, 0) == 0 &&
                   strcmp(name, other_kind) == 0;
    return differs ? GNUTLS_E_UNRECOGNIZED_NAME : 0;
}

/* Any member of a trusted CA is welcome. Its names are not compared with its address, which NAT
 * and relays change. */
static int demand_certificates(cv_tls *tls)
{
    static const gnutls_typed_vdata_st peers_purpose[] = {
        [CV_TLS_CLIENT] = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_SERVER, 0},
        [CV_TLS_SERVER] = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0},
    };
    gnutls_session_set_verify_cert2(tls->session,
                                    (gnutls_typed_vdata_st *)&peers_purpose[tls->role], 1, 0);
    if (tls->role == CV_TLS_SERVER) {
        gnutls_certificate_server_set_request(tls->session, GNUTLS_CERT_REQUIRE);
        gnutls_certificate_send_x509_rdn_sequence(tls->session, 1); /* that is: do not */
    }
    return gnutls_credentials_set(tls->session, GNUTLS_CRD_CERTIFICATE,
                                  tls->context->key->certificate->credentials);
}

static int configure(cv_tls *tls)
{
    const cv_tls_context *context = tls->context;
    gnutls_db_set_ptr(tls->session, tls);
    gnutls_handshake_set_timeout(tls->session, 0);

    int code = gnutls_priority_set(tls->session, context->priorities);
    const char *kind = context->key->certificate ? WITH_CERTIFICATE : WITH_KEY;
    if (tls->role == CV_TLS_SERVER)
        gnutls_handshake_set_post_client_hello_function(tls->session, check_kind_of_client);
    else if (code >= 0)
        code = gnutls_server_name_set(tls->session, GNUTLS_NAME_DNS, kind, strlen(kind));
    if (code < 0)
        return code;

    if (context->key->certificate)
        return demand_certificates(tls);
    if (tls->role == CV_TLS_SERVER)
        return gnutls_credentials_set(tls->session, GNUTLS_CRD_PSK, context->server);
    return gnutls_credentials_set(tls->session, GNUTLS_CRD_PSK, context->client);
}

covey_status cv_tls_init(cv_tls *tls, const cv_tls_context *context, cv_tls_role role,
                         cv_error *error)
{
    *tls = (cv_tls){.context = context, .role = role, .budget = CV_TLS_BUDGET};
    unsigned flags =
        GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS | GNUTLS_FORCE_CLIENT_CERT;
    flags |= modes[context->mode].flags | (role == CV_TLS_SERVER ? GNUTLS_SERVER : GNUTLS_CLIENT);

    gnutls_session_t session;
    int code = gnutls_init(&session, flags);
    if (code < 0)
        return fail_setup(error, code);
    tls->session = session;

    code = configure(tls);
    if (code >= 0)
        return COVEY_OK;
    cv_tls_deinit(tls);
    return fail_setup(error, code);
}

void cv_tls_deinit(cv_tls *tls)
{
    if (tls->session)
        gnutls_deinit(tls->session);
    tls->session = NULL;
}

bool cv_tls_negotiated_as_expected(const cv_tls *tls)
{
    if (gnutls_protocol_get_version(tls->session) != GNUTLS_TLS1_3)
        return false;
    if (tls->context->key->certificate)
        return gnutls_session_get_verify_cert_status(tls->session) == 0;
    return gnutls_kx_get(tls->session) == modes[tls->context->mode].exchange;
}

static const char *certificate_rejection(const cv_tls *tls, bool received)
{
    if (received)
        return "it does not accept this rank's certificate";
    unsigned faults = gnutls_session_get_verify_cert_status(tls->session);
    if (faults & (GNUTLS_CERT_SIGNER_NOT_FOUND | GNUTLS_CERT_SIGNATURE_FAILURE))
        return "its certificate is not from a CA that this rank trusts";
    if (faults & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED))
        return "its certificate has expired or is not yet valid, by this host's clock";
    return "its certificate is not a member's";
}

const char *cv_tls_rejection(const cv_tls *tls, int alert, bool received)
{
    bool certified = tls->context->key->certificate;
    if (certified && alert == GNUTLS_A_BAD_CERTIFICATE)
        return certificate_rejection(tls, received);

    /* For the rest, it is the server that finds out, and the client that is told. */
    if (received != (tls->role == CV_TLS_CLIENT))
        return NULL;
    if (alert == GNUTLS_A_UNRECOGNIZED_NAME)
        return certified ? "it has a key, but this rank has a certificate (cert_file)"
                         : "it has a certificate (cert_file), but this rank has a key";
    /* RFC 8446 gives a bad binder decrypt_error; GnuTLS gives it illegal_parameter. */
    bool bad_binder = alert == GNUTLS_A_ILLEGAL_PARAMETER || alert == GNUTLS_A_DECRYPT_ERROR;
    return !certified && bad_binder && (received || tls->key_named) ? CV_KEYS_DIFFER : NULL;
}

static cv_tls_step give_up(cv_tls *tls, int code, const char **detail)
{
    bool received = code == GNUTLS_E_FATAL_ALERT_RECEIVED;
    int alert = received ? (int)gnutls_alert_get(tls->session) : gnutls_error_to_alert(code, NULL);
    if (!received)
        gnutls_alert_send(tls->session, GNUTLS_AL_FATAL, (gnutls_alert_description_t)alert);

    *detail = cv_tls_rejection(tls, alert, received);
    if (*detail)
        return CV_TLS_WRONG_KEY;
    if (received)
        *detail = "the other end refused the TLS handshake";
    else if (tls->budget == 0)
        *detail = "it sent too much for a TLS handshake";
    else if (code == GNUTLS_E_PREMATURE_TERMINATION || code == GNUTLS_E_PULL_ERROR ||
             code == GNUTLS_E_PUSH_ERROR)
        *detail = "the connection ended during the TLS handshake";
    else
        *detail = gnutls_strerror(code);
    return CV_TLS_FAILED;
}

/* GnuTLS would gather a handshake message of up to 16 MiB before it looked at it. */
static ssize_t pull_within_budget(gnutls_transport_ptr_t transport, void *bytes, size_t capacity)
{
    cv_tls *tls = transport;
    if (tls->budget == 0) {
        errno = EPROTO;
        return -1;
    }
    ssize_t got = recv(tls->fd, bytes, cv_min(capacity, tls->budget), 0);
    tls->budget -= got > 0 ? (size_t)got : 0;
    return got;
}

cv_tls_step cv_tls_handshake(cv_tls *tls, int fd, const char **detail)
{
    tls->fd = fd;
    gnutls_transport_set_int(tls->session, fd);
    gnutls_transport_set_ptr2(tls->session, tls, gnutls_transport_get_ptr(tls->session));
    gnutls_transport_set_pull_function(tls->session, pull_within_budget);
    int code = gnutls_handshake(tls->session);
    if (code == GNUTLS_E_AGAIN || code == GNUTLS_E_INTERRUPTED)
        return gnutls_record_get_direction(tls->session) ? CV_TLS_WANTS_WRITE : CV_TLS_WANTS_READ;
    if (code < 0)
        return give_up(tls, code, detail);
    if (!cv_tls_negotiated_as_expected(tls))
        return give_up(tls, GNUTLS_E_INSUFFICIENT_SECURITY, detail);
    tls->budget = SIZE_MAX;
    return CV_TLS_DONE;
}
