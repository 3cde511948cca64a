/* The verbs library, loaded at run time. Posting and polling are inline in its header, and reach
 * the driver through the device's context. Any thread may call these. */
#ifndef CV_LINK_RDMA_VERBS_H
#define CV_LINK_RDMA_VERBS_H

#include <infiniband/verbs.h>

#include "base/error.h"

/* The newer calls are declared by their shape, because Apple's header may lack them. */
typedef struct cv_gid_entry {
    union ibv_gid gid;
    uint32_t index, port, type, interface;
} cv_gid_entry;

#define CV_GID_ROCE_V2 2

typedef struct cv_verbs {
    void *library;
    struct ibv_device **(*get_device_list)(int *);
    void (*free_device_list)(struct ibv_device **);
    const char *(*get_device_name)(struct ibv_device *);
    struct ibv_context *(*open_device)(struct ibv_device *);
    int (*close_device)(struct ibv_context *);
    int (*query_device)(struct ibv_context *, struct ibv_device_attr *);
    int (*query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *);
    int (*query_gid)(struct ibv_context *, uint8_t, int, union ibv_gid *);
    struct ibv_pd *(*alloc_pd)(struct ibv_context *);
    int (*dealloc_pd)(struct ibv_pd *);
    struct ibv_mr *(*reg_mr)(struct ibv_pd *, void *, size_t, int);
    int (*dereg_mr)(struct ibv_mr *);
    struct ibv_cq *(*create_cq)(struct ibv_context *, int, void *, struct ibv_comp_channel *, int);
    int (*destroy_cq)(struct ibv_cq *);
    struct ibv_qp *(*create_qp)(struct ibv_pd *, struct ibv_qp_init_attr *);
    int (*modify_qp)(struct ibv_qp *, struct ibv_qp_attr *, int);
    int (*query_qp)(struct ibv_qp *, struct ibv_qp_attr *, int, struct ibv_qp_init_attr *);
    int (*destroy_qp)(struct ibv_qp *);

    /* These may be NULL. The first four come together. */
    struct ibv_comp_channel *(*create_comp_channel)(struct ibv_context *);
    int (*destroy_comp_channel)(struct ibv_comp_channel *);
    int (*get_cq_event)(struct ibv_comp_channel *, struct ibv_cq **, void **);
    void (*ack_cq_events)(struct ibv_cq *, unsigned);
    const char *(*wc_status_str)(enum ibv_wc_status);
    int (*query_gid_ex)(struct ibv_context *, uint32_t, uint32_t, cv_gid_entry *, uint32_t, size_t);
    struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int);

    struct ibv_device **devices;
    int device_count; /* at least 1 */
} cv_verbs;

/* Loads it and lists the devices. With no library or no device, it fails and gives the cure. */
CV_MUST_USE covey_status cv_verbs_open(cv_verbs *verbs, cv_error *error);

/* Whether or not it opened. */
void cv_verbs_close(cv_verbs *verbs);

#endif
