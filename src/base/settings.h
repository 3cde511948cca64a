/* The settings of one rank, and the one table that names, parses and describes them. */
#ifndef CV_BASE_SETTINGS_H
#define CV_BASE_SETTINGS_H

#include <stdbool.h>

#include "base/error.h"
#include "base/log.h"
#include "base/time.h"

#define CV_MAX_RANKS 65536
#define CV_JOB_CAPACITY 128
#define CV_HOST_CAPACITY 256
#define CV_PATH_CAPACITY 4096
#define CV_ALGORITHM_CAPACITY 256
#define CV_DEVICES_CAPACITY 256

#define CV_SEGMENT_MIN ((size_t)64)
#define CV_SEGMENT_MAX CV_MIB

/* The least is twice the credit that a peer may keep back, which the sender counts as unread. */
#define CV_MAX_UNREAD_LEAST (512 * CV_KIB)
#define CV_MAX_UNREAD_MOST (CV_MIB * CV_MIB)

typedef enum cv_link_kind {
    CV_LINK_SHM,
    CV_LINK_TCP,
    CV_LINK_QUIC,
    CV_LINK_RDMA,
    CV_LINK_CUSTOM,
    CV_LINK_KINDS
} cv_link_kind;

#define CV_LINK_BIT(kind) (1U << (kind))
#define CV_ALL_LINKS (CV_LINK_BIT(CV_LINK_KINDS) - 1)
/* These carry no control, are not encrypted, and are set up over TCP or QUIC. */
#define CV_RIDING_LINKS (CV_LINK_BIT(CV_LINK_RDMA) | CV_LINK_BIT(CV_LINK_CUSTOM))
#define CV_PRIVATE_LINKS (CV_ALL_LINKS & ~CV_RIDING_LINKS)

/* "shm", "tcp", "quic" or "rdma". */
const char *cv_link_kind_name(cv_link_kind kind);

typedef enum cv_setting_id {
    CV_SETTING_SEED,
    CV_SETTING_SIZE,
    CV_SETTING_RANK,
    CV_SETTING_SEED_WAIT,
    CV_SETTING_JOIN,
    CV_SETTING_MIN_SIZE,
    CV_SETTING_MAX_SIZE,
    CV_SETTING_PORT,
    CV_SETTING_ADVERTISE,
    CV_SETTING_INTERFACE,
    CV_SETTING_TOPOLOGY,
    CV_SETTING_JOB,
    CV_SETTING_KEY,
    CV_SETTING_KEY_FILE,
    CV_SETTING_CERT_FILE,
    CV_SETTING_CERT_KEY_FILE,
    CV_SETTING_CA_FILE,
    CV_SETTING_LINKS,
    CV_SETTING_ENCRYPT,
    CV_SETTING_RDMA_DEVICES,
    CV_SETTING_RDMA_FILE,
    CV_SETTING_RDMA_RING,
    CV_SETTING_TIMEOUT,
    CV_SETTING_LATE_TIMEOUT,
    CV_SETTING_DEAD_AFTER,
    CV_SETTING_QUORUM,
    CV_SETTING_ON_LOSS,
    CV_SETTING_REPRODUCIBLE,
    CV_SETTING_ALGORITHM,
    CV_SETTING_SEGMENT,
    CV_SETTING_MAX_UNREAD,
    CV_SETTING_NCCL,
    CV_SETTING_TRACE,
    CV_SETTING_LOG,
    CV_SETTINGS
} cv_setting_id;

typedef enum cv_origin {
    CV_FROM_DEFAULT,
    CV_FROM_ENVIRONMENT,
    CV_FROM_OPTIONS
} cv_origin;

typedef struct cv_host_port {
    char host[CV_HOST_CAPACITY]; /* a name or a numeric address, without brackets; "" if unset */
    uint16_t port;               /* 0 if none was given */
} cv_host_port;

#define CV_LIST_HOSTS 16

typedef struct cv_host_list {
    int count;
    cv_host_port at[CV_LIST_HOSTS];
} cv_host_list;

/* The values of these two cross the wire, and follow the words in their rows of the table. */
typedef enum cv_quorum_rule {
    CV_QUORUM_MAJORITY,
    CV_QUORUM_ANY
} cv_quorum_rule;

typedef enum cv_loss_policy {
    CV_ON_LOSS_REPORT,
    CV_ON_LOSS_RECOVER,
    CV_ON_LOSS_ABORT
} cv_loss_policy;

#define CV_MAX_DEGREE 64

/* These values cross the wire. */
typedef enum cv_shape {
    CV_SHAPE_MESH,
    CV_SHAPE_CIRCLE, /* each with its `degree` nearest; a ring has two */
    CV_SHAPE_HYPERCUBE
} cv_shape;

typedef struct cv_topology {
    uint8_t shape;
    uint8_t degree;
} cv_topology;

typedef struct cv_settings {
    cv_host_list seed;
    int size_from, size; /* the ends of a range, or the same number twice */
    int rank;
    cv_time seed_wait;
    cv_host_list join;
    int min_size, max_size;
    int port; /* 0: the seed's on rank 0, else any */
    cv_host_port advertise;
    char interface[CV_HOST_CAPACITY]; /* interpreted by api/network.c */
    cv_topology topology;
    char job[CV_JOB_CAPACITY];
    char key[COVEY_KEY_CAPACITY];
    char key_file[CV_PATH_CAPACITY];
    char cert_file[CV_PATH_CAPACITY], cert_key_file[CV_PATH_CAPACITY], ca_file[CV_PATH_CAPACITY];
    unsigned links; /* CV_LINK_BITs */
    bool encrypt;
    char rdma_devices[CV_DEVICES_CAPACITY]; /* interpreted by link/rdma/ */
    char rdma_file[CV_PATH_CAPACITY];
    bool rdma_ring;
    cv_time timeout;      /* 0: none */
    cv_time late_timeout; /* 0: none */
    cv_time dead_after;
    int quorum;  /* a cv_quorum_rule */
    int on_loss; /* a cv_loss_policy */
    bool reproducible;
    char algorithm[CV_ALGORITHM_CAPACITY]; /* interpreted by coll/ */
    size_t segment;
    size_t max_unread; /* 0: none */
    bool nccl;
    char trace[CV_PATH_CAPACITY];
    covey_log_level log;

    cv_origin origin[CV_SETTINGS];
} cv_settings;

/* All defaults: rank 0 of 1. */
void cv_settings_init(cv_settings *settings);

/* Sets one by name, as from the options; a NULL value restores the default. */
CV_MUST_USE covey_status cv_settings_set(cv_settings *settings, const char *name, const char *value,
                                         cv_error *error);

/*
 * Takes what the options left unset from `environment` ("NAME=value" strings, then NULL), and works
 * out the defaults that depend on other settings. Warns of unknown COVEY_ variables through `log`,
 * whose level it sets first.
 */
CV_MUST_USE covey_status cv_settings_load(cv_settings *settings, char *const *environment,
                                          cv_log *log, cv_error *error);

static inline bool cv_settings_has(const cv_settings *settings, cv_setting_id id)
{
    return settings->origin[id] != CV_FROM_DEFAULT;
}

/* Whether this process leaves its rank to the seeds, and founds or joins the job as they say. */
static inline bool cv_settings_want_rank(const cv_settings *settings)
{
    /* A size of 1 means a process that works alone, unless the rest says that its job may grow. */
    bool has_company = settings->size > 1 || settings->seed.count > 1 ||
                       (cv_settings_has(settings, CV_SETTING_MAX_SIZE) && settings->max_size > 1);
    return has_company && cv_settings_has(settings, CV_SETTING_SEED) &&
           !cv_settings_has(settings, CV_SETTING_RANK) &&
           !cv_settings_has(settings, CV_SETTING_JOIN);
}

/* The table's row for `index`, or NULL past its end. */
const covey_setting *cv_setting_at(size_t index);

#endif
