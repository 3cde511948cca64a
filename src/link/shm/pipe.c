#include "link/shm/pipe.h"

#include <stdlib.h>

#include "os/descriptor.h"
#include "os/local_socket.h"
#include "os/shared_memory.h"
#include "os/socket.h"

/* Of each of a pipe's two rings. Bulk data should not outgrow a core's own cache. */
static const size_t capacities[CV_LANES] = {
    [CV_LANE_CONTROL] = 16 * CV_KIB,
    [CV_LANE_URGENT] = 128 * CV_KIB,
    [CV_LANE_BULK] = 512 * CV_KIB,
};

/* How far one poll reads in a ring before the other pipes get their turn. */
#define TURN_BYTES (128 * CV_KIB)

static size_t memory_bytes(size_t capacity)
{
    return 2 * cv_ring_footprint(capacity);
}

static cv_poller *poller_of(const cv_shm_pipe *pipe)
{
    return cv_shm_of(pipe->pipe.link)->board.config.poller;
}

/* ---- Ending ---------------------------------------------------------------------------------- */

static void disconnect(cv_shm_pipe *pipe, cv_shm_pipe_state next)
{
    if (pipe->state == CV_SHM_OPEN) {
        cv_poller_remove(poller_of(pipe), &pipe->watch);
        cv_socket_end(pipe->watch.fd);
    }
    if (pipe->call)
        cv_call_hang_up(pipe->call);
    pipe->call = NULL;
    pipe->state = next;
}

static void report_closed(cv_shm_pipe *pipe, cv_close_reason reason, const char *detail)
{
    disconnect(pipe, CV_SHM_CLOSED);
    pipe->pipe.link->events->closed(&pipe->pipe, reason, detail);
}

void cv_shm_close(cv_pipe *visible)
{
    disconnect(CV_CONTAINER(visible, cv_shm_pipe, pipe), CV_SHM_CLOSED);
}

static void destroy(cv_shm_pipe *pipe)
{
    disconnect(pipe, CV_SHM_CLOSED);
    if (pipe->memory)
        cv_shared_unmap(pipe->memory, memory_bytes(pipe->in.capacity));
    cv_list_remove(&pipe->node);
    free(pipe);
}

void cv_shm_destroy_pipes(cv_shm *shm)
{
    for (cv_list *node; (node = cv_list_pop(&shm->pipes));)
        destroy(CV_CONTAINER(node, cv_shm_pipe, node));
}

/* ---- Opening --------------------------------------------------------------------------------- */

static covey_status create(cv_link *link, size_t capacity, cv_shm_pipe **made, cv_error *error)
{
    cv_shm_pipe *pipe = calloc(1, sizeof *pipe);
    if (!pipe)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for a pipe");
    pipe->state = CV_SHM_DIALLING;
    pipe->pipe.link = link;
    pipe->in.capacity = pipe->out.capacity = capacity;
    cv_list_append(&cv_shm_of(link)->pipes, &pipe->node);
    *made = pipe;
    return COVEY_OK;
}

/* The work that a wake announces is found by the next poll. */
static void on_socket_ready(cv_watch *watch, unsigned events)
{
    cv_shm_pipe *pipe = CV_CONTAINER(watch, cv_shm_pipe, watch);
    int call;
    if ((events & CV_FAILED) || !cv_local_discard(watch->fd, &call))
        disconnect(pipe, CV_SHM_DRAINING);
    else if (call != CV_NO_FD)
        cv_call_adopt(&cv_shm_of(pipe->pipe.link)->board, call);
}

int cv_shm_socket_to(cv_shm *shm, const cv_address *peer)
{
    CV_LIST_EACH (node, &shm->pipes) {
        const cv_shm_pipe *pipe = CV_CONTAINER(node, cv_shm_pipe, node);
        if (pipe->state == CV_SHM_OPEN && cv_address_same_host(&pipe->peer, peer))
            return pipe->watch.fd;
    }
    return CV_NO_FD;
}

/* The dialler writes to the first ring. */
static covey_status start(cv_shm_pipe *pipe, cv_call *call, bool dialled, cv_error *error)
{
    cv_ring *first = pipe->memory;
    cv_ring *second = (cv_ring *)((char *)first + cv_ring_footprint(pipe->in.capacity));
    pipe->out.ring = dialled ? first : second;
    pipe->in.ring = dialled ? second : first;

    pipe->peer = call->peer;
    int fd = cv_call_take_socket(call);
    pipe->watch = (cv_watch){.fd = fd, .wanted = CV_READABLE, .ready = on_socket_ready};
    covey_status status = cv_poller_add(poller_of(pipe), &pipe->watch, error);
    if (status == COVEY_OK)
        pipe->state = CV_SHM_OPEN;
    else
        cv_socket_end(fd);
    return status;
}

static void report_opened(cv_shm_pipe *pipe)
{
    const cv_link *link = pipe->pipe.link;
    link->events->opened(link->owner, &pipe->pipe);
}

static void on_dial_failed(cv_call *call, cv_close_reason reason, const char *detail)
{
    cv_shm_pipe *pipe = call->context;
    pipe->call = NULL;
    report_closed(pipe, reason, detail);
}

static void on_dial_granted(cv_call *call, void *base)
{
    cv_shm_pipe *pipe = call->context;
    pipe->call = NULL;
    pipe->memory = base;
    cv_error error;
    if (start(pipe, call, true, &error) == COVEY_OK)
        report_opened(pipe);
    else
        report_closed(pipe, CV_CLOSE_BROKEN, error.text);
}

covey_status cv_shm_dial(cv_link *link, const cv_address *address, cv_lane lane, cv_pipe **dialled,
                         cv_error *error)
{
    static const cv_call_outcome outcome = {on_dial_granted, on_dial_failed};
    cv_call_request request = {CV_CALL_PIPE, lane, memory_bytes(capacities[lane])};

    cv_shm_pipe *pipe;
    CV_TRY(create(link, capacities[lane], &pipe, error));
    covey_status status = cv_call_place(&cv_shm_of(link)->board, address, CV_NO_FD, request,
                                        &outcome, &pipe->call, error);
    if (status != COVEY_OK) {
        destroy(pipe);
        return status;
    }
    pipe->call->context = pipe;
    pipe->pipe.lane = lane;
    pipe->pipe.remote = *address;
    *dialled = &pipe->pipe;
    return COVEY_OK;
}

static covey_status create_for_caller(cv_call *call, cv_shm_pipe **pipe, int *memory,
                                      cv_error *error)
{
    uint64_t lane = call->request.label;
    if (lane >= CV_LANES || call->request.bytes != memory_bytes(capacities[lane]))
        return cv_fail(error, COVEY_ERR_CONFIG, "it has no lane of that number and size");
    CV_TRY(create(call->board->link, capacities[lane], pipe, error));

    covey_status status = cv_shared_create(call->request.bytes, memory, &(*pipe)->memory, error);
    if (status != COVEY_OK)
        destroy(*pipe);
    return status;
}

void cv_shm_accept_pipe(cv_call *call)
{
    cv_shm_pipe *pipe;
    int memory;
    cv_error error;
    if (create_for_caller(call, &pipe, &memory, &error) != COVEY_OK) {
        cv_call_deny(call, error.text);
        cv_call_hang_up(call);
        return;
    }

    bool started = cv_call_grant(call, memory) && start(pipe, call, false, &error) == COVEY_OK;
    cv_descriptor_close(memory);
    cv_call_hang_up(call);
    if (started)
        report_opened(pipe);
    else
        destroy(pipe);
}

/* ---- Moving bytes ---------------------------------------------------------------------------- */

/* If the socket is full it is readable anyway, and if it has ended the poller will say so. */
static void wake_peer_if(cv_shm_pipe *pipe, _Atomic uint32_t *sleeps)
{
    if (CV_UNLIKELY(cv_ring_claim_wake(sleeps)) && pipe->state == CV_SHM_OPEN)
        cv_local_send(pipe->watch.fd, "", 1, CV_NO_FD);
}

static void put_what_fits(cv_shm_pipe *pipe, cv_ring_source *source)
{
    while (source->left > 0 && cv_ring_put(&pipe->out, source))
        wake_peer_if(pipe, &pipe->out.ring->reader_sleeps);
}

size_t cv_shm_write(cv_pipe *visible, const struct iovec *pieces, int count)
{
    cv_shm_pipe *pipe = CV_CONTAINER(visible, cv_shm_pipe, pipe);
    cv_ring_source source = cv_ring_source_of(pieces, count, cv_shm_of(visible->link)->kernels);
    size_t offered = source.left;
    if (pipe->state == CV_SHM_OPEN) {
        /* One look for more room, so that a quick reader cannot keep this call going. */
        put_what_fits(pipe, &source);
        if (source.left > 0 && cv_ring_find_room(&pipe->out))
            put_what_fits(pipe, &source);
    }
    pipe->wants_room |= source.left > 0;
    return offered - source.left;
}

static void deliver(cv_shm_pipe *pipe)
{
    uint64_t end_of_turn = pipe->in.position + TURN_BYTES;
    while (pipe->state != CV_SHM_CLOSED && pipe->in.position < end_of_turn) {
        const void *bytes;
        size_t length = cv_ring_take(&pipe->in, &bytes);
        if (length == 0)
            return;
        pipe->pipe.link->events->received(&pipe->pipe, bytes, length);
        if (cv_ring_release(&pipe->in))
            wake_peer_if(pipe, &pipe->in.ring->writer_sleeps);
    }
}

static bool has_found_room(cv_shm_pipe *pipe)
{
    return pipe->state == CV_SHM_OPEN && pipe->wants_room && cv_ring_find_room(&pipe->out);
}

static inline bool has_work(cv_shm_pipe *pipe)
{
    if (CV_UNLIKELY(pipe->state != CV_SHM_OPEN))
        return pipe->state != CV_SHM_DIALLING;
    return cv_ring_has_record(&pipe->in) || has_found_room(pipe) || pipe->out.corrupt;
}

static void serve(cv_shm_pipe *pipe)
{
    deliver(pipe);
    if (has_found_room(pipe)) {
        pipe->wants_room = false;
        pipe->pipe.link->events->writable(&pipe->pipe);
    }

    if (pipe->state != CV_SHM_CLOSED && (pipe->in.corrupt || pipe->out.corrupt))
        report_closed(pipe, CV_CLOSE_BROKEN, "the ring in shared memory is corrupt");
    else if (pipe->state == CV_SHM_DRAINING && !cv_ring_has_record(&pipe->in))
        report_closed(pipe, CV_CLOSE_BROKEN, "the other end closed the connection");

    if (pipe->state == CV_SHM_CLOSED)
        destroy(pipe);
}

bool cv_shm_poll_pipes(cv_shm *shm)
{
    bool worked = false;
    CV_LIST_EACH (node, &shm->pipes) {
        cv_shm_pipe *pipe = CV_CONTAINER(node, cv_shm_pipe, node);
        if (has_work(pipe)) {
            serve(pipe);
            worked = true;
        }
    }
    return worked;
}

/* Flags are never taken down here, as another thread may be asleep on the strength of them. One
 * that is left up costs the peer one system call. */
bool cv_shm_pipes_may_sleep(cv_shm *shm)
{
    CV_LIST_EACH (node, &shm->pipes) {
        cv_shm_pipe *pipe = CV_CONTAINER(node, cv_shm_pipe, node);
        if (pipe->state == CV_SHM_OPEN) {
            cv_ring_announce_sleep(&pipe->in.ring->reader_sleeps);
            if (pipe->wants_room)
                cv_ring_announce_sleep(&pipe->out.ring->writer_sleeps);
        }
        if (has_work(pipe))
            return false;
    }
    return true;
}
