/* A client that knows only what docs/protocol.md says, and none of Covey's code, gets in. */
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <sys/socket.h>
#include <unistd.h>

#include "link/tls/session.h"
#include "support/test.h"

#define KEY_TEXT "the text of a key that is long enough"

static gnutls_datum_t text(const char *words)
{
    return (gnutls_datum_t){(unsigned char *)words, (unsigned)strlen(words)};
}

static void derive(uint8_t secret[32])
{
    uint8_t extracted[32];
    gnutls_datum_t key = text(KEY_TEXT), salt = text("covey"), info = text("pre-shared key");
    gnutls_datum_t middle = {extracted, sizeof extracted};
    assert_int_equal(gnutls_hkdf_extract(GNUTLS_MAC_SHA256, &key, &salt, extracted), 0);
    assert_int_equal(gnutls_hkdf_expand(GNUTLS_MAC_SHA256, &middle, &info, secret, 32), 0);
}

static void a_client_of_protocol_1_gets_in(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    for (int i = 0; i < 2; i++)
        assert_int_equal(fcntl(ends[i], F_SETFL, O_NONBLOCK), 0);

    cv_settings settings;
    cv_key key;
    cv_tls_context context;
    cv_tls server;
    cv_error error;
    cv_settings_init(&settings);
    assert_int_equal(cv_settings_set(&settings, "key", KEY_TEXT, &error), COVEY_OK);
    assert_int_equal(cv_key_load(&settings, &key, &error), COVEY_OK);
    assert_int_equal(cv_tls_context_init(&context, CV_TLS_STREAM, &key, &error), COVEY_OK);
    assert_int_equal(cv_tls_init(&server, &context, CV_TLS_SERVER, &error), COVEY_OK);

    uint8_t secret[32];
    derive(secret);
    gnutls_session_t client;
    gnutls_psk_client_credentials_t credentials;
    assert_int_equal(gnutls_psk_allocate_client_credentials(&credentials), 0);
    assert_int_equal(gnutls_psk_set_client_credentials(credentials, "covey",
                                                       &(gnutls_datum_t){secret, sizeof secret},
                                                       GNUTLS_PSK_KEY_RAW),
                     0);
    assert_int_equal(gnutls_init(&client, GNUTLS_CLIENT | GNUTLS_NONBLOCK), 0);
    assert_int_equal(gnutls_credentials_set(client, GNUTLS_CRD_PSK, credentials), 0);
    assert_int_equal(gnutls_priority_set_direct(client,
                                                "NONE:+VERS-TLS1.3:+AES-128-GCM:+AEAD:+SIGN-ALL:"
                                                "+ECDHE-PSK:+GROUP-X25519",
                                                NULL),
                     0);
    gnutls_transport_set_int(client, ends[0]);

    const char *detail = "";
    assert_int_equal(gnutls_handshake(client), GNUTLS_E_AGAIN);
    assert_int_equal(cv_tls_handshake(&server, ends[1], &detail), CV_TLS_WANTS_READ);
    assert_int_equal(gnutls_handshake(client), 0);
    assert_int_equal(cv_tls_handshake(&server, ends[1], &detail), CV_TLS_DONE);

    gnutls_deinit(client);
    gnutls_psk_free_client_credentials(credentials);
    cv_tls_deinit(&server);
    cv_tls_context_deinit(&context);
    cv_key_release(&key);
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_client_of_protocol_1_gets_in)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
