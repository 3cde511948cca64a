/* What a rank tells all others when it founds or joins a job. The roster is every member's card. */
#ifndef CV_ENGINE_CARD_H
#define CV_ENGINE_CARD_H

#include "base/settings.h"
#include "engine/frame.h"
#include "os/address.h"
#include "os/host.h"

#define CV_CARD_ADDRESSES 8
#define CV_CARD_BYTES 384

/* What must be the same on every rank. */
typedef struct cv_terms {
    uint16_t protocol;
    uint32_t size; /* of the roster, when this card came into it */
    uint32_t segment;
    uint64_t job;       /* a hash of the setting */
    uint64_t algorithm; /* likewise */
    bool reproducible;
    uint32_t min_size, max_size;
    uint8_t quorum, on_loss;
    cv_topology topology;
} cv_terms;

/* These values cross the wire. */
typedef enum cv_tenure {
    CV_TENURE_MEMBER, /* it is in the view */
    CV_TENURE_LEFT,   /* it may still be delivering what it sent */
    CV_TENURE_LOST
} cv_tenure;

typedef struct cv_card {
    cv_terms terms;
    cv_member member;
    uint64_t nonce; /* random; together, the ranks' nonces give the founding its id */
    cv_host host;
    uint8_t links; /* CV_LINK_BITs of those that may carry its data */
    bool clear;    /* it has encrypt=off */
    uint16_t port;
    cv_address local; /* its shared-memory link */
    uint8_t address_count;
    cv_address addresses[CV_CARD_ADDRESSES]; /* best first */
    uint16_t booking_bytes;                  /* see member/booking.h */

    /* The rest is what the job has settled about it, and is not part of its encoding. */
    uint32_t leader; /* below the roster's size; equal for those who share memory, and only those */
    cv_tenure tenure;
    uint32_t place;    /* in the view, while it is there */
    bool in_world;     /* of the latest world communicator */
    int rank;          /* in the last world that it was in; errors know it by this */
    uint32_t position; /* orders the world, and can be asked for once it is vacant */
} cv_card;

typedef struct cv_rank_name {
    char text[112];
} cv_rank_name;

void cv_card_encode(const cv_card *card, uint8_t bytes[CV_CARD_BYTES]);

/* Whether it is well formed. Of another version's card, it reads only `terms.protocol`. */
CV_MUST_USE bool cv_card_decode(const uint8_t bytes[CV_CARD_BYTES], cv_card *card);

/* The links on which its data may go unencrypted. Trust in a cable is no trust in a network. */
static inline unsigned cv_card_waivers(const cv_card *card)
{
    unsigned clear = CV_LINK_BIT(CV_LINK_TCP) | CV_LINK_BIT(CV_LINK_RDMA);
    return (card->clear ? clear : 0) | (card->links & CV_RIDING_LINKS);
}

/* Moves or adds `address` to the front. A full card loses its last one. */
void cv_card_offer_first(cv_card *card, const cv_address *address);

/* "rank 2 (node-b, pid 3141)". */
cv_rank_name cv_card_name(const cv_card *card);

#endif
