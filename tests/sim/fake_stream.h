/* One direction of a fake pipe: the bytes in flight, when they arrive, and the frames they make. */
#ifndef TESTS_SIM_FAKE_STREAM_H
#define TESTS_SIM_FAKE_STREAM_H

#include "sim/world.h"

#define FAKE_BATCHES 8

typedef struct fake_bytes {
    uint8_t *at;
    size_t length, capacity;
} fake_bytes;

/* Ready when zeroed. Positions count from the start of the stream. */
typedef struct fake_stream {
    fake_bytes flight; /* ends at `written` */
    uint64_t read, sent, written;
    int batch_count;
    struct {
        uint64_t end;
        cv_time arrives_at;
    } batches[FAKE_BATCHES];

    cv_frame_type first_type;
    fake_bytes frame;  /* the one being written */
    fake_bytes replay; /* an earlier numbered one */
} fake_stream;

/* Appends bytes, and now and then a copy of an earlier frame between two others. */
void fake_stream_write(fake_stream *stream, sim_process *writer, cv_link_kind kind,
                       const uint8_t *bytes, size_t length);

/* Sends off all that is written. */
void fake_stream_send(fake_stream *stream, cv_time arrives_at);

/* Loses all but the first few of the bytes in flight. */
void fake_stream_cut(fake_stream *stream, sim_world *world);

size_t fake_stream_arrived(const fake_stream *stream, cv_time now);
void fake_stream_read(fake_stream *stream, void *bytes, size_t length);
void fake_stream_free(fake_stream *stream);

static inline cv_time fake_stream_due(const fake_stream *stream)
{
    return stream->batch_count ? stream->batches[0].arrives_at : CV_NEVER;
}

/* When the last byte arrives; 0 if there is none. */
static inline cv_time fake_stream_empty_at(const fake_stream *stream)
{
    return stream->batch_count ? stream->batches[stream->batch_count - 1].arrives_at : 0;
}

#endif
