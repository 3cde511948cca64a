#include "member/findings.h"

#include <stdlib.h>

#include "member/profile.h"

/* A roster keeps the slots of members that have gone, until joiners take them. */
#define MOST_SLOTS (2 * CV_MAX_RANKS)

typedef struct subject {
    covey_rank_report report;
    char host[CV_HOST_NAME_CAPACITY];
    cv_words call, collective;
    char *problem; /* NULL if there is none, which is usual */
    covey_counters counters;
    const struct subject *walked_from; /* while waits are followed */
} subject;

struct cv_findings {
    covey_inspection inspection;
    char job[CV_JOB_CAPACITY];
    subject **subjects; /* by slot, and NULL where there is none */
    uint32_t slots;
    covey_rank_report **reports;
    size_t unanswered;
};

cv_findings *cv_findings_of(covey_inspection *inspection)
{
    return CV_CONTAINER(inspection, cv_findings, inspection);
}

void cv_findings_destroy(cv_findings *findings)
{
    if (!findings)
        return;
    for (size_t i = 0; i < findings->inspection.count; i++) {
        subject *one = CV_CONTAINER(findings->reports[i], subject, report);
        free(one->problem);
        free(one);
    }
    free(findings->reports);
    free(findings->subjects);
    free(findings);
}

static void set_problem(subject *one, const char *text)
{
    free(one->problem);
    one->problem = text[0] ? strdup(text) : NULL;
    one->report.problem = one->problem ? one->problem : text[0] ? "(out of memory)" : "";
}

static covey_status take_entry(cv_findings *findings, cv_reader *census, cv_error *error)
{
    static const covey_rank_state states[] = {[CV_TENURE_MEMBER] = COVEY_RANK_SILENT,
                                              [CV_TENURE_LEFT] = COVEY_RANK_LEFT,
                                              [CV_TENURE_LOST] = COVEY_RANK_LOST};
    uint32_t slot = cv_get_u32(census), member = cv_get_u32(census), rank = cv_get_u32(census);
    uint8_t tenure = cv_get_u8(census);
    if (slot >= findings->slots || findings->subjects[slot] || tenure >= CV_COUNT_OF(states)) {
        census->failed = true;
        return COVEY_OK;
    }
    subject *one = findings->subjects[slot] = calloc(1, sizeof *one);
    if (!one)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    findings->reports[findings->inspection.count++] = &one->report;
    findings->unanswered += tenure == CV_TENURE_MEMBER;
    one->report = (covey_rank_report){.member = member,
                                      .rank = rank < CV_MAX_RANKS ? (int)rank : COVEY_NO_PEER,
                                      .state = states[tenure],
                                      .host = one->host,
                                      .call = one->call.text,
                                      .collective = one->collective.text,
                                      .waits_for = COVEY_NO_PEER,
                                      .held_up_by = COVEY_NO_PEER};
    char doubt[CV_ERROR_CAPACITY];
    cv_get_text(census, one->host, sizeof one->host);
    one->report.pid = cv_get_u32(census);
    one->report.port = cv_get_u16(census);
    cv_get_text(census, doubt, sizeof doubt);
    set_problem(one, doubt);
    return COVEY_OK;
}

static covey_status take_census(cv_findings *findings, cv_reader *census, cv_error *error)
{
    cv_get_text(census, findings->job, sizeof findings->job);
    findings->inspection.job = findings->job;
    findings->inspection.epoch = cv_get_u64(census);
    findings->inspection.asked = cv_get_u32(census);
    findings->slots = cv_get_u32(census);
    if (findings->slots > 0 && findings->slots <= MOST_SLOTS) {
        findings->subjects = calloc(findings->slots, sizeof(subject *));
        findings->reports = calloc(findings->slots, sizeof(covey_rank_report *));
        if (!findings->subjects || !findings->reports)
            return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
        while (census->left > 0 && !census->failed)
            CV_TRY(take_entry(findings, census, error));
    }
    if (census->failed || findings->inspection.count == 0)
        return cv_fail(error, COVEY_ERR_SYSTEM, "its list of the ranks is malformed");
    return COVEY_OK;
}

cv_findings *cv_findings_create(cv_reader *census, cv_error *error)
{
    cv_findings *findings = calloc(1, sizeof *findings);
    if (!findings)
        cv_error_set(error, COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
    else if (take_census(findings, census, error) == COVEY_OK)
        return findings;
    cv_findings_destroy(findings);
    return NULL;
}

void cv_findings_add(cv_findings *findings, cv_reader *profiles)
{
    for (cv_profile said; profiles->left > 0 && cv_profile_get(profiles, &said);) {
        uint32_t slot = said.member.index;
        subject *one = slot < findings->slots ? findings->subjects[slot] : NULL;
        covey_rank_report *report = one ? &one->report : NULL;
        if (!one || report->member != said.member.incarnation || report->state != COVEY_RANK_SILENT)
            continue;
        findings->unanswered--;
        one->call = said.call;
        one->collective = said.collective;
        one->counters = said.counters;
        set_problem(one, said.problem);
        report->state = said.waiting ? COVEY_RANK_WAITING : COVEY_RANK_RUNNING;
        report->pending = said.pending;
        report->sequence = said.sequence;
        report->in_collective = said.collective_runs;
        report->waits_for = said.waits_for;
        report->waited = cv_seconds(said.waited);
        report->counters = &one->counters;
    }
}

bool cv_findings_are_whole(const cv_findings *findings)
{
    return findings->unanswered == 0;
}

/* ---- Who holds up whom ----------------------------------------------------------------------- */

/* As unsigned, so that members without a rank come last. */
static int by_rank(const void *left, const void *right)
{
    const covey_rank_report *a = *(covey_rank_report *const *)left;
    const covey_rank_report *b = *(covey_rank_report *const *)right;
    return ((unsigned)a->rank > (unsigned)b->rank) - ((unsigned)a->rank < (unsigned)b->rank);
}

static subject *awaited_by(const cv_findings *findings, const subject *one)
{
    const covey_rank_report *wanted = &(covey_rank_report){.rank = one->report.waits_for};
    covey_rank_report **found =
        wanted->rank == COVEY_NO_PEER
            ? NULL
            : bsearch(&wanted, findings->reports, findings->inspection.count,
                      sizeof(covey_rank_report *), by_rank);
    return found ? CV_CONTAINER(*found, subject, report) : NULL;
}

/* Walks to a rank that waits for nobody, one that an earlier walk has settled, or round a circle.
 * So all the walks together visit each rank a few times. */
static void follow_waits(const cv_findings *findings, subject *start)
{
    subject *end = start;
    for (subject *next; !end->walked_from && (next = awaited_by(findings, end)); end = next)
        end->walked_from = start;

    int culprit = end->report.rank;
    if (end->walked_from == start) {
        for (subject *one = end; !one->report.deadlocked; one = awaited_by(findings, one)) {
            one->report.deadlocked = 1;
            culprit = one->report.rank < culprit ? one->report.rank : culprit;
        }
    } else if (end->walked_from) {
        culprit = end->report.held_up_by;
    }
    for (subject *one = start; one->walked_from == start && one->report.held_up_by == COVEY_NO_PEER;
         one = awaited_by(findings, one))
        one->report.held_up_by = culprit;
}

covey_inspection *cv_findings_conclude(cv_findings *findings)
{
    covey_inspection *inspection = &findings->inspection;
    qsort(findings->reports, inspection->count, sizeof(covey_rank_report *), by_rank);
    for (size_t i = 0; i < inspection->count; i++) {
        subject *one = CV_CONTAINER(findings->reports[i], subject, report);
        if (!one->walked_from)
            follow_waits(findings, one);
    }
    inspection->ranks = (const covey_rank_report *const *)findings->reports;
    return inspection;
}
