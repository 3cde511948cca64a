/* What proves that a process is a member: the job's key, or a certificate in its place. */
#ifndef CV_LINK_TLS_KEY_H
#define CV_LINK_TLS_KEY_H

#include "base/error.h"
#include "base/settings.h"

#define CV_KEY_BYTES 32

/* The detail of CV_CLOSE_WRONG_KEY between two keys. With a certificate there are others. */
#define CV_KEYS_DIFFER "its key differs from this one"

typedef struct cv_certificate cv_certificate;

typedef struct cv_key {
    /* Derived from the key's text: TLS 1.3's pre-shared key. With a certificate it is derived from
     * the private key, so other members do not know it. */
    uint8_t secret[CV_KEY_BYTES];
    char origin[160];            /* for errors: "read from COVEY_KEY" */
    cv_certificate *certificate; /* or NULL */
} cv_key;

/* From `cert_file`, else `key`, else `key_file`, else the per-user file, which it creates if need
 * be. */
CV_MUST_USE covey_status cv_key_load(const cv_settings *settings, cv_key *key, cv_error *error);

/* Wipes the key, and frees its certificate. Accepts a zeroed key, and one that failed to load. */
void cv_key_release(cv_key *key);

/* Refuses half a set of certificate settings, which would leave the job on a key unawares. */
CV_MUST_USE covey_status cv_key_check_settings(const cv_settings *settings, cv_error *error);

/* `cert_file` goes before a key, unless the options name that key and only the environment names
 * the certificate. */
bool cv_key_is_certificate(const cv_settings *settings);

/*
 * Settles the key over a caller's all-gather, which sees only public values. If every rank sets
 * `key` or `key_file`, checks that they hold the same key; if none does, agrees on a fresh one.
 * With certificates, checks that all trust the same CAs.
 * Every rank makes the same number of calls and reaches the same verdict, even if one cannot load
 * its key.
 */
CV_MUST_USE covey_status cv_key_agree(const cv_settings *settings, covey_allgather_fn allgather,
                                      void *context, cv_key *key, cv_error *error);

/* Zeroes memory that held a secret, in a way that the compiler keeps. */
void cv_wipe(void *bytes, size_t length);

#endif
