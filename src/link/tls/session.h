/*
 * TLS 1.3 with the job's key as an external pre-shared key: how every link authenticates. There
 * are no certificates, tickets or early data. Calls need the job's lock.
 */
#ifndef CV_LINK_TLS_SESSION_H
#define CV_LINK_TLS_SESSION_H

#include <gnutls/gnutls.h>
#include <stdbool.h>

#include "base/error.h"
#include "link/tls/key.h"

typedef enum cv_tls_mode {
    CV_TLS_STREAM, /* X25519 and AES-128-GCM, in records */
    CV_TLS_QUIC,   /* the same, with ngtcp2 driving the handshake */
    CV_TLS_LOCAL   /* no key exchange: only proves the key, and the socket is then used raw */
} cv_tls_mode;

typedef enum cv_tls_role {
    CV_TLS_CLIENT,
    CV_TLS_SERVER
} cv_tls_role;

/* What the sessions of one link share. It outlives them, and the key outlives it. */
typedef struct cv_tls_context {
    cv_tls_mode mode;
    const cv_key *key;
    gnutls_priority_t priorities;
    gnutls_psk_client_credentials_t client;
    gnutls_psk_server_credentials_t server;
    bool holds_gnutls;
} cv_tls_context;

/* One end of a connection. It must not move, since GnuTLS points back at it; that takes the
 * session's database pointer, and leaves gnutls_session_set_ptr to ngtcp2. */
typedef struct cv_tls {
    gnutls_session_t session; /* NULL when not in use */
    const cv_tls_context *context;
    cv_tls_role role;
    bool key_named; /* on a server: the client claimed to hold a job's key */
} cv_tls;

typedef enum cv_tls_step {
    CV_TLS_DONE,
    CV_TLS_WANTS_READ,
    CV_TLS_WANTS_WRITE,
    CV_TLS_WRONG_KEY,
    CV_TLS_FAILED
} cv_tls_step;

/* Both `deinit` calls accept a struct that is zeroed, already released, or whose `init` failed. */
CV_MUST_USE covey_status cv_tls_context_init(cv_tls_context *context, cv_tls_mode mode,
                                             const cv_key *key, cv_error *error);
void cv_tls_context_deinit(cv_tls_context *context);

CV_MUST_USE covey_status cv_tls_init(cv_tls *tls, const cv_tls_context *context, cv_tls_role role,
                                     cv_error *error);
void cv_tls_deinit(cv_tls *tls);

/*
 * Takes the handshake as far as the non-blocking stream socket `fd` allows. It has no time limit
 * of its own and reads nothing past the handshake's end. On WRONG_KEY and FAILED, the peer has been
 * sent an alert and `*detail` is a static text. Of two ends with different keys, both get
 * WRONG_KEY.
 */
cv_tls_step cv_tls_handshake(cv_tls *tls, int fd, const char **detail);

/* For QUIC, which drives the handshake itself: whether a finished one used the key and the key
 * exchange of its mode. */
bool cv_tls_negotiated_as_expected(const cv_tls *tls);

/* For QUIC too: whether a handshake failed because the keys differ, given the alert that this
 * server sent or this client received. */
bool cv_tls_means_wrong_key(const cv_tls *tls, int alert);

#endif
