/* What a rank tells all others when the job forms. The roster is every rank's card. */
#ifndef CV_ENGINE_CARD_H
#define CV_ENGINE_CARD_H

#include "engine/frame.h"
#include "os/address.h"
#include "os/host.h"

#define CV_CARD_ADDRESSES 8
#define CV_CARD_BYTES 384

/* What must be the same on every rank. */
typedef struct cv_terms {
    uint16_t protocol;
    uint32_t size;
    uint32_t segment;
    uint64_t job;       /* a hash of the setting */
    uint64_t algorithm; /* likewise */
    bool reproducible;
} cv_terms;

typedef struct cv_card {
    cv_terms terms;
    cv_member member;
    uint64_t nonce; /* random; together, the ranks' nonces give the founding its id */
    cv_host host;
    uint8_t links; /* CV_LINK_BITs of those that may carry its data */
    uint16_t port;
    cv_address local; /* its shared-memory link */
    uint8_t address_count;
    cv_address addresses[CV_CARD_ADDRESSES]; /* best first */

    /* Not sent: the lowest rank with which it shares memory, settled later in formation. */
    uint32_t leader;
} cv_card;

typedef struct cv_rank_name {
    char text[112];
} cv_rank_name;

void cv_card_encode(const cv_card *card, uint8_t bytes[CV_CARD_BYTES]);

/* Whether it is well formed. Of another version's card, it reads only `terms.protocol`. */
CV_MUST_USE bool cv_card_decode(const uint8_t bytes[CV_CARD_BYTES], cv_card *card);

/* Moves or adds `address` to the front. A full card loses its last one. */
void cv_card_offer_first(cv_card *card, const cv_address *address);

/* "rank 2 (node-b, pid 3141)". */
cv_rank_name cv_card_name(const cv_card *card);

#endif
