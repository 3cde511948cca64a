/*
 * Version 1 of the Process Management Interface, as MPICH's mpiexec serves it: lines of
 * "name=value" words on an inherited socket, which put and get text around barriers.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include <nettle/base16.h>

#include "launch/gatherer.h"
#include "os/clock.h"
#include "os/stream.h"

/* Servers take lines of 1,024 bytes, and a value is twice as long as its piece. */
#define LINE_CAPACITY 1024
#define PIECE_BYTES ((size_t)320)
#define NAME_CAPACITY 257
#define KEY_FORMAT "covey-%u-%d-%zu" /* round, rank, offset */

typedef struct pmi_gatherer {
    cv_gatherer base;
    bool must_finalize;
    char space[NAME_CAPACITY]; /* the name of the job's keys */
    char reply[LINE_CAPACITY];
} pmi_gatherer;

/* The value of a word in the last reply; empty if there is none. */
static cv_span field(const pmi_gatherer *self, const char *name)
{
    for (cv_span rest = cv_span_of(self->reply); rest.length > 0; cv_span_take_while(&rest, " ")) {
        cv_span word = cv_span_take_until(&rest, " ");
        if (cv_span_take(&word, name) && cv_span_take(&word, "="))
            return word;
    }
    return cv_span_of("");
}

/* A byte at a time, since an MPI library may use the socket next. */
static int read_reply(pmi_gatherer *self)
{
    for (size_t used = 0; used < sizeof self->reply; used++) {
        char *next = &self->reply[used];
        int code = cv_stream_read(self->base.place.pmi_fd, next, 1, self->base.deadline);
        if (code || *next == '\n') {
            *next = '\0';
            return code;
        }
    }
    return EMSGSIZE;
}

CV_PRINTF(4, 5)
static covey_status ask(pmi_gatherer *self, const char *answer, cv_error *error, const char *format,
                        ...)
{
    char line[LINE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    int code = cv_stream_write(self->base.place.pmi_fd, line, strlen(line), self->base.deadline);
    if (code || (code = read_reply(self)))
        self->must_finalize = false;
    if (code == ETIMEDOUT)
        return cv_gatherer_fail_late(&self->base, error);
    if (code == EPIPE) {
        return cv_fail(error, COVEY_ERR_CONFIG,
                       "the launcher has hung up, as it does once a process has used it; for a "
                       "second job, set COVEY_SEED to rank 0's host and a free port");
    }
    if (code)
        return cv_fail_errno(error, code, "the socket in PMI_FD failed");
    cv_span result = field(self, "rc");
    if (!cv_span_is(field(self, "cmd"), answer) || (result.length && !cv_span_is(result, "0")))
        return cv_fail(error, COVEY_ERR_SYSTEM, "the launcher answered \"%s\"",
                       cv_span_excerpt(cv_span_of(self->reply)).text);
    return COVEY_OK;
}

static covey_status look_up(pmi_gatherer *self, unsigned round, int rank, size_t offset,
                            cv_error *error)
{
    return ask(self, "get_result", error, "cmd=get kvsname=%s key=" KEY_FORMAT "\n", self->space,
               round, rank, offset);
}

static covey_status pmi_open(cv_gatherer *gatherer, cv_error *error)
{
    pmi_gatherer *self = (pmi_gatherer *)gatherer;
    CV_TRY(ask(self, "response_to_init", error, "cmd=init pmi_version=1 pmi_subversion=1\n"));
    /* The launcher takes an exit without it for a crash, but hangs up after it. So where the
     * program has an MPI library, that is left to do it. */
    self->must_finalize = !dlsym(RTLD_DEFAULT, "PMPI_Init");
    CV_TRY(ask(self, "my_kvsname", error, "cmd=get_my_kvsname\n"));
    cv_span space = field(self, "kvsname");
    if (space.length == 0 || space.length >= sizeof self->space)
        return cv_fail(error, COVEY_ERR_SYSTEM, "the launcher gave no name for the job");
    cv_span_copy(space, self->space);
    cv_error absent;
    while (look_up(self, gatherer->round + 1, gatherer->place.rank, 0, &absent) == COVEY_OK)
        gatherer->round++;
    return COVEY_OK;
}

static covey_status put(pmi_gatherer *self, size_t offset, const uint8_t *piece, size_t bytes,
                        cv_error *error)
{
    char text[2 * PIECE_BYTES];
    base16_encode_update(text, bytes, piece);
    return ask(self, "put_result", error, "cmd=put kvsname=%s key=" KEY_FORMAT " value=%.*s\n",
               self->space, self->base.round, self->base.place.rank, offset, (int)(2 * bytes),
               text);
}

static covey_status get(pmi_gatherer *self, int rank, size_t offset, uint8_t *piece, size_t bytes,
                        cv_error *error)
{
    CV_TRY(look_up(self, self->base.round, rank, offset, error));
    cv_span text = field(self, "value");
    struct base16_decode_ctx decoder;
    base16_decode_init(&decoder);
    size_t decoded = bytes;
    if (text.length != 2 * bytes ||
        !base16_decode_update(&decoder, &decoded, piece, text.length, text.at) || decoded != bytes)
        return cv_blame(error, COVEY_ERR_SYSTEM, rank, "rank %d's part is malformed", rank);
    return COVEY_OK;
}

static covey_status pmi_gather(cv_gatherer *gatherer, const uint8_t *mine, uint8_t *all,
                               size_t bytes, cv_error *error)
{
    pmi_gatherer *self = (pmi_gatherer *)gatherer;
    for (size_t at = 0; at < bytes; at += PIECE_BYTES)
        CV_TRY(put(self, at, mine + at, cv_min(bytes - at, PIECE_BYTES), error));
    CV_TRY(ask(self, "barrier_out", error, "cmd=barrier_in\n"));
    for (int rank = 0; rank < gatherer->place.size; rank++, all += bytes) {
        for (size_t at = 0; at < bytes; at += PIECE_BYTES)
            CV_TRY(get(self, rank, at, all + at, cv_min(bytes - at, PIECE_BYTES), error));
    }
    return COVEY_OK;
}

/* The descriptor stays open, so that PMI_FD never comes to name some other socket. */
static void pmi_close(cv_gatherer *gatherer)
{
    pmi_gatherer *self = (pmi_gatherer *)gatherer;
    cv_error ignored;
    gatherer->deadline = cv_deadline(cv_clock_now(), gatherer->timeout);
    if (self->must_finalize)
        ask(self, "finalize_ack", &ignored, "cmd=finalize\n");
}

const cv_gatherer_kind cv_gatherer_by_pmi = {"through PMI", sizeof(pmi_gatherer), pmi_open,
                                             pmi_gather, pmi_close};
