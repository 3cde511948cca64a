/*
 * One communicator's fabric on this host, such as an NCCL communicator, and the device memory that
 * it works in. It never touches a caller's buffers, so a request need not wait for it to close.
 *
 * A thread of its own makes every call on it, since any may be slow. That thread carries out
 * numbered tasks in order: it prepares, it opens, and then it exchanges. The functions here are
 * called under the job's lock, and never wait for it.
 */
#ifndef CV_DEVICE_FABRIC_H
#define CV_DEVICE_FABRIC_H

#include "device/device.h"

#define CV_FABRIC_SEATS 64
#define CV_FABRIC_ORDERS 8

/* The numbers of the first two tasks. */
enum {
    CV_FABRIC_PREPARED = 1,
    CV_FABRIC_OPENED = 2
};

/* The sends and receives of one exchange. */
typedef struct cv_order {
    size_t count;
    covey_move moves[3 * CV_FABRIC_SEATS];
} cv_order;

typedef struct cv_fabric cv_fabric;

/* Starts to prepare. With one seat, there is only the memory. */
CV_MUST_USE covey_status cv_fabric_start(cv_device *device, int seats, int seat, size_t bytes,
                                         cv_fabric **fabric, cv_error *error);

/* Once it is prepared. Seat 0 then finds the ticket there, and the others put it there. */
uint8_t *cv_fabric_memory(const cv_fabric *fabric);
uint8_t *cv_fabric_ticket(cv_fabric *fabric);
void cv_fabric_open(cv_fabric *fabric);

/* Room for an order, which outlasts any request. `index` is below CV_FABRIC_ORDERS. */
cv_order *cv_fabric_order(cv_fabric *fabric, size_t index);

/* Returns the task's number. The order must be left alone until it is done. */
uint64_t cv_fabric_exchange(cv_fabric *fabric, const cv_order *order);

CV_MUST_USE covey_status cv_fabric_poll(cv_fabric *fabric, uint64_t task, bool *done,
                                        cv_error *error);

/* Abandons its tasks. Its thread closes and frees it. NULL is a no-op. */
void cv_fabric_close(cv_fabric *fabric);

#endif
