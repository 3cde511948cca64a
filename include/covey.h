/*
 * Covey: collectives and messages between the processes of one job.
 *
 * This file is the whole public API, but for covey_link.h. Every call is thread-safe unless it says
 * otherwise. A call that fails returns a covey_status, and covey_last_error() then gives the cause
 * as a sentence. The library never exits, installs no signal handler and never writes to stdout.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef COVEY_H
#define COVEY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COVEY_VERSION "0.1.0"

#if defined(__GNUC__)
#define COVEY_API __attribute__((visibility("default")))
#else
#define COVEY_API
#endif

/** The version of the library that is loaded, which may be newer than COVEY_VERSION. */
COVEY_API const char *covey_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum covey_status {
    COVEY_OK = 0,
    COVEY_ERR_ARGUMENT = 1,  /**< An argument of this call is wrong. */
    COVEY_ERR_CONFIG = 2,    /**< A setting is wrong, or differs between ranks. */
    COVEY_ERR_AUTH = 3,      /**< A peer holds another key. */
    COVEY_ERR_TIMEOUT = 4,   /**< `timeout` or `late_timeout` ran out. */
    COVEY_ERR_PEER_LOST = 5, /**< A rank that the call needs has died, frozen or left. */
    COVEY_ERR_MISMATCH = 6,  /**< Ranks made different collective calls. */
    COVEY_ERR_TRUNCATED = 7, /**< A message was longer than the buffer that received it. */
    COVEY_ERR_ABORTED = 8,   /**< It was cancelled, or its communicator aborted or closed. */
    COVEY_ERR_NO_QUORUM = 9, /**< Too few ranks are in touch to go on. */
    COVEY_ERR_EVICTED = 10,  /**< The other ranks have given this one up. */
    COVEY_ERR_RESOURCE = 11, /**< Memory, descriptors or one of Covey's limits ran out. */
    COVEY_ERR_SYSTEM = 12,   /**< The operating system or a callback failed. */
    COVEY_ERR_REMOTE = 13,   /**< A remote call or access was refused, or its handler failed. */
    COVEY_LEFT = 14          /**< No failure: this rank has been let go, as was asked. */
} covey_status;

/** The constant's name, such as "COVEY_ERR_TIMEOUT". */
COVEY_API const char *covey_status_name(covey_status status);

/** The last failure on this thread, as a sentence; "" if none. Valid until the next failure. */
COVEY_API const char *covey_last_error(void);

/**
 * The rank that the last failure on this thread blames, or COVEY_NO_PEER. Here, and wherever an
 * error's text blames a rank, it has its number in the world communicator.
 */
COVEY_API int covey_last_error_rank(void);

/** Where a function of an adapter or a link says why it failed. */
typedef struct covey_why {
    char text[256];
} covey_why;

/* ---- Settings -------------------------------------------------------------------------------- */

/**
 * Settings for covey_init. What the options leave unset comes from the environment (COVEY_NAME),
 * then from the default. One options object must not be changed by two threads at once.
 */
typedef struct covey_options covey_options;

COVEY_API covey_status covey_options_create(covey_options **options);
COVEY_API void covey_options_destroy(covey_options *options);

/** Checks and copies `value`; NULL unsets. A bad name or value is COVEY_ERR_CONFIG. */
COVEY_API covey_status covey_options_set(covey_options *options, const char *name,
                                         const char *value);

/**
 * A blocking all-gather among the ranks: each gives `bytes` bytes at `mine`, and receives those of
 * every rank, in rank order, at `all`. Returns 0 on success. It must keep its own deadline: Covey
 * cannot cut it short, and only warns of a call that outlasts `timeout`.
 */
typedef int (*covey_allgather_fn)(void *context, const void *mine, void *all, size_t bytes);

/**
 * Forms the job through `allgather` in place of a seed; `rank` and `size` are still needed.
 * covey_init calls it a few times, on the calling thread, and never afterwards. The channel must
 * not be open to tampering, but it may be read: no secret crosses it. If no rank sets `key` or
 * `key_file`, the ranks agree on a fresh key.
 */
COVEY_API covey_status covey_options_set_allgather(covey_options *options,
                                                   covey_allgather_fn allgather, void *context);

typedef enum covey_log_level {
    COVEY_LOG_OFF = 0,
    COVEY_LOG_ERROR = 1,
    COVEY_LOG_WARN = 2,
    COVEY_LOG_INFO = 3,
    COVEY_LOG_DEBUG = 4
} covey_log_level;

/** Receives one line, without a newline, on any thread. It must not call Covey. */
typedef void (*covey_log_fn)(void *context, covey_log_level level, const char *line);

/** Sends the log to `log` in place of stderr. The `log` setting picks the level. */
COVEY_API covey_status covey_options_set_log(covey_options *options, covey_log_fn log,
                                             void *context);

/** One row of the settings table. The library owns it, and may add fields at its end. */
typedef struct covey_setting {
    const char *name;     /**< "dead_after" */
    const char *variable; /**< "COVEY_DEAD_AFTER" */
    const char *kind;     /**< What a value looks like: "duration" */
    const char *fallback; /**< The default, in words: "5s" */
    const char *meaning;
    int secret; /**< Non-zero if its value must not be shown. */
} covey_setting;

/** Row `index` of the settings table, or NULL past its end. */
COVEY_API const covey_setting *covey_setting_at(size_t index);

/* ---- Jobs ------------------------------------------------------------------------------------ */

/** A group of ranks that communicate. */
typedef struct covey_comm covey_comm;

/**
 * Forms a job, and returns when every rank has come. `options` may be NULL. With no `seed`, `size`
 * or all-gather callback, the job is a group of one.
 */
COVEY_API covey_status covey_init(const covey_options *options, covey_comm **world);

/**
 * Forms a job of `size` ranks inside this process, and puts rank i in `worlds[i]`. Drive each from
 * a thread of its own, or with requests, and close each. The settings that place a rank (`seed`,
 * `size`, `rank`, `port`, `advertise`) and any all-gather callback are ignored.
 */
COVEY_API covey_status covey_init_local(const covey_options *options, int size,
                                        covey_comm **worlds);

/**
 * Aborts the communicator's pending requests, which must still be waited for. Communicators close
 * in any order, and a close waits for no other rank to close, nor for a dead one. The last one of a
 * job delivers completed sends within `timeout`, waits for running callbacks and handlers, and
 * leaves the job; so they must not make that call themselves. NULL is a no-op.
 */
COVEY_API covey_status covey_close(covey_comm *comm);

/**
 * From any thread: everything pending or started later on `comm` and its descendants fails with
 * COVEY_ERR_ABORTED, on every rank. They must still be closed.
 */
COVEY_API covey_status covey_abort(covey_comm *comm);

/** This rank's number, and the number of ranks; -1 if `comm` is NULL. */
COVEY_API int covey_rank(const covey_comm *comm);
COVEY_API int covey_size(const covey_comm *comm);

/**
 * The link that carries large transfers to `peer`, or that will be tried first: "shm", "tcp",
 * "quic", "rdma", "custom", "relay" if other ranks pass them on, or "self" for this rank. NULL if
 * an argument is wrong.
 */
COVEY_API const char *covey_link_name(covey_comm *comm, int peer);

/* ---- Requests -------------------------------------------------------------------------------- */

/**
 * An operation in progress. Each operation takes a last argument `request`: with NULL it blocks;
 * otherwise it starts, and advances in the background. If starting fails, *request is NULL. The
 * buffers belong to Covey until the request ends; after that, however it ended, nothing uses them.
 */
typedef struct covey_request covey_request;

/** Waits for `request` to end, frees it, and returns its result. */
COVEY_API covey_status covey_wait(covey_request *request);

/** Never waits. If `request` has ended, sets *done, frees it and returns its result. */
COVEY_API covey_status covey_test(covey_request *request, int *done);

/** Waits for all, frees them and sets them to NULL. Returns the first failure in the array. */
COVEY_API covey_status covey_wait_all(covey_request **requests, size_t count);

/**
 * Waits for one to end, frees it, sets it to NULL and returns its result. NULL entries are skipped;
 * if there are no others, *index is `count`. The requests must be of one job.
 */
COVEY_API covey_status covey_wait_any(covey_request **requests, size_t count, size_t *index);

/**
 * As covey_wait_any, but frees nothing, and gives up after `seconds`, which may be 0: then *index
 * is `count`. Several threads may poll one request, if each polls it alone.
 */
COVEY_API covey_status covey_poll(covey_request *const *requests, size_t count, double seconds,
                                  size_t *index);

/**
 * Sets how long the calling thread's operations wait for their own end before they give a request,
 * and returns the last value, which is 0 at first. One that ends in that time returns its result,
 * and *request is NULL. So a caller that cannot block for long, as it has signals to handle, pays
 * for a request only when the call is slow.
 */
COVEY_API double covey_set_patience(double seconds);

/**
 * From any thread: ends `request` with COVEY_ERR_ABORTED unless it has ended already. It must still
 * be waited for. A cancelled receive leaves its message queued, unless that has begun to arrive:
 * then the receive runs to its end. A cancelled collective breaks its communicator.
 */
COVEY_API covey_status covey_cancel(covey_request *request);

/** After a failure, covey_last_error() gives the cause for as long as this runs. */
typedef void (*covey_done_fn)(void *context, covey_status status);

/**
 * Takes `request` over in place of a wait: `done` is called once, when it has ended, and it is then
 * freed. A job's callbacks run one at a time on a thread of Covey's, and may call Covey. If the job
 * has closed, `done` runs within this call. If this call fails, the request is still the caller's.
 */
COVEY_API covey_status covey_when_done(covey_request *request, covey_done_fn done, void *context);

/**
 * A descriptor for an outside event loop. It is readable once any request of the job has ended
 * since covey_event_clear: clear it, then test the requests. It belongs to the job.
 */
COVEY_API covey_status covey_event_fd(covey_comm *comm, int *fd);
COVEY_API covey_status covey_event_clear(covey_comm *comm);

/* ---- Collectives ----------------------------------------------------------------------------- */

typedef enum covey_dtype {
    COVEY_BOOL = 0, /**< One byte; any non-zero value is true, and a reduction gives 0 or 1. */
    COVEY_I8 = 1,
    COVEY_I16 = 2,
    COVEY_I32 = 3,
    COVEY_I64 = 4,
    COVEY_U8 = 5,
    COVEY_U16 = 6,
    COVEY_U32 = 7,
    COVEY_U64 = 8,
    COVEY_F16 = 9,
    COVEY_BF16 = 10,
    COVEY_F32 = 11,
    COVEY_F64 = 12,
    COVEY_C64 = 13 /**< Two 32-bit floats: real, then imaginary. */
} covey_dtype;

/**
 * Integers take every operation, and wrap. Floats take all but the bitwise three; their minimum
 * and maximum propagate NaN and order -0 below +0. COVEY_C64 takes SUM, PROD and AVG. COVEY_BOOL
 * takes all but AVG: SUM, MAX and BOR are "or"; PROD, MIN and BAND are "and".
 */
typedef enum covey_op {
    COVEY_SUM = 0,
    COVEY_PROD = 1,
    COVEY_MIN = 2,
    COVEY_MAX = 3,
    COVEY_AVG = 4, /**< The sum, in the type, divided by the size; integers round toward zero. */
    COVEY_BAND = 5,
    COVEY_BOR = 6,
    COVEY_BXOR = 7,
    COVEY_FIRST_USER_OP = 64, /**< The range that covey_define_op gives out. */
    COVEY_LAST_USER_OP = 255
} covey_op;

/** Bytes per element, or 0 if `dtype` is not a type. */
COVEY_API size_t covey_dtype_size(covey_dtype dtype);

/** Short names, such as "f32" and "sum"; NULL for a value that is not one. */
COVEY_API const char *covey_dtype_name(covey_dtype dtype);
COVEY_API const char *covey_op_name(covey_op op);

/*
 * Collectives on one communicator match in the order in which they were started. One that fails
 * breaks the communicator for all its ranks: later collectives fail at once with the first cause,
 * while messages between living ranks go on. One that is refused for its arguments breaks it too,
 * unless every rank refused it.
 */

/**
 * Reduces `count` elements over all ranks, and gives every rank the same bits. `send` == `recv`
 * works in place; otherwise they must not overlap. Neither needs any alignment. The order of the
 * reduction depends on the version, settings, count, type and placement, never on timing.
 */
COVEY_API covey_status covey_allreduce(covey_comm *comm, const void *send, void *recv, size_t count,
                                       covey_dtype dtype, covey_op op, covey_request **request);

/**
 * Ends on no rank before every rank has started it. With `nccl=on`, the devices of each host also
 * exchange a byte through their fabric, if every rank can; the first such barrier sets that up.
 */
COVEY_API covey_status covey_barrier(covey_comm *comm, covey_request **request);

COVEY_API covey_status covey_broadcast(covey_comm *comm, void *data, size_t count,
                                       covey_dtype dtype, int root, covey_request **request);

/** As covey_allreduce, but only `root` gets the result; elsewhere `recv` may be NULL. */
COVEY_API covey_status covey_reduce(covey_comm *comm, const void *send, void *recv, size_t count,
                                    covey_dtype dtype, covey_op op, int root,
                                    covey_request **request);

/**
 * Rank r gets the reduction over ranks 0 to r; COVEY_AVG divides by their number. The exclusive
 * scan stops at r - 1, and leaves rank 0's `recv` as it was.
 */
COVEY_API covey_status covey_scan(covey_comm *comm, const void *send, void *recv, size_t count,
                                  covey_dtype dtype, covey_op op, covey_request **request);
COVEY_API covey_status covey_exscan(covey_comm *comm, const void *send, void *recv, size_t count,
                                    covey_dtype dtype, covey_op op, covey_request **request);

/*
 * In the five below, a buffer that holds every rank's block has them in rank order. To work in
 * place, pass that buffer as both `send` and `recv`, or pass the rank's own block within it as the
 * other: either way the rank's own block is read from, or left in, its own position.
 */

/** `send` has a block of `count` for each rank, which gets the reduction of its blocks. */
COVEY_API covey_status covey_reduce_scatter(covey_comm *comm, const void *send, void *recv,
                                            size_t count, covey_dtype dtype, covey_op op,
                                            covey_request **request);
COVEY_API covey_status covey_allgather(covey_comm *comm, const void *send, void *recv,
                                       size_t count_per_rank, covey_dtype dtype,
                                       covey_request **request);
COVEY_API covey_status covey_alltoall(covey_comm *comm, const void *send, void *recv,
                                      size_t count_per_rank, covey_dtype dtype,
                                      covey_request **request);

/** Away from `root`, a gather's `recv` and a scatter's `send` may be NULL. */
COVEY_API covey_status covey_gather(covey_comm *comm, const void *send, void *recv,
                                    size_t count_per_rank, covey_dtype dtype, int root,
                                    covey_request **request);
COVEY_API covey_status covey_scatter(covey_comm *comm, const void *send, void *recv,
                                     size_t count_per_rank, covey_dtype dtype, int root,
                                     covey_request **request);

/*
 * The same with a count for each rank. Every rank passes the same `counts`. `offsets` says where
 * each block starts, in elements; NULL packs them in rank order. The arrays are copied.
 */
COVEY_API covey_status covey_reduce_scatterv(covey_comm *comm, const void *send, void *recv,
                                             const size_t *counts, covey_dtype dtype, covey_op op,
                                             covey_request **request);
COVEY_API covey_status covey_allgatherv(covey_comm *comm, const void *send, void *recv,
                                        const size_t *counts, const size_t *offsets,
                                        covey_dtype dtype, covey_request **request);
COVEY_API covey_status covey_gatherv(covey_comm *comm, const void *send, void *recv,
                                     const size_t *counts, const size_t *offsets, covey_dtype dtype,
                                     int root, covey_request **request);
COVEY_API covey_status covey_scatterv(covey_comm *comm, const void *send, void *recv,
                                      const size_t *counts, const size_t *offsets,
                                      covey_dtype dtype, int root, covey_request **request);

/** Here each rank has counts of its own: what it sends to a rank is what that one expects of it. */
COVEY_API covey_status covey_alltoallv(covey_comm *comm, const void *send,
                                       const size_t *send_counts, const size_t *send_offsets,
                                       void *recv, const size_t *recv_counts,
                                       const size_t *recv_offsets, covey_dtype dtype,
                                       covey_request **request);

/**
 * out[i] = a[i] op b[i] for `count` elements, where `a` comes from lower ranks than `b`. `out` may
 * be `a` or `b`, and none need be aligned. It runs on any thread, and must not block or call Covey.
 */
typedef void (*covey_reduce_fn)(void *context, void *out, const void *a, const void *b,
                                size_t count);

/**
 * Defines an associative operation on elements of `width` values of `dtype`, up to 64 bytes, for
 * every reduction of this job with that `dtype`. Their counts are then in such elements. Each rank
 * defines its operations in the same order. Unless `commutative`, operands keep rank order.
 */
COVEY_API covey_status covey_define_op(covey_comm *comm, covey_reduce_fn reduce, void *context,
                                       covey_dtype dtype, size_t width, int commutative,
                                       covey_op *op);

/* ---- Messages -------------------------------------------------------------------------------- */

/** As a peer, makes a send or a receive a no-op. */
#define COVEY_NO_PEER (-2)

/** A receive or a probe may name these. With any peer, it fails once a rank of `comm` is lost. */
#define COVEY_ANY_PEER (-1)
#define COVEY_ANY_TAG UINT64_MAX

#define COVEY_TAG_MAX (UINT64_MAX - 1)

/** What a receive got. */
typedef struct covey_envelope {
    int peer;
    uint64_t tag;
    size_t bytes;         /**< The length that was sent, even if the message was truncated. */
    uint64_t reserved[5]; /**< Zero. Room for later fields. */
} covey_envelope;

/**
 * Sends `bytes` bytes to `peer`, which may be this rank. Messages from one sender with one tag
 * arrive in order, at most once. A send may wait for its receiver. If it fails, its error says
 * whether the message was certainly not delivered.
 *
 * With the setting `max_unread`, every kind of send fails at once with COVEY_ERR_RESOURCE while
 * `peer` has that many bytes of this rank's messages unread. Such a call starts nothing and gives
 * no request, and may be made again.
 */
COVEY_API covey_status covey_send(covey_comm *comm, const void *data, size_t bytes, int peer,
                                  uint64_t tag, covey_request **request);

/**
 * Receives the next message from `peer` with `tag`. A longer message than `capacity` fills the
 * buffer, is used up, and gives COVEY_ERR_TRUNCATED. `received` may be NULL; otherwise it must
 * stay valid until the request ends.
 */
COVEY_API covey_status covey_recv(covey_comm *comm, void *data, size_t capacity, int peer,
                                  uint64_t tag, covey_envelope *received, covey_request **request);

typedef enum covey_priority {
    COVEY_PRIORITY_LOW = -1,
    COVEY_PRIORITY_NORMAL = 0, /**< That of covey_send, and of collectives. */
    COVEY_PRIORITY_HIGH = 1
} covey_priority;

/**
 * A send whose data goes before all of a lower priority to that peer. The order in which messages
 * match is unchanged. Small messages overtake large ones whatever their priority.
 */
COVEY_API covey_status covey_send_priority(covey_comm *comm, const void *data, size_t bytes,
                                           int peer, uint64_t tag, covey_priority priority,
                                           covey_request **request);

/**
 * A send and a receive as one operation, so that a ring of them cannot deadlock. If `max_unread`
 * refuses the send, nothing is received.
 */
COVEY_API covey_status covey_sendrecv(covey_comm *comm, const void *send, size_t bytes, int to,
                                      uint64_t send_tag, void *recv, size_t capacity, int from,
                                      uint64_t recv_tag, covey_envelope *received,
                                      covey_request **request);

/** One piece of scattered memory, laid out as struct iovec is. */
typedef struct covey_piece {
    void *data;
    size_t bytes;
} covey_piece;

/** One message, from or into `count` pieces. The array is copied, and the two ends' may differ. */
COVEY_API covey_status covey_sendv(covey_comm *comm, const covey_piece *pieces, size_t count,
                                   int peer, uint64_t tag, covey_request **request);
COVEY_API covey_status covey_recvv(covey_comm *comm, const covey_piece *pieces, size_t count,
                                   int peer, uint64_t tag, covey_envelope *received,
                                   covey_request **request);

/** Waits until a receive with these arguments would find a message, and describes it. */
COVEY_API covey_status covey_probe(covey_comm *comm, int peer, uint64_t tag, covey_envelope *found,
                                   covey_request **request);

/** The same, but never waits: if there is no such message, found->peer is COVEY_NO_PEER. */
COVEY_API covey_status covey_try_probe(covey_comm *comm, int peer, uint64_t tag,
                                       covey_envelope *found);

/**
 * Receives a message of unknown length into a buffer of Covey's, which *data points to on success
 * and the caller passes to covey_release. One longer than `limit` is used up, and gives
 * COVEY_ERR_TRUNCATED and no buffer.
 */
COVEY_API covey_status covey_recv_pooled(covey_comm *comm, void **data, size_t limit, int peer,
                                         uint64_t tag, covey_envelope *received,
                                         covey_request **request);

/** Returns such a buffer, even after the job has closed. NULL is a no-op. */
COVEY_API void covey_release(void *data);

/* ---- Groups ---------------------------------------------------------------------------------- */

/*
 * A derived communicator has its own tags and its own sequence of collectives, starts with its
 * parent's `late_timeout`, and may outlive its parent. A rank may have 1,024 of a job's open.
 */

/** As a colour, opts out of a split. */
#define COVEY_NO_COLOR (-1)

/**
 * A collective: the ranks that give one `color`, 0 or more, get a communicator in which they are
 * ordered by `key`, and then as in `comm`. With COVEY_NO_COLOR, *child is NULL.
 */
COVEY_API covey_status covey_split(covey_comm *comm, int color, int key, covey_comm **child);

/** A collective: the same ranks in the same order. */
COVEY_API covey_status covey_duplicate(covey_comm *comm, covey_comm **child);

/**
 * The communicator of `ranks`, in that order. They alone call it, each with the same list. Calls
 * with one list match in the order in which they are made. Two ranks that wait for each other with
 * different lists for a second get COVEY_ERR_MISMATCH.
 */
COVEY_API covey_status covey_subgroup(covey_comm *comm, const int *ranks, int count,
                                      covey_comm **child);

/**
 * The same three with a request, which may be NULL as for any operation. `child` must stay valid
 * until the request ends, and holds the communicator once it has succeeded.
 */
COVEY_API covey_status covey_split_start(covey_comm *comm, int color, int key, covey_comm **child,
                                         covey_request **request);
COVEY_API covey_status covey_duplicate_start(covey_comm *comm, covey_comm **child,
                                             covey_request **request);
COVEY_API covey_status covey_subgroup_start(covey_comm *comm, const int *ranks, int count,
                                            covey_comm **child, covey_request **request);

/** The same on all its ranks, and in every run that derives it by the same calls. 0 for NULL. */
COVEY_API uint64_t covey_comm_id(const covey_comm *comm);

/** The number that `rank` of `comm` has in the latest world; -1 if it has none. */
COVEY_API int covey_world_rank(const covey_comm *comm, int rank);

/** Sets `late_timeout` for this rank's later calls on `comm`. 0 means no limit. */
COVEY_API covey_status covey_set_late_timeout(covey_comm *comm, double seconds);

/* ---- Membership ------------------------------------------------------------------------------ */

/*
 * The world is the communicator from covey_init, and then each that replaces it. The next four
 * calls are made by every rank of `comm` that remains, and end alike on all of them, whoever dies
 * meanwhile. After COVEY_ERR_NO_QUORUM or COVEY_ERR_TIMEOUT the same call may be made again, and
 * goes on where it stopped. But covey_resize begins as any collective does, may fail as one, and is
 * then followed by covey_recover. The caller closes `comm` as well as *next.
 */

/**
 * Aborts `comm` and its descendants, whatever broke it, and gives the ranks that remain a new
 * communicator in the same order, with no ancestor. If a world would fall below `min_size`, it
 * takes in waiting joiners; with too few, it fails with COVEY_ERR_NO_QUORUM. With `on_loss=recover`
 * and a listener, that gets each new world, and *next is NULL.
 */
COVEY_API covey_status covey_recover(covey_comm *comm, covey_comm **next);

/**
 * A collective on the world: waiting joiners are appended, up to `max_size`, and ranks that have
 * called covey_leave get COVEY_LEFT, down to `min_size`. If nothing changes, *next is NULL.
 */
COVEY_API covey_status covey_resize(covey_comm *comm, covey_comm **next);

/**
 * As covey_recover, but also without `ranks`, which need not call it, nor be alive. Any that does
 * gets COVEY_LEFT, and from the world they leave the job. Lists that differ are merged.
 */
COVEY_API covey_status covey_shrink(covey_comm *comm, const int *ranks, int count,
                                    covey_comm **next);

/**
 * Replaces *flags with the bitwise "and" of those of the ranks that remain. It works on a
 * communicator that a failed collective has broken, but not on an aborted one.
 */
COVEY_API covey_status covey_agree(covey_comm *comm, uint64_t *flags);

/** Asks to be let go at the next covey_resize. Until then this rank takes part as usual. */
COVEY_API covey_status covey_leave(covey_comm *comm);

/** 1 if this process joined a running job, 0 if it helped to found it; -1 if `comm` is NULL. */
COVEY_API int covey_joined(const covey_comm *comm);

/**
 * A collective: every rank gets the `state` and *version of the rank with the highest version, or
 * of the lowest such rank. After a failure, both are as they were.
 */
COVEY_API covey_status covey_share_state(covey_comm *comm, void *state, size_t bytes,
                                         uint64_t *version);

/**
 * The same where lengths differ, as for a joiner that has no state. Every rank gets the newest
 * state, of at most `limit` bytes, in a buffer that it passes to covey_release.
 */
COVEY_API covey_status covey_share_state_pooled(covey_comm *comm, const void *state, size_t bytes,
                                                uint64_t *version, void **newest, size_t limit,
                                                size_t *newest_bytes);

/** No member has this id. */
#define COVEY_NO_MEMBER UINT64_MAX

/**
 * The id that a process keeps for as long as it is in the job, and that no other ever gets: a
 * founder's first rank, and then the next numbers. COVEY_NO_MEMBER if there is no such rank.
 */
COVEY_API uint64_t covey_member_id(const covey_comm *comm, int rank);

/** The rank of `member` in `comm`, or COVEY_NO_PEER. */
COVEY_API int covey_member_rank(const covey_comm *comm, uint64_t member);

/** The number that `rank` of `from` has in `to`, of the same job, or COVEY_NO_PEER. */
COVEY_API int covey_translate_rank(const covey_comm *from, int rank, const covey_comm *to);

/** How many ranks of `comm` are known to be lost or to have left; the first `capacity` of them. */
COVEY_API covey_status covey_lost_ranks(covey_comm *comm, int *ranks, int capacity, int *count);

typedef enum covey_health {
    COVEY_HEALTH_ALIVE = 0,
    COVEY_HEALTH_SUSPECT = 1, /**< This rank cannot reach it, but the job has no verdict. */
    COVEY_HEALTH_LEFT = 2,
    COVEY_HEALTH_LOST = 3
} covey_health;

/** What this rank knows of `rank` now. It sends nothing, and waits for nobody. */
COVEY_API covey_status covey_rank_health(covey_comm *comm, int rank, covey_health *health);

typedef enum covey_change_kind {
    COVEY_CHANGE_LOST = 0, /**< These three come in the same order on every member. */
    COVEY_CHANGE_LEFT = 1,
    COVEY_CHANGE_JOINED = 2,
    COVEY_CHANGE_WORLD = 3,     /**< With `on_loss=recover`: the library has made a new world. */
    COVEY_CHANGE_NO_QUORUM = 4, /**< This rank is in touch with too few others. */
    COVEY_CHANGE_EVICTED = 5    /**< This rank can do nothing more but close. */
} covey_change_kind;

/** The library owns it, and may add fields at its end. */
typedef struct covey_change {
    covey_change_kind kind;
    uint64_t epoch;     /**< How many times the job's membership has changed. */
    uint64_t member;    /**< Whom it is about. */
    int rank;           /**< That member's number in the last world that it was in. */
    const char *reason; /**< As a sentence. */
    covey_comm *world;  /**< For COVEY_CHANGE_WORLD, else NULL. The program must close it. */
} covey_change;

/** Runs like a covey_done_fn. `change` lasts until it returns. */
typedef void (*covey_change_fn)(void *context, const covey_change *change);

/** Sets the job's one listener; NULL removes it. One in the options misses no change. */
COVEY_API covey_status covey_set_listener(covey_comm *comm, covey_change_fn listener,
                                          void *context);
COVEY_API covey_status covey_options_set_listener(covey_options *options, covey_change_fn listener,
                                                  void *context);

/* ---- Training -------------------------------------------------------------------------------- */

/**
 * One allreduce, in place, over `count` tensors as if they lay end to end, with no copy of the
 * whole. Each holds whole elements, and no two overlap. The array is copied.
 */
COVEY_API covey_status covey_allreduce_many(covey_comm *comm, const covey_piece *tensors,
                                            size_t count, covey_dtype dtype, covey_op op,
                                            covey_request **request);

/** A lossy way to send 32-bit floats. It holds no call's state, so calls and jobs may share it. */
typedef struct covey_compressor covey_compressor;

/** The `fraction`, above 0 and at most 1, of the elements that are largest in magnitude. */
COVEY_API covey_status covey_compressor_top_k(double fraction, covey_compressor **compressor);

/** That fraction, picked by `seed` and the call's number on its communicator; not scaled up. */
COVEY_API covey_status covey_compressor_random_k(double fraction, uint64_t seed,
                                                 covey_compressor **compressor);

/** Every element as COVEY_F16, COVEY_BF16, or COVEY_I8 with a scale for each block. */
COVEY_API covey_status covey_compressor_narrow(covey_dtype wire, covey_compressor **compressor);

/**
 * A caller's own compressor, which is given a buffer in runs of at most 65536 floats. Its functions
 * run on any thread, and must not block or call Covey.
 */
typedef struct covey_codec {
    size_t struct_size; /**< sizeof(covey_codec) */
    const char *name;   /**< The same on every rank. */
    void *context;

    /** The bytes that `count` floats become. It depends on nothing else. */
    size_t (*encoded_bytes)(void *context, size_t count);
    void (*encode)(void *context, const float *values, size_t count, void *encoded);

    /** Adds what `encoded`, which may be a peer's, stands for to `sums`. Returns 0 on success. */
    int (*decode_add)(void *context, const void *encoded, size_t count, float *sums);
} covey_codec;

COVEY_API covey_status covey_compressor_custom(const covey_codec *codec,
                                               covey_compressor **compressor);

/** No call may still be using it. NULL is a no-op. */
COVEY_API void covey_compressor_destroy(covey_compressor *compressor);

/**
 * The COVEY_SUM or COVEY_AVG of what each rank's data is compressed to, with the same bits on all.
 * `residual`, unless NULL, is error feedback: `count` floats of the caller's, zero at first, that
 * are added to `send` before compression, and then hold what was left out. `send` may be `recv`.
 * After a failure, `residual` is undefined.
 */
COVEY_API covey_status covey_allreduce_compressed(covey_comm *comm, const float *send, float *recv,
                                                  float *residual, size_t count, covey_op op,
                                                  const covey_compressor *compressor,
                                                  covey_request **request);

/* ---- Remote calls ---------------------------------------------------------------------------- */

/** The most bytes in a remote call's argument or reply. */
#define COVEY_CALL_MAX ((size_t)1 << 30)

/** A remote call that has yet to be answered. */
typedef struct covey_call covey_call;

/**
 * Serves one call from `caller`, a rank of the world communicator, on a thread of Covey's. It may
 * call Covey. It or any other thread answers `call` exactly once, now or later; `data` lasts until
 * then.
 */
typedef void (*covey_handler_fn)(void *context, covey_call *call, int caller, const void *data,
                                 size_t bytes);

/** Without this flag, a job's handlers run one at a time, in the order that their calls came. */
#define COVEY_HANDLER_CONCURRENT 1U

/**
 * Sets the handler for `id`; NULL removes it. Handlers belong to the job, not to a communicator.
 * Set one in the options, which hold up to 64, if a peer may call it as soon as the job has formed.
 */
COVEY_API covey_status covey_set_handler(covey_comm *comm, uint32_t id, covey_handler_fn handler,
                                         void *context, unsigned flags);
COVEY_API covey_status covey_options_set_handler(covey_options *options, uint32_t id,
                                                 covey_handler_fn handler, void *context,
                                                 unsigned flags);

/**
 * These answer and free `call`, even after the job has closed. They copy what they send, and do not
 * wait for the caller. The caller of a failed one gets COVEY_ERR_REMOTE with `reason`.
 */
COVEY_API covey_status covey_reply(covey_call *call, const void *data, size_t bytes);
COVEY_API covey_status covey_reply_error(covey_call *call, const char *reason);

/**
 * Runs handler `id` of `peer`, at most once, and receives its reply. `reply_bytes` may be NULL.
 * `timeout` is in seconds; 0 means the communicator's `late_timeout`. A failure fails this call
 * alone, and its error says whether the handler certainly did not run.
 */
COVEY_API covey_status covey_rpc(covey_comm *comm, int peer, uint32_t id, const void *data,
                                 size_t bytes, void *reply, size_t capacity, size_t *reply_bytes,
                                 double timeout, covey_request **request);

/** The same, to any member of the job, whether or not it is a rank of `comm`. */
COVEY_API covey_status covey_rpc_member(covey_comm *comm, uint64_t member, uint32_t id,
                                        const void *data, size_t bytes, void *reply,
                                        size_t capacity, size_t *reply_bytes, double timeout,
                                        covey_request **request);

/** The member that made `call`. */
COVEY_API uint64_t covey_call_member(const covey_call *call);

/* ---- Remote memory --------------------------------------------------------------------------- */

/** A place in an exposed region. It is plain data: send it to peers, and add to its offset. */
typedef struct covey_remote {
    uint64_t member; /**< The owner's id: a founder's first rank. */
    uint64_t region;
    uint64_t offset;
    uint64_t reserved; /**< Zero. */
} covey_remote;

#define COVEY_REMOTE_READ 1U
#define COVEY_REMOTE_WRITE 2U

/** Lets every rank of the job read or write these bytes, as `access` says, without the owner. */
COVEY_API covey_status covey_expose(covey_comm *comm, void *data, size_t bytes, unsigned access,
                                    covey_remote *start);

/** Fails the accesses in progress. Once it returns, nothing uses the memory. */
COVEY_API covey_status covey_unexpose(covey_comm *comm, const covey_remote *region);

/**
 * The owner checks the bounds, and refuses with COVEY_ERR_REMOTE. A put ends when its bytes are in
 * the owner's memory. Accesses that run at the same time have no order among them.
 */
COVEY_API covey_status covey_put(covey_comm *comm, const void *data, size_t bytes,
                                 const covey_remote *to, covey_request **request);
COVEY_API covey_status covey_get(covey_comm *comm, void *data, size_t bytes,
                                 const covey_remote *from, covey_request **request);

/* ---- Devices --------------------------------------------------------------------------------- */

/*
 * Once a rank has attached a device, each buffer of a message or a collective may be in that
 * device's memory, whatever the other ranks' are. Such a call, and any barrier, starts after the
 * work that was queued on the calling thread's stream before it. When it has ended, its result is
 * there for every stream. Remote calls, remote memory and shared state take host memory only.
 */

/**
 * Attaches the CUDA device `ordinal`, in its primary context, to this rank of the job: to all its
 * communicators, now and later. It is no collective. A rank has at most one device.
 */
COVEY_API covey_status covey_attach_cuda(covey_comm *comm, int ordinal);

/** Sets the calling thread's stream, and returns the last. NULL, as at first, is the default. */
COVEY_API void *covey_set_stream(void *stream);

/** An adapter keeps three queues. Each runs in order, and waits for no other and for no stream. */
typedef enum covey_queue {
    COVEY_QUEUE_TO_HOST = 0,
    COVEY_QUEUE_TO_DEVICE = 1,
    COVEY_QUEUE_WITHIN = 2
} covey_queue;

/** A send to, or a receive from, another seat of a fabric. A pair's match in order. */
typedef struct covey_move {
    void *data;
    size_t bytes;
    int seat;
    int sends;
} covey_move;

#define COVEY_TICKET_BYTES 128

/**
 * An adapter for a kind of device. Its functions run on any thread, several at once, and must not
 * call Covey. Only those that allocate, release, close or destroy may wait.
 */
typedef struct covey_device {
    size_t struct_size; /**< sizeof(covey_device) */
    const char *name;   /**< For errors: "CUDA device 0" */
    void *context;
    uint8_t id[16]; /**< Equal for ranks that share the device, and for no others on the host. */

    /** Whether the bytes are on this device or on the host. Anything else is a failure. */
    covey_status (*locate)(void *context, const void *data, size_t bytes, int *on_device,
                           covey_why *why);

    /** Memory of the device, or else pinned memory of the host. */
    covey_status (*allocate)(void *context, int on_device, size_t bytes, void **data,
                             covey_why *why);
    void (*release)(void *context, int on_device, void *data);

    /** Queues a copy. Its host memory is pinned, unless all that Covey has pinned is in use. */
    covey_status (*copy)(void *context, covey_queue queue, void *to, const void *from, size_t bytes,
                         covey_why *why);

    /** A mark is reached when all that was queued before it has been done. */
    covey_status (*mark_queue)(void *context, covey_queue queue, void **mark, covey_why *why);
    covey_status (*mark_stream)(void *context, void *stream, void **mark, covey_why *why);
    covey_status (*reached)(void *context, void *mark, int *reached, covey_why *why);
    void (*forget)(void *context, void *mark);

    /** Optional: the last call. */
    void (*destroy)(void *context);

    /** Optional: a dma-buf that holds the bytes from *offset on. The caller closes it. */
    covey_status (*export_memory)(void *context, const void *data, size_t bytes, int *fd,
                                  uint64_t *offset, covey_why *why);

    /*
     * The rest is optional, as a whole: a fabric, such as NCCL, among the devices of a host.
     *
     * These two queue on COVEY_QUEUE_WITHIN, and give the bits that the host would. The elements
     * are aligned. total[i] = total[i] op operand[i], where COVEY_AVG adds; and data[i] /= ranks.
     */
    covey_status (*reduce)(void *context, covey_dtype dtype, covey_op op, void *total,
                           const void *operand, size_t count, covey_why *why);
    covey_status (*divide)(void *context, covey_dtype dtype, void *data, size_t count, int ranks,
                           covey_why *why);

    /**
     * Seat 0 makes a ticket, with which every seat opens the fabric. Opening and exchanging only
     * start, and are polled until they are done. Closing abandons them, and waits for no other
     * seat. One thread makes all the calls on a fabric.
     */
    covey_status (*fabric_ticket)(void *context, void *ticket, covey_why *why);
    covey_status (*fabric_open)(void *context, const void *ticket, int seats, int seat,
                                void **fabric, covey_why *why);
    covey_status (*fabric_exchange)(void *fabric, const covey_move *moves, size_t count,
                                    covey_why *why);
    covey_status (*fabric_poll)(void *fabric, int *done, covey_why *why);
    void (*fabric_close)(void *fabric);
} covey_device;

/** As covey_attach_cuda. It copies `device` and its name; after a failure, it has not kept them. */
COVEY_API covey_status covey_attach_device(covey_comm *comm, const covey_device *device);

/* ---- RDMA ------------------------------------------------------------------------------------ */

/** One port of an RDMA device. */
typedef struct covey_rdma_device {
    char name[64];     /**< "mlx5_0", "rdma_en2" */
    char kind[16];     /**< "infiniband", "roce" or "thunderbolt" */
    char state[16];    /**< "down", "init", "armed", "active", "active-defer", or a number */
    char address[16];  /**< Its IPv4 address; "" if it has none. */
    char problem[256]; /**< Why it cannot be used, and the cure; "" if it can. */
    int32_t port;
    int32_t reserved[15];
} covey_rdma_device;

/**
 * Counts this machine's RDMA ports, and describes the first `capacity` of them. Without a verbs
 * library, or with RDMA switched off, it fails with COVEY_ERR_SYSTEM and gives the cure.
 */
COVEY_API covey_status covey_devices(covey_rdma_device *devices, size_t capacity, size_t *count);

/** Non-zero if some port is ready for use. If none is, covey_last_error() says why. */
COVEY_API int covey_rdma_available(void);

/**
 * Pins `bytes` at `data` for the job of `comm`. Over InfiniBand and RoCE, a large transfer between
 * registered memory at both ends then goes by RDMA write, with no copy. Elsewhere it has no effect.
 * The memory must stay mapped until covey_unregister, or until the job's last close. Memory of the
 * attached device may be registered too, for messages; if the port refuses it, it is staged.
 */
COVEY_API covey_status covey_register(covey_comm *comm, void *data, size_t bytes);

/** Undoes one covey_register of `data`, if there is one. No request may be using the memory. */
COVEY_API covey_status covey_unregister(covey_comm *comm, void *data);

/**
 * Page-aligned memory that is registered, and that the job's other ranks on this host may read: an
 * allreduce then takes it from where it lies. If it cannot be pinned or shared, that is only a
 * warning. A forked child shares it with its parent.
 */
COVEY_API covey_status covey_alloc(covey_comm *comm, size_t bytes, void **data);

/** `comm` is any of that job's communicators, or NULL once all are closed. `data` may be NULL. */
COVEY_API covey_status covey_free(covey_comm *comm, void *data);

/* ---- Seeds ----------------------------------------------------------------------------------- */

/** A stand-alone seed: it introduces the processes of a job, and is no member of it. */
typedef struct covey_seed covey_seed;

/**
 * Serves, on a thread of its own, the job that `job` names, to holders of the key. It listens on
 * `port`, or else on the port in `seed`. `options` may be NULL.
 */
COVEY_API covey_status covey_seed_open(const covey_options *options, covey_seed **seed);

/** Its port; -1 if `seed` is NULL. */
COVEY_API int covey_seed_port(const covey_seed *seed);

/** A job that has formed goes on without it. NULL is a no-op. */
COVEY_API void covey_seed_close(covey_seed *seed);

/* ---- Keys ------------------------------------------------------------------------------------ */

/** Room for any key's text and its terminating zero. */
#define COVEY_KEY_CAPACITY 1025

/** Makes a random key. */
COVEY_API covey_status covey_key_generate(char *text, size_t capacity);

/**
 * The key that covey_init would use with `options` (NULL: the environment). Like covey_init, it
 * creates the per-user key file if that is the source and does not exist.
 */
COVEY_API covey_status covey_key_read(const covey_options *options, char *text, size_t capacity);

/** The key file's path: the `key_file` setting, else the per-user file. */
COVEY_API covey_status covey_key_path(const covey_options *options, char *path, size_t capacity);

/**
 * Checks `text` and stores it in the key file, atomically and with mode 0600. A file that holds
 * another key is an error unless `replace` is non-zero.
 */
COVEY_API covey_status covey_key_write(const covey_options *options, const char *text, int replace);

/**
 * Makes a CA that is valid for `days`, and stores it at `path`, atomically and with mode 0600. An
 * existing file is an error unless `replace` is non-zero.
 */
COVEY_API covey_status covey_ca_create(const char *path, const char *name, int days, int replace);

/**
 * Stores, in the same way, all that a member of that CA needs as its `cert_file`. `names` are 1 to
 * 32 host names or IP addresses.
 */
COVEY_API covey_status covey_ca_issue(const char *ca_path, const char *path,
                                      const char *const *names, size_t name_count, int days,
                                      int replace);

/** Room for any fact about a certificate. */
#define COVEY_FACT_CAPACITY 8192

/**
 * A fact about the first certificate in a file: "kind" (ca or member), "names" (with spaces
 * between), "issuer", "ca" (its SHA-256 fingerprint, if it is in the file) or "expires".
 */
COVEY_API covey_status covey_certificate_get(const char *path, const char *fact, char *text,
                                             size_t capacity);

/* ---- Looking inside -------------------------------------------------------------------------- */

#define COVEY_COUNTED_LINKS 8

/** Its bytes are those of whole frames, heartbeats included, before any encryption. */
typedef struct covey_link_counters {
    char name[16];  /**< As from covey_link_name; "" for the entries after the last. */
    uint64_t peers; /**< To which it has a connection now. */
    uint64_t sent_bytes, received_bytes;
    uint64_t reserved[3];
} covey_link_counters;

/** One rank's totals in its job. All but `failures` count operations that have succeeded. */
typedef struct covey_counters {
    uint64_t collectives, collective_bytes; /**< The larger of each one's two buffers. */
    uint64_t sends, sent_bytes;
    uint64_t receives, received_bytes;
    uint64_t remote_calls, remote_call_bytes; /**< Calls, puts and gets that this rank made. */
    uint64_t failures;
    uint64_t reserved[15]; /**< Zero. Room for later fields. */
    covey_link_counters links[COVEY_COUNTED_LINKS];
} covey_counters;

/** Over all the job's communicators. It sends nothing, and waits for nobody. */
COVEY_API covey_status covey_read_counters(covey_comm *comm, covey_counters *counters);

typedef enum covey_rank_state {
    COVEY_RANK_RUNNING = 0, /**< It is in its own code. */
    COVEY_RANK_WAITING = 1, /**< One of its threads is waiting in Covey. */
    COVEY_RANK_SILENT = 2,  /**< It is a member, but has not answered. */
    COVEY_RANK_LEFT = 3,
    COVEY_RANK_LOST = 4
} covey_rank_state;

/**
 * The library owns it, and may add fields at its end. Ranks are numbered as in the latest world,
 * with COVEY_NO_PEER for none. Texts are UTF-8 without control characters, and "" for none.
 */
typedef struct covey_rank_report {
    uint64_t member;
    int rank;
    covey_rank_state state;
    const char *host;
    uint32_t pid;
    int port;            /**< At which it can be asked; 0 if it has none. */
    const char *problem; /**< What broke its world, or why it is taken for gone. */

    /* The rest is known only of a rank that has answered. */
    const covey_counters *counters; /**< NULL if it has not. */
    const char *collective;         /**< The one that it is in, or else its last. */
    uint64_t sequence;              /**< The number of that one on its communicator. */
    int in_collective;
    uint32_t pending; /**< How many operations are. */
    const char *call; /**< Of those, the one that others are likeliest to depend on. */
    double waited;    /**< The seconds for which that one has made no progress. */
    int waits_for;    /**< The rank that it needs, once that has been so for 0.1 s. */
    int held_up_by;   /**< Where that chain of waits ends; if in a circle, its lowest rank. */
    int deadlocked;   /**< Non-zero if it is in such a circle. */
} covey_rank_report;

/** The library may add fields at its end. */
typedef struct covey_inspection {
    const char *job;
    uint64_t epoch; /**< How many times the job's membership has changed. */
    uint64_t asked; /**< The member that listed the ranks. */
    size_t count;
    const covey_rank_report *const *ranks; /**< In order. */
} covey_inspection;

/**
 * Asks a running job about all its ranks, without joining it. `address` is the host:port of any
 * member, or a list of them. Of `options`, which may be NULL, it needs only the key or certificate.
 * It returns when every rank has answered, or else after `seconds`, at most 60.
 */
COVEY_API covey_status covey_inspect(const covey_options *options, const char *address,
                                     double seconds, covey_inspection **inspection);

/** NULL is a no-op. */
COVEY_API void covey_inspection_destroy(covey_inspection *inspection);

/** The instructions with which this machine reduces, such as "avx2", "neon" or "scalar". */
COVEY_API const char *covey_instruction_set(void);

#ifdef __cplusplus
}
#endif

#endif
