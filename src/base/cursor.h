/*
 * Bounds-checked little-endian reading and writing; all parsing of outside bytes goes through
 * here. Running past the end sets `failed` for good and yields zeros, so a caller checks once,
 * after the last field.
 */
#ifndef CV_BASE_CURSOR_H
#define CV_BASE_CURSOR_H

#include <stdbool.h>
#include <string.h>

#include "base/compiler.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Covey sends elements as they lie in memory, so it needs a little-endian machine"
#endif

typedef struct cv_reader {
    const uint8_t *at;
    size_t left;
    bool failed;
} cv_reader;

typedef struct cv_writer {
    uint8_t *start;
    size_t used, capacity;
    bool failed;
} cv_writer;

static inline cv_reader cv_reader_of(const void *bytes, size_t length)
{
    return (cv_reader){.at = bytes, .left = length};
}

static inline cv_writer cv_writer_of(void *bytes, size_t capacity)
{
    return (cv_writer){.start = bytes, .capacity = capacity};
}

static inline void cv_get_bytes(cv_reader *reader, void *out, size_t length)
{
    if (reader->failed || length > reader->left) {
        reader->failed = true;
        memset(out, 0, length);
    } else if (length > 0) {
        memcpy(out, reader->at, length);
        reader->at += length;
        reader->left -= length;
    }
}

/* A reader of the next `length` bytes alone; empty if there are not so many. */
static inline cv_reader cv_get_part(cv_reader *reader, size_t length)
{
    reader->failed |= length > reader->left;
    if (reader->failed || length == 0)
        return cv_reader_of(NULL, 0);
    cv_reader part = cv_reader_of(reader->at, length);
    reader->at += length;
    reader->left -= length;
    return part;
}

static inline void cv_put_bytes(cv_writer *writer, const void *bytes, size_t length)
{
    if (writer->failed || length > writer->capacity - writer->used) {
        writer->failed = true;
    } else if (length > 0) {
        memcpy(writer->start + writer->used, bytes, length);
        writer->used += length;
    }
}

#define CV_CURSOR_INTEGER(bits)                                                                    \
    static inline uint##bits##_t cv_get_u##bits(cv_reader *reader)                                 \
    {                                                                                              \
        uint##bits##_t value;                                                                      \
        cv_get_bytes(reader, &value, sizeof value);                                                \
        return value;                                                                              \
    }                                                                                              \
    static inline void cv_put_u##bits(cv_writer *writer, uint##bits##_t value)                     \
    {                                                                                              \
        cv_put_bytes(writer, &value, sizeof value);                                                \
    }

/* cv_get_u8, cv_put_u8, and so on. */
CV_CURSOR_INTEGER(8)
CV_CURSOR_INTEGER(16)
CV_CURSOR_INTEGER(32)
CV_CURSOR_INTEGER(64)

/* Text is a 16-bit length, then the bytes. */
void cv_put_text(cv_writer *writer, const char *text);

/* Always terminates `out`. Control characters become '?': the text may reach a terminal. */
void cv_get_text(cv_reader *reader, char *out, size_t capacity);

#endif
