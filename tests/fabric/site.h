/* Machines on the fake fabric, and jobs on them. The ranks all live in the test's process. */
#ifndef TESTS_FABRIC_SITE_H
#define TESTS_FABRIC_SITE_H

#include "api/job.h"
#include "fabric/emulator/fake_fabric.h"
#include "link/rig.h"

typedef enum shape {
    MESH, /* of Thunderbolt cables */
    RING,
    ROCE, /* each rank has ports on one switch */
    INFINIBAND
} shape;

typedef struct site {
    shape shape;
    int size, cables;
    char file[64]; /* the device file */
} site;

typedef struct device_name {
    char text[32];
} device_name;

/* Replaces the fabric. There is one site at a time. */
void site_build(site plan);

/* A cmocka teardown: fails on any breach of the fabric's rules, and on any object that is left. */
int site_check(void **state);

/* A rank's device for one cable. On a switch, `peer` makes no difference. */
device_name site_device(int rank, int peer, int cable);
bool site_joins(int rank, int peer);

/* `links` is "rdma" unless `settings` say otherwise. The second gives what each rank met with. */
job site_job(const char *settings);
void site_try_job(const char *settings, job *team, outcome outcomes[MOST_RANKS]);

/* For a test that changes the recipe, or forms only some ranks. It lasts until the next. */
recipe site_recipe(const char *settings);

/* The settings of a coordinator on a free loopback port, which stays reserved until the next. */
const char *site_seed(uint16_t *port);

/* What the last job's ranks have logged. */
const char *site_log(void);

/* For a link_row. */
covey_status site_ride(const cv_link_config *config, cv_link *carrier, int number, cv_link **link,
                       cv_error *error);

/* Each checks every element on every rank. */
void check_allreduce(const job *team, size_t bytes);
void check_alltoall(const job *team, size_t bytes_per_rank);
void check_message(const job *team, int from, int to, size_t bytes);

/* Returns when large transfers between every cabled pair go by `link`. */
void await_link(const job *team, const char *link);
void await_link_between(const job *team, int rank, int peer, const char *link);

/* Returns when no rank is dialling. Until then, a try that is under way may yet register memory,
 * or take a lane over. */
void await_dials(const job *team);

#endif
