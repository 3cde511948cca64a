/* A task of srun. */
#include <limits.h>
#include <stdio.h>

#include "launch/launch.h"

#define NODE_LIST "SLURM_STEP_NODELIST"

/* Keeps steps of one job, and jobs with neighbouring numbers, on different ports. */
#define STEP_STRIDE 1009

static bool append(char host[CV_HOST_CAPACITY], cv_span part)
{
    size_t used = strlen(host);
    if (used + part.length >= CV_HOST_CAPACITY)
        return false;
    cv_span_copy(part, host + used);
    return true;
}

/* The first name in a list such as "gpu[01-04,07],rack[1-2]n[3,5]", and whether it has others. */
static bool first_host(cv_span list, char host[CV_HOST_CAPACITY], bool *has_others)
{
    host[0] = '\0';
    *has_others = false;
    while (append(host, cv_span_take_until(&list, "[],"))) {
        if (!cv_span_take(&list, "[")) {
            *has_others |= list.length > 0;
            return list.length == 0 || list.at[0] == ',';
        }
        cv_span number = cv_span_take_while(&list, "0123456789");
        *has_others |= cv_span_take_while(&list, "0123456789-,").length > 0;
        if (number.length == 0 || !append(host, number) || !cv_span_take(&list, "]"))
            return false;
    }
    return false;
}

covey_status cv_slurm_read(cv_environment environment, cv_launch *place, cv_error *error)
{
    /* SLURM_NTASKS may be the allocation's, where a step takes only part of that. */
    bool has_own_count = cv_variable(environment, "SLURM_STEP_NUM_TASKS");
    int job, step;
    CV_TRY(cv_variable_integer(environment, has_own_count ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS",
                               1, CV_MAX_RANKS, &place->size, error));
    CV_TRY(
        cv_variable_integer(environment, "SLURM_PROCID", 0, place->size - 1, &place->rank, error));
    CV_TRY(cv_variable_integer(environment, "SLURM_JOB_ID", 0, INT_MAX, &job, error));
    CV_TRY(cv_variable_integer(environment, "SLURM_STEP_ID", 0, INT_MAX, &step, error));
    snprintf(place->job, sizeof place->job, "slurm-%d.%d", job, step);

    const char *list = cv_variable(environment, NODE_LIST);
    if (!list) {
        place->venue = CV_MEET_NOWHERE;
        place->why_no_seed = NODE_LIST " is not set";
        return COVEY_OK;
    }
    char host[CV_HOST_CAPACITY];
    bool has_others;
    if (!first_host(cv_span_trim(cv_span_of(list)), host, &has_others)) {
        return cv_fail(error, COVEY_ERR_CONFIG,
                       "bad value \"%s\" in " NODE_LIST ": expected a list such as gpu[01-04,07]",
                       cv_span_excerpt(cv_span_of(list)).text);
    }
    place->venue = has_others ? CV_MEET_AT_SEED : CV_MEET_ON_HOST;
    int port = cv_port_for_job((uint64_t)job + (uint64_t)step * STEP_STRIDE);
    return cv_launch_set_seed(place, cv_span_of(host), port, NODE_LIST, error);
}
