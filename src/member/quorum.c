#include "member/quorum.h"

bool cv_quorum_reached(cv_quorum_rule rule, const cv_headcount *tally)
{
    return rule == CV_QUORUM_ANY || 2 * tally->ayes > tally->size ||
           (2 * tally->ayes == tally->size && tally->has_first) ||
           tally->ayes + tally->excused == tally->size;
}
