/* Gives a job the real world: its listening links, its addresses, and the seed's. */
#ifndef CV_API_NETWORK_H
#define CV_API_NETWORK_H

#include "link/links.h"
#include "member/job.h"

typedef struct cv_network {
    covey_link custom; /* set by the caller, if `links` has that kind */
    cv_link *links[CV_LINK_KINDS];
    cv_address seeds[2 * CV_LIST_HOSTS]; /* or the members that a joiner names */
    size_t seed_count;
    cv_address addresses[CV_CARD_ADDRESSES]; /* best first */
    size_t address_count;
} cv_network;

/* `network` starts zeroed but for `custom`, and has no links if this fails. It may block, to look
 * up names. `founder` is NULL if there is no seed. */
CV_MUST_USE covey_status cv_network_open(cv_network *network, const cv_settings *settings,
                                         cv_founder *founder, cv_link_config config,
                                         cv_error *error);
void cv_network_close(cv_network *network);

#endif
