/* The job's key: where it comes from, and the secret that TLS gets from it. */
#ifndef CV_LINK_TLS_KEY_H
#define CV_LINK_TLS_KEY_H

#include "base/error.h"
#include "base/settings.h"

#define CV_KEY_BYTES 32

typedef struct cv_key {
    uint8_t secret[CV_KEY_BYTES]; /* derived from the key's text: TLS 1.3's pre-shared key */
    char origin[160];             /* for errors: "read from COVEY_KEY" */
} cv_key;

/* From `key`, else `key_file`, else the per-user file, which it creates if need be. */
CV_MUST_USE covey_status cv_key_load(const cv_settings *settings, cv_key *key, cv_error *error);

/*
 * Settles the key over a caller's all-gather, which sees only public values. If every rank sets
 * `key` or `key_file`, checks that they hold the same key; if none does, agrees on a fresh one.
 * Every rank makes the same number of calls and reaches the same verdict, even if one cannot load
 * its key.
 */
CV_MUST_USE covey_status cv_key_agree(const cv_settings *settings, covey_allgather_fn allgather,
                                      void *context, cv_key *key, cv_error *error);

/* Zeroes memory that held a secret, in a way that the compiler keeps. */
void cv_wipe(void *bytes, size_t length);

#endif
