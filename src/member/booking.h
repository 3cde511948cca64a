/*
 * With a device file, cabled ranks book their first pipes (link/link.h) while the job forms. The
 * details ride in the round of placements, as entries of a rank, a 16-bit length and the link's
 * bytes.
 *
 * Each card says how much room its rank needs. One that says 0, for want of a device file or from
 * an earlier release, expects a round without entries, so then nobody books.
 */
#ifndef CV_MEMBER_BOOKING_H
#define CV_MEMBER_BOOKING_H

#include "engine/engine.h"

/* For one rank: some forty cables. Pairs that find no room set their pipes up when they need them.
 */
#define CV_MOST_BOOKING_BYTES 4000

/* For the card. `rdma` may be NULL. */
uint16_t cv_booking_bytes(const cv_settings *settings, cv_link *rdma);

/* What each rank gets in that round, by the roster. */
size_t cv_booking_room(const cv_engine *engine);

void cv_booking_make(cv_engine *engine, cv_writer *entries);

/* Takes the entries of the member at `index`. */
void cv_booking_confirm(cv_engine *engine, uint32_t index, cv_reader entries);

/* Once the job has formed. */
void cv_booking_claim(cv_engine *engine);

#endif
