/*
 * Bruck's all-to-all: a block makes one hop for each bit of the distance to its rank. It takes
 * log2(n) messages in place of n - 1, but each carries half of all the blocks. Equal counts only.
 */
#include "coll/algorithms.h"

/* Copies the blocks whose distance has `bit` into `packed`, or back. Returns their elements. */
static size_t sift(const cv_cut *cut, cv_place by_distance, cv_place packed, int bit, bool packing)
{
    cv_plan *plan = cut->plan;
    size_t size = (size_t)cut->layout->size, done = 0;
    for (size_t distance = (size_t)bit; distance < size; distance += 2 * (size_t)bit) {
        size_t run = cv_min((size_t)bit, size - distance) * cut->count;
        cv_place home = cv_plan_at(plan, by_distance, distance * cut->count);
        cv_place away = cv_plan_at(plan, packed, done);
        cv_plan_move(plan, CV_STEP_COPY, packing ? away : home, packing ? home : away, run);
        done += run;
    }
    return done;
}

void cv_alltoall_bruck(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int me = cut->layout->rank, size = cut->layout->size;
    size_t all = (size_t)size * cut->count;
    cv_place by_distance = cv_plan_reserve(plan, all);
    cv_place outgoing = cv_plan_reserve(plan, all / 2), incoming = cv_plan_reserve(plan, all / 2);

    cv_cut_pack(cut, by_distance, CV_AREA_SEND, me, size);
    uint32_t round = 0;
    for (int bit = 1; bit < size; bit *= 2, round++) {
        size_t count = sift(cut, by_distance, outgoing, bit, true);
        cv_plan_receive(plan, incoming, count, (me + size - bit) % size, round);
        cv_plan_send(plan, outgoing, count, (me + bit) % size, round);
        cv_plan_fence(plan);
        sift(cut, by_distance, incoming, bit, false);
    }
    for (int distance = 0; distance < size; distance++)
        cv_cut_unpack(cut, cv_plan_at(plan, by_distance, (size_t)distance * cut->count),
                      me + size - distance, 1);
}
