/* What stands behind the fake fabric's handles. One lock guards all of it. */
#ifndef TESTS_FABRIC_OBJECTS_H
#define TESTS_FABRIC_OBJECTS_H

#include <infiniband/verbs.h>

#include "base/list.h"
#include "fake_fabric.h"

#define FRAME 4096
#define MOST_DEVICES 256
#define IPV4_GID 2 /* not first, so that a user has to look for it */
#define ROUTED_GID 3

typedef struct fake_device {
    struct ibv_device base;
    fake_kind kind;
    fake_traits traits;
    fake_counts counts;
    struct fake_device *far; /* the other end of its cable */
    bool known_down;         /* a query has said so */
    uint64_t random;
    uint32_t last_pair, last_key;
    int pair_count, region_count;
    cv_list pairs, regions;
} fake_device;

typedef struct fake_domain {
    struct ibv_pd base;
    int users;
} fake_domain;

typedef struct fake_region {
    struct ibv_mr base;
    cv_list node;
    int access;
} fake_region;

typedef struct fake_channel {
    struct ibv_comp_channel base;
    cv_list notified;
} fake_channel;

typedef struct fake_completions {
    struct ibv_cq base;
    cv_list node; /* in its channel */
    bool armed;
    int users, unacknowledged, first, count;
    struct ibv_wc ring[];
} fake_completions;

typedef struct fake_request {
    uint64_t id;
    struct ibv_sge piece;
    bool writes, signalled, found_unready;
    uint64_t address;
    uint32_t key;
} fake_request;

typedef struct fake_line {
    fake_request *ring;
    unsigned depth, first, count;
    unsigned used; /* of the depth: frames on Thunderbolt, else requests */
} fake_line;

typedef struct fake_pair {
    struct ibv_qp base;
    cv_list node;
    struct ibv_qp_cap granted;
    int access;
    fake_device *aim; /* whose address it was given */
    uint32_t far_number, send_sequence, receive_sequence;
    int mtu;
    fake_line sends, receives;
} fake_pair;

static inline fake_device *device_of(const struct ibv_context *context)
{
    return (fake_device *)context->device;
}

void fabric_lock(void);
void fabric_unlock(void);

/* Records a breach unless the rule holds, and returns whether it does. */
bool fabric_require(bool holds, const fake_device *device, const char *rule);

/* NULL if no device has that address. */
fake_device *fabric_addressee(const fake_device *from, const struct ibv_ah_attr *address);

/* Moves whatever may now move from this device. */
void fabric_pump(fake_device *device);
void fabric_pull(fake_device *device);

int fabric_post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused);
int fabric_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused);
int fabric_poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *done);
int fabric_req_notify_cq(struct ibv_cq *cq, int solicited_only);

#endif
