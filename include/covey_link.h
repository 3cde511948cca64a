/*
 * Covey's link interface: a bulk transport of your own.
 *
 * A link makes pipes. A pipe is a reliable, ordered, two-way run of bytes between two ranks that
 * share no memory. Covey finds the peer, checks its key, passes each end's address to the other,
 * and tries the pipe both ways before it trusts it with data. If a pipe fails, Covey sends what was
 * lost again, over a new pipe or another link. Heartbeats and votes stay on TCP or QUIC.
 *
 * COVEY DOES NOT ENCRYPT what a link carries, nor guard it from tampering: that is up to the link.
 * So a job uses one only if the setting `links` names "custom", or is unset with `encrypt` off.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef COVEY_LINK_H
#define COVEY_LINK_H

#include "covey.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Rises when a function's meaning changes. The library goes on taking every earlier version. */
#define COVEY_LINK_VERSION 1

/** Room for a link's name and its terminating zero. */
#define COVEY_LINK_NAME_CAPACITY 32

#define COVEY_PIPE_ADDRESS_BYTES 256
#define COVEY_PIPE_SECRET_BYTES 32

/** What a new pipe is for. The library owns it during the call, and may add fields at its end. */
typedef struct covey_pipe_info {
    size_t struct_size; /**< A field that lies beyond it is not there. */
    const char *host;   /**< The peer's IP address as this rank sees it, as text. */
    int dials;          /**< Non-zero at one end, and zero at the other. */
    int urgent;         /**< Non-zero for frames of up to 16 KiB, zero for larger ones. */

    /** Random, fresh, and known to the two ends alone: a key for a link that encrypts. */
    uint8_t secret[COVEY_PIPE_SECRET_BYTES];
} covey_pipe_info;

/** Whatever the other end needs to reach this one. It travels encrypted. */
typedef struct covey_pipe_address {
    uint8_t bytes[COVEY_PIPE_ADDRESS_BYTES];
} covey_pipe_address;

#define COVEY_PIPE_READABLE 1U
#define COVEY_PIPE_WRITABLE 2U

/**
 * Its functions run on any thread, one at a time for each job, and must not block, call Covey or
 * raise a signal. After a failure, which it explains in `why`, a pipe is only closed.
 */
typedef struct covey_link {
    size_t struct_size; /**< sizeof(covey_link) */
    uint32_t version;   /**< COVEY_LINK_VERSION */
    const char *name;   /**< Two ranks whose names differ do not use their links together. */
    void *context;      /**< It must outlive every job that has the link. */

    /** Makes one end of a pipe, and fills `address`, which starts zeroed. */
    covey_status (*open)(void *context, const covey_pipe_info *info, void **pipe,
                         covey_pipe_address *address, covey_why *why);

    /** Called at both ends, at least every few milliseconds, until it sets *done. */
    covey_status (*connect)(void *pipe, const covey_pipe_address *peer, int *done, covey_why *why);

    /**
     * Takes as many bytes as it has room for, which may be none, and keeps no pointer to them. What
     * it has taken must go on its way without a further call. A piece may be empty.
     */
    covey_status (*write)(void *pipe, const covey_piece *pieces, size_t count, size_t *taken,
                          covey_why *why);

    /** Gives bytes that have arrived, which may be none. The end of the pipe is a failure. */
    covey_status (*read)(void *pipe, void *data, size_t capacity, size_t *given, covey_why *why);

    /** Frees a pipe in any state. Bytes in flight may be lost. Covey tells the other end. */
    void (*close)(void *pipe);

    /*
     * Give one of these two, by which Covey learns when to read and write a connected pipe.
     *
     * `descriptor` is asked once, for something that poll(2) can watch as it does a socket.
     * `ready` returns COVEY_PIPE_ flags; a pipe that has failed is readable. It runs in spin loops,
     * so it should make no system call. An idle rank asks it at least every 4 ms.
     */
    int (*descriptor)(void *pipe);
    unsigned (*ready)(void *pipe);
} covey_link;

/** Copies `link` and its name; NULL removes it. A job has at most one, which replaces RDMA. */
COVEY_API covey_status covey_options_set_link(covey_options *options, const covey_link *link);

#ifdef __cplusplus
}
#endif

#endif
