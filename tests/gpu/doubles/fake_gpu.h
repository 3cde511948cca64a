/*
 * A test double: GPUs that exist only in this process. Any access to their memory by the processor
 * faults. Queued work is done at the last moment: when it is due, and somebody asks about its own
 * stream. What a real device would let pass in silence, such as a copy to freed memory, aborts.
 */
#ifndef TESTS_GPU_DOUBLES_FAKE_GPU_H
#define TESTS_GPU_DOUBLES_FAKE_GPU_H

#include <stdatomic.h>
#include <stdbool.h>

#include "covey.h"

#define FAKE_GPUS 16

/* What fake_owner gives for memory of the host. */
#define FAKE_PINNED (-1)
#define FAKE_PAGEABLE (-2)

typedef struct fake_world {
    /* For tests to set. */
    atomic_bool in_reach; /* new memory does not fault, so that a fake network card can use it */
    atomic_long bytes_per_second;        /* between host and device, each way; 0: no limit */
    atomic_long largest_allocation;      /* on a device; 0: no limit */
    atomic_bool broken[FAKE_GPUS];       /* its events report a fault */
    atomic_bool stores_stall[FAKE_GPUS]; /* Covey's copies from the host do not end */
    atomic_bool hesitates;     /* every other event of Covey's is found reached one query late */
    atomic_bool fabric_stalls; /* no exchange moves */
    atomic_bool fabric_fails;  /* every fabric reports a fault */
    atomic_int driver_version, nccl_version; /* 0: the headers' */
    atomic_bool old_compiler;                /* the driver refuses the kernels */
    _Atomic(struct fake_stream *) captured;  /* into a graph, in the global mode */
    atomic_bool captured_blocks;             /* the default stream waits for that one */
    atomic_int events_refused;               /* the driver lacks memory for this many more */

    /* For tests to read. */
    atomic_long objects; /* that have been made and not yet given back */
    atomic_long pinned_bytes, pageable_copies;
    atomic_long fetched[FAKE_GPUS]; /* bytes that Covey has copied to the host */
    atomic_long stored[FAKE_GPUS];  /* and from it */
    atomic_long unfinished;         /* work on Covey's streams */
    atomic_long fabrics_opened, fabrics_closed, exchanges;
    atomic_uint heard_from[FAKE_GPUS]; /* through a fabric: a bit for each GPU */
} fake_world;

extern fake_world fake;

_Noreturn void fake_misuse(const char *what);

/* A calloc that does not fail. */
void *fake_make(size_t bytes);

/* The test adapter. */
covey_device fake_adapter(int gpu);

/* With FAKE_PINNED for `gpu`, pinned memory. As on a real device, allocations may be neighbours. */
void *fake_allocate(int gpu, size_t bytes);
void fake_release(void *data);
int fake_owner(const void *data);

typedef struct fake_stream fake_stream;
typedef struct fake_event fake_event;

/* For Covey. A program has each GPU's default stream, which is slower. */
fake_stream *fake_stream_create(int gpu);
void fake_stream_destroy(fake_stream *stream);
fake_stream *fake_default_stream(int gpu);
fake_stream *fake_side_stream(int gpu);
int fake_stream_gpu(const fake_stream *stream);

/* While it is held, it does nothing. */
void fake_stream_hold(fake_stream *stream, bool held);
bool fake_stream_is_idle(fake_stream *stream);

/* Returns false unless each end lies within one allocation, or in pageable memory. */
bool fake_copy(fake_stream *stream, void *to, const void *from, size_t bytes);
void fake_reduce(fake_stream *stream, covey_dtype dtype, covey_op op, void *total,
                 const void *operand, size_t count);
void fake_divide(fake_stream *stream, covey_dtype dtype, void *data, size_t count, int ranks);

/* Work that lasts until `is_done`, which runs under the doubles' lock, says so. */
void fake_await(fake_stream *stream, bool (*is_done)(void *context), void *context);

fake_event *fake_event_create(void);
void fake_event_record(fake_event *event, fake_stream *stream);
bool fake_event_is_reached(fake_event *event);
bool fake_event_is_broken(const fake_event *event);
void fake_event_destroy(fake_event *event);

/* For the other doubles: the lock, and under it, where a device's bytes really are. */
void fake_lock(void);
void fake_unlock(void);
uint8_t *fake_backing(const void *data, size_t bytes);

/* ---- Fabrics --------------------------------------------------------------------------------- */

typedef struct fake_seat fake_seat;

void fake_ticket(void *ticket);
fake_seat *fake_seat_take(const void *ticket, int seats, int seat, int gpu);
bool fake_seats_are_full(fake_seat *seat);

/* A send waits for its receive, for ever if need be. One exchange at a time. */
void fake_exchange(fake_seat *seat, fake_stream *stream, const covey_move *moves, size_t count);

/* Ends its exchange, if it has one. */
void fake_seat_abort(fake_seat *seat);

#endif
