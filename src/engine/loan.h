/*
 * Loans: a rank whose data lies in its heap posts where it is, in place of copying it to its slot.
 *
 * Each rank decides for itself in each round, so nothing has to be agreed. It lends only from a
 * slab that every other seat has mapped. Until then it copies, and its slot asks them to map the
 * slab.
 *
 * Borrowers only read. A lender leaves the data alone until it has seen a later post from each. If
 * its call ends early it cannot wait for that, so it first revokes its loans, for good; and a
 * borrower looks for that after reading, and before it passes anything on.
 */
#ifndef CV_ENGINE_LOAN_H
#define CV_ENGINE_LOAN_H

#include "engine/board.h"

/* What the segment holds for each seat. */
#define CV_LEDGER_BYTES 64

/* In a round, a seat offers before it writes or posts its slot, and borrows when all have posted.
 * `data` may be NULL, for what must not be lent. What is not lent starts at CV_SLOT_INLINE. */
void cv_loan_offer(cv_board *board, cv_channel channel, const void *data, size_t bytes);

/* Says where a seat's next offer on the channel lies if it is not lent, in place of its slot. */
static inline void cv_loan_house(cv_board *board, cv_channel channel, int seat, uint8_t *home)
{
    board->creditors[seat].home[channel] = home;
}

/* Finds one seat's data. Returns false if its slot names memory that it has not shared. */
CV_MUST_USE bool cv_loan_borrow(cv_board *board, cv_channel channel, int seat, size_t bytes);

/* Where a seat's data for this round is, lent or not. */
static inline uint8_t *cv_loan_data(const cv_board *board, cv_channel channel, int seat)
{
    return board->creditors[seat].data[channel];
}

/* Whether any seat has lent in this round. All seats agree on that. */
bool cv_loan_any(const cv_board *board, cv_channel channel);

/* A seat whose loan in this round may have changed while it was read, or -1. */
int cv_loan_revoked(const cv_board *board, cv_channel channel);

void cv_loans_revoke(cv_board *board);

/* Takes a segment that has been fetched, or its failure, if that was a slab. */
bool cv_loans_on_fetched(cv_engine *engine, uint64_t label, cv_segment *segment,
                         const char *detail);

/* Unmaps the slabs that only this board has used. */
void cv_loans_end(cv_board *board);

#endif
