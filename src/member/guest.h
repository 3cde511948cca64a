/* Every other rank's side of formation: it dials rank 0 until that is up, and gathers there. */
#ifndef CV_MEMBER_GUEST_H
#define CV_MEMBER_GUEST_H

#include "engine/route.h"
#include "member/formation.h"

/* `routes` lead to rank 0, or to a stand-alone seed. NULL if memory has run out. */
cv_guest *cv_guest_create(cv_formation *formation, const cv_routes *routes, bool wants_rank);
void cv_guest_destroy(cv_guest *guest);

/* Sends this rank's part in the current round, as soon as there is a connection. */
void cv_guest_contribute(cv_guest *guest);

/* Where it reached rank 0, which may be behind an address that it does not know itself. */
const cv_address *cv_guest_seed_address(const cv_guest *guest);

/* Whether one that wants a rank will get none here, and has hung up. */
bool cv_guest_is_turned_away(const cv_guest *guest);

/* Tells rank 0 that it needs nothing more. */
void cv_guest_take_leave(cv_guest *guest);

void cv_guest_hang_up(cv_guest *guest);
void cv_guest_explain_timeout(const cv_guest *guest, double waited, cv_error *error);
void cv_guest_tick(cv_guest *guest);

#endif
