/* The parts of covey doctor: checks of a host, trials of pairs, and the report on both. */
#ifndef TOOLS_DOCTOR_DOCTOR_H
#define TOOLS_DOCTOR_DOCTOR_H

#include <covey.h>

#include "cli.h"

typedef enum verdict {
    VERDICT_OK,
    VERDICT_ABSENT,  /* something optional is not there */
    VERDICT_WARNING, /* jobs will run, but worse than they could */
    VERDICT_PROBLEM,
    VERDICTS
} verdict;

/* These structs cross the wire, between ranks that run the same program. */
typedef struct finding {
    uint32_t verdict;
    char text[520];
    char cure[320]; /* "" if there is nothing to do, or the text says it */
} finding;

typedef enum check {
    CHECK_KEY,
    CHECK_DESCRIPTORS,
    CHECK_BUFFERS,
    CHECK_INSTRUCTIONS,
    CHECK_RDMA,
    CHECK_CUDA,
    CHECKS
} check;

typedef struct checkup {
    char host[72];
    finding findings[CHECKS];
} checkup;

typedef struct trial {
    char link[16];
    double latency;   /* seconds, one way */
    double bandwidth; /* bytes a second, toward the peer */
    uint32_t damaged; /* what came from the peer was not what it sent */
    uint32_t reserved;
} trial;

/* What rank 0 knows in the end. */
typedef struct diagnosis {
    int size;
    checkup *checkups; /* by rank */
    trial *trials;     /* from * size + to; NULL without pairs, or after a failure */
    finding job;       /* why the job did not form or end; otherwise VERDICT_OK */
} diagnosis;

void finding_set(finding *out, verdict level, const char *cure, const char *format, ...)
    CLI_PRINTF(4, 5);

/* Makes the texts safe to print, whatever bytes they hold. */
void finding_clean(finding *found);
void text_clean(char *text, size_t capacity);

const char *check_name(check which);

/* For a job of `size` ranks. */
void checkup_take(checkup *result, int size);

/* A collective: fills in `row`, this rank's trial with each other. */
covey_status trials_run(covey_comm *world, size_t bytes, bool shows_progress, trial *row);

/* What is wrong with the pair, if anything, given the typical trial on its link. */
void trial_judge(const diagnosis *all, int from, int to, const trial *typical, finding *out);

/* The medians over all pairs on `link`. Returns false if memory has run out. */
bool trials_typical(const diagnosis *all, const char *link, trial *typical);

/* Returns the exit status. */
int diagnosis_print(const diagnosis *all, bool as_json);

static inline const trial *diagnosis_trial(const diagnosis *all, int from, int to)
{
    return &all->trials[(size_t)from * (size_t)all->size + (size_t)to];
}

#endif
