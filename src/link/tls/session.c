#include "link/tls/session.h"

#include <string.h>

/* The name under which a client offers the key. It crosses the wire in the clear. */
#define IDENTITY "covey"

/* GnuTLS before 3.8.11 ties an external key to SHA-256, which rules out AES-256-GCM. QUIC forbids
 * the compatibility mode, and the other links have no use for its extra records. */
#define PRIORITIES(exchange)                                                                       \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:%DISABLE_TLS13_COMPAT_MODE:"           \
    "-GROUP-ALL:-KX-ALL:" exchange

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
    *context = (cv_tls_context){.mode = mode, .key = key};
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

static int configure(cv_tls *tls)
{
    const cv_tls_context *context = tls->context;
    gnutls_db_set_ptr(tls->session, tls);
    gnutls_handshake_set_timeout(tls->session, 0);

    int code = gnutls_priority_set(tls->session, context->priorities);
    if (code < 0)
        return code;
    if (tls->role == CV_TLS_SERVER)
        return gnutls_credentials_set(tls->session, GNUTLS_CRD_PSK, context->server);
    return gnutls_credentials_set(tls->session, GNUTLS_CRD_PSK, context->client);
}

covey_status cv_tls_init(cv_tls *tls, const cv_tls_context *context, cv_tls_role role,
                         cv_error *error)
{
    *tls = (cv_tls){.context = context, .role = role};
    unsigned flags = GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS;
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
    return gnutls_protocol_get_version(tls->session) == GNUTLS_TLS1_3 &&
           gnutls_kx_get(tls->session) == modes[tls->context->mode].exchange;
}

/* RFC 8446 gives a bad binder decrypt_error; GnuTLS gives it illegal_parameter. */
bool cv_tls_means_wrong_key(const cv_tls *tls, int alert)
{
    if (tls->role == CV_TLS_SERVER && !tls->key_named)
        return false;
    return alert == GNUTLS_A_ILLEGAL_PARAMETER || alert == GNUTLS_A_DECRYPT_ERROR;
}

static cv_tls_step give_up(cv_tls *tls, int code, const char **detail)
{
    bool received = code == GNUTLS_E_FATAL_ALERT_RECEIVED;
    int alert = received ? (int)gnutls_alert_get(tls->session) : gnutls_error_to_alert(code, NULL);
    if (!received)
        gnutls_alert_send(tls->session, GNUTLS_AL_FATAL, (gnutls_alert_description_t)alert);

    /* It is the server that finds out, and the client that is told. */
    if (received == (tls->role == CV_TLS_CLIENT) && cv_tls_means_wrong_key(tls, alert)) {
        *detail = "its key differs from this one";
        return CV_TLS_WRONG_KEY;
    }
    if (received)
        *detail = "the other end refused the TLS handshake";
    else if (code == GNUTLS_E_PREMATURE_TERMINATION || code == GNUTLS_E_PULL_ERROR ||
             code == GNUTLS_E_PUSH_ERROR)
        *detail = "the connection ended during the TLS handshake";
    else
        *detail = gnutls_strerror(code);
    return CV_TLS_FAILED;
}

cv_tls_step cv_tls_handshake(cv_tls *tls, int fd, const char **detail)
{
    gnutls_transport_set_int(tls->session, fd);
    int code = gnutls_handshake(tls->session);
    if (code == GNUTLS_E_AGAIN || code == GNUTLS_E_INTERRUPTED)
        return gnutls_record_get_direction(tls->session) ? CV_TLS_WANTS_WRITE : CV_TLS_WANTS_READ;
    if (code < 0)
        return give_up(tls, code, detail);
    if (!cv_tls_negotiated_as_expected(tls))
        return give_up(tls, GNUTLS_E_INSUFFICIENT_SECURITY, detail);
    return CV_TLS_DONE;
}
