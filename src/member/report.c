#include "member/report.h"

#include "engine/peer.h"

static uint64_t last_delivered(const cv_group *group)
{
    uint64_t last = group->finished.sequence;
    CV_LIST_EACH (node, &group->engine->peers) {
        const cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        for (int lane = 0; lane < CV_LANES; lane++)
            last = cv_min(last, cv_flow_oldest_collective(&peer->flows[lane], group->id) - 1);
    }
    return last;
}

void cv_report_put(cv_writer *writer, const cv_group *group)
{
    cv_put_u64(writer, group->id);
    cv_put_u32(writer, group->epoch);
    cv_signature_put(writer, &group->started);
    cv_signature_put(writer, &group->finished);
    cv_put_u64(writer, last_delivered(group));
    cv_put_u64(writer, group->history);
    cv_put_u32(writer, (uint32_t)(cv_group_running(group) ? group->laggard.rank : COVEY_NO_PEER));
    cv_signature_put(writer, &group->laggard.finished);
    cv_put_u64(writer, group->broken_from);
    cv_put_u8(writer, group->aborted);
    if (group->broken_from != CV_UNBROKEN)
        cv_error_put(writer, &group->cause);
    if (group->aborted)
        cv_error_put(writer, &group->abort_cause);
}

bool cv_report_get(cv_reader *reader, cv_report *said)
{
    said->id = cv_get_u64(reader);
    said->epoch = cv_get_u32(reader);
    cv_signature_get(reader, &said->started);
    cv_signature_get(reader, &said->finished);
    said->delivered = cv_get_u64(reader);
    said->history = cv_get_u64(reader);
    uint32_t laggard = cv_get_u32(reader);
    said->laggard.rank = laggard < CV_MAX_RANKS ? (int)laggard : COVEY_NO_PEER;
    cv_signature_get(reader, &said->laggard.finished);
    said->broken_from = cv_get_u64(reader);
    said->aborted = cv_get_u8(reader) != 0;
    if (said->broken_from != CV_UNBROKEN)
        cv_error_get(reader, &said->cause);
    if (said->aborted)
        cv_error_get(reader, &said->abort_cause);
    return !reader->failed && said->finished.sequence < CV_UNBROKEN - 1 &&
           (!said->aborted || said->broken_from != CV_UNBROKEN);
}

static void compare_calls(cv_group *group, int them, const cv_report *said)
{
    const cv_signature *mine = &group->started;
    if (said->started.sequence != mine->sequence || said->history == group->history)
        return;
    int me = group->engine->self.rank;
    cv_error mismatch;
    const cv_signature *before = &group->finished;
    if (!cv_signature_equal(mine, &said->started)) {
        cv_signature_mismatch(mine, me, &said->started, them, &mismatch);
    } else if (before->sequence == said->finished.sequence &&
               !cv_signature_equal(before, &said->finished)) {
        /* Both only sent in that call, and so got past it. */
        cv_error earlier;
        cv_signature_mismatch(before, me, &said->finished, them, &earlier);
        cv_error_set(&mismatch, COVEY_ERR_MISMATCH, earlier.rank, "%s failed: %s",
                     cv_signature_name(mine).text, earlier.text);
    } else {
        cv_error_set(&mismatch, COVEY_ERR_MISMATCH, them,
                     "%s mismatch: rank %d and rank %d differ in an earlier collective",
                     cv_signature_name(mine).text, them, me);
    }
    cv_group_break(group, mine->sequence, &mismatch);
}

void cv_report_take(const cv_report *said, cv_group *group, uint32_t index)
{
    uint64_t broken_from = group->broken_from;
    if (said->broken_from != CV_UNBROKEN)
        cv_group_break(group, said->broken_from, &said->cause);
    compare_calls(group, group->engine->roster[index].rank, said);
    if (group->broken_from != broken_from)
        cv_group_spread_break(group);

    int rank = cv_group_rank_of(group, index), further = said->laggard.rank;
    if (rank != COVEY_NO_PEER && rank == group->awaited) {
        bool held_up = further != COVEY_NO_PEER && further < group->size && further != group->rank;
        group->laggard = held_up ? said->laggard : (cv_laggard){rank, said->finished};
        if (said->delivered >= group->started.sequence)
            group->leaver = (cv_laggard){rank, said->finished};
    }
}
