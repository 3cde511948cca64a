/*
 * The interface of every link.
 *
 * A link opens pipes. A pipe is an ordered, two-way run of bytes to one process that has proved
 * that it holds the job's key, and carries one lane: a TCP connection, a QUIC stream, a pair of
 * shared rings. No pipe's backlog delays another's. Framing, identity and recovery from a broken
 * pipe are the engine's, so they are the same on every link.
 *
 * Every call and event happens under the job's lock, and none blocks. Events are raised only from
 * `poll` or from a poller's dispatch, never from inside another operation. An event's handler may
 * call any operation but `poll`, `flush`, `prepare_sleep` and `destroy`, on any pipe.
 */
#ifndef CV_LINK_LINK_H
#define CV_LINK_LINK_H

#include <stdbool.h>
#include <sys/uio.h>

#include "base/cursor.h"
#include "base/error.h"
#include "base/list.h"
#include "base/settings.h"
#include "base/time.h"
#include "os/address.h"

/* In order of priority. These values cross the wire. */
typedef enum cv_lane {
    CV_LANE_CONTROL, /* heartbeats and membership */
    CV_LANE_URGENT,  /* small messages, and the notes that set up large ones */
    CV_LANE_BULK,
    CV_LANES
} cv_lane;

/* The most pieces in one write. */
#define CV_WRITE_PIECES 32

typedef struct cv_link cv_link;

/* The part of a pipe that its user sees. The link embeds it in its own state. */
typedef struct cv_pipe {
    cv_link *link;
    cv_lane lane;      /* an accepted pipe's is CV_LANE_CONTROL until its user learns better */
    cv_address remote; /* for messages; CV_FAMILY_NONE if unknown */
    void *user;        /* NULL until the user sets it */
    void *rider;       /* NULL unless another link has mounted this one and uses the pipe */
} cv_pipe;

/* Zero-filled memory that processes of one host map together. */
typedef struct cv_segment {
    void *base; /* aligned to CV_CACHE_LINE at least */
    size_t bytes;
} cv_segment;

typedef enum cv_close_reason {
    CV_CLOSE_BROKEN,      /* closed, reset, garbled or timed out: says nothing of the peer */
    CV_CLOSE_REFUSED,     /* the host answered that nothing listens there */
    CV_CLOSE_UNREACHABLE, /* there is no route to that address */
    CV_CLOSE_WRONG_KEY    /* something answered, but does not hold this key */
} cv_close_reason;

typedef struct cv_link_events {
    /* The pipe is authenticated and takes writes. If `pipe->user` is NULL, the peer dialled it;
     * then the event may wait for the peer's first bytes, so a dialler must speak first. */
    void (*opened)(void *owner, cv_pipe *pipe);

    /* The next bytes, all of which the user takes. */
    void (*received)(cv_pipe *pipe, const void *bytes, size_t length);

    /* Where the user would copy the next bytes, and how many at most; 0 if it has no such place.
     * A link may put them there itself, and must then pass `*place` to `received` at once. */
    size_t (*landing)(cv_pipe *pipe, void **place);

    /* A write was cut short, and there is room again. */
    void (*writable)(cv_pipe *pipe);

    /* A dial failed or an open pipe ended. The link frees the pipe after this returns. */
    void (*closed)(cv_pipe *pipe, cv_close_reason reason, const char *detail);

    /* A caller was turned away because its key differs. */
    void (*wrong_key)(void *owner, const cv_address *caller);

    /* The end of a `fetch`: the segment, or NULL and the reason. */
    void (*fetched)(void *owner, uint64_t label, cv_segment *segment, const char *detail);
} cv_link_events;

/* What only a link within one host can do. */
typedef struct cv_sharing_ops {
    /* Creates a segment that holders of the key can fetch by `label`, until it is retracted. */
    covey_status (*publish)(cv_link *link, uint64_t label, size_t bytes, cv_segment **segment,
                            cv_error *error);
    void (*retract)(cv_link *link, cv_segment *segment);

    /* Asks for a segment of exactly `bytes`, and waits if the owner has not yet published it.
     * Unless this call fails, `fetched` follows within the link's time limit for a handshake. */
    covey_status (*fetch)(cv_link *link, const cv_address *owner, uint64_t label, size_t bytes,
                          cv_error *error);

    /* Retracts and unmaps; other processes keep their mappings. Comes before `destroy`. */
    void (*release)(cv_link *link, cv_segment *segment);

    /* Ends the current or next sleep of the process at `address`. Needs no pipe. */
    void (*nudge)(cv_link *link, const cv_address *address);

    /* Ties this process's tripwire (os/tripwire.h) to a word of a segment, or with NULL to none. */
    void (*tie)(cv_link *link, _Atomic uint32_t *word);
} cv_sharing_ops;

/* Leave to write into one stretch of registered memory through one pipe. It crosses the wire. */
typedef struct cv_grant {
    uint64_t pipe; /* the same at both ends, and never 0 */
    uint64_t address;
    uint32_t keys[8]; /* for each cable */
} cv_grant;

/* A write from registered memory into a peer's. Its user owns it. */
typedef struct cv_put {
    cv_grant grant;
    const uint8_t *data;
    size_t offset, end; /* the part to write, of `data` and of the grant alike */

    /* An event: the link has done with it, and all has arrived or else the pipe is gone. */
    void (*ended)(struct cv_put *put, bool arrived);

    /* The link's own. */
    cv_list node;
    size_t posted;
    unsigned in_flight;
} cv_put;

/* Memory to register. Device memory is tried as a dma-buf, if it has one, then as peer memory. */
typedef struct cv_pinned {
    void *data;
    size_t bytes;
    int dmabuf; /* or -1; the caller may close it afterwards */
    uint64_t dmabuf_offset;
} cv_pinned;

/* What only a link that can write into a peer's memory can do. */
typedef struct cv_direct_ops {
    /* A refusal only means that such memory has to be copied. */
    covey_status (*pin)(cv_link *link, const cv_pinned *memory, cv_error *error);
    void (*unpin)(cv_link *link, const void *data);
    bool (*is_pinned)(cv_link *link, const void *data, size_t bytes);

    /* These two return false, and do nothing, unless the memory is pinned and the pipe open. */
    bool (*grant)(cv_pipe *pipe, void *data, size_t bytes, cv_grant *grant);
    bool (*put)(cv_link *link, cv_put *put);

    /* Once these return, the adapter touches that memory no more; no `ended` follows. If there is
     * no other way to be sure of that, they break the pipe, and `closed` follows. */
    void (*revoke)(cv_link *link, const cv_grant *grant);
    void (*cancel)(cv_link *link, cv_put *put);
} cv_direct_ops;

/* What only a link can do that knows its cables beforehand. It *books* a pair's first pipes while
 * the job forms, and formation carries their details. The rank in the later row of the device file
 * then *claims* each by dialling as usual. What is not claimed within a handshake's time lapses. */
typedef struct cv_booking_ops {
    /* How much `book` writes at most; 0 if no cable leads to that row. */
    size_t (*bytes)(cv_link *link, int row);

    /* Makes this end of a pipe for each data lane, and describes them. */
    void (*book)(cv_link *link, int row, cv_writer *details);

    /* Connects them to what that rank has described, and returns whether both ends had booked. If
     * not, as when `details` is empty, it cancels them. Harmless if nothing is booked. */
    bool (*confirm)(cv_link *link, int row, cv_reader *details);
} cv_booking_ops;

typedef struct cv_link_ops {
    /* Fails only for lack of local resources. Otherwise `opened` or `closed` follows, within the
     * link's time limit for a handshake. */
    covey_status (*dial)(cv_link *link, const cv_address *address, cv_lane lane, cv_pipe **pipe,
                         cv_error *error);

    /* Takes as many bytes as it has room for, and keeps no pointer to them. If it takes fewer than
     * all, `writable` or `closed` follows. The next write may offer any bytes. */
    size_t (*write)(cv_pipe *pipe, const struct iovec *pieces, int count);

    /* Ends a pipe in any state; no event for it follows. Bytes in flight may be lost. */
    void (*close)(cv_pipe *pipe);

    /* Optional: stops encrypting. Each end calls it at the same point of the conversation: the
     * acceptor after writing its answer to the dialler's greeting, and the dialler from the
     * `received` that completes that answer. */
    void (*go_clear)(cv_pipe *pipe);

    /* Optional: lists the devices of this host that an open pipe goes through. */
    void (*name_devices)(cv_pipe *pipe, char *text, size_t capacity);

    /* Optional: lists those that lead straight to the rank in that row of the device file, which
     * on a switch is all of them; or all, if `row` is negative. */
    void (*name_cables)(cv_link *link, int row, char *text, size_t capacity);

    /* Does the work that no descriptor announces, and returns whether there was any. It runs in
     * spin loops: when idle it makes no system call. `now` may be a few milliseconds old. */
    bool (*poll)(cv_link *link, cv_time now);

    /* Optional: sends what writes have gathered. Called after each batch of them. */
    void (*flush)(cv_link *link);

    /* Makes sure that new work will wake the poller, and returns when `poll` is next due: 0 if it
     * has work now, CV_NEVER if it has no timer. */
    cv_time (*prepare_sleep)(cv_link *link);

    /* Closes every pipe, without events, and frees the link. */
    void (*destroy)(cv_link *link);

    /* Optional, for a link that sets its pipes up over other links: called once, when all have
     * their `events`. It is destroyed before them. */
    void (*mount)(cv_link *link);

    /* Optional, for such a link: `detour` leads to peers that no network does. A dial to an address
     * of CV_FAMILY_NONE then goes over it. It is destroyed first, and closes its pipes then. */
    void (*mount_detour)(cv_link *link, cv_link *detour);

    const cv_sharing_ops *sharing; /* NULL between hosts */
    const cv_direct_ops *direct;   /* NULL if it can only copy */
    const cv_booking_ops *booking; /* NULL without a device file */
} cv_link_ops;

struct cv_link {
    const cv_link_ops *ops;
    cv_link_kind kind;
    cv_address address; /* where it listens: a local name, or a port on every address */

    /* Set by the link's user before it first polls. */
    const cv_link_events *events;
    void *owner;
};

#endif
