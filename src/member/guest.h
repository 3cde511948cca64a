/* Every other rank's side of formation: it dials the seed until that is up, and gathers there. */
#ifndef CV_MEMBER_GUEST_H
#define CV_MEMBER_GUEST_H

#include "member/formation.h"

/* NULL if memory has run out. */
cv_guest *cv_guest_create(cv_formation *formation, const cv_address *seeds, int seed_count,
                          const char *key_origin);
void cv_guest_destroy(cv_guest *guest);

/* Sends this rank's part in the current round, as soon as there is a connection. */
void cv_guest_contribute(cv_guest *guest);

/* Where it reached rank 0, which may be behind an address that it does not know itself. */
const cv_address *cv_guest_seed_address(const cv_guest *guest);

void cv_guest_hang_up(cv_guest *guest);
void cv_guest_explain_timeout(const cv_guest *guest, double waited, cv_error *error);

#endif
