#include "run/tunnel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "clock.h"
#include "os.h"

#define GREETING "\x01covey agent\x02"
#define HEADER_BYTES 5
#define READ_BYTES ((size_t)64 << 10)
#define WINDOW_BYTES ((size_t)512 << 10)
#define LONGEST_FRAME ((size_t)16 << 20)

const int tunnel_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                              SIGUSR2, SIGTSTP, SIGCONT, 0};

static char *reserve(tunnel_queue *queue, size_t bytes)
{
    if (!queue->at || queue->length + bytes > queue->capacity) {
        queue->capacity = 2 * queue->length + bytes + 1;
        char *grown = realloc(queue->at, queue->capacity);
        if (!grown)
            _exit(cli_fail("out of memory"));
        queue->at = grown;
    }
    return queue->at + queue->length;
}

static void append(tunnel_queue *queue, const void *bytes, size_t length)
{
    if (length > 0)
        memcpy(reserve(queue, length), bytes, length);
    queue->length += length;
}

static void consume(tunnel_queue *queue, size_t length)
{
    queue->length -= length;
    if (length > 0)
        memmove(queue->at, queue->at + length, queue->length);
}

static void shut(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void tunnel_init(tunnel *self, int in, int out, bool is_agent)
{
    *self = (tunnel){.in = in,
                     .out = out,
                     .source = -1,
                     .sink = -1,
                     .greeted = is_agent,
                     .heard_at = clock_seconds(),
                     .credit = WINDOW_BYTES};
    fcntl(out, F_SETFL, O_NONBLOCK);
    if (is_agent)
        append(&self->sending, GREETING, strlen(GREETING));
}

void tunnel_destroy(tunnel *self)
{
    shut(&self->in);
    shut(&self->out);
    free(self->received.at);
    free(self->sending.at);
    free(self->arrived.at);
    free(self->draft.at);
}

/* ---- Sending --------------------------------------------------------------------------------- */

void tunnel_put(tunnel *self, const char *text)
{
    append(&self->draft, text, strlen(text) + 1);
}

void tunnel_put_number(tunnel *self, double number)
{
    char text[32];
    snprintf(text, sizeof text, "%.15g", number);
    tunnel_put(self, text);
}

void tunnel_send(tunnel *self, tunnel_type type)
{
    uint32_t length = htonl((uint32_t)self->draft.length);
    if (self->out >= 0) {
        append(&self->sending, &(uint8_t){type}, 1);
        append(&self->sending, &length, sizeof length);
        append(&self->sending, self->draft.at, self->draft.length);
    }
    self->draft.length = 0;
}

/* These two return the bytes moved, or -1 once the descriptor has ended. */
static ssize_t fill(tunnel_queue *queue, int fd, size_t most)
{
    ssize_t got = read(fd, reserve(queue, most), most);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
    queue->length += (size_t)got;
    return got;
}

static ssize_t drain(tunnel_queue *queue, int fd)
{
    ssize_t written = write(fd, queue->at, queue->length);
    if (written < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    consume(queue, written < 0 ? queue->length : (size_t)written);
    return written;
}

static void read_source(tunnel *self)
{
    size_t most = self->credit < READ_BYTES ? self->credit : READ_BYTES;
    ssize_t got = fill(&self->draft, self->source, most);
    if (got > 0) {
        self->credit -= (size_t)got;
        tunnel_send(self, TUNNEL_DATA);
    } else if (got < 0) {
        shut(&self->source);
        tunnel_send(self, TUNNEL_DATA_END);
    }
}

static void write_sink(tunnel *self)
{
    ssize_t written = drain(&self->arrived, self->sink);
    if (written > 0) {
        tunnel_put_number(self, (double)written);
        tunnel_send(self, TUNNEL_CREDIT);
    } else if (written < 0) {
        shut(&self->sink);
        tunnel_send(self, TUNNEL_SINK_CLOSED);
    }
}

/* ---- Receiving ------------------------------------------------------------------------------- */

static void seek_greeting(tunnel *self)
{
    tunnel_queue *queue = &self->received;
    size_t length = strlen(GREETING);
    char *found = memmem(queue->at, queue->length, GREETING, length);
    self->greeted = found;
    if (found)
        consume(queue, (size_t)(found - queue->at) + length);
    else if (queue->length > length)
        consume(queue, queue->length - length);
}

static void read_wire(tunnel *self)
{
    if (fill(&self->received, self->in, READ_BYTES) < 0)
        shut(&self->in);
    else if (!self->greeted)
        seek_greeting(self);
    if (self->greeted)
        self->heard_at = clock_seconds();
}

void tunnel_wait(tunnel *self, struct pollfd *extra, int extra_count, double deadline)
{
    consume(&self->received, self->taken);
    self->taken = 0;
    if (self->data_has_ended && self->arrived.length == 0)
        shut(&self->sink);

    struct pollfd polled[4 + TUNNEL_EXTRA_FDS] = {
        {self->in, POLLIN, 0},
        {self->sending.length > 0 ? self->out : -1, POLLOUT, 0},
        {self->credit > 0 ? self->source : -1, POLLIN, 0},
        {self->arrived.length > 0 ? self->sink : -1, POLLOUT, 0},
    };
    for (int i = 0; i < extra_count; i++)
        polled[4 + i] = (struct pollfd){extra[i].fd, POLLIN, 0};
    double seconds = fmin(fmax(deadline - clock_seconds(), 0), 3600);
    poll(polled, 4 + (nfds_t)extra_count, (int)ceil(seconds * 1e3));
    for (int i = 0; i < extra_count; i++)
        extra[i].revents = polled[4 + i].revents;

    if (polled[0].revents)
        read_wire(self);
    if (polled[1].revents && drain(&self->sending, self->out) < 0)
        shut(&self->out);
    if (polled[2].revents)
        read_source(self);
    if (polled[3].revents)
        write_sink(self);
}

static bool hang_up(tunnel *self)
{
    cli_fail("the connection carried something that is not from covey");
    shut(&self->in);
    self->taken = self->received.length;
    return false;
}

static bool take_frame(tunnel *self, tunnel_frame *frame)
{
    size_t available = self->received.length - self->taken;
    if (!self->greeted || available < HEADER_BYTES)
        return false;
    char *header = self->received.at + self->taken;
    uint32_t length;
    memcpy(&length, header + 1, sizeof length);
    length = ntohl(length);
    if ((uint8_t)header[0] > TUNNEL_EXIT || length > LONGEST_FRAME)
        return hang_up(self);
    if (available < HEADER_BYTES + length)
        return false;
    self->taken += HEADER_BYTES + length;
    *frame = (tunnel_frame){(tunnel_type)header[0], header + HEADER_BYTES,
                            header + HEADER_BYTES + length};
    return true;
}

bool tunnel_next(tunnel *self, tunnel_frame *frame)
{
    while (take_frame(self, frame)) {
        size_t length = (size_t)(frame->end - frame->at);
        switch (frame->type) {
        case TUNNEL_DATA:
            if (self->arrived.length + length > WINDOW_BYTES)
                return hang_up(self);
            append(&self->arrived, frame->at, self->sink >= 0 ? length : 0);
            break;
        case TUNNEL_DATA_END:
            self->data_has_ended = true;
            break;
        case TUNNEL_CREDIT:
            self->credit += (size_t)fmin(fmax(tunnel_take_number(frame), 0), WINDOW_BYTES);
            break;
        case TUNNEL_SINK_CLOSED:
            shut(&self->source);
            break;
        default:
            return true;
        }
    }
    return false;
}

char *tunnel_take(tunnel_frame *frame)
{
    char *text = frame->at, *end = memchr(text, '\0', (size_t)(frame->end - text));
    if (end)
        frame->at = end + 1;
    return end ? text : NULL;
}

double tunnel_take_number(tunnel_frame *frame)
{
    const char *text = tunnel_take(frame);
    return text ? strtod(text, NULL) : 0;
}

/* ---- Signals --------------------------------------------------------------------------------- */

static int caught[2];

static void on_signal(int number)
{
    int saved = errno;
    if (write(caught[1], &(uint8_t){number}, 1) < 0)
        errno = saved;
}

int tunnel_catch_signals(const int *numbers)
{
    if (os_pipe(caught) != 0 || fcntl(caught[1], F_SETFL, O_NONBLOCK) != 0)
        return -1;
    for (; *numbers; numbers++)
        sigaction(*numbers, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                  NULL);
    return caught[0];
}
