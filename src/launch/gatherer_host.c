/*
 * Ranks that are all on one host meet at a local socket of rank 0's, named after their user and
 * job. So jobs compete for no port, and need no key file.
 *
 * A guest sends its rank, and then its part of each round. Rank 0 answers each part with a byte: 1
 * and all the parts, or 0 and an error.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/hash.h"
#include "engine/frame.h"
#include "launch/gatherer.h"
#include "os/clock.h"
#include "os/descriptor.h"
#include "os/local_socket.h"
#include "os/stream.h"

#define DIAL_INTERVAL (5 * CV_MILLISECOND)

/* Rank 0 knows who is missing, so a guest that has reached it lets it run out of time first. */
#define GUEST_PATIENCE CV_SECOND

typedef struct host_gatherer {
    cv_gatherer base;
    int *fds; /* by rank; a guest has only rank 0's */
} host_gatherer;

static cv_address address_of(const cv_launch *place)
{
    cv_address address = {.family = CV_FAMILY_LOCAL};
    cv_writer writer = cv_writer_of(address.bytes, sizeof address.bytes);
    cv_put_u64(&writer, cv_hash_bytes(0, place->job, strlen(place->job)));
    cv_put_u32(&writer, (uint32_t)geteuid());
    cv_put_u32(&writer, (uint32_t)place->size);
    return address;
}

static covey_status check(const cv_gatherer *gatherer, int code, int rank, cv_error *error)
{
    if (code == ETIMEDOUT)
        return cv_blame(error, COVEY_ERR_TIMEOUT, rank, "rank %d did not come within %.1f s", rank,
                        cv_seconds(gatherer->timeout));
    if (code == EPIPE)
        return cv_blame(error, COVEY_ERR_PEER_LOST, rank, "rank %d came, but went away", rank);
    return code ? cv_fail_errno(error, code, "the local socket to rank %d failed", rank) : COVEY_OK;
}

/* ---- Rank 0 ---------------------------------------------------------------------------------- */

static int first_missing(const host_gatherer *self)
{
    for (int rank = 1; rank < self->base.place.size; rank++) {
        if (self->fds[rank] == CV_NO_FD)
            return rank;
    }
    return 0;
}

static covey_status admit(host_gatherer *self, int listener, cv_error *error)
{
    const cv_gatherer *base = &self->base;
    int fd, code = cv_stream_await_input(listener, base->deadline);
    if (code || (code = cv_local_accept(listener, &fd)))
        return check(base, code == EAGAIN ? 0 : code, first_missing(self), error);

    uint32_t rank;
    if (!cv_local_is_same_user(fd) || cv_stream_read(fd, &rank, sizeof rank, base->deadline) ||
        rank == 0 || rank >= (uint32_t)base->place.size) {
        cv_descriptor_close(fd);
        return COVEY_OK;
    }
    if (self->fds[rank] != CV_NO_FD) {
        cv_descriptor_close(fd);
        return cv_blame(error, COVEY_ERR_CONFIG, (int)rank, "rank %u is claimed twice", rank);
    }
    self->fds[rank] = fd;
    return COVEY_OK;
}

/* The name is free again before any guest goes on, so its next covey_init cannot come here. */
static covey_status await_guests(host_gatherer *self, cv_error *error)
{
    cv_address address = address_of(&self->base.place);
    int listener;
    CV_TRY(cv_local_listen(&address, &listener, error));
    covey_status status = COVEY_OK;
    while (status == COVEY_OK && first_missing(self) != 0)
        status = admit(self, listener, error);
    cv_descriptor_close(listener);
    return status;
}

static covey_status serve_round(host_gatherer *self, uint8_t *all, size_t bytes, cv_error *error)
{
    const cv_gatherer *base = &self->base;
    int size = base->place.size;
    for (int rank = 1; rank < size; rank++) {
        uint8_t *part = all + (size_t)rank * bytes;
        CV_TRY(
            check(base, cv_stream_read(self->fds[rank], part, bytes, base->deadline), rank, error));
    }
    for (int rank = 1; rank < size; rank++) {
        int code = cv_stream_write(self->fds[rank], "\1", 1, base->deadline);
        if (!code)
            code = cv_stream_write(self->fds[rank], all, (size_t)size * bytes, base->deadline);
        CV_TRY(check(base, code, rank, error));
    }
    return COVEY_OK;
}

static covey_status tell_guests(const host_gatherer *self, covey_status status, cv_error *error)
{
    if (status == COVEY_OK)
        return COVEY_OK;
    uint8_t news[1 + CV_ERROR_BYTES] = {0};
    cv_writer writer = cv_writer_of(news + 1, CV_ERROR_BYTES);
    cv_error_put(&writer, error);
    for (int rank = 1; rank < self->base.place.size; rank++) {
        if (self->fds[rank] != CV_NO_FD && cv_stream_write(self->fds[rank], news, sizeof news, 0))
            continue; /* a guest that cannot be told sees the socket close */
    }
    return status;
}

/* ---- Guests ---------------------------------------------------------------------------------- */

static covey_status dial(host_gatherer *self, cv_error *error)
{
    const cv_gatherer *base = &self->base;
    cv_address address = address_of(&base->place);
    for (;;) {
        int fd;
        CV_TRY(cv_local_open(&fd, error));
        if (cv_local_connect(fd, &address) == 0) {
            self->fds[0] = fd;
            break;
        }
        cv_descriptor_close(fd);
        if (cv_clock_now() >= base->deadline)
            return check(base, ETIMEDOUT, 0, error);
        cv_clock_sleep(DIAL_INTERVAL);
    }
    if (!cv_local_is_same_user(self->fds[0]))
        return cv_fail(error, COVEY_ERR_AUTH, "another user holds the name of this job's socket");
    uint32_t rank = (uint32_t)base->place.rank;
    return check(base, cv_stream_write(self->fds[0], &rank, sizeof rank, base->deadline), 0, error);
}

static covey_status join_round(const host_gatherer *self, const uint8_t *mine, uint8_t *all,
                               size_t bytes, cv_error *error)
{
    const cv_gatherer *base = &self->base;
    cv_time deadline = cv_deadline(base->deadline, GUEST_PATIENCE);
    int fd = self->fds[0];
    uint8_t went_well, news[CV_ERROR_BYTES];
    int code = cv_stream_write(fd, mine, bytes, deadline);
    if (!code || code == EPIPE) /* rank 0 may have said why it left */
        code = cv_stream_read(fd, &went_well, 1, deadline);
    if (code)
        return check(base, code, 0, error);
    if (went_well) {
        code = cv_stream_read(fd, all, (size_t)base->place.size * bytes, deadline);
        return check(base, code, 0, error);
    }
    CV_TRY(check(base, cv_stream_read(fd, news, sizeof news, deadline), 0, error));
    cv_reader reader = cv_reader_of(news, sizeof news);
    cv_error_get(&reader, error);
    return error->status;
}

/* ---- Either ---------------------------------------------------------------------------------- */

static covey_status host_open(cv_gatherer *gatherer, cv_error *error)
{
    host_gatherer *self = (host_gatherer *)gatherer;
    self->fds = calloc((size_t)gatherer->place.size, sizeof *self->fds);
    if (!self->fds)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    for (int rank = 0; rank < gatherer->place.size; rank++)
        self->fds[rank] = CV_NO_FD;
    if (gatherer->place.rank != 0)
        return dial(self, error);
    return tell_guests(self, await_guests(self, error), error);
}

static covey_status host_gather(cv_gatherer *gatherer, const uint8_t *mine, uint8_t *all,
                                size_t bytes, cv_error *error)
{
    host_gatherer *self = (host_gatherer *)gatherer;
    if (gatherer->place.rank != 0)
        return join_round(self, mine, all, bytes, error);
    memcpy(all, mine, bytes);
    return tell_guests(self, serve_round(self, all, bytes, error), error);
}

static void host_close(cv_gatherer *gatherer)
{
    host_gatherer *self = (host_gatherer *)gatherer;
    for (int rank = 0; self->fds && rank < gatherer->place.size; rank++) {
        if (self->fds[rank] != CV_NO_FD)
            cv_descriptor_close(self->fds[rank]);
    }
    free(self->fds);
}

const cv_gatherer_kind cv_gatherer_on_host = {"on this host", sizeof(host_gatherer), host_open,
                                              host_gather, host_close};
