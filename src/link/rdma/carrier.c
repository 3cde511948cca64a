/*
 * Shares the network links with their user, so that RDMA needs no port of its own. A caller's first
 * byte says whose pipe it is. This link's pipes then trade notes: a type, a 16-bit length, a body.
 */
#include "link/rdma/state.h"

#define NOTE_HEADER 3

static void drain(cv_rdma_pipe *pipe)
{
    struct iovec rest = {pipe->outbox, pipe->outbox_used};
    if (rest.iov_len == 0)
        return;
    size_t taken = pipe->carrier->link->ops->write(pipe->carrier, &rest, 1);
    pipe->outbox_used -= taken;
    memmove(pipe->outbox, pipe->outbox + taken, pipe->outbox_used);
    pipe->link->carriers_to_flush = true;
}

void cv_rdma_say(cv_rdma_pipe *pipe, cv_note type, const void *body, size_t length)
{
    if (!pipe->carrier)
        return;
    bool backed_up = pipe->outbox_used > 0;
    cv_writer writer =
        cv_writer_of(pipe->outbox + pipe->outbox_used, sizeof pipe->outbox - pipe->outbox_used);
    cv_put_u8(&writer, (uint8_t)type);
    cv_put_u16(&writer, (uint16_t)length);
    cv_put_bytes(&writer, body, length);
    pipe->outbox_used += writer.used;
    if (writer.failed)
        cv_rdma_pipe_fail(pipe, CV_CLOSE_BROKEN, "the peer asks without reading the answers");
    else if (!backed_up)
        drain(pipe);
}

void cv_rdma_flush_carriers(cv_rdma_link *link)
{
    if (!link->carriers_to_flush)
        return;
    link->carriers_to_flush = false;
    cv_taps_flush(link->taps);
}

/* The length of the note in the inbox, as far as it is known. */
static size_t note_length(const cv_rdma_pipe *pipe)
{
    if (pipe->inbox_used < NOTE_HEADER)
        return NOTE_HEADER;
    cv_reader reader = cv_reader_of(pipe->inbox + 1, sizeof(uint16_t));
    return NOTE_HEADER + (size_t)cv_get_u16(&reader);
}

static bool act_on_note(cv_rdma_pipe *pipe)
{
    cv_note type = pipe->inbox[0];
    cv_reader body = cv_reader_of(pipe->inbox + NOTE_HEADER, pipe->inbox_used - NOTE_HEADER);
    pipe->inbox_used = 0;
    if (pipe->phase == CV_PHASE_REFUSING)
        return true;
    if (type == CV_NOTE_QUERY || type == CV_NOTE_REPORT)
        return cv_rdma_on_mending_note(pipe, type, &body);
    return cv_rdma_on_setup_note(pipe, type, &body);
}

static void take_notes(cv_rdma_pipe *pipe, const uint8_t *bytes, size_t length)
{
    while (length > 0 && pipe->carrier) {
        size_t taken = cv_min(length, note_length(pipe) - pipe->inbox_used);
        memcpy(pipe->inbox + pipe->inbox_used, bytes, taken);
        pipe->inbox_used += taken;
        bytes += taken;
        length -= taken;
        size_t whole = note_length(pipe);
        if (whole > sizeof pipe->inbox || (whole == pipe->inbox_used && !act_on_note(pipe)))
            cv_rdma_pipe_fail(pipe, CV_CLOSE_BROKEN, "the peer sent a malformed note");
    }
}

/* ---- The carriers' events -------------------------------------------------------------------- */

static void on_called(cv_link *base, cv_pipe *carrier)
{
    cv_rdma_pipe_create(CV_CONTAINER(base, cv_rdma_link, base), carrier, CV_PHASE_LISTENING);
}

static void on_opened(cv_pipe *carrier)
{
    cv_rdma_offer(carrier->rider);
}

static bool on_received(cv_pipe *carrier, const uint8_t *bytes, size_t length)
{
    cv_rdma_pipe *pipe = carrier->rider;
    if (pipe->phase == CV_PHASE_LISTENING && pipe->inbox_used == 0 && bytes[0] != CV_NOTE_OFFER) {
        pipe->carrier = NULL;
        cv_rdma_pipe_close(pipe);
        return false;
    }
    take_notes(pipe, bytes, length);
    return true;
}

static void on_writable(cv_pipe *carrier)
{
    drain(carrier->rider);
}

static void on_closed(cv_pipe *carrier, cv_close_reason reason, const char *detail)
{
    cv_rdma_pipe *pipe = carrier->rider;
    pipe->carrier = NULL;
    /* The carrier's time limit, or the peer's, may run out just before the pipe's own. */
    if (pipe->phase < CV_PHASE_OPEN && reason == CV_CLOSE_BROKEN)
        cv_rdma_fail_setup(pipe, reason, detail);
    else
        cv_rdma_pipe_fail(pipe, reason, "%s", detail);
}

static const cv_rider_ops rider_ops = {.called = on_called,
                                       .opened = on_opened,
                                       .received = on_received,
                                       .writable = on_writable,
                                       .closed = on_closed};

void cv_rdma_mount(cv_link *base)
{
    cv_taps_mount(CV_CONTAINER(base, cv_rdma_link, base)->taps, base, &rider_ops);
}

void cv_rdma_mount_detour(cv_link *base, cv_link *detour)
{
    cv_tap *taps = CV_CONTAINER(base, cv_rdma_link, base)->detours;
    taps[0].carrier = detour;
    cv_taps_mount(taps, base, &rider_ops);
}
