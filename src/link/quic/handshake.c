/* Setting up ngtcp2 and TLS for a new connection, in either direction. Calls need the job's lock.
 */
#include "link/quic/state.h"

#include <gnutls/crypto.h>

#include "base/cursor.h"
#include "os/random.h"
#include "os/sockaddr.h"

/* Streams on one connection. A dial beyond these moves to a new connection. */
#define STREAM_LIMIT 256

/* More than a sender can have in flight, so that credit is renewed before it runs out. */
#define STREAM_WINDOW (4 * CV_QUIC_LONGEST_QUEUE)

/* An idle connection is pinged often enough that several pings may be lost. */
#define KEEP_ALIVE (CV_QUIC_SILENCE_LIMIT / 6)

static ngtcp2_cid make_cid(uint64_t name, uint16_t serial)
{
    ngtcp2_cid cid = {.datalen = CV_QUIC_CID_BYTES};
    cv_writer writer = cv_writer_of(cid.data, cid.datalen);
    cv_put_u64(&writer, name);
    cv_put_u16(&writer, serial);
    return cid;
}

static int on_cid_wanted(ngtcp2_conn *quic, ngtcp2_cid *cid, uint8_t *token, size_t length,
                         void *user)
{
    (void)quic, (void)length;
    cv_quic_connection *connection = user;
    *cid = make_cid(connection->name, ++connection->serial);
    return cv_quic_reset_token(connection->link, cid, token) ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

static int on_disowned(ngtcp2_conn *quic, const ngtcp2_pkt_stateless_reset *reset, void *user)
{
    (void)quic, (void)reset;
    cv_quic_end(user, CV_CLOSE_BROKEN, "the other end no longer knows the connection");
    return 0;
}

/* ngtcp2 does not rely on these bytes for secrecy. */
static void on_random_wanted(uint8_t *bytes, size_t length, const ngtcp2_rand_ctx *context)
{
    (void)context;
    if (gnutls_rnd(GNUTLS_RND_NONCE, bytes, length) != 0)
        memset(bytes, 0, length);
}

static int on_handshake_completed(ngtcp2_conn *quic, void *user)
{
    cv_quic_connection *connection = user;
    if (!cv_tls_negotiated_as_expected(&connection->tls))
        return NGTCP2_ERR_CALLBACK_FAILURE;
    connection->authenticated = true;
    cv_quic_forget_stranger(connection);
    ngtcp2_conn_set_keep_alive_timeout(quic, KEEP_ALIVE);
    return 0;
}

static ngtcp2_callbacks make_callbacks(void)
{
    ngtcp2_callbacks callbacks = {
        .client_initial = ngtcp2_crypto_client_initial_cb,
        .recv_client_initial = ngtcp2_crypto_recv_client_initial_cb,
        .recv_crypto_data = ngtcp2_crypto_recv_crypto_data_cb,
        .recv_retry = ngtcp2_crypto_recv_retry_cb,
        .encrypt = ngtcp2_crypto_encrypt_cb,
        .decrypt = ngtcp2_crypto_decrypt_cb,
        .hp_mask = ngtcp2_crypto_hp_mask_cb,
        .update_key = ngtcp2_crypto_update_key_cb,
        .delete_crypto_aead_ctx = ngtcp2_crypto_delete_crypto_aead_ctx_cb,
        .delete_crypto_cipher_ctx = ngtcp2_crypto_delete_crypto_cipher_ctx_cb,
        .get_path_challenge_data = ngtcp2_crypto_get_path_challenge_data_cb,
        .version_negotiation = ngtcp2_crypto_version_negotiation_cb,
        .get_new_connection_id = on_cid_wanted,
        .recv_stateless_reset = on_disowned,
        .rand = on_random_wanted,
        .handshake_completed = on_handshake_completed,
    };
    cv_quic_add_stream_callbacks(&callbacks);
    return callbacks;
}

static ngtcp2_settings make_settings(const cv_quic_link *link)
{
    ngtcp2_settings settings;
    ngtcp2_settings_default(&settings);
    settings.initial_ts = link->now;
    settings.initial_rtt = 5 * CV_MILLISECOND;
    settings.handshake_timeout = link->config.handshake_limit;
    settings.ack_thresh = 1; /* any packet that leaves acknowledges; send.c does the delaying */
    settings.max_tx_udp_payload_size = CV_QUIC_PACKET_BYTES;
    return settings;
}

/* The connection's window covers all its streams', so that none can use up another's credit. */
static ngtcp2_transport_params make_params(void)
{
    ngtcp2_transport_params params;
    ngtcp2_transport_params_default(&params);
    params.initial_max_stream_data_bidi_local = STREAM_WINDOW;
    params.initial_max_stream_data_bidi_remote = STREAM_WINDOW;
    params.initial_max_data = (uint64_t)STREAM_LIMIT * STREAM_WINDOW;
    params.max_idle_timeout = CV_QUIC_SILENCE_LIMIT;
    params.max_ack_delay = 5 * CV_MILLISECOND;
    params.disable_active_migration = 1;
    return params;
}

/* ngtcp2 only compares paths, so the wildcard will do for the local end. */
static void describe_path(cv_quic_connection *connection)
{
    cv_address any = {.family = CV_FAMILY_IPV4};
    struct sockaddr_storage local, remote;
    socklen_t local_length = cv_sockaddr_from(&any, false, &local);
    socklen_t remote_length = cv_sockaddr_from(&connection->path.remote, false, &remote);
    ngtcp2_path_storage_init(&connection->quic_path, (struct sockaddr *)&local, local_length,
                             (struct sockaddr *)&remote, remote_length, NULL);
}

/* `first` is the header of a caller's first packet, or NULL when dialling. */
static int start_quic(cv_quic_connection *connection, const ngtcp2_pkt_hd *first)
{
    ngtcp2_callbacks callbacks = make_callbacks();
    ngtcp2_settings settings = make_settings(connection->link);
    ngtcp2_transport_params params = make_params();
    ngtcp2_cid own = make_cid(connection->name, ++connection->serial);
    const ngtcp2_path *path = &connection->quic_path.path;
    describe_path(connection);

    if (!first) {
        ngtcp2_cid peer = make_cid(connection->name | CV_QUIC_ACCEPTOR_BIT, 0);
        return ngtcp2_conn_client_new(&connection->quic, &peer, &own, path, NGTCP2_PROTO_VER_V1,
                                      &callbacks, &settings, &params, NULL, connection);
    }
    params.initial_max_streams_bidi = STREAM_LIMIT;
    params.stateless_reset_token_present =
        cv_quic_reset_token(connection->link, &own, params.stateless_reset_token);
    cv_quic_set_original_cid(&params, &first->dcid);
    return ngtcp2_conn_server_new(&connection->quic, &first->scid, &own, path, first->version,
                                  &callbacks, &settings, &params, NULL, connection);
}

static ngtcp2_conn *resolve_reference(ngtcp2_crypto_conn_ref *reference)
{
    return CV_CONTAINER(reference, cv_quic_connection, reference)->quic;
}

static covey_status start_tls(cv_quic_connection *connection, cv_error *error)
{
    bool dialler = cv_quic_is_dialler(connection);
    CV_TRY(cv_tls_init(&connection->tls, &connection->link->tls,
                       dialler ? CV_TLS_CLIENT : CV_TLS_SERVER, error));

    gnutls_session_t session = connection->tls.session;
    gnutls_datum_t protocol = {(unsigned char *)"covey", 5};
    int code = dialler ? ngtcp2_crypto_gnutls_configure_client_session(session)
                       : ngtcp2_crypto_gnutls_configure_server_session(session);
    if (code != 0 || gnutls_alpn_set_protocols(session, &protocol, 1, GNUTLS_ALPN_MANDATORY) != 0)
        return cv_fail(error, COVEY_ERR_RESOURCE, "cannot set up TLS for QUIC");

    connection->reference.get_conn = resolve_reference;
    gnutls_session_set_ptr(session, &connection->reference);
    ngtcp2_conn_set_tls_native_handle(connection->quic, session);
    return COVEY_OK;
}

static covey_status start(cv_quic_connection *connection, const ngtcp2_pkt_hd *first,
                          cv_error *error)
{
    int code = start_quic(connection, first);
    if (code == 0)
        return start_tls(connection, error);
    connection->quic = NULL; /* ngtcp2 may leave a pointer to what it freed */
    return cv_fail(error, COVEY_ERR_RESOURCE, "cannot set up QUIC: %s", ngtcp2_strerror(code));
}

static covey_status create(cv_quic_link *link, const cv_udp_path *path, uint64_t name,
                           const ngtcp2_pkt_hd *first, cv_quic_connection **created,
                           cv_error *error)
{
    cv_quic_connection *connection = cv_quic_connection_create(link, path, name);
    if (!connection)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for a QUIC connection");
    covey_status status = start(connection, first, error);
    if (status == COVEY_OK)
        *created = connection;
    else
        cv_quic_connection_free(connection);
    return status;
}

covey_status cv_quic_connect(cv_quic_link *link, const cv_address *remote,
                             cv_quic_connection **connection, cv_error *error)
{
    uint64_t name;
    CV_TRY(cv_random(&name, sizeof name, error));
    cv_udp_path path = {.remote = *remote};
    CV_TRY(create(link, &path, name & ~CV_QUIC_ACCEPTOR_BIT, NULL, connection, error));
    if (remote->family != CV_FAMILY_IPV4 && remote->family != CV_FAMILY_IPV6)
        cv_quic_end(*connection, CV_CLOSE_UNREACHABLE, "that is not an IP address");
    return COVEY_OK;
}

covey_status cv_quic_accept(cv_quic_link *link, const cv_udp_path *path, uint64_t name,
                            const ngtcp2_pkt_hd *first, cv_quic_connection **connection,
                            cv_error *error)
{
    return create(link, path, name, first, connection, error);
}
