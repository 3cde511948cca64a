/* Indirect memory: finding an offset among the pieces, and copying across them. */
#include "engine/buffer.h"

#include <stdlib.h>

typedef struct piece {
    uint8_t *data;
    size_t start; /* the bytes in all before it */
} piece;

/* None is empty, and neighbours in memory may be joined. One more at the end holds the total. */
struct cv_pieces {
    size_t count;
    piece at[];
};

static covey_status check(const covey_piece *given, size_t count, const char *name, cv_error *error)
{
    if (!given && count > 0)
        return cv_fail(error, COVEY_ERR_ARGUMENT, "%s is NULL, but count is %zu", name, count);
    if (count > PTRDIFF_MAX / sizeof(piece) - 2)
        return cv_fail(error, COVEY_ERR_ARGUMENT, "count is %zu, more than any array holds", count);
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (!given[i].data && given[i].bytes > 0) {
            return cv_fail(error, COVEY_ERR_ARGUMENT, "%s[%zu].data is NULL, but its bytes are %zu",
                           name, i, given[i].bytes);
        }
        if (given[i].bytes > PTRDIFF_MAX - total) {
            return cv_fail(error, COVEY_ERR_ARGUMENT,
                           "%s[%zu].bytes brings the total to more than any buffer holds", name, i);
        }
        total += given[i].bytes;
    }
    return COVEY_OK;
}

covey_status cv_pieces_copy(const covey_piece *given, size_t count, const char *name, bool apart,
                            cv_pieces **pieces, cv_error *error)
{
    CV_TRY(check(given, count, name, error));
    cv_pieces *copy = malloc(sizeof *copy + (count + 1) * sizeof(piece));
    if (!copy)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for a copy of %s", name);

    size_t total = 0;
    uintptr_t end = 0;
    copy->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (given[i].bytes == 0)
            continue;
        if (apart || (uintptr_t)given[i].data != end)
            copy->at[copy->count++] = (piece){given[i].data, total};
        total += given[i].bytes;
        end = (uintptr_t)given[i].data + given[i].bytes;
    }
    copy->at[copy->count] = (piece){NULL, total};
    *pieces = copy;
    return COVEY_OK;
}

cv_buffer cv_buffer_scattered(cv_pieces *pieces)
{
    size_t total = pieces->at[pieces->count].start;
    if (pieces->count <= 1)
        return cv_buffer_plain(pieces->at[0].data, total);
    return (cv_buffer){.memory = CV_MEMORY_SCATTERED, .handle = pieces, .start = 0, .bytes = total};
}

static const piece *find(const cv_pieces *pieces, size_t position)
{
    size_t low = 0, high = pieces->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (pieces->at[middle].start <= position)
            low = middle;
        else
            high = middle;
    }
    return &pieces->at[low];
}

static covey_piece run_in(const piece *within, size_t position, size_t most)
{
    return (covey_piece){within->data + (position - within->start),
                         cv_min(within[1].start - position, most)};
}

covey_piece cv_buffer_run(const cv_buffer *buffer, size_t offset)
{
    if (buffer->memory == CV_MEMORY_DEVICE)
        return (covey_piece){NULL, 0};
    if (buffer->memory != CV_MEMORY_SCATTERED)
        return (covey_piece){cv_buffer_at(buffer, offset), buffer->bytes - offset};
    size_t position = buffer->start + offset;
    return run_in(find(buffer->handle, position), position, buffer->bytes - offset);
}

void cv_buffer_gather(const cv_buffer *buffer, size_t offset, void *to, size_t length)
{
    if (buffer->memory == CV_MEMORY_DEVICE) {
        cv_hatch *hatch = buffer->handle;
        if (length > 0)
            hatch->read(hatch, offset, to, length);
        return;
    }
    size_t position = buffer->start + offset, done = 0;
    for (const piece *next = find(buffer->handle, position); done < length; next++) {
        covey_piece run = run_in(next, position + done, length - done);
        memcpy((uint8_t *)to + done, run.data, run.bytes);
        done += run.bytes;
    }
}

void cv_buffer_scatter(const cv_buffer *buffer, size_t offset, const void *from, size_t length)
{
    if (buffer->memory == CV_MEMORY_DEVICE) {
        cv_hatch *hatch = buffer->handle;
        if (length > 0)
            hatch->write(hatch, offset, from, length);
        return;
    }
    size_t position = buffer->start + offset, done = 0;
    for (const piece *next = find(buffer->handle, position); done < length; next++) {
        covey_piece run = run_in(next, position + done, length - done);
        if (run.data != (const uint8_t *)from + done)
            memcpy(run.data, (const uint8_t *)from + done, run.bytes);
        done += run.bytes;
    }
}
