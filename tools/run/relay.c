#include "run/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "os.h"

/* A longer line is passed on in pieces, and is broken if another rank writes between them. */
#define LINE_CAPACITY ((size_t)1 << 20)
#define READ_BYTES ((size_t)64 << 10)

/* Enough to empty the largest pipe, but a bound on a writer from outside the job. */
#define LAST_READS 32

typedef struct source {
    int fd; /* -1 after its end */
    char tag[16];
    char *line; /* what has come since the last newline */
    size_t length;
} source;

struct relay {
    int destination;
    bool tagged;
    int owner_end, thread_end; /* a socket pair; each side shuts down to tell the other */
    _Atomic(const char *) last_words;
    atomic_int error;

    /* From relay_start on, the rest belongs to the thread. */
    source *sources;
    struct pollfd *polled;
    int count;
    const source *mid_line; /* whose line the destination is in, if any */
    size_t batched;
    char batch[READ_BYTES];
};

/* After a failure it drops what comes, so that a full disk does not stop the job. */
static void flush(relay *self)
{
    for (size_t done = 0; done < self->batched && !self->error;) {
        ssize_t written = write(self->destination, self->batch + done, self->batched - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = self->destination, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            self->error = errno;
    }
    self->batched = 0;
}

static void put(relay *self, const char *bytes, size_t length)
{
    while (length > 0) {
        size_t room = sizeof self->batch - self->batched;
        size_t part = length < room ? length : room;
        memcpy(self->batch + self->batched, bytes, part);
        self->batched += part;
        bytes += part;
        length -= part;
        if (part == room)
            flush(self);
    }
}

static void end_line(relay *self)
{
    if (self->mid_line)
        put(self, "\n", 1);
    self->mid_line = NULL;
}

/* `text` is not empty, and has no newline before its last byte. */
static void put_text(relay *self, const source *from, const char *text, size_t length)
{
    if (self->mid_line != from) {
        end_line(self);
        put(self, from->tag, strlen(from->tag));
    }
    put(self, text, length);
    self->mid_line = text[length - 1] == '\n' ? NULL : from;
}

/* Takes in `fresh` bytes that were read to the end of the source's line. */
static void put_lines(relay *self, source *from, size_t fresh)
{
    char *start = from->line, *unseen = start + from->length, *end = unseen + fresh;
    for (char *newline; (newline = memchr(unseen, '\n', (size_t)(end - unseen)));) {
        put_text(self, from, start, (size_t)(newline + 1 - start));
        start = unseen = newline + 1;
    }
    from->length = (size_t)(end - start);
    if (from->length == LINE_CAPACITY) {
        put_text(self, from, start, from->length);
        from->length = 0;
    } else if (start != from->line) {
        memmove(from->line, start, from->length);
    }
}

static void close_source(relay *self, source *from)
{
    if (from->fd < 0)
        return;
    if (from->length > 0)
        put_text(self, from, from->line, from->length);
    if (self->tagged && self->mid_line == from)
        end_line(self);
    close(from->fd);
    from->fd = -1;
}

/* Returns whether there may be more. */
static bool read_source(relay *self, source *from)
{
    size_t room = LINE_CAPACITY - from->length;
    ssize_t got = read(from->fd, from->line + from->length, room < READ_BYTES ? room : READ_BYTES);
    if (got > 0)
        put_lines(self, from, (size_t)got);
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        close_source(self, from);
    return got > 0;
}

/* Returns false once the owner has asked it to finish. */
static bool relay_once(relay *self)
{
    for (int i = 0; i < self->count; i++) {
        /* As in any pipeline, those who write on after the reader has left get SIGPIPE. */
        if (self->error == EPIPE)
            close_source(self, &self->sources[i]);
        self->polled[i] = (struct pollfd){.fd = self->sources[i].fd, .events = POLLIN};
    }
    self->polled[self->count] = (struct pollfd){.fd = self->thread_end, .events = POLLIN};
    poll(self->polled, (nfds_t)self->count + 1, -1);

    for (int i = 0; i < self->count; i++)
        if (self->polled[i].revents)
            read_source(self, &self->sources[i]);
    flush(self);
    return !self->polled[self->count].revents;
}

static void *relay_main(void *argument)
{
    relay *self = argument;
    while (relay_once(self))
        continue;

    for (int i = 0; i < self->count; i++) {
        source *from = &self->sources[i];
        for (int reads = 0; reads < LAST_READS && from->fd >= 0; reads++)
            if (!read_source(self, from))
                break;
        close_source(self, from);
    }
    const char *last_words = self->last_words;
    if (*last_words) {
        end_line(self);
        put(self, last_words, strlen(last_words));
    }
    flush(self);
    shutdown(self->thread_end, SHUT_WR);
    return NULL;
}

relay *relay_create(int destination, int max_sources, bool tagged)
{
    relay *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->destination = destination;
    self->tagged = tagged;
    self->last_words = "";
    self->sources = calloc((size_t)max_sources, sizeof *self->sources);
    self->polled = calloc((size_t)max_sources + 1, sizeof *self->polled);
    int ends[2];
    if (!self->sources || !self->polled || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
        free(self->sources);
        free(self->polled);
        free(self);
        return NULL;
    }
    fcntl(self->owner_end = ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(self->thread_end = ends[1], F_SETFD, FD_CLOEXEC);
    return self;
}

/* Like a pipe, with the size of the terminal `model`, and no translation of newlines. */
static bool open_terminal(int model, int ends[2])
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    const char *name = grantpt(ends[0]) == 0 && unlockpt(ends[0]) == 0 ? ptsname(ends[0]) : NULL;
    ends[1] = name ? open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC) : -1;
    if (ends[1] < 0) {
        close(ends[0]);
        return false;
    }
    struct termios modes;
    if (tcgetattr(ends[1], &modes) == 0) {
        modes.c_oflag &= ~(tcflag_t)OPOST;
        tcsetattr(ends[1], TCSANOW, &modes);
    }
    struct winsize window;
    if (ioctl(model, TIOCGWINSZ, &window) == 0)
        ioctl(ends[1], TIOCSWINSZ, &window);
    return true;
}

int relay_open_source(relay *self, int rank, bool terminal)
{
    char *line = malloc(LINE_CAPACITY);
    int ends[2];
    if (!line || !((terminal && open_terminal(self->destination, ends)) || os_pipe(ends) == 0)) {
        free(line);
        return -1;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    source *added = &self->sources[self->count++];
    *added = (source){.fd = ends[0], .line = line};
    if (self->tagged && rank >= 0)
        snprintf(added->tag, sizeof added->tag, "[%d] ", rank);
    return ends[1];
}

bool relay_start(relay *self)
{
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, relay_main, self);
    if (!failure)
        pthread_detach(thread);
    errno = failure;
    return !failure;
}

void relay_finish(relay *self, const char *last_words)
{
    self->last_words = last_words;
    shutdown(self->owner_end, SHUT_WR);
}

int relay_done_fd(const relay *self)
{
    return self->owner_end;
}

int relay_error(const relay *self)
{
    int error = self->error;
    return error == EPIPE ? 0 : error;
}
