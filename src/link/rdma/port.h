/* One port of one device: its state, its address, and what all of a link's pipes share on it. */
#ifndef CV_LINK_RDMA_PORT_H
#define CV_LINK_RDMA_PORT_H

#include "link/rdma/cabling.h"
#include "link/rdma/verbs.h"
#include "os/poller.h"

#define CV_ANY_GID (-1)

typedef struct cv_port {
    const cv_verbs *verbs;
    cv_device_name name;
    uint8_t number;
    int wanted_gid;
    struct ibv_context *context;

    /* As of the last inspection. */
    struct ibv_port_attr state;
    int gid_index;
    union ibv_gid gid;
    cv_time inspected;

    /* The link's. Both last as long as it does: a Mac may never give a leaked domain back. */
    struct ibv_pd *domain;
    struct ibv_comp_channel *channel; /* NULL where completions have to be polled for */
    cv_watch watch;

    /* What its rails hold. */
    int pairs;
    size_t pooled; /* registered bytes */
    cv_time warned_at;
} cv_port;

/* A device or port that is not there is COVEY_ERR_CONFIG. Closing is safe in any case. */
CV_MUST_USE covey_status cv_port_open(cv_port *port, const cv_verbs *verbs, const char *name,
                                      int number, int gid, cv_error *error);
void cv_port_close(cv_port *port);

/* How many ports the device at `index` of the list has; 1 if it will not say. */
int cv_port_count(const cv_verbs *verbs, int index);

/* Reads its state and picks its GID. If it cannot be used, the error gives the cure. */
CV_MUST_USE covey_status cv_port_inspect(cv_port *port, cv_error *error);

/* The same, and gives it a protection domain. */
CV_MUST_USE covey_status cv_port_prepare(cv_port *port, cv_error *error);

bool cv_port_is_active(cv_port *port);
bool cv_port_is_thunderbolt(const cv_port *port);

/* Whether packets are addressed by LID, as on InfiniBand, rather than by GID. */
bool cv_port_uses_lids(const cv_port *port);

#endif
