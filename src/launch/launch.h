/* What another launcher says about this process, and the helpers with which its readers find out.
 */
#ifndef CV_LAUNCH_LAUNCH_H
#define CV_LAUNCH_LAUNCH_H

#include "base/settings.h"
#include "base/span.h"

/* How the ranks meet, unless the user names a seed. */
typedef enum cv_venue {
    CV_MEET_AT_SEED,
    CV_MEET_ON_HOST, /* they are all on this one, so they need no port */
    CV_MEET_BY_PMI,
    CV_MEET_BY_PMIX,
    CV_MEET_NOWHERE /* the user must name a seed */
} cv_venue;

typedef struct cv_launch {
    const char *launcher; /* "Slurm" */
    int rank;
    int size;                  /* 0: the launcher does not say */
    char job[CV_JOB_CAPACITY]; /* "": likewise */
    cv_venue venue;
    cv_host_port seed;       /* CV_MEET_AT_SEED */
    int pmi_fd;              /* CV_MEET_BY_PMI */
    const char *pmix_folder; /* CV_MEET_BY_PMIX: where its library may be, or NULL */
    const char *why_no_seed; /* CV_MEET_NOWHERE: a clause */
    const char *rdma_file;
    bool rdma_ring;
} cv_launch;

/* "NAME=value" strings, then NULL. */
typedef char *const *cv_environment;

/* NULL if it is unset or empty. */
const char *cv_variable(cv_environment environment, const char *name);

CV_MUST_USE covey_status cv_variable_integer(cv_environment environment, const char *name,
                                             int least, int most, int *value, cv_error *error);

/* Takes an IPv6 address with or without brackets. `source` names where `host` came from. */
CV_MUST_USE covey_status cv_launch_set_seed(cv_launch *place, cv_span host, int port,
                                            const char *source, cv_error *error);

/* The readers that need a file of their own. */
CV_MUST_USE covey_status cv_slurm_read(cv_environment environment, cv_launch *place,
                                       cv_error *error);
CV_MUST_USE covey_status cv_mlx_read(cv_environment environment, cv_launch *place, cv_error *error);

/* A port for a job that its launcher knows by `number`, below the ephemeral ones and PyTorch's. */
static inline int cv_port_for_job(uint64_t number)
{
    return 20000 + (int)(number % 9000);
}

#endif
