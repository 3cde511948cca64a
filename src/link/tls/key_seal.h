/* Passes a secret to one peer in public view: X25519, then HKDF, then AES-256-GCM. */
#ifndef CV_LINK_TLS_KEY_SEAL_H
#define CV_LINK_TLS_KEY_SEAL_H

#include "link/tls/key.h"

#define CV_SEAL_PUBLIC_BYTES 32
#define CV_SEALED_BYTES (CV_KEY_BYTES + 16)

/* The cipher's nonce is fixed, so two pairs may pass only one secret between them, ever. */
typedef struct cv_seal_pair {
    uint8_t private_key[32];
    uint8_t public_key[CV_SEAL_PUBLIC_BYTES];
} cv_seal_pair;

CV_MUST_USE covey_status cv_seal_pair_generate(cv_seal_pair *pair, cv_error *error);

CV_MUST_USE covey_status cv_seal(const cv_seal_pair *sender, const uint8_t *receiver_public,
                                 const uint8_t secret[CV_KEY_BYTES],
                                 uint8_t sealed[CV_SEALED_BYTES], cv_error *error);

/* COVEY_ERR_AUTH if `sealed` was altered, or is not from that sender to this receiver. */
CV_MUST_USE covey_status cv_unseal(const cv_seal_pair *receiver, const uint8_t *sender_public,
                                   const uint8_t sealed[CV_SEALED_BYTES],
                                   uint8_t secret[CV_KEY_BYTES], cv_error *error);

#endif
