/* Answers on their way to the rank that asked. Each is kept until delivered or that rank goes. */
#ifndef CV_RPC_ANSWER_H
#define CV_RPC_ANSWER_H

#include "rpc/rpc.h"

/* Takes over `block`, which is allocated or NULL, and counts it among the rank's reply bytes. */
void cv_answer_reply(cv_partner *partner, uint64_t ticket, void *block, size_t bytes);

/* Replies with `part` of a region, from where it lies. */
void cv_answer_lend(cv_partner *partner, uint64_t ticket, uint64_t region, cv_buffer part);

/* Any answer but a reply. A long reason is cut short. */
void cv_answer_decline(cv_partner *partner, uint64_t ticket, cv_rpc_kind kind, const char *format,
                       ...) CV_PRINTF(4, 5);

/* Discards the question that `frame` starts, and declines it. */
void cv_answer_turn_away(cv_partner *partner, const cv_frame *frame, cv_rpc_kind kind,
                         const char *reason);

/* Takes back the replies that lie in `region`, and sends `reason` in their place. */
void cv_answers_recall(cv_partner *partner, uint64_t region, const char *reason);

void cv_answers_drop(cv_partner *partner);

#endif
