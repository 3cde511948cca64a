/*
 * Large messages between pinned memory, which the link writes from one caller's buffer into the
 * other's. The announcement says that the source is pinned, and the acceptance carries a grant. An
 * empty DATA frame then says that the bytes before its `offset` are in place. If the pipe breaks,
 * the rest goes as ordinary DATA.
 */
#ifndef CV_ENGINE_DIRECT_H
#define CV_ENGINE_DIRECT_H

#include "engine/transfer.h"

bool cv_direct_can_send(const cv_transfer *send);

/* Moves an accepted send from `moved` on. Returns false if it has to be streamed instead. */
bool cv_direct_send(cv_transfer *send, const cv_arrival *accept);

/* For a send that became `direct` while its buffer was held, once that is over. */
void cv_direct_resume(cv_transfer *send);

/* Lets the sender write into an accepted receive, if it can. Then `put.grant` says how. */
void cv_direct_grant(cv_transfer *receive);

/* For an empty DATA frame. Returns whether it was well formed. */
bool cv_direct_on_placed(cv_transfer *receive, const cv_frame *frame);

/* Each ends the link's use of the buffer, at once. Only for a transfer that is `direct`. */
void cv_direct_cancel(cv_transfer *send);
void cv_direct_revoke(cv_transfer *receive);

#endif
