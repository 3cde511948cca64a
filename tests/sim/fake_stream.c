#include "sim/fake_stream.h"

#include <inttypes.h>
#include <stdlib.h>

static void append(fake_bytes *to, const uint8_t *bytes, size_t length)
{
    if (to->length + length > to->capacity) {
        to->capacity = 2 * (to->length + length);
        to->at = realloc(to->at, to->capacity);
    }
    memcpy(to->at + to->length, bytes, length);
    to->length += length;
}

static void put(fake_stream *stream, const uint8_t *bytes, size_t length)
{
    if (stream->read == stream->written)
        stream->flight.length = 0;
    append(&stream->flight, bytes, length);
    stream->written += length;
}

static void end_frame(fake_stream *stream, sim_process *writer, cv_link_kind kind,
                      const cv_frame *frame)
{
    sim_world *world = writer->world;
    sim_note(writer,
             "%s frame %u to rank %u: lane %u, serial %" PRIu64 ", ack %" PRIu64 ", tag %" PRIu64
             ", %u bytes",
             cv_link_kind_name(kind), frame->type, frame->destination.index, frame->lane,
             frame->serial, frame->ack, frame->tag, frame->length);
    sim_trace(world, cv_hash_bytes(0, stream->frame.at, CV_FRAME_HEADER));
    world->counters[SIM_SHM_FRAMES + kind]++;
    world->counters[SIM_EAGER] += frame->type == CV_FRAME_EAGER;
    world->counters[SIM_RENDEZVOUS] += frame->type == CV_FRAME_DATA;

    if (cv_frame_has_serial(frame) && (stream->replay.length == 0 || sim_one_in(world, 4))) {
        fake_bytes spare = stream->replay;
        stream->replay = stream->frame;
        stream->frame = spare;
    }
    stream->frame.length = 0;
    if (stream->replay.length > 0 && sim_one_in(world, world->weather.duplicates)) {
        world->counters[SIM_DUPLICATES]++;
        put(stream, stream->replay.at, stream->replay.length);
    }
}

/* The length of the frame being written, as far as that is known. */
static size_t frame_bytes(const fake_stream *stream, cv_frame *frame)
{
    if (stream->frame.length < CV_FRAME_HEADER)
        return CV_FRAME_HEADER;
    cv_frame_decode(stream->frame.at, frame);
    return CV_FRAME_HEADER + frame->length;
}

void fake_stream_write(fake_stream *stream, sim_process *writer, cv_link_kind kind,
                       const uint8_t *bytes, size_t length)
{
    cv_frame frame = {0};
    if (stream->written == 0 && length > 0)
        stream->first_type = bytes[0];
    while (length > 0) {
        size_t part = cv_min(length, frame_bytes(stream, &frame) - stream->frame.length);
        put(stream, bytes, part);
        append(&stream->frame, bytes, part);
        bytes += part;
        length -= part;
        if (stream->frame.length == frame_bytes(stream, &frame))
            end_frame(stream, writer, kind, &frame);
    }
}

void fake_stream_send(fake_stream *stream, cv_time arrives_at)
{
    arrives_at = cv_max(arrives_at, fake_stream_empty_at(stream));
    if (stream->batch_count < FAKE_BATCHES)
        stream->batch_count++;
    stream->batches[stream->batch_count - 1].end = stream->sent = stream->written;
    stream->batches[stream->batch_count - 1].arrives_at = arrives_at;
}

void fake_stream_cut(fake_stream *stream, sim_world *world)
{
    uint64_t end = stream->read + sim_below(world, stream->sent - stream->read + 1);
    stream->flight.length -= stream->written - end;
    stream->written = stream->sent = end;
    int kept = 0;
    for (uint64_t from = stream->read; from < end; kept++)
        from = stream->batches[kept].end = cv_min(stream->batches[kept].end, end);
    stream->batch_count = kept;
}

size_t fake_stream_arrived(const fake_stream *stream, cv_time now)
{
    uint64_t end = stream->read;
    for (int i = 0; i < stream->batch_count && stream->batches[i].arrives_at <= now; i++)
        end = stream->batches[i].end;
    return end - stream->read;
}

void fake_stream_read(fake_stream *stream, void *bytes, size_t length)
{
    memcpy(bytes, stream->flight.at + stream->flight.length - (stream->written - stream->read),
           length);
    stream->read += length;
    while (stream->batch_count > 0 && stream->batches[0].end <= stream->read) {
        stream->batch_count--;
        memmove(stream->batches, stream->batches + 1,
                (size_t)stream->batch_count * sizeof stream->batches[0]);
    }
}

void fake_stream_free(fake_stream *stream)
{
    free(stream->flight.at);
    free(stream->frame.at);
    free(stream->replay.at);
}
