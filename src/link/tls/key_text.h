/* A key as the text that people handle, and the step from text to secret. */
#ifndef CV_LINK_TLS_KEY_TEXT_H
#define CV_LINK_TLS_KEY_TEXT_H

#include "link/tls/key.h"

#define CV_KEY_GENERATED_LENGTH 64

/* 256 random bits in hexadecimal, which needs no quoting in a shell, a URL or YAML. */
CV_MUST_USE covey_status cv_key_generate(char text[CV_KEY_GENERATED_LENGTH + 1], cv_error *error);

/* HKDF-SHA-256 with Covey's salt. Different labels give independent secrets. */
CV_MUST_USE covey_status cv_key_derive(const void *material, size_t length, const char *label,
                                       uint8_t secret[CV_KEY_BYTES], cv_error *error);

#endif
