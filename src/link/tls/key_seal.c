#include "link/tls/key_seal.h"

#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <nettle/curve25519.h>
#include <string.h>

#include "link/tls/key_text.h"
#include "os/random.h"

#define TAG_BYTES (CV_SEALED_BYTES - CV_KEY_BYTES)

static const uint8_t nonce[12] = {0};

covey_status cv_seal_pair_generate(cv_seal_pair *pair, cv_error *error)
{
    CV_TRY(cv_random(pair->private_key, sizeof pair->private_key, error));
    curve25519_mul_g(pair->public_key, pair->private_key);
    return COVEY_OK;
}

static covey_status fail_cipher(int result, cv_error *error)
{
    return cv_fail(error, COVEY_ERR_SYSTEM, "AES-GCM failed: %s", gnutls_strerror(result));
}

static covey_status derive_cipher_key(const cv_seal_pair *own, const uint8_t *peer_public,
                                      bool sending, uint8_t key[CV_KEY_BYTES], cv_error *error)
{
    static const uint8_t zeros[CURVE25519_SIZE] = {0};
    struct {
        uint8_t shared[CURVE25519_SIZE], sender[CURVE25519_SIZE], receiver[CURVE25519_SIZE];
    } material;
    curve25519_mul(material.shared, own->private_key, peer_public);
    memcpy(material.sender, sending ? own->public_key : peer_public, CURVE25519_SIZE);
    memcpy(material.receiver, sending ? peer_public : own->public_key, CURVE25519_SIZE);

    /* A point of small order gives zeros, which anyone could compute (RFC 7748, section 6.1). */
    if (gnutls_memcmp(material.shared, zeros, sizeof zeros) == 0)
        return cv_fail(error, COVEY_ERR_AUTH, "a peer's public key is not usable");
    covey_status status = cv_key_derive(&material, sizeof material, "seal", key, error);
    cv_wipe(&material, sizeof material);
    return status;
}

static covey_status open_cipher(const cv_seal_pair *own, const uint8_t *peer_public, bool sending,
                                gnutls_aead_cipher_hd_t *cipher, cv_error *error)
{
    uint8_t key[CV_KEY_BYTES];
    CV_TRY(derive_cipher_key(own, peer_public, sending, key, error));
    int result = gnutls_aead_cipher_init(cipher, GNUTLS_CIPHER_AES_256_GCM,
                                         &(gnutls_datum_t){key, sizeof key});
    cv_wipe(key, sizeof key);
    return result == 0 ? COVEY_OK : fail_cipher(result, error);
}

covey_status cv_seal(const cv_seal_pair *sender, const uint8_t *receiver_public,
                     const uint8_t secret[CV_KEY_BYTES], uint8_t sealed[CV_SEALED_BYTES],
                     cv_error *error)
{
    gnutls_aead_cipher_hd_t cipher;
    CV_TRY(open_cipher(sender, receiver_public, true, &cipher, error));
    size_t length = CV_SEALED_BYTES;
    int result = gnutls_aead_cipher_encrypt(cipher, nonce, sizeof nonce, NULL, 0, TAG_BYTES, secret,
                                            CV_KEY_BYTES, sealed, &length);
    gnutls_aead_cipher_deinit(cipher);
    return result == 0 ? COVEY_OK : fail_cipher(result, error);
}

covey_status cv_unseal(const cv_seal_pair *receiver, const uint8_t *sender_public,
                       const uint8_t sealed[CV_SEALED_BYTES], uint8_t secret[CV_KEY_BYTES],
                       cv_error *error)
{
    gnutls_aead_cipher_hd_t cipher;
    CV_TRY(open_cipher(receiver, sender_public, false, &cipher, error));
    size_t length = CV_KEY_BYTES;
    int result = gnutls_aead_cipher_decrypt(cipher, nonce, sizeof nonce, NULL, 0, TAG_BYTES, sealed,
                                            CV_SEALED_BYTES, secret, &length);
    gnutls_aead_cipher_deinit(cipher);
    if (result == GNUTLS_E_DECRYPTION_FAILED)
        return cv_fail(error, COVEY_ERR_AUTH, "the job's key was damaged on its way to this rank");
    return result == 0 ? COVEY_OK : fail_cipher(result, error);
}
