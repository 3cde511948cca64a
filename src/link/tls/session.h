/*
 * How every link authenticates: TLS 1.3 with the job's key as an external pre-shared key, or with a
 * certificate at each end. There are no tickets or early data. Calls need the job's lock.
 */
#ifndef CV_LINK_TLS_SESSION_H
#define CV_LINK_TLS_SESSION_H

#include <gnutls/gnutls.h>
#include <stdbool.h>

#include "base/error.h"
#include "link/tls/key.h"

/* The bytes that the other end of a socket may send before it has authenticated. */
#define CV_TLS_BUDGET (32 * CV_KIB)

/* Records or packets sent under one traffic key. AES-GCM is good for 2^24.5 of TLS's records
 * (RFC 8446), and for 2^23 of QUIC's packets (RFC 9001). */
#define CV_TLS_RENEW_AFTER ((uint64_t)1 << 22)

typedef enum cv_tls_mode {
    CV_TLS_STREAM, /* X25519 and AES-128-GCM, in records */
    CV_TLS_QUIC,   /* the same, with ngtcp2 driving the handshake */
    CV_TLS_LOCAL   /* only authenticates, with no key exchange if it can; the socket is then raw */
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
    uint64_t renew_after; /* tests lower it */
} cv_tls_context;

/* One end of a connection. It must not move, since GnuTLS points back at it; that takes the
 * session's database pointer, and leaves gnutls_session_set_ptr to ngtcp2. */
typedef struct cv_tls {
    gnutls_session_t session; /* NULL when not in use */
    const cv_tls_context *context;
    cv_tls_role role;
    bool key_named; /* on a server: the client claimed to hold a job's key */
    int fd;         /* during cv_tls_handshake */
    size_t budget;  /* of bytes that it may still read */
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
 * sent an alert and `*detail` is a static text. Of two ends with different keys or CAs,
 * both get WRONG_KEY.
 */
cv_tls_step cv_tls_handshake(cv_tls *tls, int fd, const char **detail);

/* For QUIC, which drives the handshake itself: whether a finished one used the key or a
 * good certificate, and the key exchange of its mode. */
bool cv_tls_negotiated_as_expected(const cv_tls *tls);

/* Given the fatal alert that this end sent or received: why one end will not have the other's key
 * or certificate, as a static text, or NULL if the failure was of another kind. */
const char *cv_tls_rejection(const cv_tls *tls, int alert, bool received);

#endif
