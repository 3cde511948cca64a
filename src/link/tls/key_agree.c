/*
 * Settles the key over a caller's all-gather, on the thread that called covey_init.
 *
 *   1. Hello: each rank gives its place, whether it has a key or a certificate, and a fresh
 *      public key.
 *   2. Only if none has one: rank 0 draws a secret. In each round, every rank that knows it seals
 *      it for FANOUT more.
 *   3. Proof: each gives an HMAC of its secret and all the hellos, and they must be equal.
 *      Holders of certificates share no secret, and use the digest of their CAs in its place.
 *
 * A rank that fails by itself keeps calling, and says so in its next hello or proof. Verdicts rest
 * only on what was gathered, so all ranks stop after the same call and none is left waiting.
 */
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "link/tls/certificate.h"
#include "link/tls/key.h"
#include "link/tls/key_seal.h"
#include "link/tls/key_text.h"
#include "os/random.h"

#define MAGIC 0x314b5643U /* "CVK1" */
#define FANOUT 7

#define HELLO_BYTES (3 * sizeof(uint32_t) + 2 + CV_SEAL_PUBLIC_BYTES)
#define SEALS_BYTES ((size_t)FANOUT * CV_SEALED_BYTES)
#define PROOF_BYTES ((size_t)1 + CV_KEY_BYTES) /* a status, then the HMAC */

/* These values cross the all-gather. */
typedef enum holding {
    HOLDS_NOTHING,
    HOLDS_KEY,
    HOLDS_CERTIFICATE
} holding;

typedef struct hello {
    uint32_t magic;
    int rank, size;
    uint8_t holds;
    uint8_t status;
    uint8_t public_key[CV_SEAL_PUBLIC_BYTES]; /* also makes the proofs fresh */
} hello;

typedef struct agreement {
    int rank, size;
    covey_allgather_fn allgather;
    void *context;
    cv_key *key;
    holding holds;
    cv_seal_pair pair;
    covey_status status; /* this rank's own failure, whose text is in `failure` */
    cv_error failure;
    uint8_t *hellos;   /* CV_MAX_RANKS of them: `size` may be wrong, and the callback not know it */
    uint8_t *gathered; /* for the later rounds */
} agreement;

static covey_status gather(const agreement *self, const void *mine, void *all, size_t bytes,
                           cv_error *error)
{
    int result = self->allgather(self->context, mine, all, bytes);
    if (result != 0)
        return cv_fail(error, COVEY_ERR_SYSTEM, "the all-gather callback failed with %d", result);
    return COVEY_OK;
}

/* Ends the agreement for a failure that `rank` has announced. */
static covey_status fail_with(const agreement *self, int rank, uint8_t announced, cv_error *error)
{
    covey_status status = announced <= COVEY_ERR_SYSTEM ? announced : COVEY_ERR_SYSTEM;
    if (self->status != COVEY_OK)
        return cv_blame(error, status, self->rank, "%s", self->failure.text);
    return cv_blame(error, status, rank, "rank %d could not get the key; its own error says why",
                    rank);
}

static covey_status check_own_place(const agreement *self, const void *mine, const uint8_t *all,
                                    size_t bytes, cv_error *error)
{
    if (memcmp(all + (size_t)self->rank * bytes, mine, bytes) == 0)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_SYSTEM,
                   "the all-gather callback did not put this rank's own bytes in place %d",
                   self->rank);
}

/* ---- Hello ----------------------------------------------------------------------------------- */

static hello hello_at(const agreement *self, int slot)
{
    cv_reader reader = cv_reader_of(self->hellos + (size_t)slot * HELLO_BYTES, HELLO_BYTES);
    hello said;
    said.magic = cv_get_u32(&reader);
    said.rank = (int)cv_get_u32(&reader);
    said.size = (int)cv_get_u32(&reader);
    said.holds = cv_get_u8(&reader);
    said.status = cv_get_u8(&reader);
    cv_get_bytes(&reader, said.public_key, sizeof said.public_key);
    return said;
}

static void write_hello(const agreement *self, uint8_t bytes[HELLO_BYTES])
{
    cv_writer writer = cv_writer_of(bytes, HELLO_BYTES);
    cv_put_u32(&writer, MAGIC);
    cv_put_u32(&writer, (uint32_t)self->rank);
    cv_put_u32(&writer, (uint32_t)self->size);
    cv_put_u8(&writer, (uint8_t)self->holds);
    cv_put_u8(&writer, (uint8_t)self->status);
    cv_put_bytes(&writer, self->pair.public_key, sizeof self->pair.public_key);
}

static covey_status fail_misplaced(const agreement *self, int slot, int count, cv_error *error)
{
    int rank = hello_at(self, slot).rank;
    for (int other = 0; other < count; other++) {
        if (other != slot && hello_at(self, other).rank == rank)
            return cv_blame(error, COVEY_ERR_CONFIG, rank,
                            "rank %d is claimed twice, by processes %d and %d of the all-gather",
                            rank, (int)cv_min(slot, other), (int)cv_max(slot, other));
    }
    return cv_fail(error, COVEY_ERR_CONFIG,
                   "process %d of the all-gather has rank=%d; the two numbers must be the same",
                   slot, rank);
}

static covey_status check_places(const agreement *self, cv_error *error)
{
    int count = 0;
    for (; count < CV_MAX_RANKS && hello_at(self, count).magic != 0; count++) {
        if (hello_at(self, count).magic != MAGIC)
            return cv_fail(error, COVEY_ERR_CONFIG,
                           "process %d of the all-gather did not send what this version of "
                           "Covey sends",
                           count);
    }
    for (int slot = 0; slot < count; slot++) {
        hello said = hello_at(self, slot);
        if (said.rank != slot)
            return fail_misplaced(self, slot, count, error);
        if (said.size != count)
            return cv_blame(error, COVEY_ERR_CONFIG, slot,
                            "the sizes disagree: rank %d has size=%d, but the all-gather joins %d",
                            slot, said.size, count);
    }
    return COVEY_OK;
}

static covey_status check_sources(const agreement *self, cv_error *error)
{
    uint8_t first = hello_at(self, 0).holds;
    for (int rank = 0; rank < self->size; rank++) {
        hello said = hello_at(self, rank);
        if (said.status != COVEY_OK)
            return fail_with(self, rank, said.status, error);
        if (said.holds == first)
            continue;
        int with = first > said.holds ? 0 : rank, without = first > said.holds ? rank : 0;
        if (cv_max(first, said.holds) == HOLDS_CERTIFICATE)
            return cv_blame(error, COVEY_ERR_CONFIG, without,
                            "rank %d sets cert_file, but rank %d does not; set it on every rank or "
                            "on none",
                            with, without);
        return cv_blame(error, COVEY_ERR_CONFIG, without,
                        "rank %d sets key or key_file, but rank %d sets neither; set the key on "
                        "every rank or on none",
                        with, without);
    }
    return COVEY_OK;
}

static covey_status exchange_hellos(const agreement *self, cv_error *error)
{
    uint8_t mine[HELLO_BYTES];
    write_hello(self, mine);
    CV_TRY(gather(self, mine, self->hellos, sizeof mine, error));
    CV_TRY(check_places(self, error));
    CV_TRY(check_own_place(self, mine, self->hellos, sizeof mine, error));
    return check_sources(self, error);
}

/* ---- A fresh key ----------------------------------------------------------------------------- */

/* Ranks below `knowing` have the secret. Seal i of rank r is for rank r + (i + 1) * knowing. */
static covey_status seal_for_others(agreement *self, int knowing, uint8_t *seals)
{
    for (int i = 0, to = self->rank + knowing; i < FANOUT && to < self->size; i++, to += knowing) {
        hello receiver = hello_at(self, to);
        CV_TRY(cv_seal(&self->pair, receiver.public_key, self->key->secret,
                       seals + (size_t)i * CV_SEALED_BYTES, &self->failure));
    }
    return COVEY_OK;
}

static covey_status unseal_own(agreement *self, int knowing)
{
    size_t from = (size_t)(self->rank % knowing), index = (size_t)(self->rank / knowing - 1);
    hello sender = hello_at(self, (int)from);
    return cv_unseal(&self->pair, sender.public_key,
                     self->gathered + from * SEALS_BYTES + index * CV_SEALED_BYTES,
                     self->key->secret, &self->failure);
}

static covey_status spread_secret(agreement *self, cv_error *error)
{
    for (int knowing = 1; knowing < self->size; knowing *= FANOUT + 1) {
        uint8_t seals[SEALS_BYTES] = {0};
        if (self->rank < knowing && self->status == COVEY_OK)
            self->status = seal_for_others(self, knowing, seals);
        CV_TRY(gather(self, seals, self->gathered, sizeof seals, error));
        if (self->rank >= knowing && self->rank < knowing * (FANOUT + 1))
            self->status = unseal_own(self, knowing);
    }
    return COVEY_OK;
}

/* ---- Proof ----------------------------------------------------------------------------------- */

static covey_status make_proof(agreement *self, uint8_t proof[CV_KEY_BYTES])
{
    uint8_t proof_key[CV_KEY_BYTES];
    const cv_key *key = self->key;
    const uint8_t *common = key->certificate ? key->certificate->trust : key->secret;
    CV_TRY(cv_key_derive(common, CV_KEY_BYTES, "proof", proof_key, &self->failure));
    int result = gnutls_hmac_fast(GNUTLS_MAC_SHA256, proof_key, sizeof proof_key, self->hellos,
                                  (size_t)self->size * HELLO_BYTES, proof);
    cv_wipe(proof_key, sizeof proof_key);
    if (result != 0)
        return cv_fail(&self->failure, COVEY_ERR_SYSTEM, "HMAC failed: %s",
                       gnutls_strerror(result));
    return COVEY_OK;
}

static const uint8_t *proof_of(const agreement *self, int rank)
{
    return self->gathered + (size_t)rank * PROOF_BYTES;
}

static bool same_proof(const agreement *self, int a, int b)
{
    return memcmp(proof_of(self, a), proof_of(self, b), PROOF_BYTES) == 0;
}

/* One of the majority, if there is one (Boyer and Moore's vote), so that the odd rank is blamed. */
static int typical_rank(const agreement *self)
{
    int typical = 0;
    for (int rank = 0, lead = 0; rank < self->size; rank++) {
        if (lead == 0)
            typical = rank;
        lead += same_proof(self, rank, typical) ? 1 : -1;
    }
    return typical;
}

static covey_status exchange_proofs(agreement *self, cv_error *error)
{
    uint8_t mine[PROOF_BYTES] = {0};
    if (self->status == COVEY_OK)
        self->status = make_proof(self, mine + 1);
    mine[0] = (uint8_t)self->status;
    CV_TRY(gather(self, mine, self->gathered, sizeof mine, error));
    /* Or proofs that are all blank would agree. */
    CV_TRY(check_own_place(self, mine, self->gathered, sizeof mine, error));

    for (int rank = 0; rank < self->size; rank++) {
        if (proof_of(self, rank)[0] != COVEY_OK)
            return fail_with(self, rank, proof_of(self, rank)[0], error);
    }
    int typical = typical_rank(self);
    for (int rank = 0; rank < self->size; rank++) {
        if (!same_proof(self, rank, typical))
            return cv_blame(error, COVEY_ERR_AUTH, rank,
                            "the %s of rank %d differs from that of rank %d (here, on rank %d, it "
                            "was %s)",
                            self->holds == HOLDS_CERTIFICATE ? "CA" : "key", rank, typical,
                            self->rank, self->key->origin);
    }
    return COVEY_OK;
}

/* ---- The whole ------------------------------------------------------------------------------- */

static covey_status prepare(agreement *self, const cv_settings *settings)
{
    CV_TRY(cv_seal_pair_generate(&self->pair, &self->failure));
    CV_TRY(cv_key_check_settings(settings, &self->failure));
    if (self->holds != HOLDS_NOTHING)
        return cv_key_load(settings, self->key, &self->failure);
    snprintf(self->key->origin, sizeof self->key->origin, "agreed over the all-gather");
    return self->rank == 0 ? cv_random(self->key->secret, CV_KEY_BYTES, &self->failure) : COVEY_OK;
}

static covey_status agree(agreement *self, const cv_settings *settings, cv_error *error)
{
    if (!self->hellos || !self->gathered)
        return cv_fail(error, COVEY_ERR_RESOURCE, "no memory to agree on a key");
    self->status = prepare(self, settings);
    CV_TRY(exchange_hellos(self, error));
    if (self->holds == HOLDS_NOTHING)
        CV_TRY(spread_secret(self, error));
    return exchange_proofs(self, error);
}

static holding holding_in(const cv_settings *settings)
{
    if (cv_key_is_certificate(settings))
        return HOLDS_CERTIFICATE;
    bool has_key =
        cv_settings_has(settings, CV_SETTING_KEY) || cv_settings_has(settings, CV_SETTING_KEY_FILE);
    return has_key ? HOLDS_KEY : HOLDS_NOTHING;
}

covey_status cv_key_agree(const cv_settings *settings, covey_allgather_fn allgather, void *context,
                          cv_key *key, cv_error *error)
{
    *key = (cv_key){0};
    agreement self = {
        .rank = settings->rank,
        .size = settings->size,
        .allgather = allgather,
        .context = context,
        .key = key,
        .holds = holding_in(settings),
        .hellos = calloc(CV_MAX_RANKS, HELLO_BYTES),
        .gathered = calloc((size_t)settings->size, SEALS_BYTES),
    };
    covey_status status = agree(&self, settings, error);
    if (status != COVEY_OK)
        cv_key_release(key);
    cv_wipe(&self.pair, sizeof self.pair);
    free(self.hellos);
    free(self.gathered);
    return status;
}
