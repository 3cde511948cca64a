#include "member/report.h"

#include "member/liveness.h"

typedef struct report {
    cv_signature started, finished;
    uint64_t history;
    cv_laggard laggard;
    uint64_t broken_from;
    cv_error cause;
} report;

void cv_report_put(cv_writer *writer, const cv_group *group)
{
    cv_put_u64(writer, group->id);
    cv_put_u32(writer, group->epoch);
    cv_signature_put(writer, &group->started);
    cv_signature_put(writer, &group->finished);
    cv_put_u64(writer, group->history);
    cv_put_u32(writer, (uint32_t)(cv_group_running(group) ? group->laggard.rank : COVEY_NO_PEER));
    cv_signature_put(writer, &group->laggard.finished);
    cv_put_u64(writer, group->broken_from);
    if (group->broken_from != CV_UNBROKEN)
        cv_error_put(writer, &group->cause);
}

static bool get(cv_reader *reader, const cv_group *group, report *said)
{
    uint64_t id = cv_get_u64(reader);
    uint32_t epoch = cv_get_u32(reader);
    cv_signature_get(reader, &said->started);
    cv_signature_get(reader, &said->finished);
    said->history = cv_get_u64(reader);
    uint32_t laggard = cv_get_u32(reader);
    said->laggard.rank = laggard < (uint32_t)group->size ? (int)laggard : COVEY_NO_PEER;
    cv_signature_get(reader, &said->laggard.finished);
    said->broken_from = cv_get_u64(reader);
    if (said->broken_from != CV_UNBROKEN)
        cv_error_get(reader, &said->cause);
    return !reader->failed && id == group->id && epoch == group->epoch;
}

static void compare_calls(cv_group *group, int rank, const report *said)
{
    const cv_signature *mine = &group->started;
    if (said->started.sequence != mine->sequence || said->history == group->history)
        return;
    cv_error mismatch;
    if (cv_signature_equal(mine, &said->started)) {
        cv_error_set(&mismatch, COVEY_ERR_MISMATCH, rank,
                     "%s mismatch: ranks %d and %d differ in an earlier collective",
                     cv_signature_name(mine).text, rank, group->rank);
    } else {
        cv_signature_mismatch(mine, group->rank, &said->started, rank, &mismatch);
    }
    cv_group_break(group, mine->sequence, &mismatch);
}

/* The break that a verdict causes can travel ahead of the verdict. */
static bool says_this_rank_is_lost(const report *said, const cv_group *group)
{
    return said->broken_from != CV_UNBROKEN && said->cause.status == COVEY_ERR_PEER_LOST &&
           said->cause.rank == group->rank && !group->engine->leaving;
}

bool cv_report_take(cv_reader *reader, cv_group *group, int rank, uint64_t *finished)
{
    report said;
    if (!get(reader, group, &said))
        return false;
    *finished = said.finished.sequence;

    uint64_t broken_from = group->broken_from;
    if (says_this_rank_is_lost(&said, group)) {
        cv_liveness_accept_eviction(group->engine, &said.cause);
        return true;
    }
    if (said.broken_from != CV_UNBROKEN)
        cv_group_break(group, said.broken_from, &said.cause);
    compare_calls(group, rank, &said);
    if (group->broken_from != broken_from)
        cv_group_spread_break(group);
    if (rank == group->awaited) {
        bool held_up = said.laggard.rank != COVEY_NO_PEER && said.laggard.rank != group->rank;
        group->laggard = held_up ? said.laggard : (cv_laggard){rank, said.finished};
    }
    return true;
}
