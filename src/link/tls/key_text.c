#include "link/tls/key_text.h"

#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <string.h>

#include "os/random.h"

void cv_wipe(void *bytes, size_t length)
{
    gnutls_memset(bytes, 0, length);
}

covey_status cv_key_generate(char text[CV_KEY_GENERATED_LENGTH + 1], cv_error *error)
{
    CV_TRY(cv_random(text, CV_KEY_GENERATED_LENGTH, error));
    for (size_t i = 0; i < CV_KEY_GENERATED_LENGTH; i++)
        text[i] = "0123456789abcdef"[text[i] & 0xf];
    text[CV_KEY_GENERATED_LENGTH] = '\0';
    return COVEY_OK;
}

static gnutls_datum_t datum_of(const void *bytes, size_t length)
{
    return (gnutls_datum_t){(unsigned char *)bytes, (unsigned)length};
}

covey_status cv_key_derive(const void *material, size_t length, const char *label,
                           uint8_t secret[CV_KEY_BYTES], cv_error *error)
{
    uint8_t extracted[32];
    gnutls_datum_t input = datum_of(material, length);
    gnutls_datum_t salt = datum_of("covey", strlen("covey"));
    gnutls_datum_t middle = datum_of(extracted, sizeof extracted);
    gnutls_datum_t info = datum_of(label, strlen(label));

    int result = gnutls_hkdf_extract(GNUTLS_MAC_SHA256, &input, &salt, extracted);
    if (result == 0)
        result = gnutls_hkdf_expand(GNUTLS_MAC_SHA256, &middle, &info, secret, CV_KEY_BYTES);
    cv_wipe(extracted, sizeof extracted);
    if (result != 0)
        return cv_fail(error, COVEY_ERR_SYSTEM, "cannot derive a key: %s", gnutls_strerror(result));
    return COVEY_OK;
}
