/* Words a mismatch from all the signatures that a round on the board shows. */
#ifndef CV_COLL_DISPUTE_H
#define CV_COLL_DISPUTE_H

#include "engine/board.h"

/* At least one seat must have posted another signature than `mine`. Blames the smallest party. */
void cv_dispute_describe(const cv_board *board, cv_channel channel, const cv_signature *mine,
                         cv_error *error);

#endif
