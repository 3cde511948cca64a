/*
 * Covey: collectives and messages between the processes of one job.
 *
 * This file is the whole public API. Every call is thread-safe unless it says otherwise. A call
 * that fails returns a covey_status, and covey_last_error() then gives the cause as a sentence.
 * The library never exits, installs no signal handler and never writes to stdout.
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
    COVEY_ERR_ABORTED = 8,   /**< The communicator was closed under the call. */
    COVEY_ERR_NO_QUORUM = 9, /**< Too few ranks are in touch to go on. */
    COVEY_ERR_EVICTED = 10,  /**< The other ranks have given this one up. */
    COVEY_ERR_RESOURCE = 11, /**< Memory, descriptors or one of Covey's limits ran out. */
    COVEY_ERR_SYSTEM = 12    /**< The operating system or a callback failed. */
} covey_status;

/** The constant's name, such as "COVEY_ERR_TIMEOUT". */
COVEY_API const char *covey_status_name(covey_status status);

/** The last failure on this thread, as a sentence; "" if none. Valid until the next failure. */
COVEY_API const char *covey_last_error(void);

/** The rank that the last failure on this thread blames, or COVEY_NO_PEER. */
COVEY_API int covey_last_error_rank(void);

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
 * every rank, in rank order, at `all`. Returns 0 on success. It must keep its own deadline.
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
 * Aborts pending requests, delivers completed sends within `timeout`, and leaves the job. It does
 * not wait for other ranks to close, nor for a dead one. `comm` is gone whatever the result, but
 * its requests must still be passed to covey_wait. NULL is a no-op.
 */
COVEY_API covey_status covey_close(covey_comm *comm);

/** This rank's number, and the number of ranks; -1 if `comm` is NULL. */
COVEY_API int covey_rank(const covey_comm *comm);
COVEY_API int covey_size(const covey_comm *comm);

/**
 * The link that carries large transfers to `peer`, or that will be tried first: "shm", "tcp",
 * "quic", or "self" for this rank. NULL if an argument is wrong.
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

/* ---- Messages -------------------------------------------------------------------------------- */

/** As a peer, makes a send or a receive a no-op. */
#define COVEY_NO_PEER (-2)

/** The greatest tag. Those above it are reserved. */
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
    COVEY_BXOR = 7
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

/** Ends on no rank before every rank has started it. */
COVEY_API covey_status covey_barrier(covey_comm *comm, covey_request **request);

#ifdef __cplusplus
}
#endif

#endif
