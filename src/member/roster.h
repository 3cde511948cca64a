/* Checks on what ranks say of themselves when a job forms. All ranks reach the same verdicts. */
#ifndef CV_MEMBER_ROSTER_H
#define CV_MEMBER_ROSTER_H

#include "engine/engine.h"

/* Decodes a card, with an error that names a differing version as such. */
CV_MUST_USE covey_status cv_roster_read_card(const uint8_t *bytes, cv_card *card, cv_error *error);

/* Whether the two ranks can be in one job. */
CV_MUST_USE covey_status cv_roster_compare(const cv_card *first, const cv_card *other,
                                           cv_error *error);

/* Checks every rank's encoded card, in rank order, and gives the engine its roster. */
CV_MUST_USE covey_status cv_roster_install(cv_engine *engine, const uint8_t *cards,
                                           cv_error *error);

/* Finds this process among `count` encoded cards, and makes its rank and the size its own. */
CV_MUST_USE bool cv_roster_take_rank(cv_engine *engine, const uint8_t *cards, uint32_t count);
bool cv_roster_could_share(const cv_card *a, const cv_card *b);

/* The ranks that look as if they could share memory with this one, itself included: the lowest,
 * and how many there are. */
uint32_t cv_roster_neighbourhood(const cv_engine *engine, int *count);

/* Records whose segment each rank has mapped, which is the first 32 bits of its part, and checks
 * that all can reach all. */
CV_MUST_USE covey_status cv_roster_place(cv_engine *engine, const uint8_t *parts, size_t part_bytes,
                                         cv_error *error);

#endif
