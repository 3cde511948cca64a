#include "launch/launchers.h"

#include <limits.h>
#include <stdio.h>

#include "base/hash.h"
#include "os/stream.h"

/* ---- The readers ----------------------------------------------------------------------------- */

static covey_status read_rank_and_size(cv_environment environment, const char *rank,
                                       const char *size, cv_launch *place, cv_error *error)
{
    CV_TRY(cv_variable_integer(environment, size, 1, CV_MAX_RANKS, &place->size, error));
    return cv_variable_integer(environment, rank, 0, place->size - 1, &place->rank, error);
}

static bool all_are_here(cv_environment environment, const char *local_size, int size)
{
    int count;
    cv_error unset;
    return cv_variable_integer(environment, local_size, size, size, &count, &unset) == COVEY_OK;
}

/* For an id that may be long, or hold anything. */
static unsigned long long digest(const char *id)
{
    return id ? cv_hash_bytes(0, id, strlen(id)) : 0;
}

/* The launcher's own store holds MASTER_PORT, which therefore tells jobs apart. */
static covey_status read_torchrun(cv_environment environment, cv_launch *place, cv_error *error)
{
    int port;
    CV_TRY(read_rank_and_size(environment, "RANK", "WORLD_SIZE", place, error));
    CV_TRY(cv_variable_integer(environment, "MASTER_PORT", 0, UINT16_MAX, &port, error));
    snprintf(place->job, sizeof place->job, "torchrun-%d-%llx", port,
             digest(cv_variable(environment, "TORCHELASTIC_RUN_ID")));
    if (all_are_here(environment, "LOCAL_WORLD_SIZE", place->size))
        place->venue = CV_MEET_ON_HOST;
    return cv_launch_set_seed(place, cv_span_of(cv_variable(environment, "MASTER_ADDR")),
                              cv_port_for_job((uint64_t)port), "MASTER_ADDR", error);
}

static covey_status read_open_mpi(cv_environment environment, cv_launch *place, cv_error *error)
{
    CV_TRY(read_rank_and_size(environment, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", place,
                              error));
    const char *id = cv_variable(environment, "PMIX_NAMESPACE");
    if (!id) {
        place->venue = CV_MEET_NOWHERE;
        place->why_no_seed = "it offers no PMIx server";
        return COVEY_OK;
    }
    snprintf(place->job, sizeof place->job, "mpirun-%llx", digest(id));
    bool is_local = all_are_here(environment, "OMPI_COMM_WORLD_LOCAL_SIZE", place->size);
    place->venue = is_local ? CV_MEET_ON_HOST : CV_MEET_BY_PMIX;
    place->pmix_folder = cv_variable(environment, "OMPI_LIBDIR_LOC");
    return COVEY_OK;
}

/* A process can use PMI only once, so that is left to an MPI library where it can be. */
static covey_status read_mpich(cv_environment environment, cv_launch *place, cv_error *error)
{
    CV_TRY(read_rank_and_size(environment, "PMI_RANK", "PMI_SIZE", place, error));
    uint32_t proxy = 0;
    if (cv_variable_integer(environment, "PMI_FD", 0, INT_MAX, &place->pmi_fd, error) == COVEY_OK)
        proxy = cv_stream_peer_pid(place->pmi_fd);
    if (proxy == 0) {
        place->venue = CV_MEET_NOWHERE;
        place->why_no_seed = "PMI_FD does not name an open socket";
    } else if (all_are_here(environment, "MPI_LOCALNRANKS", place->size)) {
        place->venue = CV_MEET_ON_HOST;
        snprintf(place->job, sizeof place->job, "mpiexec-%u", proxy);
    } else {
        place->venue = CV_MEET_BY_PMI;
    }
    return COVEY_OK;
}

static covey_status read_kubernetes(cv_environment environment, cv_launch *place, cv_error *error)
{
    place->venue = CV_MEET_NOWHERE;
    place->why_no_seed = "a pod is told only its index";
    return cv_variable_integer(environment, "JOB_COMPLETION_INDEX", 0, CV_MAX_RANKS - 1,
                               &place->rank, error);
}

/* ---- Which one ------------------------------------------------------------------------------- */

typedef struct launcher {
    const char *name;
    const char *signs[3]; /* variables that are all set under it */
    covey_status (*read)(cv_environment environment, cv_launch *place, cv_error *error);
} launcher;

/* Each may be started by those below it, whose variables its ranks then inherit. */
static const launcher launchers[] = {
    {"torchrun", {"RANK", "WORLD_SIZE", "MASTER_ADDR"}, read_torchrun},
    {"mlx.launch", {"MLX_RANK"}, cv_mlx_read},
    {"mlx.launch", {"JACCL_RANK"}, cv_mlx_read},
    {"Open MPI's mpirun", {"OMPI_COMM_WORLD_RANK"}, read_open_mpi},
    {"MPICH's mpiexec", {"PMI_RANK", "MPI_LOCALNRANKS"}, read_mpich},
    {"Slurm", {"SLURM_PROCID", "SLURM_STEP_ID"}, cv_slurm_read},
    {"a launcher with PMI", {"PMI_RANK", "PMI_FD"}, read_mpich},
    {"a Kubernetes Indexed Job", {"JOB_COMPLETION_INDEX"}, read_kubernetes},
};

/* A batch script and the shell of salloc are no tasks: their step ids are just below 2^32. */
static bool is_slurm_shell(cv_environment environment)
{
    const char *step = cv_variable(environment, "SLURM_STEP_ID");
    return step[0] == '-' || strncmp(step, "42949672", strlen("42949672")) == 0;
}

static bool is_under(const launcher *candidate, cv_environment environment)
{
    for (size_t i = 0; i < CV_COUNT_OF(candidate->signs) && candidate->signs[i]; i++) {
        if (!cv_variable(environment, candidate->signs[i]))
            return false;
    }
    return candidate->read != cv_slurm_read || !is_slurm_shell(environment);
}

static const launcher *find_innermost(cv_environment environment)
{
    for (size_t i = 0; i < CV_COUNT_OF(launchers); i++) {
        if (is_under(&launchers[i], environment))
            return &launchers[i];
    }
    return NULL;
}

/* ---- The settings ---------------------------------------------------------------------------- */

static bool needs_no_launcher(const cv_settings *settings)
{
    /* A range or a list asks for assigned ranks. */
    if (cv_settings_has(settings, CV_SETTING_JOIN) || settings->size_from < settings->size ||
        settings->seed.count > 1)
        return true;
    if (!cv_settings_has(settings, CV_SETTING_SIZE))
        return false;
    return settings->size == 1 || (cv_settings_has(settings, CV_SETTING_RANK) &&
                                   cv_settings_has(settings, CV_SETTING_SEED));
}

/* Whether the setting was free to take the launcher's value. */
static bool claim(cv_settings *settings, cv_setting_id id)
{
    if (cv_settings_has(settings, id))
        return false;
    settings->origin[id] = CV_FROM_ENVIRONMENT;
    return true;
}

static covey_status choose_venue(cv_settings *settings, cv_launch *place, cv_error *error)
{
    if (settings->size == 1 || cv_settings_has(settings, CV_SETTING_SEED)) {
        place->venue = CV_MEET_AT_SEED;
    } else if (place->venue == CV_MEET_NOWHERE) {
        return cv_fail(error, COVEY_ERR_CONFIG,
                       "%s, so set COVEY_SEED to rank 0's host and a free port, such as "
                       "node-a:7420, on every rank",
                       place->why_no_seed);
    } else if (place->venue == CV_MEET_AT_SEED && claim(settings, CV_SETTING_SEED)) {
        settings->seed = (cv_host_list){1, {place->seed}};
        if (settings->port)
            settings->seed.at[0].port = (uint16_t)settings->port;
    }
    return COVEY_OK;
}

static covey_status adopt(cv_settings *settings, cv_launch *place, cv_error *error)
{
    if (place->size == 0 && !cv_settings_has(settings, CV_SETTING_SIZE)) {
        return cv_fail(error, COVEY_ERR_CONFIG,
                       "%s, so set COVEY_SIZE to the number of ranks and COVEY_SEED to rank 0's "
                       "host:port; or COVEY_SIZE=1 for a process that works alone",
                       place->why_no_seed);
    }
    if (claim(settings, CV_SETTING_SIZE))
        settings->size_from = settings->size = place->size;
    if (place->size != 0 && settings->size != place->size) {
        place->venue = CV_MEET_AT_SEED; /* the user describes some other job */
        return COVEY_OK;
    }
    if (claim(settings, CV_SETTING_RANK))
        settings->rank = place->rank;
    if (place->job[0] && claim(settings, CV_SETTING_JOB))
        memcpy(settings->job, place->job, sizeof settings->job);
    if (place->rdma_ring && claim(settings, CV_SETTING_RDMA_RING))
        settings->rdma_ring = true;
    if (place->rdma_file && !cv_settings_has(settings, CV_SETTING_RDMA_FILE))
        CV_TRY(cv_settings_set(settings, "rdma_file", place->rdma_file, error));
    return choose_venue(settings, place, error);
}

covey_status cv_launchers_place(cv_settings *settings, cv_environment environment, cv_launch *place,
                                cv_error *error)
{
    *place = (cv_launch){.venue = CV_MEET_AT_SEED};
    const launcher *found = needs_no_launcher(settings) ? NULL : find_innermost(environment);
    if (!found)
        return COVEY_OK;
    place->launcher = found->name;
    if (found->read(environment, place, error) == COVEY_OK &&
        adopt(settings, place, error) == COVEY_OK)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_CONFIG, "under %s: %s", found->name, error->text);
}
